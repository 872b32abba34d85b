"""Questions about more requests than are held in memory, and how they take turns."""

import os
import socket
from collections import Counter
from contextlib import ExitStack, suppress

import numpy
import pytest
from harness.marks import preloads
from harness.sidecar import View, preloading, run, summary_of
from harness.wire import BrokenStream, Client, wait_until

ROWS = 300_000
START_S = 1_790_000_000
LARGE = "/api/summary?by=session"


@pytest.fixture(scope="module")
def requests():
    """Most have a session of their own. The long model makes a question large by what it has read,
    before it needs its temporary file."""
    rng = numpy.random.default_rng(1)
    numbers = numpy.arange(ROWS)
    return {
        "trace_timestamp_s": START_S + numbers / 100,
        "latency_s": rng.lognormal(0, 1, ROWS),
        "tpot_s": rng.normal(0.02, 1e-6, ROWS),
        "cached_tokens": rng.integers(0, 3, ROWS) * 16,
        "session_id": numpy.where(rng.random(ROWS) < 0.1, rng.integers(0, 5000, ROWS), numbers),
    }


@pytest.fixture(scope="module")
def log(requests, tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "log"
    line = '{"model":"' + "m" * 200 + '",' + ",".join(f'"{key}":%r' for key in requests) + "}\n"
    line = line.replace('"session_id":%r', '"session_id":"%r"')
    with path.open("w") as file:
        columns = (column.tolist() for column in requests.values())
        file.writelines(line % row for row in zip(*columns, strict=True))
    yield path
    path.unlink()


def assert_equals_numpy(summary, requests, chosen):
    assert summary["request_count"] == len(requests["latency_s"][chosen])
    names = {"latency_s": "latency_stats_s", "tpot_s": "tpot_stats_s"}
    for key, name in (names | {"cached_tokens": "cached_tokens_stats"}).items():
        values = requests[key][chosen]
        expected = [values.mean(), *numpy.percentile(values, [50, 90, 99])]
        found = [summary[name][statistic] for statistic in ("mean", "p50", "p90", "p99")]
        assert found == pytest.approx(expected, rel=1e-13)


def test_groups_periods_and_percentiles_are_exact(log, requests, tmp_path):
    counts = Counter(map(str, requests["session_id"].tolist()))
    busiest = sorted(counts, key=lambda name: (-counts[name], name))[:100]
    with View(log, env={"TMPDIR": str(tmp_path)}) as view:
        summary, series = view.api(LARGE), view.api("/api/series?every=100s")["series"]
        view.stop()
    assert_equals_numpy(summary, requests, slice(None))
    assert summary["group_count"] == len(counts)
    assert [group["name"] for group in summary["groups"]] == busiest
    for group in summary["groups"]:
        assert_equals_numpy(group, requests, requests["session_id"] == int(group["name"]))
    assert len(series) == 30
    for number, period in enumerate(series):
        assert_equals_numpy(period, requests, slice(10_000 * number, 10_000 * (number + 1)))
    assert not list(tmp_path.iterdir())


def test_the_command_lists_every_group_in_order(log, requests):
    counts = Counter(map(str, requests["session_id"][:30_000].tolist()))
    lines = (
        run("summary", "--by", "session", "--until", START_S + 300, log)
        .stdout.decode()
        .splitlines()
    )
    listed = [(name, int(count)) for name, count, *_ in map(str.split, lines[1 : 1 + len(counts)])]
    assert listed == sorted(counts.items(), key=lambda group: (-group[1], group[0]))


@pytest.mark.parametrize("question", [["summary"], ["compare", "--split-at", START_S + 1000]])
def test_without_a_temporary_file_only_a_large_question_fails(log, tmp_path, question):
    env = {"TMPDIR": str(tmp_path / "missing")}
    result = run(*question, log, env=env)
    assert (result.returncode, result.stdout) == (1, b"")
    assert f"temporary file in {tmp_path}/missing: No such file" in result.stderr.decode()
    assert summary_of("--until", START_S + 1000, log, env=env)["request_count"] == 100_000


@pytest.fixture
def view(log, tmp_path):
    with View(log, env=preloading("gates") | {"GATES": str(tmp_path)}) as view:
        yield view


def hold_large_question(view, tmp_path, stack, others):
    """It is held until `stack` closes. Returns its client, and those of others that wait for it."""
    os.mkfifo(gate := tmp_path / "mkostemp")
    running = Client(view.admin_address).request("GET", LARGE)
    stack.enter_context(gate.open("w"))
    gate.unlink()
    waiting = [Client(view.admin_address).request("GET", LARGE) for _ in range(others)]
    # Questions are first tried in order, so those have been found large once this is answered.
    assert view.api("/api/about")["requests"] == ROWS
    return running, waiting


def assert_dropped(client):
    """libmicrohttpd may close the connection of a client that has left without sending anything."""
    with suppress(BrokenStream):
        response = client.whole_response()
        assert response.status == 503 and "dropped" in response.json()["message"]


@preloads
def test_small_questions_pass_the_large_ones_which_are_all_answered(view, tmp_path):
    with ExitStack() as stack:
        running, waiting = hold_large_question(view, tmp_path, stack, others=2)
        assert view.api(f"/api/summary?until={START_S + 100}")["request_count"] == 10_000
        assert len(view.api("/api/requests")["requests"]) == 100
    answers = [client.whole_response().json() for client in (running, *waiting)]
    assert answers == [answers[0]] * 3 and answers[0]["request_count"] == ROWS
    view.stop()


@preloads
def test_a_large_question_stops_when_its_client_leaves(view, tmp_path):
    with ExitStack() as stack:
        running, waiting = hold_large_question(view, tmp_path, stack, others=9)
        for client in (running, *waiting):
            client.sock.shutdown(socket.SHUT_WR)
        for client in waiting:
            assert_dropped(client)

    assert_dropped(running)
    view.stop()


@preloads
def test_an_exit_waits_for_no_question_to_be_answered(view, tmp_path):
    def thread_names():
        with suppress(FileNotFoundError, ProcessLookupError):
            return [(task / "comm").read_text() for task in (view.proc / "task").iterdir()]
        return ["admin\n"]

    with ExitStack() as stack:
        running, waiting = hold_large_question(view, tmp_path, stack, others=2)
        view.process.terminate()
        wait_until(lambda: "admin\n" not in thread_names(), "the admin port to stop")
    assert view.wait() == 0
    for client in (running, *waiting):
        assert_dropped(client)
