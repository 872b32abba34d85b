"""Cache misses that a setting cures, on vLLM and SGLang."""

from dataclasses import replace

from drill.rig import causes, drill, observe
from drill.test_pytorch_engines import setup_of
from drill.traffic import take_turns, words


def cached_by_the_metrics(name):
    """Their replies have no cached count unless they are told to give one."""

    def reused(trial, reply):
        metrics = trial.sidecar.request("GET", "/metrics").whole_response().body.decode()
        return sum(
            float(line.split()[-1]) for line in metrics.splitlines() if line.startswith(name)
        )

    return reused


def crowd(dice, reused):
    """Two conversations of over 1 KiB each, which a KV cache of 384 tokens cannot hold together."""
    return take_turns([words(dice, dice.randrange(320, 340)) for _ in range(2)], reused)


def small(engine, *flags):
    setup = setup_of(engine, slots=1, context=384, kv_tokens=384)
    return replace(setup, command=(*setup.command, *flags), route="/v1/completions")


def test_vllm_caching_off_and_then_evicted(tmp_path, dice):
    traffic = crowd(dice, cached_by_the_metrics("vllm:prefix_cache_hits_total"))
    setup = small("vllm", "--no-enable-prefix-caching")
    happened, report = observe(tmp_path, setup, traffic)
    assert happened and causes(report) == ["cache_miss"]
    assert report["causes"][0]["cure"]["changes"][0]["setting"] == "--enable-prefix-caching"
    report = drill(tmp_path, setup.with_cures(report), traffic, "cache_miss")
    assert report["causes"][0]["cure"]["changes"][0]["setting"] == "--num-gpu-blocks-override"


def test_sglang_evicted(tmp_path, dice):
    traffic = crowd(dice, cached_by_the_metrics("sglang:cached_tokens_total"))
    report = drill(tmp_path, small("sglang", "--enable-metrics"), traffic, "cache_miss")
    assert report["causes"][0]["cure"]["changes"][0]["setting"] == "--max-total-tokens"
