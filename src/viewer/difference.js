// The first place where two texts differ, which is where a prefix cache stops. No DOM here.

const CONTEXT = 120;
const LONGEST_CHANGE = 600;
// A change ends where the texts have this many equal characters in a row again.
const RESYNC_CHARACTERS = 24;
// A change extends this far into the word around it, so that a time or an id is marked whole.
const WORD_CHARACTERS = 24;

/** @typedef {{lead: string, change: string, tail: string}} Excerpt */

/** @param {string} text @param {number} at */
const splitsSurrogatePair = (text, at) => /[\udc00-\udfff]/.test(text.charAt(at));

/** @param {string} text @param {number} from @param {number} to */
function cut(text, from, to) {
  const [start, end] = [from, to].map((at) =>
    Math.max(at - Number(splitsSurrogatePair(text, at)), 0),
  );
  return text.slice(start, end);
}

/** How much of each comes before they are the same again. @param {string} a @param {string} b */
function changedLengths(a, b) {
  let shared = 0;
  while (shared < Math.min(a.length, b.length) && a.at(-1 - shared) === b.at(-1 - shared)) shared++;
  let best = [a.length - shared, b.length - shared];
  for (
    let i = 0;
    i + RESYNC_CHARACTERS <= a.length && i < best[0] + best[1] && i < 16 * LONGEST_CHANGE;
    i++
  ) {
    const j = b.indexOf(a.slice(i, i + RESYNC_CHARACTERS));
    if (j >= 0 && i + j < best[0] + best[1]) best = [i, j];
  }
  return best;
}

/** @param {string} text @param {number} start @param {number} end @returns {Excerpt} */
function excerpt(text, start, end) {
  const lead = (start > CONTEXT ? "…" : "") + cut(text, start - CONTEXT, start);
  if (end - start > LONGEST_CHANGE)
    return { lead, change: cut(text, start, start + LONGEST_CHANGE), tail: "…" };
  const tail = cut(text, end, end + CONTEXT) + (end + CONTEXT < text.length ? "…" : "");
  return { lead, change: cut(text, start, end), tail };
}

/** @param {string} before @param {string} after */
export function firstDifference(before, after) {
  let at = 0;
  while (at < before.length && before[at] === after[at]) at++;
  const ends = changedLengths(before.slice(at), after.slice(at)).map((length) => at + length);
  const back =
    /[\w:.-]*$/.exec(before.slice(Math.max(at - WORD_CHARACTERS, 0), at))?.[0].length ?? 0;
  const on =
    /^[\w:.-]*\w|^/.exec(before.slice(ends[0], ends[0] + WORD_CHARACTERS))?.[0].length ?? 0;
  return {
    before: excerpt(before, at - back, ends[0] + on),
    after: excerpt(after, at - back, ends[1] + on),
    differsAgain: before.slice(ends[0]) !== after.slice(ends[1]),
  };
}

/** An excerpt from the given byte offset, for a text that has nothing to be compared with.
 * @param {string} text @param {number} bytes @returns {Excerpt} */
export function excerptAt(text, bytes) {
  const at = new TextEncoder().encodeInto(text, new Uint8Array(bytes)).read;
  const end = at + 2 * LONGEST_CHANGE;
  return {
    lead: at ? "…" : "",
    change: "",
    tail: cut(text, at, end) + (end < text.length ? "…" : ""),
  };
}
