import contextlib
import http.client
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from drill import traffic
from drill.rig import Setup, Trial, causes, check_healthy, drill, observe, report_on
from drill.traffic import letters
from harness.ports import reserve_port
from harness.process import Process
from harness.sidecar import Sidecar
from interop.programs import LLAMA_SERVER, MODEL, MODEL_FILE


def llama(*flags):
    command = [LLAMA_SERVER, "-m", MODEL_FILE, "--port", reserve_port(), "--offline", "--no-ui"]
    return Setup((*command, "-t", 1, "--threads-http", 16, *flags), {}, MODEL)


def test_context_overflow(tmp_path, dice):
    context, slots = dice.choice([256, 512]), dice.choice([1, 2])
    prompt = letters(dice, context + dice.randrange(50, 900))
    setup = llama("-c", context * slots, "-np", slots)
    drill(tmp_path, setup, traffic.refused(prompt), "context_overflow")


def test_context_full(tmp_path, dice):
    context = dice.choice([256, 512])
    prompt = letters(dice, context - dice.randrange(40, 120))
    cut = traffic.cut_short(prompt, dice.randrange(200, 500))
    drill(tmp_path, llama("-c", context), cut, "context_full")


def test_slots_full(tmp_path, dice):
    slots = dice.choice([1, 2])
    prompts = [letters(dice, 20) for _ in range(slots + dice.randrange(2, 4))]
    setup = llama("-np", slots, "-c", 1024 * slots)
    drill(tmp_path, setup, traffic.burst(prompts, dice.randrange(400, 600)), "slots_full")


def test_kv_full(tmp_path, dice):
    """By default four slots share one cache."""
    prompts = [letters(dice, dice.randrange(150, 250)) for _ in range(3)]

    def crowd(trial):
        replies = trial.together(prompts, 500)
        return any("error" in reply.events[-1] for reply in replies)

    drill(tmp_path, llama("-c", 1024), crowd, "kv_full")


def test_runaway_and_the_queue_behind_it(tmp_path, dice):
    setup = llama("-np", 1, "-c", dice.choice([2048, 3072]))
    endless = traffic.runaway(dice.randrange(16, 30))
    happened, report = observe(tmp_path, setup, endless)
    assert happened and causes(report) == ["runaway"]
    assert report["causes"][0]["requests"] == 2
    # The request behind it may still wait for an answer of the limited length.
    happened, after = observe(tmp_path, setup.with_cure(report["causes"][0]["cure"]), endless)
    assert not happened and causes(after) in ([], ["slots_full"])


def test_long_prefill(tmp_path, dice):
    """The cure shortens the pauses. The stream loses about as much time in all."""
    interrupt = traffic.interrupt(letters(dice, dice.randrange(2500, 3500)), 1000)
    setup = llama("-np", 2, "-c", 8192, "-b", 4096)
    happened, report = observe(tmp_path, setup, interrupt)
    assert happened and causes(report) == ["long_prefill"]
    happened, after = observe(tmp_path, setup.with_cure(report["causes"][0]["cure"]), interrupt)
    assert not happened and causes(after) in ([], ["long_prefill"])


def test_cache_miss(tmp_path, dice):
    history = letters(dice, dice.randrange(1200, 1800))

    def converse(trial):
        replies = [trial.ask(history + " and on" * turn, 4) for turn in range(4)]
        return replies[-1].events[-1]["timings"]["cache_n"] == 0

    drill(tmp_path, llama("-np", 1, "-c", 4096, "--no-cache-prompt"), converse, "cache_miss")


def test_engine_hung(tmp_path, dice):
    freeze = traffic.freeze(1500, dice.uniform(4, 5))
    drill(tmp_path, llama("-np", 1, "-c", 2048), freeze, "engine_hung", cures=False)


def test_engine_exited(tmp_path):
    setup = llama("-np", 1, "-c", 8192)
    report = drill(
        tmp_path, setup, traffic.crash(6000, ends_tracecar=True), "engine_exited", cures=False
    )
    assert report["causes"][0]["evidence"] == ["Its exit status was 137."]


def test_cpu_starved(tmp_path, dice):
    starve = traffic.starve(1200, dice.choice([2, 3]))
    drill(tmp_path, llama("-np", 1, "-c", 2048), starve, "cpu_starved", cures=False)


def test_three_troubles_at_once_whose_cures_share_a_flag(tmp_path, dice):
    """Those that cost an answer come first."""
    troubles = [
        traffic.refused(letters(dice, dice.randrange(2100, 2500))),
        traffic.cut_short(letters(dice, dice.randrange(900, 980)), 300),
        traffic.burst([letters(dice, 20) for _ in range(3)], 500),
    ]

    def all_three(trial):
        return [each(trial) for each in troubles]

    setup = llama("-np", 1, "-c", 1024)
    happened, report = observe(tmp_path, setup, all_three)
    assert all(happened) and causes(report)[2:] == ["slots_full"]
    assert sorted(causes(report)[:2]) == ["context_full", "context_overflow"]
    happened, after = observe(tmp_path, setup.with_cures(report), all_three)
    assert not any(happened) and causes(after) == []


@contextlib.contextmanager
def upstream(data, setup):
    """Gives a trial and the process of an engine that tracecar did not start."""
    port = setup.command[setup.command.index("--port") + 1]
    with (
        Process(setup.command) as engine,
        Sidecar(f"http://127.0.0.1:{port}", "--data-dir", data) as sidecar,
    ):
        engine.wait_for_http(port, "/health")
        yield Trial(setup, sidecar), engine.process
        sidecar.stop()


def test_engine_down(tmp_path):
    with upstream(tmp_path / "data", llama()) as (trial, engine):
        assert trial.ask().status == 200
        engine.terminate()
        engine.wait(30)
        assert trial.ask().status == 502
    assert causes(report_on(tmp_path / "data")) == ["engine_down"]


def test_a_short_freeze_of_an_upstream_is_not_slots_full(tmp_path):
    with upstream(tmp_path / "data", llama("-np", 1)) as (trial, engine):
        trial.ask()
        trial.sidecar.records(1)
        engine.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor() as pool:
            try:
                replies = pool.submit(trial.together, ["one", "two"], 4)
                trial.sidecar.wait_for_phases("waiting", "waiting")
                time.sleep(2)
            finally:
                engine.send_signal(signal.SIGCONT)
        assert min(reply.times[0] for reply in replies.result()) > 2
        assert [record["queue_s"] for record in trial.sidecar.records(3)[1:]] == [None, None]
    assert "slots_full" not in causes(report_on(tmp_path / "data"))


def test_errors(tmp_path):
    def misuse(trial):
        return trial.ask(prompt=None).status >= 400

    drill(tmp_path, llama(), misuse, "errors", cures=False)


@pytest.mark.parametrize("half", ["sending", "reading"])
def test_slow_client(tmp_path, dice, half):
    """With the probabilities of its tokens, a reply is more than the sockets' buffers hold."""
    pause_s = dice.uniform(1.5, 2)

    def dawdle(trial):
        more = {"logprobs": 200} if half == "reading" else {}
        body = json.dumps(trial.body("go on", 600, True, more)).encode()
        with contextlib.closing(http.client.HTTPConnection(*trial.sidecar.address)) as client:
            client.putrequest("POST", trial.setup.route)
            client.putheader("Content-Length", len(body))
            client.endheaders(body[:10])
            time.sleep(pause_s if half == "sending" else 0)
            client.send(body[10:])
            response = client.getresponse()
            if half == "reading":
                trial.sidecar.wait_until(
                    lambda: trial.sidecar.api("/api/inflight")["requests"][0]["blocked_s"],
                    "wait for the client",
                )
                time.sleep(pause_s)
            return response.read().rstrip().endswith(b"[DONE]")

    drill(tmp_path, llama("-np", 1, "-c", 1024), dawdle, "slow_client", cures=False)


def test_healthy_traffic_that_looks_suspicious(tmp_path, dice):
    def work(trial):
        for _ in range(5):
            trial.ask(letters(dice, 30))
        trial.ask(letters(dice, dice.randrange(2500, 3500)))
        trial.together([letters(dice, 20) for _ in range(4)], 200)
        time.sleep(0.2)
        trial.ask(tokens=dice.randrange(1100, 1500))

    check_healthy(tmp_path, llama("-np", 4, "-c", 16384), work)
