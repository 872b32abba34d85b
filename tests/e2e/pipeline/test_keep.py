"""--keep, and the metrics of --slo."""

import json

import pytest
from harness.engine_spans import child, export, span
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, Parent, answer, usage
from harness.sidecar import run
from harness.wire import wait_until

ALL = "failed,cancelled,slow"
ALWAYS_MET, NEVER_MET = "latency=1h", "latency=0.001ms"


@pytest.fixture
def end(engine, play):
    """Plays a request that ends as told. Returns its record, and what the engine was sent."""

    def end(sidecar, outcome, parent=None):
        parent, name = parent or Parent("00"), Parent().span_id
        headers = parent.headers | {"X-Request-Id": name}
        if outcome == "cancelled":
            client, call = sidecar.request("POST", CHAT, ASK_STREAM, headers), engine.accept()
            call.start().send(TOK)
            client.response().next_chunk()
            client.reset()
        else:
            reply, status = answer(usage=usage(3, 4)), 200 if outcome == "ok" else 500
            call, _ = play(sidecar, CHAT, ASK, lambda call: call.respond(reply, status), headers)
        return sidecar.record(request_id=name), call

    return end


def is_stored(sidecar, record):
    return sidecar.admin("GET", f"/api/traces/{record['trace_id']}").status == 200


@pytest.mark.parametrize(
    ("keep", "slo", "reasons"),
    [
        (ALL, ALWAYS_MET, [None, "failed", "cancelled"]),
        (ALL, NEVER_MET, ["slow", "failed", "cancelled"]),
        (" Failed, ", NEVER_MET, [None, "failed", None]),
        ("cancelled", NEVER_MET, [None, None, "cancelled"]),
        ("slow", NEVER_MET, ["slow", "slow", "slow"]),
        ("slow", ALWAYS_MET, [None, None, None]),
        ("none", NEVER_MET, [None, None, None]),
    ],
)
def test_unsampled_requests_are_kept_and_say_why(start, end, collector, keep, slo, reasons):
    sidecar = start("--keep", keep, "--slo", slo, "--otlp-endpoint", collector.url)
    stored = []
    for outcome, reason in zip(["ok", "error", "cancelled"], reasons, strict=True):
        record, call = end(sidecar, outcome)
        assert call.header("traceparent").endswith("-00")
        assert (record["kept"], record["sampled"]) == (reason, bool(reason))
        assert is_stored(sidecar, record) == bool(reason)
        if reason:
            spans = sidecar.trace(record["trace_id"])
            assert [s.attributes["tracecar.kept"] for s in spans[:2]] == [reason, reason]
            assert not any(s.raw["flags"] & 1 for s in spans)
            stored += spans
    sidecar.wait_for_metric("tracecar_spans_exported_total", len(stored))
    assert collector.spans == stored and sidecar.metric("tracecar_spans_made_total") == len(stored)


def test_sampled_request_has_no_mark(start, end):
    sidecar = start("--keep", "failed")
    record, call = end(sidecar, "error", Parent("01"))
    assert call.header("traceparent").endswith("-01")
    assert (record["kept"], record["sampled"]) == (None, True)
    assert not any("tracecar.kept" in s.attributes for s in sidecar.trace(record["trace_id"]))


def test_no_spans_without_tracing_or_for_a_failed_probe(start, end, play):
    sidecar = start("--keep", "failed", "--tracing=false")
    assert not end(sidecar, "error")[0]["sampled"]
    sidecar = start("--keep", "failed")
    play(sidecar, "/health", None, lambda call: call.respond(status=503), method="GET")
    assert sidecar.metric("tracecar_store_traces") == 0


def test_kept_request_has_its_content(start, end):
    sidecar = start("--keep", "failed", "--capture-content")
    record, _ = end(sidecar, "error")
    assert sidecar.api(f"/api/traces/{record['trace_id']}/messages")["messages"] == ASK["messages"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--keep", "failed,fast"], '--keep: "fast" is not one of failed, cancelled, slow'),
        (["--keep", "slow"], "slow needs --slo, such as --slo ttft="),
    ],
)
def test_wrong_reasons_are_refused(engine, flags, complaint):
    result = run("--upstream", engine.url, *flags)
    assert result.returncode == 2 and complaint in result.stderr.decode()


def fates(sidecar):
    names = ("joined", "in_place", "dropped")
    counts = {name: sidecar.metric("tracecar_engine_spans_total", result=name) for name in names}
    counts["held"] = sidecar.metric("tracecar_engine_spans_held")
    return {name: count for name, count in counts.items() if count}


def tree_of(call, fate):
    """A child and its root, in the caller's trace or in one of the engine's own."""
    _, trace_id, span_id, _ = call.header("traceparent").split("-")
    name = f"chatcmpl-{call.header('x-request-id')}"
    own = span(Parent().trace_id, request_id=name)
    root = own if fate == "joined" else span(trace_id, span_id)
    return [child(root), root]


@pytest.mark.parametrize("fate", ["joined", "in_place"])
@pytest.mark.parametrize("arrival", ["before_the_end", "after"])
def test_only_the_kept_requests_engine_spans_stay(start, engine, collector, fate, arrival):
    sidecar = start("--keep", "failed", "--join-engine-spans", "--otlp-endpoint", collector.url)
    parent, trees = Parent("00"), {}
    for status in (200, 500, 201):
        client, call = sidecar.request("POST", CHAT, ASK, parent.headers), engine.accept()
        trees[status] = tree_of(call, fate)
        if arrival == "before_the_end":
            export(sidecar, *trees[status])
            assert fates(sidecar)["held"] == 2
        call.respond(answer(), status)
        client.whole_response()
        if arrival == "after":
            export(sidecar, *trees[status])
    assert fates(sidecar) == {fate: 2, "dropped": 4}
    stored = sidecar.trace(parent.trace_id)
    leaf, root = [s for s in stored if s.scope == "e"]
    assert [leaf.span_id, root.span_id] == [s["spanId"] for s in trees[500]]
    assert root.parent_id == sidecar.record(outcome="error")["span_id"]
    sidecar.wait_for_metric("tracecar_spans_exported_total", len(stored))
    assert {s.span_id for s in collector.spans} == {s.span_id for s in stored}


def test_link_within_a_kept_tree_follows_it(start, end):
    sidecar = start("--keep", "failed", "--join-engine-spans")
    record, call = end(sidecar, "error")
    leaf, root = tree_of(call, "joined")
    root["links"] = [{"traceId": leaf["traceId"], "spanId": leaf["spanId"]}]
    export(sidecar, leaf, root)
    links = sidecar.trace(record["trace_id"])[-1].raw["links"]
    assert links == [{"traceId": record["trace_id"], "spanId": leaf["spanId"]}]


def test_held_spans_have_a_limit(start, engine):
    sidecar = start("--keep", "failed", "--join-engine-spans", "--max-held-size", "64KiB")
    client, call = sidecar.request("POST", CHAT, ASK, Parent("00").headers), engine.accept()
    _, root = tree_of(call, "in_place")
    export(sidecar, root, *(child(root, note="x" * 10000) for _ in range(20)))
    assert fates(sidecar) == {"held": 7, "dropped": 14}
    call.respond(status=500)
    client.whole_response()
    assert fates(sidecar) == {"in_place": 7, "dropped": 14}


def timed(call, decode_s):
    _, trace_id, span_id, _ = call.header("traceparent").split("-")
    times = {"time_in_queue": 1e-6, "time_in_model_prefill": 1e-6, "time_in_model_decode": decode_s}
    attributes = {f"gen_ai.latency.{name}": seconds for name, seconds in times.items()}
    return span(trace_id, span_id, "llm_request", (0, 70), **attributes)


def test_engine_spans_can_show_that_a_request_was_slow(start, end, collector, tmp_path):
    flags = ["--keep", "slow", "--slo", "tpot=0.005ms", "--capture-content", "--join-wait", "1h"]
    sinks = ["--otlp-endpoint", collector.url, "--request-log", tmp_path / "log"]
    sidecar = start("--join-engine-spans", *flags, *sinks)
    # The first does not wait, since no spans have yet come for an unsampled caller.
    records, sent = [], []
    for decode_s in (3e-5, 3e-6, 3e-5):
        record, call = end(sidecar, "ok")
        assert not is_stored(sidecar, record)
        sent.append(timed(call, decode_s))
        export(sidecar, sent[-1])
        records.append(record)
        sidecar.wait_for_metric("tracecar_request_log_written_lines_total", len(records))

    lines = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert [line["kept"] for line in lines] == [None, None, "slow"]
    assert [record["kept"] for record in sidecar.records(3)] == [None, None, "slow"]
    assert [is_stored(sidecar, record) for record in records] == [False, False, True]
    stored = sidecar.trace(records[2]["trace_id"])
    assert stored[1].attributes["tracecar.kept"] == "slow" and stored[-1].raw == sent[2]
    assert "hi" in stored[1].attributes["gen_ai.input.messages"]
    sidecar.wait_for_metric("tracecar_spans_queued", 0)
    assert sorted(s.span_id for s in collector.spans) == sorted(s.span_id for s in stored)
    assert fates(sidecar) == {"in_place": 1, "dropped": 2}
    assert verdicts(sidecar) == {"met": 1, "missed": 1, "unknown": 1}


def verdicts(sidecar):
    results = ("met", "missed", "unknown")
    return {name: sidecar.metric("tracecar_slo_requests_total", result=name) for name in results}


@pytest.mark.parametrize(
    ("slo", "expected"),
    [
        ("ttft=1h", {"met": 1, "missed": 2, "unknown": 1}),
        (ALWAYS_MET, {"met": 2, "missed": 2, "unknown": 0}),
        ("ttft=1h," + NEVER_MET, {"met": 0, "missed": 4, "unknown": 0}),
    ],
)
def test_metrics_count_met_and_missed(start, end, play, slo, expected):
    sidecar = start("--slo", slo)
    play(sidecar, CHAT, ASK_STREAM, lambda call: call.stream(TOK, STOP, DONE))
    for outcome in ("ok", "error", "cancelled"):
        end(sidecar, outcome)
    wait_until(lambda: sum(verdicts(sidecar).values()) == 4, "four verdicts")
    assert verdicts(sidecar) == expected
    bound = sidecar.metric("tracecar_slo_bound_seconds", figure="ttft")
    assert bound == (3600 if "ttft" in slo else 0)


@pytest.mark.parametrize("slo", [ALWAYS_MET, NEVER_MET])
def test_a_call_that_only_loads_a_model_is_unknown_everywhere(start, play, slo):
    sidecar = start("--slo", slo, "--keep", "slow")
    loaded = {"done": True, "done_reason": "load"}
    play(sidecar, "/api/generate", ASK, lambda call: call.respond(loaded), Parent("00").headers)
    assert sidecar.record()["kept"] is None
    wait_until(lambda: sum(verdicts(sidecar).values()) == 1, "the verdict")
    summary = sidecar.api("/api/summary")
    assert verdicts(sidecar) == {"met": 0, "missed": 0, "unknown": 1}
    assert (summary["slo"]["unknown"], summary["slo_verdict"]) == (1, "unknown")


def test_no_slo_no_metrics(sidecar, end):
    end(sidecar, "ok")
    assert b"tracecar_slo" not in sidecar.admin("GET", "/metrics").body
