// What stands in for the overview when there is nothing to show.

import { byId, copyOnClick, setText } from "./dom.js";

/** @import { Scope } from "./scope.js" */

/** @param {string} listen such as "0.0.0.0:8710" */
function firstRequest(listen) {
  const address = listen.replace(/^(0\.0\.0\.0|\[::\])?(?=:\d+$)/, location.hostname);
  return `curl -N http://${address}/v1/chat/completions \\
  -H 'Content-Type: application/json' \\
  -d '{"model": "MODEL", "messages": [{"role": "user", "content": "Hello"}],
       "stream": true, "stream_options": {"include_usage": true}}'`;
}

/** @param {Wire.About} about */
function explanation({ live, data_dir, max_recent_requests }) {
  if (!live)
    return [
      "No requests in these files",
      "tracecar records them with --request-log FILE or --data-dir DIR.",
    ];
  if (!data_dir && !max_recent_requests)
    return [
      "No requests are kept",
      "Raise --max-recent-requests or set --data-dir. Until then, requests show only while they are in flight:",
    ];
  return [
    "No requests yet",
    "Point a client at tracecar instead of the engine, and each request appears here. Or send one now:",
  ];
}

/** @param {Scope} scope @param {Wire.Summary | undefined} summary @param {Wire.Report | undefined} report @param {boolean} isPanelOpen */
export function showEmptyStates(
  { about, engine, inFlight, lacksTimestamps },
  summary,
  report,
  isPanelOpen,
) {
  const hasTrouble = (engine && engine.state !== "serving") || Boolean(report?.causes.length);
  const isEmpty = !about.requests && !inFlight.length && !hasTrouble;
  const [title, advice] = explanation(about);
  byId("empty").hidden = !isEmpty || isPanelOpen;
  byId("overview").hidden = isEmpty;
  if (isEmpty || lacksTimestamps) byId("ranges").hidden = true;
  byId("overview").classList.toggle("nothing-kept", !about.requests && !inFlight.length);
  byId("overview").classList.toggle("timeless", lacksTimestamps);
  if (summary) byId("overview").classList.toggle("no-requests", !summary.request_count);
  setText(byId("empty-title"), title);
  setText(byId("empty-advice"), advice);
  byId("try-it").hidden = !about.live;
  setText(byId("first-request"), firstRequest(about.listen ?? ""));
}

export function setUpEmptyStates() {
  copyOnClick(byId("copy-command"), () => byId("first-request").textContent);
}
