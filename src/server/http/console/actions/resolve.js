// Redriving and discarding all the letters that a filter matches: a preview, who and why, and the outcome.

import { address, go } from "../kit/address.js";
import { ask } from "../kit/dialog.js";
import { fill, h } from "../kit/dom.js";
import { checkbox, rateField } from "../kit/forms.js";
import { tell } from "../kit/outcomes.js";
import { badge, button, failure, hint, notice } from "../kit/parts.js";
import { count, counted, duration, message, sum } from "../kit/words.js";
import * as api from "../server/api.js";
import { session } from "../server/session.js";
import { noteFields } from "./note.js";

/** @import { Outcome } from "../kit/outcomes.js" */
/** @import { Filter, Preview } from "../server/types.js" */

const TOP = 4;
const DEFAULT_RATE = 100;
const SETTLE_MS = 1000;

/** @param {Preview} preview */
export const redriveParts = ({ count: total, entry, warnings }) => [
  h(
    "p",
    {},
    h("strong", {}, counted(total, "letter")),
    ` will be written to ${entry}, to return to the origin with a fresh set of retries.`,
  ),
  ...warnings.map((warning) => notice("warn", warning)),
];

/** @param {Preview} preview */
export const discardPart = ({ count: total, keep_resolved_ms }) =>
  h(
    "p",
    {},
    h("strong", {}, counted(total, "letter")),
    ` will be marked as discarded, and deleted after ${duration(keep_resolved_ms)}. Until then you can still redrive.`,
  );

export const expiryField = () =>
  checkbox("Drop the expiry, so that expired letters are delivered", "drop_expiry");

/** For a caller whose list may show more than they can act on. */
function onlyOperated() {
  const { operator_of = [], viewer_of = [] } = session.value ?? {};
  const hasMore = viewer_of.length > 0 && !operator_of.includes("*");
  return hasMore
    ? `Only letters of ${operator_of.join(", ")} are taken, because you only view the others.`
    : "";
}

/** @param {Filter} filter */
async function previewSome(filter) {
  const preview = await api.preview(filter);
  if (!preview.count)
    throw new Error(onlyOperated() ? `None matches. ${onlyOperated()}` : "No dead letter matches any more.");
  // The bounds name the very letters of the preview.
  return { preview, chosen: { ...filter, ...preview.bounds } };
}

/** @type {(filter: Filter, preview: Preview) => Element[]} */
function tally(filter, { count: total, exceptions }) {
  const top = exceptions.slice(0, TOP);
  const rest = total - sum(top.map((reason) => reason.count));
  const lines = top.map(({ count: letters, origins, exception }) =>
    h(
      "li",
      {},
      h("strong", {}, count(letters)),
      h("span", {}, failure(exception), ` · ${origins.join(", ")}`),
    ),
  );
  return [
    h(
      "p",
      { class: "row" },
      ...Object.entries(filter).map(([name, text]) => badge(`${name}: ${text}`, "clip")),
      !Object.keys(filter).length && badge("No filter: every open letter", "warn"),
      hint(onlyOperated()),
    ),
    h("ul", { class: "tally" }, ...lines, rest > 0 && h("li", {}, h("strong", {}, count(rest)), "others")),
  ];
}

/** @param {Filter} filter */
export async function redriveMatching(filter) {
  let page = "";
  /** @type {Promise<import("../kit/dialog.js").Question>} */
  const question = previewSome(filter).then(({ preview, chosen }) => ({
    parts: [
      ...redriveParts(preview),
      ...tally(filter, preview),
      ...noteFields(),
      rateField(DEFAULT_RATE),
      expiryField(),
    ],
    confirm: `Redrive ${counted(preview.count, "letter")}`,
    async run({ by, reason, rate, drop_expiry }) {
      const options = { rate: Number(rate), drop_expiry: Boolean(drop_expiry) };
      const { id, total } = await api.startRedrive({ filter: chosen, by, reason, ...options });
      page = address(`redrives/${id}`);
      const text = `Started redrive ${id}, of ${counted(total, "letter")}. It goes on if you close the page.`;
      return { text, more: ["Follow it", page] };
    },
  }));
  const subject = `redrive ${JSON.stringify(filter)}`;
  if (!(await ask("Redrive the matching dead letters", subject, question))) return;
  // Its own page shows the outcome, and keeps it current.
  tell(subject, null);
  go(page);
}

/** @param {Filter} filter */
export function discardMatching(filter) {
  const progress = h("div", { class: "progress" });
  /** @type {Promise<import("../kit/dialog.js").Question>} */
  const question = previewSome(filter).then(({ preview, chosen }) => ({
    parts: [discardPart(preview), ...tally(filter, preview), ...noteFields()],
    progress,
    confirm: `Discard ${counted(preview.count, "letter")}`,
    danger: true,
    run: (note) => discard(chosen, note, preview.count, progress),
  }));
  ask("Discard the matching dead letters", `discard ${JSON.stringify(filter)}`, question);
}

/** @type {(filter: Filter, note: object, total: number, shown: Element) => Promise<Outcome>} */
async function discard(filter, note, total, shown) {
  const stopper = new AbortController();
  let [done, skipped] = [0, 0];
  const soFar = () => `${count(done)} of ${counted(total, "letter")}`;
  const draw = () =>
    fill(
      shown,
      h("progress", { max: total, value: done + skipped, "aria-label": "Progress" }),
      button("Stop", () => stopper.abort(), { class: "danger" }),
    );
  try {
    draw();
    for await ({ done, skipped = 0 } of api.discard({ filter, ...note }, stopper.signal)) draw();
  } catch (error) {
    if (stopper.signal.aborted) return stopped(filter, total);
    if (!done) throw error;
    return { text: `Discarded at least ${soFar()}, and then failed. ${message(error)}`, tone: "bad" };
  } finally {
    fill(shown);
  }
  if (!skipped) return { text: `Discarded ${soFar()}.` };
  return {
    text: `Discarded ${soFar()}. Someone else had resolved ${count(skipped)} meanwhile.`,
    tone: "warn",
  };
}

/**
 * A stopped discard still ends its batch, and a proxy may have held its reports back. So the archive is asked
 * what is left, until the answer stands still.
 * @type {(filter: Filter, total: number) => Promise<Outcome>}
 */
async function stopped(filter, total) {
  const countLeft = async () => (await api.stats(filter)).total;
  let [before, left] = [Infinity, await countLeft()];
  while (left > 0 && left < before) {
    await new Promise((wake) => setTimeout(wake, SETTLE_MS));
    [before, left] = [left, await countLeft()];
  }
  const text = left
    ? `The discard was stopped, with ${count(left)} of ${counted(total, "letter")} left.`
    : `It was too late to stop the discard of ${counted(total, "letter")}. You can still redrive them.`;
  return { text, tone: "warn" };
}
