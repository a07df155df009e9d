// The router's API, one function to a route.

import { sentence } from "../kit/words.js";
import { chunks, text } from "./http.js";

/** @import { Filter, Job, Letter, Me, Overview, Preview, Progress, Scope, Series, Stats } from "./types.js" */
/** @import { Summary, Timer, Trace } from "./types.js" */

/** Time limits: for what the router knows or gives up on by itself, for Kafka, and for searches. */
const [QUICK, KAFKA, SEARCH] = [10_000, 20_000, 60_000];

/** @type {(path: string, query: Filter, limit: number) => Promise<any>} */
async function get(path, query, limit) {
  const given = Object.entries(query).filter(([, value]) => value !== null);
  const pairs = new URLSearchParams(given.map(([name, value]) => [name, `${value}`]));
  return JSON.parse(await text(`${path}${pairs.size ? "?" : ""}${pairs}`, { limit }));
}

/** @type {(path: string, body: object, limit: number, changes?: boolean) => Promise<any>} */
const post = async (path, body, limit, changes = true) =>
  JSON.parse(await text(path, { body, limit, changes }));

/** @type {() => Promise<Me>} */
export const me = () => get("me", {}, QUICK);
/** @type {() => Promise<Overview>} */
export const overview = () => get("overview", {}, QUICK);

/** @type {(pause: object) => Promise<{exists: boolean}>} */
export const pause = (pause) => post("pause", pause, KAFKA);
/** @type {(scope: Scope) => Promise<unknown>} */
export const resume = (scope) => post("resume", scope, KAFKA);
/** @type {(scopeAndNote: Scope) => Promise<{was_open: boolean}>} */
export const closeBreaker = (scopeAndNote) => post("close-breaker", scopeAndNote, KAFKA);

/** @type {(filter: Filter) => Promise<Stats>} */
export const stats = (filter) => get("stats", filter, SEARCH);
/** @type {(filter: Filter) => Promise<{dead_letters: Summary[], next: number | null}>} */
export const letters = (filter) => get("dead-letters", filter, SEARCH);
/** @type {(id: number) => Promise<Letter>} */
export const letter = (id) => get(`dead-letters/${id}`, {}, KAFKA);
/** @type {(id: number, note: object) => Promise<Letter>} */
export const reveal = (id, note) => post(`dead-letters/${id}/reveal`, note, KAFKA, false);
/** @type {(filter: Filter) => Promise<Preview>} */
export const preview = (filter) => post("preview", { filter }, SEARCH, false);

/** @type {(request: object) => Promise<Job>} */
export const startRedrive = (request) => post("redrives", request, SEARCH);
/** @type {(limit: number) => Promise<{redrives: Job[], gaps: string[]}>} */
export const redrives = (limit) => get("redrives", { limit }, KAFKA);
/** @type {(id: number, query?: {retrying?: true}) => Promise<Job>} */
export const redrive = (id, query = {}) => get(`redrives/${id}`, query, KAFKA);
/** @type {(id: number) => Promise<unknown>} */
export const stopRedrive = (id) => post(`redrives/${id}/stop`, {}, KAFKA);
/** @type {(id: number, rate: number) => Promise<Job>} */
export const resumeRedrive = (id, rate) => post(`redrives/${id}/resume`, { rate }, KAFKA);

/** @type {(search: Filter) => Promise<Trace>} */
export const trace = (search) => get("trace", search, SEARCH);
/** @type {(filter: Filter) => Promise<{live: number, timers: Timer[]}>} */
export const timers = (filter) => get("timers", filter, SEARCH);
/** @type {(timer: {origin: string, id: string}) => Promise<{due: string | null}>} */
export const cancelTimer = (timer) => post("timers/cancel", timer, SEARCH);

/**
 * Yields the progress until it has finished.
 * @param {object} body
 * @param {AbortSignal} signal Stops it after the current batch.
 * @returns {AsyncGenerator<Progress>}
 */
export async function* discard(body, signal) {
  let rest = "";
  for await (const chunk of chunks("discard", { body, signal, limit: SEARCH, changes: true })) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() ?? "";
    for (const progress of lines.map((line) => JSON.parse(line))) {
      if (progress.error) throw new Error(sentence(progress.error));
      yield progress;
      if (progress.finished) return;
    }
  }
  throw new Error("The connection was lost.");
}

/**
 * This router's series, each under its name and labels as the scrape spells them.
 * @returns {Promise<Map<string, Series>>}
 */
export async function metrics() {
  const [scrape, series] = [await text("metrics", { limit: QUICK }), new Map()];
  for (const [, name, all, value] of scrape.matchAll(/^retry_router_(\w+)\{([^\n]*)\} (\S+)$/gm)) {
    const labels = [...all.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map(([, label, escaped]) => [
      label,
      escaped.replace(/\\(.)/g, (_, character) => (character === "n" ? "\n" : character)),
    ]);
    series.set(`${name}{${all}}`, { name, labels: Object.fromEntries(labels), value: Number(value) });
  }
  return series;
}
