// Building the page, and wording its figures. Text only ever becomes text nodes and attribute values.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | (() => unknown)>} Attributes */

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

/** @param {string} namespace */
const maker =
  (namespace) =>
  /** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
  (tag, attributes = {}, ...children) => {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (typeof value === "function") Object.assign(element, { [name]: value });
      else if (value !== false && value != null) element.setAttribute(name, String(value));
    }
    element.append(...nodes(children));
    return element;
  };

export const h = maker("http://www.w3.org/1999/xhtml");
export const svg = maker("http://www.w3.org/2000/svg");

/**
 * Gives `parent` these children by changing only what differs, so that focus, a selection and a click in
 * progress survive a poll. An element never turns into one with another `data-key`.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(next);
    else if (old instanceof Element && next instanceof Element && kind(old) === kind(next)) update(old, next);
    else if (!old.isEqualNode(next)) old.replaceWith(next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {Element} element */
const kind = (element) => `${element.tagName} ${element.getAttribute("data-key")}`;

/** @type {(old: Element, next: Element) => void} */
function update(old, next) {
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) old.setAttribute(name, value);
  if (old instanceof HTMLElement && next instanceof HTMLElement) old.onclick = next.onclick;
  fill(old, ...next.childNodes);
}

/** @type {(text: string, tone?: string) => Element} */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @type {(text: string, onclick: () => unknown, attributes?: Attributes) => Element} */
export const button = (text, onclick, attributes) =>
  h("button", { type: "button", onclick, ...attributes }, text);

/** @param {string} text */
export const empty = (text) => h("p", { class: "empty" }, text);

/** @param {[string, Child][]} pairs Those with no value are left out. */
export const terms = (pairs) =>
  pairs.map(([term, value]) => value && h("div", {}, h("dt", {}, term), h("dd", {}, value)));

/** @param {unknown} error */
export const message = (error) => (error instanceof Error ? error.message : String(error));

/**
 * The fields of a form that are filled in.
 * @param {HTMLFormElement} form
 * @returns {Record<string, string>}
 */
export const values = (form) =>
  Object.fromEntries([...new FormData(form)].flatMap(([name, value]) => (value ? [[name, `${value}`]] : [])));

/**
 * Opens a form's dialog afresh, but for the name that the person gave last time.
 * @param {HTMLFormElement} form
 */
export function openWithName(form) {
  form.reset();
  form.querySelector("[role=alert]")?.replaceChildren();
  form.by.value = localStorage.getItem("by") ?? "";
  form.by.onchange = () => localStorage.setItem("by", form.by.value);
  form.closest("dialog")?.showModal();
}

/**
 * Sends a dialog's form, and then closes the dialog or shows in it what went wrong.
 * @param {HTMLFormElement} form
 * @param {(values: Record<string, string>) => Promise<unknown>} send
 */
export function onSubmit(form, send) {
  const [confirm, alert] = [form.querySelector("[type=submit]"), form.querySelector("[role=alert]")];
  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm?.toggleAttribute("disabled", true);
    try {
      await send(values(form));
      form.closest("dialog")?.close();
    } catch (error) {
      if (alert) fill(alert, message(error));
    }
    confirm?.toggleAttribute("disabled", false);
  };
}

/** @param {import("./api.js").Scope} scope */
export const scopeName = ({ origin, group }) => (group ? `${origin} (group ${group})` : origin);

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** @param {number} number */
export const count = (number) => number.toLocaleString("en", { maximumFractionDigits: number < 10 ? 1 : 0 });

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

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

/** @param {string} time RFC 3339 */
export function ago(time) {
  const ms = Date.now() - Date.parse(time);
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? [];
  return h(
    "time",
    { datetime: time, title: time },
    size ? `${Math.floor(ms / size)} ${unit} ago` : "just now",
  );
}
