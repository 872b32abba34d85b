import select
import threading

import pytest
from harness.wire import chunk

HANDSHAKE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Key": "k"}
ACCEPT = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
ACCEPT += b"Sec-WebSocket-Accept: a\r\n\r\n"


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("closer", ["client", "engine"])
def test_tunnelled_both_ways_with_one_span(start, serve, tls, certificate, secure, closer):
    engine = serve(tls=tls if secure else None)
    sidecar = start("--upstream-ca-file", certificate, upstream=engine.url)
    client = sidecar.request("GET", "/v1/realtime?model=m", headers=HANDSHAKE)
    call = engine.accept()
    assert {name: call.header(name) for name in HANDSHAKE} == HANDSHAKE
    call.peer.send(ACCEPT + b"\x81\x05first")

    response = client.response()
    assert (response.status, response.header("upgrade")) == (101, "websocket")
    assert (response.header("connection"), response.header("sec-websocket-accept")) == (
        "Upgrade",
        "a",
    )
    assert client.read(7) == b"\x81\x05first"
    large = bytes(range(256)) * 20_000
    for sender, receiver in [(client, call.peer), (call.peer, client)]:
        sending = threading.Thread(target=sender.send, args=(large,))
        sending.start()
        assert receiver.read(len(large)) == large
        sending.join()

    leaving, staying = (client, call.peer) if closer == "client" else (call.peer, client)
    leaving.send(b"bye")
    leaving.close()
    assert staying.read(3) == b"bye" and staying.is_closed_by_peer()
    (span,) = sidecar.trace(response.header("x-trace-id"))
    assert span.attributes["http.response.status_code"] == 101
    assert span.attributes["tracecar.outcome"] == "ok"
    assert call.header("traceparent").split("-")[2] == span.span_id


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 2\r\n\r\nno",
        b"Transfer-Encoding: chunked\r\n\r\n" + chunk(b"n") + chunk(b"o") + chunk(b""),
    ],
)
def test_refusal_is_relayed(sidecar, engine, rest):
    client = sidecar.request("GET", "/ws", headers=HANDSHAKE)
    engine.accept().raw(b"HTTP/1.1 403 Forbidden\r\n" + rest)
    response = client.whole_response()
    assert (response.status, response.body) == (403, b"no")


def test_handshake_cut_by_either_side(sidecar, engine):
    client = sidecar.request("GET", "/ws", headers=HANDSHAKE)
    engine.accept().peer.close()
    assert client.whole_response().status == 502

    client = sidecar.request("GET", "/ws", headers=HANDSHAKE)
    call = engine.accept()
    client.close()
    assert call.peer.is_closed_by_peer()

    engine.close()
    assert sidecar.request("GET", "/ws", headers=HANDSHAKE).whole_response().status == 502


def test_client_that_fills_the_tunnel_and_resets_ends_it(sidecar, engine):
    client = sidecar.request("GET", "/ws", headers=HANDSHAKE)
    engine.accept().peer.send(ACCEPT)
    trace_id = client.response().header("x-trace-id")
    while select.select([], [client.sock], [], 0.3)[1]:
        client.sock.send(bytes(1 << 16))
    client.reset()
    sidecar.wait_for_metric("tracecar_connections", 0)
    assert len(sidecar.trace(trace_id)) == 1


def test_open_tunnel_is_cut_at_the_drain_timeout(start, engine):
    sidecar = start("--drain-timeout", "0")
    client = sidecar.request("GET", "/ws", headers=HANDSHAKE)
    engine.accept().peer.send(ACCEPT)
    assert client.response().status == 101
    sidecar.process.terminate()
    assert client.is_closed_by_peer()
    assert sidecar.wait() == 0
