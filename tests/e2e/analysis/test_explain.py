"""`tracecar explain`, on logs whose times are made up so that each cause is plain."""

import gzip
import hashlib
import json
from pathlib import Path

import pytest
from harness.sidecar import run

EPOCH_S = 1_800_000_000
RELEASED_LOG = Path(__file__).parents[2] / "released" / "0359194" / "requests.jsonl"


def span_of(name):
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def row(name, at_s, *phases, stalls=(), detail=None, **more):
    """Each phase is (name, seconds) or (name, seconds, source), and they follow each other."""
    timeline, end_s = [], 0
    for phase, seconds, *source in phases:
        source = source[0] if source else "engine"
        timeline.append(
            {"name": phase, "source": source, "start_s": end_s, "end_s": end_s + seconds}
        )
        end_s += seconds
    gaps = [{"start_s": start_s, "length_s": length_s} for start_s, length_s in stalls]
    return {
        "request_id": name,
        "trace_id": span_of(name) * 2,
        "span_id": span_of(name),
        "trace_timestamp_s": EPOCH_S + at_s,
        "request_type": "chat",
        "stream": True,
        "outcome": "ok",
        "latency_s": end_s,
        "ttft_s": next((p["start_s"] for p in timeline if p["name"] == "decode"), None),
        "timeline": timeline,
        "detail": {"stalls": gaps, **(detail or {})},
        **more,
    }


def cancelled(name, at_s, seconds, **more):
    ending = {"outcome": "cancelled", "error": "cancelled", "phase": "waiting"}
    return row(name, at_s, latency_s=seconds, **ending, **more)


def lines(*rows):
    return "".join(json.dumps(each) + "\n" for each in rows).encode()


def explain(*rows, id="it"):
    result = run("explain", "--json", id, "-", input=lines(*rows))
    assert (result.returncode, result.stderr) == (0, b"")
    return json.loads(result.stdout)


def largest(*rows):
    explanation = explain(*rows)
    seconds = [finding["seconds"] for finding in explanation["findings"]]
    assert seconds == sorted(seconds, reverse=True)
    assert sum(seconds) <= explanation["latency_s"] + 1e-6
    finding = explanation["findings"][0]
    assert finding["inferred"] == ("inferred from overlap" in finding["text"])
    return finding | {"headline": explanation["headline"]}


def kinds(*rows):
    return [finding["kind"] for finding in explain(*rows)["findings"]]


DECODING = row("busy", -5, ("prefill", 0.1), ("decode", 7.9))
STALLED = row("it", 0, ("prefill", 0.1), ("decode", 2.9), stalls=[(1, 1.8)])


def test_wait_for_a_slot_names_its_holders_exactly():
    holders = [{"trace_id": DECODING["trace_id"], "span_id": DECODING["span_id"]}]
    detail = {"queued_behind": 3, "slot_holders": holders}
    queued = row("it", 0, ("queue", 3, "wire"), ("prefill", 0.2), ("decode", 0.8), detail=detail)
    found = largest(queued, DECODING, row("bystander", -1, ("compute", 9)))
    assert found["headline"] == "Took 4.00 s, 75% of it queued behind requests busy and 2 more."
    assert (found["kind"], found["seconds"], found["source"]) == ("queue", 3, "wire")
    assert (found["requests"], found["inferred"]) == (["busy"], False)
    assert found["culprits"] == [{"request_id": "busy", "name": "busy", **holders[0]}]


def test_queue_in_the_engine_names_those_that_came_earlier_and_ran():
    queued = row("it", 0, ("queue", 3, "derived"), ("prefill", 0.2), ("decode", 0.8))
    later = row("later", 1, ("queue", 3), ("compute", 1))
    over = row("over", -9, ("compute", 9.001))
    refused = row("refused", -1, latency_s=2, outcome="error", error="HTTP 400")
    found = largest(queued, later, over, refused, DECODING)
    assert (found["kind"], found["requests"], found["inferred"]) == ("queue", ["busy"], True)
    assert "apparently" in found["headline"]


@pytest.mark.parametrize(
    "others",
    [
        [],
        [row("brief", -1, ("compute", 1.01))],
        [DECODING | {"instance": "b"}],
        [DECODING | {"instance": "a", "detail": {"engine_url": "http://two"}}],
    ],
    ids=["idle", "brief-overlap", "another-instance", "another-engine"],
)
def test_derived_queue_with_nothing_ahead_is_no_queue(others):
    phases = ("queue", 0.118, "derived"), ("prefill", 0.02), ("decode", 0.03)
    it = row("it", 0, *phases, instance="a", detail={"engine_url": "http://one"})
    found = largest(it, *others)
    assert (found["kind"], found["seconds"], found["requests"]) == ("unknown", 0.118, [])
    assert "queue" not in found["headline"] + found["text"]
    assert "queue" not in kinds(it, *others)


def test_reported_queue_stands_and_missing_records_are_owned_up_to():
    found = largest(row("it", 0, ("queue", 3), ("compute", 1), concurrency=3))
    assert (found["kind"], found["requests"]) == ("queue", [])
    assert "no record here of 2 other requests" in found["text"]


def test_slow_client_is_not_decode():
    found = largest(row("it", 0, ("prefill", 0.1), ("decode", 9.9, "wire"), client_blocked_s=9.5))
    assert found["headline"] == "Took 10.0 s, 95% of it held up by a slow client."


def test_slow_client_takes_nothing_from_a_decode_that_the_engine_timed():
    it = row("it", 0, ("prefill", 0.1), ("decode", 1), client_blocked_s=8, latency_s=9.1)
    seconds = {finding["kind"]: finding["seconds"] for finding in explain(it)["findings"]}
    assert seconds == pytest.approx({"client": 8, "decode": 1, "prefill": 0.1})


def test_slow_upload():
    phases = [{"name": "compute", "source": "engine", "start_s": 4, "end_s": 5}]
    found = largest(row("it", 0, latency_s=5, timeline=phases, detail={"upload_s": 4}))
    assert (found["kind"], found["seconds"]) == ("client", 4)


@pytest.mark.parametrize(
    ("culprit", "doing"),
    [
        (row("x", 1, ("prefill", 1.8), ("decode", 5)), "in prefill"),
        (row("x", 1, ("time_to_first_token", 1.8, "wire"), ("decode", 5)), "a first token"),
        (row("x", 1, latency_s=1.8, request_type="embeddings", stream=False), "embedded"),
        (row("x", 1, latency_s=6, stream=False), "not streamed"),
        (row("x", 1, ("compute", 6), stream=False), "not streamed"),
        (cancelled("x", 0.99, 0.3), "cancelled"),
        (row("x", 1, ("load", 1.7), ("prefill", 0.1), ("decode", 1)), "loading"),
    ],
    ids=["prefill", "unsplit", "embedding", "whole", "compute", "cancelled", "load"],
)
def test_stall_names_its_culprit(culprit, doing):
    bystanders = [
        DECODING,
        row("long-whole-reply", -4, latency_s=20, stream=False),
        row("queued", 0.5, ("queue", 4), ("prefill", 1), ("decode", 1)),
        row("unseen-queue", 0.2, ("time_to_first_token", 4, "wire"), ("decode", 1)),
    ]
    found = largest(STALLED, culprit, *bystanders)
    assert found["headline"] == "Took 3.00 s, 60% of it stalled, apparently held up by request x."
    assert (found["kind"], found["requests"], found["inferred"]) == ("stall", ["x"], True)
    assert doing in found["text"]

    alone = largest(STALLED, *bystanders)
    assert (alone["kind"], alone["requests"], alone["inferred"]) == ("stall", [], False)
    assert "No request seen here accounts for" in alone["text"]


def test_several_stalls_add_up_and_each_culprit_is_named():
    it = row("it", 0, ("prefill", 0.1), ("decode", 4.9), stalls=[(3, 1.2), (0.5, 1), (2, 0.8)])
    a, b = row("a", 0.5, ("prefill", 1)), row("b", 3, ("prefill", 1.2))
    found = largest(it, b, a)
    assert (found["kind"], found["seconds"], found["requests"]) == ("stall", 3, ["a", "b"])
    assert "3 times" in found["text"] and "2.20 s of that" in found["text"]
    assert [each["start_s"] for each in found["intervals"]] == [0.5, 2, 3]


def test_stall_after_the_last_token_is_not_taken_out_of_the_decode():
    it = row("it", 0, ("decode", 8), stalls=[(8, 20)], latency_s=28)
    seconds = {each["kind"]: each["seconds"] for each in explain(it)["findings"]}
    assert (seconds["stall"], seconds["decode"]) == (20, 8)


def test_gap_that_held_tokens_would_fill_says_so():
    assert (
        "held output back" in largest(STALLED | {"output_length": 60, "output_chunks": 25})["text"]
    )
    assert "held" not in largest(STALLED | {"output_length": 30, "output_chunks": 25})["text"]


def test_prefills_that_slow_a_decode_without_stalling_it():
    found = largest(row("it", 0, ("prefill", 0.1), ("decode", 4)), row("x", 1, ("prefill", 2)))
    assert (found["kind"], found["requests"], found["inferred"]) == ("decode", ["x"], True)


def test_cancellation_in_the_engines_queue():
    found = largest(cancelled("it", 0, 2), DECODING)
    assert found["headline"] == (
        "The client left after 2.00 s, nearly all of it apparently in the engine's queue, "
        "behind request busy."
    )
    assert (found["kind"], found["requests"], found["inferred"]) == ("queue", ["busy"], True)
    assert kinds(cancelled("it", 0, 2), DECODING) == ["queue", "ending"]


@pytest.mark.parametrize(
    "others", [[], [DECODING, row("overtaker", 0.5, ("prefill", 0.1), ("decode", 0.1))]]
)
def test_cancellation_is_not_put_down_to_a_queue_without_a_sign_of_one(others):
    assert kinds(cancelled("it", 0, 2), *others) == ["time_to_first_token", "ending"]


def test_cache_miss_is_taken_out_of_the_prefill():
    miss = {
        "cache_miss_reason": "system_changed",
        "cache_miss_at": "system",
        "previous_request_id": "before",
        "input_length": 5000,
        "cached_tokens": 1000,
        "missed_tokens": 3000,
    }
    it = row("it", 0, ("prefill", 4), ("decode", 0.5), **miss)
    found = largest(it)
    assert (found["kind"], found["seconds"], found["requests"]) == ("cache_miss", 3, ["before"])
    assert "the system prompt changed" in found["headline"] and found["advice"]
    assert found["culprits"][0]["span_id"] is None

    last = explain(it | {"missed_tokens": None, "cached_tokens": None})["findings"][-1]
    assert (last["kind"], last["seconds"]) == ("cache_miss", None)


def test_what_is_left_of_an_engines_figure_is_derived():
    def sources(it):
        return {found["kind"]: found["source"] for found in explain(it)["findings"]}

    miss = {"cache_miss_reason": "not_reused", "input_length": 9, "cached_tokens": 0}
    assert sources(STALLED) == {"stall": "wire", "decode": "derived", "prefill": "engine"}
    assert sources(STALLED | miss | {"missed_tokens": 3})["prefill"] == "derived"


def test_request_with_no_time_of_arrival_claims_no_idle_engine():
    text = largest({"request_id": "it", "latency_s": 2})["text"]
    assert text.endswith("no time of arrival, so what was ahead of it is unknown.")


def test_where_nothing_is_known_it_says_so():
    found = largest(row("it", 0, latency_s=2, stream=False))
    assert (found["kind"], found["seconds"]) == ("unknown", 2)
    assert "reported no timings" in found["headline"]
    bare = explain({"request_id": "it"})
    assert (bare["latency_s"], bare["trace_timestamp_s"]) == (None, None)
    assert bare["headline"] == "Its record does not say how long it took."


def test_failure_gives_its_error():
    found = largest(row("it", 0, latency_s=5, outcome="error", error="cannot connect"))
    assert (found["kind"], found["headline"]) == ("ending", "Failed after 5.00 s: cannot connect.")


def test_every_request_of_the_first_releases_log():
    for record in map(json.loads, RELEASED_LOG.read_text().splitlines()):
        found = json.loads(run("explain", "--json", record["span_id"], RELEASED_LOG).stdout)
        assert (found["latency_s"], found["outcome"]) == (record["latency_s"], record["outcome"])
        assert found["findings"]
        assert (record["outcome"] != "ok") == ("ending" in [f["kind"] for f in found["findings"]])


def test_any_of_its_ids_finds_it():
    generated = "0123456789abcdef" * 2
    it = STALLED | {"request_id": generated}
    ids = [generated, generated[:8], it["trace_id"], it["span_id"].upper(), f" {it['span_id']}\r"]
    assert {explain(it, DECODING, id=each)["span_id"] for each in ids} == {it["span_id"]}


def test_id_that_several_share_lists_them():
    retry = row("retry", 10, ("compute", 1), request_id="it")
    listed = explain(retry, STALLED, DECODING)
    assert [r["span_id"] for r in listed["requests"]] == [STALLED["span_id"], retry["span_id"]]
    text = run("explain", "it", "-", input=lines(retry, STALLED)).stdout.decode()
    assert text.startswith("2 requests have that id") and retry["span_id"] in text


def test_files_are_read_together_and_copies_count_once(tmp_path):
    culprit = row("x", 1, ("prefill", 1.8))
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbf" + lines(STALLED).replace(b"\n", b"\r\n\r\n"))
    (tmp_path / "b.gz").write_bytes(gzip.compress(lines(culprit, STALLED, culprit)))
    result = run("explain", "--json", "it", tmp_path / "a", tmp_path / "b.gz")
    assert json.loads(result.stdout) == explain(STALLED, culprit)


def test_text_has_the_headline_first_and_nothing_that_acts_on_a_terminal():
    culprit = row("x\x1b[2J\n", 1, ("prefill", 1.8))
    text = run("explain", "it", "-", input=lines(STALLED | {"model": "\x9b"}, culprit)).stdout
    assert text.decode().startswith("Took 3.00 s, 60% of it stalled")
    assert f"request x?[2J?, span {culprit['span_id']}" in text.decode()
    assert b"\x1b" not in text and b"\xc2\x9b" not in text


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "needs slowest, last or an id"),
        (["", "-"], 2, "needs slowest, last or an id"),
        (["--by", "it", "-"], 2, "unknown flag --by"),
        (["it", "missing.jsonl"], 1, "cannot read missing.jsonl"),
        (["other", "-"], 1, "no request has the id other, of the 1 from 2027-01-1"),
    ],
)
def test_mistakes_are_named(arguments, status, message):
    result = run("explain", *arguments, input=lines(STALLED))
    assert (result.returncode, result.stdout) == (status, b"")
    assert message in result.stderr.decode()


@pytest.mark.parametrize(("key", "value"), [("outcome", "OK"), ("trace_timestamp_s", 1.8e12)])
def test_bad_value_is_named_by_its_key(key, value):
    result = run("explain", "it", "-", input=lines(STALLED | {key: value}))
    assert f"line skipped: its {key} is not valid" in result.stderr.decode()


def test_nan_is_unknown():
    assert explain(STALLED | {"tpot_s": float("nan")}) == explain(STALLED)


def test_cut_line_is_warned_of_since_it_may_have_been_a_culprit():
    result = run("explain", "it", "-", input=lines(STALLED, DECODING)[:-30])
    assert result.returncode == 0 and b"standard input:2: line skipped" in result.stderr


@pytest.mark.parametrize(
    "damage", [lambda line: line[:-30], lambda line: line.replace(b"ok", b"?")]
)
def test_damaged_line_is_named_when_it_is_the_one_asked_for(damage):
    result = run("explain", "it", "-", input=lines(DECODING) + damage(lines(STALLED)))
    assert result.returncode == 1
    assert result.stderr.count(b"line skipped") == 1
