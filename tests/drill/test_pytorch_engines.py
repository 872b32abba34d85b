"""vLLM and SGLang on the CPU. A start is slow, so several troubles are caused in turn in one, and
all of their cures are then applied together."""

import pytest
from drill import traffic
from drill.rig import CHAT, Setup, observe_in_turn
from drill.traffic import words
from engines import launch
from harness.ports import reserve_port

CORES = {"vllm": "VLLM::EngineCor", "sglang": "sglang::schedul"}
BLOCK_TOKENS = 32

pytestmark = pytest.mark.parametrize("engine", CORES)


def setup_of(engine, slots, context, kv_tokens=4096):
    if engine == "vllm":
        flags = "--max-num-seqs", slots, "--max-model-len", context
        flags += "--num-gpu-blocks-override", kv_tokens // BLOCK_TOKENS + 1  # one is reserved
    else:
        flags = "--max-running-requests", slots, "--context-length", context
        flags += "--max-total-tokens", kv_tokens
    started = getattr(launch, engine)(reserve_port(), *flags)
    return Setup(tuple(started.command), started.env, launch.MODEL, CHAT, core=CORES[engine])


def each_named(traffics):
    return {name: (True, [name]) for name in traffics}


def none_left(traffics):
    return {name: (False, []) for name in traffics}


def count_on(start, end):
    """Both engines refuse a limit that the context cannot hold. So this has none, and has the model
    count to a number at which it stops."""
    counted = ", ".join(str(number) for number in range(1, start)) + ","
    more = {
        "messages": [
            {"role": "user", "content": "Count."},
            {"role": "assistant", "content": counted},
        ],
        "continue_final_message": True,
        "add_generation_prompt": False,
        "temperature": 0,
        "stop": [str(end)],
    }

    def traffic(trial):
        reply = trial.ask(tokens=None, stream=False, **more)
        return reply.events[-1]["choices"][0]["finish_reason"] == "length"

    return traffic


def test_small_limits(tmp_path, dice, engine):
    """The context holds the numbers to about 74, and the KV cache little more."""
    traffics = {
        "context_overflow": traffic.refused(words(dice, dice.randrange(330, 500))),
        "context_full": count_on(dice.randrange(66, 70), dice.randrange(80, 84)),
        "slots_full": traffic.burst([words(dice, 3) for _ in range(dice.randrange(2, 4))], 16),
        "runaway": traffic.endless(dice.randrange(4, 9), 6),
    }
    setup = setup_of(engine, slots=1, context=320, kv_tokens=384)
    report, found = observe_in_turn(tmp_path, setup, **traffics)
    assert found == each_named(traffics)
    _, found = observe_in_turn(tmp_path, setup.with_cures(report), **traffics)
    assert found == none_left(traffics)


def test_requests_in_each_others_way(tmp_path, dice, engine):
    """Either of two prompts takes more than half of the KV cache."""
    prompts = [words(dice, dice.randrange(440, 470)) for _ in range(2)]
    traffics = {
        "long_prefill": traffic.interrupt(words(dice, dice.randrange(640, 700)), 40),
        "kv_full": traffic.burst(prompts, 60),
    }
    setup = setup_of(engine, slots=4, context=800, kv_tokens=896)
    report, found = observe_in_turn(tmp_path, setup, **traffics)
    assert found == each_named(traffics)
    _, found = observe_in_turn(tmp_path, setup.with_cures(report), **traffics)
    # The pauses are shorter, but the stream loses about as much time in all.
    assert found.pop("long_prefill") in [(False, []), (False, ["long_prefill"])]
    assert found == none_left(["kv_full"])


def test_vllm_preempts(tmp_path, dice, engine):
    """Five blocks hold two prompts, until both need a third."""
    if engine != "vllm":
        pytest.skip("SGLang admits only what it expects to fit")
    prompts = [words(dice, dice.randrange(22, 28)) for _ in range(2)]

    def crowd(trial):
        trial.ask(tokens=2)
        trial.together(prompts, 48)
        lines = trial.sidecar.request("GET", "/metrics").whole_response().body.decode().split("\n")
        (line,) = [each for each in lines if each.startswith("vllm:num_preemptions_total")]
        return float(line.split()[-1]) > 0

    setup = setup_of(engine, slots=4, context=128, kv_tokens=160)
    report, found = observe_in_turn(tmp_path, setup, kv_full=crowd)
    assert found == each_named(["kv_full"])
    _, found = observe_in_turn(tmp_path, setup.with_cures(report), kv_full=crowd)
    assert found == none_left(["kv_full"])


def test_healthy_traffic_and_then_troubles_that_no_setting_cures(tmp_path, dice, engine):
    def look_suspicious(trial):
        for _ in range(4):
            trial.ask(words(dice, 9), 8)
        trial.ask(words(dice, dice.randrange(1400, 1800)), 2)
        trial.together([words(dice, 5) for _ in range(4)], 24)
        trial.ask(tokens=dice.randrange(260, 280))
        return False

    traffics = {
        "engine_hung": traffic.freeze(40, dice.uniform(5, 6)),
        "cpu_starved": traffic.starve(24, dice.choice([2, 3])),
        "engine_exited": traffic.crash(1000, ends_tracecar=True),
    }
    setup = setup_of(engine, slots=4, context=2048)
    _, found = observe_in_turn(tmp_path, setup, healthy=look_suspicious, **traffics)
    assert found == none_left(["healthy"]) | each_named(traffics)
