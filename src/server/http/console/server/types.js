// What the router's API answers. docs/api.md says what each field means.

/**
 * @typedef {{name: string | null, signed_in_with: string, operator_of: string[], viewer_of: string[],
 *   sees_all: boolean, mask: string[], archive: boolean, timers: boolean, subscriptions: boolean,
 *   prefix: string, now: string}} Me
 * @typedef {{by: string, reason: string | null, typed?: boolean}} Note
 * @typedef {{origin: string, group?: string | null}} Scope
 */

/**
 * @typedef {{topic: string, delay_ms: number, exists: boolean, in_table: boolean, waiting: number,
 *   leaving: number, overdue: number, most_overdue_ms: number, next_due: string | null, exact: boolean,
 *   incoming: number | null}} Tier
 * @typedef {Scope & Note & {since: string, until: string | null, held: number | null}} Pause
 * @typedef {Scope & {state: string, since: string, exception: string | null, held: number | null}} Breaker
 * @typedef {{origin: string, kind: string, records: number, example: string, problem: string,
 *   remedy: string, time: string, current: boolean}} Mistake
 * @typedef {{group: string, ordered: boolean, state: string | null, problem: string | null,
 *   calls: {done: number, failed: number, rejected: number},
 *   topics: {topic: string, lag: number | null, paused: boolean}[]}} Subscription
 * @typedef {{entry: string, guarantee: string, problem: string | null, now: string, surveyed: string,
 *   started: string, warnings: string[], origins: {name: string, operator: boolean}[], scoped: boolean,
 *   tiers: Tier[], paused: Pause[], breakers: Breaker[], held: {records: number, exact: boolean} | null,
 *   timers: {live: number | null, behind_ms: number} | null, suspects: Mistake[] | null,
 *   subscriptions: Subscription[]}} Overview
 * @typedef {{name: string, labels: Record<string, string>, value: number}} Series
 */

/**
 * @typedef {Record<string, string | number | boolean | null>} Filter
 * @typedef {{exception: string, causes: string[], origins: string[], count: number, first: string,
 *   last: string}} Reason
 * @typedef {{total: number, exceptions: Reason[]}} Stats
 * @typedef {{id: number, time: string, state: string, origin: string | null, group: string | null,
 *   cause: string | null, exception: string, reason: string | null, detail: string | null,
 *   business_id: string | null, key: string | null, retry_count: number | null, topic: string,
 *   partition: number, offset: number}} Summary
 * @typedef {null | string | {base64: string}} Bytes
 * @typedef {{key: Bytes, value: Bytes, headers: [Bytes, Bytes][]}} KafkaRecord
 * @typedef {{form: string, text: string, schema?: string}} Shown
 * @typedef {Note & {action: string, time: string, redrive?: number, sent?: KafkaRecord, sent_shown?: Shown,
 *   in_doubt?: boolean}} Act
 * @typedef {Summary & {record: KafkaRecord, shown: Shown, shown_key: Shown, history: Act[],
 *   redriven_from: number | null, died_again_as: number[], masked: boolean, operator: boolean,
 *   reveals: (Note & {time: string})[]}} Letter
 */

/**
 * @typedef {{count: number, bounds: object, entry: string, exceptions: Reason[], warnings: string[],
 *   keep_resolved_ms: number}} Preview
 * @typedef {{id: number, problem: string}} Problem
 * @typedef {{done: number, skipped?: number, finished?: boolean}} Progress
 * @typedef {Note & {id: number, state: string, started: string, rate: number, total: number, sent: number,
 *   retrying: number | null, died_again: number, in_doubt: number, doubts_closed: number, skipped: number,
 *   left_open: number, remaining: number, problems: Problem[], trouble: string | null,
 *   origins: string[] | null, operator: boolean}} Job
 */

/**
 * @typedef {{time: string, event: string, inferred: boolean, origin: string | null, group: string | null,
 *   text: string, place?: {topic: string, partition: number, offset: number}, due?: string,
 *   dead_letter?: number, redrive?: number}} StoryEvent
 * @typedef {{events: StoryEvent[], now: StoryEvent[], key: string | null, value: Shown | null,
 *   since: string | null, searched: {topic: string, records: number | null, oldest: string | null}[],
 *   archive: string | null, gaps: string[], notes: string[]}} Trace
 * @typedef {{origin: string, id: string, due: string}} Timer
 */

export {};
