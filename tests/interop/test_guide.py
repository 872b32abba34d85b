"""Runs every command of docs/guide.md as it is written and in order, with real llama.cpp and
Ollama. They run in a network namespace of their own, so the default ports are free."""

import contextlib
import os
import re
import signal
import subprocess
import sys

import pytest
from harness import network
from harness.process import Process
from harness.sidecar import BUILD, ROOT
from interop.programs import WORDS_MODEL_FILE

BLOCKS = re.findall(r"(?ms)^```sh\n(.*?)^```", (ROOT / "docs/guide.md").read_text())
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
COLLECTOR = """
import signal
from harness.servers import Server, spans_of
Server(lambda call: (print([span.trace_id for span in spans_of(call)]), call.respond()), 4318)
print("listening")
signal.pause()
"""


class Terminal(Process):
    patience_s = 120
    poll_s = 0.05

    def interrupt(self):
        """As Ctrl-C does, to the whole process group."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.wait()


class Reader:
    """Pastes blocks into new shells. What keeps running is stopped when its place is needed."""

    def __init__(self, stack, folder):
        self.stack, self.folder = stack, folder
        self.host = network.Host(stack, network.UNSHARE)
        self.engine = self.sidecar = None
        (folder / "model.gguf").symlink_to(WORDS_MODEL_FILE)

    def open(self, block, folder=None):
        settings = {
            "HOME": self.folder,
            "PATH": f"{BUILD}:{os.environ['PATH']}",
            "BUILD": os.path.relpath(BUILD, ROOT),
            "OLLAMA_NO_CLOUD": 1,
            "LLAMA_OFFLINE": 1,
            "LLAMA_ARG_THREADS": 1,
        }
        clean = [
            "env",
            "-i",
            "--default-signal=INT",
            *(f"{name}={value}" for name, value in settings.items()),
        ]
        command = [*self.host.launcher, *clean, "bash", "-eo", "pipefail", "-c", block]
        terminal = Terminal(command, cwd=folder or self.folder, start_new_session=True)
        return self.stack.enter_context(terminal)

    def wait_for(self, terminal, url):
        ask = [*self.host.launcher, "curl", "-sf", "--noproxy", "*", "-o", "/dev/null", url]
        terminal.wait_until(lambda: subprocess.run(ask).returncode == 0, f"answer {url}")

    def has_written_all(self):
        """A person is slower than the sidecar. On a busy machine, this test may not be."""
        ask = [*self.host.launcher, "curl", "-s", "--noproxy", "*", "http://127.0.0.1:8711/metrics"]
        metrics = subprocess.run(ask, capture_output=True, text=True).stdout
        made, written = (
            sum(map(int, re.findall(rf"(?m)^{name}\S* (\d+)", metrics)))
            for name in ("tracecar_requests_total", "tracecar_history_written_requests_total")
        )
        is_idle = "tracecar_requests_in_flight 0" in metrics
        return is_idle and "tracecar_state_waiting_requests 0" in metrics and written >= made > 0

    def stop_sidecar(self):
        if self.sidecar:
            assert self.sidecar.interrupt() == 0, self.sidecar.log
        self.sidecar = None

    def paste(self, block):
        """Returns the terminal that ran it."""
        if block.startswith("llama-server"):
            self.stop_sidecar()
            terminal = self.open(block)
            self.wait_for(terminal, "http://127.0.0.1:8080/health")
        elif re.search(r"\btracecar --", block):
            self.stop_sidecar()
            terminal = self.sidecar = self.open(block)
            self.wait_for(terminal, "http://127.0.0.1:8711/readyz")
        elif re.match(r"tracecar (view|status --watch)", block):
            terminal = self.open(block)
            terminal.wait_for_log(r"http://|serving")
            terminal.interrupt()
        else:
            terminal = self.open(block, ROOT if block.startswith("make") else None)
            assert terminal.wait() == 0, terminal.log
            if "completions" in block:
                self.sidecar.wait_until(self.has_written_all, "write its history")
        return terminal


def test_every_command_works_and_shows_what_the_guide_says(tmp_path):
    if not network.is_permitted():
        pytest.skip("this system allows no network namespace")
    with contextlib.ExitStack() as stack:
        reader = Reader(stack, tmp_path)
        collector = reader.open(f"cd {ROOT}/tests; exec {sys.executable} -uc '{COLLECTOR}'")
        collector.wait_for_log("listening")
        pasted = [(block, reader.paste(block)) for block in BLOCKS]
        reader.stop_sidecar()
        collector.wait_for_log(TRACE_ID)

    def shown_by(start, which=0):
        logs = [terminal.log for block, terminal in pasted if block.startswith(start)]
        return " ".join(logs[which].split())

    assert "X-Trace-Id" in shown_by("curl -si")
    assert "serving" in shown_by("tracecar status\n")
    cure = shown_by("tracecar report\n")
    assert "slots_full" in cure and "--parallel 4" in cure and "--ctx-size 16384" in cure
    assert "Gone: slots_full" in shown_by("tracecar compare")
    assert "system prompt changed" in shown_by("tracecar explain last", 1)
    assert "demo" in shown_by("tracecar summary --by session")
    assert (tmp_path / ".local/bin/tracecar").exists()
