// The figures of the range and their charts, from /api/summary and /api/series.

import { finished, meanInFlight, overlap, tokensPerSecond } from "./activity.js";
import { go, readAddress } from "./address.js";
import { get } from "./api.js";
import { createBrush } from "./brush.js";
import { byId, element, patchChildren, setText, titled, withFlags } from "./dom.js";
import { counted, duration } from "./format.js";
import { createChart } from "./plot.js";
import { failureOf } from "./refresher.js";
import { between, matchingInFlight } from "./scope.js";
import { TILES, whyEmpty } from "./tiles.js";
import { intervalText, lengthOf, periodFor } from "./time.js";

/** @import { Activity } from "./activity.js" */
/** @import { Interval } from "./bars.js" */
/** @import { Part } from "./refresher.js" */
/** @import { Scope } from "./scope.js" */
/** @import { Curve, Tile } from "./tiles.js" */
/** Open while a request that ran in it has not ended. @typedef {Wire.Period & Interval & {isOpen: boolean}} Period */

const MAX_PERIODS = 96;
const MIN_PERIODS = 30;
const REQUESTS_PER_PERIOD = 4;
const MAX_CARRIED_OVER = 10000;

/** @type {{key: string, summary: Wire.Summary} | undefined} */
let figures;
let charts = {
  key: "",
  every: 0,
  axis: { start: 0, end: 1 },
  periods: /** @type {Period[]} */ ([]),
};

/** @param {Tile} tile */
function createTile(tile) {
  const canvas = document.createElement("canvas");
  canvas.ariaHidden = "true";
  const [value, note, legend, empty] = [
    "b.value",
    "span.muted.clipped",
    "ul.legend",
    "p.nothing",
  ].map((tag) => element(tag));
  const plot = element("div.plot", canvas, element("div.brush"));
  const node = element(
    "div.tile",
    element("h3", tile.title),
    element("p.figure", value, note),
    element("div.chart", plot, empty),
    legend,
  );
  node.id = `tile-${tile.name}`;
  empty.hidden = true;
  byId("tiles").append(node);
  return { tile, value, note, legend, empty, draw: createChart(canvas, tile.unit) };
}

const views = TILES.map(createTile);
const setBrushAxis = createBrush(byId("tiles"), showReadings, (interval) =>
  go({ ...between(interval), order: readAddress().order || "slowest" }),
);

/** A zero in a period with no requests does not count as a value. @param {Tile} tile */
const curvesWithValues = ({ curves, name }) =>
  curves.filter(({ value }) =>
    charts.periods.some(
      (period) => value(period) != null && (period.request_count || name === "load"),
    ),
  );

/** @param {Tile} tile @param {Curve} curve @param {Period | undefined} period */
function legendEntry(tile, curve, period) {
  const key = element(`span.key.key-${curve.style}`);
  key.style.color = `var(${curve.colour})`;
  const reading = period && (curve.text?.(period) ?? tile.format(curve.value(period)));
  const isLowerBound = curve.grows && period?.isOpen && curve.value(period) != null;
  return element("li", key, curve.label, reading && element("b", isLowerBound && "≥ ", reading));
}

/** @param {number | undefined} index @param {Interval | undefined} marked */
function showReadings(index, marked) {
  const period = index === undefined ? undefined : charts.periods[index];
  for (const { tile, legend } of views)
    patchChildren(
      legend,
      curvesWithValues(tile).map((curve) => legendEntry(tile, curve, period)),
    );
  const arrived = charts.periods
    .filter(({ start }) => marked && start >= marked.start && start < marked.end)
    .reduce((sum, { request_count }) => sum + request_count, 0);
  setText(byId("period"), marked ? `${intervalText(marked)}: ${counted(arrived, "request")}` : "");
  byId("period").dataset.every = charts.every
    ? `Each point is ${duration(charts.every).replace(/(\.0+| 0 \w+)(?= s$|$)/, "")}.`
    : "";
}

export function drawCharts() {
  if (!charts.key) return;
  for (const { tile, draw, empty } of views) {
    const curves = curvesWithValues(tile).map((curve) => ({
      curve,
      points: charts.periods.map((period) => ({
        x: (period.start + period.end) / 2,
        y: curve.value(period) ?? null,
        isLowerBound: curve.grows && period.isOpen,
      })),
    }));
    empty.hidden = curves.length > 0;
    draw(charts.axis, curves);
  }
  setBrushAxis(charts.axis, charts.periods);
}

/**
 * The series of `range`. It leaves out what arrived earlier or has not ended, which is added.
 * @param {Interval} range @param {number} every @param {Scope["filters"]} filters @param {Activity[]} inFlight
 * @returns {Promise<Period[]>}
 */
export async function loadPeriods(range, every, filters, inFlight) {
  const [since, until] = [
    Math.floor(range.start * 1000) / 1000,
    Math.ceil(range.end * 1000) / 1000,
  ];
  /** @type {[Wire.Series, {requests: Wire.Finished[]}]} */
  const [{ series }, earlier] = await Promise.all([
    get("series", { ...filters, since, until, every: `${every * 1000}ms` }),
    get("requests", { ...filters, ended_since: since, until: since, limit: MAX_CARRIED_OVER }),
  ]);
  const others = [...earlier.requests.map(finished), ...inFlight];
  return series.map((each) => {
    const interval = {
      start: Math.max(each.start_s, since),
      end: Math.min(each.start_s + every, until),
    };
    const mean_in_flight = (each.period.mean_in_flight ?? 0) + meanInFlight(others, interval);
    const own = each.period.generated_tokens_per_s;
    const generated_tokens_per_s = own === null ? null : own + tokensPerSecond(others, interval);
    const isOpen = inFlight.some((request) => overlap(request, interval) > 0);
    return { ...each, ...interval, isOpen, period: { mean_in_flight, generated_tokens_per_s } };
  });
}

/** @type {Part} */
export const figuresPart = {
  root: byId("figures"),
  dependents: [byId("verdict"), byId("cache")],
  question: ({ key }) => [key],
  async load({ key, query }) {
    const summary = await get("summary", query);
    return () => {
      figures = { key, summary };
      for (const { tile, value, note, empty } of views) {
        const [figure, remark] = tile.figure(summary);
        patchChildren(value, [figure]);
        patchChildren(titled(remark, note), [remark]);
        patchChildren(empty, withFlags(whyEmpty(tile, summary)));
      }
    };
  },
};

/** Thin traffic in many periods would be scattered dots. @param {Wire.Summary | undefined} summary */
const periodCount = (summary) =>
  Math.min(Math.max((summary?.request_count ?? 0) / REQUESTS_PER_PERIOD, MIN_PERIODS), MAX_PERIODS);

/** @type {Part} */
export const seriesPart = {
  root: byId("charts"),
  question: ({ key }) => [key],
  async load(scope) {
    const { key, known: axis } = scope;
    const every = periodFor(axis, periodCount(shownFigures(scope).summary));
    const periods =
      lengthOf(axis) > 0
        ? await loadPeriods(axis, every, scope.filters, matchingInFlight(scope))
        : [];
    return () => {
      charts = { key, every, axis, periods };
      drawCharts();
    };
  },
};

/** What has been answered about this scope so far. @param {Scope} scope */
export const shownFigures = ({ key }) => ({
  summary: figures?.key === key ? figures.summary : undefined,
  series: charts.key === key ? charts.periods : undefined,
  hasFailed: Boolean(failureOf(figuresPart) || failureOf(seriesPart)),
});
