// Shows a long list a part at a time, with a button at each end for more.

import { byId, setNotice } from "./dom.js";
import { count } from "./format.js";

export class Pager {
  from = 0;
  to = 0;

  /** @param {string} noun in the buttons' ids @param {number} size */
  constructor(noun, size) {
    this.size = size;
    this.earlier = byId(`earlier-${noun}`);
    this.later = byId(`later-${noun}`);
  }

  /** @param {() => void} draw */
  onTurn(draw) {
    this.earlier.addEventListener("click", () => {
      this.from = Math.max(this.from - this.size, 0);
      draw();
    });
    this.later.addEventListener("click", () => {
      this.to += this.size;
      draw();
    });
  }

  /** Goes to the part that has this item, after a few of those before it. @param {number} index */
  turnTo(index) {
    this.from = index < this.size / 5 ? 0 : index - Math.round(this.size / 10);
    this.to = this.from + this.size;
  }

  /** @template Item @param {Item[]} items */
  show(items) {
    if (this.from >= items.length) this.turnTo(0);
    const later = items.length - this.to;
    setNotice(this.earlier, this.from ? `${count(this.from)} earlier: show more` : "");
    setNotice(this.later, later > 0 ? `${count(later)} later: show more` : "");
    return items.slice(this.from, this.to);
  }
}
