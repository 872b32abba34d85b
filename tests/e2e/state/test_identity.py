"""Which engine it is and what its limits are, and that asking does no harm.

The engine is scripted, and repeats real engines' answers. `make interop` asks the real ones.
"""

import json

import pytest
from harness import state
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, answer
from harness.fakes import SGLANG, VLLM, VLLM_HELP, started
from harness.wire import head_bytes, wait_until

NO_LIMITS = dict.fromkeys(
    ["slots", "context_tokens", "kv_tokens", "block_tokens", "prefix_caching"]
)
VLLM_LIMITS = {
    "context_tokens": 1024,
    "kv_tokens": 23296,
    "block_tokens": 32,
    "prefix_caching": True,
}
SGLANG_LIMITS = {
    "slots": 1,
    "context_tokens": 1024,
    "kv_tokens": 4096,
    "block_tokens": 1,
    "prefix_caching": True,
}


@pytest.mark.parametrize(
    ("answers", "reply", "kind", "version", "limits"),
    [
        (state.vllm_answers, state.as_vllm, "vLLM", "0.35.0", VLLM_LIMITS),
        (state.sglang_answers, state.as_sglang, "SGLang", "1.0.1", SGLANG_LIMITS),
        (
            state.llama_cpp_answers,
            state.as_llama_cpp,
            "llama.cpp",
            "b1-3c585b3",
            {"slots": 2, "context_tokens": 4096},
        ),
    ],
)
def test_the_first_reply_shows_the_engine(
    sidecar, engine, play, answers, reply, kind, version, limits
):
    engine.answers = answers()
    assert (sidecar.engine_status()["kind"], engine.asked) == (None, [])
    play(sidecar, CHAT, ASK, reply, {"Authorization": "Bearer clients"})
    record = sidecar.record()
    assert (record["engine"], record["context_tokens"]) == (kind, limits["context_tokens"])
    assert record["prompt_truncated"] is None
    assert record["detail"]["engine_state"]["version"] == version
    status = sidecar.engine_status()
    assert (status["kind"], status["version"], status["state"]) == (kind, version, "serving")
    assert status["limits"] == NO_LIMITS | limits
    assert status["run_id"] == record["detail"]["engine_run_id"]
    assert set(engine.asked_paths()) <= set(engine.answers)
    assert not any(call.header("authorization") for call in engine.asked)


def test_an_upstream_that_does_not_show_itself_is_asked_nothing(sidecar, engine, play):
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer(system_fingerprint="fp_44709d6fcb")))
    play(sidecar, "/v2/models/m/infer", {"inputs": []}, lambda call: call.respond({"outputs": []}))
    assert [(r["engine"], r["context_tokens"]) for r in sidecar.records(2)] == [(None, None)] * 2
    sidecar.stop()
    assert engine.asked == []


def test_asking_can_be_turned_off(start, engine, play):
    engine.answers = state.vllm_answers()
    sidecar = start("--engine-state=false")
    play(sidecar, CHAT, ASK, state.as_vllm)
    assert (sidecar.record()["engine"], sidecar.record()["context_tokens"]) == ("vLLM", None)
    sidecar.stop()
    assert engine.asked == []


def test_a_record_has_the_samples_of_its_own_time(sidecar, engine, play):
    engine.answers = state.vllm_answers()
    play(sidecar, CHAT, ASK, state.as_vllm)
    sidecar.record()
    metrics = engine.answers["/metrics"].decode()
    second_rank = "".join(
        line.replace('engine="0"', 'engine="1"') for line in metrics.splitlines(True)
    )
    second_rank = second_rank.replace("0.0027510316368638543", "0.98")
    second_rank = second_rank.replace(
        'preemptions_total{engine="1",model_name="small"} 0.0', 'preemptions_total{engine="1"} 7.0'
    )
    second_rank = "".join(
        line for line in second_rank.splitlines(True) if "config_info" not in line
    )
    engine.answers["/metrics"] = (metrics + second_rank).encode()

    client = sidecar.request("POST", CHAT, ASK_STREAM)
    call = engine.accept().start().send(TOK)
    sidecar.wait_for_engine(running=2, waiting=0, kv_usage=0.98, preemptions=7)
    call.send(STOP, DONE).end()
    client.whole_response()
    seen = sidecar.records(2)[1]["detail"]["engine_state"]
    assert (seen["running"], seen["waiting"], seen["kv_usage"]) == (2, 0, 0.98)
    assert seen.get("preemptions") in (7, None)  # None if the first sample is too old to compare


def never(call):
    pass


def endlessly(call):
    call.peer.send(head_bytes("HTTP/1.1 200 OK", {"Content-Length": 1 << 40}))
    call.fill(b"[" * 65536)


@pytest.mark.parametrize(
    "props", [never, endlessly, b"\xff{", {"total_slots": -1e99, "build_info": "\x1b[2J"}]
)
def test_a_bad_answer_costs_only_the_limits(sidecar, engine, play, props):
    engine.answers = {"/props": props}
    for _ in range(2):
        assert play(sidecar, CHAT, ASK, state.as_llama_cpp)[1].status == 200
    assert [(r["engine"], r["context_tokens"]) for r in sidecar.records(2)] == [
        ("llama.cpp", None)
    ] * 2
    status = sidecar.engine_status()
    assert (status["state"], status["version"], status["limits"]) == ("serving", None, NO_LIMITS)


def test_a_restart_that_no_request_met_is_a_new_run(sidecar, engine, play):
    engine.answers = state.llama_cpp_answers()
    play(sidecar, CHAT, ASK, state.as_llama_cpp)
    first = sidecar.record()
    engine.answers["/props"]["default_generation_settings"]["n_ctx"] = 512
    play(sidecar, CHAT, ASK, lambda call: call.peer.reset())
    sidecar.wait_for_engine(limits=NO_LIMITS | {"slots": 2, "context_tokens": 512})
    play(sidecar, CHAT, ASK, state.as_llama_cpp)
    last = sidecar.records(3)[2]
    assert (first["context_tokens"], last["context_tokens"]) == (4096, 512)
    assert first["detail"]["engine_run_id"] != last["detail"]["engine_run_id"]


def test_a_route_that_wants_a_key_is_asked_only_once(sidecar, engine, play):
    engine.answers = dict.fromkeys(state.sglang_answers(), lambda call: call.respond({}, 401))
    play(sidecar, CHAT, ASK, state.as_sglang)
    sidecar.record()
    play(sidecar, CHAT, ASK, lambda call: call.peer.reset())
    play(sidecar, CHAT, ASK, state.as_sglang)
    sidecar.records(3)
    assert engine.asked_paths() == list(engine.answers)


def test_a_router_to_several_engines_is_left_alone(sidecar, engine, play):
    for reply in [state.as_vllm, state.as_llama_cpp] * 4:
        play(sidecar, CHAT, ASK, reply)
    assert [record["engine"] for record in sidecar.records(8)] == ["vLLM", "llama.cpp"] * 4
    assert sidecar.engine_status()["kind"] is None


def test_the_command_gives_limits_settings_and_the_key(wrap, backend):
    backend.answers = state.vllm_answers()
    quiet = "--disable-access-log-for-endpoints"
    flags = "--max-num-seqs 7 --api-key sesame --enforce-eager --hf-token=sesame --dtype half"
    env = {
        "FAKE_HELP": f"{VLLM_HELP} {quiet}",
        "VLLM_CPU_KVCACHE_SPACE": "2",
        "VLLM_SECRET": "sesame",
    }
    vllm = wrap(command=f"{VLLM} {flags}", env=env).wait_until_ready()
    status = vllm.wait_for_engine(limits=VLLM_LIMITS | {"slots": 7})
    wanted = {"--max-num-seqs": "7", "--api-key": None, "--enforce-eager": True, "--hf-token": None}
    wanted |= {"--dtype": "half", "VLLM_CPU_KVCACHE_SPACE": "2", "VLLM_SECRET": None}
    assert wanted.items() <= status["settings"].items()
    assert "sesame" not in json.dumps(status)
    assert started(vllm).argv[-2:] == [quiet, "/metrics,/health_generate"]
    keys = {call.target: call.header("authorization") for call in backend.asked}
    assert keys == {
        "/health": None,
        "/metrics": None,
        "/version": None,
        "/v1/models": "Bearer sesame",
    }
    assert vllm.api("/api/requests")["requests"] == []


def test_llama_cpps_key_may_be_in_a_file(wrap, backend, tmp_path):
    (tmp_path / "keys").write_text("first\r\nsecond\r\n")
    wrap(command=f"llama-server --port PORT --api-key-file {tmp_path}/keys").wait_until_ready()
    wait_until(lambda: "/props" in backend.asked_paths())
    assert backend.asked[-1].header("authorization") == "Bearer first"


def test_sglangs_retractions_come_from_its_metrics_if_the_user_has_them_on(wrap, backend):
    backend.answers = state.sglang_answers()
    backend.answers["/server_info"]["enable_metrics"] = True
    backend.answers["/metrics"] = b'sglang:num_retracted_requests_total{tp_rank="0"} 3.0\n'
    sglang = wrap(command=SGLANG).wait_until_ready()
    client = sglang.request("POST", CHAT, ASK)
    call = backend.accept()
    sglang.wait_for_engine(preemptions=3, running=0)
    state.as_sglang(call)
    assert client.whole_response().status == 200


def test_two_engines_on_unix_sockets_are_told_apart(start, serve, tmp_path):
    engines = [serve(unix_path=tmp_path / name) for name in "ab"]
    sidecars = [start(upstream=engine.url) for engine in engines]
    for sidecar, engine in zip(sidecars, engines, strict=True):
        client = sidecar.request("POST", CHAT, ASK)
        engine.accept().respond(answer())
        client.whole_response()
    assert [s.engine_status()["address"] for s in sidecars] == [engine.url for engine in engines]
    assert len({sidecar.record()["detail"]["engine_run_id"] for sidecar in sidecars}) == 2


def response_of(tokens):
    return {"status": "completed", "usage": {"input_tokens": 47, "output_tokens": tokens}}


def message_of(tokens):
    usage = {"input_tokens": tokens and 47, "output_tokens": tokens}
    return {"content": [{"type": "text", "text": ""}], "stop_reason": "end_turn", "usage": usage}


@pytest.mark.parametrize(
    ("sign", "route", "reply", "outcome"),
    [
        (state.as_vllm, "/v1/responses", response_of(0), "error"),
        (state.as_vllm, "/v1/responses", response_of(1), "ok"),
        (state.as_sglang, "/v1/messages", message_of(0), "error"),
        (state.as_sglang, "/v1/messages", message_of(1), "ok"),
        (state.as_llama_cpp, "/v1/messages", message_of(0), "ok"),
    ],
)
def test_a_finished_reply_with_no_token_was_aborted(sidecar, engine, sign, route, reply, outcome):
    for path, respond in (CHAT, sign), (route, lambda call: call.respond(reply)):
        client = sidecar.request("POST", path, ASK)
        respond(engine.accept())
        client.whole_response()
    assert sidecar.records(2)[1]["outcome"] == outcome
