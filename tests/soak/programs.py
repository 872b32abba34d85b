"""tracecar, and the engine that it runs."""

import asyncio
import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections import Counter, deque

from harness.fakes import VLLM_HELP
from harness.ports import reserve_address
from harness.sidecar import preloading
from harness.wrapper import Wrapper

from .segment import JOIN_WAIT_S

# Every store and queue is small enough to fill during warm-up.
EXPORT_QUEUE_BYTES = 2_500_000
SIDECAR_FLAGS = f"""
    --workers 2 --upstream-idle-timeout 500ms --otlp-delay 100ms --otlp-timeout 1s
    --store-size 1MiB --max-fingerprint-size 1MiB --max-recent-requests 512
    --max-stash-entries 2048 --max-sessions 256
    --join-wait {JOIN_WAIT_S}s --hold-timeout 500ms --max-held-size 512KiB
"""

# The engine is a worker of this script, so that it can be killed while tracecar goes on. A line on
# standard input starts it again.
VLLM_SCRIPT = """#!/bin/sh
case "$*" in *--help*) exec echo {help};; esac
while :; do
    {engine} "$@" </dev/null
    read -r line || exit
done
"""


class EngineProcess:
    def __init__(self, folder, *arguments):
        engine = shlex.join([sys.executable, "-m", "soak.engine", *map(str, arguments)])
        self.command = [folder / "vllm", "serve", "simulated"]
        # tracecar checks for the OpenTelemetry SDK in the Python beside the script.
        scripts = {"vllm": VLLM_SCRIPT.format(help=VLLM_HELP, engine=engine), "python": "#!/bin/sh"}
        for name, text in scripts.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o700)
        self.life = None  # identifies the process that is listening; None while none is

    async def follow(self, wrapper, start=1):
        """Waits until the engine listens, for the `start`th time under this tracecar."""

        def latest():
            found = re.findall(r"engine (\d+) sends spans to \S+:(\d+) as (.*)\n", wrapper.log)
            return found[start - 1 :]

        ((pid, port, token),) = await asyncio.to_thread(
            wrapper.wait_until, latest, "run the engine"
        )
        self.wrapper, self.start, self.pid = wrapper, start, int(pid)
        wrapper.intake, wrapper.intake_token = ("127.0.0.1", int(port)), token
        self.life = object()

    async def restart(self):
        os.write(self.wrapper.process.stdin.fileno(), b"\n")
        await self.follow(self.wrapper, self.start + 1)

    def kill(self):
        self.life = None
        os.kill(self.pid, signal.SIGKILL)

    def was_killed_since(self, life):
        return life is None or life is not self.life


class SidecarProcess:
    def __init__(self, engine, collector_port, disk, data_bytes):
        self.engine = engine
        self.binary = disk.binary
        self.flags = [
            # Reserved, so that a call to a killed process can reach no other program.
            *("--listen", reserve_address(), "--admin-listen", reserve_address()),
            *("--otlp-endpoint", f"http://127.0.0.1:{collector_port}"),
            *("--data-dir", disk.inside / "data", "--max-data-size", data_bytes),
            *("--request-log", disk.inside / "requests.jsonl"),
            *("--max-export-queue-size", EXPORT_QUEUE_BYTES),
            *SIDECAR_FLAGS.split(),
        ]
        self.process = None  # the latest
        self.life = None  # the same once it is ready; None while there is none
        self.lines = []  # the latest one's log

    async def start(self, has_slots):
        flags = [*self.flags, "--engine-slots", 8 if has_slots else 0]
        # nsenter, by which the disk is entered, leaves the current folder.
        env = preloading() | {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}
        options = {"env": env, "binary": self.binary, "stdin": subprocess.PIPE, "patience_s": 60}
        self.process = await asyncio.to_thread(Wrapper, self.engine.command, *flags, **options)
        self.lines, self.metrics, self.cpu_waits = self.process.lines, Counter(), deque(maxlen=1000)
        await self.engine.follow(self.process)
        await asyncio.to_thread(self.process.wait_until_ready)
        self.life = self.process
        self.note_cpu_wait()

    def kill(self):
        """The engine goes with it."""
        self.life = self.engine.life = None
        if self.process:
            self.process.kill()

    def note_cpu_wait(self):
        waited_ns = 0
        for path in self.life.proc.glob("task/*/schedstat"):
            with contextlib.suppress(OSError):
                waited_ns += int(path.read_text().split()[1])
        self.cpu_waits.append((time.time(), waited_ns / 1e9))

    def cpu_wait_since(self, start):
        """At least as long as its threads, added up, have waited for a CPU since that time."""
        self.note_cpu_wait()
        before = max((waited for at, waited in self.cpu_waits if at <= start), default=0)
        return self.cpu_waits[-1][1] - before

    def are_workers_asleep(self):
        stats = (path.read_text() for path in self.life.proc.glob("task/*/stat"))
        return set(re.findall(r"\(worker.*\) (\w)", "".join(stats))) == {"S"}

    async def scrape(self):
        """One consistent reading of tracecar_*, without the prefix and summed over labels, and how
        far each has risen since the last."""
        self.note_cpu_wait()
        response = await asyncio.to_thread(self.life.admin, "GET", "/metrics")
        text = re.sub(r'spans_total{result="(\w+)"}', r"spans_\1", response.body.decode())
        before, self.metrics = self.metrics, Counter()
        for name, rest in re.findall(r"\ntracecar_(\w+)(.*)", text):
            self.metrics[name] += float(rest.rpartition(" ")[2])
        return dict(self.metrics), self.metrics - before
