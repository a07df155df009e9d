// The dead letters that match a filter, counted by their kind of failure.

import { address } from "../kit/address.js";
import { h } from "../kit/dom.js";
import { ago, cell, empty, failure, hint, liveCard, numberCell, table } from "../kit/parts.js";
import { count, counted } from "../kit/words.js";
import * as api from "../server/api.js";
import { onlyOwn, polled } from "../server/session.js";
import { filterParts, toFilter } from "./filter.js";

const COLUMNS = ["Kind of failure", " Letters", " Share", "Origins", "Causes", "First", "Last"];
const MAX_ROWS = 500;

/** @type {(query: import("../kit/address.js").Query) => import("./index.js").View} */
export function reasonsPage(query) {
  const feed = polled(5000, () => api.stats(toFilter(query)));

  /** @type {(reason: import("../server/types.js").Reason, total: number) => Element} */
  const row = ({ exception, count: letters, origins, causes, first, last }, total) =>
    h(
      "tr",
      { "data-key": exception },
      h("td", {}, h("a", { href: address("letters", { ...query, exception }) }, failure(exception))),
      numberCell(count(letters)),
      numberCell(letters * 100 < total ? "< 1%" : `${Math.round((letters * 100) / total)}%`),
      cell(origins.join(", ")),
      cell(causes.join(", ")),
      cell(ago(first)),
      cell(ago(last)),
    );

  function draw() {
    const stats = feed.value;
    const aside = [
      stats && hint(`${counted(stats.total, "letter")} of ${counted(stats.exceptions.length, "kind")}`),
    ];
    return [
      ...filterParts("reasons", query, stats?.total),
      liveCard(feed, { title: "Reasons", aside }, ({ total, exceptions }) => [
        table(
          "reasons",
          COLUMNS,
          exceptions.slice(0, MAX_ROWS).map((reason) => row(reason, total)),
        ),
        !total && empty(`No dead letter matches.${onlyOwn()}`),
        exceptions.length > MAX_ROWS &&
          h("footer", {}, hint(`These are the first ${MAX_ROWS}. Narrow the filter to see the others.`)),
      ]),
    ];
  }
  return { title: "Reasons of dead letters", feeds: [feed], draw };
}
