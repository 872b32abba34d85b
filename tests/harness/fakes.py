"""Fixtures that put tracecar around fake_engine.py, which proves nothing about a real engine."""

import contextlib
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from .ports import reserve_port
from .servers import Server
from .sidecar import preloading
from .wrapper import Wrapper

VLLM_HELP = "--port --enable-prompt-tokens-details --otlp-traces-endpoint"
TRITON_HELP = "--http-port --metrics-address --trace-config opentelemetry"
SGLANG_HELP = "--port --enable-metrics --enable-cache-report --enable-trace --otlp-traces-endpoint"
VLLM = "vllm serve m --host 127.0.0.1 --port=PORT"
SGLANG = "sglang serve m --port PORT"
TRITON = "tritonserver --http-address 127.0.0.1 --http-port PORT"
OTLP = "OTEL_EXPORTER_OTLP_"


class Backend(Server):
    """Answers GET with `health`, and keeps other calls for accept()."""

    health = 200

    def __init__(self):
        super().__init__(self._take)

    def unknown_status(self, call):
        return self.health

    def _take(self, call):
        if call.method == "GET":
            call.respond(status=self.health)
        else:
            self.calls.put(call)


@pytest.fixture
def backend(serve):
    return serve(kind=Backend)


@pytest.fixture
def fakes(tmp_path, backend):
    """An environment in which engines' names are the fake, whose Python has no packages."""
    source = Path(__file__).with_name("fake_engine.py").read_text()
    for name in "vllm", "sglang", "llama-server", "llama", "ollama", "tritonserver", "other":
        (tmp_path / name).write_text(f"#!{sys.executable} -S\n{source}")
        (tmp_path / name).chmod(0o755)
    return {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "FAKE_RELAY": str(backend.port),
        "FAKE_HELP": VLLM_HELP,
        "HOME": str(tmp_path),
        "XDG_CONFIG_HOME": "",
    }


@pytest.fixture
def wrap(fakes):
    """Starts wrappers that end with the test. The command's PORT is a free one."""
    with contextlib.ExitStack() as stack:

        def wrap(*flags, command="llama-server --port PORT", manners="", env=None, **options):
            port = reserve_port()
            env = preloading() | fakes | {"FAKE_MANNERS": manners} | (env or {})
            words = command.replace("PORT", str(port)).split()
            wrapper = stack.enter_context(Wrapper(words, *flags, env=env, **options))
            stack.callback(wrapper.stop)
            wrapper.asked_port = port
            return wrapper

        yield wrap


FAKE_SDK = """
import os

class TracerProvider:
    def __init__(self, *_, **__):
        assert os.environ["OTEL_TRACES_SAMPLER"] == "always_on" and "OTEL_REFUSED" not in os.environ
        assert "FAKE_SDK_FAILS" not in os.environ

    add_span_processor = __init__

BatchSpanProcessor = OTLPSpanExporter = TracerProvider
"""


@pytest.fixture
def python_sdk(tmp_path):
    """Packages with the names of OpenTelemetry's. They do nothing, and fail under OTEL_REFUSED."""
    exporters = [f"exporter/otlp/proto/{kind}/trace_exporter" for kind in ("grpc", "http")]
    for package in "sdk/trace", "sdk/trace/export", *exporters:
        folder = tmp_path / "site/opentelemetry" / package
        folder.mkdir(parents=True)
        (folder / "__init__.py").write_text(FAKE_SDK)
    return {"PYTHONPATH": str(tmp_path / "site")}


def started(wrapper):
    return SimpleNamespace(**json.loads(wrapper.wait_for_log(r"fake (\{.*)\n")[1]))


def status_of(wrapper, **headers):
    return wrapper.request("GET", "/v1/models", headers=headers).whole_response().status
