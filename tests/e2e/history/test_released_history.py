"""Every data directory in tests/released still gives all that it gave."""

import json
import shutil

import pytest
from harness.sidecar import BINARY, ROOT, View
from released import history

PINS = sorted(ROOT.glob("tests/released/*/data.txt"))
assert PINS


def assert_within(then, now, where):
    """An object may have gained members."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_within(value, now[key], f"{where}.{key}")
    elif isinstance(then, list):
        for number, pair in enumerate(zip(then, now, strict=True)):
            assert_within(*pair, f"{where}[{number}]")
    else:
        assert now == (pytest.approx(then, rel=1e-12) if isinstance(then, float) else then), where


@pytest.mark.parametrize("pin", PINS, ids=lambda path: path.parent.name)
def test_its_data_directory_opens_whole(pin):
    then = dict(map(json.loads, pin.read_text().splitlines()))
    assert len(then) > 20
    assert_within(then, history.read_back(BINARY, pin.parent / "data"), "")


@pytest.mark.parametrize("pin", PINS, ids=lambda path: path.parent.name)
def test_a_search_finds_part_of_an_id_in_it(pin, tmp_path):
    with View(shutil.copytree(pin.parent / "data", tmp_path / "data")) as view:
        records = view.api("/api/requests")["requests"]
        assert records
        for record in records:
            assert view.api(f"/api/requests?q={record['span_id'][2:]}")["requests"] == [record]
        view.stop()
