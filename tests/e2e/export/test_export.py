"""OTLP export, and collectors that misbehave."""

import json
import ssl
import time

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, TOK
from harness.servers import Collector, spans_of
from harness.spans import Tree

SPANS_PER_STREAM = 4


@pytest.fixture(autouse=True)
def answering_engine(engine):
    engine.handler = lambda call: call.stream(TOK, DONE)


def generate(sidecar, count=1, body=ASK_STREAM, headers=()):
    client = sidecar.connect()
    for _ in range(count):
        assert client.request("POST", CHAT, body, headers).whole_response().body == TOK + DONE


def accounts(sidecar):
    names = ("made_total", "exported_total", "dropped_total", "queued")
    made, *rest = (sidecar.metric(f"tracecar_spans_{name}") for name in names)
    assert made == sum(rest)
    return tuple(rest)


def test_exported_spans_equal_the_stored_ones(start, collector):
    sidecar = start("--otlp-endpoint", collector.url, "--service-name", "edge")
    generate(sidecar)
    record, spans = sidecar.record(), collector.wait_for(SPANS_PER_STREAM)
    assert spans == sidecar.trace(record["trace_id"])
    assert Tree(spans, record["span_id"]).server.resource["service.name"] == "edge"


@pytest.mark.parametrize(
    ("name", "path", "expected"),
    [
        ("TRACECAR_OTLP_ENDPOINT", "/v1/traces", "/v1/traces"),
        ("TRACECAR_OTLP_ENDPOINT", "/a?k=1", "/a/v1/traces?k=1"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "/base/", "/base/v1/traces"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "/exact/", "/exact/"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "", "/"),
    ],
)
def test_endpoint_paths(start, collector, name, path, expected):
    generate(start(env={name: collector.url + path}))
    collector.wait_for(1)
    assert collector.received[0].target == expected


def test_standard_variables(start, serve, tls, certificate):
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(certificate)
    collector = serve(kind=Collector, tls=tls)
    variables = {
        "EXPORTER_OTLP_ENDPOINT": collector.url,
        "EXPORTER_OTLP_HEADERS": "ignored=1",
        "EXPORTER_OTLP_TRACES_HEADERS": "authorization=Basic%20c2VjcmV0==, x-team=a",
        "EXPORTER_OTLP_COMPRESSION": "gzip",
        "EXPORTER_OTLP_PROTOCOL": "http/json",
        "EXPORTER_OTLP_CERTIFICATE": certificate,
        "EXPORTER_OTLP_CLIENT_CERTIFICATE": certificate,
        "EXPORTER_OTLP_CLIENT_KEY": certificate,
        "SERVICE_NAME": "wins",
        "RESOURCE_ATTRIBUTES": "service.name=loses,k8s.pod.name=a%2Cb",
        "BSP_MAX_EXPORT_BATCH_SIZE": 3,
        "BSP_MAX_QUEUE_SIZE": "many",
    }
    sidecar = start(env={f"OTEL_{name}": str(value) for name, value in variables.items()})
    generate(sidecar, 5)
    spans = collector.wait_for(5 * SPANS_PER_STREAM)
    assert len({span.span_id for span in spans}) == len(spans)
    assert (spans[0].resource["service.name"], spans[0].resource["k8s.pod.name"]) == ("wins", "a,b")
    for call in collector.received:
        assert len(spans_of(call)) <= 3 and call.header("content-encoding") == "gzip"
        assert (call.header("authorization"), call.header("ignored")) == ("Basic c2VjcmV0==", None)
    assert "ignoring OTEL_BSP_MAX_QUEUE_SIZE" in sidecar.log
    assert "c2VjcmV0" not in sidecar.log


def test_attribute_limits(start, collector):
    env = {"OTEL_ATTRIBUTE_COUNT_LIMIT": "8", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "3"}
    generate(start("--otlp-endpoint", collector.url, env=env), body={"model": "ééééé"})
    (span,) = [span for span in collector.wait_for(SPANS_PER_STREAM) if span.kind == 3]
    assert len(span.attributes) == 8 and span.raw["droppedAttributesCount"] > 0
    assert span.attributes["gen_ai.request.model"] == "ééé"


def test_exporter_none_exports_nothing(start, collector):
    sidecar = start("--otlp-endpoint", collector.url, env={"OTEL_TRACES_EXPORTER": "none"})
    generate(sidecar)
    sidecar.stop()
    assert not collector.received


def test_always_valid_utf8(start, collector):
    body = b'{"model":"\xff\\ud800\\u0000\xe2\x82","stream":true}'
    headers = {
        "X-Request-Id": '\xfe"\\',
        "User-Agent": "\xc3" * 3000,
        "X-Session-ID": "\xed\xa0\x80",
    }
    generate(start("--otlp-endpoint", collector.url), 1, body, headers)
    (span,) = [span for span in collector.wait_for(SPANS_PER_STREAM) if span.kind == 3]
    assert span.name == "chat \ufffd\ufffd\0\ufffd\ufffd"
    assert span.attributes["tracecar.request.id"] == '\ufffd"\\'


@pytest.mark.parametrize("answer", [401, 404, 429, 502, 503, 504, "close", "hang"])
def test_retried_until_accepted(start, serve, answer):
    collector = serve()
    timeout = "1s" if answer == "hang" else "20s"
    sidecar = start("--otlp-endpoint", collector.url, "--otlp-timeout", timeout)
    generate(sidecar)
    first = collector.accept()
    if answer == "close":
        first.peer.close()
    elif answer != "hang":
        first.respond(status=answer)
    second = collector.accept()
    assert second.body == first.body
    second.respond()
    sidecar.wait_for_log("(?s)is failing.*has recovered")
    sidecar.wait_for_metric("tracecar_spans_queued", 0)
    assert accounts(sidecar) == (SPANS_PER_STREAM, 0, 0)


def test_retry_after_is_honoured(start, serve):
    collector = serve()
    generate(start("--otlp-endpoint", collector.url))
    first = collector.accept()
    began = time.monotonic()
    first.respond(status=429, headers={"Retry-After": "1"})
    collector.accept().respond()
    assert time.monotonic() - began >= 1


@pytest.mark.parametrize(
    ("status", "body", "dropped"),
    [
        (200, {"partialSuccess": {"rejectedSpans": "1", "errorMessage": "no"}}, 1),
        (200, {"partialSuccess": {"errorMessage": "a warning"}}, 0),
    ],
)
def test_final_answers_are_not_retried(start, serve, status, body, dropped):
    collector = serve(lambda call: call.respond(body, status))
    sidecar = start("--otlp-endpoint", collector.url)
    generate(sidecar)
    sidecar.wait_for_metric("tracecar_spans_queued", 0)
    assert accounts(sidecar) == (SPANS_PER_STREAM - dropped, dropped, 0)
    assert len(collector.received) == 1


def test_everything_arrives_once_when_the_collector_returns(start, serve):
    down = serve()
    down.close()
    sidecar = start("--otlp-endpoint", down.url)
    generate(sidecar, 600, ASK)
    sidecar.wait_for_log("is failing")
    assert accounts(sidecar) == (0, 0, 600 * SPANS_PER_STREAM)
    collector = serve(kind=Collector, port=down.port)
    sidecar.wait_for_metric("tracecar_spans_queued", 0)
    assert len({span.span_id for span in collector.spans}) == len(collector.spans) == 2400
    sidecar.stop()
    assert (sidecar.log.count("is failing"), sidecar.log.count("has recovered")) == (1, 1)


@pytest.mark.parametrize(
    "env", [{"TRACECAR_MAX_EXPORT_QUEUE_SIZE": "16KiB"}, {"OTEL_BSP_MAX_QUEUE_SIZE": "40"}]
)
def test_hung_collector_costs_spans_not_requests(start, serve, env):
    sidecar = start("--otlp-endpoint", serve().url, env=env)
    generate(sidecar, 50)
    exported, dropped, queued = accounts(sidecar)
    assert exported == 0 and 0 < queued < 80 and dropped == 200 - queued
    assert sidecar.metric("tracecar_spans_dropped_total", reason="queue_full") == dropped
    sidecar.stop()
    assert f"{queued:.0f} spans were dropped" in sidecar.log


def test_credentials_and_prompts_are_recorded_nowhere(start, engine, collector, tmp_path):
    failure = {"error": {"type": "invalid", "message": "bad input: SECRET prompt"}}
    engine.handler = lambda call: call.respond(failure, 400)
    endpoint = collector.url.replace("//", "//user:SECRET@") + "?key=SECRET"
    sidecar = start("--otlp-endpoint", endpoint, "--request-log", tmp_path / "log")
    headers = {"Authorization": "Bearer SECRET", "X-Api-Key": "SECRET", "Cookie": "a=SECRET"}
    for target in (f"{CHAT}?api_key=SECRET&SECRET", f"http://u:SECRET@h{CHAT}"):
        sidecar.request("POST", target, {"prompt": "SECRET"}, headers).whole_response()
    seen = [sidecar.admin("GET", path).body.decode() for path in ("/metrics", "/api/requests")]
    seen += [json.dumps(span.raw) for span in collector.wait_for(4)]
    sidecar.stop()
    everything = "".join([*seen, sidecar.log, (tmp_path / "log").read_text()])
    assert "api_key=REDACTED" in everything and "SECRET" not in everything
