// What holds records back: the pauses, and the breakers that are not closed.

import { closeBreaker, pause, resume } from "../actions/holds.js";
import { h } from "../kit/dom.js";
import { ago, badge, button, failure, heading, hint, list, liveCard, who } from "../kit/parts.js";
import { count, dueIn, scopeName } from "../kit/words.js";
import { mayAct, overview } from "../server/overview.js";

/** @import { Breaker, Pause } from "../server/types.js" */

/** @type {Record<string, [label: string, tone: string, meaning: string]>} */
const STATES = {
  open: ["open", "bad", "It holds retries, and sends probes."],
  recovering: ["recovering", "warn", "It is releasing its records."],
  past_max_hold: ["past max_hold", "bad", "Records use their retries again."],
};

/** @type {(breaker: Breaker, before?: string) => Element} */
export const breakerBadge = ({ state }, before = "") =>
  badge(`${before}${STATES[state]?.[0] ?? state}`, STATES[state]?.[1]);

/** @returns {import("./index.js").View} */
export const holdsPage = () => ({
  title: "Pauses and breakers",
  feeds: [],
  draw: () => [
    heading("Pauses and breakers", mayAct() && button("Pause an origin…", pause, { class: "primary" })),
    h(
      "div",
      { class: "columns" },
      liveCard(overview, { title: "Paused origins" }, ({ paused }) => [
        list(paused.map(pauseRow), "Nothing is paused."),
      ]),
      liveCard(overview, { title: "Open breakers" }, ({ breakers }) => [
        list(breakers.map(breakerRow), "No breaker is open."),
      ]),
    ),
  ],
});

/** @param {Pause} pause */
function pauseRow(pause) {
  const { origin, reason, since, until, held } = pause;
  const name = scopeName(pause);
  const more = [until ? `Ends ${dueIn(until)}` : "Until it is resumed", held && `${count(held)} held`];
  return h(
    "div",
    { class: "item hold", "data-key": name },
    h(
      "div",
      {},
      h("strong", {}, name),
      h("p", {}, h("bdi", {}, reason)),
      h("p", { class: "hint" }, "Paused ", ago(since), " by ", who(pause)),
      h("p", { class: "clip hint" }, more.filter(Boolean).join(" · ")),
    ),
    mayAct(origin) && button("Resume…", () => resume(pause), { "aria-label": `Resume ${name}` }),
  );
}

/** @param {Breaker} breaker */
function breakerRow(breaker) {
  const { origin, state, since, exception, held } = breaker;
  const name = scopeName(breaker);
  return h(
    "div",
    { class: "item hold", "data-key": name },
    h(
      "div",
      {},
      h("div", { class: "row" }, h("strong", {}, name), breakerBadge(breaker)),
      exception && h("p", {}, failure(exception)),
      hint("Opened ", ago(since), held ? ` · ${count(held)} held` : "", `. ${STATES[state]?.[2] ?? ""}`),
    ),
    mayAct(origin) &&
      button("Close…", () => closeBreaker(breaker), { "aria-label": `Close the breaker of ${name}` }),
  );
}
