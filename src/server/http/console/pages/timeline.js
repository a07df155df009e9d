// A record's story, drawn as a line from its first event down to its last.

import { address } from "../kit/address.js";
import { now } from "../kit/clock.js";
import { h } from "../kit/dom.js";
import { badge, hint, link } from "../kit/parts.js";
import { dueIn, duration, scopeName, stamp } from "../kit/words.js";

/** @import { StoryEvent } from "../server/types.js" */

/** @type {Record<string, [name: string, tone: string]>} */
const EVENTS = {
  failed: ["Failed", "warn"],
  scheduled: ["Scheduled", "accent"],
  waiting: ["Waiting", ""],
  held: ["Held", "warn"],
  throttled: ["Throttled", "warn"],
  deferred: ["Deferred", "warn"],
  delivered: ["Delivered", "good"],
  left: ["Left its tier", ""],
  died: ["Died", "bad"],
  redriven: ["Redriven", "accent"],
  in_doubt: ["In doubt", "warn"],
  discarded: ["Discarded", ""],
  armed: ["Timer set", "accent"],
  replaced: ["Timer replaced", "accent"],
  cancelled: ["Timer cancelled", ""],
  cancel_missed: ["Cancel missed", "warn"],
  refused: ["Timer refused", "bad"],
  fired: ["Timer fired", "good"],
};
const INFERRED = "No record says so. The tier has moved past it, and nothing else followed.";

/** @param {StoryEvent} event */
const look = ({ event }) => EVENTS[event] ?? [event.replaceAll("_", " "), ""];

/** @param {StoryEvent[]} events */
export function timeline(events) {
  const rows = events.flatMap((event, index) => {
    const [last, day] = [events[index - 1], event.time.slice(0, 10)];
    const isNewDay = day !== last?.time.slice(0, 10);
    return [isNewDay && h("li", { class: "day" }, `${day}, UTC`), step(event, last)];
  });
  return h("ol", { class: "timeline" }, ...rows);
}

/** @type {(event: StoryEvent, last: StoryEvent | undefined) => Element} */
function step(event, last) {
  const [{ time, inferred, origin, group, place }, [name, tone]] = [event, look(event)];
  const gap = last ? Date.parse(time) - Date.parse(last.time) : 0;
  const isNewScope = origin !== last?.origin || group !== last?.group;
  const where = place && `${place.topic}, partition ${place.partition}, offset ${place.offset}`;
  return h(
    "li",
    { class: `event ${event.event} ${tone} ${inferred ? "inferred" : ""}` },
    h("time", { datetime: time, title: time }, time.slice(11, 19), gap > 0 && hint(`+${duration(gap)}`)),
    h("span", { class: "dot", title: where }),
    h(
      "div",
      {},
      h(
        "div",
        { class: "row" },
        h("strong", {}, name),
        inferred && h("span", { class: "hint", title: INFERRED }, "inferred"),
        isNewScope && origin && badge(scopeName({ origin, group }), "clip"),
        ...links(event),
      ),
      h("p", {}, h("bdi", {}, told(event))),
    ),
  );
}

/** @param {StoryEvent} event */
const told = ({ text, due }) => (due ? text.replace(due, stamp(due)) : text);

/** @param {StoryEvent} event */
const links = ({ dead_letter, redrive }) => [
  dead_letter ? link(`Letter #${dead_letter}`, address(`letters/${dead_letter}`)) : null,
  redrive ? link(`Redrive ${redrive}`, address(`redrives/${redrive}`)) : null,
];

/**
 * How one group's part of the story ends, so far.
 * @param {StoryEvent} end
 */
export function whereNow(end) {
  const [{ event, origin, group, due, time }, [name, tone]] = [end, look(end)];
  /** @type {Record<string, string>} */
  const sentences = {
    died: "It is an open dead letter.",
    delivered: `It went ${end.text}, at ${stamp(time)} or later. No later failure was found.`,
  };
  return h(
    "div",
    { class: `ending ${tone}` },
    h(
      "div",
      { class: "row" },
      h("strong", {}, name),
      origin && hint(scopeName({ origin, group })),
      due && Date.parse(due) > now() && badge(`due ${dueIn(due)}`),
      ...links(end),
    ),
    h("p", {}, h("bdi", {}, sentences[event] ?? told(end))),
  );
}
