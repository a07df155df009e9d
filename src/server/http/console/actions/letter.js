// Acting on one letter. Each action ends by saying what became of it, even if someone else was quicker.

import { address } from "../kit/address.js";
import { ask } from "../kit/dialog.js";
import { hint } from "../kit/parts.js";
import { sentence } from "../kit/words.js";
import * as api from "../server/api.js";
import { repairEditor } from "./editor.js";
import { noteFields } from "./note.js";
import { discardPart, expiryField, redriveParts } from "./resolve.js";

/** @import { Question } from "../kit/dialog.js" */
/** @import { Outcome } from "../kit/outcomes.js" */
/** @import { Letter, Preview } from "../server/types.js" */

/** @type {Record<string, string>} */
export const DONE = {
  redrive: "Redriven",
  repair: "Repaired and redriven",
  discard: "Discarded",
  erase: "Erased",
};
/** How long to wait for the redrive of one letter, before only pointing at it. */
const [PATIENCE_MS, POLL_MS] = [20_000, 250];

/**
 * Who has changed the letter since it was read.
 * @param {Letter} letter
 */
async function overtaken({ id }) {
  const last = (await api.letter(id)).history.at(-1);
  if (!last) return new Error(`Nothing was done, because dead letter #${id} has changed.`);
  const deed = `${(DONE[last.action] ?? last.action).toLowerCase()} by ${last.by}${last.typed ? " (typed)" : ""}`;
  return new Error(sentence(`Nothing was done. Dead letter #${id} was ${deed} meanwhile: ${last.reason}`));
}

/** @param {Letter} letter */
async function select(letter) {
  const filter = { id: letter.id, state: letter.state };
  const preview = await api.preview(filter);
  if (!preview.count) throw await overtaken(letter);
  return { preview, filter: { ...filter, ...preview.bounds } };
}

/** @type {(verb: string, letter: Letter, question: (preview: Preview) => Question) => Promise<boolean>} */
const askAbout = (verb, letter, question) =>
  ask(
    `${verb} dead letter #${letter.id}`,
    `letter ${letter.id}`,
    select(letter).then(({ preview }) => question(preview)),
  );

/** @type {(letter: Letter, values: Record<string, string>, changes?: object) => Promise<Outcome>} */
async function send(letter, { by, reason, drop_expiry }, changes) {
  const { filter } = await select(letter);
  let job = await api.startRedrive({ filter, by, reason, drop_expiry: Boolean(drop_expiry), ...changes });
  const until = performance.now() + PATIENCE_MS;
  while (["running", "waiting"].includes(job.state) && performance.now() < until) {
    await new Promise((wake) => setTimeout(wake, POLL_MS));
    job = await api.redrive(job.id).catch(() => job);
  }
  const name = `Dead letter #${letter.id}`;
  /** @type {Outcome["more"]} */
  const more = [`Redrive ${job.id}`, address(`redrives/${job.id}`)];
  if (job.sent) return { text: `${name} was ${changes ? "repaired and " : ""}redriven.`, more };
  if (job.skipped || !job.total) throw await overtaken(letter);
  if (job.left_open) throw new Error(sentence(`It was not sent: ${job.problems[0]?.problem ?? job.trouble}`));
  const state = job.in_doubt ? "may or may not have been sent" : "has not been sent yet";
  return { text: `${name} ${state}. ${job.trouble ? sentence(job.trouble) : ""}`, tone: "warn", more };
}

/** @param {Letter} letter */
export const redrive = (letter) =>
  askAbout("Redrive", letter, (preview) => ({
    parts: [...redriveParts(preview), ...noteFields(), expiryField()],
    confirm: "Redrive",
    run: (values) => send(letter, values),
  }));

/** @param {Letter} letter With nothing masked. */
export const repair = (letter) =>
  askAbout("Repair", letter, (preview) => {
    const { parts, isEdited, changes } = repairEditor(letter);
    return {
      parts: [...redriveParts(preview), ...parts, ...noteFields(), expiryField()],
      confirm: "Repair and redrive",
      isEdited,
      run: async (values) => send(letter, values, await changes()),
    };
  });

/** @param {Letter} letter */
export const discard = (letter) =>
  askAbout("Discard", letter, (preview) => ({
    parts: [discardPart(preview), ...noteFields()],
    confirm: "Discard",
    danger: true,
    async run(note) {
      const [{ filter }, { signal }] = [await select(letter), new AbortController()];
      let done = 0;
      for await (const progress of api.discard({ filter, ...note }, signal)) done = progress.done;
      if (!done) throw await overtaken(letter);
      return { text: `Dead letter #${letter.id} was discarded.` };
    },
  }));

/**
 * The letter with nothing masked, or null if the person thought better of it.
 * @param {Letter} letter
 * @param {string} purpose Why it must be revealed, if that was not what was asked for.
 * @returns {Promise<Letter | null>}
 */
export async function reveal(letter, purpose) {
  if (!letter.masked) return letter;
  let revealed = null;
  const isDone = await ask(`Reveal dead letter #${letter.id}`, `letter ${letter.id}`, {
    parts: [
      hint(`${purpose} You will see its hidden fields. The letter will show that you revealed it, and when.`),
      ...noteFields({ needsReason: false }),
    ],
    confirm: "Reveal",
    async run(note) {
      revealed = await api.reveal(letter.id, note);
      return { text: `Dead letter #${letter.id} was revealed, and that is recorded.` };
    },
  });
  return isDone ? revealed : null;
}
