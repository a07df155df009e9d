// The subscriptions. The card is there only if the configuration has some.

import { $, badge, count, fill, h } from "./dom.js";

/** @type {Record<string, [tone: string | undefined, meaning: string]>} */
const STATES = {
  running: ["good", ""],
  starting: [undefined, ""],
  paused: ["warn", ""],
  down: ["bad", "Its service is down, so its records wait: "],
  failing: ["bad", "It cannot run: "],
  unserved: ["bad", "No router serves it."],
  unknown: [undefined, "The routers’ notes cannot be read."],
};

/** @param {import("./api.js").Subscription} subscription */
const isBroken = ({ state }) => STATES[state ?? "unknown"][0] === "bad";

/** @param {import("./api.js").Subscription[]} subscriptions */
export function showSubscriptions(subscriptions) {
  $("subscriptions-card").hidden = !subscriptions.length;
  const [broken, rest] = [true, false].map((wanted) =>
    subscriptions.filter((one) => isBroken(one) === wanted),
  );
  fill($("subscriptions"), ...[...broken, ...rest].map(row));
}

/** @param {import("./api.js").Subscription} subscription */
function row({ group, ordered, state, problem, calls, topics }) {
  const [tone, meaning] = STATES[state ?? "unknown"];
  const lags = topics.map(
    ({ topic, lag, paused }) =>
      `${topic}: lag ${lag === null ? "unknown" : count(lag)}${paused ? ", paused" : ""}`,
  );
  const made = `${count(calls.done)} done, ${count(calls.failed)} failed, ${count(calls.rejected)} rejected`;
  return h(
    "div",
    { class: tone === "bad" ? "hold" : "hold well", "data-key": group },
    h(
      "div",
      {},
      h(
        "div",
        { class: "row" },
        h("strong", { class: "clip" }, group),
        badge(state ?? "unknown", tone),
        ordered ? badge("ordered") : "",
      ),
      meaning && h("span", { class: "clip", title: problem }, meaning, problem),
      h("span", { class: "hint" }, [...lags, made].join(" · ")),
    ),
  );
}
