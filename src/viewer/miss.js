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
 * @property {string} advice
 * @property {string | null} at
 * @property {number | null} offset
 * @property {unknown} before
 * @property {unknown} after
 */

/** A model's name, a list of parts, a message or a tool. @param {any} part @returns {string} */
function asText(part) {
  if (typeof part === "string") return part;
  if (Array.isArray(part)) return part.map(asText).join("\n");
  if (part.parts) return `${part.role}: ${asText(part.parts)}`;
  if (part.omitted) return `[${part.type}]`;
  if (part.type === "tool_call") return `${part.name}(${part.arguments}) [${part.id}]`;
  if (part.type === "tool_call_response") return `${part.response} [${part.id}]`;
  return part.content ?? JSON.stringify(part, null, 1);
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

/** @param {import("./dom.js").Child[]} heading @param {Excerpt | null} excerpt @param {string} [mark] */
function side(heading, excerpt, mark) {
  const text = excerpt
    ? element("pre", excerpt.lead, mark && element(mark, visible(excerpt.change)), excerpt.tail)
    : element("p.muted", "Nothing stood here, or its text is not kept.");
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
  const [before, after] = [miss.before, miss.after].map((part) =>
    part == null ? null : asText(part),
  );
  const headings = [
    ["Before: ", previousName(record)],
    ["After: ", element("span.id", nameIn(record, record.request_id))],
  ];
  if (before === null || after === null) {
    const lone = [before, after].map((text) =>
      text === null ? null : excerptAt(text, miss.offset ?? 0),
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

/** @param {Line} record @param {Miss} miss @param {Wire.About} settings */
function placeOnly(record, { at, offset }, settings) {
  const why =
    settings.live && settings.capture_content
      ? "The text there is not kept: it is past --max-content-size, was not sampled, or is gone."
      : `With --capture-content${settings.live ? "" : " and a --data-dir"}, the two prompts stand here side by side.`;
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
    element("p.muted", withFlags(why)),
  ];
}

/**
 * @param {HTMLElement} section @param {Line | undefined} record
 * @param {Miss | null | undefined} miss @param {Wire.About} settings
 */
export function showMiss(section, record, miss, settings) {
  section.hidden = !record || !miss?.at;
  if (!record || !miss?.at) return patchChildren(section, []);
  const hasText = miss.before != null || miss.after != null;
  patchChildren(section, [
    element(
      "header",
      element("h3", "Where the prompt changed"),
      hasText && element("code.muted", miss.at),
    ),
    ...(hasText ? sideBySide(record, miss) : placeOnly(record, miss, settings)),
  ]);
}
