// Latency against the number in flight at arrival: how much load the engine takes well.

import { get } from "./api.js";
import { byId, element, setText } from "./dom.js";
import { showGroups } from "./group_table.js";

/** @import { Part } from "./refresher.js" */

/** @param {Wire.Group[]} bands */
function finding(bands) {
  if (!bands.length) return "These records do not hold their concurrency. New ones do.";
  if (bands.length === 1)
    return `Every request arrived with ${bands[0].name} in flight, so there is nothing to compare yet.`;
  const knee = bands.find((band) => band.latency_turns_up);
  const highest = bands.find((band) => band.highest_meeting_slo);
  return [
    "By how many were in flight on arrival.",
    knee && `Latency turns up at ${knee.name}.`,
    highest?.slo_limit_reached && `The SLO holds up to ${highest.name}.`,
    highest?.slo_limit_reached === false && "The load did not reach the limit for the SLO.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** @type {Part} */
export const concurrencyPart = {
  root: byId("concurrency"),
  question: ({ key }) => [key],
  async load({ query }) {
    /** @type {Wire.Groups} */
    const { groups } = await get("summary", { ...query, by: "concurrency" });
    const bands = groups.filter(({ name }) => name !== null);
    return () => {
      setText(byId("concurrency-note"), finding(bands));
      showGroups(byId("bands"), bands, {
        heading: "In flight",
        name: (band) => [band.name, band.latency_turns_up && element("b.aside.warn", "↗ turns up")],
        size: (band) => band.latency_stats_s?.p50 ?? 0,
        columns: ["Latency p50", "Latency p99", "TTFT p50", "Requests", "SLO met"],
      });
    };
  },
};
