"""With --data-dir, requests and traces outlive the process."""

import json
import random
import resource
import secrets
import sqlite3
import threading
import time
from contextlib import closing, suppress

import pytest
from harness.engine_spans import export, span
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, USE, Parent, answer
from harness.sidecar import View, run, summary_of
from harness.wire import BrokenStream, wait_until

pytestmark = pytest.mark.parametrize("start", ["true"], indirect=True, ids=[""])

WRITTEN = "tracecar_history_written_requests_total"
LOST = "tracecar_history_lost_requests_total"
REMOVED = "tracecar_history_removed_requests_total"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def keeper(start, engine, data):
    """Starts sidecars on one directory, before an engine that answers at once."""
    engine.handler = lambda call: call.respond(answer())
    return lambda *flags, **options: start(
        "--data-dir", data, "--flush-timeout=10s", *flags, **options
    )


def say(sidecar, text="hi", parent=None, **more):
    parent = parent or Parent()
    body = ASK | {"messages": [{"role": "user", "content": text}]} | more
    client = sidecar.request("POST", CHAT, body, parent.headers)
    assert client.whole_response().status == 200
    client.close()
    return parent.trace_id


def say_many(sidecar, count):
    client = sidecar.connect()
    for _ in range(count):
        assert client.request("POST", CHAT, ASK).whole_response().status == 200


def size_of(data):
    return sum(path.stat().st_size for path in data.iterdir())


def noise(characters):
    """Text that compresses no further than its alphabet allows."""
    return secrets.token_hex(characters // 2)


def pieces_on_disk(data):
    """Samples of the stored bytes: content is compressed, so its own text would never be found."""
    with closing(sqlite3.connect(f"file:{data}/history.db?mode=ro", uri=True)) as database:
        (stored,) = database.execute("SELECT groups FROM blocks").fetchone()
    pieces = [stored[at : at + 24] for at in range(1500, len(stored) - 1500, 500)]
    assert len(found_in(data, pieces)) > 10
    return pieces


def found_in(data, pieces):
    everything = b"".join(path.read_bytes() for path in data.iterdir())
    return [piece for piece in pieces if piece in everything]


def play_a_mixture(sidecar, engine):
    rng = random.Random(1)
    replies = [
        (ASK, lambda call: call.respond(answer())),
        (ASK_STREAM, lambda call: call.stream(TOK, TOK, STOP, USE, DONE)),
        (ASK, lambda call: call.respond({"error": {"message": "no"}}, status=503)),
    ]
    parents = [Parent() for _ in range(40)]
    client = sidecar.connect()
    for number in range(330):
        ask, engine.handler = rng.choice(replies)
        system = {"role": "system", "content": f"At {number // 3}, " + "be brief. " * 300}
        ask = ask | {"model": rng.choice(["a", 'b "é"']), "messages": [system, *ASK["messages"]]}
        headers = {"X-Request-Id": f"r{number}", "X-Session-Id": f"s{number % 7}"}
        client.request("POST", CHAT, ask, headers | rng.choice(parents).headers).whole_response()


def test_the_same_answers_from_memory_a_directory_and_a_log(keeper, engine, data, tmp_path):
    log = tmp_path / "log"
    sidecar = keeper("--request-log", log)
    play_a_mixture(sidecar, engine)
    record = sidecar.record(request_id="r100")
    at = record["trace_timestamp_s"] - 1e-6
    filters = ["", f"since={at}", f"until={at}", f"ended_since={at}", "model=a&outcome=error"]
    filters += ["session_id=s3", "request_id=r7", "request_id=none", "status=503"]
    filters += [f"{key}={record[key]}" for key in ("trace_id", "span_id")]
    filters += ["cache_miss_reason=system_changed"]
    questions = [f"/api/{route}?{f}" for route in ("requests", "summary") for f in filters]
    questions += [f"/api/requests?{f}" for f in ("limit=999", "q=R10", "order=slowest&limit=9")]
    questions += [f"/api/cache/{record['span_id']}"]

    def answers(source):
        found = {question: source.api(question) for question in questions}
        for document in found.values():
            document.pop("amendments", None)
        about = source.api("/api/about")
        found["extent"] = about["requests"], about["first_s"], about["last_s"]
        found["trace"] = {each.raw["spanId"]: each.raw for each in source.trace(record["trace_id"])}
        return found

    from_memory = answers(sidecar)
    assert from_memory["extent"][0] == 330
    sidecar.wait_for_metric(WRITTEN, 330)
    with View(data) as beside_the_writer:
        assert answers(beside_the_writer) == from_memory
        beside_the_writer.stop()
    sidecar.stop()
    assert answers(keeper()) == from_memory
    with View(log) as view:
        assert answers(view) == from_memory
        view.stop()
    assert summary_of(data) == summary_of(log)


def test_each_request_is_there_once_as_it_moves_to_the_disk(keeper):
    sidecar = keeper("--max-recent-requests", 45)
    for sent in range(30, 211, 30):
        say_many(sidecar, 20)
        if sent % 60 == 30:
            sidecar.wait_for_metric(WRITTEN, sent - 10)
        say_many(sidecar, 10)
        assert len({record["span_id"] for record in sidecar.records(sent)}) == sent
        assert sidecar.api("/api/summary")["request_count"] == sent
        assert sidecar.api("/api/about")["requests"] == sent


def test_content_and_joined_spans_outlive_a_restart(keeper):
    flags = ["--capture-content", "--join-engine-spans"]
    sidecar = keeper(*flags)
    trace_id = say(sidecar, "It is 9:59. " + (rest := noise(6000)))
    say(sidecar, "It is 10:00. " + rest, Parent(trace_id=trace_id))
    unsampled = say(sidecar, parent=Parent(flags="00"))
    sidecar.wait_for_metric(WRITTEN, 3)
    record = sidecar.records(3)[1]
    times = {f"gen_ai.latency.time_in_{name}": 1e-5 for name in ("queue", "model_prefill")}
    export(sidecar, span(trace_id, record["span_id"], "llm_request", (0, 30), **times))
    wait_until(lambda: sidecar.record(span_id=record["span_id"])["queue_s"] == 1e-5)

    def answers(source):
        routes = [f"traces/{trace_id}/messages", f"cache/{record['span_id']}"]
        spans = {each.raw["spanId"]: each.raw for each in source.trace(trace_id)}
        return [source.api(f"/api/{route}") for route in routes], spans, source.records(3)

    before = answers(sidecar)
    assert "9:59" in json.dumps(before[0][1]["before"]) and "llm_request" in json.dumps(before[1])
    sidecar.stop()
    sidecar = keeper(*flags)
    assert answers(sidecar) == before
    assert sidecar.admin("GET", f"/api/traces/{unsampled}").status == 404
    say(sidecar, "And now?", Parent(trace_id=trace_id))
    assert before[1].keys() < {each.raw["spanId"] for each in sidecar.trace(trace_id)}


def test_a_trace_from_the_disk_keeps_to_its_limit(keeper):
    sidecar = keeper("--capture-content")
    trace_id = say(sidecar)
    say(sidecar, "more", Parent(trace_id=trace_id))
    spans = len(sidecar.trace(trace_id))
    sidecar.stop()
    sidecar = keeper("--capture-content", "--max-trace-spans", spans - 1)
    assert len(sidecar.trace(trace_id)) == spans / 2
    assert sidecar.api(f"/api/traces/{trace_id}/messages")["truncated"]


@pytest.mark.parametrize("after_a_kill", [False, True])
def test_a_deleted_trace_leaves_the_disk(keeper, data, after_a_kill):
    sidecar = keeper("--capture-content")
    deleted = say(sidecar, noise(30000))
    sidecar.wait_for_metric(WRITTEN, 1)
    pieces = pieces_on_disk(data)
    other = say(sidecar, "stays")
    sidecar.wait_for_metric(WRITTEN, 2)
    if after_a_kill:
        sidecar.kill()
        sidecar = keeper("--capture-content")
    say(sidecar, "not yet written", Parent(trace_id=deleted))
    assert sidecar.admin("DELETE", f"/api/traces/{deleted}").status == 204
    assert sidecar.admin("GET", f"/api/traces/{deleted}").status == 404
    say(sidecar, "anew", Parent(trace_id=deleted))
    wait_until(lambda: not found_in(data, pieces), "the content to go")

    sidecar.stop()
    sidecar = keeper("--capture-content")
    sidecar.records(4)
    for trace_id, text in (deleted, "anew"), (other, "stays"):
        messages = sidecar.api(f"/api/traces/{trace_id}/messages")["messages"]
        assert [message["content"] for message in messages] == [text, "a"]


def test_what_is_past_the_retention_leaves_the_disk(keeper, data):
    sidecar = keeper("--capture-content")
    say(sidecar, noise(30000))
    sidecar.stop()
    pieces = pieces_on_disk(data)
    sidecar = keeper("--retention", "1s")
    wait_until(lambda: not found_in(data, pieces), "the content to go")
    assert sidecar.api("/api/requests")["requests"] == []


def test_the_oldest_make_room(keeper, data):
    sidecar = keeper("--capture-content", "--max-data-size", "2MiB")
    traces = [say(sidecar, noise(30000)) for _ in range(160)]
    sidecar.wait_for_metric(WRITTEN, 160)
    assert 1 << 20 < size_of(data) <= 2 << 20
    assert sidecar.metric(REMOVED, reason="size") == 160 - summary_of(data)["request_count"]
    assert sidecar.log.count("has reached --max-data-size") == 1
    sidecar.stop()
    sidecar = keeper("--max-data-size", "1MiB")
    wait_until(lambda: 0 < sidecar.metric("tracecar_history_bytes") <= 1 << 20, "it to shrink")
    kept = [record["trace_id"] for record in sidecar.api("/api/requests")["requests"]]
    assert len(kept) > 20 and kept[::-1] == traces[-len(kept) :]


def test_a_request_too_large_for_the_limit_costs_no_other(keeper):
    sidecar = keeper("--capture-content", "--max-content-size=1MiB", "--max-data-size=1MiB")
    for text in "before", noise(1_000_000), "after":
        say(sidecar, text)
    sidecar.wait_for_metric(WRITTEN, 2)
    assert sidecar.metric(LOST) == 1
    sidecar.wait_for_log("too large for --max-data-size")


def test_kills_at_random_moments_cost_under_a_second(keeper, data):
    rng = random.Random(17)
    must_stay = set()

    def load(sidecar, round_number, ended):
        with suppress(OSError, BrokenStream), closing(sidecar.connect()) as client:
            for number in range(5000):
                headers = {"X-Request-Id": (name := f"{round_number}-{number}")}
                client.request("POST", CHAT, ASK, headers).whole_response()
                ended[name] = time.monotonic()
                time.sleep(0.002 * (round_number % 3) ** 3 + 0.001)

    for round_number in range(6):
        sidecar, ended = keeper("--capture-content"), {}
        thread = threading.Thread(target=load, args=(sidecar, round_number, ended))
        thread.start()
        time.sleep(rng.uniform(0, 0.3) + (1.3 if round_number % 3 else 0))
        killed_at = time.monotonic()
        sidecar.kill()
        thread.join()
        must_stay |= {name for name, at in ended.items() if at < killed_at - 1}
        assert not must_stay or summary_of(data)["request_count"] >= len(must_stay)

    names = [r["request_id"] for r in keeper().api("/api/requests?limit=100000")["requests"]]
    assert must_stay and must_stay <= set(names) and len(names) == len(set(names))
    with closing(sqlite3.connect(data / "history.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_reader_that_has_stopped_costs_no_history(keeper, data):
    sidecar = keeper("--capture-content", "--max-content-size=1MiB")
    say(sidecar)
    sidecar.wait_for_metric(WRITTEN, 1)
    with closing(sqlite3.connect(f"file:{data}/history.db?mode=ro", uri=True)) as database:
        database.execute("BEGIN").execute("SELECT count(*) FROM blocks")
        for number in range(50):
            say(sidecar, noise(10**6))
            if number % 10 == 9:
                sidecar.wait_for_metric(WRITTEN, 2 + number)
        assert (data / "history.db-wal").stat().st_size > 20 << 20
    assert sidecar.metric(LOST) == 0
    say(sidecar)
    wait_until(lambda: (data / "history.db-wal").stat().st_size < 1 << 20, "an emptied log")


def test_a_search_finds_any_part_of_an_id_or_an_error_on_the_disk(keeper, engine):
    sidecar = keeper("--max-recent-requests=1")
    engine.handler = lambda call: call.respond({"error": {"message": "no"}}, status=503)
    sidecar.request("POST", CHAT, ASK, {"X-Request-Id": 'Odd "One"'}).whole_response()
    wanted = sidecar.record()
    engine.handler = lambda call: call.respond(answer())
    assert sidecar.admin("DELETE", f"/api/traces/{say(sidecar)}").status == 204
    sidecar.stop()
    sidecar = keeper()
    for part in ('d "oN', wanted["trace_id"][5:20].upper(), wanted["span_id"][1:], "http 503"):
        assert sidecar.record(q=part) == wanted
    for ending in "error", "503":
        assert sidecar.api(f"/api/requests?q={ending}&order=slowest")["requests"] == [wanted]
    assert sidecar.api("/api/requests?q=odd+two")["requests"] == []


def test_a_stuck_disk_holds_up_neither_traffic_nor_answers(keeper, data):
    sidecar = keeper("--flush-timeout=100ms")
    deleted = say(sidecar)
    sidecar.wait_for_metric(WRITTEN, 1)
    with closing(sqlite3.connect(data / "history.db")) as holder:
        holder.execute("BEGIN IMMEDIATE")
        say_many(sidecar, 20)
        sidecar.admin("DELETE", f"/api/traces/{deleted}")
        assert sidecar.admin("GET", f"/api/traces/{deleted}").status == 404
        sidecar.records(21)
        assert sidecar.metric(WRITTEN) == sidecar.metric("tracecar_history_queued_deletions") == 1
        sidecar.stop()
    assert "history is stuck; leaving with 20 requests unwritten" in sidecar.log
    assert "1 deleted traces could not be removed" in sidecar.log


@pytest.mark.parametrize("when", ["first", "running", "restarted"])
def test_a_full_disk_costs_only_history_until_there_is_room(keeper, small_disk, when):
    def begin():
        return keeper(*small_disk.flags, binary=small_disk.binary)

    earlier = 0 if when == "first" else 5
    if earlier:
        say_many(sidecar := begin(), earlier)
        sidecar.wait_for_metric(WRITTEN, earlier)
    if when == "restarted":
        sidecar.stop()
    small_disk.fill()
    if when != "running":
        sidecar = begin()
    for lost in 10, 20, 30:
        say_many(sidecar, 10)
        sidecar.wait_for_metric(LOST, lost)
        sidecar.records(earlier + lost)
    assert sidecar.log.count("history is being lost") == 1 and "disk is full" in sidecar.log

    small_disk.ballast.unlink()
    say(sidecar)
    sidecar.wait_for_log("written again; 30 requests lost")
    sidecar.records(earlier + 31)
    sidecar.stop()
    begin().records(earlier + 1)


def test_history_does_not_fill_a_disk_smaller_than_its_limit(keeper, small_disk):
    sidecar = keeper(*small_disk.flags, "--capture-content", binary=small_disk.binary)
    for _ in range(250):
        say(sidecar, noise(30000))
    sidecar.wait_for_metric(WRITTEN, 250)
    assert sidecar.log.count("the oldest history goes sooner") == 1
    assert sidecar.metric(REMOVED, reason="disk") == sidecar.metric(REMOVED) > 0


def test_a_failing_disk_delays_a_deletion_but_does_not_undo_it(keeper, data):
    sidecar = keeper("--capture-content")
    deleted = say(sidecar, noise(30000))
    sidecar.wait_for_metric(WRITTEN, 1)
    pieces = pieces_on_disk(data)
    limits = resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, (1, -1))
    sidecar.admin("DELETE", f"/api/traces/{deleted}")
    sidecar.wait_for_log("history is being lost: .* (error|File too large)")
    assert sidecar.admin("GET", f"/api/traces/{deleted}").status == 404
    resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, limits)
    wait_until(lambda: not found_in(data, pieces), "the content to go")


def test_a_directory_that_is_taken_away_is_not_said_to_be_written(keeper, data, tmp_path):
    sidecar = keeper()
    away = data.rename(tmp_path / "away")
    sidecar.wait_for_log("history is being lost: .* moved or removed")
    say(sidecar)
    sidecar.wait_for_metric(LOST, 1)
    away.rename(data)
    say(sidecar)
    sidecar.wait_for_metric(WRITTEN, 1)
    assert summary_of(data)["request_count"] == 1


def test_a_directory_is_named_whole_and_counted_once(keeper, data):
    sidecar = keeper()
    say(sidecar)
    sidecar.stop()
    for name in "history.db", "history.db-wal", "format":
        result = run("summary", data / name)
        assert result.returncode == 1
        assert result.stderr.decode().endswith(f"give the directory, {data}\n")
    result = run("summary", "--json", data, f"{data}/.")
    assert json.loads(result.stdout)["request_count"] == 1 and b"read once" in result.stderr


def test_damage_that_shows_later_is_named_and_left_alone(keeper, data):
    sidecar = keeper()
    trace_id = say(sidecar)
    sidecar.stop()
    with closing(sqlite3.connect(data / "history.db")) as database, database:
        (rows,) = database.execute("SELECT rows FROM blocks").fetchone()
        database.execute("UPDATE blocks SET rows = ?", [rows[:20] + b"xy" + rows[22:]])
    result = run("summary", data)
    assert result.returncode == 1 and b"history.db: the file is damaged" in result.stderr

    sidecar = keeper()
    before = (data / "history.db").read_bytes()
    sidecar.admin("DELETE", f"/api/traces/{trace_id}")
    sidecar.wait_for_log("history is being lost: .* damaged")
    say(sidecar)
    for route in "requests", "summary":
        assert "damaged" in sidecar.api(f"/api/{route}")["warnings"][0]
    sidecar.record()
    sidecar.stop()
    assert (data / "history.db").read_bytes() == before
