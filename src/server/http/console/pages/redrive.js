// One redrive: how far it is, and what came of the letters that it sent.

import { resume, stop } from "../actions/redrives.js";
import { address } from "../kit/address.js";
import { h } from "../kit/dom.js";
import { Feed } from "../kit/feed.js";
import { ago, button, heading, hint, link, liveCard, notice, terms, who } from "../kit/parts.js";
import { age, count, counted, duration, sentence, stamp } from "../kit/words.js";
import * as api from "../server/api.js";
import { overview } from "../server/overview.js";
import { polled } from "../server/session.js";
import { jobBadge, progressBar } from "./redrives.js";

/** @import { Child } from "../kit/dom.js" */
/** @import { Job } from "../server/types.js" */

/** Counting the records that are retrying makes the router read the tiers. */
const COUNT_EVERY_MS = 30_000;

/** @type {(id: number) => import("./index.js").View} */
export function redrivePage(id) {
  const counts = new Feed(() => api.redrive(id, { retrying: true }), COUNT_EVERY_MS, overview);
  /** @type {Feed<Job>} */
  const feed = polled(1000, async (last) => {
    const job = await api.redrive(id);
    if (last && (last.state !== job.state || (job.state !== "running" && last.sent !== job.sent)))
      counts.refresh();
    return job;
  });

  function draw() {
    const job = feed.value;
    const mayChange = job?.operator && job.state !== "finished";
    // Both are always there, so that a second click on one does not land on the other.
    const actions = mayChange && [
      button("Stop", (/** @type {MouseEvent} */ event) => event.detail > 1 || stop(job), {
        class: "danger",
        disabled: job.state === "stopped",
      }),
      button("Resume…", () => resume(job), { class: "primary", disabled: job.state !== "stopped" }),
    ];
    const again = button("Count again", () => counts.refresh(), { class: "link" });
    return [
      heading(
        `Redrive ${id}`,
        job && h("span", { class: feed.problem && "dim", role: "status" }, jobBadge(job)),
        h("div", { class: "row" }, ...(actions || [])),
      ),
      h(
        "div",
        { class: "columns" },
        liveCard(feed, { title: "Progress", class: "padded" }, progress),
        job &&
          liveCard(counts, { title: "What came of it", aside: [again], class: "padded" }, (it) =>
            outcomes(it, counts.answered),
          ),
      ),
    ];
  }
  return { title: `Redrive ${id}`, feeds: [feed, counts], draw };
}

/** @type {(job: Job) => Child[]} */
function progress(job) {
  const { state, total, sent, remaining, rate, skipped, left_open, in_doubt, doubts_closed, trouble } = job;
  const left =
    state === "running" && remaining > 0 && `, about ${duration(Math.ceil(remaining / rate) * 1000)} to go`;
  /** @type {[number, ...Child[]][]} */
  const lines = [
    [state === "running" ? 0 : remaining, "not yet tried"],
    [skipped, "resolved by someone else after the preview"],
    [left_open, "not sent, and left as before"],
    [
      in_doubt,
      "may or may not have been sent. ",
      link("Letters in doubt", address("letters", { state: "in_doubt" })),
    ],
    [doubts_closed, "in doubt until someone redrove or discarded them"],
  ];
  const facts = terms([
    ["Started", h("span", {}, `${stamp(job.started)}, `, ago(job.started))],
    ["By", who(job)],
    ["Why", job.reason],
    ["Rate", `${count(rate)} a second`],
    ["Origins", job.origins?.join(", ")],
  ]);
  return [
    h("p", {}, h("strong", { class: "large" }, `${count(sent)} of ${count(total)}`), " sent", left),
    progressBar(job),
    h("dl", { class: "facts" }, ...facts),
    ...lines.map(
      ([number, ...text]) => number > 0 && h("p", {}, h("strong", {}, count(number)), " ", ...text),
    ),
    state === "waiting" && notice("warn", "No process runs it yet. A router that has this archive will."),
    trouble && sent < total && notice("bad", sentence(`It stopped by itself: ${trouble}`)),
    ...job.problems.map(({ id, problem }) =>
      notice("warn", link(`#${id}`, address(`letters/${id}`)), `: ${problem}`),
    ),
  ];
}

/**
 * All of one reading, so that the figures add up.
 * @type {(job: Job, read: number) => Child[]}
 */
function outcomes({ id, state, sent, retrying, died_again }, read) {
  const isAtRest = retrying !== null && state !== "running";
  const figures = terms([
    ["Retrying", retrying === null ? "not known" : count(retrying)],
    ["Died again", h("span", { class: died_again > 0 && "alarm" }, count(died_again))],
    ["Not seen again", isAtRest && count(Math.max(0, sent - retrying - died_again))],
  ]);
  const after = { after_redrive: id, state: "all" };
  return [
    h("dl", { class: "figures" }, ...figures),
    hint(
      `Of ${counted(sent, "letter")} sent, counted ${age(Date.now() - read)}. `,
      isAtRest &&
        "Those not seen again were delivered. Only the application knows whether they succeeded, and any may yet fail.",
    ),
    died_again > 0 &&
      h(
        "p",
        { class: "row" },
        link("Why they died again", address("reasons", after), { class: "button" }),
        link("Their new letters", address("letters", after), { class: "button" }),
      ),
  ];
}
