// The admin API, and the token that it may ask for.

const TOKEN_KEY = "tracecar.token";
const TIMEOUT_MS = 30000;
const TIMES = ["since", "until", "ended_since"];
const MIN_UNIX_S = 1e5;
const LONG_TOKEN_CHARACTERS = 8000;

/** @type {string | null} */
let token = null;
try {
  token = sessionStorage.getItem(TOKEN_KEY);
} catch {
  // With storage blocked, the token lasts until the page is reloaded.
}

export const hasToken = () => token !== null;

/** A server may close the connection on a head that is too large, without answering 431. */
export const hasLongToken = () => (token?.length ?? 0) > LONG_TOKEN_CHARACTERS;

/** @param {string | null} value */
export function setToken(value) {
  token = value;
  try {
    if (value === null) sessionStorage.removeItem(TOKEN_KEY);
    else sessionStorage.setItem(TOKEN_KEY, value);
  } catch {
    // As above.
  }
}

// `status` is 0 when no answer came.
export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * fetch() sends one byte for each character of a header.
 * @param {string} text
 */
const utf8Bytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

/**
 * The API rejects a small number of seconds as a likely mistake, but a log's clock may start at 0.
 * So an early time is sent as an ISO date.
 * @param {number} seconds
 */
const timeParameter = (seconds) =>
  seconds < MIN_UNIX_S
    ? new Date(Math.round(Math.max(seconds, 0) * 1000)).toISOString()
    : String(seconds);

/**
 * Empty and undefined parameters are left out.
 * @param {string} path
 * @param {Record<string, string | number | undefined>} [parameters]
 * @returns {Promise<any>}
 */
export async function get(path, parameters = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters))
    if (value !== undefined && value !== "")
      query.set(name, TIMES.includes(name) ? timeParameter(+value) : String(value));
  /** @type {Response | undefined} */
  let response;
  /** @type {any} */
  let body;
  try {
    response = await fetch(`api/${path}${query.size ? `?${query}` : ""}`, {
      headers: token === null ? {} : { Authorization: `Bearer ${utf8Bytes(token)}` },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    body = await response.json();
  } catch (error) {
    throw new ApiError(response?.ok ? 0 : (response?.status ?? 0), String(error));
  }
  // The status is a 503 while the engine is not serving, and is whole nevertheless.
  if (!response.ok && !(path === "status" && body.engine))
    throw new ApiError(response.status, body.message);
  return body;
}
