import gzip
import json
import os
import pty
import random
import select
import subprocess

import numpy
import pytest
from harness.sidecar import BINARY, run, summary_of
from harness.wire import wait_until

MEASURES = {
    "latency_s": "latency_stats_s",
    "ttft_s": "ttft_stats_s",
    "tpot_s": "tpot_stats_s",
    "queue_s": "queue_stats_s",
    "prefill_s": "prefill_stats_s",
    "decode_s": "decode_stats_s",
    "cached_tokens": "cached_tokens_stats",
    "actual_output_tokens": "actual_output_tokens_stats",
}
ROWS = [
    {"model": "a", "latency_s": 1, "ttft_s": 0.1, "input_length": 10, "cached_tokens": 8},
    {"model": "a", "latency_s": 2, "input_length": 10, "cached_tokens": 0, "error": None},
    {"model": "b\x1b[2J", "latency_s": 3, "input_length": 100, "cached_tokens": None},
    {"latency_s": 4, "ttft_s": float("nan"), "session_id": 7},
    {"model": "a", "latency_s": 99, "input_length": 5, "error": "boom"},
    {"model": "a", "error": "cancelled"},
]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def summarise(data, *flags):
    return summary_of(*flags, "-", input=data)


def test_definitions():
    summary = summarise(lines(ROWS))
    assert {key: value for key, value in summary.items() if "stats" not in key} == {
        **dict.fromkeys(("duration_s", "requests_per_s", "output_tokens_per_s", "mean_in_flight")),
        **dict.fromkeys(("mean_concurrency", "max_concurrency", "total_output_tokens")),
        "cache_misses": {},
        "total_missed_tokens": None,
        "cache_miss_ratio": None,
        "request_count": 6,
        "success_count": 4,
        "error_count": 2,
        "cancelled_count": 1,
        "total_input_tokens": 120,
        "total_cached_tokens": 8,
        "cache_hit_request_count": 1,
        "prefix_cache_hit_ratio": 0.4,
    }
    assert (summary["latency_stats_s"]["p50"], summary["ttft_stats_s"]["count"]) == (2.5, 1)
    assert summary["tpot_stats_s"] is None
    assert summarise(b'{"error":null}')["prefix_cache_hit_ratio"] is None


@pytest.mark.parametrize("seed", range(30))
def test_percentiles_equal_numpys(seed):
    draw = random.Random(seed)
    makers = [lambda: draw.lognormvariate(0, 3), lambda: draw.randrange(4), lambda: None]
    columns = {key: draw.sample(makers, draw.randint(1, 3)) for key in MEASURES}
    count = draw.choice([1, 2, 3, 10, 101, 2000])
    rows = [{key: draw.choice(columns[key])() for key in MEASURES} for _ in range(count)]
    for row in rows:
        if row["latency_s"] is not None:  # it cannot be shorter than its parts
            row["latency_s"] = max(row[key] or 0 for key in MEASURES if key.endswith("_s"))
    summary = summarise(lines(rows))
    for key, name in MEASURES.items():
        values = [row[key] for row in rows if row[key] is not None]
        if not values:
            assert summary[name] is None
            continue
        expected = {f"p{p}": numpy.percentile(values, p) for p in (50, 90, 99)}
        expected |= {"count": len(values), "mean": numpy.mean(values)}
        assert summary[name] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\n" + data.replace(b"\n", b"\n \t\n"),
        lambda data: data.rstrip(),
        lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:]),
    ],
)
def test_however_it_was_saved(save):
    assert summarise(save(lines(ROWS))) == summarise(lines(ROWS))


def test_several_files(tmp_path):
    (tmp_path / "a").write_bytes(lines(ROWS[:2]).rstrip())
    (tmp_path / "b.gz").write_bytes(gzip.compress(lines(ROWS[2:4])))
    assert summarise(lines(ROWS[4:]), tmp_path / "a", tmp_path / "b.gz") == summarise(lines(ROWS))


@pytest.mark.parametrize(
    "broken",
    [b'{"latency_s":1', b"[1]", b'{"latency_s":"slow"}', b'{"latency_s":1,}', b'{"a":1}', b"\0\0"],
)
def test_broken_line_is_skipped_with_its_place(tmp_path, broken):
    path = tmp_path / "log"
    path.write_bytes(lines(ROWS[:1]) + b"\n" + broken + b"\n" + lines(ROWS[1:]))
    result = run("summary", "--json", path)
    assert f"{path}:3: line skipped" in result.stderr.decode()
    assert (result.returncode, json.loads(result.stdout)) == (0, summarise(lines(ROWS)))


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "no request records"), (b"a,b\n", "no request"), (None, "No such")]
)
def test_file_without_a_valid_row_is_an_error(tmp_path, content, cause):
    path = tmp_path / "log"
    if content is not None:
        path.write_bytes(content)
    result = run("summary", "-", path, input=lines(ROWS))
    assert (result.returncode, result.stdout) == (1, b"")
    assert str(path) in result.stderr.decode() and cause in result.stderr.decode()


@pytest.mark.parametrize(
    ("met", "missed", "verdict"), [(19, 1, "met"), (18, 1, "missed"), (0, 0, "unknown")]
)
def test_requests_together_meet_the_slo_if_95_percent_do(met, missed, verdict):
    rows = [{"ttft_s": 0.1}] * met + [{"ttft_s": 2}] * missed + [{"latency_s": 1}]
    assert summarise(lines(rows), "--slo", "ttft=1s")["slo_verdict"] == verdict


def test_groups():
    groups = summarise(lines(ROWS), "--by", "model")
    assert list(groups) == ["a", "b\x1b[2J", "(none)"]
    assert groups["a"] == summarise(lines(row for row in ROWS if row.get("model") == "a"))
    assert set(summarise(lines(ROWS), "--by", "session")) == {"7", "(none)"}
    table = run("summary", "--by", "model", "-", input=lines(ROWS)).stdout.decode()
    assert [line.split()[:3] for line in table.splitlines()[1:3]] == [
        ["a", "4", "2"],
        ["b?[2J", "1", "0"],
    ]


def test_table_has_units_and_histograms():
    table = run("summary", "--all", "-", input=lines(ROWS)).stdout.decode()
    short = run("summary", "-", input=lines(ROWS)).stdout.decode()
    assert short == table.split("\nTTFT\n")[0]
    (latency,) = [line.split() for line in table.splitlines() if line.startswith("Latency ")]
    assert latency == ["Latency", "4", "2.50", "s", "2.50", "s", "3.70", "s*", "3.97", "s*"]
    assert "\n* too few samples" in table
    assert "40.0% hit ratio" in table
    bars = [line for line in table.split("\nLatency\n")[1].splitlines() if "█" in line]
    assert len(bars) == 4 and "\nTTFT\n" in table


def test_progress_is_shown_on_a_terminal():
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": terminal}

    def feed_and_look():
        process.stdin.write(lines(ROWS) * 1000)
        return select.select([screen], [], [], 0)[0]

    with subprocess.Popen([BINARY, "summary", "-"], **pipes) as process:
        wait_until(feed_and_look, "progress")
        assert b"standard input: " in os.read(screen, 1000)


@pytest.mark.parametrize("arguments", [[], ["--by", "colour", "-"], ["--jsn", "-"]])
def test_wrong_usage(arguments):
    result = run("summary", *arguments)
    assert result.returncode == 2 and result.stderr.startswith(b"tracecar: ")
