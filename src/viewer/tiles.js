// What each chart shows: a figure for the whole range, and curves over its periods.

import { slotsAt } from "./engine_events.js";
import { amount, count, DASH, duration, finePercent, p99, percent } from "./format.js";

/** @import { Period } from "./over_time.js" */

/**
 * @typedef {object} Curve
 * @property {string} label
 * @property {string} colour a custom property of the stylesheet
 * @property {"line" | "dashed" | "limit" | "area" | "bar"} style bars are stacked
 * @property {(period: Period) => number | null | undefined} value
 * @property {(period: Wire.Period) => string} [text] in place of the tile's format
 * @property {boolean} [grows] as the requests in flight end, so until then it is a lower bound
 */
/**
 * @typedef {object} Tile
 * @property {string} name
 * @property {string} title
 * @property {(summary: Wire.Summary, periods: Wire.Period[]) => [value: string, note: string]} figure
 * The tile takes no room while its value is a dash or "".
 * @property {(value: number | null | undefined) => string} format
 * @property {"time" | "count" | "ratio" | "rate"} unit
 * @property {Curve[]} curves
 * @property {string} [empty] why its value is a dash, given requests that succeeded
 * @property {boolean} [isOfEngine] it shows what the engine reported, and not the requests
 */

/** The API counts a cancellation as an error too. @param {Wire.Summary} summary */
export const failures = (summary) => summary.error_count - summary.cancelled_count;

/** @param {Wire.Stats} stats @returns {[string, string]} */
const median = (stats) => [duration(stats?.p50), stats ? `p50 · p99 ${p99(stats)}` : ""];

/** @param {"ttft_stats_s" | "tpot_stats_s" | "latency_stats_s"} key @param {string} colour @returns {Curve[]} */
const percentiles = (key, colour) => [
  { label: "p50", colour, style: "line", value: (period) => period[key]?.p50 },
  {
    label: "p99",
    colour,
    style: "dashed",
    value: (period) => period[key]?.p99,
    text: (period) => p99(period[key]),
  },
];

/** @param {string} label @param {string} colour @param {Curve["value"]} value @returns {Curve} */
const bar = (label, colour, value) => ({ label, colour, style: "bar", value });

/** @param {Wire.Summary} summary */
function boundsText({ slo_bounds }) {
  const bounds = Object.entries(slo_bounds ?? {}).filter(([, seconds]) => seconds != null);
  return bounds
    .map(([key, seconds]) => `${key.replace(/_s$/, "")} ≤ ${duration(seconds)}`)
    .join(", ");
}

/** @param {Wire.Period[]} periods @param {"running" | "waiting" | "kv_usage" | "preemptions"} key */
const known = (periods, key) => periods.flatMap((period) => period[key] ?? []);

/** @param {number[]} values */
const peak = (values) => (values.length ? Math.max(...values) : null);

/** @param {Wire.Period[]} periods @returns {[string, string]} */
function preemptionsOf(periods) {
  const counts = known(periods, "preemptions");
  const total = counts.reduce((sum, each) => sum + each, 0);
  return [total ? count(total) : counts.length ? "" : DASH, "in this range"];
}

/** @type {Tile[]} */
export const TILES = [
  {
    name: "load",
    title: "Load",
    figure: (s) => [count(s.request_count), s.request_count === 1 ? "request" : "requests"],
    format: amount,
    unit: "rate",
    curves: [
      {
        label: "mean in flight",
        colour: "--accent",
        style: "area",
        value: (p) => p.period.mean_in_flight,
      },
    ],
  },
  {
    name: "throughput",
    title: "Throughput",
    figure: (s) => [s.success_count ? amount(s.output_tokens_per_s) : DASH, "output tokens/s"],
    format: amount,
    unit: "rate",
    curves: [
      {
        label: "tokens/s",
        colour: "--decode",
        style: "area",
        value: (p) => p.period.generated_tokens_per_s,
        grows: true,
      },
    ],
    empty: "The engine counted no tokens. --request-usage asks it to.",
  },
  {
    name: "ttft",
    title: "TTFT",
    figure: (s) => median(s.ttft_stats_s),
    format: duration,
    unit: "time",
    curves: percentiles("ttft_stats_s", "--prefill"),
    empty: "Only a streamed reply has a first token to time.",
  },
  {
    name: "tpot",
    title: "TPOT",
    figure: (s) => median(s.tpot_stats_s),
    format: duration,
    unit: "time",
    curves: percentiles("tpot_stats_s", "--decode"),
    empty: "This needs a streamed reply and a count of its tokens, which --request-usage asks for.",
  },
  {
    name: "latency",
    title: "Latency",
    figure: (s) => median(s.latency_stats_s),
    format: duration,
    unit: "time",
    curves: [
      bar("queue", "--queue", (p) => p.queue_stats_s?.mean),
      bar("prefill", "--prefill", (p) => p.prefill_stats_s?.mean),
      bar("first token", "--first-token", (p) =>
        p.prefill_stats_s || p.queue_stats_s ? null : p.ttft_stats_s?.mean,
      ),
      bar("decode", "--decode", (p) => p.decode_stats_s?.mean),
      { label: "mean", colour: "--muted", style: "line", value: (p) => p.latency_stats_s?.mean },
    ],
    empty: "No request has a latency.",
  },
  {
    name: "errors",
    title: "Errors",
    figure: (s) => [
      s.error_count ? count(failures(s)) : "",
      `failed · ${count(s.cancelled_count)} cancelled`,
    ],
    format: count,
    unit: "count",
    curves: [
      bar("failed", "--bad", failures),
      { label: "cancelled", colour: "--warn", style: "dashed", value: (p) => p.cancelled_count },
    ],
  },
  {
    name: "cache",
    title: "Cache hits",
    figure: (s) => [percent(s.prefix_cache_hit_ratio), "of prompt tokens"],
    format: percent,
    unit: "ratio",
    curves: [
      {
        label: "cached",
        colour: "--prefill",
        style: "area",
        value: (p) => p.prefix_cache_hit_ratio,
      },
    ],
    empty: "The engine does not say how many tokens it reused.",
  },
  {
    name: "slo",
    title: "SLO met",
    figure: (s) => [finePercent(s.slo?.met_ratio), boundsText(s)],
    format: finePercent,
    unit: "ratio",
    curves: [{ label: "met", colour: "--good", style: "area", value: (p) => p.slo?.met_ratio }],
    empty: "Set an objective, such as --slo ttft=500ms,tpot=50ms.",
  },
  {
    name: "running",
    title: "In the engine",
    isOfEngine: true,
    figure(_, periods) {
      const waiting = peak(known(periods, "waiting"));
      const also = waiting === null ? "" : ` · ${count(waiting)} waiting`;
      return [count(peak(known(periods, "running"))), `running at most${also}`];
    },
    format: count,
    unit: "count",
    curves: [
      bar("running", "--decode", (p) => p.running),
      bar("waiting", "--queue", (p) => p.waiting),
      { label: "slots", colour: "--text", style: "limit", value: (p) => slotsAt(p.end) },
    ],
  },
  {
    name: "kv",
    title: "KV cache",
    isOfEngine: true,
    figure: (_, periods) => [percent(peak(known(periods, "kv_usage"))), "in use at most"],
    format: percent,
    unit: "ratio",
    curves: [bar("in use", "--prefill", (p) => p.kv_usage)],
  },
  {
    name: "preemptions",
    title: "Preemptions",
    isOfEngine: true,
    figure: (_, periods) => preemptionsOf(periods),
    format: count,
    unit: "count",
    curves: [bar("preempted", "--bad", (p) => p.preemptions)],
  },
];

const NONE_SUCCEEDED = "No request succeeded.";
export const UNJUDGED = "No request has every figure that the SLO bounds.";

/** The flags of the range's engines, or of all where one is not known. @param {Wire.About} about @param {Wire.Report | undefined} report */
export function cachedTokensAdvice({ cached_tokens_flags }, report) {
  const kinds = report?.engines.map(({ kind }) => kind) ?? [];
  return Object.entries(cached_tokens_flags)
    .filter(([name]) => kinds.includes(name) || kinds.includes(null) || !kinds.length)
    .map(([name, flag]) => ` ${name} does with ${flag}.`)
    .join("");
}

/** A flag is named only where it would help. @param {Tile} tile @param {Wire.Summary} summary @param {string} cacheAdvice */
export function whyEmpty({ name, empty = "", isOfEngine }, summary, cacheAdvice) {
  if (isOfEngine) return "No such figure from the engine is kept for this range.";
  if (name === "slo") return summary.slo ? UNJUDGED : empty;
  if (!summary.success_count) return NONE_SUCCEEDED;
  return name === "cache" ? empty + cacheAdvice : empty;
}
