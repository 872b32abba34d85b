"""How each proxy is configured and started: one worker, keep-alive on both sides, no buffering
of replies, no access log, and nothing sent off this machine."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from harness.ports import reserve_port
from pinned import Pinned, call
from results import BenchError
from settings import Settings
from workloads import API_KEY, MODEL

MAX_CONNECTIONS = 9500
IDLE_UPSTREAM_CONNECTIONS = 256
EXPORT_DELAY_MS = 100

# Both tracing proxies export promptly, so that a round pays for its own spans.
EXPORT_PROMPTLY = {"OTEL_BSP_SCHEDULE_DELAY": str(EXPORT_DELAY_MS)}


def system_program(name: str) -> Path:
    return Path(shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin") or f"/usr/sbin/{name}")


def package_version(venv: Path, package: str) -> str:
    """From its metadata: starting it can take many seconds."""
    return next(venv.glob(f"lib/*/site-packages/{package}-[0-9]*-info")).stem.replace("-", " ")


class Proxy:
    version_flag = "--version"
    ready_path = "/health"
    starts_engine = False
    process: Pinned

    def __init__(self, settings: Settings, upstream_port: int, sink_port: int):
        self.settings = settings
        self.upstream_port = upstream_port
        self.sink_port = sink_port
        self.port, self.admin_port = reserve_port(), reserve_port()
        self.folder = Path(tempfile.mkdtemp(dir=settings.scratch))

    @staticmethod
    def executable(settings: Settings) -> Path:
        raise NotImplementedError

    @classmethod
    def version(cls, settings: Settings) -> str:
        command = [str(cls.executable(settings)), cls.version_flag]
        output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
        return " ".join(output.splitlines()[0].split(" - ")[0].split())

    def configure(self) -> list[str]:
        """Writes any configuration into `folder`, and returns the arguments."""
        raise NotImplementedError

    def environment(self) -> dict[str, str]:
        return {}

    def start(self, cores: set[int], flags: Sequence[str] = ()) -> Pinned:
        command = [self.executable(self.settings), *flags, *self.configure()]
        self.process = Pinned(command, cores, env=self.environment(), cwd=self.folder)
        return self.process

    def wait_until_ready(self) -> None:
        self.process.wait_for_http(self.port, self.ready_path)

    def settle(self, requests: int) -> None:
        """Returns when the work left by that many further finished requests is done."""

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)


class Nginx(Proxy):
    version_flag = "-v"

    @staticmethod
    def executable(settings: Settings) -> Path:
        return system_program("nginx")

    def configure(self) -> list[str]:
        unused_temp_paths = " ".join(
            f"{kind}_temp_path temp;"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        config = f"""
            daemon off;
            master_process off;
            pid nginx.pid;
            error_log stderr warn;
            events {{ worker_connections {2 * MAX_CONNECTIONS + 800}; }}
            http {{
                access_log off;
                {unused_temp_paths}
                keepalive_requests 1000000000;
                upstream engine {{
                    server 127.0.0.1:{self.upstream_port};
                    keepalive {IDLE_UPSTREAM_CONNECTIONS};
                    keepalive_requests 1000000000;
                }}
                server {{
                    listen 127.0.0.1:{self.port} backlog=4096;
                    client_max_body_size 0;
                    client_body_buffer_size 256k;
                    location / {{
                        proxy_pass http://engine;
                        proxy_http_version 1.1;
                        proxy_set_header Connection "";
                        proxy_read_timeout 1h;
                        proxy_buffering off;
                        proxy_request_buffering off;
                    }}
                }}
            }}
        """
        return ["-p", str(self.folder), "-e", "stderr", "-c", self.write("nginx.conf", config)]


class Haproxy(Proxy):
    version_flag = "-v"

    @staticmethod
    def executable(settings: Settings) -> Path:
        return system_program("haproxy")

    def configure(self) -> list[str]:
        config = f"""
            global
                nbthread 1
                maxconn {MAX_CONNECTIONS}
                no strict-limits
            listen engine
                mode http
                bind 127.0.0.1:{self.port}
                option http-no-delay
                http-reuse always
                timeout connect 10s
                timeout client 1h
                timeout server 1h
                server engine 127.0.0.1:{self.upstream_port}
        """
        return ["-db", "-f", self.write("haproxy.cfg", config.rstrip() + "\n")]


class Traefik(Proxy):
    version_flag = "version"
    exports_seen = 0

    @staticmethod
    def executable(settings: Settings) -> Path:
        return settings.tools / "traefik/bin/traefik"

    def configure(self) -> list[str]:
        servers = [{"url": f"http://127.0.0.1:{self.upstream_port}"}]
        routes = {
            "routers": {"engine": {"rule": "PathPrefix(`/`)", "service": "engine"}},
            "services": {"engine": {"loadBalancer": {"servers": servers}}},
        }
        return [
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
            f"--entrypoints.web.address=127.0.0.1:{self.port}",
            f"--providers.file.filename={self.write('routes.yml', json.dumps({'http': routes}))}",
            "--providers.file.watch=false",
            f"--serverstransport.maxidleconnsperhost={IDLE_UPSTREAM_CONNECTIONS}",
            f"--tracing.otlp.http.endpoint=http://127.0.0.1:{self.sink_port}/v1/traces",
            "--tracing.samplerate=1",
        ]

    def environment(self) -> dict[str, str]:
        # With the default queue it would save time by dropping spans.
        return {**EXPORT_PROMPTLY, "OTEL_BSP_MAX_QUEUE_SIZE": "65536"}

    def settle(self, requests: int) -> None:
        """Traefik has no gauge of queued spans, so this waits for its exports to stop."""
        before = self.exports_seen
        while True:
            time.sleep(1.5 * EXPORT_DELAY_MS / 1000)
            previous, self.exports_seen = self.exports_seen, self.exports_at_sink()
            if self.exports_seen == previous:
                break
        if self.exports_seen == before:
            raise self.process.error("exported nothing")

    def exports_at_sink(self) -> int:
        return int(call(self.sink_port, "POST", "/exports"))


class Litellm(Proxy):
    ready_path = "/health/liveliness"

    @staticmethod
    def executable(settings: Settings) -> Path:
        return settings.tools / "litellm/bin/litellm"

    @classmethod
    def version(cls, settings: Settings) -> str:
        return package_version(settings.tools / "litellm", "litellm")

    def configure(self) -> list[str]:
        engine = {
            "model": f"openai/{MODEL}",
            "api_base": f"http://127.0.0.1:{self.upstream_port}/v1",
            "api_key": "unused",
        }
        config = {"model_list": [{"model_name": MODEL, "litellm_params": engine}]}
        path = self.write("litellm.yaml", json.dumps(config))
        return ["--config", path, "--host", "127.0.0.1", "--port", str(self.port)]

    def environment(self) -> dict[str, str]:
        return {
            "HOME": str(self.folder),
            "LITELLM_MODE": "PRODUCTION",
            "LITELLM_LOG": "ERROR",
            "LITELLM_MASTER_KEY": API_KEY,
            "LITELLM_TELEMETRY_DISABLED": "true",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
            "LITELLM_LOCAL_BLOG_POSTS": "True",
            "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
            "HF_HUB_OFFLINE": "1",
            "AIOHTTP_CONNECTOR_LIMIT": str(MAX_CONNECTIONS),
            "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": str(MAX_CONNECTIONS),
        }


class VllmRouter(Proxy):
    @staticmethod
    def executable(settings: Settings) -> Path:
        return settings.tools / "vllm-router/bin/vllm-router"

    @classmethod
    def version(cls, settings: Settings) -> str:
        return package_version(settings.tools / "vllm-router", "vllm_router")

    def configure(self) -> list[str]:
        return [
            *("--host", "127.0.0.1", "--port", str(self.port)),
            *("--prometheus-host", "127.0.0.1", "--prometheus-port", str(self.admin_port)),
            *("--worker-urls", f"http://127.0.0.1:{self.upstream_port}"),
            *("--worker-startup-check-interval", "1"),
            *("--policy", "round_robin"),  # the default indexes prompts, to choose among engines
            *("--log-level", "error"),
        ]

    def environment(self) -> dict[str, str]:
        return {"HOME": str(self.folder), "TOKIO_WORKER_THREADS": "1"}


class Tracecar(Proxy):
    SPANS_PER_REQUEST_AT_LEAST = 2
    spans_exported = 0.0

    @staticmethod
    def executable(settings: Settings) -> Path:
        return settings.build / "tracecar"

    def configure(self) -> list[str]:
        return [
            *("--listen", f"127.0.0.1:{self.port}"),
            *("--admin-listen", f"127.0.0.1:{self.admin_port}"),
            *("--otlp-endpoint", f"http://127.0.0.1:{self.sink_port}"),
            *self.settings.tracecar_flags,
            *self.engine_arguments(),
        ]

    def engine_arguments(self) -> list[str]:
        return ["--upstream", f"http://127.0.0.1:{self.upstream_port}"]

    def environment(self) -> dict[str, str]:
        return EXPORT_PROMPTLY

    def settle(self, requests: int) -> None:
        expected = self.spans_exported + self.SPANS_PER_REQUEST_AT_LEAST * requests

        def all_exported() -> bool:
            metrics = call(self.admin_port, "GET", "/metrics")
            if dropped := metric_total(metrics, "tracecar_spans_dropped_total"):
                raise BenchError(f"tracecar dropped {dropped:.0f} spans")
            self.spans_exported = metric_total(metrics, "tracecar_spans_exported_total")
            queued = metric_total(metrics, "tracecar_spans_queued")
            return queued == 0 and self.spans_exported >= expected

        self.process.wait_until(all_exported, f"export the spans of {requests} requests", 15)


class Wrapping(Tracecar):
    """`tracecar -- vllm serve`, with the defaults. The bench engine stands in for vLLM."""

    starts_engine = True
    HELP = "--port --enable-prompt-tokens-details --otlp-traces-endpoint"
    USUAL_SETTLING_S = 0.45
    requests_settled = 0

    def engine_arguments(self) -> list[str]:
        engine = shlex.quote(str(self.settings.program("engine")))
        scripts = {
            "vllm": f'case "$*" in *--help*) echo {self.HELP};; *) exec {engine} "$@";; esac',
            "python": "",  # in which the SDK can be set up
        }
        for name, text in scripts.items():
            Path(self.write(name, f"#!/bin/sh\n{text}\n")).chmod(0o755)
        return ["--", str(self.folder / "vllm"), "serve", MODEL]

    def environment(self) -> dict[str, str]:
        return EXPORT_PROMPTLY | {"HOME": str(self.folder)}

    def wait_until_ready(self) -> None:
        self.process.wait_for_log("tracecar: ready")
        self.upstream_port = int(self.process.wait_for_log(r"forwarding to \S+:(\d+)")[1])

    def settle(self, requests: int) -> None:
        """No work may have been saved: each request was joined with its span, and is in history."""
        self.requests_settled += requests

        def all_kept() -> bool:
            metrics = call(self.admin_port, "GET", "/metrics")
            for name in "join_missed_requests", "history_lost_requests", "history_lost_spans":
                if count := metric_total(metrics, f"tracecar_{name}_total"):
                    raise BenchError(f"tracecar_{name}_total is {count:.0f}")
            done = "tracecar_history_written_requests_total", "tracecar_engine_spans_total"
            left = "tracecar_history_queued_requests", "tracecar_join_waiting_requests"
            return all(metric_total(metrics, name) >= self.requests_settled for name in done) and (
                not any(metric_total(metrics, name) for name in left)
            )

        time.sleep(self.USUAL_SETTLING_S)  # since each look costs it CPU
        self.process.wait_until(all_kept, f"join and keep {requests} requests", 15)
        super().settle(requests)


class Released(Tracecar):
    @staticmethod
    def executable(settings: Settings) -> Path:
        return settings.released

    @classmethod
    def version(cls, settings: Settings) -> str:
        return f"{super().version(settings)} at {settings.released.parent.name}"


class ReleasedWrapping(Wrapping, Released):
    """The release keeps no history unless it is told where."""

    def engine_arguments(self) -> list[str]:
        return ["--data-dir", str(self.folder / "data"), *super().engine_arguments()]


def metric_total(metrics: str, name: str) -> float:
    """The sum over all label sets. A labelled family may be declared and have no samples yet."""
    if name not in metrics:
        raise BenchError(f"/metrics has no {name}")
    samples = (line for line in metrics.splitlines() if line.startswith((f"{name} ", f"{name}{{")))
    return sum(float(sample.split()[-1]) for sample in samples)


# nginx runs twice: the ratio between the two is the noise in every other ratio.
PROXIES: dict[str, type[Proxy]] = {
    "nginx": Nginx,
    "nginx-again": Nginx,
    "haproxy": Haproxy,
    "traefik": Traefik,
    "litellm": Litellm,
    "vllm-router": VllmRouter,
    "tracecar": Tracecar,
    "wrapping": Wrapping,
    "released": Released,
    "released-wrapping": ReleasedWrapping,
}
