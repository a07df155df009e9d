// Other people's bytes: values, keys and headers.

import { h } from "../kit/dom.js";
import { badge, hint } from "../kit/parts.js";
import { count, counted } from "../kit/words.js";

/** @import { Child } from "../kit/dom.js" */
/** @import { Bytes, KafkaRecord, Shown } from "../server/types.js" */

/** More would make the page slow, and nobody reads it here. */
const MAX_SHOWN = 100_000;

/** @type {Record<string, string>} */
const ABSENT = { null: "There is no value: it is null.", masked: "The whole value is masked." };

/** @type {(content: Child, form?: string) => Element} */
export const block = (content, form) => h("pre", { class: form, tabindex: 0 }, content);

/** @param {Shown} shown */
export function value({ form, text }) {
  const absent = ABSENT[form] ?? (text === "" && "The value is empty: it has 0 bytes.");
  if (absent) return h("p", { class: "absent" }, absent);
  const cut = text.length > MAX_SHOWN && hint(`These are its first ${count(MAX_SHOWN)} characters.`);
  return h("div", {}, block(text.slice(0, MAX_SHOWN), form), cut);
}

/** @param {Shown} shown */
export const formBadge = ({ form, schema }) => badge(schema ?? form, "wraps");

/** @param {KafkaRecord["headers"]} list */
export const headers = (list) =>
  h(
    "dl",
    { class: "headers" },
    ...list.flatMap(([name, it]) => [h("dt", {}, bytes(name)), h("dd", {}, bytes(it))]),
  );

/** @param {Bytes} given */
export function bytes(given) {
  if (given === null) return badge("null");
  if (typeof given === "string") return given.slice(0, MAX_SHOWN) || badge("empty");
  const size = Math.floor((given.base64.replace(/=+$/, "").length * 3) / 4);
  return h("span", {}, badge(`${counted(size, "byte")}, base64`), ` ${given.base64.slice(0, MAX_SHOWN)}`);
}
