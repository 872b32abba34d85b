import contextlib
import os
import ssl
import subprocess
from types import SimpleNamespace

import pytest
from harness import network
from harness.disk import Disk
from harness.fakes import backend, fakes, python_sdk, wrap  # noqa: F401
from harness.servers import Collector, Server
from harness.sidecar import Sidecar, preloading

WORKERS = "2" if os.environ.get("SANITIZE") == "thread" else "1"
# ThreadSanitizer otherwise sleeps for a second at each exit, since the thread that writes messages
# is never joined.
os.environ.setdefault("TSAN_OPTIONS", "atexit_sleep_ms=0")


@pytest.fixture
def serve():
    """Starts servers that end with the test."""
    servers = []

    def serve(handler=None, kind=None, **where):
        servers.append(kind(**where) if kind else Server(handler, **where))
        return servers[-1]

    yield serve
    for server in servers:
        server.close()


@pytest.fixture
def engine(serve):
    return serve()


@pytest.fixture
def collector(serve):
    return serve(kind=Collector)


@pytest.fixture(params=["true", "false"], ids=["direct", "library"])
def start(request, engine):
    """Starts sidecars in front of the scripted engine, once for each way of writing streams."""
    sidecars = []

    def start(*flags, upstream=None, env=None, **options):
        common = [f"--direct-writes={request.param}", "--workers", WORKERS]
        common += ["--otlp-delay", "1ms", "--flush-timeout", "500ms", "--drain-timeout", "1s"]
        env = preloading() | (env or {})
        sidecars.append(Sidecar(upstream or engine.url, *common, *flags, env=env, **options))
        return sidecars[-1]

    yield start
    for sidecar in sidecars:
        sidecar.stop()


@pytest.fixture
def sidecar(start):
    return start()


@pytest.fixture
def play(engine):
    """Runs one whole exchange. `reply` answers the call; returns the call and the response."""

    def play(sidecar, target, body, reply, headers=(), method="POST"):
        client = sidecar.request(method, target, body, headers)
        call = engine.accept()
        reply(call)
        response = client.whole_response()
        client.close()
        return call, response

    return play


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, and its key, in one file."""
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    command += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout - -out -"
    path.write_bytes(subprocess.run(command.split(), check=True, capture_output=True).stdout)
    return path


@pytest.fixture
def tls(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return context


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 2 MiB, for what is run through its `binary`."""
    with contextlib.ExitStack() as stack:
        disk = Disk(stack, tmp_path, 2 << 20)
        if not disk.can_fill:
            pytest.skip("this system allows no mount namespace")
        ballast = disk.outside / "ballast"

        def fill():
            with pytest.raises(OSError, match="No space"):
                ballast.write_bytes(bytes(3 << 20))

        flags = ["--data-dir", disk.inside / "data"]
        yield SimpleNamespace(binary=disk.binary, flags=flags, ballast=ballast, fill=fill)


@pytest.fixture
def hosts(request):
    """The server's and a caller's. Given the parameter False, they have no IPv4 between them."""
    if not network.is_permitted():
        pytest.skip("this system allows no network namespace")
    with network.two_hosts(ipv4=getattr(request, "param", True)) as both:
        yield both
