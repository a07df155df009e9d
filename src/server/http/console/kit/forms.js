// Fields, and reading what was put into them.

import { h } from "./dom.js";

/** @import { Attributes } from "./dom.js" */

/** @type {(label: string, name: string, attributes?: Attributes) => HTMLLabelElement} */
export const field = (label, name, attributes) =>
  h("label", {}, label, h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes }));

/** @type {(label: string, name: string, attributes?: Attributes) => HTMLLabelElement} */
export const checkbox = (label, name, attributes) =>
  h("label", { class: "check" }, h("input", { name, type: "checkbox", ...attributes }), label);

/**
 * Choosing sends the form.
 * @type {(label: string, name: string, options: [value: string, text: string][], chosen?: string) => Element}
 */
export function choice(label, name, options, chosen = "") {
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({ target }) => target.form?.requestSubmit();
  const items = all.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("label", {}, label, h("select", { name, onchange, "aria-label": label }, ...items));
}

/** @param {number} value */
export const rateField = (value) =>
  field("Letters a second", "rate", { type: "number", min: 1, max: 4_294_967_295, value, required: true });

/**
 * The fields of a form that are filled in.
 * @param {HTMLFormElement} form
 * @returns {Record<string, string>}
 */
export const values = (form) =>
  Object.fromEntries(
    [...new FormData(form)].flatMap(([name, value]) =>
      typeof value === "string" && value ? [[name, value]] : [],
    ),
  );

/**
 * A handler for `onsubmit`.
 * @param {(values: Record<string, string>) => unknown} use
 */
export const submitted = (use) => (/** @type {SubmitEvent & {target: HTMLFormElement}} */ event) => {
  event.preventDefault();
  use(values(event.target));
};
