"""Large bodies: passed on as they come on other routes, and read off the worker for inference."""

import hashlib
import random
import select
import signal
import socket
import threading

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, TOK, USE, answer
from harness.wire import PATIENCE_S, BrokenStream, Message, Peer, chunk, head_bytes, wait_until

BLOB = "POST /api/blobs/sha256:0 HTTP/1.1"
MIB = 1 << 20
BLOCK = random.Random(1).randbytes(MIB)
REFUSAL = b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno"


@pytest.fixture
def raw_engine():
    """An engine that reads no more than the test does."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_S)
        peers = []

        def accept():
            peers.append(Peer(listener.accept()[0]))
            return Message(peers[-1])

        accept.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        yield accept
        for peer in peers:
            peer.close()


def upload(sidecar, blocks, chunked=False, stated=None):
    """Sends on a thread, which is returned with the client."""
    client = sidecar.connect()
    length = {"Content-Length": (stated or blocks) * MIB}
    client.send(head_bytes(BLOB, {"Transfer-Encoding": "chunked"} if chunked else length))

    def send():
        for _ in range(blocks):
            client.send(chunk(BLOCK) if chunked else BLOCK)
        client.send(chunk(b"") if chunked and not stated else b"")

    (sending := threading.Thread(target=send)).start()
    return client, sending


@pytest.mark.parametrize("chunked", [False, True])
def test_body_of_another_route_passes_at_any_size(start, raw_engine, chunked):
    sidecar = start("--max-buffered-size", "2MiB", upstream=raw_engine.url)
    client, sending = upload(sidecar, 101, chunked)
    call = raw_engine()
    assert call.header("content-length") == (None if chunked else str(101 * MIB))
    got, expected = hashlib.md5(call.read_body()), hashlib.md5(BLOCK * 101)
    assert got.digest() == expected.digest()
    sending.join()
    call.peer.send(b"HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")
    response = client.whole_response()
    assert (response.status, response.header("connection")) == (201, None)
    assert sidecar.metric("tracecar_buffered_body_bytes") == 0

    client.request("GET", "/next")
    assert raw_engine().start_line.startswith("GET /next")


def test_engine_that_reads_slowly_holds_the_client_back(start, raw_engine):
    sidecar = start("--request-timeout", "2s", upstream=raw_engine.url)
    client = sidecar.connect()
    client.send(head_bytes(BLOB, {"Content-Length": 1 << 40}))
    sent = 0
    while sent < 256 * MIB and select.select([], [client.sock], [], 0.3)[1]:
        sent += client.sock.send(bytes(1 << 16))
    assert sidecar.metric("tracecar_buffered_body_bytes") < 128 << 10
    call = raw_engine()
    assert call.peer.read(sent) == bytes(sent)
    # Now it is the client that stalls.
    assert client.whole_response().status == 408 and call.peer.is_closed_by_peer()


@pytest.mark.parametrize("chunked", [False, True])
def test_stated_limit_holds_on_every_route(start, engine, chunked):
    sidecar = start("--max-body-size", "3MiB")
    client, sending = upload(sidecar, 4, chunked)
    assert client.whole_response().status == 413 and not engine.peers
    sending.join()
    client, sending = upload(sidecar, 3, chunked)
    assert engine.accept().body == BLOCK * 3
    sending.join()


@pytest.mark.parametrize("chunked", [False, True])
def test_client_that_leaves_in_mid_body_breaks_the_engines_copy(start, raw_engine, chunked):
    sidecar = start(upstream=raw_engine.url)
    client, sending = upload(sidecar, 2, chunked, stated=3)
    call = raw_engine()
    call.peer.read(MIB + MIB // 2)
    sending.join()
    client.close()
    assert not call.peer.file.read().endswith(b"\r\n" + chunk(b""))
    sidecar.wait_for_metric("tracecar_connections", 0)
    assert sidecar.metric("tracecar_buffered_body_bytes") == 0


@pytest.mark.parametrize("then", ["close", "reset", "wait"])
def test_engine_answers_in_mid_body(start, raw_engine, then):
    sidecar = start(upstream=raw_engine.url)
    client, sending = upload(sidecar, 40)
    call = raw_engine()
    call.peer.send(REFUSAL)
    getattr(call.peer, then, lambda: None)()
    sending.join()
    response = client.whole_response()
    assert (response.status, response.body) == (413, b"no") and client.is_closed_by_peer()
    client.close()
    sidecar.wait_for_metric("tracecar_connections", 0)


def paused_upload(sidecar, raw_engine):
    client, sending = upload(sidecar, 2, stated=3)
    call = raw_engine()
    call.peer.read(2 * MIB)
    sending.join()
    return client, call


@pytest.mark.parametrize(
    ("status", "connection"), [(413, "keep-alive"), (413, "close"), (200, "close")]
)
def test_answer_ends_while_the_client_has_paused(start, raw_engine, status, connection):
    """As curl does once it sees a refusal."""
    client, call = paused_upload(start(upstream=raw_engine.url), raw_engine)
    fields = {"Transfer-Encoding": "chunked", "Connection": connection}
    call.peer.send(head_bytes(f"HTTP/1.1 {status} X", fields) + chunk(b"no"))
    response = client.response()
    assert (response.status, response.read_exactly(2)) == (status, b"no")
    call.peer.send(chunk(b""))
    assert response.finish().body == b"" and client.is_closed_by_peer()


@pytest.mark.parametrize("then", ["close", "wait"])
def test_pause_has_its_deadline_after_the_response_has_begun(start, raw_engine, then):
    sidecar = start("--request-timeout", "1s", upstream=raw_engine.url)
    client, call = paused_upload(sidecar, raw_engine)
    call.peer.send(head_bytes("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"}))
    response = client.response()
    getattr(call.peer, then, lambda: None)()
    with pytest.raises(BrokenStream):
        response.finish()
    sidecar.wait_for_metric("tracecar_connections", 0)


def test_engine_dies_or_is_absent_in_mid_body(start, raw_engine, engine):
    client, sending = upload(start(upstream=raw_engine.url), 40)
    raw_engine().peer.reset()
    sending.join()
    assert client.whole_response().json()["error"]["code"] == "engine_disconnected"

    engine.close()
    client, sending = upload(start(), 40)
    sending.join()
    assert client.whole_response().json()["error"]["code"] == "engine_unreachable"


def test_engine_streams_while_it_reads(start, raw_engine):
    client, sending = upload(start(upstream=raw_engine.url), 2, stated=3)
    call = raw_engine()
    assert call.peer.read(2 * MIB) == BLOCK * 2
    sending.join()
    call.peer.send(head_bytes("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"}) + chunk(b"a"))
    response = client.response()
    assert response.read_exactly(1) == b"a"
    (sending := threading.Thread(target=client.send, args=(BLOCK,))).start()
    assert call.peer.read(MIB) == BLOCK
    sending.join()
    call.peer.send(chunk(b"b") + chunk(b""))
    assert response.finish().body == b"b" and client.is_closed_by_peer()


def test_refusal_of_a_prompt_that_is_still_being_sent(start, raw_engine):
    """The reset races with the sending, so this is tried often."""
    sidecar = start(upstream=raw_engine.url)
    client = sidecar.connect()
    for _ in range(40):
        client.request("POST", CHAT, bytes(8 * MIB))
        call = raw_engine()
        call.peer.read(MIB)
        call.peer.send(REFUSAL)
        call.peer.close()
        response = client.whole_response()
        assert (response.status, response.body) == (413, b"no")
    assert {record["status"] for record in sidecar.records(40)} == {413}


def long_chat(size):
    return {**ASK_STREAM, "messages": [{"role": "user", "content": "word " * (size // 5)}]}


@pytest.mark.parametrize("slots", ["0", "1"])
def test_large_prompts_are_read_like_small_ones(start, engine, slots):
    sidecar = start("--request-usage", "--capture-content", "--engine-slots", slots)
    engine.handler = lambda call: call.stream(TOK, USE, DONE)
    sizes = [3_000_000, 200_000, 2_500_000, 40_000, 200_000]
    for size in sizes:
        assert sidecar.request("POST", CHAT, long_chat(size)).whole_response().body == TOK + DONE
    assert [call.body.count(b"word ") * 5 for call in engine.received] == sizes
    records = sidecar.records(len(sizes))
    assert {(r["model"], r["stream"], r["input_length"]) for r in records} == {("m", True, 3)}
    assert records[-1]["previous_request_id"] is not None


def test_clients_leave_and_the_drain_ends_while_prompts_are_read(start, engine, tmp_path):
    sidecar = start("--drain-timeout", "0", "--request-log", tmp_path / "log")
    engine.handler = lambda call: call.respond(answer())
    body = b'{"model":"m","prompt":[' + b"[1]," * 2_000_000 + b"[1]]}"
    for _ in range(3):
        sidecar.request("POST", "/v1/completions", body).close()
    assert sidecar.request("POST", CHAT, ASK).whole_response().status == 200
    sidecar.records(4)
    client = sidecar.request("POST", "/v1/completions", body)
    wait_until(lambda: sidecar.metric("tracecar_buffered_body_bytes") in (0, len(body)))
    sidecar.signal(signal.SIGTERM)
    assert sidecar.wait() == 0
    assert client.whole_response().status in (200, 503)
    assert len((tmp_path / "log").read_text().splitlines()) == 5
