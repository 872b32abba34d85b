"""Which program sent a request, and which of its subagents."""

import json

import pytest
from harness.events import ASK, CHAT, answer
from harness.sidecar import run

CLAUDE = {"User-Agent": "claude-cli/2.1.358 (external, sdk-cli)"}
CODEX = {"User-Agent": "codex_exec/0.177.3 (Debian 12.0.0; x86_64) unknown", "thread-id": "t"}
OPENCODE = {"User-Agent": "opencode/1.18.21", "X-Session-Id": "s"}
SUBAGENT = CLAUDE | {"x-claude-code-agent-id": "a1"}


@pytest.fixture(autouse=True)
def answering_engine(engine):
    engine.handler = lambda call: call.respond(answer())


def ask(sidecar, headers):
    response = sidecar.request("POST", CHAT, ASK, headers).whole_response()
    return sidecar.record(trace_id=response.header("x-trace-id"))


def test_client_and_subagent_are_known_by_their_headers(sidecar):
    for headers, client, agent in [
        (CLAUDE, "claude-code", None),
        (SUBAGENT, "claude-code", "a1"),
        (CLAUDE | {"x-claude-code-agent-id": ""}, "claude-code", None),
        (CODEX, "codex", None),
        (CODEX | {"x-codex-parent-thread-id": "p"}, "codex", "t"),
        (OPENCODE, "opencode", None),
        (OPENCODE | {"x-parent-session-id": "p"}, "opencode", "s"),
        ({"User-Agent": "Python/3.11 aiohttp/3", "X-OpenWebUI-Chat-Id": "c"}, "open-webui", None),
        ({"User-Agent": "qwencode/0.9 (linux; x64)"}, "qwen-code", None),
        ({"User-Agent": "not claude-cli/1", "x-claude-code-agent-id": "a1"}, None, None),
        ({"User-Agent": "claude"}, None, None),
        ({}, None, None),
    ]:
        record = ask(sidecar, headers)
        assert (record["client"], record["agent_id"]) == (client, agent), headers
        attributes = sidecar.tree(record).engine.attributes
        assert attributes.get("tracecar.client") == client
        assert attributes.get("tracecar.agent.id") == agent


def test_key_in_the_agents_header_is_recorded_as_its_digest(sidecar):
    key = "sk-SECRET-0123456789"
    record = ask(sidecar, CLAUDE | {"x-claude-code-agent-id": key, "x-api-key": key})
    assert record["agent_id"].startswith("key-")


def test_client_and_subagent_are_listed_in_flight(sidecar, engine):
    engine.handler = None
    sidecar.request("POST", CHAT, ASK, SUBAGENT)
    engine.accept()
    [request] = sidecar.api("/api/inflight")["requests"]
    assert (request["client"], request["agent_id"]) == ("claude-code", "a1")


def test_requests_are_selected_and_grouped_by_client(start, tmp_path):
    flags = "--data-dir", tmp_path / "data", "--request-log", tmp_path / "log"
    sidecar = start(*flags)
    for headers in (CLAUDE, SUBAGENT, CODEX, {}):
        ask(sidecar, headers)
    sidecar.stop()
    sidecar = start(*flags)
    for query, count in [("client=claude-code", 2), ("agent_id=a1", 1), ("q=CODEX", 1)]:
        assert len(sidecar.api(f"/api/requests?{query}")["requests"]) == count
    expected = {"claude-code": 2, "codex": 1, "(none)": 1}
    for source in ("data", "log"):
        groups = json.loads(run("summary", "--json", "--by", "client", tmp_path / source).stdout)
        assert {name: group["request_count"] for name, group in groups.items()} == expected
    groups = sidecar.api("/api/summary?by=client")["groups"]
    assert [group["name"] for group in groups][:1] == ["claude-code"]
