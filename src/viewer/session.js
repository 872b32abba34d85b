// A session turn by turn: what the prefix cache served of each prompt, and where that broke.

import { keyOf } from "./activity.js";
import { addressOf } from "./address.js";
import { outcomeBadge, phaseLabel } from "./bars.js";
import { causeCard, cureNode } from "./cause_card.js";
import { contextUse, fact, turnNumber } from "./detail.js";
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
import { isExpectedMiss, isMiss } from "./selection.js";

/**
 * @typedef {import("./selection.js").Line} Line
 * @typedef {import("./findings.js").Finding} Finding
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {Line[]} turns the latest, in order of arrival
 * @property {import("./selection.js").InFlight[]} live
 * @property {Record<string, any>} summary of all its turns
 * @property {import("./miss.js").Miss | null} miss of the first of `turns` that broke the cache
 * @property {Finding} [missFinding] about that miss
 * @property {Wire.Trouble} [truncation] of all the `turns` whose prompts were truncated
 */

const MAX_TURNS = 500;
const COLUMN_COUNT = 7;

const list = byId("turns");
const chooseTabStop = arrowKeys(list, "a");

/** @param {Line} turn */
const brokeCache = (turn) => isMiss(turn) && !isExpectedMiss(turn);

/** @param {Line} turn */
const wasTruncated = (turn) => turn.prompt_truncated === true;

/** @param {Line | undefined} turn @returns {Promise<Finding | undefined>} */
async function loadMissFinding(turn) {
  /** @type {import("./findings.js").Explanation | null} */
  const explanation = turn?.span_id ? await read(`explain/${turn.span_id}`) : null;
  return explanation?.findings.find(({ cause }) => cause === "cache_miss");
}

/** The cure of one turn may be too small for the next, so this asks for that of all.
 * @param {string} session_id @param {Line[]} truncated */
async function loadTruncation(session_id, truncated) {
  if (!truncated.length) return undefined;
  const [first, last] = [truncated[0], truncated[truncated.length - 1]];
  const range = first.trace_timestamp_s && {
    since: first.trace_timestamp_s - 1,
    until: last.trace_timestamp_s + 1,
  };
  /** @type {Wire.Report} */
  const { causes } = await read("report", { session_id, ...range });
  return causes.find(({ cause }) => cause === "context_truncated");
}

/** @param {string} id @param {Session["live"]} live @returns {Promise<Session>} */
export async function loadSession(id, live) {
  const [summary, { requests }] = await Promise.all([
    read("summary", { session_id: id }),
    read("requests", { session_id: id, limit: MAX_TURNS }),
  ]);
  /** @type {Line[]} */
  const turns = [...requests].reverse().sort((a, b) => a.trace_timestamp_s - b.trace_timestamp_s);
  const broken = turns.find(brokeCache);
  const [miss, missFinding, truncation] = await Promise.all([
    broken?.span_id ? read(`cache/${broken.span_id}`) : null,
    loadMissFinding(broken),
    loadTruncation(id, turns.filter(wasTruncated)),
  ]);
  const unended = live.filter(({ spanId }) => !turns.some((turn) => turn.span_id === spanId));
  return { id, turns, live: unended, summary, miss, missFinding, truncation };
}

/** @param {Line} turn */
const linkTo = (turn) => addressOf({ traceId: turn.trace_id, spanId: turn.span_id });

/** The prompt's tokens, by what became of them. @param {Line} turn */
function tokensOf({ input_length: input, cached_tokens: reused, missed_tokens: missed }) {
  if (input == null || reused == null) return { unknown: input };
  // With no earlier prompt to compare, nothing says whether the rest had been computed before.
  return { reused, recomputed: missed, fresh: input - reused - (missed ?? 0) };
}

/** @param {Line} turn @param {number} scale the tokens that fill the cell */
function promptBar(turn, scale) {
  const share = (/** @type {number} */ tokens) => `${((tokens / scale) * 100).toFixed(2)}%`;
  const segments = Object.entries(tokensOf(turn)).map(([kind, tokens]) => {
    const isExpected = kind === "recomputed" && isExpectedMiss(turn);
    const segment = element(`span.tokens.${isExpected ? "expected" : kind}`);
    segment.style.width = share(tokens);
    return tokens > 0 && segment;
  });
  const limit = element("span.limit");
  limit.style.left = share(turn.context_tokens);
  return (
    turn.input_length != null && element("span.prompt", segments, showsLimit(turn, scale) && limit)
  );
}

/** @param {Line} turn @param {number} scale */
const showsLimit = ({ context_tokens: size }, scale) => size != null && size <= scale;

/** The context size is left out while it would squeeze every prompt into a corner. @param {Line[]} turns */
function scaleOf(turns) {
  const longest = Math.max(1, ...turns.map((turn) => turn.input_length ?? 0));
  const sizes = turns.map((turn) => turn.context_tokens ?? 0);
  return Math.max(longest, ...sizes.filter((size) => size <= 4 * longest));
}

/** @param {string | null | undefined} name one of the API's */
const spaced = (name) => name?.replaceAll("_", " ");

/** @param {Line} turn */
function missRemark(turn) {
  const { cache_miss_reason: reason, cache_miss_detail: detail, cache_miss_at: at } = turn;
  if (isExpectedMiss(turn)) {
    const subject = spaced(turn.detail?.cache_miss?.subject);
    return element("span.expected-miss.muted", "expected miss", subject && `: ${subject}`);
  }
  const place = at &&
    at !== "model" && [reason === "setting_changed" ? ": " : " at ", element("code", at)];
  return element("span.broke", `✕ ${spaced(reason)}`, detail && `: ${spaced(detail)}`, place);
}

/** @param {Line} turn */
const remarkOn = (turn) =>
  element(
    "span.remark",
    wasTruncated(turn) && element("b.bad", "prompt truncated"),
    isMiss(turn) && missRemark(turn),
    turn.outcome && turn.outcome !== "ok" && outcomeBadge(turn.outcome),
  );

/** @param {Line} turn */
const numberOf = ({ turn_id }) => (turn_id == null ? null : turnNumber(turn_id));

/** @param {Line} turn @param {number} scale */
function turnCells(turn, scale) {
  const { reused, recomputed } = tokensOf(turn);
  const name = titled(
    `${turn.request_id}, ${clock(turn.trace_timestamp_s)}`,
    link(linkTo(turn), "a", numberOf(turn) ?? DASH),
  );
  name.ariaLabel = `Turn ${numberOf(turn) ?? turn.request_id}`;
  return [
    element("td", name),
    element("td", promptBar(turn, scale), remarkOn(turn)),
    ...[turn.input_length, reused, recomputed].map((tokens) => element("td", count(tokens))),
    element("td", duration(turn.ttft_s)),
    // What is left of a truncated prompt says nothing of how much was sent.
    wasTruncated(turn) ? element("td.bad", "over") : element("td", percent(contextUse(turn))),
  ];
}

/** @param {import("./selection.js").InFlight} request */
const liveCells = (request) => [
  element("td", titled(request.id, link(addressOf(request), "a", "now"))),
  element(
    "td.muted",
    `${phaseLabel(request.phase ?? "in flight")}, ${duration(request.end - request.start)}`,
  ),
  ...Array.from({ length: COLUMN_COUNT - 2 }, () => element("td", DASH)),
];

/** @param {string} agent "" for the main one @param {number} turnCount */
function lineHeading(agent, turnCount) {
  const name = agent ? ["Subagent ", element("bdi.id", agent)] : "Main agent";
  const heading = element("th", name, " ", element("span.muted", counted(turnCount, "turn")));
  return {
    key: `agent ${agent}`,
    isHeading: true,
    cells: [Object.assign(heading, { colSpan: COLUMN_COUNT })],
  };
}

/** Each subagent has a conversation of its own, so its turns stand together, after the main agent's.
 * @param {Session} session @param {number} scale */
function rowsOf({ turns, live }, scale) {
  const rows = [
    ...turns.map((turn) => ({
      agent: turn.agent_id,
      key: keyOf(turn),
      cells: turnCells(turn, scale),
    })),
    ...live.map((each) => ({
      agent: each.attempt?.agent_id,
      key: each.key,
      cells: liveCells(each),
    })),
  ].map((row) => ({ ...row, agent: row.agent ?? "", isHeading: false }));
  const agents = new Set(["", ...rows.map(({ agent }) => agent)]);
  if (agents.size === 1) return rows;
  return [...agents].flatMap((agent) => {
    const own = rows.filter((row) => row.agent === agent);
    return own.length ? [lineHeading(agent, own.length), ...own] : [];
  });
}

/** @param {string} event @param {Line[]} turns those in which it happened */
const headlineOf = (event, [first, ...later]) =>
  element(
    "p.headline",
    `${event} in `,
    link(linkTo(first), "a", first.turn_id == null ? "this turn" : `turn ${numberOf(first)}`),
    later.length ? `, and in ${counted(later.length, "later turn")}.` : ".",
  );

/** @param {Session} session */
function truncationVerdict({ turns, truncation }) {
  if (!turns.some(wasTruncated)) return [];
  return [
    headlineOf("The prompt was truncated", turns.filter(wasTruncated)),
    truncation && element("ul", element("li.caused", causeCard(truncation))),
  ];
}

/** @param {Session} session @param {Wire.About} settings */
function cacheVerdict({ turns, miss, missFinding }, settings) {
  const cure = missFinding?.cure;
  if (turns.some(brokeCache))
    return [
      headlineOf("The cache broke", turns.filter(brokeCache)),
      miss && element("p.finding", miss.text),
      miss?.advice && miss.advice !== cure?.text && element("p.advice", withFlags(miss.advice)),
      cureNode(cure),
    ];
  // The comparison is of the prompts as they were sent, which the engine did not use.
  if (turns.some(wasTruncated)) return [];
  const compared = counted(turns.filter((turn) => turn.cache_miss_reason).length, "turn");
  const expected = turns.filter(isExpectedMiss).length;
  const hasCounts = turns.some((turn) => turn.cached_tokens != null);
  if (turns.some((turn) => turn.cache_miss_reason))
    return [
      element(
        "p.headline",
        hasCounts
          ? `The cache did not break in the ${compared} compared.`
          : `Nothing in the prompts broke the cache in the ${compared} compared.`,
      ),
      expected > 0 &&
        element("p.finding", `${counted(expected, "turn")} had a miss that was expected.`),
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
  fact(
    turns.some(isExpectedMiss) ? "Recomputed unexpectedly, at most" : "Recomputed, at most",
    count(summary.total_missed_tokens),
  ),
  fact("Latest turn", clock(turns[turns.length - 1].trace_timestamp_s)),
];

/** @param {Session} session @param {Wire.About} settings */
export function showSession(session, settings) {
  const { turns } = session;
  setText(byId("detail-title"), session.id);
  setNote(byId("trace-note"), noteOn(session));
  patchChildren(
    byId("session-verdict"),
    [...truncationVerdict(session), ...cacheVerdict(session, settings)].filter(Boolean),
  );
  patchChildren(byId("session-facts"), turns.length ? totals(session) : []);
  showMiss(byId("session-miss"), turns.find(brokeCache), session.miss, settings);

  const scale = scaleOf(turns);
  const rows = rowsOf(session, scale);
  syncList(
    list,
    rows,
    ({ isHeading }) => element(isHeading ? "tr.line" : "tr"),
    (row, { cells }) => patchChildren(row, cells),
  );
  byId("turn-table").classList.toggle(
    "no-context",
    turns.every((turn) => turn.context_tokens == null),
  );
  byId("expected-key").hidden = !turns.some(isExpectedMiss);
  byId("context-key").hidden = !turns.some((turn) => showsLimit(turn, scale));
  chooseTabStop();
  byId("turns-section").hidden = !rows.length;
  const lacksCounts =
    turns.some((turn) => turn.outcome === "ok") &&
    turns.every((turn) => turn.cached_tokens == null);
  byId("no-cached-counts").hidden = !lacksCounts;
}
