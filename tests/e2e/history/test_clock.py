"""A wrong wall clock deletes nothing, and keeps nothing past --retention."""

import shutil
import time

import pytest
from harness.events import ASK, CHAT, Parent, answer
from harness.sidecar import ROOT, SteppedClock, View, summary_of
from harness.wire import wait_until

pytestmark = pytest.mark.parametrize("start", ["true"], indirect=True, ids=[""])

HOUR, DAY, YEAR = 3600, 86400, 365 * 86400
WRITTEN = "tracecar_history_written_requests_total"
REMOVED = "tracecar_history_removed_requests_total"
DROPPED = "tracecar_spans_dropped_total"
ERRORS = {"ahead": 30 * DAY, "behind": -30 * DAY, "1970": 100 - time.time()}
wrong_clocks = pytest.mark.parametrize("error", ERRORS.values(), ids=ERRORS)


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def clock(tmp_path):
    return SteppedClock(tmp_path / "shifts")


@pytest.fixture
def begin(start, engine, serve, data, clock):
    """Starts sidecars on one directory. Their collector takes nothing, so spans go to the spool."""
    engine.handler = lambda call: call.respond(answer())
    collector = serve(lambda call: call.respond(status=503))
    common = ["--data-dir", data, "--capture-content", "--otlp-endpoint", collector.url]
    return lambda *flags: start(*common, *flags, env=clock.env)


def say(sidecar, count=1, text="hi", parent=None):
    """Waits until the requests are on the disk, and returns the last one's trace id."""
    written, client = sidecar.metric(WRITTEN), sidecar.connect()
    body = ASK | {"messages": [{"role": "user", "content": text}]}
    for _ in range(count):
        used = parent or Parent()
        assert client.request("POST", CHAT, body, used.headers).whole_response().status == 200
    sidecar.wait_for_metric(WRITTEN, written + count)
    return used.trace_id


def on_disk(data):
    return summary_of(data)["request_count"]


def in_spool(data, text):
    return text.encode() in (data / "spool.db").read_bytes()


def assert_nothing_has_gone(sidecar):
    """Writing a request is a barrier: the limits are enforced before it is counted."""
    say(sidecar)
    assert sidecar.metric(REMOVED) == sidecar.metric(DROPPED) == 0


@wrong_clocks
def test_a_step_while_running_loses_nothing(begin, clock, data, error):
    sidecar = begin()
    say(sidecar, 3, "earlier run")
    sidecar.stop()
    sidecar = begin()
    say(sidecar, 3)
    clock.set_error(error)
    sidecar.wait_for_log(f"the clock stepped {'forwards' if error > 0 else 'backwards'} by .* days")
    assert_nothing_has_gone(sidecar)
    clock.set_error(0)
    clock.suspend(2 * HOUR)
    assert_nothing_has_gone(sidecar)
    sidecar.records(8)
    sidecar.stop()
    assert on_disk(data) == 8 and in_spool(data, "earlier run")


@wrong_clocks
def test_a_short_run_with_a_wrong_clock_loses_nothing(begin, clock, data, error):
    for wrong_by, running in (0, 0), (error, HOUR / 2), (0, 2 * HOUR):
        clock.set_error(wrong_by)
        sidecar = begin()
        say(sidecar, text=f"wrong by {wrong_by}")
        clock.suspend(running)
        assert_nothing_has_gone(sidecar)
        sidecar.stop()
    assert on_disk(data) == 6 and in_spool(data, f"wrong by {error}")


@pytest.mark.parametrize("error", [YEAR, -YEAR])
def test_a_wrong_date_keeps_nothing_past_the_retention(begin, clock, data, error):
    sidecar = begin()
    say(sidecar, 240, "old words")
    clock.set_error(error)
    say(sidecar, 1, "old words")
    wait_until(lambda: sidecar.metric("tracecar_spool_spans"), "the spool to be used")
    clock.suspend(7 * DAY - HOUR)
    assert_nothing_has_gone(sidecar)
    clock.suspend(HOUR + 600)
    sidecar.wait_for_metric(REMOVED, 241, reason="retention")
    assert on_disk(data) == 1
    wait_until(lambda: sidecar.api("/api/about")["requests"] == 1, "memory to be cleared")
    assert sidecar.metric("tracecar_store_traces") == 1


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_month_off_counts_after_an_hour_of_running(begin, clock, data, ending):
    sidecar = begin()
    say(sidecar, 3, "old words")
    wait_until(lambda: sidecar.metric("tracecar_spool_spans") >= 3 * 2, "the spool to be used")
    getattr(sidecar, ending)()
    clock.suspend(30 * DAY)
    sidecar = begin()
    assert "the last run was 30 days ago" in sidecar.log
    clock.suspend(HOUR - 60)
    assert_nothing_has_gone(sidecar)
    assert in_spool(data, "old words")
    clock.suspend(60)
    sidecar.wait_for_metric(REMOVED, 3, reason="retention")
    wait_until(lambda: not in_spool(data, "old words"), "the spans to go")
    assert on_disk(data) == 1


def test_time_spent_idle_still_counts_after_a_kill(begin, clock, data):
    sidecar = begin("--retention", "100s", "--otlp-export=false")
    say(sidecar)
    saved = (data / "clock").read_bytes()
    clock.suspend(40)
    wait_until(lambda: (data / "clock").read_bytes() != saved, "the clock to be saved")
    sidecar.kill()
    sidecar = begin("--retention", "100s")
    clock.suspend(60)
    sidecar.wait_for_metric(REMOVED, 1, reason="retention")


@pytest.mark.parametrize("content", [None, b"garbage"], ids=["missing", "damaged"])
def test_without_its_clock_a_directory_goes_by_the_dates(begin, clock, data, content):
    for stopped in 5 * DAY, 3 * DAY:
        sidecar = begin()
        say(sidecar, 2)
        sidecar.stop()
        clock.suspend(stopped)
    if content:
        (data / "clock").write_bytes(content)
    else:
        (data / "clock").unlink()
    sidecar = begin()
    assert ("clock is damaged" in sidecar.log) == bool(content)
    assert_nothing_has_gone(sidecar)
    clock.suspend(HOUR)
    say(sidecar)
    sidecar.wait_for_metric(REMOVED, 2, reason="retention")
    assert on_disk(data) == 4


def test_a_released_directory_survives_a_wrong_clock_and_then_expires(begin, clock, data):
    shutil.copytree(ROOT / "tests/released/45e7c7e/data", data)
    released = on_disk(data)
    clock.set_error(YEAR)
    sidecar = begin()
    assert_nothing_has_gone(sidecar)
    clock.suspend(HOUR)
    sidecar.wait_for_metric(REMOVED, released, reason="retention")
    assert on_disk(data) == 1


def test_a_long_trace_loses_only_its_old_requests(begin, clock):
    sidecar = begin()
    trace_id = say(sidecar, text="old words")
    clock.suspend(4 * DAY)
    say(sidecar, text="new words", parent=Parent(trace_id=trace_id))
    both = sidecar.metric("tracecar_store_bytes")
    clock.suspend(4 * DAY)
    wait_until(lambda: "old words" not in str(sidecar.api(f"/api/traces/{trace_id}")))
    assert "new words" in str(sidecar.api(f"/api/traces/{trace_id}"))
    assert 0 < sidecar.metric("tracecar_store_bytes") < both
    clock.suspend(4 * DAY)
    wait_until(lambda: sidecar.admin("GET", f"/api/traces/{trace_id}").status == 404)
    assert sidecar.metric("tracecar_store_bytes") == 0


@pytest.mark.parametrize("error", ERRORS.values(), ids=ERRORS)
def test_memory_alone_keeps_to_the_retention_after_a_step(start, play, clock, error):
    sidecar = start("--retention", "1h", env=clock.env)
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    sidecar.record()
    clock.suspend(HOUR / 2)
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    newer = sidecar.records(2)[1]
    clock.set_error(error)
    clock.suspend(HOUR / 2)
    wait_until(lambda: sidecar.api("/api/requests")["requests"] == [newer], "the older to go")


@pytest.mark.parametrize("error", [YEAR, ERRORS["1970"]], ids=["ahead", "1970"])
def test_a_wrong_date_neither_heads_a_list_nor_spoils_a_series(begin, clock, data, error):
    sidecar = begin()
    first = say(sidecar)
    clock.set_error(error)
    misdated = say(sidecar)
    clock.set_error(0)
    last = say(sidecar)

    def check(source):
        records = source.api("/api/requests")["requests"]
        assert [record["trace_id"] for record in records] == [last, first, misdated]
        assert source.api("/api/requests?limit=1")["requests"] == records[:1]
        assert source.record(trace_id=misdated) == records[2]
        about = source.api("/api/about")
        assert (about["requests"], about["dated_ahead"]) == (3, error > 0)
        assert about["last_s"] == pytest.approx(records[0]["trace_timestamp_s"], abs=1e-6)
        assert "are left out" in source.api("/api/series")["warnings"][0]
        for query in "", "?since=1h", "?until=now", f"?since=1h&until={time.time() + 2 * YEAR}":
            series = source.api(f"/api/series{query}")["series"]
            assert sum(period["request_count"] for period in series) == 2

    check(sidecar)
    sidecar.stop()
    check(begin())
    with View(data) as view:
        check(view)
        view.stop()
