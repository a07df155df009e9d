// One dead letter in full, and what people have done with it.

import { download } from "../actions/editor.js";
import { DONE, discard, redrive, repair, reveal } from "../actions/letter.js";
import { address } from "../kit/address.js";
import { h, redraw } from "../kit/dom.js";
import { ago, badge, button, card, heading, hint, link, liveCard, notice, terms, who } from "../kit/parts.js";
import { stamp } from "../kit/words.js";
import * as api from "../server/api.js";
import { polled } from "../server/session.js";
import { stateBadge } from "./filter.js";
import { block, bytes, formBadge, headers, value } from "./record.js";

/** @import { Child } from "../kit/dom.js" */
/** @import { Feed } from "../kit/feed.js" */
/** @import { Act, Letter } from "../server/types.js" */

/** The headers that have a place of their own. */
const APART = ["dead_letter_detail", "failure_reason", "failure_trace"];
/** A larger letter is read again only when its state has changed. */
const LARGE = 100_000;

/** @type {(id: number) => import("./index.js").View} */
export function letterPage(id) {
  /** @type {Feed<Letter>} */
  const feed = polled(4000, async (last) => {
    if (!last || last.shown.text.length < LARGE) return api.letter(id);
    const [summary] = (await api.letters({ id, state: last.state })).dead_letters;
    return summary ? last : api.letter(id);
  });
  /** @type {Letter | null} */
  let revealed = null;

  /** @type {(letter: Letter, purpose: string, use?: (letter: Letter) => unknown) => () => Promise<void>} */
  const unmasked = (letter, purpose, use) => async () => {
    const real = await reveal(letter, purpose);
    if (!real) return;
    if (letter.masked) revealed = real;
    redraw();
    use?.(real);
  };

  /** @param {Letter} letter */
  function actions(letter) {
    if (!letter.operator) return [hint(`You only view ${letter.origin ?? "letters without an origin"}.`)];
    if (!["open", "in_doubt", "discarded"].includes(letter.state)) return [];
    return [
      letter.state !== "discarded" && button("Discard…", () => discard(letter), { class: "danger" }),
      button("Repair…", unmasked(letter, "A repair starts from the real value.", repair)),
      button("Redrive…", () => redrive(letter), { class: "primary" }),
    ];
  }

  /** @param {Letter} letter */
  function valueCard(letter) {
    const mayRead = !letter.masked || letter.operator;
    const hasValue = letter.shown.form !== "null";
    const mask = () => {
      revealed = null;
      redraw();
    };
    const aside = [
      formBadge(letter.shown),
      letter.masked && letter.shown.form !== "masked" && badge("masked", "accent"),
      letter.masked && letter.operator && button("Reveal…", unmasked(letter, "")),
      revealed && !letter.masked && button("Mask again", mask),
      mayRead &&
        hasValue &&
        button(
          `Download${letter.masked ? "…" : ""}`,
          unmasked(letter, "A download has the real value.", download),
        ),
    ];
    return card({ title: "Value", aside, class: "padded" }, value(letter.shown));
  }

  function draw() {
    const letter = feed.value && withRevealed(feed.value, revealed);
    const top = heading(
      `Dead letter #${id}`,
      letter && h("span", { class: feed.problem && "dim" }, stateBadge(letter.state)),
      letter && h("div", { class: "row" }, ...actions(letter)),
    );
    const story =
      letter && letter.state !== "erased" && link("Its whole story", address("search", { letter: id }));
    const about = liveCard(feed, { title: "What happened", aside: [story], class: "padded" }, (it) =>
      happened(letter ?? it),
    );
    if (!letter || letter.state === "erased") return [top, about];
    const [, reason, trace] = apart(letter);
    const others = letter.record.headers.filter((header) => !apart(letter).includes(header));
    const why = reason ? bytes(reason[1]) : letter.reason;
    const contents = [
      why && card({ title: "Reason", class: "padded" }, block(why)),
      valueCard(letter),
      trace && card({ title: "Trace", class: "padded" }, block(bytes(trace[1]))),
      others.length > 0 && card({ title: "Headers", class: "padded" }, headers(others)),
    ];
    return [top, h("div", { class: "columns sided" }, about, h("div", { class: "stack" }, ...contents))];
  }
  return { title: `Dead letter #${id}`, feeds: [feed], draw };
}

/**
 * What was revealed never changes, but what people do with the letter does.
 * @type {(letter: Letter, revealed: Letter | null) => Letter}
 */
function withRevealed(letter, revealed) {
  if (!revealed || !letter.operator || letter.state === "erased") return letter;
  const history = letter.history.map((act, index) => {
    const { sent, sent_shown } = revealed.history[index] ?? act;
    return { ...act, sent, sent_shown };
  });
  const reveals = letter.reveals.length < revealed.reveals.length ? revealed.reveals : letter.reveals;
  return { ...revealed, state: letter.state, died_again_as: letter.died_again_as, reveals, history };
}

/** @param {Letter} letter */
const apart = ({ record }) => APART.map((wanted) => record.headers.findLast(([name]) => name === wanted));

/** @type {(letter: Letter) => Child[]} */
function happened(letter) {
  const { origin, shown_key, redriven_from, died_again_as, history, reveals } = letter;
  /** @param {number[]} ids */
  const links = (ids) =>
    ids.length > 0 &&
    h("span", { class: "row" }, ...ids.map((id) => link(`#${id}`, address(`letters/${id}`))));
  const key = shown_key.form === "json" && shown_key.schema ? shown_key.text : letter.key;
  const facts = terms([
    ["Origin", origin && link(origin, address("letters", { origin }))],
    ["Group", letter.group],
    ["Cause", letter.cause],
    ["Retries made", letter.retry_count?.toString()],
    ["Business id", letter.business_id],
    ["Key", key !== null && h("code", {}, bytes(key))],
    ["Kind of failure", letter.exception],
    ["Died", h("span", {}, `${stamp(letter.time)}, `, ago(letter.time))],
    ["Stored at", `${letter.topic}, partition ${letter.partition}, offset ${letter.offset}`],
    ["Redriven from", links(redriven_from === null ? [] : [redriven_from])],
    ["Died again as", links(died_again_as)],
  ]);
  /** @type {Act[]} */
  const acts = [...history, ...reveals.map((it) => ({ ...it, action: "reveal" }))];
  acts.sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  const [detail] = apart(letter);
  return [
    letter.state === "erased" && notice("", "Its key, value and headers have been erased."),
    letter.detail && notice("warn", detail ? bytes(detail[1]) : letter.detail),
    h("dl", { class: "facts" }, ...facts),
    acts.length > 0 && h("ol", { class: "history", "aria-label": "History" }, ...acts.map(historyItem)),
  ];
}

/** @param {Act} act */
function historyItem(act) {
  const { action, time, reason, redrive, sent, sent_shown, in_doubt } = act;
  const deed = action === "reveal" ? "Revealed" : (DONE[action] ?? action);
  return h(
    "li",
    { "data-key": `${action} ${time}` },
    h("p", {}, h("strong", {}, deed), " by ", who(act), reason && ": ", h("bdi", {}, reason)),
    in_doubt && notice("warn", "It is not known whether Kafka took the record."),
    hint(
      stamp(time),
      redrive ? " · " : "",
      redrive ? link(`redrive ${redrive}`, address(`redrives/${redrive}`)) : "",
    ),
    sent &&
      h(
        "details",
        {},
        h("summary", {}, "What was sent"),
        sent_shown && value(sent_shown),
        headers(sent.headers),
      ),
  );
}
