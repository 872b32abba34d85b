"""What tracecar knows of real llama.cpp and Ollama, under `--` and with --upstream."""

import contextlib
import json
import os
import re
import signal
import time
import urllib.request

import pytest
from harness.sidecar import View
from harness.wire import wait_until
from interop.programs import LOOPBACK, MODEL, WORDS_MODEL_FILE, create_ollama_model, get
from interop.watched import Watched, both_modes, children, frozen

CHAT = "/v1/chat/completions"
ENDLESS = 10**6
LONGER_THAN_TRAINED = "--override-kv", "llama.context_length=int:65536"


@pytest.fixture
def watched(tmp_path, mode):
    with Watched(tmp_path, mode) as started:
        yield started


def chat(tokens=2, prompt="hello", stream=False):
    messages = [{"role": "user", "content": prompt}]
    return {"model": MODEL, "messages": messages, "max_tokens": tokens, "stream": stream}


def start_ollama(watched, **variables):
    watched.start_ollama(**variables)
    create_ollama_model(watched.env, MODEL, WORDS_MODEL_FILE)


def last_record(watched, count):
    """Of the generations alone."""
    return watched.sidecar.records(count, model=MODEL)[-1]


def runs(watched):
    """Oldest first."""
    return sorted(watched.sidecar.api("/api/runs")["runs"], key=lambda run: run["start_s"])


def running_in_metrics(watched, key=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with LOOPBACK.open(urllib.request.Request(f"{watched.url}/metrics", headers=headers)) as reply:
        return int(re.search(rb"^llamacpp:requests_processing (\d+)", reply.read(), re.M)[1])


def check_freeze(watched, pid):
    """Only its processes can show that an engine is hung."""
    state = "hung" if watched.mode == "wrapped" else "silent"
    count = len(watched.sidecar.api(f"/api/requests?model={MODEL}")["requests"])
    with frozen(pid):
        start_s = time.time()
        client = watched.send(CHAT, chat(stream=True))
        status = watched.sidecar.wait_for_engine(60, state=state)
        assert watched.sidecar.metric("tracecar_engine_state", state=state) == 1
        assert status["since_s"] >= start_s - 1
        assert state == "silent" or time.time() - start_s < 10
    assert client.whole_response().status == 200
    watched.sidecar.wait_for_engine(state="serving")
    assert last_record(watched, count + 1)["detail"]["engine_state"][f"{state}_s"] > 1


def warm_up(watched, count):
    """With 16 requests, the first one's load no longer counts as a usual wait."""
    for _ in range(count):
        watched.ask(CHAT, chat(stream=True))
    last_record(watched, count)


def check_kill(watched):
    os.kill(watched.pid, signal.SIGKILL)
    if watched.mode == "wrapped":
        assert watched.sidecar.wait() in (128 + signal.SIGKILL, -signal.SIGKILL)
        with View(watched.folder / "data") as view:
            (run,) = view.api("/api/runs")["runs"]
        assert (run["ending"], run["exit_status"]) == ("exited", 128 + signal.SIGKILL)
        return
    watched.terminal.wait()
    assert watched.send(CHAT, chat()).whole_response().status == 502
    watched.sidecar.wait_for_engine(state="down")
    wait_until(lambda: [run["ending"] for run in runs(watched)] == ["unreachable"])


@both_modes
def test_llama_cpp_limits_and_samples(watched):
    watched.start_llama("-c", 6144, "-np", 3, "--metrics", "--context-shift")
    watched.ask(CHAT, chat())
    assert last_record(watched, 1)["context_tokens"] == 2048
    status = watched.sidecar.engine_status()
    limits = {"slots": 3, "context_tokens": 2048}
    if watched.mode == "wrapped":
        limits |= {"kv_tokens": 6144, "prefix_caching": True}
    assert {key: value for key, value in status["limits"].items() if value is not None} == limits
    props = json.loads(get(f"{watched.url}/props"))
    assert (status["kind"], status["version"]) == ("llama.cpp", props["build_info"])

    lines = len(watched.terminal.lines)
    for running in 1, 2:
        watched.send(CHAT, chat(ENDLESS))
        watched.sidecar.wait_for_engine(running=running)
        assert running_in_metrics(watched) == running
    assert not [line for line in watched.terminal.lines[lines:] if re.search("/slots|/props", line)]


@pytest.mark.parametrize("mode", ["wrapped"])
def test_llama_cpp_key_and_settings(watched):
    key = "key-of-the-engine"
    flags = "-c", 1024, "-np", 1, "--no-cache-prompt", "--context-shift", "--metrics"
    watched.start_llama(*flags, "--api-key", key)
    watched.send(CHAT, chat(ENDLESS), {"Authorization": f"Bearer {key}"})
    status = watched.sidecar.wait_for_engine(running=1)
    assert running_in_metrics(watched, key) == 1
    limits = {"slots": 1, "context_tokens": 1024, "kv_tokens": 1024, "prefix_caching": False}
    assert status["limits"] == limits | {"block_tokens": None}
    assert status["settings"]["--api-key"] is None
    assert key not in json.dumps([status, runs(watched)])


@pytest.mark.parametrize("mode", ["wrapped"])
def test_a_cancelled_whole_reply_frees_its_slot(watched):
    """llama.cpp looks for a client that has left only after a second without any task's result."""
    watched.start_llama("-c", 1024, "-np", 1, "--context-shift")
    client = watched.send(CHAT, chat(ENDLESS))
    watched.sidecar.wait_for_engine(running=1)
    waiting = watched.send(CHAT, chat())  # so that /slots is still asked
    watched.sidecar.wait_until(
        lambda: len(watched.sidecar.api("/api/inflight")["requests"]) == 2, "have both"
    )
    client.close()
    waiting.sock.settimeout(20)
    assert waiting.whole_response().status == 200


@both_modes
def test_llama_cpp_freezes_and_is_killed(watched):
    watched.start_llama("-c", 1024, "-np", 1, flags=["--data-dir", watched.folder / "data"])
    warm_up(watched, 2)
    check_freeze(watched, watched.pid)
    check_kill(watched)


@pytest.mark.parametrize("mode", ["upstream"])
def test_llama_cpp_is_restarted_with_another_context(watched):
    for count, size in enumerate([1024, 2048], 1):
        watched.start_llama("-c", size, "-np", 1)
        watched.ask(CHAT, chat())
        assert last_record(watched, count)["context_tokens"] == size
        watched.terminal.stop()
    found = [(run["limits"]["context_tokens"], run["ending"]) for run in runs(watched)]
    assert found == [(1024, "replaced"), (2048, None)]


@both_modes
def test_llama_cpp_falls_asleep_on_time_and_stays_asleep(watched):
    def is_asleep():
        return json.loads(get(f"{watched.url}/props"))["is_sleeping"]

    idle_s = 3
    watched.start_llama("-c", 1024, "-np", 1, "--sleep-idle-seconds", idle_s)
    watched.ask(CHAT, chat(200))
    end_s = time.monotonic()
    wait_until(is_asleep)
    assert time.monotonic() - end_s < idle_s + 2
    while time.monotonic() - end_s < idle_s + 5:
        assert watched.sidecar.engine_status()["state"] == "serving"
        assert watched.sidecar.request("GET", "/health").whole_response().status == 200
        assert is_asleep()
        time.sleep(0.5)
    assert "exiting sleeping state" not in watched.terminal.log
    watched.ask(CHAT, chat())


def test_long_work_stays_serving(tmp_path):
    """Each engine has had quick requests, and then gives no output for longer than 10 s. They run
    side by side to save time, which also makes each slower than it has been."""
    with contextlib.ExitStack() as stack:
        prefill, whole_reply, load = engines = [
            stack.enter_context(Watched(tmp_path, "upstream")) for _ in range(3)
        ]
        prefill.start_llama("-c", 65536, "-np", 1, "--no-slots", *LONGER_THAN_TRAINED)
        whole_reply.start_llama("-c", 1024, "-np", 1, "--context-shift")
        start_ollama(load)
        for engine in engines:
            warm_up(engine, 2)
        load.ask("/api/generate", {"model": MODEL, "keep_alive": 0})
        wait_until(lambda: not children(load.pid), "the unload")

        load.send(CHAT, chat(stream=True))
        (runner,) = wait_until(lambda: children(load.pid), "the runner")
        stack.enter_context(frozen(runner))  # as if the disk were slow
        prefill.send(CHAT, chat(prompt="word " * 65000, stream=True))
        whole_reply.send(CHAT, chat(ENDLESS))
        end_s = time.monotonic() + 14
        while time.monotonic() < end_s:
            assert [e.sidecar.engine_status()["state"] for e in engines] == ["serving"] * 3
            time.sleep(0.25)
        for engine in engines:
            assert len(engine.sidecar.api("/api/inflight")["requests"]) == 1


@both_modes
def test_ollama(watched):
    variables = {"OLLAMA_CONTEXT_LENGTH": "768", "OLLAMA_NUM_PARALLEL": "2"}
    start_ollama(watched, flags=["--data-dir", watched.folder / "data"], **variables)
    warm_up(watched, 20)
    assert last_record(watched, 20)["context_tokens"] == 768
    status = watched.sidecar.engine_status()
    assert watched.terminal.log.count("/api/ps") <= 10
    assert watched.terminal.log.count("/api/version") <= 2
    version = json.loads(get(f"{watched.url}/api/version"))["version"]
    assert (status["kind"], status["version"]) == ("Ollama", version)
    assert status["limits"]["context_tokens"] == 768
    assert status["limits"]["slots"] == (2 if watched.mode == "wrapped" else None)
    (model,) = json.loads(get(f"{watched.url}/api/ps"))["models"]
    listed = {"name": model["name"], "context_tokens": 768, "bytes": model["size"], "gpu_bytes": 0}
    assert status["models"] == [listed]

    (runner,) = children(watched.pid)
    check_freeze(watched, runner)
    if watched.mode == "wrapped":
        check_freeze(watched, watched.pid)
        exits = watched.sidecar.engine_status()["processes"]["exits"]
        stream = watched.send(CHAT, chat(ENDLESS, stream=True)).response()
        stream.next_chunk()
        os.kill(runner, signal.SIGKILL)
        stream.finish()
        assert last_record(watched, 23)["detail"]["engine_state"]["exits"] == 1
        assert watched.sidecar.engine_status()["processes"]["exits"] == exits + 1
        assert watched.sidecar.engine_status()["state"] == "serving"
    check_kill(watched)
