// Why the prefix cache missed, the costliest cause first. Each leads to its requests.

import { addressWith } from "./address.js";
import { byId, element, link, patchChildren, setText } from "./dom.js";
import { count, counted, duration } from "./format.js";
import { meter } from "./group_table.js";
import { CAUSES } from "./scope.js";

/** @import { Scope } from "./scope.js" */

/** @param {Wire.Cause} cause */
const costOf = ({ count: requests, missed_tokens, estimated_s, at }) =>
  [
    counted(requests, "request"),
    missed_tokens != null && `up to ${count(missed_tokens)} tokens`,
    estimated_s != null && `about ${duration(estimated_s)} of prefill`,
    at && `mostly at ${at}`,
  ]
    .filter(Boolean)
    .join(" · ");

/** @param {Scope} scope @param {Wire.Summary} summary */
function note({ about }, summary) {
  const hasCauses = Object.keys(summary.cache_misses).length > 0;
  if (hasCauses && summary.total_missed_tokens == null)
    return "By requests, since the engine does not say how many tokens it reused.";
  if (hasCauses) return "By the tokens that were computed again.";
  return about.live && !about.explain_cache
    ? "Prompts are not compared. --explain-cache turns that on."
    : "";
}

/** @param {Scope} scope @param {Wire.Summary} summary */
export function showCacheMisses(scope, summary) {
  const causes = Object.entries(summary.cache_misses);
  /** @param {Wire.Cause} cause */
  const size = (cause) =>
    summary.total_missed_tokens == null ? cause.count : (cause.missed_tokens ?? 0);
  const largest = Math.max(...causes.map(([, cause]) => size(cause)));
  const items = causes.map(([reason, cause]) =>
    element(
      "li",
      link(addressWith({ cache_miss_reason: reason }), "a.to-list", CAUSES[reason] ?? reason),
      meter(size(cause) / largest),
      element("p", costOf(cause)),
      element("p.muted", cause.advice),
    ),
  );
  patchChildren(byId("causes"), items);
  setText(byId("cache-note"), note(scope, summary));
  byId("cache").hidden = !note(scope, summary);
}
