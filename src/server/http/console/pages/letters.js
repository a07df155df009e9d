// The dead letters that match a filter, a page at a time. Letters that die meanwhile are offered, not inserted.

import { address, go } from "../kit/address.js";
import { h } from "../kit/dom.js";
import { ago, button, cell, empty, failure, hint, link, linkRow, liveCard, table } from "../kit/parts.js";
import { counted } from "../kit/words.js";
import * as api from "../server/api.js";
import { onlyOwn, polled } from "../server/session.js";
import { filterParts, stateBadge, toFilter } from "./filter.js";

/** @import { Feed } from "../kit/feed.js" */
/** @import { Filter, Summary } from "../server/types.js" */
/**
 * @typedef {object} Found
 * @property {Summary[]} letters
 * @property {number | null} next Where the next page starts.
 * @property {number} total
 * @property {number} newest The highest id that this page shows, or has shown.
 * @property {string | null} fresh How many have come since, in words.
 */

const COLUMNS = ["Letter", "Died", "Origin", "Business id or key", "Cause", "Reason", "State"];

/** @type {(query: import("../kit/address.js").Query) => import("./index.js").View} */
export function lettersPage({ before, ...query }) {
  // Where each page after the first starts, up to this one.
  const starts = before ? before.split(",") : [];
  /** @type {Feed<Found>} */
  const feed = polled(4000, (last) => find(toFilter(query), starts.at(-1), last));
  /** @type {(text: string, starts: (string | number)[] | null) => Element} */
  const turn = (text, starts) =>
    starts
      ? link(text, address("letters", { ...query, before: starts.join(",") }), { class: "button" })
      : button(text, () => {}, { disabled: true });

  function draw() {
    const found = feed.value;
    const aside = [
      found?.fresh && button(`Show ${found.fresh}`, () => go(location.hash), { class: "chip" }),
      found && h("span", { class: "hint", role: "status" }, `${counted(found.total, "letter")} found`),
    ];
    return [
      ...filterParts("letters", query, found?.total),
      liveCard(feed, { title: "Letters", aside }, ({ letters, next }) => [
        table("letters", COLUMNS, letters.map(row)),
        !letters.length &&
          empty(starts.length ? "No letter is left on this page." : `No dead letter matches.${onlyOwn()}`),
        h(
          "footer",
          {},
          hint(`Page ${starts.length + 1}, newest first`),
          turn("Newer", starts.length ? starts.slice(0, -1) : null),
          turn("Older", next ? [...starts, next] : null),
        ),
      ]),
    ];
  }
  return { title: "Dead letters", feeds: [feed], draw };
}

/** @type {(filter: Filter, before: string | undefined, last: Found | undefined) => Promise<Found>} */
async function find(filter, before, last) {
  const [page, { total }] = await Promise.all([
    api.letters(before ? { ...filter, before } : filter),
    api.stats(filter),
  ]);
  const ids = page.dead_letters.map(({ id }) => id);
  const newest = last?.letters.length && !before ? last.newest : Math.max(0, ...ids);
  const added = ids.filter((id) => id > newest).length;
  const { dead_letters: letters, next } = added ? await api.letters({ ...filter, up_to: newest }) : page;
  const mayBeMore = added === ids.length && page.next !== null;
  const fresh = added ? `${mayBeMore ? "over " : ""}${counted(added, "new letter")}` : null;
  return { letters, next, total, newest, fresh };
}

/** @param {Summary} letter */
const row = (letter) =>
  linkRow(
    `#${letter.id}`,
    address(`letters/${letter.id}`),
    cell(ago(letter.time)),
    cell(letter.origin),
    cell(letter.business_id ?? letter.key),
    cell(letter.cause),
    cell(failure(letter.reason || letter.detail || letter.exception)),
    cell(stateBadge(letter.state)),
  );
