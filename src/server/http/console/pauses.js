// Paused origins.

import * as api from "./api.js";
import { $, ago, button, empty, fill, h, message, openWithName, values } from "./dom.js";

const form = $("pause-form", HTMLFormElement);

/** @param {api.Pause[]} paused */
export function showPauses(paused) {
  const rows = paused.map(({ origin, by, reason, since }) =>
    h(
      "div",
      { class: "pause", "data-key": origin },
      h(
        "div",
        {},
        h("strong", { class: "clip" }, origin),
        h("span", { class: "clip", title: reason }, reason),
        h("span", { class: "clip hint" }, ago(since), " by ", h("bdi", {}, by)),
      ),
      button("Resume", () => resume(origin), { "aria-label": `Resume ${origin}` }),
    ),
  );
  fill($("pauses"), ...rows, !rows.length && empty("Nothing is paused."));
}

/** @param {string} origin */
async function resume(origin) {
  try {
    await api.resume(origin);
    fill($("pause-notice"), `Resumed ${origin}. Its records flow again within about two minutes.`);
    $("pause-notice").className = "notice good";
  } catch (error) {
    fill($("pause-notice"), message(error));
    $("pause-notice").className = "notice bad";
  }
}

$("pause").onclick = () => {
  fill($("pause-error"));
  openWithName(form);
};

form.onsubmit = async (event) => {
  event.preventDefault();
  const pause = values(form);
  const confirm = $("pause-confirm", HTMLButtonElement);
  confirm.disabled = true;
  try {
    const { exists } = await api.pause(pause);
    fill($("pause-notice"), !exists && `Paused ${pause.origin}, but no topic has that name. Is it misspelt?`);
    $("pause-notice").className = "notice warn";
    $("pause-dialog", HTMLDialogElement).close();
  } catch (error) {
    fill($("pause-error"), message(error));
  }
  confirm.disabled = false;
};
