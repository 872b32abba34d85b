"""A figure is true or absent. A sleep here is the engine's work, and gives only lower bounds."""

import json
import time

import pytest
from harness.events import (
    ASK,
    ASK_STREAM,
    CHAT,
    DONE,
    STOP,
    TOK,
    USE,
    answer,
    delta,
    event,
    usage,
)
from harness.sidecar import preloading

MESSAGES = "/v1/messages"
RESPONSES = "/v1/responses"
ROLE = delta(role="assistant", content="")


def after(seconds, *events, **head):
    def reply(call):
        time.sleep(seconds)
        call.stream(*events, **head)

    return reply


def pick(record, *keys):
    return tuple(record[key] for key in keys)


def line(**fields):
    return json.dumps(fields).encode() + b"\n"


def test_tpot_follows_the_reported_decode(sidecar, play):
    metrics = {"time_to_first_token_ms": 5, "generation_time_ms": 99}
    last = event({"choices": [], "usage": usage(3, 100), "metrics": metrics})
    play(sidecar, CHAT, ASK_STREAM, after(0.11, TOK * 100 + STOP + last + DONE))
    assert pick(sidecar.record(), "decode_s", "tpot_s") == (0.099, 0.001)


@pytest.mark.parametrize("slots", ["0", "1"])
@pytest.mark.parametrize(
    "events",
    [
        TOK * 100 + STOP + event({"choices": [], "usage": usage(3, 100)}),
        delta(content="word " * 50) + STOP,
        TOK + STOP + event({"choices": [], "usage": usage(3, 91) | {"reasoning_tokens": 90}}),
        delta(tool_calls=[{"function": {"name": "f", "arguments": "{}"}}]) + STOP,
    ],
    ids=["one write", "one event", "hidden reasoning", "tool call"],
)
def test_output_that_was_held_back_gives_no_phases(start, play, events, slots):
    sidecar = start("--engine-slots", slots)
    play(sidecar, CHAT, ASK_STREAM, after(0.05, events + DONE))
    record = sidecar.record()
    assert record["outcome"] == "ok" and record["ttft_s"] >= 0.05
    assert pick(record, "prefill_s", "decode_s", "tpot_s") == (None,) * 3
    assert sidecar.tree(record).names == (["queue", "compute"] if slots == "1" else [])


@pytest.mark.parametrize("counted", [False, True])
def test_slow_reading_of_one_write_is_no_decode(start, play, counted):
    sidecar = start(env=preloading("slow_reads"))
    last = event({"choices": [], "usage": usage(3, 100)}) if counted else b""
    play(sidecar, CHAT, ASK_STREAM, after(0.05, TOK * 100 + STOP + last + DONE))
    assert pick(sidecar.record(), "output_chunks", "decode_s", "tpot_s") == (100, None, None)


def test_stream_keeps_its_decode_after_a_large_first_read(sidecar, engine):
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    first = b":" + b" " * 3000 + b"\n\n" + TOK
    call = engine.accept().start().send(first)
    response = client.response()
    response.read_exactly(len(first))
    for _ in range(3):
        time.sleep(0.01)
        call.send(TOK)
        response.read_exactly(len(TOK))
    call.send(STOP + DONE).end()
    assert sidecar.record()["decode_s"] >= 0.03


@pytest.mark.parametrize("ender", ["client", "engine", "timeout"])
def test_last_silence_is_a_stall(start, engine, ender):
    sidecar = start("--engine-timeout", "300ms" if ender == "timeout" else "0")
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept().start().send(TOK)
    client.response().read_exactly(len(TOK))
    time.sleep(0.05)
    if ender != "timeout":
        (client if ender == "client" else call.peer).close()
    record = sidecar.record()
    assert record["phase"] == "decode" and record["max_stall_s"] >= 0.05


@pytest.mark.parametrize(
    ("before", "rest"),
    [(TOK * 8, STOP + DONE), (TOK * 8 + STOP, USE + DONE), (TOK * 8 + STOP, b"")],
    ids=["finish", "usage", "end of the body"],
)
def test_silence_before_a_proper_end_is_a_stall(sidecar, engine, before, rest):
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept().start().send(before)
    client.response().read_exactly(len(before))
    time.sleep(0.1)
    (call.send(rest) if rest else call).end()
    record = sidecar.record()
    assert record["outcome"] == "ok" and record["max_stall_s"] >= 0.1
    assert [stall["length_s"] for stall in record["detail"]["stalls"]] == [record["max_stall_s"]]


def aborted(tokens, **metrics):
    choice = {"index": 0, "message": {"content": "a" * tokens}, "finish_reason": "abort"}
    return {"choices": [choice], "usage": usage(3, tokens), "metrics": metrics}


def test_abort_has_the_phases_that_it_reached(sidecar, play):
    play(sidecar, CHAT, ASK, lambda call: call.respond(aborted(0, generation_time_ms=0.0)))
    play(sidecar, CHAT, ASK, lambda call: call.respond(aborted(10)))
    queued, decoding = sidecar.records(2)
    assert pick(queued, "outcome", "phase", "decode_s") == ("error", "waiting", None)
    assert sidecar.tree(queued).names == []
    assert pick(decoding, "outcome", "phase") == ("error", "decode")


@pytest.mark.parametrize(
    ("route", "body", "error_type"),
    [
        (CHAT, event({"object": "error", "message": "x", "code": 400}) + DONE, "engine_error"),
        (CHAT, TOK + STOP + b'error: {"message":"x"}\n\n' + DONE, "engine_error"),
        (CHAT, TOK + DONE, "incomplete_stream"),
        (CHAT, TOK + delta(1, content="b") + STOP + DONE, "incomplete_stream"),
        (RESPONSES, event({"type": "response.created"}) + DONE, "incomplete_stream"),
        (
            MESSAGES,
            event({"type": "message_delta", "delta": {"stop_reason": None}})
            + event({"type": "message_stop"}),
            "incomplete_stream",
        ),
    ],
)
def test_end_mark_is_no_finish(sidecar, play, route, body, error_type):
    _, response = play(sidecar, route, ASK_STREAM, lambda call: call.stream(body))
    record = sidecar.record()
    assert (response.body, record["outcome"]) == (body, "error")
    assert sidecar.tree(record).engine.attributes["error.type"] == error_type


@pytest.mark.parametrize(
    ("route", "body", "outcome"),
    [
        (CHAT, b"", "error"),
        (CHAT, json.dumps(answer()).encode()[:-5], "error"),
        (CHAT, b'{"object":"error","message":"x"}', "error"),
        (MESSAGES, b'{"content":[{"text":"a"}],"stop_reason":null}', "error"),
        (RESPONSES, b'{"status":"in_progress"}', "error"),
        ("/api/chat", line(message={"content": "a"}, done=False), "error"),
        ("/v1/embeddings", b'{"data":[]}', "ok"),
        ("/v2/models/m/generate", b'{"text_output":"a"}', "ok"),
        ("/generate", b'{"text":["of an unknown server"]}', "ok"),
        ("/generate", b'["of an unknown server"]', "ok"),
        ("/generate", b"of an unknown server", "ok"),
        ("/generate", b'{"text":"cut', "error"),
        ("/generate", b'[{"text":"cut', "error"),
        ("/generate", b"", "error"),
        ("/completion", b'{"tokens":[1]}', "ok"),
        (CHAT, b"{" + b'"too large to read":1,' * 100_000 + b'"a":1}', "ok"),
    ],
    ids=range(16),
)
def test_200_is_a_finish_only_where_nothing_else_could_say(sidecar, play, route, body, outcome):
    _, response = play(sidecar, route, ASK | {"stream": False}, lambda call: call.respond(body))
    assert (response.status, response.body, sidecar.record()["outcome"]) == (200, body, outcome)


def test_call_that_generates_nothing_is_no_sample(start, play):
    sidecar = start("--engine-slots", "1")
    calls = [
        (RESPONSES, lambda call: call.respond({"status": "queued", "background": True})),
        ("/api/generate", lambda call: call.respond({"done": True, "done_reason": "load"})),
        ("/api/chat", lambda call: call.respond({"done": True, "done_reason": "unload"})),
        (CHAT, lambda call: call.respond({"id": "to be polled"}, 202)),
        (CHAT, lambda call: call.respond(b"moved", 307, {"Location": "/elsewhere"})),
    ]
    for route, reply in calls:
        play(sidecar, route, ASK, reply)
    for record in sidecar.records(len(calls)):
        assert pick(record, "outcome", "finish_reason", "generated_nothing") == ("ok", None, True)
        assert record["latency_s"] > 0 and sidecar.tree(record).names == ["queue"]
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    sidecar.records(len(calls) + 1)
    summary = sidecar.api("/api/summary")
    assert summary["success_count"] == len(calls) + 1
    assert summary["latency_stats_s"]["count"] == summary["queue_stats_s"]["count"] == 1
    assert sidecar.metric("gen_ai_server_request_duration_seconds_count") == 1
    assert sidecar.metric("tracecar_queue_duration_seconds_count") == 1


@pytest.mark.parametrize("sized", [False, True])
def test_stream_labelled_as_json_is_a_stream(start, play, sized):
    def reply(call):
        send = call.respond if sized else call.stream
        send(TOK + STOP + USE + DONE, content_type="application/json")

    sidecar = start("--request-usage")
    assert play(sidecar, CHAT, ASK_STREAM, reply)[1].body == TOK + STOP + DONE
    record = sidecar.record()
    assert pick(record, "outcome", "stream", "input_length") == ("ok", True, 3)
    assert record["ttft_s"] is not None


@pytest.mark.parametrize("is_tabby", [True, False])
def test_usage_beside_a_finish_is_removed_only_if_it_was_added(start, play, is_tabby):
    finish = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
    counts = usage(3, 1) | ({"prompt_tokens_per_sec": None} if is_tabby else {})
    last = event(finish | {"usage": counts})
    events = [each.replace(b"\n", b"\r\n") for each in (TOK, last, DONE)]
    sidecar = start("--request-usage")
    _, response = play(sidecar, CHAT, ASK_STREAM, after(0, *events))
    expected = TOK + (event(finish) if is_tabby else last) + DONE
    assert response.body == expected.replace(b"\n", b"\r\n")
    assert pick(sidecar.record(), "outcome", "input_length", "output_length") == ("ok", 3, 1)


def test_stream_labelled_as_json_need_not_have_been_asked_for(sidecar, play):
    events = TOK + STOP + USE + DONE
    _, response = play(sidecar, CHAT, ASK, after(0, events, content_type="application/json"))
    assert response.body == events
    assert pick(sidecar.record(), "outcome", "stream", "input_length") == ("ok", True, 3)


def test_stream_of_an_unknown_server_needs_no_finish(sidecar, play):
    play(sidecar, "/generate", {"stream": True}, after(0, event({"text": "a"}), DONE))
    assert pick(sidecar.record(), "outcome", "ttft_s") == ("ok", None)


def test_total_of_a_rerank_is_its_input(sidecar, play):
    play(sidecar, "/v1/rerank", {}, lambda call: call.respond({"usage": {"total_tokens": 5}}))
    assert pick(sidecar.record(), "input_length", "output_length") == (5, None)


@pytest.mark.parametrize(
    ("route", "ask", "reply", "kind", "queue_s"),
    [
        ("/", {"inputs": "a"}, [[0.5, 1]], "embeddings", 0.001),
        ("/invocations", {"inputs": ["a"] * 40}, [[0.5] * 4096] * 40, "embeddings", None),
        ("/embed", {"inputs": "a"}, [[0.5, 1]], "embeddings", 0.001),
        ("/embed_sparse", {"inputs": "a"}, [[{"index": 1, "value": 2}]], "embeddings", 0.001),
        ("/v1/embeddings", {"input": ["a", "b"]}, {"data": []}, "embeddings", None),
        ("/", {"inputs": "a"}, [{"label": "x", "score": 1}], "classify", 0.001),
        ("/", {"inputs": {"source_sentence": "a", "sentences": ["b"]}}, [0.5], "score", 0.001),
        ("/", {"query": "a", "texts": ["b", "c"]}, [{"index": 0, "score": 1}], "rerank", None),
    ],
    ids=range(8),
)
def test_text_embeddings_inference(sidecar, play, route, ask, reply, kind, queue_s):
    def respond(call):
        time.sleep(0.01)
        headers = {"x-compute-tokens": "7", "x-queue-time": "1", "x-inference-time": "2"}
        call.respond(json.dumps(reply).encode(), headers=headers)

    play(sidecar, route, ask, respond)
    figures = pick(sidecar.record(), "outcome", "request_type", "input_length", "queue_s")
    assert figures == ("ok", kind, 7, queue_s)


def test_tokenizer_of_lmdeploy_is_no_embedding(sidecar, play):
    reply = {"input_ids": [1], "length": 1}
    _, response = play(sidecar, "/v1/encode", {"input": "a"}, lambda call: call.respond(reply))
    assert (response.json(), sidecar.api("/api/requests")["requests"]) == (reply, [])


def test_lines_labelled_as_json_are_a_stream(sidecar, play):
    lines = line(response="a", done=False), line(done=True, done_reason="stop", eval_count=2)
    play(sidecar, "/api/generate", ASK, after(0, *lines, content_type="application/json"))
    assert pick(sidecar.record(), "outcome", "output_chunks", "output_length") == ("ok", 1, 2)


@pytest.mark.parametrize("label", ["application/json", "text/event-stream"])
def test_whole_answer_to_a_stream_request_is_read_and_left_alone(start, play, label):
    body = b"\n" + json.dumps(answer(), indent=1).encode()
    sidecar = start("--request-usage")
    _, response = play(sidecar, CHAT, ASK_STREAM, after(0, body[:1], body[1:], content_type=label))
    assert response.body == body
    assert pick(sidecar.record(), "outcome", "input_length", "ttft_s") == ("ok", 3, None)


@pytest.mark.parametrize(
    "reply",
    [
        lambda call: call.respond(status=400),
        lambda call: call.respond(status=404),
        lambda call: call.stream(event({"error": {"code": 400}}), DONE),
    ],
    ids=["400", "404", "inside a 200"],
)
@pytest.mark.parametrize("slots", ["0", "1"])
def test_refusal_has_no_phase(start, play, reply, slots):
    sidecar = start("--engine-slots", slots)
    play(sidecar, CHAT, ASK_STREAM, reply)
    record = sidecar.record()
    assert pick(record, "outcome", "phase") == ("error", None)
    assert sidecar.tree(record).names == ["queue"] * int(slots)


def test_queue_in_the_engine_counts_under_a_slot(start, engine):
    sidecar = start("--engine-slots", "1")
    sidecar.request("POST", CHAT, ASK)
    call = engine.accept()
    time.sleep(0.05)
    metrics = {"queue_time_ms": 30, "time_to_first_token_ms": 5, "generation_time_ms": 5}
    call.respond(answer(metrics=metrics))
    assert pick(sidecar.record(), "queue_s", "prefill_s") == (0.03, 0.005)


@pytest.mark.parametrize("ahead", [None, "running", "cancelled"])
def test_unexplained_wait_is_a_queue_only_behind_another_request(sidecar, engine, ahead):
    if ahead:
        first = sidecar.request("POST", CHAT, ASK)
        first_call = engine.accept()
    if ahead == "cancelled":
        first.close()
        sidecar.record()
    client = sidecar.request("POST", CHAT, ASK, {"X-Request-Id": "it"})
    call = engine.accept()
    time.sleep(0.2)
    if ahead == "running":
        first_call.respond(answer())
    call.respond(answer(timings={"prompt_ms": 5, "predicted_ms": 5}))
    client.whole_response()
    (record,) = [each for each in sidecar.records(2 if ahead else 1) if each["request_id"] == "it"]
    assert record["prefill_s"] == 0.005
    assert record["queue_s"] >= 0.19 if ahead else record["queue_s"] is None


@pytest.mark.parametrize("resumable", [False, True])
def test_stream_that_can_be_resumed_runs_on_after_its_client(start, engine, play, resumable):
    sidecar = start("--engine-slots", "1")
    client = sidecar.request(
        "POST", CHAT, ASK_STREAM, {"X-Conversation-Id": "c"} if resumable else {}
    )
    engine.accept().start(headers={"Server": "llama.cpp"}).send(TOK)
    client.response().read_exactly(len(TOK))
    client.close()
    sidecar.record()
    play(sidecar, CHAT, ASK_STREAM, after(0.05, TOK + STOP + DONE))
    assert (sidecar.records(2)[1]["prefill_s"] is None) == resumable


@pytest.mark.parametrize("timed", [False, True])
def test_loading_notice_of_llama_swap_is_no_output(start, engine, timed):
    def notice(text):
        said = {"choices": [{"delta": {"reasoning_content": text}}]}
        return event(json.dumps(said, separators=(",", ":"), ensure_ascii=False))

    sidecar = start("--engine-slots", "1")
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    notices = b"".join(map(notice, ["━━━━━", "\n", "llama", "-swap", ".", "Done!"]))
    call = engine.accept().start().send(notices)
    assert client.response().read_exactly(len(notices)) == notices
    time.sleep(0.2)
    timings = event({"choices": [], "timings": {"prompt_ms": 50}}) if timed else b""
    call.send(TOK + STOP + timings + DONE).end()
    record = sidecar.record()
    assert record["ttft_s"] >= 0.2 and record["output_chunks"] == 1
    assert record["prefill_s"] == (0.05 if timed else None)


def test_placeholder_zeros_wipe_no_count(sidecar, play):
    real = event({"choices": [], "usage": usage(10, 4, 8)})
    zeros = [event({"choices": [], "usage": usage(*counts)}) for counts in [(10, 0, 0), (0, 0)]]
    play(sidecar, CHAT, ASK_STREAM, after(0, TOK, STOP, real, *zeros, DONE))

    start = {"input_tokens": 2, "cache_read_input_tokens": 8}
    last = {"input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 4}
    events = [
        event({"type": "message_start", "message": {"usage": start}}),
        event({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last}),
        event({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 0}}),
    ]
    play(sidecar, MESSAGES, ASK_STREAM, after(0, *events))
    for record in sidecar.records(2):
        assert pick(record, "input_length", "cached_tokens", "output_length") == (10, 8, 4)


def test_content_as_a_list_of_parts(start, play):
    sidecar = start("--capture-content")
    empty = delta(content=[{"type": "text", "text": ""}])
    thought = delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}])
    text = delta(content=[{"type": "text", "text": "a"}, {"type": "text", "text": "b"}])
    play(sidecar, CHAT, ASK_STREAM, after(0, ROLE, empty, thought, text, STOP))
    record = sidecar.record()
    (message,) = json.loads(sidecar.tree(record).engine.attributes["gen_ai.output.messages"])
    assert record["output_chunks"] == 2
    assert {part["type"]: part["content"] for part in message["parts"]} == {
        "reasoning": "hm",
        "text": "ab",
    }


@pytest.mark.parametrize(
    ("route", "last", "is_error"),
    [
        ("/api/pull", line(error="no such model"), True),
        ("/api/create", line(error="no such file", status=400), True),
        ("/api/pull", line(status="success", detail={"error": 0}), False),
        ("/logs", line(error="of something else"), False),
    ],
)
def test_failure_in_lines_of_progress(sidecar, play, route, last, is_error):
    body = line(status="pulling manifest") + last
    reply = after(0, *(bytes([byte]) for byte in body), content_type="application/x-ndjson")
    _, response = play(sidecar, route, {"model": "m"}, reply)
    assert (response.status, response.body) == (200, body)
    (span,) = sidecar.trace(response.header("x-trace-id"))
    assert span.is_error == is_error
    assert not any(key.startswith("gen_ai") for key in span.attributes)
    assert sidecar.api("/api/requests")["requests"] == []
