// Fetching what may no longer be kept, and caching an answer until its version changes.

import { ApiError, get } from "./api.js";

/**
 * Null for what is not kept.
 * @param {string} path @param {Parameters<typeof get>[1]} [parameters] @returns {Promise<any>}
 */
export async function read(path, parameters) {
  try {
    return await get(path, parameters);
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return null;
    throw error;
  }
}

/** @template Answer */
export class LastAnswer {
  /** @type {{version: string, answer: Answer} | undefined} */
  #last;

  /** @param {string} version @param {() => Promise<Answer>} ask called if that has changed */
  async of(version, ask) {
    if (this.#last?.version !== version) this.#last = { version, answer: await ask() };
    return this.#last.answer;
  }
}
