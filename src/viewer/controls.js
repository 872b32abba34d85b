// Choosing the range, and showing the range and the filters that are in force.

import { addressWith, FILTERS, go } from "./address.js";
import {
  byId,
  childrenOf,
  element,
  inputById,
  link,
  patchChildren,
  setCurrent,
  setNotice,
  setText,
} from "./dom.js";
import { clock, count, counted } from "./format.js";
import { between, PRESETS } from "./scope.js";
import { intervalText, lengthOf, MOVES, within, zoneAt } from "./time.js";

/** @import { Scope } from "./scope.js" */

/** @type {Record<string, string>} */
const FILTER_LABELS = { session_id: "session", cache_miss_reason: "cache miss" };

/** @param {Scope} scope */
function rangeName({ preset, about, known, range, address, lacksTimestamps }) {
  if (preset && lacksTimestamps)
    return "These rows have no trace_timestamp_s, so there are no charts";
  if (preset === "all") return `All that is kept, ${intervalText(known)}`;
  if (preset)
    return `The last ${PRESETS[preset].label}${about.live ? "" : ` recorded, ${intervalText(known)}`}`;
  if (!address.since) return `Until ${clock(range.end)}`;
  return address.until ? intervalText(range) : `Since ${clock(range.start)}`;
}

/** Why the charts may begin later than was asked. @param {Scope} scope */
function keptNote({ about, range, kept }) {
  if (range.start >= kept.start || !about.live) return "";
  if (!about.data_dir && about.requests >= about.max_recent_requests)
    return `Only the last ${count(about.requests)} requests are kept; --data-dir keeps more.`;
  return range.start ? `Nothing is kept from before ${clock(kept.start)}.` : "";
}

/** @param {Wire.About} about */
function sourceName({ live, instance, files }) {
  if (live) return instance ?? "";
  return files.length > 2 ? counted(files.length, "file") : files.join(", ");
}

/** @param {Scope} scope @param {(typeof FILTERS)[number]} key */
function filterChip({ address }, key) {
  const name = FILTER_LABELS[key] ?? key;
  const value = element("bdi.clipped", address[key]);
  const chip = link(addressWith({ [key]: "" }), "a.chip", element("span.muted", name), value, "×");
  chip.ariaLabel = chip.title = `Remove the filter ${name}: ${address[key]}`;
  return element("li", chip);
}

/** @param {Scope} scope */
export function showControls(scope) {
  for (const choice of childrenOf(byId("ranges"))) {
    const last = choice.dataset.last ?? "";
    if (last) choice.setAttribute("href", addressWith({ last, since: "", until: "" }));
    setCurrent(choice, last === scope.preset);
  }
  setText(byId("source"), sourceName(scope.about));
  patchChildren(byId("window"), [
    element("b", rangeName(scope)),
    element("span.muted", keptNote(scope)),
  ]);
  patchChildren(
    byId("filters"),
    FILTERS.filter((key) => scope.address[key]).map((key) => filterChip(scope, key)),
  );
  setNotice(byId("ignored"), scope.ignored.join(" "));
}

/** @param {number} seconds */
const localTime = (seconds) =>
  new Date((seconds - zoneAt(seconds)) * 1000).toISOString().slice(0, 19);

/**
 * When the clocks go back, a local time happens twice. This gives the one in the zone of `near`.
 * @param {string} local @param {number} near
 */
function parseLocal(local, near) {
  const inSameZone = new Date(`${local}Z`).getTime() / 1000 + zoneAt(near);
  return zoneAt(inSameZone) === zoneAt(near) ? inSameZone : new Date(local).getTime() / 1000;
}

/** @param {() => Scope | undefined} currentScope */
export function setUpControls(currentScope) {
  const [form, since, until] = [byId("range-form"), inputById("since"), inputById("until")];
  let offered = { start: 0, end: 0 };
  /** @param {HTMLInputElement} input */
  const secondsOf = (input) =>
    parseLocal(input.value, input === since ? offered.start : offered.end);
  form.addEventListener("beforetoggle", () => {
    const scope = currentScope();
    if (!scope) return;
    const { start, end } = scope.preset ? scope.known : scope.range;
    offered = { start: Math.floor(start), end: Math.ceil(end) };
    [since.value, until.value] = [localTime(offered.start), localTime(offered.end)];
    until.setCustomValidity("");
  });
  form.addEventListener("input", () =>
    until.setCustomValidity(secondsOf(until) > secondsOf(since) ? "" : "This must be after From."),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    go(between({ start: secondsOf(since), end: secondsOf(until) }));
    form.hidePopover();
  });
  byId("range-moves").addEventListener("click", ({ target }) => {
    const scope = currentScope();
    if (!scope || !(target instanceof HTMLButtonElement)) return;
    const moved = MOVES[target.value](lengthOf(scope.known) > 0 ? scope.known : scope.range);
    const isEverything = lengthOf(moved) >= lengthOf(scope.kept);
    go(isEverything ? { last: "all", since: "", until: "" } : between(within(moved, scope.kept)));
  });
}
