// "Is all well?": the engine's state now, and then the server's report on the range.

import { addressOf, addressWith } from "./address.js";
import { isDisconnected, isFrozen } from "./connection.js";
import { byId, element, link, patchChildren, setText, syncList, withFlags } from "./dom.js";
import { clock, count, counted, duration, finePercent, shortId } from "./format.js";
import { failureOf } from "./refresher.js";
import { reportPart, shownReport } from "./report.js";
import { failures, UNJUDGED } from "./tiles.js";
import { causesToShow, showTroubles, toneOf } from "./troubles.js";

/** @import { Worst } from "./list.js" */
/** @import { Scope } from "./scope.js" */
/** @typedef {keyof typeof MARKS} Tone */
/** @typedef {{key: string, tone: Tone, text: string, action?: string, href?: string}} Remark */

const MARKS = { bad: "✕", warn: "!", plain: "·", good: "✓" };
/** @type {Record<Wire.EngineState, Tone>} */
const STATE_TONES = {
  starting: "warn",
  serving: "plain",
  silent: "warn",
  hung: "bad",
  down: "bad",
};

/** Whether what is shown is a report, and not the state of the engine or of tracecar. */
let isOfRange = false;

/** @param {Scope} scope @returns {Remark | undefined} */
function engineRemark({ engine, about, inFlight }) {
  if (!engine || isDisconnected()) return undefined;
  const name = [engine.kind ?? "The engine", engine.version].filter(Boolean).join(" ");
  const [is, has] = isFrozen() ? ["was", "had"] : ["is", "has"];
  const remark = /** @type {const} */ ({ key: "engine", tone: "plain" });
  if (engine.state === "serving") return { ...remark, text: `${name} ${is} serving.` };
  const length = duration(Math.max(about.now_s - engine.since_s, 0));
  const [oldest] = inFlight.toSorted((a, b) => a.start - b.start);
  return {
    ...remark,
    text: [
      `${name} ${has} been ${engine.state} since ${clock(engine.since_s)}, for ${length}.`,
      engine.state === "silent" && "That is far longer than usual, and nothing shows why.",
      oldest && `It ${has} ${counted(inFlight.length, "request")} in flight.`,
    ]
      .filter(Boolean)
      .join(" "),
    ...(oldest && { action: "Open the oldest", href: addressOf(oldest) }),
  };
}

/** @param {Wire.Summary} summary */
function sloText({ slo, slo_verdict }) {
  if (!slo) return "";
  if (slo.met_ratio == null) return UNJUDGED;
  return slo_verdict === "missed"
    ? `${finePercent(1 - slo.met_ratio)} missed the SLO.`
    : `${finePercent(slo.met_ratio)} met the SLO.`;
}

/** The title ignores a filter by cause, so this says that it does not. @param {Scope} scope @param {Wire.Summary} summary @returns {Remark} */
function tally({ address }, summary) {
  const { request_count, cancelled_count, slo_verdict } = summary;
  const failed = failures(summary) ? count(failures(summary)) : "none";
  const cancelled = cancelled_count ? `, and clients gave up on ${count(cancelled_count)}` : "";
  const requests = counted(request_count, "request") + (address.cause ? " with this cause" : "");
  return {
    key: "tally",
    tone: slo_verdict === "missed" ? "warn" : "plain",
    text: `Of ${requests}, ${failed} failed${cancelled}. ${sloText(summary)}`,
  };
}

/** @param {Scope} scope @returns {Remark} */
function absence({ isFiltered, preset, about }) {
  const remark = /** @type {const} */ ({ key: "absence", tone: "plain" });
  if (!about.requests)
    return { ...remark, text: "Figures and charts come when the first request ends." };
  const text = isFiltered
    ? "No request passes the filters."
    : `The last request was at ${clock(about.last_s ?? 0)}.`;
  if (preset === "all") return { ...remark, text };
  return {
    ...remark,
    text,
    action: "Look in all that is kept",
    href: addressWith({ last: "all", since: "", until: "" }),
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

/** @param {Tone} tone */
const mark = (tone) =>
  Object.assign(element(`span.sign.${tone}`, MARKS[tone]), { ariaHidden: "true" });

/** What holds now comes first, whatever the range. @param {Scope} scope @returns {[Tone, string] | undefined} */
function presentHeading({ engine }) {
  if (engine && isDisconnected()) return ["bad", "tracecar is not answering"];
  if (!engine || engine.state === "serving") return undefined;
  return [STATE_TONES[engine.state], `The engine ${isFrozen() ? "was" : "is"} ${engine.state}`];
}

/**
 * @param {Scope} scope @param {Wire.Report | undefined} report @param {Wire.Trouble[]} causes
 * @param {boolean} isIncomplete
 * @returns {[Tone, string]}
 */
function rangeHeading(scope, report, causes, isIncomplete) {
  const tone = causes.map(toneOf).includes("bad") ? "bad" : "warn";
  if (causes.length) return [tone, `${counted(causes.length, "thing")} to fix`];
  if (!report) return ["plain", failureOf(reportPart) ? "Not known" : "Looking…"];
  if (!report.requests) return ["plain", "No finished requests in this range"];
  if (report.verdict !== "ok") return ["plain", "Too little evidence to tell"];
  if (isIncomplete) return ["plain", "No trouble in what could be read"];
  const well = scope.reachesNow && !isFrozen() ? "All is well" : "All was well";
  return ["good", scope.isFiltered ? `${well} within these filters` : well];
}

/** @param {Wire.Report | undefined} report */
function showLimits(report) {
  const sentences = report?.cannot_tell ?? [];
  byId("cannot-tell").hidden = !sentences.length;
  setText(byId("cannot-tell-title"), `What this cannot tell (${sentences.length})`);
  patchChildren(
    byId("cannot-tell-list"),
    sentences.map((sentence) => element("li", withFlags(sentence))),
  );
}

/**
 * @param {Scope} scope @param {Wire.Summary | undefined} summary
 * @param {Worst | undefined} worst the top of the list, if that is ordered by a time
 */
export function showVerdict(scope, summary, worst) {
  const report = shownReport(scope);
  const present = presentHeading(scope);
  const causes = causesToShow(scope, report);
  // While a report is awaited the last one stays, faded, so that the page does not jump.
  if (isOfRange && !report && !failureOf(reportPart) && !present) return;
  isOfRange = Boolean(report) && !present;
  const gaps = [...scope.about.omitted, ...(report?.warnings ?? [])];
  const [tone, title] = present ?? rangeHeading(scope, report, causes, gaps.length > 0);
  const remarks = [
    engineRemark(scope),
    ...gaps.map(gap),
    summary && (summary.request_count ? tally(scope, summary) : absence(scope)),
    worst && firstInOrder(worst),
  ].filter((remark) => remark !== undefined);

  byId("verdict").dataset.tone = tone;
  byId("verdict").classList.toggle("of-now", present !== undefined);
  patchChildren(byId("verdict-title"), [mark(tone), element("span", title)]);
  syncList(
    byId("concerns"),
    remarks,
    () => element("li"),
    (item, { tone, text, action, href }) =>
      patchChildren(item, [mark(tone), element("p", text, " ", href && link(href, "a", action))]),
  );
  showLimits(report);
  showTroubles(scope, causes, (report?.engines.length ?? 0) > 1);
}
