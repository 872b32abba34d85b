// Where the record in files ends. The last request runs on after it arrives, and an engine may hang
// or exit later still, which is often why the files are being looked at.

import { finished } from "./activity.js";
import { ApiError, get } from "./api.js";

const MAX_REQUESTS = 1000;
// Keeps a mark at the very end within the charts.
const MARGIN_S = 0.002;

/** @type {{key: string, end: Promise<number | undefined>} | undefined} */
let latest;

/** @param {number} last_s the last arrival @param {number} now_s */
async function load(last_s, now_s) {
  const [since, until] = [last_s - MARGIN_S, last_s + MARGIN_S].map((time) => time.toFixed(3));
  /** @type {[{requests: Wire.Finished[]}, Wire.Events]} */
  const [{ requests }, { runs, spells }] = await Promise.all([
    get("requests", { ended_since: since, until, limit: MAX_REQUESTS }),
    get("events", { since }),
  ]);
  const exits = runs.filter(({ ending }) => ending === "exited");
  const ends = [
    ...requests.map((request) => finished(request).end),
    ...[...exits, ...spells].map(({ end_s }) => end_s ?? 0),
  ];
  return ends.reduce((most, end) => (end <= now_s ? Math.max(most, end) : most), last_s) + MARGIN_S;
}

/** Undefined if it is not known. It is asked again only when the files change. @param {Wire.About} about */
export function lastEndOf({ live, requests, last_s, now_s }) {
  if (live || last_s === null) return undefined;
  const key = `${requests} ${last_s}`;
  if (latest?.key !== key) {
    const end = load(last_s, now_s).catch((error) => {
      if (!(error instanceof ApiError)) throw error;
      latest = undefined;
      return undefined;
    });
    latest = { key, end };
  }
  return latest.end;
}
