"""How a request really ended, on the record, the spans and the metrics alike."""

import socket
import time

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, USE, answer, event
from harness.wire import BrokenStream, wait_until


def check_ending(sidecar, outcome, phase, **filters):
    record = sidecar.record(**filters)
    assert (record["outcome"], record["phase"]) == (outcome, phase)
    assert (record["error"] is None) == (outcome == "ok")
    assert (record["error"] == "cancelled") == (outcome == "cancelled")
    tree = sidecar.tree(record)
    for span in (tree.server, tree.engine):
        assert span.attributes["tracecar.outcome"] == outcome
        assert span.attributes.get("tracecar.phase") == phase
    assert tree.engine.is_error == ("error.type" in tree.engine.attributes) == (outcome == "error")
    assert sidecar.metric("tracecar_requests_total", outcome=outcome, phase=phase or "none") == 1
    return record, tree


def begin_stream(sidecar, engine, *events, headers=()):
    client = sidecar.request("POST", CHAT, ASK_STREAM, headers)
    call = engine.accept().start().send(*events)
    response = client.response()
    response.read_exactly(sum(map(len, events)))
    return call, response


def test_error_inside_a_200(sidecar, play):
    failure = event({"error": {"message": "x", "code": 500}})
    _, response = play(sidecar, CHAT, ASK_STREAM, lambda call: call.stream(failure, DONE))
    assert (response.status, response.body) == (200, failure + DONE)
    record, tree = check_ending(sidecar, "error", "waiting")
    assert record["ttft_s"] is None and tree.server.is_error and tree.names == []


@pytest.mark.parametrize(("status", "servers_fault"), [(404, False), (500, True)])
def test_error_status(sidecar, play, status, servers_fault):
    body = {"error": {"type": "NotFoundError", "message": "no"}}
    play(sidecar, CHAT, ASK_STREAM, lambda call: call.respond(body, status))
    record, tree = check_ending(sidecar, "error", "waiting" if servers_fault else None)
    assert record["error"] == f"HTTP {status}: NotFoundError"
    assert tree.engine.attributes["error.type"] == str(status)
    assert tree.server.is_error == servers_fault


@pytest.mark.parametrize("how", ["reset", "close"])
def test_engine_dies_in_mid_stream(sidecar, engine, how):
    call, response = begin_stream(sidecar, engine, TOK)
    getattr(call.peer, how)()
    with pytest.raises(BrokenStream):
        response.next_chunk()
    _, tree = check_ending(sidecar, "error", "decode")
    assert tree.names == ["time_to_first_token", "decode"]


def test_bytes_before_the_engine_died_still_arrive(sidecar, engine):
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    engine.accept().start().send(TOK * 300).peer.close()
    response = client.response()
    assert response.read_exactly(len(TOK) * 300) == TOK * 300
    with pytest.raises(BrokenStream):
        response.next_chunk()


@pytest.mark.parametrize(
    ("events", "outcome", "phase"),
    [([TOK], "error", "decode"), ([TOK, STOP], "ok", None), ([TOK, DONE], "error", "decode")],
)
def test_stream_needs_a_finish_reason(sidecar, play, events, outcome, phase):
    play(sidecar, CHAT, ASK_STREAM, lambda call: call.stream(*events))
    check_ending(sidecar, outcome, phase)


@pytest.mark.parametrize("how", ["close", "reset", "half-close"])
@pytest.mark.parametrize("body", [ASK, ASK_STREAM])
def test_client_leaves_a_silent_engine(sidecar, engine, body, how):
    client = sidecar.request("POST", CHAT, body)
    call = engine.accept()
    if how == "half-close":
        client.sock.shutdown(socket.SHUT_WR)
    else:
        getattr(client, how)()
    assert call.peer.is_closed_by_peer()
    record, tree = check_ending(sidecar, "cancelled", "waiting")
    assert record["status"] is None and tree.names == [] and not tree.server.is_error


def test_client_leaves_in_decode(sidecar, engine):
    call, response = begin_stream(sidecar, engine, TOK, TOK)
    response.peer.close()
    assert call.peer.is_closed_by_peer()
    record, tree = check_ending(sidecar, "cancelled", "decode")
    assert (record["output_chunks"], record["actual_output_tokens"]) == (2, None)
    assert tree.names == ["time_to_first_token", "decode"]


def test_broken_connection_is_freed_while_an_older_one_stays(sidecar, engine):
    sidecar.connect()
    _, response = begin_stream(sidecar, engine, TOK)
    sidecar.wait_for_metric("tracecar_connections", 2)
    response.peer.close()
    sidecar.wait_for_metric("tracecar_connections", 1)


def test_progress_events_tell_prefill_from_waiting(sidecar, engine):
    progress = event({"choices": [], "prompt_progress": {"processed": 0}})
    _, response = begin_stream(sidecar, engine, progress)
    response.peer.close()
    _, tree = check_ending(sidecar, "cancelled", "prefill")
    assert tree.names == ["queue", "prefill"]


@pytest.mark.parametrize("last", [[STOP], [STOP, USE, DONE], [STOP, DONE]])
def test_closing_after_the_last_event_is_no_cancellation(sidecar, engine, last):
    call, response = begin_stream(sidecar, engine, TOK, *last)
    response.peer.close()
    assert call.peer.is_closed_by_peer()
    check_ending(sidecar, "ok", None)


def test_llama_cpp_stream_whose_last_event_has_only_chosen_fields(sidecar, play):
    events = [event({"content": "a", "stop": False}), event({"content": ""})]
    play(sidecar, "/completion", ASK_STREAM, lambda call: call.stream(*events))
    check_ending(sidecar, "ok", None)


def test_unreachable_engine(sidecar, engine, serve):
    engine.close()
    client = sidecar.connect()
    for _ in range(2):
        response = client.request("POST", CHAT, ASK).whole_response()
    error = response.json()["error"]
    assert (response.status, error["code"]) == (502, "engine_unreachable")
    assert "Connection refused" in error["message"] and str(engine.port) in error["message"]
    record = sidecar.record(request_id=response.header("x-request-id"))
    assert (record["outcome"], record["phase"], record["status"]) == ("error", None, 502)

    serve(lambda call: call.respond(), port=engine.port)
    assert client.request("POST", CHAT, ASK).whole_response().status == 200
    sidecar.wait_for_log("answering again")
    assert sidecar.log.count("cannot connect") == 1


@pytest.mark.parametrize("how", ["reset", "close"])
@pytest.mark.parametrize("first_body", [ASK, ASK_STREAM])
def test_request_is_never_sent_twice(sidecar, engine, how, first_body):
    client = sidecar.request("POST", CHAT, first_body)
    first = engine.accept()
    first.respond(answer())
    client.whole_response()
    client.request("POST", CHAT, {"model": "second"})
    second = engine.accept()
    assert second.peer is first.peer
    getattr(second.peer, how)()
    assert client.whole_response().status == 502
    check_ending(sidecar, "error", "waiting", model="second")
    assert len(engine.received) == 2


@pytest.mark.parametrize("body", [ASK, ASK_STREAM])
@pytest.mark.parametrize("head", [b"1.1 200 OK\r\nConnection: close", b"1.0 200 OK"])
def test_connection_that_the_engine_will_close_is_not_reused(sidecar, engine, head, body):
    engine.handler = lambda call: call.raw(b"HTTP/" + head + b"\r\nContent-Length: 0\r\n\r\n")
    client = sidecar.connect()
    for _ in range(2):
        assert client.request("POST", CHAT, body).whole_response().status == 200
    assert len(engine.peers) == 2


@pytest.mark.parametrize("body", [ASK, ASK_STREAM])
def test_engine_closes_idle_connections(sidecar, engine, body):
    engine.handler = lambda call: call.respond()
    client = sidecar.connect()
    for _ in range(50):
        assert client.request("POST", CHAT, body).whole_response().status == 200
        engine.hang_up()
    assert len(engine.received) == 50


def test_engine_closes_after_each_stream_while_advertising_keep_alive(sidecar, engine):
    def reply(call):
        call.stream(TOK, DONE, headers={"Keep-Alive": "timeout=5"})
        call.peer.sock.shutdown(socket.SHUT_RDWR)

    engine.handler = reply
    client = sidecar.connect()
    for _ in range(200):
        assert client.request("POST", CHAT, ASK_STREAM).whole_response().body == TOK + DONE


def test_connection_that_carried_a_stream_is_reused_after_its_cooldown(start, engine):
    engine.handler = lambda call: call.stream(TOK, DONE)
    client = start("--upstream-idle-timeout", "1m").connect()
    for _ in range(4):
        assert client.request("POST", CHAT, ASK_STREAM).whole_response().status == 200
        time.sleep(0.15)
    assert len(engine.peers) == 1


@pytest.mark.parametrize("reply", [lambda c: c.respond(), lambda c: c.stream(TOK, DONE)])
def test_engines_own_idle_timeout_is_learnt_from_a_close(start, engine, reply):
    engine.handler = reply
    sidecar = start("--upstream-idle-timeout", "1m")
    client = sidecar.connect()
    client.request("POST", CHAT, ASK).whole_response()
    began, descriptors = time.monotonic(), sidecar.descriptors()
    time.sleep(0.3)
    engine.hang_up()
    wait_until(lambda: sidecar.descriptors() < descriptors, "the close to be seen")
    timeout_s = time.monotonic() - began
    client.request("POST", CHAT, ASK).whole_response()
    time.sleep(timeout_s * 0.9)
    assert client.request("POST", CHAT, ASK).whole_response().status == 200
    assert len(engine.peers) == 3


def test_engines_own_idle_timeout_is_learnt_from_a_close_that_crosses_a_request(start, engine):
    client = start("--upstream-idle-timeout", "1m").request("POST", CHAT, ASK)
    began = time.monotonic()
    engine.accept().respond()
    client.whole_response()
    time.sleep(0.3)
    client.request("POST", CHAT, ASK)
    engine.accept().peer.close()
    assert client.whole_response().status == 502
    timeout_s = time.monotonic() - began

    engine.handler = lambda call: call.respond()
    client.request("POST", CHAT, ASK).whole_response()
    time.sleep(timeout_s * 0.9)
    assert client.request("POST", CHAT, ASK).whole_response().status == 200
    assert len(engine.peers) == 3


def test_idle_engine_connection_is_closed_here_first(start, engine):
    client = start("--upstream-idle-timeout", "20ms").request("GET", "/x")
    call = engine.accept()
    call.peer.send(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    client.whole_response()
    assert call.peer.is_closed_by_peer()


def test_no_other_timeout_cuts_a_silent_engine(start, engine):
    timeouts = ["request", "reader", "connect", "upstream-idle", "idle"]
    sidecar = start(*(f"--{name}-timeout=400ms" for name in timeouts))
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept()
    time.sleep(0.6)
    call.start().send(TOK)
    time.sleep(0.6)
    call.send(DONE).end()
    assert client.whole_response().body == TOK + DONE


def test_engine_timeout_when_asked_for(start, engine):
    sidecar = start("--engine-timeout", "100ms")
    response = sidecar.request("POST", CHAT, ASK).whole_response()
    assert response.status == 504 and b"--engine-timeout" in response.body
    assert engine.accept().peer.is_closed_by_peer()
    check_ending(sidecar, "error", "waiting")


def test_slots_admit_in_arrival_order_across_workers(start, engine):
    sidecar = start("--engine-slots", "1", "--workers", "3")
    clients = []
    for number in range(8):
        clients.append(sidecar.request("POST", CHAT, ASK, {"X-Request-Id": number}))
        sidecar.wait_for_phases("compute", *["queue"] * number)
    assert sidecar.metric("tracecar_requests_queued") == 7
    for number, client in enumerate(clients):
        call = engine.accept()
        assert (call.header("x-request-id"), len(engine.received)) == (str(number), number + 1)
        call.respond(answer())
        client.whole_response()

    records = sidecar.records(8)
    last = sidecar.tree(records[-1])
    assert (last.names, last.sources) == (["queue", "compute"], ["wire", "wire"])
    assert last["queue"].attributes["tracecar.queue.ahead"] == 7
    links = [(link["traceId"], link["spanId"]) for link in last["queue"].raw["links"]]
    assert links == [(record["trace_id"], record["span_id"]) for record in records[:-1]]


def test_cancelled_while_queued_never_reaches_the_engine(start, engine):
    sidecar = start("--engine-slots", "1")
    call, running = begin_stream(sidecar, engine, TOK)
    waiting = sidecar.request("POST", CHAT, ASK_STREAM, {"X-Request-Id": "second"})
    sidecar.wait_for_phases("decode", "queue")
    waiting.close()
    _, tree = check_ending(sidecar, "cancelled", "queue", request_id="second")
    assert tree.names == ["queue"]
    call.send(STOP, DONE).end()
    running.finish()
    assert sidecar.tree(sidecar.record(outcome="ok")).names == ["queue", "prefill", "decode"]
    begin_stream(sidecar, engine, TOK, headers={"X-Request-Id": "third"})
    assert engine.received[1].header("x-request-id") == "third"


@pytest.mark.parametrize(("body", "phase"), [(ASK, "compute"), (ASK_STREAM, "prefill")])
def test_cancelled_while_holding_a_slot(start, engine, body, phase):
    sidecar = start("--engine-slots", "1")
    client = sidecar.request("POST", CHAT, body)
    engine.accept()
    sidecar.request("POST", CHAT, ASK, {"X-Request-Id": "next"})
    client.close()
    _, tree = check_ending(sidecar, "cancelled", phase)
    assert tree.names == ["queue", phase]
    assert engine.accept().header("x-request-id") == "next"


def test_rejected_request_has_no_prefill(start, play):
    sidecar = start("--engine-slots", "1")
    play(sidecar, CHAT, ASK_STREAM, lambda call: call.respond(status=400))
    assert sidecar.tree(sidecar.record()).names == ["queue"]


def test_full_queue_refuses_only_generation(start, engine, play):
    sidecar = start("--engine-slots", "1", "--max-queued", "1")
    sidecar.request("POST", CHAT, ASK)
    engine.accept()
    sidecar.request("POST", CHAT, ASK)
    sidecar.wait_for_phases("compute", "queue")
    refused = sidecar.request("POST", CHAT, ASK).whole_response()
    assert (refused.status, refused.header("retry-after")) == (503, "1")
    assert b"--max-queued" in refused.body
    check_ending(sidecar, "error", None)
    for path in ("/v1/embeddings", "/tokenize"):
        assert play(sidecar, path, ASK, lambda call: call.respond())[1].status == 200
