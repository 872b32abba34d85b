"""Checks each exported span's trace and parent, and notes it on its request."""

from .engine_spans import SCOPE
from .ledger import fingerprint
from .plan import CALLER_TRACE_PREFIX

INTERNAL, SERVER, CLIENT = 1, 2, 3
PARENT_KIND = {CLIENT: SERVER, INTERNAL: CLIENT}
REMEMBERED = 20_000


def serial_of(server_span):
    for attribute in server_span["attributes"]:
        if attribute["key"] == "user_agent.original":
            return int(attribute["value"]["stringValue"].removeprefix("soak/"))
    raise ValueError(f"a SERVER span has no user agent: {server_span}")


class Lineage:
    """Relies on a request's spans being exported together, parents first."""

    def __init__(self, ledger, findings):
        self.ledger = ledger
        self.findings = findings
        self.segment = None
        self.request = None  # the attempt, trace id and span ids by kind of the latest
        self.new_traces = set()

    def check(self, span, scope):
        self.segment.found["collector"] += 1
        if scope == SCOPE:
            right = self.check_engines(span)
        else:
            right = self.check_server(span) if span["kind"] == SERVER else self.check_child(span)
        if not right:
            self.findings.violation("a span has the wrong parent or trace", span)

    def note_repeat(self, span, scope):
        """A request that is exported again may have other phases, whose parents these are."""
        self.segment.found["repeated spans"] += 1
        self.findings.seen["repeated spans"] += 1
        if scope != SCOPE and span["kind"] == SERVER:
            attempt = self.segment.attempts[serial_of(span)]
            self.request = attempt, span["traceId"], {SERVER: span["spanId"]}
        elif scope != SCOPE and span["kind"] == CLIENT and span["traceId"] == self.request[1]:
            self.request[2].setdefault(CLIENT, span["spanId"])

    def check_engines(self, span):
        attempt = self.segment.attempts[int(span["spanId"], 16) - 1]
        attempt.copies.append("engine span")
        if "parentSpanId" not in span:  # its request was forgotten, as after a kill
            return span["traceId"] == attempt.plan.engines_trace_id
        ids = fingerprint(span["traceId"], span["parentSpanId"])
        return ids == self.ledger.ids_at_engine[attempt.plan.serial]

    def check_server(self, span):
        attempt, trace_id = self.segment.attempts[serial_of(span)], span["traceId"]
        plan = attempt.plan
        self.request = attempt, trace_id, {SERVER: span["spanId"]}
        attempt.copies.append("server span")
        if not plan.inference:
            attempt.ids_in_span = fingerprint(trace_id, span["spanId"])
        if plan.parent != "none":
            caller = plan.caller_trace_id, plan.caller_span_id
            return plan.sampled and (trace_id, span.get("parentSpanId")) == caller

        is_new = trace_id not in self.new_traces and not trace_id.startswith(CALLER_TRACE_PREFIX)
        if len(self.new_traces) == REMEMBERED:
            self.new_traces.clear()
        self.new_traces.add(trace_id)
        return plan.sampled and is_new and "parentSpanId" not in span

    def check_child(self, span):
        attempt, trace_id, span_ids = self.request
        kind = span["kind"]
        span_ids[kind] = span["spanId"]
        if kind == CLIENT:
            attempt.ids_in_span = fingerprint(trace_id, span["spanId"])
        return span["traceId"] == trace_id and span["parentSpanId"] == span_ids[PARENT_KIND[kind]]
