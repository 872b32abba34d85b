"""A collector that refuses costs only the spans that are themselves bad."""

import re
import threading
import time
from collections import Counter
from types import SimpleNamespace

import grpc
import pytest
from harness.engine_spans import export, span
from harness.events import ASK_STREAM, CHAT, DONE, STOP, TOK, Parent
from harness.otlp import PROTOCOLS, GrpcCollector, Request, Response, entries, from_json
from harness.servers import Server
from harness.wire import wait_until

pytestmark = pytest.mark.parametrize("start", ["true"], indirect=True, ids=[""])

SPANS = 4  # of each request
DROPPED = "tracecar_spans_dropped_total"
# Each kind of refusal in HTTP and in gRPC.
REFUSALS = {
    "bad": (400, "INVALID_ARGUMENT"),
    "credentials": (401, "UNAUTHENTICATED"),
    "forbidden": (403, "PERMISSION_DENIED"),
    "path": (404, "UNIMPLEMENTED"),
    "size": (413, "RESOURCE_EXHAUSTED"),
    "rate": (429, "RESOURCE_EXHAUSTED"),
    "crash": (500, "INTERNAL"),
}


class Judge:
    """`rule` takes a request, and names a refusal or gives None."""

    def __init__(self):
        self.rule, self.spans, self.attempts = lambda request: None, [], []
        self.lock = threading.Lock()

    def judge(self, request):
        with self.lock:
            self.attempts.append(time.monotonic())
            refusal = self.rule(request)
            if not refusal:
                self.spans += [entry[-1] for entry in entries(request)]
            return refusal

    def by_trace(self):
        assert len({span.span_id for span in self.spans}) == len(self.spans), "one came twice"
        return Counter(span.trace_id.hex() for span in self.spans)


class HttpJudge(Judge, Server):
    def __init__(self):
        Judge.__init__(self)
        Server.__init__(self, self._take)

    def _take(self, call):
        is_json = call.header("content-type") == "application/json"
        refusal = self.judge(from_json(call.body) if is_json else Request.FromString(call.body))
        if refusal:
            call.respond({"message": f"no: {refusal}"}, REFUSALS[refusal][0])
        else:
            call.respond()


class GrpcJudge(Judge, GrpcCollector):
    def __init__(self):
        Judge.__init__(self)
        GrpcCollector.__init__(self)

    def Export(self, request, context):
        if refusal := self.judge(request):
            suffix = ", message larger than max" if refusal == "size" else ""
            context.abort(grpc.StatusCode[REFUSALS[refusal][1]], f"no: {refusal}{suffix}")
        return Response()


@pytest.fixture(
    params=[(p, store) for p in PROTOCOLS for store in ("memory", "spool")], ids="-".join
)
def setup(request, start, serve, engine, tmp_path):
    protocol, store = request.param
    engine.handler = lambda call: call.stream(TOK, STOP, DONE)
    collector = serve(kind=GrpcJudge if protocol == "grpc" else HttpJudge)
    common = ["--otlp-endpoint", collector.url, "--otlp-protocol", protocol, "--capture-content"]
    common += ["--data-dir", tmp_path / "data"] if store == "spool" else []

    def with_backlog(texts, rule, *flags):
        """A sidecar that has a request for each text waiting when `rule` comes into force. With a
        spool, they are from an earlier run, and so only on the disk."""
        collector.rule = lambda request: "rate"
        sidecar = start(*common, *flags, "--flush-timeout", "100ms")
        traces = ask(sidecar, *texts)
        if store == "spool":
            sidecar.stop()
        collector.rule = rule(traces)
        if store == "spool":
            sidecar = start(*common, *flags)
        return sidecar, traces

    return SimpleNamespace(
        collector=collector,
        begin=lambda *flags: start(*common, *flags),
        with_backlog=with_backlog,
    )


def ask(sidecar, *texts):
    """Returns the requests' trace ids."""
    client, parents = sidecar.connect(), [Parent() for _ in texts]
    for parent, text in zip(parents, texts, strict=True):
        body = ASK_STREAM | {"messages": [{"role": "user", "content": text}]}
        assert client.request("POST", CHAT, body, parent.headers).whole_response().status == 200
    return [parent.trace_id for parent in parents]


def drain(sidecar):
    sidecar.wait_for_metric("tracecar_spans_queued", 0)
    assert sidecar.metric(DROPPED) == sidecar.metric(DROPPED, reason="rejected")
    return sidecar.metric("tracecar_spans_exported_total"), sidecar.metric(DROPPED)


def logged_drops(sidecar, cause):
    sidecar.stop()
    return sum(map(int, re.findall(rf"(\d+) spans? w\w+ dropped: .*{cause}", sidecar.log)))


def holding(word, refusal):
    return lambda request: refusal if word in request.SerializeToString() else None


def of_traces(traces, refusal):
    bad = {bytes.fromhex(trace) for trace in traces}
    return lambda request: any(e[-1].trace_id in bad for e in entries(request)) and refusal


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_refusal_of_everything_pauses_and_loses_nothing(setup, refusal):
    collector = setup.collector
    sidecar, traces = setup.with_backlog(["hi"] * 10, lambda _: lambda request: refusal)
    first = len(collector.attempts)

    def pauses():
        times = collector.attempts[first:]
        return sum(later - earlier > 0.12 for earlier, later in zip(times, times[1:], strict=False))

    wait_until(lambda: pauses() >= 1 and "is failing" in sidecar.log, "a pause")
    assert len(collector.attempts) - first < 20 and not sidecar.metric(DROPPED)
    collector.rule = lambda request: None
    assert drain(sidecar) == (10 * SPANS, 0)
    assert collector.by_trace() == dict.fromkeys(traces, SPANS)


@pytest.mark.parametrize("refusal", ["bad", "forbidden", "crash"])
def test_only_the_bad_span_is_dropped(setup, refusal):
    texts = ["hi"] * 5 + ["POISON"] + ["hi"] * 5 + ["POISON"]
    sidecar, traces = setup.with_backlog(texts, lambda _: holding(b"POISON", refusal))
    assert drain(sidecar) == (12 * SPANS - 2, 2)
    expected = {t: SPANS - (text == "POISON") for t, text in zip(traces, texts, strict=True)}
    assert setup.collector.by_trace() == expected
    assert logged_drops(sidecar, "the collector answered") == 2


def test_a_wholly_bad_request_waits_until_others_are_taken(setup):
    sidecar, _ = setup.with_backlog(["hi"], lambda traces: of_traces(traces, "crash"))
    sidecar.wait_for_log("is failing.*no: crash")
    assert not sidecar.metric(DROPPED)
    traces = ask(sidecar, "hi", "hi")
    assert drain(sidecar) == (2 * SPANS, SPANS)
    assert setup.collector.by_trace() == dict.fromkeys(traces, SPANS)
    assert logged_drops(sidecar, "no: crash") == SPANS


def test_a_long_run_of_bad_spans_does_not_block_the_rest(setup):
    sidecar, traces = setup.with_backlog(["hi"] * 100, lambda traces: of_traces(traces[:60], "bad"))
    exported, dropped = drain(sidecar)
    assert 60 * SPANS <= dropped <= 60 * SPANS * 9 / 8 and exported + dropped == 100 * SPANS
    arrived = setup.collector.by_trace()
    assert arrived.total() == exported and {arrived[trace] for trace in traces[68:]} == {SPANS}


def test_a_batch_that_is_too_large_is_split(setup):
    def limit(request):
        return request.ByteSize() > 12_000 and "size"

    texts = ["hi"] * 20 + ["x" * 13_000] + ["hi"] * 20
    sidecar, traces = setup.with_backlog(texts, lambda _: limit)
    assert drain(sidecar) == (41 * SPANS - 1, 1)
    assert setup.collector.by_trace() == dict.fromkeys(traces, SPANS) | {traces[20]: SPANS - 1}
    assert sidecar.log.count("sent again in parts") == 1 and logged_drops(sidecar, "no: size") == 1


def test_a_rate_limit_that_takes_some_batches_loses_nothing(setup):
    turns = iter([None, "rate", "rate", None, "rate", None, "rate"])
    flags = ["--max-export-batch-spans", "1"]
    sidecar, traces = setup.with_backlog(["hi"] * 3, lambda _: lambda r: next(turns, None), *flags)
    assert drain(sidecar) == (3 * SPANS, 0)
    assert setup.collector.by_trace() == dict.fromkeys(traces, SPANS)


def test_engine_spans_that_are_all_refused_are_dropped_while_ours_are_taken(setup):
    setup.collector.rule = holding(b"POISON", "bad")
    sidecar = setup.begin("--join-engine-spans", "--join-wait", "0")
    traces = ask(sidecar, "hi")
    export(sidecar, *(span(traces[0], Parent().span_id, note="POISON") for _ in range(2)))

    def are_dropped():
        traces.extend(ask(sidecar, "hi"))
        return sidecar.metric(DROPPED) == 2

    wait_until(are_dropped, "the engine's spans to be dropped")
    assert drain(sidecar) == (len(traces) * SPANS, 2)


def test_grpcs_own_limit_on_size_costs_only_the_span_that_is_over_it(start, serve, engine):
    """The server refuses on the message's stated length, while the rest is still being sent."""
    engine.handler = lambda call: call.stream(TOK, STOP, DONE)
    collector = serve(kind=GrpcCollector, options=[("grpc.max_receive_message_length", 500_000)])
    flags = ["--otlp-protocol", "grpc", "--capture-content", "--max-content-size", "1MiB"]
    sidecar = start("--otlp-endpoint", collector.url, "--otlp-delay", "1s", *flags)
    ask(sidecar, *("x" * size for size in (300_000, 300_000, 900_000, 300_000)))
    assert drain(sidecar) == (4 * SPANS - 1, 1)
    assert logged_drops(sidecar, "(?:too large|larger than max)") == 1


def test_a_web_page_is_not_an_acceptance(start, serve, engine):
    engine.handler = lambda call: call.stream(TOK, STOP, DONE)
    page = {"body": b"<!doctype html><title>Sign in</title>", "content_type": "text/html"}
    collector = serve(lambda call: call.respond(**page))
    sidecar = start("--otlp-endpoint", collector.url)
    ask(sidecar, "hi")
    sidecar.wait_for_log("HTTP 200: a web page, which is not OTLP; check the path")
    assert sidecar.metric("tracecar_spans_queued") == SPANS
    collector.handler = lambda call: call.respond()
    assert drain(sidecar) == (SPANS, 0)
