"""What `make dist` writes, on the oldest glibc that it claims, and what pip makes of it."""

import os
import re
import shutil
import ssl
import zipfile
from pathlib import Path

import pytest
from harness.events import ASK, CHAT, answer
from harness.process import Process
from harness.servers import Server
from harness.sidecar import BUILD, ROOT, run
from harness.wire import Client
from interop.test_package import check_main_job, make, shell
from interop.test_pip import MACHINE, check_installed, scripts  # noqa: F401

TOOLS = ROOT / os.environ.get("TOOLS", "build/tools")
OLD_GLIBC = TOOLS / f"portable/glibc/{MACHINE}-conda-linux-gnu/sysroot/lib64"
GLIBC_PARTS = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "libresolv.so.2"}


@pytest.fixture(scope="module")
def version():
    make("dist", f"TOOLS={TOOLS}")
    return run("--version").stdout.decode().split()[-1]


@pytest.fixture(scope="module")
def wheel(version):
    return BUILD / f"tracecar-{version}-py3-none-manylinux_2_28_{MACHINE}.whl"


@pytest.fixture(scope="module")
def unpacked(version, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("tarball"), f"tracecar-{version}-linux-{MACHINE}"
    shell("tar", "-C", folder, "-xf", BUILD / f"{name}.tar.gz")
    return folder / name


@pytest.fixture(scope="module")
def loader(unpacked):
    headers = shell("readelf", "-l", unpacked / "bin/tracecar")
    return Path(re.search(r"interpreter: (.*)\]", headers)[1])


def test_the_source_archive_is_written_too(version):
    assert "/deploy/pip/pyproject.toml" in shell("tar", "tf", BUILD / f"tracecar-{version}.tar.gz")


def test_it_asks_the_host_for_glibc_2_28_and_nothing_else(unpacked, loader):
    linking = shell("readelf", "-W", "--dynamic", "--version-info", unpacked / "bin/tracecar")
    assert set(re.findall(r"NEEDED.*\[(.*)\]", linking)) <= GLIBC_PARTS | {loader.name}
    versions = re.findall(r"Name: (\S+)", linking)
    assert max(int(re.fullmatch(r"GLIBC_2\.(\d+)[.\d]*", name)[1]) for name in versions) <= 28
    assert "BIND_NOW" in linking and "PIE" in linking and not re.search("R(UN)?PATH", linking)


def test_it_works_on_glibc_2_28(unpacked, loader):
    old = [OLD_GLIBC / loader.name, "--library-path", OLD_GLIBC]
    assert "version 2.28" in shell(*old, OLD_GLIBC / "libc.so.6")
    check_main_job(lambda settings: ["env", *settings, *old, unpacked / "bin/tracecar"])


def test_both_archives_hold_one_program_and_the_licences_of_its_libraries(unpacked, wheel):
    with zipfile.ZipFile(wheel) as archive:
        in_wheel = {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}
    assert in_wheel["scripts/tracecar"] == (unpacked / "bin/tracecar").read_bytes()
    for path in filter(Path.is_file, (unpacked / "licenses").rglob("*")):
        assert in_wheel[str(path.relative_to(unpacked))] == path.read_bytes()

    table = (ROOT / "deploy/make/portable/libraries").read_text()
    for package, _, licence in map(str.split, re.findall(r"^\w.*", table, re.M)):
        assert re.search(rf"{package} +\d\S+ +{licence}\n", in_wheel["licenses/README"].decode())
        assert b"Copyright" in in_wheel[f"licenses/{package}.copyright"]
    assert b"GNU LESSER GENERAL" in in_wheel["licenses/common-licenses/LGPL-2.1"]
    assert b"Apache License" in in_wheel["licenses/common-licenses/Apache-2.0"]
    (source,) = unpacked.glob("licenses/libmicrohttpd-source/*.orig.tar.?z")
    assert "src/microhttpd/daemon.c" in shell("tar", "tf", source)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    """A root certificate, and an engine whose certificate it signed."""
    folder = tmp_path_factory.mktemp("authority")
    root, key, leaf = folder / "root.pem", folder / "root.key", folder / "leaf.pem"
    new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj"]
    shell(*new, "/CN=root", "-keyout", key, "-out", root)
    signed = ["-CA", root, "-CAkey", key, "-addext", "subjectAltName=DNS:localhost"]
    leaf.write_text(shell(*new, "/CN=engine", *signed, "-keyout", "-"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(leaf)
    engine = Server(lambda call: call.respond(answer()), tls=tls)
    yield root, engine
    engine.close()


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
@pytest.mark.parametrize(
    ("store", "status"),
    [
        ("etc/ssl/certs/ca-certificates.crt", 200),
        ("etc/pki/tls/certs/ca-bundle.crt", 200),
        ("etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", 200),
        ("etc/ssl/ca-bundle.pem", 200),
        ("etc/ssl/cert.pem", 200),
        ("etc/ssl/certs/{hash}.0", 200),
        ("env/ssl/cacert.pem", 200),
        ("env/lib/python3.12/site-packages/certifi/cacert.pem", 200),
        ("elsewhere/cacert.pem", 502),
    ],
)
def test_it_finds_the_roots_of_a_host_that_has_only_glibc_2_28(
    unpacked, loader, authority, tmp_path, store, status
):
    def place(source, path):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tmp_path / path)

    root, engine = authority
    for name in *GLIBC_PARTS, "libnss_files.so.2":
        place(OLD_GLIBC / name, f"lib64/{name}")
    place(OLD_GLIBC / loader.name, loader.relative_to("/"))
    place(unpacked / "bin/tracecar", "env/bin/tracecar")
    place(root, store.format(hash=shell("openssl", "x509", "-hash", "-noout", "-in", root).strip()))
    place("/etc/hosts", "etc/hosts")
    (tmp_path / "etc/nsswitch.conf").write_text("hosts: files\n")
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/exe").symlink_to("/env/bin/tracecar")

    command = [
        "chroot",
        tmp_path,
        "/env/bin/tracecar",
        f"--upstream=https://localhost:{engine.port}",
    ]
    command += ["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]
    with Process(command, {"SSL_CERT_FILE": "", "SSL_CERT_DIR": ""}) as program:
        client = Client(("127.0.0.1", int(program.wait_for_log(r"listening on \S+:(\d+)")[1])))
        response = client.request("POST", CHAT, ASK).whole_response()
        client.close()
    assert response.status == status, response.body
    assert status == 200 or b"certificate" in response.body


def test_pip_installs_the_wheel_with_no_compiler_in_reach(wheel, scripts):  # noqa: F811
    shell("env", f"PATH={scripts}", "pip", "install", "--no-index", wheel)
    check_installed(scripts, "manylinux_2_28")
