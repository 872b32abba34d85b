// The clock axis: round steps, their labels, and moving an interval about.

import { clock, datedClock } from "./format.js";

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

/** The seconds by which local time is behind UTC. @param {number} seconds */
export const zoneAt = (seconds) => dateOf(seconds).getTimezoneOffset() * MINUTE;

/** The times in `range` that are round on the local clock, also after it has been changed. @param {Interval} range @param {number} step */
function roundTimes(range, step) {
  const times = new Set();
  for (const zone of new Set([zoneAt(range.start), zoneAt(range.end)]))
    for (let i = Math.ceil((range.start - zone) / step); i * step + zone <= range.end; i++) {
      const time = i * step + zone;
      // Days are stepped to the local midnight, whichever offset applies by then.
      if (step >= DAY) times.add(i * step + zoneAt(time));
      else if (zoneAt(time) === zone) times.add(time);
    }
  return [...times]
    .filter((time) => time >= range.start && time <= range.end)
    .sort((a, b) => a - b);
}

/** Round local times that fit in `width` pixels: at least two, so that the scale shows. @param {Interval} range @param {number} width */
export function clockTicks(range, width) {
  const labelWidth = lengthOf(range) < 5 ? 96 : lengthOf(range) < 240 ? 72 : 56;
  let step = roundStep(lengthOf(range) / Math.max(width / labelWidth, 1));
  let times = roundTimes(range, step);
  if (times.length < 2 && width >= labelWidth) {
    step = roundStep(lengthOf(range) / 10);
    const finer = roundTimes(range, step);
    times = finer.filter((_, i) => i === 0 || i === finer.length - 1);
  }
  return times.map((value) => ({ value, label: tickLabel(value, step) }));
}

/** Such as " UTC+2". @param {number} seconds */
function zoneName(seconds) {
  const format = new Intl.DateTimeFormat("en", { timeZoneName: "shortOffset" });
  const name = format.formatToParts(dateOf(seconds)).find(({ type }) => type === "timeZoneName");
  return ` ${name?.value.replace("GMT", "UTC")}`;
}

/** @param {Interval} interval */
export function intervalText(interval) {
  const { start, end } = interval;
  if (start === end) return clock(start);
  if (lengthOf(interval) < 1)
    return `${clock(start)}${(start % 1).toFixed(3).slice(1)} to ${tickLabel(end, 0.001)}`;
  if (dateOf(start).toDateString() !== dateOf(end).toDateString())
    return `${datedClock(start)} to ${datedClock(end)}`;
  // When the clocks go back, the end can read earlier than the start.
  const [from, to] = zoneAt(start) === zoneAt(end) ? ["", ""] : [start, end].map(zoneName);
  return `${clock(start)}${from} to ${tickLabel(end, 1)}${to}`;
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
