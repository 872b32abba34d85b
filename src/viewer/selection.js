// Everything that is kept of the request that the address names.

import { keyOf } from "./activity.js";
import { NO_TRACE } from "./address.js";
import { stallsOf } from "./findings.js";
import { LastAnswer, read } from "./reader.js";
import { parseTrace, requestOf } from "./trace.js";

/**
 * @typedef {import("./trace.js").Span} Span
 * @typedef {Record<string, any>} Line a record, as docs/reference/record.md has it
 */

/**
 * @typedef {object} InFlight
 * @property {string} key
 * @property {string} traceId
 * @property {string} spanId
 * @property {string} id
 * @property {number} start
 * @property {number} end
 * @property {string | null} [model]
 * @property {string | null} [session]
 * @property {string | null} [phase]
 * @property {{silent_s: number | null, agent_id: string | null}} [attempt] as /api/inflight has it
 */

/** @typedef {InFlight & {stall?: import("./findings.js").Stall}} OpenRequest */

/**
 * @typedef {object} Selection
 * @property {string} traceId
 * @property {string} note why something is missing
 * @property {Span[]} spans
 * @property {Span} [target] the span in the address
 * @property {OpenRequest} [request]
 * @property {InFlight[]} [siblings] the trace's requests, if the address names none of them
 * @property {boolean} [hasMoreSiblings]
 * @property {Line} [record] absent while the request is in flight
 * @property {import("./findings.js").Explanation | null} [explanation]
 * @property {import("./miss.js").Miss | null} [miss]
 * @property {import("./conversation.js").Conversation | null} [conversation]
 */

export const LARGE_TRACE_REFRESH_S = 15;
const MAX_SIBLINGS = 20;
const LARGE_TRACE_SPANS = 1000;
const LARGE_TRACE_CHARACTERS = 1e6;

const NOTES = {
  untraced: "This row has no trace_id, so the list shows all that is known of it.",
  malformed: "A trace id is 32 hex digits, as in the X-Trace-Id header, and a span id is 16.",
  live: "This request is still in flight. Its findings and spans appear here when it ends.",
  unsampled:
    "This request was not sampled, so it has no spans. --keep keeps those of failed and slow ones.",
  dropped: "This request's spans are gone: evicted or deleted. What follows is from its record.",
  unrecorded:
    "This request's record is no longer kept, so there are no findings. --data-dir keeps more.",
  unknown: "There is no such trace: it was evicted, deleted or not sampled, or has not ended.",
  elsewhere: "The span in this link is not among those kept for its trace.",
};

/** @param {string} trace_id @param {string} [span_id] @returns {Promise<Line | undefined>} */
const slowestRecord = async (trace_id, span_id) =>
  (await read("requests", { trace_id, span_id, order: "slowest", limit: 1 }))?.requests[0];

/** What the panel shows of a record, for a request whose spans have outlived it. @param {Span} span */
function recordOfSpan({ traceId, spanId, attributes, error, parent, start, end }) {
  const server = parent ?? { start, end, attributes };
  return {
    trace_id: traceId,
    span_id: spanId,
    request_id: attributes["tracecar.request.id"] ?? spanId,
    trace_timestamp_s: server.start,
    latency_s: server.end - server.start,
    status: server.attributes["http.response.status_code"],
    outcome: attributes["tracecar.outcome"],
    error,
    model: attributes["gen_ai.request.model"] ?? attributes["gen_ai.response.model"],
    session_id: attributes["gen_ai.conversation.id"],
    turn_id: attributes["tracecar.turn.id"],
    caller: attributes["tracecar.caller"],
    ttft_s: attributes["gen_ai.response.time_to_first_chunk"],
    tpot_s: attributes["tracecar.tpot_s"],
    input_length: attributes["gen_ai.usage.input_tokens"],
    cached_tokens: attributes["gen_ai.usage.cache_read.input_tokens"],
    output_length: attributes["gen_ai.usage.output_tokens"],
  };
}

/** @param {Line} record @returns {InFlight} */
const identify = (record) => ({
  key: keyOf(record),
  traceId: record.trace_id,
  spanId: record.span_id,
  id: record.request_id ?? record.span_id ?? "unnamed",
  start: record.trace_timestamp_s,
  end: record.trace_timestamp_s + record.latency_s,
});

/** @param {Line | undefined} record */
export const isMiss = (record) => (record?.cache_miss_reason ?? "none") !== "none";

/** As when a subagent starts: nobody could have avoided it. @param {Line} record */
export const isExpectedMiss = (record) => isMiss(record) && record.cache_miss_detail === "expected";

/** @param {Span} span */
const hasContent = ({ isRequest, attributes }) =>
  isRequest && ("gen_ai.input.messages" in attributes || "gen_ai.output.messages" in attributes);

/** @param {Span[]} spans */
const isLarge = (spans) =>
  spans.length > LARGE_TRACE_SPANS ||
  spans.reduce((sum, span) => sum + (span.attributes["gen_ai.input.messages"]?.length ?? 0), 0) >
    LARGE_TRACE_CHARACTERS;

/** @param {Span[]} spans */
const slowestRequest = (spans) =>
  spans.filter((span) => span.isRequest).sort((a, b) => b.end - b.start - (a.end - a.start))[0];

/** @param {Line} record @param {Span | undefined} span */
function noteOn(record, span) {
  if (span) return "";
  return record.sampled === false ? NOTES.unsampled : NOTES.dropped;
}

/**
 * Its spans and its records may each outlive the other.
 * @param {string} trace_id @param {Span[]} spans @param {InFlight[]} live
 */
async function loadSiblings(trace_id, spans, live) {
  const found = await read("requests", { trace_id, order: "slowest", limit: MAX_SIBLINGS + 1 });
  const records = [
    ...(found?.requests ?? []),
    ...spans.filter((span) => span.isRequest).map(recordOfSpan),
  ];
  const all = new Map([...live, ...records.map(identify)].map((each) => [each.spanId, each]));
  const slowest = [...all.values()].sort((a, b) => b.end - b.start - (a.end - a.start));
  return {
    siblings: slowest.slice(0, MAX_SIBLINGS).sort((a, b) => a.start - b.start),
    hasMoreSiblings: all.size > MAX_SIBLINGS,
  };
}

export class SelectionLoader {
  /** @type {LastAnswer<Span[]>} */
  #spans = new LastAnswer();
  /** @type {LastAnswer<Selection["conversation"]>} */
  #conversation = new LastAnswer();
  #readings = 0;
  #readAt = 0;
  isLarge = false;

  /**
   * `spanId` may be that of any span: the request is the one that it belongs to. Without one, it
   * is the trace's slowest.
   * @param {string} traceId @param {string} spanId
   */
  constructor(traceId, spanId) {
    this.traceId = traceId;
    this.spanId = spanId;
  }

  /** @param {Line | undefined} record @param {InFlight[]} live */
  async #loadSpans(record, live) {
    if (record?.sampled === false) return [];
    if (!record && live.length && !(await slowestRecord(this.traceId))) return [];
    if (!this.isLarge || performance.now() - this.#readAt > LARGE_TRACE_REFRESH_S * 1000)
      this.#readings++;
    return this.#spans.of(`${this.#readings} ${record?.span_id}`, async () => {
      const spans = parseTrace((await read(`traces/${this.traceId}`)) ?? {});
      this.isLarge = isLarge(spans);
      this.#readAt = performance.now();
      return spans;
    });
  }

  /**
   * A deleted trace can come back with as many spans, but never with the same ones.
   * @param {Span[]} spans
   */
  #loadConversation(spans) {
    const version = spans
      .filter(hasContent)
      .map(({ spanId }) => spanId)
      .join();
    return this.#conversation.of(version, async () =>
      version ? read(`traces/${this.traceId}/messages`) : null,
    );
  }

  /** @param {InFlight[]} live those of this trace @returns {Promise<Selection>} */
  async load(live) {
    const { traceId, spanId } = this;
    if (traceId === NO_TRACE) return { traceId, spans: [], note: NOTES.untraced };
    if (!/^[0-9a-f]{32}\/([0-9a-f]{16})?$/.test(`${traceId}/${spanId}`))
      return { traceId, spans: [], note: NOTES.malformed };
    const named = await slowestRecord(traceId, spanId);
    const spans = await this.#loadSpans(named, live);
    const target = spans.find((span) => span.spanId === (spanId || named?.span_id));
    const owner = target ? requestOf(target) : spanId || named ? undefined : slowestRequest(spans);
    const record = named ?? (owner && (await slowestRecord(traceId, owner.spanId)));
    const found = {
      traceId,
      spans,
      target,
      conversation: await this.#loadConversation(spans),
      ...(!spanId && (await loadSiblings(traceId, spans, live))),
    };

    if (record) {
      const [explanation, miss] = await Promise.all([
        record.span_id && read(`explain/${record.span_id}`),
        record.span_id && isMiss(record) ? read(`cache/${record.span_id}`) : null,
      ]);
      const request = { ...identify(record), stall: stallsOf(explanation)[0] };
      return { ...found, request, record, explanation, miss, note: noteOn(record, owner) };
    }
    if (owner) {
      const remains = recordOfSpan(owner);
      return { ...found, request: identify(remains), record: remains, note: NOTES.unrecorded };
    }
    const request = live.find((each) => !spanId || each.spanId === spanId);
    if (request) return { ...found, request, note: NOTES.live };
    if (!spans.length) return { ...found, note: NOTES.unknown };
    return { ...found, note: spanId && !target ? NOTES.elsewhere : "" };
  }
}
