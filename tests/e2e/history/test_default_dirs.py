"""With an engine's command, history is kept in the user's state directory."""

import os
import shutil

import pytest
from harness.engine_spans import export, span
from harness.events import ASK, CHAT, answer
from harness.ports import reserve_port
from harness.sidecar import SteppedClock, View
from harness.wire import wait_until

DAY_S = 86400


@pytest.fixture
def root(tmp_path):
    return tmp_path / ".local/state/tracecar"


@pytest.fixture
def at_home(wrap):
    """Starts wrappers that share the home directory of the fake engines."""

    def at_home(*flags, env=None, **options):
        env = {"XDG_STATE_HOME": ""} | (env or {})
        return wrap(*flags, env=env, **options).wait_until_ready()

    return at_home


def ask(wrapper, backend, body=ASK):
    client = wrapper.request("POST", CHAT, body)
    call = backend.accept()
    call.respond(answer())
    assert client.whole_response().status == 200
    return call


def folder_of(wrapper, root):
    return root / f"llama.cpp-{wrapper.asked_port}"


def test_a_restart_on_the_same_port_finds_its_history(at_home, backend, root):
    port = reserve_port()
    command, folder = f"llama-server --port {port}", root / f"llama.cpp-{port}"
    first = at_home(command=command)
    assert f"keeping history in {folder} (--data-dir off keeps none)\n" in first.log
    ask(first, backend)
    first.stop()
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in folder.iterdir()} == {0o600}
    assert at_home(command=command).record()["outcome"] == "ok"
    assert at_home().api("/api/requests")["requests"] == []


@pytest.mark.parametrize("state", ["state", "relative"])
def test_only_an_absolute_state_home_counts(at_home, tmp_path, root, state):
    value = str(tmp_path / state) if state == "state" else state
    wrapper = at_home(env={"XDG_STATE_HOME": value}, cwd=tmp_path)
    assert folder_of(wrapper, tmp_path / "state/tracecar" if state == "state" else root).is_dir()


@pytest.mark.parametrize(
    "flags, env",
    [(["--data-dir", "off"], {}), (["--data-dir="], {}), ([], {"TRACECAR_DATA_DIR": ""})],
)
def test_it_can_be_turned_off(at_home, tmp_path, flags, env):
    wrapper = at_home(*flags, env=env, cwd=tmp_path)
    assert wrapper.api("/api/about")["data_dir"] is None
    assert not (tmp_path / ".local").exists() and not (tmp_path / "off").exists()


def test_without_a_command_nothing_is_written(start, tmp_path):
    start(env={"XDG_STATE_HOME": str(tmp_path)}).stop()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("home", ["", "missing", "blocked"])
def test_with_no_usable_home_it_runs_from_memory(at_home, backend, tmp_path, home):
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked/.local").touch()
    wrapper = at_home(env={"HOME": home and str(tmp_path / home)})
    ask(wrapper, backend)
    assert wrapper.record()["outcome"] == "ok"
    assert "in memory" in wrapper.log and "keeping history" not in wrapper.log
    assert not (tmp_path / "missing").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a directory away")
def test_another_users_home_is_left_alone(at_home, tmp_path):
    home = tmp_path / "theirs"
    home.mkdir()
    os.chown(home, 12345, 12345)
    assert "is another user's" in at_home(env={"HOME": str(home)}).log
    assert list(home.iterdir()) == []


def test_prompts_reach_neither_history_nor_the_spool(at_home, backend, root):
    command = f"llama-server --port {reserve_port()}"
    flags = ["--capture-content", "--join-engine-spans", "--flush-timeout", "100ms"]
    absent = f"http://127.0.0.1:{reserve_port()}"
    wrapper = at_home(*flags, "--join-wait", "0", "--otlp-endpoint", absent, command=command)
    assert "captured content stays in memory" in wrapper.log
    call = ask(wrapper, backend, ASK | {"messages": [{"role": "user", "content": "SECRET"}]})
    _, trace_id, span_id, _ = call.header("traceparent").split("-")
    export(wrapper, span(trace_id, span_id, "llm_request", (0, 70), prompt="HIDDEN"))
    wait_until(lambda: "HIDDEN" in str(wrapper.api(f"/api/traces/{trace_id}")), "the join")
    wrapper.wait_for_metric("tracecar_history_written_requests_total", 1)
    assert "SECRET" in str(wrapper.api(f"/api/traces/{trace_id}"))
    wrapper.stop()

    (folder,) = root.iterdir()
    assert not (folder / "spool.db").exists()
    with View(folder) as view:
        trace = str(view.api(f"/api/traces/{trace_id}"))
    assert span_id in trace and "SECRET" not in trace and "HIDDEN" not in trace


def test_spans_without_content_wait_in_the_spool(at_home, backend, collector):
    command = f"llama-server --port {reserve_port()}"
    absent = f"http://127.0.0.1:{reserve_port()}"
    wrapper = at_home("--flush-timeout", "100ms", "--otlp-endpoint", absent, command=command)
    ask(wrapper, backend)
    wrapper.stop()
    at_home("--otlp-endpoint", collector.url, command=command)
    assert collector.wait_for(2)


def test_idle_directories_go_each_by_its_own_retention(at_home, root):
    retentions = "1s", "1s", "1s", "7d", "0"
    wrappers = [at_home("--retention", retention) for retention in retentions]
    running, expired, with_notes, young, unlimited = (folder_of(w, root) for w in wrappers)
    (with_notes / "notes.db").touch()
    at_home("--retention", "1s", "--data-dir", root / "named").stop()
    for wrapper in wrappers[:0:-1]:
        wrapper.stop()
    copies = [root / f"{expired.name}{suffix}" for suffix in (".kept", "-20270101")]
    for copy in copies:
        shutil.copytree(expired, copy)

    cleaner = at_home("--retention", "0")
    wait_until(lambda: not expired.exists(), "the removal")
    wait_until(lambda: os.listdir(with_notes) == ["notes.db"], "the other removal")
    cleaner.stop()
    for folder in running, young, unlimited, root / "named", *copies:
        assert (folder / "history.db").exists()


def test_a_clock_that_is_ahead_removes_nothing_for_an_hour(at_home, root, tmp_path):
    kept, brief = at_home(), at_home("--retention", "1s")
    kept.stop()
    brief.stop()
    clock = SteppedClock(tmp_path / "stepped")
    clock.set_error(30 * DAY_S)
    wrapper = at_home(env=clock.env)
    wrapper.wait_for_log(f"removed the history in {folder_of(brief, root)},")
    wrapper.stop()
    assert (folder_of(kept, root) / "history.db").exists()

    # The hour may be that of several runs on one directory.
    command = f"llama-server --port {reserve_port()}"
    wrapper = at_home(env=clock.env, command=command)
    clock.suspend(3700)
    wrapper.stop()
    at_home(env=clock.env, command=command)
    wait_until(lambda: not folder_of(kept, root).exists(), "the removal")
