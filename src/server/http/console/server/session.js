// Who the caller is, and what this router has. It is read often, because rights change while the page is open,
// and so that every other feed soon knows when the router has gone.

import { setClock } from "../kit/clock.js";
import { Feed } from "../kit/feed.js";
import * as api from "./api.js";

export const session = new Feed(async () => {
  const me = await api.me();
  setClock(me.now);
  return me;
}, 2000);

/** Changes when what the caller may see or do changes. */
export const identity = () => (session.value ? JSON.stringify({ ...session.value, now: null }) : "");

/** To follow "nothing was found", for a caller who has only some origins. */
export function onlyOwn() {
  const me = session.value;
  return me && !me.sees_all ? ` You see only ${[...me.operator_of, ...me.viewer_of].join(", ")}.` : "";
}

/**
 * A feed that is read again and again.
 * @type {<T>(every: number, load: (last: T | undefined) => Promise<T>) => Feed<T>}
 */
export const polled = (every, load) => new Feed(load, every, session);
