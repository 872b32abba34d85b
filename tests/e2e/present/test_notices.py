"""What a sidecar says by itself. tests/unit/test_notice_board.c has the rules for repeats."""

import os
import re
import signal
import subprocess

import pytest
from harness import state
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, answer
from harness.fakes import started
from harness.ports import reserve_port
from harness.process import clean_environment
from harness.sidecar import BINARY, Sidecar
from harness.terminal import Terminal, columns
from harness.wire import Client


def ask(sidecar, engine, reply=state.as_llama_cpp):
    client = sidecar.request("POST", CHAT, ASK)
    reply(engine.accept())
    return client.whole_response()


def notices(sidecar):
    return re.findall(r"^tracecar: (trouble|try|over|this run|for the rest): ", sidecar.log, re.M)


def paste(command):
    result = subprocess.run(
        ["sh", "-c", command], env=clean_environment(), capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_healthy_run_gets_only_its_headline_and_a_command_that_works(engine, tmp_path):
    flags = "--data-dir", tmp_path / "it's $HOME", "--slo", "latency=10m"
    with Sidecar(engine.url, *flags) as sidecar:
        for _ in range(3):
            ask(sidecar, engine, lambda call: call.respond(answer()))
        sidecar.stop()
    assert notices(sidecar) == ["this run", "for the rest"]
    assert "this run: 3 requests. No trouble found.\n" in sidecar.log
    command = sidecar.lines[-1].removeprefix("tracecar: for the rest: ")
    assert "--slo latency=10m" in command
    assert paste(command).startswith("3 requests. No trouble found.\n")


def test_a_queue_is_said_while_it_lasts_with_the_admin_port_off(engine):
    engine.answers = {"/props": state.recorded("llama_cpp_props.json")}
    with Sidecar(engine.url, "--admin-listen", "off") as sidecar:
        ask(sidecar, engine)
        sidecar.wait_until(lambda: "/props" in engine.asked_paths(), "ask for the limits")
        calls = []
        for _ in range(3):
            sidecar.request("POST", CHAT, ASK_STREAM)
            calls.append(engine.accept().start())

        def is_said():
            for running in calls[:2]:
                running.send(TOK)
            return "try:" in sidecar.log

        sidecar.poll_s = 0.1
        sidecar.wait_until(is_said, "name the queue")
        assert re.search(
            r"trouble: Every slot was taken. 1 request lost .* 3 requests were in flight, and the "
            r"engine runs 2 at once. \[slots_full, inferred\]\n.*try: .* Set (-np|--parallel) 3",
            sidecar.log,
        )
        for call in calls:
            call.send(TOK, STOP, DONE).end()
        sidecar.stop()
    assert sidecar.log.count("[slots_full") == 1


def test_a_wait_at_an_unknown_limit_is_said_without_a_cause(engine):
    engine.answers = state.ollama_answers()
    model = engine.answers["/api/ps"]["models"][0]["name"]
    body = {"model": model, "prompt": "hi"}
    line = b'{"response":"a","done":false}\n'
    with Sidecar(engine.url) as sidecar:
        client = sidecar.request("POST", CHAT, ASK | {"model": model})
        engine.accept().respond(answer(system_fingerprint="fp_ollama"))
        client.whole_response()
        sidecar.wait_for_engine(kind="Ollama")
        calls = []
        for _ in range(6):
            sidecar.request("POST", "/api/generate", body)
            calls.append(engine.accept())
        calls[0].start(content_type="application/x-ndjson")
        sidecar.poll_s = 0.1
        sidecar.wait_until(lambda: calls[0].send(line) and "try:" in sidecar.log, "name the wait")
        assert re.search(r"trouble: \d requests waited .* not known. \[unexplained\]", sidecar.log)
        assert "slots_full" not in sidecar.log


def test_a_wait_for_tracecars_own_slot_is_said_and_is_in_the_status(engine):
    with Sidecar(engine.url, "--engine-slots", "1") as sidecar:
        for _ in range(2):
            sidecar.request("POST", CHAT, ASK)
        sidecar.wait_for_log(r"\[slots_full\]\n.*try: .* Set --engine-slots 2")
        (cause,) = sidecar.api("/api/status")["causes"]
        assert (cause["cause"], cause["requests"], cause["examples"]) == ("slots_full", 1, [])
        assert sidecar.api("/api/requests")["requests"] == []


def test_a_cure_makes_room_for_requests_that_have_only_just_come(engine):
    with Sidecar(engine.url, "--engine-slots", "1") as sidecar:
        for _ in range(2):
            sidecar.request("POST", CHAT, ASK)
        sidecar.wait_for_log(r"\[slots_full\]")
        for _ in range(2):
            sidecar.request("POST", CHAT, ASK)

        def count_queued():
            return [each["phase"] for each in sidecar.api("/api/inflight")["requests"]].count(
                "queue"
            )

        sidecar.wait_until(lambda: count_queued() == 3, "queue them")
        (cause,) = sidecar.api("/api/status")["causes"]
        assert [change["value"] for change in cause["cure"]["changes"]] == ["4"]


def test_a_freeze_is_said_once_as_it_starts_and_ends_and_is_no_queue(wrap, backend):
    wrapper = wrap(command="llama-server --port PORT -np 1").wait_until_ready()
    pid = started(wrapper).pid
    for repeat in range(2):
        os.kill(pid, signal.SIGSTOP)
        clients = [wrapper.request("POST", CHAT, ASK) for _ in range(2)]
        wrapper.wait_for_engine(state="hung")
        wrapper.wait_for_log(r"trouble: The engine hung.*\[engine_hung\]\n.*try: Restart")
        assert ("over" in notices(wrapper)) == bool(repeat)
        os.kill(pid, signal.SIGCONT)
        for _ in clients:
            backend.accept().respond(answer())
        wrapper.wait_for_log("over: There is no more sign of engine_hung.\n")
        wrapper.records(2 * repeat + 2)
    wrapper.stop()
    assert wrapper.log.count("[engine_hung]") == 1 and "slots_full" not in wrapper.log


def test_a_crash_is_followed_by_the_headline_and_the_command(wrap, backend):
    wrapper = wrap().wait_until_ready()
    ask(wrapper, backend)
    os.kill(started(wrapper).pid, signal.SIGKILL)
    assert wrapper.wait() == 137
    assert notices(wrapper)[-2:] == ["this run", "for the rest"]
    assert "exited. Its exit status was 137. [engine_exited]\n" in wrapper.log
    headline = re.search("this run: (llama.cpp, 1 request. .*) Found: engine_exited", wrapper.log)
    report = paste(wrapper.lines[-1].removeprefix("tracecar: for the rest: "))
    assert report.startswith(headline[1])


@pytest.mark.parametrize("has_log", [True, False], ids=["log", "admin port"])
def test_the_death_of_an_upstream_engine_brings_the_headline_at_once(serve, tmp_path, has_log):
    flags = ["--request-log", tmp_path / "log.jsonl"] if has_log else []
    port = reserve_port()
    engine = serve(port=port)
    with Sidecar(engine.url, *flags) as sidecar:
        ask(sidecar, engine, lambda call: call.respond(answer(), headers={"Connection": "close"}))
        engine.close()
        assert sidecar.request("POST", CHAT, ASK).whole_response().status == 502
        command = sidecar.wait_for_log("for the rest: (.*)\n")[1]
        assert notices(sidecar) == ["trouble", "try", "this run", "for the rest"]
        sidecar.wait_until(lambda: "[engine_down]" in paste(command), "write its log")
        serve(port=port)
        sidecar.wait_for_log("over: There is no more sign of engine_down.\n")


def test_a_headline_of_only_the_latest_requests_says_so(engine):
    with Sidecar(engine.url, "--max-recent-requests", "2") as sidecar:
        ask(sidecar, engine, lambda call: call.respond({}, 500))
        sidecar.wait_for_log(r"trouble: 1 request failed with error type 500. \[errors\]\n")
        for _ in range(2):
            ask(sidecar, engine, lambda call: call.respond(answer()))
        sidecar.stop()
    assert sidecar.lines[-2:] == [
        "tracecar: this run: 3 requests. The latest: 2 requests. No trouble found. "
        "Earlier: errors.\n",
        "tracecar: for the rest: Nothing was kept. To keep the next run, give --data-dir DIR.\n",
    ]


def test_they_can_be_turned_off(engine):
    with Sidecar(engine.url, "--notices=false") as sidecar:
        ask(sidecar, engine, lambda call: call.respond({}, 500))
        sidecar.stop()
    assert notices(sidecar) == []


@pytest.mark.parametrize(
    ("env", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_on_a_terminal_they_fit_and_the_command_stays_whole(tmp_path, env, is_coloured):
    port, data = reserve_port(), tmp_path / ("long name " * 8)
    command = [BINARY, "--upstream", f"http://127.0.0.1:{reserve_port()}", "--data-dir", data]
    command += ["--listen", f"127.0.0.1:{port}", "--admin-listen", "off"]
    with Terminal(command, env) as terminal:
        terminal.wait_for("exporting")
        client = Client(("127.0.0.1", port))
        assert client.request("POST", CHAT, ASK).whole_response().status == 502
        client.close()
        terminal.wait_for("try: Start the engine")
        terminal.interrupt()
        assert terminal.wait() == 0
    assert ("\x1b" in terminal.output) == is_coloured
    shown = re.findall(r"^tracecar: (?:trouble|try|this run):.*(?:\n    .*)*", terminal.text, re.M)
    lines = "\n".join(shown).splitlines()
    assert len(lines) > len(shown) == 3 and max(map(columns, lines)) <= 80
    assert "[engine_down]" in paste(terminal.text.splitlines()[-1])


def test_on_a_terminal_any_message_is_wrapped_and_stays_text():
    with Terminal([BINARY, "a\x1b[2Jb\x9b2Jc\u202ed"]) as terminal:
        assert terminal.wait() == 2
    lines = terminal.output.splitlines()
    assert '"a?[2Jb?2Jc?d"' in lines[0]
    assert len(lines) > 1 and max(map(columns, lines)) <= 80
