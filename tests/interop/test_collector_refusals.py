"""What the OpenTelemetry Collector really answers when it refuses, and what that costs."""

import contextlib

import pytest
from harness.events import ASK_STREAM, CHAT, DONE, STOP, TOK
from harness.ports import reserve_address
from harness.servers import Collector, Server, spans_of
from interop.programs import OtelCollector, write_config

SPANS = 4  # of each request
MIB = 1 << 20

pytestmark = pytest.mark.parametrize("protocol", ["http/json", "http/protobuf", "grpc"])


class Chain:
    """tracecar -> the Collector -> a backend whose answers reach tracecar, as there is no queue."""

    def __init__(self, stack, folder, protocol, sidecar_for):
        self.folder, self.protocol = folder, protocol
        self.sidecar_for = sidecar_for
        self.address = reserve_address()
        self.backend = stack.enter_context(contextlib.closing(Collector()))
        engine = Server(lambda call: call.stream(TOK, STOP, DONE))
        self.engine = stack.enter_context(contextlib.closing(engine))

    def collector(self, **receiver):
        protocols = {self.protocol.split("/")[0]: {"endpoint": self.address, **receiver}}
        off = {"enabled": False}
        exporter = {"endpoint": self.backend.url, "encoding": "json"}
        config = {
            "receivers": {"otlp": {"protocols": protocols}},
            "exporters": {"otlp_http": exporter | {"sending_queue": off, "retry_on_failure": off}},
            "service": {
                "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["otlp_http"]}},
                "telemetry": {"metrics": {"level": "none"}},
            },
        }
        return OtelCollector(self.folder, write_config(self.folder, config))

    def sidecar(self, texts, *flags):
        flags += ("--otlp-endpoint", f"http://{self.address}", "--otlp-protocol", self.protocol)
        flags += ("--capture-content", "--max-content-size", "1MiB")
        sidecar = self.sidecar_for(self.engine, *flags)
        for text in texts:
            body = ASK_STREAM | {"messages": [{"role": "user", "content": text}]}
            assert sidecar.request("POST", CHAT, body).whole_response().status == 200
        return sidecar

    def drain(self, sidecar):
        """How many spans reached the backend, each once, and how many were dropped."""
        sidecar.wait_for_metric("tracecar_spans_queued", 0)
        ids = [span.span_id for span in self.backend.spans]
        assert len(set(ids)) == len(ids) == sidecar.metric("tracecar_spans_exported_total")
        return len(ids), sidecar.metric("tracecar_spans_dropped_total")


@pytest.fixture
def chain(tmp_path, protocol, sidecar_for):
    with contextlib.ExitStack() as stack:
        yield Chain(stack, tmp_path, protocol, sidecar_for)


def test_spans_outlast_a_wrong_path(chain, protocol):
    if protocol == "grpc":
        pytest.skip("gRPC's path cannot be set")
    with chain.collector(traces_url_path="/elsewhere"):
        sidecar = chain.sidecar(["hi"] * 5)
        sidecar.wait_for_log("is failing.*HTTP 404.*check the path")
    with chain.collector():
        assert chain.drain(sidecar) == (5 * SPANS, 0)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_limit_on_size_costs_only_the_span_that_is_over_it(chain, protocol, compression):
    limit = {"max_recv_msg_size_mib": 1} if protocol == "grpc" else {"max_request_body_size": MIB}
    texts = ["x" * 300_000] * 6 + ["x" * (MIB - 200)] + ["x" * 300_000] * 3
    with chain.collector(**limit):
        sidecar = chain.sidecar(texts, "--otlp-compression", compression, "--otlp-delay", "2s")
        assert chain.drain(sidecar) == (len(texts) * SPANS - 1, 1)
    sidecar.wait_for_log("1 span was dropped: .*(too large|larger than max)")


@pytest.mark.parametrize("status", [400, 401, 403, 404, 429, 500])
def test_spans_outlast_a_backend_that_refuses_everything(chain, status):
    accept = chain.backend.handler
    chain.backend.handler = lambda call: call.respond(status=status)
    with chain.collector():
        sidecar = chain.sidecar(["hi"] * 5)
        sidecar.wait_for_log("is failing.*the collector answered")
        chain.backend.handler = accept
        assert chain.drain(sidecar) == (5 * SPANS, 0)


@pytest.mark.parametrize("status", [400, 500])
def test_a_span_that_the_backend_refuses_is_the_only_one_lost(chain, status):
    accept = chain.backend.handler

    def refuse_poison(call):
        is_bad = any(
            "POISON" in str(span.attributes.get("gen_ai.input.messages")) for span in spans_of(call)
        )
        call.respond(status=status) if is_bad else accept(call)

    chain.backend.handler = refuse_poison
    with chain.collector():
        sidecar = chain.sidecar(["hi", "hi", "POISON", "hi", "hi"])
        assert chain.drain(sidecar) == (5 * SPANS - 1, 1)
