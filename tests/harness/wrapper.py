"""The real binary, with an engine's command after it."""

import contextlib
import tempfile
from pathlib import Path
from types import SimpleNamespace

from .process import Process
from .sidecar import BINARY, Sidecar

# What tracecar learns of a real engine is kept for this run of the tests, and not in the real home.
CACHE = tempfile.TemporaryDirectory(prefix="tracecar-tests-")


class Wrapper(Sidecar):
    """Is listening once constructed, but the engine may not be. `launcher` goes before tracecar."""

    def __init__(
        self, command, *flags, env=None, launcher=(), patience_s=None, binary=BINARY, **options
    ):
        self.patience_s = patience_s or self.patience_s
        own = [*launcher, binary, "--admin-listen", "127.0.0.1:0", *flags]
        env = {"XDG_CACHE_HOME": CACHE.name} | (env or {})
        Process.__init__(self, [*own, "--", *command], env, **options)
        self.read_addresses()

    def wait_until_ready(self):
        self.wait_for_log("tracecar: ready")
        return self

    @property
    def command_run(self):
        return self.wait_for_log("tracecar: running (.*)\n")[1]

    @property
    def engine(self):
        """The engine on its private port, for a client to call directly."""
        return SimpleNamespace(url=self.wait_for_log(r"forwarding to (\S+)\n")[1])

    def descendants(self):
        return descendants_of(self.process.pid)


def descendants_of(ancestor):
    """Parents come before their children."""
    found = [ancestor]
    for pid in found:
        for path in Path(f"/proc/{pid}").glob("task/*/children"):
            with contextlib.suppress(OSError):
                found += map(int, path.read_text().split())
    return found[1:]


def is_gone(*pids):
    return not any(Path(f"/proc/{pid}").exists() for pid in pids)
