"""A real engine and the tracecar that watches it, in either mode."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest
from harness.ports import reserve_port
from harness.sidecar import Sidecar
from harness.wrapper import Wrapper
from interop.programs import LLAMA_SERVER, OLLAMA, WORDS_MODEL_FILE, Program, ollama_env

both_modes = pytest.mark.parametrize("mode", ["wrapped", "upstream"])


def children(pid):
    paths = Path(f"/proc/{pid}").glob("task/*/children")
    return [int(child) for path in paths for child in path.read_text().split()]


class Watched(contextlib.ExitStack):
    """`terminal` is the process whose log has the engine's output; `url` is the engine's own."""

    def __init__(self, folder, mode):
        super().__init__()
        self.folder, self.mode, self.port = folder, mode, reserve_port()
        self.sidecar = None

    def start(self, command, env, ready_path, flags=()):
        """Under --upstream it may be called again, for another run on the same port."""
        if self.mode == "wrapped":
            wrapper = Wrapper(command, *flags, env=env, patience_s=120, start_new_session=True)
            self.sidecar = self.terminal = self.enter_context(wrapper).wait_until_ready()
            self.url = wrapper.engine.url
            self.pid = wrapper.descendants()[1]  # after the keeper
        else:
            self.terminal = self.enter_context(Program(self.folder, command, env))
            self.terminal.wait_for_http(self.port, ready_path)
            self.url = f"http://127.0.0.1:{self.port}"
            self.pid = self.terminal.process.pid
            self.sidecar = self.sidecar or self.enter_context(Sidecar(self.url, *flags))
        return self

    def start_llama(self, *engine_flags, flags=()):
        command = [LLAMA_SERVER, "-m", WORDS_MODEL_FILE, "--port", self.port, "--offline", "-t", 1]
        env = {"HOME": str(self.folder)}
        return self.start([*command, *engine_flags], env, "/health", flags)

    def start_ollama(self, flags=(), **variables):
        self.env = ollama_env(self.folder, f"127.0.0.1:{self.port}") | variables
        return self.start([OLLAMA, "serve"], self.env, "/", flags)

    def send(self, path, body, headers=()):
        """Returns the client without waiting."""
        headers = {"Content-Type": "application/json", **dict(headers)}
        client = self.sidecar.request("POST", path, json.dumps(body, ensure_ascii=False), headers)
        client.sock.settimeout(120)
        return client

    def ask(self, *request):
        with contextlib.closing(self.send(*request)) as client:
            response = client.whole_response()
        assert response.status == 200, response.body
        return response


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
