// Building and updating the page. Strings become text nodes; nothing is ever parsed as markup.

/** @typedef {Node | string | false | null | undefined} Child */

const COPIED_MS = 1500;

/** The buttons that say "Copied", which a refresh must leave alone. @type {Set<Node>} */
const copied = new Set();

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** An input or a select. @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @param {Event} event */
export const targetOf = (event) => /** @type {HTMLElement} */ (event.target);

/** @param {Element} node */
export const childrenOf = (node) => /** @type {HTMLElement[]} */ ([...node.children]);

/**
 * `tag` may carry classes, as in "span.muted". Null and false children are left out.
 * @param {string} tag
 * @param {...(Child | Child[])} children
 */
export function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  if (classes.length) node.classList.add(...classes);
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

/** @param {string} title @param {HTMLElement} node @returns {HTMLElement} */
export const titled = (title, node) => Object.assign(node, { title });

/** @param {string} href @param {string} tag @param {...(Child | Child[])} children */
export const link = (href, tag, ...children) => Object.assign(element(tag, ...children), { href });

/**
 * Rewriting the same text would drop the user's selection.
 * @param {Node} node @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** @param {HTMLElement} node @param {string} text */
export function setNotice(node, text) {
  setText(node, text);
  node.hidden = !text;
}

/** Marks up the flags and `commands` in one of our own sentences, so that none is broken across lines. @param {string} text */
export const withFlags = (text) =>
  text
    .split(/(`[^`]+`|(?<![\w-])--[a-z][\w-]*)/)
    .map((part, i) => (i % 2 ? element("code.flag", part.replaceAll("`", "")) : part));

/** @param {Element} node @param {boolean} isCurrent */
export function setCurrent(node, isCurrent) {
  node.ariaCurrent = isCurrent ? "true" : null;
}

/** @param {Node} present @param {Node} wanted */
function patch(present, wanted) {
  if (present.isEqualNode(wanted) || copied.has(present)) return;
  if (!(present instanceof HTMLElement && wanted instanceof HTMLElement)) {
    present.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of present.getAttributeNames())
    if (!wanted.hasAttribute(name) && name !== "tabindex") present.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    // The content security policy forbids a style attribute, but not the style object.
    if (name === "style") present.style.cssText = value;
    else if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  patchChildren(present, [...wanted.childNodes]);
}

/**
 * Makes the children of `node` like `children` by changing those that it has, so that values
 * update under the pointer, the focus and the selection. Listeners belong on `node`.
 * @param {Element} node @param {Child[]} children
 */
export function patchChildren(node, children) {
  const wanted = [...element("div", children).childNodes];
  for (const [i, child] of wanted.entries()) {
    const present = node.childNodes[i];
    if (!present) node.append(child);
    else if (present.nodeName === child.nodeName) patch(present, child);
    else present.replaceWith(child);
  }
  while (node.childNodes.length > wanted.length) node.lastChild?.remove();
}

/**
 * Keeps the present children, and any focus or selection in them, if the new ones are the same.
 * @param {Element} node @param {Node[]} children
 */
export function setChildren(node, children) {
  const same =
    children.length === node.childNodes.length &&
    children.every((child, i) => child.isEqualNode(node.childNodes[i]));
  if (!same) node.replaceChildren(...children);
}

/** @type {WeakMap<Element, Map<string, HTMLElement>>} */
const nodesByKey = new WeakMap();

/**
 * Gives `parent` a child for each item, in order. An item keeps its node for as long as it stays.
 * @template {{key: string}} Item
 * @param {Element} parent
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} create
 * @param {(node: HTMLElement, item: Item) => void} [update]
 */
export function syncList(parent, items, create, update) {
  const before = nodesByKey.get(parent) ?? new Map();
  const after = new Map(items.map((item) => [item.key, before.get(item.key) ?? create(item)]));
  for (const [key, node] of before) if (!after.has(key)) node.remove();
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of after.values()) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
  // A node that moves loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
  if (update) for (const item of items) update(after.get(item.key), item);
  nodesByKey.set(parent, after);
}

/** @param {Node} node */
export function holdsSelection(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/**
 * Whether `node` has the pointer, the focus or a selection, so that it should not be reordered.
 * @param {Element} node
 */
export function isInUse(node) {
  const isPointedAt = matchMedia("(hover: hover)").matches && node.matches(":hover");
  return isPointedAt || node.querySelector(":focus-visible") !== null || holdsSelection(node);
}

/**
 * Makes the matches of `selector` a single tab stop, walked with the arrow keys.
 * Call the result after the list has changed.
 * @param {HTMLElement} list @param {string} selector
 */
export function arrowKeys(list, selector) {
  const items = () => /** @type {HTMLElement[]} */ ([...list.querySelectorAll(selector)]);
  const chooseTabStop = () => {
    const all = items();
    const stop =
      all.find((item) => item === document.activeElement) ??
      all.find((item) => item.closest("[aria-current]")) ??
      all[0];
    for (const item of all) item.tabIndex = item === stop ? 0 : -1;
  };
  list.addEventListener("focusin", chooseTabStop);
  list.addEventListener("keydown", (event) => {
    const all = items();
    const at = all.indexOf(targetOf(event));
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 }[event.key];
    if (at < 0 || to === undefined) return;
    event.preventDefault();
    all[to]?.focus();
  });
  return chooseTabStop;
}

/** The button says "Copied" for a moment. @param {HTMLElement} button @param {string} text */
export async function copy(button, text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Plain HTTP from another machine has no clipboard.
    prompt("Copy this:", text);
    return;
  }
  if (copied.has(button)) return;
  const label = button.textContent;
  copied.add(button);
  button.textContent = "Copied";
  setTimeout(() => {
    copied.delete(button);
    setText(button, label);
  }, COPIED_MS);
}

/** @param {HTMLElement} button @param {() => string} getText */
export const copyOnClick = (button, getText) =>
  button.addEventListener("click", () => copy(button, getText()));
