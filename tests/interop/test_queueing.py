"""A real engine with one slot, and a request ahead."""

import contextlib
import json
import secrets
import signal
import subprocess
import time

import pytest
from harness.ports import reserve_port
from harness.process import clean_environment
from harness.wire import wait_until
from interop.clients import (
    CHAT,
    TIMEOUT_S,
    anthropic_client,
    ollama_client,
    openai_client,
)
from interop.programs import MODEL, MODEL_FILE, OLLAMA, Ollama, Program

# Minutes of work for either engine: such a request ends only by being cancelled.
ENDLESS = 80_000
# After a short prompt the tiny model can make tokens so fast that they pass for one burst.
LONG_MESSAGES = [{"role": "user", "content": "go on " * 400}]
ENDLESS_CHAT = {**CHAT, "messages": LONG_MESSAGES, "max_tokens": ENDLESS, "stream": True}


@pytest.fixture
def disposable_ollama(tmp_path):
    """Ollama 0.20.7 sometimes never frees the slot of a stream that was cancelled in decode."""
    with Ollama(tmp_path) as server:
        server.create_model()
        yield server


@contextlib.contextmanager
def openai_decoding(sidecar):
    with openai_client(sidecar).chat.completions.create(**ENDLESS_CHAT) as stream:
        next(chunk for chunk in stream if chunk.choices[0].delta.content)
        yield


@contextlib.contextmanager
def anthropic_decoding(sidecar):
    with anthropic_client(sidecar).messages.create(**ENDLESS_CHAT) as stream:
        next(event for event in stream if event.type == "content_block_delta")
        yield


@contextlib.contextmanager
def ollama_decoding(sidecar):
    client = ollama_client(sidecar)
    stream = client.chat(MODEL, LONG_MESSAGES, stream=True, options={"num_predict": ENDLESS})
    with contextlib.closing(stream):
        next(part for part in stream if part.message.content)
        yield


def has_shown_its_pace(sidecar):
    """A stream that ends with its first burst of output gets no decode span."""
    (running,) = sidecar.api("/api/inflight")["requests"]
    return running["blocked_s"] or running["phase_age_s"] - running["silent_s"] > 1


@pytest.mark.parametrize(
    ("slots", "queued_phase", "queued_spans"),
    [(0, "waiting", []), (1, "queue", ["queue"])],
    ids=["engine-queues", "sidecar-queues"],
)
@pytest.mark.parametrize(
    ("engine", "decoding"),
    [
        ("one_slot_llama", openai_decoding),
        ("one_slot_llama", anthropic_decoding),
        ("disposable_ollama", openai_decoding),
        ("disposable_ollama", anthropic_decoding),
        ("disposable_ollama", ollama_decoding),
    ],
    indirect=["engine"],
)
def test_cancellation_names_its_phase(
    engine, sidecar_for, decoding, slots, queued_phase, queued_spans
):
    sidecar = sidecar_for(engine, "--engine-slots", slots)
    with decoding(sidecar):
        behind = sidecar.request("POST", "/v1/chat/completions", {**CHAT, "stream": True})
        sidecar.wait_for_phases("decode", queued_phase)
        behind.close()
        queued = sidecar.record()
        wait_until(lambda: has_shown_its_pace(sidecar), "a second of output")
    (ahead,) = [r for r in sidecar.records(2) if r["request_id"] != queued["request_id"]]

    assert (queued["outcome"], queued["phase"]) == ("cancelled", queued_phase)
    assert queued["ttft_s"] is None
    assert sidecar.tree(queued).names == queued_spans
    assert (ahead["outcome"], ahead["phase"]) == ("cancelled", "decode")
    assert sidecar.tree(ahead).names[-1] == "decode"


def test_cancellation_frees_the_engines_only_slot(one_slot_llama, sidecar_for):
    sidecar = sidecar_for(one_slot_llama)
    with openai_decoding(sidecar):
        sidecar.wait_for_phases("decode")
    assert openai_client(sidecar).chat.completions.create(**CHAT).choices[0].message.content


def stream_request(route, prompt, tokens):
    limit = {"options": {"num_predict": tokens}} if route == "/api/chat" else {"max_tokens": tokens}
    messages = [{"role": "user", "content": prompt}]
    return "POST", route, {"model": MODEL, "messages": messages, "stream": True, **limit}


@pytest.mark.parametrize(
    ("engine", "route"),
    [("one_slot_llama", "/v1/chat/completions"), ("ollama", "/api/chat")],
    indirect=["engine"],
)
def test_queue_time_is_derived_and_its_error_printed(engine, sidecar_for, route, capsys):
    """The truth is from our send to the end of the request ahead."""
    sidecar = sidecar_for(engine)
    behind = sidecar.connect()
    with contextlib.closing(sidecar.connect()) as first:
        for client in (first, behind):
            client.sock.settimeout(TIMEOUT_S)
        ahead = first.request(*stream_request(route, "go on", 500)).response()
        assert ahead.status == 200
        ahead.next_chunk()
        # Long and uncached, so that mistaking prefill for queueing would show.
        request = stream_request(route, secrets.token_hex(400), 8)
        sent_s = time.monotonic()
        behind.request(*request)
        ahead.finish()
        truth_s = time.monotonic() - sent_s
    assert behind.whole_response().status == 200

    record = sidecar.records(2)[1]
    tree = sidecar.tree(record)
    assert tree["queue"].attributes["tracecar.timing.source"] == "derived"
    assert tree["prefill"].attributes["tracecar.timing.source"] == "engine"
    error_s = record["queue_s"] - truth_s
    others = [f"{s.name} {s.seconds * 1e3:.1f} ms" for s in tree.phases if s.name != "queue"]
    with capsys.disabled():
        print(
            f"\n{type(engine).__name__}: queue {record['queue_s'] * 1e3:.1f} ms,"
            f" truth {truth_s * 1e3:.1f} ms, error {error_s * 1e3:+.1f} ms"
            f" ({error_s / truth_s:+.1%}); {', '.join(others)}"
        )


@pytest.mark.parametrize("stream", [False, True])
def test_frozen_idle_engine_has_no_queue(one_slot_llama, sidecar_for, stream):
    sidecar = sidecar_for(one_slot_llama)
    one_slot_llama.signal(signal.SIGSTOP)
    try:
        client = sidecar.request("POST", "/v1/chat/completions", {**CHAT, "stream": stream})
        time.sleep(1)
    finally:
        one_slot_llama.signal(signal.SIGCONT)
    assert client.whole_response().status == 200
    record = sidecar.record()
    assert record["latency_s"] > 0.9
    assert (record["queue_s"], record["prefill_source"]) == (None, "engine")


@pytest.fixture
def swapping_ollama(tmp_path):
    """Has the models `a` and `b`, and room for one."""
    port = reserve_port()
    env = {"HOME": str(tmp_path), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    env |= {"OLLAMA_MODELS": str(tmp_path / "models"), "OLLAMA_MAX_LOADED_MODELS": "1"}
    with Program(tmp_path, [OLLAMA, "serve"], env) as server:
        server.url = f"http://127.0.0.1:{port}"
        server.wait_for_http(port, "/")
        for last_bit, name in enumerate("ab"):
            # Models with the same weights would share one process.
            weights = bytearray(MODEL_FILE.read_bytes())
            weights[-4] ^= last_bit
            (tmp_path / name).write_bytes(weights)
            (tmp_path / "Modelfile").write_text(f"FROM ./{name}\nPARAMETER num_thread 1\n")
            command = [OLLAMA, "create", name]
            subprocess.run(command, cwd=tmp_path, env=clean_environment(env), check=True)
        yield server


def test_swap_is_no_prefill_and_its_wait_is_derived(swapping_ollama, sidecar_for):
    sidecar = sidecar_for(swapping_ollama, "--engine-slots", 1)
    for count, model in enumerate("aaba", 1):
        ask = {**CHAT, "model": model, "messages": LONG_MESSAGES, "max_tokens": 50}
        list(openai_client(sidecar).chat.completions.create(**ask, stream=True))
        records = sidecar.records(count)
    loaded = [record["detail"]["engine_state"].get("model_was_loaded") for record in records]
    assert loaded == [None, True, False, False]
    assert [record["prefill_s"] is not None for record in records] == [False, True, False, False]

    sidecar = sidecar_for(swapping_ollama)
    ahead, behind = sidecar.connect(), sidecar.connect()
    for client in (ahead, behind):
        client.sock.settimeout(TIMEOUT_S)
    method, route, body = stream_request("/api/chat", "go on", 2000)
    running = ahead.request(method, route, body | {"model": "a"}).response()
    running.next_chunk()
    sent_s = time.monotonic()
    behind.request(method, route, body | {"model": "b", "options": {"num_predict": 8}})
    running.finish()
    truth_s = time.monotonic() - sent_s
    reported_s = json.loads(behind.whole_response().body.splitlines()[-1])["load_duration"] / 1e9
    record = sidecar.records(2)[1]
    print(f"waited {truth_s}, load_duration {reported_s}", record["timeline"])
    assert record["queue_s"] == pytest.approx(truth_s, abs=0.2)
    assert record["load_s"] == pytest.approx(reported_s - truth_s, abs=0.2)
