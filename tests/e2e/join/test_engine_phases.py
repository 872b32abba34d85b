"""With --join-engine-spans, the engine's spans give a request its phases."""

import json
import random
from pathlib import Path

import pytest
from harness.engine_spans import any_value, at, child, export, span
from harness.events import (
    ASK,
    ASK_STREAM,
    CHAT,
    DONE,
    STOP,
    TOK,
    Parent,
    answer,
    delta,
    usage,
)
from harness.wire import wait_until

EXPORTS = Path(__file__).parent / "exports"
PHASES = ["queue", "prefill", "decode"]
TRUE_PHASES = {"queue": 10, "prefill": 20, "decode": 30}
WAITING = "tracecar_join_waiting_requests"
MISSED = "tracecar_join_missed_requests_total"
FOUR_TOKENS = answer(usage=usage(3, 4))
EMBEDDINGS = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 4}}


def ours(call):
    """The span that the engine is told is its parent."""
    _, trace_id, span_id, _ = call.header("traceparent").split("-")
    return {"traceId": trace_id, "spanId": span_id}


def vllm(call, queue=10, prefill=20, decode=30, prompt_tokens=3):
    attributes = {
        "gen_ai.latency.time_in_queue": queue / 1e6,
        "gen_ai.latency.time_in_model_prefill": prefill / 1e6,
        "gen_ai.latency.time_in_model_decode": decode / 1e6,
        "gen_ai.usage.prompt_tokens": prompt_tokens,
        "gen_ai.usage.completion_tokens": 4 if decode else 0,
    }
    return [child(ours(call), "llm_request", (0, 70), **attributes)]


def sglang(call):
    """With two ranks, and a second prefill after a preemption."""
    root = child(ours(call), " Req 1", (0, 70), **{"gen_ai.latency.time_in_model_prefill": 3e-5})
    spans = []
    for rank in range(2):
        thread = child(root, f"Scheduler [TP {rank}]", (0, 60))
        spans += [
            child(thread, "prefill_waiting", (0, 10)),
            child(thread, "prefill_forward", (10, 30)),
            child(thread, "decode_waiting", (30, 35)),
            child(thread, "prefill_forward", (40, 45)),
            child(thread, "decode_forward", (35, 60)),
            thread,
        ]
    return [*spans, root]


def openinfer(call, phases=PHASES):
    name = f"chatcmpl-{call.header('x-request-id')}-2b7dfbb4"
    root = span(Parent().trace_id, None, "request", (0, 70), request_id=name)
    times = {"queue": (0, 10), "prefill": (10, 30), "decode": (30, 60)}
    return [*(child(root, phase, times[phase]) for phase in phases), root]


def triton(call, models=1):
    root = child(ours(call), "InferRequest", (0, 70))
    spans = []
    for _ in range(models):
        model = child(root, "m", (0, 65))
        model["events"] = [{"name": "QUEUE_START", "timeUnixNano": at(2)}]
        spans += [child(model, "compute", (12, 62)), model]
    return [*spans, root]


def from_engine(record):
    """The stages whose source is the engine, in microseconds."""
    stages = [stage for stage in record["timeline"] if stage["source"] == "engine"]
    return {s["name"]: round((s["end_s"] - s["start_s"]) * 1e6) for s in stages}


def phase_names(spans):
    return sorted(s.name for s in spans if s.name in [*PHASES, "compute", "time_to_first_token"])


class Rig:
    def __init__(self, start, engine, collector, log, *flags):
        self.engine, self.log = engine, log
        sinks = ["--request-log", log, "--otlp-endpoint", collector.url, "--flush-timeout", "20s"]
        self.sidecar = start("--join-engine-spans", "--join-wait", "1h", *sinks, *flags)

    def ask(self, reply=FOUR_TOKENS, route=CHAT, request=ASK, headers=(), status=200):
        client = self.sidecar.request("POST", route, request, headers)
        call = self.engine.accept()
        if isinstance(reply, list):
            call.stream(*reply)
        else:
            call.respond(reply, status)
        client.whole_response()
        return call

    def cancel(self):
        client = self.sidecar.request("POST", CHAT, ASK_STREAM)
        call = self.engine.accept()
        call.start()
        call.send(TOK)
        client.response().next_chunk()
        client.reset()
        wait_until(lambda: not self.sidecar.api("/api/inflight")["requests"])
        return call

    def export(self, *spans):
        export(self.sidecar, *spans)

    def record(self, call):
        records = self.sidecar.api("/api/requests")["requests"]
        (record,) = [r for r in records if r["span_id"] == ours(call)["spanId"]]
        return record

    def lines(self, count):
        self.sidecar.wait_for_metric("tracecar_request_log_written_lines_total", count)
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def waiting(self):
        return self.sidecar.metric(WAITING)


@pytest.fixture
def rig_with(start, engine, collector, tmp_path):
    return lambda *flags: Rig(start, engine, collector, tmp_path / "log.jsonl", *flags)


@pytest.fixture
def rig(rig_with):
    return rig_with()


def root_first(spans):
    return [spans[-1], *spans[:-1]]


@pytest.mark.parametrize("order", [list, root_first])
@pytest.mark.parametrize("shape", [vllm, sglang, openinfer])
def test_request_is_shown_at_once_then_amended_and_counted_once(rig, collector, shape, order):
    call, sidecar = rig.ask(), rig.sidecar
    assert rig.record(call)["queue_s"] is None and sidecar.trace(ours(call)["traceId"])
    assert rig.waiting() == 1 and not collector.spans
    assert (
        sidecar.metric("tracecar_spans_made_total") == sidecar.metric("tracecar_spans_queued") > 0
    )
    assert sidecar.metric("gen_ai_server_request_duration_seconds_count") == 0

    theirs = shape(call)
    for one in order(theirs):
        rig.export(one)
    record = rig.record(call)
    assert from_engine(record) == TRUE_PHASES and record["tpot_s"] == pytest.approx(10e-6)
    assert rig.lines(1) == [record]
    for name in ("gen_ai_server_request", "tracecar_queue", "tracecar_prefill", "tracecar_decode"):
        assert sidecar.metric(f"{name}_duration_seconds_count") == 1

    stored = sidecar.trace(record["trace_id"])
    assert phase_names(stored) == sorted(PHASES)
    assert sum(s.scope == "e" for s in stored) == len(theirs)
    sidecar.wait_for_metric("tracecar_spans_exported_total", len(stored))
    assert sidecar.metric("tracecar_spans_made_total") == len(stored)
    assert {s.span_id: s.raw for s in collector.spans} == {s.span_id: s.raw for s in stored}


@pytest.mark.parametrize("shape", [sglang, openinfer])
def test_order_of_arrival_does_not_change_the_figures(rig, shape):
    draws = random.Random(1)
    for _ in range(10):
        call = rig.ask()
        spans = shape(call)
        rig.export(*draws.sample(spans, len(spans)))
        assert from_engine(rig.record(call)) == TRUE_PHASES


def test_spans_may_come_before_the_reply_ends(rig):
    client = rig.sidecar.request("POST", CHAT, ASK_STREAM)
    call = rig.engine.accept()
    rig.export(*vllm(call))
    call.stream(TOK, TOK, STOP, DONE)
    client.whole_response()
    (line,) = rig.lines(1)
    assert from_engine(line) == TRUE_PHASES
    assert (line["input_length"], line["output_length"]) == (3, 4)


def test_requests_of_one_trace_get_their_own(rig):
    headers = Parent().headers
    first, second, third = (rig.ask(headers=headers) for _ in range(3))
    rig.export(*sglang(third), *vllm(first, queue=7))
    queues = [from_engine(rig.record(call)).get("queue") for call in (first, second, third)]
    assert queues == [7, None, 10]


def test_span_under_a_routers_is_known_by_its_name(rig):
    call = rig.ask(headers={"X-Request-Id": "r"})
    (own,) = vllm(call)
    own["attributes"] += span("", **{"gen_ai.request.id": "chatcmpl-r"})["attributes"]
    rig.export(own | {"parentSpanId": Parent().span_id})
    assert from_engine(rig.record(call)) == TRUE_PHASES


def test_span_that_is_delivered_twice_counts_once(rig):
    call = rig.ask()
    rig.export(*vllm(call) * 2)
    assert from_engine(rig.lines(1)[0]) == TRUE_PHASES


def test_triton_gives_queue_and_compute_of_one_model_only(rig):
    plain, ensemble = (rig.ask({"outputs": []}, "/v2/models/m/infer", {}) for _ in range(2))
    rig.export(*triton(plain), *triton(ensemble, models=2))
    assert from_engine(rig.record(plain))["queue"] == 10
    assert phase_names(rig.sidecar.trace(ours(plain)["traceId"])) == ["compute", "queue"]
    assert from_engine(rig.record(ensemble)) == {}
    rig.lines(2)


def test_tgi_gives_the_queue(rig):
    call = rig.ask()
    root = child(ours(call), "chat_completions")
    rig.export(child(root, "queued", (0, 10)), root)
    assert from_engine(rig.lines(1)[0]) == {"queue": 10}


def test_batch_gets_no_figures_from_one_of_its_inputs(rig):
    single, batched = (rig.ask(EMBEDDINGS, "/v1/embeddings", {"input": "x"}) for _ in range(2))
    rig.export(*vllm(single, decode=0, prompt_tokens=4), *vllm(batched, decode=0, prompt_tokens=2))
    assert [from_engine(line) for line in rig.lines(2)] == [{"queue": 10, "compute": 20}, {}]


def test_several_choices_get_no_figures_and_do_not_wait(rig):
    reply = [TOK, delta(1, content="b"), STOP, delta(1, "stop"), DONE]
    call = rig.ask(reply, request=ASK_STREAM | {"n": 2})
    rig.lines(1)
    rig.export(*vllm(call), *vllm(call))
    assert from_engine(rig.record(call)) == {}


@pytest.mark.parametrize("queue", [-1, 1e300, "x"])
def test_impossible_duration_is_left_out(rig, queue):
    call = rig.ask()
    rig.export(child(ours(call), "llm_request", **{"gen_ai.latency.time_in_queue": queue}))
    backwards = child(ours(call), "queue", (10, 0))
    rig.export(backwards, backwards | {"startTimeUnixNano": str(2**64 - 1), "spanId": "1" * 16})
    assert rig.record(call)["queue_s"] is None


@pytest.mark.parametrize(("cached", "expected"), [(3, (3, 0)), (8, (None, None))])
def test_cached_count_beyond_the_replys_prompt_is_left_out(rig, cached, expected):
    call = rig.ask()
    (request,) = vllm(call, prompt_tokens=9)
    request["attributes"].append({"key": "gen_ai.usage.cached_tokens", "value": any_value(cached)})
    rig.export(request)
    record = rig.record(call)
    assert (record["cached_tokens"], record["effective_input_length"]) == expected


def test_loop_of_parents_harms_nothing(rig):
    call = rig.ask()
    first = child(ours(call), "queue")
    second = child(first, "prefill")
    rig.export(first | {"parentSpanId": second["spanId"]}, second, *vllm(call))
    assert from_engine(rig.lines(1)[0]) == TRUE_PHASES


def test_cancelled_request_gets_only_the_phases_that_had_ended(rig):
    call = rig.cancel()
    rig.export(*openinfer(call))
    (line,) = rig.lines(1)
    assert from_engine(line) == {"queue": 10, "prefill": 20}
    assert (line["outcome"], line["decode_source"]) == ("cancelled", "wire")


def test_nothing_waits_in_vain(rig):
    rig.export(*vllm(rig.ask()))
    rig.lines(1)
    metrics = {"queue_time_ms": 0.01, "time_to_first_token_ms": 0.02, "generation_time_ms": 0.03}
    rig.ask(FOUR_TOKENS | {"metrics": metrics})
    rig.ask({"error": "no"}, status=400)
    rig.ask(headers=Parent("00").headers)
    rig.cancel()
    assert rig.waiting() == 0 and len(rig.lines(5)) == 5


def test_unsampled_request_gets_figures_from_an_engine_that_sends_them_anyway(rig):
    first = rig.ask(headers=Parent("00").headers)
    rig.export(*openinfer(first))
    assert from_engine(rig.record(first)) == TRUE_PHASES
    rig.export(*openinfer(rig.ask(headers=Parent("00").headers)))
    assert [from_engine(line) for line in rig.lines(2)] == [{}, TRUE_PHASES]
    assert rig.sidecar.metric("tracecar_store_traces") == 0


def test_wait_ends_and_is_not_repeated_until_spans_come(rig_with):
    rig = rig_with("--join-wait", "50ms")
    for count in (1, 2):
        call = rig.ask([TOK, STOP, DONE], request=ASK_STREAM)
        assert rig.lines(count)[-1]["ttft_s"] > 0 and rig.sidecar.metric(MISSED) == 1
    rig.export(*vllm(call))
    assert from_engine(rig.record(call)) == TRUE_PHASES
    rig.ask()
    assert len(rig.lines(3)) == 3 and rig.sidecar.metric(MISSED) == 2


def test_waiting_is_bounded_and_flushed_at_shutdown(rig_with, collector):
    rig = rig_with("--max-held-size", "8KiB")
    calls = [rig.ask() for _ in range(12)]
    assert 0 < rig.waiting() < 8
    rig.sidecar.stop()
    logged = [json.loads(line)["span_id"] for line in rig.log.read_text().splitlines()]
    assert logged == [ours(call)["spanId"] for call in calls]
    assert sum(s.kind == 3 for s in collector.spans) == 12


def test_amendment_keeps_content_but_does_not_bring_it_back(rig_with):
    rig = rig_with("--capture-content")
    kept, deleted = rig.ask(), rig.ask()
    assert rig.sidecar.admin("DELETE", f"/api/traces/{ours(deleted)['traceId']}").status == 204
    rig.export(*vllm(kept), *vllm(deleted))
    rig.lines(2)
    assert "hi" in rig.sidecar.tree(rig.record(kept)).engine.attributes["gen_ai.input.messages"]
    assert rig.sidecar.admin("GET", f"/api/traces/{ours(deleted)['traceId']}").status == 404


def test_wait_for_a_slot_stays_beside_the_engines_own_queue_span(rig_with):
    rig = rig_with("--engine-slots", "1")
    clients = [rig.sidecar.request("POST", CHAT, ASK)]
    calls = [rig.engine.accept()]
    clients.append(rig.sidecar.request("POST", CHAT, ASK))
    rig.sidecar.wait_for_phases("compute", "queue")
    calls[0].respond(FOUR_TOKENS)
    calls.append(rig.engine.accept())
    calls[1].respond(FOUR_TOKENS)
    for client, call in zip(clients, calls, strict=True):
        client.whole_response()
        rig.export(*openinfer(call))
    first, second = (rig.sidecar.tree(rig.record(call)) for call in calls)
    assert (first.names, second.names, second.sources) == ([], ["queue"], ["wire"])
    assert second["queue"].raw["links"][0]["spanId"] == first.engine.span_id


def test_longest_stall_survives_where_the_decode_span_is_the_engines(rig):
    client = rig.sidecar.request("POST", CHAT, ASK_STREAM)
    call = rig.engine.accept()
    call.start()
    call.send(TOK)
    response = client.response()
    response.next_chunk()
    call.send(TOK, STOP, DONE)
    call.end()
    response.finish()
    rig.export(*openinfer(call))
    (event,) = rig.sidecar.tree(rig.record(call)).engine.raw["events"]
    assert event["name"] == "longest_stall"


@pytest.mark.parametrize(
    "case", json.loads((EXPORTS / "cases.json").read_text()).items(), ids=lambda case: case[0]
)
def test_real_engines_exports(rig, case):
    """Their durations are longer than the scripted reply, so some are cut and say so."""
    name, case = case
    call = rig.ask(case["reply"], case["route"], {})
    for path in sorted(EXPORTS.glob(f"{name}.*")):
        body, is_json = path.read_bytes(), path.suffix == ".json"
        for old, new in zip(case["traceparent"], ours(call).values(), strict=True):
            body = body.replace(*map(str.encode if is_json else bytes.fromhex, (old, new)))
        headers = {"Content-Type": "application/json" if is_json else "application/x-protobuf"}
        assert rig.sidecar.admin("POST", "/v1/traces", body, headers).status == 200
    (line,) = rig.lines(1)
    seconds = {
        s.name: s.attributes.get("tracecar.timing.reported_s", s.seconds)
        for s in rig.sidecar.trace(line["trace_id"])
        if s.name in [*PHASES, "compute"]
    }
    assert seconds == pytest.approx(case["seconds"], abs=2e-6)
    assert from_engine(line).keys() == seconds.keys()


@pytest.mark.parametrize("flags", ["01", "00"], ids=["sampled", "kept"])
@pytest.mark.parametrize("reason", ["abort", "stop"])
def test_span_shows_an_abort_that_the_reply_hides(rig_with, reason, flags):
    rig = rig_with("--keep", "failed")
    reply = {"stop_reason": "end_turn", "usage": {"input_tokens": 3, "output_tokens": 4}}
    # The first shows that this engine sends spans for such requests.
    for count, said in enumerate(["stop", reason], 1):
        call = rig.ask(reply, "/v1/messages", headers=Parent(flags).headers)
        *spans, root = sglang(call)
        ending = {"gen_ai.usage.prompt_tokens": 3, "gen_ai.response.finish_reasons": f'["{said}"]'}
        root["attributes"] += [{"key": key, "value": any_value(v)} for key, v in ending.items()]
        rig.export(*spans, root)
        line = rig.lines(count)[-1]
    is_abort = reason == "abort"
    expected = ("error", "engine_error", "decode") if is_abort else ("ok", None, None)
    for record in (line, rig.record(call)):
        assert (record["outcome"], record["error_type"], record["phase"]) == expected
    assert line["kept"] == ("failed" if is_abort and flags == "00" else None)
    assert rig.sidecar.api("/api/summary")["error_count"] == is_abort
    if is_abort:
        assert rig.sidecar.tree(line).engine.is_error
