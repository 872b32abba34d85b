"""tracecar status. Without a URL, it is run only where it finds the test's own sidecars."""

import json
import os
import re
import signal

import pytest
from harness import state
from harness.events import ASK, ASK_STREAM, CHAT, TOK, answer
from harness.fakes import started
from harness.ports import reserve_port
from harness.sidecar import BINARY, Sidecar, run
from harness.terminal import Terminal, columns
from harness.wire import wait_until


@pytest.fixture
def sidecar(engine):
    """Its admin port stays free after it has stopped."""
    with Sidecar(engine.url, "--admin-listen", f"127.0.0.1:{reserve_port()}") as sidecar:
        yield sidecar


def status(*arguments, **options):
    result = run("status", *arguments, **options)
    return result.returncode, result.stdout.decode(), result.stderr.decode()


def test_it_shows_the_limits_and_each_request_with_its_progress(sidecar, engine):
    engine.answers = {"/props": state.recorded("llama_cpp_props.json")}
    client = sidecar.request("POST", CHAT, ASK)
    state.as_llama_cpp(engine.accept())
    client.whole_response()
    wait_until(lambda: sidecar.engine_status()["limits"]["slots"])
    assert status(sidecar.admin_url)[1].endswith("none found\n\nNo request is in flight.\n")

    sidecar.request("POST", CHAT, ASK_STREAM, {"User-Agent": "claude-cli/2.1.0"})
    engine.accept().start().send(TOK, TOK, TOK)
    sidecar.request("POST", CHAT, ASK, {"User-Agent": "curl/8.5.0"})
    engine.accept()
    wait_until(lambda: sidecar.api("/api/inflight")["requests"][0]["output_chunks"] == 3)
    code, screen, complaints = status(sidecar.admin_url)
    assert (code, complaints) == (0, "") and "\x1b" not in screen
    assert re.match(
        r"Engine   llama.cpp (.|\n )*\nState    serving since 2.*\nLimits   2 sl", screen
    )
    heading, first, second = screen.partition("2 requests in flight:\n")[2].splitlines()
    assert re.fullmatch(r"\w{8} claude-code +m +decode +[\d.]+ s  3 chunks(, .* ago)?", first)
    assert re.fullmatch(r"\w{8} curl/8.5.0 +m +waiting +[\d.]+ s  not streamed", second)
    assert heading.index("PHASE") == first.index("decode") == second.index("waiting")
    assert heading.index("PROGRESS") == first.index("3 chunks") == second.index("not streamed")


def test_a_hung_engine_fails_with_its_cause_and_cure(wrap):
    wrapper = wrap().wait_until_ready()
    pid = started(wrapper).pid
    os.kill(pid, signal.SIGSTOP)
    wrapper.request("POST", CHAT, ASK)
    wrapper.wait_for_engine(state="hung")
    code, screen, _ = status(wrapper.admin_url)
    json_code, line, _ = status("--json", wrapper.admin_url)
    os.kill(pid, signal.SIGCONT)
    wrapper.clients[0].close()
    assert (code, json_code) == (1, 1)
    assert "State    hung since" in screen and "Trouble  The engine hung." in screen
    assert "  Try    Restart the engine. Requests in flight fail.\n" in screen
    assert json.loads(line)["causes"][0]["cause"] == "engine_hung"


def test_an_idle_engine_that_has_gone_is_found_without_a_request(serve):
    port = reserve_port()
    engine = serve(port=port)
    with Sidecar(engine.url) as sidecar:
        assert status(sidecar.admin_url)[0] == 0
        assert (engine.asked, engine.received) == ([], [])
        engine.close()
        wait_until(lambda: status(sidecar.admin_url)[0] == 1)
        assert "[engine_down]" in status(sidecar.admin_url)[1]
        serve(port=port)
        wait_until(lambda: status(sidecar.admin_url)[0] == 0)


def test_without_a_url_it_finds_each_sidecar_and_all_must_serve(wrap, tmp_path):
    env = {"XDG_STATE_HOME": str(tmp_path / "state")}
    ready = wrap(env=env).wait_until_ready()
    code, screen, _ = status(env=env)
    assert code == 0 and ready.admin_url in screen

    loading = wrap(env=env, manners="loads")
    started(loading)
    code, lines, _ = status("--json", env=env)
    answers = [json.loads(line) for line in lines.splitlines()]
    assert code == 1
    assert sorted(each["engine"]["state"] for each in answers) == ["serving", "starting"]
    assert set(answers[0]) == {"engine", "requests", "causes"}


def test_a_sidecar_without_an_admin_port_is_not_passed_over(wrap, tmp_path):
    env = {"XDG_STATE_HOME": str(tmp_path / "state")}
    ready = wrap(env=env).wait_until_ready()
    closed = wrap("--admin-listen", "off", env=env).wait_until_ready()
    code, screen, problem = status(env=env)
    assert code == 1 and ready.admin_url in screen
    assert f"llama.cpp-{closed.asked_port} cannot be asked" in problem


def test_what_is_no_sidecar_is_named(engine):
    silent = f"http://127.0.0.1:{reserve_port()}"
    code, screen, complaint = status(silent)
    assert (code, screen) == (1, "") and f"no answer from {silent}" in complaint
    engine.answers = {"/api/status": {"engine": "another program's"}}
    code, screen, complaint = status("--json", engine.url)
    assert (code, screen) == (1, "") and "not the admin port" in complaint
    assert status("requests.jsonl")[0] == status(silent, silent)[0] == status("--all")[0] == 2


def test_the_token_comes_from_the_environment(engine):
    with Sidecar(engine.url, "--admin-token", "secret") as sidecar:
        code, _, complaint = status(sidecar.admin_url)
        assert code == 1 and "TRACECAR_ADMIN_TOKEN" in complaint
        assert status(sidecar.admin_url, env={"TRACECAR_ADMIN_TOKEN": "secret"})[0] == 0


@pytest.mark.parametrize(("env", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_on_a_terminal_it_is_one_screen_and_names_stay_text(sidecar, engine, env, is_coloured):
    models = "\x1b[2J\x9b31m\nx", "模型" * 20, "\u202eevil %s", *["m"] * 27
    for model in models:
        sidecar.request("POST", CHAT, ASK_STREAM | {"model": model})
        engine.accept()
    with Terminal([BINARY, "status", sidecar.admin_url], env) as terminal:
        assert terminal.wait() == 0
    assert ("\x1b[32mserving" in terminal.output) == is_coloured
    assert (terminal.output != terminal.text) == is_coloured
    lines = terminal.text.splitlines()
    assert len(lines) == 23 and max(map(columns, lines)) <= 80
    assert not set(terminal.text) & set("\x1b\x9b\u202e")
    rows = [line for line in lines if "no output yet" in line]
    assert [row.split()[2] for row in rows[:3]] == ["?[2J?31m?x", "模型" * 3 + "…", "?evil"]
    assert len({columns(row) for row in rows}) == 1
    assert lines[-1].startswith(f"and {30 - len(rows)} newer")
    assert status(sidecar.admin_url)[1].count("no output yet") == 30


def test_watch_redraws_in_place_and_outlasts_the_sidecar(sidecar, engine):
    with Terminal([BINARY, "status", "--watch", sidecar.admin_url]) as terminal:
        terminal.wait_for("No request is in flight")
        client = sidecar.request("POST", CHAT, ASK)
        call = engine.accept()
        terminal.wait_for("1 request in flight")
        call.respond(answer())
        client.whole_response()
        sidecar.stop()
        terminal.wait_for(r"\x1b\[H\x1b\[Kno answer from .*\n\x1b\[J")
        terminal.interrupt()
        assert terminal.wait() == -signal.SIGINT
    assert terminal.output.count("\x1b[H") >= 3


def test_watch_says_when_the_window_is_too_short(sidecar):
    with Terminal([BINARY, "status", "--watch", sidecar.admin_url], rows=4) as terminal:
        terminal.wait_for(r"\x1b\[H.*Engine.*\n.*State.*\n.*The rest does not fit.*\n\x1b\[J")
