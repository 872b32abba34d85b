"""One proxy between its own engine, sink and load generator."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness.wrapper import descendants_of
from pinned import Pinned, call
from proxies import PROXIES, Proxy
from results import BenchError
from settings import Settings
from workloads import request_file

DIRECT = "direct"
EVENTS_PER_TICK = 20  # the engine ticks every millisecond
EVENTS_AROUND_TOKENS = 3  # first token, finish reason, [DONE]; a wrapper takes unasked usage out

LoadResult = dict[str, float]


@dataclass
class Streams:
    load: Pinned
    count: int
    emitted: int = 0


def start_engine(settings: Settings, stack: ExitStack) -> tuple[Pinned, int]:
    command = [settings.program("engine")]
    engine = stack.enter_context(Pinned(command, settings.cores.engine, read_output=True))
    return engine, int(engine.read_line())


class WrappedEngine:
    """The engine that a wrapper has started, moved to cores of its own."""

    def __init__(self, wrapper: Pinned, cores: set[int]):
        self.tasks = Path(f"/proc/{descendants_of(wrapper.process.pid)[-1]}/task")
        for task in self.tasks.iterdir():
            os.sched_setaffinity(int(task.name), cores)

    def cpu_ns(self) -> int:
        return sum(int(path.read_text().split()[0]) for path in self.tasks.glob("*/schedstat"))


class Rig:
    """`name` is a key of PROXIES, or DIRECT for no proxy. Everything stops with `stack`."""

    streams: Streams  # set by open_streams

    def __init__(
        self,
        settings: Settings,
        stack: ExitStack,
        name: str,
        cores: set[int] | None = None,
        flags: Sequence[str] = (),
    ):
        self.settings = settings
        self.name = name
        self._stack = stack
        self.proxy: Proxy | None = None
        self.engine: Pinned | WrappedEngine
        self.engine_port = 0
        if name == DIRECT or not PROXIES[name].starts_engine:
            self.engine, self.engine_port = start_engine(settings, stack)
        self.port = self.engine_port
        if name == DIRECT:
            return
        _, sink_port = start_engine(settings, stack)
        self.proxy = PROXIES[name](settings, self.engine_port, sink_port)
        stack.enter_context(self.proxy.start(cores or settings.cores.proxy, flags))
        self.proxy.wait_until_ready()
        self.port, self.engine_port = self.proxy.port, self.proxy.upstream_port
        if self.proxy.starts_engine:
            self.engine = WrappedEngine(self.process, settings.cores.engine)

    @property
    def process(self) -> Pinned:
        assert self.proxy
        return self.proxy.process

    def repeat(
        self, request: str, connections: int, milliseconds: int, rate: int = 0
    ) -> LoadResult:
        """Sends requests back to back or at a rate; returns once the proxy is done with them."""
        pace = [rate] if rate else []
        with self._load("repeat", connections, self.file(request), milliseconds, *pace) as load:
            return self._collect(load)

    def play(self, requests: Path, connections: int) -> LoadResult:
        """Sends each request in the file once. The caller settles the proxy."""
        with self._load("play", connections, requests) as load:
            return json.loads(load.read_to_end())

    def file(self, request: str) -> Path:
        return request_file(self.settings.scratch, request)

    def settle(self, requests: float) -> None:
        if self.proxy:
            self.proxy.settle(int(requests))

    def open_streams(self, count: int, after_a_request: bool = False, mode: str = "hold") -> None:
        earlier = [self.file("small")] if after_a_request else []
        load = self._load(mode, count, self.file("held-stream"), *earlier)
        self._stack.enter_context(load)
        load.read_line()
        self.streams = Streams(load, count)
        self.wait_until_quiet()

    def emit(self, events: int) -> None:
        """Spreads events over the open streams at a steady rate, and waits out their relaying."""
        call(self.engine_port, "POST", f"/emit/{events // EVENTS_PER_TICK}/{EVENTS_PER_TICK}")
        self.streams.emitted += events
        self.wait_until_quiet()

    def finish_streams(self) -> LoadResult:
        """Ends the open streams, and checks that no event was lost."""
        call(self.engine_port, "POST", "/finish")
        result = self._collect(self.streams.load)
        sent = self.streams.emitted + self.streams.count * EVENTS_AROUND_TOKENS
        if result["events"] < sent:
            raise BenchError(f"only {result['events']} of {sent} events arrived")
        return result

    def wait_until_quiet(self) -> None:
        def quiet() -> bool:
            before = self.process.cpu_ns()
            time.sleep(0.02)
            return self.process.cpu_ns() - before < 1_000_000

        self.process.wait_until(quiet, "go quiet")

    def _load(self, mode: str, connections: int, path: Path, *rest: object) -> Pinned:
        command = [self.settings.program("load"), mode, self.port, connections, path, *rest]
        return Pinned(command, self.settings.cores.load, read_output=True)

    def _collect(self, load: Pinned) -> LoadResult:
        result: LoadResult = json.loads(load.read_to_end())
        self.settle(result["requests"])
        return result
