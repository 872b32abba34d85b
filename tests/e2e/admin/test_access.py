"""Who may call: from loopback, and from another host in a network of the test's own."""

import contextlib
import subprocess
import sys

import pytest
from harness.engine_spans import JSON, batch, span
from harness.events import ASK, CHAT, Parent, answer
from harness.fakes import started
from harness.network import CALLER_IPV4, SERVER_IPV4, SERVER_IPV6
from harness.process import Process
from harness.sidecar import BINARY, ROOT
from harness.wire import Client

TRACE = f"/api/traces/{'1' * 32}"
OPEN_TO_ALL = [("GET", "/healthz"), ("GET", "/readyz"), ("GET", "/metrics")]
PRIVATE = [("GET", "/"), ("GET", "/api/requests"), ("GET", "/api/inflight"), ("DELETE", TRACE)]
PRIVATE += [("POST", "/v1/traces", batch(span(Parent().trace_id)), JSON)]


def ask(host, address, *request, **parts):
    with contextlib.closing(Client(address, host.connect)) as client:
        return client.request(*request, **parts).whole_response()


@pytest.fixture
def public(hosts):
    """Starts tracecar on the server's host, with its ports on every address."""
    with contextlib.ExitStack() as stack:

        def public(*flags):
            own = ["--upstream", "http://127.0.0.1:1", "--admin-listen", "[::]:8711"]
            own += ["--join-engine-spans", "--otlp-grpc-listen", ":4317"]
            process = stack.enter_context(Process([*hosts[0].launcher, BINARY, *own, *flags]))
            stack.callback(process.stop)
            process.wait_for_log("exporting")
            return process

        yield public


def statuses(host, address, requests):
    return [ask(host, (address, 8711), *request).status for request in requests]


def grpc_code(host, address):
    script = (
        "import grpc; from harness.otlp import grpc_export\n"
        f"try: grpc_export(('{address}', 4317), b''); print('OK')\n"
        "except grpc.RpcError as error: print(error.code().name)"
    )
    command = [*host.launcher, sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=ROOT / "tests", text=True, timeout=60).strip()


def test_other_hosts_get_only_health_and_metrics(hosts, public):
    server, caller = hosts
    assert "--admin-open" in public().log
    for address in SERVER_IPV4, SERVER_IPV6:
        assert statuses(caller, address, OPEN_TO_ALL) == [200] * 3
        assert statuses(caller, address, PRIVATE) == [403] * 5
    for address in "127.0.0.1", "::1":
        assert statuses(server, address, PRIVATE) == [200, 200, 200, 204, 200]
    assert grpc_code(caller, SERVER_IPV4) == "PERMISSION_DENIED"
    assert grpc_code(server, "127.0.0.1") == "OK"


def test_admin_open_lets_them_in(hosts, public):
    assert "warning: with --admin-open" in public("--admin-open").log
    assert statuses(hosts[1], SERVER_IPV4, PRIVATE) == [200, 200, 200, 204, 200]
    assert grpc_code(hosts[1], SERVER_IPV4) == "OK"


def test_so_does_the_token_which_admin_open_does_not_replace(hosts, public):
    public("--admin-token", "sesame", "--admin-open")
    assert statuses(hosts[1], SERVER_IPV4, PRIVATE) == [200, 401, 401, 401, 401]
    token = {"Authorization": "Bearer sesame"}
    assert statuses(hosts[1], SERVER_IPV4, [("GET", "/api/requests", None, token)]) == [200]


@pytest.mark.parametrize("token", ["sesame\n", " sesame\r\n"])
def test_space_around_the_token_is_no_part_of_it(start, token):
    sidecar = start(env={"TRACECAR_ADMIN_TOKEN": token})
    assert sidecar.admin("GET", "/metrics", None, {"Authorization": "Bearer sesame"}).status == 200
    assert sidecar.admin("GET", "/metrics").status == 401


@pytest.mark.parametrize("variable", ["", " ", "\n", None])
def test_an_empty_token_locks_the_port_and_nothing_else(start, play, tmp_path, variable):
    (tmp_path / "conf").write_text("admin-token =\n" if variable is None else "")
    env = {} if variable is None else {"TRACECAR_ADMIN_TOKEN": variable}
    sidecar = start("--config", tmp_path / "conf", "--admin-open", env=env)
    assert play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))[1].status == 200
    assert [sidecar.admin(*request).status for request in OPEN_TO_ALL] == [200, 200, 403]
    for headers in {}, {"Authorization": "Bearer "}:
        refused = sidecar.admin("GET", "/api/requests", None, headers)
        assert refused.status == 403 and "set but empty" in refused.json()["message"]
    assert "set but empty" in sidecar.log


def wrap_publicly(wrap, hosts, command, *flags, **options):
    options |= {"manners": "describes", "launcher": hosts[0].launcher}
    return wrap(*flags, command=command, **options).wait_until_ready()


def test_the_engine_sees_which_callers_are_not_on_loopback(wrap, hosts):
    server, caller = hosts
    wrap_publicly(wrap, hosts, "OLLAMA_HOST=0.0.0.0 ollama serve")
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    calls = [(server, "127.0.0.1"), (caller, SERVER_IPV4), (server, "::1"), (caller, SERVER_IPV6)]
    for headers in {}, {}, upgrade:
        peers = [ask(h, (a, 11434), "GET", "/", headers=headers).json()["peer"] for h, a in calls]
        assert peers == ["127.0.0.1", SERVER_IPV4] * 2


@pytest.mark.parametrize("upstream", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize(
    "command", ["OLLAMA_HOST=0.0.0.0:8000 ollama serve", "vllm serve m --port 8000"]
)
def test_so_does_one_that_is_not_moved(wrap, hosts, command, upstream):
    flags = "--upstream", f"http://{upstream}:8000", "--listen", "[::]:8710"
    wrapper = wrap_publicly(wrap, hosts, command, *flags)
    calls = [(hosts[0], "127.0.0.1"), (hosts[1], SERVER_IPV4), (hosts[1], SERVER_IPV6)]
    peers = [ask(host, (address, 8710), "GET", "/").json()["peer"] for host, address in calls]
    assert peers == ["127.0.0.1", SERVER_IPV4, SERVER_IPV4]
    assert ("FORWARDED_ALLOW_IPS" in started(wrapper).env) == ("vllm" in command)


@pytest.mark.parametrize("hosts", [False], indirect=True)
def test_so_it_does_on_a_host_with_only_ipv6(wrap, hosts):
    wrap_publicly(wrap, hosts, "OLLAMA_HOST=0.0.0.0 ollama serve")
    assert ask(hosts[0], ("127.0.0.1", 11434), "GET", "/").json()["peer"] == "::1"
    assert ask(hosts[1], (SERVER_IPV6, 11434), "GET", "/").json()["peer"] == SERVER_IPV6


def test_uvicorn_learns_the_callers_address_and_believes_nothing_else(wrap, hosts):
    wrapper = wrap_publicly(wrap, hosts, "vllm serve m")
    trusted = started(wrapper).env["FORWARDED_ALLOW_IPS"].split(",")
    assert trusted == ["127.0.0.1", SERVER_IPV4, SERVER_IPV6]
    claims = {"X-Forwarded-For": "127.0.0.1", "X-Forwarded-Proto": "https"}
    remote = ask(hosts[1], (SERVER_IPV4, 8000), "GET", "/", headers=claims).json()["head"]
    local = ask(hosts[0], ("127.0.0.1", 8000), "GET", "/", headers=claims).json()["head"]
    assert f"x-forwarded-for: 127.0.0.1, {CALLER_IPV4}" in remote
    assert ["x-forwarded-proto: https" in head for head in (remote, local)] == [False, True]
