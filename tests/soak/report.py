"""What a run met, and its figures."""

import resource

from harness.sidecar import IS_SANITIZED

from .collector import OUTAGES
from .deliveries import SINKS
from .driver import MIB

EVENTS = (
    *(f"cancelled {when}" for when in ("upload", "before_head", "mid_stream")),
    *(f"outage {kind}" for kind in OUTAGES),
    *("502", "dropped", "busy kills", "waiting kills", "idle kills", "large prompts"),
    *("diagnosed", "questions", "commands"),
    *("engine_spans_joined", "engine_spans_in_place"),
)


def check_events(soak):
    losses = [f"{sink} counted as lost" for sink in SINKS if soak.disk.can_fill]
    for event in (*EVENTS, *losses):
        if not soak.findings.seen[event]:
            soak.findings.violation("a kind of event was never met", event)


def print_figures(soak, seconds):
    seen, most = soak.findings.seen, soak.findings.most
    first, last = (size / MIB for size in soak.resident_ends())
    memory = f"at rest, {first:.1f} MiB after warm-up and {last:.1f} MiB at the end"
    memory += f"; peak {most['resident'] / MIB:.1f} MiB"
    own = resource.getrusage(resource.RUSAGE_SELF)

    def fate(sink, things):
        return (
            f"{seen[sink]:,} {things}; {seen[f'{sink} counted as lost']:,} counted as lost. "
            f"Missing: {seen[f'{sink} lost to a full disk']:,} at a full disk, "
            f"{seen[f'{sink} lost to a kill']:,} at a kill, "
            f"the oldest by {most[f'{sink} age at a kill']:.2f} s"
        )

    rows = {
        "requests": f"{soak.requests:,} to a simulated engine in {seconds:.0f} s, seed {soak.seed}",
        "completed": f"{seen['completed']:,} ({seen['compared bytes'] / MIB:,.0f} MiB compared), "
        f"{seen['large prompts']:,} with large prompts",
        "cancelled": f"{seen['cancelled upload']:,} in upload, "
        f"{seen['cancelled before_head']:,} while waiting, "
        f"{seen['cancelled mid_stream']:,} in mid-stream",
        "faults": f"{seen['engine kills']} engine kills ({seen['502']:,} 502s, "
        f"{seen['broken']:,} broken responses), {seen['dropped']:,} requests that it dropped, "
        f"{sum(seen[f'outage {kind}'] for kind in OUTAGES)} collector outages, "
        f"{seen['full disks']} full disks",
        "own kills": f"{seen['busy kills']} under load ({seen['cut by a kill']:,} requests cut), "
        f"{seen['waiting kills']} while requests waited, {seen['idle kills']} with all on disk; "
        f"{seen['handed on']:,} requests handed on by the next start; with the waits for a CPU, "
        f"a kill was let cost up to {most['allowed at a kill']:.2f} s",
        "questions": f"{seen['questions']:,} to the API, and {seen['commands']:,} commands",
        "records": f"{seen['outcome ok']:,} ok, "
        f"{seen['outcome error']:,} error, {seen['outcome cancelled']:,} cancelled "
        f"({seen['cancelled in the queue']:,} in the queue); "
        f"{seen['held up by the reader']:,} held up by the reader, "
        f"{seen['diagnosed']:,} with a changed system prompt",
        "no record": f"{seen['reset unread']:,}, reset by the client before their head was read",
        "log": fate("log", "lines"),
        "history": fate("history", "records"),
        "collector": fate("collector", "spans"),
        "spans": f"{seen['repeated spans']:,} sent again, up to {most['spooled spans']:,.0f} "
        f"spooled; of the engine's, {seen['engine_spans_joined']:,} joined and "
        f"{seen['engine_spans_in_place']:,} in place",
        "memory": "not checked: sanitizers hold on to freed memory" if IS_SANITIZED else memory,
        "descriptors": "at rest, {} after warm-up and {} at the end; peak {}".format(
            *soak.descriptors_at_rest, most["descriptors"]
        ),
        "harness": f"{(own.ru_utime + own.ru_stime) / soak.requests * 1e6:.0f} µs of CPU for each "
        f"request, without the simulated engine; peak {own.ru_maxrss / 1024:.0f} MiB",
    }
    for name, figures in rows.items():
        print(f"{name:12} {figures}")
