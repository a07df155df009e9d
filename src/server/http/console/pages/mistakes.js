// Applications' likely mistakes, as the routers have reported them.

import { h } from "../kit/dom.js";
import { ago, badge, heading, hint, list, liveCard, notice } from "../kit/parts.js";
import { counted, sentence } from "../kit/words.js";
import { overview } from "../server/overview.js";

/** @returns {import("./index.js").View} */
export const mistakesPage = () => ({
  title: "Mistakes",
  feeds: [],
  draw: () => [
    heading("Mistakes"),
    liveCard(overview, { title: "Likely mistakes in applications" }, ({ suspects }) => [
      suspects
        ? list(suspects.map(row), "No mistake has been noticed.")
        : notice("warn", "The routers’ reports cannot be read. “retry-router doctor” says why."),
      h("footer", {}, hint("The last day, on all routers")),
    ]),
  ],
});

/** @param {import("../server/types.js").Mistake} mistake */
const row = ({ origin, kind, records, example, problem, remedy, time, current }) =>
  h(
    "div",
    { class: current ? "item hold" : "item", "data-key": `${origin} ${kind}` },
    h(
      "div",
      {},
      h("div", { class: "row" }, h("strong", {}, origin), badge(kind, current ? "warn" : undefined)),
      h("p", {}, sentence(problem), " ", sentence(remedy)),
      hint(h("bdi", {}, example), ` · ${counted(records, "record")} · `, ago(time)),
    ),
  );
