"""The questions about many requests: targets, time, load, callers, before and after."""

import json
import random
import statistics
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from harness.events import ASK, CHAT, answer
from harness.sidecar import run, unwrapped

START = 1798254000  # 2026-12-26 03:00 UTC
SLO = "ttft=500ms,tpot=50ms"


def row(at_s, **keys):
    times = {"trace_timestamp_s": START + at_s, "latency_s": 2, "ttft_s": 0.1, "tpot_s": 0.02}
    return times | {"input_length": 100, "actual_output_tokens": 10} | keys


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def ask(rows, *arguments, zone="UTC", command="summary"):
    return run(command, *arguments, "-", input=lines(rows), text=True, env={"TZ": zone})


def text_of(rows, *arguments, **options):
    result = ask(rows, *arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return unwrapped(result.stdout)


def json_of(rows, *arguments, **options):
    return json.loads(text_of(rows, "--json", *arguments, **options))


MIXED = [
    row(0),
    row(1, ttft_s=0.5),
    row(2, ttft_s=0.6),
    row(3, ttft_s=None),
    row(4, ttft_s=None, tpot_s=0.06),
    row(5, latency_s=5, error="boom"),
]


def test_throughput_and_goodput():
    summary = json_of(MIXED, "--slo", SLO)
    keys = ("duration_s", "requests_per_s", "output_tokens_per_s", "total_output_tokens")
    assert [summary[key] for key in keys] == [10, 0.5, 5, 50]
    assert summary["mean_in_flight"] == 1.5
    assert summary["slo"] == {
        "met": 2,
        "missed": 3,
        "unknown": 1,
        "met_ratio": 0.4,
        "goodput_per_s": 0.2,
    }
    assert json_of(MIXED, "--slo", " TTFT = 0.5S, tpot=50MS") == summary
    assert "slo" not in json_of(MIXED)
    assert [line.strip() for line in text_of(MIXED, "--slo", SLO).splitlines()[:4]] == [
        "SLO met by 40.0% of requests: 2 met, 3 missed; goodput 0.20 requests/s.",
        "1 had TTFT over 500.0 ms",
        "1 had TPOT over 50.0 ms",
        "1 failed or were cancelled",
    ]


def test_goodput_is_unknown_if_no_success_can_be_judged():
    whole, failed = row(0, ttft_s=None), row(1, error="boom")
    assert json_of([whole, failed], "--slo", SLO)["slo"]["goodput_per_s"] is None
    assert json_of([failed], "--slo", SLO)["slo"]["goodput_per_s"] == 0


def test_rates_are_unknown_if_a_request_has_no_time():
    summary = json_of([*MIXED, {"latency_s": 1}])
    assert (summary["requests_per_s"], summary["output_tokens_per_s"]) == (None, None)


@pytest.mark.parametrize(
    ("since", "zone"),
    [
        (START + 2, "UTC"),
        ("2026-12-26 03:00:02", "UTC"),
        ("2026-12-26 08:30:02", "IST-5:30"),
        ("2026-12-26t03:00:02z", "IST-5:30"),
    ],
)
def test_range_holds_its_start_and_not_its_end(since, zone):
    assert json_of(MIXED, "--since", since, "--until", START + 4, zone=zone) == json_of(MIXED[2:4])


def test_empty_range_says_what_the_data_covers():
    result = ask(MIXED, "--since", "2027-01-01")
    assert (result.returncode, result.stdout) == (1, "")
    assert "from 2026-12-26 03:00:00 to 2026-12-26 03:00:05" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "example"),
    [
        (["--since", "teatime"], "2026-12-26 03:00"),
        (["--since", "1h", "--until", "2h"], "--since 2h --until 1h"),
        (["--every", "5"], "1m"),
        (["--every", "0s"], "1m"),
        (["--slo", "ttft=500"], "ttft=500ms"),
        (["--by", "colour"], "concurrency"),
    ],
)
def test_wrong_value_gets_an_example(arguments, example):
    result = ask(MIXED, *arguments)
    assert result.returncode == 2 and arguments[0] in result.stderr and example in result.stderr


def test_tokens_are_generated_after_the_wait_and_unknown_without_counts():
    def rates(*rows):
        series = json_of([*rows, row(39, actual_output_tokens=None)], "--every", "10s")
        return [found["period"]["generated_tokens_per_s"] for found in series]

    queued = row(0, ttft_s=20, latency_s=60, actual_output_tokens=400)
    all_at_once = row(5, ttft_s=10, latency_s=10, actual_output_tokens=30)
    assert rates(queued, all_at_once) == [0, 3, 10, 10]
    assert rates(row(0, actual_output_tokens=None)) == [None] * 4


@pytest.mark.parametrize("seed", range(5))
def test_each_period_is_the_summary_of_its_arrivals_in_any_order(seed):
    draw = random.Random(seed)
    minutes = [0, 1, 4, 9]
    rows = [
        row(60 * minute + draw.randrange(240) / 4, latency_s=draw.randrange(1, 2000) / 8)
        for minute in minutes * 20
    ]
    draw.shuffle(rows)
    series = json_of(rows, "--every", "1m", "--slo", SLO)
    assert [period["start_s"] for period in series] == [START + 60 * i for i in range(10)]
    spans = [(r["trace_timestamp_s"], r["trace_timestamp_s"] + r["latency_s"]) for r in rows]
    for minute, found in enumerate(series):
        start, period = found.pop("start_s"), found.pop("period")
        busy = sum(max(0, min(b, start + 60) - max(a, start)) for a, b in spans)
        assert period["mean_in_flight"] * period["seconds"] == pytest.approx(busy)
        made = sum(
            10 * max(0, min(b, start + 60) - max(a + 0.1, start)) / (b - a - 0.1) for a, b in spans
        )
        assert period["generated_tokens_per_s"] * period["seconds"] == pytest.approx(made, rel=1e-4)
        assert period["requests_per_s"] * period["seconds"] == pytest.approx(found["success_count"])
        if minute in minutes:
            assert found == json_of(rows, "--since", start, "--until", start + 60, "--slo", SLO)
        else:
            assert (found["request_count"], found["ttft_stats_s"]) == (0, None)


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("month", [3, 10])
@pytest.mark.parametrize("every", ["1h", "6h", "1d"])
def test_periods_follow_the_local_clock_through_its_changes(zone, month, every):
    clock = ZoneInfo(zone)
    first = int(datetime(2026, month, 1, tzinfo=clock).timestamp())
    hours = range(first, first + 35 * 86400, 3600)
    step = {"1h": 1, "6h": 6, "1d": 24}[every]
    starts = [hour for hour in hours if datetime.fromtimestamp(hour, clock).hour % step == 0]
    series = json_of([row(hour + 1 - START) for hour in hours], "--every", every, zone=zone)
    assert [period["start_s"] for period in series] == starts
    lengths = [(b - a) // 3600 for a, b in zip(starts, [*starts[1:], hours.stop], strict=True)]
    assert [period["request_count"] for period in series] == lengths


def test_periods_say_when_it_got_worse():
    rows = [row(at, ttft_s=0.9 if 180 <= at < 300 else 0.1) for at in range(0, 420, 2)]
    text = text_of([*rows, row(900)], "--every", "1m", "--slo", SLO).splitlines()
    assert "in 2 of 16 periods: first at 2026-12-26 03:03" in text[0]
    assert text[1] == (
        "Slower from 2026-12-26 03:03 to 2026-12-26 03:05:"
        " median TTFT reached 900.0 ms, against a usual 100.0 ms."
    )
    table = [line for line in text if line.startswith("2026")]
    assert [line.count("█") for line in table] == [2, 2, 2, 11, 11, 2, 2, 0, 2]
    assert table[7].endswith("silent for 8 periods")


@pytest.mark.parametrize(
    ("fast", "stretch"),
    [(0, "2026-12-26 03:01 to the end"), (11, "2026-12-26 03:00 to 2026-12-26 03:11")],
)
def test_a_rise_that_lasts_for_most_of_the_time_is_found(fast, stretch):
    rows = [row(at, ttft_s=0.1 if at // 60 == fast else 1) for at in range(0, 720, 2)]
    assert text_of(rows, "--every", "1m").startswith(
        f"Slower from {stretch}: median TTFT reached 1.00 s, against a best of 100.0 ms."
    )


def test_a_burst_is_shown_being_worked_off():
    burst = [row(0, ttft_s=i, latency_s=i + 1, actual_output_tokens=50) for i in range(60)]
    text = text_of([*burst, row(130)], "--every", "10s", "--all").splitlines()
    table = [line.split()[2:6] for line in text if line.startswith("2026")]
    assert [cells[2] for cells in table[:6]] == ["50.0"] * 6
    assert (table[5], table[6]) == (["0", "0", "50.0", "5.50"], ["0", "silent", "for", "7"])


def test_periods_fill_the_range_as_far_as_the_log_covers_it():
    def periods(since_s, until_s):
        rows = [row(0), row(130, latency_s=600), row(300)]
        series = json_of(
            rows, "--every", "1m", "--since", START + since_s, "--until", START + until_s
        )
        return [(found["request_count"], found["period"]["seconds"]) for found in series]

    assert periods(30, 200) == [(0, 30), (0, 60), (1, 60), (0, 20)]
    assert periods(-600, 60) == [(1, 60)]
    assert periods(300, 9000) == [(1, 2)]


def test_noise_is_no_finding():
    draw = random.Random(1)
    rows = [row(at, ttft_s=draw.expovariate(5), concurrency=1 + at % 32) for at in range(3600)]
    assert text_of(rows, "--every", "1m").startswith("No period is clearly slower")
    assert text_of(rows, "--by", "concurrency").startswith("Latency does not clearly turn up")


def test_one_of_many_small_periods_is_not_slower_by_chance():
    draw = random.Random(1)
    rows = [row(6 * i, ttft_s=draw.expovariate(5)) for i in range(10000)]
    assert text_of(rows, "--every", "1m").startswith("No period is clearly slower")
    rows[600:610] = [row(3600 + i, ttft_s=2) for i in range(10)]
    assert text_of(rows, "--every", "1m").startswith("Slower from 2026-12-26 04:00 to")


def test_one_of_many_small_periods_does_not_make_the_rest_slow():
    rows = [row(6 * i, ttft_s=0.01 if 600 <= i < 610 else 0.1) for i in range(10000)]
    assert text_of(rows, "--every", "1m").startswith("No period is clearly slower")


def test_periods_need_times_and_have_a_limit():
    assert "no request has one" in ask([{"latency_s": 1}], "--every", "1m").stderr
    assert "left out 1 of 2" in ask([row(0), {"latency_s": 1}], "--every", "1m").stderr
    result = ask([row(-START), row(0)], "--every", "1m")
    assert result.returncode == 1 and "from 1970-01-01" in result.stderr


@pytest.mark.parametrize("grouping", [[], ["--by", "model"]])
@pytest.mark.parametrize("place", [0, 2, len(MIXED)])
def test_a_request_dated_ahead_does_not_stretch_the_periods(place, grouping):
    ahead = row(time.time() - START + 365 * 86400, model="misdated")
    flags = ["--every", "1m", *grouping]
    result = ask([*MIXED[:place], ahead, ahead, *MIXED[place:]], *flags)
    assert (result.returncode, unwrapped(result.stdout)) == (0, text_of(MIXED, *flags))
    assert "left out 2 of 8 requests, which are dated in the future" in result.stderr
    alone = json_of([ahead], *flags)
    assert (alone["misdated"] if grouping else alone)[0]["request_count"] == 1


@pytest.mark.parametrize("every", ["1M", "1min", "1 minute", "60 seconds"])
def test_lengths_of_time_as_people_type_them(every):
    assert json_of(MIXED, "--every", every) == json_of(MIXED, "--every", "1m")


def test_groups_each_have_every_period():
    groups = json_of([row(0, caller="a"), row(61, caller="b")], "--by", "caller", "--every", "1m")
    counts = {name: [period["request_count"] for period in groups[name]] for name in groups}
    assert counts == {"a": [1, 0], "b": [0, 1]}


def test_concurrency_shows_the_knee_and_the_highest_load_that_met_the_slo():
    ttfts = {1: 0.1, 2: 0.1, 4: 0.12, 7: 0.3, 8: 0.3, 11: 0.4, 16: 0.8, 40: 2}
    rows = [row(i, concurrency=load, ttft_s=ttfts[load]) for i in range(30) for load in ttfts]
    rows += [row(0), row(0, concurrency=100)]
    bands = json_of(rows, "--by", "concurrency", "--slo", SLO)
    assert list(bands) == ["1", "2", "4", "7-8", "9-12", "13-16", "33-48", "97-128", "(none)"]
    assert [name for name in bands if bands[name]["latency_turns_up"]] == ["7-8"]
    assert [name for name in bands if bands[name]["highest_meeting_slo"]] == ["9-12"]
    text = text_of(rows, "--by", "Concurrency", "--slo", SLO).splitlines()
    assert text[0].startswith("The highest load that met the SLO was 11 in flight")
    assert text[1].startswith("It was first missed at 13-16")
    assert text[2].startswith("Latency turns up at 7-8 in flight: median TTFT is 300.0 ms")


def test_a_limit_that_was_not_reached_is_said_to_be_so():
    rows = [row(i, concurrency=load) for load, n in ((1, 20), (2, 8), (3, 6)) for i in range(n)]
    flags = ("--by", "concurrency", "--slo", SLO)
    text = text_of(rows, *flags)
    assert text.startswith("The limit was not reached") and "highest" not in text
    assert "up to 3 in flight, 14 of 14 met it, which is too few to judge" in text
    assert not json_of(rows, *flags)["1"]["slo_limit_reached"]

    rows += [row(i, concurrency=4, ttft_s=1) for i in range(20)]
    text = text_of(rows, *flags).splitlines()
    assert text[0].startswith("The highest load that met the SLO was 1 in flight")
    assert "up to 3 in flight, 14 of 14 met it" in text[1] and "first missed at 4" in text[2]
    assert json_of(rows, *flags)["1"]["slo_limit_reached"]

    rows += [row(i, concurrency=8) for i in range(20)]
    assert text_of(rows, *flags).startswith("The limit was not reached")


def test_a_load_with_too_few_requests_is_not_called_fast():
    rows = [row(i, concurrency=load) for load in (1, 2) for i in range(20)]
    text = text_of([*rows, row(0, concurrency=64, ttft_s=1.9)], "--by", "concurrency")
    assert text.splitlines()[0].endswith("with enough requests, up to 2 in flight.")


def test_callers_instances_and_files(tmp_path):
    rows = [row(0, caller="a", instance="x"), row(1, caller="b\x1b"), row(2, caller="b\x1b")]
    assert text_of(rows, "--by", "caller").startswith("The busiest caller is b?, with 66.7% of 3")
    assert list(json_of(rows, "--by", "instance")) == ["(none)", "x"]
    assert "--caller-from" in text_of(MIXED, "--by", "caller")
    (path := tmp_path / "other").write_text(lines(MIXED))
    assert json_of(rows, "--by", "file", path)[str(path)] == json_of(MIXED)


def test_any_name_keeps_the_table_aligned_and_the_keys_apart():
    rows = [row(0, caller=name) for name in ("検索", "e\u0301", "\u202eab", "(none)", None)]
    text = text_of(rows, "--by", "caller")
    for name, columns in (("検索", 4), ("e\u0301", 1), ("?ab", 3)):
        assert f"\n{name}{' ' * (14 - columns)}1 " in text
    assert json_of(rows, "--by", "caller")["(none)"]["request_count"] == 2


def test_a_slow_instance_is_named():
    rows = [row(i, instance=name, tpot_s=0.02) for i in range(20) for name in "abc"]
    assert text_of(rows, "--by", "instance").startswith("No instance is clearly slower")
    rows += [row(i, instance="d", tpot_s=0.05) for i in range(20)]
    assert text_of(rows, "--by", "instance").startswith("The slowest instance is d: median TPOT")


def replicas(slow_ttft=lambda load: 0.9):
    """Requests pile up at the slow one, so it has nearly all of those at the higher loads."""
    draw = random.Random(1)
    shares = [("a", (1, 2, 3)), ("b", (1, 2, 3)), ("c", (3, 5, 7, 9))]
    return [
        row(i, instance=name, concurrency=load, ttft_s=ttft * draw.lognormvariate(0, 0.2))
        for name, loads in shares
        for load in loads
        for ttft in [slow_ttft(load) if name == "c" else 0.1]
        for i in range(40)
    ]


def test_a_slow_replica_is_not_taken_for_the_limit_of_load():
    flags = ("--by", "concurrency", "--slo", SLO)
    bands = json_of(replicas(), *flags).values()
    assert not any(band["latency_turns_up"] or band["slo_limit_reached"] for band in bands)
    text = text_of(replicas(), *flags)
    assert "That shows no limit: the requests for instance c miss it" in text
    assert "Latency does not clearly turn up at any load with enough requests, up to 9" in text
    assert "All requests together took longer from 5-6 in flight" in text


def test_the_knee_of_one_replica_is_found_and_named():
    rows = replicas(lambda load: 0.3 if load < 7 else 0.9)
    text = text_of(rows, "--by", "concurrency", "--slo", SLO)
    assert text.startswith("The highest load that met the SLO was 5 in flight")
    assert "Latency turns up at 7-8 in flight: median TTFT" in text
    assert "That is of the requests for instance c; 1 of the 3 kinds" in text


def test_failures_under_load_are_a_limit_beside_a_slow_replica():
    refused = [row(i, instance="a", concurrency=16, error="busy") for i in range(20)]
    bands = json_of([*replicas(), *refused], "--by", "concurrency", "--slo", SLO)
    assert bands["1"]["slo_limit_reached"]


@pytest.mark.parametrize("label", ["instance", "model", "route"])
def test_a_change_of_mix_is_no_slowdown_and_hides_none(label):
    def minutes(slow_tpot):
        return [
            row(60 * minute + i / 2, **{label: name}, tpot_s=tpot)
            for minute in range(10)
            for name, tpot, count in (
                ("fast", 0.01, 30),
                ("slow", slow_tpot(minute), 100 if minute == 4 else 12),
            )
            for i in range(count)
        ]

    text = text_of(minutes(lambda minute: 0.05), "--every", "1m").splitlines()
    assert text[0] == "No period is clearly slower than the rest."
    assert text[1].startswith("All requests together took longer from 2026-12-26 03:04")
    text = text_of(minutes(lambda minute: 0.2 if minute == 7 else 0.05), "--every", "1m")
    assert text.splitlines()[:2] == [
        "Slower from 2026-12-26 03:07 to 2026-12-26 03:08:"
        " median TPOT reached 200.0 ms, against a usual 50.0 ms.",
        f"That is of the requests for {label} slow;"
        " 1 of the 2 kinds of request that could be compared were slower.",
    ]


@pytest.mark.parametrize(
    ("spell", "is_slower"),
    [
        ({"input_length": 800, "ttft_s": 0.8}, False),
        ({"actual_output_tokens": 50, "latency_s": 10}, False),
        ({"input_length": 200, "ttft_s": 0.8}, True),
        ({"input_length": 800, "tpot_s": 0.1}, True),
    ],
)
def test_longer_requests_may_take_longer(spell, is_slower):
    rows = [row(at, **(spell if 180 <= at < 300 else {})) for at in range(0, 600, 2)]
    assert text_of(rows, "--every", "1m").startswith("Slower") == is_slower


@pytest.mark.parametrize("count", [63, 64, 65, 1001])
def test_the_medians_of_a_kind_are_exact(count):
    draw = random.Random(count)
    ttfts = {load: [draw.uniform(0.1, 0.2) * load for _ in range(count)] for load in (1, 4)}
    rows = [row(0, model="a", concurrency=load, ttft_s=s) for load in ttfts for s in ttfts[load]]
    rows += [row(0, model="b", concurrency=load) for load in ttfts for _ in range(count)]
    draw.shuffle(rows)
    low, high = (f"{1000 * statistics.median(times):.1f} ms" for times in ttfts.values())
    assert f"median TTFT is {high} there, against {low} at 1." in text_of(
        rows, "--by", "concurrency"
    )


def test_an_instance_is_not_slow_for_serving_a_slower_model():
    rows = [row(i, instance=name, model="small") for i in range(20) for name in "abc"]
    rows += [row(i, instance="c", model="large", tpot_s=0.1) for i in range(50)]
    assert text_of(rows, "--by", "instance").startswith("No instance is clearly slower")


def test_many_kinds_make_no_finding_by_chance():
    draw = random.Random(1)
    rows = [
        row(i / 20, model=f"m{i % 100}", ttft_s=draw.expovariate(5), concurrency=1 + i // 1200)
        for i in range(4800)
    ]
    assert text_of(rows, "--every", "1m").startswith("No period is clearly slower")
    assert text_of(rows, "--by", "concurrency").startswith("Latency does not clearly turn up")
    rows = [row(i, model=f"m{i}") for i in range(1100)]
    assert "Only the first 1024 kinds" in text_of(rows, "--every", "1m")


def test_the_api_agrees_with_the_command(start, engine):
    engine.handler = lambda call: call.respond(answer())
    sidecar = start("--slo", "latency=1h", "--caller-from", "header:team", env={"TZ": "UTC"})
    client = sidecar.connect()
    for team in "aab":
        client.request("POST", CHAT, ASK, [("team", team)]).whole_response()
    records = sidecar.records(3)

    def flat(summary):
        keys = ("request_count", "total_output_tokens", "slo_bounds", "latency_stats_s")
        return [summary[key] for key in keys], summary["slo"]["met"]

    found = sidecar.api("/api/summary?by=caller&limit=1&colour=red")
    groups = json_of(records, "--by", "caller", "--slo", "latency=1h")
    assert (found["slo"]["met"], found["group_count"], len(found["warnings"])) == (3, 2, 1)
    assert [(g["name"], flat(g)) for g in found["groups"]] == [("a", flat(groups["a"]))]
    assert sidecar.api("/api/summary?caller=b&slo=latency=1us")["slo"]["missed"] == 1
    assert sidecar.api("/api/summary?by=concurrency")["groups"][0]["name"] == "1"

    series = sidecar.api("/api/series?every=1s&caller=a")["series"]
    expected = json_of(records[:2], "--every", "1s", "--slo", "latency=1h")
    assert [(p["start_s"], flat(p)) for p in series] == [(p["start_s"], flat(p)) for p in expected]


def test_series_covers_the_range_that_is_asked_for(sidecar):
    assert sidecar.api("/api/series") == {"every_s": 60, "series": []}
    series = sidecar.api(f"/api/series?since={START + 30}&until={START + 180}")["series"]
    found = [(p["start_s"], p["request_count"], p["period"]["seconds"]) for p in series]
    assert found == [(START, 0, 30), (START + 60, 0, 60), (START + 120, 0, 60)]
    for target, example in [
        ("series?every=soon", "1m"),
        ("series?since=2020-01-01&until=1h", "make it longer"),
        ("summary?slo=ttft", "ttft=500ms"),
        ("summary?by=colour", "caller"),
    ]:
        response = sidecar.admin("GET", f"/api/{target}")
        assert response.status == 400 and example in response.json()["message"]


def test_series_claims_nothing_of_the_future_or_of_what_is_no_longer_kept(sidecar, engine):
    engine.handler = lambda call: call.respond(answer())
    sidecar.connect().request("POST", CHAT, ASK).whole_response()
    sidecar.records(1)
    assert "warnings" not in sidecar.api("/api/series")
    found = sidecar.api(f"/api/series?since=5m&until={time.time() + 600}")
    assert 299 < sum(each["period"]["seconds"] for each in found["series"]) < 330
    assert "oldest request that is kept" in found["warnings"][0]


def sample(seed, count=500, ttft=1.0, gap=1.0, prompt=1.0, output=1.0, cached=0.5, **keys):
    draw = random.Random(seed)
    return [
        row(
            i * gap,
            ttft_s=0.3 * ttft * draw.lognormvariate(0, 0.4),
            input_length=(length := round(prompt * draw.randrange(500, 1500))),
            cached_tokens=round(length * cached * draw.uniform(0.8, 1.2)),
            actual_output_tokens=round(output * draw.randrange(50, 150)),
            **keys,
        )
        for i in range(count)
    ]


@pytest.fixture
def before(tmp_path):
    (path := tmp_path / "before").write_text(lines(sample(1, concurrency=4)))
    return path


def test_compare_finds_the_shift_and_nothing_else(before):
    after = sample(2, ttft=1.2, concurrency=4)
    found = json_of(after, "--slo", SLO, before, command="compare")
    assert found["after"] == json_of(after, "--slo", SLO) and found["warnings"] == []
    change = found["changes"]["ttft_stats_s.p50"]
    assert change["before"] == found["before"]["ttft_stats_s"]["p50"]
    assert (change["verdict"], change["relative_change"]) == ("worse", pytest.approx(0.2, abs=0.1))
    significant = [key for key, change in found["changes"].items() if change["significant"]]
    assert all(key.startswith(("ttft", "slo")) for key in significant)
    assert text_of(after, before, command="compare").startswith("Worse: TTFT p50 +")
    same = sample(3, concurrency=4)
    assert text_of(same, before, command="compare").startswith("Nothing got better or worse")


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"prompt": 1.3}, "the prompt lengths differ"),
        ({"output": 0.7}, "the output lengths differ"),
        ({"cached": 0.2}, "the cache hits differ"),
        ({"concurrency": 8, "gap": 0.5}, "the load differs"),
        ({"gap": 0.5}, "the load differs"),
    ],
)
def test_compare_warns_of_another_workload(before, change, warning):
    after = sample(2, **change)
    assert json_of(after, before, command="compare")["warnings"] == [warning]
    text = text_of(after, before, command="compare")
    assert f"\nWarning: {warning} (" in text and "Better" not in text


def test_compare_warns_of_another_mix_of_models_but_not_of_instances(before):
    after = sample(2, concurrency=4, instance="new")
    assert json_of(after, before, command="compare")["warnings"] == []
    after[::3] = [each | {"model": "large"} for each in after[::3]]
    warning = "the mix of models or routes differs"
    assert json_of(after, before, command="compare")["warnings"] == [warning]
    assert f"\nWarning: {warning}" in text_of(after, before, command="compare")


def test_compare_sees_that_cache_misses_fell(tmp_path):
    def turns(**later):
        first = {"cache_miss_reason": "none", "cached_tokens": 0}
        return [row(i, **(first if i < 4 else later)) for i in range(24)]

    (before := tmp_path / "before").write_text(
        lines(turns(cache_miss_reason="not_reused", cached_tokens=0, missed_tokens=90))
    )
    after = turns(cache_miss_reason="none", cached_tokens=90)
    found = json_of(after, before, command="compare")
    change = found["changes"]["cache_miss_ratio"]
    assert (change["before"], change["after"]) == (pytest.approx(20 / 24), 0)
    assert (change["verdict"], found["warnings"]) == ("better", [])
    assert found["before"]["cache_miss_ratio"] == change["before"]
    assert text_of(after, before, command="compare").startswith("Better: Cache misses -83.3 pts")


def test_compare_sees_that_misses_of_the_slo_fell(tmp_path):
    (before := tmp_path / "before").write_text(
        lines(row(i, ttft_s=0.1 if i < 4 else 1) for i in range(24))
    )
    found = json_of([row(i) for i in range(24)], "--slo", SLO, before, command="compare")
    assert found["changes"]["slo.met_ratio"]["verdict"] == "better"


def test_more_throughput_at_one_concurrency_is_a_result(before):
    found = json_of(sample(2, gap=0.8, concurrency=4), before, command="compare")
    assert (found["changes"]["requests_per_s"]["verdict"], found["warnings"]) == ("better", [])


def test_more_in_flight_at_one_rate_is_not_put_down_to_the_workload(before):
    text = text_of(sample(2, concurrency=8), before, command="compare")
    assert "same rate (4.00, then 8.00), which a faster or slower engine would also cause" in text


def test_compare_does_not_judge_a_few_requests(before):
    changes = json_of(sample(2, count=3, ttft=9, latency_s=20), before, command="compare")[
        "changes"
    ]
    assert {change["verdict"] for change in changes.values()} == {"untested"}


def test_compare_splits_one_log_at_a_time():
    found = json_of(MIXED, "--split-at", "2026-12-26 03:00:02", command="compare")
    assert (found["before"], found["after"]) == (json_of(MIXED[:2]), json_of(MIXED[2:]))
    result = ask(MIXED, "--split-at", "2020-01-01", command="compare")
    assert result.returncode == 1 and "from 2026-12-26 03:00:00 to" in result.stderr
    assert ask(MIXED, command="compare").returncode == 2
