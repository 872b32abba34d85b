// The spans of one request or of its whole trace, each of which opens to show what it says.

import { overlap } from "./activity.js";
import { addressOf } from "./address.js";
import { spanDetails } from "./attributes.js";
import { drawAxis, place, withPhaseColour } from "./bars.js";
import {
  arrowKeys,
  byId,
  childrenOf,
  element,
  inputById,
  link,
  patchChildren,
  setCurrent,
  syncList,
  titled,
} from "./dom.js";
import { SOURCES } from "./findings.js";
import { count, counted, duration } from "./format.js";
import { abbreviator } from "./names.js";
import { setNote } from "./note.js";
import { Pager } from "./pager.js";
import { shifted } from "./skew.js";
import { requestOf } from "./trace.js";

/**
 * @typedef {import("./trace.js").Span} Span
 * @typedef {import("./bars.js").Interval} Interval
 */

/**
 * @typedef {object} Waterfall
 * @property {Span[]} spans in tree order
 * @property {string} [requestId] the span of the open request
 * @property {Span} [target] the span that a link led to
 * @property {import("./findings.js").Stall[]} stalls of the open request
 * @property {string} [decodeNote] how its decode compares with the finding about that
 */

const PAGE_SPANS = 200;
const DEEPEST_INDENT = 8;

const list = byId("spans");
const narrowing = inputById("only-request");
const chooseTabStop = arrowKeys(list, "summary");
const pager = new Pager("spans", PAGE_SPANS);
/** @type {Waterfall} */
let shown = { spans: [], stalls: [] };
let placedFor = "";

/** @param {Span} span */
const isOpenDecode = (span) =>
  span.name === "decode" && requestOf(span)?.spanId === shown.requestId;

/** @param {Span} span */
function skewNote({ shift, parent }) {
  if (!shift || parent?.isJoined) return null;
  const way = shift < 0 ? "ahead" : "behind";
  return element(
    "span.source.warn",
    `moved: the engine's clock is about ${duration(Math.abs(shift))} ${way}`,
  );
}

/** @param {Span} span @param {ReturnType<typeof abbreviator> | false} nameRequest among others */
function nameOf(span, nameRequest) {
  const own = span.isJoined ? {} : span.attributes;
  const source = own["tracecar.timing.source"];
  const choice = own["tracecar.choice.index"];
  const request = span.isRequest && own["tracecar.request.id"];
  return element(
    "span.name",
    element(
      "span",
      element("bdi.title", span.name, choice != null && ` #${choice}`),
      request && nameRequest && element("span.id.muted", nameRequest(request)),
      span.isJoined && element("span.tag.joined", "joined"),
      SOURCES.has(source) &&
        titled(SOURCES.get(source) ?? "", element(`span.source.${source}`, source)),
      skewNote(span),
      isOpenDecode(span) &&
        !span.isJoined &&
        shown.decodeNote &&
        element("span.source.warn", shown.decodeNote),
      span.events.length > 0 &&
        span.isJoined &&
        element("span.source", counted(span.events.length, "event")),
      span.links.length > 0 && element("span.source", counted(span.links.length, "link")),
    ),
  );
}

/** @param {Span} span @param {Interval} range */
function trackOf(span, range) {
  const bar = withPhaseColour(span.name, element("span.bar"));
  bar.classList.toggle(
    "derived",
    !span.isJoined && span.attributes["tracecar.timing.source"] === "derived",
  );
  const stalls = (isOpenDecode(span) ? shown.stalls : []).map((stall) =>
    place(titled(`stall: ${duration(stall.seconds)}`, element("span.stall")), stall, range),
  );
  const events = (span.isJoined ? span.events : []).map(({ name, time }) =>
    place(
      titled(name, element("span.event")),
      { start: time + span.shift, end: time + span.shift },
      range,
    ),
  );
  return element("span.track", place(bar, shifted(span), range), stalls, events);
}

/** @param {HTMLElement} row @param {Span} span */
function fillDetails(row, span) {
  if (!row.hasAttribute("open")) return;
  const isOther = span.isRequest && span.spanId !== shown.requestId;
  const details = row.querySelector(".attributes") ?? row.appendChild(element("div.attributes"));
  patchChildren(details, [
    isOther && link(addressOf(span), "a", "Explain this request"),
    ...spanDetails(span, shown.spans),
  ]);
}

/** The spans under `root`, and the engine's orphan spans that overlap it. @param {Span} root */
const belongingTo = (root) =>
  shown.spans.filter(
    (span) =>
      span.root === root ||
      (span.root?.isJoined && span.root.start < root.end && span.root.end > root.start),
  );

/** @param {Interval[]} intervals @returns {Interval} */
const hull = (intervals) => ({
  start: intervals.reduce((least, { start }) => Math.min(least, start), Infinity),
  end: intervals.reduce((most, { end }) => Math.max(most, end), 0),
});

/** An engine's span that is far from all of tracecar's would squeeze the rest into slivers.
 * @param {Span[]} rows */
function rangeOf(rows) {
  const own = rows.filter((span) => !span.isJoined);
  if (!own.length) return hull(rows);
  const during = hull(own);
  const near = rows
    .map(shifted)
    .filter((span) => overlap(span, during) >= during.start - during.end);
  return hull(near.filter(({ start }) => start > 0).concat(during));
}

/** @param {boolean} [shouldPlace] to turn to the open request */
function draw(shouldPlace = false) {
  const { spans, requestId, target } = shown;
  const root = spans.find((span) => span.spanId === requestId)?.root;
  const hasOthers = spans.some((span) => span.root !== root && !span.isJoined);
  const isNarrowed = root && hasOthers && narrowing.checked;
  const rows = isNarrowed ? belongingTo(root) : spans;
  const range = rangeOf(rows);
  const focus = target?.isRequest ? root : (target ?? root);
  if (shouldPlace) pager.turnTo(focus ? rows.indexOf(focus) : 0);

  const isAmongOthers = hasOthers && !isNarrowed;
  const page = pager.show(rows);
  const requests = page.filter((span) => span.isRequest);
  const nameRequest =
    isAmongOthers && abbreviator(requests.map((span) => span.attributes["tracecar.request.id"]));
  syncList(
    list,
    page,
    () => element("details.span", element("summary")),
    (row, span) => {
      const total = element("span.total", span.error && "✕ ", duration(span.end - span.start));
      patchChildren(row.children[0], [nameOf(span, nameRequest), trackOf(span, range), total]);
      fillDetails(row, span);
      row.dataset.span = span.spanId;
      row.classList.toggle("joined", span.isJoined);
      row.classList.toggle("failed", span.error !== null);
      row.style.setProperty("--depth", String(Math.min(span.depth, DEEPEST_INDENT)));
      setCurrent(
        row,
        (isAmongOthers && span.root === root) || (span === target && !span.isRequest),
      );
    },
  );
  chooseTabStop();
  drawAxis(byId("waterfall-axis"), list, range);
  byId("narrowing").hidden = !root || !hasOthers;
}

/** @param {Span[]} spans @param {Wire.About} settings */
function tally(spans, settings) {
  const requests = spans.filter((span) => span.isRequest).length;
  const joined = spans.filter((span) => span.isJoined).length;
  const none =
    settings.live && settings.join_engine_spans
      ? "none from the engine yet"
      : "--join-engine-spans adds the engine's";
  return [
    requests > 1 && counted(requests, "request"),
    counted(spans.length, "span"),
    joined ? `${count(joined)} joined from the engine` : none,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Span} span */
function reveal(span) {
  const row = childrenOf(list).find((each) => each.dataset.span === span.spanId);
  if (!row) return;
  row.toggleAttribute("open", true);
  fillDetails(row, span);
  row.scrollIntoView({ block: "nearest" });
  childrenOf(row)[0].focus();
}

/** @param {Waterfall} waterfall @param {Wire.About} settings */
export function showWaterfall(waterfall, settings) {
  const { spans, requestId, target } = waterfall;
  const subject = `${spans[0]?.traceId} ${requestId} ${target?.spanId}`;
  const isNew = subject !== placedFor;
  [shown, placedFor] = [waterfall, subject];
  if (isNew) narrowing.checked = true;
  byId("waterfall").hidden = !spans.length;
  setNote(byId("waterfall-note"), tally(spans, settings));
  draw(isNew);
  if (isNew && target && !target.isRequest) reveal(target);
}

export function setUpWaterfall() {
  pager.onTurn(draw);
  list.addEventListener("toggle", () => draw(), { capture: true });
  narrowing.addEventListener("change", () => {
    draw(true);
    list.querySelector("[aria-current]")?.scrollIntoView({ block: "center" });
  });
}
