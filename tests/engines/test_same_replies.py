"""vLLM, SGLang and Triton answer the same under tracecar as alone, and lose no figure."""

import pytest
from engines import launch
from harness import network
from interop import sameness
from interop.sameness import KEY, Generation, user, ways_to_stream

PORT = 8000
COMMON = {"model": launch.MODEL, "temperature": 0}


def chat(prompt):
    return COMMON | {"messages": user(prompt), "max_tokens": 3}


def completion(prompt):
    return COMMON | {"prompt": prompt, "max_tokens": 3}


def token_ids(prompt):
    settings = {"max_tokens": 3, "temperature": 0}
    return {"token_ids": list(prompt.encode()), "sampling_params": settings}


def running_usage(prompt):
    options = {"include_usage": True, "continuous_usage_stats": True}
    return chat(prompt) | {"stream": True, "stream_options": options}


def two_choices(prompt):
    return chat(prompt) | {"n": 2, "temperature": 1, "top_k": 1, "seed": 1}


def two_prompts(prompt):
    return completion([prompt, f"Or {prompt}"])


SHARED = sameness.openai_generations(launch.MODEL) | {
    "chat, with running usage": Generation("/v1/chat/completions", running_usage),
    "chat, with an id in its body": Generation(
        "/v1/chat/completions",
        lambda p: chat(p) | dict.fromkeys(["request_id", "rid"], "mine-again"),
    ),
}
SEVERAL = {
    **ways_to_stream("two choices", "/v1/chat/completions", two_choices, counts=False),
    **ways_to_stream("two prompts", "/v1/completions", two_prompts, counts=False),
}
VLLM_RUST = {name: one for name, one in SHARED.items() if not name.startswith("messages")}
del VLLM_RUST["chat, with an escape in its path"]  # it answers 404
VLLM_RUST |= ways_to_stream("token ids", "/inference/v1/generate", token_ids, counts=False)
VLLM = {
    **SHARED,
    **SEVERAL,
    **ways_to_stream("token ids", "/inference/v1/generate", token_ids),
    "batch": Generation(
        "/v1/chat/completions/batch", lambda p: chat(p) | {"messages": [user(p)]}, counts=False
    ),
    "SageMaker's chat": Generation("/invocations", chat),
    "SageMaker's completions": Generation("/invocations", completion),
}
SGLANG = {
    **SHARED,
    **SEVERAL,
    **ways_to_stream(
        "generate",
        "/generate",
        lambda p: {"text": p, "sampling_params": {"max_new_tokens": 3, "temperature": 0}},
        with_usage=False,
    ),
    "SageMaker's chat": Generation("/invocations", chat),
}
SHARED_ROUTES = ["GET /health", "GET /healthXYZ", "GET /metrics", "GET /v1/models", "GET /ping"]
SHARED_ROUTES += ["GET /v1/models/", "GET /docs", "GET /server_info", "POST /tokenize"]
SHARED_ROUTES += ["POST /v1/embeddings", "POST /v1/chat/completions", "GET /v1/responses/none"]
VLLM_ROUTES = [*SHARED_ROUTES, "GET /version", "GET /load", "GET /is_sleeping", "POST /detokenize"]
SGLANG_ROUTES = [*SHARED_ROUTES, "GET /model_info", "GET /v1/loads", "GET /ready"]
SGLANG_ROUTES += [f"GET /set_trace_level{query}" for query in ("", "?level=x", "?level=-1")]
SGLANG_ROUTES += [f"GET /set_trace_level?{query}" for query in ("level=1.5", "lvl=2", "level=2.0")]
SGLANG_ROUTES += ["GET /set_trace_level?level=3&level=x", "GET /set_trace_level?level=x&level=3"]
SGLANG_ROUTES += ["GET /set_trace_level?level=3", "POST /set_trace_%6cevel?level=0"]


def vllm(**options):
    flags = "--host", "0.0.0.0", "--api-key", KEY
    return launch.vllm(PORT, *flags, **options)


def without_spans():
    engine = vllm()
    engine.env["TRACECAR_JOIN_ENGINE_SPANS"] = "false"
    return engine


def with_tracecars_settings(engine):
    """With these the engine's own SDK would send no spans, or keep it from starting."""
    engine.env |= {"OTEL_TRACES_SAMPLER": "always_off", "OTEL_EXPORTER_OTLP_COMPRESSION": "none"}
    engine.env |= {"OTEL_BSP_MAX_QUEUE_SIZE": "100", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "4096"}
    return engine


def sglang():
    return launch.sglang(PORT, "--host", "0.0.0.0", "--api-key", KEY)


@pytest.mark.parametrize(
    ("start", "generations", "routes"),
    [
        pytest.param(lambda: with_tracecars_settings(vllm()), VLLM, VLLM_ROUTES, id="vllm"),
        pytest.param(without_spans, VLLM, VLLM_ROUTES, id="vllm-without-spans"),
        pytest.param(lambda: vllm(rust=True), VLLM_RUST, VLLM_ROUTES, id="vllm-rust"),
        pytest.param(lambda: with_tracecars_settings(sglang()), SGLANG, SGLANG_ROUTES, id="sglang"),
    ],
)
def test_replies_and_access_are_the_same(tmp_path, start, generations, routes):
    engine = start()
    alone, wrapped = sameness.run_both(
        tmp_path,
        engine.command,
        engine.env,
        PORT,
        engine.ready_path,
        generations,
        routes,
        ask_more=lambda run: run.ask_oddly(launch.MODEL),
    )
    sameness.assert_same(alone, wrapped)
    if engine.env.get("VLLM_USE_RUST_FRONTEND") != "1":
        logged = f"{network.CALLER_IPV4}:"
        assert wrapped.log.count(logged) == alone.log.count(logged) > 0

    has_spans = "--otlp-traces-endpoint" in wrapped.log
    assert has_spans == ("OTEL_BSP_MAX_QUEUE_SIZE" in engine.env)
    for (name, cache), record in wrapped.records.items():
        assert record["outcome"] == "ok", name
        if not generations[name].counts:
            continue
        assert record["output_length"] == 3, name
        if cache == "hit":
            assert record["cached_tokens"] >= record["input_length"] - 32, name
        if has_spans or not name.startswith(("messages", "token ids")):
            sources = [record[f"{phase}_source"] for phase in ("queue", "prefill", "decode")]
            assert sources == ["engine"] * 3, name


TRACE_SETTINGS = [
    None,
    {},
    {"trace_level": ["TIMESTAMPS"]},
    {"trace_level": ["TENSORS"]},
    {"trace_level": ["OFF"]},
    {"trace_file": "elsewhere"},
    {"trace_level": ["ALL"]},
    {"trace_rate": "7", "log_frequency": "3"},
    {"trace_rate": None, "log_frequency": None},
]


@pytest.mark.parametrize("flags", [(), ("--http-restricted-api", f"trace:Authorization={KEY}")])
def test_tritons_trace_settings_are_neither_shown_nor_changed(tmp_path, flags):
    engine = launch.triton(PORT, "--http-address", "0.0.0.0", *flags)
    body = {"text_input": "x", "seconds": 0.01}
    generations = {"whole": Generation("/v2/models/whole/generate", lambda _: body)}

    def set_tracing(run):
        for scope in "/v2", "/v2/models/whole", "/v2/models/none":
            for number, settings in enumerate(TRACE_SETTINGS):
                for key in {}, {"Authorization": KEY}:
                    method = "GET" if settings is None else "POST"
                    response = run.ask(method, f"{scope}/trace/setting", settings, key)
                    run.statuses[scope, number, bool(key)] = sameness.comparable(response)

    routes = ["GET /v2", "GET /v2/logging", "GET /v2/models/whole/config", "PUT /v2/trace/setting"]
    alone, wrapped = sameness.run_both(
        tmp_path,
        engine.command,
        engine.env,
        PORT,
        engine.ready_path,
        generations,
        routes,
        ask_more=set_tracing,
    )
    sameness.assert_same(alone, wrapped)
    assert [record["queue_source"] for record in wrapped.records.values()] == ["engine"] * 2
