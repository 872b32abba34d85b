"""Drives the viewer in headless Chromium, on the real binary."""

import contextlib
import re
import shutil

from harness.events import ASK, CHAT, answer
from harness.wire import PATIENCE_S, wait_until
from playwright.sync_api import expect, sync_playwright

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PARTS = 9
DASH = "–"
TIME = r"[\d.]+ m?s"

expect.set_options(timeout=PATIENCE_S * 1000)


class Viewer:
    """A page, the sidecar that serves it, and the scripted engine behind that."""

    def __init__(self, page, engine, sidecar):
        self.page, self.engine, self.sidecar = page, engine, sidecar
        self.problems, self.urls = [], []
        # Chromium logs each failed fetch; a test that provokes one names it here.
        self.expected_failure = None
        page.on("console", self.note_message)
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("request", lambda request: self.urls.append(request.url))
        self.ids = page.locator("#rows a.id")
        self.verdict = page.locator("#verdict-title > :last-child")

    def note_message(self, message):
        """The status is a 503 whenever the engine is not serving."""
        if not (message.location["url"].endswith("/api/status") and "503" in message.text):
            self.problems.append(message.text)

    def check(self):
        allowed = f"Failed to load resource: .*({self.expected_failure})"
        unexpected = [problem for problem in self.problems if not re.match(allowed, problem)]
        assert not unexpected, unexpected
        assert [url for url in self.urls if not url.startswith(self.sidecar.admin_url + "/")] == []

    def open(self, request_id=None):
        address = ""
        if request_id:
            record = self.sidecar.record(request_id=request_id)
            address = f"#trace={record['trace_id']}&span={record['span_id']}"
        self.page.goto(f"{self.sidecar.admin_url}/{address}")

    def send(self, request_id, body=ASK, headers=None):
        headers = {"X-Request-Id": request_id, **(headers or {})}
        return self.sidecar.request("POST", CHAT, body, headers)

    def complete(self, request_id, body=ASK, headers=None, reply=None, status=200):
        client = self.send(request_id, body, headers)
        self.engine.accept().respond(reply or answer(), status)
        client.whole_response()

    def flood(self, count, headers=None):
        client = self.sidecar.connect()
        for number in range(count):
            client.request("POST", CHAT, ASK, {"X-Request-Id": f"r{number}", **(headers or {})})
            self.engine.accept().respond(answer())
            client.whole_response()

    def let_age(self, request_id, seconds):
        """Waits until a request in flight has grown this much older."""

        def age():
            live = self.sidecar.api("/api/inflight")["requests"]
            return next((r["age_s"] for r in live if r["request_id"] == request_id), 0)

        target = wait_until(age) + seconds
        wait_until(lambda: age() >= target)

    def sentence(self, text):
        return self.page.locator("#explanation li", has_text=re.compile(text))

    def figure(self, name):
        return self.page.locator(f"#tile-{name} .value")

    def cause(self, name):
        return self.page.locator(f"#troubles [data-cause={name}]")

    def settle(self):
        """Waits until every part of the overview has its answer."""
        expect(self.page.locator("#overview [aria-busy=false]")).to_have_count(PARTS)


def timings(prefill_ms, decode_ms):
    return {"prompt_n": 3, "prompt_ms": prefill_ms, "predicted_n": 1, "predicted_ms": decode_ms}


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "install Debian's chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)
