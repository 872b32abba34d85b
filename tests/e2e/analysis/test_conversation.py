"""/api/traces/ID/messages: each message once, with what the client changed and what was cut."""

import json
import random

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, Parent, answer, delta, event
from harness.sidecar import View

ROLES = {"S": "system", "u": "user", "a": "assistant", "t": "tool"}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def called(call_id, name="look", arguments="{}"):
    call = {"id": call_id, "function": {"name": name, "arguments": arguments}}
    return said("assistant", None, tool_calls=[call])


def chose(*choices):
    return {
        "choices": [
            {"index": i, "message": m, "finish_reason": r} for i, (m, r) in enumerate(choices)
        ]
    }


class Talk:
    """One trace."""

    def __init__(self, sidecar, play):
        self.sidecar, self.play, self.parent, self.count = sidecar, play, Parent(), 0

    def send(self, body, script, route=CHAT):
        headers = self.parent.headers | {"X-Request-Id": f"r{self.count}"}
        self.count += 1
        self.play(self.sidecar, route, body, script, headers)

    def turn(self, messages, reply):
        self.send({"messages": messages}, lambda call: call.respond(chose((reply, "stop"))))

    def read(self):
        return self.sidecar.api(f"/api/traces/{self.parent.trace_id}/messages")

    def messages(self):
        return self.read()["messages"]


@pytest.fixture
def talk(start, play):
    return Talk(start("--capture-content"), play)


def spelled(message):
    edits = "".join(f">{edit['content']}" for edit in message.get("edits", []))
    return message["content"] + edits + (f"({message['change']})" if "change" in message else "")


SHAPES = {
    "retrieved context goes": (
        "u1+doc a1 | u1 a1 u2+doc a2 | u1 a1 u2 a2 u3+doc a3",
        "u1+doc>u1 a1 u2+doc>u2 a2 u3+doc a3",
    ),
    "it is retrieved anew": (
        "u1x a1 | u1y a1 u2 a2 | u1z a1 u2 a2 u3 a3",
        "u1x>u1y>u1z a1 u2 a2 u3 a3",
    ),
    "nothing stays equal": (
        "u1-question+doc a1+thought | u1-question a1 u2 a2",
        "u1-question+doc>u1-question a1+thought>a1 u2 a2",
    ),
    "the reply is edited": (
        "u1 a1 | u1 aShort u2 a2 | u1 aShort u2 a2 u3 a3",
        "u1 a1>aShort u2 a2 u3 a3",
    ),
    "a summary replaces the start": (
        "u1 a1 u2 a2 u3 a3 | uSummary u3 a3 u4 a4",
        "u1 a1 u2 a2 u3 a3 uSummary(inserted) u4 a4",
    ),
    "a note is put in": (
        "u1 a1 u2 a2 | u1 a1 Snote u2 a2 u3 a3",
        "u1 a1 u2 a2 Snote(inserted) u3 a3",
    ),
    "the system prompt changes": ("S1 u1 a1 | S2 u1 a1 u2 a2", "S1 u1 a1 S2(replaced) u2 a2"),
    "it changes back": (
        "S1 u1 a1 | S2 u1 a1 u2 a2 | S1 u1 a1 u2 a2 u3 a3 | S2 u1 a1 u2 a2 u3 a3 u4 a4",
        "S1 u1 a1 S2(replaced) u2 a2 S1(replaced) u3 a3 S2(replaced) u4 a4",
    ),
    "two prompts take turns": (
        "S1 u1 a1 | S2 u2 a2 | S1 u3 a3 | S1 u4 a4",
        "S1 u1 a1 S2 u2 a2 S1(resumed) u3 a3 u4 a4",
    ),
    "a branch": (
        "u1 a1 | u1 a1 u2 a2 | u1 a1 u3 a3 | u1 a1 u2 a2 u4 a4",
        "u1 a1 u2 a2 u3 a3 u4 a4",
    ),
    "a true loop": ("u1 aOk | u1 aOk uGo aOk | u1 aOk uGo aOk uGo aOk", "u1 aOk uGo aOk uGo aOk"),
    "asked again": ("u1 a1 | u1 a2", "u1 a1 u1(repeated) a2"),
    "asked again later, with the same answer": (
        "u1 a1 | u1 a1 u2 a2 | u1 a1",
        "u1 a1 u2 a2 u1(repeated) a1",
    ),
    "a later answer equals an example": ("uEx aYes u1 a1 | u2 aYes", "uEx aYes u1 a1 u2 aYes"),
    "two agents": (
        "S1 u1 a1 | S2 u2 a2 | S1 u1 a1 uGo a3 | S2 u2 a2 uGo a4 | S1 u1 a1 uGo a3 uGo a5",
        "S1 u1 a1 S2 u2 a2 S1(resumed) uGo a3 S2(resumed) uGo a4 S1(resumed) uGo a5",
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_message_comes_once_with_its_edits(talk, shape):
    turns, expected = SHAPES[shape]
    for turn in turns.split("|"):
        *history, reply = [said(ROLES[word[0]], word) for word in turn.split()]
        talk.turn(history, reply)
    assert [spelled(message) for message in talk.messages()] == expected.split()


def test_elided_results_do_not_repeat_the_calls(talk):
    history = [said("user", "task")]
    for number in range(4):
        talk.turn(history, called(f"c{number}", f"tool{number}", '{"a": 1}'))
        history = [m | {"content": "[elided]"} if m["role"] == "tool" else m for m in history]
        history.append(called(f"c{number}", f"tool{number}", '{"a":1}'))
        history.append(said("tool", f"result {number}", tool_call_id=f"c{number}"))
    talk.turn(history, said("assistant", "done"))
    conversation = talk.read()
    messages = conversation["messages"]
    assert [m["role"] for m in messages] == ["user", *["assistant", "tool"] * 4, "assistant"]
    assert [(m["name"], spelled(m)) for m in messages[2::2]] == [
        *[(f"tool{n}", f"result {n}>[elided]") for n in range(3)],
        ("tool3", "result 3"),
    ]
    assert [e["request_id"] for m in messages for e in m.get("edits", [])] == ["r2", "r3", "r4"]
    assert [turn["first_message"] for turn in conversation["turns"]] == [0, 2, 4, 6, 8]
    assert conversation["turns"][4]["span_id"] == talk.sidecar.record(request_id="r4")["span_id"]


@pytest.mark.parametrize("seed", range(4))
def test_no_edit_or_trim_repeats_or_loses_a_message(talk, seed):
    rng, histories, expected = random.Random(seed), [[], [], []], []
    for number in range(40):
        history = rng.choice(histories)
        for message in history[:-1]:
            if rng.random() < 0.15:
                message["content"] = f"edit {rng.random()}"
        if rng.random() < 0.2:
            del history[: 2 * rng.randrange(len(history) // 2 or 1)]
        history.append(said("user", f"u{number}"))
        talk.turn(history, said("assistant", f"a{number}"))
        history.append(said("assistant", f"a{number}"))
        expected += [f"u{number}", f"a{number}"]
    assert [m["content"] for m in talk.messages()] == expected


def texts(*words):
    return [{"type": "text", "text": word} for word in words]


def test_images_are_marked_and_texts_apart(talk):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
    result = said("tool", [*texts("one", "two"), {"type": "image"}], tool_call_id="c")
    talk.turn(
        [said("user", [image]), said("user", texts("a", "b")), result], said("assistant", "r")
    )
    picture, two, result, reply = talk.messages()
    assert picture["parts"] == [{"type": "image_url", "omitted": True}]
    assert (two["content"], [part["content"] for part in two["parts"]]) == ("a\nb", ["a", "b"])
    assert result["content"] == "one\ntwo\n[image]"
    assert reply == said("assistant", "r")


def named(kind, **members):
    return event({"type": kind, **members})


def blocks(call):
    events = []
    for index, word in enumerate("ab"):
        events.append(named("content_block_start", index=index, content_block=texts("")[0]))
        events += [named("content_block_delta", index=index, delta={"text": word})] * 2
    call.stream(*events, named("message_delta", delta={"stop_reason": "end_turn"}))


def response_parts(call):
    events = []
    for word in "ab":
        events.append(named("response.content_part.added"))
        events += [named("response.output_text.delta", delta=word)] * 2
    call.stream(*events, named("response.completed", response={"status": "completed"}))


WHOLE = {"content": texts("aa", "bb")}


@pytest.mark.parametrize(
    ("route", "script"),
    [
        ("/v1/messages", lambda call: call.respond(WHOLE | {"stop_reason": "end_turn"})),
        ("/v1/messages", blocks),
        ("/v1/responses", lambda call: call.respond({"output": [WHOLE], "status": "completed"})),
        ("/v1/responses", response_parts),
    ],
)
def test_a_reply_keeps_its_texts_apart(talk, route, script):
    talk.send(ASK, script, route)
    assert [part["content"] for part in talk.messages()[-1]["parts"]] == ["aa", "bb"]


USES = {"type": "tool_use", "id": "c", "name": "look", "input": {"at": "sea"}}
CALLS = {"type": "function_call", "call_id": "c", "name": "look", "arguments": '{"at": "sea"}'}
BLOCKS_AROUND = [*texts("before"), USES, *texts("after")]
ITEMS_AROUND = [{"content": texts("before")}, CALLS, {"content": texts("after")}]


def blocks_around(call):
    starts = [
        named("content_block_start", index=index, content_block=block)
        for index, block in enumerate(BLOCKS_AROUND)
    ]
    call.stream(*starts, named("message_delta", delta={"stop_reason": "tool_use"}))


def items_around(call):
    events = []
    for item in ITEMS_AROUND:
        events.append(named("response.output_item.added", item=item))
        for part in item.get("content", []):
            events.append(named("response.output_text.delta", delta=part["text"]))
    done = {"status": "completed", "output": ITEMS_AROUND}
    call.stream(*events, named("response.completed", response=done))


@pytest.mark.parametrize(
    ("route", "script"),
    [
        (
            "/v1/messages",
            lambda c: c.respond({"content": BLOCKS_AROUND, "stop_reason": "tool_use"}),
        ),
        ("/v1/messages", blocks_around),
        ("/v1/responses", lambda c: c.respond({"output": ITEMS_AROUND, "status": "completed"})),
        ("/v1/responses", items_around),
    ],
)
def test_a_text_after_a_tool_call_stays_after_it(talk, route, script):
    talk.send(ASK, script, route)
    history = [*ASK["messages"], said("assistant", BLOCKS_AROUND), said("user", "more")]
    talk.turn(history, said("assistant", "end"))
    _, reply, _, _ = talk.messages()
    assert [part.get("content", part["type"]) for part in reply["parts"]] == [
        "before",
        "tool_call",
        "after",
    ]
    assert "edits" not in reply


VALUE = {"city": "東京 😀", "html": "<p>a/b</p>", "quote": '"\\u0041"', "n": 2.0}
# As Go writes it: sorted, with markup escaped and a whole number bare.
FROM_GO = json.dumps(VALUE | {"n": 2}, ensure_ascii=False, sort_keys=True, separators=",:")
FROM_GO = FROM_GO.replace("<", r"\u003c").replace(">", r"\u003e")


def with_raw(reply):
    return json.dumps(reply).replace('"RAW"', FROM_GO).encode()


ROUND_TRIPS = {
    "/v1/messages": (
        with_raw({"content": [USES | {"input": "RAW"}], "stop_reason": "tool_use"}),
        lambda value: said("assistant", [USES | {"input": value}]),
    ),
    "/api/chat": (
        with_raw({"message": called("c", arguments="RAW"), "done": True}),
        lambda value: called("c", arguments=value),
    ),
    CHAT: (
        chose((called("c", arguments=FROM_GO), "tool_calls")),
        lambda value: called("c", arguments=json.dumps(value)),
    ),
}


def send_call_back(talk, route, value):
    reply, resent = ROUND_TRIPS[route]
    history = [*ASK["messages"], resent(value), said("tool", "wet", tool_call_id="c")]
    for messages in ASK["messages"], history:
        talk.send({"messages": messages, "stream": False}, lambda call: call.respond(reply), route)
    _, call, _, _ = talk.messages()
    return call


def arguments_of(message):
    return message["tool_calls"][0]["function"]["arguments"]


@pytest.mark.parametrize("route", ROUND_TRIPS)
def test_arguments_in_another_spelling_are_text_and_no_edit(talk, route):
    call = send_call_back(talk, route, VALUE)
    assert "edits" not in call
    assert json.loads(arguments_of(call)) == VALUE
    assert "東京 😀" in arguments_of(call) and "<p>" in arguments_of(call)


@pytest.mark.parametrize("route", ROUND_TRIPS)
def test_arguments_of_another_value_are_an_edit(talk, route):
    [edit] = send_call_back(talk, route, VALUE | {"city": "京都"})["edits"]
    assert "京都" in arguments_of(edit)


@pytest.mark.parametrize("size", [100, 101, 103, 105])
def test_arguments_that_were_cut_are_text_and_no_edit(start, play, size):
    talk = Talk(start("--capture-content", "--max-content-size", str(size)), play)
    value = {"city": "東京" * 50}
    talk.turn(ASK["messages"], called("c", arguments=json.dumps(value)))
    resent = called("c", arguments=json.dumps(value, ensure_ascii=False))
    talk.turn([*ASK["messages"], resent, said("user", "more")], said("assistant", "end"))
    _, call, _, _ = talk.messages()
    assert call["truncated"] and "edits" not in call
    assert '{"city": "東京東京' in arguments_of(call) and "\\" not in arguments_of(call)


def test_a_turn_says_whether_it_had_instructions(talk):
    talk.turn([said("system", "S"), said("user", "u1")], said("assistant", "a1"))
    talk.turn([said("user", "u2")], said("assistant", "a2"))
    assert [turn["has_instructions"] for turn in talk.read()["turns"]] == [True, False]


def test_every_choice_is_shown_and_continuing_another_is_no_edit(talk):
    first, second = said("assistant", "first"), said("assistant", "second")
    talk.send(ASK | {"n": 2}, lambda call: call.respond(chose((first, "stop"), (second, "length"))))
    talk.turn([*ASK["messages"], second, said("user", "more")], said("assistant", "end"))
    _, reply, _, _ = talk.messages()
    assert reply == first | {"other_choices": [second | {"cut_off": "length"}]}


def test_a_broken_reply_is_marked_and_stays_only_if_it_is_last_or_resent(talk):
    talk.send(ASK_STREAM, lambda call: call.stream(delta(content="dropped")))
    talk.send(ASK_STREAM, lambda call: call.stream(delta(content="half")))
    half = said("assistant", "half", cut_off="error")
    assert talk.messages() == [*ASK["messages"], half]
    history = [*ASK["messages"], said("assistant", "half"), said("user", "go on")]
    talk.turn(history, said("assistant", "rest"))
    assert talk.messages() == [history[0], half, history[2], said("assistant", "rest")]


def test_the_text_that_met_the_size_limit_says_so(start, play):
    talk = Talk(start("--capture-content", "--max-content-size", "100"), play)
    history = [said("user", "x" * 101), said("tool", "y" * 101), said("user", "z" * 100)]
    talk.send({"messages": history}, lambda call: call.respond(answer("r" * 101)))
    assert [m.get("truncated") for m in talk.messages()] == [True, True, None, True]


def test_a_conversation_too_large_to_hold_keeps_its_first_turns_and_says_so(talk):
    for turn in range(70):
        talk.turn([said("user", f"{turn}.{n}") for n in range(2000)], said("assistant", "r"))
    found = talk.read()
    assert found["truncated"] and 30 < len(found["turns"]) < 70
    assert [turn["request_id"] for turn in found["turns"][:2]] == ["r0", "r1"]
    assert len(found["messages"]) == 2001 * len(found["turns"])


def test_results_with_no_ids_are_named_by_their_order(talk):
    calls = [{"function": {"name": name, "arguments": {}}} for name in ("first", "second")]
    history = [said("assistant", "", tool_calls=calls), said("tool", "1"), said("tool", "2")]
    talk.turn(history, said("assistant", "r"))
    assert [message.get("name") for message in talk.messages()] == [None, "first", "second", None]


def send_turn(talk, number):
    """Turn 0 is u0 a0, turn 1 is u0 a0 u1 a1, and so on."""
    *history, reply = [said(ROLES[word[0]], word) for word in words_of_turns(number + 1)]
    talk.turn(history, reply)


def words_of_turns(count):
    return [f"{role}{number}" for number in range(count) for role in "ua"]


def send_sliding_turn(talk, number):
    """Only the last exchange is sent back, so that nothing but the clock gives the order."""
    *history, reply = [said(ROLES[word[0]], word) for word in words_of_turns(number + 1)[-4:]]
    talk.turn(history, reply)


def assert_in_order(talk, count):
    conversation = talk.read()
    assert [spelled(message) for message in conversation["messages"]] == words_of_turns(count)
    assert [turn["request_id"] for turn in conversation["turns"]] == [f"r{n}" for n in range(count)]


@pytest.mark.parametrize("send", [send_turn, send_sliding_turn])
def test_turns_on_two_replicas_are_in_order(start, play, tmp_path, send):
    replicas = {name: start("--capture-content", "--data-dir", tmp_path / name) for name in "AB"}
    talk = Talk(None, play)
    for number, name in enumerate("ABABBA"):
        talk.sidecar = replicas[name]
        send(talk, number)
    for replica in replicas.values():
        replica.stop()
    for names in "AB", "BA":
        with View(*(tmp_path / name for name in names)) as talk.sidecar:
            assert_in_order(talk, 6)


@pytest.mark.parametrize("send", [send_turn, send_sliding_turn])
def test_turns_across_restarts_are_in_order(start, play, tmp_path, send):
    talk = Talk(None, play)
    for first in 0, 2, 4:
        talk.sidecar = start("--capture-content", "--data-dir", tmp_path)
        send(talk, first)
        send(talk, first + 1)
        assert_in_order(talk, first + 2)
        talk.sidecar.stop()
    with View(tmp_path) as talk.sidecar:
        assert_in_order(talk, 6)


@pytest.mark.parametrize("seed", range(3))
def test_a_turn_follows_the_one_that_it_continues_whatever_the_clocks_say(talk, seed):
    """Sending them out of order gives them the times that replicas with wrong clocks would."""
    for number in random.Random(seed).sample(range(8), 8):
        talk.count = number
        send_turn(talk, number)
    assert_in_order(talk, 8)
