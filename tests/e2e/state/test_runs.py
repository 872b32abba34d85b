"""An engine's runs and samples are kept in history, and given by /api/runs and /api/series."""

import os
import re
import signal
import sqlite3
import stat
import time
from contextlib import closing

import pytest
from harness import state
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, answer
from harness.fakes import VLLM, started
from harness.sidecar import View

LOAD = ("running", "waiting", "kv_usage", "preemptions")
one_way = pytest.mark.parametrize("start", ["true"], indirect=True, ids=[""])


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def keeper(start, data):
    return lambda *flags, data=data: start("--data-dir", data, "--flush-timeout=10s", *flags)


def set_load(engine, *load):
    names = "num_requests_running num_requests_waiting kv_cache_usage_perc num_preemptions_total"
    metrics = state.vllm_answers()["/metrics"].decode()
    for name, value in zip(names.split(), load, strict=True):
        metrics = re.sub(rf"(?m)^(vllm:{name}{{.*}}) .*", rf"\1 {value}", metrics)
    engine.answers = state.vllm_answers() | {"/metrics": metrics.encode()}


@pytest.fixture
def work(engine, play):
    """Has vLLM show each of the loads in turn, during one request."""

    def work(sidecar, *loads):
        set_load(engine, *loads[0])
        play(sidecar, CHAT, ASK, state.as_vllm)
        client = sidecar.request("POST", CHAT, ASK_STREAM)
        call = engine.accept().start().send(TOK)
        for load in loads:
            set_load(engine, *load)
            sidecar.wait_for_engine(**dict(zip(LOAD, load, strict=True)))
        call.send(STOP, DONE).end()
        client.whole_response()

    return work


def busy_periods(source, query=""):
    series = source.api(f"/api/series?since=10m&until=now&every=100ms{query}")["series"]
    return [period for period in series if any(period[key] is not None for key in LOAD)]


def load_of(source, query=""):
    periods = busy_periods(source, query)
    values = [[period[key] or 0 for period in periods] for key in LOAD]
    return (*map(max, values[:3]), sum(values[3])) if periods else None


def runs(source, query=""):
    return source.api(f"/api/runs{query}")["runs"]


@one_way
def test_memory_has_the_run_and_its_load(sidecar, engine, work):
    began_s = time.time()
    assert load_of(sidecar) is None
    work(sidecar, (2, 5, 0.5, 10), (6, 1, 0.75, 13))
    assert load_of(sidecar) == (6, 5, 0.75, 3)
    assert all(period["start_s"] > began_s - 0.1 for period in busy_periods(sidecar))

    (run,), status = runs(sidecar), sidecar.engine_status()
    assert run.pop("start_s") == pytest.approx(began_s, abs=60)
    assert run == {
        "id": status["run_id"],
        "kind": "vLLM",
        "version": "0.35.0",
        "instance": sidecar.api("/api/about")["instance"],
        "address": engine.url,
        "limits": status["limits"],
        **dict.fromkeys(("end_s", "ending", "exit_status", "oom_kills")),
        **dict.fromkeys(("settings", "loaded_models")),
    }


@one_way
def test_runs_and_samples_outlive_the_process(keeper, work, data):
    first = keeper()
    work(first, (2, 5, 0.5, 0), (1, 1, 0.25, 4))
    first.stop()
    assert {stat.S_IMODE(path.stat().st_mode) for path in data.glob("engine.db*")} == {0o600}

    second = keeper()
    work(second, (3, 0, 0.125, 100), (4, 0, 0.125, 102))
    assert load_of(second) == (4, 5, 0.5, 6)
    latest, earlier = runs(second)
    assert (latest["id"], latest["ending"]) == (second.engine_status()["run_id"], None)
    assert earlier["ending"] == "unwatched" and earlier["end_s"] <= latest["start_s"]
    assert runs(second, "?limit=1") == runs(second, f"?since={latest['start_s']}") == [latest]
    with View(data) as view:
        assert (runs(view), load_of(view)) == ([latest, earlier], (4, 5, 0.5, 6))


@one_way
def test_replicas_are_viewed_together_or_apart(keeper, work, tmp_path):
    loads = {
        "east": [(4, 1, 0.75, 0), (4, 1, 0.75, 2)],
        "west": [(3, 2, 0.5, 0), (3, 2, 0.5, 5)],
    }
    for name in loads:
        sidecar = keeper("--instance-name", name, data=tmp_path / name)
        work(sidecar, *loads[name])
        sidecar.stop()
    with View(tmp_path / "east", tmp_path / "west") as view:
        assert [run["instance"] for run in runs(view)] == ["west", "east"]
        assert [run["instance"] for run in runs(view, "?instance=east")] == ["east"]
        (period,) = view.api("/api/series?every=366d")["series"][-1:]
        assert tuple(period[key] for key in LOAD) == (4, 2, 0.75, 7)
        assert load_of(view, "&instance=west") == (3, 2, 0.5, 5)
        assert load_of(view, f"&file={tmp_path / 'east'}") == (4, 1, 0.75, 2)
        assert load_of(view, "&instance=nobody") is None


def test_a_killed_engines_run_has_its_status_and_no_secret(wrap, backend, data):
    backend.answers = state.vllm_answers()
    command = f"{VLLM} --max-num-seqs 7 --api-key sesame"
    wrapper = wrap("--data-dir", data, command=command).wait_until_ready()
    os.kill(started(wrapper).pid, signal.SIGKILL)
    wrapper.wait()
    with View(data) as view:
        (run,) = runs(view)
    assert (run["kind"], run["ending"], run["exit_status"]) == ("vLLM", "exited", 137)
    assert {"--max-num-seqs": "7", "--api-key": None}.items() <= run["settings"].items()
    assert run["settings"]["--port"] == str(wrapper.asked_port)
    assert not any(b"sesame" in path.read_bytes() for path in data.iterdir())


@one_way
def test_a_run_has_the_models_that_were_loaded(sidecar, engine, play):
    engine.answers = state.ollama_answers(512)
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer(system_fingerprint="fp_ollama")))
    sidecar.record()
    (run,) = runs(sidecar)
    assert [(m["name"], m["context_tokens"]) for m in run["loaded_models"]] == [
        ("tiny:latest", 512)
    ]


@one_way
def test_the_oldest_samples_go_for_the_size_limit(keeper, work, data):
    first = keeper()
    work(first, (2, 0, 0.5, 0))
    first.stop()
    # Hours of older samples, packed into the ten minutes that the questions cover.
    with closing(sqlite3.connect(data / "engine.db")) as database, database:
        rows = [(-n, time.time_ns() - 10**7 * n, n) for n in range(1, 20_001)]
        database.executemany(
            "INSERT INTO samples (stamp, run, unix_ns, waiting) VALUES (?, 1, ?, ?)", rows
        )

    def size():
        return sum(path.stat().st_size for path in data.glob("engine.db*"))

    assert size() > 512 << 10
    second = keeper("--max-data-size=1MiB")
    second.wait_until(lambda: runs(second) and size() <= 128 << 10, "the file to shrink")
    running, waiting, *_ = load_of(second)
    assert running == 2 and 100 < waiting < 5000


@one_way
def test_a_damaged_file_costs_only_the_samples(keeper, work, data):
    data.mkdir()
    (data / "engine.db").write_bytes(damaged := bytes(range(256)) * 16)
    sidecar = keeper()
    work(sidecar, (2, 5, 0.5, 0))
    sidecar.wait_for_metric("tracecar_history_written_requests_total", 2)
    with View(data) as view:
        for source in (sidecar, view):
            listing, series = source.api("/api/runs"), source.api("/api/series")
            assert listing["runs"] == [] and load_of(source) is None
            assert sum(period["request_count"] for period in series["series"]) == 2
            assert listing["warnings"] == series["warnings"]
            assert f"{data}/engine.db: the file is damaged" in listing["warnings"][0]
    sidecar.stop()
    assert sidecar.log.count("engine.db: the file is damaged") == 1
    assert (data / "engine.db").read_bytes() == damaged
