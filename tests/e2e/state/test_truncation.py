"""Prompts that Ollama cuts without saying so. It is scripted here, and real in `make interop`."""

import json
import time

import pytest
from harness import state
from harness.events import CHAT, answer, usage

CONTEXT = 512


def words(count, seed="a"):
    return " ".join(f"{seed}word" for _ in range(count))


def turns(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


@pytest.fixture
def verdict(sidecar, engine, play):
    engine.answers = state.ollama_answers(CONTEXT)
    sent = []

    def verdict(count, path=CHAT, **body):
        reply = answer(system_fingerprint="fp_ollama", usage=usage(count, 1))
        if path.startswith("/api"):
            reply = {"done": True, "load_duration": 10**9, "prompt_eval_count": count}
        sent.append(
            play(
                sidecar,
                path,
                {"model": "tiny", "stream": False, **body},
                lambda call: call.respond(reply),
            )
        )
        verdict.record = sidecar.records(len(sent))[-1]
        return verdict.record["prompt_truncated"]

    return verdict


def test_a_prompt_that_fills_the_context_was_cut(verdict, sidecar):
    assert verdict(CONTEXT, messages=turns(words(600))) is True
    assert (verdict.record["engine"], verdict.record["context_tokens"]) == ("Ollama", CONTEXT)
    spans = sidecar.trace(verdict.record["trace_id"])
    assert [span.attributes.get("tracecar.prompt.truncated") for span in spans].count(True) == 1
    assert sidecar.engine_status()["models"][0]["name"] == "tiny:latest"


@pytest.mark.parametrize(
    ("version", "verdicts"),
    [
        ("0.24.0", [False, False, False, False, False]),
        ("0.30.10", [False, False, False, False, True]),
        ("0.30.11", [False, True, True, None, None]),
        ("0.0.0", [False, True, True, None, None]),
    ],
)
def test_what_a_cut_leaves_depends_on_the_version(verdict, engine, version, verdicts):
    """Half of the room after 4 tokens, after a start token too, and after a `num_keep` of 24."""
    engine.answers = state.ollama_answers(CONTEXT, version)
    tools = [{"type": "function", "function": {"name": "f", "description": words(600)}}]
    counts = 200, 258, 259, 268, CONTEXT - 1
    assert [verdict(count, messages=turns("hello"), tools=tools) for count in counts] == verdicts


def test_half_of_the_context_proves_nothing_by_itself(verdict, engine):
    engine.answers = state.ollama_answers(CONTEXT, "0.33.0")
    assert verdict(258, messages=turns(words(240))) is None
    assert verdict(268, messages=turns(words(600))) is True


def test_an_upgrade_is_noticed_after_a_pause(verdict, sidecar, engine):
    verdict(20, messages=turns("hello"))
    engine.answers = state.ollama_answers(CONTEXT, "0.33.0")
    time.sleep(2)
    verdict(20, messages=turns("hello"))
    sidecar.wait_for_engine(version="0.33.0")


def test_an_embedding_is_cut_short_of_the_context(verdict):
    assert verdict(CONTEXT - 2, "/api/embed", input=words(600)) is True
    assert verdict(CONTEXT - 2, "/api/embed", input=words(400)) is None
    assert verdict(450, "/api/embed", input=words(400)) is False


def test_a_size_that_was_only_asked_for_clears_nothing(verdict, engine):
    engine.answers["/api/ps"] = {"models": []}
    assert verdict(CONTEXT, "/api/generate", prompt="x" * 4000, options={"num_ctx": 10**5}) is None


def test_only_what_can_be_dropped_leaves_doubt(verdict):
    system = {"role": "system", "content": words(200)}
    assert verdict(405, messages=[system, *turns("hello", "yes", words(200))]) is False
    assert verdict(405, messages=turns(words(200), "yes", words(200))) is None


def test_the_estimate_in_a_broken_stream_is_no_count(verdict, sidecar, play):
    verdict(20, messages=turns("hello"))

    def breaks_off(call):
        start = {"type": "message_start", "message": {"usage": {"input_tokens": CONTEXT}}}
        delta = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "a"}}
        events = "".join(f"data: {json.dumps(event)}\n\n" for event in (start, delta))
        call.respond(events, headers={"Content-Type": "text/event-stream"})

    body = {"model": "tiny", "stream": True, "messages": turns("-" * 4 * CONTEXT)}
    play(sidecar, "/v1/messages", body, breaks_off)
    assert sidecar.records(2)[-1]["prompt_truncated"] is None


def test_old_messages_were_dropped(verdict):
    assert verdict(330, messages=turns(words(300), words(20), words(300))) is True


def test_a_conversation_that_grows_in_text_and_not_in_tokens(verdict):
    texts = [words(100), words(20, "b"), words(100, "c")]
    assert verdict(480, messages=turns(*texts)) is None
    texts += [words(20, "d"), words(30, "e")]
    assert verdict(380, messages=turns(*texts)) is True
    texts += [words(2, "f"), words(2, "g")]
    assert verdict(400, messages=turns(*texts)) is True


@pytest.mark.parametrize(
    "body",
    [
        {"messages": turns("hello"), "tools": [{"function": {"description": words(2000)}}]},
        {"messages": [{"role": "user", "content": "hello", "images": ["A+/9" * 9000]}]},
        {"messages": turns("-" * 9000, " " * 9000, "internationalization " * 20)},
        {"messages": turns("hello", f"<think>{words(2000)}</think>yes", "why")},
        {"messages": [*turns("hi"), {"role": "assistant", "thinking": words(2000)}, *turns("why")]},
        {"messages": [{"role": "developer", "content": words(2000)}, *turns("why")]},
        {"messages": [*turns("hi"), {"role": "tool", "content": words(2000)}, *turns("why")]},
        {"messages": [*turns("hi", words(2000)), {"role": "assistant", "tool_calls": [{}]}]},
        {"messages": turns("ありがとうございます" * 50, "'1', " * 3, "why")},
    ],
    ids=[
        "ignored tools",
        "an image",
        "long tokens",
        "reasoning in the text",
        "reasoning",
        "an unknown role",
        "a result without tools",
        "text beside a call",
        "long tokens of Japanese",
    ],
)
def test_what_takes_few_tokens_raises_no_alarm(verdict, body):
    assert verdict(60, "/api/chat", **body) is not True


def test_the_context_is_that_of_the_request(verdict, engine):
    assert verdict(20, "/api/generate", prompt="hello") is False
    engine.answers = state.ollama_answers(256)
    assert verdict(256, "/api/generate", prompt=words(300), options={"num_ctx": 256}) is True
    assert verdict.record["context_tokens"] == 256
    assert set(engine.asked_paths()) == {"/api/version", "/api/ps"}
