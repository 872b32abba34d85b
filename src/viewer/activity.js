// One shape for a request on the overview, finished or in flight.

/** @import { Interval } from "./bars.js" */

/**
 * @typedef {object} Activity
 * @property {string} key
 * @property {string} traceId
 * @property {string} spanId
 * @property {string} id
 * @property {number} start
 * @property {number} end
 * @property {(Interval & {name: string, source: string})[]} phases
 * @property {Wire.Finished} [record]
 * @property {Wire.Attempt} [attempt]
 */
/** @typedef {Activity & import("./selection.js").InFlight & {attempt: Wire.Attempt}} InFlight */

// Far longer than the gap between two tokens, even on a CPU.
const SILENT_S = 3;

/** A log's row may lack any key. @param {Partial<Wire.Identity>} source */
export const keyOf = (source) =>
  source.span_id ? `${source.trace_id}/${source.span_id}` : JSON.stringify(source);

/** @param {Wire.Identity} source */
const identify = (source) => ({
  key: keyOf(source),
  traceId: source.trace_id,
  spanId: source.span_id,
  id: source.request_id ?? source.span_id ?? "unnamed",
  start: source.trace_timestamp_s,
});

/** @param {Wire.Finished} record @returns {Activity} */
export function finished(record) {
  const start = record.trace_timestamp_s;
  const phases = (record.timeline ?? []).map(({ name, source, start_s, end_s }) => ({
    name,
    source,
    start: start + start_s,
    end: start + end_s,
  }));
  return { ...identify(record), record, phases, end: start + (record.latency_s ?? 0) };
}

/** @param {Wire.Attempt} attempt @returns {InFlight} */
export function inFlight(attempt) {
  const end = attempt.trace_timestamp_s + attempt.age_s;
  const phase = {
    name: attempt.phase,
    source: "wire",
    start: end - (attempt.phase_age_s ?? 0),
    end,
  };
  const { model, session_id: session } = attempt;
  return {
    ...identify(attempt),
    attempt,
    end,
    phases: [phase],
    model,
    session,
    phase: phase.name,
  };
}

/** How long the engine has sent nothing on a stream, or 0 if that is usual. @param {Activity} request */
export function silentSeconds({ attempt }) {
  const seconds = attempt?.silent_s ?? 0;
  return seconds >= SILENT_S ? seconds : 0;
}

/** How long the client has not read, or 0 if that is usual. @param {Activity} request */
export function blockedSeconds({ attempt }) {
  const seconds = attempt?.blocked_s ?? 0;
  return seconds >= SILENT_S ? seconds : 0;
}

/** The seconds that two intervals share; negative if they are apart. @param {Interval} a @param {Interval} b */
export const overlap = (a, b) => Math.min(a.end, b.end) - Math.max(a.start, b.start);

/** @param {Interval[]} requests @param {Interval} during */
export const meanInFlight = (requests, during) =>
  requests.reduce((sum, request) => sum + Math.max(overlap(request, during), 0), 0) /
  (during.end - during.start || 1);

/** As the server counts them: evenly from the first token to the end. @param {Activity[]} requests @param {Interval} during */
export function tokensPerSecond(requests, during) {
  let sum = 0;
  for (const { start, end, record } of requests) {
    if (record?.outcome !== "ok" || !record.output_length) continue;
    const decode = { start: start + (record.ttft_s ?? 0), end };
    sum +=
      (meanInFlight([decode], during) * record.output_length) / (end - decode.start || Infinity);
  }
  return sum;
}

/** Of two with one key, the first stays. @param {Activity[]} requests */
export function distinct(requests) {
  const seen = new Set();
  return requests.filter(({ key }) => !seen.has(key) && seen.add(key));
}
