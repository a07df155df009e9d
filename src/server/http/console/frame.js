// What surrounds every page: the search box, the links to the pages, who is signed in, and the router's health.

import { address, go } from "./kit/address.js";
import { $, fill, h } from "./kit/dom.js";
import { badge, button } from "./kit/parts.js";
import { sentence } from "./kit/words.js";
import { sections } from "./pages/index.js";
import { overview } from "./server/overview.js";
import { session } from "./server/session.js";
import { hasToken, signOut } from "./server/token.js";

/** @import { Page, Section } from "./pages/index.js" */
/** @import { Me } from "./server/types.js" */

const query = $("query", HTMLInputElement);

/** @param {Page} [page] */
export function drawFrame(page) {
  const [me, now] = [session.value, overview.value];
  document.title = [page?.title, me?.prefix, "retry-router"].filter(Boolean).join(" · ");
  query.placeholder = me?.archive ? "A key, an id, or #17 for a letter" : "A key or an id";
  fill($("about"), me && badge(`prefix ${me.prefix}`), now && badge(now.guarantee));
  fill($("pages"), ...(me ? sections(me) : []).map((section) => tab(section, page)));
  fill($("person"), ...(me ? person(me) : []), hasToken() && button("Sign out", signOut, { class: "quiet" }));
  const origins = now?.origins ?? [];
  fill($("origins"), ...origins.map(({ name }) => h("option", { value: name })));
  fill(
    $("operated-origins"),
    ...origins.map(({ name, operator }) => operator && h("option", { value: name })),
  );

  const silence = session.problem ?? overview.problem;
  if (silence) fill($("health"), badge("No live data", "bad"));
  else if (!now) fill($("health"), badge("Connecting…"));
  else fill($("health"), now.problem ? badge("Not ready", "bad") : badge("Ready", "good"));
  const failed = page?.feeds.find(({ value, error }) => value !== undefined && error)?.error;
  const problems = silence
    ? [`No live data. ${silence}`]
    : [
        failed && `Some of this page is stale. ${failed}`,
        now?.problem && `This router is not ready: ${now.problem}`,
        ...(now?.warnings ?? []).map(sentence),
      ];
  const tone = silence || failed || now?.problem ? "bad" : "warn";
  fill($("problems"), ...problems.map((text) => text && h("p", { class: `notice ${tone}` }, text)));
}

/** @type {(section: Section, page?: Page) => Element} */
function tab({ path, name, alarms }, page) {
  const number = alarms && overview.value && !overview.problem ? alarms(overview.value) : 0;
  return h(
    "a",
    { href: address(path), "data-key": path, "aria-current": page?.section === path && "page" },
    name,
    number > 0 && h("span", { class: "count" }, number > 99 ? "99+" : `${number}`),
  );
}

/** @param {Me} me */
function person({ name, operator_of, viewer_of, sees_all }) {
  const rights = [
    operator_of.length > 0 && `Operator of ${operator_of.join(", ")}.`,
    viewer_of.length > 0 && `Viewer of ${viewer_of.join(", ")}.`,
  ];
  const role = operator_of.length ? "operator" : "viewer";
  if (name === null && sees_all && role === "operator") return [];
  return [
    name !== null && h("bdi", { class: "clip" }, name),
    h(
      "span",
      { class: "badge", title: rights.filter(Boolean).join(" ") },
      operator_of.length && viewer_of.length ? "operator and viewer" : role,
    ),
  ];
}

$("search").onsubmit = (event) => {
  event.preventDefault();
  const q = query.value.trim();
  const letter = session.value?.archive && q.match(/^#(\d+)$/)?.[1];
  if (q) go(address("search", letter ? { letter } : { q }));
};

addEventListener("keydown", (event) => {
  const isTyping = document.activeElement?.closest("input, textarea, select, dialog");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping) return;
  event.preventDefault();
  query.select();
  query.focus();
});
