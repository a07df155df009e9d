// Pausing and resuming an origin, and closing a breaker.

import { ask } from "../kit/dialog.js";
import { h } from "../kit/dom.js";
import { checkbox, field } from "../kit/forms.js";
import { ago, hint, who } from "../kit/parts.js";
import { counted, scopeName } from "../kit/words.js";
import * as api from "../server/api.js";
import { Refusal } from "../server/http.js";
import { noteFields } from "./note.js";

/** @import { Breaker, Pause } from "../server/types.js" */

/**
 * A pause and a resume share it, so that "paused" is not left beside a later "resumed".
 * @param {{origin?: string, group?: string | null}} scope
 */
const subject = ({ origin, group }) => `pause ${origin?.trim()} ${group ?? ""}`;

export function pause() {
  // It is offered once the router has said whose pause is in the way, and only for that origin and group.
  const replace = h("div", { hidden: true });
  /** @param {boolean} isOffered */
  const offerToReplace = (isOffered) => {
    replace.hidden = !isOffered;
    replace.replaceChildren(
      isOffered ? checkbox("Replace that pause with mine", "replace", { required: true }) : "",
    );
  };
  const oninput = () => offerToReplace(false);
  ask("Pause an origin", subject, {
    parts: [
      hint(
        "All routers hold its retries and scheduled records until the pause ends. No retries are used up.",
      ),
      field("Origin", "origin", { list: "operated-origins", required: true, oninput }),
      field("Only this group", "group", { placeholder: "All groups", oninput }),
      field("For", "for", { placeholder: "Until you resume it, or 2h" }),
      ...noteFields(),
      replace,
    ],
    confirm: "Pause",
    async run(values) {
      const scope = { origin: values.origin.trim(), group: values.group };
      const { exists } = await api
        .pause({ ...values, ...scope, replace: "replace" in values })
        .catch((error) => {
          if (error instanceof Refusal && error.status === 409) offerToReplace(true);
          throw error;
        });
      if (exists) return { text: `Paused ${scopeName(scope)}.` };
      return {
        text: `Paused ${scopeName(scope)}, but no topic has that name. Is it misspelt?`,
        tone: "warn",
      };
    },
  });
}

/** @param {Pause} pause */
export function resume(pause) {
  const { origin, group, reason, since, held } = pause;
  ask(`Resume ${scopeName(pause)}`, subject(pause), {
    parts: [
      h("p", {}, "It was paused ", ago(since), " by ", who(pause), ":"),
      h("blockquote", {}, reason ?? "No reason was given."),
      hint(
        held
          ? `Its ${counted(held, "held record")} will be delivered.`
          : "Its records will be delivered again.",
      ),
    ],
    confirm: "Resume",
    async run() {
      await api.resume({ origin, group });
      return { text: `Resumed ${scopeName(pause)}.` };
    },
  });
}

/** @param {Breaker} breaker */
export function closeBreaker({ origin, group }) {
  const name = scopeName({ origin, group });
  ask(`Close the breaker of ${name}`, `breaker ${name}`, {
    parts: [
      hint(
        "Its records are delivered, and use their retries. If the outage is not over, they become dead letters.",
      ),
      ...noteFields(),
    ],
    confirm: "Close the breaker",
    danger: true,
    async run(note) {
      const { was_open } = await api.closeBreaker({ origin, group, ...note });
      return {
        text: was_open ? `Closed the breaker of ${name}.` : `The breaker of ${name} had closed already.`,
      };
    },
  });
}
