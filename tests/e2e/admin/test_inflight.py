"""What is known of the requests under way."""

import time

from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, answer, delta, event
from harness.wire import chunk, wait_until


def in_flight(sidecar):
    return sidecar.api("/api/inflight")["requests"]


def test_concurrency_counts_inference_on_every_worker(start, engine):
    sidecar, count = start("--workers", "4"), 12
    other = sidecar.request("GET", "/v1/models")
    calls = [engine.accept()]
    clients = [sidecar.request("POST", CHAT, ASK) for _ in range(count)]
    calls += [engine.accept() for _ in clients]
    for call in calls:
        call.respond(answer())
    for client in (other, *clients):
        client.whole_response()
    assert sorted(r["concurrency"] for r in sidecar.records(count)) == list(range(1, count + 1))

    client = sidecar.request("POST", CHAT, ASK, {"X-Request-Id": "alone"})
    engine.accept().respond(answer())
    client.whole_response()
    assert sidecar.record(request_id="alone")["concurrency"] == 1


def test_silence_runs_from_the_last_output_and_the_phase_from_the_first(sidecar, engine):
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept().start()
    (waiting,) = in_flight(sidecar)
    assert waiting["silent_s"] is None and 0 < waiting["phase_age_s"] <= waiting["age_s"]

    call.send(TOK)
    sidecar.wait_for_phases("decode")
    time.sleep(0.05)
    call.send(b": keep-alive\n\n", event({"choices": []}))
    (silent,) = in_flight(sidecar)
    assert 0.05 <= silent["silent_s"] == silent["phase_age_s"] < silent["age_s"]

    call.send(TOK)
    wait_until(lambda: all(r["silent_s"] <= r["phase_age_s"] - 0.05 for r in in_flight(sidecar)))
    call.send(STOP, DONE).end()
    client.whole_response()


def test_stream_held_up_by_its_client_is_not_called_silent(sidecar, engine):
    sidecar.request("POST", CHAT, ASK_STREAM)
    engine.accept().start().fill(chunk(delta(content="a" * 30000)))
    wait_until(lambda: in_flight(sidecar)[0]["blocked_s"])
    assert in_flight(sidecar)[0]["silent_s"] is None
