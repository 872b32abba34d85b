// All that one span says: its attributes, its events and its links.

import { addressOf } from "./address.js";
import { element, link } from "./dom.js";
import { duration } from "./format.js";
import { textOf } from "./trace.js";

/**
 * @typedef {import("./trace.js").Span} Span
 * @typedef {import("./dom.js").Child} Child
 */

/** @param {string} key @param {Child} value */
const pair = (key, value) =>
  element("div", element("dt", key), Object.assign(element("dd", value), { dir: "auto" }));

/** @param {import("./trace.js").Attributes} attributes */
const pairs = (attributes) =>
  Object.entries(attributes).map(([key, value]) => pair(key, textOf(value)));

/** @param {Child[]} heading @param {Child[]} rows */
const group = (heading, rows) => element("section", element("h4", heading), element("dl", rows));

/** @param {import("./trace.js").SpanEvent} event @param {Span} span */
function eventGroup({ name, time, attributes }, span) {
  const offset = `${duration(Math.abs(time - span.start))} ${time < span.start ? "before it" : "in"}`;
  return group(["Event ", element("bdi", name), time > 0 && `, ${offset}`], pairs(attributes));
}

/** @param {import("./trace.js").SpanLink} to @param {Span[]} spans those of this trace */
function linkGroup(to, spans) {
  const isNear = to.traceId === spans[0].traceId;
  const target = isNear ? spans.find((span) => span.spanId === to.spanId) : undefined;
  const elsewhere = isNear ? "a span that is not kept" : "a span of another trace";
  const name = target?.isRequest
    ? `request ${target.attributes["tracecar.request.id"]}`
    : target?.name;
  const words = element("bdi", name || (target ? to.spanId : elsewhere));
  return group(
    ["Link to ", isNear && !target ? words : link(addressOf(to), "a", words)],
    [!isNear && pair("trace id", to.traceId), pair("span id", to.spanId), ...pairs(to.attributes)],
  );
}

/** @param {Span} span @param {Span[]} spans those of its trace */
export const spanDetails = (span, spans) => [
  element(
    "dl",
    span.error && pair("error", element("span.bad", span.error)),
    pair("span id", link(addressOf(span), "a", span.spanId)),
    span.parentId && pair("parent id", span.parentId),
    span.kind && pair("kind", span.kind),
    pairs(span.attributes),
  ),
  ...span.events.map((event) => eventGroup(event, span)),
  ...span.links.map((to) => linkGroup(to, spans)),
  span.isJoined && group(["From the engine"], [pair("scope", span.scope), ...pairs(span.resource)]),
];
