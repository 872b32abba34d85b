"""Whose certificates TLS trusts, towards the engine and the collector alike."""

import shutil
import subprocess

import pytest
from harness.events import ASK, CHAT, answer
from harness.servers import Collector


@pytest.fixture
def stores(certificate, tmp_path):
    """A bundle and a folder that hold the servers' certificate, and a bundle that does not."""
    folder, other = tmp_path / "hashed", tmp_path / "other.pem"
    folder.mkdir()
    text = certificate.read_text()
    (folder / "root.pem").write_text(text[text.index("-----BEGIN CERTIFICATE") :])
    subprocess.run(["openssl", "rehash", folder], check=True)
    command = "req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout /dev/null -out"
    subprocess.run(["openssl", *command.split(), other], check=True, capture_output=True)
    bundle = shutil.copy(folder / "root.pem", tmp_path)
    return {"bundle": bundle, "folder": str(folder), "other": str(other), "": ""}


@pytest.mark.parametrize(
    ("file", "folder", "flag", "is_trusted"),
    [
        ("", "", None, False),
        ("bundle", "", None, True),
        ("", "folder", None, True),
        ("other", "folder", None, True),
        ("other", "", "bundle", True),
        ("bundle", "folder", "other", False),
    ],
)
def test_variables_name_the_roots_and_flags_replace_them(
    start, serve, tls, stores, file, folder, flag, is_trusted
):
    engine = serve(lambda call: call.respond(answer()), tls=tls)
    collector = serve(kind=Collector, tls=tls)
    flags = [f"--{side}-ca-file={stores[flag]}" for side in ("upstream", "otlp") if flag]
    env = {"SSL_CERT_FILE": stores[file], "SSL_CERT_DIR": stores[folder]}
    sidecar = start("--otlp-endpoint", collector.url, *flags, upstream=engine.url, env=env)
    response = sidecar.request("POST", CHAT, ASK).whole_response()
    if is_trusted:
        assert response.json() == answer()
        collector.wait_for(2, response.header("x-trace-id"))
    else:
        assert response.status == 502 and "certificate" in response.json()["error"]["message"]
        sidecar.wait_for_log("failing.*certificate")
        assert not engine.received and not collector.received


def test_a_bundle_that_is_missing_is_named(start, serve, tls, tmp_path):
    sidecar = start(upstream=serve(tls=tls).url, env={"SSL_CERT_FILE": f"{tmp_path}/gone.pem"})
    response = sidecar.request("POST", CHAT, ASK).whole_response()
    assert response.status == 502 and "gone.pem" in response.json()["error"]["message"]
