"""The course of a run: segment after segment of load, faults, rest and audit."""

import asyncio
import itertools
import random
import re
import signal
import time
from statistics import median

from harness.disk import Disk

from .audit import Audit, describe
from .collector import OUTAGES, Collector
from .deliveries import check_deliveries
from .engine_spans import EngineSpans
from .ledger import Ledger
from .lineage import Lineage
from .programs import EXPORT_QUEUE_BYTES, EngineProcess, SidecarProcess
from .questions import Questions
from .readback import kept_records, logged_records
from .segment import JOIN_WAIT_S, LOSS_AT_KILL_S, REACH_S, WITHOUT_KILLS, Period, Segment, schedule
from .traffic import Traffic

PATIENCE_S = 60
MIB = 1 << 20
# Half of it holds the spans of a whole segment.
DATA_BYTES_PER_REQUEST = 8192
# The allocator's own drift, mostly after large prompts. Over a million requests, a leak of 17
# bytes in each exceeds it.
ALLOWED_GROWTH_BYTES = 16 * MIB
# Longer than an unused engine connection can last, which is twice --upstream-idle-timeout.
SETTLING_S = 1.5
A_FEW = 100  # requests: enough to keep every client busy
OVERFLOWING = 2300  # requests: their spans are more than the export queue holds
GAUGES = (
    *("connections", "requests_in_flight", "requests_queued", "buffered_body_bytes"),
    *("engine_spans_held", "join_waiting_requests", "state_waiting_requests"),
    *("request_log_queued_lines", "history_queued_requests"),
)


class Soak:
    def __init__(self, requests, seed, folder, stack, findings):
        self.requests = requests
        self.seed = seed
        self.findings = findings
        self.schedule = schedule(requests)
        self.draws = random.Random(seed)
        self.outages = itertools.cycle(OUTAGES)
        data_bytes = DATA_BYTES_PER_REQUEST * len(self.schedule[0][0])
        self.disk = Disk(stack, folder, 2 * data_bytes)
        ledger_file = stack.enter_context((folder / "ledger").open("w+b"))
        self.ledger = Ledger(ledger_file, requests)
        self.engine = EngineProcess(folder, seed, requests, ledger_file.name)
        self.lineage = Lineage(self.ledger, findings)
        self.collector = Collector(self.lineage)
        self.sidecar = SidecarProcess(self.engine, self.collector.port, self.disk, data_bytes)
        stack.callback(self.sidecar.kill)
        self.audit = Audit(self.ledger, self.engine, self.sidecar, findings)
        self.engine_spans = EngineSpans(self.sidecar, findings)
        self.traffic = Traffic(seed, self.engine, self.sidecar, self.on_ended)
        self.questions = Questions(self.sidecar, self.disk, findings)
        self.segment = None
        self.kills_left = sum(bool(faults.kill) for _, faults in self.schedule)
        self.resident_at_rest = []  # after each segment, from the end of the warm-up
        self.descriptors_at_rest = []

    async def run(self):
        parts = self.traffic.run(), self.engine_spans.run(), self.questions.run(), self.play()
        tasks = [asyncio.create_task(part) for part in parts]
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()

    def on_ended(self, attempt):
        self.audit.check_response(attempt)
        if attempt.plan.engine_span and attempt.ending == "completed" and attempt.status == 200:
            self.engine_spans.waiting.append(attempt)

    async def play(self):
        await self.collector.listen()
        await self.start_sidecar()
        last_kill = max(i for i, (_, faults) in enumerate(self.schedule) if faults.kill)
        warm = last_kill + len(WITHOUT_KILLS)
        for number, (serials, faults) in enumerate(self.schedule):
            faults = faults._replace(full_disk=faults.full_disk and self.disk.can_fill)
            self.segment = self.traffic.segment = self.lineage.segment = Segment(serials, faults)
            await self.play_segment()
            async with self.questions.turn:
                self.audit_segment()
                if number == warm:
                    await self.note_descriptors()
                if number >= warm:
                    self.resident_at_rest.append(self.sidecar.life.resident_bytes())
        await self.questions.turn.acquire()
        await self.note_descriptors()
        self.sidecar.life.signal(signal.SIGTERM)
        if status := await asyncio.to_thread(self.sidecar.life.wait):
            self.findings.violation("SIGTERM did not end in status 0", status)

    async def play_segment(self):
        serials, faults, draw = self.segment.serials, self.segment.faults, self.draws.uniform
        steps = [(draw(0, 0.9), self.kill_engine)]
        start, length = draw(0.1, 0.2), 0.75
        if faults.full_disk:
            # Brief, since what it costs cannot be audited.
            length = (OVERFLOWING if faults.outage else 4 * A_FEW) / len(serials)
            steps += [(start, self.fill_disk), (start + 1.02 * length, self.free_disk)]
        if faults.outage:
            steps += [(0.02, self.begin_outage), (start + length, self.end_outage)]
        if faults.kill:
            steps += [(start + draw(0.5, 0.9) * length, self.kill_sidecar)]
        for share, step in sorted(steps, key=lambda step: step[0]):
            await self.load(serials.start + int(share * len(serials)))
            await step()
        await self.load(serials.stop)
        await self.rest(lambda metrics: not metrics["spans_queued"])

    def audit_segment(self):
        segment = self.segment
        self.audit.check_segment(
            segment,
            logged_records(self.disk, segment, self.findings),
            kept_records(self.disk, segment),
        )
        check_deliveries(segment, self.ledger, self.findings)
        self.collector.in_doubt.clear()
        for name in ("engine_spans_joined", "engine_spans_in_place"):
            self.findings.seen[name] += int(segment.counted[name])

    async def load(self, until):
        """The export queue is kept tiny, so that a spool thread that is short of CPU for a moment
        could overflow it. The load therefore waits for the spool, unless the disk is full."""

        def has_room(metrics):
            return self.disk.is_full or metrics["export_queue_bytes"] <= EXPORT_QUEUE_BYTES / 2

        while self.traffic.sent < until:
            await self.poll(has_room, "the spool to make room in the export queue")
            limit = min(until, self.traffic.sent + 4 * A_FEW)
            sending = asyncio.create_task(self.traffic.send_up_to(limit))
            while not (await asyncio.wait([sending], timeout=1))[0]:
                await self.look()

    async def poll(self, condition, what):
        deadline = time.monotonic() + PATIENCE_S
        while not condition(metrics := await self.look()):
            if time.monotonic() > deadline:
                gauges = {name: metrics[name] for name in (*GAUGES, "spans_queued")}
                raise TimeoutError(f"gave up waiting for {what}: {gauges}")
            await asyncio.sleep(0.02)

    async def look(self):
        """Takes a reading, and notices a request that never ends."""
        oldest = next(iter(self.traffic.under_way.values()), None)
        if oldest and time.time() - oldest.began > PATIENCE_S:
            raise TimeoutError(f"no end to {describe(oldest)}")
        metrics, rises = await self.sidecar.scrape()
        self.segment.counted += rises
        made = metrics["spans_made_total"]
        parts = [metrics[f"spans_{name}"] for name in ("exported_total", "dropped_total", "queued")]
        if made != sum(parts):
            self.findings.violation("spans made != exported + dropped + queued", (made, parts))
        self.findings.note_most("spooled spans", metrics["spool_spans"])
        self.findings.note_most("resident", self.sidecar.life.resident_bytes())
        self.findings.note_most("descriptors", self.sidecar.life.descriptors())
        return metrics

    async def rest(self, are_spans_safe):
        def is_idle(metrics):
            return not any(metrics[name] for name in GAUGES) and are_spans_safe(metrics)

        traffic = self.traffic
        await self.poll(lambda _: not (traffic.under_way or self.engine_spans.waiting), "the ends")
        traffic.close_connections()
        # A connection that a worker has yet to accept is in no gauge.
        await self.poll(lambda _: self.sidecar.are_workers_asleep(), "the workers to sleep")
        await self.poll(is_idle, "the gauges to reach 0")
        journal = list(self.disk.outside.glob("data/journal.*"))
        await self.poll(lambda _: not any(f.stat().st_size for f in journal), "an empty journal")

    async def kill_engine(self):
        start = time.time()
        self.engine.kill()
        self.findings.seen["engine kills"] += 1
        await self.load(self.traffic.sent + A_FEW)
        await self.engine.restart()
        self.segment.engine_down = Period(start, time.time())

    async def begin_outage(self):
        outage = next(self.outages)
        self.collector.begin_outage(outage)
        self.findings.seen[f"outage {outage}"] += 1

    async def end_outage(self):
        if not self.disk.is_full:
            await self.poll(lambda metrics: metrics["spool_spans"], "spans to reach the spool")
        await self.collector.end_outage()

    async def fill_disk(self):
        self.segment.disk_full = Period(start=time.time())
        await asyncio.to_thread(self.disk.fill)
        self.findings.seen["full disks"] += 1

    async def free_disk(self):
        # Or history's next write might find room again, and never meet the fault.
        await self.poll(lambda metrics: not metrics["history_queued_requests"], "history to try")
        self.disk.free()
        self.segment.disk_full = self.segment.disk_full._replace(end=time.time())

    async def kill_sidecar(self):
        segment = self.segment
        if segment.faults.kill == "idle":
            await self.rest(lambda metrics: metrics["spool_spans"] == metrics["spans_queued"])
        else:
            await self.look()
            await self.traffic.send_up_to(self.traffic.sent + A_FEW)
            if segment.faults.kill == "waiting":
                await asyncio.sleep((LOSS_AT_KILL_S + JOIN_WAIT_S) / 2)
                await self.look()
            waited_s = self.sidecar.cpu_wait_since(time.time() - REACH_S)
            if not self.disk.can_fill:
                waited_s += REACH_S  # it is a real disk then, whose delays are not known
            self.findings.note_most("allowed at a kill", LOSS_AT_KILL_S + waited_s)
            segment.killed_at, segment.kill_costs_s = time.time(), LOSS_AT_KILL_S + waited_s
        self.sidecar.life.check_running()
        self.sidecar.kill()
        self.findings.seen[f"{self.segment.faults.kill} kills"] += 1
        self.kills_left -= 1
        await asyncio.sleep(0.05)  # for the collector to read what it was last sent
        if segment.faults.kill_may_cost:
            self.collector.doubt_since(segment.killed_at - segment.kill_costs_s)
        await self.start_sidecar()
        handed_on = re.search(r"handing on (\d+) request", self.sidecar.life.log)
        self.findings.seen["handed on"] += int(handed_on[1]) if handed_on else 0

    async def start_sidecar(self):
        """Every other process has slots. The last, long-lived one has them if the seed is even."""
        await self.sidecar.start(has_slots=(self.kills_left + self.seed) % 2 == 0)

    async def note_descriptors(self):
        """The first count is the bound, so the second is given time to come down to it."""
        self.collector.drop_connections()
        deadline = time.monotonic() + PATIENCE_S
        while True:
            await asyncio.sleep(SETTLING_S)
            count = self.sidecar.life.descriptors()
            if count <= min(self.descriptors_at_rest, default=count) or time.monotonic() > deadline:
                return self.descriptors_at_rest.append(count)

    def resident_ends(self):
        """The median in the first and in the last fifth of the segments after warm-up."""
        fifth = len(self.resident_at_rest) // 5 or 1
        return median(self.resident_at_rest[:fifth]), median(self.resident_at_rest[-fifth:])

    def check_totals(self, check_memory):
        violation = self.findings.violation
        if max(self.ledger.arrivals) > 1:
            twice = [serial for serial, count in enumerate(self.ledger.arrivals) if count > 1]
            violation("a request reached the engine twice", twice)
        before, after = self.descriptors_at_rest
        if after > before:
            violation("descriptors grew after warm-up", (before, after))
        before, after = self.resident_ends()
        if check_memory and after - before > ALLOWED_GROWTH_BYTES:
            violation("resident memory grew after warm-up", (before, after))
