// The panel beside the overview: the request or the session that the address names.

import { setUpConversation } from "./conversation.js";
import { showDetail } from "./detail.js";
import { byId, setNotice, setText } from "./dom.js";
import { LARGE_TRACE_REFRESH_S, SelectionLoader } from "./selection.js";
import { loadSession, showSession } from "./session.js";
import { setUpWaterfall } from "./waterfall.js";

let subject = "";
let loader = new SelectionLoader("", "");
/** @type {import("./selection.js").Selection | null} */
let selection = null;

export function setUpPanel() {
  setUpWaterfall();
  setUpConversation();
}

export function openRequest() {
  return selection?.request;
}

/** @param {"request" | "session" | ""} view */
function reveal(view) {
  byId("request-view").hidden = view !== "request";
  byId("session-view").hidden = view !== "session";
  byId("detail-pace").hidden = true;
}

/** @param {string} title */
function beginLoading(title) {
  selection = null;
  setText(byId("detail-title"), title);
  setNotice(byId("trace-note"), "Loading…");
  reveal("");
  byId("detail").scrollTop = 0;
}

/**
 * Fetches and draws.
 * @param {{trace: string, span: string, session: string}} address
 * @param {import("./selection.js").InFlight[]} inFlight
 * @param {Wire.About} settings
 */
export async function refreshPanel({ trace, span, session }, inFlight, settings) {
  const asked = trace ? `${trace}/${span}` : session && `session ${session}`;
  if (asked !== subject) {
    beginLoading(trace ? "Request" : session);
    loader = new SelectionLoader(trace, span);
  }
  subject = asked;
  if (trace) {
    const loaded = await loader.load(inFlight.filter((each) => each.traceId === trace));
    if (asked !== subject) return;
    selection = loaded;
    reveal("request");
    showDetail(loaded, settings);
    if (loader.isLarge && settings.live)
      setNotice(
        byId("detail-pace"),
        `This trace is large: its spans and messages are read every ${LARGE_TRACE_REFRESH_S} s.`,
      );
  } else if (session) {
    const loaded = await loadSession(
      session,
      inFlight.filter((each) => each.session === session),
    );
    if (asked !== subject) return;
    reveal("session");
    showSession(loaded, settings);
  }
}
