"""tracecar view: the viewer's API on files, with no engine."""

import gzip
import json
import subprocess

import pytest
from harness.events import ASK_STREAM, CHAT, DONE, STOP, TOK, USE
from harness.sidecar import ROOT, View, run

RELEASED = ROOT / "tests/released/0359194/requests.jsonl"


def stream(call):
    call.stream(TOK, TOK, STOP, USE, DONE)


def test_replicas_logs_are_shown_together_with_the_spans_they_had(start, play, tmp_path):
    records, traces = [], []
    for name in "ab":
        sidecar = start("--request-log", tmp_path / name, "--instance-name", name)
        play(sidecar, CHAT, ASK_STREAM, stream)
        records.append(sidecar.record())
        traces.append([span.raw for span in sidecar.trace(records[-1]["trace_id"])])
        sidecar.stop()
    zipped = tmp_path / "b.gz"
    zipped.write_bytes(gzip.compress((tmp_path / "b").read_bytes()))
    with View(tmp_path / "a", zipped) as view:
        assert view.records(2) == records
        assert view.record(file=zipped) == view.record(instance="b") == records[1]
        assert [[span.raw for span in view.trace(r["trace_id"])] for r in records] == traces
        about = view.api("/api/about")
        assert (about["live"], about["listen"], about["requests"]) == (False, None, 2)
        assert about["files"] == [str(tmp_path / "a"), str(zipped)]
        assert view.api("/api/inflight") == {"requests": []}
        assert view.admin("GET", "/").status == view.admin("GET", "/readyz").status == 200
        assert view.admin("DELETE", f"/api/traces/{records[0]['trace_id']}").status == 405
        assert view.admin("GET", "/metrics").status == 404
        view.stop()


def test_a_released_log_shows_what_it_holds_even_through_a_pipe():
    lines = [json.loads(line) for line in RELEASED.read_text().splitlines()]
    with (
        subprocess.Popen(["cat", RELEASED], stdout=subprocess.PIPE) as cat,
        View("-", stdin=cat.stdout) as view,
    ):
        assert view.api("/api/summary")["request_count"] == len(lines)
        for line in lines:
            record = view.record(span_id=line["span_id"])
            assert {key: record[key] for key in line} == line
            spans = view.trace(line["trace_id"])
            (request,) = [span for span in spans if span.span_id == line["span_id"]]
            assert request.seconds == pytest.approx(line["latency_s"], abs=1e-6)
            assert {span.kind for span in spans} <= {1, 3}
            phases = {s.name: s.seconds for s in spans if s.parent_id == request.span_id}
            for name in "queue", "prefill", "decode":
                assert phases.get(name) == pytest.approx(line[f"{name}_s"], abs=1e-6)
        view.stop()


def test_a_token_guards_it():
    with View("--admin-token", "secret", RELEASED) as view:
        assert view.admin("GET", "/api/requests").status == 401
        allowed = view.admin("GET", "/api/requests", headers={"Authorization": "Bearer secret"})
        assert allowed.status == 200
        view.stop()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 2, "no requests are kept"),
        (["--admin-listen", "x", RELEASED], 2, "HOST:PORT"),
        (["--slo", "fast", RELEASED], 2, "ttft=500ms"),
        (["--admin-token=", RELEASED], 2, "empty"),
        (["missing"], 1, "cannot read missing: No such file"),
        ([ROOT / "Makefile"], 1, "no request records"),
    ],
)
def test_what_cannot_be_shown_is_refused_with_the_cause(arguments, status, cause):
    result = run("view", "--admin-listen", "127.0.0.1:0", *arguments)
    assert result.returncode == status
    assert cause in result.stderr.decode()
