// Polls tracecar for the engine's state and the requests in flight. Also handles the token and Pause.

import { inFlight } from "./activity.js";
import { ApiError, get, hasLongToken, hasToken, setToken } from "./api.js";
import { byId, inputById, setNotice, setText } from "./dom.js";
import { clock } from "./format.js";
import { lastEndOf } from "./last_end.js";

/** @import { InFlight } from "./activity.js" */
/** @typedef {{about: Wire.About, at: number}} Dated */
/** @typedef {{about: Wire.About, inFlight: InFlight[], engine?: Wire.Engine, causes: Wire.Trouble[], lastEnd?: number}} Status */

const POLL_MS = 1000;
const OVERDUE_MS = 4000;

/** @type {Status | undefined} */
let latest;
/** @type {Dated | undefined} */
let lastAbout;
/** @type {Promise<Dated> | undefined} */
let pendingAbout;
let problem = "";
let isPaused = false;
let isAsking = false;
let timer = 0;
let onPoll = () => {};

const isLocked = () => !byId("sign-in").hidden;

/** What tracecar last said; undefined before that, and while it wants a token. */
export const latestStatus = () => (isLocked() ? undefined : latest);

export const isDisconnected = () => problem !== "";

/** Whether the page has stopped following the present, by a pause or a lost connection. */
export const isFrozen = () => isPaused || isDisconnected();

function stateName() {
  if (isLocked()) return "Locked";
  if (problem) return "Disconnected";
  if (!latest) return "Connecting";
  if (!latest.about.live) return "Not live";
  if (isPaused) return "Paused";
  if (latest.about.draining) return "Shutting down";
  const state = latest.engine?.state ?? "serving";
  return state === "serving" ? "Live" : `Engine ${state}`;
}

function show() {
  const state = stateName();
  const stopped = latest?.about.live
    ? ` The page shows how it was at ${clock(latest.about.now_s)}.`
    : "";
  /** @type {Record<string, string>} */
  const notices = {
    Disconnected: problem + stopped + (isPaused ? "" : " Trying again."),
    Paused: `Paused.${stopped}`,
    "Shutting down": "tracecar is shutting down: it finishes what is in flight, and then stops.",
  };
  setText(byId("connection"), state);
  byId("connection").dataset.state = state;
  setNotice(byId("trouble"), notices[state] ?? "");
  setText(byId("pause"), isPaused ? "Resume" : "Pause");
  byId("pause").hidden = !latestStatus()?.about.live;
  onPoll();
}

/** @param {ApiError} error */
function askForToken({ status }) {
  const reason = status === 401 ? "was refused" : "could not be checked. Is it too long?";
  setNotice(byId("refusal"), hasToken() ? `That token ${reason}${status === 401 ? "." : ""}` : "");
  setToken(null);
  byId("sign-in").hidden = false;
  byId("token").focus();
}

/** @param {ApiError} error */
function report(error) {
  const isTooLong = error.status === 431 || (!error.status && hasLongToken());
  if (error.status === 401 || isTooLong) askForToken(error);
  else if (error.status) problem = `tracecar answered ${error.status}: ${error.message}.`;
  else problem = "tracecar is unreachable.";
}

function reportOverdue() {
  problem ||= "tracecar is not answering.";
  show();
}

/** This request can queue behind history queries. If it is late, the previous answer is used. */
async function currentAbout() {
  pendingAbout ??= get("about")
    .then((about) => {
      lastAbout = { about, at: performance.now() };
      return lastAbout;
    })
    .finally(() => {
      pendingAbout = undefined;
    });
  /** @type {Promise<Dated>} */
  const fallback = new Promise((resolve) =>
    setTimeout(() => lastAbout && resolve(lastAbout), POLL_MS / 2),
  );
  const { about, at } = await Promise.race([pendingAbout, fallback]);
  return { ...about, now_s: about.now_s + (performance.now() - at) / 1000 };
}

/** This, too, can queue. If it is late, the next poll has it. @param {Wire.About} about */
function currentLastEnd(about) {
  /** @type {Promise<number | undefined>} */
  const fallback = new Promise((resolve) => setTimeout(resolve, POLL_MS, latest?.lastEnd));
  return Promise.race([lastEndOf(about), fallback]);
}

async function poll() {
  clearTimeout(timer);
  if (isAsking || isPaused || isLocked() || document.hidden) return;
  isAsking = true;
  const overdue = setTimeout(reportOverdue, OVERDUE_MS);
  try {
    const about = await currentAbout();
    const { engine, requests = [], causes = [] } = about.live ? await get("status") : {};
    const lastEnd = await currentLastEnd(about);
    if (!isPaused) latest = { about, engine, causes, lastEnd, inFlight: requests.map(inFlight) };
    problem = "";
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    report(error);
  } finally {
    clearTimeout(overdue);
    isAsking = false;
    timer = setTimeout(poll, POLL_MS);
  }
  show();
}

/** @param {() => void} listener is called after each poll, and each change of state */
export function connect(listener) {
  onPoll = listener;
  byId("pause").addEventListener("click", () => {
    isPaused = !isPaused;
    if (isPaused) show();
    poll();
  });
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    setToken(inputById("token").value.trim());
    inputById("token").value = "";
    byId("sign-in").hidden = true;
    latest = undefined;
    poll();
  });
  document.addEventListener("visibilitychange", poll);
  poll();
}
