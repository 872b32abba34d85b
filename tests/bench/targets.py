"""What tracecar must reach, and what it measured."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import explain_rows
import figures
import question_rows
import start_rows
import summary_rows
from history_rows import KEPT, NOT_KEPT, SIZES, size_name
from results import Figure, Results
from tracecar_rows import (
    CONVERSATIONS,
    DIAGNOSIS_OFF,
    DIAGNOSIS_ON,
    lookup_name,
)

# Flat is judged against nginx, since the kernel's own cost for an event grows with the sockets.
FLAT_WITHIN = 1.15
# The pages of the program and its libraries that a question touches stay resident.
IDLE_WITHIN_MIB = 3
# The defaults of --store-size and --max-fingerprint-size.
STORES_MB = round(2 * 32 * 2**20 / 1e6)


@dataclass(frozen=True)
class Target:
    label: str
    limit: float | None  # None: there is only a goal
    unit: str
    measured: float | None  # None: not run, or failed
    goal: float | None = None


def quotient(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top is not None and bottom else None


def question_targets(results: Results) -> Iterator[Target]:
    small, large = map(size_name, question_rows.SIZES)
    for figure in (
        *figures.SUMMARIES_OF_ALL,
        figures.FIRST_SCREEN,
        figures.FRUITLESS_SEARCH,
        figures.REPORT,
    ):
        label = figure.label.removesuffix(" (s)")
        seconds = results.median(figure, small)
        growth = quotient(results.median(figure, large), seconds)
        yield Target(
            f"all of {small}: {label}", 2 if figure is figures.REPORT else 1, " s", seconds
        )
        yield Target(f"all of {large} ÷ {small}: {label}", 11, "×", growth)
    for size in (small, large):
        peak = results.median(figures.QUESTION_MEMORY, size)
        after = results.median(figures.MEMORY_AFTER, size)
        slowdown = quotient(
            results.median(figures.P99_MEANWHILE, size), results.median(figures.USUAL_P99, size)
        )
        yield Target(f"all of {size}: peak memory over idle", 64, " MiB", peak)
        yield Target(f"all of {size}: memory over idle, 15 s later", IDLE_WITHIN_MIB, " MiB", after)
        yield Target(f"all of {size}: added p99 meanwhile ÷ its usual", 2, "×", slowdown)


def evaluate(results: Results) -> list[Target]:
    def ratio(figure: Figure, baseline: str, name: str = "tracecar") -> float | None:
        ratios = results.ratios(figure, name, baseline)
        return statistics.median(ratios) if ratios else None

    def relative(
        figure: Figure,
        limit: float | None,
        baseline: str,
        goal: float | None = None,
        name: str = "tracecar",
    ) -> Target:
        label = figure.label.removesuffix(" (µs)") + (", wrapping" if name == "wrapping" else "")
        prefix = "CPU: " if figure.table == figures.CPU else ""
        return Target(prefix + label, limit, f"× {baseline}", ratio(figure, baseline, name), goal)

    def in_both_modes(
        figure: Figure, limit: float | None, baseline: str, goal: float | None = None
    ) -> list[Target]:
        return [relative(figure, limit, baseline, goal, name) for name in ("tracecar", "wrapping")]

    def own(figure: Figure) -> float | None:
        return results.median(figure, "tracecar")

    def summary(figure: Figure) -> tuple[float | None, float | None]:
        """For the costliest question, and how much ten times the rows multiply it."""
        costs = [results.median(figure, question) for question in summary_rows.QUESTIONS]
        known = [cost for cost in costs if cost is not None]
        growth = ratio(figure, summary_rows.GROWN, summary_rows.TENFOLD)
        return max(known) if known == costs else None, growth

    def kept(figure: Figure, limit: float, unit: str) -> Target:
        label = f"1,000,000 kept: {figure.label.rsplit(' (', 1)[0]}"
        return Target(label, limit, unit, results.median(figure, size_name(SIZES[-1])))

    keeping = ratio(figures.PACED_CPU, NOT_KEPT, KEPT)
    lost = max(results.values(figures.HISTORY_LOST, KEPT), default=None)
    event, large = figures.EVENT_CPU, figures.LARGE_CPU
    flatness = quotient(ratio(event[9000], "nginx"), ratio(event[100], "nginx"))
    growth = quotient(own(large["10mb"]), own(large["1mb"]))
    diagnosis = ratio(figures.DIAGNOSIS_CPU, DIAGNOSIS_OFF, DIAGNOSIS_ON)
    lookup_growth = ratio(figures.LOOKUP_CPU, *map(lookup_name, CONVERSATIONS))
    seconds, seconds_growth = summary(figures.SUMMARY_TIME)
    megabytes, _ = summary(figures.SUMMARY_MEMORY)
    tenfold_megabytes = results.median(figures.SUMMARY_MEMORY, summary_rows.TENFOLD)
    return [
        *(t for figure in event.values() for t in in_both_modes(figure, 1.2, "nginx", goal=1)),
        *(relative(figure, 0.8, "traefik") for figure in event.values()),
        Target("flat: ratio to nginx at 9,000 streams ÷ at 100", FLAT_WITHIN, "×", flatness),
        relative(figures.SMALL_CPU, 1, "released"),
        relative(figures.SMALL_CPU, 1.3, "released", name="wrapping"),
        *in_both_modes(figures.SMALL_CPU, None, "nginx", goal=1.5),
        relative(figures.SMALL_CPU, 0.33, "traefik"),
        relative(figures.BESIDE_CPU, 2.5, "nginx"),
        relative(figures.ADDED_P50, 1.5, "nginx"),
        *in_both_modes(figures.ADDED_P99, 3, "nginx", goal=1.5),
        *in_both_modes(figures.ADDED_TTFT, 2, "nginx", goal=1.2),
        *in_both_modes(figures.ADDED_LONG_TTFT, 2, "nginx", goal=1.2),
        *in_both_modes(figures.AGENT_CPU, 2, "nginx", goal=1.5),
        *in_both_modes(figures.AGENT_CPU, 1, "traefik"),
        relative(large["100kb"], 2.5, "nginx", goal=1.5),
        *in_both_modes(large["1mb"], None, "nginx", goal=1.3),
        *in_both_modes(large["1mb"], 1, "traefik"),
        Target("CPU: 10 MB request ÷ 1 MB request", 10, "×", growth),
        *(
            Target(figure.label.removesuffix(" (ms)"), 5, " ms", own(figure), goal=1)
            for figure in figures.HELD_UP.values()
        ),
        Target("memory over idle, 15 s after bursts", STORES_MB, " MB", own(figures.BURST_GROWTH)),
        Target("CPU: 100 KB request, with the cache diagnosis ÷ without", 1.15, "×", diagnosis),
        Target("look-up: 10,000 conversations ÷ 1,000", FLAT_WITHIN, "×", lookup_growth),
        Target("open stream, fresh connection", 40, " KB", own(figures.FRESH_STREAM_MEMORY)),
        Target("open stream, connection used before", 40, " KB", own(figures.REUSED_STREAM_MEMORY)),
        Target(
            "explain in 1,000,000 rows: time",
            3,
            " s",
            results.median(figures.EXPLAIN_TIME, explain_rows.SUBJECT),
        ),
        Target(
            "explain in 1,000,000 rows: peak RSS",
            100,
            " MB",
            results.median(figures.EXPLAIN_MEMORY, explain_rows.SUBJECT),
        ),
        *(
            Target(
                f"until vLLM is run: {name}",
                limit,
                " s",
                results.median(figures.UNTIL_RUN, name),
                1,
            )
            for name, limit in ((start_rows.LATER, 1), (start_rows.FIRST, None))
        ),
        Target("idle memory", 20, " MB", own(figures.IDLE_MEMORY)),
        Target("idle memory, wrapping", 20, " MB", results.median(figures.IDLE_MEMORY, "wrapping")),
        Target("CPU: 2,000 requests a second, with a data directory ÷ without", 1.25, "×", keeping),
        Target("requests lost to history", 0, "", lost),
        kept(figures.START_UP, 1, " s"),
        *(kept(f, 50, " ms") for f in (figures.LATEST_PAGE, figures.BY_ID, figures.BY_TRACE)),
        kept(figures.HOUR_SUMMARY, 0.5, " s"),
        kept(figures.HISTORY_MEMORY, 100, " MB"),
        *question_targets(results),
        Target("any question about 1,000,000 rows: time", 3, " s", seconds),
        Target("any question about 1,000,000 rows: peak RSS", 100, " MB", megabytes),
        Target("summary time: 10,000,000 rows ÷ 1,000,000", 11, "×", seconds_growth),
        Target("summary peak RSS: 10,000,000 rows", 100, " MB", tenfold_megabytes),
    ]
