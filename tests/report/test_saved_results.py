"""Saving and loading results."""

import json

import numpy as np
import pytest

import bumpscope as bs


def test_every_number_survives(specimen, tmp_path):
    specimen.save(path := tmp_path / "result.json")
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded = bs.load(path)
    assert loaded == specimen
    np.testing.assert_array_equal(loaded.scores, [np.nan, -np.inf, 0.1 + 0.2])
    assert (loaded.counts.dtype, loaded.limits, loaded.seed) == (
        np.int64,
        {"up": np.inf},
        2**100 + 1,
    )
    assert loaded.provenance.versions["numpy"] == np.__version__


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 4}, "upgrade"),
        ({"kind": "read_spectrum"}, "unknown kind"),
        ({"kind": "__class__"}, "unknown kind"),
        ({"kind": ["Specimen"]}, "not a saved result"),
        ({"scores": "abc"}, "damaged.*scores"),
        ({"scores": [1]}, "damaged"),
        ({"counts": [1e400]}, "damaged.*counts"),
        ({"spectrum": {"edges": [1, 0], "values": [1]}}, "damaged.*spectrum"),
        ({"seed": None}, "damaged.*seed"),
        ({"provenance": 3}, "damaged"),
    ],
)
def test_altered_file_is_refused(specimen, tmp_path, change, cause):
    (path := tmp_path / "result.json").write_text(json.dumps(specimen.to_dict() | change))
    with pytest.raises(bs.InputError, match=cause):
        bs.load(path)


@pytest.mark.parametrize(
    "content", [b"", b'{"kind": "Fit"', b"[]", b"[" * 99_999, b"\x80\x04K\x01."], ids=len
)
def test_other_file_is_refused(tmp_path, content):
    (path := tmp_path / "result.json").write_bytes(content)
    with pytest.raises(bs.InputError, match="not a saved result"):
        bs.load(path)


def test_a_failed_write_leaves_the_old_file(specimen, tmp_path, monkeypatch):
    def fill_the_disk(path, content, **_):
        path.write_bytes(content[:10].encode())
        raise OSError("no space left")

    (path := tmp_path / "result.json").write_text("old")
    monkeypatch.setattr(type(path), "write_text", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        specimen.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
