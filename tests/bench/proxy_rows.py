"""The rows that compare proxies in front of the bench engine."""

import resource
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

import figures
from harness.process import ProcessError
from proxies import PROXIES, Tracecar
from results import BenchError, Figure, Results, Sample
from rig import DIRECT, LoadResult, Rig
from settings import Settings

EVENTS_PER_ROUND = 9000
SMALL_CONNECTIONS = 64
LARGE_CONNECTIONS = 4
ROUND_MS = 400
WARM_UP_MS = 500
MEMORY_STREAMS = 1000
LITELLM_MEMORY_STREAMS = 200  # a thousand take it minutes
MEMORY_ROUNDS = 3
TRAEFIK_RETRIES = 5


def start_rigs(
    settings: Settings,
    results: Results,
    stack: ExitStack,
    names: list[str],
    warm_up: str,
    flags: Sequence[str] = (),
) -> dict[str, Rig]:
    """Warmed up, so that heaps and trace stores have grown before anything is counted.
    `flags` are for the builds of tracecar."""
    rigs = {}
    for name in names:
        with results.noting_failure(name):
            is_tracecar = name != DIRECT and issubclass(PROXIES[name], Tracecar)
            rig = Rig(settings, stack, name, flags=flags if is_tracecar else ())
            rig.repeat(warm_up, LARGE_CONNECTIONS, WARM_UP_MS)
            rigs[name] = rig
    return rigs


def with_retries(measure: Callable[[Rig], Sample]) -> Callable[[Rig], Sample]:
    """Traefik now and then breaks a stream that begins the moment that its request has been sent.
    Its round is then run again. For any other proxy, a broken stream is a failure."""

    def retrying(rig: Rig) -> Sample:
        for _ in range(TRAEFIK_RETRIES if rig.name == "traefik" else 0):
            with suppress(ProcessError):
                return measure(rig)
        return measure(rig)

    return retrying


def cpu_contenders(settings: Settings) -> list[str]:
    return [name for name in settings.proxies if name != "litellm"]


def compare_requests(
    settings: Settings, results: Results, figure: Figure, request: str, connections: int
) -> None:
    with ExitStack() as stack:
        rigs = start_rigs(settings, results, stack, cpu_contenders(settings), request)
        results.interleave(
            rigs, settings.rounds, lambda rig: request_cost(rig, figure, request, connections)
        )


def compare_with_streams_open(
    settings: Settings,
    results: Results,
    figure: Figure,
    count: int,
    measure: Callable[[Rig], Sample],
) -> dict[str, float]:
    """Every proxy keeps its streams through all rounds, so that the rounds lie close together.
    Returns, by proxy, the client's reads for each of the engine's writes."""
    require_descriptors(count)
    with ExitStack() as stack:
        rigs = {}
        for name, rig in start_rigs(
            settings, results, stack, cpu_contenders(settings), "small"
        ).items():
            with results.noting_failure(name):
                rig.open_streams(count)
                rig.emit(count)
                rigs[name] = rig
        results.interleave(rigs, settings.rounds, measure)

        reads_per_write = {}
        for name, rig in rigs.items():
            with results.noting_failure(name):
                writes = rig.streams.emitted + 2 * count
                reads_per_write[name] = rig.finish_streams()["reads"] / writes
            if name not in reads_per_write:
                results.discard(name, figure)
        return reads_per_write


def require_descriptors(streams: int) -> None:
    needed = 2 * streams + 1000
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < needed:
        raise BenchError(f"{streams} streams need `ulimit -Hn` of at least {needed}")


def request_cost(rig: Rig, figure: Figure, request: str, connections: int) -> Sample:
    return cost_of(rig, figure, lambda: rig.repeat(request, connections, ROUND_MS))


def cost_of(rig: Rig, figure: Figure, send: Callable[[], LoadResult]) -> Sample:
    proxy_before, engine_before = rig.process.cpu_ns(), rig.engine.cpu_ns()
    load = send()
    proxy_ns, engine_ns = rig.process.cpu_ns() - proxy_before, rig.engine.cpu_ns() - engine_before
    return {
        figure: proxy_ns / load["requests"] / 1e3,
        figures.harness(figure, "engine ÷ proxy CPU"): engine_ns / proxy_ns,
        figures.harness(figure, "load ÷ proxy CPU"): load["cpu_ns"] / proxy_ns,
    }


def events(settings: Settings, results: Results, count: int) -> None:
    """The total rate is the same for any number of streams, so only their number varies."""
    figure = figures.EVENT_CPU[count]

    def measure(rig: Rig) -> Sample:
        processes = (rig.process, rig.engine, rig.streams.load)
        before = [process.cpu_ns() for process in processes]
        rig.emit(EVENTS_PER_ROUND)
        proxy_ns, engine_ns, load_ns = (
            process.cpu_ns() - start for process, start in zip(processes, before, strict=True)
        )
        return {
            figure: proxy_ns / EVENTS_PER_ROUND / 1e3,
            figures.harness(figure, "engine ÷ proxy CPU"): engine_ns / proxy_ns,
            figures.harness(figure, "load ÷ proxy CPU"): load_ns / proxy_ns,
        }

    # A proxy that falls behind relays several events at once, and so looks cheaper.
    for name, share in compare_with_streams_open(settings, results, figure, count, measure).items():
        results.add(name, {figures.harness(figure, "client reads ÷ engine writes"): share})


def small_request(settings: Settings, results: Results) -> None:
    compare_requests(settings, results, figures.SMALL_CPU, "small", SMALL_CONNECTIONS)


def small_request_beside_streams(settings: Settings, results: Results) -> None:
    """The streams are open but silent, so that all the CPU counted is the requests'."""

    def measure(rig: Rig) -> Sample:
        return request_cost(rig, figures.BESIDE_CPU, "small", SMALL_CONNECTIONS)

    compare_with_streams_open(settings, results, figures.BESIDE_CPU, 9000, measure)


def large_request(settings: Settings, results: Results, request: str) -> None:
    compare_requests(settings, results, figures.LARGE_CPU[request], request, LARGE_CONNECTIONS)


def latency(settings: Settings, results: Results) -> None:
    def measure(rig: Rig) -> Sample:
        streams = {figures.ADDED_TTFT: "short-stream", figures.ADDED_LONG_TTFT: "400kb-stream"}
        milliseconds = 150
        if rig.name == "litellm":
            milliseconds = 1000  # to serve enough requests for a p99
            # It moves max_tokens behind the prompt, where the bench engine does not look.
            del streams[figures.ADDED_LONG_TTFT]
        requests = "small", *streams.values()
        own = {request: rig.repeat(request, 1, milliseconds) for request in requests}
        sample = {figures.LATENCY_P50: own["small"]["latency_p50_us"]}
        if not rig.proxy:
            return sample
        direct = {request: rigs[DIRECT].repeat(request, 1, 150) for request in requests}

        def added(request: str, key: str) -> float:
            return own[request][key] - direct[request][key]

        return sample | {
            figures.ADDED_P50: added("small", "latency_p50_us"),
            figures.ADDED_P99: added("small", "latency_p99_us"),
            **{figure: added(request, "first_body_p50_us") for figure, request in streams.items()},
        }

    with ExitStack() as stack:
        rigs = start_rigs(settings, results, stack, [DIRECT, *settings.proxies], "small")
        results.interleave(rigs, settings.rounds, with_retries(measure))


def memory(settings: Settings, results: Results) -> None:
    """A new process for each figure: freed memory would hide the next one's growth."""

    def idle_and_stream_bytes(name: str, after_a_request: bool) -> tuple[int, float]:
        count = LITELLM_MEMORY_STREAMS if name == "litellm" else MEMORY_STREAMS
        with ExitStack() as stack:
            rig = Rig(settings, stack, name)
            rig.repeat("small", 1, 1)
            rig.repeat("short-stream", 1, 1)
            idle = rig.process.resident_bytes()
            rig.open_streams(count, after_a_request)
            rig.emit(4 * count)
            growth = rig.process.resident_bytes() - idle
            rig.finish_streams()
            return idle, growth / count

    def measure(name: str) -> Sample:
        idle, fresh = idle_and_stream_bytes(name, after_a_request=False)
        _, reused = idle_and_stream_bytes(name, after_a_request=True)
        return {
            figures.IDLE_MEMORY: idle / 1e6,
            figures.FRESH_STREAM_MEMORY: fresh / 1e3,
            figures.REUSED_STREAM_MEMORY: reused / 1e3,
        }

    require_descriptors(MEMORY_STREAMS)
    quick = {name: name for name in settings.proxies if name != "litellm"}
    results.interleave(quick, min(settings.rounds, MEMORY_ROUNDS), measure)
    if "litellm" in settings.proxies:
        results.interleave({"litellm": "litellm"}, 1, measure)
