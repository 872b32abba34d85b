"""openai client -> tracecar -> llama-server, exporting as docs/reference/backends.md says."""

import json
import re
import shlex
from pathlib import Path

import pytest
from harness.sidecar import ROOT
from harness.wire import wait_until
from interop.backends import PYTHON, Mlflow, Phoenix
from interop.clients import CHAT, PROMPT, TOKENS, WITH_USAGE, openai_client
from interop.programs import MODEL, Jaeger, Program

SPANS = {"POST /v1/chat/completions", "chat tiny", "queue", "prefill", "decode"}


def documented(heading, backend, protocol=None):
    """The flags of the line under `heading`, aimed at `backend`; no protocol leaves the line's."""
    page = (ROOT / "docs/reference/backends.md").read_text()
    line = re.search(rf"^## {heading}\n\n```sh\n(.*?)```", page, re.M | re.S)[1]
    _, _, _, *flags = shlex.split(line.replace("\\\n", ""))
    url = f"http://{backend.grpc_address}" if protocol == "grpc" else backend.otlp_url
    flags[flags.index("--otlp-endpoint") + 1] = url
    return flags + (["--otlp-protocol", protocol] if protocol else [])


def chat(sidecar):
    """Returns the record and the reply's text."""
    stream = openai_client(sidecar).chat.completions.create(**CHAT, **WITH_USAGE)
    text = "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)
    record = sidecar.record()
    assert len(text) == record["output_length"] == TOKENS
    return record, text


def first_text(messages):
    return messages[0]["parts"][0]["content"]


@pytest.fixture(scope="module")
def jaeger(tmp_path_factory):
    with Jaeger(tmp_path_factory.mktemp("jaeger")) as server:
        yield server


@pytest.fixture(scope="module")
def phoenix(tmp_path_factory):
    with Phoenix(tmp_path_factory.mktemp("phoenix")) as server:
        yield server


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    with Mlflow(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


@pytest.mark.parametrize("protocol", [None, "http/protobuf", "grpc"])
def test_jaeger_finds_the_request(llama, jaeger, sidecar_for, protocol):
    sidecar = sidecar_for(llama, *documented("Jaeger", jaeger, protocol), "--capture-content")
    record, text = chat(sidecar)

    def whole_trace():
        found = jaeger.find("tracecar", {"tracecar.request.id": record["request_id"]})
        return found and len(found[0]["spans"]) == len(SPANS) and found[0]

    trace = wait_until(whole_trace, "the trace")
    spans = {span["operationName"]: span for span in trace["spans"]}
    tags = {tag["key"]: tag["value"] for tag in spans["chat tiny"]["tags"]}
    assert set(spans) == SPANS and trace["traceID"].zfill(32) == record["trace_id"]
    assert tags["gen_ai.request.model"] == MODEL
    assert tags["gen_ai.usage.input_tokens"] == record["input_length"]
    assert tags["gen_ai.usage.output_tokens"] == TOKENS
    assert first_text(json.loads(tags["gen_ai.input.messages"])) == PROMPT
    assert first_text(json.loads(tags["gen_ai.output.messages"])) == text


@pytest.mark.parametrize("protocol", [None, "grpc"])
def test_phoenix_shows_model_tokens_input_and_output(llama, phoenix, sidecar_for, protocol):
    record, text = chat(sidecar_for(llama, *documented("Phoenix", phoenix, protocol)))
    row = wait_until(lambda: phoenix.row(record["trace_id"], len(SPANS)), "the trace")
    assert (row["input"]["value"], row["output"]["value"]) == (PROMPT, text)
    assert row["cumulativeTokenCountPrompt"] == record["input_length"]
    assert row["cumulativeTokenCountCompletion"] == TOKENS

    spans = phoenix.spans(record["trace_id"])
    assert set(spans) == SPANS
    assert [name for name, span in spans.items() if span["span_kind"] == "LLM"] == ["chat tiny"]
    attributes = spans["chat tiny"]["attributes"]
    assert attributes["llm.model_name"] == MODEL
    assert attributes["llm.input_messages.0.message.content"] == PROMPT
    assert attributes["llm.output_messages.0.message.content"] == text


def test_phoenix_shows_the_output_of_a_cancelled_request(one_slot_llama, phoenix, sidecar_for):
    sidecar = sidecar_for(one_slot_llama, *documented("Phoenix", phoenix))
    endless = CHAT | {"max_tokens": 10**6, "stream": True}
    with openai_client(sidecar).chat.completions.create(**endless) as stream:
        seen = next(filter(None, (chunk.choices[0].delta.content for chunk in stream)))
    record = sidecar.record()
    trace_id, count = record["trace_id"], len(sidecar.trace(record["trace_id"]))
    wait_until(lambda: phoenix.row(trace_id, count), "the trace")
    attributes = phoenix.spans(trace_id)["chat tiny"]["attributes"]
    assert record["outcome"] == "cancelled"
    assert attributes["llm.output_messages.0.message.content"].startswith(seen)


def test_phoenix_files_a_trace_under_the_named_project(llama, phoenix, sidecar_for):
    project = ["--resource-attributes", "openinference.project.name=mine"]
    record, _ = chat(sidecar_for(llama, *documented("Phoenix", phoenix), *project))
    assert wait_until(lambda: phoenix.row(record["trace_id"], len(SPANS), "mine"), "the trace")


@pytest.mark.parametrize(("span_usage", "times"), [("true", 2), ("false", 1)])
def test_phoenix_counts_an_instrumented_callers_tokens_once_without_span_usage(
    llama, phoenix, sidecar_for, tmp_path, span_usage, times
):
    sidecar = sidecar_for(llama, *documented("Phoenix", phoenix), f"--span-usage={span_usage}")
    script = Path(__file__).with_name("instrumented_agent.py")
    with Program(tmp_path, [PYTHON, script, sidecar.url, phoenix.url, json.dumps(CHAT)]) as agent:
        assert agent.wait() == 0, agent.log
    record = sidecar.record()
    row = wait_until(lambda: phoenix.row(record["trace_id"], len(SPANS) + 2), "the trace")
    assert row["cumulativeTokenCountPrompt"] == times * record["input_length"]
    assert row["cumulativeTokenCountCompletion"] == times * TOKENS


@pytest.mark.parametrize("protocol", [None, "http/protobuf"])
def test_mlflow_shows_model_tokens_input_and_output(llama, mlflow, sidecar_for, protocol):
    record, text = chat(sidecar_for(llama, *documented("MLflow", mlflow, protocol)))
    row = mlflow.wait_until(lambda: mlflow.row(record["trace_id"]), "list the trace", 60)
    assert json.loads(row["request_preview"]) == PROMPT
    assert json.loads(row["response_preview"]) == text
    usage = json.loads(row["trace_metadata"]["mlflow.trace.tokenUsage"])
    assert (usage["input_tokens"], usage["output_tokens"]) == (record["input_length"], TOKENS)

    spans = mlflow.spans(record["trace_id"])
    attributes = spans["chat tiny"]
    assert set(spans) == SPANS
    assert (attributes["mlflow.spanType"], attributes["mlflow.llm.model"]) == ("CHAT_MODEL", MODEL)
    assert first_text(attributes["mlflow.spanInputs"]) == PROMPT
    assert first_text(attributes["mlflow.spanOutputs"]) == text
