// Something that is read from the router, and whether it is still true. Every figure on the page comes from one.

import { redraw } from "./dom.js";
import { message } from "./words.js";

/** How late an answer may be before the last one counts as stale. */
const GRACE_MS = 6000;

/** @template T */
export class Feed {
  /** @type {T | undefined} The last answer. */
  value;
  /** @type {string | null} Why the last try failed. */
  error = null;
  /** When the last answer came, by the browser's clock. */
  answered = 0;
  #load;
  #every;
  #needs;
  #turn = 0;
  /** @type {number | null} When the last try ended. It is null while one is under way. */
  #ended = -Infinity;

  /**
   * @param {(last: T | undefined) => Promise<T>} load
   * @param {number} [every] The pause between readings, in ms. With none, it is read once.
   * @param {{problem: string | null}} [needs] One that is read more often, and fails for the same reasons.
   */
  constructor(load, every = Infinity, needs = undefined) {
    this.#load = load;
    this.#every = every;
    this.#needs = needs;
  }

  get isPolled() {
    return this.#every < Infinity;
  }

  /** @returns {string | null} Why the value is missing or stale. It is null while the first is on its way. */
  get problem() {
    if (this.error || this.value === undefined) return this.error;
    if (Date.now() - this.answered > this.#every + GRACE_MS) return "The router has not answered yet.";
    return this.#needs?.problem ?? null;
  }

  /** Reads it, if it is time to. */
  tick() {
    if (this.#ended !== null && performance.now() - this.#ended >= this.#every) this.refresh();
  }

  /** Reads it now. An answer that is still on its way is dropped, as it may be from before a change. */
  async refresh() {
    const turn = ++this.#turn;
    this.#ended = null;
    const result = await this.#load(this.value).then(
      (value) => ({ value, error: null, answered: Date.now() }),
      (error) => ({ error: message(error) }),
    );
    if (turn !== this.#turn) return;
    Object.assign(this, result);
    this.#ended = performance.now();
    redraw();
  }

  /** Starts again with nothing. */
  forget() {
    this.#turn += 1;
    [this.value, this.error, this.#ended] = [undefined, null, -Infinity];
    redraw();
  }
}
