// A session turn by turn: what the prefix cache served of each prompt, and where that broke.

import { keyOf } from "./activity.js";
import { addressOf } from "./address.js";
import { outcomeBadge, phaseLabel } from "./bars.js";
import { fact } from "./detail.js";
import {
  arrowKeys,
  byId,
  element,
  link,
  patchChildren,
  setText,
  syncList,
  titled,
  withFlags,
} from "./dom.js";
import { clock, count, counted, DASH, duration, percent } from "./format.js";
import { showMiss } from "./miss.js";
import { setNote } from "./note.js";
import { read } from "./reader.js";
import { isMiss } from "./selection.js";

/** @typedef {import("./selection.js").Line} Line */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {Line[]} turns the latest, in order of arrival
 * @property {import("./selection.js").InFlight[]} live
 * @property {Record<string, any>} summary of all its turns
 * @property {import("./miss.js").Miss | null} miss of the first of `turns` that had one
 */

const MAX_TURNS = 500;

const list = byId("turns");
const chooseTabStop = arrowKeys(list, "a");

/** @param {string} id @param {Session["live"]} live @returns {Promise<Session>} */
export async function loadSession(id, live) {
  const [summary, { requests }] = await Promise.all([
    read("summary", { session_id: id }),
    read("requests", { session_id: id, limit: MAX_TURNS }),
  ]);
  /** @type {Line[]} */
  const turns = [...requests].reverse().sort((a, b) => a.trace_timestamp_s - b.trace_timestamp_s);
  const broken = turns.find(isMiss);
  const miss = broken?.span_id ? await read(`cache/${broken.span_id}`) : null;
  const unended = live.filter(({ spanId }) => !turns.some((turn) => turn.span_id === spanId));
  return { id, turns, live: unended, summary, miss };
}

/** @param {Line} turn */
const linkTo = (turn) => addressOf({ traceId: turn.trace_id, spanId: turn.span_id });

/** The prompt's tokens, by what became of them. @param {Line} turn */
function tokensOf({ input_length: input, cached_tokens: reused, missed_tokens: missed }) {
  if (input == null || reused == null) return { unknown: input };
  // With no earlier prompt to compare, nothing says whether the rest had been computed before.
  return { reused, recomputed: missed, fresh: input - reused - (missed ?? 0) };
}

/** @param {Line} turn @param {number} longest */
function promptBar(turn, longest) {
  const segments = Object.entries(tokensOf(turn)).map(([kind, tokens]) => {
    const segment = element(`span.tokens.${kind}`);
    segment.style.width = `${((tokens / longest) * 100).toFixed(2)}%`;
    return tokens > 0 && segment;
  });
  return turn.input_length != null && element("span.prompt", segments);
}

/** @param {Line} turn */
function remarkOn(turn) {
  const cause = turn.cache_miss_reason?.replace("_", " ");
  const place = turn.cache_miss_at &&
    turn.cache_miss_at !== "model" && [" at ", element("code", turn.cache_miss_at)];
  return element(
    "span.remark",
    isMiss(turn) && element("span.broke", `✕ ${cause}`, place),
    turn.outcome && turn.outcome !== "ok" && outcomeBadge(turn.outcome),
  );
}

/** @param {Line} turn @param {number} longest */
function turnCells(turn, longest) {
  const { reused, recomputed } = tokensOf(turn);
  const name = titled(
    `${turn.request_id}, ${clock(turn.trace_timestamp_s)}`,
    link(linkTo(turn), "a", count(turn.turn_id)),
  );
  name.ariaLabel = `Turn ${turn.turn_id ?? turn.request_id}`;
  return [
    element("td", name),
    element("td", promptBar(turn, longest), remarkOn(turn)),
    ...[turn.input_length, reused, recomputed].map((tokens) => element("td", count(tokens))),
    element("td", duration(turn.ttft_s)),
  ];
}

/** @param {import("./selection.js").InFlight} request */
const liveCells = (request) => [
  element("td", titled(request.id, link(addressOf(request), "a", "now"))),
  element(
    "td.muted",
    `${phaseLabel(request.phase ?? "in flight")}, ${duration(request.end - request.start)}`,
  ),
  ...Array.from({ length: 4 }, () => element("td", DASH)),
];

/** @param {Session} session @param {Wire.About} settings */
function verdict({ turns, miss }, settings) {
  const [first, ...later] = turns.filter(isMiss);
  if (first)
    return [
      element(
        "p.headline",
        "The cache broke in ",
        link(linkTo(first), "a", first.turn_id == null ? "this turn" : `turn ${first.turn_id}`),
        later.length ? `, and in ${counted(later.length, "later turn")}.` : ".",
      ),
      miss && element("p.finding", miss.text),
      miss && element("p.advice", miss.advice),
    ];
  const compared = turns.filter((turn) => turn.cache_miss_reason === "none").length;
  if (compared)
    return [
      element(
        "p.headline",
        `The cache did not break in the ${counted(compared, "turn")} compared.`,
      ),
    ];
  const why =
    settings.live && !settings.explain_cache
      ? "Prompts are compared only with --explain-cache."
      : "A turn is compared once it shares about 1 KiB with an earlier prompt, under --explain-cache.";
  return turns.length
    ? [
        element("p.headline", "No turn was compared with an earlier one."),
        element("p.advice", withFlags(why)),
      ]
    : [];
}

/** @param {Session} session */
function noteOn({ turns, live, summary }) {
  if (!turns.length && !live.length)
    return "No request of this session is kept. --session-from says where its id is found, and --data-dir keeps more.";
  if (summary.request_count > MAX_TURNS)
    return `The totals are of all ${count(summary.request_count)} turns, and the rest of the latest ${MAX_TURNS}.`;
  return "";
}

/** Its turns are counted whatever the range and the filters, so the link clears those. @param {string} id */
const listOf = (id) => `#${new URLSearchParams({ session_id: id, last: "all" })}`;

/** @param {Session} session */
const totals = ({ id, summary, turns }) => [
  fact("Turns", link(listOf(id), "a.to-list", count(summary.request_count))),
  fact("Reused", percent(summary.prefix_cache_hit_ratio)),
  fact("Recomputed, at most", count(summary.total_missed_tokens)),
  fact("Latest turn", clock(turns[turns.length - 1].trace_timestamp_s)),
];

/** @param {Session} session @param {Wire.About} settings */
export function showSession(session, settings) {
  const { turns, live } = session;
  setText(byId("detail-title"), session.id);
  setNote(byId("trace-note"), noteOn(session));
  patchChildren(byId("session-verdict"), verdict(session, settings).filter(Boolean));
  patchChildren(byId("session-facts"), turns.length ? totals(session) : []);
  showMiss(byId("session-miss"), turns.find(isMiss), session.miss, settings);

  const longest = Math.max(1, ...turns.map((turn) => turn.input_length ?? 0));
  const rows = [
    ...turns.map((turn) => ({
      key: keyOf(turn),
      cells: turnCells(turn, longest),
    })),
    ...live.map((request) => ({ key: request.key, cells: liveCells(request) })),
  ];
  syncList(
    list,
    rows,
    () => element("tr"),
    (row, { cells }) => patchChildren(row, cells),
  );
  chooseTabStop();
  byId("turns-section").hidden = !rows.length;
  const lacksCounts =
    turns.some((turn) => turn.outcome === "ok") &&
    turns.every((turn) => turn.cached_tokens == null);
  byId("no-cached-counts").hidden = !lacksCounts;
}
