"""Other people's programs, each on loopback ports of its own."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

from harness.ports import reserve_address, reserve_port
from harness.process import Process, clean_environment
from harness.sidecar import ROOT
from harness.wire import PATIENCE_S

TOOLS = ROOT / os.environ.get("TOOLS", "build/tools")
LLAMA_SERVER = TOOLS / "engines/bin/llama-server"
OLLAMA = TOOLS / "ollama/bin/ollama"
MODEL_FILE = TOOLS / "tiny.gguf"
WORDS_MODEL_FILE = TOOLS / "words.gguf"  # which has a real tokenizer
MODEL = "tiny"

LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url, **query):
    with LOOPBACK.open(f"{url}?{urlencode(query)}" if query else url, timeout=PATIENCE_S) as reply:
        return reply.read()


def write_config(folder, config):
    """JSON is YAML."""
    path = folder / "config.yaml"
    path.write_text(json.dumps(config))
    return path


class Program(Process):
    """Runs in `folder`, may be slow to start, and may have children."""

    patience_s = 120
    poll_s = 0.05

    def __init__(self, folder, command, env=None):
        super().__init__(command, env, cwd=folder, start_new_session=True)


class LlamaServer(Program):
    def __init__(self, folder, *flags):
        port = reserve_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [LLAMA_SERVER, "--model", MODEL_FILE, "--alias", MODEL, *flags]
        command += ["--host", "127.0.0.1", "--port", port, "--offline", "--no-ui"]
        command += ["--ctx-size", 8192, "--threads", 1, "--threads-http", 24]
        super().__init__(folder, command)
        self.wait_for_http(port, "/health")


def ollama_env(folder, host):
    env = {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "models"), "OLLAMA_NO_CLOUD": "1"}
    return env | {"OLLAMA_HOST": host}


def create_ollama_model(env, name, file, *lines):
    folder = Path(env["HOME"])
    (folder / "Modelfile").write_text("\n".join([f"FROM {file}", "PARAMETER num_thread 1", *lines]))
    command = [OLLAMA, "create", name]
    result = subprocess.run(
        command, cwd=folder, env=clean_environment(env), capture_output=True, timeout=120
    )
    assert result.returncode == 0, result.stderr


class Ollama(Program):
    """With one slot."""

    def __init__(self, folder):
        port = reserve_port()
        self.url = f"http://127.0.0.1:{port}"
        self.env = ollama_env(folder, f"127.0.0.1:{port}") | {"OLLAMA_NUM_PARALLEL": "1"}
        super().__init__(folder, [OLLAMA, "serve"], self.env)
        self.wait_for_http(port, "/")

    def create_model(self):
        create_ollama_model(self.env, MODEL, MODEL_FILE, "PARAMETER num_ctx 8192")


class OtelCollector(Program):
    def __init__(self, folder, config_path, env=None):
        super().__init__(folder, [TOOLS / "collector", "--config", config_path], env=env)
        self.wait_for_log("Everything is ready")


class Prometheus(Program):
    def __init__(self, folder, *targets):
        port = reserve_port()
        address = f"127.0.0.1:{port}"
        self.url = f"http://{address}"
        job = {"job_name": "tracecar", "static_configs": [{"targets": list(targets)}]}
        config = write_config(
            folder, {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        )
        command = ["prometheus", f"--config.file={config}", f"--web.listen-address={address}"]
        command += [f"--storage.tsdb.path={folder}/data", "--enable-feature=exemplar-storage"]
        super().__init__(folder, command)
        self.wait_for_http(port, "/-/ready")

    def api(self, route, **query):
        return json.loads(get(f"{self.url}/api/v1/{route}", **query))["data"]


class Jaeger(Program):
    def __init__(self, folder):
        self.grpc_address, http, query, query_grpc = (reserve_address() for _ in range(4))
        self.otlp_url, self.query_url = f"http://{http}", f"http://{query}"
        protocols = {"grpc": {"endpoint": self.grpc_address}, "http": {"endpoint": http}}
        config = {
            "receivers": {"otlp": {"protocols": protocols}},
            "exporters": {"jaeger_storage_exporter": {"trace_storage": "memory"}},
            "extensions": {
                "jaeger_storage": {"backends": {"memory": {"memory": {"max_traces": 10000}}}},
                "jaeger_query": {
                    "storage": {"traces": "memory"},
                    "http": {"endpoint": query},
                    "grpc": {"endpoint": query_grpc},
                },
            },
            "service": {
                "extensions": ["jaeger_storage", "jaeger_query"],
                "pipelines": {
                    "traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}
                },
                "telemetry": {"metrics": {"level": "none"}},
            },
        }
        command = [TOOLS / "jaeger", "--config", write_config(folder, config)]
        # Otherwise it traces its own queries, and sends them to the default OTLP port.
        super().__init__(folder, command, env={"OTEL_TRACES_SAMPLER": "always_off"})
        self.wait_for_log("Everything is ready")

    def find(self, service, tags):
        query = {"service": service, "tags": json.dumps(tags)}
        return json.loads(get(f"{self.query_url}/api/traces", **query))["data"]


class VllmRouter(Program):
    """With tracing on. The PyPI launcher (0.1.17) lacks --enable-trace; its Python API has it."""

    SCRIPT = (
        "import json, sys; from vllm_router.router import Router; "
        "Router(**json.loads(sys.argv[1])).start()"
    )

    def __init__(self, folder, worker_url, otlp_grpc_address):
        port = reserve_port()
        self.url = f"http://127.0.0.1:{port}"
        settings = {
            "worker_urls": [worker_url],
            "host": "127.0.0.1",
            "port": port,
            "prometheus_host": "127.0.0.1",
            "prometheus_port": reserve_port(),
            "worker_startup_check_interval": 1,
            "disable_retries": True,
            "enable_trace": True,
            "otlp_traces_endpoint": otlp_grpc_address,
        }
        command = [sys.executable, "-c", self.SCRIPT, json.dumps(settings)]
        super().__init__(folder, command)
        self.wait_for_http(port, "/health")
