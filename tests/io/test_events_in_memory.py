"""Tables in memory and friend trees, wherever a file of events is taken."""

import awkward as ak
import hist
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import uproot

import bumpscope as bs

RNG = np.random.default_rng(0)
FLAT = {"mass": 100 + RNG.exponential(30, 3000), "score": RNG.random(3000)}
JETS = ak.unflatten(RNG.exponential(40, 6000), RNG.multinomial(6000, [1 / 3000] * 3000))
EDGES = np.linspace(100, 160, 31)
PASSING = np.histogram(FLAT["mass"][FLAT["score"] > 0.5], EDGES)[0]


def write_tree(path, **columns):
    with uproot.recreate(path) as file:
        file.mktree("events", columns)
    return path


@pytest.fixture(params=["dict", "pandas", "arrow", "awkward", "TTree", "RNTuple"])
def table(request, tmp_path):
    columns = FLAT | {"Jet_pt": JETS}
    if request.param in ("TTree", "RNTuple"):
        with uproot.recreate(tmp_path / "a.root") as file:
            (file.mktree if request.param == "TTree" else file.mkrntuple)("events", columns)
        with uproot.open(tmp_path / "a.root") as file:
            yield file["events"]
    else:
        make = {"dict": dict, "pandas": pd.DataFrame, "arrow": pa.table, "awkward": ak.Array}
        yield make[request.param](columns | {"Jet_pt": JETS.tolist()})


def test_every_kind_of_table_is_histogrammed_and_read(table):
    cut = "score > 0.5"
    assert (bs.histogram_events(table, "mass", EDGES, select=cut).values() == PASSING).all()
    assert (bs.histogram_events([table], "mass", EDGES, select=cut).values() == PASSING).all()
    spectrum = bs.read_spectrum(table, "mass", range=(100, 160), select=cut)
    assert spectrum.values().sum() == PASSING.sum()
    events = bs.read_events(table, label=cut, columns=["mass", "ht=sum(Jet_pt)"])
    np.testing.assert_allclose(events["ht"], ak.sum(JETS, axis=1))
    np.testing.assert_array_equal(events.labels, FLAT["score"] > 0.5)
    assert bs.inspect(table).tables[0].columns["Jet_pt"] == "list"


def test_tables_serve_as_parts_and_as_classes():
    frame = pd.DataFrame(FLAT)
    parts = [frame[:1000], pa.table(frame[1000:])]
    assert (bs.histogram_events(parts, "mass", EDGES, select="score>.5").values() == PASSING).all()
    assert bs.read_events(signal=parts[0], background=parts[1]).labels.sum() == 1000


def test_the_fields_of_records_and_the_gaps_of_pandas():
    events = ak.Array({"Jet": ak.zip({"pt": JETS}), "met": FLAT["mass"]})
    leading = bs.read_events(events, columns=["Jet.pt[0]"])["Jet.pt[0]"]
    np.testing.assert_array_equal(leading, ak.fill_none(ak.firsts(JETS), np.nan))
    frame = pd.DataFrame({"n": pd.array([1, None, 3]), "kind": pd.Categorical(["a", None, "b"])})
    np.testing.assert_array_equal(bs.read_events(frame, select="kind != 'b'")["n"], [1, np.nan])


def test_a_table_that_cannot_be_read_names_the_cause(tmp_path):
    with pytest.raises(bs.InputError, match="one length; 'a' has 2, 'b' has 1"):
        bs.read_events({"a": [1, 2], "b": ["x"]})
    with uproot.open(write_tree(tmp_path / "a.root", **FLAT)) as file:
        tree = file["events"]
    with pytest.raises(bs.InputError, match="closed"):
        bs.read_events(tree)


def test_a_friend_is_joined_row_by_row_to_all_the_files(tmp_path, monkeypatch):
    monkeypatch.setattr("bumpscope.io.events.tables.table.CHUNK_VALUES", 700)
    first, second = np.split(FLAT["mass"], [1100])
    files = [
        write_tree(tmp_path / "a.root", mass=first),
        write_tree(tmp_path / "b.root", mass=second),
    ]
    friend = write_tree(tmp_path / "friend.root", score=FLAT["score"])
    for sources in ([*files, friend], [friend, *files], [*files, {"score": FLAT["score"]}]):
        spectrum = bs.histogram_events(sources, "mass", EDGES, select="score > 0.5")
        assert (spectrum.values() == PASSING).all()
        assert "friend" in spectrum.notes[0]
    with pytest.raises(bs.InputError, match="a row for each event"):
        bs.histogram_events([files[0], friend], "mass", EDGES, select="score > 0.5")


def test_a_column_spelt_otherwise_makes_no_friend():
    parts = [{"mass": FLAT["mass"]}, {"Mass [GeV]": FLAT["mass"]}]
    assert bs.histogram_events(parts, "mass", 1, (0, 1e4)).values().sum() == 6000


@pytest.mark.parametrize("storage", ["Double", "Weight"])
def test_the_categories_of_a_histogram_are_channels_or_the_spectra_of_a_survey(storage):
    kinds = np.where(FLAT["score"] > 0.3, "ee", "mumu")
    axes = hist.axis.Variable(EDGES, name="m"), hist.axis.StrCategory(["ee", "mumu"], name="kind")
    weight = {"weight": FLAT["score"] + 1} if storage == "Weight" else {}
    both = hist.Hist(*axes, storage=getattr(hist.storage, storage)())
    both.fill(FLAT["mass"], kinds, **weight)
    apart, settings = {k: both[:, k] for k in ("ee", "mumu")}, {"toys": 50, "rng": 0}
    shares = {"mumu": 1, "ee": 2}
    together = bs.search(both, 0.03, shares=shares, **settings)
    assert together == bs.search(apart, 0.03, shares=shares, **settings)
    assert bs.survey(both.project("kind", "m"), 0.03, **settings) == bs.survey(
        apart, 0.03, **settings
    )


def test_a_histogram_takes_a_unit_that_its_column_does_not_contradict():
    table = {"m": [1.0, 2.5], "mjj [MeV]": [1.0, 2.5]}
    assert bs.histogram_events(table, "m", 2, unit="GeV").unit == "GeV"
    assert bs.histogram_events(table, "mjj [MeV]", 2).unit == "MeV"
    with pytest.raises(bs.InputError, match="is not in GeV"):
        bs.histogram_events(table, "mjj [MeV]", 2, unit="GeV")
    scaled = bs.histogram_events(table, "`mjj [MeV]` / 1000", 2, unit="GeV")
    assert (scaled.unit, scaled.edges[-1]) == ("GeV", 0.0025)
