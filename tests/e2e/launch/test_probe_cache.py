"""What is learnt of an engine in Python is kept for the next start, but not past a change."""

import os
import shutil
from pathlib import Path

import pytest
from harness.fakes import VLLM, VLLM_HELP, started

DETAILS, SPANS = "--enable-prompt-tokens-details", "--otlp-traces-endpoint"


@pytest.fixture
def site(python_sdk):
    """The folder of the fake's packages, among which is now its own."""
    site = Path(python_sdk["PYTHONPATH"])
    (site / "vllm/entrypoints").mkdir(parents=True)
    (site / "vllm/__init__.py").write_text("raise SystemExit('it must not be imported')")
    (site / "vllm/entrypoints/cli.py").write_text("version = 1")
    (site / "vllm-1.dist-info").mkdir()
    return site


@pytest.fixture
def launch(wrap, python_sdk, site):
    """Starts and stops the engine. Returns whether its help was asked for, and the added flags."""

    def launch(command=VLLM, **env):
        env = python_sdk | {"XDG_CACHE_HOME": ""} | env
        wrapper = wrap("--join-wait", "0", command=command, manners="loads", env=env)
        added = [word for word in started(wrapper).argv if word in (DETAILS, SPANS)]
        wrapper.stop()
        return "which flags it accepts" in wrapper.log, added

    return launch


def test_a_second_start_asks_nothing(launch, site, tmp_path):
    assert launch(VLLM_API_KEY="sesame") == (True, [DETAILS, SPANS])
    # Neither of these would get the same answers.
    unseen = {"FAKE_HELP": "--port", "FAKE_SDK_FAILS": "1"}
    (site / "vllm/__pycache__").mkdir(exist_ok=True)
    assert launch(f"{VLLM} --seed 1", VLLM_API_KEY="new", **unseen) == (False, [DETAILS, SPANS])
    kept = list((tmp_path / ".cache/tracecar").iterdir())
    assert [path.stat().st_mode & 0o777 for path in kept] == [0o600] * 2
    assert not any(b"sesame" in path.read_bytes() for path in kept)


def edit_keeping_size_and_date(site):
    path = site / "vllm/entrypoints/cli.py"
    before = path.stat()
    path.write_text("version = 2")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "upgrade": lambda site: (site / "vllm-1.dist-info").rename(site / "vllm-2.dist-info"),
    "plugin": lambda site: (site / "plugin-1.dist-info").mkdir(),
    "checkout": edit_keeping_size_and_date,
    "program": lambda site: (site.parent / "vllm").touch(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_nothing_is_kept_past_a_change(launch, site, change):
    launch()
    CHANGES[change](site)
    assert launch(FAKE_HELP=f"--port {SPANS}", FAKE_SDK_FAILS="1") == (True, [])


def test_variables_and_the_sdk_count_too(launch, site):
    launch()
    assert launch(VLLM_PLUGINS="", FAKE_HELP="--port") == (True, [])
    assert launch(OTEL_REFUSED="1") == (False, [DETAILS])
    assert launch() == (False, [DETAILS, SPANS])
    shutil.rmtree(site / "opentelemetry")
    assert launch() == (True, [DETAILS])


def test_a_failure_or_a_damaged_answer_is_not_used(launch, tmp_path):
    assert launch(FAKE_HELP="Traceback") == (True, [])
    assert launch() == (True, [DETAILS, SPANS])
    for path in (tmp_path / ".cache/tracecar").iterdir():
        path.write_bytes(path.read_bytes()[:-10])
    assert launch() == (True, [DETAILS, SPANS])
    assert launch() == (False, [DETAILS, SPANS])


def test_help_is_asked_for_again_after_a_refused_flag(launch, wrap, python_sdk):
    launch()
    env = python_sdk | {"XDG_CACHE_HOME": ""}
    assert wrap(command=VLLM, manners="refuses", env=env).wait() == 2
    assert launch(FAKE_HELP=VLLM_HELP.replace(DETAILS, "")) == (True, [SPANS])


@pytest.mark.parametrize("home", ["", "/dev/null"])
def test_it_needs_no_home(launch, tmp_path, home):
    assert launch(HOME=home, TMPDIR=str(tmp_path))[0]
    assert launch(HOME=home, TMPDIR=str(tmp_path)) == (False, [DETAILS, SPANS])
    # Anyone could have put answers in a folder that is open to all.
    (tmp_path / f"tracecar-cache-{os.geteuid()}").chmod(0o777)
    assert launch(HOME=home, TMPDIR=str(tmp_path)) == (True, [DETAILS, SPANS])


def test_answers_unused_for_a_month_are_removed(launch, tmp_path):
    launch()
    old = list((tmp_path / ".cache/tracecar").iterdir())
    for path in old:
        os.utime(path, (0, 0))
    launch(VLLM_PLUGINS="")
    assert not any(path.exists() and path.stat().st_mtime == 0 for path in old)
