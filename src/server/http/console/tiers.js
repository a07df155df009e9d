// The tiers, drawn and listed, with rates and lateness from the differences between polls.

import { $, badge, count, duration, fill, h, sum, svg, terms } from "./dom.js";

/** @import { Overview, Series, Tier } from "./api.js" */
/** @typedef {Series & {rate: number}} Trend A counter, and how much it has lately grown in a second. */
/**
 * @typedef {Tier & {incoming?: number, returned?: number, p50: string, p99: string,
 *   history: [at: number, waiting: number][]}} TierView `at` runs from 0, the oldest poll, to 1.
 */

const WINDOW_MS = 60_000;
const NONE = "–";

/** @type {{time: number, tiers: Map<string, Tier>, metrics: Map<string, Series>}[]} */
let polls = [];
/** @type {TierView[]} */
let views = [];

/**
 * @param {Overview} overview
 * @param {Map<string, Series>} metrics
 * @returns {Trend[]}
 */
export function showTiers({ tiers, entry, held, timers }, metrics) {
  const time = performance.now();
  polls = polls.filter((poll) => time - poll.time <= WINDOW_MS);
  polls.push({ time, tiers: new Map(tiers.map((tier) => [tier.topic, tier])), metrics });
  const [first] = polls;
  const span = time - first.time;
  /** @type {(now: number, before: number) => number} */
  const rate = (now, before) => (span ? (Math.max(0, now - before) * 1000) / span : 0);
  const trends = [...metrics].map(([key, series]) => {
    return { ...series, rate: rate(series.value, first.metrics.get(key)?.value ?? 0) };
  });

  views = tiers.map((tier) => {
    const own = trends.filter(({ labels }) => labels.tier === tier.topic);
    const buckets = own.filter(({ name }) => name === "lateness_seconds_bucket");
    const delivered = own.filter(
      ({ name, labels }) => name === "records_total" && labels.outcome === "delivered",
    );
    return {
      ...tier,
      incoming: span ? rate(tier.written, (first.tiers.get(tier.topic) ?? tier).written) : undefined,
      returned: span ? sum(delivered.map((trend) => trend.rate)) : undefined,
      p50: percentile(buckets, 0.5),
      p99: percentile(buckets, 0.99),
      history: polls.map((poll) => [
        span ? (poll.time - first.time) / span : 0,
        poll.tiers.get(tier.topic)?.waiting ?? 0,
      ]),
    };
  });

  const exact = tiers.every((tier) => tier.exact);
  const total = (/** @type {"waiting" | "overdue" | "returned"} */ of) =>
    sum(views.map((view) => view[of] ?? 0));
  const totals = terms([
    ["Waiting", waiting({ exact, waiting: total("waiting") })],
    [
      "Overdue",
      h("span", { class: total("overdue") > 0 && "alarm" }, overdue({ exact, overdue: total("overdue") })),
    ],
    ["Returned*", perSecond(span ? total("returned") : undefined)],
    ["Held", held?.records ? waiting({ exact: held.exact, waiting: held.records }) : null],
    ["Timers", timers && count(timers.live)],
  ]);
  fill($("totals"), ...totals);
  fill($("tiers"), ...views.map((view) => row(view, entry)));
  draw();
  return trends;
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

/** @param {number | undefined} rate */
const perSecond = (rate) =>
  rate === undefined ? NONE : `${rate > 0 && rate < 0.1 ? "< 0.1" : count(rate)}/s`;
/** @param {Pick<Tier, "exact" | "waiting">} tier */
const waiting = (tier) => `${tier.exact ? "" : "about "}${count(tier.waiting)}`;
/** @param {Pick<Tier, "exact" | "overdue">} tier */
const overdue = (tier) => `${tier.exact ? "" : "at least "}${count(tier.overdue)}`;

/** @type {(view: TierView, entry: string) => Element} */
function row(view, entry) {
  const dueIn = view.next_due ? Date.parse(view.next_due) - Date.now() : undefined;
  const cells = [
    waiting(view),
    view.overdue
      ? badge(`${overdue(view)}, by up to ${duration(view.most_overdue_ms)}`, "bad")
      : overdue(view),
    dueIn === undefined ? NONE : dueIn < 1000 ? "now" : `in ${duration(dueIn)}`,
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
  return h("tr", {}, name, ...cells.map((cell) => h("td", { class: "number" }, cell)));
}

// Each tier is a step between two rails: records come in along the upper, and return along the lower.
const [HEIGHT, UPPER, FLOOR, LOWER] = [226, 14, 176, 212];
const [MARGIN, GAP, LEAST_STEP] = [96, 20, 136];

function draw() {
  if (!views.length) return;
  const step = Math.max(LEAST_STEP, ($("drawing").clientWidth - 2 * MARGIN) / views.length);
  const width = Math.floor(2 * MARGIN + step * views.length);
  const middle = (/** @type {number} */ index) => MARGIN + step * (index + 0.5);
  const end = width - MARGIN + 16;
  const picture = svg(
    "svg",
    {
      width,
      height: HEIGHT,
      role: "img",
      "aria-label": "The tiers; the table below has its figures",
    },
    svg("text", { x: MARGIN - 26, y: UPPER + 4, "text-anchor": "end" }, "Incoming"),
    svg("text", { x: end + 10, y: LOWER + 4 }, "Returned"),
    svg("path", { class: "rail", d: `M${MARGIN - 16} ${UPPER}H${middle(views.length - 1) - 10}` }),
    svg("path", { class: "rail", d: `M${middle(0) + 10} ${LOWER}H${end}m-5 -4l5 4l-5 4` }),
    ...views.map((view, index) => drawStep(view, middle(index), step - GAP, index / (views.length - 1 || 1))),
  );
  fill($("drawing"), picture);
}

/** @type {(view: TierView, middle: number, width: number, rise: number) => Element} */
function drawStep(view, middle, width, rise) {
  const [left, top] = [-width / 2, 88 - 40 * rise];
  const most = Math.max(1, ...view.history.map(([, waiting]) => waiting));
  const points = view.history.map(([at, waiting]) => {
    return `${left + 12 + at * (width - 24)} ${FLOOR - 10 - (waiting / most) * (FLOOR - top - 64)}`;
  });
  const line = `M${points.join("L")}H${-left - 12}`;
  return svg(
    "g",
    { class: view.overdue || !view.exists ? "step troubled" : "step", transform: `translate(${middle})` },
    svg("path", {
      class: view.incoming ? "rail busy" : "rail",
      d: `M-10 ${UPPER}q10 0 10 10V${top - 3}m-4 -5l4 5l4 -5`,
    }),
    svg("text", { x: 10, y: (UPPER + top) / 2 + 6 }, view.incoming !== undefined && perSecond(view.incoming)),
    svg("path", { class: view.returned ? "rail busy" : "rail", d: `M0 ${FLOOR}V${LOWER - 10}q0 10 10 10` }),
    svg("text", { x: 10, y: FLOOR + 21 }, view.p99 !== NONE && `${view.p99} late*`),
    svg("rect", { x: left, y: top, width, height: FLOOR - top, rx: 10 }),
    svg("path", { class: "area", d: `${line}V${FLOOR - 10}H${left + 12}z` }),
    svg("path", { class: "line", d: line }),
    svg("text", { class: "delay", x: left + 12, y: top + 23 }, duration(view.delay_ms)),
    svg("text", { x: left + 12, y: top + 41 }, view.exists ? `${waiting(view)} waiting` : "topic missing"),
  );
}

addEventListener("resize", draw);
