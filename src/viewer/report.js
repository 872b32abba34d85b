// The server's diagnosis of the range, from /api/report.

import { get } from "./api.js";
import { isDisconnected } from "./connection.js";
import { byId } from "./dom.js";
import { failureOf } from "./refresher.js";
import { lengthOf } from "./time.js";

/** @import { Part } from "./refresher.js" */
/** @import { Scope } from "./scope.js" */

const LARGE_RANGE_S = 2 * 3600;

/** @type {{key: string, report: Wire.Report} | undefined} */
let answer;
/** @type {Promise<unknown>} */
let latestQuestion = Promise.resolve();

/** The server takes one large question at a time, so another must wait for this or delay it. @param {Scope} scope */
export async function letReportGoFirst({ isLong, known }) {
  if (isLong && lengthOf(known) > LARGE_RANGE_S) await latestQuestion;
}

/** Listing the requests of one cause leaves the diagnosis as it was. @param {Scope} scope */
const keyOf = ({ preset, address, filters }) =>
  JSON.stringify([preset, address.since, address.until, { ...filters, cause: "" }]);

/** @type {Part} */
export const reportPart = {
  root: byId("verdict"),
  question: (scope) => [keyOf(scope)],
  async load(scope) {
    const asked = get("report", { ...scope.query, cause: "" });
    latestQuestion = asked.catch(() => {});
    const report = await asked;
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
