"""Questions about all of a large data directory, asked of a running sidecar."""

import os
import re
import shutil
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import figures
from history_rows import ask as ask_timed
from history_rows import size_name
from pinned import Pinned
from proxies import Proxy
from results import BenchError, Results, Sample
from rig import DIRECT, Rig
from settings import Settings

SIZES = (1_000_000, 10_000_000)
ROUNDS = 3
SETTLE_S = 15
LATENCY_TURNS, LATENCY_MS = 15, 200
MIB = 2**20
KEEP_ALL = ["--retention", "0", "--max-data-size", "8GiB"]


def directory(settings: Settings, requests: int) -> Path:
    path = settings.history_folder / str(requests)
    if not path.exists():
        unfinished = path.with_suffix(".part")
        shutil.rmtree(unfinished, ignore_errors=True)
        with Pinned([settings.program("fill"), unfinished, requests], settings.cores.proxy) as fill:
            fill.patience_s = 1800
            if fill.wait() != 0:
                raise fill.error("failed")
        unfinished.rename(path)
    with (path / "history.db").open("rb") as file:  # into the page cache
        while file.read(MIB):
            pass
    return path


def readers(proxy: Proxy) -> list[Path]:
    tasks = (proxy.process.proc / "task").iterdir()
    return [task for task in tasks if (task / "comm").read_text() == "reader\n"]


def ask(proxy: Proxy, path: str) -> tuple[dict, float]:
    """The answer, and its seconds less those for which other programs had the readers' core."""

    def waited_s() -> float:
        return sum(int((t / "schedstat").read_text().split()[1]) for t in readers(proxy)) / 1e9

    before_s = waited_s()
    answer, seconds = ask_timed(proxy, path)
    return answer, seconds - (waited_s() - before_s)


def first_screen(proxy: Proxy) -> float:
    """The seconds for what the viewer asks, in its order, before it has figures and charts."""
    about, seconds = ask(proxy, "/api/about")
    since, until = about["first_s"], about["last_s"] + 1
    paths = [
        "/api/summary",
        f"/api/series?since={since}&until={until}&every={(until - since) // 95:.0f}s",
        f"/api/requests?ended_since={since}&until={since}&limit=10000",
    ]
    return seconds + sum(ask(proxy, path)[1] for path in paths)


def time_questions(proxy: Proxy, requests: int) -> Sample:
    sample = {figures.FIRST_SCREEN: first_screen(proxy)}
    for figure, path in figures.SUMMARIES_OF_ALL.items():
        answer, sample[figure] = ask(proxy, path)
        counted = sum(part["request_count"] for part in answer.get("series", [answer]))
        if counted < requests or answer.get("warnings"):
            raise BenchError(f"{path} counted {counted} of {requests}: {answer.get('warnings')}")
    answer, sample[figures.REPORT] = ask(proxy, "/api/report")
    if answer["requests"] != requests:
        raise BenchError(f"the report counted {answer['requests']} of {requests}")
    answer, sample[figures.FRUITLESS_SEARCH] = ask(proxy, "/api/requests?q=0123456789abcde")
    if answer["requests"]:
        raise BenchError("the search found something")
    return sample


def peak_bytes(process: Pinned) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", (process.proc / "status").read_text())[0]) * 1024


@contextmanager
def asking_without_pause(proxy: Proxy) -> Iterator[None]:
    """The question that takes the most memory, again and again."""
    is_over, failures = threading.Event(), []

    def keep_asking() -> None:
        try:
            while not is_over.is_set():
                ask(proxy, "/api/summary?by=session")
        except BenchError as error:
            failures.append(error)

    asker = threading.Thread(target=keep_asking)
    asker.start()
    try:
        yield
    finally:
        is_over.set()
        asker.join()
    if failures:
        raise failures[0]


def added_p99_us(rig: Rig, direct: Rig) -> float:
    def p99(each: Rig) -> float:
        return each.repeat("small", 1, LATENCY_MS)["latency_p99_us"]

    return statistics.median(p99(rig) - p99(direct) for _ in range(LATENCY_TURNS))


def compare_latency(settings: Settings, rig: Rig, direct: Rig) -> Sample:
    """Without a question, another process keeps the spare core as busy. Otherwise whatever else
    the machine is running would share the proxy's core only during the questions."""
    assert rig.proxy
    with Pinned(["sh", "-c", "while :; do :; done"], settings.cores.proxy):
        usual_us = added_p99_us(rig, direct)
    with asking_without_pause(rig.proxy):
        return {figures.USUAL_P99: usual_us, figures.P99_MEANWHILE: added_p99_us(rig, direct)}


def questions(settings: Settings, results: Results) -> None:
    """The threads that answer questions have the proxy's core to themselves, as a core to spare.
    The rest of tracecar shares the load generator's."""

    def measure(requests: int) -> Sample:
        flags = ["--data-dir", str(directory(settings, requests)), *KEEP_ALL]
        with ExitStack() as stack:
            rig = Rig(settings, stack, "tracecar", settings.cores.load, flags)
            assert rig.proxy
            ask(rig.proxy, "/api/about")
            for task in readers(rig.proxy):
                os.sched_setaffinity(int(task.name), settings.cores.proxy)

            idle_bytes = rig.process.resident_bytes()
            sample = time_questions(rig.proxy, requests)
            sample[figures.QUESTION_MEMORY] = (peak_bytes(rig.process) - idle_bytes) / MIB
            time.sleep(SETTLE_S)
            sample[figures.MEMORY_AFTER] = (rig.process.resident_bytes() - idle_bytes) / MIB

            sample |= compare_latency(settings, rig, Rig(settings, stack, DIRECT))
            rig.process.stop()
        return sample

    results.interleave({size_name(n): n for n in SIZES}, min(settings.rounds, ROUNDS), measure)
