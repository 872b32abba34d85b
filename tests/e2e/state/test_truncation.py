"""Prompts that Ollama cuts without saying so. It is scripted here, and real in `make interop`."""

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


def test_later_versions_keep_half_of_the_context(verdict):
    tools = [{"type": "function", "function": {"name": "f", "description": words(600)}}]
    assert verdict(CONTEXT // 2 + 2, messages=turns("hello"), tools=tools) is True
    assert verdict(CONTEXT // 2 + 2, messages=turns(words(240))) is None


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
    ],
    ids=["ignored tools", "an image", "long tokens", "reasoning in the text", "reasoning"],
)
def test_what_takes_few_tokens_raises_no_alarm(verdict, body):
    assert verdict(60, "/api/chat", **body) is not True


def test_the_context_is_that_of_the_request(verdict, engine):
    assert verdict(20, "/api/generate", prompt="hello") is False
    engine.answers = state.ollama_answers(256)
    assert verdict(256, "/api/generate", prompt=words(300), options={"num_ctx": 256}) is True
    assert verdict.record["context_tokens"] == 256
    assert set(engine.asked_paths()) == {"/api/version", "/api/ps"}
