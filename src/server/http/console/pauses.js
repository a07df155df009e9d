// Paused origins and groups.

import * as api from "./api.js";
import {
  $,
  ago,
  button,
  count,
  duration,
  empty,
  fill,
  h,
  message,
  onSubmit,
  openWithName,
  scopeName,
} from "./dom.js";

const form = $("pause-form", HTMLFormElement);

/** @param {api.Pause[]} paused */
export function showPauses(paused) {
  fill($("pauses"), ...paused.map(row), !paused.length && empty("Nothing is paused."));
}

/** @param {api.Pause} pause */
function row(pause) {
  const { by, reason, since, until, held } = pause;
  const name = scopeName(pause);
  const ends = until && `ends in ${duration(Math.max(1000, Date.parse(until) - Date.now()))}`;
  const more = [held && `${count(held)} held`, ends].filter(Boolean).join(" · ");
  return h(
    "div",
    { class: "hold", "data-key": name },
    h(
      "div",
      {},
      h("strong", { class: "clip", title: name }, name),
      h("span", { class: "clip", title: reason }, reason),
      h("span", { class: "clip hint" }, ago(since), " by ", h("bdi", {}, by)),
      h("span", { class: "clip hint", title: until }, more),
    ),
    button("Resume", () => resume(pause), { "aria-label": `Resume ${name}` }),
  );
}

/** @param {api.Scope} scope */
async function resume({ origin, group }) {
  try {
    await api.resume({ origin, group });
    fill($("pause-notice"), `Resumed ${scopeName({ origin, group })}.`);
    $("pause-notice").className = "notice good";
  } catch (error) {
    fill($("pause-notice"), message(error));
    $("pause-notice").className = "notice bad";
  }
}

$("pause").onclick = () => openWithName(form);

onSubmit(form, async (pause) => {
  const { exists } = await api.pause(pause);
  fill($("pause-notice"), !exists && `Paused ${pause.origin}, but no topic has that name. Is it misspelt?`);
  $("pause-notice").className = "notice warn";
});
