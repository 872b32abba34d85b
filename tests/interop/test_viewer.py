"""The viewer on a live tracecar, in headless Chromium."""

import re
import signal

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, USE, Parent, answer
from harness.sidecar import Sidecar
from harness.wire import wait_until
from interop.viewer import DASH, TIME, timings
from playwright.sync_api import expect

UNREACHABLE = "ERR_CONNECTION|ERR_EMPTY_RESPONSE"


def start_stream(viewer, request_id):
    client = viewer.send(request_id, ASK_STREAM)
    return client, viewer.engine.accept().start().send(TOK)


def finish(client, call):
    call.send(TOK, STOP, USE, DONE).end()
    client.whole_response()


def test_empty_state_shows_a_command_and_gives_way_to_the_first_request(start):
    viewer = start()
    viewer.open()
    expect(viewer.page.locator("#empty pre")).to_contain_text(f"curl -N {viewer.sidecar.url}{CHAT}")
    viewer.complete("first")
    expect(viewer.ids).to_have_text(["first"])
    expect(viewer.page.locator("#empty")).to_be_hidden()


def test_what_is_not_measured_takes_no_room_and_names_its_flag(start):
    viewer = start("--explain-cache=false", "--max-recent-requests", "3")
    page = viewer.page
    viewer.complete("fine")
    viewer.open()
    expect(viewer.verdict).to_have_text("All is well")
    viewer.complete("failed", reply={"error": "no"}, status=500)
    client = viewer.send("left")
    viewer.engine.accept()
    client.close()
    for name, value in [("load", "3"), ("errors", "1")]:
        expect(viewer.figure(name)).to_have_text(value)
    shown = page.locator(".tile:visible h3")
    expect(shown).to_have_text(["Load", "Throughput", "Latency", "Errors"])
    expect(page.locator("#concerns")).to_contain_text("1 failed, and clients gave up on 1")
    page.click("#dimensions >> text=Caller")
    for part, words in [
        ("#tile-errors", "1failed · 1 cancelled"),
        ("#not-charted", "--slo"),
        ("#not-charted", "--enable-prompt-tokens-details"),
        ("#cache", "--explain-cache"),
        ("#breakdown", "--caller-from"),
        ("#window", "--data-dir"),
    ]:
        expect(page.locator(part)).to_contain_text(words)
    cells = page.locator("#rows tr", has_text="fine").locator("td").all_text_contents()
    row = dict(zip(page.locator("#columns th").all_text_contents(), cells, strict=True))
    assert [row[name] for name in ("TTFT", "Queue", "Cached", "Prompt")] == [DASH] * 3 + ["3"]


def test_an_empty_chart_names_no_flag_that_would_not_help(start):
    viewer = start("--slo", "ttft=1s")
    page = viewer.page
    viewer.complete("whole")
    viewer.open()
    for part in ("#not-charted", "#concerns"):
        expect(page.locator(part)).to_contain_text(
            "No request has every figure that the SLO bounds"
        )
    viewer.complete("failed", reply={"error": "no"}, status=500)
    page.select_option("#outcome", "error")
    expect(page.locator("#not-charted li").first).to_have_text(
        "Throughput, TTFT, TPOT, Latency, Cache hits: No request succeeded."
    )
    expect(page.locator("#cache")).to_be_hidden()


def test_markup_from_users_stays_text(start):
    viewer = start("--caller-from", "header:X-Team", "--instance-name", "<u>here</u>")
    page = viewer.page
    request_id, model, session = "<u>id</u>", "<img src=x>", "<u>s</u>&a=#"
    headers = {"X-Session-ID": session, "X-Team": "<u>t</u>"}
    viewer.complete(request_id, {**ASK, "model": model}, headers)
    start_stream(viewer, "<u>live</u>")
    viewer.open()
    for part, text in [
        ("#rows", session),
        ("#groups", model),
        ("#lanes", request_id),
        ("#live", "<u>live</u>"),
        ("#source", "<u>here</u>"),
    ]:
        expect(page.locator(part)).to_contain_text(text)
    page.click("#dimensions >> text=Session")
    page.locator("#groups").get_by_role("link", name=session).click()
    expect(page.locator("#filters")).to_contain_text(session)
    expect(viewer.ids).to_have_text([request_id])
    expect(page.locator("u, main img")).to_have_count(0)


def test_token_is_asked_for_and_kept_out_of_addresses(start):
    viewer = start("--admin-token", "open-sesame")
    page, viewer.expected_failure = viewer.page, f"401|431|{UNREACHABLE}"
    viewer.complete("guarded")
    viewer.open()
    expect(page.locator("#token")).to_be_focused()
    expect(page.locator("#refusal")).to_be_hidden()
    for token, refusal in [("wrong ☃", "was refused"), ("x" * 100000, "too long")]:
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(page.locator("#refusal")).to_contain_text(refusal)
        expect(viewer.ids).to_have_count(0)
    page.keyboard.type("open-sesame\n")
    expect(viewer.ids).to_have_text(["guarded"])
    page.reload()
    viewer.ids.click()
    expect(page.locator("#detail-title")).to_have_text("guarded")
    assert not any("sesame" in url for url in [*viewer.urls, page.url])
    assert page.evaluate("localStorage.length") == 0


def test_the_right_token_is_kept_while_tracecar_is_down(start):
    viewer = start("--admin-token", "open-sesame")
    page, viewer.expected_failure = viewer.page, f"401|{UNREACHABLE}"
    viewer.open()
    expect(page.locator("#token")).to_be_focused()
    viewer.sidecar.stop()
    page.keyboard.type("open-sesame\n")
    expect(page.locator("#trouble")).to_have_text("tracecar is unreachable. Trying again.")
    expect(page.locator("#sign-in")).to_be_hidden()
    flags = "--admin-listen", viewer.sidecar.admin_url.removeprefix("http://")
    with Sidecar(viewer.engine.url, *flags, "--admin-token", "open-sesame"):
        expect(page.locator("#connection")).to_have_text("Live")


def test_a_silent_stream_stands_out_from_a_healthy_one(start):
    viewer = start()
    page = viewer.page
    viewer.open()
    expect(page.locator("#empty")).to_be_visible()
    _, healthy = start_stream(viewer, "healthy")
    hung = start_stream(viewer, "hung")
    silent = page.locator("#live .silent")
    wait_until(lambda: healthy.send(TOK) and silent.locator(".id").all_inner_texts() == ["hung"])
    expect(silent.first).to_have_text(re.compile(f"^hung.*silent for {TIME}$"))
    expect(page.locator("#live .id")).to_have_text(["hung", "healthy"])
    finish(*hung)
    expect(page.locator("#live .id")).to_have_text(["healthy"])


def test_throughput_is_a_lower_bound_until_the_streams_end(start):
    viewer = start()
    page = viewer.page
    viewer.complete("ended")
    stream = start_stream(viewer, "running")
    viewer.let_age("running", 1)
    viewer.open()
    viewer.settle()
    page.locator("#tiles").press("End")
    page.keyboard.press("ArrowLeft")
    reading = page.locator("#tile-throughput .legend b")
    expect(reading).to_have_text("≥ 0")
    finish(*stream)
    expect(reading).to_have_text(re.compile(r"^[\d.]+$"))


def test_what_is_pointed_at_keeps_its_place_but_not_its_values(start):
    viewer = start()
    page = viewer.page
    viewer.complete("earlier")
    stream = start_stream(viewer, "stream")
    viewer.open()
    page.click("#live a")
    page.keyboard.press("Escape")
    expect(page.locator("#live a")).to_be_focused()
    page.hover(".lane:has-text('stream')")
    viewer.figure("load").evaluate("node => getSelection().selectAllChildren(node)")
    expect(page.locator("#timeline-note")).to_contain_text("held while in use")
    finish(*stream)
    expect(page.locator("#live a")).to_have_text("streamended")
    expect(page.locator(".lane[aria-label^='stream, ok']")).to_be_visible()
    expect(viewer.figure("load")).to_have_text("2")

    expect(viewer.ids).to_have_count(2)
    viewer.ids.first.hover()
    viewer.complete("later")
    expect(page.locator("#recent-note")).to_contain_text("held while in use")
    expect(viewer.ids).to_have_text(["stream", "earlier"])
    page.mouse.move(0, 0)
    expect(viewer.ids).to_have_text(["later", "stream", "earlier"])


def test_a_hung_request_keeps_its_lane_among_hundreds(start):
    viewer = start()
    page = viewer.page
    start_stream(viewer, "hung")
    viewer.flood(220)
    viewer.open()
    expect(viewer.figure("load")).to_have_text("220")
    expect(page.locator(".lane .id").first).to_have_text("hung")
    for _ in range(14):
        page.click("#timeline-controls [value=out]")
    expect(page.locator("#timeline-note")).to_contain_text("the 200 longest requests · held here")
    expect(page.locator(".lane .id").first).to_have_text("hung")


def test_search_finds_what_is_in_flight_and_puts_the_exact_match_first(start):
    viewer = start()
    page, parent = viewer.page, Parent()
    headers = {"X-Session-ID": "evening", **parent.headers}
    viewer.complete("oldest", {**ASK, "model": "Rare-7B"}, headers, {"error": "no"}, 502)
    for request_id in ["42", *(f"r42{n}" for n in range(21))]:
        viewer.complete(request_id)
    start_stream(viewer, "running-42")
    viewer.open()
    for words, first in [
        ("42", "42"),
        ("running", "running-42"),
        *((words, "oldest") for words in ("502", parent.trace_id, "evening", "rare-7b")),
    ]:
        page.fill("#search", "nothing like it")
        expect(page.locator("#no-match")).to_be_visible()
        page.fill("#search", words)
        expect(viewer.ids.first).to_have_text(first)
    page.fill("#search", "")
    expect(viewer.ids).to_have_count(10)
    page.click("#more-rows")
    expect(viewer.ids).to_have_count(23)
    page.select_option("#outcome", "error")
    expect(viewer.ids).to_have_text(["oldest"])


def test_names_that_differ_anywhere_look_different(start):
    viewer = start()
    stem = "organisation/a-rather-long-name-"
    names = [f"{stem}{a}-{stem}{b}-{stem}{c}" for a, b, c in ("000", "100", "010", "001")]
    for name in names:
        viewer.complete(name, {**ASK, "model": name})
    viewer.open()
    for part in ("#rows a.id", "#rows .label a", ".lane .id", "#groups a"):
        shown = viewer.page.locator(part)
        expect(shown).to_have_count(len(names))
        assert len(set(shown.all_inner_texts())) == len(names)
        assert shown.evaluate_all("all => all.every((one) => one.scrollWidth <= one.clientWidth)")


def test_ordering_puts_the_largest_first(start):
    viewer = start()
    for request_id, prefill_ms in [("middle", 10), ("unknown", None), ("long", 20), ("short", 2)]:
        client = viewer.send(request_id)
        viewer.let_age(request_id, 0.03)
        reported = {"timings": timings(prefill_ms, 1)} if prefill_ms else {}
        viewer.engine.accept().respond(answer(**reported))
        client.whole_response()
    viewer.open()
    expect(viewer.ids).to_have_text(["short", "long", "unknown", "middle"])
    expect(viewer.page.locator("#recent-note")).to_have_text("the latest to end first")
    expect(viewer.page.locator("#columns [aria-sort]")).to_have_count(0)
    heading = viewer.page.locator("#columns th", has_text="Prefill")
    heading.locator("button").click()
    expect(viewer.ids).to_contain_text(["long", "middle", "short"])
    expect(heading).to_have_attribute("aria-sort", "descending")


def test_the_masthead_tells_of_a_drain_an_absence_and_a_restart(start):
    viewer = start()
    page, viewer.expected_failure = viewer.page, UNREACHABLE
    state, trouble = page.locator("#connection"), page.locator("#trouble")
    stream = start_stream(viewer, "before")
    viewer.open()
    expect(state).to_have_text("Live")
    viewer.sidecar.signal(signal.SIGTERM)
    expect(state).to_have_text("Shutting down")
    finish(*stream)
    assert viewer.sidecar.wait() == 0
    expect(trouble).to_contain_text("unreachable")
    expect(page.locator("#live-note")).to_contain_text("as of")
    expect(viewer.verdict).to_have_text("tracecar is not answering")
    page.click("#pause")
    expect(trouble).to_have_text(re.compile(r"unreachable\. The page shows how it was at .*\d\.$"))
    page.click("#pause")
    address = viewer.sidecar.admin_url.removeprefix("http://")
    with Sidecar(viewer.engine.url, "--admin-listen", address) as viewer.sidecar:
        viewer.complete("after")
        expect(viewer.ids).to_have_text(["after"])
        expect(trouble).to_be_hidden()


def test_a_paused_page_stays_at_its_moment_and_its_notice_covers_nothing(start):
    viewer = start()
    page = viewer.page
    viewer.complete("before")
    viewer.open("before")
    viewer.settle()
    page.click("#pause")
    viewer.complete("after")
    page.click("#ranges >> text=Day")
    expect(page.locator("#window")).to_contain_text("The last day")
    viewer.settle()
    expect(viewer.ids).to_have_text(["before"])
    expect(viewer.figure("load")).to_have_text("1")
    page.evaluate("scrollTo(0, 400)")
    notice = page.locator("#trouble").bounding_box()
    assert page.locator("#detail").bounding_box()["y"] >= notice["y"] + notice["height"]
    page.click("#pause")
    expect(viewer.ids).to_have_text(["after", "before"])


def test_a_tracecar_that_hangs_is_not_called_live(start):
    viewer = start()
    state = viewer.page.locator("#connection")
    viewer.open()
    expect(state).to_have_text("Live")
    viewer.sidecar.signal(signal.SIGSTOP)
    try:
        expect(viewer.page.locator("#trouble")).to_contain_text("not answering")
    finally:
        viewer.sidecar.signal(signal.SIGCONT)
    expect(state).to_have_text("Live")


def test_a_part_that_fails_to_load_says_so_and_recovers(start):
    viewer = start()
    page, viewer.expected_failure = viewer.page, "503"
    viewer.complete("one")
    page.route("**/api/series?*", lambda route: route.fulfill(status=503, json={"message": "busy"}))
    viewer.open()
    expect(page.locator("#charts .staleness")).to_have_text("Not updated: busy")
    expect(viewer.ids).to_have_text(["one"])
    page.unroute("**/api/series?*")
    expect(page.locator("#charts .staleness")).to_be_hidden()


@pytest.mark.parametrize("address", ["", "#model=m"])
def test_the_verdict_does_not_outlive_its_report(start, address):
    viewer = start()
    page, viewer.expected_failure = viewer.page, "503"
    viewer.complete("one")
    viewer.open()
    expect(viewer.verdict).to_have_text("All is well")
    page.route("**/api/report?*", lambda route: route.fulfill(status=503, json={"message": "busy"}))
    page.evaluate("address => { location.hash = address; }", address)
    expect(viewer.verdict).to_have_text("Not known")
    expect(page.locator("#verdict .staleness")).to_have_text("Not updated: busy")
    viewer.engine.close()
    viewer.send("refused").whole_response()
    expect(viewer.verdict).to_have_text("The engine is down")


def test_keyboard_alone_finds_opens_and_closes_a_request(start):
    viewer = start()
    page, keys = viewer.page, viewer.page.keyboard
    for request_id in ("pear-1", "plum", "pear-2"):
        viewer.complete(request_id)
    viewer.open()
    expect(viewer.ids).to_have_count(3)
    keys.type("/plum\n")
    expect(page.locator("#rows a:focus")).to_have_text("plum")
    keys.type("/pear")
    expect(viewer.ids).to_have_text(["pear-2", "pear-1"])
    for key in ("Enter", "ArrowDown", "Enter"):
        keys.press(key)
    expect(page.locator("#detail-title")).to_have_text("pear-1")
    expect(page.locator("#detail-title")).to_be_focused()
    keys.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()
    expect(viewer.ids.last).to_be_focused()


def test_back_undoes_a_search_that_has_the_focus(start):
    viewer = start()
    page = viewer.page
    for request_id in ("pear", "plum"):
        viewer.complete(request_id)
    viewer.open()
    page.click("#ranges >> text=Day")
    page.keyboard.type("/plum")
    expect(viewer.ids).to_have_text(["plum"])
    page.go_back()
    expect(page.locator("#search")).to_have_value("")
    page.keyboard.press("Tab")
    expect(viewer.ids).to_have_count(2)


@pytest.mark.parametrize("part", ["#rows a.id", ".headline"])
def test_polling_keeps_focus_and_selection(start, part):
    viewer = start()
    page = viewer.page
    viewer.complete("kept")
    viewer.open("kept")
    page.locator(".span summary").first.focus()
    page.locator(part).last.evaluate("node => getSelection().selectAllChildren(node)")
    selected = page.evaluate("String(getSelection())")
    viewer.complete("new")
    expect(viewer.figure("load")).to_have_text("2")
    assert page.evaluate("String(getSelection())") == selected != ""
    expect(page.locator(".span summary").first).to_be_focused()


def test_polling_stops_while_the_tab_is_hidden(start):
    viewer = start()
    page = viewer.page
    # Headless Chromium never hides a tab, so the test says that it has, and drives the timers.
    set_hidden = """value => {
        Object.defineProperty(document, "hidden", {value, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.clock.install(time=0)
    page.clock.pause_at(1)
    viewer.open()
    expect(page.locator("#empty")).to_be_visible()
    expect(page.locator("#concurrency")).to_have_attribute("aria-busy", "false")
    page.evaluate(set_hidden, True)
    page.evaluate("() => { const real = fetch; fetch = (...a) => (window.asked = 1, real(...a)); }")
    viewer.complete("meanwhile")
    page.clock.run_for(60000)
    assert page.evaluate("window.asked") is None
    page.evaluate(set_hidden, False)
    expect(viewer.ids).to_have_text(["meanwhile"])


def test_themes_and_a_narrow_screen(start):
    viewer = start()
    page = viewer.page
    viewer.complete("x" * 120, {**ASK, "model": "y" * 200})
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    viewer.open()
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
    page.click("#theme")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 248)")
    expect(viewer.verdict).to_be_in_viewport()
    page.click("#groups a")
    expect(page.locator("#filters a")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    viewer.ids.click()
    expect(page.locator("#detail-title")).to_have_text("x" * 120)
    expect(page.locator("#detail-title")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
