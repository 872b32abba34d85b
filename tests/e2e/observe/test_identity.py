"""Whose request it was: --session-from and --caller-from."""

import gzip
import hashlib
import json

import pytest
from harness.events import ASK, CHAT, answer
from harness.sidecar import run

KEY = "sk-SECRET-0123456789"
DIGEST = "key-" + hashlib.sha256(KEY.encode()).hexdigest()[:12]
BEARER = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture(autouse=True)
def answering_engine(engine):
    engine.handler = lambda call: call.respond(answer())


def ask(sidecar, headers=(), body=ASK):
    response = sidecar.request("POST", CHAT, body, headers).whole_response()
    return sidecar.record(trace_id=response.header("x-trace-id"))


def test_usual_clients_sessions_are_found_after_the_released_places(sidecar):
    places = [
        ("X-Session-ID", "a"),
        ("session.id", "b"),
        ("session-id", "c"),
        ("X-Claude-Code-Session-Id", "d"),
        ("X-OpenWebUI-Chat-Id", "e"),
        ("gen_ai.conversation.id", "f"),
        ("session_id", "g"),
    ]
    for first, (_, expected) in enumerate(places):
        headers = {name: value for name, value in places[first:] if "." not in name}
        entries = [f"{name}={value}" for name, value in places[first:] if "." in name]
        record = ask(sidecar, headers | {"baggage": ",".join(["other=1", *entries])})
        assert (record["session_id"], record["turn_id"]) == (expected, 0)
    record = ask(sidecar, BEARER | {"User-Agent": "agent/1", "session-id": ""})
    assert (record["session_id"], record["caller"], record["user_agent"]) == (None, None, "agent/1")


def test_first_source_that_is_present_wins_in_head_or_body(start):
    sources = "header:a, BODY:metadata.user, Baggage:b, body:user"
    sidecar = start("--session-from", sources, "--caller-from", sources)
    for headers, body, expected in [
        ({"A": "1", "baggage": "b=3"}, {"metadata": {"user": "2"}}, "1"),
        ({"baggage": "b=3"}, {"metadata": {"user": "é\n"}, "user": "4"}, "é\n"),
        ({"baggage": "b=%33"}, {"metadata": {"user": ""}, "user": "4"}, "3"),
        ({}, {"metadata": "no object", "user": 42}, "42"),
        ({"X-Session-ID": "not named"}, {"metadata": {"user": ["a list"]}}, None),
    ]:
        record = ask(sidecar, headers, ASK | body)
        assert (record["session_id"], record["caller"]) == (expected, expected)
        assert sidecar.tree(record).engine.attributes.get("tracecar.caller") == expected
    packed = gzip.compress(json.dumps(ASK | {"user": 42}).encode())
    assert ask(sidecar, {"Content-Encoding": "gzip"}, packed)["turn_id"] == 1
    assert "caller" not in sidecar.admin("GET", "/metrics").body.decode()


def test_sessions_can_be_left_unread(start):
    assert ask(start("--session-from", "none"), {"X-Session-ID": "s"})["session_id"] is None


def test_caller_is_listed_in_flight(start, engine):
    engine.handler = None
    sidecar = start("--caller-from", "body:user")
    sidecar.request("POST", CHAT, ASK | {"user": "u"})
    engine.accept()
    assert [request["caller"] for request in sidecar.api("/api/inflight")["requests"]] == ["u"]


def test_keys_digest_is_the_same_everywhere(start):
    for sidecar in (start("--caller-from", "api-key"), start("--caller-from", "API-KEY")):
        for headers in (BEARER, {"authorization": f"bearer  {KEY}"}, {"x-api-key": KEY}):
            assert ask(sidecar, headers)["caller"] == DIGEST
        assert ask(sidecar, {"Authorization": "Bearer other"})["caller"] not in (DIGEST, None)
        assert ask(sidecar, {"Authorization": "Basic dTpw"})["caller"] is None


def test_key_that_turns_up_in_a_named_place_is_recorded_as_its_digest(start, collector, tmp_path):
    flags = ["--otlp-endpoint", collector.url, "--request-log", tmp_path / "log"]
    sidecar = start("--caller-from", "header:x-user,baggage:user,body:user", *flags)
    for headers, body in [
        (BEARER | {"X-User": KEY, "X-Session-ID": f"of-{KEY}"}, {}),
        ({"X-User": f"Bearer {KEY}"}, {}),
        ({"x-api-key": KEY, "baggage": f"user={KEY}"}, {}),
        (BEARER, {"user": KEY}),
        (BEARER, {"user": f"acme:{KEY}:1"}),
        ({"api-key": KEY}, {"user": KEY}),
        ({"Authorization": KEY, "X-User": KEY}, {}),
        ({"Authorization": f"Basic {KEY}", "X-User": f"Basic {KEY}"}, {}),
        ({"Authorization": "Bearer another-key", "x-api-key": KEY, "X-User": KEY}, {}),
    ]:
        assert ask(sidecar, headers, ASK | body)["caller"] == DIGEST
    long = KEY * 100
    caller = ask(sidecar, {"Authorization": f"Bearer {long}"}, ASK | {"user": long})["caller"]
    assert caller == "key-" + hashlib.sha256(long.encode()).hexdigest()[:12]
    assert ask(sidecar, BEARER, ASK | {"user": "sk-" + "u" * 50})["caller"] == "sk-" + "u" * 50
    assert ask(sidecar, {"Authorization": "Bearer x", "X-User": "max"})["caller"] == "max"
    sidecar.stop()
    spans = json.dumps([span.raw for span in collector.spans])
    assert DIGEST in spans and "SECRET" not in spans + (tmp_path / "log").read_text() + sidecar.log


def test_wrong_source_is_refused_by_name():
    credentials = ["header:Authorization", "header:cookie", "header:X-API-KEY", "body:api_key"]
    credentials += ["header:Proxy-Authorization", "header:x-auth-token", "baggage:accessToken"]
    credentials += ["header:X-Auth", "header:X-Auth-Key"]
    cases = [(source, "would record a credential") for source in credentials]
    cases += [(source, "is not header:NAME") for source in ("x-user", "header:", "api-key:x")]
    for flag in ("--session-from", "--caller-from"):
        for source, says in cases:
            result = run("--upstream", "http://127.0.0.1:1", flag, f"header:x-auth-user,{source}")
            assert result.returncode == 2
            assert f'{flag}: "{source}" {says}' in result.stderr.decode()
    result = run("--upstream", "http://127.0.0.1:1", "--caller-from", ",".join(["header:a"] * 17))
    assert "limit of 16" in result.stderr.decode()
