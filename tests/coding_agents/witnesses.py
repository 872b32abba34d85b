"""Real engines that also say what prompt they made of a request, and how much of it they reused."""

import ast
import contextlib
import functools
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.ports import reserve_port
from harness.wrapper import Wrapper
from interop.programs import (
    LLAMA_SERVER,
    MODEL,
    OLLAMA,
    TOOLS,
    Program,
    create_ollama_model,
    get,
    ollama_env,
)

HERE = Path(__file__).parent
MODEL_FILE = TOOLS / "long.gguf"


@dataclass
class Prefill:
    tokens: list
    reused: int


def tokenize(prompt):
    command = [LLAMA_SERVER.with_name("llama-tokenize"), "-m", MODEL_FILE, "--stdin", "--ids"]
    command += ["--no-escape", "--log-disable"]
    result = subprocess.run(command, input=prompt.encode(), capture_output=True, check=True, env={})
    return json.loads(result.stdout)


@functools.cache
def user_mark():
    return tokenize("<|im_start|>user\n")


class Engine(contextlib.ExitStack):
    """If it is wrapped, `sidecar` is the tracecar that started it, and `url` is that one's."""

    def start(self, folder, command, env, ready_path, is_wrapped):
        self.url, self.read = f"http://127.0.0.1:{self.port}", 0
        if is_wrapped:
            self.terminal = Wrapper(command, env=env, patience_s=120, start_new_session=True)
            self.sidecar = self.enter_context(self.terminal).wait_until_ready()
        else:
            self.terminal, self.sidecar = Program(folder, command, env), None
            self.enter_context(self.terminal).wait_for_http(self.port, ready_path)

    def next_in_log(self, pattern):
        """The first match that comes after the last one that this gave."""
        search = re.compile(pattern).search
        found = self.terminal.wait_until(lambda: search(self.terminal.log, self.read), "log it")
        self.read = found.end()
        return found


class LlamaCpp(Engine):
    def __init__(self, folder, *flags, is_wrapped=False):
        super().__init__()
        self.port = reserve_port()
        command = [LLAMA_SERVER, "-m", MODEL_FILE, "--alias", MODEL, "--port", self.port, "-t", 1]
        command += ["--offline", "--jinja", "--chat-template-file", HERE / "template.jinja", *flags]
        env = {"HOME": str(folder), "LLAMA_SERVER_SLOTS_DEBUG": "1"}
        self.start(folder, command, env, "/health", is_wrapped)

    def last_prefill(self):
        computed = int(self.next_in_log(r"prompt eval time = .*?/ +(\d+) tokens")[1])
        slots = json.loads(get(f"{self.url}/slots"))
        tokens = tokenize(max(slots, key=lambda slot: slot.get("id_task", -1))["prompt"])
        return Prefill(tokens, len(tokens) - computed)


class Ollama(Engine):
    def __init__(self, folder, is_wrapped=False, **variables):
        super().__init__()
        self.port = reserve_port()
        env = ollama_env(folder, f"127.0.0.1:{self.port}")
        env |= {"OLLAMA_DEBUG": "2", "OLLAMA_CONTEXT_LENGTH": "32768", **variables}
        self.start(folder, [OLLAMA, "serve"], env, "/", is_wrapped)
        template = (HERE / "template.gotmpl").read_text()
        create_ollama_model(env, MODEL, MODEL_FILE, f'TEMPLATE """{template}"""')

    def last_prefill(self):
        quoted = self.next_in_log(r'msg="completion request" prompt=(".*")\n')[1]
        counts = self.next_in_log(r"loading cache slot.* prompt=(\d+) used=(\d+)")
        tokens = tokenize(ast.literal_eval(quoted))
        assert len(tokens) == int(counts[1])
        return Prefill(tokens, int(counts[2]))
