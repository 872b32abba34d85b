"""Runs an engine under tracecar, sends it traffic, asks for the report, and applies its cure."""

import contextlib
import http.client
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.process import Process
from harness.sidecar import run
from harness.wrapper import Wrapper

TIMEOUT_S = 120


@dataclass(frozen=True)
class Setup:
    """`request` is merged into every request's body."""

    command: tuple
    env: dict
    model: str
    route: str = "/v1/completions"
    request: dict = field(default_factory=dict)
    prepare: object = None  # is given the sidecar, once it is ready

    def with_cure(self, cure):
        """Makes exactly the changes that the report printed."""
        assert cure["changes"], cure
        command, env, request = list(self.command), dict(self.env), dict(self.request)
        for change in cure["changes"]:
            setting, value = change["setting"], change["value"]
            if cure["where"] == "client":
                request[setting] = int(value)
            elif setting.startswith("-"):
                command += [setting] if value is None else [setting, value]
            else:
                env[setting] = value
        return replace(self, command=tuple(command), env=env, request=request)


@dataclass
class Reply:
    """What the client saw, with times in seconds from when it sent the request."""

    sent_s: float
    status: int = 0
    events: list = field(default_factory=list)
    times: list = field(default_factory=list)
    is_broken: bool = False

    @property
    def longest_gap_s(self):
        return max(later - earlier for earlier, later in itertools.pairwise(self.times))

    def count(self, openai_key, ollama_key):
        last = self.events[-1]
        return last[ollama_key] if "done" in last else last["usage"][openai_key]

    @property
    def prompt_tokens(self):
        return self.count("prompt_tokens", "prompt_eval_count")

    @property
    def tokens(self):
        return self.count("completion_tokens", "eval_count")


class Trial:
    """One start of the engine."""

    def __init__(self, setup, sidecar):
        self.setup, self.sidecar = setup, sidecar

    def body(self, prompt, tokens, stream, more):
        body = {"model": self.setup.model, "prompt": prompt, "stream": stream}
        if self.setup.route.startswith("/api/"):
            body |= {"raw": True, "options": {"num_thread": 1}}
            more = {"options.num_predict": tokens} | more
        else:
            more = {"max_tokens": tokens, "ignore_eos": True} | more
            if stream:
                body["stream_options"] = {"include_usage": True}
        for key, value in (more | self.setup.request).items():
            group, _, name = key.rpartition(".")
            # A cure may lower a request's limit, or give it one, but is not meant to raise it.
            if name in ("max_tokens", "num_predict") and tokens is not None:
                value = min(value, tokens)
            if value is not None:
                (body.setdefault(group, {}) if group else body)[name] = value
        return body

    def ask(self, prompt="go on", tokens=16, stream=True, started=None, **more):
        """Sets the event `started` at the first output."""
        connection = http.client.HTTPConnection(*self.sidecar.address, timeout=TIMEOUT_S)
        body = json.dumps(self.body(prompt, tokens, stream, more))
        reply = Reply(time.monotonic())
        with contextlib.closing(connection):
            connection.request("POST", self.setup.route, body, {"Content-Type": "application/json"})
            try:
                response = connection.getresponse()
                reply.status = response.status
                for line in response:
                    if (data := line.removeprefix(b"data: ")).startswith(b"{"):
                        reply.times.append(time.monotonic() - reply.sent_s)
                        reply.events.append(json.loads(data))
                        if started:
                            started.set()
            except (http.client.HTTPException, ConnectionError):
                reply.is_broken = True
        return reply

    @contextlib.contextmanager
    def streaming(self, *request, **more):
        """Gives the future reply of a stream that has had its first output."""
        started = threading.Event()
        with ThreadPoolExecutor() as pool:
            future = pool.submit(self.ask, *request, started=started, **more)
            assert started.wait(TIMEOUT_S)
            yield future

    def together(self, prompts, tokens):
        with ThreadPoolExecutor(len(prompts)) as pool:
            return list(pool.map(lambda prompt: self.ask(prompt, tokens), prompts))

    def worker(self):
        """The process of the engine that was started last."""
        return max(self.sidecar.descendants(), key=start_time)

    @contextlib.contextmanager
    def frozen(self):
        pid = self.worker()
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    @contextlib.contextmanager
    def crowded(self, loops):
        """Moves the engine to one CPU, and keeps that busy."""
        cpu = {max(os.sched_getaffinity(0))}
        for pid in self.sidecar.descendants():
            for task in Path(f"/proc/{pid}/task").iterdir():
                os.sched_setaffinity(int(task.name), cpu)
        loop = f"import time\nend = time.time() + {TIMEOUT_S}\nwhile time.time() < end: pass"
        with contextlib.ExitStack() as stack:
            for _ in range(loops):
                hog = stack.enter_context(Process([sys.executable, "-c", loop]))
                os.sched_setaffinity(hog.process.pid, cpu)
            yield


def start_time(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]), pid


def cpu_ticks():
    """The machine's idle time, and all of its time."""
    ticks = [int(each) for each in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[3] + ticks[4], sum(ticks)


def observe(folder, setup, traffic, wants_starved=False):
    """Returns what `traffic` returns, and the report on it. On a machine with no CPU to spare,
    cpu_starved is true without having been caused, and is left out."""
    data = folder / f"data-{len(list(folder.glob('data-*')))}"
    with Wrapper(setup.command, "--data-dir", data, env=setup.env, patience_s=600) as sidecar:
        sidecar.wait_until_ready()
        try:
            if setup.prepare:
                setup.prepare(sidecar)
            idle_before, all_before = cpu_ticks()
            seen = traffic(Trial(setup, sidecar))
            idle_after, all_after = cpu_ticks()
        finally:
            with contextlib.suppress(subprocess.TimeoutExpired):
                sidecar.signal(signal.SIGTERM)
                sidecar.process.wait(30)
    print(run("report", data).stdout.decode())
    report = json.loads(run("report", "--json", data).stdout)
    for cause in report["causes"]:
        for example in cause["examples"][:1]:
            findings = json.loads(run("explain", "--json", example, data).stdout)["findings"]
            assert cause["cause"] in [finding["cause"] for finding in findings], findings
    if not wants_starved and idle_after - idle_before < (all_after - all_before) / 10:
        print("The machine had no CPU to spare.")
        report["causes"] = [each for each in report["causes"] if each["cause"] != "cpu_starved"]
    return seen, report


def causes(report):
    return [each["cause"] for each in report["causes"]]


def drill(folder, setup, traffic, *expected, cures=True):
    """`traffic` returns whether the engine or the client, and not tracecar, showed the trouble."""
    happened, report = observe(folder, setup, traffic, "cpu_starved" in expected)
    assert happened
    assert causes(report) == list(expected)
    if not cures:
        return report
    for cause in report["causes"]:
        setup = setup.with_cure(cause["cure"])
    happened, after = observe(folder, setup, traffic)
    assert not happened
    assert causes(after) == [] and after["verdict"] != "unknown"
    return report


def check_healthy(folder, setup, traffic):
    _, report = observe(folder, setup, traffic)
    assert causes(report) == [] and report["verdict"] != "unknown"
