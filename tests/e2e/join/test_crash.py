"""A crash does not cost the line or the spans of a request that waits for the engine's spans."""

import json

import pytest
from harness.engine_spans import child, export
from harness.events import ASK, CHAT, answer
from harness.wire import wait_until


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def begin(start, collector, data, log):
    flags = "--join-engine-spans", "--join-wait", "1h", "--capture-content", "--data-dir", data
    return lambda: start(*flags, "--request-log", log, "--otlp-endpoint", collector.url)


def journal(data):
    return b"".join(path.read_bytes() for path in sorted(data.glob("journal.*")))


def ask(play, sidecar):
    """The span that the engine is told is its parent."""
    call, _ = play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    _, trace_id, span_id, _ = call.header("traceparent").split("-")
    return {"traceId": trace_id, "spanId": span_id}


def logged(log):
    return [json.loads(line)["span_id"] for line in log.read_text().splitlines()]


def test_the_next_start_logs_and_exports_what_was_waiting(begin, play, collector, data, log):
    sidecar = begin()
    joined, waiting = ask(play, sidecar), ask(play, sidecar)
    wait_until(lambda: journal(data).count(b"LE{") == 2 and journal(data).endswith(b"\n"))
    assert b"messages" not in journal(data)
    export(sidecar, child(joined, "llm_request", **{"gen_ai.latency.time_in_queue": 1e-6}))
    wait_until(lambda: journal(data).count(b"LE{") == journal(data).count(b"E{") == 1)
    wait_until(lambda: b"L-{" not in journal(data) and logged(log) == [joined["spanId"]])
    sidecar.kill()

    sidecar = begin()
    assert "handing on 1 request" in sidecar.log
    wait_until(lambda: not journal(data), "the journal to be emptied")
    sidecar.stop()
    assert logged(log) == [joined["spanId"], waiting["spanId"]]
    ids = [span.span_id for span in collector.wait_for(2, waiting["traceId"])]
    assert ids.count(waiting["spanId"]) == 1


def test_a_line_is_not_repeated_and_a_torn_entry_is_skipped(begin, play, data, log):
    sidecar = begin()
    waiting = ask(play, sidecar)
    wait_until(lambda: journal(data).endswith(b"\n"))
    entry = journal(data)
    sidecar.stop()
    assert (journal(data), logged(log)) == (b"", [waiting["spanId"]])

    (data / "journal.0").write_bytes(b"LE{no record\n\n" + entry + entry[:100])
    sidecar = begin()
    wait_until(lambda: not journal(data), "the journal to be emptied")
    sidecar.stop()
    assert logged(log) == [waiting["spanId"]]
