// Hovering over one period, and selecting a range of periods, on all the charts at once.

import { targetOf } from "./dom.js";
import { lengthOf } from "./time.js";

/** @import { Interval } from "./bars.js" */

/**
 * Returns the function that sets the axis, and its periods.
 * @param {HTMLElement} root holds the charts, each with a `.brush` over its plot
 * @param {(index: number | undefined, marked: Interval | undefined) => void} onPoint
 * @param {(interval: Interval) => void} onChoose
 */
export function createBrush(root, onPoint, onChoose) {
  let range = { start: 0, end: 1 };
  /** @type {Interval[]} */
  let periods = [];
  // Times rather than indices, which mean something else once the charts have moved on.
  /** @type {number | undefined} */
  let cursor;
  /** @type {number | undefined} */
  let anchor;

  /** @param {number} time */
  const indexAt = (time) =>
    Math.max(
      periods.findLastIndex(({ start }) => start <= time),
      0,
    );

  function marked() {
    if (cursor === undefined || !periods.length) return undefined;
    const [from, to] = [indexAt(cursor), indexAt(anchor ?? cursor)].sort((a, b) => a - b);
    return { start: periods[from].start, end: periods[to].end };
  }

  /** @param {number} [to] @param {number} [from] */
  function mark(to, from) {
    [cursor, anchor] = [to, from];
    const interval = marked();
    /** @param {number} time */
    const share = (time) =>
      `${Math.min(Math.max((time - range.start) / lengthOf(range), 0), 1) * 100}%`;
    root.classList.toggle("marked", interval !== undefined);
    if (interval) root.style.setProperty("--from", share(interval.start));
    if (interval) root.style.setProperty("--to", share(interval.end));
    onPoint(interval && indexAt(cursor ?? 0), interval);
  }

  function choose() {
    const interval = marked();
    mark();
    if (interval) onChoose(interval);
  }

  /** @param {PointerEvent} event */
  function timeAt(event) {
    const box = targetOf(event).closest(".brush")?.getBoundingClientRect();
    return box && range.start + ((event.clientX - box.left) / box.width) * lengthOf(range);
  }

  root.addEventListener("pointerdown", (event) => {
    const time = timeAt(event);
    if (time === undefined || event.button) return;
    targetOf(event).setPointerCapture(event.pointerId);
    mark(time, time);
  });
  root.addEventListener("pointermove", (event) =>
    mark(timeAt(event), event.buttons ? anchor : undefined),
  );
  root.addEventListener("pointerup", (event) => {
    if (anchor === undefined) return;
    // A finger cannot hover, so its tap only reads the period.
    const isTap = event.pointerType === "touch" && indexAt(anchor) === indexAt(cursor ?? anchor);
    if (isTap) mark(cursor);
    else choose();
  });
  root.addEventListener("pointerleave", (event) => event.pointerType === "touch" || mark());
  root.addEventListener("pointercancel", () => mark());
  root.addEventListener("blur", () => mark());
  root.addEventListener("keydown", (event) => {
    const last = periods.length - 1;
    const at = cursor === undefined ? periods.length : indexAt(cursor);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key];
    if (event.altKey || last < 0) return;
    if (to !== undefined)
      mark(
        periods[Math.min(Math.max(to, 0), last)].start,
        event.shiftKey ? (anchor ?? cursor) : undefined,
      );
    else if (event.key === "Enter") choose();
    else if (event.key === "Escape" && cursor !== undefined) mark();
    else return;
    event.preventDefault();
  });

  /** @param {Interval} axis @param {Interval[]} itsPeriods */
  return (axis, itsPeriods) => {
    [range, periods] = [axis, itsPeriods];
    mark(cursor, anchor);
  };
}
