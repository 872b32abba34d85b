"""The cost of each question about a large log."""

import json
import shlex
from pathlib import Path

import figures
from pinned import Pinned
from proxies import PROXIES
from results import BenchError, Results, Sample
from settings import Settings
from workloads import write_request_log

ROWS = 1_000_000
ROUNDS = 3
SLO = "--slo ttft=500ms,tpot=25ms"
PLAIN = "summary --json"
GROWN = f"summary {SLO} --every 1m"
TENFOLD = f"{GROWN}, the log ten times"
QUESTIONS = [
    PLAIN,
    GROWN,
    "summary --json --every 1s",
    "summary --since 2026-01-01T01:00Z",
    f"summary {SLO} --by concurrency",
    "summary --by caller",
    "summary --by instance",
    "summary --by session",
    f"compare {SLO} --split-at 2026-01-01T01:48Z",
]


def summary(settings: Settings, results: Results) -> None:
    """The log has just been written, so it is read from the page cache."""
    path = settings.scratch / "requests.jsonl"

    def measure(subject: tuple[str, str, list[Path]]) -> Sample:
        build, question, paths = subject
        binary = PROXIES[build].executable(settings)
        command = [settings.program("peak"), binary, *question.split()]
        if len(paths) > 1:  # as arguments, the copies of a request would count once
            command = ["sh", "-c", f'cat "$@" | {shlex.join(map(str, command))} -', "sh"]
        command += paths
        with Pinned(command, settings.cores.proxy, read_output=True) as process:
            output, seconds, peak_bytes = process.read_to_end().rsplit(maxsplit=2)
        if question == PLAIN and (counted := json.loads(output)["request_count"]) != ROWS:
            raise BenchError(f"it counted {counted} of {ROWS} rows")
        return {figures.SUMMARY_TIME: float(seconds), figures.SUMMARY_MEMORY: int(peak_bytes) / 1e6}

    write_request_log(path, ROWS)
    subjects = {question: ("tracecar", question, [path]) for question in QUESTIONS}
    subjects[TENFOLD] = ("tracecar", GROWN, [path] * 10)
    for build in set(settings.builds) - {"tracecar"}:
        subjects[f"{PLAIN}, {build}"] = (build, PLAIN, [path])
    results.interleave(subjects, min(settings.rounds, ROUNDS), measure)
    path.unlink()
