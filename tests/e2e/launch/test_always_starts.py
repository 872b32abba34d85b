"""The command runs as it would have, and telemetry never keeps it from starting."""

import contextlib
import json
import os
import signal
import subprocess

import pytest
from harness.events import ASK, CHAT, answer
from harness.fakes import SGLANG, SGLANG_HELP, started, status_of
from harness.marks import preloads
from harness.ports import reserve_port
from harness.process import Process, clean_environment
from harness.sidecar import BINARY, preloading, run
from harness.wire import PATIENCE_S, BrokenStream, Client, wait_until

WRITTEN = "tracecar_request_log_written_lines_total"
LOST = "tracecar_request_log_lost_lines_total"


def llama_help(port):
    return {"FAKE_HELP": f"--port PORT      port to listen (default: {port})\n  (env: X)"}


def write_ini(home, text):
    path = home / ".config/llama.cpp/config.ini"
    path.parent.mkdir(parents=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("command", ["llama-server", "llama serve"])
def test_llama_cpps_port_is_this_versions_default(wrap, command):
    port = reserve_port()
    wrapper = wrap(command=command, env=llama_help(port)).wait_until_ready()
    assert (wrapper.address[1], status_of(wrapper)) == (port, 200)


def test_llama_cpps_file_counts_if_this_version_reads_it(wrap, tmp_path):
    port = reserve_port()
    path = write_ini(tmp_path, f"[*]\r\nhost = 127.0.0.2 ; ours\r\nport = {port}\r\n")
    named = {"FAKE_HELP": f"using config file: {path}\n{llama_help(8080)['FAKE_HELP']}"}
    for env in llama_help(9931), named:
        wrapper = wrap(command="llama-server", env=env)
        assert f"listening on http://127.0.0.2:{port}\n" in wrapper.log
        wrapper.stop()
    assert "listening on http://127.0.0.1:" in wrap(env=llama_help(8080)).log


def test_a_certificate_in_that_file_is_not_lost(fakes, tmp_path):
    write_ini(tmp_path, "ssl-cert-file = c\n")
    result = run("--", "llama-server", "--port", "0", env=fakes | llama_help(9931))
    assert (result.returncode, result.stdout) == (2, b"") and b"serves TLS" in result.stderr


def test_sglangs_recipe_is_applied(wrap):
    port = reserve_port()
    recipe = (
        "A warning; from a library\n# Tuned (well)\nA=1 \\\nB='x y' \\\nsglang serve \\\n"
        f"  --model-path m \\\n  # for <this> GPU\n  --extra '{{\"a\": 1}}' \\\n  --port {port}"
    )
    env = {"FAKE_HELP": f"{SGLANG_HELP} --dry-run", "FAKE_RECIPE": recipe, "A": "mine"}
    wrapper = wrap(command="sglang serve m", env=env).wait_until_ready()
    engine = started(wrapper)
    assert engine.argv[:5] == ["serve", "--model-path", "m", "--extra", '{"a": 1}']
    assert (engine.env["A"], engine.env["B"], wrapper.address[1]) == ("mine", "x y", port)


def test_a_recipe_that_cannot_be_read_is_not_skipped(fakes):
    env = fakes | {"FAKE_HELP": f"{SGLANG_HELP} --dry-run", "FAKE_RECIPE": "sglang serve $(id)"}
    result = run("--", "sglang", "serve", "m", env=env)
    assert (result.returncode, result.stdout) == (2, b"") and b"write out" in result.stderr


def test_sglangs_rust_server_is_not_asked_for_spans(wrap, python_sdk):
    env = python_sdk | {"FAKE_HELP": SGLANG_HELP, "SGLANG_RUST_SERVER": "1"}
    assert started(wrap(command=SGLANG, env=env)).argv[6:] == ["--enable-cache-report"]


def test_a_second_engine_starts_with_default_flags(hosts, fakes):
    def start(*words):
        env = fakes | {"FAKE_MANNERS": "describes"}
        return stack.enter_context(Process([*hosts[0].launcher, BINARY, *words], env))

    with contextlib.ExitStack() as stack:
        first = start("--", "llama-server", "--port", 8001)
        first.wait_for_log("(?s)metrics on http://127.0.0.1:8711.*ready")
        second = start("--", "llama-server", "--port", 8002)
        second.wait_for_log("(?s)admin port, 8711, is taken.*ready")
        moved = "127.0.0.1", int(second.wait_for_log(r"metrics on \S+:(\d+)")[1])
        with contextlib.closing(Client(moved, hosts[0].connect)) as client:
            about = client.request("GET", "/api/about").whole_response().json()
        assert about["listen"].endswith(":8002")

        named = start("--admin-listen", "127.0.0.1:8711", "--", "llama-server", "--port", 8003)
        assert named.wait() == 1 and "Address already in use" in named.log
        first.stop()
        second.stop()


def test_a_log_that_cannot_be_opened_is_used_once_it_can(start, play, tmp_path):
    (blocker := tmp_path / "folder").touch()
    sidecar = start("--request-log", blocker / "log")
    assert "(--request-log): Not a directory" in sidecar.log
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    sidecar.wait_for_metric(LOST, 1)
    blocker.unlink()
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    sidecar.wait_for_metric(WRITTEN, 1)
    assert json.loads((blocker / "log").read_text())["outcome"] == "ok"


@pytest.mark.parametrize(
    ("name", "value"),
    [("ENDPOINT", "collector:4317"), ("CERTIFICATE", "/missing"), ("HEADERS", "a b=c")],
)
def test_a_platforms_variable_that_is_of_no_use_costs_only_the_export(wrap, collector, name, value):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, f"OTEL_EXPORTER_OTLP_{name}": value}
    wrapper = wrap(env=env).wait_until_ready()
    assert f"OTEL_EXPORTER_OTLP_{name}: " in wrapper.log and "exporting no spans" in wrapper.log
    assert status_of(wrapper) == 200


def fill(pipe):
    os.set_blocking(pipe, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(pipe, b"\n" * 4096)
    os.set_blocking(pipe, True)


def answers(port):
    with (
        contextlib.suppress(OSError, BrokenStream),
        contextlib.closing(Client(("127.0.0.1", port))) as client,
    ):
        return client.request("GET", "/v1/models").whole_response().status == 200


def test_standard_error_may_be_a_full_pipe(fakes):
    reading, writing = os.pipe()
    fill(writing)
    port = reserve_port()
    command = [BINARY, "--admin-listen", "off", "--", "llama-server", "--port", str(port)]
    env = clean_environment(fakes | {"TRACECAR_MISSPELT": "1"})
    with (
        subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=writing) as process,
        open(reading, "rb") as errors,
    ):
        os.close(writing)
        try:
            wait_until(lambda: answers(port), "the engine")
            assert b"TRACECAR_MISSPELT is no setting" in next(filter(bytes.strip, errors))
            process.send_signal(signal.SIGTERM)
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()


@preloads
def test_no_worker_waits_for_standard_error(start, tmp_path):
    env = preloading("gates") | {"GATES": str(tmp_path)}
    sidecar = start(upstream=f"http://127.0.0.1:{reserve_port()}", env=env)
    os.mkfifo(gate := tmp_path / "write")
    client = sidecar.request("POST", CHAT, ASK)
    with gate.open("w"):
        gate.unlink()
        assert client.whole_response().status == 502
        assert sidecar.request("POST", CHAT, ASK).whole_response().status == 502
        assert "cannot connect" not in sidecar.log
    sidecar.wait_for_log("cannot connect")


def test_records_stay_whole_on_a_pipe_that_the_engine_writes_to(wrap, backend):
    wrapper = wrap("--request-log", "-", manners="chatters", stdout=subprocess.PIPE)
    backend.handler = lambda call: call.respond(answer())
    client = wrapper.wait_until_ready().connect()
    long = dict.fromkeys(["X-Request-Id", "X-Session-Id", "User-Agent"], "\\" * 1000)
    for headers in [{}] * 150 + [long] + [{}] * 150:  # more than the pipe holds
        assert client.request("POST", CHAT, ASK, headers).whole_response().status == 200

    records = []
    while len(records) < 300:
        if "schema" in (line := wrapper.read_line()):
            records.append(json.loads(line))
    wrapper.wait_for_metric(WRITTEN, 300)
    assert wrapper.metric(LOST) == 1
    wrapper.wait_for_log("cannot be written whole")
    wrapper.process.stdout.close()


def test_the_rest_of_an_unquoted_credential_is_not_printed():
    result = run("--otlp-headers", "Authorization=Bearer", "sesame")
    assert result.returncode == 2 and b"needs quotes" in result.stderr
    assert b"sesame" not in result.stderr
