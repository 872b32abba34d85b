// Long ids and model names, shortened so that they can still be told apart.

import { element, titled } from "./dom.js";

/**
 * @param {string[][]} names each as its characters, and all different
 * @param {number} head @param {number} tail
 * @returns {string[]}
 */
function shorten(names, head, tail) {
  const labels = names.map((name) =>
    (name.length <= head + tail + 4
      ? name
      : [...name.slice(0, head), "…", ...name.slice(-tail)]
    ).join(""),
  );
  for (const label of new Set(labels)) {
    const alike = [...labels.keys()].filter((i) => labels[i] === label);
    if (alike.length < 2) continue;
    const first = names[alike[0]];
    let shared = 0;
    while (shared < first.length && alike.every((i) => names[i][shared] === first[shared]))
      shared++;
    const rests = shorten(
      alike.map((i) => names[i].slice(shared - 2)),
      Math.max(head >> 1, 4),
      Math.max(tail >> 1, 2),
    );
    for (const [at, i] of alike.entries())
      labels[i] = `${first.slice(0, Math.max(head - 2, 3)).join("")}…${rests[at]}`;
  }
  return labels;
}

/**
 * Returns a function that shows any of `names` by its two ends, or, where those are the same in
 * several, by the place where they differ.
 * @param {(string | null | undefined)[]} names
 */
export function abbreviator(names, head = 8, tail = 4) {
  const all = [...new Set(names)].filter((name) => name != null);
  const labels = shorten(
    all.map((name) => [...name]),
    head,
    tail,
  );
  return (/** @type {string} */ name) =>
    titled(name, element("bdi", labels[all.indexOf(name)] ?? name));
}
