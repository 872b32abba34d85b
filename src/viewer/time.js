// The clock axis: round steps, their labels, and moving an interval about.

import { clock } from "./format.js";

/** @import { Interval } from "./bars.js" */

const MINUTE = 60;
const HOUR = 3600;
const DAY = 86400;
const STEPS = [
  ...[0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30],
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
];
const SHORTEST_PERIOD_S = 0.1;
const SHORTEST_INTERVAL_S = 0.005;

/** @param {Interval} interval */
export const lengthOf = ({ start, end }) => end - start;

/** @param {number} least */
const roundStep = (least) => STEPS.find((step) => step >= least) ?? Math.ceil(least / DAY) * DAY;

/** A round length that cuts `range` into about `most` periods. @param {Interval} range @param {number} most */
export const periodFor = (range, most) =>
  roundStep(Math.max(lengthOf(range) / most, SHORTEST_PERIOD_S));

/** @param {number} seconds */
const dateOf = (seconds) => new Date(Math.round(seconds * 1000));

/** @param {number} seconds @param {number} step */
function tickLabel(seconds, step) {
  const date = dateOf(seconds);
  const time = date.toTimeString().slice(0, step < MINUTE ? 8 : 5);
  if (step >= DAY || time === "00:00")
    return date.toLocaleDateString("en", { month: "short", day: "numeric" });
  if (step >= 1) return time;
  return (
    time + (date.getMilliseconds() / 1000).toFixed(step < 0.01 ? 3 : step < 0.1 ? 2 : 1).slice(1)
  );
}

/** Round local times that fit in `width` pixels. @param {Interval} range @param {number} width */
export function clockTicks(range, width) {
  const labelWidth = lengthOf(range) < 5 ? 96 : lengthOf(range) < 240 ? 72 : 56;
  const step = roundStep(lengthOf(range) / Math.max(width / labelWidth, 1));
  const zone = dateOf(range.start).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let i = Math.ceil((range.start - zone) / step); i * step + zone <= range.end; i++)
    ticks.push({ value: i * step + zone, label: tickLabel(i * step + zone, step) });
  return ticks;
}

/** @param {Interval} interval */
export function intervalText(interval) {
  const { start, end } = interval;
  if (lengthOf(interval) < 1)
    return `${clock(start)}${(start % 1).toFixed(3).slice(1)} to ${tickLabel(end, 0.001)}`;
  const isOneDay = dateOf(start).toDateString() === dateOf(end).toDateString();
  return `${clock(start)} to ${isOneDay ? tickLabel(end, 1) : clock(end)}`;
}

/** `pivot` is the share of the interval that stays put. @param {Interval} interval @param {number} factor */
export function zoomed(interval, factor, pivot = 0.5) {
  const length = Math.max(lengthOf(interval) * factor, SHORTEST_INTERVAL_S);
  const start = interval.start + (lengthOf(interval) - length) * pivot;
  return { start, end: start + length };
}

/** @param {Interval} interval @param {number} share */
export function shifted(interval, share) {
  const by = lengthOf(interval) * share;
  return { start: interval.start + by, end: interval.end + by };
}

/** Slides `interval` into `bounds`, and shrinks it if it must. @param {Interval} interval @param {Interval} bounds */
export function within(interval, bounds) {
  const length = Math.min(lengthOf(interval), lengthOf(bounds));
  const start = Math.min(Math.max(interval.start, bounds.start), bounds.end - length);
  return { start, end: start + length };
}

/** What the buttons of those values do. @type {Record<string, (interval: Interval) => Interval>} */
export const MOVES = {
  earlier: (interval) => shifted(interval, -0.5),
  later: (interval) => shifted(interval, 0.5),
  out: (interval) => zoomed(interval, 2),
  in: (interval) => zoomed(interval, 0.5),
};
