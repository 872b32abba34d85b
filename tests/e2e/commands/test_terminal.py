"""What the commands print fits a terminal of 80 columns, and has colour only where it is wanted."""

import contextlib
import os
import pty
import re
import subprocess
import termios

import pytest
from harness.made_up_day import START_S, write_log
from harness.process import clean_environment
from harness.sidecar import BINARY, run

SLO = ["--slo", "ttft=500ms,tpot=50ms"]
SPLIT = ["--split-at", START_S + 9000]
QUESTIONS = [
    ["report"],
    ["explain", "slowest"],
    ["summary", *SLO],
    ["summary", "--all"],
    ["summary", "--every", "1h"],
    ["summary", "--every", "30s", "--since", START_S + 9000, "--until", START_S + 9900, *SLO],
    *(["summary", "--by", by, *SLO] for by in ("model", "caller", "session", "concurrency")),
    ["compare", *SPLIT, *SLO],
    ["compare", *SPLIT, "--all"],
]
COLOUR = re.compile(r"\x1b\[\d+m")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("day") / "log", 1500).parent


def on_terminal(*arguments, columns=80, env=None, **options):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    env = clean_environment({"TERM": "xterm", "NO_COLOR": ""} | (env or {}))
    shown = b""
    command = ["tracecar", *map(str, arguments)]
    with subprocess.Popen(command, executable=BINARY, stdout=terminal, env=env, **options) as child:
        os.close(terminal)
        with contextlib.suppress(OSError):  # which is how a terminal's output ends
            while part := os.read(screen, 65536):
                shown += part
    os.close(screen)
    assert child.returncode == 0
    return shown.decode().replace("\r\n", "\n")


def too_wide(text):
    return [line for line in COLOUR.sub("", text).splitlines() if len(line) > 80]


@pytest.mark.parametrize("question", QUESTIONS, ids=lambda words: " ".join(map(str, words[:3])))
def test_an_answer_fits_and_colour_changes_nothing_else(folder, question):
    coloured = on_terminal(*question, "log", cwd=folder)
    plain = on_terminal(*question, "log", cwd=folder, env={"NO_COLOR": "1"})
    assert too_wide(coloured) == []
    assert not re.search(r"\d\n +(ms|s)\b", plain)
    assert COLOUR.sub("", coloured) == plain != coloured
    assert "\x1b" not in run(*question, "log", cwd=folder, text=True).stdout


@pytest.mark.parametrize(
    "command", ["", "status", "report", "summary", "compare", "explain", "view"]
)
def test_help_fits(command):
    assert too_wide(on_terminal(*command.split(), "--help=all")) == []


def test_columns_that_do_not_fit_are_named_and_come_with_room_or_on_request(folder):
    question = ["summary", "--by", "model", folder / "log"]
    assert "--all adds req/s," in on_terminal(*question)
    whole = on_terminal(*question, "--all")
    assert "latency p99" in whole and "--all" not in whole
    assert on_terminal(*question, columns=200) == whole


def test_compare_has_its_method_and_every_figure_on_request(folder):
    short, whole = (
        on_terminal("compare", *SPLIT, *more, folder / "log") for more in ([], ["--all"])
    )
    assert "Mann-Whitney" in whole and "Mann-Whitney" not in short
    table = set(short.splitlines()[:-1])
    assert table < set(whole.splitlines())
