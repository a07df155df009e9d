// Starts the console: opens the page that the address names, keeps its feeds current, and draws it.

import { drawFrame } from "./frame.js";
import { here } from "./kit/address.js";
import { closeDialogs, leaveDialogs, onChange } from "./kit/dialog.js";
import { $, fill, h, onRedraw, redraw, settled } from "./kit/dom.js";
import { drawOutcomes } from "./kit/outcomes.js";
import { empty } from "./kit/parts.js";
import { open } from "./pages/index.js";
import { overview } from "./server/overview.js";
import { identity, session } from "./server/session.js";

/** @import { Page } from "./pages/index.js" */
/** @typedef {{id: number, hash: string, page: Page, scroll: number}} Visit One entry of the browser's history. */

const MAX_VISITS = 20;
const TICK_MS = 200;

/** @type {Map<number, Visit>} Back shows a page as it was left, and does not repeat a slow search. */
const visits = new Map();
/** @type {Visit | undefined} */
let visit;
/** Whose rights the visits were made with. */
let visitor = "";
/** @type {string[]} */
let operated = [];

const feeds = () => (visit ? [session, overview, ...visit.page.feeds] : [session]);

function follow() {
  if (!session.value) return;
  const [address, last] = [here(), visit];
  if (last) last.scroll = scrollY;
  visit = visits.get(history.state);
  if (visit?.hash !== location.hash) {
    visit = { id: Math.random(), hash: location.hash, page: open(address), scroll: 0 };
    history.replaceState(visit.id, "");
    visits.set(visit.id, visit);
    for (const id of [...visits.keys()].slice(0, -MAX_VISITS)) visits.delete(id);
  }
  tick();
  settled(draw);
  for (const form of $("page").querySelectorAll("form")) form.reset();
  $("query", HTMLInputElement).value = visit.page.query ?? "";
  scrollTo(0, visit.scroll);
  if (last && !document.activeElement?.closest("form")) $("page").focus({ preventScroll: true });
}

function draw() {
  if (identity() !== visitor) {
    visitor = identity();
    const now = session.value?.operator_of ?? [];
    if (operated.some((origins) => !now.includes(origins))) closeDialogs();
    operated = now;
    visits.clear();
    overview.forget();
    return follow();
  }
  const page = visit?.page;
  drawFrame(page);
  drawOutcomes();
  fill(
    $("page"),
    page
      ? h("div", { class: "page", "data-key": page.section }, ...page.draw())
      : empty(session.error ?? "Connecting…"),
  );
}

function tick() {
  if (!document.hidden) for (const feed of feeds()) feed.tick();
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  leaveDialogs();
  follow();
});
addEventListener("resize", redraw);
document.addEventListener("visibilitychange", redraw);
onRedraw(draw);
onChange(() => {
  for (const feed of feeds()) if (feed.isPolled) feed.refresh();
});
setInterval(tick, TICK_MS);
// Ages grow, and figures go stale, with no answer to prompt it.
setInterval(() => document.hidden || redraw(), 1000);
tick();
redraw();
