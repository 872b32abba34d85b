"""The filter `cause`, and /api/events."""

import json
import os
import signal

import pytest
from harness.events import ASK, CHAT, answer
from harness.fakes import started
from harness.made_up_rows import EPOCH_S, spell, steady, traffic
from harness.ports import reserve_port
from harness.sidecar import View


def ids(server, query):
    return [each["request_id"] for each in server.api(f"/api/requests?{query}")["requests"]]


def check_filter(server):
    assert ids(server, "cause=errors") == ["failed-2", "failed-0"]
    assert ids(server, "cause=errors&limit=1") == ["failed-2"]
    assert ids(server, "cause=errors&q=-0") == ["failed-0"]
    assert sorted(ids(server, "cause=errors&order=slowest")) == ["failed-0", "failed-2"]
    assert ids(server, "cause=kv_full") == []
    [entry] = server.api("/api/report?outcome=error")["causes"]
    assert entry["harmed_answers"]
    assert ids(server, f"cause=errors:{entry['variant']}") == ["failed-2", "failed-0"]
    assert ids(server, "cause=errors:another") == []
    assert server.api("/api/summary?cause=errors")["request_count"] == 2
    assert sum(p["request_count"] for p in server.api("/api/series?cause=errors")["series"]) == 2
    refusal = server.admin("GET", "/api/requests?cause=gremlins")
    assert refusal.status == 400 and refusal.json()["message"].endswith("or unexplained")


def test_the_requests_of_a_cause_are_the_same_wherever_they_are_kept(start, play, tmp_path):
    data, log = tmp_path / "data", tmp_path / "log"
    for flags in [], ["--data-dir", data, "--request-log", log]:
        sidecar = start(*flags)
        for number, status in enumerate([500, 200, 500, 200]):
            name = f"{'fine' if status == 200 else 'failed'}-{number}"
            reply = lambda call, status=status: call.respond(answer(), status)  # noqa: E731
            play(sidecar, CHAT, ASK, reply, {"X-Request-Id": name})
        check_filter(sidecar)
        sidecar.stop()
    check_filter(start("--data-dir", data))
    for path in data, log:
        with View(path) as view:
            check_filter(view)


@pytest.mark.parametrize("is_foreign_first", [True, False])
def test_a_viewed_log_is_reported_whole(tmp_path, is_foreign_first):
    failed = {"request_id": "failed", "trace_id": "a" * 32, "span_id": "b" * 16, "outcome": "error"}
    rows = [{"latency_s": 1, "trace_id": 5}, {"latency_s": 1, "error": "no", **failed}]
    log = tmp_path / "log"
    log.write_text(
        "".join(json.dumps(row) + "\n" for row in rows[:: 1 if is_foreign_first else -1])
    )
    with View(log) as view:
        assert view.api("/api/report")["requests"] == 2
        assert view.api("/api/summary?cause=errors")["request_count"] == 1


def test_a_slow_spell_or_replica_leads_to_its_requests_however_far_one_narrows(tmp_path):
    rows = [*traffic(spell(2), "a"), *traffic(steady, "b"), *traffic(lambda at_s: 2, "c")]
    log = tmp_path / "log"
    log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    inside = f"since={EPOCH_S + 1500}&until={EPOCH_S + 1600}"
    with View(log) as view:
        for query, instances in ("", "ac"), ("instance=c", "c"), ("instance=b", ""), (inside, "ac"):
            causes = view.api(f"/api/report?{query}")["causes"]
            assert sorted(each["instance"] for each in causes) == list(instances)
            for each in causes:
                its = f"{query}&instance={each['instance']}&cause=unexplained:{each['variant']}"
                assert view.api(f"/api/summary?{its}")["request_count"] == each["requests"]
        assert [each["requests"] for each in causes] == [20, 20]


def test_a_spell_is_found_by_any_range_that_it_overlaps(start, serve):
    port = reserve_port()
    sidecar = start(upstream=f"http://127.0.0.1:{port}")
    sidecar.request("POST", CHAT, ASK).whole_response()
    since_s = sidecar.wait_for_engine(state="down")["since_s"]
    serve(port=port)
    back_s = sidecar.wait_for_engine(state="serving")["since_s"]
    [spell] = sidecar.api("/api/events")["spells"]
    assert spell["state"] == "down"
    assert (spell["start_s"], spell["end_s"]) == pytest.approx((since_s, back_s), abs=0.5, rel=0)
    middle_s = (spell["start_s"] + spell["end_s"]) / 2
    assert sidecar.api(f"/api/events?since={middle_s}&until={middle_s}")["spells"] == [spell]
    assert sidecar.api(f"/api/events?since={spell['end_s'] + 0.001}")["spells"] == []


def test_a_hang_is_one_spell_and_a_restart_names_what_changed(wrap, backend, tmp_path):
    flags = "--data-dir", tmp_path / "data", "--instance-name", "one"
    wrapper = wrap(*flags, command="llama-server --port PORT -np 1").wait_until_ready()
    pid = started(wrapper).pid
    os.kill(pid, signal.SIGSTOP)
    client = wrapper.request("POST", CHAT, ASK)
    since_s = wrapper.wait_for_engine(state="hung")["since_s"]
    os.kill(pid, signal.SIGCONT)
    backend.accept().respond(answer())
    client.whole_response()
    wrapper.wait_for_engine(state="serving")
    wrapper.stop()

    wrapper = wrap(*flags, command="llama-server --port PORT -np 4").wait_until_ready()
    events = wrapper.api("/api/events")
    [spell], [first, second] = events["spells"], events["runs"]
    assert (spell["state"], spell["run_id"]) == ("hung", first["id"])
    assert spell["start_s"] == pytest.approx(since_s, abs=0.01, rel=0)
    assert spell["start_s"] < spell["end_s"] <= first["end_s"]
    assert first["since_previous"] is None
    assert second["since_previous"]["changes"]["--parallel"] == ["1", "4"]
    assert wrapper.api(f"/api/events?since={second['start_s']}")["runs"] == [second]


def test_a_slow_replica_is_still_named_in_its_own_file(tmp_path):
    for name, slowness in ("a", steady), ("b", lambda at_s: 2):
        rows = traffic(slowness, name)
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    with View(tmp_path / "a", tmp_path / "b") as view:
        assert view.api(f"/api/report?file={tmp_path}/a")["causes"] == []
        (found,) = view.api(f"/api/report?file={tmp_path}/b")["causes"]
        assert (found["instance"], found["requests"]) == ("b", 720)
