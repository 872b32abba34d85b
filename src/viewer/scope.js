// Which requests the page is about: the address, checked, and set against tracecar's clock.

import { FILTERS } from "./address.js";
import { CAUSE_NAMES } from "./cause_card.js";
import { GROUP_ORDERS } from "./group_table.js";

/** @import { Address } from "./address.js" */
/** @import { Interval } from "./bars.js" */
/** @import { Status } from "./connection.js" */

/** @type {Record<string, {label: string, seconds: number}>} */
export const PRESETS = {
  "5m": { label: "5 minutes", seconds: 300 },
  "1h": { label: "hour", seconds: 3600 },
  "1d": { label: "day", seconds: 86400 },
  all: { label: "", seconds: Infinity },
};

/** @type {Record<string, string>} */
export const CAUSES = {
  model_changed: "The model changed",
  tools_changed: "The tools changed",
  tools_reordered: "The tools were reordered",
  system_changed: "The system prompt changed",
  message_changed: "An earlier message changed",
  history_trimmed: "The history was trimmed",
  not_reused: "Unchanged, yet not reused",
  setting_changed: "A setting changed",
  reply_changed: "The reply came back altered",
};

/** @type {Partial<Record<keyof Address, string[]>>} */
const ALLOWED = {
  last: Object.keys(PRESETS),
  outcome: ["ok", "cancelled", "error"],
  cache_miss_reason: ["none", ...Object.keys(CAUSES)],
  cause: CAUSE_NAMES,
  order: [
    "newest",
    "slowest",
    "ttft_s",
    "tpot_s",
    "queue_s",
    "prefill_s",
    "decode_s",
    "input_length",
  ],
  by: ["model", "caller", "client", "session", "instance", "file", "route", "outcome"],
  sort: GROUP_ORDERS,
};
const LATEST_TIME_S = 1e10;
// Beyond this, a question about all of them takes long enough to be worth avoiding.
const LONG_HISTORY_REQUESTS = 200000;

/** Clears the invalid parameters, and returns a message for each. @param {Address} given */
function check(given) {
  const address = { ...given };
  /** @type {string[]} */
  const ignored = [];
  /** @param {keyof Address} key @param {string} expected */
  const ignore = (key, expected) => {
    ignored.push(`Ignoring ${key}=${address[key]} in the address: it must be ${expected}.`);
    address[key] = "";
  };
  for (const key of /** @type {(keyof Address)[]} */ (Object.keys(ALLOWED))) {
    const values = ALLOWED[key] ?? [];
    // A cause may be followed by its variant.
    const value = key === "cause" ? address.cause.split(":")[0] : address[key];
    if (address[key] && !values.includes(value)) ignore(key, `one of ${values.join(", ")}`);
  }
  for (const key of /** @type {const} */ (["since", "until"]))
    if (address[key] && !(+address[key] >= 0 && +address[key] < LATEST_TIME_S))
      ignore(key, "in Unix seconds");
  if (address.until && +address.until <= +address.since) ignore("until", "later than since");
  return { address, ignored };
}

/**
 * @param {Address} given @param {Status} status
 * @param {boolean} isFrozen the page claims to show an earlier moment, so nothing later is asked for
 */
export function scopeOf(given, { about, inFlight, engine, causes, lastEnd }, isFrozen) {
  const { address, ignored } = check(given);
  // Files have no present: their last minutes are those before their last request.
  const now = about.live ? about.now_s : (about.last_s ?? 0) + 0.001;
  const end = Math.max(now, lastEnd ?? now);
  const first = inFlight.reduce((least, { start }) => Math.min(least, start), about.first_s ?? now);
  const kept = { start: Math.min(first, now - 1), end };
  const isLong = about.requests > LONG_HISTORY_REQUESTS;
  const lacksTimestamps = !about.live && about.first_s === null;
  let preset =
    address.since || address.until ? "" : address.last || (about.live || isLong ? "1h" : "all");
  if (lacksTimestamps && preset) preset = "all";
  const since = Math.max(preset ? now - PRESETS[preset].seconds : +address.since, 0);
  const until = address.until ? +address.until : undefined;
  // Requests that are dated in the future belong to no range that ends now.
  const endsByNow = isFrozen || (about.dated_ahead && until === undefined);
  const askedUntil = endsByNow ? Math.max(Math.min(until ?? end, end), since) : until;
  const filters = Object.fromEntries(FILTERS.map((key) => [key, address[key]]));
  return {
    address,
    ignored,
    about,
    /** Its state now; undefined for files. */
    engine,
    causesNow: causes,
    /** All that is in flight, whatever the filters. */
    inFlight,
    kept,
    isLong,
    /** A log's rows may have no time of arrival. */
    lacksTimestamps,
    /** One of PRESETS, or "" for a range between given times. */
    preset,
    /** As asked for. */
    range: { start: since, end: until ?? end },
    /** The range, cut to what is kept. An axis that began earlier would suggest idleness. */
    known: { start: Math.max(since, kept.start), end: Math.min(until ?? end, end) },
    reachesNow: about.live && (until ?? now) >= now,
    filters,
    isFiltered: FILTERS.some((key) => address[key]),
    /** The range and the filters, for the API. */
    query: {
      since: since ? since.toFixed(3) : undefined,
      until: askedUntil?.toFixed(3),
      ...filters,
    },
    /** Changes when the user asks for other requests, but not as time passes. */
    key: JSON.stringify([preset, address.since, address.until, filters]),
  };
}

/** @typedef {ReturnType<typeof scopeOf>} Scope */

/** Those in flight that the filters allow. @param {Scope} scope */
export function matchingInFlight({ inFlight, filters, about }) {
  const asked = Object.entries(filters).filter(([, value]) => value);
  return inFlight.filter(({ attempt }) => {
    /** @type {Record<string, unknown>} */
    const labels = { ...attempt, instance: about.instance };
    return asked.every(([key, value]) => labels[key] === value);
  });
}

/** The change of address that shows `interval`. @param {Interval} interval */
export const between = ({ start, end }) => ({
  last: "",
  since: String(+start.toFixed(3)),
  until: String(+end.toFixed(3)),
});
