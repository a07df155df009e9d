// Redrive, repair and discard: a preview, who and why, and then the progress.

import * as api from "./api.js";
import { $, badge, count, counted, empty, fill, h, message, openWithName, sum, values } from "./dom.js";

/** @typedef {"redrive" | "repair" | "discard"} Action */

const dialog = $("action", HTMLDialogElement);
const form = $("action-form", HTMLFormElement);
const [value, file, to] = [
  $("value", HTMLTextAreaElement),
  $("file", HTMLInputElement),
  $("to", HTMLInputElement),
];
const NAMES = { redrive: "Redrive", repair: "Repair and redrive", discard: "Discard" };
const TOP = 4;

/**
 * Shows these of the form's parts. The others are disabled too, so that they are not validated or sent.
 * @param {(string | false)[]} parts
 */
function show(...parts) {
  for (const id of ["repair", "audit-note", "sending", "dismiss", "stop", "confirm"]) {
    Object.assign($(id), { hidden: !parts.includes(id), disabled: !parts.includes(id) });
  }
}

/**
 * Leads through one action. Resolves when its dialog closes, with whether it was started.
 * @param {Action} action
 * @param {api.Filter} filter
 * @param {api.Letter} [letter] The one letter that the filter names.
 * @returns {Promise<boolean>}
 */
export async function act(action, filter, letter) {
  const stopper = new AbortController();
  let started = false;
  const closed = new Promise((resolve) => {
    dialog.onclose = () => resolve(stopper.abort());
  });
  fill(
    $("action-title"),
    `${NAMES[action]} ${letter ? `dead letter #${letter.id}` : "the matching dead letters"}`,
  );
  fill($("preview"), empty("Counting…"));
  fill($("progress"));
  fill($("action-error"));
  fill($("dismiss"), "Cancel");
  show("dismiss");
  openWithName(form);

  /** @param {api.Preview} preview */
  function ask(preview) {
    if (stopper.signal.aborted) return;
    if (!preview.count) return fill($("preview"), empty("No dead letter matches any more."));
    const repairs = action === "repair" && letter ? offerRepair(letter) : async () => ({});
    const parts = [action === "repair" && "repair", action !== "discard" && "sending", "audit-note"];
    fill($("preview"), ...describe(action, preview, letter ? undefined : filter));
    fill($("confirm"), `${NAMES[action]} ${counted(preview.count, "letter")}`);
    $("confirm").className = action === "discard" ? "primary danger" : "primary";
    $("rate-field").hidden = preview.count === 1;
    show(...parts, "dismiss", "confirm");
    (action === "repair" ? value : form.by.value ? form.reason : form.by).focus();

    form.onsubmit = async (event) => {
      event.preventDefault();
      started = true;
      const { by, reason, rate, drop_expiry } = values(form);
      const sending = action !== "discard" && { rate: Number(rate), drop_expiry: Boolean(drop_expiry) };
      // The bounds name the very letters of the preview.
      const body = async () => ({
        filter: { ...filter, ...preview.bounds },
        by,
        reason,
        ...sending,
        ...(await repairs()),
      });
      const settled = await run(action === "discard" ? action : "redrive", body, preview.count, stopper);
      if (!dialog.open) return;
      if (!settled) return show(...parts, "dismiss", "confirm");
      fill($("dismiss"), "Done");
      show("dismiss");
      $("dismiss").focus();
    };
  }

  api.preview(filter).then(ask, (error) => {
    if (stopper.signal.aborted) return;
    fill($("preview"));
    fill($("action-error"), message(error));
  });
  await closed;
  return started;
}

/** @type {(action: Action, preview: api.Preview, filter?: api.Filter) => (Element | false)[]} */
function describe(action, { count: total, entry, exceptions, warnings }, filter) {
  const fate =
    action === "discard"
      ? "will be marked as discarded. Nothing is deleted, and you can still redrive later."
      : `will be written to ${entry}, to return to the origin with a fresh set of retries.`;
  const sentence = h("p", {}, h("strong", {}, counted(total, "letter")), ` ${fate}`);
  const notices = warnings.map(
    (warning) => action !== "discard" && h("p", { class: "notice warn" }, warning),
  );
  if (!filter) return [sentence, ...notices];
  const top = exceptions.slice(0, TOP);
  const rest = total - sum(top.map((reason) => reason.count));
  /** @type {(number: number, text: string) => Element} */
  const line = (number, text) => h("li", { class: "clip" }, h("strong", {}, count(number)), text);
  return [
    sentence,
    ...notices,
    h(
      "p",
      { class: "row" },
      ...Object.entries(filter).map(([name, text]) => badge(`${name}: ${text}`, "clip")),
    ),
    h(
      "ul",
      { class: "tally" },
      ...top.map((reason) =>
        line(reason.count, [reason.origins.join(", "), reason.exception].filter(Boolean).join(" · ")),
      ),
      rest > 0 && line(rest, "others"),
    ),
  ];
}

/**
 * Fills the repair fields in.
 * @param {api.Letter} letter
 * @returns {() => Promise<{to?: string, value?: api.Bytes}>} What the person has changed.
 */
function offerRepair({ origin, record, shown }) {
  const text = typeof record.value === "string" ? record.value : "";
  const binary = record.value !== null && typeof record.value === "object";
  to.value = origin ?? "";
  value.value = text;
  // A text area changes line ends, so this is not always `text`.
  const untouched = value.value;
  const advise = () => {
    $("value-field").hidden = binary || Boolean(file.value);
    const advice = [
      binary && "The value is binary. It is sent as it is, unless you choose a file.",
      text.includes("\r") &&
        "Editing turns the value’s carriage returns into line feeds. A file is sent exactly.",
      shown.form === "json" && !isJson(value.value) && "This is no longer valid JSON.",
    ];
    fill($("value-hint"), !file.value && advice.filter(Boolean).join(" "));
  };
  value.oninput = file.onchange = advise;
  advise();
  return async () => {
    const chosen = file.files?.[0];
    const edited = value.value === untouched ? undefined : value.value;
    return {
      to: to.value && to.value !== origin ? to.value : undefined,
      value: chosen ? { base64: await base64(chosen) } : edited,
    };
  };
}

/** @param {string} text */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @param {File} file */
const base64 = async (file) =>
  btoa(Array.from(new Uint8Array(await file.arrayBuffer()), (byte) => String.fromCharCode(byte)).join(""));

/**
 * @param {"redrive" | "discard"} action
 * @param {() => Promise<object>} body
 * @param {number} total
 * @param {AbortController} stopper
 * @returns {Promise<boolean>} False if nothing was done, so that the form can be corrected and sent again.
 */
async function run(action, body, total, stopper) {
  /** @type {api.Progress} */
  let progress = { done: 0, left_open: 0, problems: [] };
  /** @param {string} state */
  const report = (state) => {
    const { done, left_open, problems, skipped = 0, in_doubt = 0 } = progress;
    const others = Object.entries({
      "not sent": left_open,
      "in doubt": in_doubt,
      "resolved by someone else": skipped,
    })
      .filter(([, number]) => number)
      .map(([what, number]) => `, ${count(number)} ${what}`);
    const outcome = `${count(done)} of ${count(total)} ${action === "discard" ? "discarded" : "redriven"}`;
    fill(
      $("progress"),
      h("progress", { max: total, value: done + left_open + skipped + in_doubt, "aria-label": "Progress" }),
      h("p", {}, h("strong", {}, state), ` ${outcome}${others.join("")}.`),
      Boolean(progress.redrive) &&
        h(
          "p",
          { class: "hint" },
          `This is redrive ${progress.redrive}. “retry-router dlq redrives” follows, stops and resumes it.`,
        ),
      ...problems.map(({ id, problem }) => h("p", { class: "notice warn" }, `#${id}: ${problem}`)),
    );
  };
  fill($("action-error"));
  show("stop");
  $("stop").focus();
  let stopping = false;
  const stop = () => {
    stopping = true;
    if (action === "discard") stopper.abort();
    else if (progress.redrive)
      api.stopRedrive(progress.redrive).catch((error) => fill($("action-error"), message(error)));
  };
  $("stop").onclick = stop;
  dialog.oncancel = (event) => event.preventDefault();
  report("Working…");
  try {
    for await (progress of api.perform(action, await body(), stopper.signal)) {
      report(progress.finished ? "Finished." : "Working…");
      // Stop was pressed before the redrive had its id.
      if (stopping && !progress.done) stop();
    }
  } catch (error) {
    if (stopping) report(action === "discard" ? "Stopped after the current batch. At least" : "Stopped.");
    else {
      report("Failed.");
      fill($("action-error"), message(error));
    }
  }
  dialog.oncancel = null;
  return progress.done > 0 || Boolean(progress.redrive) || stopper.signal.aborted;
}
