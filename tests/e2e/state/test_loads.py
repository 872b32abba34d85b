"""Whether Ollama had to load a model. It is scripted here, and real in `make interop`."""

import time
from datetime import datetime, timedelta, timezone

import pytest
from harness import state
from harness.events import ASK_STREAM, CHAT, DONE, STOP, TOK, event

WAIT_S = 0.15  # long enough to have been a load
SIGN = event({"choices": [], "system_fingerprint": "fp_ollama"})


def list_models(engine, *names, keep_alive_s=300):
    expiry = datetime.now(timezone(timedelta(hours=-7))) + timedelta(seconds=keep_alive_s)
    models = [
        {"name": f"{name}:latest", "context_length": 4096, "expires_at": expiry.isoformat()}
        for name in names
    ]
    engine.answers = state.ollama_answers() | {"/api/ps": {"models": models}}


@pytest.fixture
def chat(start, engine):
    sidecar = start("--engine-slots", "1")
    clients = []

    def chat(model, *listed, **options):
        clients.append(sidecar.request("POST", CHAT, ASK_STREAM | {"model": model}))
        call = engine.accept()
        time.sleep(WAIT_S)
        list_models(engine, *listed, **options)
        call.start().send(SIGN + TOK).send(STOP + DONE).end()
        record = sidecar.records(len(clients))[-1]
        was_loaded = record["detail"]["engine_state"].get("model_was_loaded")
        assert (record["prefill_s"] is not None) == (was_loaded is True)
        return was_loaded

    return chat


def test_a_swap_is_no_prefill(chat):
    assert chat("a", "a") is None
    assert chat("A", "a") is True
    assert chat("b", "b") is False
    assert chat("a", "a") is False


def test_a_request_in_flight_may_be_waiting_for_a_load(start, engine):
    sidecar = start("--engine-slots", "1")
    list_models(engine, "a")
    sidecar.request("POST", CHAT, ASK_STREAM | {"model": "a"})
    engine.accept().start().send(SIGN + TOK).send(STOP + DONE).end()
    sidecar.wait_for_engine(kind="Ollama")
    sidecar.request("POST", CHAT, ASK_STREAM | {"model": "b"})
    call = engine.accept()
    sidecar.wait_for_phases("waiting")
    call.start().send(SIGN + TOK)
    sidecar.wait_for_phases("decode")


def test_models_that_fit_together_stay_loaded(chat):
    assert chat("a", "a") is None
    assert chat("b", "a", "b") is None
    assert chat("a", "a", "b") is True


def test_a_model_near_its_expiry_may_have_gone(chat):
    chat("a", "a", keep_alive_s=1)
    assert chat("a", "a") is None


@pytest.mark.parametrize("listed", [["b"], ["a", "b"], None], ids=["swap", "both fit", "unknown"])
def test_a_wait_for_another_models_request_is_no_load(sidecar, engine, listed):
    list_models(engine, *listed or [])
    if not listed:
        engine.answers["/api/ps"] = lambda call: call.respond(status=404)
    done = {"done": True, "prompt_eval_duration": 1000, "eval_duration": 1000}
    first = sidecar.request("POST", "/api/chat", {"model": "a", "stream": False})
    first_call = engine.accept()
    sidecar.request("POST", "/api/chat", {"model": "b", "stream": False})
    call = engine.accept()
    began_s = time.monotonic()
    time.sleep(2 * WAIT_S)
    first_call.respond(done | {"load_duration": 1000})
    first.whole_response()
    waited_s = time.monotonic() - began_s
    time.sleep(WAIT_S)
    reported_s = time.monotonic() - began_s
    call.respond(done | {"load_duration": int(reported_s * 1e9)})

    record = sidecar.records(2)[1]
    if not listed:
        assert (record["load_s"], record["queue_s"]) == (None, None)
    elif "a" in listed:
        assert record["load_s"] == pytest.approx(reported_s, abs=1e-3)
    else:
        assert record["queue_s"] >= 2 * WAIT_S
        assert record["load_s"] <= reported_s - 2 * WAIT_S
        assert record["load_s"] == pytest.approx(reported_s - waited_s, abs=WAIT_S)


def test_the_events_list_each_load(start, engine):
    sidecar = start()
    for count, model in enumerate("aabba", 1):
        client = sidecar.request("POST", CHAT, ASK_STREAM | {"model": model})
        call = engine.accept()
        time.sleep(WAIT_S)
        list_models(engine, model)
        call.start().send(SIGN + TOK).send(STOP + DONE).end()
        client.whole_response()
        kept = sidecar.records(count)
    loads = sidecar.api("/api/events")["loads"]
    assert [(load["model"], load["seconds"]) for load in loads] == [("b", None), ("a", None)]
    assert loads[1]["start_s"] == pytest.approx(kept[4]["trace_timestamp_s"], abs=0.001, rel=0)
