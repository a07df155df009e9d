// Who does something, and why.

import { field } from "../kit/forms.js";
import { session } from "../server/session.js";

const NOT_BLANK = { pattern: ".*\\S.*", title: "More than spaces" };

/** Only someone whom the router does not know is asked for a name, which the browser then remembers. */
export function noteFields({ needsReason = true } = {}) {
  const name = field("Your name", "by", {
    ...NOT_BLANK,
    required: true,
    maxlength: 100,
    value: localStorage.getItem("by"),
    onchange: ({ target }) => localStorage.setItem("by", target.value),
  });
  const why = {
    ...NOT_BLANK,
    required: needsReason,
    maxlength: 500,
    placeholder: !needsReason && "Optional",
  };
  return [session.value?.name === null && name, field("Why", "reason", why)];
}
