"""Each way to install it, with no sources in reach: `make install`, the package and the image."""

import json
import os
import platform
import re
import shutil
import signal
import subprocess

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, answer
from harness.ports import reserve_port
from harness.process import Process
from harness.servers import Collector, Server
from harness.sidecar import BUILD, ROOT, run
from harness.wire import Client

PATH = "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def shell(*command):
    outer = ("BUILD", "SANITIZE", "MAKEFLAGS", "MAKELEVEL")
    env = {name: value for name, value in os.environ.items() if name not in outer}
    done = subprocess.run([*map(str, command)], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def make(*arguments):
    shell("make", "-C", ROOT, f"BUILD={BUILD}", *arguments)


def check_main_job(command, while_up=lambda settings: None):
    """Proxies, serves the viewer, and finishes and exports a stream that SIGTERM interrupts."""
    engine, collector, admin_port = Server(), Collector(), reserve_port()
    settings = [
        f"TRACECAR_UPSTREAM={engine.url}",
        f"TRACECAR_OTLP_ENDPOINT={collector.url}",
        "TRACECAR_LISTEN=127.0.0.1:0",
        f"TRACECAR_ADMIN_LISTEN=127.0.0.1:{admin_port}",
    ]
    program = Process(command(settings))
    try:
        program.wait_for_log("exporting")
        address = ("127.0.0.1", int(program.wait_for_log(r"listening on \S+:(\d+)")[1]))
        admin = Client(("127.0.0.1", admin_port))
        assert b"<title>tracecar" in admin.request("GET", "/").whole_response().body
        assert admin.request("GET", "/viewer/main.js").whole_response().status == 200
        while_up(settings)

        client = Client(address).request("POST", CHAT, ASK)
        engine.accept().respond(answer())
        assert client.whole_response().json() == answer()

        client.request("POST", CHAT, ASK_STREAM)
        call = engine.accept().start().send(TOK)
        response = client.response()
        program.signal(signal.SIGTERM)
        program.wait_for_log("stopping")
        call.send(STOP, DONE).end()
        assert response.finish().body == TOK + STOP + DONE
        client.close()
        assert program.wait() == 0
        collector.wait_for(2, response.header("x-trace-id"))
    finally:
        program.kill()
        engine.close()
        collector.close()
    return settings


def test_install_from_a_clone_works_without_the_clone(tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    shell("git", "clone", "-q", ROOT, clone)
    shell("make", "-C", clone, "-j2", "install", "source-archive", f"PREFIX={prefix}")
    (archive,) = clone.glob("build/*.tar.gz")
    assert "/deploy/make/package.mk" in shell("tar", "tf", archive)
    shutil.rmtree(clone)
    assert os.listdir(prefix / "bin") == ["tracecar"]
    program = [prefix / "bin/tracecar", "--config", prefix / "etc/tracecar/tracecar.conf"]
    check_main_job(lambda settings: ["env", *settings, *program])


def test_uninstall_leaves_only_an_edited_configuration(tmp_path):
    def after(*targets):
        for target in targets:
            make(target, f"DESTDIR={tmp_path}")
        return [path for path in tmp_path.rglob("*") if path.is_file()]

    assert after("install", "uninstall") == []
    config = tmp_path / "etc/tracecar/tracecar.conf"
    config.write_text("workers = 2\n")
    assert after("install", "uninstall") == [config]
    assert config.read_text() == "workers = 2\n"


def test_manual_and_completions_name_every_flag(tmp_path):
    make("install", f"PREFIX={tmp_path}")
    flags = set(re.findall(r"^  (--[a-z-]+)", run("--help=all").stdout.decode(), re.M))
    bash = tmp_path / "share/bash-completion/completions/tracecar"
    zsh = tmp_path / "share/zsh/site-functions/_tracecar"
    tab = 'COMP_WORDS=(tracecar --) COMP_CWORD=1; _tracecar tracecar --; echo "${COMPREPLY[@]}"'
    assert set(shell("bash", "-c", f". {bash}; {tab}").split()) == flags
    for command in "status", "report", "summary", "compare", "explain", "view":
        own = set(re.findall(r"^  (--[a-z-]+)", run(command, "--help").stdout.decode(), re.M))
        tab = f"COMP_WORDS=(tracecar {command} --) COMP_CWORD=2; _tracecar tracecar -- {command}"
        assert set(shell("bash", "-c", f'. {bash}; {tab}; echo "${{COMPREPLY[@]}}"').split()) == own
    tab = "COMP_WORDS=(tracecar --workers 2 -- vllm --) COMP_CWORD=5; _tracecar tracecar -- vllm"
    script = f'_command_offset() {{ echo "${{COMP_WORDS[$1]}}"; }}; . {bash}; {tab}'
    assert shell("bash", "-c", script).split() == ["vllm"]
    script = f"_normal() {{ echo $words[1] }}; words=(tracecar -- vllm s) CURRENT=4; . {zsh}"
    assert shell("zsh", "-fc", script).split() == ["vllm"]
    manual = shell("man", "-E", "ascii", "-l", tmp_path / "share/man/man1/tracecar.1")
    specs = shell("zsh", "-fc", f'_arguments() {{ print -l -- "$@" }}; . {zsh}')
    for text in manual, specs:
        assert flags <= set(re.findall(r"^ *(--[a-z-]+)", text, re.M))


def test_systemd_accepts_the_unit_and_rates_it_hardened(tmp_path):
    make("install", f"PREFIX={tmp_path}")
    unit = tmp_path / "lib/systemd/system/tracecar.service"
    shell("systemd-analyze", "verify", unit)
    shell("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


BASE_IMAGE = re.search(r"FROM (debian:(\w+)-slim)", (ROOT / "deploy/Dockerfile").read_text())


@pytest.fixture
def minimal_debian(tmp_path_factory):
    """Makes a root directory that holds a minimal system of the given release."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap and chroot need root")
    mirrors = shell("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        pytest.skip("apt is configured with no Debian mirror")
    root = tmp_path_factory.mktemp("roots") / "debian"

    def install(release):
        shell("debootstrap", "--variant=minbase", release, root, mirrors[0])
        shutil.copy("/etc/hosts", root / "etc/hosts")
        (root / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")
        return root

    yield install
    shutil.rmtree(root.parent)


class Stage:
    """A root directory, and what a Dockerfile has said about running in it."""

    def __init__(self, root, parent=None):
        self.root = root
        self.user = parent.user if parent else "0:0"
        self.env = [*parent.env] if parent else [PATH]
        self.said = {}
        if parent:
            shell("cp", "-a", parent.root, root)

    def command(self, *command, env=()):
        enter = ["chroot", f"--userspec={self.user}", self.root]
        return [*enter, "/usr/bin/env", "-i", *self.env, *env, *command]


def copy_context(destination):
    everything, *kept = (ROOT / ".dockerignore").read_text().split()
    assert everything == "*"
    destination.mkdir()
    names = [name.removeprefix("!") for name in kept]
    shell("env", "-C", ROOT, "cp", "-a", "--parents", *names, destination)


def replay_dockerfile(debian):
    stages = {BASE_IMAGE[1]: Stage(debian)}
    text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
    for verb, rest in re.findall(r"^([A-Z]+) (.*)", text, re.M):
        match verb, rest.split():
            case "FROM", [parent, "AS", name]:
                stage = stages[name] = Stage(debian.parent / name, stages[parent])
            case "RUN", _:
                shell(*stage.command("sh", "-c", rest))
            case "COPY", [".", target]:
                copy_context(stage.root / target[1:])
            case "COPY", [origin, source, target]:
                other = stages[origin.removeprefix("--from=")]
                (stage.root / target[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(other.root / source[1:], stage.root / target[1:])
            case "USER", [user]:
                stage.user = user
            case "ENV", pairs:
                stage.env += pairs
            case _:
                assert verb in ("ENTRYPOINT", "HEALTHCHECK", "EXPOSE"), f"cannot replay {verb}"
                stage.said[verb] = rest
    return stage, stages["demo"]


def test_dockerfile_steps_make_a_healthy_unprivileged_image_that_drains(minimal_debian):
    image, demo = replay_dockerfile(minimal_debian(BASE_IMAGE[2]))
    assert shell(*image.command("id", "-u")) == "10001\n"
    shell(*image.command("test", "-w", "/var/lib/tracecar"))
    assert os.listdir(image.root / "usr/local/bin") == ["tracecar"]
    assert "simulated" in shell(*demo.command(*json.loads(demo.said["ENTRYPOINT"]), "--help"))

    def health_check(settings):
        return image.command("sh", "-c", image.said["HEALTHCHECK"].split("CMD ")[1], env=settings)

    settings = check_main_job(
        lambda settings: image.command(*json.loads(image.said["ENTRYPOINT"]), env=settings),
        lambda settings: shell(*health_check(settings)),
    )
    assert subprocess.run(health_check(settings), capture_output=True).returncode == 1


def test_package_brings_its_libraries_to_a_clean_system(minimal_debian):
    make("deb")
    # A package needs the libraries of the release on which it was built.
    system = Stage(minimal_debian(platform.freedesktop_os_release()["VERSION_CODENAME"]))
    shutil.copy(max(BUILD.glob("tracecar_*.deb"), key=os.path.getmtime), system.root / "it.deb")
    install = "apt-get update && apt-get install -y --no-install-recommends /it.deb"
    shell(*system.command("sh", "-c", install))
    system.user = "65534:65534"
    program = ["tracecar", "--config", "/etc/tracecar/tracecar.conf"]
    check_main_job(lambda settings: system.command(*program, env=settings))

    system.user = "0:0"
    shell(*system.command("dpkg", "--remove", "tracecar"))
    assert not (system.root / "usr/bin/tracecar").exists()
    assert (system.root / "etc/tracecar/tracecar.conf").exists()
