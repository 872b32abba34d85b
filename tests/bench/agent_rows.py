"""The rows that compare proxies under agents' traffic: long conversations and huge prompts."""

import http.client
import random
import time
from collections import Counter
from contextlib import ExitStack, closing

import agents
import figures
from pinned import Pinned, call
from proxy_rows import cost_of, cpu_contenders, start_rigs, with_retries
from results import BenchError, Results, Sample
from rig import EVENTS_AROUND_TOKENS, LoadResult, Rig
from settings import Settings
from workloads import CHAT_ROUTE, HEADERS

REPLY_TOKENS = 8  # few, since the event rows have their cost, and it would hide the prompt's
WATCHED_STREAMS = 200  # each is so seldom sent to that its events are read one at a time
HOLD_UP_ROUNDS = 5
AFTERMATH_S = 0.25  # the request's spans are exported in it
BURSTS = 3
BURST_REQUESTS = 400
REST_S = 15


def mix(settings: Settings, results: Results) -> None:
    """In a round, every proxy gets the same conversations, which none has seen."""
    played: Counter[str] = Counter()

    def converse(rig: Rig) -> LoadResult:
        played[rig.name] += 1
        requests = agents.conversations_file(settings.scratch, played[rig.name])
        load = rig.play(requests, agents.CONVERSATIONS)
        rig.settle(load["requests"])
        sent = agents.CONVERSATIONS * agents.TURNS * (REPLY_TOKENS + EVENTS_AROUND_TOKENS)
        if load["events"] < sent:
            raise BenchError(f"only {load['events']} of {sent} events arrived")
        return load

    measure = with_retries(lambda rig: cost_of(rig, figures.AGENT_CPU, lambda: converse(rig)))
    with ExitStack() as stack:
        rigs = {}
        for name in cpu_contenders(settings):
            with results.noting_failure(name):
                rig = Rig(settings, stack, name)
                call(rig.engine_port, "POST", f"/stream/{REPLY_TOKENS}")
                measure(rig)  # warms it up
                rigs[name] = rig
        results.interleave(rigs, settings.rounds, measure)


def hold_up(settings: Settings, results: Results, request: str) -> None:
    """Then for as long again without the request, which shows the machine's own noise."""

    def watch(rig: Rig, with_request: bool, wait_s: float) -> tuple[float, float]:
        """The longest delay in ms, and the seconds watched."""
        path = rig.file(request)
        rig.open_streams(WATCHED_STREAMS, mode="watch")
        call(rig.engine_port, "POST", "/stamp/1")
        start = time.monotonic()
        requests = rig.play(path, 1)["requests"] if with_request else 0
        time.sleep(wait_s)
        seconds = time.monotonic() - start
        call(rig.engine_port, "POST", "/stamp/0")
        rig.settle(requests)  # only now, since its scrapes would hold streams up
        load = rig.finish_streams()
        if not load["stamps"]:
            raise BenchError("no stamped event arrived")
        return load["longest_delay_ns"] / 1e6, seconds

    def measure(rig: Rig) -> Sample:
        held_up, seconds = watch(rig, True, AFTERMATH_S)
        left_alone, _ = watch(rig, False, seconds)
        return {figures.HELD_UP[request]: held_up, figures.LEFT_ALONE[request]: left_alone}

    with ExitStack() as stack:
        names = cpu_contenders(settings)
        rigs = start_rigs(settings, results, stack, names, "small", ["--capture-content"])
        results.interleave(rigs, min(settings.rounds, HOLD_UP_ROUNDS), measure)


def send_together(port: int, bodies: list[bytes]) -> None:
    """Each lacks its last byte until all the rest is sent, so all are under way at once."""
    with ExitStack() as stack:
        clients = [
            stack.enter_context(
                closing(http.client.HTTPConnection("127.0.0.1", port, Pinned.patience_s))
            )
            for _ in bodies
        ]
        try:
            for client, body in zip(clients, bodies, strict=True):
                headers = {**HEADERS, "Content-Length": str(len(body))}
                client.request("POST", CHAT_ROUTE, body[:-1], headers)
            for client, body in zip(clients, bodies, strict=True):
                client.send(body[-1:])
            for client in clients:
                response = client.getresponse()
                text = response.read()
                if response.status != 200:
                    raise BenchError(f"a burst got {response.status} {text[:200]!r}")
        except (OSError, http.client.HTTPException) as error:
            raise BenchError(f"a burst failed: {error!r}") from error


def bursts(settings: Settings, results: Results) -> None:
    """One round, in which the proxies rest side by side."""
    rng = random.Random(1)
    with ExitStack() as stack:
        rigs, idle, rested_at = {}, {}, {}
        for name in cpu_contenders(settings):
            with results.noting_failure(name):
                rig = Rig(settings, stack, name)
                rig.repeat("small", 1, 1)
                rigs[name], idle[name] = rig, rig.process.resident_bytes()

        for _ in range(BURSTS):
            bodies = [agents.large_prompt(rng) for _ in range(BURST_REQUESTS)]
            for name in list(rigs):
                with results.noting_failure(name):
                    rig = rigs.pop(name)
                    send_together(rig.port, bodies)
                    rested_at[name] = time.monotonic() + REST_S
                    rig.settle(BURST_REQUESTS)
                    rigs[name] = rig

        def measure(rig: Rig) -> Sample:
            time.sleep(max(0, rested_at[rig.name] - time.monotonic()))
            resident = rig.process.resident_bytes()
            return {
                figures.BURST_MEMORY: resident / 1e6,
                figures.BURST_GROWTH: (resident - idle[rig.name]) / 1e6,
            }

        results.interleave(rigs, 1, measure)
