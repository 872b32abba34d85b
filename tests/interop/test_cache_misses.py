"""The cache diagnosis on llama.cpp and Ollama, against their own counts."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from interop import tiny_model
from interop.agent import CHAT_TEMPLATE, check_five_runs
from interop.chats import Chat, evictors, evidence, letters, says, verdict
from interop.programs import LOOPBACK, MODEL, MODEL_FILE, LlamaServer, create_ollama_model
from interop.watched import Watched

REASONING_TEMPLATE = Path(__file__).parent / "reasoning_template.jinja"
NO_MISS = ("none", None)


def start_llama(watched, *flags, model=MODEL_FILE):
    """A token is a byte, and a slot that is taken is not saved."""
    template = ["--jinja", "--chat-template-file", REASONING_TEMPLATE]
    return watched.start_llama("-m", model, "-c", 8192, "--cache-ram", 0, *template, *flags).sidecar


@pytest.fixture(scope="module")
def one_slot(tmp_path_factory):
    with Watched(tmp_path_factory.mktemp("llama"), "wrapped") as watched:
        yield start_llama(watched, "-np", 1)


@pytest.fixture
def text(request):
    """Text that no other call, and no other test, repeats."""
    calls = iter(range(1000))
    return lambda size: letters(f"{request.node.name} {next(calls)}", size)


def test_each_run_of_an_agent_gets_its_reason(sidecar_for, tmp_path):
    flags = ["--parallel", 1, "--cache-ram", 0, "--jinja", "--chat-template-file", CHAT_TEMPLATE]
    with LlamaServer(tmp_path, *flags) as llama:

        def take_the_only_slot():
            other = json.dumps({"prompt": "Somebody else's turn.", "n_predict": 1}).encode()
            LOOPBACK.open(f"{llama.url}/completion", other).close()

        check_five_runs(lambda: sidecar_for(llama), MODEL, take_the_only_slot, block_tokens=1)


def test_a_document_that_two_conversations_read_is_no_miss(one_slot, text):
    document = text(2000)
    Chat(one_slot, text(1000)).say(document)
    chat = Chat(one_slot, text(1000))
    first = chat.say("hello")
    last = chat.say(document)
    assert (*verdict(last), last["previous_request_id"]) == (*NO_MISS, first["request_id"])
    assert last["cached_tokens"] >= first["input_length"]


def test_a_document_that_moves_to_the_newest_message_is_a_miss(one_slot, text):
    document, chat = text(2500), Chat(one_slot, text(1000))
    chat.say(f"Who is it by? {document}")
    chat.messages[1]["content"] = "Who is it by?"
    last = chat.say(f"And when was it written? {document}")
    assert (*verdict(last), last["cache_miss_at"]) == ("message_changed", None, "messages[1]")
    chat.check_loss()


def test_a_new_task_is_expected_and_a_clock_is_not(one_slot, text):
    rules, reminder = text(2500), text(2500)

    def begin(clock):
        return Chat(one_slot, f"It is {clock}. {rules}").say(text(300) + reminder)

    first, second, third = begin("9:59"), begin("9:59"), begin("10:00")
    assert verdict(second) == ("message_changed", "expected")
    assert second["previous_request_id"] == first["request_id"]
    assert verdict(third) == ("system_changed", None)
    lost = second["cached_tokens"] - third["cached_tokens"]
    assert third["missed_tokens"] == pytest.approx(lost, abs=400)


def test_a_difference_that_the_engine_ignores_is_not_the_cause(one_slot, text):
    rules = text(2000)
    chat = Chat(one_slot, f"Billing 000000000001{rules}")
    chat.say(text(500))
    chat.messages[0]["content"] = f"Billing 000000000002{rules}"
    assert verdict(chat.say(text(1500))) == NO_MISS
    chat.messages[0]["content"] = f"Billing 000000000003{rules}"
    chat.messages[3]["content"] = "Edited. " + chat.messages[3]["content"]
    last = chat.say("Go on.")
    assert (*verdict(last), last["cache_miss_at"]) == ("message_changed", None, "messages[3]")
    chat.check_loss()


def test_a_title_call_that_quotes_the_chat_evicts_it(one_slot, text):
    chat = Chat(one_slot, text(500))
    chat.say(text(2000))
    title = Chat(one_slot, "Write a title.").say(json.dumps(chat.messages))
    assert title["cache_miss_reason"] is None
    last = chat.say("Go on.")
    assert (*verdict(last), evictors(last)) == ("not_reused", "evicted", [title["request_id"]])
    assert evidence(last)["needed_slots"] == 2
    chat.check_loss()


def test_the_slots_that_it_names_keep_the_prompt(tmp_path, one_slot, text):
    def take_turns(sidecar):
        chats = [Chat(sidecar, text(600)) for _ in range(3)]
        for chat in chats:
            chat.say(text(600))
        return chats[0].say("Go on.")

    slots = evidence(take_turns(one_slot))["needed_slots"]
    assert slots == 3
    with Watched(tmp_path, "upstream") as watched:
        assert verdict(take_turns(start_llama(watched, "-np", slots))) == NO_MISS

        system = text(1200)
        mine, other = Chat(watched.sidecar, system), Chat(watched.sidecar, system)
        mine.say(text(800))
        other.say(text(800))
        last = mine.say("Go on.")
        assert (*verdict(last), evidence(last)["subject"]) == (
            "not_reused",
            "evicted",
            "shared_start",
        )
        assert evictors(last) == [other.records[0]["request_id"]]
        mine.check_loss()


def test_a_reply_that_comes_back_without_its_reasoning(one_slot, text):
    for keeps_reasoning in True, False:
        chat = Chat(one_slot, text(1000))
        chat.say("Look it up.", **says("<think>", text(100), "</think>", text(500)))
        assert len(chat.messages[-1]["reasoning_content"]) == 100
        if not keeps_reasoning:
            del chat.messages[-1]["reasoning_content"]
        last = chat.say("42", role="tool")
        assert verdict(last) == (NO_MISS if keeps_reasoning else ("reply_changed", None))
    assert (evidence(last)["subject"], last["cache_miss_at"]) == ("reasoning", "messages[2]")
    assert last["missed_tokens"] == pytest.approx(500, rel=0.1)
    assert last["input_length"] - last["cached_tokens"] > 500


def test_a_template_that_drops_earlier_reasoning(one_slot, text):
    chat = Chat(one_slot, text(1000))
    chat.say("Look it up.", **says("<think>", text(100), "</think>Looking."))
    assert verdict(chat.say(text(1500), role="tool")) == NO_MISS
    last = chat.say("Thanks. And now?")
    assert (*verdict(last), last["cache_miss_at"]) == ("not_reused", "rewritten", "messages[2]")
    assert evidence(last) == {"subject": "reasoning"}
    chat.check_loss()


def test_a_template_that_gathers_system_messages(one_slot, text):
    chat = Chat(one_slot, text(1000))
    chat.say(text(1500))
    chat.messages.append({"role": "system", "content": "Be brief."})
    last = chat.say("Go on.")
    assert (*verdict(last), last["cache_miss_at"]) == ("not_reused", "rewritten", "messages[3]")
    assert evidence(last) == {"subject": "system_message"}
    chat.check_loss()


def test_a_setting_that_the_template_puts_in_the_prompt(one_slot, text):
    chat = Chat(one_slot, text(200))
    for effort in "low", "low", "high":
        last = chat.say(text(1000), chat_template_kwargs={"reasoning_effort": effort})
    assert verdict(chat.records[1]) == NO_MISS
    assert (*verdict(last), last["cache_miss_at"]) == (
        "setting_changed",
        None,
        "chat_template_kwargs",
    )
    chat.check_loss()


def test_a_request_that_turns_caching_off(one_slot, text):
    chat = Chat(one_slot, text(1200), cache_prompt=False)
    chat.say("hello")
    last = chat.say("Go on.")
    assert (*verdict(last), evidence(last)["subject"]) == ("not_reused", "caching_off", "setting")
    chat.check_loss()


def test_a_restart_and_an_engine_that_does_not_cache(tmp_path, text):
    with Watched(tmp_path, "upstream") as watched:
        chat = Chat(start_llama(watched, "-np", 1), text(1200))
        chat.say("hello")
        watched.sidecar.wait_for_engine(kind="llama.cpp")
        watched.terminal.stop()
        start_llama(watched, "-np", 2)
        assert verdict(chat.say("Go on.")) == ("not_reused", "engine_restarted")
        chat.check_loss()
    with Watched(tmp_path, "wrapped") as watched:
        chat = Chat(start_llama(watched, "--no-cache-prompt"), text(1200))
        chat.say("hello")
        assert verdict(chat.say("Go on.")) == ("not_reused", "caching_off")
        chat.check_loss()


@pytest.mark.parametrize("keeps_window", [False, True])
def test_a_sliding_window_model_cannot_go_back(tmp_path, text, keeps_window):
    model = tmp_path / "window.gguf"
    subprocess.run([sys.executable, tiny_model.__file__, model, "--window"], check=True)
    flags = ["--swa-full"] if keeps_window else ["--ctx-checkpoints", 0]
    with Watched(tmp_path, "wrapped") as watched:
        chat = Chat(start_llama(watched, "-np", 1, *flags, model=model), text(2500), **says("ok"))
        chat.say(text(1500))
        del chat.messages[1:]
        last = chat.say(text(1500))
        if keeps_window:
            assert verdict(last) == NO_MISS
        else:
            assert verdict(last) == ("not_reused", "no_checkpoint")
            assert last["missed_tokens"] == pytest.approx(2500, rel=0.1)
            assert last["cached_tokens"] == 0


def test_ollama_gives_no_count_but_its_state_shows_what_it_lost(tmp_path, text):
    def reused():
        """As its log has it for the last request."""
        tokens = chat.records[-1]["input_length"]
        pattern = rf"loading cache slot.* prompt={tokens} used=(\d+)"
        watched.terminal.wait_for_log(pattern)
        return int(re.findall(pattern, watched.terminal.log)[-1])

    with Watched(tmp_path, "wrapped") as watched:
        watched.start_ollama(OLLAMA_DEBUG="1", OLLAMA_CONTEXT_LENGTH="2048")
        create_ollama_model(watched.env, MODEL, MODEL_FILE)
        chat = Chat(watched.sidecar, text(100), model=MODEL)
        first = chat.say(text(1100))
        assert verdict(chat.say("Go on.")) == NO_MISS and reused() >= first["input_length"]

        title = Chat(watched.sidecar, model=MODEL).say("Write a title.")
        last = chat.say("Go on.")
        assert (*verdict(last), evictors(last)) == ("not_reused", "evicted", [title["request_id"]])
        assert last["missed_tokens"] is None and reused() < 50

        small = {"model": MODEL, "prompt": "Hi.", "options": {"num_ctx": 512, "num_predict": 1}}
        watched.ask("/api/generate", small)
        assert verdict(chat.say("Go on.")) == ("not_reused", "model_reloaded") and reused() == 0

        assert verdict(chat.say(text(1100))) == ("not_reused", "truncated") and reused() < 200
