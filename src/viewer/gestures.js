// Dragging and the wheel, as changes to an interval of time.

import { targetOf } from "./dom.js";
import { shifted, zoomed } from "./time.js";

/** @import { Interval } from "./bars.js" */

const DRAG_FROM_PX = 4;
const WHEEL_PX_PER_DOUBLING = 240;

/**
 * Over `ruler` the wheel zooms. Elsewhere it scrolls as usual, and zooms with Ctrl or a pinch.
 * @param {HTMLElement} surface @param {HTMLElement} ruler
 * @param {HTMLElement} track is as wide as the interval
 * @param {(change: (interval: Interval) => Interval) => void} changeRange
 */
export function panAndZoomByPointer(surface, ruler, track, changeRange) {
  /** @type {number | undefined} */
  let lastX;
  surface.addEventListener("dragstart", (event) => event.preventDefault());
  surface.addEventListener("pointerdown", (event) => {
    lastX = event.button ? undefined : event.clientX;
  });
  surface.addEventListener("pointermove", (event) => {
    if (!event.buttons) lastX = undefined;
    if (lastX === undefined) return;
    const by = lastX - event.clientX;
    if (!surface.hasPointerCapture(event.pointerId) && Math.abs(by) < DRAG_FROM_PX) return;
    // The capture also keeps the click that ends a drag from opening a lane.
    surface.setPointerCapture(event.pointerId);
    lastX = event.clientX;
    changeRange((interval) => shifted(interval, by / track.clientWidth));
  });
  surface.addEventListener(
    "wheel",
    (event) => {
      const { left, width } = track.getBoundingClientRect();
      const pivot = Math.min(Math.max((event.clientX - left) / width, 0), 1);
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
        changeRange((interval) => shifted(interval, event.deltaX / width));
      else if (event.ctrlKey || event.metaKey || ruler.contains(targetOf(event)))
        changeRange((interval) =>
          zoomed(interval, 2 ** (event.deltaY / WHEEL_PX_PER_DOUBLING), pivot),
        );
      else return;
      event.preventDefault();
    },
    { passive: false },
  );
}
