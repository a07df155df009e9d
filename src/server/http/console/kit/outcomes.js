// What came of each action. It is shown over the page, where it moves nothing, whichever page is open by then.

import { now } from "./clock.js";
import { $, fill, h, redraw } from "./dom.js";
import { ago, button, link } from "./parts.js";

/**
 * @typedef {object} Outcome
 * @property {string} text
 * @property {"good" | "warn" | "bad" | "busy"} [tone] It is good unless it says otherwise.
 * @property {[text: string, href: string]} [more]
 */

/** What went wrong stays until it is dismissed, or the same thing is tried again. */
const SHOWN_FOR_MS = { good: 10_000, warn: 60_000, bad: Infinity, busy: Infinity };

/** @type {Map<string, Outcome & {time: string, seenMs: number}>} */
const outcomes = new Map();
let drawn = performance.now();

/**
 * @param {string} subject What was acted on. A later outcome of the same subject takes this one's place.
 * @param {Outcome | null} outcome
 */
export function tell(subject, outcome) {
  if (outcome) outcomes.set(subject, { ...outcome, time: new Date(now()).toISOString(), seenMs: 0 });
  else outcomes.delete(subject);
  redraw();
}

export function drawOutcomes() {
  // Only time in which it could be read counts, and none goes from under the pointer.
  const isRunning = !document.querySelector("dialog[open], #outcomes:hover, #outcomes:focus-within");
  const passed = isRunning ? Math.min(1500, performance.now() - drawn) : 0;
  drawn = performance.now();
  for (const [subject, outcome] of outcomes) {
    outcome.seenMs += passed;
    if (outcome.seenMs > SHOWN_FOR_MS[outcome.tone ?? "good"]) outcomes.delete(subject);
  }
  const rows = [...outcomes].map(([subject, { text, tone = "good", more, time }]) =>
    h(
      "div",
      { class: `outcome ${tone}`, "data-key": subject },
      h("p", {}, text, " ", more && link(...more)),
      h("span", { class: "hint", "aria-hidden": "true" }, ago(time)),
      button("×", () => tell(subject, null), { class: "quiet", "aria-label": "Dismiss" }),
    ),
  );
  // The newest is on top, so that the others stay where they are.
  fill($("outcomes"), ...rows.reverse());
}
