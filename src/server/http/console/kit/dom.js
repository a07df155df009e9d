// Building the page. Text only ever becomes text nodes and attribute values, and a redraw moves no row that
// the person is pointing at.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

const HANDLERS = /** @type {const} */ (["onclick", "onchange", "onsubmit"]);
/** A touch screen leaves `:hover` on whatever was touched last. */
const IN_USE = matchMedia("(hover: none)").matches ? ":has(:focus-visible)" : ":hover, :has(:focus-visible)";

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 */
export function $(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof (type ?? HTMLElement))) throw new Error(`the page has no fitting #${id}`);
  return /** @type {T} */ (element);
}

/**
 * Spells out the characters that would be invisible, or would reorder the text around them.
 * @param {string} text
 */
const visible = (text) =>
  text.replace(/(?![\n\t]|\r\n)[\p{Cc}\p{Bidi_Control}]/gu, (character) => {
    return `‹U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}›`;
  });

/** @param {Child[]} children */
const nodes = (children) =>
  children.flatMap((child) => (!child ? [] : typeof child === "string" ? new Text(visible(child)) : child));

/** @type {<T extends Element>(element: T, attributes: Attributes, children: Child[]) => T} */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @type {<K extends keyof HTMLElementTagNameMap>(tag: K, attributes?: Attributes, ...children: Child[]) => HTMLElementTagNameMap[K]} */
export const h = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

let isSettling = false;

/**
 * Gives `parent` these children by changing only what differs, so that focus, a selection, typed text and a
 * click in progress survive a redraw. An element never turns into one with another `data-key`.
 *
 * While the pointer or the keyboard is in a parent with `data-steady`, its rows keep their places. One that has
 * gone is struck out, and a new one comes last.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const spare = new Map();
  for (const old of parent.childNodes) spare.get(kind(old))?.push(old) ?? spare.set(kind(old), [old]);
  const wanted = nodes(children).map((next) => update(spare.get(kind(next))?.shift(), next));
  const isHeld = !isSettling && parent.hasAttribute("data-steady") && parent.matches(IN_USE);
  for (const old of [...spare.values()].flat()) {
    if (isHeld && old instanceof HTMLElement && old.dataset.key) strikeOut(old);
    else old.remove();
  }
  if (isHeld) return parent.append(...wanted.filter((node) => node.parentNode !== parent));
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** @param {Node} node */
const kind = (node) => `${node.nodeName} ${node instanceof Element && node.getAttribute("data-key")}`;

/** @type {(old: Node | undefined, next: Node) => Node} */
function update(old, next) {
  if (!old || old === next) return next;
  if (!(old instanceof Element && next instanceof Element)) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return old;
  }
  // Whether a `details` is open is for the person to say.
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && next instanceof HTMLElement) {
    for (const name of HANDLERS) Object.assign(old, { [name]: next[name] });
  }
  fill(old, ...next.childNodes);
  return old;
}

/** @param {HTMLElement} row */
function strikeOut(row) {
  row.classList.add("gone");
  for (const button of row.querySelectorAll("button")) {
    Object.assign(button, { onclick: null, ariaDisabled: "true" });
  }
}

/**
 * Draws with no row held in its place, for a change that the person has asked for.
 * @param {() => void} draw
 */
export function settled(draw) {
  isSettling = true;
  try {
    draw();
  } finally {
    isSettling = false;
  }
}

let [drawAll, isDue] = [() => {}, false];

/** @param {() => void} draw */
export function onRedraw(draw) {
  drawAll = draw;
}

/** Has the whole page drawn again, once, however many ask. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    drawAll();
  });
}
