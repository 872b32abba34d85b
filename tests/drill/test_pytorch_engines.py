"""vLLM and SGLang on the CPU. Each start takes about a minute, so troubles share one where their
cures do not interfere."""

import pytest
from drill import traffic
from drill.rig import Setup, causes, drill, observe
from drill.traffic import words
from engines import launch
from harness.ports import reserve_port


def setup_of(engine, *flags):
    started = getattr(launch, engine)(reserve_port(), *flags)
    return Setup(tuple(started.command), started.env, launch.MODEL)


@pytest.mark.parametrize(
    ("engine", "flag"), [("vllm", "--max-model-len"), ("sglang", "--context-length")]
)
def test_context_overflow_and_slots_full(tmp_path, dice, engine, flag):
    refuse = traffic.refused(words(dice, dice.randrange(140, 200)))
    queue = traffic.burst([words(dice, 3) for _ in range(dice.randrange(2, 4))], 16)
    setup = setup_of(engine, flag, 128)

    def both(trial):
        return refuse(trial), queue(trial)

    happened, report = observe(tmp_path, setup, both)
    assert (happened, causes(report)) == ((True, True), ["context_overflow", "slots_full"])
    for cause in report["causes"]:
        setup = setup.with_cure(cause["cure"])
    happened, after = observe(tmp_path, setup, both)
    assert (happened, causes(after)) == ((False, False), [])


def test_vllm_kv_full(tmp_path, dice):
    """Four usable blocks of 32 tokens hold two prompts, until either needs its third block."""
    prompts = [words(dice, dice.randrange(54, 60)) for _ in range(2)]
    cramped = "--max-num-seqs", 4, "--num-gpu-blocks-override", 5, "--max-model-len", 128

    def crowd(trial):
        trial.ask(tokens=2)
        trial.together(prompts, 32)
        metrics = trial.sidecar.request("GET", "/metrics").whole_response().body.decode()
        (line,) = [
            each for each in metrics.splitlines() if each.startswith("vllm:num_preemptions_total")
        ]
        return float(line.split()[-1]) > 0

    drill(tmp_path, setup_of("vllm", *cramped), crowd, "kv_full")
