"""The viewer over a day of requests, under `tracecar view`, in headless Chromium."""

import contextlib
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from harness.events import ASK, CHAT, answer
from harness.made_up_day import BURST, DAY_S, START_S, records, write_log
from harness.servers import Server
from harness.sidecar import Sidecar, Simulator, SteppedClock, View, summary_of
from playwright.sync_api import expect

COUNT = 4000
DAY = list(records(COUNT))
SLO = "ttft=5s"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("day") / "requests.jsonl", COUNT)


@pytest.fixture(scope="module")
def server(log):
    with View("--slo", SLO, log) as started:
        yield started


def address_of(page):
    return dict(parse_qsl(urlsplit(page.url).fragment))


def range_of(page):
    page.wait_for_url(re.compile("until="))
    return float(address_of(page)["since"]), float(address_of(page)["until"])


def assert_shows(text, value):
    """That `text` is `value`, in seconds or as a ratio, to the digits that it has."""
    if minutes := re.match(r"(\d+) min (\d+) s", text):
        text = f"{int(minutes[1]) * 60 + int(minutes[2])} s"
    number, decimals, unit = re.match(r"([\d,]+(?:\.(\d+))?) ?(ms|%)?", text).groups()
    scaled = value * {"ms": 1000, "%": 100, None: 1}[unit]
    assert abs(float(number.replace(",", "")) - scaled) <= 0.501 * 10 ** -len(decimals or "")


def assert_figures_equal(viewer, summary):
    expect(viewer.figure("load")).to_have_text(f"{summary['request_count']:,}")
    for name, value in {
        "throughput": summary["output_tokens_per_s"],
        "cache": summary["prefix_cache_hit_ratio"],
        "slo": summary["slo"]["met_ratio"],
    }.items():
        assert_shows(viewer.figure(name).inner_text(), value)
    failed = summary["error_count"] - summary["cancelled_count"]
    expect(viewer.figure("errors")).to_have_text(str(failed) if summary["error_count"] else "")
    for name in ("ttft", "tpot", "latency"):
        stats = summary[f"{name}_stats_s"]
        assert_shows(viewer.figure(name).inner_text(), stats["p50"])
        note = viewer.page.inner_text(f"#tile-{name} .figure .muted")
        assert_shows(note.split("p99 ")[1], stats["p99"])


def drag(page, selector, start, end):
    """Between two shares of its width."""
    page.locator(selector).scroll_into_view_if_needed()
    box = page.locator(selector).bounding_box()
    page.mouse.move(box["x"] + box["width"] * start, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * end, box["y"] + box["height"] / 2, steps=4)
    page.mouse.up()


def test_files_are_not_shown_as_live_and_the_first_screen_holds_the_answer(show, server, log):
    viewer = show(server)
    page = viewer.page
    assert_figures_equal(viewer, summary_of("--slo", SLO, log))
    expect(page.locator("#connection")).to_have_text("Not live")
    for part in ("#pause", "#now"):
        expect(page.locator(part)).to_be_hidden()
    for part in ("#verdict", "#troubles", "#tile-load"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)


def test_a_spike_leads_from_the_day_to_its_slowest_request_and_back(show, server):
    viewer = show(server, "#last=1h")
    page = viewer.page
    page.click("#ranges >> text=Day")
    viewer.settle()
    drag(page, "#tile-ttft .brush", 0.06, 0.13)
    since, until = range_of(page)
    assert since <= BURST[0] < BURST[1] <= until
    worst = max(DAY, key=lambda record: record["latency_s"])
    expect(page.locator("#concerns")).to_contain_text(f"latency was {worst['latency_s']:.1f} s")
    expect(page.locator(".lane", has_text=worst["request_id"])).to_have_count(1)
    page.click("text=See why")
    expect(page.locator("#detail-title")).to_have_text(worst["request_id"])
    expect(page.locator(".headline")).to_contain_text("queue")
    expect(page.locator(".lane[aria-current] .id")).to_have_text(worst["request_id"])
    expect(page.locator("#timeline-title")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()
    assert range_of(page) == (since, until)
    page.go_back()
    expect(viewer.figure("load")).to_have_text(f"{COUNT:,}")


def test_dragging_narrows_the_whole_page_to_the_summary_of_that_range(show, server, log):
    viewer = show(server)
    page = viewer.page
    viewer.settle()
    drag(page, "#tile-ttft .brush", 0.25, 0.05)
    since, until = range_of(page)
    first, last = DAY[0]["trace_timestamp_s"], DAY[-1]["trace_timestamp_s"]
    assert -950 < since - (first + 0.05 * (last - first)) < 50
    assert -50 < until - (first + 0.25 * (last - first)) < 950
    assert_figures_equal(viewer, summary_of("--since", since, "--until", until, "--slo", SLO, log))
    inside = [record for record in DAY if since <= record["trace_timestamp_s"] < until]
    inside.sort(key=lambda record: -record["latency_s"])
    expect(viewer.ids).to_have_text([record["request_id"] for record in inside[:10]])
    viewer.settle()
    for table, column in (("#groups", 3), ("#bands", 6)):
        counts = page.locator(f"{table} tbody td:nth-child({column})").all_inner_texts()
        assert sum(int(count.replace(",", "")) for count in counts) == len(inside)
    expect(page.locator("#concurrency-note")).to_contain_text("Latency turns up at")


def test_the_keyboard_reads_a_period_and_narrows_to_several(show, server, log):
    viewer = show(server, f"#since={BURST[0]}&until={BURST[1]}")
    page, keys = viewer.page, viewer.page.keyboard
    viewer.settle()
    page.focus("#tiles")
    for key in ("Home", "ArrowRight"):
        keys.press(key)
    period = summary_of("--since", BURST[0] + 10, "--until", BURST[0] + 20, log)
    count = period["request_count"]
    expect(page.locator("#period")).to_contain_text(f"08:00:10 to 08:00:20: {count} request")
    assert_shows(page.inner_text("#tile-ttft .legend b >> nth=0"), period["ttft_stats_s"]["p50"])
    for key in ("Shift+ArrowRight", "Shift+ArrowRight", "Enter"):
        keys.press(key)
    page.wait_for_url(re.compile(f"since={BURST[0] + 10}&until={BURST[0] + 40}"))


def test_any_range_can_be_typed_in_local_time(show, server):
    page = show(server).page
    page.click("#choose-range")
    day = page.input_value("#since")[:10]
    page.fill("#since", f"{day}T08:00")
    page.fill("#until", f"{day}T07:00")
    page.click("#range-form button")
    assert not address_of(page)
    page.fill("#until", f"{day}T08:15")
    page.click("#range-form button")
    assert range_of(page) == BURST


@pytest.mark.parametrize(
    ("by", "key"),
    [(by, by) for by in ("model", "caller", "instance", "outcome")] + [("session", "session_id")],
)
def test_a_breakdown_leads_to_a_filter_that_survives_a_reload(show, server, by, key):
    viewer = show(server, f"#by={by}")
    page = viewer.page
    row = page.locator("#groups tbody tr").last
    name, count = row.locator("bdi").get_attribute("title"), row.locator("td").nth(2).inner_text()
    assert count == f"{sum(record[key] == name for record in DAY):,}"
    row.locator("a").first.click()
    page.reload()
    expect(viewer.figure("load")).to_have_text(count)
    page.locator("#filters a", has_text=name).click()
    expect(viewer.figure("load")).to_have_text(f"{COUNT:,}")


def test_cache_causes_are_ranked_and_lead_to_their_requests(show, server):
    viewer = show(server)
    causes = viewer.page.locator("#causes a")
    expect(causes).to_have_text(["The system prompt changed", "The tools were reordered"])
    missed = [record for record in DAY if record["cache_miss_reason"] == "tools_reordered"]
    tokens = sum(record["missed_tokens"] for record in missed if record["outcome"] == "ok")
    expect(viewer.page.locator("#causes li").last).to_contain_text(f"up to {tokens:,} tokens")
    causes.last.click()
    expect(viewer.ids).to_have_text([record["request_id"] for record in missed[::-1][:10]])
    expect(viewer.ids.first).to_be_in_viewport()


def test_the_timeline_has_density_at_any_zoom_and_keeps_its_place(show, server):
    viewer = show(server)
    page, note = viewer.page, viewer.page.locator("#timeline-note")
    viewer.settle()
    page.hover("#density")
    for _ in range(40):
        page.mouse.wheel(0, 2000)
    expect(note).to_contain_text("the 200 longest")
    viewer.settle()
    assert page.locator("#density span").count() > 60
    assert page.locator("#timeline-axis span", has_text="12:00").count() == 1

    page.mouse.wheel(0, -1900)
    expect(note).not_to_contain_text("longest")
    before = note.inner_text()
    drag(page, "#lanes", 0.7, 0.4)
    expect(note).not_to_have_text(before)
    viewer.settle()
    expect(page.locator("#detail")).to_be_hidden()
    moved = note.inner_text()
    page.locator(".lane").first.click()
    expect(page.locator(".lane[aria-current]")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()
    expect(note).to_have_text(moved)


@pytest.mark.parametrize(
    "given", ["outcome=foo", "since=soon", "until=1e99", "last=ever", "by=__proto__", "order=x"]
)
def test_nonsense_in_the_address_is_named_and_ignored(show, server, given):
    viewer = show(server, f"#{given}")
    expect(viewer.page.locator("#ignored")).to_contain_text(f"Ignoring {given}")
    expect(viewer.figure("load")).to_have_text(f"{COUNT:,}")


def test_an_empty_range_and_an_empty_directory_say_what_to_do(show, server, tmp_path):
    viewer = show(server, f"#since={START_S - 2 * DAY_S}&until={START_S - DAY_S}")
    expect(viewer.verdict).to_have_text("No finished requests in this range")
    viewer.settle()
    viewer.page.click("#concerns a")
    expect(viewer.figure("load")).to_have_text(f"{COUNT:,}")
    Sidecar("http://127.0.0.1:1", "--data-dir", tmp_path / "data").stop()
    with View(tmp_path / "data") as empty:
        page = show(empty).page
        expect(page.locator("#empty")).to_contain_text("--request-log")
        expect(page.locator("#try-it")).to_be_hidden()
        page.close()


def test_a_data_directory_looks_the_same_live_and_under_view(show, tmp_path):
    folder, ask = tmp_path / "data", {"model": "simulated", "stream": True}
    ask |= {"stream_options": {"include_usage": True}}
    with Simulator("--token-time", "2ms") as engine:
        with Sidecar(engine.url, "--data-dir", folder) as sidecar:
            for number in range(12):
                body = {**ask, "prompt": "word " * 9 * (number + 1), "max_tokens": 4 + number}
                sidecar.request("POST", "/v1/completions", body).whole_response()
            sidecar.stop()
        summary = summary_of("--slo", "latency=40ms", folder)
        for start in (
            lambda: Sidecar(engine.url, "--data-dir", folder, "--slo", "latency=40ms"),
            lambda: View("--slo", "latency=40ms", folder),
        ):
            with start() as server:
                viewer = show(server)
                assert_figures_equal(viewer, summary)
                viewer.settle()
                viewer.page.close()


@pytest.mark.parametrize(("missed", "says"), [(5, "met the SLO"), (6, "missed the SLO")])
def test_the_slo_is_called_missed_when_the_summary_says_so(show_rows, missed, says):
    latencies = [1.1] * missed + [1] * (100 - missed)
    rows = [{"trace_timestamp_s": START_S + n, "latency_s": s} for n, s in enumerate(latencies)]
    page = show_rows(rows, "--slo", "latency=1s").page
    expect(page.locator("#concerns")).to_contain_text(says)


def test_the_phases_stand_on_one_another(show_rows):
    row = {"latency_s": 7, "queue_s": 1, "prefill_s": 2, "decode_s": 4}
    viewer = show_rows([row | {"trace_timestamp_s": START_S + 10 * n} for n in range(100)])
    viewer.settle()
    bars = viewer.page.locator("#tile-latency canvas").evaluate("""(canvas) => {
        const chart = Chart.getChart(canvas);
        const seconds = (pixel) => Math.round(chart.scales.y.getValueForPixel(pixel)) + 0;
        const drawn = [0, 1, 2].map((phase) => chart.getDatasetMeta(phase).data[5]);
        return drawn.map(({ x, base, y }) => [x - drawn[0].x, seconds(base), seconds(y)]);
    }""")
    assert bars == [[0, 0, 1], [0, 1, 3], [0, 3, 7]]


def test_a_link_to_requests_brings_them_into_view_on_a_phone(show, server):
    viewer = show(server)
    page = viewer.page
    page.set_viewport_size({"width": 390, "height": 700})
    viewer.cause("errors").get_by_text("Show the requests").click()
    expect(page.locator("#rows .outcome").first).to_have_text("error")
    expect(viewer.ids.first).to_be_in_viewport()
    page.go_back()
    expect(viewer.verdict).to_be_in_viewport()

    session = DAY[0]["session_id"]
    page.goto(f"{server.admin_url}/#last=5m&outcome=error&session={session}")
    page.click("#session-facts a")
    expect(viewer.ids).to_have_count(sum(record["session_id"] == session for record in DAY))
    expect(viewer.ids.first).to_be_in_viewport()


@pytest.mark.parametrize("first_s", [0, 30, START_S])
def test_rows_with_no_ids_or_a_clock_from_zero_are_all_shown(show_rows, first_s):
    rows = [{"trace_timestamp_s": first_s + n, "latency_s": 1.5} for n in range(8)]
    rows[0] |= {"request_id": "traced", "trace_id": "ab" * 16}
    viewer = show_rows(rows)
    page = viewer.page
    expect(viewer.verdict).to_have_text("All was well")
    expect(viewer.ids).to_have_count(8)
    expect(page.locator(".lane")).to_have_count(8)
    if first_s < START_S:
        expect(page.locator("#window")).to_contain_text("Jan 1, 1970")
    viewer.ids.first.click()
    expect(page.locator("#trace-note")).to_contain_text("no trace_id")
    viewer.ids.last.click()
    expect(page.locator("#detail-title")).to_have_text("traced")


def test_the_timeline_gives_back_its_height_in_a_quieter_range(show, server):
    viewer = show(server, f"#since={BURST[0]}&until={BURST[1]}")
    viewer.settle()
    lanes = viewer.page.locator("#lanes")
    crowded = lanes.bounding_box()["height"]
    viewer.page.click("#ranges >> text=All")
    expect(viewer.page.locator(".lane")).to_have_count(1)
    assert lanes.bounding_box()["height"] < crowded / 2


def test_rows_with_no_time_are_given_none(show_rows):
    viewer = show_rows([{"request_id": f"r{n}", "latency_s": 1.5} for n in range(3)])
    expect(viewer.figure("latency")).to_have_text("1.50 s")
    expect(viewer.ids).to_have_count(3)
    viewer.settle()
    expect(viewer.page.locator("#window")).to_contain_text("no trace_timestamp_s")
    expect(viewer.page.locator(":is(canvas, #timeline, #ranges):visible")).to_have_count(0)


@pytest.mark.parametrize("is_live", [True, False], ids=["live", "view"])
def test_a_request_dated_a_year_ahead_is_not_on_the_first_screen(show, tmp_path, is_live):
    clock, data = SteppedClock(tmp_path / "shifts"), tmp_path / "data"
    with contextlib.ExitStack() as stack:
        engine = stack.enter_context(contextlib.closing(Server(lambda c: c.respond(answer()))))
        server = Sidecar(engine.url, "--data-dir", data, env=clock.env)
        stack.callback(server.stop)
        for name, error_s in ("first", 0), ("misdated", 365 * DAY_S), ("last", 0):
            clock.set_error(error_s)
            server.request("POST", CHAT, ASK, {"X-Request-Id": name}).whole_response()
        server.records(3)
        if not is_live:
            server.stop()
            server = stack.enter_context(View(data))
        viewer = show(server)
        expect(viewer.ids).to_have_text(["last", "first"])
        expect(viewer.figure("load")).to_have_text("2")
        expect(viewer.page.locator("#period")).to_have_attribute("data-every", re.compile("Each"))
        viewer.page.close()
