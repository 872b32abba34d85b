"""The viewer's verdict, causes and engine, in headless Chromium."""

import contextlib
import gzip
import itertools
import json
import os
import re
import signal
import time
from datetime import UTC, datetime

import pytest
from harness import made_up_rows, state
from harness.events import ASK, ASK_STREAM, CHAT, answer
from harness.fakes import Backend, fakes, started, wrap  # noqa: F401
from harness.made_up_day import DAY_S, START_S
from harness.servers import Server
from harness.sidecar import View, run
from playwright.sync_api import expect

UNREACHABLE = "ERR_CONNECTION|ERR_EMPTY_RESPONSE"
SPIKE_S = START_S + 6000


@pytest.fixture
def backend():
    with contextlib.closing(Backend()) as server:
        yield server


def row(name, at_s, queue_s=0, tpot_s=0.01, **more):
    phases = ("queue", queue_s), ("prefill", 0.02), ("decode", 49 * tpot_s)
    span_id = f"{round(at_s * 1000):016x}"
    own = {"trace_id": span_id * 2, "span_id": span_id, "trace_timestamp_s": at_s}
    own |= {"concurrency": 6 if queue_s else 1, "tpot_s": tpot_s}
    return made_up_rows.row(name, 0, *phases, state={"slots": 2}) | own | more


STEADY = [row(f"fine-{n}", START_S + 0.5 + 30 * n) for n in range(400)]
QUEUED = [row(f"queued-{n}", SPIKE_S + 20 + n, queue_s=5 + n) for n in range(6)]
REFUSAL = {"outcome": "error", "status": 502, "error": "refused", "finish_reason": None}
REFUSAL |= {"error_type": "engine_unreachable"}
REFUSED = [row(f"refused-{n}", START_S + 1001 + n, **REFUSAL) for n in range(3)]


def report_of(*arguments):
    return json.loads(run("report", "--json", *arguments).stdout)


def assert_shows_causes(viewer, report):
    texts = viewer.page.locator("#troubles .diagnosis p:first-child")
    expect(texts).to_have_text([cause["text"] for cause in report["causes"]])


def serve_well(sidecar, engine, count):
    client = sidecar.connect()
    for _ in range(count):
        client.request("POST", CHAT, ASK)
        engine.accept().respond(answer())
        client.whole_response()


def events_of(viewer):
    return viewer.page.locator("#engine-events li > :last-child")


def test_the_causes_are_the_reports_and_a_cure_can_be_copied(show_rows):
    viewer = show_rows(STEADY + QUEUED + REFUSED)
    page, report = viewer.page, report_of(viewer.log)
    assert [cause["cause"] for cause in report["causes"]] == ["engine_down", "slots_full"]
    assert_shows_causes(viewer, report)
    expect(viewer.verdict).to_have_text("2 things to fix")
    slots = viewer.cause("slots_full")
    expect(slots).to_contain_text(report["causes"][1]["evidence"][0])
    expect(slots).to_be_in_viewport(ratio=1)
    slots.get_by_role("button").press("Enter")
    expect(slots.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "--max-num-seqs 6"

    expect(page.locator("#cannot-tell li").first).to_be_hidden()
    page.click("#cannot-tell summary")
    sentences = [sentence.replace("`", "") for sentence in report["cannot_tell"]]
    expect(page.locator("#cannot-tell li:visible")).to_have_text(sentences)


def test_a_cause_stays_when_the_page_narrows_to_it(show_rows):
    viewer = show_rows(STEADY + QUEUED + REFUSED)
    viewer.cause("slots_full").locator("a.when").click()
    expect(viewer.verdict).to_have_text("1 thing to fix")
    since, until = re.search("since=([\\d.]+)&until=([\\d.]+)", viewer.page.url).groups()
    assert_shows_causes(viewer, report_of("--since", since, "--until", until, viewer.log))
    expect(viewer.cause("slots_full")).to_be_visible()
    expect(viewer.ids.first).to_have_text("queued-5")


@pytest.mark.parametrize(("cause", "rows"), [("engine_down", REFUSED), ("slots_full", QUEUED)])
def test_a_cause_leads_to_the_requests_that_suffered_it(show_rows, cause, rows):
    viewer = show_rows(STEADY + QUEUED + REFUSED, width=390)
    viewer.cause(cause).get_by_text("Show the requests").press("Enter")
    names = [each["request_id"] for each in rows]
    expect(viewer.ids).to_have_text(names[::-1])
    expect(viewer.ids.first).to_be_in_viewport()
    expect(viewer.page.locator(".lane .id")).to_have_text(names)
    expect(viewer.verdict).to_have_text("2 things to fix")
    assert viewer.page.evaluate("document.documentElement.scrollWidth") <= 390


def failures(name, count, at_s, **more):
    failure = REFUSAL | {"status": 500, "error_type": name} | more
    return [row(f"{name}-{n}", at_s + n, **failure) for n in range(count)]


def test_each_entry_of_a_cause_leads_to_its_own_requests_and_names_stay_text(show_rows):
    rows = failures("<i>`a`", 3, START_S + 2001) + failures("b:c", 2, START_S + 3001)
    viewer = show_rows(STEADY + QUEUED + rows)
    assert_shows_causes(viewer, report_of(viewer.log))
    first, second = viewer.cause("errors").all()
    expect(first).to_contain_text("error type <i>`a`.")
    first.get_by_text("Show the requests").click()
    expect(viewer.ids).to_have_text([f"<i>`a`-{n}" for n in (2, 1, 0)])
    second.get_by_text("Show the requests").click()
    expect(viewer.ids).to_have_text(["b:c-1", "b:c-0"])
    expect(viewer.page.locator("#concerns")).to_contain_text("Of 2 requests with this cause")
    expect(viewer.page.locator("#troubles li[aria-current]")).to_have_count(1)
    # Another cause's time has none of these requests.
    viewer.cause("slots_full").locator("a.when").click()
    expect(viewer.ids.first).to_have_text("queued-5")


def test_only_the_entry_that_holds_now_is_tagged_so(start):
    viewer = start()
    viewer.complete("now", reply={"error": {"message": "no", "type": "today"}}, status=500)
    [present] = viewer.sidecar.api("/api/status")["causes"]
    earlier = present | {"variant": "yesterday", "text": "It failed yesterday."}
    report = viewer.sidecar.api("/api/report") | {"causes": [earlier]}
    viewer.page.route("**/api/report*", lambda route: route.fulfill(json=report))
    viewer.open()
    assert_shows_causes(viewer, {"causes": [present, earlier]})
    expect(viewer.cause("errors").first.locator(".tag")).to_have_text("now")
    expect(viewer.cause("errors").last.locator(".tag")).to_have_count(0)


def test_a_cause_is_red_if_it_cost_answers_and_amber_if_only_time(show_rows):
    full = failures("500", 3, START_S + 2001, detail={"error_cause": "kv_full"})
    viewer = show_rows(STEADY + QUEUED + full)
    for cause, tone in ("kv_full", "bad"), ("slots_full", "warn"):
        expect(viewer.cause(cause).locator("..")).to_have_attribute("data-tone", tone)


def test_the_charts_of_a_log_reach_the_end_of_its_last_request(show_rows):
    viewer = show_rows([row("first", START_S), row("last", START_S + 10, queue_s=100)])
    viewer.settle()
    end_s = viewer.page.locator("#tile-load canvas").evaluate(
        "(canvas) => Chart.getChart(canvas).scales.x.max"
    )
    assert end_s == pytest.approx(START_S + 110.51, abs=0.01)


def test_an_exit_after_the_last_request_is_on_the_charts(show, wrap, backend, tmp_path):  # noqa: F811
    wrapper = wrap("--data-dir", tmp_path / "data").wait_until_ready()
    serve_well(wrapper, backend, 1)
    os.kill(started(wrapper).pid, signal.SIGKILL)
    wrapper.wait()
    with View(tmp_path / "data") as server:
        viewer = show(server)
        expect(viewer.cause("engine_exited")).to_be_visible()
        expect(viewer.page.locator("#tile-load .event-mark.is-exit")).to_be_visible()
        viewer.page.close()


def test_a_slow_spell_that_the_summary_names_is_named_and_stays(show_rows):
    tpots = [0.04 if 600 <= n < 840 else 0.02 for n in range(1440)]
    viewer = show_rows([row(f"r{n}", START_S + 5 * n, tpot_s=s) for n, s in enumerate(tpots)])
    says = "median TPOT reached 40.0 ms, against a usual 20.0 ms"
    assert says in " ".join(run("summary", "--every", "5m", viewer.log).stdout.decode().split())
    for count in ("1,440", "240"):
        expect(viewer.figure("load")).to_have_text(count)
        viewer.settle()
        expect(viewer.verdict).to_have_text("1 thing to fix")
        expect(viewer.cause("unexplained")).to_contain_text("TPOT was 40 ms, against 20 ms")
        viewer.cause("unexplained").get_by_text("Show the requests").click()


def test_a_slow_replica_that_the_summary_names_is_named_and_stays(show_rows):
    rows = [
        row(f"r{n}", START_S + 5 * n, tpot_s=0.02 if n % 3 else 0.06, instance=f"gpu-{n % 3}")
        for n in range(300)
    ]
    viewer = show_rows(rows)
    assert b"slowest instance is gpu-0" in run("summary", "--by", "instance", viewer.log).stdout
    for count in ("300", "100"):
        expect(viewer.figure("load")).to_have_text(count)
        viewer.settle()
        expect(viewer.verdict).to_have_text("1 thing to fix")
        expect(viewer.cause("unexplained")).to_contain_text("One replica was slower")
        viewer.cause("unexplained").get_by_text("Show the requests").click()


def test_the_timeline_of_a_spike_has_its_slow_lanes_in_view(show_rows):
    before = [row(f"quick-{n}", SPIKE_S + 0.1 + n / 4) for n in range(60)]
    viewer = show_rows(before + QUEUED, address=f"#since={SPIKE_S}&until={SPIKE_S + 40}")
    viewer.settle()
    viewer.page.locator("#timeline").scroll_into_view_if_needed()
    expect(viewer.page.locator(".lane", has_text="queued-5")).to_be_in_viewport()


def test_an_engine_that_is_killed_after_a_long_healthy_history_is_down_at_once(start):
    viewer = start()
    page = viewer.page
    viewer.flood(600)
    viewer.open()
    expect(viewer.verdict).to_have_text("All is well")
    port = viewer.engine.port
    viewer.engine.close()
    viewer.send("refused").whole_response()
    expect(viewer.verdict).to_have_text("The engine is down")
    expect(page.locator("#connection")).to_have_text("Engine down")
    expect(viewer.cause("engine_down")).to_contain_text("It affected 1 request")
    expect(events_of(viewer)).to_have_text([re.compile("^Down for")])
    # No range or filter hides it.
    page.evaluate("location.hash = 'outcome=ok&since=100000&until=200000'")
    expect(page.locator("#concerns")).to_contain_text("No request passes")
    expect(viewer.verdict).to_have_text("The engine is down")
    page.go_back()

    with contextlib.closing(Server(port=port)):
        expect(viewer.verdict).to_have_text("1 thing to fix")
        expect(events_of(viewer).last).to_have_text(re.compile("^Down for"))
        viewer.cause("engine_down").get_by_text("Show the requests").click()
        expect(viewer.ids).to_have_text(["refused"])


def test_an_engine_that_stops_answering_is_silent_though_its_clients_give_up(start):
    """Nothing shows why, since tracecar did not start it."""
    viewer = start()
    viewer.flood(570)
    viewer.open()
    expect(viewer.verdict).to_have_text("All is well")
    for number in range(30):
        client = viewer.send(f"timed-out-{number}", ASK_STREAM)
        viewer.engine.accept()
        viewer.let_age(f"timed-out-{number}", 2)
        client.close()
        if viewer.sidecar.engine_status()["state"] != "serving":
            break
    expect(viewer.verdict).to_have_text("The engine is silent")
    expect(viewer.page.locator("#concerns")).to_contain_text(f"clients gave up on {number + 1}")
    expect(viewer.verdict).to_have_text("The engine is silent")


def test_an_engine_that_starts_hangs_and_is_restarted(show, wrap, backend, tmp_path):  # noqa: F811
    data = "--data-dir", tmp_path / "data", "--instance-name", "one"
    command = "llama-server --port PORT --parallel "
    wrapper = wrap(*data, command=command + "1", manners="loads")
    pid = started(wrapper).pid
    viewer = show(wrapper)
    expect(viewer.verdict).to_have_text("The engine is starting")
    os.kill(pid, signal.SIGUSR1)
    serve_well(wrapper.wait_until_ready(), backend, 300)
    expect(viewer.figure("load")).to_have_text("300")
    expect(viewer.verdict).not_to_contain_text("The engine is")

    os.kill(pid, signal.SIGSTOP)
    try:
        client = wrapper.request("POST", CHAT, ASK)
        expect(viewer.verdict).to_have_text("The engine is hung")
        expect(viewer.cause("engine_hung")).to_contain_text("Restart the engine")
        expect(viewer.page.locator("#tile-load .event-mark.is-hung")).to_be_visible()
    finally:
        os.kill(pid, signal.SIGCONT)
    backend.accept().respond(answer())
    client.whole_response()
    expect(viewer.verdict).to_contain_text("to fix")
    viewer.page.close()
    wrapper.stop()

    wrapper = wrap(*data, command=command + "4").wait_until_ready()
    serve_well(wrapper, backend, 1)
    wrapper.stop()
    with View(tmp_path / "data") as server:
        viewer = show(server)
        expected = ["^Restarted: .*--parallel 1 → 4", "^Hung for", "^Started$"]
        expect(events_of(viewer)).to_contain_text([re.compile(each) for each in expected])
        assert_shows_causes(viewer, report_of(tmp_path / "data"))
        viewer.page.close()


def test_the_engines_load_is_charted_against_its_slots(start):
    viewer = start()
    page, engine = viewer.page, viewer.engine
    engine.answers = state.llama_cpp_answers()
    for slot in engine.answers["/slots"]:
        slot["is_processing"] = True
    client = viewer.send("first")
    state.as_llama_cpp(engine.accept())
    client.whole_response()
    viewer.send("running", ASK_STREAM)
    engine.accept()
    viewer.open()
    expect(viewer.figure("running")).to_have_text("2")
    expect(page.locator("#tile-running .legend li")).to_contain_text(["running", "slots"])
    expect(page.locator("#tile-preemptions")).to_be_hidden()
    expect(page.locator("#not-charted")).not_to_contain_text("vLLM")


def test_kv_use_and_preemptions_are_charted_once_there_are_any(start):
    viewer = start()
    engine = viewer.engine
    engine.answers = state.vllm_answers()
    client = viewer.send("first")
    state.as_vllm(engine.accept())
    client.whole_response()
    viewer.send("running", ASK_STREAM)
    engine.accept()
    viewer.open()
    expect(viewer.figure("kv")).to_have_text("<1%")
    expect(viewer.figure("preemptions")).to_be_hidden()
    page = engine.answers["/metrics"]
    for name, value in {b"kv_cache_usage_perc": b"0.97", b"num_preemptions_total": b"3"}.items():
        page = re.sub(rb"(?m)^(vllm:%s\{.*\}) .*" % name, rb"\1 " + value, page)
    engine.answers["/metrics"] = page
    expect(viewer.figure("kv")).to_have_text("97%")
    expect(viewer.figure("preemptions")).to_have_text("3")
    expect(viewer.page.locator("#tile-preemptions canvas")).to_be_visible()


@pytest.mark.parametrize("is_cut", [False, True], ids=["broken lines", "cut gzip"])
def test_what_could_not_be_read_is_said_on_the_page(show, tmp_path, is_cut):
    lines = [json.dumps(each).encode() + b"\n" for each in STEADY]
    log = tmp_path / "requests.log"
    if is_cut:
        log.write_bytes(gzip.compress(b"".join(lines))[:-2000])
    else:
        log.write_bytes(b"".join([*lines[:2], b"{oops\n", b"[]\n", *lines[2:]]))
    with View(log) as server:
        viewer = show(server)
        says = (
            "gzip data is cut short" if is_cut else "2 lines could not be read, the first at line 3"
        )
        expect(viewer.page.locator("#concerns")).to_contain_text(says)
        expect(viewer.verdict).to_have_text("No trouble in what could be read")
        viewer.page.close()


def test_a_range_that_ends_today_has_both_dates(show_rows):
    now_s = int(time.time())
    viewer = show_rows(STEADY[:1], address=f"#since={now_s - DAY_S + 60}&until={now_s}", zone="UTC")
    viewer.page.clock.set_fixed_time(datetime.fromtimestamp(now_s, UTC))
    viewer.page.evaluate(f"location.hash = 'since={now_s - DAY_S - 60}&until={now_s}'")
    dated = r"\w{3} \d+(, \d{4})? \d\d:\d\d:\d\d"
    expect(viewer.page.locator("#window b")).to_have_text(re.compile(f"^{dated} to {dated}$"))


def test_the_hour_that_repeats_keeps_its_place(show_rows):
    back_s = int(datetime(2026, 10, 25, 1, tzinfo=UTC).timestamp())
    address = f"#since={back_s - 600}&until={back_s + 600}"
    page = show_rows([row("it", back_s)], address=address, zone="Europe/Berlin").page
    expect(page.locator("#window")).to_contain_text("02:50:00 UTC+2 to 02:10:00 UTC+1")
    page.click("#choose-range")
    page.fill("#until", "2026-10-25T02:20")
    page.click("#range-form button")
    page.wait_for_url(re.compile(f"since={back_s - 600}&until={back_s + 1200}"))


def test_every_axis_has_two_labels_on_a_phone(show_rows):
    viewer = show_rows([row(f"r{n}", START_S + 900 * n) for n in range(100)], width=400)
    for hours in (24, 13, 1):
        viewer.page.evaluate(f"location.hash = 'since={START_S}&until={START_S + hours * 3600}'")
        expect(viewer.figure("load")).to_have_text(str(4 * hours))
        viewer.settle()
        places = viewer.page.locator("#tile-load canvas").evaluate("""(canvas) => {
            const axis = Chart.getChart(canvas).scales.x;
            return axis.ticks.map(({ value }) => axis.getPixelForValue(value));
        }""")
        assert len(places) >= 2
        assert all(later - earlier > 40 for earlier, later in itertools.pairwise(places))
