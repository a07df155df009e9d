// Every action goes through here: it asks, it acts, and its outcome is shown even if its dialog has closed.

import { fill, h } from "./dom.js";
import { submitted } from "./forms.js";
import { tell } from "./outcomes.js";
import { button, empty } from "./parts.js";
import { message } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @import { Outcome } from "./outcomes.js" */
/**
 * @typedef {object} Question
 * @property {Child[]} parts
 * @property {string} confirm The button's text.
 * @property {(values: Record<string, string>) => Promise<Outcome>} run If it throws, the form can be sent again.
 * @property {string} [dismiss] The other button's, where "Cancel" would mislead.
 * @property {boolean} [danger]
 * @property {Element} [progress] For `run` to fill. Unlike the parts, it can be used meanwhile.
 * @property {() => boolean} [isEdited] Whether closing would lose work.
 */

/** @type {Set<{leave: () => void, close: () => void, isEdited: () => boolean}>} */
const dialogs = new Set();
let [running, changed] = [0, () => {}];

/** @param {() => void} listener Called when an action may have changed something. */
export function onChange(listener) {
  changed = listener;
}

/** Closes the dialogs, but for one with an edit in it, which asks. */
export function leaveDialogs() {
  for (const { leave } of dialogs) leave();
}

/** Closes them all, because they may show what the caller is no longer allowed to see. */
export function closeDialogs() {
  const text = "A dialog was closed, because your rights have changed.";
  if (dialogs.size) tell("rights", { text, tone: "warn" });
  for (const { close } of dialogs) close();
}

addEventListener("beforeunload", (event) => {
  if (running || [...dialogs].some(({ isEdited }) => isEdited())) event.preventDefault();
});

/**
 * Acts without asking.
 * @type {(title: string, subject: string, run: () => Promise<Outcome>) => Promise<void>}
 */
export async function act(title, subject, run) {
  tell(subject, { text: `${title}: waiting for the router…`, tone: "busy" });
  tell(subject, await attempt(run).catch((error) => failed(title, error)));
}

/** @param {() => Promise<Outcome>} run */
async function attempt(run) {
  running += 1;
  try {
    return await run();
  } finally {
    running -= 1;
    changed();
  }
}

/** @type {(title: string, error: unknown) => Outcome} */
const failed = (title, error) => ({ text: `${title}: ${message(error)}`, tone: "bad" });

/**
 * Asks, and then acts.
 * @param {string} title
 * @param {string | ((values: Record<string, string>) => string)} about The subject, as `tell` takes it.
 * @param {Question | Promise<Question>} asked
 * @returns {Promise<boolean>} Whether it was done while the person waited.
 */
export function ask(title, about, asked) {
  const body = h("fieldset", {}, empty("Loading…"));
  const footer = h("footer", { class: "row" });
  const alert = h("p", { class: "notice bad", role: "alert" });
  const form = h("form", {}, h("h2", {}, title), body, footer, alert);
  const dialog = h("dialog", { "aria-label": title, closedby: "none" }, form);
  /** @type {Question | undefined} */
  let question;
  let [isRunning, isDone, subject] = [false, false, ""];

  const isEdited = () => Boolean(question?.isEdited?.());
  const close = () => {
    if (isRunning) tell(subject, { text: `${title}: waiting for the router…`, tone: "busy" });
    dialog.close();
  };
  const offerAsUsual = () => {
    body.disabled = isRunning;
    const look = {
      type: "submit",
      class: question?.danger ? "primary danger" : "primary",
      disabled: isRunning,
    };
    fill(
      footer,
      isRunning && h("span", { class: "hint" }, "Working… It goes on if you close this."),
      button(isRunning ? "Close" : (question?.dismiss ?? "Cancel"), leave, { "data-key": "leave" }),
      question && h("button", look, question.confirm),
    );
  };
  function leave() {
    if (!isEdited()) return close();
    const stay = () => {
      offerAsUsual();
      focusFirst();
    };
    fill(
      footer,
      h("strong", { role: "alert" }, "Your edit will be lost."),
      button("Throw it away", close, { class: "danger" }),
      button("Keep editing", stay, { class: "primary" }),
    );
    [...footer.querySelectorAll("button")].at(-1)?.focus();
  }
  function focusFirst() {
    const fields = [...body.querySelectorAll("input"), ...footer.querySelectorAll("button")];
    (body.querySelector("textarea") ?? fields.find((it) => !it.value && it.checkVisibility()))?.focus();
  }
  /** @param {unknown} error */
  const complain = (error) => {
    fill(alert, message(error));
    alert.scrollIntoView({ block: "nearest" });
  };

  form.onsubmit = /** @type {any} */ (
    submitted(async (values) => {
      if (!question || isRunning) return;
      const { run } = question;
      const focused = document.activeElement;
      subject = typeof about === "string" ? about : about(values);
      isRunning = true;
      fill(alert);
      offerAsUsual();
      try {
        tell(subject, await attempt(() => run(values)));
        isDone = dialog.open;
        dialog.close();
      } catch (error) {
        if (!dialog.open) return tell(subject, failed(title, error));
        isRunning = false;
        offerAsUsual();
        if (focused instanceof HTMLElement) focused.focus();
        complain(error);
      }
    })
  );
  Promise.resolve(asked).then(
    (ready) => {
      question = ready;
      body.replaceChildren(...ready.parts.filter((part) => part instanceof Node));
      if (ready.progress) footer.after(ready.progress);
      offerAsUsual();
      focusFirst();
    },
    (error) => {
      fill(body);
      complain(error);
      changed();
    },
  );

  // Left to the browser, a second Escape closes a dialog whatever the page says.
  /** @param {KeyboardEvent} event */
  const onKey = (event) => {
    if (event.key !== "Escape" || event.isComposing || document.querySelector("#login[open]")) return;
    event.preventDefault();
    leave();
  };
  // The second half of a double click was aimed at whatever was there before.
  /** @param {MouseEvent} event */
  const onClick = (event) => {
    if (event.detail < 2 || !(event.target instanceof HTMLButtonElement)) return;
    event.preventDefault();
    event.stopPropagation();
  };
  dialog.addEventListener("click", onClick, { capture: true });
  const handle = { leave, close, isEdited };
  dialogs.add(handle);
  addEventListener("keydown", onKey);
  offerAsUsual();
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      removeEventListener("keydown", onKey);
      dialogs.delete(handle);
      dialog.remove();
      resolve(isDone);
    };
  });
}
