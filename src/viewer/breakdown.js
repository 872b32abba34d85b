// The range, grouped by model, caller, session and so on. Each name links to its requests.

import { addressWith } from "./address.js";
import { get } from "./api.js";
import { byId, element, link, patchChildren, setCurrent, setNotice, setText } from "./dom.js";
import { count } from "./format.js";
import { showGroups } from "./group_table.js";
import { abbreviator } from "./names.js";

/** @import { Part } from "./refresher.js" */
/** @import { Scope } from "./scope.js" */

const MAX_GROUPS = 20;

/** @type {Record<string, {heading: string, filter: string, unnamed?: string}>} */
const DIMENSIONS = {
  model: { heading: "Model", filter: "model" },
  caller: {
    heading: "Caller",
    filter: "caller",
    unnamed:
      "No request names its caller. Say where to find it, as in --caller-from header:X-Team or --caller-from api-key.",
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
  route: { heading: "Route", filter: "route" },
  outcome: { heading: "Outcome", filter: "outcome" },
};

let answer = { by: "model", group_count: 0, groups: /** @type {Wire.Group[]} */ ([]) };

/** @param {Scope} scope */
const dimensionOf = ({ address }) => address.by || "model";

/** @type {Part} */
export const breakdownPart = {
  root: byId("breakdown"),
  question: (scope) => [scope.key, dimensionOf(scope)],
  async load(scope) {
    const by = dimensionOf(scope);
    /** @type {Wire.Groups} */
    const { group_count, groups } = await get("summary", {
      ...scope.query,
      by,
      limit: MAX_GROUPS,
    });
    return () => {
      answer = { by, group_count, groups };
    };
  },
};

/** @param {Scope} scope */
export function showBreakdown(scope) {
  const choices = Object.entries(DIMENSIONS).map(([by, { heading }]) => {
    const choice = link(addressWith({ by }), "a", heading);
    setCurrent(choice, by === dimensionOf(scope));
    return choice;
  });
  patchChildren(byId("dimensions"), choices);

  const { by, group_count, groups } = answer;
  const { heading, filter, unnamed } = DIMENSIONS[by];
  const shortName = abbreviator(
    groups.map(({ name }) => name),
    20,
    14,
  );
  /** @param {Wire.Group} group */
  function name({ name }) {
    if (name === null) return [element("span.muted", "none")];
    return [
      link(addressWith({ [filter]: name }), "a", shortName(name)),
      by === "session" &&
        link(addressWith({ session: name, trace: "", span: "" }), "a.aside", "turn by turn →"),
    ];
  }
  showGroups(byId("groups"), groups, { heading, name, size: (group) => group.request_count });
  setText(
    byId("breakdown-note"),
    group_count > groups.length ? `the busiest ${groups.length} of ${count(group_count)}` : "",
  );
  setNotice(
    byId("no-groups"),
    groups.length === 1 && groups[0].name === null ? (unnamed ?? "") : "",
  );
}
