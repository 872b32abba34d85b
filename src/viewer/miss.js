// Where a prompt differs from the previous one: both texts side by side, or else only the place.

import { addressOf } from "./address.js";
import { excerptAt, firstDifference } from "./difference.js";
import { element, link, patchChildren, withFlags } from "./dom.js";
import { count } from "./format.js";
import { abbreviator } from "./names.js";

/**
 * @typedef {import("./selection.js").Line} Line
 * @typedef {import("./difference.js").Excerpt} Excerpt
 */

/**
 * @typedef {object} Miss of /api/cache
 * @property {string} reason
 * @property {string} text
 * @property {string | null} advice
 * @property {string | null} at
 * @property {number | null} offset
 * @property {unknown} before
 * @property {unknown} after
 * @property {string | null} before_omitted why `before` is null
 * @property {string | null} after_omitted
 */

/** @type {Record<string, string>} */
const OMISSIONS = {
  not_sampled: "was not sampled, so its text was not kept",
  gone: "has been evicted or deleted, with its text",
  not_captured: "was recorded without its text",
  past_limit: "was cut at --max-content-size, and the difference lies in what was left out",
  not_in_prompt: "had nothing at this place",
};

/** JSON writers escape characters that a person would rather read. @param {string} json */
const unescaped = (json) =>
  json.replace(/\\u([0-9a-f]{4})|\\./gi, (whole, digits) => {
    const code = Number.parseInt(digits, 16);
    return code >= 0x20 && code !== 0x22 && code !== 0x5c ? String.fromCharCode(code) : whole;
  });

/** A model's name, a list of parts, a message or a tool.
 * @param {any} part @param {(json: string) => string} spell for a call's arguments @returns {string} */
function asText(part, spell) {
  if (typeof part === "string") return part;
  if (Array.isArray(part)) return part.map((each) => asText(each, spell)).join("\n");
  if (part.parts) return `${part.role}: ${asText(part.parts, spell)}`;
  if (part.omitted) return `[${part.type}]`;
  if (part.type === "tool_call") return `${part.name}(${spell(part.arguments)}) [${part.id}]`;
  if (part.type === "tool_call_response") return `${part.response} [${part.id}]`;
  return part.content ?? JSON.stringify(part, null, 1);
}

/** Escapes stay only where they are all that differs. @param {Miss} miss */
function textsOf({ before, after }) {
  /** @param {(json: string) => string} spell */
  const texts = (spell) =>
    [before, after].map((part) => (part == null ? null : asText(part, spell)));
  const readable = texts(unescaped);
  return readable[0] === readable[1] ? texts(String) : readable;
}

/** Shows whitespace and invisible characters, which are often all that changed. @param {string} change */
function visible(change) {
  const signs = new Map([
    ["\n", "↵\n"],
    ["\t", "→\t"],
    [" ", change.trim() ? " " : "·"],
  ]);
  return change.replace(/[\p{Cc}\p{Cf}\p{Z}]/gu, (character) => {
    const code = character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    return signs.get(character) ?? `‹U+${code}›`;
  });
}

/** @param {import("./dom.js").Child[]} heading @param {Excerpt | string} excerpt or why there is none @param {string} [mark] */
function side(heading, excerpt, mark) {
  const text =
    typeof excerpt === "string"
      ? element("p.muted", withFlags(`This request ${OMISSIONS[excerpt]}.`))
      : element("pre", excerpt.lead, mark && element(mark, visible(excerpt.change)), excerpt.tail);
  text.dir = "auto";
  return element("figure", element("figcaption", heading), text);
}

/** @param {Line} record @param {string} id its own, or the previous one */
const nameIn = (record, id) => abbreviator([record.request_id, record.previous_request_id])(id);

/** @param {Line} record */
function previousName(record) {
  const { previous_request_id: id, detail } = record;
  const traceId = detail?.previous_trace_id;
  const name = nameIn(record, id ?? "");
  if (!traceId) return element("span.id", name);
  return link(addressOf({ traceId, spanId: detail.previous_span_id }), "a.id", name);
}

/** @param {Line} record @param {Miss} miss */
function sideBySide(record, miss) {
  const [before, after] = textsOf(miss);
  const headings = [
    ["Before: ", previousName(record)],
    ["After: ", element("span.id", nameIn(record, record.request_id))],
  ];
  if (before === null || after === null) {
    const omissions = [miss.before_omitted, miss.after_omitted];
    const lone = [before, after].map((text, i) =>
      text === null ? (omissions[i] ?? "") : excerptAt(text, miss.offset ?? 0),
    );
    return [element("div.sides", side(headings[0], lone[0]), side(headings[1], lone[1]))];
  }
  const found = firstDifference(before, after);
  return [
    element(
      "div.sides",
      side(headings[0], found.before, "del"),
      side(headings[1], found.after, "ins"),
    ),
    found.differsAgain && element("p.muted", "They differ again further on."),
  ];
}

/** Why neither text is shown. @param {Miss} miss @param {Wire.About} settings */
function whyNoText({ before_omitted: before, after_omitted: after }, { live, capture_content }) {
  if (after === "not_text")
    return "Their texts are the same there. They differ in something that is not captured, such as an image or another field.";
  if (live ? !capture_content : after === "not_captured")
    return `With --capture-content${live ? "" : " and a --data-dir"}, the two prompts stand here side by side.`;
  if (before === after) return `Each request ${OMISSIONS[after ?? ""]}.`;
  return `The earlier request ${OMISSIONS[before ?? ""]}. This one ${OMISSIONS[after ?? ""]}.`;
}

/** @param {Line} record @param {Miss} miss @param {Wire.About} settings */
function placeOnly(record, miss, settings) {
  const { at, offset } = miss;
  const where =
    offset && offset > 0 ? `, within 1 KiB after byte ${count(offset)}` : ", in its first 1 KiB";
  return [
    element(
      "p",
      "It first differs from request ",
      previousName(record),
      " at ",
      element("code", at),
      offset != null && at !== "model" && where,
      ".",
    ),
    element("p.muted", withFlags(whyNoText(miss, settings))),
  ];
}

/**
 * @param {HTMLElement} section @param {Line | undefined} record
 * @param {Miss | null | undefined} miss @param {Wire.About} settings
 */
export function showMiss(section, record, miss, settings) {
  const hasText = miss?.before != null || miss?.after != null;
  section.hidden = !record || !(hasText || miss?.after_omitted);
  if (!record || !miss || section.hidden) return patchChildren(section, []);
  patchChildren(section, [
    element(
      "header",
      element("h3", "Where the prompt changed"),
      hasText && element("code.muted", miss.at),
    ),
    ...(hasText ? sideBySide(record, miss) : placeOnly(record, miss, settings)),
  ]);
}
