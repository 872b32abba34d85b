// The range, grouped by model, caller, session and so on. Each name links to its requests.

import { addressWith, replaceAddress } from "./address.js";
import { get } from "./api.js";
import {
  byId,
  element,
  link,
  patchChildren,
  setCurrent,
  setNotice,
  setText,
  targetOf,
} from "./dom.js";
import { count, duration, FIGURE_NAMES } from "./format.js";
import { showGroups } from "./group_table.js";
import { abbreviator } from "./names.js";

/** @import { Part } from "./refresher.js" */
/** @import { Scope } from "./scope.js" */

const FIRST_GROUPS = 20;
const MAX_GROUPS = 10000;

/** @type {Record<string, {heading: string, filter: string, unnamed?: string}>} */
const DIMENSIONS = {
  model: { heading: "Model", filter: "model" },
  caller: {
    heading: "Caller",
    filter: "caller",
    unnamed:
      "No request names its caller. Say where to find it, as in --caller-from header:X-Team or --caller-from api-key.",
  },
  client: {
    heading: "Client",
    filter: "client",
    unnamed: "No request came from a program that tracecar knows by its headers.",
  },
  session: {
    heading: "Session",
    filter: "session_id",
    unnamed:
      "No request names its session. Send X-Session-ID, or say where to find it with --session-from.",
  },
  instance: {
    heading: "Instance",
    filter: "instance",
    unnamed: "These records name no instance. New ones do: see --instance-name.",
  },
  file: { heading: "File", filter: "file" },
  route: { heading: "Route", filter: "route" },
  outcome: { heading: "Outcome", filter: "outcome" },
};

/** @type {Wire.Groups & {by: string, order: string}} */
let answer = { by: "model", order: "requests", group_count: 0, groups: [] };
let limit = FIRST_GROUPS;
let limitedFor = "";

/** @param {Scope} scope */
const dimensionOf = ({ address }) => address.by || "model";

/** @param {Scope} scope */
function questionOf(scope) {
  const chosen = JSON.stringify([scope.key, dimensionOf(scope)]);
  if (chosen !== limitedFor) [limit, limitedFor] = [FIRST_GROUPS, chosen];
  return [chosen, scope.address.sort, limit];
}

/** @type {Part} */
export const breakdownPart = {
  root: byId("breakdown"),
  question: questionOf,
  async load(scope) {
    const [by, order] = [dimensionOf(scope), scope.address.sort || "requests"];
    /** @type {Wire.Groups} */
    const found = await get("summary", { ...scope.query, by, order, limit });
    return () => {
      answer = { ...found, by, order };
    };
  },
};

/** @param {Scope} scope */
function showDimensions(scope) {
  const chosen = dimensionOf(scope);
  const choices = Object.entries(DIMENSIONS)
    .filter(([by]) => by !== "file" || by === chosen || scope.about.files.length > 1)
    .map(([by, { heading }]) => {
      const choice = link(addressWith({ by }), "a", heading);
      setCurrent(choice, by === chosen);
      return choice;
    });
  patchChildren(byId("dimensions"), choices);
}

/** @param {Wire.Slower} slower @param {Node} name */
function slowerSentence({ figure, p50_s, usual_p50_s, instance, model, route }, name) {
  const kind = [instance, model, route].filter(Boolean).join(", ");
  return [
    name,
    ` is slower than the rest: its median ${FIGURE_NAMES[figure]} is ${duration(p50_s)}, against ${duration(usual_p50_s)}`,
    kind && [" among the requests for ", element("bdi", kind)],
    ".",
  ].flat();
}

/** @param {Scope} scope */
export function showBreakdown(scope) {
  showDimensions(scope);
  const { by, order, group_count, groups, slowest } = answer;
  const { heading, filter, unnamed } = DIMENSIONS[by];
  const isSlowest = (/** @type {Wire.Group} */ group) => group.name === slowest?.name;
  const rows = slowest && !groups.some(isSlowest) ? [slowest, ...groups] : groups;
  const shortName = abbreviator(
    rows.map(({ name }) => name),
    20,
    14,
  );
  /** @param {Wire.Group} group */
  const linked = ({ name }) =>
    name === null
      ? element("span.muted", "none")
      : link(addressWith({ [filter]: name }), "a", shortName(name));
  /** @param {Wire.Group} group */
  const name = (group) => [
    linked(group),
    isSlowest(group) && element("b.aside.warn", "slower"),
    by === "session" &&
      group.name !== null &&
      link(addressWith({ session: group.name, trace: "", span: "" }), "a.aside", "turn by turn →"),
  ];
  showGroups(byId("groups"), rows, {
    heading,
    name,
    size: (group) => group.request_count,
    sortedBy: order,
  });
  byId("slowest-group").hidden = !slowest;
  patchChildren(
    byId("slowest-group"),
    slowest ? slowerSentence(slowest.slower, linked(slowest)) : [],
  );
  const hasMore = group_count > rows.length;
  setText(byId("breakdown-note"), hasMore ? `${count(rows.length)} of ${count(group_count)}` : "");
  byId("more-groups").hidden = !hasMore || groups.length >= MAX_GROUPS;
  setNotice(byId("no-groups"), group_count === 1 && groups[0].name === null ? (unnamed ?? "") : "");
}

/** @param {() => void} update */
export function setUpBreakdown(update) {
  byId("groups").addEventListener("click", (event) => {
    const order = targetOf(event).closest("th")?.querySelector("button")?.value;
    if (order) replaceAddress({ sort: order === "requests" ? "" : order });
  });
  byId("more-groups").addEventListener("click", () => {
    limit = Math.min(limit * 5, MAX_GROUPS);
    update();
  });
}
