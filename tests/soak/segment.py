"""A stretch of requests under one mix of faults. It ends at rest, and is then audited whole."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import NamedTuple

FEWEST_SEGMENTS = 10
LONGEST_SEGMENT = 30_000
JOIN_WAIT_S = 2
# What the docs let a kill cost. Only the time that tracecar had to wait for a CPU is added to it.
LOSS_AT_KILL_S = 1
# A request meets a fault that begins while it waits for the engine's spans, or for its turn on a
# busy machine. What a full disk costs must be counted as lost in any case.
REACH_S = JOIN_WAIT_S + 3


class Faults(NamedTuple):
    """Besides these, every segment has cancellations and a kill of the engine."""

    outage: bool = False
    full_disk: bool = False
    # Of tracecar: "busy"; "waiting", when requests have waited over a second for the engine's
    # spans; or "idle", once it says that all is on disk.
    kill: str | None = None

    @property
    def kill_may_cost(self):
        return self.kill in ("busy", "waiting")


WITH_KILLS = (
    Faults(kill="busy"),
    Faults(kill="waiting"),
    Faults(outage=True, kill="idle"),
    Faults(outage=True, kill="busy"),
    Faults(outage=True, full_disk=True, kill="busy"),
)
WITHOUT_KILLS = (Faults(outage=True), Faults(full_disk=True), Faults(outage=True, full_disk=True))


class Period(NamedTuple):
    """When a fault lasted, in Unix seconds."""

    start: float = math.inf
    end: float = -math.inf

    def touches(self, attempt):
        return attempt.began <= self.end and attempt.ended >= self.start - REACH_S


@dataclass
class Segment:
    serials: range
    faults: Faults
    attempts: dict = field(default_factory=dict)  # by serial number
    counted: Counter = field(default_factory=Counter)  # how far tracecar's counters rose
    found: Counter = field(default_factory=Counter)  # what was really delivered
    engine_down: Period = field(default_factory=Period)
    disk_full: Period = field(default_factory=Period)
    killed_at: float = -math.inf  # under load
    kill_costs_s: float = 0  # what ended this long before that may be lost


def schedule(requests):
    """Each segment's serial numbers and faults. The kills come first, since only one long-lived
    process can show that memory is flat."""
    count = max(FEWEST_SEGMENTS, math.ceil(requests / LONGEST_SEGMENT))
    faults = list(WITH_KILLS * max(1, count // 15))
    faults += islice(cycle(WITHOUT_KILLS), count - len(faults))
    return [
        (range(requests * i // count, requests * (i + 1) // count), faults[i]) for i in range(count)
    ]
