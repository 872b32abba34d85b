// Draws the timeline: a clock, how many were in flight, and a lane for each request.

import { silentSeconds } from "./activity.js";
import { addressOf } from "./address.js";
import { PHASE_NAMES, phaseBar, phaseLabel, place, stallMark, swatch } from "./bars.js";
import {
  arrowKeys,
  byId,
  element,
  link,
  patchChildren,
  setCurrent,
  setText,
  syncList,
  titled,
} from "./dom.js";
import { amount, duration } from "./format.js";
import { abbreviator } from "./names.js";
import { clockTicks } from "./time.js";

/** @import { Activity } from "./activity.js" */
/** @import { Interval } from "./bars.js" */
/** @typedef {Interval & {key: string, stall?: Interval & {seconds: number}}} Open */

/** @type {Record<string, string>} */
const ENDINGS = { "in flight": "▸", cancelled: "⊘", error: "✕" };

const lanes = byId("lanes");
const chooseTabStop = arrowKeys(lanes, "a");

/** @param {Activity} request */
const stateOf = ({ record }) => record?.outcome ?? "in flight";

/** @param {Activity} request @param {Interval} range @param {Open | undefined} open */
function barsOf(request, range, open) {
  const whole = titled(stateOf(request), element("span.bar.whole"));
  whole.classList.toggle("error", stateOf(request) === "error");
  const silent = silentSeconds(request);
  const stall = silent
    ? { start: request.end - silent, end: request.end, seconds: silent }
    : open?.stall;
  return [
    place(whole, request, range),
    ...request.phases.map((phase) => place(phaseBar(phase), phase, range)),
    stall && place(stallMark(stall), stall, range),
  ];
}

/** @param {Activity[]} requests @param {Open | undefined} open */
function showLegend(requests, open) {
  const phases = requests.flatMap((request) => request.phases);
  const entries = [
    ...PHASE_NAMES.filter((name) => phases.some((phase) => phase.name === name)).map((name) => [
      swatch(name),
      phaseLabel(name),
    ]),
    phases.some(({ source }) => source === "derived") && [
      element("span.swatch.derived"),
      "derived",
    ],
    (open?.stall || requests.some(silentSeconds)) && [element("span.swatch.stalled"), "no output"],
    ...Object.entries(ENDINGS).map(
      ([state, sign]) =>
        requests.some((request) => stateOf(request) === state) && `${sign} ${state}`,
    ),
  ];
  patchChildren(
    byId("legend"),
    entries.map((entry) => entry && element("li", entry)),
  );
}

/** @param {Activity[]} requests @param {Interval} range @param {Open | undefined} open */
export function showLanes(requests, range, open) {
  const name = abbreviator(requests.map(({ id }) => id));
  syncList(
    lanes,
    requests,
    (request) => link(addressOf(request), "a.lane"),
    (lane, request) => {
      const [state, length] = [stateOf(request), duration(request.end - request.start)];
      const total = element("span.total", `${ENDINGS[state] ?? ""} ${length}`);
      total.dataset.outcome = state;
      patchChildren(lane, [
        element("span.id", name(request.id)),
        element("span.track", barsOf(request, range, open)),
        total,
      ]);
      const phases = request.phases.map(
        (phase) => `${phaseLabel(phase.name)} ${duration(phase.end - phase.start)}`,
      );
      lane.ariaLabel = [request.id, state, length, ...phases].join(", ");
      setCurrent(lane, request.key === open?.key);
      lane.classList.toggle("silent", silentSeconds(request) > 0);
    },
  );
  chooseTabStop();
  // Shrinking at one refresh to grow at the next would shake what is below.
  lanes.style.minHeight = `${lanes.offsetHeight}px`;
  showLegend(requests, open);
}

/** @param {(Interval & {mean: number})[]} density @param {Interval} range */
export function showRuler(density, range) {
  const axis = byId("timeline-axis");
  const ticks = clockTicks(range, axis.clientWidth);
  /** @param {number} seconds */
  const percentOf = (seconds) => (seconds / (range.end - range.start)) * 100;
  const labels = ticks.map(({ value, label }) => {
    const tick = element("span", label);
    tick.style.left = `${percentOf(value - range.start)}%`;
    return tick;
  });
  patchChildren(axis, labels);
  const step = ticks.length > 1 ? percentOf(ticks[1].value - ticks[0].value) : 200;
  const first = percentOf((ticks[0]?.value ?? range.start) - range.start);
  byId("timeline-plot").style.setProperty("--tick", `${step}%`);
  byId("timeline-plot").style.setProperty("--first-tick", `${(first / 100) * axis.clientWidth}px`);

  const busy = density.filter(({ mean }) => mean > 0);
  const peak = Math.max(0, ...busy.map(({ mean }) => mean));
  const columns = busy.map((period) => {
    const column = place(
      titled(`${amount(period.mean)} in flight on average`, element("span")),
      period,
      range,
    );
    column.style.height = `${(period.mean / peak) * 100}%`;
    return column;
  });
  patchChildren(byId("density"), columns);
  setText(byId("density-peak"), `≤ ${amount(peak)}`);
}

/** Brings a request's lane into the lanes' own view. False if it has none. @param {number} index */
export function revealLane(index) {
  const lane = lanes.children[index];
  if (!(lane instanceof HTMLElement)) return false;
  const offset = lane.offsetTop - lanes.scrollTop;
  if (offset < 0 || offset > lanes.clientHeight - lane.offsetHeight)
    lanes.scrollTop = lane.offsetTop - lanes.clientHeight / 2;
  return true;
}
