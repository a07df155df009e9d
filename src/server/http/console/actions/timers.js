// Cancelling a timer.

import { ask } from "../kit/dialog.js";
import { h } from "../kit/dom.js";
import { dueIn, stamp } from "../kit/words.js";
import * as api from "../server/api.js";

/** @param {import("../server/types.js").Timer} timer */
export const cancel = ({ origin, id, due }) =>
  ask(`Cancel the timer ${id}`, `timer ${origin} ${id}`, {
    parts: [
      h(
        "p",
        {},
        `It is due ${dueIn(due)}, at ${stamp(due)}. Its record will never be delivered to ${origin}.`,
      ),
    ],
    confirm: "Cancel the timer",
    dismiss: "Keep it",
    danger: true,
    async run() {
      const { due } = await api.cancelTimer({ origin, id });
      if (due) return { text: `Cancelled the timer ${id} of ${origin}.` };
      return {
        text: `The cancel is written, but no router knew of the timer ${id}. It may have fired.`,
        tone: "warn",
      };
    },
  });
