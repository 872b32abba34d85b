"""pip, compiling tracecar from its source."""

import platform
import re
import subprocess
import sys

import pytest
from harness.sidecar import ROOT
from interop.test_package import check_main_job, shell

MACHINE = platform.machine()


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The bin folder of a new Python environment."""
    folder = tmp_path_factory.mktemp("venv")
    shell(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def check_installed(scripts, platform_tag):
    (described,) = scripts.parent.glob("lib/*/site-packages/tracecar-*/WHEEL")
    assert f"Tag: py3-none-{platform_tag}_{MACHINE}\n" in described.read_text()
    assert (scripts / "tracecar").read_bytes().startswith(b"\x7fELF")
    check_main_job(lambda settings: ["env", "-iC/", f"PATH={scripts}", *settings, "tracecar"])
    shell(scripts / "pip", "uninstall", "-y", "tracecar")
    assert not (scripts / "tracecar").exists()


def test_pip_compiles_from_a_git_url(scripts):
    shell(scripts / "pip", "install", "--no-index", f"git+file://{ROOT}#subdirectory=deploy/pip")
    check_installed(scripts, "linux")


@pytest.mark.parametrize(
    ("setting", "named"),
    [("PATH=/nowhere", "cc, make, pkg-config"), ("CPPFLAGS=--sysroot=/nowhere", "microhttpd.h")],
)
def test_pip_names_what_compiling_lacks(scripts, setting, named):
    command = ["env", setting, scripts / "pip", "install", "--no-index", ROOT / "deploy/pip"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and re.search(f"lacks: .*{named}", done.stderr), done.stderr
    assert re.search("apt-get install make .*libmicrohttpd-dev", done.stderr)
