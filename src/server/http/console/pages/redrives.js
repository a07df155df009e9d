// The latest redrives.

import { address } from "../kit/address.js";
import { h, svg } from "../kit/dom.js";
import {
  ago,
  badge,
  cell,
  empty,
  heading,
  hint,
  link,
  linkRow,
  liveCard,
  numberCell,
  table,
  who,
} from "../kit/parts.js";
import { count, sentence } from "../kit/words.js";
import * as api from "../server/api.js";
import { polled } from "../server/session.js";

/** @import { Job } from "../server/types.js" */

const COLUMNS = ["Redrive", "Started", "State", "Progress", " Sent", " Died again", " In doubt", "By", "Why"];
const [FEW, MANY] = [20, 200];
/** @type {Record<string, string>} */
const TONES = { running: "accent", waiting: "warn", stopped: "warn", finished: "good" };

/** @param {Job} job */
export const jobBadge = ({ state }) => badge(state, TONES[state]);

/**
 * What was sent, and then what was tried and not sent.
 * @param {Job} job
 */
export function progressBar({ total, sent, remaining }) {
  /** @type {(name: string, letters: number) => Element} */
  const part = (name, letters) =>
    svg("rect", { class: name, width: `${(letters * 100) / (total || 1)}%`, height: "100%" });
  const figures = { "aria-valuemax": total, "aria-valuenow": total - remaining };
  return svg(
    "svg",
    { class: "meter", role: "progressbar", "aria-label": "Letters tried", ...figures },
    part("tried", total - remaining),
    part("sent", sent),
  );
}

/** @type {(query: import("../kit/address.js").Query) => import("./index.js").View} */
export function redrivesPage(query) {
  const limit = Number(query.limit) || FEW;
  const feed = polled(2000, () => api.redrives(limit));
  const draw = () => [
    heading("Redrives"),
    liveCard(feed, { title: "Latest redrives" }, ({ redrives, gaps }) => [
      table("redrives", COLUMNS, redrives.map(row)),
      !redrives.length && empty("There has been no redrive."),
      h(
        "footer",
        {},
        hint("From the console and the commands, newest first. ", gaps.map(sentence).join(" ")),
        redrives.length >= limit && link("Show more", address("redrives", { limit: limit + MANY })),
      ),
    ]),
  ];
  return { title: "Redrives", feeds: [feed], draw };
}

/** @param {Job} job */
const row = (job) =>
  linkRow(
    `Redrive ${job.id}`,
    address(`redrives/${job.id}`),
    cell(ago(job.started)),
    cell(jobBadge(job)),
    cell(progressBar(job)),
    numberCell(`${count(job.sent)} of ${count(job.total)}`),
    numberCell(h("span", { class: job.died_again > 0 && "alarm" }, count(job.died_again))),
    numberCell(count(job.in_doubt)),
    cell(who(job)),
    cell(job.reason),
  );
