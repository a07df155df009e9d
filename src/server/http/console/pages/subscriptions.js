// The subscriptions, with the broken ones first.

import { h } from "../kit/dom.js";
import { badge, heading, hint, list, liveCard, terms } from "../kit/parts.js";
import { count } from "../kit/words.js";
import { overview } from "../server/overview.js";

/** @import { Subscription } from "../server/types.js" */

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

/** @param {Subscription} subscription */
export const isBroken = ({ state }) => STATES[state ?? "unknown"]?.[0] === "bad";

/** @returns {import("./index.js").View} */
export const subscriptionsPage = () => ({
  title: "Subscriptions",
  feeds: [],
  draw: () => [
    heading("Subscriptions"),
    liveCard(overview, { title: "Groups that the routers run" }, ({ subscriptions }) => [
      list(
        subscriptions.toSorted((a, b) => Number(isBroken(b)) - Number(isBroken(a))).map(row),
        "There is no subscription.",
      ),
      h("footer", {}, hint("The calls are those of the last minute, on all routers.")),
    ]),
  ],
});

/** @param {Subscription} subscription */
function row({ group, ordered, state, problem, calls, topics }) {
  const [tone, meaning] = STATES[state ?? "unknown"] ?? [];
  const lags = topics.map(
    ({ topic, lag, paused }) =>
      `${topic}: lag ${lag === null ? "unknown" : count(lag)}${paused ? ", paused" : ""}`,
  );
  const figures = terms([
    ["Done", count(calls.done)],
    ["Failed", count(calls.failed)],
    ["Rejected", count(calls.rejected)],
  ]);
  return h(
    "div",
    { class: tone === "bad" ? "item hold" : "item", "data-key": group },
    h(
      "div",
      {},
      h(
        "div",
        { class: "row" },
        h("strong", {}, group),
        badge(state ?? "unknown", tone),
        ordered && badge("ordered"),
      ),
      meaning && h("p", {}, meaning, h("bdi", {}, problem)),
      hint(lags.join(" · ")),
    ),
    h("dl", { class: "figures" }, ...figures),
  );
}
