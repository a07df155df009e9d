// The top reasons, and the search of dead letters. The filter is kept in the address, so it can be shared.

import { act } from "./actions.js";
import * as api from "./api.js";
import { showDetail, stateBadge } from "./detail.js";
import { $, ago, button, count, counted, empty, fill, h, message, svg, values } from "./dom.js";

/** @import { Trend } from "./tiers.js" */

const TOP = 20;
const form = $("filter", HTMLFormElement);

/** @type {Record<string, string>} */
let filter = {};
/** @type {number[]} Where each page after the first starts, up to the one shown. */
let pages = [];
let searches = 0;

/** @param {boolean} present */
export function useArchive(present) {
  $("archive").hidden = !present;
  $("no-archive").hidden = present;
  if (!present) fill($("reasons"), empty("These need the archive."));
}

/** Leaves the rows alone while the person is pointing at one, or has moved into them. */
export async function refreshLetters() {
  if ($("archive").hidden) return;
  const busy = $("letters").matches(":hover, :focus-within") || document.querySelector("dialog[open]");
  await Promise.all([showReasons(), busy || search()]);
}

/** @param {Trend[]} trends */
export function showFailing(trends) {
  const failing = trends.filter(({ name }) => name === "failures_total");
  failing.sort((a, b) => b.rate - a.rate || b.value - a.value);
  const rows = failing.slice(0, TOP).map(({ labels: { exception, origin }, rate, value }) => {
    const note = `${origin} · ${count(value)} since this router started`;
    // A label in brackets stands for many values, and no letter has it.
    const named = Object.entries({ exception, origin }).filter(([, label]) => !label.startsWith("("));
    const share = rate / (failing[0].rate || 1);
    return reasonRow(exception, Object.fromEntries(named), note, `${count(rate * 60)}/min`, share);
  });
  fill($("failing"), ...rows, !rows.length && empty("No failure has reached this router."));
}

async function showReasons() {
  try {
    const { total, exceptions } = await api.stats({});
    const rows = exceptions.slice(0, TOP).map(({ exception, origins, causes, count: letters }) => {
      const note = [origins.join(", "), causes.join(", ")].filter(Boolean).join(" · ");
      return reasonRow(exception, { exception }, note, count(letters), letters / exceptions[0].count);
    });
    fill($("open-total"), `${count(total)} open`);
    fill($("reasons"), ...rows, !rows.length && empty("No dead letter is open."));
  } catch (error) {
    if (!$("archive").hidden) fill($("reasons"), empty(message(error)));
  }
}

/** @type {(name: string, selects: Record<string, string>, note: string, figure: string, share: number) => Element} */
function reasonRow(name, selects, note, figure, share) {
  const onclick = () => {
    setFilter(selects);
    $("archive").scrollIntoView({ block: "nearest" });
  };
  return h(
    "button",
    {
      type: "button",
      class: "reason",
      title: name,
      "data-key": JSON.stringify([name, selects]),
      onclick,
    },
    h("span", { class: "clip" }, name),
    h("strong", {}, figure),
    h("span", { class: "clip hint" }, note),
    svg("svg", { "aria-hidden": "true" }, svg("rect", { width: `${share * 100}%`, height: "100%", rx: 2 })),
  );
}

/** @param {Record<string, string | null>} wanted */
function setFilter(wanted) {
  for (const field of form.querySelectorAll("input, select")) {
    const { name } = /** @type {HTMLInputElement} */ (field);
    Object.assign(field, { value: wanted[name] ?? (name === "state" ? "open" : "") });
  }
  applyFilter();
}

function applyFilter() {
  filter = values(form);
  const set = Object.entries(filter).filter(([name, value]) => name !== "state" || value !== "open");
  history.replaceState(null, "", set.length ? `#${new URLSearchParams(set)}` : location.pathname);
  const chips = set.map(([name, value]) =>
    button(`${name}: ${value}`, () => setFilter({ ...filter, [name]: null }), {
      class: "chip clip",
      "aria-label": `Remove the filter ${name}: ${value}`,
    }),
  );
  fill($("chips"), ...chips, set.length > 0 && button("Clear all", () => setFilter({}), { class: "quiet" }));
  turnTo([]);
}

/** @param {number[]} starts */
function turnTo(starts) {
  pages = starts;
  $("letters").setAttribute("aria-busy", "true");
  search();
}

async function search() {
  const mine = ++searches;
  const before = pages.at(-1);
  const [found, problem] = await Promise.all([
    api.letters(before ? { ...filter, before } : filter),
    api.stats(filter),
  ]).then(
    ([page, { total }]) => /** @type {const} */ ([{ ...page, total }, null]),
    (error) => /** @type {const} */ ([{ dead_letters: [], next: null, total: 0 }, message(error)]),
  );
  if (mine !== searches) return;
  const { dead_letters: letters, next, total } = found;
  if (before && !letters.length && !problem) return turnTo([]);

  $("letters").removeAttribute("aria-busy");
  fill($("letters"), ...letters.map(row));
  fill($("letters-error"), problem);
  fill($("no-letters"), !problem && !letters.length && "No dead letter matches.");
  fill($("matches"), !problem && `${counted(total, "letter")} found`);
  fill($("page"), `Page ${pages.length + 1}, newest first`);
  offer("newer", before, () => turnTo(pages.slice(0, -1)));
  offer("older", next, () => next && next !== pages.at(-1) && turnTo([...pages, next]));
  const open = ["open", "in_doubt"].includes(filter.state);
  offer("redrive-all", total && (open || filter.state === "discarded"), () =>
    act("redrive", filter).then(changed),
  );
  offer("discard-all", total && open, () => act("discard", filter).then(changed));
}

/** @type {(id: string, possible: unknown, onclick: () => unknown) => void} */
const offer = (id, possible, onclick) => void Object.assign($(id), { disabled: !possible, onclick });

const changed = () => Promise.all([showReasons(), search()]);

/** @param {api.Summary} letter */
function row(letter) {
  /** @param {string | null} text */
  const cell = (text) => h("td", { class: "clip", title: text }, text || "–");
  // A click on the button reaches the row.
  return h(
    "tr",
    { "data-key": letter.id, onclick: () => showDetail(letter.id, changed) },
    h("td", {}, h("button", { type: "button", class: "link" }, `#${letter.id}`)),
    h("td", {}, ago(letter.time)),
    cell(letter.origin),
    cell(letter.business_id ?? letter.key),
    cell(letter.cause),
    cell(letter.reason ?? letter.exception),
    h("td", {}, stateBadge(letter.state)),
  );
}

form.onchange = applyFilter;
form.onsubmit = (event) => {
  event.preventDefault();
  applyFilter();
};
$("more").onclick = () =>
  $("more").setAttribute("aria-expanded", `${!$("more-fields").toggleAttribute("hidden")}`);

const followAddress = () => setFilter(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
addEventListener("hashchange", followAddress);
followAddress();
