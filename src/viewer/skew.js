// The engine's spans carry its own clock, which may be far from tracecar's. No DOM here.

/** @typedef {import("./trace.js").Span} Span */

// Spans of one request, timed by two clocks that agree, can differ by this much at their ends.
const TOLERANCE_S = 0.05;

/** What to add to the times of `span` to centre it in `parent`, or 0 if it lies there already.
 * @param {Span} span @param {Span} parent */
function offsetInto(span, parent) {
  const [early, late] = [parent.start - span.start, span.end - parent.end];
  const isBehind = early > TOLERANCE_S;
  // An engine may go on after a request has failed or been cancelled, so that end shows nothing.
  const hasEndedWell = parent.attributes["tracecar.outcome"] === "ok";
  const isAhead =
    span.start > parent.end + TOLERANCE_S || (hasEndedWell && late > TOLERANCE_S && -early > late);
  if (!span.start || !(isBehind || isAhead)) return 0;
  return early + Math.max(parent.end - parent.start - (span.end - span.start), 0) / 2;
}

/**
 * Sets each span's `shift`, which moves the engine's spans into the request that they belong to.
 * @param {Span[]} spans in tree order
 */
export function correctSkew(spans) {
  for (const span of spans) {
    const { parent } = span;
    if (span.isJoined && parent)
      span.shift = parent.isJoined ? parent.shift : offsetInto(span, parent);
  }
}

/** When a span is drawn. @param {Span} span */
export const shifted = ({ start, end, shift }) => ({ start: start + shift, end: end + shift });
