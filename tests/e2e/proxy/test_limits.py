"""Refusals, deadlines, exhaustion and shutdown."""

import os
import resource
import signal
import socket
import time

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, USE, Parent
from harness.marks import preloads
from harness.sidecar import preloading
from harness.wire import BrokenStream, as_bytes, chunk, head_bytes, wait_until

POST = f"POST {CHAT} HTTP/1.1"


def check_refusal(client, status, setting):
    response = client.whole_response()
    assert response.status == status
    assert setting in response.json()["error"]["message"]
    return response


@pytest.mark.parametrize(
    "headers",
    [
        b"Content-Length: 5\r\nTransfer-Encoding: chunked",
        b"Content-Length: 5\r\nContent-Length: 6",
        b"Content-Length: +5",
        b"Content-Length: -5",
        b"Transfer-Encoding: gzip, chunked",
        b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        b"Transfer-Encoding : chunked",
        b"A: b\rC: d",
        b"A: b\0c\r\nD: e",
        b"A: b\0cdefg",
        b"A: b\r\n folded",
        b"A: b\r\n folded\r\nC: d",
        b"No colon",
        b"Bad name: b",
        b"Host: twice",
    ],
)
def test_malformed_request_never_reaches_the_engine(sidecar, engine, play, headers):
    client = sidecar.connect()
    client.send(POST.encode() + b"\r\nHost: h\r\n" + headers + b"\r\n\r\n0\r\n\r\n")
    # libmicrohttpd 1.0 answers an unknown coding itself, with 501.
    assert client.whole_response().status in ((400, 501) if b"gzip" in headers else (400,))
    play(sidecar, "/next", None, lambda call: call.respond())
    assert [call.target for call in engine.received] == ["/next"]


def test_malformed_chunks_are_an_error_not_a_cancellation(sidecar, engine):
    client = sidecar.connect()
    client.send(head_bytes(POST, {"Transfer-Encoding": "chunked"}) + b"zz\r\nabc\r\n")
    assert client.response().status == 400
    assert sidecar.record()["outcome"] == "error" and not engine.received


def test_body_limit(start, play):
    sidecar = start("--max-body-size", "1MiB")
    assert play(sidecar, CHAT, bytes(1 << 20), lambda call: call.respond())[1].status == 200

    stated = sidecar.connect()
    stated.send(head_bytes(POST, {"Content-Length": (1 << 20) + 1, "Expect": "100-continue"}))
    check_refusal(stated, 413, "--max-body-size")
    check_refusal(sidecar.request("POST", CHAT, bytes(20 << 20)), 413, "--max-body-size")
    chunked = sidecar.connect()
    chunked.send(head_bytes(POST, {"Transfer-Encoding": "chunked"}) + chunk(bytes(8 << 20)))
    check_refusal(chunked, 413, "--max-body-size")
    assert [(r["status"], r["phase"]) for r in sidecar.records(4)[1:]] == [(413, None)] * 3


def test_all_bodies_together(start, engine):
    sidecar = start("--max-buffered-size", "100KiB")
    first = sidecar.request("POST", CHAT, bytes(70_000))
    call = engine.accept()
    refused = check_refusal(
        sidecar.request("POST", CHAT, bytes(70_000)), 503, "--max-buffered-size"
    )
    assert refused.header("retry-after") == "1"
    call.start()
    first.response()
    sidecar.wait_for_metric("tracecar_buffered_body_bytes", 0)
    sidecar.request("POST", CHAT, bytes(70_000))
    assert len(engine.accept().body) == 70_000


@pytest.mark.parametrize("name", ["Authorization", "X-Request-Id", "Cookie"])
def test_headers_of_any_size_get_an_answer(sidecar, engine, name):
    # Such a library can close without a word on a cookie that all but fills its pool.
    largest = 20000 if name == "Cookie" and sidecar.library_may_parse_cookies() else 48000
    engine.handler = lambda call: call.stream(TOK, DONE, headers={"X-Engine": "e" * 2000})
    statuses = {}
    for size in [*range(8000, largest, 250), 1 << 20]:
        client = sidecar.request("POST", CHAT, ASK_STREAM, {name: "a=" + "b" * size})
        statuses[size] = client.whole_response().status
        client.close()
    assert statuses[8000] == 200 and set(statuses.values()) == {200, 431}
    assert list(statuses.values()) == sorted(statuses.values())
    assert len(engine.received) == list(statuses.values()).count(200)


def test_header_limit_is_settable(start, play):
    headers = {"X-Large": "a" * 100_000}
    sidecar = start("--max-header-size", "100KiB")
    assert play(sidecar, CHAT, ASK, lambda call: call.respond(), headers)[1].status == 200
    headers["X-More"] = "a" * 3000
    check_refusal(sidecar.request("POST", CHAT, ASK, headers), 431, "--max-header-size")


def test_many_refused_uploads_at_once_all_get_the_refusal(start):
    sidecar = start("--max-body-size", "1KiB")
    clients = [sidecar.connect() for _ in range(200)]
    for client in clients:
        client.send(head_bytes(POST, {"Content-Length": 3 << 16}))
        client.sock.recv(1, socket.MSG_PEEK)
    for _ in range(3):
        for client in clients:
            client.send(bytes(1 << 16))
    for client in clients:
        check_refusal(client, 413, "--max-body-size")


def test_connection_limit(start, engine):
    engine.handler = lambda call: call.respond()
    sidecar = start("--max-connections", "2")
    held = [sidecar.connect(), sidecar.connect()]
    sidecar.wait_for_metric("tracecar_connections", 2)
    check_refusal(sidecar.request("GET", "/x"), 503, "--max-connections")
    held[0].close()
    sidecar.wait_for_metric("tracecar_connections", 1)
    assert sidecar.request("GET", "/x").whole_response().status == 200


@pytest.mark.parametrize("sent", [b"Host: h\r\n", b"Host: h\r\nContent-Length: 9\r\n\r\nabc"])
def test_slow_request(start, sent):
    client = start("--request-timeout", "50ms").connect()
    client.send(POST.encode() + b"\r\n" + sent)
    check_refusal(client, 408, "--request-timeout")
    assert client.is_closed_by_peer()


def test_idle_client_is_closed(start):
    assert start("--idle-timeout", "50ms").connect().is_closed_by_peer()


def test_client_that_never_finishes_its_request_line_is_closed(start):
    client = start("--request-timeout", "50ms").connect()
    client.send(b"POST /v1")
    assert client.is_closed_by_peer()


def test_reader_that_stalls_for_good(start, engine):
    sidecar = start("--reader-timeout", "300ms")
    sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept().start()
    with pytest.raises(ConnectionError):
        for _ in range(10_000):
            call.send(TOK * 1000)
    record = sidecar.record()
    assert (record["outcome"], record["phase"]) == ("error", "decode")
    assert "--reader-timeout" in record["error"]
    sidecar.wait_for_metric("tracecar_connections", 0)


def test_what_came_during_a_stop_is_read_before_deadlines(start, engine):
    """With more connections than one wait reports."""
    sidecar = start("--engine-timeout", "2s", "--idle-timeout", "2s")
    clients = [sidecar.connect() for _ in range(150)]
    sidecar.wait_for_metric("tracecar_connections", 150)
    for client in clients:
        client.request("POST", CHAT, ASK_STREAM)
    calls = [engine.accept().start() for _ in clients]
    idle = sidecar.request("GET", "/first")
    engine.accept().respond()
    idle.whole_response()
    sidecar.signal(signal.SIGSTOP)
    wait_until(
        lambda: all(" T " in path.read_text() for path in sidecar.proc.glob("task/*/stat")),
        "a stop",
    )
    for call in calls:
        call.send(TOK)
    idle.request("GET", "/second")
    time.sleep(2.1)
    sidecar.signal(signal.SIGCONT)
    engine.accept().respond()
    for call in calls:
        call.send(DONE).end()
    assert {client.whole_response().body for client in clients} == {TOK + DONE}
    assert idle.whole_response().status == 200


@preloads
@pytest.mark.parametrize("sender", ["engine", "client"])
def test_a_stop_in_the_middle_of_a_read_is_not_the_senders_silence(start, engine, tmp_path, sender):
    env = preloading("gates") | {"GATES": str(tmp_path)}
    timeout = "--engine-timeout" if sender == "engine" else "--request-timeout"
    sidecar = start(timeout, "2s", env=env)
    client = sidecar.connect()
    sidecar.wait_for_metric("tracecar_connections", 1)
    body = as_bytes(ASK_STREAM)
    head = head_bytes(POST, {"Host": "x", "Content-Length": len(body)})

    def stopping_over(send):
        os.mkfifo(gate := tmp_path / "recv")
        send()
        with gate.open("w"):
            gate.unlink()
            time.sleep(2.1)
        for _ in range(3):  # by when the deadlines have been judged
            other = sidecar.request("GET", "/other")
            engine.accept().respond()
            other.whole_response()

    if sender == "client":
        stopping_over(lambda: client.send(head))
    client.send(body if sender == "client" else head + body)
    call = engine.accept().start()
    response = client.response()
    if sender == "engine":
        stopping_over(lambda: call.send(TOK))
    call.send(DONE).end()
    assert response.finish().body.endswith(DONE)


def test_soft_descriptor_limit_is_raised(start):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    sidecar = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard)))
    assert sidecar.metric("process_max_fds") == hard


def test_out_of_descriptors_sheds_load_and_recovers(start, engine):
    sidecar = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    engine.handler = lambda call: call.start()
    responses = [sidecar.request("POST", CHAT, ASK_STREAM).response() for _ in range(60)]
    assert {response.status for response in responses} == {200, 503}
    assert b"file descriptors" in responses[-1].finish().body

    running = zip(engine.received, (r for r in responses if r.status == 200), strict=True)
    for call, response in running:
        call.send(TOK, DONE).end()
        assert response.finish().body == TOK + DONE
    for response in responses:
        response.peer.close()
    engine.handler = lambda call: call.respond()
    wait_until(lambda: sidecar.request("GET", "/x").whole_response().status == 200, "recovery")


@preloads
def test_allocation_failure_fails_that_request_only(start, engine, tmp_path):
    """Fails each of a request's allocations in turn, beside a stream that must not notice."""
    countdown = tmp_path / "countdown"
    countdown.write_bytes(bytes(8))
    env = preloading("failing_malloc") | {"FAILING_MALLOC_FILE": str(countdown)}
    flags = ["--capture-content", "--request-usage", "--engine-slots=9", "--join-engine-spans"]
    sidecar = start(*flags, "--request-log", tmp_path / "log", env=env)
    bystanders_client = sidecar.request("POST", CHAT, ASK_STREAM)
    bystanders_call = engine.accept().start().send(TOK)
    bystander = bystanders_client.response()
    assert bystander.read_exactly(len(TOK)) == TOK
    engine.handler = lambda call: call.stream(TOK, USE, DONE)

    failures = 0
    with countdown.open("r+b", buffering=0) as file:
        for nth in range(1, 2000):
            os.pwrite(file.fileno(), nth.to_bytes(8, "little"), 0)
            headers = Parent().headers | {"X-Session-ID": nth, "tracestate": "a=1"}
            try:
                response = sidecar.request(
                    "POST", CHAT + "?a", ASK_STREAM, headers
                ).whole_response()
                assert response.status in (502, 503) or response.body in (
                    TOK + DONE,
                    TOK + USE + DONE,
                )
                failures += response.status != 200
            except (BrokenStream, ConnectionError):
                failures += 1
            sidecar.clients.pop().close()
            if int.from_bytes(os.pread(file.fileno(), 8, 0), "little") > 50:
                break
        os.pwrite(file.fileno(), bytes(8), 0)

    # How many fail varies with the other threads and with which connections are reused.
    assert failures > 0 and nth < 1999, "the sweep has to hit, and get past the last allocation"
    bystanders_call.send(TOK, DONE).end()
    assert bystander.finish().body == TOK + DONE
    sidecar.wait_for_phases()
    assert sidecar.metric("tracecar_buffered_body_bytes") == 0


def is_refused(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def test_sigterm_lets_streams_finish_then_flushes(start, engine, collector, tmp_path):
    flags = ["--otlp-endpoint", collector.url, "--otlp-delay", "1h", "--drain-timeout", "1h"]
    sidecar = start(*flags, "--flush-timeout", "20s", "--request-log", tmp_path / "log")
    idle = sidecar.connect()
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept()
    sidecar.signal(signal.SIGTERM)
    wait_until(lambda: is_refused(sidecar.address), "the listener to close")
    assert [sidecar.admin("GET", path).status for path in ("/readyz", "/healthz")] == [503, 200]
    assert idle.is_closed_by_peer()

    call.stream(TOK, STOP, DONE)
    assert client.whole_response().body == TOK + STOP + DONE
    assert sidecar.wait() == 0
    assert len(collector.spans) == 4
    assert '"outcome":"ok"' in (tmp_path / "log").read_text()


def test_drain_timeout_cuts_and_accounts_for_everything(start, engine, collector):
    flags = ["--otlp-endpoint", collector.url, "--flush-timeout", "20s", "--engine-slots", "1"]
    sidecar = start(*flags, "--drain-timeout", "50ms")
    streaming = sidecar.request("POST", CHAT, ASK_STREAM)
    engine.accept().start().send(TOK)
    queued = sidecar.request("POST", CHAT, ASK_STREAM)
    sidecar.wait_for_phases("decode", "queue")
    sidecar.signal(signal.SIGTERM)
    assert sidecar.wait() == 0
    with pytest.raises(BrokenStream):
        streaming.whole_response()
    check_refusal(queued, 503, "--drain-timeout")
    upper = [span.attributes for span in collector.spans if span.kind == 3]
    assert [attributes["error.type"] for attributes in upper] == ["shutdown"] * 2
    assert len(engine.received) == 1, "a request was started only to be cut"


def test_second_signal_exits_at_once(start, engine):
    sidecar = start("--drain-timeout", "1h")
    sidecar.request("POST", CHAT, ASK)
    engine.accept()
    sidecar.signal(signal.SIGTERM)
    sidecar.wait_for_log("stopping")
    sidecar.signal(signal.SIGINT)
    assert sidecar.wait() == 1
