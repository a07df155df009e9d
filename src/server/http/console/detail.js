// One dead letter in full.

import { act } from "./actions.js";
import * as api from "./api.js";
import { $, badge, button, counted, empty, fill, h, message, terms } from "./dom.js";

/** @import { Child } from "./dom.js" */

const dialog = $("detail", HTMLDialogElement);
/** @type {Record<string, string>} */
const TONES = { open: "warn", in_doubt: "warn", redriven: "good" };
/** @type {Record<string, string>} */
const DONE = { redrive: "Redriven", repair: "Repaired and redriven", discard: "Discarded" };
/** The headers that have a place of their own. */
const APART = ["dead_letter_detail", "failure_reason", "failure_trace"];

let shown = 0;

/** @param {string} state */
export const stateBadge = (state) => badge(state.replace("_", " "), TONES[state]);

/**
 * @param {number} id
 * @param {() => unknown} changed Called when the letter may have a new state.
 */
export async function showDetail(id, changed) {
  shown = id;
  fill($("detail-title"), `Dead letter #${id}`);
  fill($("detail-body"), empty("Loading…"));
  fill($("detail-actions"));
  if (!dialog.open) dialog.showModal();
  try {
    const letter = await api.letter(id);
    if (shown !== id) return;
    /** @type {(action: Parameters<typeof act>[0]) => () => Promise<void>} */
    const start = (action) => async () => {
      if (!(await act(action, { id, state: letter.state }, letter))) return;
      changed();
      showDetail(id, changed);
    };
    fill($("detail-title"), `Dead letter #${id} `, stateBadge(letter.state));
    fill($("detail-body"), ...describe(letter));
    fill(
      $("detail-actions"),
      ["open", "in_doubt"].includes(letter.state) &&
        button("Discard…", start("discard"), { class: "danger" }),
      letter.state !== "redriven" && button("Repair…", start("repair")),
      letter.state !== "redriven" && button("Redrive…", start("redrive"), { class: "primary" }),
    );
  } catch (error) {
    if (shown === id) fill($("detail-body"), h("p", { class: "notice bad", role: "alert" }, message(error)));
  }
}

/** @param {api.Letter} letter */
function describe({ record, shown, history, ...letter }) {
  const [detail, reason, trace] = APART.map((wanted) => record.headers.findLast(([name]) => name === wanted));
  const facts = terms([
    ["Origin", letter.origin],
    ["Group", letter.group],
    ["Cause", letter.cause],
    ["Retries made", letter.retry_count?.toString()],
    ["Business ID", letter.business_id],
    ["Key", record.key !== null && bytes(record.key)],
    ["Died", letter.time],
    ["Stored at", `${letter.topic}, partition ${letter.partition}, offset ${letter.offset}`],
  ]);
  const others = record.headers.filter((header) => ![detail, reason, trace].includes(header));
  return [
    detail && h("p", { class: "notice warn" }, bytes(detail[1])),
    h("dl", { class: "facts" }, ...facts),
    history.length > 0 && part("History", h("ol", { class: "history" }, ...history.map(historyItem))),
    reason ? part("Reason", block(bytes(reason[1]))) : letter.reason && part("Reason", block(letter.reason)),
    part(
      "Value",
      shown.form === "null" ? block(bytes(null)) : block(shown.text, shown.form),
      shown.schema ?? shown.form,
    ),
    trace && part("Trace", block(bytes(trace[1]))),
    others.length > 0 && part("Headers", headers(others)),
  ];
}

/** @type {(title: string, content: Element, tag?: string) => Element} */
const part = (title, content, tag) =>
  h("section", { "aria-label": title }, h("h3", {}, `${title} `, tag && badge(tag)), content);

/** @type {(content: Child, form?: string) => Element} */
const block = (content, form) => h("pre", { class: form, tabindex: 0 }, content);

/** @param {api.KafkaRecord["headers"]} list */
const headers = (list) =>
  h(
    "dl",
    { class: "headers" },
    ...list.flatMap(([name, value]) => [h("dt", {}, bytes(name)), h("dd", {}, bytes(value))]),
  );

/** @param {api.Bytes} value */
function bytes(value) {
  if (typeof value === "string") return value || badge("empty");
  if (value === null) return badge("null");
  return h("span", {}, badge(`${counted(atob(value.base64).length, "byte")}, base64`), ` ${value.base64}`);
}

/** @param {api.Act} act */
const historyItem = ({ action, by, time, reason, sent, in_doubt }) =>
  h(
    "li",
    {},
    h("p", {}, h("strong", {}, DONE[action] ?? action), " by ", h("bdi", {}, by), ": ", h("bdi", {}, reason)),
    in_doubt && h("p", { class: "notice warn" }, "It is not known whether Kafka took the record."),
    h("time", { class: "hint" }, time),
    sent &&
      h("details", {}, h("summary", {}, "What was sent"), block(bytes(sent.value)), headers(sent.headers)),
  );

// Only a click on the backdrop has the dialog itself as its target.
dialog.onpointerdown = (event) => event.target === dialog && event.offsetX < 0 && dialog.close();
