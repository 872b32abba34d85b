"""Why the prefix cache missed: the verdict, and where it shows."""

import gzip
import json
import random

import pytest
from harness.conversations import Conversation, chat, prose
from harness.events import CHAT, COMPLETIONS, DONE, STOP, TOK, Parent, answer, usage
from harness.sidecar import BUILD, Sidecar, Simulator, run, summary_of, unwrapped

KEYS = """previous_request_id cache_miss_reason cache_miss_at cache_miss_offset cache_miss_bytes
missed_tokens"""


@pytest.fixture
def rng():
    return random.Random(16)


@pytest.fixture
def talk(rng):
    return Conversation.begin(rng)


def body(talk, **more):
    return {"model": talk.model, **chat(talk, str), **more}


def with_clock(talk, time):
    system = f"{talk.system[:1500]} It is {time}. {talk.system[1500:]}"
    return Conversation(system, talk.tools, talk.messages)


@pytest.fixture
def ask(play):
    """Returns the record of a request that the engine answers with these counts."""

    def ask(sidecar, request, tokens=2000, cached=None, path=CHAT, headers=(), **reply):
        request = body(request) if isinstance(request, Conversation) else request
        reply = answer(usage=usage(tokens, 1, cached), **reply)
        _, response = play(sidecar, path, request, lambda call: call.respond(reply), headers)
        return sidecar.record(request_id=response.header("x-request-id"))

    return ask


def verdict(record):
    return record["cache_miss_reason"], record["missed_tokens"]


def is_undiagnosed(record):
    return all(record[key] is None for key in KEYS.split())


def test_a_cancelled_requests_miss_is_in_its_record_but_in_no_total(start, engine, ask, talk):
    sidecar = start()
    ask(sidecar, with_clock(talk, "9:59"), 3400, 0)
    client = sidecar.request("POST", CHAT, body(with_clock(talk, "10:00"), stream=True))
    engine.accept().start().send(TOK)
    client.response().next_chunk()
    client.reset()
    assert sidecar.record(outcome="cancelled")["cache_miss_reason"] == "system_changed"
    sidecar.wait_for_metric("tracecar_requests_total", 1, outcome="cancelled")
    assert sidecar.metric("tracecar_cache_misses_total") == 0
    assert sidecar.api("/api/summary")["cache_misses"] == {}


def test_a_miss_shows_everywhere_and_no_text_does(start, ask, rng, talk, tmp_path):
    log = tmp_path / "log"
    sidecar = start("--request-log", log)
    first = ask(sidecar, with_clock(talk, "9:59"), 3400, 0, headers={"X-Request-Id": "a41f"})
    timings = {"prompt_ms": 0.004, "predicted_ms": 0.001}
    second = ask(sidecar, with_clock(talk.continued(rng), "10:00"), 4528, 528, timings=timings)
    assert is_undiagnosed(first) and verdict(second) == ("system_changed", 2872)
    assert (second["previous_request_id"], second["cache_miss_at"]) == ("a41f", "messages[0]")
    after = len(talk.system[1500:].encode()) + len(talk.messages[0].encode())
    assert after - 1300 < second["cache_miss_bytes"] <= after

    span = sidecar.tree(second).engine
    for key in KEYS.split():
        assert span.attributes[f"tracecar.cache.{key.removeprefix('cache_')}"] == second[key]
    assert [(x["traceId"], x["spanId"]) for x in span.raw["links"]] == [
        (first["trace_id"], first["span_id"])
    ]
    assert sidecar.metric("tracecar_cache_misses_total", reason="system_changed") == 1
    assert sidecar.metric("tracecar_cache_missed_tokens_total") == 2872
    strangers = sidecar.admin("GET", "/metrics", None, {"Host": "not-listed.test"}).body
    assert b"tracecar_requests_total" in strangers and b"tracecar_cache_miss" not in strangers

    cause = f"the system prompt changed {second['cache_miss_offset'] / 1000:.1f} KB in"
    told = sidecar.api(f"/api/cache/{second['span_id']}")
    assert told["text"] == (
        f"Cache miss: {cause}, since request a41f.\n"
        "Up to 2,872 tokens were computed again, an estimated 0 ms of this prefill."
    )
    assert told["estimated_s"] == pytest.approx(second["prefill_s"] * 2872 / 4000)
    assert told["before"] is told["after"] is None
    assert sidecar.api(f"/api/cache/{first['span_id']}")["text"] is None
    assert [sidecar.admin("GET", f"/api/cache/{x}").status for x in ("x", "1" * 16)] == [400, 404]

    live = sidecar.api("/api/summary")
    sidecar.stop()
    assert summary_of(log)["cache_misses"] == live["cache_misses"]
    assert cause in run("summary", log).stdout.decode()
    assert "It is" not in log.read_text() + json.dumps(span.raw)


@pytest.mark.parametrize(
    ("is_changed", "cached", "expected"),
    [
        (False, 3000, ("none", 0)),
        (False, 3010, ("none", 0)),  # the reply too
        (False, 2944, ("none", 0)),  # blocks of 128
        (False, 2560, ("none", 0)),  # and of 512
        (False, 1500, ("not_reused", 1500)),
        (False, 0, ("not_reused", 3000)),
        (False, None, ("none", None)),
        (True, 10, ("tools_reordered", 2990)),
        (True, 2992, ("none", 0)),  # a template that ignores tools
        (True, None, ("tools_reordered", None)),
    ],
)
def test_the_engines_count_outranks_the_comparison(
    sidecar, ask, rng, talk, is_changed, cached, expected
):
    ask(sidecar, talk, 3000)
    later = talk.continued(rng)
    later.tools.sort(reverse=is_changed)
    record = ask(sidecar, later, 4000, cached)
    assert verdict(record) == expected
    text = sidecar.api(f"/api/cache/{record['span_id']}")["text"] or ""
    assert ("tokens" in text) == bool(expected[1]) and "estimate" not in text


def test_a_new_conversation_or_question_is_no_miss(sidecar, ask, rng, talk):
    ask(sidecar, talk.continued(rng), 3000, 0)
    assert verdict(ask(sidecar, talk.continued(rng), 3000, 2300)) == ("none", 0)
    assert verdict(ask(sidecar, Conversation.begin(rng, talk), 2400, 1700)) == ("none", 0)
    assert is_undiagnosed(ask(sidecar, Conversation.begin(rng), 2400, 0))


def test_text_that_repeats_itself(sidecar, ask):
    for filler in ("x", "Be brief and kind. ", "".join(f"Rule {n} holds. " for n in range(20))):
        text = (filler * 6000)[:6000]
        for time in ("9:59", "10:00"):
            prompt = f"{text[:1500]}{time}{text}{time * 50}"
            record = ask(sidecar, {"prompt": prompt}, path=COMPLETIONS)
        assert record["cache_miss_reason"] == "message_changed"
        assert 500 < record["cache_miss_offset"] <= 1500 and record["cache_miss_bytes"] > 4000


def test_tool_calls_results_reasoning_and_images_count(sidecar, ask, rng, talk):
    question = prose(rng, 2000)

    def request(arguments="{}", result="42", reasoning="hm", image="QUJD"):
        call = {"id": "c", "function": {"name": "f", "arguments": arguments}}
        messages = [
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": image}}]},
            {"role": "assistant", "reasoning_content": reasoning, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": result}]},
            {"role": "user", "content": question},
        ]
        return {"messages": messages}

    ask(sidecar, request())
    for name, index in (("image", 0), ("reasoning", 1), ("arguments", 1), ("result", 2)):
        record = ask(sidecar, request(**{name: "other"}))
        assert record["cache_miss_reason"] == "message_changed"
        assert record["cache_miss_at"] == f"messages[{index}]"


def test_a_request_that_failed_is_no_predecessor(sidecar, ask, play, rng, talk):
    first = ask(sidecar, talk)
    later = talk.continued(rng)
    later.tools.reverse()
    play(sidecar, CHAT, body(later), lambda call: call.respond(status=503))
    assert is_undiagnosed(sidecar.record(outcome="error"))
    retry = ask(sidecar, later, 3000, 0)
    assert retry["previous_request_id"] == first["request_id"]
    assert verdict(retry) == ("tools_reordered", 2000)


def test_a_sibling_counts_only_once_the_engine_has_been_through_it(sidecar, engine, ask, rng, talk):
    client = sidecar.request("POST", CHAT, body(talk, stream=True), {"X-Request-Id": "held"})
    held = engine.accept().start()
    assert is_undiagnosed(ask(sidecar, talk, 2000, 0))
    held.send(TOK, STOP, DONE).end()
    client.whole_response()
    assert is_undiagnosed(sidecar.record(request_id="held"))

    later = talk.continued(rng)
    sidecar.request("POST", CHAT, body(later, stream=True), {"X-Request-Id": "decoding"})
    engine.accept().start().send(TOK)
    sidecar.wait_for_phases("decode")
    record = ask(sidecar, later.continued(rng), 3000, 2500)
    assert (record["previous_request_id"], *verdict(record)) == ("decoding", "none", 0)


def test_two_models_side_by_side_each_continue_their_own(sidecar, ask, rng, talk):
    firsts = {model: ask(sidecar, body(talk, model=model)) for model in "ab"}
    for model, first in firsts.items():
        record = ask(sidecar, body(talk.continued(rng), model=model))
        assert (record["previous_request_id"], *verdict(record)) == (
            first["request_id"],
            "none",
            None,
        )


def test_a_prompt_that_cannot_be_seen_whole_gets_null(sidecar, ask, talk):
    ask(sidecar, talk)
    start = body(talk)["messages"]
    for more in (
        {"image_data": "QUJD"},
        {"previous_response_id": "resp_1"},
        {"context": [1, 2]},
        dict.fromkeys(map(str, range(256))),
        {"messages": [start, start]},
        {"messages": [*start, {"role": "user", "content": "x" * (4 << 20)}]},
        {"messages": start + [{"role": "user", "content": "x"}] * 4096},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ):
        assert is_undiagnosed(ask(sidecar, body(talk, **more), 2000, 0))
    for prompt in ([talk.system] * 2, list(range(1000))):
        for _ in range(2):
            assert is_undiagnosed(ask(sidecar, {"prompt": prompt}, path=COMPLETIONS))


def test_a_conversation_pushed_out_long_ago_is_not_matched_with_another(start, ask, rng, talk):
    sidecar = start("--max-fingerprint-size", "128KiB")
    mine = Conversation.begin(rng, talk)
    ask(sidecar, with_clock(mine, "9:59"))
    for _ in range(2):  # more than the memory of what was lost can hold
        ask(sidecar, {"prompt": rng.randbytes(2_000_000).hex()}, path=COMPLETIONS)
    ask(sidecar, with_clock(talk, "10:00"))
    assert is_undiagnosed(ask(sidecar, with_clock(mine.continued(rng), "9:59"), 3000, 0))
    assert (
        verdict(ask(sidecar, with_clock(talk.continued(rng), "10:01"), 3000, 0))[0]
        == "system_changed"
    )


def test_a_compressed_request_and_an_unsampled_predecessor(sidecar, ask, rng, talk):
    ask(sidecar, talk, headers=Parent("00").headers)
    packed = gzip.compress(json.dumps(body(talk.continued(rng))).encode())
    record = ask(sidecar, packed, 3000, 0, headers={"Content-Encoding": "gzip"})
    assert verdict(record) == ("not_reused", 2000)
    assert "links" not in sidecar.tree(record).engine.raw


def test_the_metrics_of_fingerprints_show_a_stranger_no_sharing(sidecar, ask, rng, talk):
    def figures(host):
        text = sidecar.admin("GET", "/metrics", None, {"Host": host}).body.decode()
        return [line for line in text.splitlines() if line.startswith("tracecar_fingerprint_")]

    strangers, owners = set(), set()
    for sent in talk, Conversation.begin(rng), talk, talk.continued(rng):
        ask(sidecar, sent)
        strangers.add(tuple(figures("not-listed.test")))
        owners.add(tuple(figures("localhost")))
    assert len(strangers) == 1 < len(owners)
    assert "tracecar_fingerprint_prompts 1024" in strangers.pop()


def test_it_can_be_turned_off(start, ask, talk):
    sidecar = start("--explain-cache=false")
    assert all(is_undiagnosed(ask(sidecar, talk, 2000, 0)) for _ in range(2))
    assert sidecar.metric("tracecar_fingerprint_bytes") == 0


def test_captured_content_gives_the_two_parts(start, ask, rng, talk):
    sidecar = start("--capture-content")

    def parts(talk):
        told = sidecar.api(f"/api/cache/{ask(sidecar, talk)['span_id']}")
        return told["before"], told["after"]

    tools = sidecar.tree(ask(sidecar, talk)).engine.attributes["gen_ai.tool.definitions"]
    assert json.loads(tools) == [{"type": "function", **tool} for tool in talk.functions()]
    talk = talk.continued(rng)
    talk.tools.reverse()
    assert [tool["name"] for tool in parts(talk)] == ["tool_0", "tool_3"]
    old, talk = talk.messages[0], talk.continued(rng)
    talk.messages[0] = "Edited."
    assert [message["parts"][0]["content"] for message in parts(talk)] == [old, "Edited."]


def test_a_block_as_large_as_a_hybrid_models_is_no_miss(sidecar, ask, rng, talk):
    ask(sidecar, talk, 1700, 0)
    for tokens, cached, expected in (
        (2000, 1056, ("none", 0)),
        (3100, 1056, ("none", 0)),
        (3300, 2112, ("none", 0)),
        (3400, 1056, ("not_reused", 2244)),
        (3500, 3392, ("none", 0)),  # which shows that the blocks are small after all
        (3600, 2112, ("not_reused", 1388)),
    ):
        talk = talk.continued(rng)
        assert verdict(ask(sidecar, talk, tokens, cached)) == expected


def test_other_readers_of_a_history_do_not_hide_its_own_last_turn(sidecar, ask, rng, talk):
    for _ in range(20):
        ask(sidecar, Conversation.begin(rng, Conversation("Be kind.", [])))
    talk = Conversation("Be kind.", [], [prose(rng, 2000) for _ in range(5)])
    own = ask(sidecar, talk)
    for number in range(20):
        ask(sidecar, Conversation(f"You are judge {number}.", [], talk.messages))
    record = ask(sidecar, talk.continued(rng))
    assert record["previous_request_id"] == own["request_id"]
    assert verdict(record) == ("none", None)


def test_a_trim_shows_among_messages_that_repeat(sidecar, ask, rng, talk):
    status = prose(rng, 1500)
    for number in range(6):
        talk.messages += [f"Look again, for time number {number}.", status]
    ask(sidecar, talk)
    talk.messages[1:] = [*talk.messages[3:], "Look once more.", status]
    assert ask(sidecar, talk)["cache_miss_reason"] == "history_trimmed"


def test_the_sentence_names_the_part_and_the_request(sidecar, ask, rng):
    def told(record):
        return sidecar.api(f"/api/cache/{record['span_id']}")["text"]

    text, name = prose(rng, 4000), "agent-run-7-step-000000000000012"
    ask(sidecar, {"prompt": f"a{text}"}, path=COMPLETIONS, headers={"X-Request-Id": name})
    assert told(ask(sidecar, {"prompt": f"b{text}"}, path=COMPLETIONS)) == (
        f"Cache miss: the prompt changed near its start, since request {name}."
    )
    texts = [prose(rng, 2000) for _ in range(2)]
    first, second = (
        ask(sidecar, {"messages": [{"role": "system", "content": x} for x in (texts[0], y)]})
        for y in (f"a{texts[1]}", f"b{texts[1]}")
    )
    assert told(second) == (
        "Cache miss: the system prompt changed near its start at messages[1],"
        f" since request {first['request_id'][:8]}."
    )


def test_parts_cut_before_their_difference_are_not_given(start, ask, talk):
    sidecar = start("--capture-content", "--max-content-size", "1KiB")
    for time in ("9:59", "10:00"):
        record = ask(sidecar, {"messages": body(with_clock(talk, time))["messages"]})
    told = sidecar.api(f"/api/cache/{record['span_id']}")
    assert (told["reason"], told["before"], told["after"]) == ("system_changed", None, None)


def test_a_stranger_with_the_same_clock_is_not_the_previous_request(sidecar, ask, rng):
    for _ in range(10):
        start = Conversation(prose(rng, 4000), [], [prose(rng, 2000)])
        talk = Conversation(start.system, [], [prose(rng, 1700)])
        own = ask(sidecar, with_clock(talk, "9:59"))
        ask(sidecar, with_clock(start, "10:00"))
        record = ask(sidecar, with_clock(talk.continued(rng), "10:00"))
        assert record["previous_request_id"] == own["request_id"]
        assert record["cache_miss_reason"] == "system_changed"


def test_summary_ranks_causes_by_their_tokens(tmp_path):
    def row(reason, missed, at=None, **more):
        counts = {"input_length": 4000, "cached_tokens": 0, "missed_tokens": missed}
        return {**counts, "cache_miss_reason": reason, "cache_miss_at": at, **more}

    rows = [row("none", 0), row("not_reused", 9000, error="HTTP 500")]
    rows += [row("message_changed", 10, f"messages[{n}]") for n in (1, 2, 3, 4, 5, 7, 7, 6, 7)]
    rows += [row("system_changed", 2000, "system", cache_miss_offset=1500, prefill_s=3)] * 2
    rows += [row("tools_changed", None, "\x1b[2J")]
    log = tmp_path / "log"
    log.write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    summary = summary_of(log)
    assert summary["total_missed_tokens"] == 4090
    assert [
        (reason, x["count"], x["missed_tokens"], x["at"])
        for reason, x in summary["cache_misses"].items()
    ] == [
        ("system_changed", 2, 4000, "system"),
        ("message_changed", 9, 90, "messages[7]"),
        ("tools_changed", 1, None, None),
    ]
    assert unwrapped(run("summary", log, text=True).stdout).split("\n\n")[1:3] == [
        "Cache miss in 2 requests (system_changed): the system prompt changed 1.5 KB in.\n"
        "  Up to 4000 tokens were computed again, an estimated 3.00 s of prefill.\n"
        "  Move what varies, such as the time, into the newest message.",
        "Cache miss in 9 requests (message_changed): a message changed at messages[7]"
        " in 3 of them.\n"
        "  Up to 90 tokens were computed again.\n"
        "  Send earlier messages back exactly as they were, and only append.",
    ]


def test_the_sample_agent_continues_its_own_run_in_every_round():
    with Simulator("--token-time", "2ms") as simulator, Sidecar(simulator.url) as sidecar:
        run("traffic", "--target", sidecar.url, "--rounds", "2", binary=BUILD / "tracecar-sim")
        records = sidecar.api("/api/requests")["requests"][::-1]
        causes = sidecar.api("/api/report")["causes"]
    [miss] = [cause for cause in causes if cause["cause"] in ("cache_miss", "errors")]
    assert miss["cure"]["text"].startswith("Move what varies")
    turns = [record for record in records if (record["session_id"] or "").startswith("agent-")]
    assert len(turns) == 6
    for index in (1, 2, 4, 5):
        assert turns[index]["previous_request_id"] == turns[index - 1]["request_id"]
        assert turns[index]["cache_miss_reason"] == "system_changed"
