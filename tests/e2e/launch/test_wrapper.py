"""tracecar -- COMMAND, around fake_engine.py. `make interop` has the real engines."""

import contextlib
import fcntl
import json
import os
import pty
import resource
import select
import signal
import socket
import subprocess
import termios
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness.events import ASK, CHAT, answer
from harness.fakes import OTLP, SGLANG, SGLANG_HELP, TRITON, TRITON_HELP, VLLM, started, status_of
from harness.ports import reserve_port
from harness.process import clean_environment
from harness.sidecar import BINARY, run
from harness.wire import PATIENCE_S, BrokenStream, Client, wait_until
from harness.wrapper import is_gone

STREAM = {
    "messages": [{"role": "user", "content": "hi"}],
    "model": "m",
    "stream": True,
}
TOKEN_EVENT = b'data: {"choices":[{"index":0,"delta":{"content":"a"}}]}\n\n'
LAST_EVENTS = (
    b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'
)


def begin_stream(wrapper, backend):
    client = wrapper.request("POST", CHAT, STREAM)
    call = backend.accept().start().send(TOKEN_EVENT)
    response = client.response()
    response.read_exactly(len(TOKEN_EVENT))
    return call, response


# The address


def test_takes_the_engines_address_and_hides_its_key(wrap):
    wrapper = wrap(command="llama-server --port PORT --api-key sesame").wait_until_ready()
    *kept, private_port = started(wrapper).argv
    assert kept == ["--api-key", "sesame", "--host", "127.0.0.1", "--port"]
    assert wrapper.address[1] == wrapper.asked_port != int(private_port)
    assert status_of(wrapper) == 200
    shown = f"llama-server --api-key *** --host 127.0.0.1 --port {private_port}"
    assert wrapper.command_run == shown


def test_variables_may_lead_the_command_as_in_a_shell(wrap):
    wrapper = wrap(command="HF_TOKEN=sesame OLLAMA_HOST=127.0.0.1:PORT ollama serve")
    assert started(wrapper).env["HF_TOKEN"] == "sesame"
    assert wrapper.address[1] == wrapper.asked_port
    assert wrapper.command_run.startswith("HF_TOKEN=*** OLLAMA_HOST=")


def test_listen_wins(wrap):
    wrapper = wrap("--listen", "127.0.0.1:0").wait_until_ready()
    assert wrapper.address[1] != wrapper.asked_port
    assert status_of(wrapper) == 200


@pytest.mark.parametrize("program", ["llama-server", "other"])
def test_upstream_leaves_the_command_unchanged(wrap, program):
    port = reserve_port()
    flags = ["--upstream", f"http://127.0.0.1:{port}", "--listen", "127.0.0.1:0"]
    wrapper = wrap(*flags, command=f"{program} --port {port}").wait_until_ready()
    assert started(wrapper).argv == ["--port", str(port)]
    assert status_of(wrapper) == 200


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("no-such-engine serve", 127, "no-such-engine: command not found"),
        ("env A=b no-such-engine", 127, "no-such-engine: command not found"),
        ("HF_TOKEN=sesame", 127, "tracecar: HF_TOKEN: command not found"),
        ("./tls.yaml", 126, "not an executable file"),
        ("other", 2, "--upstream"),
        ("vllm serve m --ssl-certfile c", 2, "serves TLS"),
        ("vllm serve --config plain.yaml", 2, "--listen"),
        ("vllm serve --config tls.yaml --host 127.0.0.1 --port 0", 2, "serves TLS"),
        ("vllm serve m --host 127.0.0.1 --port TAKEN", 1, "Address already in use"),
    ],
)
def test_refusals_come_before_anything_runs(fakes, backend, tmp_path, command, status, message):
    (tmp_path / "plain.yaml").write_text("port: 1\n")
    (tmp_path / "tls.yaml").write_text("ssl_certfile: c\n")
    words = command.replace("TAKEN", str(backend.port)).split()
    result = run("--admin-listen", "off", "--", *words, env=fakes, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (status, b"")
    assert message in result.stderr.decode()
    assert len(result.stderr.splitlines()) == 1


def test_a_port_in_use_is_said_for_an_engine_that_is_not_moved(fakes, backend):
    own = ["--admin-listen", "off", "--listen", "127.0.0.1:0", "--upstream", backend.url]
    result = run(*own, "--", "llama-server", "--port", str(backend.port), env=fakes)
    assert (result.returncode, result.stdout) == (1, b"")
    assert f"port, {backend.port}, is already in use" in result.stderr.decode()


def test_tritons_metrics_stay_where_they_were(wrap):
    command, env = TRITON.replace(".1 ", ".2 "), {"FAKE_HELP": TRITON_HELP}
    argv = started(wrap("--engine-reporting=false", command=command, env=env)).argv
    assert argv[:2] + argv[4:] == ["--http-address", "127.0.0.1", "--metrics-address", "127.0.0.2"]


# Who may call


def test_host_is_preserved_unless_switched_off(wrap, backend):
    status_of(wrap().wait_until_ready(), Host="llm.example.com")
    assert backend.received[-1].all("host") == ["llm.example.com"]
    status_of(wrap("--preserve-host=false").wait_until_ready(), Host="llm.example.com")
    assert backend.received[-1].header("host").startswith("127.0.0.1:")


@pytest.mark.parametrize("upgrade", [{}, {"Connection": "Upgrade", "Upgrade": "websocket"}])
def test_preserve_host_without_a_command(start, engine, upgrade):
    start("--preserve-host").request("GET", "/", headers={"Host": "llm.example.com"} | upgrade)
    call = engine.accept()
    call.respond()
    assert call.all("host") == ["llm.example.com"]


def test_public_ollama_sees_neither_host_nor_its_own_origin(wrap, backend):
    env = {"OLLAMA_HOST": "0.0.0.0"}
    wrapper = wrap("--listen", "127.0.0.1:0", command="ollama serve", env=env).wait_until_ready()
    for origin, passed in ("https://llm.example.com", None), ("http://x.llm.example.com",) * 2:
        status_of(wrapper, Host="llm.example.com", Origin=origin)
        assert backend.received[-1].header("host") == started(wrapper).env["OLLAMA_HOST"]
        assert backend.received[-1].header("origin") == passed


# Reporting


def test_adds_only_what_is_installed(wrap, backend, python_sdk):
    wrapper = wrap(command=VLLM, cwd=python_sdk["PYTHONPATH"]).wait_until_ready()
    assert started(wrapper).argv[6:] == ["--enable-prompt-tokens-details"]
    assert "opentelemetry-sdk" in wrapper.log
    call, _ = begin_stream(wrapper, backend)
    assert json.loads(call.body)["stream_options"] == {"include_usage": True}
    call.send(LAST_EVENTS).end()


def test_one_switch_leaves_the_reporting_alone(wrap, backend, python_sdk):
    env = python_sdk | {f"{OTLP}HEADERS": "a=b"}
    wrapper = wrap("--engine-reporting=false", command=VLLM, env=env).wait_until_ready()
    assert started(wrapper).argv[6:] == []
    assert started(wrapper).env[f"{OTLP}HEADERS"] == "a=b"
    assert "asking" not in wrapper.log
    call, _ = begin_stream(wrapper, backend)
    assert json.loads(call.body) == STREAM
    call.send(LAST_EVENTS).end()


def test_an_engine_that_forces_usage_is_not_asked_for_it(wrap, backend):
    wrapper = wrap(command=f"{VLLM} --enable-force-include-usage").wait_until_ready()
    call, _ = begin_stream(wrapper, backend)
    assert json.loads(call.body) == STREAM
    call.send(LAST_EVENTS).end()


def test_an_engine_that_lists_no_flags_still_runs(wrap):
    wrapper = wrap(command=VLLM, env={"FAKE_HELP": "Traceback"}).wait_until_ready()
    assert started(wrapper).argv[6:] == []


def test_the_collectors_credentials_stay_with_tracecar(wrap, collector, python_sdk):
    own = {f"{OTLP}ENDPOINT": collector.url, f"{OTLP}TRACES_HEADERS": "key=sesame"}
    own |= {f"{OTLP}TRACES_PROTOCOL": "http/json", "TRACECAR_ADMIN_TOKEN": "sesame"}
    wrapper = wrap(command=VLLM, env=python_sdk | own | {"OTEL_SERVICE_NAME": "mine"})
    engine = started(wrapper)
    assert engine.argv[-2] == "--otlp-traces-endpoint"
    assert not any(engine.env.get(name) == value for name, value in own.items())
    assert engine.env["OTEL_SERVICE_NAME"] == "mine"
    assert engine.env[f"{OTLP}TRACES_HEADERS"][-32:] not in wrapper.command_run


def test_so_do_the_settings_of_the_exporter(wrap, python_sdk):
    withheld = {f"{OTLP}COMPRESSION": "none", f"{OTLP}TRACES_COMPRESSION": ""}
    withheld |= {"OTEL_BSP_MAX_QUEUE_SIZE": "100", "OTEL_ATTRIBUTE_COUNT_LIMIT": "many"}
    withheld |= {"OTEL_SPAN_EVENT_COUNT_LIMIT": "0"}
    withheld |= {"SGLANG_OTLP_EXPORTER_MAX_EXPORT_BATCH_SIZE": "4096"}
    kept = {f"{OTLP}TRACES_PROTOCOL": "http/protobuf", f"{OTLP}METRICS_TIMEOUT": "5"}
    env = python_sdk | withheld | kept | {"FAKE_HELP": SGLANG_HELP}
    engine = started(wrap(command=SGLANG, env=env))
    assert "--enable-trace" in engine.argv
    assert {name: engine.env[name] for name in withheld | kept if name in engine.env} == kept


def test_a_setting_that_the_sdk_refuses_costs_only_the_spans(wrap, python_sdk):
    wrapper = wrap(command=VLLM, env=python_sdk | {"OTEL_REFUSED": "1"}).wait_until_ready()
    assert "--otlp-traces-endpoint" not in started(wrapper).argv
    assert "SDK cannot be set up" in wrapper.log


@pytest.mark.parametrize("admin", [("--admin-token", "sesame"), ("--admin-listen", "off")])
def test_last_spans_arrive_whatever_the_admin_port(wrap, backend, tmp_path, admin):
    log = tmp_path / "log"
    env = {"FAKE_HELP": TRITON_HELP}
    wrapper = wrap(*admin, "--request-log", log, command=TRITON, manners="deaf", env=env)
    engine = started(wrapper.wait_until_ready())
    client = wrapper.request("POST", "/v2/models/m/generate", {"text_input": "x"})
    call = backend.accept()
    time.sleep(0.01)  # the request must last as long as its spans will say
    call.respond({"text_output": "y"})
    assert client.whole_response().status == 200
    wrapper.signal(signal.SIGTERM)
    wrapper.wait_for_log("fake got SIGTERM")

    _, trace_id, parent, _ = call.header("traceparent").split("-")
    ids = [parent, "1" * 16, "2" * 16, "3" * 16]
    spans = [
        {"name": name, "traceId": trace_id, "parentSpanId": ids[i], "spanId": ids[i + 1]}
        | {"startTimeUnixNano": str(start), "endTimeUnixNano": "5000000"}
        for i, (name, start) in enumerate([("InferRequest", 1), ("m", 2), ("compute", 3000000)])
    ]
    spans[1]["events"] = [{"name": "QUEUE_START", "timeUnixNano": "1000000"}]
    export = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    url = urlsplit(engine.argv[-1].partition("=")[2])
    json_type = {"Content-Type": "application/json"}
    token = dict([engine.env[f"{OTLP}TRACES_HEADERS"].split("=")])
    with contextlib.closing(Client((url.hostname, url.port))) as intake:
        assert intake.request("POST", url.path, export, json_type).whole_response().status == 401
        assert intake.request("GET", "/api/requests", None, token).whole_response().status == 404
        sent = intake.request("POST", url.path, export, json_type | token)
        assert sent.whole_response().status == 200
    os.kill(engine.pid, signal.SIGUSR2)
    assert wrapper.wait() == 0
    record = json.loads(log.read_text())
    assert (record["queue_s"], record["queue_source"]) == (0.002, "engine")


# Being the parent


def test_everything_is_503_until_the_engine_answers(wrap, backend):
    backend.health = 503
    wrapper = wrap(manners="loads")
    engine = started(wrapper)
    response = wrapper.request("POST", CHAT, STREAM).whole_response()
    assert (response.status, response.header("retry-after")) == (503, "1")
    assert response.json()["error"]["code"] == "engine_starting"
    assert wrapper.admin("GET", "/healthz").status == 200

    os.kill(engine.pid, signal.SIGUSR1)
    wait_until(lambda: len(backend.asked) >= 2)
    assert wrapper.admin("GET", "/readyz").status == 503
    backend.health = 401
    assert wrapper.wait_until_ready().admin("GET", "/readyz").status == 200
    assert wrapper.record()["status"] == 503


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_drains_before_it_stops_the_engine(wrap, backend, number):
    wrapper = wrap(start_new_session=True).wait_until_ready()
    engine = started(wrapper)
    call, response = begin_stream(wrapper, backend)
    os.kill(os.getsid(engine.pid), number)  # the keeper, which `pidof tracecar` lists too
    os.killpg(wrapper.process.pid, number)
    wrapper.wait_for_log("stopping: requests in flight")
    call.send(LAST_EVENTS).end()
    assert response.read_body().endswith(b"[DONE]\n\n")
    assert wrapper.wait() == 0
    assert "fake got SIGTERM" in wrapper.log
    assert "killed" not in wrapper.log
    assert is_gone(engine.pid, engine.worker)


def test_a_known_engine_is_told_before_its_workers(wrap):
    wrapper = wrap(manners="deaf close-worker")
    engine = started(wrapper)
    wrapper.signal(signal.SIGTERM)
    wrapper.wait_for_log("fake got SIGTERM")
    status = Path(f"/proc/{engine.worker}/status").read_text()
    assert "zombie" not in status
    assert "ShdPnd:\t0000000000000000" in status
    os.kill(engine.pid, signal.SIGUSR2)
    assert wrapper.wait() == 0
    assert "killed" not in wrapper.log


def test_an_engine_under_a_waiting_shell_is_told_too(wrap, backend, tmp_path):
    (tmp_path / "script").write_text("trap : TERM; other --port 0; :")
    flags = ["--upstream", backend.url, "--listen", "127.0.0.1:0"]
    wrapper = wrap(*flags, command="sh script", cwd=tmp_path)
    started(wrapper)
    wrapper.stop()
    assert "fake got SIGTERM" in wrapper.log


@pytest.mark.parametrize("manners", ["deaf", "deaf-worker"])
def test_what_will_not_stop_is_killed(wrap, manners):
    wrapper = wrap("--stop-timeout", "200ms", manners=manners)
    engine = started(wrapper)
    wrapper.stop()
    assert "--stop-timeout" in wrapper.log
    assert is_gone(engine.pid, engine.worker)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGUSR2, 7), (signal.SIGKILL, 137)])
def test_exits_with_the_engines_status_and_records_what_it_cut(
    wrap, backend, tmp_path, number, status
):
    manners = "deaf-worker" if status == 7 else ""
    wrapper = wrap("--request-log", tmp_path / "log", manners=manners).wait_until_ready()
    engine = started(wrapper)
    _, response = begin_stream(wrapper, backend)
    os.kill(engine.pid, number)
    with pytest.raises(BrokenStream):
        response.read_body()
    assert wrapper.wait() == status
    record = json.loads((tmp_path / "log").read_text())
    assert (record["outcome"], record["error_type"]) == ("error", "engine_disconnected")
    assert is_gone(engine.worker)


@pytest.mark.parametrize("victim", ["tracecar", "its group", "the keeper"])
def test_killed_outright_it_leaves_nothing(wrap, victim):
    wrapper = wrap(manners="deaf deaf-worker", start_new_session=True)
    engine, pid = started(wrapper), wrapper.process.pid
    victims = {"tracecar": pid, "its group": -pid, "the keeper": os.getsid(engine.pid)}
    os.kill(victims[victim], signal.SIGKILL)
    assert wrapper.wait() == (137 if victim == "the keeper" else -signal.SIGKILL)
    wait_until(lambda: is_gone(engine.pid, engine.worker))


def test_second_signal_ends_everything_at_once(wrap):
    wrapper = wrap("--stop-timeout", "1h", manners="deaf deaf-worker")
    engine = started(wrapper)
    wrapper.signal(signal.SIGINT)
    wrapper.wait_for_log("fake got SIGTERM")
    wrapper.signal(signal.SIGINT)
    assert wrapper.wait() == 1
    wait_until(lambda: is_gone(engine.pid, engine.worker))


def test_stops_while_asking_for_flags(wrap, tmp_path):
    mark = tmp_path / "mark"
    wrapper = wrap(command=VLLM, manners="slow-help", env={"FAKE_MARK": str(mark)})
    wait_until(mark.is_symlink)
    assert status_of(wrapper) == 503
    wrapper.stop()
    assert is_gone(mark.readlink())
    assert "running" not in wrapper.log


def test_sighup_reopens_the_log_and_spares_the_engine(wrap, tmp_path):
    wrapper = wrap("--request-log", tmp_path / "log").wait_until_ready()
    (tmp_path / "log").unlink()
    wrapper.signal(signal.SIGHUP)
    wait_until((tmp_path / "log").exists)
    assert status_of(wrapper) == 200


def test_the_command_inherits_what_it_would_have_without_tracecar(backend):
    script = "ls /proc/$$/fd; ulimit -n; exec grep -E 'Sig(Blk|Ign)' /proc/self/status"
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    own = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--upstream", backend.url]
    with socket.socket() as passed:
        options = {"pass_fds": [passed.fileno()], "stdin": subprocess.DEVNULL}
        options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (321, hard))
        alone = run("-c", script, binary="sh", **options)
        wrapped = run(*own, "--", "sh", "-c", script, **options)
    assert b"\n321\n" in alone.stdout
    assert (wrapped.returncode, wrapped.stdout) == (0, alone.stdout)


@pytest.mark.parametrize("ending", ["Ctrl-C", "hang-up"])
def test_the_engine_keeps_the_terminal(fakes, ending):
    master, terminal = pty.openpty()
    modes = termios.tcgetattr(terminal)
    modes[3] |= termios.TOSTOP
    termios.tcsetattr(terminal, termios.TCSANOW, modes)

    def own_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    def read_until(text, seen=b""):
        while text not in seen:
            assert select.select([master], [], [], PATIENCE_S)[0], seen
            seen += screen.read(65536)

    command = [BINARY, "--admin-listen", "off", "--", "llama-server", "--port", "0"]
    options = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    options |= {
        "start_new_session": True,
        "env": clean_environment(fakes | {"FAKE_MANNERS": "asks"}),
    }
    process = subprocess.Popen(command, preexec_fn=own_terminal, **options)
    os.close(terminal)
    try:
        with open(master, "r+b", buffering=0) as screen:
            screen.write(b"yes\n")
            read_until(b"fake read yes from a terminal: True")
            if ending == "Ctrl-C":
                screen.write(b"\x03")
                read_until(b"fake got SIGTERM")
        assert process.wait(PATIENCE_S) == 0
    finally:
        process.kill()


def test_as_pid_1_it_reaps_orphans_and_takes_signals(wrap):
    launcher = ["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    if subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("PID namespaces are not permitted here")
    wrapper = wrap(launcher=launcher).wait_until_ready()
    before = wrapper.descendants()
    tracecar = before[0]
    enter = ["nsenter", "--target", str(tracecar), "--user", "--pid", "--preserve-credentials"]
    subprocess.run([*enter, "sh", "-c", "sleep 600 &"], check=True)
    [orphan] = set(wrapper.descendants()) - set(before)
    os.kill(orphan, signal.SIGKILL)
    wait_until(lambda: is_gone(orphan))
    os.kill(tracecar, signal.SIGTERM)
    assert wrapper.wait() == 0
    assert "fake got SIGTERM" in wrapper.log


@pytest.mark.parametrize(
    ("command", "kind"), [("OLLAMA_HOST=127.0.0.1:0 ollama serve", "Ollama"), (VLLM, "vLLM")]
)
def test_the_record_names_the_engine(wrap, backend, command, kind):
    wrapper = wrap(command=command).wait_until_ready()
    client = wrapper.request("POST", CHAT, ASK)
    backend.accept().respond(answer())
    assert client.whole_response().status == 200
    assert wrapper.record()["engine"] == kind
