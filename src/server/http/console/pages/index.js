// The pages, and which address leads to which.

import { address } from "../kit/address.js";
import { empty, heading, link } from "../kit/parts.js";
import { session } from "../server/session.js";
import { holdsPage } from "./holds.js";
import { letterPage } from "./letter.js";
import { lettersPage } from "./letters.js";
import { mistakesPage } from "./mistakes.js";
import { overviewPage } from "./overview.js";
import { reasonsPage } from "./reasons.js";
import { redrivePage } from "./redrive.js";
import { redrivesPage } from "./redrives.js";
import { searchPage } from "./search.js";
import { isBroken, subscriptionsPage } from "./subscriptions.js";
import { timersPage } from "./timers.js";

/** @import { Address, Query } from "../kit/address.js" */
/** @import { Child } from "../kit/dom.js" */
/** @import { Feed } from "../kit/feed.js" */
/** @import { Me, Overview } from "../server/types.js" */
/**
 * @typedef {object} View What one address shows.
 * @property {string} title
 * @property {Feed<any>[]} feeds Its own. They are read while it is open.
 * @property {() => Child[]} draw
 * @property {string} [query] What the search box holds.
 */
/** @typedef {View & {section: string}} Page */
/**
 * @typedef {object} Section
 * @property {string} path
 * @property {(query: Query) => View} open
 * @property {(id: number) => View} [openOne] For an address with a number after the path.
 * @property {string} [name] In the bar. One with no name is not listed there.
 * @property {string} [under] The section that the bar shows as current for it.
 * @property {"archive" | "timers" | "subscriptions"} [needs]
 * @property {(overview: Overview) => number} [alarms]
 */

/** @type {Section[]} */
const SECTIONS = [
  { path: "", name: "Overview", open: overviewPage },
  { path: "letters", name: "Dead letters", needs: "archive", open: lettersPage, openOne: letterPage },
  { path: "reasons", under: "letters", needs: "archive", open: reasonsPage },
  { path: "redrives", name: "Redrives", needs: "archive", open: redrivesPage, openOne: redrivePage },
  { path: "timers", name: "Timers", needs: "timers", open: timersPage },
  {
    path: "holds",
    name: "Pauses and breakers",
    open: holdsPage,
    alarms: ({ paused, breakers }) => paused.length + breakers.length,
  },
  {
    path: "subscriptions",
    name: "Subscriptions",
    needs: "subscriptions",
    open: subscriptionsPage,
    alarms: ({ subscriptions }) => subscriptions.filter(isBroken).length,
  },
  {
    path: "mistakes",
    name: "Mistakes",
    open: mistakesPage,
    alarms: ({ suspects }) => suspects?.filter(({ current }) => current).length ?? 0,
  },
  { path: "search", open: searchPage },
];

const LACKING = {
  archive: "This router keeps no archive of dead letters. To have one, set archive under [dead_letters].",
  timers: "This router has no timers. To have them, set max_timers.",
  subscriptions: "This router has no subscriptions that you may see.",
};

/** @param {Me} me */
export const sections = (me) => SECTIONS.filter(({ name, needs }) => name && (!needs || me[needs]));

/** @type {(address: Address) => Page} */
export function open({ path: [first = "", id, ...rest], query }) {
  const section = SECTIONS.find(({ path }) => path === first);
  if (section?.needs && !session.value?.[section.needs]) return nowhere(LACKING[section.needs]);
  const isNumber = /^\d{1,15}$/.test(id) && !rest.length;
  const view = id === undefined ? section?.open(query) : isNumber && section?.openOne?.(Number(id));
  return view ? { ...view, section: section?.under ?? first } : nowhere("No page has this address.");
}

/** @type {(why: string) => Page} */
const nowhere = (why) => ({
  section: "nowhere",
  title: "Not here",
  feeds: [],
  draw: () => [heading("Not here"), empty(why, link("Go to the overview", address("")))],
});
