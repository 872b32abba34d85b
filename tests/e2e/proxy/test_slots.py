"""What a slot, and a session's turn, may be taken to mean."""

import time

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, answer

TRITON = "/v2/models/m/generate"


@pytest.fixture
def sidecar(start):
    return start("--engine-slots", "1")


@pytest.fixture
def serve_next(sidecar, play):
    """Plays a whole reply, and returns its record and the names of its phase spans."""

    def serve_next(name, path=CHAT, reply=None):
        ids = {"X-Request-Id": name}
        play(sidecar, path, ASK, lambda call: call.respond(reply or answer()), ids)
        record = sidecar.record(request_id=name)
        return record, sidecar.tree(record).names

    return serve_next


@pytest.mark.parametrize("status", [400, 404])
@pytest.mark.parametrize("body", [ASK, ASK_STREAM])
def test_request_that_the_engine_refuses_has_no_phase(sidecar, play, body, status):
    play(sidecar, CHAT, body, lambda call: call.respond(status=status))
    record = sidecar.record()
    assert (record["outcome"], record["phase"], record["prefill_s"]) == ("error", None, None)


@pytest.mark.parametrize(
    ("path", "reply"), [(TRITON, {"text_output": "a"}), (CHAT, answer())], ids=["triton", "chat"]
)
def test_request_after_one_that_may_still_run_has_no_phases(
    sidecar, engine, serve_next, path, reply
):
    client = sidecar.request("POST", path, ASK)
    call = engine.accept()
    heir = sidecar.request("POST", path, ASK, {"X-Request-Id": "heir"})
    sidecar.wait_for_phases("compute", "queue")
    client.close()
    assert call.peer.is_closed_by_peer()
    sidecar.wait_for_phases("waiting")
    engine.accept().respond(reply)
    heir.whole_response()
    record = sidecar.record(request_id="heir")
    assert (record["outcome"], record["queue_s"], sidecar.tree(record).names) == ("ok", None, [])
    assert serve_next("later", path, reply)[1] == ["queue", "compute"]


def test_stream_cancelled_in_decode_leaves_no_doubt(sidecar, engine, serve_next):
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept().start().send(TOK)
    sidecar.wait_for_phases("decode")
    client.close()
    assert call.peer.is_closed_by_peer()
    assert serve_next("next")[1] == ["queue", "compute"]


def test_work_without_a_slot_puts_one_in_doubt(sidecar, engine, serve_next):
    client = sidecar.request("POST", "/v1/embeddings", {"input": "a"})
    call = engine.accept()
    assert serve_next("beside")[1] == []
    call.respond({"data": []})
    client.whole_response()
    assert serve_next("after")[1] == ["queue", "compute"]


@pytest.mark.parametrize(
    "timings",
    [
        {"timings": {"prompt_n": 3, "prompt_ms": 1, "predicted_n": 1, "predicted_ms": 1}},
        {"metrics": {"queue_time_ms": 200, "time_to_first_token_ms": 1, "generation_time_ms": 1}},
    ],
    ids=["unexplained", "reported"],
)
def test_wait_in_the_engine_is_not_left_out_of_the_queue(start, engine, timings):
    sidecar = start("--engine-slots", "2")
    sidecar.request("POST", CHAT, ASK)
    engine.accept()
    client = sidecar.request("POST", CHAT, ASK)
    call = engine.accept()
    time.sleep(0.2)
    call.respond(answer(**timings))
    client.whole_response()
    record = sidecar.record()
    assert record["prefill_s"] == 0.001 and record["queue_s"] >= 0.19


def test_several_choices_may_fill_the_engine(start, engine):
    sidecar = start("--engine-slots", "2")
    sidecar.request("POST", CHAT, {**ASK, "n": 2})
    engine.accept()
    sidecar.request("POST", CHAT, ASK)
    sidecar.wait_for_phases("compute", "waiting")


def test_refused_request_uses_up_no_turn(start, engine):
    sidecar = start("--engine-slots", "1", "--max-queued", "1", "--max-body-size", "200")
    session = {"X-Session-ID": "s"}

    def status_of(body):
        return sidecar.request("POST", CHAT, body, session).whole_response().status

    assert status_of({"padding": "x" * 200}) == 413
    clients = []
    for phases in (["prefill"], ["prefill", "queue"]):
        clients.append(sidecar.request("POST", CHAT, ASK_STREAM, session))
        sidecar.wait_for_phases(*phases)
    assert status_of(ASK) == 503
    for client in clients:
        engine.accept().stream(TOK, STOP, DONE)
        client.whole_response()
    engine.handler = lambda call: call.respond(answer())
    assert status_of(ASK) == 200
    turns = {(record["status"], record["turn_id"]) for record in sidecar.records(5)}
    assert turns == {(413, None), (503, None), (200, 0), (200, 1), (200, 2)}
