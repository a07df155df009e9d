// Stopping and resuming a redrive.

import { act, ask } from "../kit/dialog.js";
import { rateField } from "../kit/forms.js";
import { hint } from "../kit/parts.js";
import { count, counted } from "../kit/words.js";
import * as api from "../server/api.js";

/** @import { Job } from "../server/types.js" */

/**
 * It does not ask, because it is urgent and can be undone.
 * @param {Job} job
 */
export const stop = ({ id }) =>
  act(`Stop redrive ${id}`, `job ${id}`, async () => {
    await api.stopRedrive(id);
    const job = await api.redrive(id).catch(() => null);
    if (job?.state === "finished") return { text: `Redrive ${id} had finished already.`, tone: "warn" };
    return { text: `Stopped redrive ${id}. A batch that was on its way is still sent.` };
  });

/** @param {Job} job */
export const resume = ({ id, remaining, rate }) =>
  ask(`Resume redrive ${id}`, `job ${id}`, {
    parts: [
      hint(`It goes on with the ${counted(remaining, "letter")} that it has yet to try.`),
      rateField(rate),
    ],
    confirm: "Resume",
    async run(values) {
      const job = await api.resumeRedrive(id, Number(values.rate));
      return { text: `Resumed redrive ${id}, at ${count(job.rate)} a second.` };
    },
  });
