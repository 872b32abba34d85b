"""Rows of a request log with chosen phases, for tests of the diagnosis."""

import hashlib
import random

EPOCH_S = 1_800_000_000


def row(name, at_s, *phases, state=None, stalls=(), detail=None, **more):
    """Each phase is (name, seconds), and they follow each other."""
    timeline, end_s = [], 0
    for phase, seconds in phases:
        timeline.append(
            {"name": phase, "source": "engine", "start_s": end_s, "end_s": end_s + seconds}
        )
        end_s += seconds
    span_id = hashlib.sha256(name.encode()).hexdigest()[:16]
    gaps = [{"start_s": start_s, "length_s": length_s} for start_s, length_s in stalls]
    return {
        "request_id": name,
        "trace_id": span_id * 2,
        "span_id": span_id,
        "trace_timestamp_s": EPOCH_S + at_s,
        "request_type": "chat",
        "engine": "vLLM",
        "model": "m",
        "stream": True,
        "outcome": "ok",
        "finish_reason": "stop",
        "concurrency": 1,
        "input_length": 40,
        "actual_output_tokens": 50,
        "latency_s": end_s,
        "ttft_s": next((p["start_s"] for p in timeline if p["name"] == "decode"), None),
        **{f"{phase}_s": seconds for phase, seconds in phases},
        "timeline": timeline,
        "detail": {"stalls": gaps, "engine_state": state or {}, **(detail or {})},
        **more,
    }


def traffic(slowness, instance="a", minutes=60, load=lambda at_s: 2, length=lambda at_s: 1):
    """A request every five seconds, with lengths and a pace that vary by chance."""
    chance = random.Random(instance)
    rows = []
    for at_s in range(0, 60 * minutes, 5):
        tokens = 2 + int(40 * length(at_s) * chance.lognormvariate(0, 0.5))
        tpot_s = 0.02 * slowness(at_s) * chance.lognormvariate(0, 0.15)
        phases = ("prefill", 5 * tpot_s), ("decode", tpot_s * (tokens - 1))
        more = {"instance": instance, "concurrency": load(at_s), "actual_output_tokens": tokens}
        rows.append(row(f"{instance}{at_s}", at_s, *phases, tpot_s=tpot_s, **more))
    return rows


def steady(at_s):
    return 1


def spell(factor):
    return lambda at_s: factor if 1200 <= at_s < 2400 else 1
