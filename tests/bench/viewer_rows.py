"""Measures the viewer in headless Chromium, on loopback, and prints a Markdown table."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from harness.made_up_day import BURST, write_log
from harness.process import Process
from harness.sidecar import BUILD, Sidecar, Simulator, View
from interop.viewer import chromium
from playwright.sync_api import Browser, CDPSession, Page

ROUNDS = 5
# Chromium is still starting processes for a new window, on the cores that the page needs.
SETTLE_S = 1
WARM_UP_SHARE = 0.1
# A part stops being busy when its answer has been drawn.
NOTE_DRAWING = """
window.drawn = {};
new MutationObserver((changes) => {
    for (const { target } of changes)
        if (target.ariaBusy === "false") drawn[target.id] ??= performance.now() / 1000;
}).observe(document, { subtree: true, attributeFilter: ["aria-busy"] });
"""
RANGES = {
    "as it opens, on the last hour": "",
    "the busiest hour": f"#since={BURST[1] - 3600}&until={BURST[1]}",
    "all of them": "#last=all",
}


class PatientView(View):
    patience_s = 600


def draw(browser: Browser, url: str) -> tuple[str, float, float, float]:
    """The requests shown, and the seconds to the causes, the figures and the charts: from the
    start of navigation, with nothing cached in the browser."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.add_init_script(NOTE_DRAWING)
        time.sleep(SETTLE_S)
        page.goto(url)
        for part in "#verdict", "#charts":
            page.wait_for_selector(f"{part}[aria-busy=false]", timeout=120000)
        assert page.locator(".failed-to-load").count() == 0
        drawn = page.evaluate("drawn")
        shown = page.text_content("#tile-load .value")
        return shown, drawn["verdict"], drawn["figures"], drawn["charts"]


def draw_rows(browser: Browser, requests: int) -> None:
    def spread(times: Sequence[float]) -> str:
        return f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"

    with (
        tempfile.TemporaryDirectory(prefix="tracecar-bench-") as scratch,
        PatientView(write_log(Path(scratch) / "requests.jsonl", requests)) as server,
    ):
        for name, address in RANGES.items():
            rounds = [draw(browser, f"{server.admin_url}/{address}") for _ in range(ROUNDS)]
            shown, causes, figures, charts = zip(*rounds, strict=True)
            times = f"causes in {spread(causes)}, figures in {spread(figures)}"
            times += f", charts in {spread(charts)}"
            print(f"| {requests:,} requests kept: {name} ({shown[0]}) | {times} |", flush=True)


def weigh(devtools: CDPSession) -> dict[str, float]:
    devtools.send("HeapProfiler.collectGarbage")
    return {m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]}


def beat(page: Page, count: int) -> None:
    """Moves the page's timers on a second at a time, and lets it refresh in between."""
    for _ in range(count):
        page.clock.run_for(1000)
        page.evaluate("settled()")


def memory_rows(browser: Browser, seconds: int) -> None:
    """A live page with a request open, under simulated traffic that fills the store."""
    with (
        Simulator("--token-time", "2ms") as engine,
        Sidecar(engine.url, "--max-recent-requests", "100") as sidecar,
        Process(
            [BUILD / "tracecar-sim", "traffic", "--target", sidecar.url], stdout=subprocess.DEVNULL
        ),
        browser.new_context() as context,
    ):
        page = context.new_page()
        page.add_init_script("""{
            const [real, wait] = [fetch, setTimeout];
            let pending = 0;
            window.fetch = (...a) => (pending++, real(...a).finally(() => pending--));
            window.settled = async () => {
                for (let quiet = 0; quiet < 3; quiet = pending ? 0 : quiet + 1)
                    await new Promise((resolve) => wait(resolve, 2));
            };
        }""")
        page.clock.install()
        page.goto(sidecar.admin_url)
        page.locator("#rows a").first.click()
        page.mouse.move(0, 0)
        devtools = context.new_cdp_session(page)
        devtools.send("Performance.enable")
        beat(page, int(seconds * WARM_UP_SHARE))
        before = weigh(devtools)
        beat(page, seconds)
        after = weigh(devtools)
        assert page.inner_text("#connection") == "Live"
    for label, key, scale in [
        ("script heap, MB", "JSHeapUsedSize", 1e6),
        ("DOM nodes", "Nodes", 1),
        ("event listeners", "JSEventListeners", 1),
    ]:
        change = f"{before[key] / scale:.4g}, then {after[key] / scale:.4g}"
        print(f"| {label}, before and after {seconds:,} refreshes | {change} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000, help="0 skips the draw times")
    parser.add_argument("--refreshes", type=int, default=3600, help="0 skips the memory")
    arguments = parser.parse_args()
    print("| The viewer | |\n|---|---|")
    with chromium() as browser:
        if arguments.requests:
            draw_rows(browser, arguments.requests)
        if arguments.refreshes:
            memory_rows(browser, arguments.refreshes)


if __name__ == "__main__":
    main()
