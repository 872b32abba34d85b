// A table with a row for each group of requests, as the breakdown and the concurrency have.

import { element, patchChildren } from "./dom.js";
import { count, duration, finePercent, p99, percent } from "./format.js";
import { failures } from "./tiles.js";

/** @import { Child } from "./dom.js" */

/** @type {Record<string, (group: Wire.Group) => string>} */
const COLUMNS = {
  Requests: (g) => count(g.request_count),
  Errors: (g) => count(failures(g)),
  "TTFT p50": (g) => duration(g.ttft_stats_s?.p50),
  "TTFT p99": (g) => p99(g.ttft_stats_s),
  "TPOT p50": (g) => duration(g.tpot_stats_s?.p50),
  "Latency p50": (g) => duration(g.latency_stats_s?.p50),
  "Latency p99": (g) => p99(g.latency_stats_s),
  "Output tokens": (g) => count(g.total_output_tokens),
  "Cache hits": (g) => percent(g.prefix_cache_hit_ratio),
  "SLO met": (g) => finePercent(g.slo?.met_ratio),
};

/** @param {number} share */
export function meter(share) {
  const fill = element("span");
  fill.style.width = `${(share * 100 || 0).toFixed(1)}%`;
  return element("span.meter", fill);
}

/**
 * @param {HTMLElement} table @param {Wire.Group[]} groups
 * @param {object} layout
 * @param {string} layout.heading
 * @param {(group: Wire.Group) => Child[]} layout.name
 * @param {(group: Wire.Group) => number} layout.size of the bar before the first column
 * @param {string[]} [layout.columns]
 */
export function showGroups(table, groups, { heading, name, size, columns = Object.keys(COLUMNS) }) {
  const shown = columns.filter((column) => column !== "SLO met" || groups.some(({ slo }) => slo));
  const largest = Math.max(...groups.map(size));
  /** @param {Wire.Group} group */
  const row = (group) =>
    element(
      "tr",
      element("td", name(group)),
      element("td.size", meter(size(group) / largest)),
      shown.map((column) => element("td.measure", COLUMNS[column](group))),
    );
  patchChildren(table, [
    element(
      "thead",
      element(
        "tr",
        element("th", heading),
        element("td"),
        shown.map((column) => element("th.measure", column)),
      ),
    ),
    element("tbody", groups.map(row)),
  ]);
  table.hidden = !groups.length;
}
