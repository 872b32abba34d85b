// Puts the page together: the address and the latest status make a scope, and each part shows it.

import { addressOf, followRequestLinks, go, PANEL_CLOSED, readAddress } from "./address.js";
import { breakdownPart, setUpBreakdown, showBreakdown } from "./breakdown.js";
import { showCacheMisses } from "./cache_misses.js";
import { concurrencyPart } from "./concurrency.js";
import { connect, isFrozen, latestStatus } from "./connection.js";
import { setUpControls, showControls } from "./controls.js";
import { byId, copyOnClick, inputById, targetOf } from "./dom.js";
import { setUpEmptyStates, showEmptyStates } from "./empty.js";
import { eventsPart, showEngineEvents } from "./engine_events.js";
import { keepFocus } from "./focus.js";
import { shortId } from "./format.js";
import { listPart, scrollToListIfPending, setUpList, showList } from "./list.js";
import { showNow } from "./now.js";
import {
  chartAxis,
  drawCharts,
  figuresPart,
  seriesPart,
  shownSummary,
  showTiles,
} from "./over_time.js";
import { openRequest, refreshPanel, setUpPanel } from "./panel.js";
import { refresher } from "./refresher.js";
import { reportPart, shownReport } from "./report.js";
import { scopeOf } from "./scope.js";
import { setUpTheme } from "./theme.js";
import { setUpTimeline, showTimeline, timelinePart } from "./timeline.js";
import { showVerdict } from "./verdict.js";

/** @import { Address } from "./address.js" */
/** @import { Part } from "./refresher.js" */

/** Where the focus returns when the panel closes. @type {HTMLElement | undefined} */
let opener;

/** @param {Address} address */
const panelSubject = ({ trace, span, session }) => (trace || session ? [trace, span, session] : []);
const isPanelOpen = () => panelSubject(readAddress()).length > 0;

function currentScope() {
  const status = latestStatus();
  return status && scopeOf(readAddress(), status, isFrozen());
}

/** @type {Part} */
const panelPart = {
  root: byId("detail"),
  question: ({ address }) => panelSubject(address),
  // The engine's spans arrive late and unannounced.
  version: ({ kept }) => kept.end,
  async load({ address, inFlight, about }) {
    await refreshPanel(address, inFlight, about);
    return refreshOverview;
  },
};

const refreshPanelPart = refresher([panelPart], currentScope, draw);
// The report reads a day around its range, which the charts of a short range need not wait for.
const refreshReport = refresher([reportPart], currentScope, () => {
  draw();
  refreshOverview();
});
const refreshOverview = refresher(
  [
    figuresPart,
    seriesPart,
    eventsPart(drawCharts),
    listPart,
    timelinePart,
    breakdownPart,
    concurrencyPart,
  ],
  currentScope,
  draw,
);

/** What depends on the latest status, or on the answers of several parts. */
function draw() {
  const scope = currentScope();
  byId("main").hidden = byId("ranges").hidden = !scope;
  if (!scope) return;
  const request = isPanelOpen() ? openRequest() : undefined;
  const summary = shownSummary(scope);
  const report = shownReport(scope);
  byId("detail").hidden = !isPanelOpen();
  document.title = request ? `${shortId(request.id)} · tracecar` : "tracecar";
  showEmptyStates(scope, summary, report, isPanelOpen());
  showControls(scope);
  showNow(scope);
  showBreakdown(scope);
  showTimeline(scope, request);
  const worst = showList(scope, request?.key);
  showVerdict(scope, summary, worst);
  showTiles(scope, report);
  showEngineEvents(scope, chartAxis());
  if (summary) showCacheMisses(scope, summary);
  if (summary) scrollToListIfPending();
}

function update() {
  draw();
  refreshReport();
  refreshPanelPart();
  refreshOverview();
}

/** @param {HashChangeEvent} event */
function followAddress({ oldURL }) {
  const focused = document.activeElement;
  update();
  const before = panelSubject(readAddress(new URL(oldURL).hash));
  if (String(before) === String(panelSubject(readAddress()))) return;
  if (isPanelOpen()) {
    if (!before.length) opener = undefined;
    if (focused instanceof HTMLElement && byId("overview").contains(focused)) opener = focused;
    byId("detail-title").focus();
    // Opening the panel reflows the overview, so scroll back to the link. For a link in the
    // verdict, show the timeline instead, which has the request's neighbours.
    if (!before.length && opener)
      (opener.closest("#verdict") ? byId("timeline") : opener).scrollIntoView({ block: "nearest" });
  } else if (opener?.isConnected) opener.focus();
  else byId("overview").focus({ preventScroll: true });
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isTyping = targetOf(event).matches("input:not([type=checkbox]), select, :popover-open *");
  if (isTyping || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape" && isPanelOpen()) go(PANEL_CLOSED);
  if (event.key === "/" && byId("search").offsetParent) {
    event.preventDefault();
    byId("search").focus();
    inputById("search").select();
  }
}

function sharedLink() {
  const request = openRequest();
  if (!request) return location.href;
  const spanId = readAddress().span || request.spanId;
  return new URL(addressOf({ traceId: request.traceId, spanId }), location.href).href;
}

setUpTheme(byId("theme"), drawCharts);
setUpControls(currentScope);
setUpEmptyStates();
setUpList(update);
setUpTimeline(update);
setUpBreakdown(update);
setUpPanel();
keepFocus();
followRequestLinks();
copyOnClick(byId("copy-link"), sharedLink);
byId("close").addEventListener("click", () => go(PANEL_CLOSED));
document.addEventListener("keydown", onKey);
addEventListener("hashchange", followAddress);
addEventListener("resize", draw);
addEventListener("scroll", refreshOverview);
connect(update);
