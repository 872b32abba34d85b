"""A child process, for every suite: its output, its readiness, its cost and its end."""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from .wire import PATIENCE_S, BrokenStream, Client


class ProcessError(AssertionError):
    pass


_state_homes = tempfile.TemporaryDirectory(prefix="tracecar-state-", ignore_cleanup_errors=True)
_state_numbers = itertools.count()


def private_state_home():
    """Keeps a process's default history from the user's home, and from every other process."""
    return {"XDG_STATE_HOME": f"{_state_homes.name}/{next(_state_numbers)}"}


os.environ.update(private_state_home())  # for processes that inherit the environment


def clean_environment(extra=None):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OTEL_", "TRACECAR_"))
    }
    return kept | private_state_home() | (extra or {})


class Process:
    """Gathers standard error in `log`, and standard output too unless `stdout` is given. Ends with
    its `with` block. Other options are Popen's; with `start_new_session`, it has a process group
    of its own, and its children end with it."""

    patience_s = PATIENCE_S
    poll_s = 0.005
    environment = staticmethod(clean_environment)

    def __init__(self, command, env=None, **options):
        self.name = Path(command[0]).name
        self.lines = []
        self.leads_group = options.get("start_new_session", False)
        is_merged = options.get("stdout") is None
        if is_merged:
            options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options
        self.process = subprocess.Popen([*map(str, command)], env=self.environment(env), **options)
        self.proc = Path(f"/proc/{self.process.pid}")
        pipe = self.process.stdout if is_merged else self.process.stderr
        self.reader = threading.Thread(target=self._gather, args=(pipe,), daemon=True)
        self.reader.start()

    def _gather(self, pipe):
        for line in pipe:
            self.lines.append(line.decode(errors="replace"))

    @property
    def log(self):
        return "".join(self.lines)

    def error(self, what):
        return ProcessError(f"{self.name} {what}:\n{self.log[-2000:]}")

    def wait_until(self, condition, what, patience_s=None):
        """Returns the first true result. If the process ends or is too slow, kills it and fails."""
        deadline = time.monotonic() + (patience_s or self.patience_s)
        while True:
            has_ended = not self.reader.is_alive()
            if result := condition():
                return result
            if has_ended or time.monotonic() > deadline:
                self.kill()
                raise self.error(f"{'exited' if has_ended else 'timed out'} before it could {what}")
            time.sleep(self.poll_s)

    def wait_for_log(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.log), f"say {pattern!r}")

    def wait_for_http(self, port, path):
        def answers():
            with (
                contextlib.suppress(OSError, BrokenStream),
                contextlib.closing(Client(("127.0.0.1", port))) as client,
            ):
                return client.request("GET", path).whole_response().status == 200

        self.wait_until(answers, f"answer {path}")

    def read_line(self):
        """This and the next need `stdout=subprocess.PIPE`."""
        if line := self.process.stdout.readline():
            return line.decode()
        raise self.error(f"exited with {self.wait()}")

    def read_to_end(self):
        output = self.process.stdout.read().decode()
        if status := self.wait():
            raise self.error(f"exited with {status}")
        return output

    def check_running(self):
        if self.process.poll() is not None:
            raise self.error(f"exited with {self.wait()}")

    def cpu_ns(self):
        """Time on a core so far, user and kernel, of all its threads."""
        self.check_running()
        return sum(int(path.read_text().split()[0]) for path in self.proc.glob("task/*/schedstat"))

    def resident_bytes(self):
        self.check_running()
        return int((self.proc / "smaps_rollup").read_text().split("\nRss:")[1].split()[0]) * 1024

    def descriptors(self):
        return len(os.listdir(self.proc / "fd"))

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        if self.leads_group:
            self.leads_group = False  # once the group is gone, its id may become another's
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        self.reader.join(PATIENCE_S)

    def wait(self):
        try:
            return self.process.wait(self.patience_s)
        finally:
            self.kill()

    def stop(self):
        """Sanitizers report through the exit status, so this checks it."""
        if self.process.returncode is None:
            self.signal(signal.SIGTERM)
            assert self.wait() == 0, self.log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:  # closes the pipes
            self.kill()
