// A link or a button often goes away once it has been used. The keyboard then carries on from the
// nearest thing around it that is left, and not from the top of the page.

/** What has the focus, and then its ancestors. @type {HTMLElement[]} */
let path = [];

function recover() {
  if (!path.length || path[0].checkVisibility()) return;
  const { activeElement } = document;
  if (activeElement !== document.body && activeElement !== path[0]) return;
  const nearest = path.find(
    (node) => node.matches("section, main, [tabindex='-1']") && node.checkVisibility(),
  );
  path = [];
  if (!nearest) return;
  nearest.tabIndex = -1;
  nearest.focus({ preventScroll: true });
}

export function keepFocus() {
  document.addEventListener("focusin", (event) => {
    path = event.composedPath().filter((node) => node instanceof HTMLElement);
  });
  document.addEventListener("pointerdown", () => {
    path = [];
  });
  new MutationObserver(recover).observe(document.body, {
    subtree: true,
    childList: true,
    attributeFilter: ["hidden", "class"],
  });
}
