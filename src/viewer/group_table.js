// A table with a row for each group of requests, as the breakdown and the concurrency have.

import { element, patchChildren } from "./dom.js";
import { count, duration, finePercent, p99, percent } from "./format.js";

/** @import { Child } from "./dom.js" */

/**
 * `order` is the API's name for sorting by the column, which puts the worst first.
 * @type {Record<string, {order: string, show: (group: Wire.Group) => string, isAscending?: boolean}>}
 */
const COLUMNS = {
  Requests: { order: "requests", show: (g) => count(g.request_count) },
  Errors: { order: "errors", show: (g) => count(g.error_count - g.cancelled_count) },
  "TTFT p50": { order: "ttft_p50", show: (g) => duration(g.ttft_stats_s?.p50) },
  "TTFT p99": { order: "ttft_p99", show: (g) => p99(g.ttft_stats_s) },
  "TPOT p50": { order: "tpot_p50", show: (g) => duration(g.tpot_stats_s?.p50) },
  "Latency p50": { order: "latency_p50", show: (g) => duration(g.latency_stats_s?.p50) },
  "Latency p99": { order: "latency_p99", show: (g) => p99(g.latency_stats_s) },
  "Output tokens": { order: "output_tokens", show: (g) => count(g.total_output_tokens) },
  "Cache hits": {
    order: "cache_hits",
    show: (g) => percent(g.prefix_cache_hit_ratio),
    isAscending: true,
  },
  "SLO met": { order: "slo_met", show: (g) => finePercent(g.slo?.met_ratio), isAscending: true },
};

export const GROUP_ORDERS = Object.values(COLUMNS).map(({ order }) => order);

/** @param {string} column @param {string | undefined} sortedBy */
function headingOf(column, sortedBy) {
  if (!sortedBy) return element("th.measure", column);
  const { order, isAscending } = COLUMNS[column];
  const heading = element("th.measure", Object.assign(element("button", column), { value: order }));
  if (order === sortedBy) heading.ariaSort = isAscending ? "ascending" : "descending";
  return heading;
}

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
 * @param {string} [layout.sortedBy] makes each heading a button, whose value is its order
 */
export function showGroups(
  table,
  groups,
  { heading, name, size, columns = Object.keys(COLUMNS), sortedBy },
) {
  const shown = columns.filter((column) => column !== "SLO met" || groups.some(({ slo }) => slo));
  const largest = Math.max(...groups.map(size));
  /** @param {Wire.Group} group */
  const row = (group) =>
    element(
      "tr",
      element("td", name(group)),
      element("td.size", meter(size(group) / largest)),
      shown.map((column) => element("td.measure", COLUMNS[column].show(group))),
    );
  patchChildren(table, [
    element(
      "thead",
      element(
        "tr",
        element("th", heading),
        element("td.size"),
        shown.map((column) => headingOf(column, sortedBy)),
      ),
    ),
    element("tbody", groups.map(row)),
  ]);
  table.hidden = !groups.length;
}
