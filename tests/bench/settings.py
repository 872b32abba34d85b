"""What one run measures, with which programs, on which cores."""

import os
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Cores:
    engine: set[int]  # and the OTLP sink
    load: set[int]
    proxy: set[int]
    two_workers: set[int]

    @staticmethod
    def share_out() -> "Cores":
        allowed = sorted(os.sched_getaffinity(0))
        load = allowed[1] if len(allowed) > 2 else allowed[0]
        return Cores({allowed[0]}, {load}, {allowed[-1]}, set(allowed[-2:]))


@dataclass(frozen=True)
class Settings:
    build: Path
    tools: Path
    released: Path
    scratch: Path
    history_folder: Path  # the large data directories, which are made if they are not there
    proxies: list[str]
    rounds: int
    tracecar_flags: list[str]
    cores: Cores = field(default_factory=Cores.share_out)

    @property
    def builds(self) -> list[str]:
        """The proxies that are builds of tracecar, in front of an engine that they do not start."""
        return [name for name in ("tracecar", "released") if name in self.proxies]

    @property
    def llama_server(self) -> Path:
        return self.tools / "engines/bin/llama-server"

    def program(self, name: str) -> Path:
        """One of the C programs beside this file."""
        return self.build / "bench" / name
