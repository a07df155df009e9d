// The breakers that are not closed. The card is there only while there are some.

import * as api from "./api.js";
import { $, ago, badge, button, count, fill, h, onSubmit, openWithName, scopeName } from "./dom.js";

const form = $("breaker-form", HTMLFormElement);

/** @type {Record<string, [label: string, tone: string, meaning: string]>} */
const STATES = {
  open: ["open", "bad", "It holds retries, and sends probes."],
  recovering: ["recovering", "warn", "It is releasing its records."],
  past_max_hold: ["past max_hold", "bad", "Records use their retries again."],
};

/** @param {api.Breaker[]} breakers */
export function showBreakers(breakers) {
  $("breakers-card").hidden = !breakers.length;
  fill($("breakers"), ...breakers.map(row));
}

/** @param {api.Breaker} breaker */
function row(breaker) {
  const { state, since, exception, held } = breaker;
  const [name, [label, tone, meaning]] = [scopeName(breaker), STATES[state]];
  return h(
    "div",
    { class: "hold", "data-key": name },
    h(
      "div",
      {},
      h("div", { class: "row" }, h("strong", { class: "clip" }, name), badge(label, tone)),
      h("span", { class: "clip", title: exception }, exception),
      h(
        "span",
        { class: "hint" },
        "Opened ",
        ago(since),
        held ? ` · ${count(held)} held` : "",
        `. ${meaning}`,
      ),
    ),
    button("Close…", () => askToClose(breaker), { "aria-label": `Close the breaker of ${name}` }),
  );
}

/** @param {api.Scope} scope */
function askToClose({ origin, group }) {
  fill($("breaker-name"), scopeName({ origin, group }));
  onSubmit(form, (note) => api.closeBreaker({ origin, group, ...note }));
  openWithName(form);
}
