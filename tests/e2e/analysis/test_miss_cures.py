"""The cure for each kind of cache miss, on made-up logs. tests/drill tries them on real engines."""

import json

import pytest
from harness.sidecar import run


def missed(name, reason, detail=None, evidence=None, state=None, **more):
    return {
        "request_id": name,
        "span_id": name.encode().hex().ljust(16, "0"),
        "trace_timestamp_s": 1_700_000_000,
        "request_type": "chat",
        "engine": "llama.cpp",
        "outcome": "ok",
        "latency_s": 5,
        "prefill_s": 4,
        "input_length": 4000,
        "cached_tokens": 0,
        "missed_tokens": 3000,
        "previous_request_id": "before",
        "cache_miss_reason": reason,
        "cache_miss_detail": detail,
        "detail": {"cache_miss": evidence or {}, "engine_state": state or {}},
        **more,
    }


def output_of(*arguments, rows):
    result = run(*arguments, "-", input="".join(json.dumps(each) + "\n" for each in rows).encode())
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout.decode()


def cures(*rows):
    return [each["cure"] for each in json.loads(output_of("report", "--json", rows=rows))["causes"]]


def changes(cure):
    return {each["setting"]: each["value"] for each in cure["changes"]}


def evicted(subject=None, **more):
    evidence = {"subject": subject, "needed_slots": 3, "evicted_by": []}
    return missed("it", "not_reused", "evicted", evidence, {"slots": 1}, **more)


BILLING = missed(
    "billing", "system_changed", cache_miss_at="system", evidence={"subject": "billing_line"}
)
PROJECT = missed("project", "system_changed", client="claude-code")
CLOCK = missed("clock", "system_changed")


@pytest.mark.parametrize(
    ("row", "where", "expected"),
    [
        (BILLING, "client", {"CLAUDE_CODE_ATTRIBUTION_HEADER": "0"}),
        (PROJECT, "client", {"--exclude-dynamic-system-prompt-sections": None}),
        (CLOCK, "client", {}),
        (missed("it", "tools_changed", client="claude-code"), "client", {}),
        (
            missed("it", "message_changed", client="open-webui"),
            "client",
            {"RAG_SYSTEM_CONTEXT": "true"},
        ),
        (
            missed("it", "not_reused", "caching_off", {"subject": "setting"}),
            "client",
            {"cache_prompt": "true"},
        ),
        (
            missed("it", "not_reused", "caching_off", state={"prefix_caching": False}),
            "engine",
            {"--cache-prompt": None},
        ),
        (missed("it", "not_reused", "no_checkpoint"), "engine", {"--swa-full": None}),
        (evicted(context_tokens=8192), "engine", {"--parallel": "3", "--ctx-size": "24576"}),
        (
            evicted("shared_start"),
            "engine",
            {"--slot-prompt-similarity": "0"},
        ),
        (evicted(engine="Ollama"), "engine", {}),
    ],
)
def test_report_and_explain_give_the_same_cure(row, where, expected):
    [cure] = cures(row)
    assert (cure["where"], changes(cure)) == (where, expected)
    findings = json.loads(output_of("explain", "--json", row["request_id"], rows=[row]))["findings"]
    assert [each["cure"] for each in findings if each["cause"] == "cache_miss"] == [cure]


def test_misses_with_different_cures_are_reported_apart():
    assert sorted(len(cure["changes"]) for cure in cures(BILLING, PROJECT, CLOCK)) == [0, 1, 1]


def test_restart_and_an_undecided_miss_have_no_cure():
    assert cures(missed("it", "not_reused", "engine_restarted")) == [None]
    assert cures(missed("it", "not_reused")) == [None]


@pytest.mark.parametrize(
    ("unknown", "is_cause"),
    [
        ({"prefill_s": None, "ttft_s": 4}, True),
        ({"cached_tokens": None, "missed_tokens": None}, True),
        ({"prefill_s": None, "ttft_s": 4, "missed_tokens": 100}, False),
        ({"prefill_s": None, "ttft_s": 0.01, "cached_tokens": None, "missed_tokens": None}, False),
        ({"prefill_s": None}, False),
    ],
)
def test_miss_of_unknown_cost_is_a_cause_if_the_first_output_was_late(unknown, is_cause):
    rows = [BILLING | unknown]
    found = json.loads(output_of("report", "--json", rows=rows))["causes"]
    assert [(each["cause"], each["seconds"]) for each in found] == [("cache_miss", None)] * is_cause
    for command in (["report"], ["explain", "billing"]) if is_cause else ():
        text = output_of(*command, rows=rows)
        assert "CLAUDE_CODE_ATTRIBUTION_HEADER=0" in text and "nan" not in text


def test_expected_miss_is_no_cause():
    assert cures(PROJECT | {"cache_miss_detail": "expected"}) == []


def test_billing_line_is_named_with_its_switch_everywhere():
    for command in (["report"], ["explain", "billing"], ["summary"]):
        text = " ".join(output_of(*command, rows=[BILLING]).split())
        assert "CLAUDE_CODE_ATTRIBUTION_HEADER=0" in text and "billing line" in text
        assert "newest message" not in text and "in the request." not in text
