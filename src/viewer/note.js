// The panel's own remarks, in which a flag is set as code and never broken across lines.

import { patchChildren, withFlags } from "./dom.js";

/** @param {HTMLElement} node @param {string} words */
export function setNote(node, words) {
  patchChildren(node, withFlags(words));
  node.hidden = !words;
}
