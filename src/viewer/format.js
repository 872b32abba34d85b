// Numbers as people read them. What is unknown is a dash, never a zero.

export const DASH = "–";

/** @type {Record<string, string>} */
export const FIGURE_NAMES = { ttft: "TTFT", tpot: "TPOT", latency: "latency" };

/** @param {number | null | undefined} seconds */
export function duration(seconds) {
  if (seconds == null) return DASH;
  if (seconds === 0) return "0 ms";
  if (seconds < 0.00005) return "<0.1 ms";
  if (seconds < 0.00995) return `${(seconds * 1000).toFixed(1)} ms`;
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(seconds < 9.995 ? 2 : 1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

/** @param {number | null | undefined} number */
export const count = (number) => (number == null ? DASH : number.toLocaleString("en"));

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number | null | undefined} ratio */
export function percent(ratio) {
  if (ratio == null) return DASH;
  if (ratio > 0 && ratio < 0.005) return "<1%";
  return ratio >= 0.995 && ratio < 1 ? ">99%" : `${Math.round(ratio * 100)}%`;
}

/** Local time with the date, and the year unless it is this one. @param {number} unixSeconds */
export function datedClock(unixSeconds) {
  const date = new Date(unixSeconds * 1000);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const day = date.toLocaleDateString("en", { year, month: "short", day: "numeric" });
  return `${day} ${date.toTimeString().slice(0, 8)}`;
}

/** The same, without the date if that is today. @param {number} unixSeconds */
export function clock(unixSeconds) {
  const date = new Date(unixSeconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toTimeString().slice(0, 8) : datedClock(unixSeconds);
}

/**
 * Keeps both ends, since ids differ at one or the other.
 * @param {string} id
 */
export function shortId(id) {
  const characters = [...id];
  if (characters.length <= 18) return id;
  return `${characters.slice(0, 8).join("")}…${characters.slice(-4).join("")}`;
}

/** A rate or a mean: three digits, or all that are before the point. @param {number | null | undefined} number */
export function amount(number) {
  if (number == null) return DASH;
  return number >= 100
    ? count(Math.round(number))
    : String(+number.toPrecision(number < 1 ? 2 : 3));
}

/** A share where the last tenth of a percent matters. @param {number | null | undefined} ratio */
export function finePercent(ratio) {
  if (ratio == null) return DASH;
  if (ratio > 0 && ratio < 0.001) return "<0.1%";
  return ratio > 0.999 && ratio < 1 ? ">99.9%" : `${+(ratio * 100).toFixed(1)}%`;
}

/** Starred where it rests on fewer than 100 requests. @param {Wire.Stats | undefined} stats */
export const p99 = (stats) => duration(stats?.p99) + (stats && stats.count < 100 ? "*" : "");
