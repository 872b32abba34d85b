"""Sends the same requests to a real engine, alone and under tracecar, and compares the replies.

The engine listens on every address of a network namespace of the test's own.
"""

import contextlib
import json
import re
from dataclasses import dataclass, field

from harness import network
from harness.process import Process
from harness.wire import BrokenStream, Client
from harness.wrapper import Wrapper

KEY = "sesame"
# What the reference lists, the time, and what is between two neighbours alone.
OWN_HEADERS = {"x-request-id", "x-trace-id", "access-control-expose-headers"}
OWN_HEADERS |= {"date", "connection", "keep-alive"}

IDS = rb'"(id|request_id|item_id|call_id|rid)": ?"[^"]*"'
TIMES = rb"created|created_at|completed_at|e2e_latency|response_sent_to_client_ts|\w+_duration"
TIMES += rb"|(?:prompt|predicted)_(?:per_token_ms|per_second|ms)"
TIMES = rb'"(%s)": ?("[^"]*"|[-+.\deE]+)' % TIMES


@dataclass
class Generation:
    """`body` makes the request from a prompt. `counts` is whether its record has the counts."""

    path: str
    body: object
    counts: bool = True
    headers: dict = field(default_factory=dict)


def user(prompt):
    return [{"role": "user", "content": prompt}]


def ways_to_stream(name, path, body, with_usage=True, **options):
    """Whole and streamed, and streamed with usage where the client has that choice."""
    ways = {"whole": {"stream": False}, "streamed": {"stream": True}}
    if with_usage:
        ways["with usage"] = {"stream": True, "stream_options": {"include_usage": True}}
    return {
        f"{name}, {way}": Generation(path, lambda p, more=more: body(p) | more, **options)
        for way, more in ways.items()
    }


def openai_generations(model, **extra):
    """The routes that all four engines have."""
    common = {"model": model, "temperature": 0, **extra}
    limited = common | {"max_tokens": 3}

    def chat(prompt):
        return limited | {"messages": user(prompt)}

    def response(prompt):
        return common | {"input": prompt, "max_output_tokens": 3}

    return {
        **ways_to_stream("chat", "/v1/chat/completions", chat),
        **ways_to_stream("completions", "/v1/completions", lambda p: limited | {"prompt": p}),
        **ways_to_stream("responses", "/v1/responses", response, with_usage=False),
        **ways_to_stream("messages", "/v1/messages", chat, with_usage=False),
        "chat, with an escape in its path": Generation("/v1/chat/%63ompletions", chat),
        "chat, with a repeated id": Generation(
            "/v1/chat/completions", chat, headers={"X-Request-Id": "again"}
        ),
    }


def prompt_for(number):
    """Over two of any engine's blocks long, with a start that no other prompt has."""
    return f"{number} {number * 7919} " + "Count on: 1, 2, 3, 4, 5, 6, 7, 8, 9. " * 2


def comparable(response):
    """Ids and times can differ in length, so a stated length counts only as being there.

    An id that a request chose has the word "again", and is compared.
    """
    keeps_id = b'again"' in response.body or b"again-" in response.body
    body = response.body if keeps_id else re.sub(IDS, rb'"\1":ID', response.body)
    headers = sorted(
        (name.lower(), "stated" if name.lower() == "content-length" else value)
        for name, value in response.headers
        if name.lower() not in OWN_HEADERS
    )
    return response.status, headers, re.sub(TIMES, rb'"\1":TIME', body).decode()


class Run:
    """One start of the engine, and what it has answered."""

    def __init__(self, hosts, port):
        self.server, self.caller = hosts
        self.port = port
        self.replies, self.statuses, self.trace_ids = {}, {}, {}

    def ask(self, method, target, body=None, headers=(), is_remote=False):
        host = self.caller if is_remote else self.server
        address = (network.SERVER_IPV4 if is_remote else "127.0.0.1", self.port)
        headers = {"Host": "{}:{}".format(*address), **dict(headers)}
        if body is not None:
            headers.setdefault("Content-Type", "application/json")
        with contextlib.closing(Client(address, host.connect)) as client:
            client.sock.settimeout(300)
            return client.request(method, target, body, headers).whole_response()

    def answers(self, path):
        with contextlib.suppress(OSError, BrokenStream):
            return self.ask("GET", path, headers=with_key()).status == 200

    def generate(self, generations):
        """Each prompt goes twice: the second time it is in the cache."""
        for number, (name, generation) in enumerate(generations.items()):
            body = generation.body(prompt_for(number + 1))
            for cache in "miss", "hit":
                response = self.ask("POST", generation.path, body, with_key() | generation.headers)
                self.replies[name, cache] = comparable(response)
                self.trace_ids[name, cache] = response.header("x-trace-id")

    def ask_oddly(self, model):
        """Streams that an engine may refuse, or read in a way of its own."""
        common = {"model": model, "temperature": 0, "max_tokens": 3, "stream": True}
        odd = [{"stream_options": {"include_usage": flag}} for flag in (0, "false")]
        odd += [{"Stream_Options": {"include_usage": True}}]
        odd += [{"stream_options": {"Include_Usage": True}}]
        bodies = [{"messages": user("Hi")} | one for one in odd] + [{}, {"messages": []}]
        calls = [("/v1/chat/completions", body) for body in bodies]
        for path, body in *calls, ("/v1/completions", {}), ("/v1/completions", {"prompt": ""}):
            response = self.ask("POST", path, common | body, with_key())
            self.statuses[path, json.dumps(body)] = comparable(response)

    def visit(self, routes):
        for route in routes:
            method, target = route.split()
            body = {} if method == "POST" else None
            for is_remote in False, True:
                for key in {}, with_key():
                    headers = key | {"X-Forwarded-For": "127.0.0.1", "X-Forwarded-Proto": "https"}
                    response = self.ask(method, target, body, headers, is_remote)
                    scheme = (response.header("location") or "").partition("//")[0]
                    is_secure = scheme == "https:"
                    self.statuses[route, is_remote, bool(key)] = response.status, is_secure


def with_key():
    return {"Authorization": f"Bearer {KEY}"}


def run_both(
    folder, command, env, port, ready_path, generations, routes, prepare=None, ask_more=None
):
    """Returns the run alone and the run under tracecar, which also has `records` and `log`."""
    with network.two_hosts() as hosts:
        launcher = hosts[0].launcher
        alone, wrapped = Run(hosts, port), Run(hosts, port)

        def exercise(run, process):
            process.patience_s, process.poll_s = 600, 0.2
            process.wait_until(lambda: run.answers(ready_path), "answer")
            if prepare:
                prepare(launcher)
            run.visit(routes)
            if ask_more:
                ask_more(run)
            run.generate(generations)
            run.log = process.log

        with Process([*launcher, *command], env, start_new_session=True) as engine:
            exercise(alone, engine)
            engine.process.terminate()
            engine.reader.join(20)

        log = folder / "requests.jsonl"
        with Wrapper(command, "--request-log", log, env=env, launcher=launcher) as wrapper:
            exercise(wrapped, wrapper)
            wrapper.stop()
    records = {row["trace_id"]: row for row in map(json.loads, log.read_text().splitlines())}
    wrapped.records = {call: records[trace_id] for call, trace_id in wrapped.trace_ids.items()}
    return alone, wrapped


def assert_same(alone, wrapped):
    refused = {call: reply for call, reply in alone.replies.items() if reply[0] != 200}
    assert not refused, f"the engine alone must take every generation: {refused}"
    differing = [
        f"{call}\n  alone:   {alone.replies[call]}\n  wrapped: {reply}"
        for call, reply in wrapped.replies.items()
        if reply != alone.replies[call]
    ]
    assert not differing, "\n".join(differing)
    differing = [
        f"{call}\n  alone:   {alone.statuses[call]}\n  wrapped: {status}"
        for call, status in wrapped.statuses.items()
        if status != alone.statuses[call]
    ]
    assert not differing, "\n".join(differing)
    print(f"{len(alone.replies)} replies and {len(alone.statuses)} statuses are the same")
