"""The real binary, on ports of its own choosing."""

import json
import os
import re
import struct
import subprocess
from pathlib import Path
from urllib.parse import urlencode

from .process import Process, clean_environment
from .spans import Tree, flatten
from .wire import Client, wait_until

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
BINARY = BUILD / "tracecar"
IS_SANITIZED = bool(os.environ.get("SANITIZE"))


def preloading(*names):
    """The environment that loads these libraries of tests/e2e, and always the descriptor check."""
    paths = [str(BUILD / f"{name}.so") for name in ("strict_descriptors", *names)]
    return {} if IS_SANITIZED else {"LD_PRELOAD": ":".join(paths)}


class SteppedClock:
    """The clocks of the processes that are started with `env`. It works under a sanitizer too."""

    def __init__(self, path):
        path.write_bytes(bytes(16))
        self.path, self.error_s, self.suspended_s = path, 0, 0
        self.env = preloading("stepped_clock") or {
            "LD_PRELOAD": str(BUILD / "stepped_clock.so"),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }
        self.env["STEPPED_CLOCK"] = str(path)

    def _write(self):
        with self.path.open("r+b") as file:
            file.write(struct.pack("qq", self.error_s, self.suspended_s))

    def set_error(self, seconds):
        """Makes the wall clock that far ahead."""
        self.error_s = int(seconds)
        self._write()

    def suspend(self, seconds):
        """Lets that much time pass at once."""
        self.suspended_s += int(seconds)
        self._write()


def run(*arguments, env=None, binary=BINARY, **options):
    """Runs tracecar to its end."""
    command = [binary, *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment(env), capture_output=True, timeout=60, **options
    )


def unwrapped(text):
    """With each finding on one line. Its later lines hang by four columns."""
    return re.sub(r"(?<=[^\n]{40})\n(?: {4}| {6})(?=\S)", " ", text)


def summary_of(*arguments, **options):
    """What `tracecar summary --json` says, which must come without a complaint."""
    result = run("summary", "--json", *arguments, **options)
    assert (result.returncode, result.stderr) == (0, b""), result.stderr.decode()
    return json.loads(result.stdout)


class Simulator(Process):
    """The simulated engine."""

    def __init__(self, *flags):
        super().__init__([BUILD / "tracecar-sim", "--listen", "127.0.0.1:0", *flags])
        self.url = self.wait_for_log(r"listening on (\S+)\n")[1]


class Sidecar(Process):
    def __init__(self, upstream, *flags, env=None, binary=BINARY, **options):
        ports = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
        super().__init__([binary, "--upstream", upstream, *ports, *flags], env, **options)
        self.read_addresses()

    def read_addresses(self):
        self.wait_for_log("exporting .*\n")
        self.address = ("127.0.0.1", int(re.search(r"listening on \S+:(\d+)", self.log)[1]))
        self.url = f"http://127.0.0.1:{self.address[1]}"
        if admin := re.search(r"metrics on \S+:(\d+)", self.log):
            self.admin_address = ("127.0.0.1", int(admin[1]))
            self.admin_url = f"http://127.0.0.1:{admin[1]}"
        if intake := re.search(r"over gRPC on \S+:(\d+)", self.log):
            self.grpc_address = ("127.0.0.1", int(intake[1]))
        self.clients = []

    def library_may_parse_cookies(self):
        """Whether it runs with libmicrohttpd 1.0, whose later releases cannot be kept from it."""
        maps = (self.proc / "maps").read_text()
        # The portable program has no such file. Its copy of the library leaves cookies alone.
        version = re.search(r"libmicrohttpd\.so\.12\.(\d+)", maps)
        return bool(version) and int(version[1]) > 61

    def connect(self):
        self.clients.append(Client(self.address))
        return self.clients[-1]

    def request(self, *request, **parts):
        """Sends on a new connection, and returns the client without waiting."""
        return self.connect().request(*request, **parts)

    def stop(self):
        for client in self.clients:
            client.close()
        super().stop()

    def admin(self, method, target, body=None, headers=()):
        client = Client(self.admin_address)
        try:
            return client.request(method, target, body, headers).whole_response()
        finally:
            client.close()

    def api(self, target):
        response = self.admin("GET", target)
        assert response.status == 200, response.body
        return response.json()

    def engine_status(self):
        response = self.admin("GET", "/api/status")
        engine = response.json()["engine"]
        assert response.status == (200 if engine["state"] == "serving" else 503)
        return engine

    def wait_for_engine(self, patience_s=None, **wanted):
        """Waits until the status has these values, and returns it."""
        found = {}

        def matches():
            found.update(self.engine_status())
            return wanted.items() <= found.items()

        self.wait_until(matches, f"the status {wanted}", patience_s)
        return found

    def records(self, count=1, **filters):
        """Waits for exactly `count` records; oldest first."""
        target = "/api/requests?" + urlencode({"limit": 100000, **filters})
        wait_until(lambda: len(self.api(target)["requests"]) >= count, f"{count} records")
        found = self.api(target)["requests"]
        assert len(found) == count
        return found[::-1]

    def record(self, **filters):
        return self.records(1, **filters)[0]

    def trace(self, trace_id):
        return flatten(self.api(f"/api/traces/{trace_id}"))

    def tree(self, record):
        return Tree(self.trace(record["trace_id"]), record["span_id"])

    def wait_for_phases(self, *phases):
        """Waits until the requests in flight, oldest first, are in exactly these phases."""
        wait_until(
            lambda: tuple(r["phase"] for r in self.api("/api/inflight")["requests"]) == phases,
            f"the phases {phases}",
        )

    def metric(self, name, **labels):
        """The sum of the samples with these labels."""
        text = self.admin("GET", "/metrics").body.decode()
        assert re.search(rf"^# TYPE {re.sub('_(count|sum|bucket)$', '', name)} ", text, re.M)
        samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", text, re.M)
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        return sum(float(value) for found, value in samples if all(w in found for w in wanted))

    def wait_for_metric(self, name, value, **labels):
        wait_until(lambda: self.metric(name, **labels) == value, f"{name}{labels} == {value}")


class View(Sidecar):
    """`tracecar view`, which has only the admin port."""

    patience_s = 120  # it first reads its files, which under a sanitizer is slow

    def __init__(self, *arguments, binary=BINARY, **options):
        command = [binary, "view", "--admin-listen", "127.0.0.1:0", *arguments]
        Process.__init__(self, command, **options)
        port = int(self.wait_for_log(r"viewer of .* on \S+:(\d+)\n")[1])
        self.admin_address = ("127.0.0.1", port)
        self.admin_url = f"http://127.0.0.1:{port}"
        self.clients = []
