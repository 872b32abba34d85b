"""A segment's records, read back from the request log and history while tracecar is at rest."""

import json
import time
from itertools import pairwise

from harness.sidecar import View

PAGE_REQUESTS = 1000


def logged_records(disk, segment, findings):
    """Empties the log, as a rotation would."""
    with open(disk.outside / "requests.jsonl", "r+b") as log:
        for line in log:
            try:
                yield json.loads(line.decode())
            except ValueError:
                may_tear = segment.faults.full_disk or segment.faults.kill_may_cost
                # A line feed alone closes a line that was torn in the segment before.
                if not may_tear and line != b"\n":
                    findings.violation("a line of the request log is torn", line)
        log.truncate(0)


class Viewer(View):
    """The running tracecar would answer from its memory too."""

    patience_s = 60


def kept_records(disk, segment):
    marks = sorted(attempt.began for attempt in segment.attempts.values())[::PAGE_REQUESTS]
    marks[0] -= 1  # tracecar's clock may be a little behind
    with Viewer(disk.inside / "data", binary=disk.binary) as viewer:
        for since, until in pairwise([*marks, time.time() + 1]):
            page = f"/api/requests?since={since:.6f}&until={until:.6f}&limit=10000"
            yield from (r for r in viewer.api(page)["requests"] if r["turn_id"] in segment.serials)
