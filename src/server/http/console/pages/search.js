// What the search box leads to: one record's story, where the record is now, and what was searched.

import { address, go } from "../kit/address.js";
import { h, redraw } from "../kit/dom.js";
import { Feed } from "../kit/feed.js";
import { choice, submitted } from "../kit/forms.js";
import { button, card, empty, failure, heading, hint, link, notice } from "../kit/parts.js";
import { age, counted, sentence, stamp } from "../kit/words.js";
import * as api from "../server/api.js";
import { onlyOwn, session } from "../server/session.js";
import { formBadge, value } from "./record.js";
import { timeline, whereNow } from "./timeline.js";

/** @import { Query } from "../kit/address.js" */
/** @import { Child } from "../kit/dom.js" */
/** @import { Summary, Trace } from "../server/types.js" */

/** @type {Record<string, string>} */
const TITLES = {
  q: "",
  letter: "dead letter #",
  key: "the key ",
  business_id: "the business id ",
  timer: "the timer ",
  header: "the header ",
};
/** @type {[string, string][]} */
const SPANS = [
  ["", "all that is kept"],
  ["1h", "the last hour"],
  ["6h", "the last 6 hours"],
  ["1d", "the last day"],
];
const FIRST_SHOWN = 200;

/** @type {(query: Query) => import("./index.js").View} */
export function searchPage(query) {
  const terms = Object.keys(TITLES).filter((name) => query[name]);
  if (!terms.length) {
    const help = "Type a key, a business id or a timer’s id into the box above.";
    return { title: "Search", feeds: [], draw: () => [heading("Search"), empty(help)] };
  }
  const title = `The story of ${terms.map((name) => TITLES[name] + query[name]).join(" and ")}`;
  const feed = new Feed(() => search(query));
  let shown = FIRST_SHOWN;
  const showAll = () => {
    shown = Infinity;
    redraw();
  };
  const onsubmit = submitted(({ since }) => go(address("search", { ...query, since })));

  function draw() {
    const top = heading(
      title,
      h(
        "form",
        { class: "row inline", onsubmit },
        choice("Search", "since", SPANS, query.since),
        h("button", { type: "submit" }, "Search again"),
      ),
    );
    if (feed.error) return [top, h("p", { class: "notice bad", role: "alert" }, feed.error)];
    if (!feed.value) return [top, empty("Reading the tiers… On busy ones, this takes up to half a minute.")];
    const { trace, letter, isOfLetter } = feed.value;
    const earlier = trace.events.length - shown;
    const asOf = hint(`As it was ${age(Date.now() - feed.answered)}`);
    return [
      top,
      letter && namesake(letter, isOfLetter),
      ...trace.gaps.map((gap) => notice("warn", sentence(`There may be more: ${gap}`))),
      h(
        "div",
        { class: "columns sided reversed" },
        card(
          {
            title: "Timeline",
            aside: [earlier > 0 && button(`Show ${counted(earlier, "earlier event")}`, showAll)],
          },
          trace.events.length ? timeline(trace.events.slice(-shown)) : empty(nothing(trace)),
        ),
        h(
          "div",
          { class: "stack" },
          trace.now.length > 0 &&
            card({ title: "Where it is", aside: [asOf], class: "padded" }, ...trace.now.map(whereNow)),
          ...details(trace),
        ),
      ),
    ];
  }
  return { title, feeds: [feed], draw, query: query.letter ? `#${query.letter}` : query.q };
}

/**
 * A bare number may be a key, or a letter's number. The key comes first.
 * @param {Query} query
 */
async function search(query) {
  const mayBeLetter = session.value?.archive && /^\d{1,15}$/.test(query.q);
  const lookUp = () =>
    api.letters({ id: query.q, state: "all" }).then(({ dead_letters }) => dead_letters.at(0));
  const [trace, letter] = await Promise.all([
    api.trace(query),
    mayBeLetter ? lookUp().catch(() => null) : null,
  ]);
  const isOfLetter = Boolean(
    letter && letter.state !== "erased" && !trace.events.length && !trace.gaps.length,
  );
  const { q, ...rest } = query;
  return { trace: isOfLetter ? await api.trace({ ...rest, letter: q }) : trace, letter, isOfLetter };
}

/** @type {(letter: Summary, isShown: boolean) => Element} */
function namesake({ id, origin, exception }, isShown) {
  const letter = link(`dead letter #${id}`, address(`letters/${id}`));
  if (isShown)
    return notice("accent", `No record has the key or id ${id}, so this is the story of `, letter, ".");
  const story = link("See its story instead", address("search", { letter: id }));
  return notice(
    "accent",
    "There is also ",
    letter,
    `, of ${origin ?? "no origin"}: `,
    failure(exception),
    ". ",
    story,
  );
}

/** @param {Trace} trace */
const nothing = ({ gaps, now }) => {
  if (now.length) return "Nothing happened to it in this time.";
  if (onlyOwn())
    return `No such record was found${gaps.length ? ", but the search was not complete" : ""}.${onlyOwn()}`;
  if (gaps.length) return "No such record was found, but the search was not complete.";
  return "No such record failed, was scheduled or had a timer. One that succeeds at its first try never comes to the router.";
};

/** @type {(trace: Trace) => Child[]} */
function details({ key, value: shown, searched, archive, notes, since }) {
  const topics = searched.map(({ topic, records, oldest }) =>
    h(
      "li",
      {},
      h("code", {}, topic),
      hint(records === null ? "" : ` ${counted(records, "record")}`, oldest && `, back to ${stamp(oldest)}`),
    ),
  );
  return [
    shown &&
      card(
        { title: "Its newest copy", aside: [formBadge(shown)], class: "padded" },
        key !== null && h("p", {}, hint("Key "), h("code", {}, key)),
        value(shown),
      ),
    card(
      { title: "What was searched", aside: [since && hint(`Since ${stamp(since)}`)], class: "padded" },
      h("ul", { class: "plain" }, ...topics, archive && h("li", {}, "The archive of dead letters")),
      ...notes.map((note) => notice("", sentence(note))),
    ),
  ];
}
