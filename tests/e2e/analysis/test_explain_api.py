"""Explanations of traffic as it happens. The sleeps are the delays that are to be explained."""

import json
import time

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, answer, delta
from harness.sidecar import run
from harness.wire import chunk, wait_until

DELAY_S = 0.3


def send(sidecar, name, body=ASK_STREAM, route=CHAT):
    return sidecar.request("POST", route, body, {"X-Request-Id": name})


def explain(sidecar, name):
    return sidecar.api("/api/explain/" + sidecar.record(request_id=name)["span_id"])


def finding(sidecar, name, kind):
    (found,) = [each for each in explain(sidecar, name)["findings"] if each["kind"] == kind]
    return found


def test_stalls_name_an_embedding_and_a_request_still_in_flight(start, engine, tmp_path):
    log, data = tmp_path / "requests.jsonl", tmp_path / "data"
    sidecar = start("--request-log", log, "--data-dir", data)
    client = send(sidecar, "it")
    call = engine.accept().start().send(TOK * 50)
    sidecar.wait_for_phases("decode")

    embedding = send(sidecar, "embedding", {"model": "m", "input": "a"}, "/v1/embeddings")
    embedding_call = engine.accept()
    time.sleep(DELAY_S)
    embedding_call.respond({"data": []})
    embedding.whole_response()
    call.send(TOK * 50)

    other = send(sidecar, "other")
    other_call = engine.accept()
    time.sleep(DELAY_S)
    other_call.start().send(TOK)
    sidecar.wait_for_phases("decode", "decode")
    call.send(TOK * 50, STOP, DONE).end()
    client.whole_response()

    stall = finding(sidecar, "it", "stall")
    assert (stall["requests"], stall["inferred"]) == (["embedding", "other"], True)
    assert len(stall["intervals"]) == 2 and stall["seconds"] >= 2 * DELAY_S
    (in_flight,) = sidecar.api("/api/inflight")["requests"]
    assert stall["culprits"][1]["span_id"] == in_flight["span_id"]
    assert sidecar.admin("GET", "/api/explain/" + in_flight["span_id"]).status == 404

    other_call.send(STOP, DONE).end()
    other.whole_response()
    from_api = explain(sidecar, "it")
    sidecar.stop()
    for files in ([log], [data], [log, data]):
        assert json.loads(run("explain", "--json", "it", *files).stdout) == from_api


@pytest.mark.parametrize(("slots", "inferred"), [("0", True), ("1", False)])
def test_cancellation_in_a_queue_names_the_request_ahead(start, engine, slots, inferred):
    sidecar = start("--engine-slots", slots)
    send(sidecar, "ahead")
    engine.accept().start().send(TOK)
    client = send(sidecar, "it")
    sidecar.wait_for_phases("decode", "waiting" if inferred else "queue")
    time.sleep(DELAY_S)
    client.close()
    largest = explain(sidecar, "it")["findings"][0]
    assert (largest["kind"], largest["requests"]) == ("queue", ["ahead"])
    assert largest["inferred"] == inferred


def test_slow_client_is_neither_decode_nor_a_stall(sidecar, engine):
    client = send(sidecar, "it")
    engine.accept().start().fill(chunk(delta(content="a" * 30000)))
    wait_until(lambda: (sidecar.api("/api/inflight")["requests"][0]["blocked_s"] or 0) > DELAY_S)
    client.close()
    explanation = explain(sidecar, "it")
    held_s = finding(sidecar, "it", "client")["seconds"]
    assert held_s > DELAY_S
    assert (
        sum(each["seconds"] for each in explanation["findings"]) <= explanation["latency_s"] + 1e-6
    )


def test_time_that_an_idle_engine_does_not_report_is_no_queue(sidecar, engine):
    client = send(sidecar, "it", ASK)
    call = engine.accept()
    time.sleep(DELAY_S)
    call.respond(answer(timings={"prompt_ms": 5, "predicted_ms": 5}))
    client.whole_response()
    assert sidecar.record()["queue_s"] is None
    assert {each["kind"] for each in explain(sidecar, "it")["findings"]} == {
        "unknown",
        "prefill",
        "decode",
    }


def test_id_must_be_a_known_span(start):
    sidecar = start()
    assert sidecar.admin("GET", "/api/explain/xyz").status == 400
    for unknown in ("0" * 16, "1" * 16):
        assert sidecar.admin("GET", f"/api/explain/{unknown}").status == 404


@pytest.mark.parametrize(
    ("more", "work", "words"),
    [
        ({"response_format": {"type": "json_schema"}}, "grammar", "structured output"),
        ({"tool_choice": "required"}, "grammar", "structured output"),
        ({"structured_outputs": {"regex": "a+"}}, "grammar", "structured output"),
        ({"prompt_logprobs": 0}, "prompt_logprobs", "log probabilities"),
        ({"echo": True, "logprobs": 1}, "prompt_logprobs", "log probabilities"),
        ({"response_format": {"type": "text"}, "grammar": "", "logprobs": 1}, None, None),
    ],
)
def test_work_that_delays_the_first_token_is_mentioned(sidecar, engine, more, work, words):
    send(sidecar, "it", ASK_STREAM | more)
    call = engine.accept()
    time.sleep(DELAY_S)
    call.start().send(TOK + STOP + DONE).end()
    assert sidecar.record()["detail"].get("extra_work") == work
    text = finding(sidecar, "it", "time_to_first_token")["text"]
    assert words in text if words else "It asked" not in text
