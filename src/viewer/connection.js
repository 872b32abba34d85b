// The heartbeat: what tracecar is and has in flight, whether it answers, the token, and Pause.

import { inFlight } from "./activity.js";
import { ApiError, get, hasToken, setToken } from "./api.js";
import { byId, inputById, setNotice, setText } from "./dom.js";
import { clock } from "./format.js";

/** @import { InFlight } from "./activity.js" */
/** @typedef {{about: Wire.About, at: number}} Dated */

const BEAT_MS = 1000;
const OVERDUE_MS = 4000;

/** @type {{about: Wire.About, inFlight: InFlight[]} | undefined} */
let latest;
/** @type {Dated | undefined} */
let lastAbout;
/** @type {Promise<Dated> | undefined} */
let pendingAbout;
let trouble = "";
let isPaused = false;
let isAsking = false;
let isTokenUntried = false;
let timer = 0;
let onBeat = () => {};

const isLocked = () => !byId("sign-in").hidden;

/** What tracecar last said; undefined before that, and while it wants a token. */
export const heartbeat = () => (isLocked() ? undefined : latest);

/** Whether what the page shows as the present is no longer so. */
export const isFrozen = () => isPaused || trouble !== "";

function stateName() {
  if (isLocked()) return "Locked";
  if (trouble) return "Disconnected";
  if (!latest) return "Connecting";
  if (!latest.about.live) return "Not live";
  if (isPaused) return "Paused";
  if (latest.about.draining) return "Shutting down";
  return latest.about.starting ? "Engine starting" : "Live";
}

function show() {
  const state = stateName();
  const stopped = latest?.about.live
    ? ` The page shows how it was at ${clock(latest.about.now_s)}.`
    : "";
  /** @type {Record<string, string>} */
  const notices = {
    Disconnected: trouble + stopped + (isPaused ? "" : " Trying again."),
    Paused: `Paused.${stopped}`,
    "Shutting down": "tracecar is shutting down: it finishes what is in flight, and then stops.",
  };
  setText(byId("connection"), state);
  byId("connection").dataset.state = state;
  setNotice(byId("trouble"), notices[state] ?? "");
  setText(byId("pause"), isPaused ? "Resume" : "Pause");
  byId("pause").hidden = !heartbeat()?.about.live;
  onBeat();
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
  // A token that does not fit in a request never gets as far as a 401.
  if (error.status === 401 || error.status === 431 || isTokenUntried) askForToken(error);
  else if (error.status) trouble = `tracecar answered ${error.status}: ${error.message}.`;
  else trouble = "tracecar is unreachable.";
}

function reportOverdue() {
  trouble ||= "tracecar is not answering.";
  show();
}

/** This answer queues behind questions about history. Meanwhile the last one serves. */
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
    setTimeout(() => lastAbout && resolve(lastAbout), BEAT_MS / 2),
  );
  const { about, at } = await Promise.race([pendingAbout, fallback]);
  return { ...about, now_s: about.now_s + (performance.now() - at) / 1000 };
}

async function beat() {
  clearTimeout(timer);
  if (isAsking || isPaused || isLocked() || document.hidden) return;
  isAsking = true;
  const overdue = setTimeout(reportOverdue, OVERDUE_MS);
  try {
    const [about, live] = await Promise.all([currentAbout(), get("inflight")]);
    if (!isPaused) latest = { about, inFlight: live.requests.map(inFlight) };
    trouble = "";
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    report(error);
  } finally {
    clearTimeout(overdue);
    isAsking = isTokenUntried = false;
    timer = setTimeout(beat, BEAT_MS);
  }
  show();
}

/** @param {() => void} listener is called after each beat, and each change of state */
export function connect(listener) {
  onBeat = listener;
  byId("pause").addEventListener("click", () => {
    isPaused = !isPaused;
    if (isPaused) show();
    beat();
  });
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    setToken(inputById("token").value.trim());
    inputById("token").value = "";
    byId("sign-in").hidden = true;
    isTokenUntried = true;
    latest = undefined;
    beat();
  });
  document.addEventListener("visibilitychange", beat);
  beat();
}
