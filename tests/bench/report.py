"""The results as Markdown."""

import os
import platform
import statistics
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import figures
import targets
from history_rows import NOT_KEPT
from proxies import PROXIES
from proxy_rows import LITELLM_MEMORY_STREAMS, MEMORY_STREAMS
from results import Figure, Results
from rig import DIRECT, EVENTS_PER_TICK
from settings import Settings

BASELINES = {
    figures.CPU: "nginx",
    figures.LATENCY: "nginx",
    figures.MEMORY: "nginx",
    figures.WORKERS: "tracecar --workers 1",
    figures.LLAMA: DIRECT,
    figures.KEEPING: NOT_KEPT,
}


def number(value: float) -> str:
    decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f}"


def median_and_range(values: list[float]) -> str:
    if len(values) < 2:
        return "".join(map(number, values))
    return f"{number(statistics.median(values))} ({number(min(values))}–{number(max(values))})"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def note(settings: Settings, title: str) -> str | None:
    cores = settings.cores
    if title == figures.CPU:
        return (
            f"Events are about 250 B, {EVENTS_PER_TICK * 1000:,} a second over all streams. "
            "Traefik and tracecar trace and export every request; the others do not trace. "
            "`wrapping` is `tracecar -- vllm serve` with its defaults."
        )
    if title == figures.HOLD_UP:
        return (
            "The longest that an event took from the engine to the client's socket. "
            "tracecar captures content."
        )
    if title == figures.MEMORY:
        return (
            f"Growth over idle with {MEMORY_STREAMS:,} streams open "
            f"({LITELLM_MEMORY_STREAMS} for LiteLLM). "
            "A used connection's figure includes any trace kept of its earlier request."
        )
    if title == figures.WORKERS and cores.two_workers & (cores.engine | cores.load):
        return (
            "A worker shares a core with the engine or the load generator, "
            "so this machine cannot show what a second worker gains."
        )
    if title == figures.HARNESS:
        return (
            "Below 1, the engine or load generator is cheaper than the proxy. "
            "Fewer reads than writes means that events were merged on the way."
        )
    return None


def figure_tables(results: Results, title: str, shown: list[Figure]) -> Iterator[str]:
    measured = list(dict.fromkeys(name for figure in shown for name in results.samples[figure]))
    known = [name for name in (DIRECT, *PROXIES) if name in measured]
    names = known + [name for name in measured if name not in known]
    yield table(
        ["", *names],
        ([f.label, *(median_and_range(results.values(f, name)) for name in names)] for f in shown),
    )

    baseline = BASELINES.get(title)
    others = [name for name in names if name not in (baseline, DIRECT)]
    if baseline in names and others:
        yield table(
            [f"ratio to {baseline}", *others],
            (
                [
                    f.label.split(" (")[0],
                    *(median_and_range(results.ratios(f, name, baseline)) for name in others),
                ]
                for f in shown
            ),
        )


def target_table(results: Results) -> Iterator[str]:
    def verdict(measured: float, bound: float | None, missed: str) -> str:
        return "" if bound is None else f"≤ {bound:g}: {'met' if measured <= bound else missed}"

    rows = [
        [
            target.label,
            f"{number(target.measured)}{target.unit}",
            verdict(target.measured, target.limit, "**missed**"),
            verdict(target.measured, target.goal, "missed"),
        ]
        for target in targets.evaluate(results)
        if target.measured is not None
    ]
    if rows:
        yield "### Targets"
        yield table(["tracecar, one worker", "measured", "must reach", "goal"], rows)


def released_peer(name: str) -> str:
    return "released-wrapping" if name == "wrapping" else name.replace("tracecar", "released")


def release_table(results: Results) -> Iterator[str]:
    rows = [
        [figure.label, name, median_and_range(ratios)]
        for figure, samples in results.samples.items()
        for name in samples
        if figure.table != figures.HARNESS and name.startswith(("tracecar", "wrapping"))
        if (ratios := results.ratios(figure, name, released_peer(name)))
    ]
    if rows:
        yield "### Beside the released build"
        yield table(["", "", "ratio to released"], rows)


def machine(settings: Settings, results: Results) -> Iterator[str]:
    def cores(chosen: set[int]) -> str:
        return ", ".join(map(str, sorted(chosen)))

    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.split(":")[1].strip() for line in cpuinfo if line.startswith("model name"))
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    pinned = settings.cores
    rows = [
        ["CPU", f"{next(models, platform.machine())}, {os.cpu_count()} cores"],
        ["memory", f"{memory_gb:.0f} GB"],
        ["system", f"{system}, Linux {platform.release()}"],
        [
            "cores",
            f"proxy {cores(pinned.proxy)}; engine and sink {cores(pinned.engine)}; "
            f"load {cores(pinned.load)}",
        ],
        *([name, PROXIES[name].version(settings)] for name in settings.proxies),
    ]
    if figures.TOKEN_RATE in results.samples:
        command = [str(settings.llama_server), "--version"]
        output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
        rows += [["llama-server", line] for line in output.splitlines() if "version" in line][:1]
    yield "### Hardware and versions"
    yield table(["", ""], rows)


def sections(settings: Settings, results: Results) -> Iterator[str]:
    yield (
        f"Median (lowest–highest) of {settings.rounds} interleaved rounds; fewer for hold-ups, "
        "memory, summary and questions. Ratios are taken round by round, and nginx-again shows "
        "their noise."
    )
    yield from target_table(results)
    yield from release_table(results)
    for title in figures.TABLES:
        if shown := [figure for figure in results.samples if figure.table == title]:
            yield f"### {title}"
            if text := note(settings, title):
                yield text
            yield from figure_tables(results, title, shown)
    if results.failures:
        yield "### Failed"
        yield "\n".join(f"- {' '.join(failure.split())}" for failure in results.failures)
    yield from machine(settings, results)


def render(settings: Settings, results: Results) -> str:
    return "\n\n".join(sections(settings, results))
