// What happened to the engine in the range: marks on every chart, and a list under them.

import { get } from "./api.js";
import { place } from "./bars.js";
import { byId, element, patchChildren, setText } from "./dom.js";
import { clock, count, duration } from "./format.js";
import { lengthOf } from "./time.js";

/** @import { Interval } from "./bars.js" */
/** @import { Part } from "./refresher.js" */
/** @import { Scope } from "./scope.js" */
/** @typedef {Interval & {kind: string, text: string, instance?: string | null}} EngineEvent */

const SHOWN_AT_ONCE = 4;
const MAX_LISTED = 200;
// Marks that are closer than this share of the axis look like one.
const MARK_SPACING = 0.01;
/** @type {Record<string, string>} */
const SPELLS = { silent: "Silent", hung: "Hung", down: "Down" };

/** @type {Wire.Events} */
const NONE = { runs: [], spells: [], loads: [] };
let answer = { key: "", events: NONE };

/** @param {() => void} onAnswer @returns {Part} */
export const eventsPart = (onAnswer) => ({
  root: byId("engine-events"),
  question: ({ key }) => [key],
  async load({ key, query: { since, until }, address: { instance } }) {
    const events = await get("events", { since, until, instance });
    return () => {
      answer = { key, events };
      onAnswer();
    };
  },
});

/** The number of slots at that time, if every engine had the same. @param {number} time */
export function slotsAt(time) {
  const started = answer.events.runs.filter(({ start_s }) => start_s <= time);
  const latest = new Map(started.map(({ instance, limits }) => [instance, limits.slots]));
  const values = new Set(latest.values());
  return values.size === 1 ? [...values][0] : null;
}

/** @param {Wire.Setting} value */
function settingText(value) {
  if (typeof value === "boolean") return value ? "given" : "not given";
  return value === null ? "hidden" : String(value);
}

/** @param {Wire.Run} run @returns {EngineEvent[]} */
function startOf({ start_s, instance, started_by_tracecar, previous_ending, since_previous }) {
  const changes = Object.entries(since_previous?.changes ?? {}).map(
    ([name, [before, after]]) => `${name} ${settingText(before)} → ${settingText(after)}`,
  );
  // A run also begins when tracecar is restarted in front of an engine that was not.
  const hadEnded = previous_ending !== null && previous_ending !== "unwatched";
  if (!started_by_tracecar && !hadEnded && !changes.length) return [];
  let text = since_previous ? "Restarted" : "Started";
  if (changes.length) text += `: ${changes.join(", ")}`;
  else if (since_previous?.has_settings && !since_previous.hidden.length)
    text += " with the same settings";
  return [{ kind: "start", start: start_s, end: start_s, instance, text }];
}

/** @param {Wire.Run} run @returns {EngineEvent[]} */
function exitOf({ ending, end_s, exit_status, instance }) {
  if (ending !== "exited" || end_s === null) return [];
  const text = exit_status === null ? "Exited" : `Exited with status ${exit_status}`;
  return [{ kind: "exit", start: end_s, end: end_s, instance, text }];
}

/** History has a spell only until its latest sample, so the present one comes from the status. @param {Scope} scope @returns {EngineEvent[]} */
function spellsOf({ engine, about, address }) {
  let spells = answer.events.spells;
  const isOurs = !address.instance || address.instance === about.instance;
  if (engine && isOurs && Object.hasOwn(SPELLS, engine.state)) {
    const { state, since_s: start_s } = engine;
    const present = { state, start_s, end_s: about.now_s, instance: about.instance };
    spells = [...spells.filter(({ end_s }) => end_s < start_s - 0.001), present];
  }
  return spells.map(({ state, start_s: start, end_s: end, instance }) => {
    return {
      kind: state,
      start,
      end,
      instance,
      // A spell with one sample has no known length.
      text: SPELLS[state] + (end > start ? ` for ${duration(end - start)}` : ""),
    };
  });
}

/** @param {Wire.Load} load @returns {EngineEvent} */
const loadOf = ({ model, start_s, seconds, run_id }) => ({
  kind: "load",
  start: start_s,
  end: start_s,
  instance: answer.events.runs.find(({ id }) => id === run_id)?.instance,
  text: `Loaded ${model ?? "a model"}${seconds === null ? "" : ` in ${duration(seconds)}`}`,
});

/** @param {EngineEvent[]} events @param {Interval} axis */
function marksOf(events, axis) {
  /** @param {number} time */
  const column = (time) => Math.round((time - axis.start) / lengthOf(axis) / MARK_SPACING);
  const apart = new Map(
    events.map((event) => [`${event.kind} ${column(event.start)} ${column(event.end)}`, event]),
  );
  return [...apart.values()].map((event) =>
    place(element(`span.event-mark.is-${event.kind}`), event, axis),
  );
}

/** @param {EngineEvent} event @param {boolean} namesInstance */
const itemOf = ({ kind, start, text, instance }, namesInstance) =>
  element(
    "li",
    element(`span.event-key.is-${kind}`),
    element("span.muted", clock(start)),
    element("span", namesInstance && instance && `${instance}: `, text),
  );

/** @param {Scope} scope @param {Interval} axis that of the charts */
export function showEngineEvents(scope, axis) {
  if (answer.key !== scope.key) return;
  const { runs, loads } = answer.events;
  const until = scope.address.until ? scope.range.end : Infinity;
  const events = [
    ...runs.flatMap(startOf),
    ...runs.flatMap(exitOf),
    ...spellsOf(scope),
    ...loads.map(loadOf),
  ]
    .filter(({ start, end }) => end >= scope.range.start && start < until)
    .sort((a, b) => b.start - a.start);
  for (const layer of byId("tiles").querySelectorAll(".tile:not([hidden]) .event-marks"))
    patchChildren(layer, marksOf(events, axis));

  const namesInstance = new Set(runs.map(({ instance }) => instance)).size > 1;
  const items = events.slice(0, MAX_LISTED).map((event) => itemOf(event, namesInstance));
  const earlier = events.length - SHOWN_AT_ONCE;
  const cut = events.length > MAX_LISTED ? `; the latest ${MAX_LISTED} are listed` : "";
  patchChildren(byId("latest-events"), items.slice(0, SHOWN_AT_ONCE));
  patchChildren(byId("earlier-events"), items.slice(SHOWN_AT_ONCE));
  setText(byId("more-events-title"), `${count(earlier)} earlier${cut}`);
  byId("more-events").hidden = earlier <= 0;
  byId("engine-events").classList.toggle("none", !events.length);
}
