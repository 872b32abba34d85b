// One cause from the server's diagnosis, with its evidence and its cure ready to copy.

import { copy, element, targetOf, withFlags } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** @type {Record<string, string>} */
const TITLES = {
  engine_down: "Engine down",
  engine_exited: "Engine exited",
  engine_hung: "Engine hung",
  context_truncated: "Prompt truncated",
  context_overflow: "Prompt too long",
  context_full: "Context full",
  errors: "Errors",
  slots_full: "Slots full",
  kv_full: "KV cache full",
  long_prefill: "Long prefill",
  runaway: "Runaway generation",
  model_load: "Model reloaded",
  cpu_offload: "Model off the GPU",
  cpu_starved: "Short of CPU",
  cache_miss: "Cache miss",
  slow_client: "Slow client",
  unexplained: "Unexplained slowness",
};

const PLACES = {
  engine: "In the engine",
  client: "In the client",
  host: "On the host",
  tracecar: "In tracecar",
};

export const CAUSE_NAMES = Object.keys(TITLES);

/** @param {string} cause one of the API's names */
const causeTitle = (cause) => (Object.hasOwn(TITLES, cause) ? TITLES[cause] : cause);

/** A key of a request may be nested, as in "options.num_ctx". @param {Wire.Change} change */
function requestMember({ setting, value }) {
  const [key, ...inner] = setting.split(".");
  return `"${key}": ${inner.reduceRight((json, name) => `{"${name}": ${json}}`, value ?? "true")}`;
}

/** A flag or a variable, as a shell takes it. @param {Wire.Change} change */
function commandWord({ setting, value }) {
  if (value === null) return setting;
  return setting + (setting.startsWith("-") ? " " : "=") + value;
}

/** @param {Wire.Cure} cure */
function changesNode({ in_request, changes }) {
  const text = in_request
    ? changes.map(requestMember).join(", ")
    : changes.map(commandWord).join(" ");
  const before = changes
    .filter(({ was }) => was !== null)
    .map(({ setting, was }) => (changes.length > 1 ? `${setting} was ${was}` : `was ${was}`));
  const button = element("button.copy", "Copy");
  button.ariaLabel = `Copy ${text}`;
  return element(
    "p.changes",
    element("code", text),
    button,
    before.length > 0 && element("span.muted", before.join(", ")),
  );
}

/** @param {Wire.Cure | null | undefined} cure */
export const cureNode = (cure) =>
  cure &&
  element(
    "div.cure",
    element(
      "p",
      element("b", `${PLACES[cure.where]}: `),
      withFlags(cure.text),
      cure.cost && element("span.muted", " ", withFlags(cure.cost)),
    ),
    cure.changes.length > 0 && changesNode(cure),
  );

/**
 * It has no listeners of its own, so it can be given to patchChildren. The text and the evidence
 * quote users' names, so nothing in them is taken for markup.
 * @param {{cause: string, text: Child | Child[], evidence?: string[], inferred?: boolean, cure?: Wire.Cure | null}} cause
 * @param {...Child} asides stand beside the title, such as its time or a link to its requests
 */
export function causeCard({ cause, text, evidence = [], inferred, cure }, ...asides) {
  const card = element(
    "div.cause",
    element(
      "header",
      element("h3", causeTitle(cause)),
      inferred && element("i.muted", "inferred"),
      ...asides,
    ),
    element(
      "div.diagnosis",
      element("p", text),
      evidence.map((sentence) => element("p.muted", sentence)),
    ),
    cureNode(cure),
  );
  card.dataset.cause = cause;
  return card;
}

document.addEventListener("click", (event) => {
  const button = targetOf(event).closest(".changes .copy");
  if (button instanceof HTMLElement) copy(button, button.previousSibling?.textContent ?? "");
});
