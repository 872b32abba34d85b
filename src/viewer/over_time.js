// The figures of the range and their charts, from /api/summary and /api/series.

import { finished, meanInFlight, overlap, tokensPerSecond } from "./activity.js";
import { go, readAddress } from "./address.js";
import { get } from "./api.js";
import { createBrush } from "./brush.js";
import { byId, element, patchChildren, setText, titled, withFlags } from "./dom.js";
import { counted, DASH, duration } from "./format.js";
import { createChart } from "./plot.js";
import { letReportGoFirst } from "./report.js";
import { between, matchingInFlight } from "./scope.js";
import { cachedTokensAdvice, TILES, whyEmpty } from "./tiles.js";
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
const MAX_COLUMNS = 5;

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
  const [value, note, legend] = ["b.value", "span.muted.clipped", "ul.legend"].map((tag) =>
    element(tag),
  );
  const plot = element("div.plot", canvas, element("div.event-marks"), element("div.brush"));
  const node = element(
    "div.tile",
    element("h3", tile.title),
    element("p.figure", value, note),
    plot,
    legend,
  );
  node.id = `tile-${tile.name}`;
  node.hidden = true;
  byId("tiles").append(node);
  return { tile, node, value, note, legend, draw: createChart(canvas, tile.unit) };
}

const views = TILES.map(createTile);
const setBrushAxis = createBrush(byId("tiles"), showReadings, (interval) =>
  go({ ...between(interval), order: readAddress().order || "slowest" }),
);

/** A zero in a period with no requests does not count as a value. @param {Tile} tile */
const curvesWithValues = ({ curves, name, isOfEngine }) =>
  curves.filter(({ value }) =>
    charts.periods.some(
      (period) => value(period) != null && (period.request_count || name === "load" || isOfEngine),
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
  for (const { tile, draw } of views.filter(({ node }) => !node.hidden)) {
    const curves = curvesWithValues(tile).map((curve) => ({
      curve,
      points: charts.periods.map((period) => ({
        x: (period.start + period.end) / 2,
        y: curve.value(period) ?? null,
        isLowerBound: curve.grows && period.isOpen,
      })),
    }));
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
  dependents: [byId("cache")],
  question: ({ key }) => [key],
  async load(scope) {
    const { key, query } = scope;
    await letReportGoFirst(scope);
    const summary = await get("summary", query);
    return () => {
      figures = { key, summary };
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
    const every = periodFor(axis, periodCount(shownSummary(scope)));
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

/** Undefined until this scope has its answer. @param {Scope} scope */
export const shownSummary = ({ key }) => (figures?.key === key ? figures.summary : undefined);

export const chartAxis = () => charts.axis;

/** Gives each tile its figure, and lists those that have none instead. @param {Scope} scope @param {Wire.Report | undefined} report */
export function showTiles(scope, report) {
  const advice = cachedTokensAdvice(scope.about, report);
  patchChildren(byId("cached-tokens-advice"), withFlags(advice));
  const summary = shownSummary(scope);
  if (!summary) return;
  /** @type {Map<string, string[]>} */
  const titlesByReason = new Map();
  let hasNew = false;
  for (const { tile, node, value, note } of views) {
    const [figure, remark] = tile.figure(summary, charts.periods);
    patchChildren(value, [figure]);
    patchChildren(titled(remark, note), [remark]);
    const isShown = figure !== DASH && figure !== "";
    hasNew ||= isShown && Boolean(node.hidden);
    node.hidden = !isShown;
    if (figure !== DASH) continue;
    const reason = whyEmpty(tile, summary, advice);
    titlesByReason.set(reason, [...(titlesByReason.get(reason) ?? []), tile.title]);
  }
  const shown = views.filter(({ node }) => !node.hidden).length;
  const columns = Math.ceil(shown / Math.ceil(shown / MAX_COLUMNS));
  byId("tiles").style.setProperty("--columns", String(columns));
  if (hasNew) drawCharts();

  byId("not-charted").hidden = !titlesByReason.size;
  patchChildren(
    byId("not-charted-list"),
    [...titlesByReason].map(([reason, titles]) =>
      element("li", element("b", `${titles.join(", ")}: `), withFlags(reason)),
    ),
  );
}
