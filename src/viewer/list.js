// The list of requests, with its search and its order.

import { distinct, finished } from "./activity.js";
import { addressOf, addressWith, go, readAddress, replaceAddress } from "./address.js";
import { get } from "./api.js";
import { outcomeBadge } from "./bars.js";
import {
  arrowKeys,
  byId,
  childrenOf,
  element,
  holdsSelection,
  inputById,
  isInUse,
  link,
  patchChildren,
  setCurrent,
  setText,
  syncList,
  targetOf,
} from "./dom.js";
import { clock, count, DASH, duration } from "./format.js";
import { abbreviator } from "./names.js";
import { matchingInFlight } from "./scope.js";

/** @import { Activity } from "./activity.js" */
/** @import { Part } from "./refresher.js" */
/** @import { Scope } from "./scope.js" */
/** @typedef {{label: string, order?: string, show: (record: Partial<Wire.Finished>) => string}} Measure */
/** @typedef {{request: Activity, label: string, value: string}} Worst */

const FIRST_ROWS = 10;
const MORE_ROWS = 50;
const TYPING_MS = 150;

/** Unless the engine timed it, a decode includes the waits for a slow client.
 * @param {Partial<Wire.Finished>} record */
function decodeOf({ decode_s, decode_source, client_blocked_s }) {
  const isHeldUp =
    decode_s && decode_source !== "engine" && (client_blocked_s ?? 0) >= decode_s / 10;
  return duration(decode_s) + (isHeldUp ? " with a slow client" : "");
}

/** @type {Measure[]} */
const MEASURES = [
  {
    label: "Arrived",
    order: "newest",
    show: (r) => (r.trace_timestamp_s ? clock(r.trace_timestamp_s) : DASH),
  },
  { label: "Latency", order: "slowest", show: (r) => duration(r.latency_s) },
  { label: "TTFT", order: "ttft_s", show: (r) => duration(r.ttft_s) },
  { label: "TPOT", order: "tpot_s", show: (r) => duration(r.tpot_s) },
  { label: "Queue", order: "queue_s", show: (r) => duration(r.queue_s) },
  { label: "Prefill", order: "prefill_s", show: (r) => duration(r.prefill_s) },
  { label: "Decode", order: "decode_s", show: decodeOf },
  { label: "Stall", show: (r) => duration(r.max_stall_s) },
  { label: "Prompt", order: "input_length", show: (r) => count(r.input_length) },
  { label: "Cached", show: (r) => count(r.cached_tokens) },
  { label: "Output", show: (r) => count(r.output_length) },
];
const LABELS = /** @type {const} */ ([
  ["Model", "model", "model"],
  ["Caller", "caller", "caller"],
  ["Session", "session_id", "session"],
]);

const body = byId("rows");
const chooseTabStop = arrowKeys(body, "td:first-child a");
let isScrollPending = false;
let limit = FIRST_ROWS;
let limitedFor = "";
let answer = { question: "", requests: /** @type {Activity[]} */ ([]) };
let shown = answer;
/** The search that the box and the address last agreed on. */
let submitted = "";
let isFocusPending = false;

/** @param {Scope} scope */
function questionOf({ key, address }) {
  const chosen = JSON.stringify([key, address.search, address.order]);
  if (chosen !== limitedFor) [limit, limitedFor] = [FIRST_ROWS, chosen];
  return `${chosen} ${limit}`;
}

/** @type {Part} */
export const listPart = {
  root: byId("list"),
  question: (scope) => [questionOf(scope)],
  async load(scope) {
    const { address, query, filters } = scope;
    const [question, q] = [questionOf(scope), address.search.trim()];
    // Someone who has an id seldom knows its time, so a search ignores the range.
    const { requests } = await get("requests", {
      ...(q ? filters : query),
      q,
      order: address.order,
      limit: limit + 1,
    });
    return () => {
      answer = { question, requests: requests.map(finished) };
    };
  },
};

/** @param {Activity} request */
const namesOf = ({ id, traceId, spanId, record, attempt }) => {
  const source = record ?? attempt;
  const labels = [...LABELS.map(([, key]) => source?.[key]), source?.client, source?.agent_id];
  return [id, traceId, spanId, ...labels].map((name) => name?.toLowerCase());
};

/** The API knows only those that have ended. @param {Scope} scope @param {Activity[]} ended */
function withInFlight(scope, ended) {
  const search = scope.address.search.trim().toLowerCase();
  if (!search) return ended;
  const live = matchingInFlight(scope).filter(
    (request) =>
      namesOf(request).some((name) => name?.includes(search)) &&
      !ended.some(({ key }) => key === request.key),
  );
  // Those in flight have no figures yet, so they end a list that is sorted by one.
  const { order } = scope.address;
  if (order) return order === "newest" ? [...live, ...ended] : [...ended, ...live];
  const all = [...live, ...ended];
  return distinct([...all.filter((request) => namesOf(request).includes(search)), ...all]);
}

/** @param {Activity} request */
function outcomeOf({ record }) {
  if (!record) return ["▸ in flight"];
  return [
    outcomeBadge(record.outcome),
    (record.status ?? 0) >= 400 && ` ${record.status}`,
    record.prompt_truncated && element("span.aside.bad", "truncated"),
  ];
}

/** @param {Activity[]} requests @param {string | undefined} openKey */
function showRows(requests, openKey) {
  const idName = abbreviator(requests.map(({ id }) => id));
  const labelNames = LABELS.map(([, key]) =>
    abbreviator(
      requests.map((r) => (r.record ?? r.attempt)?.[key]),
      10,
      8,
    ),
  );
  syncList(
    body,
    requests,
    () => element("tr"),
    (row, request) => {
      const source =
        request.record ?? request.attempt ?? /** @type {Partial<Wire.Finished>} */ ({});
      const labels = LABELS.map(([, key, target], i) => {
        const name = source[key];
        if (name == null) return element("td.label", DASH);
        const href = addressWith({
          [target]: name,
          ...(target === "session" && { trace: "", span: "" }),
        });
        return element(
          "td.label",
          Object.assign(link(href, "a", labelNames[i](name)), { tabIndex: -1 }),
        );
      });
      patchChildren(row, [
        element("td", link(addressOf(request), "a.id", idName(request.id))),
        element("td", outcomeOf(request)),
        ...MEASURES.map(({ show }) => element("td.measure", show(source))),
        ...labels,
      ]);
      setCurrent(row, request.key === openKey);
    },
  );
  chooseTabStop();
}

/** @param {Scope} scope @param {boolean} isEmpty */
function showNoMatch({ address, isFiltered }, isEmpty) {
  const trace = address.search.trim().toLowerCase();
  const where = isFiltered ? " with these filters" : "";
  patchChildren(byId("no-match"), [
    trace
      ? `No kept request matches${where}. `
      : `None in this range${where}${address.order ? " has the figure that orders the list" : ""}.`,
    /^[0-9a-f]{32}$/.test(trace) &&
      link(addressOf({ traceId: trace }), "a", "Look for a trace with this id."),
  ]);
  byId("no-match").hidden = !isEmpty;
}

/** @param {string} order @returns {Worst | undefined} */
function worstBy(order) {
  const [request] = answer.requests;
  const measure = MEASURES.find((each) => each.order === order);
  if (!request?.record || !measure || order === "newest" || order === "input_length")
    return undefined;
  const label = measure.label.replace(/^[A-Z][a-z]/, (start) => start.toLowerCase());
  return { request, label, value: measure.show(request.record) };
}

/**
 * Gives the first request, if the list is ordered by how long something took.
 * @param {Scope} scope @param {string | undefined} openKey
 */
export function showList(scope, openKey) {
  const { search, outcome } = scope.address;
  const order = scope.address.order || "newest";
  if (search !== submitted) inputById("search").value = submitted = search;
  inputById("outcome").value = outcome;
  for (const heading of childrenOf(byId("columns")))
    heading.ariaSort = heading.dataset.order === scope.address.order ? "descending" : null;
  if (answer.question !== questionOf(scope)) return undefined;

  // Rows keep their places while they are in use; their values still follow the answer.
  const byKey = new Map(answer.requests.map((request) => [request.key, request]));
  const isHeld = shown.question === answer.question && shown.requests.length > 0 && isInUse(body);
  shown = isHeld
    ? { ...shown, requests: shown.requests.map((request) => byKey.get(request.key) ?? request) }
    : answer;
  const requests = withInFlight(scope, shown.requests);
  showRows(requests.slice(0, limit), openKey);
  if (isFocusPending && document.activeElement === byId("search")) body.querySelector("a")?.focus();
  isFocusPending = false;
  const isBehind = answer.requests.some(({ key }, i) => key !== shown.requests[i]?.key);
  const notes = [
    search.trim() ? "from all that is kept" : order === "newest" && "the latest to end first",
    isBehind && "held while in use: there are newer ones",
  ];
  setText(byId("recent-note"), notes.filter(Boolean).join(" · "));
  byId("more-rows").hidden = requests.length <= limit;
  showNoMatch(scope, !requests.length);
  return search ? undefined : worstBy(order);
}

/** Scrolls to the list after a link to it. Call it once the sections above have their height. */
export function scrollToListIfPending() {
  if (!isScrollPending) return;
  isScrollPending = false;
  byId("list").scrollIntoView({ block: "center" });
  byId("recent-title").focus({ preventScroll: true });
}

/** @param {Measure} measure */
function createHeading({ label, order }) {
  if (!order) return element("th.measure", label);
  const heading = element("th.measure", element("button", label));
  heading.dataset.order = order;
  heading.addEventListener("click", () => {
    // With no order, a search has its exact matches first.
    const isDefault = order === "newest" && !readAddress().search.trim();
    replaceAddress({ order: isDefault ? "" : order });
  });
  return heading;
}

/** @param {() => void} update */
export function setUpList(update) {
  const search = inputById("search");
  let typing = 0;
  byId("columns").append(
    element("th", "Request"),
    element("th", "Outcome"),
    ...MEASURES.map(createHeading),
    ...LABELS.map(([label]) => element("th.label", label)),
  );
  const submit = () => {
    clearTimeout(typing);
    submitted = search.value;
    replaceAddress({ search: submitted });
  };
  search.addEventListener("input", () => {
    isFocusPending = false;
    clearTimeout(typing);
    typing = setTimeout(submit, TYPING_MS);
  });
  search.addEventListener("change", submit);
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    // The rows may still be those of the search before.
    isFocusPending = true;
    submit();
    update();
  });
  byId("outcome").addEventListener("change", () => go({ outcome: inputById("outcome").value }));
  body.addEventListener("click", (event) => {
    const row = targetOf(event).closest("tr");
    if (!row || targetOf(event).closest("a") || holdsSelection(row)) return;
    row.querySelector("a")?.focus({ preventScroll: true });
    row.querySelector("a")?.click();
  });
  document.addEventListener("click", (event) => {
    if (!targetOf(event).closest("a.to-list") || event.ctrlKey || event.metaKey) return;
    isScrollPending = true;
    // The address may be the same, and then nothing else would draw.
    requestAnimationFrame(update);
  });
  byId("more-rows").addEventListener("click", () => {
    limit += MORE_ROWS;
    update();
  });
}
