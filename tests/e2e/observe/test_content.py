"""--capture-content, and the conversation of a trace."""

import json

import pytest
from harness.events import ASK, CHAT, DONE, STOP, Parent, answer, delta


def said(role, content):
    return {"role": role, "content": content}


@pytest.fixture
def sidecar(start):
    return start("--capture-content", "--max-content-size", "100")


def captured(sidecar):
    attributes = sidecar.tree(sidecar.record()).engine.attributes
    keys = ("gen_ai.input.messages", "gen_ai.output.messages")
    return *(json.loads(attributes[key]) for key in keys), attributes


def conversation(sidecar, trace_id):
    messages = sidecar.api(f"/api/traces/{trace_id}/messages")["messages"]
    return [f"{message['role']}:{message['content']}" for message in messages]


def test_text_reasoning_and_tool_calls_without_media(sidecar, play):
    parts = [{"type": "text", "text": "see ![](data:image/png;base64,QUJD) é"}]
    parts += [{"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}]
    parts += [{"type": "input_audio", "input_audio": {"data": "QUJD"}}]
    request = {"messages": [said("user", parts), said("tool", "42") | {"tool_call_id": "c0"}]}
    events = [delta(reasoning="hm"), delta(content="a"), delta(content="b")]
    events += [delta(tool_calls=[{"index": 0, "id": "c1", "function": {"name": "f"}}])]
    events += [delta(tool_calls=[{"index": 0, "function": {"arguments": a}}]) for a in "{}"]
    play(sidecar, CHAT, request, lambda call: call.stream(*events, STOP, DONE))

    inputs, outputs, attributes = captured(sidecar)
    assert "QUJD" not in json.dumps(attributes) and "tracecar.content.truncated" not in attributes
    assert [part["type"] for part in inputs[0]["parts"]] == ["text", "image_url", "input_audio"]
    assert inputs[1]["parts"] == [{"type": "tool_call_response", "id": "c0", "response": "42"}]
    assert outputs[0]["finish_reason"] == "stop"
    assert outputs[0]["parts"] == [
        {"type": "reasoning", "content": "hm"},
        {"type": "text", "content": "ab"},
        {"type": "tool_call", "id": "c1", "name": "f", "arguments": "{}"},
    ]


def test_cut_on_character_boundaries_keeping_the_newest(sidecar, play):
    request = {"messages": [said("user", f"{n:02}" + "€" * 99) for n in range(50)]}
    play(sidecar, CHAT, request, lambda call: call.respond(answer("a" + "😀" * 99)))
    inputs, outputs, attributes = captured(sidecar)
    assert inputs[-1]["parts"][0]["content"] == "49" + "€" * 32 and len(inputs) < 10
    assert outputs[0]["parts"][0]["content"] == "a" + "😀" * 24
    assert attributes["tracecar.content.truncated"] is True


def texts(*words):
    return [{"type": "text", "text": word} for word in words]


def results(count, text):
    return [{"type": "tool_result", "tool_use_id": "c", "content": text}] * count


LONG, NEWEST = "x" * 40_000, said("user", "newest")
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + LONG}}
CALL = {"id": "c", "function": {"name": "f", "arguments": LONG}}
HISTORIES = {
    "tool results": [said("user", results(4, LONG)), said("assistant", "a")] * 7 + [NEWEST],
    "tool calls": [said("assistant", None) | {"tool_calls": [CALL] * 20}] * 2 + [NEWEST],
    "in one message": [said("user", results(30, LONG) + texts("newest"))],
    "small parts": [said("user", texts(*"a" * 50_000, "newest"))],
    "small messages": [said("user", "")] * 50_000 + [NEWEST],
    "escapes": [said("user", "\x01" * 40_000)] * 10 + [NEWEST],
    "no message last": [said("user", results(9, LONG) + texts("newest")), {"type": "reasoning"}],
}


@pytest.mark.parametrize("shape", HISTORIES)
def test_newest_stays_whatever_the_history(start, play, shape):
    sidecar = start("--capture-content")
    play(sidecar, CHAT, {"messages": HISTORIES[shape]}, lambda call: call.respond(answer()))
    inputs, _, attributes = captured(sidecar)
    assert inputs[-1]["parts"][-1] == {"type": "text", "content": "newest"}
    assert attributes["tracecar.content.truncated"] is True
    assert len(attributes["gen_ai.input.messages"].replace("\\u0001", "1")) < 9 * 32 * 1024


@pytest.mark.parametrize(
    ("kind", "key"), [("function_call", "arguments"), ("custom_tool_call", "input")]
)
def test_responses_items_of_a_tool_are_messages(sidecar, play, kind, key):
    items = [{"type": kind, "call_id": "c", "name": "f", key: "a"}]
    items += [{"type": f"{kind}_output", "call_id": "c", "output": "r"}]
    reply = {"output": [{"type": "message", "content": [{"text": "t"}]}], "status": "completed"}
    play(sidecar, "/v1/responses", {"input": items}, lambda call: call.respond(reply))
    assert [message["parts"] for message in captured(sidecar)[0]] == [
        [{"type": "tool_call", "id": "c", "name": "f", "arguments": "a"}],
        [{"type": "tool_call_response", "id": "c", "response": "r"}],
    ]


def test_images_do_not_push_messages_out(start, play):
    sidecar = start("--capture-content")
    request = {"messages": [said("user", [IMAGE, *texts("q")])] * 20}
    play(sidecar, CHAT, request, lambda call: call.respond(answer()))
    inputs, _, attributes = captured(sidecar)
    assert len(inputs) == 20 and "tracecar.content.truncated" not in attributes


def previews(sidecar):
    attributes = sidecar.tree(sidecar.record()).server.attributes
    return attributes.get("input.value"), attributes.get("output.value")


THOUGHT = delta(reasoning="hm")
CALLED = delta(tool_calls=[{"index": 0, "function": {"name": "f", "arguments": "{}"}}])


@pytest.mark.parametrize(
    ("messages", "events", "expected"),
    [
        (
            [said("user", "old"), said("user", texts("note", 'a "q"')), said("tool", "42")],
            [THOUGHT, delta(content="r"), CALLED],
            ('a "q"', "r"),
        ),
        ([said("tool", "42")], [THOUGHT, CALLED], ("42", "f {}")),
        ([said("user", [IMAGE])], [THOUGHT], (None, "hm")),
        ([said("user", "€" * 999)], [], ("€" * 341, None)),
    ],
)
def test_root_span_has_a_line_of_input_and_output(start, play, messages, events, expected):
    sidecar = start("--capture-content")
    play(sidecar, CHAT, {"messages": messages}, lambda call: call.stream(*events, STOP, DONE))
    assert previews(sidecar) == expected


@pytest.mark.parametrize(("capture", "headers"), [(True, Parent().headers), (False, {})])
def test_only_a_captured_root_has_them(start, play, capture, headers):
    sidecar = start(f"--capture-content={capture}")
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()), headers)
    assert previews(sidecar) == (None, None)


def test_outputs_keep_their_positions_and_each_has_a_reason(sidecar, play):
    events = [delta(1, "stop", content="b"), delta(2, content="c")]
    play(sidecar, CHAT, ASK | {"n": 3}, lambda call: call.stream(*events))
    found = [(len(output["parts"]), output["finish_reason"]) for output in captured(sidecar)[1]]
    assert found == [(0, "error"), (1, "stop"), (1, "error")]


@pytest.mark.parametrize(
    ("route", "request_body", "reply"),
    [
        (
            "/v1/messages",
            {"system": "s", "messages": [said("user", [{"type": "text", "text": "q"}])]},
            {"content": [{"type": "text", "text": "r"}], "stop_reason": "end_turn"},
        ),
        (
            "/v1/responses",
            {"instructions": "s", "input": "q"},
            {"output": [{"type": "message", "content": [{"text": "r"}]}], "status": "completed"},
        ),
        (
            "/api/generate",
            {"system": "s", "prompt": "q", "stream": False},
            {"response": "r", "done": True},
        ),
    ],
)
def test_other_dialects(sidecar, play, route, request_body, reply):
    _, response = play(sidecar, route, request_body, lambda call: call.respond(reply))
    expected = ["system:s", "user:q", "assistant:r"]
    assert conversation(sidecar, response.header("x-trace-id")) == expected


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        pytest.param(
            [("S u1", "a1"), ("S u1 a1 u2", "a2"), ("S u1 a1 u2 a2 u1", "a1")],
            "S u1 a1 u2 a2 u1 a1",
            id="history resent",
        ),
        pytest.param([("u1", "a1"), ("u1 aEdited u2", "a2")], "u1 a1 u2 a2", id="reply edited"),
        pytest.param(
            [("S1 u1", "a1"), ("S2 u1 a1 u2", "a2")], "S1 u1 a1 S2 u2 a2", id="system changes"
        ),
        pytest.param([("u1", None), ("u1", "a1")], "u1 a1", id="retry"),
        pytest.param([("S u1", "a1"), ("S u2", "a2")], "S u1 a1 u2 a2", id="no history"),
        pytest.param([("u1", "a1"), ("u1", "a2")], "u1 a1 u1 a2", id="asked again"),
        pytest.param(
            [("S u1", "a1"), ("S u1 a1 u2", "a2"), ("S u2 a2 u3", "a3")],
            "S u1 a1 u2 a2 u3 a3",
            id="sliding window",
        ),
    ],
)
def test_conversation(sidecar, play, turns, expected):
    roles, parent = {"S": "system", "u": "user", "a": "assistant"}, Parent()
    for history, reply in turns:
        request = {"messages": [said(roles[word[0]], word) for word in history.split()]}
        result = (answer(reply), 200) if reply else ({}, 500)
        play(sidecar, CHAT, request, lambda call, r=result: call.respond(*r), parent.headers)
    assert conversation(sidecar, parent.trace_id) == [
        f"{roles[word[0]]}:{word}" for word in expected.split()
    ]


def test_engines_message_is_on_the_span_unless_it_refuses_credentials(sidecar, play):
    for status in (400, 401):
        play(sidecar, CHAT, ASK, lambda call, s=status: call.respond({"error": "too long"}, s))
    records = sidecar.records(2)
    assert [record["error"] for record in records] == ["HTTP 400", "HTTP 401"]
    messages = [sidecar.tree(record).engine.raw["status"]["message"] for record in records]
    assert messages == ["HTTP 400: too long", "HTTP 401"]


def test_messages_need_the_flag(start, play):
    sidecar = start()
    _, response = play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    refusal = sidecar.admin("GET", f"/api/traces/{response.header('x-trace-id')}/messages")
    assert refusal.status == 404 and "--capture-content" in refusal.json()["message"]


def test_each_tool_result_is_a_message(sidecar, play):
    parts = [{"type": "tool_result", "tool_use_id": n, "content": n.upper()} for n in "ab"]
    request = {"messages": [said("user", parts)]}
    _, response = play(sidecar, "/v1/messages", request, lambda call: call.respond())
    messages = sidecar.api(f"/api/traces/{response.header('x-trace-id')}/messages")["messages"]
    assert messages == [said("tool", n.upper()) | {"tool_call_id": n} for n in "ab"]


def test_conversation_that_lost_turns_says_so(start, play):
    sidecar, parent = start("--capture-content", "--max-trace-spans", "2"), Parent()
    for truncated in (False, True):
        play(sidecar, CHAT, ASK, lambda call: call.respond(answer()), parent.headers)
        assert sidecar.api(f"/api/traces/{parent.trace_id}/messages")["truncated"] is truncated
