"""Counts, phases and attributes. A sleep here is the engine's work, and gives only lower bounds."""

import base64
import json
import re
import time
from pathlib import Path

import pytest
from harness.events import (
    ASK,
    ASK_STREAM,
    CHAT,
    COMPLETIONS,
    DONE,
    GENERATE,
    STOP,
    TOK,
    USE,
    Parent,
    answer,
    delta,
    event,
    usage,
)

TIMED = Path(__file__).parents[2] / "fixtures/timed/vllm"

FIXTURES = [
    path
    for kind in ("constructed", "recordings")
    for path in sorted((Path(__file__).parents[2] / "fixtures" / kind).glob("*/*.json"))
]


def counts(record):
    return record["input_length"], record["cached_tokens"], record["actual_output_tokens"]


def streaming(*events):
    return lambda call: call.stream(*events)


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_fixture_gives_its_record(sidecar, engine, path):
    case = json.loads(path.read_text())
    expected, body = case["expected"], case["response"].encode()
    client = sidecar.request("POST", case["path"], case["request"])
    call = engine.accept()
    time.sleep(sum(value or 0 for key, value in expected.items() if key.endswith("_s")) + 0.04)
    call.start(case["status"], case.get("headers", {}), case["content_type"])
    response = client.response()

    # The decode time goes before the end of the last line that says anything.
    cut = len(body.removesuffix(DONE).rstrip()) - 1
    if cut > 0:
        call.send(body[:cut])
        assert response.read_exactly(cut) == body[:cut]
        time.sleep(expected.get("decode_s") or 0)
    call.send(*filter(None, [body[max(cut, 0) :]])).end()
    assert response.finish().body == body[max(cut, 0) :]

    record = sidecar.record()
    assert {key: record[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    tree = sidecar.tree(record)
    for name in ("load", "queue", "prefill"):
        assert record[f"{name}_s"] == (tree[name].seconds if name in tree.names else None)


def test_span_tree_and_attributes(sidecar, engine):
    parent = Parent()
    request = ASK_STREAM | {"max_tokens": 9, "temperature": 0.7, "top_p": 1}
    headers = parent.headers | {"X-Request-Id": "r", "X-Session-ID": "s", "User-Agent": "u"}
    client = sidecar.request("POST", "/team" + CHAT, request, headers)
    call = engine.accept()
    time.sleep(0.03)
    call.start().send(TOK)
    response = client.response()
    response.read_exactly(len(TOK))
    time.sleep(0.02)
    metrics = {"queue_time_ms": 5, "time_to_first_token_ms": 10, "generation_time_ms": 15}
    last = {"id": "i", "model": "m2", "choices": [], "usage": usage(10, 2, 8), "metrics": metrics}
    call.send(TOK, STOP, event(last), DONE).end()
    response.finish()

    record = sidecar.record()
    tree = sidecar.tree(record)
    assert (tree.server.name, tree.engine.name) == (f"POST {CHAT}", "chat m")
    assert tree.server.parent_id == parent.span_id
    assert abs(tree.server.start / 1e9 - time.time()) < 60
    assert [(span.name, span.seconds) for span in tree.phases] == [
        ("queue", 0.005),
        ("prefill", 0.01),
        ("decode", 0.015),
    ]
    assert tree.sources == ["engine"] * 3
    assert tree["decode"].start - tree.server.start == round(record["ttft_s"] * 1e9)
    (stall,) = tree["decode"].raw["events"]
    assert stall["attributes"][0]["value"]["doubleValue"] == record["max_stall_s"] >= 0.02
    shared = {"tracecar.request.id": "r", "tracecar.outcome": "ok"}
    shared |= {"http.request.method": "POST", "http.response.status_code": 200}
    assert tree.server.attributes == shared | {
        "http.route": CHAT,
        "url.scheme": "http",
        "url.path": "/team" + CHAT,
        "network.protocol.version": "1.1",
        "client.address": "127.0.0.1",
        "user_agent.original": "u",
    }
    assert tree.engine.attributes == shared | {
        "server.address": "127.0.0.1",
        "server.port": engine.port,
        "url.full": f"{engine.url}/team{CHAT}",
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.request.stream": True,
        "gen_ai.request.max_tokens": 9,
        "gen_ai.request.temperature": 0.7,
        "gen_ai.request.top_p": 1,
        "gen_ai.conversation.id": "s",
        "gen_ai.response.id": "i",
        "gen_ai.response.model": "m2",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.response.time_to_first_chunk": record["ttft_s"],
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 2,
        "gen_ai.usage.cache_read.input_tokens": 8,
        "tracecar.turn.id": 0,
        "tracecar.tpot_s": record["tpot_s"],
        "tracecar.output.chunks": 2,
    }
    assert (record["effective_input_length"], record["tpot_s"]) == (2, 0.015)


def test_without_reports_only_the_wire_is_shown(sidecar, play):
    play(sidecar, CHAT, ASK_STREAM, streaming(TOK, DONE))
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    stream, whole = sidecar.records(2)
    assert sidecar.tree(stream).names == ["time_to_first_token", "decode"]
    assert sidecar.tree(stream).sources == ["wire", "wire"]
    assert sidecar.tree(whole).names == []
    assert (stream["queue_s"], stream["prefill_s"], whole["ttft_s"], whole["tpot_s"]) == (None,) * 4


def test_impossible_timings_are_clamped_inside_the_parent(sidecar, play):
    timings = {"prompt_ms": 1e9, "predicted_ms": 1e9}
    play(
        sidecar, CHAT, ASK_STREAM, streaming(TOK, event({"choices": [], "timings": timings}), DONE)
    )
    record = sidecar.record()
    assert sidecar.tree(record)["prefill"].attributes["tracecar.timing.reported_s"] == 1e6
    assert record["prefill_s"] + record["decode_s"] <= record["latency_s"]


def test_output_that_was_held_back_is_decode_not_queue(sidecar, engine):
    client = sidecar.request("POST", "/api/chat", ASK)
    call = engine.accept()
    time.sleep(0.11)
    last = {"message": {"tool_calls": [{"function": {"name": "f"}}]}, "done": True}
    last |= {"eval_count": 11, "prompt_eval_duration": 10**7, "eval_duration": 10**8}
    call.stream(json.dumps(last).encode() + b"\n", content_type="application/x-ndjson")
    client.whole_response()
    record = sidecar.record()
    assert (record["prefill_s"], record["decode_s"], record["tpot_s"]) == (0.01, 0.1, 0.01)


def test_one_byte_at_a_time(sidecar, engine):
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept().start()
    response = client.response()
    for byte in TOK + STOP + USE + DONE:
        call.send(bytes([byte]))
        assert response.read_exactly(1) == bytes([byte])
    record = sidecar.record()
    assert (counts(record), record["output_chunks"], record["outcome"]) == ((3, None, 1), 1, "ok")


@pytest.mark.parametrize(
    ("route", "output"),
    [
        (CHAT, TOK),
        (CHAT, delta(reasoning="a")),
        (CHAT, delta(reasoning_content="a")),
        (CHAT, delta(tool_calls=[{"index": 0, "function": {"name": "f"}}])),
        (GENERATE, event({"choices": [{"index": 0, "token_ids": [7]}]})),
    ],
)
def test_first_token_is_the_first_output(sidecar, engine, route, output):
    preamble = b":\n\n" + delta(role="assistant", content="", tool_calls=[], reasoning=None)
    client = sidecar.request("POST", route, ASK_STREAM)
    call = engine.accept().start().send(preamble)
    response = client.response()
    response.read_exactly(len(preamble))
    sidecar.wait_for_phases("waiting")
    time.sleep(0.05)
    call.send(output, DONE).end()
    record = sidecar.record()
    assert record["ttft_s"] >= 0.05 and record["output_chunks"] == 1


def test_null_usage_is_unknown_and_wipes_nothing(sidecar, play):
    null = event({"choices": [{"delta": {"content": "a"}}], "usage": None})
    play(sidecar, CHAT, ASK_STREAM, streaming(null, null, DONE))
    play(sidecar, CHAT, ASK_STREAM, streaming(USE, null, DONE))
    assert [counts(record) for record in sidecar.records(2)] == [(None,) * 3, (3, None, 1)]


def test_cached_tokens_mean_the_same_in_every_dialect(sidecar, play):
    messages = {"usage": {"input_tokens": 2, "cache_read_input_tokens": 8, "output_tokens": 1}}
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer(usage=usage(10, 1, 8))))
    play(sidecar, "/v1/messages", ASK, lambda call: call.respond(messages))
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer(usage=usage(1000, 1))))
    assert [counts(r) for r in sidecar.records(3)] == [(10, 8, 1), (10, 8, 1), (1000, None, 1)]
    assert sidecar.api("/api/summary")["prefix_cache_hit_ratio"] == 0.8


def test_output_that_looks_like_protocol_is_only_text(sidecar, play):
    trap = delta(content='"}}],"error":{"a":1},"usage":{"prompt_tokens":9}}\n\ndata: [DONE]\n\n')
    play(sidecar, CHAT, ASK_STREAM, streaming(trap, TOK, STOP))
    record = sidecar.record()
    assert (counts(record), record["output_chunks"], record["outcome"]) == ((None,) * 3, 2, "ok")


def test_huge_request_and_reply_are_still_read(sidecar, engine):
    image = "data:image/png;base64," + base64.b64encode(bytes(12_000_000)).decode()
    request = {"messages": [{"content": [{"image_url": {"url": image}}]}], "model": "late"}
    huge = event({"choices": [{"delta": {"content": 'é"' * 2_000_000}}], "usage": usage(5, 6)})
    engine.handler = streaming(huge, DONE)
    response = sidecar.request("POST", CHAT, request | {"stream": True}).whole_response()
    assert response.body == huge + DONE
    record = sidecar.record()
    assert (record["model"], record["stream"], counts(record)) == ("late", True, (5, None, 6))


def test_usage_after_many_embeddings(sidecar, engine):
    data = [{"embedding": [0.125] * 500, "index": i} for i in range(2000)]
    engine.handler = lambda call: call.respond({"data": data, "usage": {"prompt_tokens": 7}})
    sidecar.request("POST", "/v1/embeddings", {"model": "e"}).whole_response()
    record = sidecar.record()
    assert (record["request_type"], counts(record)) == ("embeddings", (7, None, None))


def test_deeply_nested_json_is_relayed(start, engine):
    sidecar = start("--capture-content", "--request-usage")
    nested = b'{"messages":' + b"[" * 500_000 + b"]" * 500_000 + b',"model":"m"}'
    engine.handler = lambda call: call.respond(call.body)
    assert sidecar.request("POST", CHAT, nested).whole_response().body == nested
    assert sidecar.record()["model"] == "m"


def test_decode_spans_are_capped_and_the_rest_counted(sidecar, play):
    events = [event({"choices": [{"index": i, "text": "a"}]}) for i in range(40)]
    total = event({"choices": [], "usage": usage(6, 40)})
    request = {"prompt": ["a", "b"], "n": 20, "stream": True}
    play(sidecar, COMPLETIONS, request, streaming(*events, total, DONE))
    record = sidecar.record()
    tree = sidecar.tree(record)
    indexes = [span.attributes.get("tracecar.choice.index") for span in tree.phases[1:]]
    assert sorted(indexes) == list(range(32))
    assert tree.engine.attributes["tracecar.choices.omitted"] == 8
    assert (counts(record), record["tpot_s"]) == ((6, None, 40), None)


def test_request_usage_is_asked_for_and_hidden(start, engine):
    sidecar = start("--request-usage")
    request = b'{"seed":9007199254740993, "stream":true, "messages":[ {}]}'
    client = sidecar.request("POST", CHAT, request)
    call = engine.accept()
    assert call.body == b'{"stream_options":{"include_usage":true},' + request[1:]
    call.start().send(b": hi\n\n", TOK)
    response = client.response()
    assert response.read_exactly(6 + len(TOK)) == b": hi\n\n" + TOK
    call.send(STOP + USE[:9], USE[9:] + DONE).end()
    assert response.finish().body == STOP + DONE
    assert counts(sidecar.record()) == (3, None, 1)


def test_request_usage_with_a_stated_length(start, play):
    def reply(call):
        call.respond(TOK + USE + DONE, content_type="text/event-stream")

    _, response = play(start("--request-usage"), CHAT, ASK_STREAM, reply)
    assert response.body == TOK + DONE


@pytest.mark.parametrize(
    ("path", "body"),
    [(CHAT, {}), (CHAT, {"messages": []}), (CHAT, {"messages": 5}), (CHAT, {"prompt": "x"})]
    + [("/v1/completions", body) for body in ({}, {"prompt": ""}, {"prompt": 5}, ASK)],
)
def test_request_usage_needs_a_prompt(start, play, path, body):
    body = body | {"stream": True}

    def reply(call):
        call.respond(DONE, content_type="text/event-stream")

    call, response = play(start("--request-usage"), path, body, reply)
    assert (json.loads(call.body), response.header("content-length")) == (body, str(len(DONE)))


@pytest.mark.parametrize("body", [ASK, ASK_STREAM | {"stream_options": {"include_usage": True}}])
def test_request_usage_leaves_other_requests_alone(start, play, body):
    call, response = play(start("--request-usage"), CHAT, body, streaming(TOK, USE, DONE))
    assert (call.body, response.body) == (json.dumps(body).encode(), TOK + USE + DONE)


def recorded_by_vllm(name):
    recording = json.loads((TIMED / f"{name}.json").read_text())
    events = [f"{text}\n\n".encode() for text in recording["response"].split("\n\n")[:-1]]
    request = json.loads(recording["request"])
    request.pop("stream_options", None)
    return recording["path"], request, events


@pytest.mark.parametrize("name", ["chat_stream", "stop_held_stream"])
def test_request_usage_gives_vllm_its_fingerprint_back(start, play, name):
    """vLLM was recorded both ways, so only the ids and the times differ."""

    def anonymous(stream):
        return re.sub(rb'"id":"[^"]*"|"created":\d+', b"", stream)

    path, request, unasked = recorded_by_vllm(name)
    asked = recorded_by_vllm(f"{name}_usage")[2]
    _, response = play(sidecar := start("--request-usage"), path, request, streaming(*asked))
    assert anonymous(response.body) == anonymous(b"".join(unasked))
    assert b"system_fingerprint" in response.body and sidecar.record()["actual_output_tokens"]


def test_request_usage_holds_only_the_last_finish_and_never_loses_it(start, engine):
    path, request, events = recorded_by_vllm("chat_n2_stream_usage")
    client = start("--request-usage").request("POST", path, request)
    call = engine.accept().start().send(*events[:-2])
    response, before = client.response(), b"".join(events[:-3])
    assert b'"finish_reason":"' in before and response.read_exactly(len(before)) == before
    call.end()
    assert response.finish().body == events[-3]


@pytest.mark.parametrize("name", ["force_usage_stream", "chat_n2_force_usage"])
def test_request_usage_leaves_the_usage_that_vllm_forces(start, play, name):
    path, request, events = recorded_by_vllm(name)
    _, response = play(start("--request-usage"), path, request, streaming(*events))
    assert response.body == b"".join(events)


def test_sessions_and_turns(sidecar, play):
    cases = [
        ({"X-Session-ID": "a"}, ("a", 0)),
        ({"baggage": "x=1, session.id=b%20c;p"}, ("b c", 0)),
        ({"X-Session-ID": "a", "X-Turn-ID": "two", "baggage": "session.id=z"}, ("a", 1)),
        ({"X-Session-ID": "a", "X-Turn-ID": "7"}, ("a", 7)),
        ({"X-Turn-ID": "3"}, (None, 3)),
        ({}, (None, None)),
    ]
    for headers, _ in cases:
        play(sidecar, CHAT, ASK, lambda call: call.respond(), headers)
    found = [(record["session_id"], record["turn_id"]) for record in sidecar.records(len(cases))]
    assert found == [expected for _, expected in cases]


@pytest.mark.parametrize("reported", [False, True])
def test_hints_are_given_once_and_only_when_due(sidecar, play, reported):
    more = {"usage": usage(3, 1, 0), "metrics": {"queue_time_ms": 0}} if reported else {}
    for _ in range(8):
        play(
            sidecar, CHAT, ASK, lambda call: call.respond(answer(system_fingerprint="vllm", **more))
        )
    sidecar.stop()
    for flag in ("--enable-prompt-tokens-details", "--enable-per-request-metrics"):
        assert sidecar.log.count(flag) == (0 if reported else 1)
