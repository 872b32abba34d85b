"""Finding requests in the viewer: the breakdown, the search and the keyboard, in Chromium."""

import json
import random

import pytest
from harness.events import ASK, Parent, answer
from harness.sidecar import View, run
from playwright.sync_api import expect

START_S = 1_790_000_000


def row(number, latency_s=1.0, **more):
    ids = {"request_id": f"r{number}", "trace_id": f"{number + 1:032x}"}
    ids["span_id"] = f"{number + 1:016x}"
    times = {"trace_timestamp_s": START_S + number, "latency_s": latency_s}
    return ids | times | {"request_type": "chat", "model": "m", "outcome": "ok"} | more


def rows_of_groups(key, counts, slow):
    """The groups' requests take about a second, but for those of `slow`, which take four."""
    rng = random.Random(1)
    names = [name for name, count in counts.items() for _ in range(count)]
    rng.shuffle(names)
    return [
        row(number, rng.uniform(0.9, 1.1) * (4 if name == slow else 1), **{key: name})
        for number, name in enumerate(names)
    ]


CALLERS = {f"team-{number}": 50 - number for number in range(34)}


def names_in(page):
    return page.locator("#groups tbody td:first-child a")


def test_the_slowest_of_many_callers_is_marked_sorted_and_listed(show_rows):
    page = show_rows(rows_of_groups("caller", CALLERS, "team-33"), address="#by=caller").page
    expect(page.locator("#slowest-group")).to_contain_text(
        "team-33 is slower than the rest: its median latency is"
    )
    expect(names_in(page)).to_have_text(["team-33", *list(CALLERS)[:20]])
    expect(page.locator("#groups tr", has_text="slower").locator("a")).to_have_text(["team-33"])

    heading = page.locator("#groups").get_by_role("button", name="Latency p50")
    heading.press("Enter")
    expect(page.locator("#groups [aria-sort]")).to_have_text("Latency p50")
    expect(heading).to_be_focused()
    expect(names_in(page)).to_have_count(20)
    page.reload()
    expect(page.locator("#breakdown-note")).to_have_text("20 of 34")
    expect(names_in(page).first).to_have_text("team-33")
    page.locator("#more-groups").press("Enter")
    expect(names_in(page)).to_have_count(34)
    expect(page.locator("#breakdown")).to_be_focused()


@pytest.mark.parametrize("slow", ["b", None])
@pytest.mark.parametrize("by", ["instance", "client"])
def test_the_mark_is_that_of_the_summary_command(show_rows, by, slow):
    rows = rows_of_groups(by, dict.fromkeys("abc", 30), slow)
    viewer = show_rows(rows, address=f"#by={by}")
    page = viewer.page
    expect(names_in(page)).to_have_text(list("abc"))
    marked = page.locator("#groups tr", has_text="slower").locator("a").all_text_contents()
    told = run("summary", "--by", by, viewer.log).stdout.decode()
    assert marked == [name for name in "abc" if f"The slowest {by} is {name}:" in told]
    assert marked == ([slow] if slow else [])
    names_in(page).first.click()
    expect(page.locator("#filters")).to_contain_text(f"{by}a")
    expect(names_in(page)).to_have_text(["a"])


def test_files_are_compared_and_lead_to_their_requests(show, tmp_path):
    rows = rows_of_groups("from", dict.fromkeys("ab", 30), "b")
    for name in "ab":
        lines = [json.dumps(row) + "\n" for row in rows if row["from"] == name]
        (tmp_path / f"{name}.jsonl").write_text("".join(lines))
    with View(tmp_path / "a.jsonl", tmp_path / "b.jsonl") as view:
        viewer = show(view)
        viewer.page.locator("#dimensions").get_by_role("link", name="File").click()
        slowest = viewer.page.locator("#slowest-group a")
        expect(slowest).to_contain_text("b.jsonl")
        slowest.click()
        latest = [row["request_id"] for row in reversed(rows) if row["from"] == "b"]
        expect(viewer.ids).to_have_text(latest[:10])
        viewer.page.close()


@pytest.mark.parametrize("table", ["#groups", "#list table"])
def test_names_stay_in_view_on_a_phone(show_rows, table):
    callers = {f"a-department-with-a-long-name-{number}": 12 for number in range(3)}
    page = show_rows(rows_of_groups("caller", callers, None), address="#by=caller").page
    page.set_viewport_size({"width": 400, "height": 800})
    cells = page.locator(f"{table} tbody tr").first.locator("td")
    expect(cells.first).to_be_visible()
    cells.last.scroll_into_view_if_needed()
    name, figure = cells.first.bounding_box(), cells.last.bounding_box()
    assert name["x"] >= 0 and name["x"] + name["width"] <= figure["x"] < 400
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_search_finds_endings_and_longer_ids_and_can_be_sorted(show_rows):
    job = "nightly-evaluation-7"
    cut = {"outcome": "error", "error": "it hung up", "error_type": "engine_disconnected"}
    viewer = show_rows(
        [
            row(0, 1, request_id=job),
            row(1, 3, request_id=f"{job}-retry", **cut),
            row(2, 2, request_id=f"{job}0"),
        ]
    )
    page = viewer.page

    def expect_ids(*ids):
        expect(viewer.ids).to_have_count(len(ids))
        for anchor, request_id in zip(viewer.ids.all(), ids, strict=True):
            expect(anchor.locator("bdi")).to_have_attribute("title", request_id)

    for words in "error", "engine_disconnected":
        page.fill("#search", words)
        expect_ids(f"{job}-retry")
        page.fill("#search", job)
        expect_ids(job, f"{job}-retry", f"{job}0")
    page.locator("#columns").get_by_role("button", name="Latency").click()
    expect_ids(f"{job}-retry", f"{job}0", job)
    page.locator("#columns").get_by_role("button", name="Arrived").click()
    expect(page.locator("#columns [aria-sort]")).to_have_text("Arrived")
    expect(viewer.ids.last.locator("bdi")).to_have_attribute("title", job)


@pytest.mark.parametrize("width", [1440, 400])
def test_enter_on_a_link_never_loses_the_focus(start, width):
    viewer = start("--caller-from", "header:X-Team", "--capture-content")
    page, parent = viewer.page, Parent()
    page.set_viewport_size({"width": width, "height": 900})
    for number in range(12):
        headers = parent.headers | {"X-Team": "ab"[number % 2], "X-Session-ID": "s"}
        viewer.complete(f"r{number}", ASK | {"model": f"m{number % 2}"}, headers, answer())
    viewer.open()
    steps = [
        ("#more-rows", "#rows tr:nth-child(12)"),
        ("#groups tbody tr:nth-child(2) a", "#filters a"),
        ("#filters a", "#groups tbody tr:nth-child(2)"),
        ("#dimensions a:text-is('Session')", "#groups a.aside"),
        ("#groups a.aside", "#turns a"),
        ("#turns a", "#messages li"),
        ("#messages .turn a", "#facts a"),
        ("#facts a", "#session-facts a"),
        ("#session-facts a", "#filters a"),
    ]
    for pressed, result in steps:
        expect(page.locator(pressed).last).to_be_visible()
        page.locator(pressed).last.press("Enter")
        expect(page.locator(result).first, pressed).to_be_visible()
        expect(page.locator("body :focus"), pressed).to_be_visible()
