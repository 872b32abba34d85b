"""Every command reads a file rightly, or refuses it by name."""

import bz2
import gzip
import io
import json
import lzma
import random
import shutil
import subprocess
import tarfile

import pytest
from harness.engine_spans import export, span
from harness.events import ASK_STREAM, CHAT, DONE, STOP, TOK, USE
from harness.sidecar import BINARY, View, run, summary_of

START = 1798254000


def row(number, **more):
    ids = {"request_id": f"r{number}", "trace_id": f"{number + 1:032x}"}
    times = {"trace_timestamp_s": START + number, "latency_s": 2, "ttft_s": 0.25}
    return ids | {"span_id": f"{number + 1:016x}", "request_type": "chat"} | times | more


def lines(*rows):
    return "".join(json.dumps(each) + "\n" for each in rows).encode()


def log_of(numbers):
    return lines(*map(row, numbers))


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


@pytest.mark.parametrize("seed", range(12))
def test_any_sequence_of_plain_and_gzipped_logs_is_read_whole(write, seed):
    draw, joined, count = random.Random(seed), b"", 0
    for _ in range(draw.randint(2, 5)):
        size = draw.choice([1, 3, 2500])
        part = log_of(range(count, count + size))
        joined += draw.choice([bytes, gzip.compress])(part)
        count += size
    assert summary_of(write("joined", joined)) == summary_of("-", input=log_of(range(count)))


def test_gzip_is_found_when_a_pipe_gives_one_byte_at_a_time():
    joined = log_of(range(4)).rstrip() + gzip.compress(log_of([4]).rstrip()) + log_of([5])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([BINARY, "summary", "--json", "-"], bufsize=0, **pipes) as process:
        for byte in joined:
            process.stdin.write(bytes([byte]))
        answer, warnings = process.communicate()
    assert (json.loads(answer)["request_count"], warnings) == (6, b"")


def test_explain_and_view_read_the_plain_text_after_gzip_data(write):
    path = write("joined", gzip.compress(log_of([0])) + log_of([1]))
    assert json.loads(run("explain", "--json", "r1", path).stdout)["request_id"] == "r1"
    with View(path) as view:
        assert [record["request_id"] for record in view.records(2)] == ["r0", "r1"]
        view.stop()


def test_gzip_data_that_ends_early_is_warned_of_and_damage_is_an_error():
    cut = gzip.compress(log_of(range(50)))[:-4]
    result = run("summary", "--json", "-", input=cut)
    assert json.loads(result.stdout)["request_count"] == 50 and b"cut short" in result.stderr
    result = run("summary", "--json", "-", input=cut + log_of([50]))
    assert (result.returncode, result.stdout) == (1, b"") and b"damaged" in result.stderr


def test_zeros_before_a_line_cost_no_row():
    assert summary_of("-", input=bytes(5000) + log_of([0, 1]))["request_count"] == 2


IMPOSSIBLE = [
    ({"ttft_s": -0.01}, "its ttft_s is negative"),
    ({"latency_s": -2}, "its latency_s is negative"),
    ({"tpot_s": 1e300}, "its tpot_s is too large"),
    ({"input_length": -5}, "its input_length is negative"),
    ({"actual_output_tokens": -1}, "its actual_output_tokens is negative"),
    ({"output_length": "many"}, "its output_length is not a number"),
    ({"missed_tokens": -1}, "its missed_tokens is negative"),
    ({"concurrency": -1}, "its concurrency is negative"),
    ({"ttft_s": 250}, "its ttft_s is longer than its latency_s"),
    ({"decode_s": 2.5}, "its decode_s is longer than its latency_s"),
    ({"input_length": 5, "cached_tokens": 6}, "its cached_tokens is more than its input_length"),
]


@pytest.mark.parametrize(("figures", "cause"), IMPOSSIBLE)
def test_a_row_with_an_impossible_figure_is_skipped_with_a_warning(figures, cause):
    result = run("summary", "--json", "-", input=lines(row(0, **figures), row(1)))
    assert result.stderr.decode() == f"tracecar: standard input:1: line skipped: {cause}\n"
    assert json.loads(result.stdout) == summary_of("-", input=log_of([1]))


def test_every_command_skips_an_impossible_row(write):
    path = write("log", lines(row(0), row(1, ttft_s=-1), row(2)))
    warning = f"{path}:2: line skipped: its ttft_s is negative"
    compared = run("compare", "--json", path, write("after", log_of([3])))
    assert json.loads(compared.stdout)["before"]["request_count"] == 2
    explained = run("explain", "r1", path)
    assert explained.returncode == 1
    assert compared.stderr.decode().count(warning) == explained.stderr.decode().count(warning) == 1
    with View(path) as view:
        assert view.api("/api/summary")["request_count"] == 2 and warning in view.log
        view.stop()


def test_view_names_the_rows_that_it_can_count_but_not_list(write):
    path = write("log", lines(row(0), row(1, outcome="OK"), row(2, trace_id="abc")))
    with View(path) as view:
        assert view.api("/api/summary")["request_count"] == 3
        assert view.record()["request_id"] == "r0"
        assert f"{path}:2: its outcome is not valid" in view.log and "(2 in all)" in view.log
        view.stop()


def test_a_numbered_session_is_listed_as_it_is_counted(write):
    with View(write("log", lines(row(0, session_id=7), row(1, session_id=8)))) as view:
        assert view.record(session_id=7)["session_id"] == "7"
        view.stop()


def test_rounding_does_not_make_a_figure_impossible():
    assert summary_of("-", input=lines(row(0, ttft_s=0.1249, latency_s=0.12)))["request_count"] == 1


def test_a_row_may_lack_any_key_and_have_others():
    rows = [
        {"outcome": "error"},
        {"outcome": "cancelled"},
        {"input_length": 7, "output_length": 3},
        {"latency_s": None, "error": "refused", "worker": 2},
        {"ttft_s": 1, "experiment": "b"},
    ]
    summary = summary_of("-", input=lines(*rows))
    counts = [summary[f"{key}_count"] for key in ("request", "error", "cancelled")]
    assert (counts, summary["total_output_tokens"]) == ([5, 3, 1], 3)


def test_a_log_may_start_with_any_amount_of_an_engines_output():
    result = run("summary", "--json", "-", input=b"loading,please,wait\n" * 150 + log_of([0]))
    warnings = result.stderr.decode().splitlines()
    assert json.loads(result.stdout)["request_count"] == 1 and len(warnings) == 101
    assert ":1: line skipped" in warnings[0] and "150 lines skipped in all" in warnings[-1]


def tar_of(content):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        member = tarfile.TarInfo("requests.jsonl")
        member.size = len(content)
        tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


AIPERF = {
    "metadata": {"session_num": 0, "x_request_id": "r0", "request_start_ns": START * 10**9},
    "metrics": {"request_latency": {"value": 120.5, "unit": "ms"}},
    "error": None,
}
AIPERF_FAILED = AIPERF | {"error": {"code": 500, "type": "Oops", "message": "it broke"}}
VLLM = {"backend": "vllm", "model_id": "m", "tokenizer_id": "m", "num_prompts": 8, "duration": 3.5}
SGLANG = {"backend": "sglang", "concurrency": 3.9, "total_output_tokens_retokenized": 80}
LOG = log_of(range(20))
FOREIGN = {
    "aiperf's export": lines(*[AIPERF] * 150, AIPERF_FAILED),
    "a Mooncake trace": lines(
        {"timestamp": 40, "input_length": 900, "output_length": 20, "hash_ids": [3, 4]}
    ),
    "vLLM's benchmark": json.dumps(VLLM).encode(),
    "SGLang's benchmark": lines(SGLANG),
    "OTLP traces": gzip.compress(lines({"resourceSpans": [{"scopeSpans": []}]})),
    'JSON, with keys such as "remote_addr"': lines(
        {"status": 200, "request_id": "r0", "remote_addr": "127.0.0.1"}
    ),
    "CSV": b"request_id,latency_s,ttft_s\r\n" + b"r0,2,0.25\r\n" * 150,
    "a JSON array": json.dumps([row(0), row(1)]).encode(),
    "indented JSON": json.dumps(row(0), indent=2).encode(),
    "lines end in CR": LOG.replace(b"\n", b"\r"),
    "UTF-16": LOG.decode().encode("utf-16"),
    "xz": lzma.compress(LOG),
    "bzip2": bz2.compress(LOG),
    "a tar archive": tar_of(LOG),
    "binary data": b"\n\x8f\x01\n\x12\x08\x01",
    "no line is a whole record": b"INFO the engine has started\n",
    "empty": b"\n",
}


@pytest.mark.parametrize("name", FOREIGN)
@pytest.mark.parametrize(
    "command", ["summary", "compare", "explain r0", "view --admin-listen 127.0.0.1:0"]
)
def test_another_tools_file_gets_one_message_that_says_what_it_is(write, command, name):
    path = write("file", FOREIGN[name])
    result = run(*command.split(), write("log", LOG), path)
    (message,) = result.stderr.decode().splitlines()
    assert (result.returncode, result.stdout) == (1, b"")
    assert message.startswith(f"tracecar: {path}: no request records")
    assert name in message.split("it is ")[1]


def test_another_tools_rows_in_a_log_are_skipped():
    result = run("summary", "--json", "-", input=lines(row(0), AIPERF_FAILED))
    assert json.loads(result.stdout) == summary_of("-", input=log_of([0]))
    assert b":2: line skipped: its keys are not those of a request record" in result.stderr


def test_overlapping_logs_count_each_request_once(write):
    older = write("log.1.gz", gzip.compress(log_of(range(30))))
    newer = write("log", log_of(range(20, 50)))
    for flags in [], ["--every", "10s"], ["--since", START + 25]:
        expected = summary_of(*flags, "-", input=log_of(range(50)))
        assert summary_of(*flags, older, newer, "-", input=log_of(range(15, 35))) == expected
    by_file = summary_of("--by", "file", newer, older)
    assert [by_file[str(path)]["request_count"] for path in (newer, older)] == [30, 20]
    halves = json.loads(run("compare", "--json", "--split-at", START + 25, older, newer).stdout)
    assert halves["before"]["request_count"] == halves["after"]["request_count"] == 25
    with View(older, newer) as view:
        assert view.api("/api/summary")["request_count"] == view.api("/api/about")["requests"] == 50
        assert len(view.trace(view.record(request_id="r25")["trace_id"])) == 1
        view.stop()


def test_rows_without_a_span_id_always_count_unless_their_file_is_named_twice(write):
    rows = lines({"latency_s": 1}, {"latency_s": 1, "span_id": None})
    first, second = write("first", rows), write("second", rows)
    assert summary_of(first, second)["request_count"] == 4
    result = run("summary", "--json", first, first)
    assert json.loads(result.stdout)["request_count"] == 2 and b"is read once" in result.stderr


def test_a_culprit_that_is_in_two_files_is_blamed_once(write):
    def phases(**ends_s):
        starts_s = [0, *ends_s.values()]
        return [
            {"name": name, "source": "engine", "start_s": start_s, "end_s": end_s}
            for start_s, (name, end_s) in zip(starts_s, ends_s.items(), strict=False)
        ]

    ahead = row(0, latency_s=10, ttft_s=1, timeline=phases(prefill=1, decode=10))
    behind = row(1, latency_s=10, ttft_s=9.5, timeline=phases(queue=9, prefill=9.5, decode=10))
    first, second = write("first", lines(ahead, behind)), write("second", lines(ahead, behind))
    alone = run("explain", "--json", "r1", first).stdout
    assert b'"r0"' in alone and run("explain", "--json", "r1", first, second).stdout == alone


def test_compare_leaves_the_requests_of_before_out_of_after(write):
    copy, log = write("copy", log_of(range(10))), write("log", log_of(range(25)))
    result = run("compare", "--json", copy, log)
    assert json.loads(result.stdout)["after"] == summary_of("-", input=log_of(range(10, 25)))
    assert f"left out 10 of the 25 requests in {log}, which are also in" in result.stderr.decode()
    result = run("compare", log, copy)
    (message,) = result.stderr.decode().splitlines()
    assert (result.returncode, result.stdout) == (1, b"") and "10 of the 10" in message


def test_a_data_directory_its_copy_and_its_log_count_each_request_once(start, play, tmp_path):
    data, copy, log = tmp_path / "data", tmp_path / "copy", tmp_path / "log"
    flags = "--capture-content", "--join-engine-spans"
    for count in 2, 3:
        sidecar = start("--data-dir", data, "--request-log", log, *flags)
        for _ in range(count):
            play(sidecar, CHAT, ASK_STREAM, lambda call: call.stream(TOK, TOK, STOP, USE, DONE))
        first = sidecar.records(2 if count == 2 else 5)[0]
        if count == 2:
            export(sidecar, span(first["trace_id"], first["span_id"], "engine", (0, 1)))
        sidecar.stop()
        if count == 2:
            shutil.copytree(data, copy)
    expected = summary_of(log)
    assert expected["request_count"] == 5
    with View(data) as view:
        spans = sorted(each.span_id for each in view.trace(first["trace_id"]))
        messages = view.api(f"/api/traces/{first['trace_id']}/messages")
        view.stop()

    assert len(spans) == len(set(spans)) > 4 and "hi" in json.dumps(messages)
    for files in (data, log), (log, data), (copy, data), (data, copy), (log, copy, data):
        found = summary_of(*files)
        assert found["request_count"] == 5
        assert found["latency_stats_s"] == pytest.approx(expected["latency_stats_s"])
        assert found["total_output_tokens"] == expected["total_output_tokens"]
        with View(*files) as view:
            assert len({record["span_id"] for record in view.records(5)}) == 5
            assert view.api("/api/summary")["request_count"] == 5
            assert view.api("/api/about")["requests"] == 5
            assert sorted(each.span_id for each in view.trace(first["trace_id"])) == spans
            assert view.api(f"/api/traces/{first['trace_id']}/messages") == messages
            view.stop()
    assert json.loads(run("compare", "--json", copy, data).stdout)["after"]["request_count"] == 3
