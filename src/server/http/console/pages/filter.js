// What the two views of the dead letters share: the filter, which lives in the address, and acting on its matches.

import { discardMatching, redriveMatching } from "../actions/resolve.js";
import { address, go } from "../kit/address.js";
import { h } from "../kit/dom.js";
import { choice, field, submitted } from "../kit/forms.js";
import { tell } from "../kit/outcomes.js";
import { badge, button, heading, link } from "../kit/parts.js";
import { mayAct } from "../server/overview.js";
import { session } from "../server/session.js";

/** @import { Query } from "../kit/address.js" */
/** @import { Filter } from "../server/types.js" */

/** @type {Record<string, string>} */
const TONES = { open: "warn", in_doubt: "warn", redriven: "good" };
const STATES = ["open", "redriven", "discarded", "in_doubt", "erased", "all"];
const CAUSES = ["exhausted", "rejected", "expired", "malformed", "forbidden_origin", "undeliverable"];
const [MAIN, MORE] = [
  ["reason", "origin", "key_or_id", "since", "state"],
  ["header", "group", "cause", "until"],
];

/** @param {string} state */
export const stateBadge = (state) => badge(state.replace("_", " "), TONES[state]);

/**
 * An address has only text, and the body of a request needs the true types.
 * @type {(query: Query) => Filter}
 */
export const toFilter = (query) =>
  Object.fromEntries(
    Object.entries(query).map(([name, text]) => {
      if (["id", "up_to", "after_redrive"].includes(name) && /^\d+$/.test(text)) return [name, Number(text)];
      return [name, name === "no_reason" ? text === "true" : text];
    }),
  );

/**
 * All that comes before the results.
 * @param {"letters" | "reasons"} view
 * @param {Query} query
 * @param {number | undefined} total How many letters match.
 */
export function filterParts(view, query, total) {
  const [state, filter] = [query.state ?? "open", toFilter(query)];
  const isOpen = ["open", "in_doubt"].includes(state);
  /** @type {(text: string, path: string) => Element} */
  const tab = (text, path) => link(text, address(path, query), { "aria-current": path === view && "page" });
  const actions = [
    button(
      "Discard matching…",
      onceSearched(() => discardMatching(filter)),
      {
        class: "danger",
        disabled: !total || !isOpen,
      },
    ),
    button(
      "Redrive matching…",
      onceSearched(() => redriveMatching(filter)),
      {
        class: "primary",
        disabled: !total || !(isOpen || state === "discarded"),
      },
    ),
  ];
  return [
    heading(
      "Dead letters",
      h(
        "nav",
        { class: "switch", "aria-label": "Views" },
        tab("Letters", "letters"),
        tab("Reasons", "reasons"),
      ),
      mayAct(query.origin) && h("div", { class: "row" }, ...actions),
    ),
    form(view, query),
  ];
}

/**
 * What is typed and not yet searched for is no part of the filter, so an action would take too much.
 * @type {(action: () => unknown) => () => unknown}
 */
const onceSearched = (action) => () => {
  const form = /** @type {HTMLFormElement} */ (document.querySelector("form.filter"));
  const isSearched = [...form.querySelectorAll("input")].every((it) => it.value === it.defaultValue);
  const text = "What you had typed is now searched for. Check the letters, and press the button again.";
  tell("filter", isSearched ? null : { text, tone: "warn" });
  return isSearched ? action() : form.requestSubmit();
};

/**
 * Typing changes nothing until the form is sent, so a click that leaves a field lands where it was aimed.
 * @type {(view: string, query: Query) => Element}
 */
function form(view, query) {
  const me = session.value;
  const seesReasons = !me?.mask.length || me.operator_of.length > 0;
  const fields = MAIN.concat(MORE).filter((name) => seesReasons || name !== "reason");
  const others = Object.fromEntries(Object.entries(query).filter(([name]) => !fields.includes(name)));
  const onsubmit = submitted(({ state, ...typed }) => {
    const trimmed = Object.fromEntries(Object.entries(typed).map(([name, text]) => [name, text.trim()]));
    go(address(view, { ...others, ...trimmed, state: state === "open" ? null : state }));
  });
  /** @type {(label: string, name: string, more?: Record<string, string>) => Element} */
  const text = (label, name, more) => field(label, name, { value: query[name], ...more });
  /** @type {(values: string[]) => [string, string][]} */
  const options = (values) => values.map((value) => [value, value.replace("_", " ")]);
  const chips = Object.entries(query).map(([name, value]) =>
    link(`${name}: ${value}`, address(view, { ...query, [name]: null }), {
      class: "chip clip",
      title: value,
      "aria-label": `Remove the filter ${name}: ${value}`,
    }),
  );
  return h(
    "form",
    { class: "card filter", "aria-label": "Search dead letters", onsubmit },
    h(
      "div",
      { class: "fields" },
      seesReasons && text("Reason contains", "reason"),
      text("Origin", "origin", { list: "origins" }),
      text("Key or business id", "key_or_id"),
      text("Since", "since", { placeholder: "2h, or 2030-01-31 12:00" }),
      choice("State", "state", options(STATES), query.state ?? "open"),
      h("button", { type: "submit" }, "Search"),
    ),
    h(
      "details",
      { open: MORE.some((name) => name in query) },
      h("summary", {}, "More filters"),
      h(
        "div",
        { class: "fields" },
        text("Header", "header", { placeholder: "name=value" }),
        text("Group", "group"),
        choice("Cause", "cause", [["", "any"], ...options(CAUSES)], query.cause),
        text("Until", "until", { placeholder: "10m, or a time in UTC" }),
      ),
    ),
    chips.length > 0 && h("div", { class: "row" }, ...chips, link("Clear all", address(view))),
  );
}
