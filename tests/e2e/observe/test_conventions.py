"""Finish reasons and token counts on the engine request span."""

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, TOK, answer, delta
from harness.spans import Tree

REASONS = "gen_ai.response.finish_reasons"
CACHE = {"cache_creation_input_tokens": 4, "cache_read_input_tokens": 2}
MESSAGE = {
    "content": [{"type": "text", "text": "r"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 1, "output_tokens": 3, **CACHE},
}
USAGE = {
    "gen_ai.usage.input_tokens": 7,
    "gen_ai.usage.output_tokens": 3,
    "gen_ai.usage.cache_read.input_tokens": 2,
    "gen_ai.usage.cache_write.input_tokens": 4,
    "gen_ai.usage.cache_creation.input_tokens": 4,
}


@pytest.mark.parametrize(
    ("n", "events", "expected"),
    [
        (2, [TOK, delta(1, "stop"), delta(0, "length"), DONE], ["length", "stop"]),
        (2, [TOK, delta(1, "stop")], ["error", "stop"]),
        (3, [delta(0, "stop"), delta(1, content="a")], ["stop", "error", "error"]),
        (1, [TOK], ["error"]),
        (1, [], None),
    ],
    ids=["whole", "one cut", "one unseen", "cut", "never began"],
)
def test_finish_reasons_keep_their_positions(sidecar, play, n, events, expected):
    play(sidecar, CHAT, ASK_STREAM | {"n": n}, lambda call: call.stream(*events))
    assert sidecar.tree(sidecar.record()).engine.attributes.get(REASONS) == expected


def test_dialect_without_finish_reasons_is_given_none(sidecar, play):
    route, reply = "/v2/models/m/generate", {"text_output": "a"}
    play(sidecar, route, {"text_input": "q"}, lambda call: call.respond(reply))
    assert REASONS not in sidecar.tree(sidecar.record()).engine.attributes


def usage_of(span):
    return {key: value for key, value in span.attributes.items() if ".usage." in key}


@pytest.mark.parametrize("span_usage", [True, False])
def test_span_usage_decides_only_what_is_exported(start, play, collector, span_usage):
    sidecar = start("--otlp-endpoint", collector.url, f"--span-usage={span_usage}")
    play(sidecar, "/v1/messages", ASK, lambda call: call.respond(MESSAGE))
    record = sidecar.record()
    stored = sidecar.tree(record).engine
    spans = collector.wait_for(len(sidecar.trace(record["trace_id"])))
    exported = Tree(spans, record["span_id"]).engine

    assert usage_of(stored) == USAGE and record["input_length"] == 7
    assert usage_of(exported) == (USAGE if span_usage else {})
    assert exported.attributes | USAGE == stored.attributes
    assert "droppedAttributesCount" not in exported.raw


def test_metrics_count_tokens_without_span_usage(start, play):
    sidecar = start("--span-usage=false")
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    sidecar.wait_for_metric("tracecar_input_tokens_total", 3)
