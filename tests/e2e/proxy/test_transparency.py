"""What goes in comes out."""

import gzip
import random
import re
import threading

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, answer
from harness.wire import BrokenStream, chunk, head_bytes

ADDED = {"host", "traceparent", "x-request-id", "x-forwarded-for"}


def ok(call):
    call.respond()


@pytest.mark.parametrize(
    "target", ["/a/../b//c", "/a%2Fb%20c?x=%26&x=+&y", "/?", "/caf\xc3\xa9", "/a;b=c#d", "*"]
)
def test_target_is_unchanged(sidecar, play, target):
    call, _ = play(sidecar, target, None, ok, method="OPTIONS")
    assert call.target == target


@pytest.mark.parametrize("body", [None, b"", b"x"])
@pytest.mark.parametrize("method", ["GET", "POST", "DELETE", "PURGE"])
def test_method_and_body_are_unchanged_and_nothing_is_added(sidecar, play, method, body):
    call, _ = play(sidecar, "/x", body, ok, method=method)
    assert (call.method, call.body) == (method, body or b"")
    expected = ADDED if body is None else ADDED | {"content-length"}
    assert sorted(name.lower() for name, _ in call.headers) == sorted(expected)


def test_one_call_leaves_nothing_behind_for_the_next(sidecar, engine):
    client = sidecar.connect()
    for method, body in [("POST", b"abc"), ("HEAD", None), ("PUT", b"d"), ("GET", None)] * 2:
        client.request(method, "/x", body)
        call = engine.accept()
        assert (call.method, call.body) == (method, body or b"")
        call.respond(b"" if method == "HEAD" else b"ok")
        assert client.whole_response().status == 200
    assert len(engine.peers) == 1


def test_headers_pass_both_ways_except_hop_by_hop(sidecar, engine):
    kept = [("Authorization", "Bearer k"), ("X-Twice", "1"), ("x-twice", "2"), ("X-Empty", "")]
    kept += [("Cookie", "a=1; b"), ("X-Latin", "caf\xe9"), ("Accept", "text/x"), ("baggage", "a=b")]
    hops = [("Connection", "X-Hop, keep-alive"), ("X-Hop", "1"), ("Keep-Alive", "timeout=5")]
    hops += [("Proxy-Authorization", "x"), ("TE", "trailers"), ("Upgrade", "h2c")]
    client = sidecar.request("GET", "/x", headers=[("Host", "llm.example.com"), *kept, *hops])
    call = engine.accept()
    assert [pair for pair in call.headers if pair[0].lower() not in ADDED] == kept
    assert call.header("host") == f"127.0.0.1:{engine.port}"

    call.raw(head_bytes("HTTP/1.1 299 Odd", [*kept, *hops, ("Content-Length", 0)]))
    response = client.whole_response()
    assert response.status == 299
    assert response.headers[: len(kept)] == kept
    own = {name.lower() for name, _ in response.headers[len(kept) :]}
    assert own == {"x-request-id", "x-trace-id", "content-length"}


def test_engines_own_ids_and_length_are_not_doubled(sidecar, play):
    theirs = {"x-request-id": "engine", "X-Trace-Id": "engine", "Date": "then"}
    mine = {"X-Request-Id": "mine"}
    call, response = play(sidecar, CHAT, ASK, lambda c: c.respond(headers=theirs), mine)
    assert call.header("x-request-id") == response.header("x-request-id") == "mine"
    assert response.header("x-trace-id") == call.header("traceparent").split("-")[1]
    assert (response.header("content-length"), response.header("date")) == ("2", "then")


def test_request_id_is_generated_afresh(sidecar, play):
    exchanges = [play(sidecar, CHAT, ASK, ok, headers) for headers in ({}, {"X-Request-Id": ""})]
    ids = [call.header("x-request-id") for call, _ in exchanges]
    assert ids == [response.header("x-request-id") for _, response in exchanges]
    assert len(set(ids)) == 2 and all(re.fullmatch("[0-9a-f]{32}", one) for one in ids)


@pytest.mark.parametrize("target", ["/v1/audio/transcriptions", CHAT])
@pytest.mark.parametrize("size", [100, 70_000, 5_000_000])
def test_binary_bodies_are_unchanged(sidecar, engine, target, size):
    body = b"--b\r\n\0\r\n\n" + random.Random(size).randbytes(size)
    client = sidecar.request("POST", target, body, {"Content-Type": "multipart/form-data"})
    call = engine.accept()
    assert call.body == body and call.header("expect") is None
    reply = {"body": body[::-1], "content_type": "text/plain"}
    threading.Thread(target=call.respond, kwargs=reply).start()
    assert client.whole_response().body == body[::-1]


def test_json_is_not_rewritten(sidecar, play):
    body = b' {"seed":9007199254740993, "x":[1.0,"\\ud800\\u0000"],\n"model":"m"}'
    call, _ = play(sidecar, CHAT, body, ok)
    assert call.body == body
    assert sidecar.record()["model"] == "m"


def test_chunked_upload_and_expect(sidecar, engine):
    client = sidecar.connect()
    headers = {"Host": "h", "Transfer-Encoding": "chunked", "Expect": "100-continue"}
    client.send(head_bytes("POST /x HTTP/1.1", headers))
    assert client.response().status == 100
    client.send(chunk(b"ab") + chunk(b"c") + chunk(b""))
    call = engine.accept()
    assert call.body == b"abc"
    call.peer.send(b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n")
    call.respond()
    response = client.whole_response()
    assert (response.status, response.header("link")) == (200, None)


@pytest.mark.parametrize("length", [None, "1234"])
@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 304)])
def test_responses_without_a_body_keep_their_length(sidecar, engine, method, status, length):
    client = sidecar.request(method, "/x", headers={"Connection": "close"})
    framing = {"Content-Length": length} if length else {"Transfer-Encoding": "chunked"}
    engine.accept().raw(head_bytes(f"HTTP/1.1 {status} X", framing))
    response = client.response()
    assert (response.status, response.header("content-length")) == (status, length)
    assert client.is_closed_by_peer()


def test_pipelined_requests_after_bodiless_and_streamed_replies(sidecar, engine):
    client = sidecar.request("DELETE", "/1").request("GET", "/2").request("GET", "/3")
    engine.accept().raw(b"HTTP/1.1 204 No Content\r\n\r\n")
    assert client.whole_response().status == 204
    call = engine.accept().start().send(TOK)
    response = client.response()
    assert response.read_exactly(len(TOK)) == TOK
    call.send(DONE).end()
    assert response.finish().body == DONE
    engine.accept().respond(b"three")
    assert client.whole_response().body == b"three"


def test_head_and_each_event_are_passed_on_before_the_next_exists(sidecar, engine):
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept().start()
    response = client.response()
    for piece in [b":\n\n", TOK[:9], TOK[9:], DONE]:
        call.send(piece)
        assert response.read_exactly(len(piece)) == piece
    call.end()
    assert response.finish().body == b""


def test_http_1_0_client_gets_a_stream_until_close(sidecar, engine):
    client = sidecar.connect()
    client.send(b"GET /x HTTP/1.0\r\n\r\n")
    call = engine.accept().start().send(TOK)
    assert client.response().header("transfer-encoding") is None
    assert client.read(len(TOK)) == TOK
    call.send(DONE).end()
    assert client.file.read() == DONE


def test_reply_that_ends_by_closing(sidecar, engine):
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept()
    call.peer.send(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + STOP + DONE)
    call.peer.close()
    assert client.whole_response().body == STOP + DONE
    assert sidecar.record()["outcome"] == "ok"


def test_short_reply_of_stated_length_breaks_the_client(sidecar, engine):
    client = sidecar.request("POST", CHAT, ASK)
    call = engine.accept()
    call.peer.send(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nabc")
    call.peer.close()
    response = client.response()
    assert client.read(3) == b"abc" and response.header("content-length") == "10"
    with pytest.raises(BrokenStream):
        client.read(1)
    assert sidecar.record()["outcome"] == "error"


def test_only_inference_asks_for_identity(sidecar, play):
    packed = gzip.compress(b"{}")
    gzipped = {"Accept-Encoding": "gzip"}
    call, _ = play(sidecar, CHAT, ASK, lambda c: c.respond(answer()), gzipped)
    assert call.header("accept-encoding") == "identity"
    assert sidecar.record()["input_length"] == 3

    def reply(call):
        call.respond(packed, headers={"Content-Encoding": "gzip"})

    call, response = play(sidecar, "/other", None, reply, gzipped)
    assert (call.header("accept-encoding"), response.body) == ("gzip", packed)


def test_slow_reader_holds_the_engine_back_and_loses_nothing(sidecar, engine):
    block = random.Random(1).randbytes(1 << 16)
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept().start()
    sent = call.fill(chunk(block))
    assert sent < 64 << 20, "the sidecar buffers without limit"

    whole, begun = divmod(sent, len(chunk(block)))
    rest = chunk(block)[begun:] + chunk(b"\n\n" + DONE) + chunk(b"")
    threading.Thread(target=call.raw, args=(rest,)).start()
    assert client.whole_response().body == block * (whole + 1) + b"\n\n" + DONE
    assert sidecar.record()["client_blocked_s"] > 0


def test_unix_socket_upstream(start, serve, tmp_path_factory):
    engine = serve(lambda c: c.stream(TOK, DONE), unix_path=tmp_path_factory.mktemp("u") / "s")
    sidecar = start(upstream=engine.url)
    assert sidecar.request("POST", CHAT, ASK_STREAM).whole_response().body == TOK + DONE


def test_https_upstream_is_verified(start, serve, tls, certificate):
    engine = serve(lambda c: c.stream(TOK * 2000, DONE), tls=tls)
    client = start("--upstream-ca-file", certificate, upstream=engine.url).connect()
    for _ in range(2):
        assert client.request("POST", CHAT, ASK_STREAM).whole_response().body == TOK * 2000 + DONE
    refused = start(upstream=engine.url).request("POST", CHAT, ASK).whole_response()
    assert refused.status == 502 and "certificate" in refused.json()["error"]["message"]


def test_https_event_is_not_left_in_a_buffer(start, serve, tls, certificate):
    engine = serve(tls=tls)
    sidecar = start("--upstream-ca-file", certificate, upstream=engine.url)
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept().start()
    response = client.response()
    for size in (2048, 5000, 16000, 40000):
        call.send(b"x" * size)
        assert response.read_exactly(size) == b"x" * size


def test_upstream_path_and_host_name(start, engine, play):
    sidecar = start(upstream=f"http://localhost:{engine.port}/base/")
    for origin in ("", "http://elsewhere"):
        call, _ = play(sidecar, f"{origin}{CHAT}?a=1", ASK, ok)
        assert call.target == f"/base{CHAT}?a=1"


def test_proxy_variables_are_ignored(start, serve, play):
    decoy = serve(ok)
    sidecar = start(env={"http_proxy": decoy.url, "ALL_PROXY": decoy.url, "no_proxy": ""})
    _, response = play(sidecar, CHAT, ASK, ok)
    assert response.status == 200 and not decoy.received


def test_streams_across_several_shards_stay_apart(sidecar, engine):
    targets = [f"{CHAT}?{number}" for number in range(300)]
    clients = [sidecar.request("POST", target, ASK_STREAM) for target in targets]
    calls = [engine.accept().start() for _ in clients]
    responses = [client.response() for client in clients]
    for call in calls:
        call.send(call.target.encode()).end()
    assert [response.finish().body.decode() for response in responses] == targets
    for client in clients:
        client.close()
    sidecar.wait_for_metric("tracecar_connections", 0)
