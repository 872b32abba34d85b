// Which stretch of time the timeline shows, and which requests get a lane in it.

import { distinct, finished, meanInFlight, overlap } from "./activity.js";
import { get } from "./api.js";
import { byId, isInUse, setText } from "./dom.js";
import { counted } from "./format.js";
import { panAndZoomByPointer } from "./gestures.js";
import { revealLane, showLanes, showRuler } from "./lanes.js";
import { loadPeriods } from "./over_time.js";
import { matchingInFlight } from "./scope.js";
import { intervalText, lengthOf, MOVES, periodFor, within, zoomed } from "./time.js";

/** @import { Activity } from "./activity.js" */
/** @import { Interval } from "./bars.js" */
/** @import { Open } from "./lanes.js" */
/** @import { Part } from "./refresher.js" */
/** @import { Scope } from "./scope.js" */

const LATEST_LANES = 11;
const MAX_LANES = 200;
const DENSITY_COLUMNS = 120;
const IDLE_GAP_S = 15;

/** Where the user has moved it to. @type {Interval | undefined} */
let userRange;
/** The open request, while the timeline follows it. @type {Open | undefined} */
let followed;
/** @type {Open | undefined} */
let open;
let isOpenRevealed = false;
let revealedFor = "";
let scopeKey = "";
let bounds = { start: 0, end: 1 };
let shownRange = bounds;
let answer = {
  scopeKey,
  /** Changes when the user chooses other requests or another range. */
  choice: "",
  range: bounds,
  requests: /** @type {Activity[]} */ ([]),
  /** Only where there are more requests than lanes. */
  density: /** @type {(Interval & {mean: number})[] | undefined} */ (undefined),
  isHeld: false,
};

/** Undefined while it follows the latest requests. @param {Scope} scope */
function chosenRange({ preset, known, range }) {
  if (followed) return zoomed(followed, 1.4);
  return userRange ?? (preset ? undefined : lengthOf(known) > 0 ? known : range);
}

/** Unfiltered while a request is open: the ones that slowed it may not match. @param {Scope} scope */
const filtersOf = ({ filters }) => (open ? {} : filters);
/** @param {Scope} scope */
const inFlightOf = (scope) => (open ? scope.inFlight : matchingInFlight(scope));

/** Stops at a long idle gap, which would squeeze the bars to nothing. @param {Scope} scope */
async function latestRange(scope) {
  /** @type {{requests: Wire.Finished[]}} */
  const { requests } = await get("requests", { ...scope.query, limit: LATEST_LANES });
  const newest = [...requests.map(finished), ...inFlightOf(scope)]
    .sort((a, b) => b.start - a.start)
    .slice(0, LATEST_LANES);
  if (!newest.length) return scope.known;
  let { start, end } = newest[0];
  for (const request of newest) {
    if (start - request.end > Math.max(IDLE_GAP_S, end - start)) break;
    [start, end] = [request.start, Math.max(end, request.end)];
  }
  return zoomed({ start, end }, 1.02);
}

/** @type {Part} */
export const timelinePart = {
  root: byId("timeline"),
  question: (scope) => [scope.key, userRange, followed?.key, open && scope.isFiltered],
  async load(scope) {
    const chosen = chosenRange(scope);
    const choice = JSON.stringify([scope.key, userRange]);
    const isHeld = !chosen && answer.requests.length > 0 && isInUse(byId("lanes"));
    const range = chosen ?? (isHeld ? answer.range : await latestRange(scope));
    const filters = filtersOf(scope);
    const during = { ended_since: range.start.toFixed(6), until: range.end.toFixed(6) };
    // The longest, since those are the ones that can be seen, and that held others up.
    const { requests } = await get("requests", {
      ...filters,
      ...during,
      order: "slowest",
      limit: MAX_LANES + 1,
    });
    const isCrowded = requests.length > MAX_LANES;
    const periods = isCrowded
      ? await loadPeriods(range, periodFor(range, DENSITY_COLUMNS), filters, inFlightOf(scope))
      : undefined;
    if (isCrowded && open)
      requests.unshift(
        ...(await get("requests", { ...during, span_id: open.key.split("/")[1], limit: 1 }))
          .requests,
      );
    return () => {
      if (scope.key !== answer.scopeKey) byId("lanes").style.minHeight = "";
      const density = periods?.map(({ start, end, period }) => ({
        start,
        end,
        mean: period.mean_in_flight ?? 0,
      }));
      answer = {
        scopeKey: scope.key,
        choice,
        range,
        density,
        isHeld,
        requests: distinct(requests.map(finished)).slice(0, MAX_LANES),
      };
    };
  },
};

/** @param {Activity[]} requests @param {Interval} range */
const densityOf = (requests, range) =>
  Array.from({ length: DENSITY_COLUMNS }, (_, i) => {
    const [start, end] = [i, i + 1].map(
      (n) => range.start + (lengthOf(range) * n) / DENSITY_COLUMNS,
    );
    return { start, end, mean: meanInFlight(requests, { start, end }) };
  });

/** The index of the first that failed, if a tenth did, and otherwise of the longest. @param {Activity[]} requests */
function worstAmong(requests) {
  const failed = requests.filter(({ record }) => record?.outcome === "error");
  if (failed.length >= requests.length / 10) return requests.indexOf(failed[0]);
  const lengths = requests.map(lengthOf);
  return lengths.indexOf(Math.max(...lengths));
}

/** @param {Scope} scope @param {Open | undefined} request */
function follow(scope, request) {
  if (scope.key !== scopeKey) userRange = undefined;
  scopeKey = scope.key;
  if (request?.key !== open?.key) {
    isOpenRevealed = false;
    followed = request && !(userRange && overlap(request, userRange) >= 0) ? request : undefined;
  } else if (followed) followed = request;
  open = request;
  const end = answer.requests.reduce((latest, { end }) => Math.max(latest, end), scope.kept.end);
  bounds = zoomed({ start: scope.kept.start, end }, 1.1);
}

/** @param {Scope} scope @param {Interval} range @param {number} laneCount */
function note(scope, range, laneCount) {
  const isHeld = scope.reachesNow && (userRange !== undefined || answer.isHeld) && !followed;
  return [
    intervalText(range),
    answer.density ? `the ${MAX_LANES} longest requests` : counted(laneCount, "request"),
    open && scope.isFiltered && "unfiltered",
    isHeld && (userRange ? "held here until Reset" : "held while in use"),
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Scope} scope @param {Open | undefined} request */
export function showTimeline(scope, request) {
  follow(scope, request);
  const range = chosenRange(scope) ?? answer.range;
  if (!range.start) return;
  const all = distinct([...answer.requests, ...inFlightOf(scope)]).filter(
    (each) => overlap(each, range) >= 0,
  );
  // One that hangs keeps its lane, however many have come since.
  const requests = all.toSorted((a, b) => a.start - b.start).slice(0, 2 * MAX_LANES);
  showRuler(answer.density ?? densityOf(all, range), range);
  showLanes(requests, range, open);
  if (!isOpenRevealed)
    isOpenRevealed = revealLane(requests.findIndex(({ key }) => key === open?.key));
  // A range is chosen for what went wrong in it, and the first lanes are those from before that.
  if (!open && revealedFor !== answer.choice) revealLane(worstAmong(requests));
  revealedFor = answer.choice;
  setText(byId("timeline-note"), note(scope, range, all.length));
  shownRange = range;
}

/** @param {() => void} update */
export function setUpTimeline(update) {
  /** @param {((interval: Interval) => Interval) | undefined} change */
  function changeRange(change) {
    userRange = change && within(change(shownRange), bounds);
    followed = change ? undefined : open;
    update();
  }
  panAndZoomByPointer(byId("timeline-plot"), byId("timeline-ruler"), byId("density"), changeRange);
  byId("timeline-controls").addEventListener("click", ({ target }) => {
    if (target instanceof HTMLButtonElement) changeRange(MOVES[target.value]);
  });
}
