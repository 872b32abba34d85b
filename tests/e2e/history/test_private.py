"""Captured content has one owner and goes everywhere at once. No caller learns of another's."""

import json
import os
import random
import time

import pytest
from harness.conversations import prose
from harness.engine_spans import export, span
from harness.events import ASK, CHAT, Parent, answer, usage
from harness.marks import preloads
from harness.servers import spans_of
from harness.sidecar import View, preloading
from harness.wire import wait_until

SECRET = ASK | {"messages": [{"role": "user", "content": "SECRET"}]}


def delete(sidecar, trace_id):
    assert sidecar.admin("DELETE", f"/api/traces/{trace_id}").status == 204


def is_stored(sidecar, trace_id):
    return sidecar.admin("GET", f"/api/traces/{trace_id}").status == 200


def engines_span(call, **attributes):
    _, trace_id, span_id, _ = call.header("traceparent").split("-")
    return span(trace_id, span_id, "llm_request", (0, 70), **attributes)


def assert_gone_from_the_disk(data, trace_id):
    with View(data) as view:
        assert "SECRET" not in str(view.api("/api/requests"))
        assert b"SECRET" not in view.admin("GET", f"/api/traces/{trace_id}").body


def test_an_error_that_quotes_the_prompt_goes_with_the_trace(start, play, tmp_path):
    data, log, parent = tmp_path / "data", tmp_path / "log", Parent()
    flags = ["--capture-content", "--data-dir", data, "--request-log", log]
    refusal = {"error": {"type": "invalid", "message": "cannot read SECRET"}}
    sidecar = start(*flags)
    play(sidecar, CHAT, ASK, lambda call: call.respond(refusal, 400), parent.headers)
    sidecar.stop()
    assert json.loads(log.read_text())["error"] == "HTTP 400: invalid"

    sidecar = start(*flags)
    status = sidecar.tree(sidecar.record()).engine.raw["status"]
    assert status["message"] == "HTTP 400: invalid: cannot read SECRET"
    delete(sidecar, parent.trace_id)
    sidecar.stop()
    assert_gone_from_the_disk(data, parent.trace_id)


def test_a_deleted_prompt_stays_so_when_its_request_proves_slow(start, play, collector, tmp_path):
    flags = ["--keep", "slow", "--slo", "tpot=0.005ms", "--capture-content", "--join-wait", "1h"]
    flags += ["--join-engine-spans", "--otlp-endpoint", collector.url, "--data-dir", tmp_path]
    sidecar = start(*flags)
    times = {"time_in_queue": 1e-6, "time_in_model_prefill": 1e-6, "time_in_model_decode": 3e-5}
    times = {f"gen_ai.latency.{name}": seconds for name, seconds in times.items()}
    reply = answer(usage=usage(3, 4))
    # Only the second waits for its spans, since none had come for an unsampled caller.
    for parent in Parent("00"), Parent("00"):
        call, _ = play(sidecar, CHAT, SECRET, lambda call: call.respond(reply), parent.headers)
        delete(sidecar, parent.trace_id)
        export(sidecar, engines_span(call, note="SECRET", **times))
    assert sidecar.record(trace_id=parent.trace_id)["kept"] == "slow"
    assert not is_stored(sidecar, parent.trace_id)
    sidecar.stop()
    assert collector.spans and "SECRET" not in str(collector.spans)
    assert_gone_from_the_disk(tmp_path, parent.trace_id)
    assert not is_stored(start("--data-dir", tmp_path), parent.trace_id)


def test_a_request_in_flight_is_deleted_and_a_later_one_is_not(start, engine, play, tmp_path):
    parent = Parent()
    sidecar = start("--capture-content", "--join-engine-spans", "--data-dir", tmp_path)
    client = sidecar.request("POST", CHAT, SECRET, parent.headers)
    deleted = engine.accept()
    delete(sidecar, parent.trace_id)
    deleted.respond(answer())
    client.whole_response()
    assert not is_stored(sidecar, parent.trace_id)

    later, _ = play(sidecar, CHAT, ASK, lambda call: call.respond(answer()), parent.headers)
    now = dict.fromkeys(["startTimeUnixNano", "endTimeUnixNano"], str(time.time_ns()))
    export(sidecar, engines_span(deleted, note="SECRET"), engines_span(later, note="new") | now)
    stored = str(sidecar.trace(parent.trace_id))
    assert '"hi"' in stored and "new" in stored and "SECRET" not in stored
    sidecar.stop()
    assert_gone_from_the_disk(tmp_path, parent.trace_id)


@pytest.mark.parametrize("has_spool", [False, True])
def test_what_waits_for_the_collector_leaves_without_it(start, serve, play, tmp_path, has_spool):
    collector, parent = serve(), Parent()
    flags = ["--capture-content", "--otlp-endpoint", collector.url]
    sidecar = start(*flags, *(["--data-dir", tmp_path] if has_spool else []))
    play(sidecar, CHAT, SECRET, lambda call: call.respond(answer()), parent.headers)
    refused = collector.accept()
    assert b"SECRET" in refused.body
    if has_spool:
        wait_until(lambda: sidecar.metric("tracecar_spool_spans"), "the spool")
    delete(sidecar, parent.trace_id)
    refused.respond(status=503)
    again = collector.accept()
    again.respond()
    assert len(spans_of(again)) == len(spans_of(refused)) and b"SECRET" not in again.body


@preloads
@pytest.mark.parametrize("size", [4_000, 1_000_000])
def test_no_request_or_reply_waits_for_its_prompt_to_be_recognised(start, play, tmp_path, size):
    os.mkfifo(gate := tmp_path / "sched_setscheduler")
    sidecar = start(env=preloading("gates") | {"GATES": str(tmp_path)})
    body = ASK | {"messages": [{"role": "user", "content": prose(random.Random(1), size)}]}
    with gate.open("w"):
        for name in "first", "second":
            headers = {"X-Request-Id": name}
            _, response = play(sidecar, CHAT, body, lambda call: call.respond(answer()), headers)
            assert response.json() == answer()
    latest = sidecar.api("/api/requests")["requests"][0]
    assert (latest["request_id"], latest["previous_request_id"]) == ("second", "first")
