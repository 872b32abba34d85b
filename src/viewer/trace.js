// OTLP JSON, as a tree. The engine's joined spans may hold anything, loops of parents included.

import { correctSkew } from "./skew.js";

const OWN_SCOPE = "tracecar";
const KINDS = ["", "internal", "server", "client", "producer", "consumer"];

/**
 * @typedef {Record<string, any>} Attributes
 * @typedef {{name: string, time: number, attributes: Attributes}} SpanEvent
 * @typedef {{traceId: string, spanId: string, attributes: Attributes}} SpanLink
 */

/**
 * @typedef {object} Span
 * @property {string} key
 * @property {string} traceId
 * @property {string} spanId
 * @property {string} parentId
 * @property {string} name
 * @property {string} kind
 * @property {number} start
 * @property {number} end
 * @property {number} shift seconds that correct the engine's clock, for drawing it
 * @property {Attributes} attributes
 * @property {SpanEvent[]} events
 * @property {SpanLink[]} links
 * @property {string | null} error
 * @property {boolean} isRequest it is tracecar's span of a call to the engine
 * @property {boolean} isJoined it is the engine's own
 * @property {string} scope
 * @property {Attributes} resource
 * @property {Span[]} children
 * @property {number} depth
 * @property {Span} [parent]
 * @property {Span} [root]
 */

/** @param {unknown} value @returns {any[]} */
const listOf = (value) => (Array.isArray(value) ? value.filter((item) => item != null) : []);

/** @param {unknown} value */
export const textOf = (value) =>
  typeof value === "string" ? value : (JSON.stringify(value) ?? "");

/** @param {unknown} nanoseconds */
const seconds = (nanoseconds) => Number(textOf(nanoseconds)) / 1e9 || 0;

/** @param {any} value @returns {unknown} */
function plain(value) {
  const [kind, content] = Object.entries(value ?? {})[0] ?? [];
  if (kind === "arrayValue") return listOf(content?.values).map(plain);
  if (kind === "kvlistValue") return pairsOf(content?.values);
  const isExact = kind === "intValue" && Number.isSafeInteger(Number(textOf(content)));
  return isExact ? Number(content) : content;
}

/** @param {unknown} pairs @returns {Attributes} */
const pairsOf = (pairs) =>
  Object.fromEntries(listOf(pairs).map(({ key, value }) => [textOf(key), plain(value)]));

/** @param {any} span @param {any} scope @param {Attributes} resource @returns {Span} */
function readSpan(span, scope, resource) {
  const isJoined = scope?.name !== OWN_SCOPE;
  const isError = [2, "STATUS_CODE_ERROR"].includes(span.status?.code);
  const kind = KINDS[Number(textOf(span.kind))] ?? textOf(span.kind);
  return {
    key: "",
    traceId: textOf(span.traceId).toLowerCase(),
    spanId: textOf(span.spanId).toLowerCase(),
    parentId: textOf(span.parentSpanId).toLowerCase(),
    name: textOf(span.name),
    kind,
    start: seconds(span.startTimeUnixNano),
    end: seconds(span.endTimeUnixNano),
    shift: 0,
    attributes: pairsOf(span.attributes),
    events: listOf(span.events).map((event) => ({
      name: textOf(event.name),
      time: seconds(event.timeUnixNano),
      attributes: pairsOf(event.attributes),
    })),
    links: listOf(span.links).map((to) => ({
      traceId: textOf(to.traceId).toLowerCase(),
      spanId: textOf(to.spanId).toLowerCase(),
      attributes: pairsOf(to.attributes),
    })),
    error: isError ? textOf(span.status.message) || "error" : null,
    isRequest: !isJoined && kind === "client",
    isJoined,
    scope: `${textOf(scope?.name)} ${textOf(scope?.version)}`.trim(),
    resource,
    children: [],
    depth: 0,
  };
}

/** Depth first, with `depth` and the `root` that each span hangs from. Loops come last.
 * @param {Span[]} spans */
function inTreeOrder(spans) {
  /** @type {Set<Span>} */
  const ordered = new Set();
  for (const root of [...spans.filter((span) => !span.parent), ...spans]) {
    const pending = [{ span: root, depth: 0 }];
    for (let next = pending.pop(); next; next = pending.pop()) {
      const { span, depth } = next;
      if (ordered.has(span)) continue;
      ordered.add(Object.assign(span, { depth, root }));
      for (const child of span.children.toReversed())
        pending.push({ span: child, depth: depth + 1 });
    }
  }
  return [...ordered];
}

/** @param {any} document */
export function parseTrace(document) {
  const spans = listOf(document.resourceSpans).flatMap(({ resource, scopeSpans }) => {
    const attributes = pairsOf(resource?.attributes);
    return listOf(scopeSpans).flatMap(({ scope, spans }) =>
      listOf(spans).map((span) => readSpan(span, scope, attributes)),
    );
  });
  // Among siblings the sidecar's come first, so that the engine's stay together.
  spans.sort((a, b) => Number(a.isJoined) - Number(b.isJoined) || a.start - b.start);
  const byId = new Map(spans.toReversed().map((span) => [span.spanId, span]));
  const copies = new Map();
  for (const span of spans) {
    // An exporter that retries can deliver a span twice.
    copies.set(span.spanId, (copies.get(span.spanId) ?? 0) + 1);
    span.key = `${span.traceId}/${span.spanId}/${copies.get(span.spanId)}`;
    span.parent = byId.get(span.parentId);
    span.parent?.children.push(span);
  }
  const ordered = inTreeOrder(spans);
  correctSkew(ordered);
  return ordered;
}

/** The request that a span belongs to, if any. @param {Span} span */
export function requestOf(span) {
  let at = span;
  while (!at.isRequest && at.parent && at !== span.root) at = at.parent;
  return at.isRequest ? at : at.children.find((child) => child.isRequest);
}
