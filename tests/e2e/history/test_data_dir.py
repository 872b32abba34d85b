"""--data-dir as a directory: who may use it, and what is left alone."""

import sqlite3
import stat
from contextlib import closing

import pytest
from harness.events import ASK, CHAT, answer
from harness.sidecar import run


@pytest.fixture
def refusal(start, play):
    """Returns what is said of a directory that cannot be used. Traffic must go on without it."""

    def refusal(data):
        sidecar = start("--data-dir", data)
        _, response = play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
        assert (response.status, sidecar.record()["outcome"]) == (200, "ok")
        assert sidecar.api("/api/about")["data_dir"] is None
        assert sidecar.metric("tracecar_history_lost_requests_total") == 1
        sidecar.stop()
        assert "going on without history" in sidecar.log and "keeping" not in sidecar.log
        return sidecar.log

    return refusal


def test_files_are_private(start, tmp_path):
    data = tmp_path / "new" / "data"
    start("--data-dir", data, umask=0)
    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in data.iterdir()} == {0o600}


def test_a_second_writer_is_told_of_the_first(start, refusal, tmp_path):
    first = start("--data-dir", tmp_path)
    assert f"in use by another tracecar, process {first.process.pid}" in refusal(tmp_path)
    first.kill()
    assert "keeping history" in start("--data-dir", tmp_path).log


@pytest.mark.parametrize(
    ("text", "words"), [("tracecar data 2\n", "newer tracecar"), ("x", "is damaged")]
)
def test_another_format_is_left_alone(refusal, tmp_path, text, words):
    (tmp_path / "format").write_text(text)
    assert words in refusal(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"format": text}


def test_a_file_is_no_directory(refusal, tmp_path):
    (tmp_path / "file").touch()
    assert "(--data-dir): Not a directory" in refusal(tmp_path / "file")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("PRAGMA user_version = 2", "newer tracecar"),
        ("PRAGMA application_id = 0", "not tracecar's"),
        (lambda whole: b"garbage" + whole[7:], "damaged"),
        (lambda whole: whole[:5000], "damaged"),
    ],
)
def test_a_history_that_cannot_be_ours_is_left_alone(start, refusal, tmp_path, change, words):
    start("--data-dir", tmp_path, "--flush-timeout=10s").stop()
    path = tmp_path / "history.db"
    if callable(change):
        path.write_bytes(change(path.read_bytes()))
    else:
        with closing(sqlite3.connect(path)) as database:
            database.execute(change)
    before = path.read_bytes()
    assert words in refusal(tmp_path)
    assert words in run("summary", tmp_path).stderr.decode()
    assert path.read_bytes() == before


def test_a_command_names_a_directory_that_is_not_one(tmp_path):
    result = run("summary", tmp_path)
    assert result.returncode == 1 and b"not one that --data-dir made" in result.stderr
