"""Exports spans over gRPC on the simulated engine's behalf, so that its kills lose none."""

import asyncio
import time

import grpc
from harness.otlp import Request, grpc_export

SCOPE = "simulated-engine"
BATCH_DELAY_S = 0.1  # under load, more than --max-held-size lets some requests wait
PHASES = ("time_in_queue", "time_in_model_prefill", "time_in_model_decode")


def add_span(spans, attempt):
    """In vLLM's shape. Its id is the serial number plus one."""
    plan = attempt.plan
    span = spans.add(name="llm_request", span_id=(plan.serial + 1).to_bytes(8, "big"))
    span.start_time_unix_nano = int(attempt.began * 1e9)
    span.end_time_unix_nano = int(attempt.ended * 1e9)
    for phase in PHASES:
        span.attributes.add(key=f"gen_ai.latency.{phase}").value.double_value = 1e-5
    if plan.engine_span == "rooted":
        span.trace_id = bytes.fromhex(plan.engines_trace_id)
        span.attributes.add(key="request_id").value.string_value = f"chatcmpl-{plan.request_id}"
    else:
        _, trace_id, parent_id, _ = attempt.fields[b"x-traceparent"].decode().split("-")
        span.trace_id, span.parent_span_id = bytes.fromhex(trace_id), bytes.fromhex(parent_id)


class EngineSpans:
    def __init__(self, sidecar, findings):
        self.sidecar = sidecar
        self.findings = findings
        self.waiting = []  # attempts, until their export has ended

    async def run(self):
        while True:
            await asyncio.sleep(BATCH_DELAY_S)
            if self.sidecar.life and (batch := self.waiting[:]):
                await self.export(batch, self.sidecar.life)
                del self.waiting[: len(batch)]

    async def export(self, attempts, life):
        """Never tried again, so that any repeat is tracecar's."""
        request = Request()
        scope = request.resource_spans.add().scope_spans.add(scope={"name": SCOPE})
        for attempt in attempts:
            add_span(scope.spans, attempt)
        try:
            body, token = request.SerializeToString(), [("authorization", life.intake_token)]
            await asyncio.to_thread(grpc_export, life.intake, body, metadata=token)
        except grpc.RpcError as error:
            if life is self.sidecar.life:
                self.findings.violation("the gRPC intake refused a batch", error)
            return
        for attempt in attempts:
            attempt.engine_span_taken = time.time()
