// The server's findings about one request, with each request that they name as a link.

import { addressOf, addressWith } from "./address.js";
import { withPhaseColour } from "./bars.js";
import { element, link, titled } from "./dom.js";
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

/** @param {Finding} finding @param {number} latency */
function findingItem(finding, latency) {
  const { text, advice, source, culprits } = finding;
  const { parts, named } = linked(text, culprits);
  const others = culprits.slice(named).flatMap((culprit) => [" ", culpritLink(culprit)]);
  const basis = SOURCES.get(source ?? "");
  const item = element(
    "li",
    element(
      "div.cost",
      element("b", duration(finding.seconds)),
      basis && titled(basis, element(`span.source.${source}`, source)),
      shareBar(finding, latency),
    ),
    element(
      "div",
      element("p.finding", parts),
      others.length > 0 &&
        element(
          "p.culprits",
          named ? `${count(culprits.length - named)} more:` : "Involved:",
          others,
        ),
      advice && element("p.advice", advice),
    ),
  );
  item.dataset.kind = finding.kind;
  return item;
}

/** @param {Explanation} explanation */
export const findingNodes = ({ headline, findings, latency_s }) => [
  element("p.headline", linked(headline, findings[0]?.culprits ?? []).parts),
  element(
    "ul",
    findings
      .filter(({ text }) => text !== headline)
      .map((finding) => findingItem(finding, latency_s)),
  ),
];
