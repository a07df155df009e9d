// Figures, times and names, as the page words them.

import { now } from "./clock.js";

/** Stands for a figure that is not known. */
export const NONE = "–";

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

const [FINE, WHOLE] = [1, 0].map((digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }));

/** @param {number} number */
export const count = (number) => (number < 10 ? FINE : WHOLE).format(number);

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number | null} rate */
export const perSecond = (rate) =>
  rate === null ? NONE : `${rate > 0 && rate < 0.1 ? "< 0.1" : count(rate)}/s`;

/** @type {[string, number][]} */
const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];

/** @param {number} ms */
export function duration(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? ["ms", 1];
  return `${count(ms / size)} ${unit}`;
}

/** @param {number} ms */
export function age(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? [];
  return size ? `${Math.floor(ms / size)} ${unit} ago` : "just now";
}

/** @param {string} time RFC 3339 */
export function dueIn(time) {
  const ms = Date.parse(time) - now();
  return ms < 1000 ? "now" : `in ${duration(Math.round(ms / 1000) * 1000)}`;
}

/** @param {string} time RFC 3339, in UTC */
export const stamp = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;

/**
 * The router's messages start small and end bare. A first word that may be a name is left as it is.
 * @param {string} text
 */
export const sentence = (text) =>
  text.replace(/^[a-z](?=[a-z]*,? )/, (first) => first.toUpperCase()) + (/[.?!…]$/.test(text) ? "" : ".");

/** @param {unknown} error */
export const message = (error) => (error instanceof Error ? error.message : String(error));

/** @param {{origin: string, group?: string | null}} scope */
export const scopeName = ({ origin, group }) => (group ? `${origin} (group ${group})` : origin);
