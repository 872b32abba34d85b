"""Measures tracecar beside other proxies, on loopback, and prints Markdown tables.

Exits 1 if a measurement failed. A missed target is reported, and is not a failure.
"""

import argparse
import os
import resource
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import agent_rows
import explain_rows
import figures
import history_rows
import proxy_rows
import question_rows
import report
import spool_rows
import start_rows
import summary_rows
import tracecar_rows
from proxies import PROXIES
from results import Results
from settings import Settings

Row = Callable[[Settings, Results], None]

TRACECAR_ROWS: dict[str, Row] = {
    "diagnosis": tracecar_rows.diagnosis,
    "lookup": tracecar_rows.lookup,
    "workers": tracecar_rows.workers,
    "llama": tracecar_rows.llama,
    "vllm-start": start_rows.vllm_start,
    "explain": explain_rows.explain,
    "history-cost": history_rows.cost,
    "history-trickle": history_rows.trickle,
    "history-size": history_rows.size,
    "questions": question_rows.questions,
    "spool": spool_rows.spool,
    "summary": summary_rows.summary,
}
ROWS: dict[str, Row] = {
    "event-100": partial(proxy_rows.events, count=100),
    "event-1000": partial(proxy_rows.events, count=1000),
    "event-9000": partial(proxy_rows.events, count=9000),
    "small": proxy_rows.small_request,
    "small-beside-streams": proxy_rows.small_request_beside_streams,
    **{name: partial(proxy_rows.large_request, request=name) for name in figures.SIZES},
    "agent": agent_rows.mix,
    "latency": proxy_rows.latency,
    **{f"hold-up-{name}": partial(agent_rows.hold_up, request=name) for name in figures.HUGE},
    "memory": proxy_rows.memory,
    "bursts": agent_rows.bursts,
    **TRACECAR_ROWS,
}


def some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.split(",")
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return [choice for choice in choices if choice in names]

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", type=some_of(ROWS), metavar="ROW,...", help=", ".join(ROWS))
    add(
        "--proxies",
        type=some_of(PROXIES),
        default=list(PROXIES),
        metavar="NAME,...",
        help=f"{', '.join(PROXIES)} (litellm runs only on latency and memory)",
    )
    add("--rounds", type=int, default=9, metavar="N", help="default: 9")
    add("--build", type=Path, default=Path("build"), metavar="DIR", help="default: build")
    add("--tools", type=Path, metavar="DIR", help="default: $TOOLS, else tools in the build folder")
    add("--released", type=Path, default=Path(), metavar="FILE", help="the released binary")
    add("--keep-history", type=Path, metavar="DIR", help="keep the 4 GB of `questions` there")
    add("--tracecar-flags", type=shlex.split, default=[], metavar="'FLAGS'", help="passed on")
    arguments = parser.parse_args()

    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if "tracecar" not in arguments.proxies and set(arguments.only or ()) & set(TRACECAR_ROWS):
        parser.error(f"{', '.join(TRACECAR_ROWS)} need tracecar in --proxies")
    arguments.tools = arguments.tools or Path(os.environ.get("TOOLS", arguments.build / "tools"))
    return arguments


def skip_what_is_unavailable(settings: Settings, only: list[str] | None) -> list[str]:
    """Returns the rows to run."""
    for name in "released", "released-wrapping":
        if name in settings.proxies and not settings.released.is_file():
            print(f"{name}: skipped; `make bench` builds it only in a clone that has its commit\n")
            settings.proxies.remove(name)
    rows = [name for name in ROWS if name != "vllm-start"]  # which needs `make engine-tools`
    if not only and not settings.llama_server.exists():
        print("llama: skipped; `make bench BENCH_FLAGS='--only llama'` installs llama.cpp\n")
        rows.remove("llama")
    return only or rows


def check_installed(settings: Settings) -> None:
    needed = [settings.program(name) for name in ("engine", "load", "peak", "fill")]
    needed += [PROXIES[name].executable(settings) for name in settings.proxies]
    if missing := sorted({str(path) for path in needed if not path.exists()}):
        sys.exit(
            f"missing: {', '.join(missing)}\n"
            "nginx and haproxy are system packages; `make bench` provides the rest."
        )


def run_rows(settings: Settings, names: list[str]) -> Results:
    results = Results()
    for name in names:
        if name in TRACECAR_ROWS and "tracecar" not in settings.proxies:
            continue
        start = time.monotonic()
        results.row = name
        with results.noting_failure("the whole row"):
            ROWS[name](settings, results)
        print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    return results


def main() -> int:
    arguments = parse_arguments()
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    # Unwinding is what stops the children.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    with tempfile.TemporaryDirectory(prefix="tracecar-bench-") as scratch:
        settings = Settings(
            build=arguments.build.resolve(),
            tools=arguments.tools.resolve(),
            released=arguments.released.resolve(),
            scratch=Path(scratch),
            history_folder=(arguments.keep_history or Path(scratch)).resolve(),
            proxies=arguments.proxies,
            rounds=arguments.rounds,
            tracecar_flags=arguments.tracecar_flags,
        )
        rows = skip_what_is_unavailable(settings, arguments.only)
        check_installed(settings)
        os.sched_setaffinity(0, settings.cores.load)
        results = run_rows(settings, rows)
        print(report.render(settings, results))
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
