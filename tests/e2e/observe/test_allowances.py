"""--max-observed-size: past it telemetry is left out, marked and counted, and traffic goes on."""

import json

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, USE, answer, delta
from harness.wire import as_bytes, wait_until

LONG = ASK_STREAM | {"messages": [{"role": "user", "content": "a" * 20_000}]}
HELD, LEFT_OUT = "tracecar_content_in_flight_bytes", "tracecar_content_left_out_total"
READING, UNREAD = "tracecar_reading_bytes", "tracecar_unread_messages_total"


@pytest.fixture
def sidecar(start):
    return start("--capture-content", "--max-observed-size", "64KiB")


def attributes_of(sidecar, response):
    record = sidecar.record(request_id=response.header("x-request-id"))
    assert record["outcome"] == "ok"
    return sidecar.tree(record).engine.attributes


def test_prompt_with_no_room_is_left_out_until_others_end(sidecar, engine, play):
    streams = [(sidecar.request("POST", CHAT, LONG), engine.accept()) for _ in range(3)]
    assert 40_000 < sidecar.metric(HELD) < 41_000 and sidecar.metric(LEFT_OUT) == 1
    for (client, call), fits in zip(streams, [True, True, False], strict=True):
        call.stream(TOK, STOP, DONE)
        response = client.whole_response()
        assert (json.loads(call.body), response.body) == (LONG, TOK + STOP + DONE)
        found = attributes_of(sidecar, response)
        assert ("gen_ai.input.messages" in found) == fits != ("tracecar.content.truncated" in found)
        told = sidecar.api(f"/api/traces/{response.header('x-trace-id')}/messages")
        assert told["messages"][-1]["content"] == "a" and told["truncated"] != fits
    assert sidecar.metric(HELD) == 0
    _, response = play(sidecar, CHAT, LONG, lambda call: call.stream(TOK, STOP, DONE))
    assert "gen_ai.input.messages" in attributes_of(sidecar, response)


def test_output_with_no_room_is_cut(sidecar, play):
    events = [delta(index, content="a" * 500) for _ in range(40) for index in range(4)]
    events += [delta(index, "stop") for index in range(4)] + [DONE]
    _, response = play(sidecar, CHAT, ASK_STREAM | {"n": 4}, lambda call: call.stream(*events))
    assert response.body == b"".join(events)
    found = attributes_of(sidecar, response)
    parts = [message["parts"][0] for message in json.loads(found["gen_ai.output.messages"])]
    cut = [part.get("truncated", False) for part in parts]
    assert cut == [len(part["content"]) < 20_000 for part in parts]
    assert found["tracecar.content.truncated"] and sidecar.metric(LEFT_OUT) == sum(cut) > 0
    assert sidecar.metric(HELD) == 0


def test_cancelled_request_gives_its_room_back(sidecar, engine):
    client = sidecar.request("POST", CHAT, LONG)
    engine.accept().start().send(TOK)
    client.response().read_exactly(len(TOK))
    client.close()
    sidecar.wait_for_metric(HELD, 0)


def test_reply_with_no_room_is_relayed_unread_but_a_small_one_is_read(sidecar, play):
    def ask(reply):
        _, response = play(sidecar, CHAT, ASK, lambda call: call.respond(reply))
        assert response.body == as_bytes(reply)
        return attributes_of(sidecar, response)

    unread = ask(answer("a" * 100_000))
    assert "gen_ai.usage.output_tokens" not in unread and unread["tracecar.content.truncated"]
    assert ask(answer())["gen_ai.usage.output_tokens"] == sidecar.metric(UNREAD) == 1
    sidecar.wait_for_metric(READING, 0)


def test_stream_with_an_unread_event_has_no_times_from_the_wire(sidecar, play):
    events = [delta(content="a" * 100_000), TOK, TOK, STOP, USE, DONE]
    _, response = play(sidecar, CHAT, ASK_STREAM, lambda call: call.stream(*events))
    assert response.body == b"".join(events)
    assert attributes_of(sidecar, response)["tracecar.content.truncated"]
    record = sidecar.record()
    assert [record[key] for key in ("ttft_s", "decode_s", "max_stall_s")] == [None] * 3
    assert record["input_length"] == 3


def test_unfinished_websocket_messages_share_the_limit(sidecar, engine):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Key": "k"}
    begun = b"\x81\xfe" + (30_000).to_bytes(2, "big") + bytes(4) + b" " * 20_000
    for _ in range(4):
        client = sidecar.request("GET", "/v1/responses", headers=upgrade)
        peer = engine.accept().peer
        peer.send(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
        assert client.response().status == 101
        client.send(begun)
        assert peer.read(len(begun)) == begun
    wait_until(lambda: sidecar.metric(UNREAD), "a message with no room")
    assert 0 < sidecar.metric(READING) <= 64 << 10
    engine.hang_up()
    sidecar.wait_for_metric(READING, 0)
