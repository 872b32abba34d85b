"""The viewer's panel, in headless Chromium, on the real binary."""

import re
import secrets

import pytest
from harness.events import ASK_STREAM, CHAT, DONE, STOP, TOK, USE, Parent, answer
from interop.viewer import TIME
from playwright.sync_api import expect


def open_in_flight(viewer, request_id):
    attempts = viewer.sidecar.api("/api/inflight")["requests"]
    [live] = [attempt for attempt in attempts if attempt["request_id"] == request_id]
    viewer.page.goto(f"{viewer.sidecar.admin_url}/#trace={live['trace_id']}&span={live['span_id']}")
    return live["trace_id"]


def test_a_wait_for_a_slot_is_shown_live_and_then_explained_exactly(start):
    viewer = start("--engine-slots", "1")
    page = viewer.page
    clients = [viewer.send("holder", ASK_STREAM)]
    call = viewer.engine.accept().start().send(TOK)
    clients.append(viewer.send("second", ASK_STREAM))
    viewer.sidecar.wait_for_phases("decode", "queue")
    clients.append(viewer.send("third", ASK_STREAM))
    viewer.sidecar.wait_for_phases("decode", "queue", "queue")
    open_in_flight(viewer, "third")
    expect(page.locator("#trace-note")).to_contain_text("still in flight")
    viewer.let_age("third", 0.1)

    call.send(TOK, STOP, USE, DONE).end()
    for _ in clients[1:]:
        viewer.engine.accept().stream(TOK, STOP, USE, DONE)
    for client in clients:
        client.whole_response()
    record = viewer.sidecar.record(request_id="third")
    told = viewer.sidecar.api(f"/api/explain/{record['span_id']}")
    expect(page.locator(".headline")).to_have_text(told["headline"])
    expect(page.locator("#explanation .finding")).to_have_text(
        [f["text"] for f in told["findings"]]
    )
    expect(viewer.sentence("Waited").locator("a")).to_have_text(["holder", "second"])
    expect(page.locator(".span .title")).to_have_text(
        [f"POST {CHAT}", "chat m", "queue", "prefill", "decode"]
    )
    page.locator(".span summary", has_text="queue").click()
    expect(page.locator(".attributes div", has_text="queue.ahead").locator("dd")).to_have_text("2")

    viewer.sentence("Waited").get_by_role("link", name="holder").click()
    expect(page.locator("#detail-title")).to_have_text("holder")


def test_every_culprit_is_a_link_whatever_its_name(start):
    viewer = start("--engine-slots", "1")
    page, names = viewer.page, ["a", "and", "<u>slot</u>", "1", "behind"]
    clients = [viewer.send(names[0], ASK_STREAM)]
    call = viewer.engine.accept().start().send(TOK)
    for name in [*names[1:], "last"]:
        clients.append(viewer.send(name, ASK_STREAM))
        viewer.sidecar.wait_for_phases("decode", *["queue"] * (len(clients) - 1))
    viewer.let_age("last", 0.1)
    call.send(STOP, USE, DONE).end()
    for _ in clients[1:]:
        viewer.engine.accept().stream(TOK, STOP, USE, DONE)
    for client in clients:
        client.whole_response()
    viewer.open("last")
    links = viewer.sentence("Waited").locator("a")
    expect(links).to_have_text(names)
    plain = "node => [...node.childNodes].map((each) => each.nodeValue ?? '_').join('')"
    sentence = viewer.sentence("Waited").locator(".finding").evaluate(plain)
    assert sentence.endswith("for a slot, queued behind requests _, _, _ and 2 more.")
    links.last.click()
    expect(page.locator("#detail-title")).to_have_text("behind")


def test_a_stall_leads_to_its_culprit_and_is_marked_on_the_span(start):
    viewer = start("--engine-slots", "2")
    stalled = viewer.send("stalled", ASK_STREAM)
    call = viewer.engine.accept().start().send(TOK)
    viewer.sidecar.wait_for_phases("decode")
    neighbour = viewer.send("neighbour", ASK_STREAM)
    viewer.let_age("neighbour", 1)
    viewer.engine.accept().stream(TOK, STOP, USE, DONE)
    call.send(TOK, STOP, USE, DONE).end()
    neighbour.whole_response()
    stalled.whole_response()
    viewer.open("stalled")
    expect(viewer.sentence(f"Decode stalled for {TIME} .*inferred")).to_be_visible()
    expect(viewer.page.locator(".span .stall")).to_be_visible()
    viewer.page.locator(".headline").get_by_role("link", name="neighbour").click()
    expect(viewer.page.locator("#detail-title")).to_have_text("neighbour")


def test_a_copied_link_opens_the_same_request_of_a_trace(start):
    viewer = start()
    page, parent = viewer.page, Parent()
    for request_id in ("turn-0", "turn-1", "turn-2"):
        viewer.complete(request_id, headers=parent.headers)
    viewer.open()
    viewer.ids.get_by_text("turn-1").click()
    page.click("#copy-link")
    expect(page.locator("#copy-link")).to_have_text("Copied")
    other = page.context.new_page()
    other.goto(page.evaluate("navigator.clipboard.readText()"))
    expect(other.locator("#detail-title")).to_have_text("turn-1")
    expect(other.locator(".span")).to_have_count(2)
    other.uncheck("#only-request")
    expect(other.locator(".span")).to_have_count(6)


@pytest.mark.parametrize("flags", ["01", "00"])
def test_a_trace_id_alone_says_which_of_its_requests_is_open(start, flags):
    viewer = start()
    page, parent = viewer.page, Parent(flags)
    viewer.expected_failure = "404"
    viewer.complete("quick", headers=parent.headers)
    page.goto(f"{viewer.sidecar.admin_url}/#trace={parent.trace_id}%20")
    expect(page.locator("#detail-title")).to_have_text("quick")
    expect(page.locator("#siblings")).to_be_hidden()

    client = viewer.send("unfinished", headers=parent.headers)
    call = viewer.engine.accept()
    expect(page.locator("#siblings")).to_contain_text("has 2 requests, and this is the slowest")
    expect(page.locator("#siblings a")).to_have_text(["quick", "unfinished"])
    expect(page.locator("#siblings [aria-current]")).to_have_text("quick")
    page.locator("#siblings a").last.press("Enter")
    expect(page.locator("#detail-title")).to_have_text("unfinished")
    expect(page.locator("#siblings")).to_be_hidden()
    call.respond(answer())
    client.whole_response()


def test_a_trace_outlives_its_record_and_a_huge_one_is_paged(start):
    viewer = start("--max-recent-requests", "10")
    page, parent = viewer.page, Parent()
    viewer.flood(5000, parent.headers)
    request = next(s for s in viewer.sidecar.trace(parent.trace_id)[5000:] if s.kind == 3)
    page.goto(f"{viewer.sidecar.admin_url}/#trace={parent.trace_id}&span={request.span_id}")
    expect(page.locator("#detail-title")).to_have_text(request.attributes["tracecar.request.id"])
    expect(page.locator("#waterfall-note")).to_contain_text("5,000 requests · 10,000 spans")
    expect(page.locator("#trace-note")).to_contain_text("--data-dir keeps more")
    expect(page.locator("#detail-pace")).to_contain_text("every 15 s")
    page.uncheck("#only-request")
    expect(page.locator(".span")).to_have_count(200)
    expect(page.locator(".span[aria-current]")).to_have_count(2)
    page.click("#later-spans")
    expect(page.locator(".span")).to_have_count(400)


def test_joined_spans_appear_late_and_apart(start):
    viewer = start("--join-engine-spans")
    page = viewer.page
    viewer.complete("joiner")
    viewer.open("joiner")
    expect(page.locator(".span")).to_have_count(2)
    page.locator(".span summary").first.click()

    began = int(viewer.sidecar.record()["trace_timestamp_s"] * 1e9)
    common = {
        "traceId": secrets.token_hex(16),
        "startTimeUnixNano": str(began),
        "endTimeUnixNano": str(began + 100000),
    }
    owner = [{"key": "request_id", "value": {"stringValue": "chatcmpl-joiner"}}]
    root = {**common, "spanId": "a" * 16, "name": "<u>request</u>", "attributes": owner}
    child = {**common, "spanId": "b" * 16, "parentSpanId": "a" * 16, "name": "queue"}
    scope = {"scope": {"name": "scripted"}, "spans": [child, root]}
    batch = {"resourceSpans": [{"scopeSpans": [scope]}]}
    posted = viewer.sidecar.admin("POST", "/v1/traces", batch, {"Content-Type": "application/json"})
    assert posted.status == 200
    expect(page.locator(".span.joined .title")).to_have_text(["<u>request</u>", "queue"])
    expect(page.locator(".span .tag")).to_have_text(["joined"] * 2)
    expect(page.locator(".span[open]")).to_have_count(1)
    expect(page.locator("#rows tr").first).to_contain_text("0.1 ms")  # the amended queue


def test_missing_traces_say_why(start):
    viewer = start()
    note, viewer.expected_failure = viewer.page.locator("#trace-note"), "404"
    viewer.complete("unsampled", headers=Parent("00").headers)
    parent = Parent()
    viewer.complete("deleted", headers=parent.headers)
    assert viewer.sidecar.admin("DELETE", f"/api/traces/{parent.trace_id}").status == 204
    for request_id, reason in [("unsampled", "was not sampled, so"), ("deleted", "are gone")]:
        viewer.open(request_id)
        expect(note).to_contain_text(reason)
        expect(viewer.page.locator(".headline")).to_contain_text("Took")
    for trace_id, reason in [("f" * 32, "no such trace"), ("../summary", "32 hex digits")]:
        viewer.page.goto(f"{viewer.sidecar.admin_url}/#trace={trace_id}")
        expect(note).to_contain_text(reason)


@pytest.mark.parametrize("width", [1280, 360])
def test_a_request_of_a_long_trace_is_in_sight_with_whole_names(start, width):
    viewer = start()
    page, parent = viewer.page, Parent()
    page.set_viewport_size({"width": width, "height": 800})
    viewer.flood(60, parent.headers)
    viewer.open("r20")
    expect(page.locator(".span .title")).to_have_text([f"POST {CHAT}", "chat m"])
    page.uncheck("#only-request")
    current = page.locator(".span[aria-current]")
    expect(current.last).to_contain_text("r20")
    expect(current.last).to_be_in_viewport()
    is_cut = "node => node.scrollWidth > node.clientWidth"
    assert not any(name.evaluate(is_cut) for name in current.locator(".name, .name > *").all())
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def attributes(**texts):
    return [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]


def test_events_and_links_of_joined_spans_are_read_and_followed(start):
    viewer = start("--join-engine-spans")
    page = viewer.page
    roots = {}
    for request_id, digit in (("first", "a"), ("second", "b")):
        viewer.complete(request_id)
        began = int(viewer.sidecar.record(request_id=request_id)["trace_timestamp_s"] * 1e9)
        roots[request_id] = {
            "traceId": digit * 32,
            "spanId": digit * 16,
            "name": f"work on {request_id}",
            "startTimeUnixNano": str(began),
            "endTimeUnixNano": str(began + 100000),
            "attributes": attributes(request_id=f"chatcmpl-{request_id}"),
        }
    step = roots["second"] | {"spanId": "c" * 16, "parentSpanId": "b" * 16, "name": "step"}
    event = {"name": "<u>preempted</u>", "timeUnixNano": step["endTimeUnixNano"]}
    step["attributes"] = []
    step["events"] = [event | {"attributes": attributes(cause="no room")}]
    step["links"] = [
        {"traceId": "a" * 32, "spanId": "a" * 16, "attributes": attributes(batch="<u>7</u>")},
        {"traceId": "b" * 32, "spanId": "b" * 16},
    ]
    scope = {"scope": {"name": "scripted", "version": "2"}, "spans": [*roots.values(), step]}
    resource = {"attributes": attributes(gpu="0")}
    batch = {"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]}
    viewer.sidecar.admin("POST", "/v1/traces", batch, {"Content-Type": "application/json"})

    viewer.open("second")
    page.locator("summary", has_text="2 links").click()
    groups = page.locator(".attributes section")
    other_trace = viewer.sidecar.record(request_id="first")["trace_id"]
    expect(groups).to_have_text(
        [
            "Event <u>preempted</u>, 0.1 ms incauseno room",
            f"Link to a span of another tracetrace id{other_trace}span id{'a' * 16}batch<u>7</u>",
            f"Link to work on secondspan id{'b' * 16}",
            "From the enginescopescripted 2gpu0",
        ]
    )
    groups.get_by_role("link", name="another trace").click()
    expect(page.locator("#detail-title")).to_have_text("first")
    expect(page.locator(".span[open] .title")).to_have_text("work on first")
    expect(page.locator(".span[open] summary")).to_be_focused()
    expect(page.locator(".headline")).to_contain_text("Took")
    page.click("#copy-link")
    expect(page.locator("#copy-link")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.endswith(f"#trace={other_trace}&span={'a' * 16}")


@pytest.mark.parametrize(("skew_s", "way"), [(30, "ahead"), (-30, "behind"), (0, None)])
def test_spans_by_a_wrong_clock_are_drawn_within_their_request(start, skew_s, way):
    viewer = start("--join-engine-spans")
    page = viewer.page
    client = viewer.send("it")
    viewer.let_age("it", 0.2)
    viewer.engine.accept().respond(answer())
    client.whole_response()
    record = viewer.sidecar.record()
    began_s, length_s = record["trace_timestamp_s"] + skew_s, record["latency_s"]

    def span(name, digit, start, end, **more):
        times = [str(int((began_s + share * length_s) * 1e9)) for share in (start, end)]
        ids = {"traceId": "a" * 32, "spanId": digit * 16, "name": name}
        return ids | {"startTimeUnixNano": times[0], "endTimeUnixNano": times[1]} | more

    root = span("work", "a", 0.1, 0.9, attributes=attributes(request_id="chatcmpl-it"))
    spans = [root, span("step", "b", 0.5, 0.9, parentSpanId="a" * 16)]
    batch = {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "scripted"}, "spans": spans}]}]}
    viewer.sidecar.admin("POST", "/v1/traces", batch, {"Content-Type": "application/json"})
    viewer.open("it")
    expect(page.locator(".span.joined")).to_have_count(2)
    whole, *_, work, step = (bar.bounding_box() for bar in page.locator(".span .bar").all())
    assert whole["width"] == pytest.approx(
        page.locator(".span .track").first.bounding_box()["width"], abs=2
    )
    assert work["width"] == pytest.approx(0.8 * whole["width"], abs=2)
    assert whole["x"] < work["x"] < step["x"] < whole["x"] + whole["width"]
    notes = page.locator(".span .warn")
    expect(notes).to_have_text([re.compile(rf"clock is about (29|30)\.\d s {way}")] if way else [])


def test_a_decode_that_waited_for_a_slow_client_agrees_with_its_finding(show_rows):
    phases = [("prefill", 0, 0.1), ("decode", 0.1, 3.31)]
    timeline = [{"name": n, "source": "wire", "start_s": s, "end_s": e} for n, s, e in phases]
    ids = {"request_id": "it", "trace_id": "1" * 32, "span_id": "1" * 16, "request_type": "chat"}
    times = {"trace_timestamp_s": 1_790_000_000, "latency_s": 3.31, "ttft_s": 0.1, "decode_s": 3.21}
    row = ids | times | {"stream": True, "client_blocked_s": 3.138, "timeline": timeline}
    viewer = show_rows([row], address=f"#trace={'1' * 32}")
    expect(viewer.sentence("Decode took 72(.0)? ms")).to_be_visible()
    decode = viewer.page.locator(".span summary", has_text="decode")
    expect(decode).to_contain_text(re.compile("72 ms without the slow client.*3.21 s"))
    expect(viewer.page.locator("#rows")).to_contain_text("3.21 s with a slow client")


def test_a_request_in_flight_goes_on_ageing_under_a_selection(start):
    viewer = start()
    page = viewer.page
    client = viewer.send("slow", ASK_STREAM)
    call = viewer.engine.accept().start().send(TOK)
    viewer.sidecar.wait_for_phases("decode")
    trace_id = open_in_flight(viewer, "slow")
    silence = page.locator("#facts div", has_text="Last output").locator("dd")
    silence.hover()
    page.locator("#facts .id").evaluate("node => getSelection().selectAllChildren(node)")
    expect(silence).not_to_have_text(silence.text_content())
    assert page.evaluate("String(getSelection())") == trace_id
    call.send(STOP, USE, DONE).end()
    client.whole_response()
    expect(page.locator(".headline")).to_contain_text("Took")
    expect(page.locator("#trace-note")).to_be_hidden()


def test_a_panel_that_cannot_be_updated_says_so_and_recovers(start):
    viewer = start()
    page, viewer.expected_failure = viewer.page, "503"
    viewer.complete("first")
    page.route(
        "**/api/explain/*", lambda route: route.fulfill(status=503, json={"message": "busy"})
    )
    viewer.open("first")
    expect(page.locator("#detail .staleness")).to_have_text("Not updated: busy")
    page.unroute_all()
    expect(page.locator(".headline")).to_contain_text("Took")
    expect(page.locator("#detail .staleness")).to_be_hidden()
