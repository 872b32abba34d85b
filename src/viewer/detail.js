// One request: its findings, its figures, and the sections below them.

import { addressOf, addressWith } from "./address.js";
import { outcomeBadge, phaseLabel, swatch } from "./bars.js";
import { showConversation } from "./conversation.js";
import { byId, element, link, patchChildren, setCurrent, setText } from "./dom.js";
import { decodeNote, findingNodes, stallsOf } from "./findings.js";
import { clock, count, DASH, duration, percent } from "./format.js";
import { showMiss } from "./miss.js";
import { abbreviator } from "./names.js";
import { setNote } from "./note.js";
import { showWaterfall } from "./waterfall.js";

/**
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./dom.js").Child} Child
 */

/** @param {string} name @param {...Child} value */
export const fact = (name, ...value) => element("div", element("dt", name), element("dd", value));

/** @param {string | null | undefined} text */
const label = (text) => element("bdi", text ?? DASH);

/** Records count a session's turns from 0, and people from 1. @param {number} turnId */
export const turnNumber = (turnId) => count(turnId + 1);

/** The share of the context that its prompt and its reply took. @param {import("./selection.js").Line} record */
export const contextUse = ({ input_length: input, output_length: output, context_tokens: size }) =>
  input != null && size ? Math.min((input + (output ?? 0)) / size, 1) : null;

/** @param {import("./selection.js").Line} record */
function contextFact(record) {
  const use = contextUse(record);
  const share = use !== null && !record.prompt_truncated && `${percent(use)} of `;
  return record.context_tokens != null && fact("Context", share, count(record.context_tokens));
}

/** @param {string | null | undefined} session @param {number} [turn] */
function sessionFact(session, turn) {
  if (!session) return null;
  const address = addressWith({ session, trace: "", span: "" });
  return fact(
    "Session",
    link(address, "a", label(session)),
    turn != null && `, turn ${turnNumber(turn)}`,
  );
}

/** @param {import("./selection.js").InFlight} request */
const liveFacts = ({ phase, start, end, attempt, model, session }) => [
  phase && fact("Phase", swatch(phase), phaseLabel(phase)),
  fact("Age", duration(end - start)),
  attempt?.silent_s != null && fact("Last output", `${duration(attempt.silent_s)} ago`),
  fact("Arrived", clock(start)),
  fact("Model", label(model)),
  sessionFact(session),
];

/** @param {import("./selection.js").Line} record */
const recordFacts = (record) => [
  record.outcome &&
    fact("Outcome", outcomeBadge(record.outcome), record.status >= 400 && ` ${record.status}`),
  record.trace_timestamp_s != null && fact("Arrived", clock(record.trace_timestamp_s)),
  fact("Latency", duration(record.latency_s)),
  fact("TTFT", duration(record.ttft_s)),
  fact("TPOT", duration(record.tpot_s)),
  fact(
    "Prompt",
    count(record.input_length),
    record.prompt_truncated && element("b.bad", ", truncated"),
  ),
  fact("Cached", count(record.cached_tokens)),
  fact("Output", count(record.output_length)),
  contextFact(record),
  record.concurrency != null && fact("Concurrency", count(record.concurrency)),
  fact("Model", label(record.model)),
  record.caller && fact("Caller", label(record.caller)),
  record.client && fact("Client", label(record.client)),
  record.instance && fact("Instance", label(record.instance)),
  sessionFact(record.session_id, record.turn_id),
  record.agent_id && fact("Subagent", label(record.agent_id)),
];

/** @param {Selection} selection */
function explanationNodes({ explanation, record, spans }) {
  const findings = explanation ? findingNodes(explanation) : [];
  if (record?.outcome !== "error") return findings;
  // The engine's own message is captured content, so only the span has it.
  const error = spans.find((span) => span.spanId === record.span_id)?.error ?? record.error;
  const isInFindings = explanation && error === record.error;
  return isInFindings ? findings : [...findings, element("p.bad", error)];
}

/** @param {Selection} selection */
function showSiblings({ siblings = [], hasMoreSiblings, request, record }) {
  const node = byId("siblings");
  node.hidden = siblings.length < 2;
  if (node.hidden) return patchChildren(node, []);
  const nameOf = abbreviator(siblings.map(({ id }) => id));
  const links = siblings.flatMap((sibling) => {
    const anchor = link(addressOf(sibling), "a.id", nameOf(sibling.id));
    setCurrent(anchor, sibling.spanId === request?.spanId);
    return [" ", anchor];
  });
  const number = `${hasMoreSiblings ? "more than " : ""}${count(siblings.length)}`;
  const which = record ? "the slowest that has ended" : "one that is in flight";
  const list = hasMoreSiblings ? "The slowest, by arrival:" : "By arrival:";
  patchChildren(node, [
    `This trace has ${number} requests, and this is ${which}. ${list}`,
    ...links,
  ]);
}

/** @param {Selection} selection @param {Wire.About} settings */
export function showDetail(selection, settings) {
  const { traceId, request, record, spans, target } = selection;
  setText(byId("detail-title"), request?.id ?? "Trace");
  setNote(byId("trace-note"), selection.note);
  showSiblings(selection);
  patchChildren(byId("explanation"), explanationNodes(selection));
  patchChildren(byId("facts"), [
    ...(record ? recordFacts(record) : request ? liveFacts(request) : []),
    fact("Trace", element("span.id", traceId)),
  ]);
  showMiss(byId("request-miss"), record, selection.miss, settings);
  showConversation(selection, settings);
  const stalls = stallsOf(selection.explanation);
  showWaterfall(
    {
      spans,
      requestId: request?.spanId,
      target,
      stalls,
      decodeNote: decodeNote(selection.explanation, record?.decode_s),
    },
    settings,
  );
}
