// The causes that the server found, worst first, each with links to its time and its requests.

import { addressWith } from "./address.js";
import { causeCard } from "./cause_card.js";
import { isFrozen } from "./connection.js";
import { byId, element, link, patchChildren, setCurrent, setText, syncList } from "./dom.js";
import { count } from "./format.js";
import { between } from "./scope.js";
import { intervalText, lengthOf } from "./time.js";

/** @import { Scope } from "./scope.js" */

// More would push the charts off the first screen.
const SHOWN_AT_ONCE = 3;
const MIN_MARGIN_S = 1;

/** @param {Wire.Trouble} trouble */
const isOfEngineState = ({ cause }) => cause === "engine_down" || cause === "engine_hung";

/** Red for answers that were lost or wrong, and amber for lost time. @param {Wire.Trouble} trouble */
export const toneOf = (trouble) =>
  trouble.harmed_answers || isOfEngineState(trouble) ? "bad" : "warn";

/** @param {Wire.Trouble} a @param {Wire.Trouble} b */
const isSame = (a, b) =>
  a.cause === b.cause &&
  a.instance === b.instance &&
  (a.variant === b.variant || a.variant === null || b.variant === null);

/** Those that hold now, as far as they bear on this scope. @param {Scope} scope */
const presentCauses = ({ causesNow, reachesNow, isFiltered }) =>
  causesNow.filter((trouble) => (reachesNow && !isFiltered) || isOfEngineState(trouble));

/**
 * The report's causes, after any that hold now and that it lacks: it knows only of requests that
 * have ended, and a long range can dilute a trouble that has just begun.
 * @param {Scope} scope @param {Wire.Report | undefined} report
 */
export function causesToShow(scope, report) {
  const reported = report?.causes ?? [];
  // Their requests may still be in flight, and so cannot be listed.
  const unlisted = presentCauses(scope)
    .filter((trouble) => !reported.some((other) => isSame(trouble, other)))
    .map((trouble) => ({ ...trouble, requests: 0 }));
  return [...unlisted, ...reported];
}

/** With a margin, so that the charts show where it began and ended. @param {Wire.Trouble} trouble */
function timeLink({ start_s: start, end_s: end }) {
  if (start === null || end === null) return undefined;
  const margin = Math.max(lengthOf({ start, end }) / 10, MIN_MARGIN_S);
  const range = between({ start: Math.max(start - margin, 0), end: end + margin });
  const text = intervalText({ start: Math.floor(start), end: Math.floor(end) });
  return link(addressWith({ ...range, cause: "", order: "slowest" }), "a.when", text);
}

/** The variant is left out unless it tells two causes apart. @param {Wire.Trouble} trouble @param {Wire.Trouble[]} causes */
function filterOf({ cause, variant }, causes) {
  const hasOthers = causes.some((other) => other.cause === cause && other.variant !== variant);
  return hasOthers && variant !== null ? `${cause}:${variant}` : cause;
}

/** @param {Wire.Trouble} trouble @param {string} cause its filter @param {boolean} hasSeveralEngines */
function requestsLink({ instance, requests, seconds }, cause, hasSeveralEngines) {
  if (!requests) return undefined;
  const address = addressWith({
    cause,
    ...(hasSeveralEngines && instance && { instance }),
    order: seconds ? "slowest" : "",
    search: "",
  });
  return link(address, "a.to-list", "Show the requests");
}

/** Several of one cause differ by their engine or their kind of error. @param {Wire.Trouble[]} causes */
const withKeys = (causes) =>
  causes.map((trouble, i) => {
    const earlier = causes.slice(0, i).filter(({ cause }) => cause === trouble.cause);
    return { key: `${trouble.cause} ${earlier.length}`, trouble };
  });

/** @param {Scope} scope @param {Wire.Trouble[]} causes @param {boolean} hasSeveralEngines */
export function showTroubles(scope, causes, hasSeveralEngines) {
  const holding = isFrozen() ? [] : presentCauses(scope);
  /** @param {HTMLElement} item @param {{trouble: Wire.Trouble}} entry */
  function update(item, { trouble }) {
    item.dataset.tone = toneOf(trouble);
    const filter = filterOf(trouble, causes);
    setCurrent(item, [trouble.cause, filter].includes(scope.address.cause));
    patchChildren(item, [
      causeCard(
        trouble,
        timeLink(trouble),
        requestsLink(trouble, filter, hasSeveralEngines),
        holding.some((other) => isSame(trouble, other)) && element("span.tag", "now"),
      ),
    ]);
  }
  const entries = withKeys(causes);
  const others = entries.slice(SHOWN_AT_ONCE);
  syncList(byId("worst-troubles"), entries.slice(0, SHOWN_AT_ONCE), () => element("li"), update);
  syncList(byId("other-troubles"), others, () => element("li"), update);
  setText(byId("more-troubles-title"), `${count(others.length)} more`);
  byId("more-troubles").hidden = !others.length;
  byId("troubles").hidden = !causes.length;
}
