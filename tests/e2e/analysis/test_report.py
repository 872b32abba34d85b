"""The diagnosis, on made-up logs and through a sidecar. tests/drill tries it on real engines."""

import json
import random
from pathlib import Path

import pytest
from harness.events import ASK, CHAT
from harness.fakes import VLLM
from harness.made_up_rows import EPOCH_S, row, spell, steady, traffic
from harness.ports import reserve_port
from harness.sidecar import run

RELEASED = Path(__file__).parents[2] / "released"


def usual(count=30, **more):
    phases = ("prefill", 0.02), ("decode", 0.49)
    return [row(f"usual{i}", -1000 + i, *phases, tpot_s=0.01, **more) for i in range(count)]


def gave_up(name, at_s, seconds, **more):
    ending = {"outcome": "cancelled", "error": "cancelled", "phase": "waiting"}
    unknown = {"finish_reason": None, "actual_output_tokens": None}
    return row(name, at_s, latency_s=seconds, **ending | unknown | more)


def failed(name, at_s, error_type, error, **more):
    ending = {"outcome": "error", "error_type": error_type, "error": error, "finish_reason": None}
    return row(name, at_s, **{"latency_s": 0.01} | ending | more)


def output_of(*arguments, rows):
    result = run(*arguments, "-", input="".join(json.dumps(each) + "\n" for each in rows).encode())
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout.decode()


def report(*rows, flags=()):
    return json.loads(output_of("report", "--json", *flags, rows=rows))


def causes(*rows, flags=()):
    return [each["cause"] for each in report(*rows, flags=flags)["causes"]]


def explain(name, *rows):
    return json.loads(output_of("explain", "--json", name, rows=rows))


def named(name, *rows):
    return [each for finding in explain(name, *rows)["findings"] for each in finding["requests"]]


def changes(cure):
    return [(each["setting"], each["value"], each["was"]) for each in cure["changes"]]


WORK = ("prefill", 0.1), ("decode", 0.9)
QUEUED = row("it", 0, ("queue", 3), *WORK, concurrency=3, state={"slots": 2})
AHEAD = row("ahead", -1, ("prefill", 0.1), ("decode", 3.9))
ENDLESS = row(
    "endless",
    -1,
    ("prefill", 0.1),
    ("decode", 3.9),
    finish_reason="length",
    actual_output_tokens=4056,
    context_tokens=4096,
)
LONG = row("long", -0.1, ("prefill", 5), ("decode", 0.1), input_length=9000)
OVERFLOW = "HTTP 400: exceed_context_size_error"


def test_healthy_traffic_gets_one_line():
    asked_for = row("asked", 9, ("decode", 20), actual_output_tokens=2000)
    rows = [*usual(state={"version": "1.2"}), LONG, asked_for]
    assert output_of("report", rows=rows) == "vLLM 1.2, 32 requests. No trouble found.\n"


@pytest.mark.parametrize(
    ("it", "cause", "cure"),
    [
        (
            row(
                "it",
                0,
                *WORK,
                engine="Ollama",
                prompt_truncated=True,
                context_tokens=4096,
                detail={"request_bytes": 40000},
            ),
            "context_truncated",
            [("OLLAMA_CONTEXT_LENGTH", "16384", "4096")],
        ),
        (
            row(
                "it",
                0,
                *WORK,
                engine="Ollama",
                prompt_truncated=True,
                context_tokens=512,
                detail={"requested_context_tokens": 512},
            ),
            "context_truncated",
            [("options.num_ctx", "1024", "512")],
        ),
        (
            failed(
                "it",
                0,
                "400",
                OVERFLOW,
                engine="llama.cpp",
                context_tokens=512,
                state={"slots": 2, "kv_tokens": 1024},
                detail={"refused_tokens": 651},
            ),
            "context_overflow",
            [("--ctx-size", "4096", "1024")],
        ),
        (
            row(
                "it",
                0,
                *WORK,
                finish_reason="length",
                input_length=429,
                actual_output_tokens=83,
                requested_output_tokens=2000,
                context_tokens=512,
            ),
            "context_full",
            [("--max-model-len", "4096", "512")],
        ),
        (QUEUED, "slots_full", [("--max-num-seqs", "3", "2")]),
        (
            QUEUED | {"engine": "llama.cpp", "context_tokens": 512},
            "slots_full",
            [("--parallel", "3", "2"), ("--ctx-size", "1536", None)],
        ),
        (
            row("it", 0, *WORK, state={"watched_s": 1, "cpu_s": 0.4, "cpu_wait_s": 0.6}),
            "cpu_starved",
            [],
        ),
        (row("it", 0, *WORK, engine="Ollama", state={"gpu_share": 0.6}), "cpu_offload", []),
    ],
)
def test_report_and_explanation_agree_on_cause_and_cure(it, cause, cure):
    (reported,) = report(it)["causes"]
    assert (reported["cause"], changes(reported["cure"])) == (cause, cure)
    assert (reported["requests"], reported["examples"]) == (1, [it["span_id"]])
    explanation = explain("it", it)
    (finding,) = [each for each in explanation["findings"] if each["cause"]]
    assert (finding["cause"], finding["cure"]) == (cause, reported["cure"])
    assert explanation["headline"].endswith(reported["text"].partition(". ")[0] + ".")


@pytest.mark.parametrize(
    ("engine", "kv_tokens", "expected"),
    [
        ("llama.cpp", 1024, {"--ctx-size": "12288", "--parallel": "3"}),
        ("llama.cpp", 512, {"--ctx-size": "12288", "--parallel": "3"}),
        ("vLLM", 9000, {"--max-model-len": "4096", "--max-num-seqs": "3"}),
        ("SGLang", 9000, {"--context-length": "4096", "--max-running-requests": "3"}),
    ],
)
def test_cures_agree_on_a_setting_that_they_share(engine, kv_tokens, expected):
    """The slots of llama.cpp divide a context of 1,024 tokens, or share one of 512."""
    state = {"slots": 2, "kv_tokens": kv_tokens}
    same = {"engine": engine, "context_tokens": 512, "state": state}
    refused = failed("refused", 0, "400", OVERFLOW, detail={"refused_tokens": 3000}, **same)
    cut = row("cut", 9, *WORK, finish_reason="length", input_length=462, **same)
    found = report(refused, cut, row("it", 20, ("queue", 3), *WORK, concurrency=3, **same))
    assert len(found["causes"]) == 3
    values = {change[:2] for each in found["causes"] for change in changes(each["cure"])}
    assert values == set(expected.items())


def test_cures_agree_though_their_troubles_were_under_different_settings():
    def under(context_tokens):
        state = {"slots": 1, "kv_tokens": context_tokens}
        return {"engine": "llama.cpp", "context_tokens": context_tokens, "state": state}

    queued = row("it", 0, ("queue", 3), *WORK, concurrency=4, **under(4096))
    refused = failed("refused", 99, "400", OVERFLOW, detail={"refused_tokens": 872}, **under(256))
    found = report(queued, refused)["causes"]
    assert [changes(each["cure"])[-1][:2] for each in found] == [("--ctx-size", "16384")] * 2


@pytest.mark.parametrize(
    ("state", "tokens", "expected"),
    [
        ({}, {}, ["kv_full"]),
        ({}, {"input_length": 300}, []),
        ({}, {"cached_tokens": 400}, []),
        ({}, {"cached_tokens": None}, []),
        ({"queued_kv_usage": 0.1}, {}, []),
        ({"slots": 1}, {}, ["slots_full"]),
    ],
)
def test_request_that_does_not_fit_waits_at_a_half_empty_kv_cache(state, tokens, expected):
    load = {"running": 1, "waiting": 1, "kv_usage": 0.6, "queued_kv_usage": 0.55}
    state = {"slots": 8, "kv_tokens": 1000} | load | state
    tokens = {"input_length": 500, "cached_tokens": 0} | tokens
    assert (
        causes(row("it", 0, ("queue", 3), *WORK, concurrency=2, state=state, **tokens)) == expected
    )


@pytest.mark.parametrize(("throttled", "words"), [(0.9, "CPU limit"), (0.1, "CPUs of its own")])
def test_cpu_quota_is_told_from_a_busy_host(throttled, words):
    state = {"watched_s": 1, "cpu_s": 0.4, "cpu_wait_s": 0.6, "throttled_share": throttled}
    (found,) = report(row("it", 0, *WORK, state=state))["causes"]
    assert (found["cause"], words in found["cure"]["text"]) == ("cpu_starved", True)
    assert causes(row("it", 0, *WORK, state=state | {"cpu_wait_s": 0.02})) == []


def test_frozen_requests_are_not_blamed_on_each_other():
    hung = {"hung_s": 20}
    ending = {"outcome": "cancelled", "error": "cancelled", "phase": "decode"}
    first = row(
        "first", 0, ("prefill", 0.1), ("decode", 20.9), stalls=[(1, 20)], state=hung, **ending
    )
    second = gave_up("second", 1.2, 19.8, concurrency=2, state=hung)
    assert causes(first, second) == ["engine_hung"]
    assert explain("second", first, second)["headline"].endswith("The engine hung.")
    assert named("first", first, second) == named("second", first, second) == []
    for each in (first, second):
        each["detail"]["engine_state"] = {}
    assert named("first", first, second) == named("second", first, second) == []


def test_full_kv_cache_is_not_blamed_on_other_requests():
    state = {"slots": 8, "running": 2, "preemptions": 1}
    waiting = row("it", 0, ("queue", 3), *WORK, concurrency=3, state=state)
    paused = row("paused", -1, ("prefill", 0.1), ("decode", 9), stalls=[(1, 5)], state=state)
    (found,) = report(waiting, paused, LONG)["causes"]
    assert (found["cause"], found["requests"], found["seconds"]) == ("kv_full", 2, 8)
    assert named("it", waiting, paused, AHEAD) == named("paused", paused, LONG) == []


def test_queue_behind_a_runaway_is_the_runaways_even_in_a_narrow_range():
    rows = [*usual(), ENDLESS, QUEUED]
    (found,) = report(*rows, flags=["--since", "2027-01-15T07:59:00Z"])["causes"]
    assert (found["cause"], found["requests"]) == ("runaway", 2)
    assert changes(found["cure"]) == [("max_tokens", "256", None)]
    assert explain("endless", *rows)["headline"].endswith("far past the usual length.")


def test_reaching_a_high_limit_is_a_runaway_only_where_others_stop():
    limited = ENDLESS | {"requested_output_tokens": 4056}
    assert causes(*usual(), limited) == ["runaway"]
    assert causes(*usual(finish_reason="length"), limited) == []
    assert "It ran to its limit." in explain("endless", limited)["findings"][0]["text"]


def test_short_prompt_behind_a_long_prefill():
    short = row("it", 0, ("prefill", 4.9), ("decode", 0.1), input_length=3, concurrency=2)
    assert causes(short, LONG) == ["long_prefill"]
    assert explain("it", short, LONG)["headline"].endswith("held up by request long.")
    assert named("long", short, LONG) == []


def test_pause_has_the_cause_even_if_the_rest_of_the_decode_is_longer():
    paused = row("it", -1, ("prefill", 0.1), ("decode", 15), stalls=[(0.9, 5)])
    found = {each["kind"]: each["cause"] for each in explain("it", paused, LONG)["findings"]}
    assert (found["stall"], found["decode"]) == ("long_prefill", None)


def test_whole_reply_stalled_by_a_long_prefill():
    whole = row("it", -0.2, ("prefill", 0.02), ("decode", 5.4), stream=False, tpot_s=0.11)
    assert causes(*usual(), whole, LONG) == ["long_prefill"]
    assert explain("it", whole, LONG)["headline"].endswith("held up by request long.")


def test_request_that_gave_up_in_the_queue_held_up_nobody():
    waiter = gave_up("waiter", -0.5, 3, concurrency=2)
    assert named("it", QUEUED, AHEAD, waiter) == ["ahead"]


def test_request_cancelled_in_its_prefill_is_not_behind_the_one_that_it_stalled():
    stalled = row("stalled", -1, ("prefill", 0.1), ("decode", 9), stalls=[(1, 4)])
    long = gave_up("it", 0, 3, concurrency=2)
    assert named("it", long, stalled) == []
    assert named("stalled", long, stalled) == ["it"]


def test_whole_reply_cancelled_in_a_reported_queue():
    whole = gave_up("it", 0, 3, stream=False, concurrency=2)
    whole["timeline"] = [{"name": "queue", "source": "engine", "start_s": 0, "end_s": 2.99}]
    assert [each["kind"] for each in explain("it", whole, AHEAD)["findings"]] == ["queue", "ending"]


def test_engines_on_one_host_do_not_hold_each_other_up():
    def on(each, run_id):
        return each | {"detail": each["detail"] | {"engine_run_id": run_id * 16}}

    rows = [*usual(), on(ENDLESS, "1"), on(QUEUED, "2")]
    assert named("it", *rows) == []
    assert causes(*rows) == ["runaway", "slots_full"]


@pytest.mark.parametrize(
    ("at_s", "more", "was_loaded", "words"),
    [
        (900, {}, None, "had been idle"),
        (20, {"context_tokens": 8192}, None, "another context size"),
        (20, {}, False, "taken its place"),
        (20, {}, None, None),
        (900, {}, True, None),
    ],
)
def test_why_a_model_was_loaded_again(at_s, more, was_loaded, words):
    ollama = {"engine": "Ollama", "context_tokens": 4096}
    first = row("first", 0, ("load", 2), *WORK, **ollama)
    other = row("other", 10, ("load", 2), *WORK, model="other", **ollama)
    state = {"model_was_loaded": was_loaded}
    again = row("it", at_s, ("load", 2), *WORK, state=state, **ollama | more)
    found = report(first, other, again)["causes"]
    expected = [("model_load", 1, True)] if words else []
    assert [(each["cause"], each["requests"], words in each["text"]) for each in found] == expected


def test_broken_reply_is_a_crash_only_if_refusals_follow():
    cut = failed("it", 0, "engine_disconnected", "the engine closed the connection", latency_s=2)
    refused = failed("next", 3, "engine_unreachable", "connection refused")
    assert causes(cut) == ["errors"]
    assert causes(cut, refused) == ["engine_down", "engine_exited"]
    assert explain("it", cut, refused)["headline"].endswith("exited.")


def test_answers_rank_above_time_and_errors_are_split_by_type():
    errors = [failed(f"e{i}", i, kind, "secret") for i, kind in enumerate(["404", "500", "500"])]
    found = report(QUEUED, *errors)["causes"]
    assert [(each["cause"], each["requests"]) for each in found] == [
        ("errors", 2),
        ("errors", 1),
        ("slots_full", 1),
    ]
    assert "secret" not in output_of("report", rows=errors)


def test_queue_at_an_unknown_limit_has_no_cause():
    found = report(row("it", 0, ("queue", 3), *WORK, concurrency=3))
    assert (found["verdict"], found["causes"]) == ("unknown", [])
    assert "1 request queued for 3.00 s" in found["cannot_tell"][0]


def test_unexplained_slowness_says_what_was_ruled_out_and_what_would_tell():
    phases = ("prefill", 0.02), ("decode", 4.9)
    (unwatched,) = report(*usual(), row("it", 0, *phases, tpot_s=0.1))["causes"]
    assert "tracecar -- COMMAND" in unwatched["cure"]["text"]
    assert "CPU" not in unwatched["evidence"][0]
    state = {"watched_s": 4, "cpu_s": 4, "cpu_wait_s": 0.01}
    (watched,) = report(*usual(), row("it", 0, *phases, tpot_s=0.1, state=state))["causes"]
    assert "no long wait for a CPU" in watched["evidence"][0] and "GPU" in watched["cure"]["text"]


def test_traffic_is_not_called_healthy_if_most_of_it_could_not_be_judged():
    damaged = usual(3, request_type="misspelt")
    assert report(*usual(4), *damaged)["verdict"] == "ok"
    found = report(*usual(2), *damaged)
    assert (found["verdict"], found["cannot_tell"][0][:7]) == ("unknown", "3 lines")


def test_slowness_is_judged_against_the_same_model_and_load():
    slow = row("it", 0, ("prefill", 0.02), ("decode", 4.9), tpot_s=0.1)
    assert causes(*usual(), slow) == ["unexplained"]
    assert causes(*usual(), slow | {"model": "larger"}) == []
    assert causes(*usual(), slow | {"concurrency": 16}) == []
    assert causes(*usual(), slow, row("burst", 1, *WORK, concurrency=16)) == []


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_slow_replica_is_named_as_the_summary_names_it(factor):
    rows = [*traffic(steady, "a"), *traffic(lambda at_s: factor, "b"), *traffic(steady, "c")]
    assert "The slowest instance is b" in output_of("summary", "--by", "instance", rows=rows)
    (found,) = report(*rows)["causes"]
    assert (found["cause"], found["instance"], found["requests"]) == ("unexplained", "b", 720)
    took_s = sum(each["latency_s"] for each in rows if each["instance"] == "b")
    assert found["seconds"] == pytest.approx(took_s * (1 - 1 / factor), rel=0.1)


@pytest.mark.parametrize(("factor", "minutes"), [(2, 60), (3, 60), (5, 60), (2, 40), (2, 600)])
def test_slow_spell_is_named_once_and_in_any_order_of_the_records(factor, minutes):
    rows = traffic(spell(factor), minutes=minutes)
    assert output_of("summary", "--every", "5m", rows=rows).startswith("Slower from")
    random.Random(1).shuffle(rows)
    (found,) = report(*rows)["causes"]
    assert found["cause"] == "unexplained"
    when = [found["start_s"] - EPOCH_S, found["end_s"] - EPOCH_S]
    assert when == pytest.approx([1200, 2400], abs=60)
    assert causes(*rows, flags=["--slo", "latency=1h"]) == []


def test_more_load_longer_answers_or_another_model_are_no_slowdown():
    def twice(at_s):
        return 2

    assert causes(*traffic(steady, "a"), *traffic(steady, "b")) == []
    assert causes(*traffic(spell(2.5), load=spell(4))) == []
    assert causes(*traffic(spell(1.7), load=lambda at_s: 1 + 3 * spell(2)(at_s))) == []
    assert causes(*traffic(steady, length=spell(3))) == []
    assert causes(*traffic(steady), *traffic(twice, "b", load=lambda at_s: 5)) == []
    assert causes(*traffic(steady), *[each | {"model": "n"} for each in traffic(twice, "b")]) == []


@pytest.mark.parametrize(("before", "after"), [({"slots": 1}, {"slots": 3}), ({}, {})])
def test_usual_pace_does_not_come_from_a_run_that_ran_fewer_at_once(before, after):
    first = usual(concurrency=3, state=before, detail={"engine_run_id": "1" * 16}, queue_s=0)
    slow = ("prefill", 0.02), ("decode", 4.9)
    more = {"tpot_s": 0.1, "concurrency": 3}
    same_run = row("it", 0, *slow, state=before, detail=first[0]["detail"], queue_s=0, **more)
    next_run = row("it", 0, *slow, state=after, detail={"engine_run_id": "2" * 16}, **more)
    assert causes(*first, same_run) == ["unexplained"]
    assert causes(*first, next_run) == []


def test_slow_client_is_not_the_engines_fault():
    slow = row("it", 0, ("prefill", 0.02), ("decode", 4.9), tpot_s=0.1, client_blocked_s=4)
    assert causes(*usual(), slow) == ["slow_client"]


def test_slo_decides_whose_time_was_lost():
    assert causes(QUEUED, flags=["--slo", "ttft=5s"]) == []
    assert causes(QUEUED, flags=["--slo", "ttft=1s"]) == ["slots_full"]
    assert causes(LONG, flags=["--slo", "ttft=1s"]) == ["unexplained"]


def test_rare_and_small_loss_is_not_reported():
    brief = row("it", 0, ("queue", 0.3), ("decode", 0.3), concurrency=3, state={"slots": 2})
    assert causes(*usual(300), brief) == []


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/requests.jsonl")), ids=lambda p: p.parent.name
)
def test_released_logs_are_counted_whole(path):
    found = json.loads(run("report", "--json", path).stdout)
    assert found["requests"] == len(path.read_text().splitlines())
    assert "The engine is not known" in " ".join(found["cannot_tell"])


@pytest.mark.parametrize(
    ("fixture", "refused_tokens"),
    [
        ("recordings/llama.cpp/error_overflow_chat", 651),
        ("recordings/ollama/error_overflow_api_chat_notruncate", None),
        ("timed/sglang/error_overflow_chat_stream", 1131),
        ("timed/vllm-rust/error_overflow", 1131),
        ("timed/vllm/error_overflow", None),
    ],
)
def test_real_refusals_show_their_cause_but_not_their_message(
    sidecar, engine, fixture, refused_tokens
):
    recorded = json.loads((RELEASED.parent / f"fixtures/{fixture}.json").read_text())
    client = sidecar.request("POST", CHAT, ASK)
    engine.accept().respond(json.loads(recorded["response"]), 400)
    assert client.whole_response().status == 400
    assert sidecar.record()["detail"].get("refused_tokens") == refused_tokens
    assert "length" not in sidecar.record()["error"]
    assert [each["cause"] for each in sidecar.api("/api/report")["causes"]] == ["context_overflow"]


def test_api_status_metric_and_data_directory_agree(start, tmp_path):
    log, data = tmp_path / "requests.jsonl", tmp_path / "data"
    upstream = f"http://127.0.0.1:{reserve_port()}"
    sidecar = start("--data-dir", data, "--request-log", log, upstream=upstream)
    assert sidecar.api("/api/report")["verdict"] == "unknown"
    assert sidecar.request("POST", CHAT, ASK).whole_response().status == 502
    (found,) = sidecar.api("/api/report")["causes"]
    assert (found["cause"], found["examples"]) == ("engine_down", [sidecar.record()["span_id"]])
    (now,) = sidecar.admin("GET", "/api/status").json()["causes"]
    assert (now["cause"], now["requests"]) == ("engine_down", 1)
    assert sidecar.metric("tracecar_cause_requests_total", cause="engine_down") == 1
    assert sidecar.admin("GET", "/api/report?slo=fast").status == 400
    sidecar.stop()
    for path in (data, log):
        assert json.loads(run("report", "--json", path).stdout)["causes"] == [found]


@pytest.mark.parametrize(
    ("flags", "expected"), [("--max-model-len 512", [("--max-model-len", "8192")]), ("", [])]
)
def test_context_is_not_raised_beyond_the_models_own(wrap, backend, flags, expected):
    """That is vLLM's default, and it would refuse to start with more."""
    wrapper = wrap(command=f"{VLLM} {flags}").wait_until_ready()
    wrapper.request("POST", CHAT, ASK)
    message = "This model's maximum context length is 512 tokens. Your prompt has 5000."
    backend.accept().respond({"error": {"message": message}}, 400)
    wrapper.record()
    (found,) = wrapper.api("/api/report")["causes"]
    assert found["cause"] == "context_overflow"
    assert [change[:2] for change in changes(found["cure"])] == expected
