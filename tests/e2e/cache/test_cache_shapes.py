"""Seeded traffic of many conversations, where each predecessor and each change is known."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

import pytest
from harness.conversations import APIS, Conversation, prose


def edit(rng, text):
    """Inserts something short, with plenty left after it. Also returns the bytes before it."""
    cut = rng.randrange(len(text) // 3)
    return f"{text[:cut]}<{rng.getrandbits(rng.randrange(24, 64))}>{text[cut:]}", len(
        text[:cut].encode()
    )


def change(rng, api, talk):
    """Alters `talk` in one way. Returns the reason, the path and the offset that it should get."""
    kinds = ["none", "none", "system", "model"]
    if api.has_tools:
        kinds += ["reorder", "tool", "drop tool"] + ["message", "trim"] * (len(talk.messages) >= 7)
    match rng.choice(kinds):
        case "system":
            talk.system, offset = edit(rng, talk.system)
            reason = "message_changed" if api.system_at == "prompt" else "system_changed"
            return reason, api.system_at, offset
        case "model":
            talk.model = f"m{rng.getrandbits(32)}"
            return "model_changed", "model", 0
        case "reorder":
            talk.tools[1:] = [*talk.tools[2:], talk.tools[1]]
            return "tools_reordered", "tools[1]", None
        case "tool":
            talk.tools[2] = (talk.tools[2][0], prose(rng, 400))
            return "tools_changed", "tools[2]", None
        case "drop tool" if len(talk.tools) > 3:
            talk.tools.pop()
            return "tools_changed", "tools[3]", 0
        case "message":
            talk.messages[2], offset = edit(rng, talk.messages[2])
            return "message_changed", api.message_at(2), offset
        case "trim":
            del talk.messages[1:3]
            return "history_trimmed", api.message_at(1), 0
    return "none", None, None


def holds(talk, start):
    return replace(talk, messages=talk.messages[: len(start.messages)]) == start


def script(rng, api, count):
    """Yields a conversation to send, the requests that it may continue, and what changed."""
    template = Conversation.begin(rng)
    threads, sent = [], []
    while len(sent) < count:
        roll, numbers, expected = rng.random(), None, ("none", None, None)
        if not threads or roll < 0.1:
            talk = Conversation.begin(rng, rng.choice([template, None]))
            threads.append(talk)
        else:
            index = rng.randrange(len(threads))
            talk = threads[index]  # sent again, it is a retry
            numbers = {number for number, earlier in enumerate(sent) if holds(earlier, talk)}
            if roll > 0.3:
                talk = threads[index] = talk.continued(rng)
                expected = change(rng, api, talk)
            elif roll > 0.2:  # a branch that goes no further
                talk = talk.continued(rng)
        sent.append(talk)
        yield talk, numbers, expected


def run_scripts(sidecar, engine, name, count, clients=1):
    """Each client has a script and a connection of its own, and they all run at once."""
    api = APIS[name]
    engine.handler = lambda call: call.respond(api.reply)

    def run(seed):
        rng, client, steps = random.Random(seed), sidecar.connect(), []
        for number, (talk, *expected) in enumerate(script(rng, api, count)):
            headers = {"X-Request-Id": f"{seed} {number}"}
            client.request("POST", api.path, api.encode(talk, rng), headers)
            assert client.whole_response().status == 200
            steps.append((headers["X-Request-Id"], *expected))
        return steps

    with ThreadPoolExecutor(clients) as pool:
        steps = list(chain(*pool.map(run, [f"{name}{n}" for n in range(clients)])))
    records = {record["request_id"]: record for record in sidecar.records(len(steps))}
    return [(records[request_id], *expected) for request_id, *expected in steps]


def check(record, numbers, expected):
    if not numbers:
        assert record["cache_miss_reason"] in (None, "none"), record
        return
    reason, at, offset = expected
    seed, _ = record["request_id"].split()
    assert (record["cache_miss_reason"], record["cache_miss_at"]) == (reason, at), record
    assert record["previous_request_id"] in {f"{seed} {number}" for number in numbers}, record
    assert record["missed_tokens"] is None
    if offset is not None:
        assert offset - 1024 < record["cache_miss_offset"] <= offset, record


@pytest.mark.parametrize("name", APIS)
def test_each_request_gets_its_predecessor_and_its_change(sidecar, engine, name):
    for step in run_scripts(sidecar, engine, name, 100, clients=3):
        check(*step)


@pytest.mark.parametrize("name", APIS)
def test_short_of_memory_the_answer_is_right_or_null(start, engine, name):
    sidecar = start("--max-fingerprint-size", "40KiB")
    steps = [step for step in run_scripts(sidecar, engine, name, 150) if step[1]]
    answered = [step for step in steps if step[0]["cache_miss_reason"]]
    for step in answered:
        check(*step)
    assert 20 < len(answered) < len(steps)
    assert sidecar.metric("tracecar_fingerprint_evicted_total") > 0
    assert 0 < sidecar.metric("tracecar_fingerprint_bytes") <= 40 * 1024
