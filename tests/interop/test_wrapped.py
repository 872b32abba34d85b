"""tracecar -- COMMAND around llama.cpp and Ollama, with no other flag."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.ports import reserve_port
from harness.sidecar import run
from harness.wire import wait_until
from harness.wrapper import Wrapper, is_gone
from interop.clients import CHAT, MESSAGES, TOKENS, ollama_client, openai_client
from interop.programs import (
    LLAMA_SERVER,
    MODEL,
    MODEL_FILE,
    OLLAMA,
    Program,
    create_ollama_model,
    ollama_env,
)

# No address in it can be reached from outside, so a server may listen on all of them.
OWN_NETWORK = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up; exec "$@"',
    "-",
]
NAME = "llm.example.com"
CALLERS = [
    (),
    (f"Host: {NAME}",),
    ("Host: gpu.internal",),
    ("Origin: http://localhost:3000",),
    ("Origin: http://elsewhere.example.com",),
    (f"Host: {NAME}", f"Origin: https://{NAME}"),
    (f"Host: {NAME}", "Origin: http://elsewhere.example.com"),
]


def streamed(server):
    events = openai_client(server).chat.completions.create(**CHAT, temperature=0, stream=True)
    return [(event.choices, event.usage, set(event.model_extra)) for event in events]


def test_llama_cpp():
    port = reserve_port()
    command = [LLAMA_SERVER, "-m", MODEL_FILE, "--port", port, "--offline", "-t", 1, "-np", 1]
    with Wrapper(command, patience_s=120) as wrapper:
        assert wrapper.wait_until_ready().address[1] == port
        assert streamed(wrapper.engine) == streamed(wrapper)
        record = wrapper.record()
        assert record["output_length"] == TOKENS
        assert record["cached_tokens"] > 0
        sources = [record[f"{phase}_source"] for phase in ("queue", "prefill", "decode")]
        assert sources == ["derived", "engine", "engine"]
        processes = wrapper.descendants()
        wrapper.stop()
        assert is_gone(*processes)


def test_compare_splits_where_llama_cpp_got_more_slots(tmp_path):
    command = [LLAMA_SERVER, "-m", MODEL_FILE, "--port", reserve_port(), "--offline", "-t", 1]
    for slots, requests in (1, 60), (4, 64):
        with Wrapper([*command, "-np", slots], "--data-dir", tmp_path, patience_s=120) as wrapper:
            create = openai_client(wrapper.wait_until_ready()).chat.completions.create
            with ThreadPoolExecutor(4) as pool:
                list(
                    pool.map(lambda _, ask=create: list(ask(**CHAT, stream=True)), range(requests))
                )
            wrapper.stop()
    print(run("compare", "--split-at", "restart", tmp_path, text=True).stdout)
    found = json.loads(run("compare", "--json", "--split-at", "restart", tmp_path).stdout)
    assert (found["before"]["request_count"], found["after"]["request_count"]) == (60, 64)
    changes = found["engine"]["changes"]
    assert (changes["--parallel"], changes["slots"]) == (["1", "4"], [1, 4])
    assert found["engine"]["hidden"] == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_ollama(tmp_path, number):
    port = reserve_port()
    env = ollama_env(tmp_path, f"127.0.0.1:{port}")
    with Wrapper([OLLAMA, "serve"], env=env, patience_s=120) as wrapper:
        assert wrapper.wait_until_ready().address[1] == port
        create_ollama_model(env, MODEL, MODEL_FILE)

        assert streamed(wrapper.engine) == streamed(wrapper)
        ollama_client(wrapper).chat(MODEL, MESSAGES, options={"num_predict": TOKENS})
        openai_stream, native = wrapper.records(2)
        assert openai_stream["output_length"] == native["output_length"] == TOKENS
        assert (native["queue_source"], native["prefill_source"]) == ("derived", "engine")

        processes = wrapper.descendants()
        assert len(processes) >= 3  # the keeper, the server and its runner
        wrapper.signal(number)
        assert wrapper.wait() == (0 if number == signal.SIGTERM else -number)
        wait_until(lambda: is_gone(*processes))


def status_in_network(process, headers=(), host="127.0.0.1"):
    enter = ["nsenter", f"--target={process.process.pid}", "--user", "--net"]
    curl = ["curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}"]
    curl += [f"-H{header}" for header in headers]
    command = [*enter, "--preserve-credentials", *curl, f"http://{host}:11434/api/tags"]
    return int(subprocess.run(command, capture_output=True, timeout=30).stdout)


def who_may_call(process):
    over_ipv6 = status_in_network(process, host="[::1]")
    return {caller: status_in_network(process, caller) for caller in CALLERS} | {"IPv6": over_ipv6}


@pytest.mark.parametrize(
    ("host", "by_name"), [("", 403), ("0.0.0.0", 200)], ids=["local", "public"]
)
def test_who_may_call_ollama_stays_the_same(tmp_path, host, by_name):
    env = ollama_env(tmp_path, host)
    with Program(tmp_path, [*OWN_NETWORK, OLLAMA, "serve"], env) as alone:
        alone.wait_for_log("Listening on")
        expected = who_may_call(alone)
    assert expected[CALLERS[0]] == 200
    assert expected[CALLERS[1]] == expected[CALLERS[5]] == by_name
    assert expected[CALLERS[4]] == 403

    with Wrapper([OLLAMA, "serve"], env=env, launcher=OWN_NETWORK, patience_s=120) as wrapper:
        assert who_may_call(wrapper.wait_until_ready()) == expected
        wrapper.stop()
