// "Is all well?": what stands out in the range, each with a link to its requests.

import { silentSeconds } from "./activity.js";
import { addressOf, addressWith } from "./address.js";
import { isFrozen } from "./connection.js";
import { byId, element, link, patchChildren, syncList } from "./dom.js";
import { clock, count, counted, duration, finePercent, p99, percent, shortId } from "./format.js";
import { between, CAUSES, matchingInFlight } from "./scope.js";
import { failures, UNJUDGED } from "./tiles.js";

/** @import { Worst } from "./list.js" */
/** @import { Period, shownFigures } from "./over_time.js" */
/** @import { Scope } from "./scope.js" */
/** @typedef {ReturnType<typeof shownFigures>} Figures */
/** @typedef {{key: string, tone: "bad" | "warn" | "plain", text: string, action?: string, href?: string}} Remark */

// docs/reference/viewer.md states these.
const ALARMING_FAILURES = 0.01;
const MANY_CANCELLED = 0.25;
const MIN_OUTAGE_ERRORS = 5;
const COSTLY_MISSES = 0.1;
const LONG_WAIT_S = 30;
const SPIKE_FACTOR = 4;
const MIN_PERIODS = 5;
const SPIKES = /** @type {const} */ ([
  { label: "TTFT", key: "ttft_stats_s", order: "ttft_s", minRise: 0.5 },
  { label: "TPOT", key: "tpot_stats_s", order: "tpot_s", minRise: 0.05 },
  { label: "Latency", key: "latency_stats_s", order: "slowest", minRise: 2 },
]);
const SHOW_THEM = "Show them";
const TONES = ["bad", "warn", "plain"];
const MARKS = { bad: "✕", warn: "!", plain: "·", good: "✓" };

/**
 * The period with the highest score, and the stretch around it where the score passes `bar`.
 * @param {Period[]} series @param {(period: Period) => number} score @param {number} bar
 */
function peakOf(series, score, bar) {
  const scores = series.map(score);
  const at = scores.indexOf(Math.max(...scores));
  if (!(scores[at] > bar)) return undefined;
  let [from, to] = [at, at];
  while (scores[from - 1] > bar) from--;
  while (scores[to + 1] > bar) to++;
  return {
    period: series[at],
    stretch: between({ start: series[from].start, end: series[to].end }),
  };
}

/** @param {Scope} scope @returns {Remark | undefined} */
function silentStreams(scope) {
  const silent = matchingInFlight(scope)
    .filter(silentSeconds)
    .sort((a, b) => silentSeconds(b) - silentSeconds(a));
  if (!silent.length || !scope.reachesNow) return undefined;
  const who =
    silent.length > 1
      ? `${count(silent.length)} streams have been silent for up to`
      : "A stream has been silent for";
  return {
    key: "silence",
    tone: "bad",
    text: `${who} ${duration(silentSeconds(silent[0]))}.`,
    action: "Open it",
    href: addressOf(silent[0]),
  };
}

/** An engine that hangs before its first token leaves no other sign. @param {Scope} scope @param {Wire.Summary | undefined} summary @returns {Remark | undefined} */
function longWaits(scope, summary) {
  const longest = Math.max(LONG_WAIT_S, 2 * (summary?.latency_stats_s?.p99 ?? 0));
  const waiting = matchingInFlight(scope)
    .filter(({ attempt }) => attempt.age_s > longest && attempt.phase !== "decode")
    .sort((a, b) => a.start - b.start);
  if (!waiting.length || !scope.reachesNow) return undefined;
  return {
    key: "wait",
    tone: "warn",
    text: `No output yet for ${counted(waiting.length, "request")}, after up to ${duration(waiting[0].attempt.age_s)}.`,
    action: "Open the oldest",
    href: addressOf(waiting[0]),
  };
}

/** @param {Scope} scope @param {Wire.Summary} summary @returns {Remark | undefined} */
function failedRequests({ address }, summary) {
  const failed = failures(summary);
  if (!failed) return undefined;
  return {
    key: "failures",
    tone: failed >= summary.request_count * ALARMING_FAILURES ? "bad" : "plain",
    text: `${count(failed)} of ${counted(summary.request_count, "request")} failed.`,
    ...(!address.outcome && { action: SHOW_THEM, href: addressWith({ outcome: "error" }) }),
  };
}

/** To clients with a timeout, a stuck engine shows in no other way. @param {Scope} scope @param {Wire.Summary} summary @returns {Remark | undefined} */
function cancellations({ address }, { cancelled_count, request_count }) {
  if (!cancelled_count || cancelled_count < request_count * MANY_CANCELLED) return undefined;
  return {
    key: "cancellations",
    tone: "warn",
    text: `Clients gave up on ${count(cancelled_count)} of ${counted(request_count, "request")}.`,
    ...(!address.outcome && { action: SHOW_THEM, href: addressWith({ outcome: "cancelled" }) }),
  };
}

/** Finds a short outage, which the totals of a long range would hide. @param {Scope} scope @param {Wire.Summary} summary @param {Period[]} series @returns {Remark | undefined} */
function outage(scope, summary, series) {
  if (summary.error_count > summary.success_count) return undefined;
  const running = matchingInFlight(scope);
  // Those that go wrong end soonest, so the latest period is judged with those still running.
  /** @param {Period} period */
  const arrivals = ({ request_count, start, end }) =>
    request_count + running.filter((each) => each.start >= start && each.start < end).length;
  /** @param {Period} period */
  const score = (period) => (2 * period.error_count > arrivals(period) ? period.error_count : 0);
  const peak = peakOf(series, score, MIN_OUTAGE_ERRORS - 1);
  if (!peak) return undefined;
  const { period, stretch } = peak;
  return {
    key: "outage",
    tone: "warn",
    text: `At ${clock(period.start)}, ${count(period.error_count)} of ${count(arrivals(period))} requests failed or were cancelled.`,
    action: "Go there",
    href: addressWith(stretch),
  };
}

/** @param {Wire.Summary} summary @param {Period[]} series @returns {Remark | undefined} */
function missedSlo({ slo, slo_verdict }, series) {
  if (slo?.met_ratio == null || slo_verdict !== "missed") return undefined;
  const misses = series.map((period) => period.slo?.missed ?? 0);
  const worst = peakOf(series, (period) => period.slo?.missed ?? 0, Math.max(...misses) / 2);
  return {
    key: "slo",
    tone: "bad",
    text: `${finePercent(1 - slo.met_ratio)} missed the SLO.`,
    ...(worst && {
      action: `Most at ${clock(worst.period.start)}`,
      href: addressWith({ ...worst.stretch, order: "slowest" }),
    }),
  };
}

/** @param {Period[]} series @returns {Remark | undefined} */
function spike(series) {
  for (const { label, key, order, minRise } of SPIKES) {
    const values = series.flatMap((period) => period[key]?.p99 ?? []).sort((a, b) => a - b);
    if (values.length < MIN_PERIODS) continue;
    const usual = values[values.length >> 1];
    // What keeps within the user's own objective is no alarm.
    /** @param {Period} period */
    const score = (period) => (period.slo?.missed === 0 ? 0 : (period[key]?.p99 ?? 0));
    const peak = peakOf(series, score, Math.max(usual * SPIKE_FACTOR, usual + minRise));
    if (!peak) continue;
    return {
      key: "spike",
      tone: "warn",
      text: `${label} p99 rose to ${p99(peak.period[key])} at ${clock(peak.period.start)}, from a usual ${duration(usual)}.`,
      action: "Look there",
      href: addressWith({ ...peak.stretch, order }),
    };
  }
  return undefined;
}

/** @param {Scope} scope @param {Wire.Summary} summary @returns {Remark | undefined} */
function costlyMisses({ address }, summary) {
  const [reason, cause] = Object.entries(summary.cache_misses)[0] ?? [];
  const share = (cause?.missed_tokens ?? 0) / (summary.total_input_tokens || Infinity);
  if (!reason || share < COSTLY_MISSES || address.cache_miss_reason) return undefined;
  return {
    key: "cache",
    tone: "warn",
    text: `${CAUSES[reason] ?? reason}: up to ${percent(share)} of prompt tokens were computed again.`,
    action: SHOW_THEM,
    href: addressWith({ cache_miss_reason: reason }),
  };
}

/** Such as that the disk could not be read. @param {string} text @returns {Remark} */
const gap = (text) => ({ key: text, tone: "warn", text: `Incomplete: ${text}.` });

/** @param {Worst} worst @returns {Remark} */
const firstInOrder = ({ request, label, value }) => ({
  key: "worst",
  tone: "plain",
  text: `The longest ${label} was ${value}, in ${shortId(request.id)}.`,
  action: "See why",
  href: addressOf(request),
});

/** @param {Wire.Summary} summary @returns {Remark} */
function reassurance(summary) {
  const { slo, request_count } = summary;
  const failed = failures(summary) ? "" : `${counted(request_count, "request")}, and none failed. `;
  let speed = "With --slo, their speed is judged too.";
  if (slo) speed = slo.met_ratio == null ? UNJUDGED : `${finePercent(slo.met_ratio)} met the SLO.`;
  return { key: "reassurance", tone: "plain", text: failed + speed };
}

/** @param {Scope} scope @returns {Remark} */
function absence({ isFiltered, preset, about }) {
  if (!about.requests)
    return {
      key: "absence",
      tone: "plain",
      text: "Figures and charts come when the first one ends.",
    };
  const text = isFiltered
    ? "None passes the filters."
    : `The last was at ${clock(about.last_s ?? 0)}.`;
  if (preset === "all") return { key: "absence", tone: "plain", text };
  return {
    key: "absence",
    tone: "plain",
    text,
    action: "Look in all that is kept",
    href: addressWith({ last: "all", since: "", until: "" }),
  };
}

/** @param {keyof typeof MARKS} tone */
const mark = (tone) =>
  Object.assign(element(`span.sign.${tone}`, MARKS[tone]), { ariaHidden: "true" });

/** @param {Scope} scope @param {Wire.Summary} summary @param {Period[]} series */
const remarksOnEnded = (scope, summary, series) => [
  ...(summary.warnings ?? []).map(gap),
  failedRequests(scope, summary),
  cancellations(scope, summary),
  outage(scope, summary, series),
  missedSlo(summary, series),
  spike(series),
  costlyMisses(scope, summary),
];

/** @param {Scope} scope @param {Figures} figures @param {Remark[]} concerns @returns {[keyof typeof MARKS, string]} */
function heading(scope, { summary, series, hasFailed }, concerns) {
  if (concerns.length) return [concerns[0].tone, `${counted(concerns.length, "thing")} to look at`];
  if (hasFailed || !summary) return ["plain", "Not known"];
  if (!summary.request_count) return ["plain", "No finished requests in this range"];
  if (!series) return ["plain", "Looking…"];
  const well = scope.reachesNow && !isFrozen() ? "All is well" : "All was well";
  return ["good", scope.isFiltered ? `${well} within these filters` : well];
}

/**
 * @param {Scope} scope @param {Figures} figures
 * @param {Worst | undefined} worst the top of the list, if that is ordered by a time
 */
export function showVerdict(scope, figures, worst) {
  const { summary, series = [] } = figures;
  const remarks = [
    silentStreams(scope),
    longWaits(scope, summary),
    ...(summary ? remarksOnEnded(scope, summary, series) : []),
  ]
    .filter((remark) => remark !== undefined)
    .sort((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone));
  const concerns = remarks.filter(({ tone }) => tone !== "plain");
  const [tone, title] = heading(scope, figures, concerns);
  if (summary?.request_count === 0) remarks.push(absence(scope));
  else if (summary && !concerns.length) remarks.push(reassurance(summary));
  if (worst) remarks.push(firstInOrder(worst));

  byId("verdict").dataset.tone = tone;
  patchChildren(byId("verdict-title"), [mark(tone), element("span", title)]);
  syncList(
    byId("concerns"),
    remarks,
    () => element("li"),
    (item, { tone, text, action, href }) =>
      patchChildren(item, [
        mark(tone),
        element(
          "p",
          text,
          " ",
          href && link(href, action === SHOW_THEM ? "a.to-list" : "a", action),
        ),
      ]),
  );
}
