// The tiers' card: the totals, the drawing and the table. A figure that is not sure says so.

import { h } from "../kit/dom.js";
import { badge, hint, liveCard, numberCell, table, terms } from "../kit/parts.js";
import { count, dueIn, duration, NONE, perSecond, sum } from "../kit/words.js";
import { overview } from "../server/overview.js";
import { drawing } from "./drawing.js";

/** @import { Live, Trend } from "../server/overview.js" */
/** @import { Tier } from "../server/types.js" */
/**
 * @typedef {Tier & {returned: number | null, p50: string, p99: string, waitingText: string,
 *   history: [at: number, waiting: number][]}} TierView `at` runs from 0, the oldest reading, to 1.
 */

const COLUMNS = [
  "Tier",
  " Waiting",
  " Overdue",
  " Next due",
  " Incoming",
  " Returned*",
  " Late, p50*",
  " Late, p99*",
];

export function tiersCard() {
  const live = overview.value;
  const views = live?.tiers.map((tier) => view(tier, live)) ?? [];
  const aside = [live && h("dl", { class: "totals" }, ...totals(views, live))];
  return liveCard(overview, { title: "Tiers", aside }, ({ entry, scoped }) => [
    h("div", { id: "drawing", class: "scroll" }, drawing(views)),
    table(
      "tiers",
      COLUMNS,
      views.map((it) => row(it, entry)),
    ),
    h(
      "footer",
      {},
      hint(
        scoped && "Only your origins are counted. ",
        "Rates, lateness and the curves cover the last minute at most. ",
        "* This router’s share only; the rest is the whole cluster.",
      ),
    ),
  ]);
}

/** @type {(tier: Tier, live: Live) => TierView} */
function view(tier, { trends, readings, scoped }) {
  const own = (trends ?? []).filter(({ labels }) => labels.tier === tier.topic);
  const buckets = own.filter(({ name }) => name === "lateness_seconds_bucket");
  const delivered = own.filter(
    ({ name, labels }) => name === "records_total" && labels.outcome === "delivered",
  );
  const [start, span] = [readings[0].time, readings[readings.length - 1].time - readings[0].time];
  return {
    ...tier,
    returned: trends && sum(delivered.map(({ rate }) => rate)),
    p50: percentile(buckets, 0.5),
    p99: percentile(buckets, 0.99),
    waitingText: `${tier.exact ? "" : unsure(scoped)}${count(tier.waiting)}`,
    history: readings.map(({ time, waiting }) => [
      span && (time - start) / span,
      waiting.get(tier.topic) ?? 0,
    ]),
  };
}

/**
 * What was not read is counted by its offsets, but only for someone who sees every origin.
 * @param {boolean} scoped
 */
const unsure = (scoped) => (scoped ? "at least " : "about ");

/** @type {(views: TierView[], live: Live) => import("../kit/dom.js").Child[]} */
function totals(views, { held, timers, trends, scoped }) {
  const exact = views.every((it) => it.exact);
  const total = (/** @type {"waiting" | "leaving" | "overdue" | "returned"} */ of) =>
    sum(views.map((it) => it[of] ?? 0));
  /** @type {(word: string | false, number: number, tone?: string | false) => Element} */
  const figure = (word, number, tone) =>
    h("span", { class: tone }, word && h("small", {}, word), count(number));
  return terms([
    // A record that is leaving one tier may be counted in the next too.
    ["Waiting", figure(exact ? total("leaving") > 0 && "about " : unsure(scoped), total("waiting"))],
    ["Overdue", figure(!exact && "at least ", total("overdue"), total("overdue") > 0 && "alarm")],
    ["Returned*", perSecond(trends && total("returned"))],
    ["Held", held?.records ? figure(!held.exact && unsure(scoped), held.records) : null],
    ["Timers", typeof timers?.live === "number" && count(timers.live)],
  ]);
}

/**
 * The bound of the bucket that holds this share of recent deliveries.
 * @type {(buckets: Trend[], share: number) => string}
 */
function percentile(buckets, share) {
  const all = buckets.find(({ labels }) => labels.le === "+Inf")?.rate;
  if (!all) return NONE;
  const bound = (/** @type {Trend} */ bucket) => Number(bucket.labels.le) * 1000;
  const finite = buckets.filter(bound);
  const enough = finite.filter(({ rate }) => rate >= all * share).map(bound);
  return enough.length
    ? `≤ ${duration(Math.min(...enough))}`
    : `> ${duration(Math.max(...finite.map(bound)))}`;
}

/** @param {Tier} tier */
function nextDue({ next_due, exact }) {
  if (!next_due) return exact ? NONE : "not known";
  const when = dueIn(next_due);
  if (exact || when === "now") return when;
  return h("span", { title: "The tier is too deep to read in full" }, `${when}, or sooner`);
}

/** @type {(view: TierView, entry: string) => Element} */
function row(view, entry) {
  const overdue = `${view.exact ? "" : "at least "}${count(view.overdue)}`;
  const cells = [
    view.waitingText,
    view.overdue ? badge(`${overdue}, by up to ${duration(view.most_overdue_ms)}`, "bad") : overdue,
    nextDue(view),
    perSecond(view.incoming),
    perSecond(view.returned),
    view.p50,
    view.p99,
  ];
  const name = h(
    "th",
    { scope: "row" },
    h("code", {}, view.topic),
    view.topic === entry && badge("entry", "accent"),
    !view.in_table && badge("no longer in the table", "warn"),
    !view.exists && badge("topic missing", "bad"),
  );
  return h("tr", { "data-key": view.topic }, name, ...cells.map(numberCell));
}
