"""Redirects, large heads, and what RFC 9110 and 9112 ask of a proxy."""

import gzip

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, TOK, answer
from harness.wire import BrokenStream, chunk, head_bytes

PUBLIC = {"Host": "llm.example.com"}


def ok(call):
    call.respond()


def locations(sidecar, play, location):
    """What the client gets when the engine writes this with the Host that it was sent."""

    def redirect(call):
        value = location.replace("HOST", call.header("host"))
        call.respond(b"", 307, {"Location": value, "Content-Location": value})

    _, response = play(sidecar, CHAT + "/", ASK, redirect, PUBLIC)
    assert response.header("location") == response.header("content-location")
    return response.header("location")


def test_redirect_to_the_engine_leads_back_here(sidecar, engine, play):
    host = f"127.0.0.1:{engine.port}"
    expected = {
        f"http://HOST{CHAT}?a=/b": f"{CHAT}?a=/b",
        "HTTPS://HOST": "/",
        "//HOST?a": "/?a",
        "http://HOST//example.org/": "/.//example.org/",
        "http://HOST0/a": f"http://{host}0/a",
        "http://HOST@example.org/a": f"http://{host}@example.org/a",
        "ftp://HOST/a": f"ftp://{host}/a",
        "http://example.org/a": "http://example.org/a",
        "/a": "/a",
        "a/b": "a/b",
        "": "",
    }
    assert {given: locations(sidecar, play, given) for given in expected} == expected


@pytest.mark.parametrize("preserves", ["true", "false"])
def test_redirect_loses_the_upstreams_path(start, engine, play, preserves):
    sidecar = start(f"--preserve-host={preserves}", upstream=engine.url + "/base")
    expected = {"http://HOST/base/a": "/a", "/base/a": "/a", "/base": "/", "/based": "/based"}
    assert {given: locations(sidecar, play, given) for given in expected} == expected


@pytest.mark.parametrize("port", [80, 443])
def test_redirect_may_leave_out_a_default_port(start, engine, play, port):
    sidecar = start("--preserve-host", upstream=engine.url + "/base")
    moved = {"Location": "//llm/base/a"}
    host = {"Host": f"llm:{port}"}
    _, response = play(sidecar, "/x", None, lambda call: call.respond(b"", 307, moved), host)
    assert response.header("location") == "/a"


def test_redirect_to_the_clients_own_host_is_unchanged(start, play):
    sidecar = start("--preserve-host")
    assert locations(sidecar, play, "https://HOST/a") == "https://llm.example.com/a"


def test_engine_is_told_the_clients_address(sidecar, play):
    assert play(sidecar, CHAT, ASK, ok)[0].header("x-forwarded-for") == "127.0.0.1"
    earlier = [("X-Forwarded-For", "192.0.2.1"), ("x-forwarded-for", "192.0.2.2")]
    call, _ = play(sidecar, CHAT, ASK, ok, earlier)
    assert call.header("x-forwarded-for") == "192.0.2.1,192.0.2.2, 127.0.0.1"


def test_page_that_the_engine_allows_can_read_the_ids(sidecar, play):
    allowed = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "X-Own"}
    _, response = play(sidecar, CHAT, ASK, lambda call: call.respond(headers=allowed))
    assert response.all("access-control-expose-headers") == ["X-Own", "X-Request-Id, X-Trace-Id"]
    assert not play(sidecar, CHAT, ASK, ok)[1].all("access-control-expose-headers")


def test_many_cookies_are_relayed(start, sidecar, play):
    if sidecar.library_may_parse_cookies():
        sidecar = start("--max-header-size", "192KiB")
    cookie = "; ".join(f"name{number}=value" for number in range(1000))
    call, response = play(sidecar, CHAT, ASK, ok, {"Cookie": cookie})
    assert (call.header("cookie"), response.status) == (cookie, 200)


def test_many_arguments_are_relayed(sidecar, play):
    target = CHAT + "?" + "&".join(f"a{number}=b" for number in range(1500))
    call, response = play(sidecar, target, ASK, ok)
    assert (call.target, response.status) == (target, 200)


def test_spaces_around_a_value_are_no_part_of_it(sidecar, play):
    call, _ = play(sidecar, CHAT, ASK, ok, [("A", " b \t"), ("C", "d  ")])
    assert (call.header("a"), call.header("c")) == ("b", "d")


@pytest.mark.parametrize("size", [*range(5000, 24000, 2000), 80 << 10])
def test_pipelined_requests_and_a_response_head_of_any_size(sidecar, engine, size):
    """Each request that the engine gets is answered, and a close is announced."""
    headers = {"X-Large": "a" * size}
    engine.handler = lambda call: call.stream(TOK, DONE, headers=headers)
    client = sidecar.connect()
    client.send(head_bytes("GET /x HTTP/1.1", {"X-Pad": "p" * 3000}) * 8)
    answered = 0
    while answered < 8:
        response = client.whole_response()
        assert (response.header("x-large"), response.body) == (headers["X-Large"], TOK + DONE)
        answered += 1
        if response.header("connection") == "close":
            assert client.is_closed_by_peer()
            break
    assert len(engine.received) == answered and (size > 5000 or answered == 8)


def test_every_kind_of_response_with_a_large_head(sidecar, engine, play):
    large = {"X-Large": "a" * 80_000}
    _, response = play(sidecar, CHAT, ASK, lambda call: call.respond(answer(), headers=large))
    assert response.json() == answer() and sidecar.record()["outcome"] == "ok"

    for method, status, length in [("HEAD", 200, "5"), ("GET", 304, "5"), ("GET", 204, None)]:
        client = sidecar.request(method, "/x")
        fields = large | ({"Content-Length": length} if length else {})
        engine.accept().raw(head_bytes(f"HTTP/1.1 {status} X", fields))
        response = client.response()
        assert (response.status, response.header("content-length")) == (status, length)
        assert client.is_closed_by_peer()

    client = sidecar.connect()
    client.send(b"GET /x HTTP/1.0\r\n\r\n")
    engine.accept().stream(TOK, DONE, headers=large)
    assert client.response().header("transfer-encoding") is None
    assert client.file.read() == TOK + DONE

    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept().start(headers=large).send(TOK)
    response = client.response()
    assert response.read_exactly(len(TOK)) == TOK
    call.peer.close()
    with pytest.raises(BrokenStream):
        response.finish()
    sidecar.wait_for_metric("tracecar_connections", 0)


@pytest.mark.parametrize("sizes", [[110_000], [90_000] * 3])
def test_response_head_past_the_limits_gives_502(sidecar, play, sizes):
    headers = {f"X-{number}": "a" * size for number, size in enumerate(sizes)}
    _, response = play(sidecar, CHAT, ASK, lambda call: call.respond(headers=headers))
    assert (response.status, response.json()["error"]["code"]) == (502, "bad_response")


def test_every_connection_header_names_hops(sidecar, play):
    fields = [("Connection", "A"), ("Connection", "B"), ("A", 1), ("B", 2), ("C", 3)]
    head = head_bytes("HTTP/1.1 200 OK", [*fields, ("Content-Length", 0)])
    _, response = play(sidecar, "/x", None, lambda call: call.raw(head))
    assert [response.header(name) for name in "abc"] == [None, None, "3"]


def test_transfer_coding_that_was_not_asked_for_gives_502(sidecar, play):
    reply = head_bytes("HTTP/1.1 200 OK", {"Transfer-Encoding": "gzip, chunked"})
    reply += chunk(gzip.compress(b"{}")) + chunk(b"")
    _, response = play(sidecar, CHAT, ASK, lambda call: call.raw(reply))
    assert response.status == 502 and b"Transfer-Encoding" in response.body


def test_http_1_1_needs_a_host(sidecar, engine):
    client = sidecar.connect()
    client.send(b"GET /x HTTP/1.1\r\n\r\n")
    response = client.whole_response()
    assert response.status == 400 and b"Host" in response.body and not engine.received


def test_upgrade_is_ignored_in_http_1_0(sidecar, engine):
    client = sidecar.connect()
    client.send(b"GET /ws HTTP/1.0\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
    call = engine.accept()
    assert call.header("upgrade") is None
    call.respond(b"no", 426)
    assert client.whole_response().status == 426
