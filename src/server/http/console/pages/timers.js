// The live timers, soonest first.

import { cancel } from "../actions/timers.js";
import { address, go } from "../kit/address.js";
import { now } from "../kit/clock.js";
import { h } from "../kit/dom.js";
import { Feed } from "../kit/feed.js";
import { field, submitted } from "../kit/forms.js";
import { badge, button, cell, empty, heading, hint, link, liveCard, table } from "../kit/parts.js";
import { age, count, dueIn, duration, stamp } from "../kit/words.js";
import * as api from "../server/api.js";
import { mayAct, overview } from "../server/overview.js";
import { onlyOwn } from "../server/session.js";

const LIMIT = 100;
/** Each reading takes the router through the whole topic of the timers' state. */
const EVERY_MS = 30_000;
const BEHIND_MS = 5000;

/** @type {(query: import("../kit/address.js").Query) => import("./index.js").View} */
export function timersPage({ origin, id }) {
  const filter = { ...(origin && { origin }), ...(id && { id }), limit: LIMIT };
  const feed = new Feed(() => api.timers(filter), EVERY_MS, overview);
  const draw = () => [
    heading("Timers"),
    h(
      "form",
      {
        class: "card filter fields",
        "aria-label": "Search timers",
        onsubmit: submitted((values) => go(address("timers", values))),
      },
      field("Id contains", "id", { value: id }),
      field("Origin", "origin", { value: origin, list: "origins" }),
      h("button", { type: "submit" }, "Search"),
    ),
    liveCard(feed, { title: "Live timers" }, ({ live, timers }) => {
      const behind = overview.value?.timers?.behind_ms ?? 0;
      return [
        table("timers", ["Id", "Origin", "Due", "At", ""], timers.map(row)),
        !timers.length && empty(origin || id ? "No live timer matches." : "No timer is live.", onlyOwn()),
        h(
          "footer",
          {},
          hint(
            `${count(timers.length)} shown of ${count(live)} live, soonest first. `,
            `Read ${age(Date.now() - feed.answered)}.`,
            behind > BEHIND_MS && ` The timer leader is ${duration(behind)} behind.`,
          ),
          button("Read again", () => feed.refresh(), { class: "link" }),
        ),
      ];
    }),
  ];
  return { title: "Timers", feeds: [feed], draw };
}

/** @param {import("../server/types.js").Timer} timer */
function row(timer) {
  const { origin, id, due } = timer;
  const late = now() - Date.parse(due);
  const offer = { class: "link danger", "aria-label": `Cancel the timer ${id}` };
  return h(
    "tr",
    { "data-key": `${origin} ${id}` },
    cell(link(id, address("search", { timer: id }), { title: id })),
    cell(origin),
    cell(late > 1000 ? badge(`was due ${age(late)}`, "warn") : dueIn(due)),
    cell(stamp(due)),
    h("td", { class: "number" }, mayAct(origin) && button("Cancel…", () => cancel(timer), offer)),
  );
}
