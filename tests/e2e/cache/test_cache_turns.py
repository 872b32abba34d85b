"""Which request a prompt continues, and which of their differences is the cause of a miss."""

import json

import pytest
from harness.events import DONE, STOP, answer, delta, event, usage
from harness.sidecar import run, summary_of
from interop.chats import evidence, verdict

pytestmark = pytest.mark.parametrize("start", ["true"], indirect=True, ids=[""])

NO_MISS = ("none", None)
CLAUDE_CODE = {"User-Agent": "claude-cli/2.1.0", "x-claude-code-session-id": "one"}


def tools_of(text, count):
    return [
        {"type": "function", "function": {"name": f"tool_{number}", "description": text(900)}}
        for number in range(count)
    ]


def continues(record, earlier):
    return record["previous_request_id"] == earlier["request_id"]


@pytest.mark.parametrize("system_bytes", [50, 3000])
def test_a_document_that_another_conversation_read_links_nothing(stage, text, system_bytes):
    document = text(6000)
    stage.chat(text(system_bytes)).say(document, 0)
    chat = stage.chat(text(system_bytes))
    first = chat.say("hello", 0)
    second = chat.say(document, "all")
    assert first["cache_miss_reason"] is None
    assert verdict(second) == (NO_MISS if system_bytes > 1000 else (None, None))
    third = chat.say("Go on.", "all")
    assert verdict(third) == NO_MISS and continues(third, second)


@pytest.mark.parametrize("cached", [None, 500])
def test_a_document_that_moves_to_the_newest_message_is_a_miss(stage, text, cached):
    document, chat = text(6000), stage.chat(text(2000))
    chat.say(f"{document} Who is it by?")
    for index, question in (1, "Who is it by?"), (3, "And when?"):
        chat.messages[index]["content"] = question
        record = chat.say(f"{document} And when?", cached)
        assert verdict(record) == ("message_changed", None) and continues(record, chat.records[-2])
        assert record["cache_miss_at"] == f"messages[{index}]"


def test_common_tools_do_not_make_two_agents_one(stage, text):
    tools, document = tools_of(text, 8), text(3000)
    stage.chat(text(2000), tools=tools).say(document, 0)
    assert stage.chat(text(2000), tools=tools).say(document, 0)["cache_miss_reason"] is None


@pytest.mark.parametrize("rules_bytes", [100, 4000])
def test_a_clock_costs_a_first_turn_only_what_comes_before_its_own_message(
    stage, text, rules_bytes
):
    rules, tools, reminder = text(rules_bytes), tools_of(text, 2), text(4000)
    chats = [stage.chat(f"It is 9:5{n}. {rules}", tools=tools) for n in range(3)]
    *_, earlier, last = (chat.say(text(1000) + reminder, 500) for chat in chats)
    assert continues(last, earlier)
    if rules_bytes < 1000:
        assert verdict(last) == ("message_changed", "expected")
    else:
        assert verdict(last) == ("system_changed", None)
        assert last["missed_tokens"] == pytest.approx(chats[2].tokens(1) - 500, rel=0.15)


def test_expected_misses_get_no_advice_and_no_rank(stage, text, tmp_path):
    system, tools, reminder = text(2000), tools_of(text, 6), text(4000)
    parent = stage.chat(system, CLAUDE_CODE, tools=tools)
    parent.say(text(500) + reminder, 0)
    document = text(5000)
    parent.say(document, "all", reply=text(100))
    preamble = parent.tokens(1)

    headers = CLAUDE_CODE | {"x-claude-code-agent-id": "a1"}
    subagent = stage.chat(text(2000), headers, tools=[*tools[:1], *tools[2:]])
    started = subagent.say(text(500), 250)
    reads_the_same = subagent.say(document, "all")
    assert verdict(reads_the_same) == NO_MISS and continues(reads_the_same, started)

    del parent.messages[1:]
    compacted = parent.say(text(800) + reminder, preamble)
    headers = CLAUDE_CODE | {"x-claude-code-session-id": "two"}
    new_task = stage.chat(system, headers, tools=tools).say(text(500) + reminder, preamble)

    for record, subject, words in (
        (started, "subagent", "a subagent started"),
        (compacted, "compaction", "the history was compacted"),
        (new_task, "new_task", "a new task started"),
    ):
        assert (record["cache_miss_detail"], evidence(record)) == ("expected", {"subject": subject})
        told = stage.told(record)
        assert told["text"].startswith(f"Expected cache miss: {words}, ") and not told["advice"]
    sidecar = stage.sidecar
    assert sidecar.metric("tracecar_cache_misses_total") == 0
    assert sidecar.metric("tracecar_cause_requests_total", cause="cache_miss") == 0
    assert sidecar.api("/api/report")["causes"] == []
    live = sidecar.api("/api/summary")
    sidecar.stop()
    for summary in live, summary_of(tmp_path / "log"):
        totals = [
            summary[key] for key in ("cache_misses", "cache_miss_ratio", "total_missed_tokens")
        ]
        assert totals == [{}, 0, 0]
    assert b"Cache miss" not in run("summary", tmp_path / "log").stdout


def test_a_summary_in_place_of_old_turns_is_expected_unless_it_is_in_every_turn(stage, text):
    chat = stage.chat(text(2000))
    for _ in range(5):
        chat.say(text(2000), reply=text(100))
    details = []
    for _ in range(2):
        chat.messages[1:-2] = [{"role": "user", "content": text(2500)}]
        details.append(verdict(chat.say(text(2000), chat.tokens(1), reply=text(100))))
    assert details == [("history_trimmed", "expected"), ("history_trimmed", None)]


@pytest.mark.parametrize("tools", [0, 12])
def test_a_difference_before_the_end_of_reuse_is_not_the_cause(stage, text, tools):
    rules, chat = text(6000), stage.chat("", tools=tools_of(text, tools))
    chat.messages.append({"role": "system", "content": f"Billing 1. {rules}"})
    for _ in range(4):
        chat.say(text(3000))
    chat.messages[0]["content"] = f"Billing 2. {rules}"
    assert verdict(chat.say(text(3000), "all")) == NO_MISS
    chat.messages[0]["content"] = f"Billing 3. {rules}"
    chat.messages[3]["content"] = f"Edited. {chat.messages[3]['content']}"
    record = chat.say("Go on.", chat.tokens(3))
    assert (*verdict(record), record["cache_miss_at"]) == ("message_changed", None, "messages[3]")
    assert record["missed_tokens"] == chat.records[-2]["input_length"] - chat.tokens(3)


def test_reuse_that_another_conversation_provided_rules_nothing_out(stage, text):
    rules = text(8000)
    chat = stage.chat(f"It is 9:59. {rules}")
    chat.say(text(3000), 0)
    stage.chat(f"It is 10:00. {rules}").say(text(500), 0)
    chat.messages[0]["content"] = f"It is 10:00. {rules}"
    assert verdict(chat.say("Go on.", chat.tokens(1))) == ("system_changed", None)


def test_a_new_task_that_is_dense_in_tokens_is_no_miss(stage, text):
    system = text(40_000)
    for cached in 0, 6000:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": text(6000)}]
        record = stage.ask({"messages": messages}, answer(usage=usage(9450, 1, cached)))
    assert verdict(record) == NO_MISS


def test_an_image_leaves_no_telling_where_reuse_ended(stage, text):
    image = {"type": "image_url", "image_url": {"url": "x" * 40_000}}
    chat = stage.chat()
    chat.say([image, {"type": "text", "text": "What is it?"}], reply=text(100))
    chat.say(text(4000))
    chat.messages[2]["content"] = f"Edited. {chat.messages[2]['content']}"
    assert verdict(chat.say("Go on.", chat.tokens(2))) == ("message_changed", None)


def call_of(**arguments):
    function = {"name": "write", "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": "c", "type": "function", "function": function}]}


@pytest.mark.parametrize("subject", ["tool_call", "reasoning", "text"])
def test_a_reply_that_comes_back_altered(stage, text, subject):
    content = text(8000)
    reply = {"content": "Writing.", "reasoning_content": text(400), **call_of(z="a", a=content)}
    chat = stage.chat(text(2000))
    chat.say("Write it.", reply=reply)
    chat.messages[-1] |= {
        "tool_call": call_of(a=content, z="a"),
        "reasoning": {"reasoning_content": None},
        "text": {"content": "I wrote it."},
    }[subject]
    record = chat.say("done", "prompt", role="tool")
    assert (*verdict(record), record["cache_miss_at"]) == ("reply_changed", None, "messages[2]")
    assert evidence(record) == {"subject": subject}
    computed = record["input_length"] - record["cached_tokens"]
    assert record["missed_tokens"] == pytest.approx(computed, rel=0.1)
    assert "just as it came" in stage.told(record)["advice"]


def test_a_reply_that_the_client_trims(stage, text):
    chat = stage.chat(text(2000))
    chat.say("Write.", reply=f"\n\n{text(4000)}")
    chat.messages[-1]["content"] = chat.messages[-1]["content"].strip()
    assert verdict(chat.say("Go on.", "prompt")) == ("reply_changed", None)


def test_dropped_reasoning_before_a_short_answer_costs_nothing(stage, text):
    chat = stage.chat(text(2000))
    chat.say("Think.", reply={"content": "Yes.", "reasoning_content": text(8000)})
    del chat.messages[-1]["reasoning_content"]
    assert verdict(chat.say(text(3000), "prompt")) == NO_MISS


def test_of_several_replies_to_one_prompt_the_one_that_came_back_counts(stage, text):
    system = text(2000)
    chats = [stage.chat(system) for _ in range(8)]
    for chat in chats:
        chat.say("Write a story.", reply=text(2000))
    record = chats[0].say("Go on.")
    assert verdict(record) == NO_MISS and continues(record, chats[0].records[0])


def stream_of(api, thought, arguments):
    """The path, the events, the key of the messages, and the items that send the reply back."""
    pieces = [json.dumps(arguments)[at : at + 7] for at in range(0, len(json.dumps(arguments)), 7)]
    if api == "chat":
        events = [delta(reasoning_content=thought)]
        events += [delta(tool_calls=[{"index": 0, "function": {"arguments": x}}]) for x in pieces]
        events += [STOP, event({"choices": [], "usage": usage(500, 600)}), DONE]
        back = [{"role": "assistant", "reasoning_content": thought, **call_of(**arguments)}]
        return "/v1/chat/completions", events, "messages", back
    if api == "messages":
        deltas = [{"thinking": thought}, *({"partial_json": x} for x in pieces)]
        events = [{"type": "content_block_delta", "index": 0, "delta": x} for x in deltas]
        events += [{"type": "message_delta", "delta": {"stop_reason": "tool_use"}}]
        blocks = [{"type": "thinking", "thinking": thought}]
        blocks += [{"type": "tool_use", "id": "c", "name": "write", "input": arguments}]
        back = [{"role": "assistant", "content": blocks}]
        return "/v1/messages", [*map(event, [*events, {"type": "message_stop"}])], "messages", back
    events = [{"type": "response.reasoning_text.delta", "delta": thought}]
    events += [{"type": "response.function_call_arguments.delta", "delta": x} for x in pieces]
    events += [{"type": "response.completed", "response": {"status": "completed"}}]
    back = [{"type": "reasoning", "content": [{"type": "reasoning_text", "text": thought}]}]
    back += [{"type": "function_call", "name": "write", "arguments": json.dumps(arguments)}]
    return "/v1/responses", [*map(event, events)], "input", back


@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_streamed_reply_is_known_again_in_each_api(stage, text, api, is_sorted):
    thought, arguments = text(200), {"path": "a", "content": text(2000).encode().hex()}
    path, events, key, _ = stream_of(api, thought, arguments)
    *_, back = stream_of(api, thought, dict(sorted(arguments.items())) if is_sorted else arguments)
    messages = [{"role": "user", "content": text(2000)}]
    for sent in messages, [*messages, *back, {"role": "user", "content": "Go on."}]:
        body = {key: sent, "stream": True}
        stage.play(stage.sidecar, path, body, lambda call: call.start().send(*events).end())
    last = stage.sidecar.records(2)[-1]
    assert verdict(last) == (("reply_changed", None) if is_sorted else NO_MISS)


@pytest.mark.parametrize(
    ("key", "without_count"),
    [("reasoning_effort", None), ("reasoning", None), ("cache_salt", "setting_changed")],
)
def test_a_setting_that_changed_is_named(stage, text, key, without_count):
    chat = stage.chat(text(4000))
    chat.say("Hello.", 0, **{key: "low"})
    record = chat.say("Go on.", 0, **{key: "high"})
    assert (*verdict(record), record["cache_miss_at"]) == ("setting_changed", None, key)
    assert record["missed_tokens"] == chat.records[0]["input_length"]
    assert stage.told(record)["text"].startswith(f"Cache miss: the setting {key} changed, since")
    assert verdict(chat.say("Go on.", "all")) == NO_MISS
    assert chat.say("Go on.", **{key: "low"})["cache_miss_reason"] == without_count
    fresh = stage.chat(chat.messages[0]["content"]).say("Another task.", 0, **{key: "other"})
    assert verdict(fresh) == ("setting_changed", "expected")


@pytest.mark.parametrize("are_tools_first", [False, True])
def test_a_clock_in_a_short_system_prompt_costs_the_tools_that_follow_it(
    stage, text, are_tools_first
):
    rules, tools = text(300), tools_of(text, 12)
    earlier, chat = (stage.chat(f"It is 9:5{n}. {rules}", tools=tools) for n in range(2))
    earlier.say("Hello.", 0)
    for minute in range(2):
        record = chat.say("What is on?", chat.tokens(0) if are_tools_first else 3)
        assert verdict(record) == (NO_MISS if are_tools_first else ("system_changed", None))
        assert record["missed_tokens"] == pytest.approx(
            0 if are_tools_first else chat.tokens(1), rel=0.1
        )
        chat.messages[0]["content"] = f"It is 10:0{minute}. {rules}"


@pytest.mark.parametrize("examples", [0, 2])
def test_callers_with_their_own_salts_are_not_one_conversation(stage, text, examples):
    system = text(4000)
    shown = [{"role": role, "content": text(300)} for role in ("user", "assistant") * examples]
    for salt in "ab":
        chat = stage.chat(system, cache_salt=salt)
        chat.messages += shown
        record = chat.say(text(300) if examples else "Hello.", 0)
    assert verdict(record) == ("setting_changed", "expected") and not stage.told(record)["advice"]


def test_a_stock_reply_before_one_document_links_nothing(stage, text):
    document = text(6000)
    for _ in range(2):
        chat = stage.chat(text(100))
        chat.say(text(50), 0, reply="Please paste the text, and I will have a look at it.")
        assert chat.say(document, "all")["cache_miss_reason"] is None
