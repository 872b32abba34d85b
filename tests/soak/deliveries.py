"""Checks that a segment's records and spans were delivered, or lost only as the docs allow."""

from collections import Counter

from .audit import describe

MOST_SPANS = 6  # of one request
# The counters of what tracecar delivered to each, and of what it lost.
SINKS = {
    "log": ("request_log_written_lines_total", "request_log_lost_lines_total"),
    "history": ("history_written_requests_total", "history_lost_requests_total"),
    "collector": ("spans_exported_total", "spans_dropped_total"),
}


def may_be_unread(attempt, ledger):
    """A reset can overtake the sidecar's first read. Such a request has no record, and must have
    left no other trace."""
    plan = attempt.plan
    return (
        plan.resets
        and plan.cancel in ("upload", "before_head")
        and attempt.ending == "cancelled"
        and attempt.status is None
        and not (ledger.arrivals[plan.serial] or attempt.copies)
    )


def absences(attempt):
    """Each sink that lacks something of this request, the least and most that it lacks, and since
    when it was owed."""
    plan, copies = attempt.plan, attempt.copies
    if plan.inference:
        yield from (
            (sink, 1, 1, attempt.ended) for sink in ("log", "history") if sink not in copies
        )
    if plan.sampled and not attempt.ids_in_span:
        yield "collector", *((2, MOST_SPANS) if plan.inference else (1, 1)), attempt.ended
    if attempt.engine_span_taken and "engine span" not in copies:
        yield "collector", 1, 1, attempt.engine_span_taken


def check_deliveries(segment, ledger, findings):
    least, most = Counter(), Counter()
    for attempt in segment.attempts.values():
        is_unread = may_be_unread(attempt, ledger)
        findings.seen["reset unread"] += is_unread and not segment.disk_full.touches(attempt)
        for sink, at_least, at_most, since in absences(attempt):
            most[sink] += at_most
            if not is_unread:
                least[sink] += at_least
                check_loss_is_explained(segment, attempt, sink, since, findings)

    for sink, names in SINKS.items():
        delivered, lost = (int(segment.counted[name]) for name in names)
        found = segment.found[sink]
        findings.seen[sink] += found
        findings.seen[f"{sink} counted as lost"] += lost
        told = f"{sink}, {segment.faults}, {segment.serials}: "
        told += f"{delivered} counted as delivered, {found} "
        told += f"found; {lost} counted as lost, {least[sink]} to {most[sink]} missing"
        # A kill takes the latest counts with it. A line that lacks only its end counts as lost.
        is_killed = segment.faults.kill_may_cost
        is_exact = not is_killed and not (sink == "log" and segment.faults.full_disk)
        repeats = segment.found["repeated spans"] if is_killed and sink == "collector" else 0
        if found + repeats < delivered or (is_exact and found != delivered):
            findings.violation("what is counted as delivered is not what was found", told)
        if (lost < least[sink] and not is_killed) or (is_exact and lost > most[sink]):
            findings.violation("what is counted as lost is not what is missing", told)
        if lost and not segment.faults.full_disk:
            findings.violation("something was dropped with room on the disk", told)
    if segment.counted["history_lost_spans_total"] and not segment.faults.full_disk:
        findings.violation("history lost spans with room on the disk", segment.serials)


def check_loss_is_explained(segment, attempt, sink, since, findings):
    if segment.disk_full.touches(attempt):
        findings.seen[f"{sink} lost to a full disk"] += 1
    elif attempt.began <= segment.killed_at <= since + segment.kill_costs_s:
        findings.seen[f"{sink} lost to a kill"] += 1
        findings.note_most(f"{sink} age at a kill", segment.killed_at - since)
    else:
        timing = f"{segment.killed_at - since:.2f} s before any kill"
        rule = f"something is missing from the {sink}, with no kill or full disk to explain it"
        findings.violation(rule, f"{segment.faults}, {timing}: {describe(attempt)}")
