"""Agents' requests, whose text has never been sent before."""

import functools
import random
from collections.abc import Iterator
from pathlib import Path

from workloads import MODEL, STREAMING, encode, raw_request

CONVERSATIONS = 8
TURNS = 40  # from 20 KB to about 400 KB
# Words, with an escape every few dozen bytes, as in logs and code.
ALPHABET = (b"etaoinshrdlucmfwypvbgkqjxz" * 8).ljust(248) + b'\n\n\n\n"",.'


def text(rng: random.Random, size: int) -> str:
    return rng.randbytes(size).translate(ALPHABET).decode()


def tool(rng: random.Random, number: int) -> dict[str, object]:
    properties = {name: {"type": "string", "description": text(rng, 120)} for name in "abc"}
    parameters = {"type": "object", "properties": properties, "required": ["a"]}
    function = {"name": f"tool_{number}", "description": text(rng, 450), "parameters": parameters}
    return {"type": "function", "function": function}


def tool_use(rng: random.Random) -> list[dict[str, object]]:
    """One reply with two calls, and their results."""
    calls, results = [], []
    for _ in range(2):
        call_id = f"call_{rng.getrandbits(96):024x}"
        function = {"name": "tool_0", "arguments": encode({"a": text(rng, 100)}).decode()}
        calls.append({"id": call_id, "type": "function", "function": function})
        result = text(rng, rng.randrange(200, 9200))
        results.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return [{"role": "assistant", "content": text(rng, 400), "tool_calls": calls}, *results]


def conversation(rng: random.Random) -> Iterator[bytes]:
    """All have the same tools and system prompt, as the sessions of one agent do."""
    shared = random.Random(0)
    tools = [tool(shared, number) for number in range(12)]
    messages: list[dict[str, object]] = [
        {"role": "system", "content": text(shared, 6000)},
        {"role": "user", "content": text(rng, 1000)},
    ]
    for _ in range(TURNS):
        yield encode({"messages": messages, "model": MODEL, "tools": tools, **STREAMING})
        messages += tool_use(rng)


@functools.lru_cache(maxsize=1)
def conversations_file(folder: Path, seed: int) -> Path:
    """Their turns in rotation, for one connection each. It replaces the last seed's file."""
    rng = random.Random(f"conversations {seed}")
    path = folder / "conversations.http"
    with path.open("wb") as file:
        for turns in zip(*(conversation(rng) for _ in range(CONVERSATIONS)), strict=True):
            file.writelines(map(raw_request, turns))
    return path


def large_prompt(rng: random.Random) -> bytes:
    """0.2 to 1 MB, in messages of 20 KB."""
    pairs = rng.randint(5, 25)
    messages = [{"role": r, "content": text(rng, 19_500)} for r in ("assistant", "user") * pairs]
    return encode({"messages": messages, "model": MODEL})
