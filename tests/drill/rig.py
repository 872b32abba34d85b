"""Runs an engine under tracecar, sends it traffic, asks for the report, and applies its cure."""

import contextlib
import functools
import http.client
import itertools
import json
import os
import re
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
CHAT = "/v1/chat/completions"


@dataclass(frozen=True)
class Setup:
    """`request` is merged into every request's body."""

    command: tuple
    env: dict
    model: str
    route: str = "/v1/completions"
    request: dict = field(default_factory=dict)
    prepare: object = None  # is given the sidecar, once it is ready
    core: str = ""  # how the name of the process that runs the model starts

    def with_cure(self, cure):
        """Makes exactly the changes that the report printed."""
        assert cure["changes"], cure
        command, env, request = list(self.command), dict(self.env), dict(self.request)
        for change in cure["changes"]:
            setting, value = change["setting"], change["value"]
            if cure["where"] == "client":
                request[setting] = json.loads(value)
            elif setting.startswith("-"):
                command += [setting] if value is None else [setting, value]
            else:
                env[setting] = value
        return replace(self, command=tuple(command), env=env, request=request)

    def with_cures(self, report):
        """Makes all of its changes. No setting may be given two values."""
        cures = [each["cure"] for each in report["causes"] if each["cure"]]
        changes = {(each["setting"], each["value"]) for cure in cures for each in cure["changes"]}
        assert changes and len(changes) == len(dict(changes)), changes
        return functools.reduce(Setup.with_cure, [each for each in cures if each["changes"]], self)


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
        if self.setup.route == CHAT:
            body["messages"] = [{"role": "user", "content": body.pop("prompt")}]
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
        """Of the engine's processes that may run the model, the one that was started last."""
        names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in self.sidecar.descendants()}
        return max((pid for pid in names if names[pid].startswith(self.setup.core)), key=start_time)

    @contextlib.contextmanager
    def frozen(self):
        pid = self.worker()
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def cpu_s(self):
        """What the engine's processes have used."""
        ticks = sum(int(each) for pid in self.sidecar.descendants() for each in stat(pid)[11:13])
        return ticks / os.sysconf("SC_CLK_TCK")

    def move_to(self, cpus):
        for pid in self.sidecar.descendants():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                for task in Path(f"/proc/{pid}/task").iterdir():
                    os.sched_setaffinity(int(task.name), cpus)

    @contextlib.contextmanager
    def crowded(self, loops):
        """Moves the engine to one CPU, and keeps that busy."""
        cpu = {max(os.sched_getaffinity(0))}
        loop = f"import time\nend = time.time() + {TIMEOUT_S}\nwhile time.time() < end: pass"
        with contextlib.ExitStack() as stack:
            self.move_to(cpu)
            stack.callback(self.move_to, os.sched_getaffinity(0))
            for _ in range(loops):
                hog = stack.enter_context(Process([sys.executable, "-c", loop]))
                os.sched_setaffinity(hog.process.pid, cpu)
            yield


def stat(pid):
    """The fields that follow the name."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def start_time(pid):
    return int(stat(pid)[19]), pid


def cpu_ticks():
    """The machine's idle time, and all of its time."""
    ticks = [int(each) for each in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[3] + ticks[4], sum(ticks)


@dataclass
class Period:
    """Some traffic, and what the function that sent it returned."""

    seen: object
    since_s: float
    until_s: float
    was_busy: bool  # at some time, the machine had no CPU to spare
    noticed: set  # the causes that had got a notice by its end


def noticed_in(log):
    return set(re.findall(r"tracecar: trouble: .* \[(\w+)", log))


def watch_for_busy_spell(ended):
    """Whether the machine had no CPU to spare for any half second."""
    readings = [cpu_ticks()]
    while not ended.wait(0.25):
        readings.append(cpu_ticks())
    readings.append(cpu_ticks())
    spells = zip(readings, readings[2:] or readings[1:], strict=False)
    return any(
        10 * (idle - idle_0) < total - total_0 for (idle_0, total_0), (idle, total) in spells
    )


def send(trial, traffic):
    since_s, ended = time.time(), threading.Event()
    with ThreadPoolExecutor() as pool:
        watch = pool.submit(watch_for_busy_spell, ended)
        try:
            seen = traffic(trial)
        finally:
            ended.set()
    until_s, was_busy = time.time(), watch.result()
    return Period(seen, since_s, until_s, was_busy, noticed_in(trial.sidecar.log))


def run_engine(folder, setup, *traffics):
    """Starts the engine once. Returns its data directory, a period for each traffic, and the
    causes that got a notice."""
    data = folder / f"data-{len(list(folder.glob('data-*')))}"
    with Wrapper(setup.command, "--data-dir", data, env=setup.env, patience_s=600) as sidecar:
        sidecar.wait_until_ready()
        try:
            if setup.prepare:
                setup.prepare(sidecar)
            periods = [send(Trial(setup, sidecar), traffic) for traffic in traffics]
        finally:
            with contextlib.suppress(subprocess.TimeoutExpired):
                sidecar.signal(signal.SIGTERM)
                sidecar.process.wait(30)
        sidecar.wait_for_log("tracecar: this run: ")
    return data, periods, noticed_in(sidecar.log)


def report_on(data, *flags, ignores_starved=False):
    """Also checks that `explain` agrees with it."""
    print(run("report", *flags, data).stdout.decode())
    report = json.loads(run("report", "--json", *flags, data).stdout)
    for cause in report["causes"]:
        for example in cause["examples"][:1]:
            findings = json.loads(run("explain", "--json", example, data).stdout)["findings"]
            assert cause["cause"] in [finding["cause"] for finding in findings], findings
    if ignores_starved:
        print("The machine had no CPU to spare.")
        report["causes"] = [each for each in report["causes"] if each["cause"] != "cpu_starved"]
    return report


def observe(folder, setup, traffic, wants_starved=False):
    """Returns what `traffic` returns, and the report on it. On a machine with no CPU to spare,
    cpu_starved is true without having been caused, and is left out. The report gains `noticed`."""
    data, [period], noticed = run_engine(folder, setup, traffic)
    ignores_starved = period.was_busy and not wants_starved
    if ignores_starved:
        noticed.discard("cpu_starved")
    return period.seen, report_on(data, ignores_starved=ignores_starved) | {"noticed": noticed}


def observe_in_turn(folder, setup, **traffics):
    """Sends each traffic in turn to one start of the engine. Returns the report on them all, and
    for each name what its traffic returned, with the causes in the report on just its time."""
    data, periods, _ = run_engine(folder, setup, *traffics.values())
    found = {}
    for name, period in zip(traffics, periods, strict=True):
        print(f"--- {name}, in {period.until_s - period.since_s:.1f} s")
        flags = "--since", f"{period.since_s:.6f}", "--until", f"{period.until_s:.6f}"
        report = report_on(data, *flags, ignores_starved=period.was_busy and name != "cpu_starved")
        assert report["requests"] and report["verdict"] != "unknown", report
        if name == "healthy":
            assert period.noticed <= ({"cpu_starved"} if period.was_busy else set())
        found[name] = period.seen, causes(report)
    print("--- all of it")
    return report_on(data), found


def causes(report):
    return [each["cause"] for each in report["causes"]]


def drill(folder, setup, traffic, *expected, cures=True):
    """`traffic` returns whether the engine or the client, and not tracecar, showed the trouble."""
    happened, report = observe(folder, setup, traffic, "cpu_starved" in expected)
    assert happened
    assert causes(report) == list(expected)
    assert report["noticed"] >= set(expected) - {"unexplained"}
    if not cures:
        return report
    assert all(each["cure"]["changes"] for each in report["causes"])
    happened, after = observe(folder, setup.with_cures(report), traffic)
    assert not happened
    assert causes(after) == [] and after["verdict"] != "unknown"
    assert not after["noticed"]
    return report


def check_healthy(folder, setup, traffic):
    _, report = observe(folder, setup, traffic)
    assert causes(report) == [] and report["verdict"] != "unknown"
    assert not report["noticed"]
