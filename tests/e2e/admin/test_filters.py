"""The filters, orders and search of the admin API."""

import json
import os
import random
import threading
from urllib.parse import urlencode

import pytest
from harness.events import ASK, CHAT, answer
from harness.sidecar import View

THREE_AM = 1798254000  # 2026-12-26T03:00:00Z


def row(name, after_s, latency_s=1, **more):
    number = int.from_bytes(name.encode()[-8:], "big")
    ids = {"request_id": name, "trace_id": f"{number:032x}", "span_id": f"{number:016x}"}
    times = {"trace_timestamp_s": THREE_AM + after_s, "latency_s": latency_s}
    return ids | times | {"request_type": "chat", "status": 200, "model": "m"} | more


ROWS = [
    row("a", 0, 100, caller="ann", input_length=7, instance="one", route="/v1/completions"),
    row("b", 10, 2, session_id='s "1"', input_length=7, cache_miss_reason="tools_changed"),
    row("42", 20, input_length=9, model="Big-Model"),
    row("x42", 30, 3, input_length=7, error="Bad Gateway", outcome="error", status=502),
    row("y42", 3600, input_length=7, error="cancelled", outcome="cancelled", instance="two"),
]


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    log = tmp_path_factory.mktemp("filters") / "log"
    log.write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    with View(log, env={"TZ": "EST5"}) as view:
        yield view
        view.stop()


def ids(view, **parameters):
    found = view.api("/api/requests?" + urlencode(parameters))
    assert "warnings" not in found
    return " ".join(record["request_id"] for record in found["requests"])


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "y42 a x42 42 b"),
        ({"since": THREE_AM + 10, "until": THREE_AM + 30}, "42 b"),
        ({"since": "2026-12-26t03:00:20z"}, "y42 x42 42"),
        ({"since": "2026-12-25 23:00"}, "y42"),
        ({"until": "2026-12-26T05:30:10.5+02:30"}, "a b"),
        ({"until": "2026-12-25"}, ""),
        ({"since": "36500D", "caller": "ann"}, "a"),
        ({"ended_since": THREE_AM + 21.5, "until": THREE_AM + 40}, "a x42"),
        ({"instance": "two"}, "y42"),
        ({"route": "/v1/completions"}, "a"),
        ({"session_id": 's "1"'}, "b"),
        ({"model": "big-model"}, ""),
        ({"outcome": "Error"}, "x42"),
        ({"status": 502}, "x42"),
        ({"cache_miss_reason": "tools_changed"}, "b"),
        ({"min_latency_s": 3, "model": ""}, "a x42"),
        ({"request_id": "42"}, "42"),
        ({"trace_id": ROWS[1]["trace_id"]}, "b"),
        ({"span_id": ROWS[4]["span_id"].upper()}, "y42"),
        ({"trace_id": "0" * 32}, ""),
        ({"span_id": "no"}, ""),
        ({"file": "another"}, ""),
    ],
)
def test_requests_and_their_summary_take_the_same_filters(view, filters, expected):
    assert ids(view, **filters) == expected
    assert view.api("/api/summary?" + urlencode(filters))["request_count"] == len(expected.split())


def test_an_order_gives_the_greatest_and_among_equals_the_latest(view):
    assert ids(view, order="slowest", limit=3) == "a x42 b"
    assert ids(view, order="input_length", limit=3) == "42 y42 a"
    assert ids(view, order="input_length", outcome="ok") == "42 a b"
    assert ids(view, order="ttft_s") == ids(view, order="slowest", limit=0) == ""


@pytest.mark.parametrize(("order", "key"), [("slowest", "latency_s"), ("ttft_s", "ttft_s")])
def test_an_order_finds_figures_that_are_finer_than_a_nanosecond(tmp_path, order, key):
    rng = random.Random(1)
    rows = [row(f"r{n}", n, 1 + rng.random(), ttft_s=rng.random()) for n in range(20)]
    (log := tmp_path / "log").write_text("".join(json.dumps(row) + "\n" for row in rows))
    greatest = [row["request_id"] for row in sorted(rows, key=lambda row: -row[key])]
    with View(log) as view:
        assert ids(view, order=order, limit=5).split() == greatest[:5]
        assert ids(view, order=order, limit=5, q="R").split() == greatest[:5]
        for each in rows:
            by_id = {name: each[name] for name in ("trace_id", "span_id")}
            assert ids(view, order=order, limit=1, **by_id) == each["request_id"]
            least = each["latency_s"]
            assert ids(view, min_latency_s=least, **by_id) == each["request_id"]
        view.stop()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("42", "42 y42 x42"),
        ("502", "x42"),
        ("ann", "a"),
        (" big-MODEL ", "42"),
        ("gateway", "x42"),
        ('"1"', "b"),
        (ROWS[3]["trace_id"].upper(), "x42"),
        ("latency", ""),
    ],
)
def test_search_puts_exact_matches_first(view, words, expected):
    assert ids(view, q=words) == expected


LONG_ID = "0123456789abcdef" * 2
SEARCHED = [
    row(LONG_ID, 0, 1),
    row(LONG_ID + "-retry", 10, 5, trace_id="1" * 32, ttft_s=1),
    row("cut", 20, 3, error="gone", error_type="engine_disconnected", outcome="error", status=502),
    row("left", 30, 2, error="the client left", outcome="cancelled"),
    row("job-502", 40, 4),
    row("502" + "f" * 29, 50, 9),
]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"q": "Error"}, "cut"),
        ({"q": "cancelled"}, "left"),
        ({"q": "engine_disconnected"}, "cut"),
        ({"q": "error", "order": "slowest"}, "cut"),
        ({"q": "ok", "order": "slowest", "limit": 2}, f"502{'f' * 29} {LONG_ID}-retry"),
        ({"q": LONG_ID}, f"{LONG_ID} {LONG_ID}-retry"),
        ({"q": LONG_ID, "order": "slowest"}, f"{LONG_ID}-retry {LONG_ID}"),
        ({"q": LONG_ID, "order": "newest"}, f"{LONG_ID}-retry {LONG_ID}"),
        ({"q": LONG_ID, "order": "ttft_s"}, f"{LONG_ID}-retry {LONG_ID}"),
        ({"q": "502"}, "cut job-502"),
        ({"q": "502", "order": "slowest"}, "job-502 cut"),
        ({"trace_id": "1" * 32 + " "}, f"{LONG_ID}-retry"),
    ],
)
def test_a_search_finds_endings_and_longer_ids_and_keeps_an_order(tmp_path, parameters, expected):
    (log := tmp_path / "log").write_text("".join(json.dumps(row) + "\n" for row in SEARCHED))
    with View(log) as view:
        assert ids(view, **parameters) == expected
        view.stop()


def test_groups_are_sorted_before_they_are_cut_to_the_limit(tmp_path):
    rng, rows = random.Random(1), []
    for caller in range(300):
        for _ in range(rng.randrange(1, 6)):
            figures = {"ttft_s": rng.random(), "tpot_s": rng.random()} if caller % 7 else {}
            tokens = {"input_length": 99, "cached_tokens": rng.randrange(99)}
            failure = {"error": "no", "outcome": "error"} if rng.random() < 0.2 else {}
            more = figures | tokens | failure | {"output_length": rng.randrange(999)}
            rows.append(row(f"r{len(rows)}", 0, 1 + rng.random(), caller=f"c{caller}", **more))
    (log := tmp_path / "log").write_text("".join(json.dumps(row) + "\n" for row in rows))
    worst = {
        "errors": lambda group: group["error_count"],
        "output_tokens": lambda group: group["total_output_tokens"],
        "cache_hits": lambda group: (ratio := group["prefix_cache_hit_ratio"]) and -ratio,
        "slo_met": lambda group: -group["slo"]["met_ratio"],
    }
    for order in "ttft_p50", "ttft_p99", "tpot_p50", "latency_p50", "latency_p99":
        key, statistic = order.split("_")
        worst[order] = lambda group, k=key, s=statistic: (group[f"{k}_stats_s"] or {}).get(s)
    with View("--slo", "latency=1500ms", log) as view:
        everyone = view.api("/api/summary?by=caller&limit=300")["groups"]
        for order, figure in worst.items():
            ranked = sorted(everyone, key=lambda g: (figure(g) is None, -(figure(g) or 0)))
            for limit in 0, 7, 300:
                found = view.api(f"/api/summary?by=caller&order={order}&limit={limit}")
                assert (found["group_count"], found["groups"]) == (300, ranked[:limit]), order
        refusal = view.admin("GET", "/api/summary?by=caller&order=best")
        assert refusal.status == 400 and b"latency_p50" in refusal.body
        view.stop()


@pytest.mark.parametrize(
    ("parameter", "advice"),
    [
        ("since=recently", "2026-12-26 03:00"),
        ("since=2026-02-30", "2026-12-26 03:00"),
        ("until=1798254000000", "Unix seconds"),
        ("until=2026", "Unix seconds"),
        ("since=1h&until=2h", "before until"),
        ("outcome=foo", "ok, cancelled or error"),
        ("cache_miss_reason=x", "tools_changed"),
        ("status=ok", "502"),
        ("order=best", "slowest"),
    ],
)
def test_a_wrong_value_is_refused_with_what_would_be_right(view, parameter, advice):
    response = view.admin("GET", "/api/requests?" + parameter)
    assert response.status == 400
    assert advice in response.json()["message"]


@pytest.mark.parametrize("route", ["requests", "summary"])
def test_an_unknown_parameter_is_named(view, route):
    first, second = view.api(f"/api/{route}?modle=m&model=m&Since=1h")["warnings"]
    assert '"modle"' in first and '"Since"' in second


def test_many_questions_at_once_are_all_answered(view):
    counts = []

    def ask():
        counts.extend(view.api("/api/summary")["request_count"] for _ in range(5))

    threads = [threading.Thread(target=ask) for _ in range(20)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts == [len(ROWS)] * 100


def test_about_describes_the_running_sidecar(start, play):
    sidecar = start("--slo", "ttft=0.5s", "--capture-content")
    before = sidecar.api("/api/about")
    assert (before["requests"], before["first_s"], before["changes"]) == (0, None, 0)
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    arrival = pytest.approx(sidecar.record()["trace_timestamp_s"], abs=1e-5)
    expected = {"live": True, "draining": False, "listen": f"127.0.0.1:{sidecar.address[1]}"}
    expected |= {"requests": 1, "first_s": arrival, "last_s": arrival, "changes": 1}
    expected |= {"slo": {"ttft_s": 0.5, "tpot_s": None, "latency_s": None}, "files": []}
    expected |= {"capture_content": True, "data_dir": None, "instance": os.uname().nodename}
    about = sidecar.api("/api/about")
    assert {key: about[key] for key in expected} == expected
