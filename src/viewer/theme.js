// Light or dark: the system's choice, until the user makes another.

const THEME_KEY = "tracecar.theme";

/** @param {HTMLElement} button @param {() => void} onChange */
export function setUpTheme(button, onChange) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");
  /** @type {string | null} */
  let chosen = null;
  const other = () => ((chosen ?? systemTheme()) === "dark" ? "light" : "dark");
  const apply = () => {
    document.documentElement.style.colorScheme = chosen ?? "";
    button.textContent = other() === "dark" ? "Dark" : "Light";
    button.ariaLabel = `${button.textContent} theme`;
    onChange();
  };
  try {
    chosen = localStorage.getItem(THEME_KEY);
  } catch {
    // With storage blocked, a choice lasts until the page is reloaded.
  }
  apply();
  system.addEventListener("change", apply);
  button.addEventListener("click", () => {
    chosen = other() === systemTheme() ? null : other();
    apply();
    try {
      if (chosen) localStorage.setItem(THEME_KEY, chosen);
      else localStorage.removeItem(THEME_KEY);
    } catch {
      // As above.
    }
  });
}
