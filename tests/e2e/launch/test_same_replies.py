"""What tracecar turned on in the engine is taken out of its replies, and kept in the record.

The replies are scripted, in the shapes of vLLM 0.35.0 and SGLang 1.0.1. `make interop` has those.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, event
from harness.fakes import SGLANG, SGLANG_HELP, TRITON, TRITON_HELP, VLLM, VLLM_HELP, started
from harness.wire import BrokenStream

TIMED_HELP = {"FAKE_HELP": f"{VLLM_HELP} --enable-per-request-metrics"}
TIMES = {"time_to_first_token_ms": 0.002, "generation_time_ms": 0.003, "queue_time_ms": 0.001}
COUNTS = {"prompt_tokens": 130, "total_tokens": 132, "completion_tokens": 2}
CACHED = {"prompt_tokens_details": {"cached_tokens": 128}}
MESSAGE = {"type": "message", "content": [], "stop_reason": "end_turn"}
SPLIT = {"input_tokens": 1, "output_tokens": 2}
SPLIT |= {"cache_creation_input_tokens": 1, "cache_read_input_tokens": 128}
MERGED = {"input_tokens": 130, "output_tokens": 2}


def compact(document):
    return json.dumps(document, separators=(",", ":"))


def chat(usage, text="a", **more):
    choice = {"index": 0, "message": {"content": text}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": usage, **more}


def whole(wrapper, backend, path, document):
    client = wrapper.request("POST", path, ASK)
    backend.accept().respond(compact(document))
    return client.whole_response()


@pytest.fixture
def vllm(wrap):
    """Its Python has no OpenTelemetry, so the timings have to come in the replies."""
    return wrap(command=VLLM, env=TIMED_HELP).wait_until_ready()


@pytest.fixture
def sglang(wrap, python_sdk):
    return wrap(command=SGLANG, env=python_sdk | {"FAKE_HELP": SGLANG_HELP}).wait_until_ready()


@pytest.mark.parametrize(
    "path", [CHAT, "/v1/chat/%63ompletions", f"{CHAT}%0A", f"{CHAT}#x", "/invocations"]
)
def test_a_whole_reply_is_as_it_would_have_been(vllm, backend, path):
    response = whole(vllm, backend, path, chat(COUNTS | CACHED, metrics=TIMES))
    assert response.body.decode() == compact(chat(COUNTS, metrics=None))
    assert response.header("content-length") == str(len(response.body))
    record = vllm.record()
    assert (record["cached_tokens"], record["queue_source"]) == (128, "engine")


@pytest.mark.parametrize("body", [{"prompt_embeds": "AAA", "input": "x"}, {"documents": ["x"]}])
def test_so_it_is_whatever_the_request_is_taken_for(vllm, backend, body):
    client = vllm.request("POST", "/invocations", body)
    backend.accept().respond(compact(chat(COUNTS | CACHED, metrics=TIMES)))
    assert client.whole_response().body.decode() == compact(chat(COUNTS, metrics=None))


@pytest.mark.parametrize(("size", "has_length"), [(500_000, True), (5_000_000, False)])
def test_a_large_reply_is_restored_too(vllm, backend, size, has_length):
    sent = chat(COUNTS | CACHED, "x" * size, prompt_text="y" * size, metrics=TIMES)
    client = vllm.request("POST", CHAT, ASK)
    call = backend.accept()
    with ThreadPoolExecutor() as pool:
        pool.submit(call.respond, compact(sent))
        response = client.whole_response()
    assert response.body.decode() == compact(sent | {"usage": COUNTS, "metrics": None})
    assert bool(response.header("content-length")) == has_length


def test_a_reply_that_breaks_off_is_still_seen_to(vllm, backend):
    client = vllm.request("POST", CHAT, ASK)
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n"
    backend.accept().peer.send(head + b'{"choices":')
    backend.hang_up()
    with pytest.raises(BrokenStream):
        client.whole_response()


@pytest.mark.parametrize("size", [10, 2_000_000])
def test_so_it_is_by_a_client_that_has_no_chunks(vllm, backend, size):
    """It gets the engine's length, or a reset if the head has already left without one."""
    ask = compact(ASK)
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 9000000\r\n\r\n"

    def break_off():
        backend.accept().peer.send(head + b'{"choices":"' + b"x" * size)
        backend.hang_up()

    client = vllm.request("GET", "/health")
    client.whole_response()
    client.send(f"POST {CHAT} HTTP/1.0\r\nContent-Length: {len(ask)}\r\n\r\n{ask}".encode())
    with ThreadPoolExecutor() as pool, client.sock.makefile("rb") as received:
        pool.submit(break_off)
        if size == 10:
            assert b"Content-Length: 9000000\r\n" in received.read()
        else:
            with pytest.raises(ConnectionResetError):
                received.read()
    assert vllm.record()["outcome"] == "error"


def test_a_stream_that_asked_for_usage_gets_only_that(vllm, backend):
    client = vllm.request("POST", CHAT, ASK_STREAM | {"stream_options": {"include_usage": True}})
    call = backend.accept().start().send(TOK)
    response = client.response()
    assert response.read_exactly(len(TOK)) == TOK
    call.send(STOP, event(compact({"choices": [], "usage": COUNTS | CACHED, "metrics": TIMES})))
    call.send(DONE).end()
    assert response.read_body() == STOP + event(compact({"choices": [], "usage": COUNTS})) + DONE
    assert vllm.record()["cached_tokens"] == 128


@pytest.mark.parametrize("engine_name", ["vllm", "sglang"])
def test_messages_counts_the_whole_prompt(request, backend, engine_name):
    wrapper = request.getfixturevalue(engine_name)
    response = whole(wrapper, backend, "/v1/messages", MESSAGE | {"usage": SPLIT})
    assert response.body.decode() == compact(MESSAGE | {"usage": MERGED})

    def stream(usage):
        start = {"type": "message_start", "message": {"content": [], "usage": usage}}
        end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}
        return b"".join(b"event: e\n" + event(compact(one)) for one in (start, end))

    client = wrapper.request("POST", "/v1/messages", ASK_STREAM)
    backend.accept().stream(stream(SPLIT))
    assert client.whole_response().body == stream(MERGED)
    figures = [(r["input_length"], r["cached_tokens"]) for r in wrapper.records(2)]
    assert figures == [(130, 128)] * 2


def test_coheres_cached_count_goes(vllm, backend):
    usage = {"tokens": {"input_tokens": 130}}
    response = whole(vllm, backend, "/cohere/v2/chat", {"usage": usage | {"cached_tokens": 128}})
    assert response.body.decode() == compact({"usage": usage})


def test_the_users_own_members_of_those_names_stay(vllm, backend):
    own = {"usage": SPLIT | CACHED, "metrics": TIMES}
    document = {"metadata": own, "output": [own], "text": compact(own), "status": "completed"}
    response = whole(vllm, backend, "/v1/responses", document | {"metrics": TIMES})
    assert response.body.decode() == compact(document)


def test_what_the_user_turned_on_stays(wrap, backend):
    wrapper = wrap(command=f"{VLLM} --enable-prompt-tokens-details", env=TIMED_HELP)
    response = whole(
        wrapper.wait_until_ready(), backend, CHAT, chat(COUNTS | CACHED, metrics=TIMES)
    )
    assert response.json() == chat(COUNTS | CACHED, metrics=None)


def test_spans_are_preferred_and_come_for_every_request(wrap, python_sdk):
    env = TIMED_HELP | python_sdk | {"OTEL_TRACES_SAMPLER": "always_off"}
    engine = started(wrap(command=VLLM, env=env))
    assert "--otlp-traces-endpoint" in engine.argv
    assert "--enable-per-request-metrics" not in engine.argv
    assert engine.env["OTEL_TRACES_SAMPLER"] == "always_on"


def test_spans_do_not_go_to_the_environments_proxy(wrap, python_sdk):
    env = python_sdk | {"http_proxy": "http://proxy.invalid", "no_proxy": "example.com"}
    variables = started(wrap(command=VLLM, env=env)).env
    assert variables["no_grpc_proxy"] == "example.com,127.0.0.1"
    assert variables["no_proxy"] == "example.com"


def test_vllm_is_not_asked_for_usage_where_that_would_show(vllm, backend):
    client = vllm.request("POST", CHAT, ASK_STREAM | {"n": 2})
    call = backend.accept()
    call.stream(STOP, DONE)
    assert (json.loads(call.body), client.whole_response().status) == (ASK_STREAM | {"n": 2}, 200)


@pytest.mark.parametrize(
    ("details", "restored"),
    [({}, None), ({"image_tokens": 7}, {"cached_tokens": 0, "image_tokens": 7})],
)
def test_sglangs_cache_report_goes(sglang, backend, details, restored):
    sent = chat(COUNTS | {"prompt_tokens_details": {"cached_tokens": 128} | details})
    response = whole(sglang, backend, CHAT, sent)
    assert response.body.decode() == compact(chat(COUNTS | {"prompt_tokens_details": restored}))
    assert sglang.record()["cached_tokens"] == 128


def test_sglangs_streamed_completions_have_no_null_in_its_place(sglang, backend):
    ask = {"prompt": "x", "stream": True, "stream_options": {"include_usage": True}}
    finish = {"choices": [{"index": 0, "text": "a", "finish_reason": "stop"}]}
    client = sglang.request("POST", "/v1/completions", ask)
    last = event(compact({"choices": [], "usage": COUNTS | CACHED}))
    backend.accept().stream(event(finish), last, DONE)
    restored = event(compact({"choices": [], "usage": COUNTS}))
    assert client.whole_response().body == event(finish) + restored + DONE
    assert sglang.record()["cached_tokens"] == 128


@pytest.mark.parametrize("flag", ["", "--model-path="])
@pytest.mark.parametrize(("family", "is_added"), [("KimiK3", False), ("Llama", True)])
def test_a_local_model_is_known_by_its_architecture(wrap, tmp_path, flag, family, is_added):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/config.json").write_text(compact({"architectures": [f"{family}ForCausalLM"]}))
    command = f"sglang serve {flag}m --port PORT"
    engine = started(wrap(command=command, env={"FAKE_HELP": SGLANG_HELP}, cwd=tmp_path))
    assert ("--enable-cache-report" in engine.argv) == is_added


def test_sglang_opens_nothing_that_was_closed(sglang, backend):
    assert "--enable-metrics" not in started(sglang).argv
    targets = {
        "/set_trace_level?level=3": "/set_trace_level?level=1",
        "/set_trace_%6cevel?%6cevel=0": "/set_trace_%6cevel?level=1",
        "/set_trace_level": "/set_trace_level",
    }
    for query in "level=x&level=3", "level=%2B3.0", "level=+1_0%C2%A0", "level=-0", "x&level=%33":
        targets[f"/set_trace_level?{query}"] = "/set_trace_level?level=1"
    for query in "level=-1", "level=1.5", "lvl=2", "level=3&level=-1", "level=1e1", "level=&x=1":
        targets[f"/set_trace_level?{query}"] = f"/set_trace_level?{query}"
    for target, forwarded in targets.items():
        sglang.request("GET", target).whole_response()
        assert backend.received[-1].target == forwarded


def test_tritons_trace_settings_are_neither_shown_nor_changed(wrap, backend):
    triton = wrap(command=TRITON, env={"FAKE_HELP": TRITON_HELP}).wait_until_ready()

    def ask(method, body, target="/v2/models/m/trace/%73etting"):
        response = triton.request(method, target, body).whole_response()
        assert (backend.received[-1].method, backend.received[-1].body) == ("GET", b"")
        return response

    assert ask("GET", None).json()["trace_level"] == ["OFF"]
    assert ask("POST", {"trace_level": ["TENSORS"]}).status == 400
    assert ask("POST", {"trace_rate": "7"}, "/v2/trace/setting").json()["trace_rate"] == "7"
    assert ask("POST", {"trace_rate": "often"}).status == 400
    large = {"trace_rate": "7" * (2 << 20)}
    assert triton.request("POST", "/v2/trace/setting", large).whole_response().status == 413


def test_a_repeated_id_reaches_an_engine_that_keeps_traceparent_as_it_is(sglang, backend):
    for _ in range(2):
        client = sglang.request("POST", CHAT, ASK, {"X-Request-Id": "again"})
        call = backend.accept()
        call.respond()
        assert (call.header("x-request-id"), client.whole_response().status) == ("again", 200)


def test_ollamas_completions_get_no_usage_of_zeros(wrap, backend):
    ollama = wrap(command="OLLAMA_HOST=127.0.0.1:0 ollama serve").wait_until_ready()
    choice = {"text": "a", "index": 0, "finish_reason": "length"}
    plain = {"choices": [choice], "system_fingerprint": "fp_ollama"}
    client = ollama.request("POST", "/v1/completions", {"prompt": "x", "stream": True})
    zeros = event(compact(plain | {"usage": dict.fromkeys(COUNTS, 0)}))
    backend.accept().stream(zeros, event(plain | {"choices": [], "usage": COUNTS}), DONE)
    assert client.whole_response().body == event(compact(plain)) + DONE
    assert ollama.record()["input_length"] == 130


@pytest.mark.parametrize("choices", [[], [{"index": 0, "delta": {}, "finish_reason": "stop"}]])
@pytest.mark.parametrize("options", [{}, {"stream_options": {"include_usage": True}}])
def test_a_stream_that_breaks_off_in_an_event_shows_no_addition(vllm, backend, choices, options):
    client = vllm.request("POST", CHAT, ASK_STREAM | options)
    last = compact({"choices": choices, "usage": COUNTS | CACHED})
    body = TOK + f"data: {last[:-2]}".encode()
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
    backend.accept().peer.send(
        head + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(body), body)
    )
    backend.hang_up()
    with client.sock.makefile("rb") as received:
        seen = received.read()
    assert TOK in seen and b"cached_tokens" not in seen and not seen.endswith(b"0\r\n\r\n")
