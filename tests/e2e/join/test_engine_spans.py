"""--join-engine-spans. test_trace_context.py runs its scenes in this mode too."""

import gzip

import pytest
from harness.engine_spans import JSON, batch, export, span
from harness.events import ASK, ASK_STREAM, CHAT, COMPLETIONS, GENERATE, Parent
from harness.ports import reserve_address
from harness.sidecar import Simulator
from harness.wire import wait_until


def fates(sidecar):
    names = ("joined", "in_place", "unmatched", "dropped", "rejected")
    counts = {name: sidecar.metric("tracecar_engine_spans_total", result=name) for name in names}
    counts["held"] = sidecar.metric("tracecar_engine_spans_held")
    return {name: count for name, count in counts.items() if count}


def finished(sidecar, play, request_id, route=CHAT, parent=None):
    headers = {"X-Request-Id": request_id} | (parent.headers if parent else {})
    return play(sidecar, route, ASK, lambda call: call.respond(), headers)


@pytest.fixture
def sidecar(start):
    return start("--join-engine-spans")


@pytest.mark.parametrize("attribute", ["request_id", "gen_ai.request.id"])
def test_whole_tree_moves_and_keeps_everything_else(sidecar, play, attribute):
    finished(sidecar, play, "r")
    record, own = sidecar.record(), Parent().trace_id
    root = span(own, **{attribute: "chatcmpl-r"})
    child = span(own, root["spanId"], note="é")
    grandchild, straggler = span(own, child["spanId"]), span(own, root["spanId"])
    export(sidecar, grandchild)
    assert fates(sidecar) == {"held": 1}
    export(sidecar, child, root)
    export(sidecar, straggler)

    joined = [s for s in sidecar.trace(record["trace_id"]) if s.scope == "e"]
    expected = [grandchild, child, root | {"parentSpanId": record["span_id"]}, straggler]
    assert [s.raw for s in joined] == [s | {"traceId": record["trace_id"]} for s in expected]
    assert {s.resource["service.name"] for s in joined} == {"engine"}
    assert fates(sidecar) == {"joined": 4}


def test_name_may_have_an_index_and_a_random_suffix_but_nothing_else(sidecar, play):
    finished(sidecar, play, "r", COMPLETIONS)
    finished(sidecar, play, "e", "/v1/embeddings")
    for name in ("cmpl-r-2b7dfbb4", "cmpl-r-0", "cmpl-r_1", "cmpl-r-12-2b7dfbb4", "embd-e-0"):
        export(sidecar, span(Parent().trace_id, request_id=name))
    for name in ("r", "chatcmpl-r", "cmpl-r-x", "cmpl-r-2b7dfbb", "cmpl-r0", "cmpl-r-0-0"):
        root = span(Parent().trace_id, request_id=name)
        export(sidecar, root)
        assert [s.raw for s in sidecar.trace(root["traceId"])] == [root]
    assert fates(sidecar) == {"joined": 5, "unmatched": 6}


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("suffix", ["-2b7dfbb4", "-0", "-0-2b7dfbb4"])
def test_ids_that_an_engine_could_confuse_are_kept_apart(sidecar, play, suffix, order):
    calls = {name: finished(sidecar, play, name)[0] for name in order(["foo", "foo" + suffix])}
    for name, call in calls.items():
        record = sidecar.record(request_id=name)
        for added in ("", suffix):
            engine_id = f"chatcmpl-{call.header('x-request-id')}{added}"
            root = span(Parent().trace_id, request_id=engine_id)
            export(sidecar, root)
            assert sidecar.trace(record["trace_id"])[-1].span_id == root["spanId"]


@pytest.mark.parametrize("route", ["/v2/models/m/infer", "/v1/embeddings"])
def test_every_inference_route_is_registered(sidecar, play, route):
    for flags in ("01", "00"):
        parent = Parent(flags)
        finished(sidecar, play, flags, route, parent)
        export(sidecar, span(parent.trace_id, Parent().span_id))
    assert fates(sidecar) == {"in_place": 1, "dropped": 1}


@pytest.mark.parametrize("arrival", ["target_first", "same_batch", "target_unfinished"])
def test_link_to_a_joined_span_leads_there(sidecar, play, arrival):
    for name in "ab":
        finished(sidecar, play, name)
    a, b = sidecar.records(2)
    target, root = (span(Parent().trace_id, request_id=f"chatcmpl-{name}") for name in "ab")
    sibling, elsewhere = span(root["traceId"], root["spanId"]), span(Parent().trace_id)
    linked = (target, sibling, elsewhere)
    root["links"] = [{key: to[key] for key in ("traceId", "spanId")} for to in linked]
    batches = {
        "target_first": [[target], [sibling, root]],
        "same_batch": [[sibling, root, target]],
        "target_unfinished": [[span(target["traceId"], target["spanId"]), sibling, root], [target]],
    }
    for spans in batches[arrival]:
        export(sidecar, *spans)
    (moved,) = [s for s in sidecar.trace(b["trace_id"]) if s.span_id == root["spanId"]]
    traces = [a["trace_id"], b["trace_id"], elsewhere["traceId"]]
    assert moved.raw["links"] == [
        {"traceId": trace, "spanId": to["spanId"]} for trace, to in zip(traces, linked, strict=True)
    ]
    assert "held" not in fates(sidecar)


def test_prefix_and_attribute_are_settable(start, play):
    sidecar = start("--join-engine-spans", "--join-generate-prefix=g-", "--join-attributes=rid")
    finished(sidecar, play, "r", GENERATE)
    export(sidecar, span(Parent().trace_id, rid="g-r"), span(Parent().trace_id, request_id="g-r"))
    assert fates(sidecar) == {"joined": 1, "unmatched": 1}


def test_span_in_the_right_trace_passes_at_once(sidecar, play):
    finished(sidecar, play, "r")
    record = sidecar.record()
    own = span(record["trace_id"], record["span_id"], request_id="chatcmpl-r")
    export(sidecar, own)
    assert sidecar.trace(record["trace_id"])[-1].raw == own
    assert fates(sidecar) == {"in_place": 1}


def test_unsampled_callers_spans_are_dropped(sidecar, play):
    finished(sidecar, play, "r", parent=Parent("00"))
    root = span(Parent().trace_id, request_id="chatcmpl-r")
    export(sidecar, span(root["traceId"], root["spanId"]), root)
    assert fates(sidecar) == {"dropped": 2} and sidecar.metric("tracecar_store_traces") == 0


def test_duplicate_id_gets_no_suffix_while_the_engine_keeps_traceparent(sidecar, play):
    def engines_id(request_id):
        return finished(sidecar, play, request_id)[0].header("x-request-id")

    _, trace_id, span_id, _ = finished(sidecar, play, "a")[0].header("traceparent").split("-")
    export(sidecar, span(trace_id, span_id))
    assert [engines_id("a"), engines_id("b")] == ["a", "b"]

    # It loses the header after all. The repeated id could be either request's.
    export(sidecar, *(span(Parent().trace_id, request_id=f"chatcmpl-{name}") for name in "ab"))
    assert sidecar.metric("tracecar_engine_spans_total", result="joined") == 1
    assert engines_id("b").startswith("b-")


def with_own_id(sidecar, play, own_id, route=CHAT, headers=()):
    return play(sidecar, route, ASK | {"request_id": own_id}, lambda call: call.respond(), headers)


def test_an_id_in_the_body_is_not_overridden_and_joins(sidecar, play):
    call, response = with_own_id(sidecar, play, "mine")
    assert call.header("x-request-id") is None
    record = sidecar.record(request_id=response.header("x-request-id"))
    root = span(Parent().trace_id, request_id="chatcmpl-mine")
    export(sidecar, root)
    assert sidecar.trace(record["trace_id"])[-1].span_id == root["spanId"]

    assert with_own_id(sidecar, play, "a", f"{CHAT}/render")[0].header("x-request-id") is None
    assert with_own_id(sidecar, play, None)[0].header("x-request-id")
    call, _ = with_own_id(sidecar, play, "b", headers={"X-Request-Id": "given"})
    assert call.header("x-request-id") == "given"


@pytest.mark.parametrize("ids", [("foo", "foo"), ("foo", "foo-0"), ("foo-0", "foo")])
def test_ids_in_bodies_that_could_be_confused_join_neither(sidecar, play, ids):
    for own_id in ids:
        assert with_own_id(sidecar, play, own_id)[0].header("x-request-id") is None
    export(sidecar, span(Parent().trace_id, request_id="chatcmpl-foo-0"))
    assert "joined" not in fates(sidecar)


def test_duplicate_id_gets_a_suffix_only_at_the_engine(sidecar, play):
    exchanges = [finished(sidecar, play, "r") for _ in range(3)]
    at_engine = [call.header("x-request-id") for call, _ in exchanges]
    assert at_engine[0] == "r" and len(set(at_engine)) == 3
    assert all(name.startswith("r-") for name in at_engine[1:])
    assert {response.header("x-request-id") for _, response in exchanges} == {"r"}
    assert len(sidecar.records(3, request_id="r")) == 3


def test_finished_entries_are_capped_and_live_ones_never_evicted(start, engine, play):
    sidecar = start("--join-engine-spans", "--max-stash-entries", "1")
    sidecar.request("POST", CHAT, ASK, {"X-Request-Id": "live"})
    engine.accept()
    for name in ("old", "new"):
        finished(sidecar, play, name)
    for name in ("live", "new", "old"):
        export(sidecar, span(Parent().trace_id, request_id=f"chatcmpl-{name}"))
    assert fates(sidecar) == {"joined": 2, "unmatched": 1}
    assert sidecar.metric("tracecar_stash_evicted_total") == 1


def test_orphan_is_held_while_an_owner_is_in_flight(start, engine):
    sidecar = start("--join-engine-spans", "--hold-timeout", "0")
    client = sidecar.request("POST", CHAT, ASK)
    call = engine.accept()
    orphan = span(Parent().trace_id, Parent().span_id)
    export(sidecar, orphan)
    assert fates(sidecar) == {"held": 1}
    call.respond()
    client.whole_response()
    wait_until(lambda: fates(sidecar) == {"unmatched": 1})
    assert [s.raw for s in sidecar.trace(orphan["traceId"])] == [orphan]


def test_held_spans_are_bounded_and_none_is_lost(start, collector):
    flags = ["--max-held-size", "8KiB", "--otlp-endpoint", collector.url, "--flush-timeout", "20s"]
    sidecar = start("--join-engine-spans", *flags)
    export(sidecar, *(span(Parent().trace_id, Parent().span_id) for _ in range(100)))
    assert 0 < fates(sidecar)["held"] < 20
    sidecar.stop()
    assert len(collector.spans) == 100


def test_status_codes(start):
    sidecar = start("--join-engine-spans", "--max-intake-size", "64KiB")
    good, zipped = batch(span(Parent().trace_id)), JSON | {"Content-Encoding": "gzip"}
    for body, headers, status, says in [
        (gzip.compress(good), zipped, 200, ""),
        (b"{}", {"Content-Type": "Application/JSON; charset=utf-8"}, 200, ""),
        (batch(span("not hex")), JSON, 200, '"rejectedSpans":"1"'),
        (good[:-1], JSON, 400, "not OTLP JSON"),
        (good.replace(b'"attributes": []', b'"attributes": [,]'), JSON, 400, "not valid JSON"),
        (b'{"resourceSpans":{}}', JSON, 400, "arrays"),
        (good, zipped, 400, "gzip"),
        (good + b" " * 70_000, JSON, 413, "--max-intake-size"),
        (gzip.compress(good + b" " * 10_000_000), zipped, 413, "inflated"),
        (good, {"Content-Type": "application/grpc"}, 415, "--otlp-grpc-listen"),
        (good, JSON | {"Content-Encoding": "zstd"}, 415, "gzip or none"),
    ]:
        response = sidecar.admin("POST", "/v1/traces", body, headers)
        assert response.status == status and says in response.body.decode()
    assert fates(sidecar) == {"unmatched": 1, "rejected": 1}
    assert sidecar.admin("GET", "/v1/traces").status == 405
    assert start().admin("POST", "/v1/traces", good, JSON).status == 404


@pytest.mark.parametrize(
    ("export_to", "listen_on"),
    [("--otlp-grpc-endpoint", "--otlp-grpc-listen"), ("--otlp-endpoint", "--admin-listen")],
)
def test_simulated_engine_that_drops_traceparent(start, export_to, listen_on):
    intake = reserve_address()
    simulator = Simulator(export_to, f"http://{intake}", "--token-time", "1ms")
    try:
        sidecar = start("--join-engine-spans", listen_on, intake, upstream=simulator.url)
        request = ASK_STREAM | {"model": "simulated", "n": 2, "max_tokens": 3}
        clients = [sidecar.request("POST", CHAT, request, {"X-Request-Id": "r"}) for _ in range(3)]
        assert {client.whole_response().status for client in clients} == {200}
        sidecar.wait_for_metric("tracecar_engine_spans_total", 3 * 2 * 4, result="joined")
    finally:
        simulator.stop()
    for record in sidecar.records(3):
        assert sidecar.tree(record).names == []
        theirs = [s for s in sidecar.trace(record["trace_id"]) if s.scope != "tracecar"]
        assert sorted(s.name for s in theirs) == sorted(
            ["request", "queue", "prefill", "decode"] * 2
        )
        assert {s.parent_id for s in theirs if s.name == "request"} == {record["span_id"]}
