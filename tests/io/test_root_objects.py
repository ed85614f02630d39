"""What ROOT itself writes. The files in samples/ hold generated events."""

from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

import bumpscope as bs

SAMPLES = Path(__file__).parent / "samples"


def test_roofits_errors_are_poisson():
    graph, plain = (bs.read_spectrum(SAMPLES / "roohist.root", name) for name in ("roohist", "th1"))
    assert graph == plain
    assert not graph.has_variances


def test_roofits_nominal_width_is_undone():
    spectrum = bs.read_spectrum(SAMPLES / "roohist.root:roovar")
    assert (spectrum.values()[0], spectrum.values().sum()) == (429, 3017)
    assert not spectrum.has_variances


def test_entries_that_are_still_in_the_buffer():
    buffered = bs.read_spectrum(SAMPLES / "buffered.root")
    filled = bs.read_spectrum(SAMPLES / "roohist.root:th1")
    assert buffered.rebin(2).values().tolist() == filled.rebin(5).values().tolist()
    assert not buffered.has_variances


def test_a_weighted_density_without_a_title_is_asked_about():
    with pytest.raises(bs.InputError, match="--values density"):
        bs.read_spectrum(SAMPLES / "mc_per_gev.root")
    spectrum = bs.read_spectrum(SAMPLES / "mc_per_gev.root,values=density")
    np.testing.assert_allclose(spectrum.weights, 0.37)


def test_a_stack_is_read_and_a_canvas_is_named():
    assert bs.read_spectrum(SAMPLES / "stack.root:st").values().sum() == 19_866
    with pytest.raises(bs.InputError, match=r"TCanvas.*GetPrimitive"):
        bs.read_spectrum(SAMPLES / "canvas.root")


@pytest.mark.parametrize(
    ("suffix", "advice"), [("npy", "savetxt"), ("h5", "HDF5"), ("pkl", "code")]
)
def test_another_format_is_named_with_the_way_out(tmp_path, suffix, advice):
    (path := tmp_path / f"a.{suffix}").write_bytes(b"\x93\0")
    for read in (bs.read_spectrum, bs.read_events, bs.inspect):
        with pytest.raises(bs.InputError, match=advice):
            read(path)


def test_an_object_that_is_not_read_is_not_mistaken_for_its_neighbour(tmp_path):
    with uproot.recreate(path := tmp_path / "a.root") as file:
        file["cuts/eff"], file["cuts/eff_total"] = "some text", np.histogram([1, 2, 2])
    for name in ("eff", "cuts/eff"):
        with pytest.raises(bs.InputError, match="'cuts/eff' is a TObjString"):
            bs.read_spectrum(f"{path}:{name}")
    assert bs.read_spectrum(path).values().sum() == 3


def test_leaf_lists_and_optional_fields():
    events = bs.read_events(SAMPLES / "leaf_list.root", columns=["ev.m", "pt"])
    np.testing.assert_allclose(events["ev.m"], 100 + np.arange(3000) / 20)
    assert events["pt"][0] == 1
    optional = bs.read_events(SAMPLES / "optional_field.root")["opt"]
    np.testing.assert_array_equal(optional[:2], [np.nan, 1])


def test_members_of_one_name_go_by_their_full_names():
    wanted = ["lep1.fCoordinates.fPt", "lep2/fCoordinates/fPt", "lep2.Pt()", "lep2.M()"]
    events = bs.read_events(SAMPLES / "two_vectors.root", columns=wanted)
    assert [column[0] for column in events.values()] == pytest.approx([10, 20, 20, 2])
    with pytest.raises(bs.InputError, match=r"ambiguous.*lep1.*lep2"):
        bs.read_events(SAMPLES / "two_vectors.root", columns=["fCoordinates.fPt"])


def test_a_lorentz_vectors_methods(tmp_path):
    members = {"fP.fX": [3.0], "fP.fY": [4.0], "fP.fZ": [0.0], "fE": [13.0]}
    with uproot.recreate(path := tmp_path / "a.root") as file:
        file.mktree("t", {f"mu.{name}": np.array(value) for name, value in members.items()})
    events = bs.read_events(path, columns=["mu.Pt()", "mu.M()", "mu.Eta()", "tan(mu.Phi())"])
    assert [column[0] for column in events.values()] == pytest.approx([5, 12, 0, 4 / 3])


def test_a_column_that_is_not_read_is_named(tmp_path):
    with uproot.recreate(path := tmp_path / "a.root") as file:
        file.mkrntuple("t", {"hits": ak.Array([[[1.0]], []]), "m": np.ones(2)})
    assert "var * var * float64, which is not read" in repr(bs.inspect(path))
    with pytest.raises(bs.InputError, match=r"'hits' holds .* not read"):
        bs.read_events(path, columns=["hits[0]"])


def test_one_tree_in_many_folders(tmp_path):
    with uproot.recreate(path := tmp_path / "a.root") as file:
        for number, name in enumerate(["DF_1/tree", "DF_2/tree", "DF_2/other", "MC/tree"]):
            file.mktree(name, {"m": np.array([number + 0.5])})
    assert bs.histogram_events(f"{path}:DF_*/tree", "m", 4, (0, 4)).values().tolist() == [
        1,
        1,
        0,
        0,
    ]
    events = bs.read_events(signal=f"{path}:MC/*", background=f"{path}:DF_*/tree")
    assert (events["m"].tolist(), events.labels.tolist()) == ([3.5, 0.5, 1.5], [1, 0, 0])
    with pytest.raises(bs.InputError, match="no tree matches"):
        bs.read_events(f"{path}:XY_*/tree")


@pytest.mark.parametrize("label", [True, "classID", "className"])
def test_tmvas_class_0_is_the_signal(tmp_path, label):
    columns = {"classID": [0, 1, 1], "className": ["Signal", "Background", "Background"]}
    frame = pd.DataFrame(columns | {"x": [1.0, 2, 3]})
    frame.to_parquet(path := tmp_path / "a.parquet")
    events = bs.read_events(path, label=label)
    assert (list(events), events.labels.tolist()) == (["x"], [1, 0, 0])
    frame.drop(columns="className").to_parquet(path)
    with pytest.raises(bs.InputError, match=r"TMVA.*--signal-label"):
        bs.read_events(path, label="classID")
    assert bs.read_events(path, label="classID", signal_label="0").labels.tolist() == [1, 0, 0]
