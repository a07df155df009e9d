// The tiers as steps between two rails: records come in along the upper, and return along the lower.

import { $, svg } from "../kit/dom.js";
import { duration, NONE, perSecond } from "../kit/words.js";

/** @import { TierView } from "./tiers.js" */

const [HEIGHT, UPPER, FLOOR, LOWER] = [226, 14, 176, 212];
const [MARGIN, GAP, LEAST_STEP] = [96, 20, 136];

/** @param {TierView[]} views */
export function drawing(views) {
  const room = $("page").clientWidth - 2;
  const step = Math.max(LEAST_STEP, (room - 2 * MARGIN) / views.length);
  const width = Math.floor(2 * MARGIN + step * views.length);
  const middle = (/** @type {number} */ index) => MARGIN + step * (index + 0.5);
  const end = width - MARGIN + 16;
  return svg(
    "svg",
    {
      width,
      height: HEIGHT,
      role: "img",
      "aria-label": "The tiers; the table below has its figures",
    },
    svg("text", { x: MARGIN - 26, y: UPPER + 4, "text-anchor": "end" }, "Incoming"),
    svg("text", { x: end + 10, y: LOWER + 4 }, "Returned"),
    svg("path", { class: "rail", d: `M${MARGIN - 16} ${UPPER}H${middle(views.length - 1) - 10}` }),
    svg("path", { class: "rail", d: `M${middle(0) + 10} ${LOWER}H${end}m-5 -4l5 4l-5 4` }),
    ...views.map((view, index) => drawStep(view, middle(index), step - GAP, index / (views.length - 1 || 1))),
  );
}

/** @type {(view: TierView, middle: number, width: number, rise: number) => Element} */
function drawStep(view, middle, width, rise) {
  const [left, top] = [-width / 2, 88 - 40 * rise];
  const most = Math.max(1, ...view.history.map(([, waiting]) => waiting));
  const points = view.history.map(([at, waiting]) => {
    return `${left + 12 + at * (width - 24)} ${FLOOR - 10 - (waiting / most) * (FLOOR - top - 64)}`;
  });
  const line = `M${points.join("L")}H${-left - 12}`;
  return svg(
    "g",
    { class: view.overdue || !view.exists ? "step troubled" : "step", transform: `translate(${middle})` },
    svg("path", {
      class: view.incoming ? "rail busy" : "rail",
      d: `M-10 ${UPPER}q10 0 10 10V${top - 3}m-4 -5l4 5l4 -5`,
    }),
    svg("text", { x: 10, y: (UPPER + top) / 2 + 6 }, perSecond(view.incoming)),
    svg("path", { class: view.returned ? "rail busy" : "rail", d: `M0 ${FLOOR}V${LOWER - 10}q0 10 10 10` }),
    svg("text", { x: 10, y: FLOOR + 21 }, view.p99 !== NONE && `${view.p99} late*`),
    svg("rect", { x: left, y: top, width, height: FLOOR - top, rx: 10 }),
    svg("path", { class: "area", d: `${line}V${FLOOR - 10}H${left + 12}z` }),
    svg("path", { class: "line", d: line }),
    svg("text", { class: "delay", x: left + 12, y: top + 23 }, duration(view.delay_ms)),
    svg("text", { x: left + 12, y: top + 41 }, view.exists ? `${view.waitingText} waiting` : "topic missing"),
  );
}
