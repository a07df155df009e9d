// The overview, which every page draws on, with rates from the differences between its readings.

import * as api from "./api.js";
import { polled, session } from "./session.js";

/** @import { Feed } from "../kit/feed.js" */
/** @import { Overview, Series } from "./types.js" */
/** @typedef {Series & {rate: number}} Trend A counter, and how much it has lately grown in a second. */
/** @typedef {{time: number, started: string, waiting: Map<string, number>, metrics: Map<string, Series>}} Reading */
/**
 * @typedef {Overview & {readings: Reading[], trends: Trend[] | null, spanMs: number}} Live
 * The trends are over `spanMs`, and are null until that is long enough.
 */

const WINDOW_MS = 60_000;
/** Over less time than this, a rate says nothing. */
const LEAST_SPAN_MS = 1500;

/** @type {Feed<Live>} */
export const overview = polled(2000, async (last) => {
  const scrape = api.metrics().then((metrics) => ({ metrics, time: performance.now() }));
  const [answer, { metrics, time }] = await Promise.all([api.overview(), scrape]);
  const waiting = new Map(answer.tiers.map((tier) => [tier.topic, tier.waiting]));
  const reading = { time, started: answer.started, waiting, metrics };
  const readings = [...(last?.readings ?? []).filter((it) => time - it.time <= WINDOW_MS), reading];
  // Only the counters of one process can be compared. A restart, or a load balancer, brings another's.
  const first = readings.find(({ started }) => started === answer.started) ?? reading;
  const spanMs = time - first.time;
  return { ...answer, readings, spanMs, trends: spanMs < LEAST_SPAN_MS ? null : trends(first, reading) };
});

/** @type {(first: Reading, last: Reading) => Trend[]} */
function trends(first, last) {
  return [...last.metrics].map(([key, series]) => {
    const growth = series.value - (first.metrics.get(key)?.value ?? 0);
    return { ...series, rate: (Math.max(0, growth) * 1000) / (last.time - first.time) };
  });
}

/**
 * Whether to offer the caller an action on this origin, or with none on any. The router has the last word.
 * @param {string} [origin]
 */
export const mayAct = (origin) =>
  Boolean(session.value?.operator_of.length) &&
  (overview.value?.origins.find(({ name }) => name === origin)?.operator ?? true);
