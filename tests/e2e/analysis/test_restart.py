"""`compare` splits at the engine's last restart, and says which settings differ."""

import json
import time

import pytest
from harness import state
from harness.events import ASK, CHAT, answer
from harness.fakes import VLLM
from harness.sidecar import run, unwrapped


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def engine_run(wrap, backend, data):
    def engine_run(flags, requests, data=data):
        wrapper = wrap("--data-dir", data, "--flush-timeout=10s", command=f"{VLLM} {flags}")
        wrapper.wait_until_ready()
        for _ in range(requests):
            client = wrapper.request("POST", CHAT, ASK)
            backend.accept().respond(answer())
            client.whole_response()
        wrapper.stop()

    return engine_run


def compare(*arguments):
    return run("compare", *arguments, text=True)


def json_of(*arguments):
    result = compare("--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def counts(found):
    return found["before"]["request_count"], found["after"]["request_count"]


def test_the_last_two_runs_with_requests_are_compared(engine_run, data):
    engine_run("--max-num-seqs 1", 1)
    assert "has one" in compare("--split-at", "restart", data).stderr
    engine_run("--max-num-seqs 2 --enforce-eager --api-key sesame", 2)
    second_ended_s = time.time()
    engine_run("--max-num-seqs 99", 0)
    engine_run("--max-num-seqs=4 --dtype half --api-key barley", 3)

    found = json_of("--split-at", "restart", data)
    assert counts(found) == (2, 3)
    assert {
        "--max-num-seqs": ["2", "4"],
        "--enforce-eager": [True, False],
        "--dtype": [False, "half"],
    }.items() <= found["engine"]["changes"].items()
    assert "--host" not in found["engine"]["changes"]
    assert found["engine"]["hidden"] == ["--api-key"]
    assert (
        found["engine"]["before"]["start_s"] < second_ended_s < found["engine"]["after"]["start_s"]
    )
    result = compare("--split-at", "restart", data)
    assert "  --max-num-seqs: 2, then 4\n  --enforce-eager: on, then not set\n" in result.stdout
    assert "not recorded: --api-key." in result.stdout and result.stderr == ""
    assert counts(json_of("--split-at", "restart", "--until", second_ended_s, data)) == (1, 2)

    engine_run("", 0)
    result = compare("--json", "--split-at", "restart", data)
    assert json.loads(result.stdout) == found and "has no requests" in result.stderr


def test_spellings_of_one_setting_are_compared_with_each_other(engine_run, data):
    engine_run("-tp 1 -pp 2 --max_num_seqs 2", 2)
    engine_run("-tp 1 --pipeline-parallel-size 2 --max-num-seqs 2 --tensor-parallel-size 4", 2)
    changes = json_of("--split-at", "restart", data)["engine"]["changes"]
    assert {name: changes[name] for name in changes.keys() - {"--port", "slots"}} == {
        "--tensor-parallel-size": ["1", "4"]
    }


def test_settings_are_compared_wherever_each_side_is_one_run(engine_run, data, tmp_path):
    engine_run("--max-num-seqs 1", 2)
    split_s = time.time()
    engine_run("--max-num-seqs 2", 2)
    assert json_of("--split-at", split_s, data)["engine"]["changes"]["--max-num-seqs"] == ["1", "2"]

    engine_run("--max-num-seqs 3", 2, other := tmp_path / "second")
    assert json_of(data, other)["engine"] is None
    found = json_of("--since", split_s, data, other)
    assert found["engine"]["changes"]["--max-num-seqs"] == ["2", "3"]


@pytest.mark.parametrize("start", ["true"], indirect=True, ids=[""])
def test_an_engine_that_tracecar_did_not_start_has_no_settings(start, engine, play, data):
    engine.answers = state.vllm_answers()
    for _ in range(2):
        sidecar = start("--data-dir", data, "--flush-timeout=10s")
        play(sidecar, CHAT, ASK, state.as_vllm)
        sidecar.wait_for_engine(version="0.35.0")
        sidecar.stop()
    text = unwrapped(compare("--split-at", "restart", data).stdout)
    assert "Nothing that is recorded differs." in text
    assert "known only if tracecar starts it" in text and "may not have restarted" in text


def test_a_request_log_has_no_runs(tmp_path):
    (log := tmp_path / "log").write_text('{"latency_s": 1}\n')
    result = compare("--split-at", "restart", log)
    assert result.returncode == 2 and "needs one data directory" in result.stderr
