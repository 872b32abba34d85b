"""Compares what the client, the engine, the records and the collector saw of each request."""

from .ledger import fingerprint
from .plan import CALLER_TRACE_PREFIX

# All that is kept of a record. Late engine spans change none of it.
KEYS = ("outcome", "phase", "status", "error", "trace_id", "span_id", "request_id")


def describe(attempt):
    plan, record = attempt.plan, attempt.record or {}
    told = {key: record.get(key) for key in ("outcome", "phase", "status", "error")}
    return (
        f"request {plan.serial} ({plan.dialect.path.decode()}, stream={plan.stream}, {plan.size}, "
        f"reply={plan.reply}, cancel={plan.cancel}, resets={plan.resets}, stalls={plan.stalls}): "
        f"{attempt.ending}{attempt.breakage}, status {attempt.status}, "
        f"{attempt.body_bytes} bytes; record {told}"
    )


class Audit:
    def __init__(self, ledger, engine, sidecar, findings):
        self.ledger = ledger
        self.engine = engine
        self.sidecar = sidecar
        self.findings = findings

    def fault(self, rule, attempt):
        self.findings.violation(rule, describe(attempt))

    def check_response(self, attempt):
        plan, fields, seen = attempt.plan, attempt.fields, self.findings.seen
        if attempt.ending == "cancelled":
            seen[f"cancelled {plan.cancel}"] += 1
        body, attempt.body = attempt.body, None
        if attempt.ending == "broken" and attempt.sidecar_life is not self.sidecar.life:
            seen["cut by a kill"] += 1
        elif attempt.status == 502 and plan.is_dropped:
            seen["dropped"] += 1
        elif attempt.ending == "broken" or attempt.status == 502:
            seen["502" if attempt.status == 502 else "broken"] += 1
            if not self.engine.was_killed_since(attempt.engine_life):
                self.fault("a 502 or a broken response with no engine kill", attempt)
        if attempt.status in (None, 502):
            return

        sent = b"".join(plan.reply_pieces())
        attempt.has_every_event = len(body) == len(sent)
        if attempt.ending == "completed":
            seen["completed"] += 1
            seen["large prompts"] += plan.size == "large_prompt"
            seen["compared bytes"] += len(sent)
            if not self.ledger.arrivals[plan.serial]:
                self.fault("a response to a request that the engine never saw", attempt)
        else:
            sent = sent[: len(body)]
        if (
            body != sent
            or attempt.status != plan.status
            or fields[b"content-type"] != plan.reply_type()
            or fields[b"x-serial"] != b"%d" % plan.serial
        ):
            self.fault("a response differs from what the engine sent", attempt)

    def possible_outcomes(self, segment, attempt):
        plan = attempt.plan
        engines_word = "ok" if plan.reply == "ok" else "error"
        if plan.cancel == "upload":
            return {"cancelled"}
        if attempt.status == 502:
            return {"error"}
        if attempt.ending == "completed":
            return {engines_word}
        if attempt.ending == "broken":
            # A kill can fall between the last event and the end of the HTTP message.
            # A record is published before the end is sent, and so can outlive a killed sidecar.
            may_be_whole = attempt.has_every_event or attempt.sidecar_life is not self.sidecar.life
            return {"error", engines_word} if may_be_whole else {"error"}
        outcomes = {"cancelled"}
        if not plan.stalls and self.ledger.arrivals[plan.serial]:
            outcomes.add(engines_word)
        if segment.engine_down.touches(attempt):
            outcomes.add("error")
        return outcomes

    def check_outcome(self, segment, attempt):
        plan, record = attempt.plan, attempt.record
        outcome = record["outcome"]
        self.findings.seen[f"outcome {outcome}"] += 1
        self.findings.seen["cancelled in the queue"] += record["phase"] == "queue"
        if (
            outcome not in self.possible_outcomes(segment, attempt)
            or (outcome == "ok") != (record["error"] is None)
            or attempt.status not in (None, record["status"])
            or (plan.cancel == "upload" and record["phase"] != "upload")
        ):
            self.fault("a record contradicts what the client did and saw", attempt)

    def check_record_ids(self, attempt):
        plan, record = attempt.plan, attempt.record
        trace_id, request_id = record["trace_id"], record["request_id"]
        if plan.parent == "none":
            right = not trace_id.startswith(CALLER_TRACE_PREFIX)
        else:
            right = trace_id == plan.caller_trace_id
        if attempt.status:
            right &= attempt.fields[b"x-trace-id"] == trace_id.encode()
            right &= attempt.fields[b"x-request-id"] == request_id.encode()
        if not right or plan.request_id not in (None, request_id):
            self.fault("a record has the wrong trace id or request id", attempt)

    def take_record(self, segment, source, record):
        attempt = segment.attempts[record["turn_id"]]
        attempt.copies.append(source)
        segment.found[source] += 1
        essence = {key: record[key] for key in KEYS}
        if not attempt.record:
            attempt.record = essence
            self.findings.seen["held up by the reader"] += bool(record["client_blocked_s"])
            self.findings.seen["diagnosed"] += record["cache_miss_reason"] == "system_changed"
        if essence != attempt.record or not attempt.plan.inference:
            self.fault("history and the log disagree, or a record should not exist", attempt)

    def check_segment(self, segment, logged, kept):
        """Once everything has arrived."""
        for source, records in ("log", logged), ("history", kept):
            for record in records:
                self.take_record(segment, source, record)
        for serial, attempt in segment.attempts.items():
            ids = {self.ledger.ids_at_engine[serial], attempt.ids_in_span}
            if record := attempt.record:
                self.check_outcome(segment, attempt)
                self.check_record_ids(attempt)
                ids.add(fingerprint(record["trace_id"], record["span_id"]))
            if len(ids - {0}) > 1:
                self.fault("the engine's traceparent, the record and the span disagree", attempt)
            if self.ledger.altered[serial]:
                self.fault("the engine got an altered or unfinished request", attempt)
            if len(set(attempt.copies)) < len(attempt.copies):
                example = f"{attempt.copies} of {describe(attempt)}"
                self.findings.violation("a record or a span was repeated", example)
