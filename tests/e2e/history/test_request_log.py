import json
import os
import signal
import subprocess

import pytest
from harness.events import ASK, CHAT, Parent, answer
from harness.sidecar import summary_of
from harness.wire import wait_until

KEYS = """actual_output_tokens cached_tokens client_blocked_s decode_s effective_input_length error
finish_reason input_length latency_s load_s max_stall_s model outcome output_chunks output_length
phase prefill_s queue_s request_id request_type requested_output_tokens route schema session_id
span_id status stream tpot_s trace_id trace_timestamp_s ttft_s turn_id
client agent_id
caller decode_source detail error_type generated_nothing kept prefill_source queue_source sampled
cache_miss_at cache_miss_bytes cache_miss_offset cache_miss_reason missed_tokens previous_request_id
cache_miss_detail
concurrency timeline user_agent instance engine context_tokens prompt_truncated"""
WRITTEN = "tracecar_request_log_written_lines_total"
LOST = "tracecar_request_log_lost_lines_total"


@pytest.fixture(autouse=True)
def answering_engine(engine):
    engine.handler = lambda call: call.respond(answer())


def ask(sidecar, count=1, headers=()):
    client = sidecar.connect()
    for _ in range(count):
        assert client.request("POST", CHAT, ASK, headers).whole_response().status == 200


def test_a_line_for_each_inference_request_sampled_or_not(start, tmp_path):
    path = tmp_path / "new" / "folders" / "log"
    sidecar = start("--request-log", path)
    ask(sidecar, headers=Parent("00").headers)
    sidecar.request("GET", "/v1/models").whole_response()
    ask(sidecar)
    sidecar.wait_for_metric(WRITTEN, 2)
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    assert rows == sidecar.records(2)
    assert list(rows[0]) == sorted(KEYS.split()) and rows[0]["schema"] == 1

    live = sidecar.api("/api/summary")
    assert live.pop("window")["requests"] == 2
    assert summary_of(path) == live


def test_restart_appends_after_closing_a_torn_line(start, tmp_path):
    path = tmp_path / "log"
    path.write_text('{"latency_s":1}\n{"torn')
    for _ in range(2):
        sidecar = start("--request-log", path)
        ask(sidecar)
        sidecar.stop()
    old, torn, *new = path.read_text().splitlines()
    assert (old, torn) == ('{"latency_s":1}', '{"torn')
    assert [json.loads(line)["outcome"] for line in new] == ["ok", "ok"]


def test_sighup_reopens(start, tmp_path):
    path = tmp_path / "log"
    sidecar = start("--request-log", path)
    ask(sidecar)
    sidecar.wait_for_metric(WRITTEN, 1)
    rotated = path.rename(tmp_path / "log.1")
    sidecar.signal(signal.SIGHUP)
    wait_until(path.exists)
    ask(sidecar, 2)
    sidecar.stop()
    assert (rotated.read_text().count("\n"), path.read_text().count("\n")) == (1, 2)


def test_standard_output_holds_only_records(start):
    sidecar = start("--request-log", "-", stdout=subprocess.PIPE)
    ask(sidecar)
    sidecar.stop()
    assert json.loads(sidecar.process.stdout.read())["model"] == "m"


def test_full_disk_is_logged_once_and_counted(start):
    sidecar = start("--request-log", "/dev/full")
    for lost in (5, 10):
        ask(sidecar, 5)
        sidecar.wait_for_metric(LOST, lost)
    sidecar.stop()
    assert sidecar.log.count("No space left") == 1


def test_stuck_disk_stops_neither_traffic_nor_exit(start, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    sidecar = start("--request-log", tmp_path / "pipe", "--max-log-queue-size", "64KiB")
    ask(sidecar, 400)
    lost, queued = sidecar.metric(LOST), sidecar.metric("tracecar_request_log_queued_lines")
    assert lost > 0 and lost + queued + sidecar.metric(WRITTEN) == 400
    sidecar.stop()
    assert "losing lines" in sidecar.log and "lines unwritten" in sidecar.log
