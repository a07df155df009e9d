// The first page: the tiers, what fails, what dies, and what needs someone's attention.

import { pause } from "../actions/holds.js";
import { address } from "../kit/address.js";
import { h, svg } from "../kit/dom.js";
import { badge, button, failure, hint, link, list, liveCard } from "../kit/parts.js";
import { count, counted, duration, scopeName } from "../kit/words.js";
import * as api from "../server/api.js";
import { mayAct, overview } from "../server/overview.js";
import { polled, session } from "../server/session.js";
import { breakerBadge } from "./holds.js";
import { isBroken } from "./subscriptions.js";
import { tiersCard } from "./tiers.js";

/** @import { Child } from "../kit/dom.js" */
/** @import { Live } from "../server/overview.js" */
/** @import { Stats } from "../server/types.js" */

const TOP = 20;

/** @returns {import("./index.js").View} */
export function overviewPage() {
  const stats = session.value?.archive ? polled(5000, () => api.stats({})) : null;
  const draw = () => [
    h("h1", { class: "unseen" }, "Overview"),
    tiersCard(),
    h(
      "div",
      { class: "columns summaries" },
      liveCard(overview, { title: "Failing now" }, failing),
      stats && liveCard(stats, { title: "Top dead-letter reasons", class: "dying" }, reasons),
      liveCard(overview, { title: "Needs attention" }, attention),
    ),
  ];
  return { title: "Overview", feeds: stats ? [stats] : [], draw };
}

/** @param {Live} live */
function failing({ trends, spanMs }) {
  const span = duration(Math.round(spanMs / 1000) * 1000);
  const all = (trends ?? []).filter(({ name, rate }) => name === "failures_total" && rate > 0);
  all.sort((a, b) => b.rate - a.rate);
  const rows = all.map(({ labels: { exception, origin }, rate, value }) =>
    reasonRow({
      key: `${origin} ${exception}`,
      name: exception === "(none)" ? "(no reason given)" : exception,
      href: session.value?.archive ? lettersOf(exception, origin) : null,
      note: `${origin} · ${count(value)} since this router started`,
      figure: `${count(rate * 60)}/min`,
      share: rate / all[0].rate,
    }),
  );
  return [
    list(rows, trends ? `Nothing has failed in the last ${span}.` : "Measuring…"),
    h("footer", {}, hint("This router’s share, over the last minute at most")),
  ];
}

/**
 * Any other label in brackets stands for many values, which no filter selects.
 * @type {(exception: string, origin: string) => string | null}
 */
function lettersOf(exception, origin) {
  if (origin.startsWith("(") || exception === "(other)") return null;
  return address("letters", exception === "(none)" ? { origin, no_reason: "true" } : { origin, exception });
}

/** @param {Stats} stats */
function reasons({ total, exceptions }) {
  const rows = exceptions.slice(0, TOP).map(({ exception, origins, causes, count: letters }) =>
    reasonRow({
      key: exception,
      name: exception,
      href: address("letters", { exception }),
      note: [origins.join(", "), causes.join(", ")].filter(Boolean).join(" · "),
      figure: count(letters),
      share: letters / exceptions[0].count,
    }),
  );
  const more = exceptions.length - rows.length;
  return [
    list(rows, "No dead letter is open."),
    h(
      "footer",
      {},
      hint(`${count(total)} open`, more > 0 && `, with ${counted(more, "more reason")} than these`),
      link("All reasons", address("reasons")),
    ),
  ];
}

/** @param {{key: string, name: string, href: string | null, note: string, figure: string, share: number}} row */
const reasonRow = ({ key, name, href, note, figure, share }) =>
  h(
    href ? "a" : "div",
    { class: "reason", href, "data-key": key },
    failure(name),
    h("strong", {}, figure),
    h("span", { class: "clip hint" }, note),
    svg("svg", { "aria-hidden": "true" }, svg("rect", { width: `${share * 100}%`, height: "100%", rx: 2 })),
  );

/** @param {Live} live */
function attention({ breakers, paused, subscriptions, suspects }) {
  /** @type {(path: string, kind: string, name: string, mark: Element, note: Child) => Element} */
  const row = (path, kind, name, mark, note) =>
    h(
      "a",
      { class: "concern", href: address(path), "data-key": `${kind} ${name}` },
      h("strong", { class: "clip" }, name),
      mark,
      h("span", { class: "clip hint" }, note),
    );
  const rows = [
    ...breakers.map((it) =>
      row("holds", "breaker", scopeName(it), breakerBadge(it, "breaker "), it.exception),
    ),
    ...subscriptions
      .filter(isBroken)
      .map((it) =>
        row("subscriptions", "down", it.group, badge(`subscription ${it.state}`, "bad"), it.problem),
      ),
    ...paused.map((it) => row("holds", "pause", scopeName(it), badge("paused", "warn"), it.reason)),
    ...(suspects ?? [])
      .filter(({ current }) => current)
      .map((it) => row("mistakes", it.kind, it.origin, badge("likely mistake", "warn"), it.problem)),
  ];
  return [
    list(rows, "Nothing is paused, and no breaker is open."),
    h("footer", {}, hint("On all routers"), mayAct() && button("Pause an origin…", pause, { class: "link" })),
  ];
}
