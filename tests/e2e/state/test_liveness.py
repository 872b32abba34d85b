"""Whether the engine is alive. tests/unit/test_liveness.c has the rules for how long to wait."""

import os
import signal
import time

import pytest
from harness import state
from harness.events import ASK, ASK_STREAM, CHAT, answer
from harness.fakes import started
from harness.ports import reserve_port
from harness.sidecar import Sidecar

STATES = "starting", "serving", "silent", "hung", "down"


def states_in_metrics(sidecar):
    return [name for name in STATES if sidecar.metric("tracecar_engine_state", state=name)]


def ask(sidecar, engine, reply):
    client = sidecar.request("POST", CHAT, ASK)
    reply(engine.accept())
    return client.whole_response()


def test_down_comes_with_the_first_refusal_and_goes_without_a_request(start, serve):
    port = reserve_port()
    sidecar = start(upstream=f"http://127.0.0.1:{port}")
    assert states_in_metrics(sidecar) == ["serving"]
    assert sidecar.request("GET", "/health").whole_response().status == 502
    down = sidecar.engine_status()
    assert (down["state"], states_in_metrics(sidecar)) == ("down", ["down"])
    assert sidecar.admin("GET", "/readyz").status == 200

    engine = serve(port=port)
    assert sidecar.wait_for_engine(state="serving")["run_id"] != down["run_id"]
    assert (engine.asked, engine.received) == ([], [])


def test_an_engine_that_is_loading_is_starting(sidecar, engine):
    def loading(call):
        call.respond({"error": "Loading model"}, 503, {"Server": "llama.cpp"})

    engine.answers = {"/props": loading}
    ask(sidecar, engine, loading)
    sidecar.wait_for_engine(state="starting", kind="llama.cpp")
    engine.answers = state.llama_cpp_answers()
    assert sidecar.wait_for_engine(state="serving")["limits"]["slots"] == 2


def test_an_engine_that_serves_is_not_starting_though_a_route_answers_503(sidecar, engine):
    engine.answers = state.vllm_answers()
    engine.answers["/metrics"] = lambda call: call.respond({}, 503)
    ask(sidecar, engine, state.as_vllm)
    sidecar.wait_for_engine(state="serving", version="0.35.0")
    assert engine.asked_paths().count("/metrics") == 3


def test_a_wrapped_engine_starts_freezes_and_recovers(wrap, backend):
    wrapper = wrap(manners="loads")
    pid = started(wrapper).pid
    assert wrapper.engine_status()["state"] == "starting"
    os.kill(pid, signal.SIGUSR1)
    assert wrapper.wait_until_ready().engine_status()["state"] == "serving"
    wrapper.wait_until(lambda: wrapper.engine_status()["processes"], "read the processes")

    os.kill(pid, signal.SIGSTOP)
    client = wrapper.request("POST", CHAT, ASK)
    status = wrapper.wait_for_engine(state="hung")
    assert (status["processes"]["stopped"], states_in_metrics(wrapper)) == (1, ["hung"])
    assert len(wrapper.admin("GET", "/api/status").json()["requests"]) == 1
    os.kill(pid, signal.SIGCONT)
    backend.accept().respond(answer())
    client.whole_response()
    assert wrapper.record()["detail"]["engine_state"]["hung_s"] >= 2
    assert wrapper.engine_status()["state"] == "serving"


def test_a_freeze_is_no_queue_for_any_of_the_requests(wrap, backend):
    wrapper = wrap().wait_until_ready()
    pid = started(wrapper).pid
    os.kill(pid, signal.SIGSTOP)
    clients = [wrapper.request("POST", CHAT, ASK) for _ in range(2)]
    wrapper.wait_for_engine(state="hung")
    os.kill(pid, signal.SIGCONT)
    for _ in clients:
        backend.accept().respond(answer(timings={"prompt_ms": 1, "predicted_ms": 1}))
    for record in wrapper.records(2):
        assert (record["queue_s"], record["prefill_s"]) == (None, 0.001)


@pytest.mark.parametrize(("slots", "order"), [(4, [0, 1]), (1, [0, 1]), (1, [1, 0])])
def test_a_short_freeze_of_an_upstream_is_no_queue_either(sidecar, engine, slots, order):
    """The sleep is the freeze, after which the engine may take the requests in either order."""
    engine.answers = state.llama_cpp_answers()
    engine.answers["/props"] = engine.answers["/props"] | {"total_slots": slots}
    ask(sidecar, engine, state.as_llama_cpp)
    sidecar.records(1)
    calls = [(sidecar.request("POST", CHAT, ASK), engine.accept()) for _ in range(2)]
    time.sleep(1.2)
    for client, call in (calls[index] for index in order):
        call.respond(answer(timings={"prompt_ms": 1, "predicted_ms": 1}))
        client.whole_response()
    for record in sidecar.records(3)[1:]:
        assert (record["queue_s"], record["prefill_s"]) == (None, 0.001)


def test_vllms_own_probe_shows_a_frozen_core(engine):
    engine.answers = state.vllm_answers()
    engine.answers["/health_generate"] = lambda call: call.respond({"reason": "probe_timeout"}, 503)
    with Sidecar(engine.url) as sidecar:
        ask(sidecar, engine, state.as_vllm)
        client = sidecar.request("POST", CHAT, ASK)
        call = engine.accept()
        sidecar.wait_for_engine(state="hung")
        state.as_vllm(call)
        client.whole_response()
        sidecar.records(2)
        assert sidecar.engine_status()["state"] == "serving"


def test_a_paused_vllm_is_not_hung(engine):
    engine.answers = state.vllm_answers()
    engine.answers["/health_generate"] = lambda call: call.respond({"reason": "sleeping"}, 503)
    with Sidecar(engine.url) as sidecar:
        ask(sidecar, engine, state.as_vllm)
        sidecar.request("POST", CHAT, ASK)
        engine.accept()
        sidecar.wait_for_engine(60, state="silent")
        assert any(call.target.startswith("/health_generate") for call in engine.asked)


def test_without_evidence_it_is_silent_though_clients_give_up(engine):
    with Sidecar(engine.url) as sidecar:
        ask(sidecar, engine, lambda call: call.respond(answer()))
        waiting = []

        def is_silent():
            waiting.append(sidecar.request("POST", CHAT, ASK_STREAM))
            engine.accept()
            if len(waiting) > 1:
                waiting.pop(0).close()
            return sidecar.engine_status()["state"] == "silent"

        sidecar.poll_s = 0.3
        sidecar.wait_until(is_silent, "silent", patience_s=60)
        assert engine.asked == []
