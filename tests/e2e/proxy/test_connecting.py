"""Name lookups and connections that never finish."""

import contextlib
import socket
from pathlib import Path

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, TOK
from harness.marks import preloads
from harness.sidecar import preloading
from harness.wire import wait_until

SYN_SENT = "02"
UNREACHABLE = "127.255.255.255"  # connect() itself refuses a broadcast address


@contextlib.contextmanager
def silent_port(host="127.0.0.1", port=0):
    """A listener whose backlog is full, so that connecting to it neither succeeds nor fails."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=0)
    except OSError as error:
        pytest.skip(f"cannot listen on {host}: {error}")
    with listener, socket.create_connection(listener.getsockname()[:2]):
        yield listener.getsockname()[1]


def is_connecting_to(port):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return any(row[2].endswith(f":{port:04X}") and row[3] == SYN_SENT for row in rows)


def assert_serves(sidecar):
    assert sidecar.request("CONNECT", "h:1").whole_response().status == 501


@preloads
def test_leaving_during_a_name_lookup_does_not_hold_up_the_worker(start):
    env = preloading("scripted_resolver")
    sidecar = start("--workers", "1", upstream="http://stuck.invalid", env=env)
    client = sidecar.request("POST", CHAT, ASK)
    sidecar.wait_for_log("the lookup has begun")
    client.close()
    assert sidecar.record()["outcome"] == "cancelled"
    assert_serves(sidecar)


@preloads
def test_a_stuck_lookup_of_the_collector_does_not_hold_up_the_exit(start, engine):
    engine.handler = lambda call: call.stream(TOK, DONE)
    sidecar = start("--otlp-endpoint", "http://stuck.invalid", env=preloading("scripted_resolver"))
    assert sidecar.request("POST", CHAT, ASK_STREAM).whole_response().body == TOK + DONE
    sidecar.wait_for_log("the lookup has begun")
    sidecar.stop()
    assert "4 spans were dropped" in sidecar.log


def test_leaving_while_the_engine_is_being_connected_to(start):
    with silent_port() as port:
        sidecar = start("--connect-timeout", "1h", upstream=f"http://127.0.0.1:{port}")
        client = sidecar.request("POST", CHAT, ASK)
        wait_until(lambda: is_connecting_to(port), "the attempt to begin")
        client.close()
        assert sidecar.record()["outcome"] == "cancelled"
        wait_until(lambda: not is_connecting_to(port), "the attempt to end")
        assert_serves(sidecar)


def test_connect_timeout_gives_502(start):
    with silent_port() as port:
        sidecar = start("--connect-timeout", "50ms", upstream=f"http://127.0.0.1:{port}")
        response = sidecar.request("POST", CHAT, ASK).whole_response()
        assert response.status == 502
        assert "cannot connect to the engine" in response.json()["error"]["message"]
        assert_serves(sidecar)


@preloads
@pytest.mark.parametrize("silent_host", ["127.0.0.2", "::1"], ids=["in-turn", "raced"])
def test_an_abandoned_address_leaves_other_requests_alone(start, engine, silent_host):
    """The bystanders take the descriptor number that the abandoned attempt gave up."""
    env = preloading("scripted_resolver") | {"ADDRESSES": f"{silent_host} 127.0.0.1"}
    upstream = f"http://many.invalid:{engine.port}"
    sidecar = start("--connect-timeout", "3s", upstream=upstream, env=env)
    with silent_port(silent_host, engine.port):
        leaver = sidecar.request("POST", CHAT, ASK_STREAM)
        leavers_call = engine.accept().start().send(TOK)
    assert leaver.response().read_exactly(len(TOK)) == TOK
    bystanders = [(sidecar.request("POST", CHAT, ASK_STREAM), engine.accept()) for _ in range(4)]

    leaver.close()
    assert leavers_call.peer.is_closed_by_peer()
    for client, call in bystanders:
        call.stream(TOK, DONE)
        assert client.whole_response().body == TOK + DONE


@preloads
@pytest.mark.parametrize("failing_hosts", ["127.0.0.2", "::1", " ".join([UNREACHABLE] * 3)])
def test_the_next_address_is_tried_when_one_fails(start, engine, failing_hosts):
    env = preloading("scripted_resolver") | {"ADDRESSES": f"{failing_hosts} 127.0.0.1"}
    upstream = f"http://many.invalid:{engine.port}"
    sidecar = start("--connect-timeout", "1h", upstream=upstream, env=env)
    client = sidecar.request("POST", CHAT, ASK_STREAM)
    engine.accept().stream(TOK, DONE)
    assert client.whole_response().body == TOK + DONE
