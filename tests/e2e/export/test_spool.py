"""With --data-dir, spans wait for the collector on disk."""

import random
import re
import sqlite3
import threading
from collections import Counter
from contextlib import closing, suppress

import pytest
from harness.engine_spans import export, span
from harness.events import ASK_STREAM, CHAT, DONE, STOP, TOK, Parent
from harness.servers import Server, spans_of
from harness.wire import BrokenStream, wait_until

pytestmark = pytest.mark.parametrize("start", ["true"], indirect=True, ids=[""])

SPANS = 4  # of each request
SPOOLED, BYTES, FAILING = (f"tracecar_spool_{name}" for name in ("spans", "bytes", "failing"))
DROPPED = "tracecar_spans_dropped_total"


class BudgetedCollector(Server):
    """A collector that accepts `budget` batches. It answers the others 503, or if it `hangs`,
    never. A batch counts as accepted once it has been read."""

    def __init__(self):
        self.spans, self.budget, self.hangs = [], 0, False
        super().__init__(self._take)

    def _take(self, call):
        if self.budget > 0:
            self.budget -= 1
            self.spans += spans_of(call)
            call.respond()
        elif not self.hangs:
            call.respond(status=503, headers={"Retry-After": "0"})

    def open(self):
        self.budget = float("inf")

    def ids(self):
        return [span.span_id for span in self.spans]


@pytest.fixture
def collector(serve):
    return serve(kind=BudgetedCollector)


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def begin(start, engine, collector, data):
    engine.handler = lambda call: call.stream(TOK, STOP, DONE)
    common = ["--data-dir", data, "--otlp-endpoint", collector.url]
    return lambda *flags, **options: start(*common, *flags, **options)


def ask(sidecar, count=1, text="hi"):
    """Returns the requests' trace ids."""
    client, parents = sidecar.connect(), [Parent() for _ in range(count)]
    body = ASK_STREAM | {"messages": [{"role": "user", "content": text}]}
    for parent in parents:
        assert client.request("POST", CHAT, body, parent.headers).whole_response().status == 200
    return [parent.trace_id for parent in parents]


def accounts(sidecar):
    """Exported, dropped and queued, from one scrape."""
    text = sidecar.admin("GET", "/metrics").body.decode()
    made, *rest = (
        sum(map(int, re.findall(rf"^tracecar_spans_{name}\S* (\d+)$", text, re.M)))
        for name in ("made", "exported", "dropped", "queued")
    )
    assert made == sum(rest)
    return tuple(rest)


def drain(sidecar):
    wait_until(lambda: accounts(sidecar)[2] == 0, "an empty queue")
    return accounts(sidecar)[:2]


def on_disk(data):
    found = b""
    for path in data.glob("spool*"):
        with suppress(FileNotFoundError):
            found += path.read_bytes()
    return found


@pytest.mark.parametrize("ending", ["stop", "kill", "kill_in_a_hung_call"])
def test_the_same_spans_leave_after_a_restart_and_only_once(begin, collector, data, ending):
    collector.hangs = "hung" in ending
    first = begin("--capture-content", "--join-engine-spans", "--join-wait", "0")
    traces = ask(first, 20, "my words")
    export(first, span(traces[0], Parent().span_id, note="the engine's"))
    expected = [span for trace_id in traces for span in first.trace(trace_id)]
    if ending == "stop":
        first.stop()
        assert "81 spans wait in the spool" in first.log and "dropped" not in first.log
    else:
        first.wait_for_metric(SPOOLED, len(expected))
        first.kill()

    collector.open()
    second = begin("--otlp-delay", "1h")
    assert drain(second) == (len(expected), 0) and "81 spans from an earlier run" in second.log
    assert {s.span_id: s for s in collector.spans} == {s.span_id: s for s in expected}
    second.kill()
    third = begin()
    ask(third)
    assert drain(third) == (SPANS, 0) and len(collector.spans) == len(expected) + SPANS
    third.wait_for_metric(BYTES, 0)
    assert b"my words" not in on_disk(data)


def test_a_healthy_collector_costs_no_writes(begin, collector, tmp_path):
    def writes_nothing(data):
        sidecar = begin("--data-dir", data)
        ask(sidecar, 50)
        assert drain(sidecar) == (50 * SPANS, 0)
        sidecar.stop()
        return not (data / "spool.db").exists()

    collector.open()
    # On a loaded machine, the collector may for once be too slow.
    assert any(writes_nothing(tmp_path / str(attempt)) for attempt in range(3))


def test_an_outage_longer_than_memory_loses_nothing(begin, collector):
    sidecar, traces = begin("--max-export-queue-size", "64KiB"), []
    for _ in range(12):
        traces += ask(sidecar, 15)
        wait_until(lambda: sidecar.metric("tracecar_export_queue_bytes") < 32 * 1024)
    assert accounts(sidecar) == (0, 0, 180 * SPANS)
    collector.open()
    assert drain(sidecar) == (180 * SPANS, 0)
    assert [s.trace_id for s in collector.spans] == [t for t in traces for _ in range(SPANS)]


@pytest.mark.parametrize("is_spooled_first", [True, False])
def test_a_request_that_straddles_two_batches_is_resumed(begin, collector, is_spooled_first):
    collector.budget = 0 if is_spooled_first else 2
    flags = ["--max-export-batch-spans", "3"]
    first = begin(*flags, "--otlp-delay", "1h")  # only full batches, however late a request is
    ask(first, 3)
    if is_spooled_first:
        first.wait_for_metric(SPOOLED, 12)
        collector.budget = 2
    wait_until(lambda: accounts(first) == (6, 0, 6) and first.metric(SPOOLED) == 6)
    first.kill()
    collector.open()
    assert (
        drain(begin(*flags)) == (6, 0) and len(set(collector.ids())) == len(collector.spans) == 12
    )


@pytest.mark.parametrize("seed", [1, 2])
def test_kills_at_random_moments(begin, collector, seed):
    """Whatever the spool said that it held arrives, and at most a batch a kill arrives twice."""
    dice, promised, kills, batch = random.Random(seed), set(), 6, 7
    flags = ["--max-export-batch-spans", batch, "--max-export-queue-size", "256KiB"]
    for _ in range(kills):
        collector.budget = 0
        sidecar = begin(*flags)
        promised |= set(ask(sidecar, dice.randrange(1, 30)))
        wait_until(lambda s=sidecar: s.metric(SPOOLED) == accounts(s)[2], "all to be spooled")
        assert accounts(sidecar)[1] == 0
        sidecar.stop() if dice.random() < 0.2 else sidecar.kill()

        collector.budget = dice.randrange(30)
        sidecar = begin(*flags, "--max-export-queue-size", "16KiB")
        killer = threading.Timer(dice.uniform(0, 0.2), sidecar.process.kill)
        killer.start()
        with suppress(OSError, BrokenStream):
            ask(sidecar, 2000)
        killer.join()
        sidecar.kill()

    collector.open()
    assert drain(begin())[1] == 0
    unique = {span.span_id: span.trace_id for span in collector.spans}
    arrived = Counter(unique.values())
    assert {arrived[trace_id] for trace_id in promised} == {SPANS}
    assert len(collector.spans) - len(unique) <= kills * batch


def test_past_its_share_of_the_size_new_spans_are_dropped(begin, collector, data):
    flags = ["--max-data-size", "1MiB", "--max-export-queue-size", "256KiB", "--capture-content"]
    sidecar, traces = begin(*flags), []

    def overflows():
        traces.extend(ask(sidecar, 5, "x" * 5000))
        return sidecar.metric(FAILING) and accounts(sidecar)[1]

    wait_until(overflows, "the spool and the queue to fill")
    assert 300_000 < (data / "spool.db").stat().st_size == sidecar.metric(BYTES) < 512 * 1024
    _, dropped, queued = accounts(sidecar)
    assert sidecar.metric(DROPPED, reason="queue_full") == dropped
    collector.open()
    assert drain(sidecar) == (queued, dropped) and collector.spans[0].trace_id == traces[0]
    sidecar.wait_for_log("the spool has recovered")
    assert sidecar.log.count("its half of --max-data-size") == 1 and not sidecar.metric(FAILING)


def test_retention_removes_spans_while_the_collector_is_down(begin, collector, data):
    sidecar = begin("--capture-content")
    ask(sidecar, 2, "old words")
    sidecar.stop()
    assert b"old words" in on_disk(data)
    sidecar = begin("--retention", "1s", "--capture-content")

    def has_expired():
        ask(sidecar, 1, "new words")
        return b"old words" not in on_disk(data) and accounts(sidecar)[1]

    wait_until(has_expired, "the old spans to go")
    collector.open()
    assert drain(sidecar)[1] == sidecar.metric(DROPPED, reason="expired") >= 2 * SPANS
    assert collector.spans and "old words" not in str(collector.spans)


def test_without_an_endpoint_they_stay_until_they_expire(begin, data):
    sidecar = begin()
    ask(sidecar)
    sidecar.stop()
    sidecar = begin("--otlp-export=false")
    ask(sidecar)
    assert accounts(sidecar) == (0, 0, SPANS) and "without --otlp-endpoint" in sidecar.log
    sidecar.stop()
    begin("--otlp-export=false", "--retention", "1s").wait_for_metric(BYTES, 0)


@pytest.mark.parametrize("when", ["spooled", "in_memory", "awaiting_engine_spans"])
def test_a_deleted_traces_content_leaves_the_spool(begin, collector, data, when):
    wait = "1h" if when == "awaiting_engine_spans" else "0"
    first = begin("--capture-content", "--join-engine-spans", "--join-wait", wait)
    (secret,), (other,) = ask(first, 1, "SECRET " * 3000), ask(first, 1, "plain")
    export(first, span(secret, Parent().span_id, note="SECRET"))
    if when == "spooled":
        first.wait_for_metric(SPOOLED, 2 * SPANS + 1)
        assert b"SECRET" in on_disk(data)
    assert first.admin("DELETE", f"/api/traces/{secret}").status == 204
    wait_until(lambda: b"SECRET" not in on_disk(data), "the content to go")
    first.wait_for_metric(DROPPED, 1, reason="deleted")
    first.stop()
    assert b"SECRET" not in on_disk(data)

    collector.open()
    second = begin()
    assert drain(second) == (2 * SPANS, 0)
    assert Counter(span.trace_id for span in collector.spans) == {secret: SPANS, other: SPANS}
    assert "plain" in str(collector.spans) and "SECRET" not in str(collector.spans)


def test_a_spool_that_cannot_be_used_holds_up_no_request(begin, collector, data):
    sidecar = begin()
    ask(sidecar)
    sidecar.wait_for_metric(SPOOLED, SPANS)
    with closing(sqlite3.connect(data / "spool.db", timeout=30)) as db:
        db.execute("BEGIN EXCLUSIVE")
        ask(sidecar, 20)
        sidecar.wait_for_metric(FAILING, 1)
        collector.open()
        assert drain(sidecar) == (21 * SPANS, 0)


def test_a_damaged_spool_is_left_alone_and_done_without(begin, collector, data):
    begin().stop()
    (data / "spool.db").write_bytes(b"not a database" * 100)
    collector.open()
    sidecar = begin()
    assert "spool.db cannot be read" in sidecar.log
    assert sidecar.metric("tracecar_spool_failing") == 1
    ask(sidecar)
    assert drain(sidecar) == (SPANS, 0)
    sidecar.wait_for_metric("tracecar_history_written_requests_total", 1)
    sidecar.stop()
    assert (data / "spool.db").read_bytes() == b"not a database" * 100


@pytest.mark.parametrize("damage", ["row", "page"])
def test_damage_that_shows_later_costs_only_what_was_spooled(begin, collector, data, damage):
    sidecar = begin()
    ask(sidecar, 100)
    sidecar.stop()
    if damage == "row":
        with closing(sqlite3.connect(data / "spool.db")) as db, db:
            db.execute("UPDATE groups SET bytes = x'07' WHERE start = 200")
    else:
        with (data / "spool.db").open("r+b") as file:
            file.seek(10 * 8192)
            file.write(b"\xff" * 8192)
    collector.open()
    sidecar = begin()
    (trace_id,) = ask(sidecar)
    exported, dropped = drain(sidecar)
    assert exported + dropped == 101 * SPANS and collector.spans[-1].trace_id == trace_id
    assert sidecar.metric(DROPPED, reason="unreadable") == dropped > 0
    assert dropped == SPANS if damage == "row" else len(list(data.glob("spool.db.damaged-*"))) == 1


@pytest.mark.parametrize("when", ["first", "running"])
def test_on_a_full_disk_spans_wait_in_memory_until_there_is_room(
    begin, collector, small_disk, when
):
    def on_small_disk():
        return begin(*small_disk.flags, binary=small_disk.binary)

    if when == "first":
        small_disk.fill()
    sidecar = on_small_disk()
    if when == "running":
        small_disk.fill()
    ask(sidecar, 30)
    sidecar.wait_for_metric(FAILING, 1)
    assert accounts(sidecar) == (0, 0, 30 * SPANS) and not sidecar.metric(SPOOLED)
    small_disk.ballast.unlink()
    sidecar.wait_for_metric(SPOOLED, 30 * SPANS)
    sidecar.wait_for_log("the spool has recovered")
    assert len(re.findall("the spool in .* is failing", sidecar.log)) == 1
    sidecar.kill()
    collector.open()
    assert drain(on_small_disk()) == (30 * SPANS, 0)


def test_a_full_disk_still_drains_and_remembers_what_was_accepted(begin, collector, small_disk):
    def on_small_disk():
        return begin(*small_disk.flags, "--max-export-batch-spans", 30, binary=small_disk.binary)

    sidecar = on_small_disk()
    ask(sidecar, 50)
    sidecar.stop()
    small_disk.fill()
    collector.budget = 2
    sidecar = on_small_disk()
    wait_until(lambda: accounts(sidecar) == (60, 0, 140))
    sidecar.kill()
    collector.open()
    sidecar = on_small_disk()
    assert drain(sidecar) == (140, 0) and len(set(collector.ids())) == len(collector.spans) == 200
    sidecar.wait_for_metric(BYTES, 0)


def test_content_lies_only_in_pages_of_its_own_and_all_of_it_goes(begin, data):
    """SQLite moves rows between the pages that they share, and does not clear where they were."""
    rng = random.Random(1)
    sidecar = begin("--capture-content", "--join-engine-spans", "--join-wait=0")
    traces = {}
    for word in (f"SECRET{number}." for number in range(100)):
        (traces[word],) = ask(sidecar, 1, word * rng.randrange(2, 200))
        export(sidecar, span(traces[word], Parent().span_id, note=word * rng.randrange(2, 200)))
    sidecar.wait_for_metric(SPOOLED, len(traces) * (SPANS + 1))
    stored = (data / "spool.db").read_bytes()
    size = int.from_bytes(stored[16:18], "big")
    table_leaves = [
        stored[at : at + size] for at in range(0, len(stored), size) if stored[at] == 13
    ]
    assert table_leaves and not any(b"SECRET" in page for page in table_leaves)

    for word in rng.sample(list(traces), 90):
        assert sidecar.admin("DELETE", f"/api/traces/{traces.pop(word)}").status == 204
    sidecar.wait_for_metric("tracecar_spool_queued_deletions", 0)
    assert set(re.findall(r"SECRET\d+\.", on_disk(data).decode("latin-1"))) == set(traces)
