// The server's diagnosis of the range, from /api/report.

import { get } from "./api.js";
import { isDisconnected } from "./connection.js";
import { byId } from "./dom.js";
import { failureOf } from "./refresher.js";

/** @import { Part } from "./refresher.js" */
/** @import { Scope } from "./scope.js" */

/** @type {{key: string, report: Wire.Report} | undefined} */
let answer;

/** Listing the requests of one cause leaves the diagnosis as it was. @param {Scope} scope */
const keyOf = ({ preset, address, filters }) =>
  JSON.stringify([preset, address.since, address.until, { ...filters, cause: "" }]);

/** @type {Part} */
export const reportPart = {
  root: byId("verdict"),
  question: (scope) => [keyOf(scope)],
  async load(scope) {
    const report = await get("report", { ...scope.query, cause: "" });
    return () => {
      answer = { key: keyOf(scope), report };
    };
  },
};

/** Undefined until it has come, and while a tracecar that answers cannot renew it. @param {Scope} scope */
export const shownReport = (scope) =>
  answer?.key === keyOf(scope) && (isDisconnected() || !failureOf(reportPart))
    ? answer.report
    : undefined;
