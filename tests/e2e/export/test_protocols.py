"""Export as JSON, protobuf and gRPC, and what is said when a collector refuses."""

import contextlib
import re
import select
import socket
import ssl
import time

import grpc
import pytest
from google.protobuf import any_pb2, duration_pb2
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, USE, Parent, answer
from harness.otlp import PROTOCOLS, GrpcCollector, HttpCollector, Response, entries, from_json
from harness.sidecar import run

SPANS = 4


@pytest.fixture
def sidecar_to(start, engine):
    """Starts a sidecar, and has it export one stream's spans."""
    engine.handler = lambda call: call.stream(TOK, STOP, DONE)

    def sidecar_to(url, protocol, *flags):
        sidecar = start("--otlp-endpoint", url, "--otlp-protocol", protocol, *flags)
        generate(sidecar)
        return sidecar

    return sidecar_to


def generate(sidecar):
    sidecar.request("POST", CHAT, ASK_STREAM).whole_response()


def collector_for(serve, protocol):
    return serve(kind=GrpcCollector if protocol == "grpc" else HttpCollector)


def settled(sidecar):
    sidecar.wait_for_metric("tracecar_spans_queued", 0)
    return tuple(sidecar.metric(f"tracecar_spans_{name}_total") for name in ("exported", "dropped"))


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_protocol_carries_the_spans_that_the_api_shows(
    start, serve, engine, protocol, compression
):
    collector, parent = collector_for(serve, protocol), Parent()
    flags = ["--otlp-protocol", protocol, "--otlp-compression", compression, "--engine-slots", "1"]
    flags += ["--otlp-headers", "x-team=a%20b", "--capture-content", "--max-content-size", "1MiB"]
    sidecar = start("--otlp-endpoint", collector.url, *flags)
    headers = parent.headers | {"tracestate": "a=b", "User-Agent": "\xff"}
    long = ASK_STREAM | {
        "temperature": 0.7,
        "messages": [{"role": "user", "content": "é" * 99_000}],
    }
    first = sidecar.request("POST", CHAT, long, headers)
    call = engine.accept()
    second = sidecar.request("POST", CHAT, b'{"model":"\xff\\ud800\\u0000"}', headers)
    sidecar.wait_for_metric("tracecar_requests_queued", 1)
    call.stream(TOK, TOK, STOP, USE, DONE)
    engine.accept().respond({"error": {"type": "bad"}}, 500)
    assert (first.whole_response().status, second.whole_response().status) == (200, 500)

    stored = entries(from_json(sidecar.admin("GET", f"/api/traces/{parent.trace_id}").body))
    assert collector.wait_for(len(stored)) == stored
    spans = [entry[-1] for entry in stored]
    assert all(any(getattr(span, part) for span in spans) for part in ("links", "events"))
    assert any(span.status.code == 2 for span in spans)
    assert {sent["x-team"] for sent in collector.headers} == {"a b"}
    assert settled(sidecar) == (len(stored), 0)


def test_grpc_keeps_working_over_many_batches_and_a_restart(serve, sidecar_to):
    collector = serve(kind=GrpcCollector)
    sidecar = sidecar_to(collector.url, "grpc")
    for batches in range(1, 4):
        assert settled(sidecar) == (batches * SPANS, 0)
        generate(sidecar)
    assert settled(sidecar) == (4 * SPANS, 0) and len(collector.requests) == 4
    assert sidecar.metric("tracecar_export_failures_total") == 0
    collector.close()
    generate(sidecar)
    sidecar.wait_for_log("is failing")
    assert len(serve(kind=GrpcCollector, port=collector.port).wait_for(SPANS)) == SPANS
    assert settled(sidecar) == (5 * SPANS, 0)


@pytest.mark.parametrize("protocol", PROTOCOLS[1:])
def test_mutual_tls(serve, sidecar_to, certificate, tls, protocol):
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(certificate)
    if protocol == "grpc":
        collector = serve(kind=GrpcCollector, certificate=certificate)
    else:
        collector = serve(kind=HttpCollector, tls=tls)
    files = [f"--otlp-{name}-file={certificate}" for name in ("ca", "client-cert", "client-key")]
    sidecar = sidecar_to(collector.url, protocol, *files)
    assert settled(sidecar) == (SPANS, 0)
    generate(sidecar)
    assert settled(sidecar) == (2 * SPANS, 0) and "failing" not in sidecar.log


def refusing(code, message="why, é", trailers=()):
    def refuse(context):
        context.set_trailing_metadata(trailers)
        context.abort(grpc.StatusCode[code], message)

    return refuse


@pytest.mark.parametrize(
    ("code", "is_split"),
    [(code, False) for code in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "ABORTED", "CANCELLED")]
    + [(code, False) for code in ("RESOURCE_EXHAUSTED", "UNIMPLEMENTED")]
    + [(code, True) for code in ("INVALID_ARGUMENT", "INTERNAL")],
)
def test_grpc_statuses(serve, sidecar_to, code, is_split):
    collector = serve(kind=GrpcCollector)
    collector.answers.put(refusing(code))
    sidecar = sidecar_to(collector.url, "grpc")
    assert settled(sidecar) == (SPANS, 0)
    sizes = [len(entries(request)) for request in collector.requests]
    assert sizes == ([SPANS, SPANS // 2, SPANS // 2] if is_split else [SPANS, SPANS])
    sidecar.wait_for_log(f"gRPC status {grpc.StatusCode[code].value[0]}: why, é")


@pytest.mark.parametrize(("asked", "least_s"), [({"seconds": 1}, 1), ({"nanos": 1}, 0.25)])
def test_grpc_throttling_is_honoured(serve, sidecar_to, asked, least_s):
    def field(number, payload):
        return bytes([number << 3 | 2, len(payload)]) + payload

    retry = field(1, duration_pb2.Duration(**asked).SerializeToString())
    detail = any_pb2.Any(type_url="type.googleapis.com/google.rpc.RetryInfo", value=retry)
    trailers = [("grpc-status-details-bin", field(3, detail.SerializeToString()))]
    collector, began = serve(kind=GrpcCollector), time.monotonic()
    for _ in range(2):
        collector.answers.put(refusing("RESOURCE_EXHAUSTED", trailers=trailers))
    assert settled(sidecar_to(collector.url, "grpc")) == (SPANS, 0)
    assert time.monotonic() - began >= 2 * least_s


@pytest.mark.parametrize("protocol", PROTOCOLS[1:])
def test_partial_success(serve, sidecar_to, protocol):
    partial = Response(partial_success={"rejected_spans": 1, "error_message": "too old"})
    if protocol == "grpc":
        collector = serve(kind=GrpcCollector)
        collector.answers.put(lambda context: partial)
    else:
        body = partial.SerializeToString()
        collector = serve(lambda call: call.respond(body, content_type="application/x-protobuf"))
    sidecar = sidecar_to(collector.url, protocol)
    assert settled(sidecar) == (SPANS - 1, 1)
    sidecar.wait_for_log("rejected some spans: too old")


@pytest.mark.parametrize(
    ("reply", "logged"),
    [
        ({"status": 422, "body": {"message": "no name"}}, "HTTP 422: no name\n"),
        ({"status": 422, "body": {"detail": "x"}}, 'HTTP 422: {"detail": "x"}\n'),
        ({"status": 400, "body": b"a\nb\n", "content_type": "text/plain"}, "HTTP 400: a?b\n"),
        (
            {
                "status": 400,
                "body": b"\x08\x03\x12\x03bad",
                "content_type": "application/x-protobuf",
            },
            "HTTP 400: bad\n",
        ),
        ({"status": 415}, "HTTP 415; try --otlp-protocol http/protobuf\n"),
        ({"status": 401, "body": {"message": "key SECRET"}}, "HTTP 401; check --otlp-headers\n"),
        (
            {"status": 308, "headers": {"Location": "https://u:SECRET@new/v1/traces?k=SECRET"}},
            "HTTP 308: it has moved to new/v1/traces; redirects are not followed",
        ),
    ],
)
def test_collectors_reason_is_logged(serve, sidecar_to, reply, logged):
    sidecar = sidecar_to(serve(lambda call: call.respond(**reply)).url, "http/json")
    sidecar.wait_for_log("is failing.*\n")
    assert sidecar.metric("tracecar_spans_queued") == SPANS
    assert logged in sidecar.log and "SECRET" not in sidecar.log


@pytest.mark.parametrize("protocol", ["http/json", "grpc"])
def test_credentials_that_a_refusal_quotes_stay_out_of_the_log(serve, sidecar_to, protocol):
    quote = f"no key SECRET-one {'.' * 210} SECRET-one"
    if protocol == "grpc":
        collector = serve(kind=GrpcCollector)
        collector.answers.put(refusing("INVALID_ARGUMENT", quote))
    else:
        collector = serve(lambda call: call.respond(f"{call.target} {quote}".encode(), 404))
    url = f"{collector.url}?key=SECRET-two"
    sidecar = sidecar_to(url, protocol, "--otlp-headers", "authorization=Bearer%20SECRET-one")
    sidecar.wait_for_log(r"no key \*{10} ")
    assert "SECR" not in sidecar.log


def test_port_of_the_other_protocol_gets_advice(serve, start, sidecar_to):
    sidecar_to(serve(kind=GrpcCollector).url, "http/json").wait_for_log("try --otlp-protocol grpc")
    sidecar_to(start().admin_url, "grpc").wait_for_log("try --otlp-protocol http/protobuf")


def test_grpc_tunnels_through_a_proxy(serve, start, engine):
    collector = serve(kind=GrpcCollector)

    def tunnel(call):
        assert (call.method, call.target) == ("CONNECT", "collector.invalid:4317")
        near = call.peer.sock
        with socket.create_connection(("127.0.0.1", collector.port)) as far:
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with contextlib.suppress(OSError):
                while data := (ready := select.select([near, far], [], [])[0][0]).recv(65536):
                    (far if ready is near else near).sendall(data)

    engine.handler = lambda call: call.stream(TOK, STOP, DONE)
    flags = ["--otlp-endpoint", "http://collector.invalid:4317", "--otlp-protocol", "grpc"]
    sidecar = start(*flags, env={"http_proxy": serve(tunnel).url, "no_proxy": ""})
    generate(sidecar)
    assert settled(sidecar) == (SPANS, 0)


def test_batch_that_is_full_in_bytes_does_not_wait(start, engine, collector):
    engine.handler = lambda call: call.respond(answer())
    flags = ["--otlp-delay", "1h", "--capture-content", "--max-content-size", "1MiB"]
    sidecar = start("--otlp-endpoint", collector.url, *flags)
    for _ in range(6):
        prompt = ASK | {"messages": [{"role": "user", "content": "a" * 400_000}]}
        sidecar.request("POST", CHAT, prompt).whole_response()
    assert collector.wait_for(12)


@pytest.mark.parametrize(
    ("variables", "flags", "protocol", "warning"),
    [
        ({"ENDPOINT": "http://127.0.0.1:1"}, [], "grpc", None),
        (
            {"ENDPOINT": "http://127.0.0.1:1", "TRACES_PROTOCOL": "HTTP/protobuf"},
            [],
            "http/protobuf",
            None,
        ),
        ({"ENDPOINT": "http://127.0.0.1:1"}, ["--otlp-protocol=http/json"], "http/json", None),
        ({"ENDPOINT": "http://127.0.0.1:1", "PROTOCOL": "x"}, [], "http/json", "not one of"),
        ({"ENDPOINT": "http://127.0.0.1:4318"}, [], "http/json", "port 4318"),
        ({"TRACES_ENDPOINT": "http://127.0.0.1:1/v1/traces"}, [], "http/json", "/v1/traces are"),
        ({}, ["--otlp-endpoint=http://127.0.0.1:1"], "http/json", "not from OTEL_"),
    ],
)
def test_protocol_variable(start, variables, flags, protocol, warning):
    """No request is made, so nothing is sent to these endpoints."""
    env = {f"OTEL_EXPORTER_OTLP_{k}": v for k, v in ({"PROTOCOL": "grpc"} | variables).items()}
    log = start(*flags, env=env).log
    assert re.search(r"exporting spans to \S+(?: as (.*))?", log)[1] == (
        None if protocol == "http/json" else protocol
    )
    assert warning in log if warning else "ignoring" not in log


def test_wrong_settings_name_the_cause():
    for flags, says in [
        (["--otlp-protocol", "thrift"], "http/json, http/protobuf, grpc"),
        (["--otlp-grpc-listen", "127.0.0.1:0"], "needs --join-engine-spans"),
        (["--join-engine-spans", "--otlp-grpc-listen", "4317"], "HOST:PORT"),
    ]:
        result = run("--upstream", "http://127.0.0.1:1", *flags)
        assert result.returncode == 2 and says in result.stderr.decode()
