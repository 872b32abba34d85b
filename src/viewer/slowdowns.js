// A time or a replica that was clearly slower than the rest, as `tracecar summary` finds them. These
// compare medians, so they show what is too slight in each request to be given a cause.

import { overlap } from "./activity.js";
import { addressWith } from "./address.js";
import { get } from "./api.js";
import { byId } from "./dom.js";
import { duration, FIGURE_NAMES } from "./format.js";
import { failureOf } from "./refresher.js";
import { shownReport } from "./report.js";
import { between } from "./scope.js";
import { intervalText, lengthOf, periodFor } from "./time.js";

/** @import { Part } from "./refresher.js" */
/** @import { Scope } from "./scope.js" */
/** @import { Remark } from "./verdict.js" */
/** @typedef {{spell?: Wire.Slower & {start_s: number, end_s: number}, replica?: Wire.Groups["slowest"]}} Slowdowns */

// A median needs 10 requests of one kind to be compared.
const REQUESTS_PER_PERIOD = 25;
const MIN_PERIODS = 4;
const MAX_PERIODS = 96;
// Among shorter periods, every burst would be a slow spell.
const MIN_PERIOD_S = 60;
const MIN_CONTEXT_S = 3600;

/** @type {(Slowdowns & {key: string}) | undefined} */
let answer;

/** A chosen range may lie wholly in a slow spell, so the time around it is compared too. @param {Scope} scope */
function comparedRange({ preset, known, kept }) {
  const margin = preset ? 0 : Math.max(lengthOf(known), MIN_CONTEXT_S);
  return {
    start: Math.max(known.start - margin, kept.start),
    end: Math.min(known.end + margin, kept.end),
  };
}

/** @param {Scope} scope @param {number} requests in its range */
async function findSpell(scope, requests) {
  if (!requests || !(lengthOf(scope.known) > 0)) return undefined;
  const range = comparedRange(scope);
  if (lengthOf(range) < MIN_PERIODS * MIN_PERIOD_S) return undefined;
  const expected = (requests * lengthOf(range)) / lengthOf(scope.known);
  const periods = Math.min(Math.max(expected / REQUESTS_PER_PERIOD, MIN_PERIODS), MAX_PERIODS);
  const { slower } = await get("series", {
    ...scope.filters,
    cause: "",
    since: range.start,
    until: range.end,
    every: `${Math.max(periodFor(range, periods), MIN_PERIOD_S)}s`,
    trend: "true",
  });
  const isWithin = slower && overlap({ start: slower.start_s, end: slower.end_s }, scope.known) > 0;
  return isWithin ? slower : undefined;
}

/** Among all instances, so that it stays when the page is narrowed to it. @param {Scope} scope */
async function findReplica({ query, address }) {
  const all = { ...query, cause: "", instance: "" };
  const { slowest } = await get("summary", { ...all, by: "instance", limit: 0 });
  return !address.instance || slowest?.name === address.instance ? slowest : undefined;
}

/** @type {Part} */
export const slowdownsPart = {
  root: byId("concerns"),
  question: (scope) => [scope.key, Boolean(shownReport(scope))],
  async load(scope) {
    const report = shownReport(scope);
    if (!report) return () => {};
    const { requests, engines } = report;
    const spell = await findSpell(scope, requests);
    const replica =
      engines.length > 1 || scope.address.instance ? await findReplica(scope) : undefined;
    return () => {
      answer = { key: scope.key, spell, replica };
    };
  },
};

/** @param {Wire.Slower} slower */
function comparison({ figure, p50_s, usual_p50_s, instance, model, route }) {
  const kind = [instance, model, route].filter(Boolean).join(", ");
  const median = `median ${FIGURE_NAMES[figure]}${kind ? ` for ${kind}` : ""}`;
  return `${median} was ${duration(p50_s)}, against ${duration(usual_p50_s)}.`;
}

/** Undefined while they are awaited. @param {Scope} scope @returns {Remark[] | undefined} */
export function slowdownRemarks(scope) {
  if (answer?.key !== scope.key) return failureOf(slowdownsPart) ? [] : undefined;
  const { spell, replica } = answer;
  /** @type {Remark[]} */
  const remarks = [];
  if (spell) {
    const interval = {
      start: Math.max(spell.start_s, Math.floor(scope.kept.start)),
      end: Math.min(spell.end_s, Math.ceil(scope.kept.end)),
    };
    remarks.push({
      key: "spell",
      tone: "warn",
      text: `It was slower from ${intervalText(interval)}: ${comparison(spell)}`,
      action: "Look there",
      href: addressWith({ ...between(interval), cause: "", order: "slowest" }),
    });
  }
  if (replica?.name)
    remarks.push({
      key: "replica",
      tone: "warn",
      text: `${replica.name} is slower than the other instances: its ${comparison(replica.slower)}`,
      action: "Show its requests",
      href: addressWith({ instance: replica.name, cause: "", order: "slowest" }),
    });
  return remarks;
}
