// One chart over time, drawn by Chart.js. The pointer and the keyboard are in brush.js.

import { clockTicks } from "./time.js";

/** @import { Interval } from "./bars.js" */
/** @import { Curve, Tile } from "./tiles.js" */
/** @typedef {{x: number, y: number | null, isLowerBound?: boolean, span?: number[]}} Point */

// Every chart has the same margins, which `.plot .brush` repeats, so that their clocks line up.
const LEFT_PX = 48;
const RIGHT_PX = 6;
// A label that is centred nearer than this to the end would be cut off.
const LAST_LABEL_PX = 20;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {Record<Tile["unit"], (value: number) => string>} */
const AXIS_LABELS = {
  time(value) {
    if (!value || value >= 1) return `${compact.format(value)} s`;
    return value < 0.001
      ? `${compact.format(value * 1e6)} µs`
      : `${compact.format(value * 1000)} ms`;
  },
  ratio: (value) => `${value * 100}%`,
  count: compact.format,
  rate: compact.format,
};

/** A canvas cannot read custom properties, nor light-dark(). @param {HTMLElement} canvas @param {string} name */
function resolve(canvas, name) {
  canvas.style.color = `var(${name})`;
  return getComputedStyle(canvas).color;
}

/** @param {Curve} curve @param {Point[]} data @param {string} colour @returns {import("chart.js").ChartDataset<"line" | "bar", Point[]>} */
function dataset({ style }, data, colour) {
  const common = { data, borderColor: colour, backgroundColor: colour };
  if (style === "bar") {
    return {
      ...common,
      type: "bar",
      parsing: { yAxisKey: "span" },
      order: 1,
      categoryPercentage: 1,
      barPercentage: 1,
    };
  }
  /** A value between two gaps has no line to show it. @param {{dataIndex: number}} point */
  const pointRadius = ({ dataIndex: i }) =>
    data[i - 1]?.y == null && data[i + 1]?.y == null ? 1.8 : 0;
  const isDashed = style === "dashed" || style === "limit";
  return {
    ...common,
    type: "line",
    pointRadius,
    clip: 3,
    pointBackgroundColor: style === "dashed" ? "transparent" : colour,
    stepped: style === "limit" && "middle",
    borderWidth: isDashed ? 1.2 : 1.6,
    borderDash: isDashed ? [3, 2] : [],
    segment: {
      borderDash: ({ p1DataIndex }) => (data[p1DataIndex]?.isLowerBound ? [2, 3] : undefined),
    },
    borderJoinStyle: "round",
    fill: style === "area",
    backgroundColor: colour.replace(")", ", 0.14)"),
  };
}

/**
 * Sets each bar on those before it. Chart.js can do that, but then it remembers every x that it
 * has been given, and so grows for as long as the page is open.
 * @param {{curve: Curve, points: Point[]}[]} curves
 */
function stackBars(curves) {
  /** @type {number[]} */
  const tops = [];
  for (const { points } of curves.filter(({ curve }) => curve.style === "bar"))
    for (const [i, point] of points.entries()) {
      const base = tops[i] ?? 0;
      tops[i] = base + (point.y ?? 0);
      if (point.y) point.span = [base, tops[i]];
    }
}

/**
 * Returns the function that draws the chart.
 * @param {HTMLCanvasElement} canvas @param {Tile["unit"]} unit
 */
export function createChart(canvas, unit) {
  /** @type {import("chart.js").Chart<"line" | "bar", Point[]> | undefined} */
  let chart;
  /** @param {Interval} range @param {{curve: Curve, points: Point[]}[]} curves */
  return (range, curves) => {
    const ticks = { color: resolve(canvas, "--muted"), font: { size: 10.5, family: "system-ui" } };
    const grid = { color: resolve(canvas, "--line"), drawBorder: false, tickLength: 3 };
    /** @type {ReturnType<typeof clockTicks>} */
    let times = [];
    stackBars(curves);
    const datasets = curves.map(({ curve, points }) =>
      dataset(curve, points, resolve(canvas, curve.colour)),
    );
    /** @type {import("chart.js").ChartOptions<"line" | "bar">} */
    const options = {
      animation: false,
      maintainAspectRatio: false,
      events: [],
      layout: { autoPadding: false, padding: { top: 6, right: RIGHT_PX } },
      plugins: { legend: { display: false }, tooltip: { enabled: false } },
      scales: {
        x: {
          type: "linear",
          min: range.start,
          max: range.end,
          offset: false,
          stacked: true,
          grid: { ...grid, offset: false, drawOnChartArea: false },
          ticks: { ...ticks, autoSkip: false, maxRotation: 0, callback: (_, i) => times[i].label },
          afterBuildTicks(axis) {
            const width = axis.chart.width - LEFT_PX - RIGHT_PX;
            const lastThatFits = range.end - ((range.end - range.start) * LAST_LABEL_PX) / width;
            times = clockTicks({ start: range.start, end: lastThatFits }, width - LAST_LABEL_PX);
            axis.ticks = times.map(({ value }) => ({ value }));
          },
          afterFit: (axis) => Object.assign(axis, { paddingLeft: 0, paddingRight: 0, height: 20 }),
        },
        y: {
          min: 0,
          max: unit === "ratio" ? 1 : undefined,
          grid,
          ticks: {
            ...ticks,
            maxTicksLimit: 4,
            precision: unit === "count" ? 0 : undefined,
            callback: (value) => AXIS_LABELS[unit](+value),
          },
          afterFit: (axis) => Object.assign(axis, { width: LEFT_PX }),
        },
      },
    };
    if (chart) Object.assign(chart, { data: { datasets }, options }).update();
    else chart = new Chart(canvas, { type: "line", data: { datasets }, options });
  };
}
