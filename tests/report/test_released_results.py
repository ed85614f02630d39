"""Results that a released version saved, one of each kind, load whole and redraw."""

import json
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import bumpscope as bs

FILES = sorted((Path(__file__).parent / "format-1").glob("*.json"))


def assert_holds(loaded, saved, place):
    """A result may have gained fields since, but may lose or change none."""
    if isinstance(saved, dict):
        for key, item in saved.items():
            assert key in loaded, f"{place}.{key} is lost"
            assert_holds(loaded[key], item, f"{place}.{key}")
    elif isinstance(saved, list) and any(isinstance(item, dict | list) for item in saved):
        for at, (ours, item) in enumerate(zip(loaded, saved, strict=True)):
            assert_holds(ours, item, f"{place}[{at}]")
    else:
        assert loaded == saved, place


def test_every_kind_is_there():
    assert len(FILES) == 23


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_loads_whole_and_redraws(path, tmp_path):
    saved, result = json.loads(path.read_text()), bs.load(path)
    del saved["format_version"]
    result.save(again := tmp_path / "again.json")
    assert_holds(json.loads(again.read_text()), saved, path.stem)
    assert bs.load(again) == result
    assert result.summary().verdict
    assert result.plots() or path.stem == "export"
    for kind in result.plots():
        ax = result.plot(Figure().subplots(), kind)
        assert any(each.has_data() for each in [*ax.figure.axes, *ax.child_axes])
