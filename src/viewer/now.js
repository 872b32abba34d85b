// The requests in flight: the silent ones first, then the oldest.

import { blockedSeconds, distinct, silentSeconds } from "./activity.js";
import { addressOf } from "./address.js";
import { PHASE_NAMES, phaseLabel, swatch } from "./bars.js";
import { isFrozen } from "./connection.js";
import {
  arrowKeys,
  byId,
  element,
  isInUse,
  link,
  patchChildren,
  setText,
  syncList,
} from "./dom.js";
import { clock, count, duration } from "./format.js";
import { abbreviator } from "./names.js";
import { matchingInFlight } from "./scope.js";

/** @import { Activity } from "./activity.js" */
/** @import { Scope } from "./scope.js" */

const MAX_SHOWN = 24;

const list = byId("live");
const chooseTabStop = arrowKeys(list, "a");
/** @type {Activity[]} */
let shown = [];

/** @param {Activity | undefined} request undefined once it has ended */
function stateOf(request) {
  if (!request?.attempt) return [element("span.muted", "ended")];
  const { phase, age_s } = request.attempt;
  return [
    element("span", swatch(phase), element("span.phase", phaseLabel(phase))),
    element("span.muted", duration(age_s)),
    silentSeconds(request) > 0 &&
      element("b.bad", `⚠ silent for ${duration(silentSeconds(request))}`),
    blockedSeconds(request) > 0 &&
      element("b.warn", `client not reading for ${duration(blockedSeconds(request))}`),
  ];
}

/** @param {Scope} scope @param {Activity[]} live */
function note({ inFlight, about }, live) {
  const tally = PHASE_NAMES.flatMap((name) => {
    const number = live.filter(({ attempt }) => attempt?.phase === name).length;
    return number ? [`${count(number)} ${phaseLabel(name)}`] : [];
  });
  if (live.length > MAX_SHOWN) tally.push(`${MAX_SHOWN} are shown`);
  if (inFlight.length > live.length)
    tally.push(`${count(inFlight.length - live.length)} outside the filters`);
  if (!tally.length) tally.push("Nothing in flight");
  if (isFrozen()) tally.push(`as of ${clock(about.now_s)}`);
  return tally.join(" · ");
}

/** @param {Scope} scope */
export function showNow(scope) {
  const live = matchingInFlight(scope).sort(
    (a, b) =>
      silentSeconds(b) - silentSeconds(a) ||
      blockedSeconds(b) - blockedSeconds(a) ||
      a.start - b.start,
  );
  const byKey = new Map(live.map((request) => [request.key, request]));
  // Chips keep their places under the pointer or the focus. What they say is still current.
  const stays = isInUse(list) ? shown : [];
  shown = distinct([...stays, ...live]);
  if (shown.length > MAX_SHOWN)
    shown = shown.filter(({ key }) => byKey.has(key)).slice(0, MAX_SHOWN);
  const name = abbreviator(shown.map(({ id }) => id));
  syncList(
    list,
    shown,
    (request) => link(addressOf(request), "a.chip"),
    (chip, { key, id }) => {
      const request = byKey.get(key);
      patchChildren(chip, [element("span.id", name(id)), ...stateOf(request)]);
      chip.classList.toggle("silent", request !== undefined && silentSeconds(request) > 0);
    },
  );
  chooseTabStop();
  setText(byId("live-note"), note(scope, live));
  byId("now").hidden = !scope.about.live;
}
