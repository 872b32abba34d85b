// Keeps parts of the page up to date, one question at a time, and labels those that are not.

import { ApiError } from "./api.js";
import { setNotice } from "./dom.js";
import { clock } from "./format.js";

/** @import { Scope } from "./scope.js" */

/**
 * @typedef {object} Part
 * @property {HTMLElement} root has a `.staleness` in it, to be told when it lags
 * @property {HTMLElement[]} [dependents] are drawn from the same answer, and so labelled alike
 * @property {(scope: Scope) => unknown[]} question what the user has chosen; a change loads at once
 * @property {(scope: Scope) => unknown} [version] what else makes it worth loading again
 * @property {(scope: Scope) => Promise<() => void>} load resolves to what draws the answer
 */

// After a load, a part waits this many times as long as that took, which limits the server's load.
const BACKOFF_FACTOR = 15;
const MIN_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 60000;
// A short history is never costly: if its answer was slow, the machine was busy.
const MAX_BACKOFF_MS_PER_REQUEST = 0.1;
const NOTICEABLE_LAG_MS = 5000;

/** @param {Scope} scope */
const historyVersion = ({ about, known }) =>
  [about.requests, about.first_s, about.last_s, about.changes, known.start, known.end].join();

/** @type {WeakMap<Part, string>} */
const failures = new WeakMap();

/** Why its last question got no answer, or "". @param {Part} part */
export const failureOf = (part) => failures.get(part) ?? "";

/** @param {Element} node */
const isNearScreen = (node) => node.getBoundingClientRect().top < innerHeight * 1.25;

/**
 * Call the result whenever the scope may have changed. The first parts load first.
 * @param {Part[]} parts
 * @param {() => Scope | undefined} currentScope undefined while nothing may be asked
 * @param {() => void} onDrawn
 */
export function refresher(parts, currentScope, onDrawn) {
  const states = parts.map((part) => ({
    part,
    question: "",
    version: /** @type {unknown} */ (undefined),
    loadedAt: 0,
    asOf: 0,
    nextLoadAt: 0,
  }));
  /** @typedef {(typeof states)[number]} State */
  let isBusy = false;

  /** @param {State} state @param {Scope} scope */
  const questionOf = ({ part }, scope) => JSON.stringify(part.question(scope));
  /** @param {State} state @param {Scope} scope */
  const versionOf = ({ part }, scope) => (part.version ?? historyVersion)(scope);
  /** @param {State} state @param {Scope} scope */
  const isUnanswered = (state, scope) => state.question !== questionOf(state, scope);
  /** @param {State} state @param {Scope} scope */
  const isOutdated = (state, scope) => state.version !== versionOf(state, scope);

  /** @param {Scope} scope */
  function label(scope) {
    for (const state of states) {
      const isWaiting = isUnanswered(state, scope);
      const lags =
        isOutdated(state, scope) && performance.now() - state.loadedAt > NOTICEABLE_LAG_MS;
      const failure = failureOf(state.part);
      for (const root of [state.part.root, ...(state.part.dependents ?? [])]) {
        root.ariaBusy = String(isWaiting);
        root.classList.toggle("failed-to-load", failure !== "");
        const note = root.querySelector(".staleness");
        if (note instanceof HTMLElement)
          setNotice(note, failure || (lags && !isWaiting ? `As of ${clock(state.asOf)}` : ""));
      }
    }
  }

  /** @param {State} state @param {Scope} scope */
  async function load(state, scope) {
    const [question, version] = [questionOf(state, scope), versionOf(state, scope)];
    const began = performance.now();
    try {
      const draw = await state.part.load(scope);
      if (question !== questionOf(state, currentScope() ?? scope)) return;
      Object.assign(state, { question, version, asOf: scope.about.now_s });
      failures.delete(state.part);
      draw();
    } catch (error) {
      Object.assign(state, { question, version: undefined });
      const gotNoResponse = error instanceof ApiError && !error.status;
      const reason = gotNoResponse ? "no answer" : /** @type {Error} */ (error).message;
      failures.set(state.part, `Not updated: ${reason}`);
      if (!(error instanceof ApiError)) reportError(error);
    }
    state.loadedAt = performance.now();
    const backoff = Math.min(
      (state.loadedAt - began) * BACKOFF_FACTOR,
      scope.about.requests * MAX_BACKOFF_MS_PER_REQUEST,
      MAX_BACKOFF_MS,
    );
    state.nextLoadAt = state.loadedAt + Math.max(backoff, MIN_BACKOFF_MS);
  }

  return async function refresh() {
    const due = new Set(states.filter((state) => state.nextLoadAt <= performance.now()));
    for (let scope = currentScope(); scope; scope = currentScope()) {
      const now = scope;
      label(now);
      const wanted = states.filter(({ part }) => !now.isLong || isNearScreen(part.root));
      const next =
        wanted.find((state) => isUnanswered(state, now)) ??
        wanted.find((state) => due.has(state) && isOutdated(state, now));
      if (isBusy || !next) return;
      due.delete(next);
      isBusy = true;
      await load(next, now);
      isBusy = false;
      onDrawn();
    }
  };
}
