// The server's findings about one request, with each request that they name as a link.

import { addressOf, addressWith } from "./address.js";
import { withPhaseColour } from "./bars.js";
import { causeCard } from "./cause_card.js";
import { element, link, titled, withFlags } from "./dom.js";
import { count, duration } from "./format.js";

/**
 * @typedef {{request_id: string, name: string, trace_id: string | null, span_id: string | null}} Culprit
 * @typedef {{start: number, end: number, seconds: number}} Stall
 */

/**
 * @typedef {object} Finding
 * @property {string} kind
 * @property {number | null} seconds
 * @property {string | null} source
 * @property {string} text
 * @property {string | null} advice
 * @property {string | null} cause
 * @property {boolean} inferred
 * @property {Wire.Cure | null} cure
 * @property {Culprit[]} culprits
 * @property {{start_s: number, end_s: number}[]} intervals
 */

/** @typedef {{headline: string, trace_timestamp_s: number, latency_s: number, findings: Finding[]}} Explanation */

export const SOURCES = new Map([
  ["engine", "The engine reported this time."],
  ["wire", "tracecar saw both ends of this time."],
  ["derived", "This time is worked out from others, not measured."],
]);

/** The longest first. @param {Explanation | null | undefined} explanation @returns {Stall[]} */
export function stallsOf(explanation) {
  const arrival = explanation?.trace_timestamp_s ?? 0;
  return (explanation?.findings ?? [])
    .filter(({ kind }) => kind === "stall")
    .flatMap(({ intervals }) => intervals)
    .map((at) => ({
      start: arrival + at.start_s,
      end: arrival + at.end_s,
      seconds: at.end_s - at.start_s,
    }))
    .sort((a, b) => b.seconds - a.seconds);
}

/** What the decode's span includes and the finding about it does not, or "".
 * @param {Explanation | null | undefined} explanation @param {number | null | undefined} wholeSeconds */
export function decodeNote(explanation, wholeSeconds) {
  const findings = explanation?.findings ?? [];
  const has = (/** @type {string} */ wanted) => findings.some(({ kind }) => kind === wanted);
  const seconds = findings.find(({ kind }) => kind === "decode")?.seconds ?? 0;
  const leftOut = [has("stall") && "stalls", has("client") && "the slow client"].filter(Boolean);
  if (!leftOut.length || !has("decode") || duration(seconds) === duration(wholeSeconds)) return "";
  return `${duration(seconds)} without ${leftOut.join(" and ")}`;
}

/** One whose ids are not known is searched for. @param {Culprit} culprit */
function culpritLink({ request_id, name, trace_id, span_id }) {
  const address = trace_id
    ? addressOf({ traceId: trace_id, spanId: span_id ?? "" })
    : addressWith({ search: request_id, trace: "", span: "", session: "" });
  return titled(request_id, link(address, "a.id", name));
}

/** A name may also be a word of the sentence, but no word stands where names do.
 * @param {string} text @param {string} name @param {boolean} isFirst */
function findName(text, name, isFirst) {
  const before = isFirst ? /(requests?|:) $/ : /^[^.]*(,| and| requests?) $/;
  for (let at = text.indexOf(name); name && at >= 0; at = text.indexOf(name, at + 1)) {
    const after = text.slice(at + name.length);
    if (before.test(text.slice(0, at)) && /^([\s,.;:)']|$)/.test(after)) return at;
  }
  return -1;
}

/** @param {string} text @param {Culprit[]} culprits */
function linked(text, culprits) {
  /** @type {(string | Node)[]} */
  const parts = [];
  let rest = text;
  let named = 0;
  for (const culprit of culprits) {
    const at = findName(rest, culprit.name, !named);
    if (at < 0) break;
    parts.push(rest.slice(0, at), culpritLink(culprit));
    rest = rest.slice(at + culprit.name.length);
    named++;
  }
  return { parts: [...parts, rest], named };
}

/** @param {Finding} finding @param {number} latency */
function shareBar({ kind, seconds, source }, latency) {
  const bar = withPhaseColour(kind === "cache_miss" ? "prefill" : kind, element("span.bar"));
  bar.classList.toggle("derived", source === "derived");
  bar.classList.toggle("stalled", kind === "stall");
  bar.style.width = `${Math.min(((seconds ?? 0) / (latency || 1)) * 100, 100).toFixed(1)}%`;
  return element("span.share", Boolean(seconds) && bar);
}

/** Its sentence, the culprits that this does not name, and any advice besides its cure.
 * @param {Finding} finding */
function wordsOf({ text, advice, culprits, cure }) {
  const { parts, named } = linked(text, culprits);
  const others = culprits.slice(named).flatMap((culprit) => [" ", culpritLink(culprit)]);
  const lead = named ? `${count(others.length / 2)} more:` : "Involved:";
  return [
    element("span.finding", parts),
    others.length > 0 && element("span.culprits", lead, others),
    advice && advice !== cure?.text && element("span.advice", withFlags(advice)),
  ];
}

/** @param {Finding} finding */
function sourceOf({ source }) {
  const basis = SOURCES.get(source ?? "");
  return basis && titled(basis, element(`span.source.${source}`, source));
}

/** @param {Finding} finding */
function findingCard(finding) {
  const { cause, inferred, cure, seconds } = finding;
  return causeCard(
    { cause: cause ?? "", text: wordsOf(finding), inferred, cure },
    seconds != null && element("b", duration(seconds)),
    sourceOf(finding),
  );
}

/** @param {Finding} finding @param {number} latency */
function findingItem(finding, latency) {
  const item = finding.cause
    ? element("li.caused", findingCard(finding))
    : element(
        "li",
        element(
          "div.cost",
          element("b", duration(finding.seconds)),
          sourceOf(finding),
          shareBar(finding, latency),
        ),
        element("p", wordsOf(finding)),
      );
  item.dataset.kind = finding.kind;
  return item;
}

/** A truncated prompt spoils the answer with no other sign, so it comes before all else.
 * @param {Finding} finding */
const rankOf = ({ cause }) => (cause === "context_truncated" ? 0 : cause ? 1 : 2);

/** Those with a cause come first. @param {Explanation} explanation */
export const findingNodes = ({ headline, findings, latency_s }) => [
  element("p.headline", linked(headline, findings[0]?.culprits ?? []).parts),
  element(
    "ul",
    findings
      .filter(({ text, cure }) => text !== headline || cure)
      .sort((a, b) => rankOf(a) - rankOf(b))
      .map((finding) => findingItem(finding, latency_s)),
  ),
];
