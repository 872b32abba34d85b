// What is being looked at lives in the hash, so that the address can be shared and Back works.

import { targetOf } from "./dom.js";

/** The filters have the API's names. */
export const FILTERS = /** @type {const} */ ([
  "model",
  "caller",
  "client",
  "session_id",
  "instance",
  "file",
  "route",
  "outcome",
  "cache_miss_reason",
  "cause",
]);
const RANGE = /** @type {const} */ (["last", "since", "until"]);
const CHOICES = /** @type {const} */ (["search", "order", "by", "sort"]);
const PANEL = /** @type {const} */ (["trace", "span", "session"]);
const KEYS = [...FILTERS, ...RANGE, ...CHOICES, ...PANEL];

/** What is not in the address is "". @typedef {Record<(typeof KEYS)[number], string>} Address */

export const PANEL_CLOSED = { trace: "", span: "", session: "" };

const parameters = (hash = location.hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));

/** @param {string} [hash] @returns {Address} */
export function readAddress(hash) {
  const given = parameters(hash);
  const address = /** @type {Address} */ (
    Object.fromEntries(KEYS.map((key) => [key, given[key] ?? ""]))
  );
  // An id that was copied from a header often brings white space with it.
  const [trace, span] = [address.trace, address.span].map((id) => id.trim().toLowerCase());
  return { ...address, trace, span };
}

/** An empty value removes its key. @param {Partial<Address>} changes */
export function addressWith(changes) {
  const merged = Object.entries({ ...parameters(), ...changes });
  return `#${new URLSearchParams(merged.filter(([, value]) => value))}`;
}

/** Stands in for the id that a log's row lacks. */
export const NO_TRACE = "none";

/** @param {{traceId: string | null, spanId?: string | null}} request */
export const addressOf = ({ traceId, spanId }) =>
  `#${new URLSearchParams({ trace: traceId ?? NO_TRACE, ...(spanId && { span: spanId }) })}`;

/** @param {Partial<Address>} changes */
export function go(changes) {
  location.hash = addressWith(changes);
}

/** For changes too small to deserve a step of the Back button. @param {Partial<Address>} changes */
export const replaceAddress = (changes) => location.replace(addressWith(changes));

/** Following a link to a request keeps the range, the filters and the rest. */
export function followRequestLinks() {
  document.addEventListener("click", (event) => {
    const anchor = targetOf(event).closest("a[href^='#trace=']");
    if (!(anchor instanceof HTMLAnchorElement)) return;
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go({ span: "", ...parameters(anchor.hash) });
  });
}
