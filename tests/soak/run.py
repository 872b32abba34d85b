"""Soaks `tracecar -- vllm serve` in mixed requests to a simulated engine, all on loopback, with a
data directory, a request log and a collector. It meets cancellations, engine kills, collector
outages, a full disk and SIGKILLs of its own, while questions are asked and reports are made. The
seed fixes the requests and the faults, but not how they interleave. Exits 1 unless:

- every response is what the engine sent, less what tracecar had it add;
- every question is answered, and no request reaches the engine twice;
- 502s and broken responses come only with a kill, or when the engine drops the request;
- every inference request has one record in the log and one in history, which agree with what its
  client did and saw (one that was reset before its head was read has none);
- every span comes once, with the right trace and parent, but for a batch whose answer was lost
  and the last second's at a kill;
- a record or a span is missing only close to a full disk, and is then counted, or from the last
  second before a kill: an outage loses none, and nor does a kill once all is on disk;
- memory and descriptors are flat after warm-up, and SIGTERM ends in status 0;
- every kind of event was met.
"""

import argparse
import asyncio
import gc
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from harness.sidecar import IS_SANITIZED

from .driver import Soak
from .findings import Findings
from .report import check_events, print_figures

FEWEST_REQUESTS = 30_000  # fewer would not overflow the export queue in an outage
SLOWEST_RATE = 100  # requests a second; bounds the time that a run can take


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--requests", type=int, default=3_000_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.requests < FEWEST_REQUESTS:
        parser.error(f"--requests must be at least {FEWEST_REQUESTS}")
    return arguments


async def run_in_time(soak):
    def on_error(loop, context):
        error = repr(context.get("exception", context["message"]))
        soak.findings.violation("the harness could not read what it was sent", error)

    asyncio.get_running_loop().set_exception_handler(on_error)
    await asyncio.wait_for(soak.run(), 600 + soak.requests / SLOWEST_RATE)


def main():
    arguments = parse_arguments()
    gc.set_threshold(50_000)  # a parsed batch of spans would otherwise set off many collections
    findings, began = Findings(), time.monotonic()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tracecar-soak-")))
        soak = Soak(arguments.requests, arguments.seed, folder, stack, findings)
        try:
            asyncio.run(run_in_time(soak))
        except Exception as error:
            traceback.print_exc()
            findings.violation("the run did not finish", f"request {soak.traffic.sent}: {error!r}")
        else:
            soak.check_totals(check_memory=not IS_SANITIZED)
            check_events(soak)
            print_figures(soak, time.monotonic() - began)

    findings.print_violations()
    if findings.violations:
        print("The end of tracecar's log:\n" + "".join(soak.sidecar.lines[-40:]), end="")
    print("FAILED" if findings.violations else "passed")
    return 1 if findings.violations else 0


if __name__ == "__main__":
    sys.exit(main())
