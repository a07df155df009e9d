// The router's HTTP interface.

import { $, fill } from "./dom.js";

/**
 * @typedef {{topic: string, delay_ms: number, exists: boolean, in_table: boolean, waiting: number,
 *   overdue: number, most_overdue_ms: number, next_due: string | null, exact: boolean, written: number}} Tier
 * @typedef {{origin: string, group?: string | null}} Scope
 * @typedef {Scope & {by: string, reason: string | null, since: string, until: string | null,
 *   held: number | null}} Pause
 * @typedef {Scope & {state: string, since: string, exception: string | null, held: number | null}} Breaker
 * @typedef {{origin: string, kind: string, records: number, example: string, problem: string,
 *   remedy: string, time: string, current: boolean}} Suspect
 * @typedef {{group: string, ordered: boolean, state: string | null, problem: string | null,
 *   calls: {done: number, failed: number, rejected: number},
 *   topics: {topic: string, lag: number | null, paused: boolean}[]}} Subscription
 * @typedef {{prefix: string, entry: string, guarantee: string, problem: string | null, archive: boolean,
 *   tiers: Tier[], paused: Pause[], breakers: Breaker[], held: {records: number, exact: boolean} | null,
 *   timers: {live: number, behind_ms: number} | null, suspects: Suspect[] | null,
 *   subscriptions: Subscription[]}} Overview
 * @typedef {Record<string, string | number>} Filter
 * @typedef {{exception: string, causes: string[], origins: string[], count: number}} Reason
 * @typedef {{total: number, exceptions: Reason[]}} Stats
 * @typedef {{id: number, time: string, state: string, origin: string | null, group: string | null,
 *   cause: string | null, exception: string | null, reason: string | null, business_id: string | null,
 *   key: string | null, retry_count: number | null, topic: string, partition: number, offset: number}} Summary
 * @typedef {null | string | {base64: string}} Bytes
 * @typedef {{key: Bytes, value: Bytes, headers: [Bytes, Bytes][]}} KafkaRecord
 * @typedef {{action: string, time: string, by: string, reason: string, sent?: KafkaRecord,
 *   in_doubt?: boolean}} Act
 * @typedef {Summary & {record: KafkaRecord, shown: {form: string, text: string, schema?: string}, history: Act[]}} Letter
 * @typedef {{count: number, bounds: object, entry: string, exceptions: Reason[], warnings: string[]}} Preview
 * @typedef {{done: number, left_open: number, problems: {id: number, problem: string}[],
 *   skipped?: number, in_doubt?: number, finished?: boolean, redrive?: number | null}} Progress
 * @typedef {{name: string, labels: Record<string, string>, value: number}} Series
 */

/** @type {Promise<void> | undefined} */
let asking;

/** Asks once, however many requests were refused. */
function askForToken() {
  asking ??= new Promise((resolve) => {
    const dialog = $("login", HTMLDialogElement);
    const token = $("token", HTMLInputElement);
    fill($("login-error"), sessionStorage.getItem("token") && "The router did not accept that token.");
    dialog.onclose = () => {
      sessionStorage.setItem("token", token.value.trim());
      token.value = "";
      asking = undefined;
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

/** @type {(path: string, body?: object, signal?: AbortSignal) => Promise<Response>} */
async function request(path, body, signal) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: {
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(body && { "Content-Type": "application/json" }),
    },
    body: JSON.stringify(body),
    signal,
  }).catch(() => Promise.reject(new Error("The router does not answer.")));
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  if (response.status !== 401) throw new Error(answer.error ?? `The router answered ${response.status}.`);
  if (token === sessionStorage.getItem("token")) await askForToken();
  return request(path, body, signal);
}

/** @type {(path: string, filter?: Filter) => Promise<any>} */
async function get(path, filter = {}) {
  const query = new URLSearchParams(Object.entries(filter).map(([name, value]) => [name, `${value}`]));
  return (await request(`api/${path}${query.size ? "?" : ""}${query}`)).json();
}

/** @type {(path: string, body: object) => Promise<any>} */
const post = async (path, body) => (await request(`api/${path}`, body)).json();

/** @type {() => Promise<Overview>} */
export const overview = () => get("overview");
/** @type {(filter: Filter) => Promise<Stats>} */
export const stats = (filter) => get("stats", filter);
/** @type {(filter: Filter) => Promise<{dead_letters: Summary[], next: number | null}>} */
export const letters = (filter) => get("dead-letters", filter);
/** @type {(id: number) => Promise<Letter>} */
export const letter = (id) => get(`dead-letters/${id}`);
/** @type {(filter: Filter) => Promise<Preview>} */
export const preview = (filter) => post("preview", { filter });
/** @type {(pause: Record<string, string>) => Promise<{exists: boolean}>} */
export const pause = (pause) => post("pause", pause);
/** @type {(scope: Scope) => Promise<unknown>} */
export const resume = (scope) => post("resume", scope);
/** @type {(scopeAndNote: Scope) => Promise<unknown>} */
export const closeBreaker = (scopeAndNote) => post("close-breaker", scopeAndNote);
/** @type {(id: number) => Promise<Progress>} */
export const stopRedrive = (id) => post(`redrives/${id}/stop`, {});

/**
 * Redrives or discards, and yields the progress until it has finished.
 * @param {"redrive" | "discard"} action
 * @param {object} body
 * @param {AbortSignal} signal Stops a discard after the current batch. A redrive goes on without the page.
 * @returns {AsyncGenerator<Progress>}
 */
export async function* perform(action, body, signal) {
  const response = await request(`api/${action}`, body, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const chunk = await reader?.read().catch(() => undefined);
    if (!chunk || chunk.done)
      throw new Error("The connection was lost. More may have been done than is shown.");
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      const progress = JSON.parse(line);
      if (progress.error) throw new Error(progress.error);
      yield progress;
      if (progress.finished) return;
    }
  }
}

/**
 * This router's series, each under its name and labels as the scrape spells them.
 * @returns {Promise<Map<string, Series>>}
 */
export async function metrics() {
  const scrape = await (await request("metrics")).text();
  const series = new Map();
  for (const [, name, text, value] of scrape.matchAll(/^retry_router_(\w+)\{([^\n]*)\} (\S+)$/gm)) {
    const labels = [...text.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map(([, label, escaped]) => [
      label,
      escaped.replace(/\\(.)/g, (_, character) => (character === "n" ? "\n" : character)),
    ]);
    series.set(`${name}{${text}}`, { name, labels: Object.fromEntries(labels), value: Number(value) });
  }
  return series;
}
