"""The engine's spans arrive as JSON, protobuf or gRPC, and leave whole."""

import gzip
import json
import math
import socket
import struct

import grpc
import h2.connection
import h2.events
import pytest
from harness.events import ASK, CHAT, Parent, answer
from harness.otlp import (
    EXPORT,
    PROTOBUF,
    PROTOCOLS,
    GrpcCollector,
    HttpCollector,
    Request,
    Response,
    entries,
    from_json,
    grpc_export,
    to_json,
)
from harness.wire import PATIENCE_S

JSON = {"Content-Type": "application/json"}
UNKNOWN_FIELD = b"\xfa\x07\x03new"
JOINING = ["--join-engine-spans", "--otlp-grpc-listen", "127.0.0.1:0"]


def pairs(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


def batch(*spans):
    scope = {"name": "e", "version": "1", "attributes": pairs(a={"bool_value": False})}
    resource = {"attributes": pairs(b={"string_value": "engine"}), "dropped_attributes_count": 1}
    scopes = [{"scope": scope, "schema_url": "inner", "spans": spans}]
    return Request(
        resource_spans=[{"resource": resource, "schema_url": "u", "scope_spans": scopes}]
    )


def span(**fields):
    ids = Parent()
    return {"trace_id": bytes.fromhex(ids.trace_id), "span_id": bytes.fromhex(ids.span_id)} | fields


def rich_span():
    attributes = pairs(
        request_id={"string_value": "chatcmpl-r"},
        text={"string_value": 'é"\\\0\n😀' * 50},
        empty={"string_value": ""},
        nothing={},
        yes={"bool_value": True},
        zero={"int_value": 0},
        least={"int_value": -(2**63)},
        most={"int_value": 2**63 - 1},
        real={"double_value": 0.1 + 0.2},
        infinite={"double_value": -math.inf},
        raw={"bytes_value": bytes(range(256))},
        none={"array_value": {}},
        mixed={"array_value": {"values": [{"int_value": 1}, {"array_value": {"values": [{}]}}]}},
        nested={"kvlist_value": {"values": pairs(inner={"double_value": 1})}},
    )
    shared = {"attributes": attributes, "dropped_attributes_count": 2**32 - 1}
    return span(
        name="rich",
        kind=5,
        flags=0x301,
        trace_state="a=b",
        start_time_unix_nano=1_700_000_000_000_000_001,
        end_time_unix_nano=1_700_000_000_000_000_003,
        events=[{"name": "one", "time_unix_nano": 7} | shared, {"name": "two"}],
        links=[span(trace_state="c=d", flags=1) | shared, span()],
        dropped_events_count=3,
        dropped_links_count=4,
        status={"code": 2, "message": "why"},
        **shared,
    )


def send(sidecar, protocol, request):
    """`request` may be bytes already. Returns the response."""
    is_json = protocol == "http/json"
    if not isinstance(request, bytes):
        request = to_json(request) if is_json else request.SerializeToString()
    if protocol == "grpc":
        return grpc_export(sidecar.grpc_address, request)
    reply = sidecar.admin("POST", "/v1/traces", request, JSON if is_json else PROTOBUF)
    assert reply.status == 200, reply.body
    assert reply.header("content-type") == (JSON if is_json else PROTOBUF)["Content-Type"]
    if not is_json:
        return Response.FromString(reply.body)
    rejected = reply.json().get("partialSuccess", {}).get("rejectedSpans", 0)
    return Response(partial_success={"rejected_spans": int(rejected)} if rejected else None)


def exporting(start, serve, protocol):
    collector = serve(kind=GrpcCollector if protocol == "grpc" else HttpCollector)
    return start(*JOINING, "--otlp-endpoint", collector.url, "--otlp-protocol", protocol), collector


def unmatched(sidecar):
    return sidecar.metric("tracecar_engine_spans_total", result="unmatched")


@pytest.mark.parametrize("way_out", PROTOCOLS)
def test_everything_survives_the_trip_moved_or_not(start, serve, play, way_out):
    sidecar, collector = exporting(start, serve, way_out)
    sent = [batch(rich_span()) for _ in PROTOCOLS]
    for way_in, request in zip(PROTOCOLS, sent, strict=True):
        assert send(sidecar, way_in, request) == Response()
    assert collector.wait_for(3) == entries(*sent)

    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()), {"X-Request-Id": "r"})
    record, sent = sidecar.record(), [batch(rich_span()) for _ in PROTOCOLS]
    for way_in, request in zip(PROTOCOLS, sent, strict=True):
        send(sidecar, way_in, request)
        moved = entries(request)[0][-1]
        moved.trace_id = bytes.fromhex(record["trace_id"])
        moved.parent_span_id = bytes.fromhex(record["span_id"])
    stored = entries(from_json(sidecar.admin("GET", f"/api/traces/{record['trace_id']}").body))
    assert stored[-3:] == entries(*sent)
    sidecar.stop()
    assert [e for e in entries(*collector.requests) if e[2].name == "e"][3:] == entries(*sent)


def test_unknown_protobuf_fields_survive_at_every_depth(start, serve, play):
    sidecar, collector = exporting(start, serve, "grpc")
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()), {"X-Request-Id": "r"})
    request = batch(rich_span())
    resource, _, scope, _, sent = entries(request)[0]
    for message in (resource, scope, sent, sent.events[0], sent.links[0], sent.attributes[1].value):
        message.MergeFromString(UNKNOWN_FIELD)
    send(sidecar, "grpc", request)
    assert sidecar.metric("tracecar_engine_spans_total", result="joined") == 1
    sidecar.stop()
    assert b"".join(r.SerializeToString() for r in collector.requests).count(UNKNOWN_FIELD) == 6


def test_json_with_named_enums_becomes_protobuf(start, serve):
    sidecar, collector = exporting(start, serve, "http/protobuf")
    request = batch(rich_span())
    send(sidecar, "http/json", to_json(request, names_enums=True))
    assert collector.wait_for(1) == entries(request)


@pytest.mark.parametrize("way_out", PROTOCOLS[:2])
def test_bad_text_and_bare_nan_are_mended_and_cost_nothing(start, serve, way_out):
    sidecar, collector = exporting(start, serve, way_out)
    document = json.loads(to_json(batch(span(name="<\ud7ff>"), span(name="good"))))
    faulty = document["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
    faulty |= {"name": "a\ud800😀\\ud800<>", "attributes": pairs(n={"doubleValue": math.nan})}
    body = json.dumps(document).encode().replace(b"<>", b"\xff")
    assert send(sidecar, "http/json", body) == Response()
    body = batch(span(name="b<>")).SerializeToString().replace(b"<>", b"\xe2\x82")
    assert send(sidecar, "grpc", body) == Response()
    spans = [entry[-1] for entry in collector.wait_for(3)]
    assert [s.name for s in spans] == ["a\ufffd😀\\ud800\ufffd", "good", "b\ufffd\ufffd"]
    assert math.isnan(spans[0].attributes[0].value.double_value)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_unusable_span_is_rejected_alone_and_logged_once(start, protocol):
    sidecar = start(*JOINING)
    huge = span(name="a" * (1 << 20))
    for _ in range(2):
        request = batch(span(trace_id=b"short"), span(span_id=bytes(8)), huge, span())
        assert send(sidecar, protocol, request).partial_success.rejected_spans == 3
    assert unmatched(sidecar) == 2
    sidecar.stop()
    assert sidecar.log.count("refused some of the engine's spans") == 1


def field(number, payload):
    length, size = b"", len(payload)
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def test_deep_nesting_costs_only_its_span(start):
    value = b""
    for _ in range(5000):
        value = field(5, field(1, value))
    deep = field(1, bytes(range(1, 17))) + field(2, b"12345678") + field(9, field(2, value))
    body = field(1, field(2, field(2, deep))) + batch(span()).SerializeToString()
    sidecar = start(*JOINING)
    assert send(sidecar, "grpc", body).partial_success.rejected_spans == 1
    assert unmatched(sidecar) == 1


def test_refusals_over_http_are_protobuf_too(start):
    sidecar = start(*JOINING, "--max-intake-size", "64KiB")
    good, zipped = batch(span()).SerializeToString(), PROTOBUF | {"Content-Encoding": "gzip"}
    for body, headers, status, says in [
        (good + good[:-1], PROTOBUF, 400, b"not OTLP protobuf"),
        (good + field(1, field(2, field(2, field(9, b"\xff")))), PROTOBUF, 400, b"not valid"),
        (to_json(batch(span())), PROTOBUF, 400, b"not OTLP protobuf"),
        (good * 1000, PROTOBUF, 413, b"--max-intake-size"),
        (gzip.compress(good * 1000), zipped, 413, b"inflated"),
    ]:
        reply = sidecar.admin("POST", "/v1/traces", body, headers)
        assert (reply.status, reply.header("content-type")) == (status, PROTOBUF["Content-Type"])
        assert reply.body == field(2, reply.body[2:]) and says in reply.body
    assert unmatched(sidecar) == 0
    assert sidecar.admin("POST", "/v1/traces", gzip.compress(good), zipped).status == 200
    assert unmatched(sidecar) == 1
    sidecar.stop()
    assert sidecar.log.count("refused a batch") == 2


def assert_refused(sidecar, body, code, says, **options):
    with pytest.raises(grpc.RpcError) as refusal:
        grpc_export(sidecar.grpc_address, body, **options)
    assert refusal.value.code().name == code and says in refusal.value.details()


def test_grpc_statuses(start):
    sidecar = start(*JOINING, "--max-intake-size", "64KiB")
    good, zipped = batch(span()).SerializeToString(), {"compression": grpc.Compression.Gzip}
    assert_refused(sidecar, good + good[:-1], "INVALID_ARGUMENT", "not OTLP protobuf")
    assert_refused(sidecar, good * 50_000, "RESOURCE_EXHAUSTED", "--max-intake-size")
    assert_refused(sidecar, good * 1000, "RESOURCE_EXHAUSTED", "inflated", **zipped)
    assert_refused(sidecar, good * 9, "UNIMPLEMENTED", "gzip", compression=grpc.Compression.Deflate)
    assert_refused(sidecar, good, "UNIMPLEMENTED", "only traces", method="/a.Metrics/Export")
    assert_refused(sidecar, good, "PERMISSION_DENIED", "--admin-hosts", authority="other:4317")
    assert unmatched(sidecar) == 0
    assert grpc_export(sidecar.grpc_address, b"") == Response()
    assert grpc_export(sidecar.grpc_address, good * 9, **zipped) == Response()
    assert unmatched(sidecar) == 9


def test_grpc_needs_the_admin_token_even_with_the_admin_port_off(start, collector):
    flags = ["--admin-token", "t", "--admin-listen", "off", "--otlp-endpoint", collector.url]
    sidecar = start(*JOINING, *flags)
    good = batch(span(name="s", start_time_unix_nano=1, end_time_unix_nano=2)).SerializeToString()
    assert_refused(sidecar, good, "UNAUTHENTICATED", "--admin-token")
    assert_refused(sidecar, good, "UNAUTHENTICATED", "", metadata=[("authorization", "Bearer x")])
    grpc_export(sidecar.grpc_address, good, authority="a", metadata=[("authorization", "Bearer t")])
    assert [s.name for s in collector.wait_for(1)] == ["s"]


class RawSender:
    """HTTP/2 frame by frame, for what a gRPC library never sends."""

    def __init__(self, sidecar):
        self.sock = socket.create_connection(sidecar.grpc_address, PATIENCE_S)
        self.h2 = h2.connection.H2Connection()
        self.h2.initiate_connection()
        self.answers = {}

    def call(self, data, end=True, **headers):
        number = self.h2.get_next_available_stream_id()
        fixed = {":method": "POST", ":scheme": "http", ":authority": "localhost", ":path": EXPORT}
        more = {name.replace("_", "-"): value for name, value in headers.items()}
        self.h2.send_headers(number, (fixed | {"content-type": "application/grpc"} | more).items())
        self.h2.send_data(number, data, end_stream=end)
        self.sock.sendall(self.h2.data_to_send())
        return number

    def answer(self, number):
        while b"grpc-status" not in self.answers.get(number, {}):
            data = self.sock.recv(65536)
            assert data, "the connection was closed"
            for event in self.h2.receive_data(data):
                if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
                    self.answers.setdefault(event.stream_id, {}).update(event.headers)
        return self.answers[number]

    def status(self, number):
        return int(self.answer(number)[b"grpc-status"])


def framed(message, compressed=0, length=None):
    return struct.pack(">BI", compressed, len(message) if length is None else length) + message


def test_broken_calls_harm_no_other_on_their_connection(start):
    sidecar = start(*JOINING)
    sender, good = RawSender(sidecar), batch(span()).SerializeToString()
    patient = sender.call(framed(good)[:3], end=False)
    for data in (b"", framed(good)[:-1], framed(good) * 2, framed(good, 1), framed(good, 2)):
        assert sender.status(sender.call(data)) == 3
    assert sender.status(sender.call(framed(good, 1), grpc_encoding="gzip")) == 3
    assert sender.status(sender.call(framed(b"", length=2**32 - 1), end=False)) == 8
    assert sender.status(sender.call(framed(good)[:9], end=False, grpc_timeout="1m")) == 4
    assert sender.status(sender.call(framed(good), grpc_timeout="0n")) == 4
    assert sender.answer(sender.call(good, content_type="text/plain"))[b":status"] == b"415"
    assert unmatched(sidecar) == 0
    sender.h2.send_data(patient, framed(good)[3:], end_stream=True)
    sender.sock.sendall(sender.h2.data_to_send())
    assert sender.status(patient) == 0 and unmatched(sidecar) == 1


def test_uploads_together_are_bounded_and_given_back(start):
    sidecar = start(*JOINING, "--max-intake-size", "1KiB")
    sender = RawSender(sidecar)
    calls = [sender.call(framed(bytes(1000), length=1024), end=False) for _ in range(5)]
    assert sender.status(calls[4]) == 14
    sender.h2.reset_stream(calls[0])
    request = batch(span(name="a" * 800)).SerializeToString()
    assert sender.status(sender.call(framed(request))) == 0


def test_connections_are_bounded_and_http_1_is_told_where_to_go(start):
    sidecar = start(*JOINING, "--max-admin-connections", "1")
    with socket.create_connection(sidecar.grpc_address, PATIENCE_S) as first:
        assert first.recv(9)
        with socket.create_connection(sidecar.grpc_address, PATIENCE_S) as second:
            assert second.recv(9) == b""
        first.sendall(b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\n\r\n")
        sidecar.wait_for_log("(?s)--max-admin-connections.*takes gRPC without TLS")
    assert grpc_export(sidecar.grpc_address, b"") == Response()
