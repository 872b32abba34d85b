import copy
import random

import pytest
from harness import state
from harness.conversations import prose
from harness.events import CHAT, answer, usage

BYTES_PER_TOKEN = 4


@pytest.fixture
def text():
    """About so many bytes, which no other call repeats."""
    rng = random.Random(28)
    return lambda size: prose(rng, size)


def tokens_of(value):
    if isinstance(value, str):
        return len(value.encode()) // BYTES_PER_TOKEN
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return sum(map(tokens_of, items))


class Chat:
    """One conversation with the scripted engine, which counts a token for every four bytes."""

    def __init__(self, stage, system=None, headers=(), **body):
        self.stage, self.headers, self.body = stage, dict(headers), body
        self.messages = [{"role": "system", "content": system}] if system else []
        self.records = []

    def tokens(self, messages=None):
        """Of the tools and the first so many messages."""
        return tokens_of(self.body.get("tools")) + tokens_of(self.messages[:messages])

    def say(self, text, cached=None, role="user", reply="a", **body):
        """`cached` is a count, or "all" for the last turn with its reply, or "prompt" for that turn
        without. `reply` is a text or a whole message."""
        if cached in ("all", "prompt"):
            last = self.records[-1]
            cached = last["input_length"] + last["output_length"] * (cached == "all")
        self.messages.append({"role": role, "content": text})
        reply = {"role": "assistant", **({"content": reply} if isinstance(reply, str) else reply)}
        response = answer(usage=usage(self.tokens(), tokens_of(reply), cached), **self.stage.signs)
        response["choices"][0]["message"] = reply
        self.records.append(
            self.stage.ask({"messages": self.messages, **self.body, **body}, response, self.headers)
        )
        self.messages.append(copy.deepcopy(reply))
        return self.records[-1]


class Stage:
    """A sidecar, and the scripted engine behind it."""

    def __init__(self, sidecar, engine, play):
        self.sidecar, self.engine, self.play = sidecar, engine, play
        self.signs, self.reply_headers = {}, {}

    def ask(self, body, response, headers=(), path=CHAT):
        def respond(call):
            call.respond(response, headers=self.reply_headers)

        _, response = self.play(self.sidecar, path, {"model": "tiny", **body}, respond, headers)
        return self.sidecar.record(request_id=response.header("x-request-id"))

    def chat(self, *arguments, **options):
        return Chat(self, *arguments, **options)

    def told(self, record):
        return self.sidecar.api(f"/api/cache/{record['span_id']}")

    def introduce(self, answers, **limits):
        """Ends once the sidecar knows these limits of the engine."""
        self.engine.answers = answers
        self.chat().say("Hello.")

        def knows_limits():
            return limits.items() <= self.sidecar.engine_status()["limits"].items()

        self.sidecar.wait_until(knows_limits, f"learn {limits}")

    def be_llama_cpp(self, slots):
        self.reply_headers = {"Server": "llama.cpp"}
        answers = state.llama_cpp_answers()
        answers["/props"]["total_slots"] = slots
        self.introduce(answers, slots=slots)

    def be_vllm(self, kv_tokens=23296, block_tokens=32, caches=True):
        self.signs = {"system_fingerprint": "vllm-0.35.0-76efdc0a"}
        metrics = state.vllm_answers()["/metrics"].decode()
        for label, old, new in (
            ("kv_cache_size_tokens", 23296, kv_tokens),
            (",block_size", 32, block_tokens),
            ("enable_prefix_caching", True, caches),
        ):
            metrics = metrics.replace(f'{label}="{old}"', f'{label}="{new}"')
        self.introduce(state.vllm_answers() | {"/metrics": metrics.encode()}, kv_tokens=kv_tokens)

    def be_ollama(self, context_tokens):
        self.signs = {"system_fingerprint": "fp_ollama"}
        self.introduce(state.ollama_answers(context_tokens), prefix_caching=True)


@pytest.fixture
def stage(start, engine, play, tmp_path):
    return Stage(start("--request-log", tmp_path / "log"), engine, play)
