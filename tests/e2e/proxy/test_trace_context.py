"""Each attempt joins its own caller's trace, whatever its request id."""

import json

import pytest
from harness.events import (
    ASK,
    ASK_STREAM,
    CHAT,
    COMPLETIONS,
    DONE,
    GENERATE,
    STOP,
    TOK,
    Parent,
    answer,
    event,
)
from harness.events import delta as choice
from harness.spans import Tree
from harness.wire import head_bytes

SAME_ID = {"X-Request-Id": "foo"}
TRACE, SPAN = "1" * 32, "2" * 16


class Scene:
    """Attempts whose engine, when joining, drops traceparent and exports spans of its own."""

    PREFIXES = {CHAT: "chatcmpl-", COMPLETIONS: "cmpl-", GENERATE: ""}

    def __init__(self, sidecar, engine, collector, joining):
        self.sidecar, self.engine, self.collector = sidecar, engine, collector
        self.joining = joining
        self.attempts = []

    def send(self, parent, route=CHAT, body=ASK_STREAM, ids=SAME_ID):
        client = self.sidecar.request("POST", route, body, ids | (parent.headers if parent else {}))
        return client, self.arrive(parent)

    def arrive(self, parent):
        call = self.engine.accept()
        self.attempts.append((parent, call))
        return call

    def finish(self, client, call, *events, status=200):
        call.stream(*(events or (TOK, STOP, DONE)), status=status)
        assert client.whole_response().header("x-trace-id") in call.header("traceparent")

    def export_as_engine(self, call, roots=1):
        call.engine_roots = []
        for _ in range(roots if self.joining else 0):
            own = Parent()
            name = self.PREFIXES[call.target] + call.header("x-request-id")
            times = {"traceId": own.trace_id, "startTimeUnixNano": "1", "endTimeUnixNano": "2"}
            child = {"spanId": Parent().span_id, "parentSpanId": own.span_id, "name": "decode"}
            root = {"spanId": own.span_id, "name": "request"}
            root["attributes"] = [{"key": "request_id", "value": {"stringValue": name}}]
            for span in (child, root):
                batch = {"resourceSpans": [{"scopeSpans": [{"spans": [times | span]}]}]}
                headers = {"Content-Type": "application/json"}
                assert self.sidecar.admin("POST", "/v1/traces", batch, headers).status == 200
            call.engine_roots.append(own.span_id)

    def check(self):
        """Every attempt has its own trace and parent, and nothing is left in flight."""
        self.sidecar.wait_for_phases()
        for _, call in self.attempts:
            if not hasattr(call, "engine_roots"):
                self.export_as_engine(call)
        self.sidecar.wait_for_metric("tracecar_spans_queued", 0)
        trace_ids = set()
        for parent, call in self.attempts:
            _, trace_id, span_id, flags = call.header("traceparent").split("-")
            spans = [span for span in self.collector.spans if span.trace_id == trace_id]
            assert Tree(spans, span_id).server.parent_id == (parent and parent.span_id)
            assert flags == "01" and (not parent or trace_id == parent.trace_id)
            joined = {span.span_id: span.parent_id for span in spans if span.name == "request"}
            assert joined == dict.fromkeys(call.engine_roots, span_id)
            children = [span.parent_id for span in spans if span.scope != "tracecar"]
            assert sorted(set(children) - {span_id}) == sorted(call.engine_roots)
            trace_ids.add(trace_id)
        assert len(trace_ids) == len(self.attempts)


@pytest.fixture(params=[False, True], ids=["plain", "joining"])
def stage(request, start, engine, collector):
    def stage(*flags):
        joining = f"--join-engine-spans={request.param}"
        sidecar = start("--otlp-endpoint", collector.url, joining, "--join-wait=50ms", *flags)
        return Scene(sidecar, engine, collector, request.param)

    return stage


@pytest.mark.parametrize("route", [CHAT, COMPLETIONS])
def test_retries_inherit_nothing_from_a_rejected_attempt(stage, route):
    scene = stage()
    scene.finish(*scene.send(Parent()), status=429)
    scene.finish(*scene.send(None, route), status=429)
    scene.finish(*scene.send(Parent(), route), status=429)
    scene.finish(*scene.send(None))
    scene.check()


def test_ids_that_look_like_prefixed_ones_stay_apart(stage):
    scene = stage()
    running = [
        scene.send(Parent(), route, ids={"X-Request-Id": name})
        for name in ("foo", "cmpl-foo", "chatcmpl-foo")
        for route in (COMPLETIONS, CHAT, GENERATE)
    ]
    for attempt in running:
        scene.finish(*attempt)
    scene.check()


@pytest.mark.parametrize("later_is_traced", [True, False])
def test_later_duplicate_fails_first(stage, later_is_traced):
    scene = stage()
    earlier = scene.send(Parent())
    scene.finish(*scene.send(Parent() if later_is_traced else None), status=500)
    scene.finish(*earlier)
    scene.check()


def test_later_duplicate_overtakes_a_slow_upload(stage):
    scene, parent, body = stage(), Parent(), json.dumps(ASK_STREAM).encode()
    slow = scene.sidecar.connect()
    headers = SAME_ID | parent.headers | {"Content-Length": len(body)}
    slow.send(head_bytes(f"POST {CHAT} HTTP/1.1", headers) + body[:5])
    scene.sidecar.wait_for_phases("upload")
    later = scene.send(Parent())
    slow.send(body[5:])
    scene.finish(slow, scene.arrive(parent))
    scene.finish(*later)
    scene.check()


def test_probes_do_not_disturb_a_generation(stage, engine):
    scene, prober = stage("--max-stash-entries", "1"), Parent()
    generation = scene.send(Parent())
    engine.handler = lambda call: call.respond()
    client = scene.sidecar.connect()
    for path in ["/metrics", "/v1/models"] * 2500:
        assert client.request("GET", path, None, SAME_ID | prober.headers).whole_response().body
    scene.finish(*generation)
    scene.check()
    spans = scene.collector.wait_for(5000, prober.trace_id)
    assert {span.name for span in spans} == {"GET /metrics", "GET /v1/models"}
    assert scene.sidecar.record()["outcome"] == "ok"


def test_id_is_reused_after_an_error_inside_a_200(stage):
    scene = stage()
    scene.finish(*scene.send(Parent()), event({"error": {"message": "x"}}), DONE)
    scene.finish(*scene.send(None))
    scene.check()
    trees = [scene.sidecar.tree(record) for record in scene.sidecar.records(2)]
    assert [tree.engine.is_error for tree in trees] == [True, False]


def test_retry_after_leaving_in_mid_upload(stage, engine):
    scene = stage()
    client = scene.sidecar.connect()
    headers = SAME_ID | Parent().headers | {"Content-Length": 100}
    client.send(head_bytes(f"POST {CHAT} HTTP/1.1", headers) + b"{")
    client.close()
    record = scene.sidecar.record()
    assert (record["outcome"], record["phase"], record["status"]) == ("cancelled", "upload", None)
    scene.finish(*scene.send(None))
    scene.check()
    assert len(engine.received) == 1


def test_attempt_with_early_headers_outlasts_every_time_to_live(stage):
    scene = stage("--stash-timeout", "0", "--max-stash-entries", "0")
    client, call = scene.send(Parent())
    call.start()
    response = client.response()
    second = scene.send(Parent())
    scene.export_as_engine(second[1])
    scene.finish(*second)
    scene.export_as_engine(call)
    call.send(TOK, DONE).end()
    response.finish()
    scene.check()


def test_choices_stay_in_their_own_attempts_trace(stage):
    scene = stage()
    running = [scene.send(Parent(), body=ASK_STREAM | {"n": 3}) for _ in range(2)]
    for client, call in running:
        scene.export_as_engine(call, roots=3)
        scene.finish(client, call, *(choice(i, "stop", content="a") for i in range(3)), DONE)
    scene.check()
    for record in scene.sidecar.records(2):
        assert [s.name for s in scene.sidecar.trace(record["trace_id"])].count("decode") == 3


def test_unsampled_parent_is_passed_on_but_not_exported(stage):
    scene, parent = stage(), Parent("00")
    client, call = scene.send(parent)
    scene.export_as_engine(call)
    scene.finish(client, call)
    _, trace_id, span_id, flags = call.header("traceparent").split("-")
    assert (trace_id, flags) == (parent.trace_id, "00") and span_id != parent.span_id
    assert scene.sidecar.record()["trace_id"] == parent.trace_id
    assert scene.sidecar.admin("GET", f"/api/traces/{trace_id}").status == 404
    scene.sidecar.stop()
    assert not scene.collector.spans


@pytest.mark.parametrize("values", [[f"00-{TRACE}-{'0' * 16}-01"], [f"00-{TRACE}-{SPAN}-01"] * 2])
def test_invalid_or_repeated_parent_starts_a_new_trace(stage, values):
    scene = stage()
    headers = [("traceparent", value) for value in values] + [("tracestate", "a=1")]
    client = scene.sidecar.request("POST", CHAT, ASK_STREAM, headers)
    call = scene.arrive(None)
    scene.finish(client, call)
    scene.check()
    assert TRACE not in call.header("traceparent") and call.header("tracestate") is None


@pytest.mark.parametrize(
    ("sent", "flags"),
    [
        (f"00-{TRACE}-{SPAN}-03", "03"),
        (f"00-{TRACE}-{SPAN}-fd", "01"),
        (f"\t00-{TRACE}-{SPAN}-01 \t", "01"),
        (f"cc-{TRACE}-{SPAN}-01-future", "01"),
    ],
)
def test_context_continues_on_any_path(sidecar, play, sent, flags):
    headers = [("TraceParent", sent), ("tracestate", "a=1 ,"), ("TraceState", " b=2")]
    call, _ = play(sidecar, "/anything", None, lambda c: c.respond(), headers)
    (span,) = sidecar.trace(TRACE)
    assert call.header("traceparent") == f"00-{TRACE}-{span.span_id}-{flags}"
    assert call.header("tracestate") == span.raw["traceState"] == "a=1,b=2"
    assert (span.name, span.parent_id, span.raw["flags"]) == ("POST", SPAN, 0x300 | int(flags))
    assert sidecar.records(0) == []


def test_untraced_probe_makes_no_span(sidecar, play):
    call, response = play(sidecar, "/health", None, lambda c: c.respond(), method="GET")
    assert call.header("traceparent").endswith("-00")
    assert sidecar.admin("GET", "/api/traces/" + response.header("x-trace-id")).status == 404


def test_with_tracing_off_context_passes_unchanged(start, play, collector):
    sidecar = start("--otlp-endpoint", collector.url, env={"OTEL_SDK_DISABLED": "TRUE"})
    parent = Parent()
    call, _ = play(sidecar, CHAT, ASK, lambda c: c.respond(), parent.headers)
    assert call.header("traceparent") == parent.header
    assert sidecar.record()["trace_id"] == parent.trace_id
    sidecar.stop()
    assert not collector.received


@pytest.mark.parametrize("route", [CHAT, "/anything"])
@pytest.mark.parametrize("sent", [{}, {"traceparent": "00-bad", "tracestate": "a=1"}])
def test_with_tracing_off_no_context_is_made_up(start, play, route, sent):
    call, _ = play(start("--tracing=false"), route, ASK, lambda c: c.respond(answer()), sent)
    assert (call.header("traceparent"), call.header("tracestate")) == (None, None)


def test_with_tracing_off_the_callers_threshold_is_not_judged(start, play):
    sent = Parent("01", TRACE).headers | {"tracestate": "a=1,ot=th:f"}
    call, _ = play(start("--tracing=false"), CHAT, ASK, lambda c: c.respond(answer()), sent)
    assert {name: call.header(name) for name in sent} == sent


def test_ratio_reads_the_stated_randomness_and_states_its_threshold(start, play):
    sidecar = start("--sampler", "traceidratio", "--sample-ratio", "0.25")

    def send(trace_id, tracestate):
        headers = Parent("01", trace_id).headers | {"tracestate": tracestate}
        call, _ = play(sidecar, CHAT, ASK, lambda c: c.respond(answer()), headers)
        return call.header("traceparent")[-2:], call.header("tracestate")

    low, high = "rv:bfffffffffffff", "rv:c0000000000000"
    assert send("f" * 32, f"a=1,ot=th:8;{low}") == ("00", f"ot={low},a=1")
    assert send(TRACE, f"a=1,ot=th:8;{high}") == ("01", f"ot={high};th:c,a=1")
    assert {span.raw["traceState"] for span in sidecar.trace(TRACE)} == {f"ot={high};th:c,a=1"}

    # Spans keep as many whole members as fit in a label; the engine gets them all.
    members = [f"k{n}={'v' * 250}" for n in range(5)]
    assert send("e" * 32, ",".join(members)) == ("01", ",".join(["ot=th:c", *members]))
    assert sidecar.trace("e" * 32)[0].raw["traceState"] == ",".join(["ot=th:c", *members[:4]])


def test_new_trace_states_the_threshold_of_a_ratio(start, play):
    sidecar = start("--sample-ratio", "0.5")
    calls = [play(sidecar, CHAT, ASK, lambda c: c.respond(answer()))[0] for _ in range(40)]
    found = {(call.header("traceparent")[-2:], call.header("tracestate")) for call in calls}
    assert found == {("01", "ot=th:8"), ("00", None)}


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        ("always_on", ["01", "01", "01"]),
        ("always_off", ["00", "00", "00"]),
        ("parentbased_always_off", ["01", "00", "00"]),
        ("traceidratio", ["00", "01", "00"]),
        ("parentbased_traceidratio", ["01", "00", "00"]),
    ],
)
def test_samplers(start, play, sampler, expected):
    sidecar = start(env={"OTEL_TRACES_SAMPLER": sampler, "OTEL_TRACES_SAMPLER_ARG": "1e-12"})
    callers = [Parent("01", TRACE).headers, Parent("00", "f" * 32).headers, {}]
    calls = [play(sidecar, CHAT, ASK, lambda c: c.respond(), headers)[0] for headers in callers]
    assert [call.header("traceparent")[-2:] for call in calls] == expected
