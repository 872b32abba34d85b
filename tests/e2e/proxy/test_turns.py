"""The Responses API over a WebSocket."""

import json
import threading
import zlib

import pytest
from harness.events import ASK, CHAT, Parent, answer

HANDSHAKE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Key": "k"}
ACCEPT = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
DEFLATE = "permessage-deflate; client_max_window_bits=12"
CREATE = {"type": "response.create", "model": "m", "input": "hi"}
DELTA = {"type": "response.output_text.delta", "delta": "a"}
REFUSAL = {"type": "error", "status": 400, "error": {"type": "invalid_request_error"}}
TEXT, COMPRESSED, CLOSE = 0x81, 0xC1, 0x88


def created(name="r"):
    return {"type": "response.created", "response": {"id": name, "model": "served"}}


def completed(name="r", tokens=2):
    usage = {"input_tokens": 5, "output_tokens": tokens}
    response = {"id": name, "status": "completed", "usage": usage}
    return {"type": "response.completed", "response": response}


def frame(first_byte, payload, mask=b""):
    size, flag = len(payload), 0x80 if mask else 0
    length = bytes([flag | size]) if size < 126 else bytes([flag | 127]) + size.to_bytes(8, "big")
    if mask:
        payload = bytes(byte ^ mask[at % 4] for at, byte in enumerate(payload))
    return bytes([first_byte]) + length + mask + payload


class End:
    """One end of the socket. Whatever it sends must reach the other unchanged."""

    def __init__(self, own, other, mask, compresses):
        self.own, self.other, self.mask = own, other, mask
        self.packer = zlib.compressobj(wbits=-12) if compresses else None

    def raw(self, data):
        sending = threading.Thread(target=self.own.send, args=(data,))
        sending.start()
        assert self.other.read(len(data)) == data
        sending.join()

    def send(self, *messages, **more):
        for message in messages:
            payload = json.dumps(message | more, indent=1).encode()
            if self.packer:
                payload = (self.packer.compress(payload) + self.packer.flush(zlib.Z_SYNC_FLUSH))[
                    :-4
                ]
            self.raw(frame(COMPRESSED if self.packer else TEXT, payload, self.mask))


@pytest.fixture
def connect(engine):
    def connect(sidecar, headers=(), extension="", path="/v1/responses"):
        client = sidecar.request("GET", path, headers=HANDSHAKE | dict(headers))
        peer = engine.accept().peer
        agreed = f"Sec-WebSocket-Extensions: {extension}\r\n" if extension else ""
        peer.send(ACCEPT + agreed.encode() + b"\r\n")
        assert client.response().status == 101
        compresses = extension == DEFLATE
        return End(client, peer, b"mask", compresses), End(peer, client, b"", compresses)

    return connect


def pick(records, *keys):
    return [tuple(record[key] for key in keys) for record in records]


@pytest.mark.parametrize("extension", ["", DEFLATE])
def test_each_turn_has_a_record_and_spans(start, connect, extension):
    sidecar, parent = start("--capture-content"), Parent()
    ids = {"X-Session-ID": "s", "X-Turn-ID": 4, "X-Request-Id": "socket"}
    client, server = connect(sidecar, parent.headers | ids, extension)
    for turn in range(2):
        client.send(CREATE)
        sidecar.wait_for_phases("waiting")
        server.send(created(f"r{turn}"), DELTA, DELTA)
        sidecar.wait_for_phases("decode")
        assert sidecar.metric("tracecar_requests_in_flight") == 1
        server.send(completed(f"r{turn}", 2 + turn))
        assert len(sidecar.api("/api/requests")["requests"]) == turn + 1

    records = sidecar.records(2)
    assert pick(records, "turn_id", "input_length", "output_length") == [(4, 5, 2), (5, 5, 3)]
    keys = "outcome", "route", "model", "stream", "status", "request_id", "session_id", "trace_id"
    assert set(pick(records, *keys)) == {
        ("ok", "/v1/responses", "m", True, 101, "socket", "s", parent.trace_id)
    }
    assert all(0 < record["ttft_s"] < record["latency_s"] for record in records)
    tree = sidecar.tree(records[1])
    assert tree.engine.attributes["gen_ai.response.id"] == "r1"
    assert '"hi"' in tree.engine.attributes["gen_ai.input.messages"]
    assert '"aa"' in tree.engine.attributes["gen_ai.output.messages"]

    client.own.close()
    assert server.own.is_closed_by_peer()
    (socket,) = [
        span for span in sidecar.trace(parent.trace_id) if span.parent_id == parent.span_id
    ]
    assert tree.server.parent_id == socket.span_id


def test_warming_up_is_no_sample_of_a_generation(sidecar, connect):
    client, server = connect(sidecar)
    client.send(CREATE, generate=False)
    server.send(created(), completed())
    assert pick(sidecar.records(), "outcome", "generated_nothing") == [("ok", True)]


def test_large_and_fragmented_messages(sidecar, connect):
    client, server = connect(sidecar)
    request = json.dumps({"input": ["x" * 999] * 1500, **CREATE, "instructions": "y" * 200_000})
    client.raw(frame(0x01, request[:9].encode(), b"mask") + frame(0x89, b"ping", b"mask"))
    client.raw(frame(0x80, request[9:].encode(), b"four"))
    server.send(created(), DELTA, completed(), padding="z" * 2_000_000)
    assert pick(sidecar.records(), "outcome", "model", "output_length") == [("ok", "m", 2)]


def test_overlapping_turns_follow_their_lanes_in_order(sidecar, connect):
    client, server = connect(sidecar)
    client.send(CREATE | {"model": "first"}, CREATE | {"model": "second"})
    client.send(CREATE, model="aside", stream_id="é")
    server.send(created())
    server.send(created(), DELTA, stream_id="é")
    sidecar.wait_for_phases("waiting", "waiting", "decode")
    server.send(DELTA, completed(tokens=1), created(), DELTA)
    server.send(completed(tokens=3), stream_id="é")
    server.send(completed(tokens=2))
    found = pick(sidecar.records(3), "model", "output_length")
    assert sorted(found) == [("aside", 3), ("first", 1), ("second", 2)]


def test_errors_end_only_their_turn(sidecar, connect):
    client, server = connect(sidecar)
    client.send(CREATE)
    server.send(REFUSAL)
    client.send(CREATE, CREATE)
    failed = {"type": "response.failed", "response": {"status": "failed"}}
    server.send(created(), DELTA, {"type": "error", "sequence_number": 2}, failed)
    server.send(created(), DELTA, completed())
    assert pick(sidecar.records(3), "outcome", "status", "error_type") == [
        ("error", 400, "400"),
        ("error", 101, "engine_error"),
        ("ok", 101, None),
    ]


@pytest.mark.parametrize("politely", [False, True])
@pytest.mark.parametrize(("closer", "outcome"), [(0, "cancelled"), (1, "error")])
def test_whoever_closes_first_ends_the_open_turns(sidecar, connect, closer, outcome, politely):
    client, server = ends = connect(sidecar)
    client.send(CREATE, CREATE)
    server.send(created(), DELTA)
    if politely:
        ends[closer].raw(frame(CLOSE, b"", ends[closer].mask))
    ends[closer ^ politely].own.close()
    assert sorted(pick(sidecar.records(2), "outcome", "phase", "output_length")) == [
        (outcome, "decode", None),
        (outcome, "waiting", None),
    ]
    sidecar.wait_for_phases()


def test_shutdown_is_not_the_clients_doing(start, connect, tmp_path):
    sidecar = start("--drain-timeout", "0", "--request-log", tmp_path / "log")
    connect(sidecar)[0].send(CREATE)
    sidecar.process.terminate()
    assert sidecar.wait() == 0
    assert json.loads((tmp_path / "log").read_text())["error_type"] == "shutdown"


def test_successor_of_a_steered_response_is_a_turn(sidecar, connect):
    client, server = connect(sidecar)
    client.send(CREATE)
    server.send(created(), DELTA)
    client.send({"type": "response.steer", "previous_response_id": "r", "input": "no"})
    server.send({"type": "response.steer.accepted"}, completed(tokens=1))
    server.send(created("next"), DELTA, completed("next", 7))
    assert pick(sidecar.records(2), "model", "output_length") == [("m", 1), ("served", 7)]


CONFUSIONS = {
    "interleaved": lambda client, server: (client.send(CREATE), server.send(created("other"))),
    "whose_error": lambda client, server: (client.send(CREATE), server.send(REFUSAL)),
    "unasked": lambda client, server: server.send(created(), stream_id="other"),
    "not_json": lambda client, server: server.raw(frame(TEXT, b"{")),
    "bad_frame": lambda client, server: client.raw(frame(0xB1, b"x", b"mask")),
    "too_many": lambda client, server: client.send(*[CREATE] * 64),
}


@pytest.mark.parametrize("confusion", CONFUSIONS)
def test_turns_that_cannot_be_told_apart_are_relayed_unrecorded(sidecar, connect, confusion):
    client, server = connect(sidecar)
    client.send(CREATE)
    server.send(created(), DELTA)
    CONFUSIONS[confusion](client, server)
    server.send(completed())
    sidecar.wait_for_phases()
    assert sidecar.records(0) == []


@pytest.mark.parametrize("where", [{"path": "/v1/realtime"}, {"extension": "x-unknown"}])
def test_other_sockets_are_not_read(sidecar, connect, where):
    client, server = connect(sidecar, **where)
    client.send(CREATE)
    server.send(created(), DELTA, completed())
    assert sidecar.records(0) == []


def test_turns_take_no_slot_but_put_one_in_doubt(start, engine, connect):
    sidecar = start("--engine-slots", "1")
    client, server = connect(sidecar)
    client.send(CREATE)
    beside = sidecar.request("POST", CHAT, ASK)
    call = engine.accept()
    client.send(CREATE)
    sidecar.wait_for_phases("waiting", "waiting", "waiting")
    call.respond(answer())
    beside.whole_response()
    assert sidecar.record()["queue_s"] is None
    server.send(created(), completed(), created(), completed())
    sidecar.request("POST", CHAT, ASK)
    sidecar.wait_for_phases("compute")
