"""The name of every reported figure, and of the table it goes in."""

from results import Figure

CPU = "CPU time of the proxy, all threads"
LATENCY = "Latency, one request at a time"
HOLD_UP = "Longest hold-up of other streams"
MEMORY = "Resident memory"
HARNESS = "Checks on the harness"
WORKERS = "Workers"
LLAMA = "A real llama-server"
START = "Starting a real vLLM"
SUMMARY = "Questions about a log of 1,000,000 rows"
EXPLAIN = "tracecar explain --json"
DIAGNOSIS = "The cache diagnosis"
KEEPING = "Keeping history"
HISTORY = "Asking a data directory"
QUESTIONS = "Questions about all of a data directory"
SPOOL = "The spool, at 2,000 small requests a second"

TABLES = [CPU, LATENCY, HOLD_UP, MEMORY, DIAGNOSIS, WORKERS, LLAMA, START, SUMMARY, EXPLAIN]
TABLES += [KEEPING, HISTORY, QUESTIONS, SPOOL, HARNESS]

EVENT_CPU = {n: Figure(CPU, f"streamed event, {n:,} streams (µs)") for n in (100, 1000, 9000)}
SMALL_CPU = Figure(CPU, "small request, 64 connections (µs)")
BESIDE_CPU = Figure(CPU, "small request beside 9,000 open streams (µs)")
SIZES = {"100kb": "100 KB", "1mb": "1 MB", "10mb": "10 MB"}
LARGE_CPU = {name: Figure(CPU, f"{size} request (µs)") for name, size in SIZES.items()}
AGENT_CPU = Figure(CPU, "an agent's turn of 20–400 KB, streamed (µs)")

HUGE = {
    "90mb": "90 MB of messages",
    "90mb-text": "a message of 90 MB",
    "token-ids": "a million token ids",
}
HELD_UP = {name: Figure(HOLD_UP, f"hold-up by {what} (ms)") for name, what in HUGE.items()}
LEFT_ALONE = {name: Figure(HOLD_UP, f"as long without {what} (ms)") for name, what in HUGE.items()}

LATENCY_P50 = Figure(LATENCY, "latency, p50 (µs)")
ADDED_P50 = Figure(LATENCY, "added latency, p50 (µs)")
ADDED_P99 = Figure(LATENCY, "added latency, p99 (µs)")
ADDED_TTFT = Figure(LATENCY, "added TTFT, p50 (µs)")
ADDED_LONG_TTFT = Figure(LATENCY, "added TTFT of a 400 KB prompt, p50 (µs)")

IDLE_MEMORY = Figure(MEMORY, "idle (MB)")
FRESH_STREAM_MEMORY = Figure(MEMORY, "open stream, fresh connection (KB)")
REUSED_STREAM_MEMORY = Figure(MEMORY, "open stream, connection used before (KB)")
BURST_MEMORY = Figure(MEMORY, "15 s after bursts of large prompts (MB)")
BURST_GROWTH = Figure(MEMORY, "growth over idle, 15 s after the bursts (MB)")

DIAGNOSIS_CPU = Figure(DIAGNOSIS, "100 KB request (µs)")
LOOKUP_CPU = Figure(DIAGNOSIS, "fingerprint and look-up of a 10 KB turn (µs)")
UNSEEN_CPU = Figure(DIAGNOSIS, "fingerprint of 100 KB never seen before (µs)")

WORKERS_RATE = Figure(WORKERS, "small requests a second, 64 connections")
WORKERS_CPU = Figure(WORKERS, "CPU for each (µs)")
EXPLAIN_TIME = Figure(EXPLAIN, "time (s)")
EXPLAIN_MEMORY = Figure(EXPLAIN, "peak RSS (MB)")
TOKEN_RATE = Figure(LLAMA, "tokens a second, one stream")
UNTIL_RUN = Figure(START, "until tracecar runs it (s)")
UNTIL_READY = Figure(START, "until it is ready (s)")
SUMMARY_TIME = Figure(SUMMARY, "time (s)")
SUMMARY_MEMORY = Figure(SUMMARY, "peak RSS (MB)")

PACED_CPU = Figure(KEEPING, "small request, 2,000 a second (µs)")
FLAT_OUT_CPU = Figure(KEEPING, "small request, 64 connections (µs)")
HISTORY_LOST = Figure(KEEPING, "requests lost so far")
TRICKLE_BYTES = Figure(KEEPING, "on disk for each request, at 12 a second (B)")
DISK_BYTES = Figure(HISTORY, "on disk for each request (B)")
START_UP = Figure(HISTORY, "start-up, to the first answer (s)")
LATEST_PAGE = Figure(HISTORY, "the latest page (ms)")
BY_ID = Figure(HISTORY, "a request by its id (ms)")
BY_TRACE = Figure(HISTORY, "a trace by its id (ms)")
HOUR_SUMMARY = Figure(HISTORY, "a summary of one hour in 24 (s)")
HISTORY_MEMORY = Figure(HISTORY, "peak RSS by then (MB)")
WHOLE_SUMMARY = Figure(HISTORY, "a summary of all (s)")

GROUPINGS = ("model", "session", "route", "caller", "instance", "file", "outcome", "concurrency")
SUMMARIES_OF_ALL = {
    Figure(QUESTIONS, "a summary (s)"): "/api/summary",
    **{Figure(QUESTIONS, f"by periods of {e} (s)"): f"/api/series?every={e}" for e in ("1h", "1m")},
    **{Figure(QUESTIONS, f"by {by} (s)"): f"/api/summary?by={by}" for by in GROUPINGS},
}
REPORT = Figure(QUESTIONS, "a report (s)")
FIRST_SCREEN = Figure(QUESTIONS, "the questions of the viewer's first screen (s)")
FRUITLESS_SEARCH = Figure(QUESTIONS, "a search that finds nothing (s)")
QUESTION_MEMORY = Figure(QUESTIONS, "peak memory over idle (MiB)")
MEMORY_AFTER = Figure(QUESTIONS, "memory over idle, 15 s later (MiB)")
USUAL_P99 = Figure(QUESTIONS, "added latency with no question, p99 (µs)")
P99_MEANWHILE = Figure(QUESTIONS, "added latency during summaries by session, p99 (µs)")

SPOOL_IDLE_CPU = Figure(SPOOL, "its CPU for each, with a healthy collector (µs)")
SPOOL_CPU = Figure(SPOOL, "its CPU for each, in an outage (µs)")
SPOOL_BYTES = Figure(SPOOL, "on disk for each (B)")
SPOOL_DRAIN = Figure(SPOOL, "requests exported a second after a kill")


def harness(cost: Figure, check: str) -> Figure:
    return Figure(HARNESS, f"{cost.label.removesuffix(' (µs)')}: {check}")
