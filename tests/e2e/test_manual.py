"""The manual against the program: its links lead somewhere, and its tables are complete.

The table of settings is checked in settings/test_command_line.py, and the guide's commands in
tests/interop/test_guide.py.
"""

import re

import pytest
from harness.events import ASK, CHAT, answer
from harness.sidecar import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """Each link within the project, as the file and the anchor that it names."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        yield ((page.parent / name).resolve() if name else page), anchor


def names_in_table(page, heading):
    """The names in the first column of the tables under `heading`."""
    text = (ROOT / "docs/reference" / page).read_text()
    section = re.search(rf"(?ms)^#+ {heading}\n(.*?)(?=^#|\Z)", text)[1]
    cells = re.findall(r"(?m)^\| (.*?) \|", section)
    return {name for cell in cells for name in re.findall(r"`(\w+)(?:{.*?})?`", cell)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in links_of(page):
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_contents_list_every_page():
    contents = ROOT / "docs/README.md"
    assert {target for target, _ in links_of(contents)} >= set(PAGES[1:]) - {contents}


def test_the_table_of_record_keys_is_the_records(sidecar, play):
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    assert names_in_table("record.md", "The record") == set(sidecar.record())


def test_the_table_of_metrics_is_the_scrapes(start, play):
    sidecar = start("--slo", "ttft=1s")
    play(sidecar, CHAT, ASK, lambda call: call.respond(answer()))
    scrape = sidecar.admin("GET", "/metrics").body.decode()
    assert names_in_table("metrics.md", "Metrics") == set(re.findall(r"(?m)^# TYPE (\S+)", scrape))
