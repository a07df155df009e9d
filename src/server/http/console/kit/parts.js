// The small parts that the pages are made of.

import { now } from "./clock.js";
import { h } from "./dom.js";
import { age, NONE, stamp } from "./words.js";

/** @import { Attributes, Child } from "./dom.js" */
/** @import { Feed } from "./feed.js" */

/** @type {(text: string, tone?: string) => Element} */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @type {(text: string, onclick: (event: MouseEvent) => unknown, attributes?: Attributes) => HTMLButtonElement} */
export const button = (text, onclick, attributes) =>
  h("button", { type: "button", onclick, "data-key": text, ...attributes }, text);

/** @type {(text: string, href: string, attributes?: Attributes) => Element} */
export const link = (text, href, attributes) => h("a", { href, ...attributes }, text);

/** @type {(...content: Child[]) => Element} */
export const empty = (...content) => h("p", { class: "empty" }, ...content);

/** @type {(...content: Child[]) => Element} */
export const hint = (...content) => h("span", { class: "hint" }, ...content);

/** @type {(tone: string, ...content: Child[]) => Element} */
export const notice = (tone, ...content) => h("p", { class: `notice ${tone}` }, ...content);

/** @param {[string, Child][]} pairs Those with no value are left out. */
export const terms = (pairs) =>
  pairs.map(
    ([term, value]) => value && h("div", { "data-key": term }, h("dt", {}, term), h("dd", {}, value)),
  );

/** @param {string} time RFC 3339 */
export const ago = (time) => h("time", { datetime: time, title: stamp(time) }, age(now() - Date.parse(time)));

/** @param {{by: string, typed?: boolean}} note */
export const who = ({ by, typed }) =>
  h(
    "span",
    {},
    h("bdi", {}, by),
    typed && h("span", { class: "typed", title: "This name was typed, and nothing proves it" }, " (typed)"),
  );

/**
 * A reason or a kind of failure. Where there is no room, a class loses its package first.
 * @param {string} text
 */
export function failure(text) {
  const [start] = text.match(/^(?:[\w-]+(?:\.|::|\\|\$))+(?=[A-Z])/) ?? [""];
  return h(
    "span",
    { class: "failure", title: text },
    start && h("span", { class: "package" }, start, h("wbr")),
    h("bdi", {}, text.slice(start.length)),
  );
}

/** @type {(title: Child, ...more: Child[]) => Element} */
export const heading = (title, ...more) => h("header", { class: "heading" }, h("h1", {}, title), ...more);

/** @typedef {{title: string, aside?: Child[], class?: string}} Card */

/** @type {(card: Card, ...content: Child[]) => Element} */
export const card = ({ title, aside = [], class: more = "" }, ...content) =>
  h(
    "section",
    { class: `card ${more}`, "aria-label": title, "data-key": title },
    h("header", {}, h("h2", {}, title), ...aside),
    ...content,
  );

/**
 * A card of a feed's figures. It says so when they are on their way, cannot be had, or are stale.
 * @template T
 * @param {Feed<T>} feed
 * @param {Card} options
 * @param {(value: T) => Child[]} draw
 */
export function liveCard(feed, { title, aside = [], class: more = "" }, draw) {
  const { value, problem } = feed;
  if (value === undefined) {
    const why = problem && h("p", { class: "notice bad", role: "alert" }, problem);
    return card({ title, aside, class: more }, why || empty("Loading…"));
  }
  const read = `Stale: read ${age(Date.now() - feed.answered)}`;
  const mark = problem && h("mark", { class: "badge bad", title: problem }, read);
  return card({ title, aside: [mark, ...aside], class: `${more} ${problem ? "stale" : ""}` }, ...draw(value));
}

/**
 * Rows that keep their places while they are pointed at. Each needs a `data-key`.
 * @type {(rows: Element[], ifNone: string) => Element}
 */
export const list = (rows, ifNone) =>
  h("div", { class: "list", "data-steady": true }, ...rows, !rows.length && empty(ifNone));

/**
 * The same as a table. A column whose name starts with a space holds numbers.
 * @type {(name: string, columns: string[], rows: Element[]) => Element}
 */
export function table(name, columns, rows) {
  const heads = columns.map((text) =>
    h("th", { scope: "col", class: text[0] === " " && "number" }, text.trim()),
  );
  const body = h("tbody", { "data-steady": true }, ...rows);
  return h(
    "div",
    { class: "scroll" },
    h("table", { class: name }, h("thead", {}, h("tr", {}, ...heads)), body),
  );
}

/** @param {Child} content */
export const cell = (content) =>
  h("td", { class: "clip", title: typeof content === "string" && content }, content || NONE);

/** @param {Child} content */
export const numberCell = (content) => h("td", { class: "number" }, content);

/**
 * A row that leads somewhere. Its first cell is the link, and a click anywhere else follows that.
 * @type {(text: string, href: string, ...cells: Element[]) => Element}
 */
export function linkRow(text, href, ...cells) {
  /** @param {MouseEvent & {target: Element}} event */
  const onclick = ({ target }) => target.closest("a") || `${getSelection()}` || location.assign(href);
  return h("tr", { class: "leads", "data-key": href, onclick }, h("td", {}, link(text, href)), ...cells);
}
