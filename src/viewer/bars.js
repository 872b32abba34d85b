// What the timeline and the waterfall both draw: phases, on a scale of time.

import { element, setChildren, titled } from "./dom.js";
import { duration } from "./format.js";

/** In Unix seconds. @typedef {{start: number, end: number}} Interval */

const PHASE_LABELS = new Map([
  ["upload", "upload"],
  ["load", "load"],
  ["queue", "queue"],
  ["prefill", "prefill"],
  ["time_to_first_token", "queue + prefill"],
  ["waiting", "waiting"],
  ["compute", "compute"],
  ["decode", "decode"],
]);

export const PHASE_NAMES = [...PHASE_LABELS.keys()];

/** @param {string} name */
export const phaseLabel = (name) => PHASE_LABELS.get(name) ?? name;

/** @param {string} name @param {HTMLElement} node */
export function withPhaseColour(name, node) {
  node.dataset.phase = PHASE_LABELS.has(name) ? name : "other";
  return node;
}

/** @param {string} name */
export const swatch = (name) => withPhaseColour(name, element("span.swatch"));

/** @param {string} outcome */
export const outcomeBadge = (outcome) => element(`span.outcome.${outcome}`, outcome);

/** @param {HTMLElement} node @param {Interval} interval @param {Interval} range */
export function place(node, interval, range) {
  /** @param {number} time */
  const share = (time) =>
    Math.min(Math.max((time - range.start) / (range.end - range.start || 1), 0), 1) * 100;
  node.style.left = `${share(interval.start).toFixed(3)}%`;
  node.style.width = `${Math.max(share(interval.end) - share(interval.start), 0).toFixed(3)}%`;
  node.hidden = interval.end < range.start || interval.start > range.end;
  return node;
}

/** @param {Interval & {name: string, source: string}} phase */
export function phaseBar({ name, source, start, end }) {
  const bar = withPhaseColour(name, element("span.bar"));
  bar.classList.toggle("derived", source === "derived");
  return titled(`${phaseLabel(name)}: ${duration(end - start)} (${source})`, bar);
}

/** @param {{seconds: number}} stall */
export const stallMark = (stall) =>
  titled(`longest stall: ${duration(stall.seconds)}`, element("span.stall"));

/**
 * Labels `axis` with round offsets from the start of `range`, and rules `rows` to match.
 * @param {HTMLElement} axis @param {HTMLElement} rows @param {Interval} range
 */
export function drawAxis(axis, rows, range) {
  const length = Math.max(range.end - range.start, 1e-6);
  const rough = length / Math.max(axis.clientWidth / 64, 2);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => power * factor >= rough * 0.999) ?? 10);
  const [scale, unit] = step < 0.1 ? [1000, "ms"] : [1, "s"];
  const ticks = [];
  for (let i = 0; i * step < length * 0.995; i++) {
    const tick = element("span", i ? `${+(i * step * scale).toPrecision(6)} ${unit}` : "0");
    tick.style.left = `${((i * step) / length) * 100}%`;
    ticks.push(tick);
  }
  setChildren(axis, ticks);
  rows.style.setProperty("--tick", `${(step / length) * 100}%`);
}
