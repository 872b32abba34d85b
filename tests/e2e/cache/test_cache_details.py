"""Why an unchanged prompt was not reused. Engines are scripted here, and real in `make interop`."""

import json
import time

import pytest
from harness.sidecar import run, summary_of, unwrapped
from interop.chats import evictors, evidence, verdict

pytestmark = pytest.mark.parametrize("start", ["true"], indirect=True, ids=[""])

EVICTED = ("not_reused", "evicted")


def may_be(record):
    """Its detail, or those that are possible. A slow machine leaves time for unseen events."""
    assert record["cache_miss_reason"] == "not_reused"
    return set(evidence(record).get("possible", [record["cache_miss_detail"]]))


def test_a_title_call_takes_the_only_slot(stage, text, tmp_path):
    stage.be_llama_cpp(slots=1)
    chat = stage.chat(text(1000))
    first = chat.say(text(6000), 3)
    title = stage.chat("Write a title.").say(json.dumps(chat.messages), 3)
    last = chat.say("Go on.", 3)
    assert title["cache_miss_reason"] is None
    assert (*verdict(last), last["previous_request_id"]) == (*EVICTED, first["request_id"])
    ids = {key: title[key] for key in ("request_id", "trace_id", "span_id")}
    assert evidence(last) == {"requests_between": 1, "needed_slots": 2, "evicted_by": [ids]}
    assert stage.told(last)["text"].split("\n")[:2] == [
        f"Cache miss: other requests evicted the prompt, since request {first['request_id'][:8]}.",
        f"It was pushed out by request {title['request_id'][:8]}; 2 slots would have kept it.",
    ]
    assert stage.sidecar.tree(last).engine.attributes["tracecar.cache.miss_detail"] == "evicted"

    live = stage.sidecar.api("/api/summary")["cache_misses"]
    stage.sidecar.stop()
    assert live == summary_of(tmp_path / "log")["cache_misses"]
    assert live["not_reused"]["detail"] == "evicted"
    explained = json.loads(run("explain", "--json", last["request_id"], tmp_path / "log").stdout)
    (finding,) = (x for x in explained["findings"] if x["kind"] == "cache_miss")
    assert [x["request_id"] for x in finding["culprits"]] == [title["request_id"]]


def test_each_conversation_in_between_needs_one_slot(stage, text):
    stage.be_llama_cpp(slots=2)
    mine, large, small = (stage.chat(text(size)) for size in (4000, 3000, 2000))
    mine.say("Hello.", 3)
    for chat in small, large, large:
        chat.say("Hello.", "all" if chat.records else 3)
    last = mine.say("Go on.", 3)
    assert verdict(last) == EVICTED
    assert evictors(last) == [chat.records[-1]["request_id"] for chat in (large, small)]
    assert (evidence(last)["requests_between"], evidence(last)["needed_slots"]) == (3, 3)
    assert " and 1 more; 3 slots" in stage.told(last)["text"]


def test_a_conversation_with_the_same_start_takes_the_slot_though_others_are_free(stage, text):
    stage.be_llama_cpp(slots=4)
    system = text(12000)
    mine, other = stage.chat(system), stage.chat(system)
    mine.say(text(2000), 0)
    other.say(text(2000), other.tokens(1))
    last = mine.say("Go on.", mine.tokens(1))
    assert (*verdict(last), evidence(last)["subject"]) == (*EVICTED, "shared_start")
    assert evidence(last).keys().isdisjoint({"needed_slots", "needed_kv_tokens"})


def test_a_pool_evicts_only_once_it_is_full(stage, text):
    stage.be_vllm(kv_tokens=4096)
    system = text(2000)
    mine, others = stage.chat(system), [stage.chat(system) for _ in range(3)]
    mine.say(text(4000), 0)
    others[0].say(text(1000), 480)
    assert may_be(mine.say("Go on.", 480)) - {"evicted"} == {"rewritten", "no_checkpoint"}
    for chat in others:
        chat.say(text(4000), 480)
    last = mine.say("Go on.", 480)
    assert verdict(last) == EVICTED and len(evictors(last)) == 3
    held = mine.tokens() + sum(chat.tokens() - chat.tokens(1) for chat in others)
    assert held <= evidence(last)["needed_kv_tokens"] <= held * 1.1
    assert "tokens would have kept it" in stage.told(last)["text"]


@pytest.mark.parametrize(("size", "expected"), [(8000, "none"), (12000, "not_reused")])
def test_a_prompt_shorter_than_a_stated_block_is_no_miss(stage, text, size, expected):
    stage.be_vllm(block_tokens=2560)
    chat = stage.chat(text(size))
    chat.say("Hello.", 0)
    last = chat.say("Go on.", 0)
    assert (last["cache_miss_reason"], last["missed_tokens"] > 0) == (expected, size > 8000)
    chat.messages[0]["content"] = f"It is 10:00. {chat.messages[0]['content']}"
    assert (chat.say("Go on.", 0)["cache_miss_reason"] == "none") == (size == 8000)


@pytest.mark.parametrize("cached", [0, None])
def test_caching_that_is_off(stage, text, cached):
    stage.be_vllm(caches=False)
    chat = stage.chat(text(4000))
    chat.say("Hello.", cached)
    last = chat.say("Go on.", cached)
    assert verdict(last) == ("not_reused", "caching_off")
    assert stage.told(last)["advice"] == "Turn the engine's prefix caching on."


def test_a_restart_outranks_a_setting_and_has_no_cure(stage, text):
    stage.be_llama_cpp(slots=1)
    chat = stage.chat(text(4000))
    chat.say("Hello.", 3)
    time.sleep(1.1)  # a pause in which it could have restarted
    stage.be_llama_cpp(slots=2)
    last = chat.say("Go on.", 3, tool_choice="none")
    assert verdict(last) == ("not_reused", "engine_restarted")
    assert stage.told(last)["advice"] is None
    assert verdict(chat.say("Go on.", "all", tool_choice="none")) == ("none", None)


@pytest.mark.parametrize("has_count", [False, True])
def test_a_prompt_that_ollama_cuts_anew(stage, text, has_count):
    stage.be_ollama(context_tokens=512)
    messages = [{"role": "user", "content": text(8000)}]
    for _ in range(2):
        reply = {"done": True, "load_duration": 1000, "prompt_eval_count": 512}
        reply |= {"prompt_eval_cached_count": 4} if has_count else {}
        last = stage.ask({"messages": messages, "stream": False}, reply, path="/api/chat")
        messages += [{"role": "assistant", "content": "a"}, {"role": "user", "content": text(800)}]
    assert verdict(last) == ("not_reused", "truncated")
    assert last["missed_tokens"] == (508 if has_count else None)


def test_with_no_count_the_prefills_time_shows_that_ollama_lost_the_slot(stage, text):
    stage.be_ollama(context_tokens=8192)

    def ask(messages, computed_tokens):
        reply = {"done": True, "load_duration": 1000, "eval_count": 1, "eval_duration": 1000}
        reply |= {"prompt_eval_count": 1000, "prompt_eval_duration": 100 * computed_tokens}
        return stage.ask({"messages": messages, "stream": False}, reply, path="/api/chat")

    messages = [{"role": "user", "content": text(4000)}]
    ask(messages, 1000)
    for computed_tokens, expected in (10, ("none", None)), (1000, EVICTED):
        title = ask([{"role": "user", "content": "Write a title."}], 10)
        messages += [{"role": "assistant", "content": "a"}, {"role": "user", "content": "Go on."}]
        last = ask(messages, computed_tokens)
        assert (verdict(last), last["missed_tokens"]) == (expected, None)
    assert evictors(last) == [title["request_id"]]


def test_a_model_that_was_loaded_again(stage, text):
    stage.be_ollama(context_tokens=8192)
    chat = stage.chat(text(4000))
    chat.say("Hello.")
    assert verdict(chat.say("Go on.")) == ("none", None)
    stage.engine.answers["/api/ps"]["models"][0]["context_length"] = 4096
    reply = {"done": True, "load_duration": 10**9, "prompt_eval_count": chat.tokens()}
    messages = [*chat.messages, {"role": "user", "content": "Go on."}]
    body = {"messages": messages, "stream": False, "options": {"num_ctx": 4096}}
    assert verdict(stage.ask(body, reply, path="/api/chat")) == ("not_reused", "model_reloaded")


def test_a_template_that_drops_reasoning_at_the_next_user_message(stage, text):
    stage.be_llama_cpp(slots=1)
    chat = stage.chat(text(4000))
    chat.say("Look it up.", 3, reply={"content": "Looking.", "reasoning_content": text(400)})
    chat.say(text(6000), "all", role="tool")
    last = chat.say("And now?", chat.tokens(2))
    assert (*verdict(last), last["cache_miss_at"]) == ("not_reused", "rewritten", "messages[2]")
    assert "dropped earlier reasoning at messages[2]" in stage.told(last)["text"]


def test_a_reply_that_came_back_whole_and_was_not_reused(stage, text):
    stage.be_llama_cpp(slots=1)
    chat = stage.chat(text(4000))
    chat.say("Write.", 3, reply={"content": text(4000), "reasoning_content": text(400)})
    last = chat.say("And now?", "prompt")
    assert (*verdict(last), evidence(last)) == ("not_reused", "rewritten", {"subject": "reasoning"})
    assert last["missed_tokens"] == chat.records[0]["output_length"]


def test_an_engine_that_gathers_system_messages_or_moves_the_tools(stage, text):
    stage.be_vllm()
    tool = {"type": "function", "function": {"name": "look", "description": text(8000)}}
    chat = stage.chat(text(2000))
    chat.say(text(8000), 0)
    last = chat.say("Be brief.", 480, role="system")
    assert (*verdict(last), last["cache_miss_at"]) == ("not_reused", "rewritten", "messages[3]")
    assert stage.told(last)["advice"].endswith("as a user message.")

    chat = stage.chat(text(2000), tools=[tool])
    chat.say(text(4000), 0)
    last = chat.say("And now?", 480)
    assert (*verdict(last), last["cache_miss_at"]) == ("not_reused", "rewritten", "tools")


def test_a_slot_that_keeps_nothing_turn_after_turn_has_no_checkpoint(stage, text):
    stage.be_llama_cpp(slots=1)
    chat = stage.chat(text(4000))
    chat.say("Hello.", 3)
    assert "no_checkpoint" in may_be(chat.say("Go on.", 0))
    assert verdict(chat.say("Go on.", 0)) == ("not_reused", "no_checkpoint")


def test_a_prompt_that_grew_much_may_have_gone_to_another_slot(stage, text):
    stage.be_llama_cpp(slots=4)
    chat = stage.chat(text(4000))
    chat.say("Hello.", 3)
    for _ in range(2):
        assert may_be(chat.say(text(2000), 0)) >= {"evicted", "no_checkpoint"}


def test_a_slot_that_kept_only_its_first_token_may_have_had_another_client(stage, text):
    stage.be_llama_cpp(slots=1)
    tool = {"type": "function", "function": {"name": "look", "description": text(2000)}}
    chat = stage.chat(text(4000), tools=[tool])
    chat.say("Hello.", 1)
    assert may_be(chat.say("Go on.", 1)) == {"evicted", "rewritten"}


def test_an_unknown_engine_gets_a_list_and_no_advice(stage, text, tmp_path):
    chat = stage.chat(text(4000))
    chat.say("Hello.", 0)
    assert "caching_off" in may_be(chat.say("Go on.", 0))
    last = chat.say("Go on.", 301)
    assert verdict(last) == ("not_reused", None)
    assert evidence(last) == {"possible": ["evicted", "rewritten", "no_checkpoint"]}
    told = stage.told(last)
    assert told["advice"] is None and told["text"].split("\n")[1] == (
        "It may be that the prompt was evicted or went to another slot or replica, that the engine"
        " or its chat template rewrote the prompt, or that a sliding-window or recurrent model had"
        " no checkpoint."
    )
    stage.sidecar.stop()
    printed = unwrapped(run("summary", tmp_path / "log").stdout.decode())
    assert "It may be that the prompt was evicted" in printed


@pytest.mark.parametrize("opening", ["examples", "greeting"])
def test_conversations_that_open_alike_evict_each_other(stage, text, opening):
    stage.be_llama_cpp(slots=1)
    system, shown = text(2000), [{"role": x, "content": text(100)} for x in ("user", "assistant")]
    mine, other = stage.chat(system), stage.chat(system)
    for chat in mine, other:
        if opening == "examples":
            chat.messages += shown
        else:
            chat.say("Hello.", 3 if chat is mine else chat.tokens(), reply=text(100))
    for chat in mine, other:
        chat.say(text(6000), chat.tokens())
    last = mine.say("Go on.", mine.tokens(3))
    assert verdict(last) == EVICTED and evictors(last) == [other.records[-1]["request_id"]]


def test_questions_after_the_same_examples_each_take_room_in_a_pool(stage, text):
    stage.be_vllm(kv_tokens=4096)
    mine, system = stage.chat(text(4000)), text(1000)
    shown = [{"role": x, "content": text(500)} for x in ("user", "assistant")]
    mine.say("Hello.", 0)
    for number in range(4):
        other = stage.chat(system)
        other.messages += shown
        other.say(text(4000), 480 if number else 0)
    assert verdict(mine.say("Go on.", 0)) == EVICTED


def test_a_setting_that_seldom_matters_is_not_blamed_where_others_ran_between(stage, text):
    chat = stage.chat(text(4000))
    chat.say("Hello.", 0)
    assert chat.say("Go on.", 0, tool_choice="none")["cache_miss_reason"] == "setting_changed"
    stage.chat().say(text(3000), 0)
    last = chat.say("Go on.", 0, response_format={"type": "json_object"})
    assert {"evicted", "rewritten"} <= may_be(last) and last["cache_miss_at"] is None
