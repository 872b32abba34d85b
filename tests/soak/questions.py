"""Asks questions and has reports made, all through the load and the faults."""

import asyncio
import itertools
import json
import time

from harness.sidecar import run
from harness.wire import BrokenStream

TARGETS = (
    "/api/report",
    "/api/summary?by=session&limit=20",
    "/api/series?every=1m",
    "/api/requests?q=nothing-has-this",
    "/api/requests?order=slowest&limit=5",
    "/api/explain/{span_id}",
    "/api/status",
    "/api/runs",
)
COMMANDS = "report", "summary"
PAUSE_S = 0.1


class Questions:
    def __init__(self, sidecar, disk, findings):
        self.sidecar = sidecar
        self.disk = disk
        self.findings = findings
        self.turn = asyncio.Lock()  # whoever holds it has tracecar to themselves
        self.span_id = None

    async def run(self):
        for question in itertools.cycle((*TARGETS, *COMMANDS)):
            async with self.turn:
                began, fills = time.monotonic(), self.findings.seen["full disks"]
                life, was_full = self.sidecar.life, self.disk.is_full
                problem = life and await asyncio.to_thread(self.ask, life, question)
                seconds = time.monotonic() - began
            # A large question needs a temporary file, and is refused if there is no room for it.
            met_full_disk = (
                was_full or self.disk.is_full or fills != self.findings.seen["full disks"]
            )
            if problem and life is self.sidecar.life and not (met_full_disk and "room" in problem):
                self.findings.violation("a question was not answered", f"{question}: {problem}")
            await asyncio.sleep(PAUSE_S + 2 * seconds)  # leaves most of the CPU to the load

    def ask(self, life, question):
        """What went wrong, or None."""
        if question in COMMANDS:
            result = run(question, "--json", self.disk.inside / "data", binary=self.disk.binary)
            # The first may come before any request has been kept.
            if result.returncode and self.findings.seen["history"]:
                return result.stderr.decode()
            self.findings.seen["commands"] += not result.returncode
            return None
        if "{span_id}" in question and not self.span_id:
            return None
        try:
            response = life.admin("GET", question.format(span_id=self.span_id))
        except (OSError, BrokenStream) as error:
            return repr(error)
        # The engine may be down, and the request may have left history.
        also_right = {"/api/status": 503, "/api/explain/{span_id}": 404}.get(question)
        if response.status not in (200, also_right):
            return f"{response.status} {response.body[:300]}"
        answer = json.loads(response.body)
        if "slowest" in question and answer["requests"]:
            self.span_id = answer["requests"][0]["span_id"]
        self.findings.seen["questions"] += 1
        return None
