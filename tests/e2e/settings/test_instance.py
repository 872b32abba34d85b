"""--instance-name, which tells replicas apart."""

import socket

import pytest
from harness.events import ASK_STREAM, CHAT, DONE, TOK
from harness.sidecar import run

FROM_PLATFORM = {"OTEL_RESOURCE_ATTRIBUTES": "team=a,service.instance.id=pod-7"}


@pytest.mark.parametrize(
    ("flags", "env", "name", "label"),
    [
        ([], {}, socket.gethostname(), None),
        (["--instance-name", 'gpu "1"\\é'], {}, 'gpu "1"\\é', r"gpu \"1\"\\é"),
        ([], FROM_PLATFORM, "pod-7", None),
        (["--instance-name", "flag"], FROM_PLATFORM, "flag", None),
    ],
)
def test_one_name_in_records_spans_and_metrics(start, engine, flags, env, name, label):
    engine.handler = lambda call: call.stream(TOK, DONE)
    sidecar = start(*flags, env=env)
    sidecar.connect().request("POST", CHAT, ASK_STREAM).whole_response()
    record = sidecar.record()
    assert record["instance"] == name
    for span in sidecar.trace(record["trace_id"]):
        assert span.resource["service.instance.id"] == name
        assert span.resource["host.name"] == socket.gethostname()
    build = f'tracecar_build_info{{instance_name="{label or name}",version='
    assert build in sidecar.admin("GET", "/metrics").body.decode()


def test_a_name_that_records_could_not_hold_is_refused():
    result = run("--upstream", "http://127.0.0.1:1", "--instance-name", "n" * 1025)
    assert result.returncode == 2
    assert b"--instance-name" in result.stderr and b"1024 bytes" in result.stderr
