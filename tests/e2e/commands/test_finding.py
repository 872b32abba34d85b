"""The commands find the default history by themselves, and read a running sidecar by its URL."""

import json
import re
import socket
import subprocess
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from harness.events import ASK, CHAT, answer
from harness.fakes import VLLM
from harness.made_up_day import START_S
from harness.ports import reserve_port
from harness.process import clean_environment
from harness.sidecar import View, run

COMMANDS = [["report"], ["summary"], ["explain", "last"], ["compare"], ["view"]]


@pytest.fixture
def home(tmp_path):
    return {"XDG_STATE_HOME": str(tmp_path / "state")}


def send(sidecar, engine, request_id, status=200):
    client = sidecar.request("POST", CHAT, ASK, {"X-Request-Id": request_id})
    call = engine.accept()
    call.respond(answer() if status == 200 else {"error": {"type": "broken"}}, status)
    assert client.whole_response().status == status


def json_of(command, *arguments, **options):
    result = run(command, "--json", *arguments, text=True, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def paste_example(report, **options):
    command = re.search(r"(?s)\[errors\].*?See: ([^\n]*)", report)[1]
    options |= {"capture_output": True, "text": True, "timeout": 60, "check": True}
    return subprocess.run(["bash", "-c", command], **options).stdout


@pytest.mark.parametrize("command", COMMANDS, ids=lambda words: words[0])
@pytest.mark.parametrize("env", [{}, {"XDG_STATE_HOME": "", "HOME": ""}], ids=["empty", "homeless"])
def test_with_nothing_kept_it_says_how_to_get_something(command, env):
    result = run(*command, env=env, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert "tracecar -- ollama serve" in result.stderr and "http://127.0.0.1:8711" in result.stderr


def test_every_default_directory_is_read_and_named(wrap, backend, home, tmp_path):
    ended, running, damaged = (wrap(env=home).wait_until_ready() for _ in range(3))
    root = tmp_path / "state/tracecar"
    send(ended, backend, "failed", 500)
    ended.stop()
    damaged.stop()
    (root / f"llama.cpp-{damaged.asked_port}/format").write_text("something else")
    send(running, backend, "latest")
    running.wait_for_metric("tracecar_history_written_requests_total", 1)

    result = run("summary", "--json", env=home, text=True)
    assert json.loads(result.stdout)["request_count"] == 2
    for wrapper in ended, running:
        assert f"reading {root}/llama.cpp-{wrapper.asked_port}\n" in result.stderr
    assert f"leaving out {root}/llama.cpp-{damaged.asked_port}" in result.stderr
    last = json_of("explain", "last", env=home)
    assert last["request_id"] == "latest"
    assert json_of("explain", last["span_id"][:8], env=home) == last
    report = run("report", env=home, text=True).stdout
    assert "Request failed " in paste_example(report, env=clean_environment(home))
    with View(env=home) as view:
        assert len(view.api("/api/requests")["requests"]) == 2


def test_two_engines_of_one_kind_are_told_apart(wrap, backend, home):
    failing = wrap(command="llama-server --port PORT -np 1", env=home).wait_until_ready()
    send(failing, backend, "failed", 500)
    healthy = wrap(command="llama-server --port PORT -np 2", env=home).wait_until_ready()
    send(healthy, backend, "fine")
    failing.stop()
    healthy.stop()

    report = json_of("report", env=home)
    names = [f"{socket.gethostname()}:{each.asked_port}" for each in (failing, healthy)]
    assert sorted(engine["instance"] for engine in report["engines"]) == sorted(names)
    (cause,) = report["causes"]
    assert cause["text"].endswith(f" on {names[0]}.")
    assert "restarted" not in str(cause["evidence"])


def test_compare_takes_the_engine_that_was_started_last(wrap, backend, home):
    steady = wrap(env=home).wait_until_ready()
    send(steady, backend, "elsewhere")
    command = VLLM.replace("PORT", str(reserve_port()))
    for slots in 1, 2:
        restarted = wrap(command=f"{command} --max-num-seqs {slots}", env=home).wait_until_ready()
        send(restarted, backend, f"with {slots}")
        restarted.stop()
    assert json_of("compare", env=home)["engine"]["changes"]["--max-num-seqs"] == ["1", "2"]
    steady.stop()
    assert json_of("compare", env=home)["engine"]["changes"]["--max-num-seqs"] == ["1", "2"]


def test_compare_by_itself_says_whether_the_restart_helped(wrap, backend, home):
    other = wrap(env=home).wait_until_ready()
    send(other, backend, "elsewhere")
    other.stop()
    command = VLLM.replace("PORT", str(reserve_port()))
    first = wrap(command=f"{command} --max-num-seqs 1", env=home).wait_until_ready()
    for status in 500, 500, 200:
        send(first, backend, "before", status)
    first.stop()
    assert "restart it and send it requests" in run("compare", env=home, text=True).stderr
    second = wrap(command=f"{command} --max-num-seqs 2", env=home).wait_until_ready()
    send(second, backend, "after")
    early = run("compare", second.admin_url, text=True).stdout
    assert "Not seen in the 1 request since: errors" in early
    send(second, backend, "later")
    live = json_of("compare", second.admin_url)
    second.stop()
    wrap(env=home).wait_until_ready()  # the last used, but without requests

    text = run("compare", env=home, text=True).stdout
    assert "Gone: errors, which affected 2 of 3 requests" in text
    assert "  --max-num-seqs: 1, then 2\n" in text
    for found in live, json_of("compare", env=home):
        (cause,) = [cause for cause in found["causes"] if cause["cause"] == "errors"]
        assert (cause["cause"], cause["before"]["requests"], cause["after"]) == ("errors", 2, None)
        assert found["engine"]["changes"]["--max-num-seqs"] == ["1", "2"]


@pytest.mark.parametrize("start", ["true"], indirect=True, ids=[""])
def test_a_sidecars_url_gives_what_its_directory_gives(start, engine, tmp_path):
    data = tmp_path / "it's my\tdata"
    sidecar = start("--data-dir", data, "--admin-token", "sesame")
    url, token = sidecar.admin_url + "/#/requests", {"TRACECAR_ADMIN_TOKEN": "sesame"}
    for request_id, status in ("a&b", 200), ("failed", 500), ("last one", 200):
        send(sidecar, engine, request_id, status)
    questions = [["report"], ["explain", "a&b"], ["explain", "slowest"], ["explain", "last"]]
    answers = [json_of(*question, url, env=token) for question in questions]
    summary = json_of("summary", url, env=token)
    assert json_of("summary", url, data, env=token)["request_count"] == 3
    with View(url, env=token) as view:
        listed = view.admin("GET", "/api/requests", headers={"Authorization": "Bearer sesame"})
        assert len(listed.json()["requests"]) == 3
    report = run("report", url, env=token, text=True).stdout
    assert "Request failed " in paste_example(report, env=clean_environment(token))
    refused = run("report", url, text=True)
    assert refused.returncode == 1 and "TRACECAR_ADMIN_TOKEN" in refused.stderr
    sidecar.stop()

    def rounded(value):
        return json.loads(
            json.dumps(value), parse_float=lambda digits: pytest.approx(float(digits), 1e-3, 1e-5)
        )

    assert [json_of(*question, data) for question in questions] == rounded(answers)
    assert json_of("summary", data) == rounded(summary)
    assert "Request failed " in paste_example(run("report", data, text=True).stdout)


def test_a_wrong_url_is_named(serve):
    other = serve(lambda call: call.respond({"hello": 1}))
    for url, message in [
        (other.url, "tracecar's admin port, which has the viewer"),
        (f"http://127.0.0.1:{reserve_port()}", "no answer from http://127.0.0.1:"),
        (other.url.replace("//", "//me:sesame@"), "leave credentials out"),
    ]:
        result = run("summary", url, text=True)
        assert result.returncode == 1 and message in result.stderr and "sesame" not in result.stderr


@pytest.mark.parametrize("latency_s", [0.5, 5000], ids=["in turn", "all at once"])
def test_more_requests_than_one_answer_holds_count_once(tmp_path, latency_s):
    rows = (
        {"trace_timestamp_s": START_S + i / 10, "latency_s": latency_s, "input_length": i}
        for i in range(10500)
    )
    (log := tmp_path / "log").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with View(log) as view:
        found = json_of("summary", view.admin_url)
    assert (found["request_count"], found["total_input_tokens"]) == (10500, sum(range(10500)))


def test_explain_takes_the_slowest_or_the_last_in_a_time():
    rows = [("first", 0, 9), ("slowest", 100, 50), ("ended last", 200, 20), ("came last", 201, 1)]
    log = "".join(
        json.dumps({"request_id": name, "trace_timestamp_s": START_S + at, "latency_s": took})
        + "\n"
        for name, at, took in rows
    )

    def chosen(*arguments):
        return json_of("explain", *arguments, "-", input=log)["request_id"]

    assert (chosen("slowest"), chosen("last")) == ("slowest", "ended last")
    assert chosen("--until", START_S + 50, "slowest") == "first"
    result = run("explain", "--since", START_S + 900, "last", "-", input=log, text=True)
    assert result.returncode == 1 and "no request to explain in that time" in result.stderr


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland"])
@pytest.mark.parametrize(
    ("spelled", "offset"),
    [("today", {}), ("Yesterday", {"days": -1}), ("yesterday 09:30", {"minutes": 570 - 1440})],
)
def test_days_by_name_start_at_local_midnight(zone, spelled, offset):
    def expected():
        midnight = datetime.now(ZoneInfo(zone)).replace(hour=0, minute=0, second=0)
        return f"since {midnight + timedelta(**offset):%Y-%m-%d %H:%M:%S};"

    before = expected()
    old = json.dumps({"trace_timestamp_s": 1e9, "latency_s": 1})
    message = run("summary", "--since", spelled, "-", input=old, text=True, env={"TZ": zone}).stderr
    assert before in message or expected() in message


@pytest.mark.parametrize("subject", ["slowest", "last"])
def test_a_request_that_cannot_be_explained_is_not_passed_over_in_silence(subject):
    log = json.dumps({"trace_timestamp_s": START_S, "latency_s": 1, "outcome": "OK"})
    result = run("explain", subject, "-", input=log, text=True)
    assert result.returncode == 1 and "its outcome is not valid" in result.stderr
