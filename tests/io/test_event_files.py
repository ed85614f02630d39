"""Tables of events in every format, their expressions, and histograms of them."""

import gzip
import subprocess
import sys
import tracemalloc

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
from hypothesis import given
from hypothesis import strategies as st

import bumpscope as bs
from bumpscope.io.events.histogramming import fill

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "mass": RNG.normal(90, 10, 4000).round(2),
        "eta": RNG.normal(0, 2, 4000).round(2),
        "jets": RNG.integers(0, 4, 4000),
        "w": RNG.normal(1, 1, 4000).round(2),
        "label": RNG.integers(0, 2, 4000),
    }
)
ARRAYS = {name: FRAME[name].to_numpy() for name in FRAME}
LISTS = [[50.0, 20.0], [], [70.0], [40.0, 30.0, 10.0]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    FRAME.to_parquet(folder / "events.parquet", row_group_size=1500)
    FRAME.to_csv(folder / "events.csv.gz", index=False)
    jagged = {"Jet_pt": ak.Array(LISTS), "met": np.arange(4.0)}
    with uproot.recreate(folder / "tree.root") as file:
        file.mktree("events", ARRAYS)
        file.mktree("lists", jagged)
    with uproot.recreate(folder / "ntuple.root") as file:
        file.mkrntuple("events", ARRAYS)
        file.mkrntuple("lists", jagged)
    pq.write_table(pa.table({"Jet_pt": LISTS, "met": [0, 1, None, 3]}), folder / "lists.parquet")
    return folder


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("bumpscope.io.events.tables.text._BLOCK_BYTES", 20_000)
    monkeypatch.setattr("bumpscope.io.events.tables.table.CHUNK_VALUES", 6000)


FILES = ["events.parquet", "events.csv.gz", "tree.root:events", "ntuple.root:events"]


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("name", FILES)
def test_selection_agrees_with_pandas(folder, name):
    cut = "abs(eta) < 2.4 and jets >= 1"
    events = bs.read_events(folder / name, label="label", weight="w", select=cut)
    kept = FRAME.query(cut)
    assert sorted(events) == ["eta", "jets", "mass"]
    for ours, theirs in ((events["mass"], "mass"), (events.labels, "label"), (events.weights, "w")):
        np.testing.assert_array_equal(ours, kept[theirs])


@pytest.mark.parametrize("name", ["lists.parquet", "tree.root:lists", "ntuple.root:lists"])
def test_entries_of_lists(folder, name):
    wanted = ["Jet_pt[1]", "last=Jet_pt[-1]", "count(Jet_pt)", "sum(Jet_pt)", "min(Jet_pt)"]
    events = bs.read_events(folder / name, columns=wanted)
    nan = np.nan
    expected = [
        [20, nan, nan, 30],
        [20, nan, 70, 10],
        [2, 0, 1, 3],
        [70, 0, 70, 80],
        [20, nan, 70, 10],
    ]
    np.testing.assert_array_equal(list(events.values()), expected)
    assert "'Jet_pt'" in bs.read_events(folder / name).notes[0]
    with pytest.raises(bs.InputError, match=r"Jet_pt\[0\]"):
        bs.read_events(folder / name, columns=["Jet_pt"])


LETTERS = FRAME.assign(label=np.where(FRAME.label, "s", "b"))
CLEAN = LETTERS.to_csv(index=False)
SPELLINGS = {
    "clean": CLEAN,
    "decimal commas": LETTERS.to_csv(index=False, sep=";", decimal=","),
    "aligned": LETTERS.to_string(index=False),
    "index": LETTERS.to_csv(sep="\t"),
    "byte-order mark, title, capitals": "\ufeffRun 2\r\n\r\n" + CLEAN.upper().replace("\n", "\r\n"),
    "empty rows": CLEAN.replace("s\n", "s\n,,,,\n\n"),
    "comments": CLEAN.replace("s\n", "s\n# 1,2,3,4,s\n"),
    "padding": CLEAN.replace(",", " , "),
    "commas and spaces": LETTERS.to_csv(index=False, float_format="%.3f").replace(",", ", "),
    "quotes": LETTERS.to_csv(index=False, quoting=1),
    "booleans": FRAME.astype({"label": bool}).to_csv(index=False),
    "plus and minus": FRAME.assign(label=2 * FRAME.label - 1).to_csv(index=False),
}


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("name", SPELLINGS)
def test_same_events_however_they_are_saved(tmp_path, name):
    (path := tmp_path / "events.csv").write_bytes(SPELLINGS[name].encode())
    events = bs.read_events(path, label="label", drop=["mass"])
    np.testing.assert_array_equal(
        np.column_stack([*events.values(), events.labels]), FRAME.iloc[:, 1:]
    )


@pytest.mark.usefixtures("small_chunks")
def test_a_spoilt_cell_far_down_is_named_by_its_line(tmp_path):
    lines = CLEAN.splitlines()
    lines[3500] = "9o.1,0,0,1,s"
    (path := tmp_path / "events.csv").write_text("\n".join(lines))
    with pytest.raises(bs.InputError, match=r"line 3501 has '9o\.1' in column 'mass'"):
        bs.read_events(path)


def test_a_script_that_ends_right_after_reading_exits_cleanly(folder):
    code = "import sys, bumpscope; bumpscope.histogram_events(sys.argv[1], 'mass', 9, (0, 200))"
    command = [sys.executable, "-c", code, folder / "events.csv.gz"]
    assert [subprocess.call(command) for _ in range(4)] == [0] * 4


def test_a_row_of_totals_is_no_event(tmp_path):
    (path := tmp_path / "events.csv").write_text(CLEAN + "Total,5,5,5,\n")
    assert bs.histogram_events(path, "jets", 10, (0, 10)).values().sum() == len(FRAME)


@pytest.mark.parametrize(("columns", "form"), [("m", "%.2f"), ("m", "%.6e"), ("mn", "%.2f")])
def test_decimal_commas_are_no_delimiter(tmp_path, columns, form):
    frame = pd.DataFrame(dict.fromkeys(columns, (FRAME.mass + 200).round(2)))
    path = tmp_path / "masses.csv"
    frame.to_csv(path, sep=" ", decimal=",", float_format=form, index=False)
    np.testing.assert_array_equal(bs.read_events(path)["m"], frame.m)


def test_higgs_as_uci_publishes_it(tmp_path):
    table = np.column_stack([np.arange(50) % 2, RNG.random((50, 28))])
    with gzip.open(path := tmp_path / "HIGGS.csv.gz", "wt") as file:
        np.savetxt(file, table, delimiter=",")
    events = bs.read_events(path, label=True)
    np.testing.assert_array_equal(events["m_bb"], table[:, 26])
    np.testing.assert_array_equal(events.labels, table[:, 0])


def test_a_source_for_each_class_with_columns_in_any_order(tmp_path):
    (tmp_path / "s.csv").write_text("a,b,weight\n1,-999,0.5\n2,,0.5\n")
    (tmp_path / "b1.csv").write_text("weight,b,a\n-1,7,3\n")
    (tmp_path / "b2.csv").write_text("weight,b,a\n2,8,4\n")
    events = bs.read_events(
        signal=tmp_path / "s.csv", background=tmp_path / "b*.csv", placeholders=[-999]
    )
    np.testing.assert_array_equal(list(events.values()), [[1, 2, 3, 4], [np.nan, np.nan, 7, 8]])
    assert (events.labels.tolist(), events.weights.tolist()) == ([1, 1, 0, 0], [0.5, 0.5, -1, 2])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"label": "class"}, "no column 'class'; it has 'mass'"),
        ({"columns": ["mas"]}, "no column 'mas'"),
        ({"drop": ["mas"]}, "no column 'mas'"),
        ({"label": "label", "select": "label == 1"}, "one class"),
        ({"label": "jets"}, "signal.label"),
        ({"select": "mass > 1e9"}, "no event passes"),
        ({"select": "jets = 2"}, "compare with =="),
        ({"select": "jets and mass > 2"}, "needs a comparison"),
        ({"weight": "sqrt(w)"}, "weights are missing"),
    ],
)
def test_refusal_names_the_cause(folder, options, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.read_events(folder / "events.parquet", **options)


def test_weights_in_only_some_files_are_refused(tmp_path):
    (tmp_path / "s.csv").write_text("a,b\n1,2\n3,5\n")
    (tmp_path / "b.csv").write_text("a,b,weight\n1,2,9\n3,5,9\n")
    sources = {"signal": tmp_path / "s.csv", "background": tmp_path / "b.csv"}
    with pytest.raises(bs.InputError, match=r"s\.csv lacks the column 'weight'"):
        bs.read_events(**sources)
    assert bs.read_events(**sources, weight="1").weights is None


def test_a_file_named_twice_is_refused(folder):
    with pytest.raises(bs.InputError, match="twice"):
        bs.histogram_events([folder / "events.parquet", folder / "ev*.parquet"], "mass", 10)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("weight", [None, "abs(w)"])
@pytest.mark.parametrize("bins", [20, [70, 75.5, 90, 110]])
def test_histogram_of_many_files_agrees_with_numpy(folder, weight, bins):
    files = [folder / name for name in FILES]
    spectrum = bs.histogram_events(files, "mass", bins, (70, 110), weight=weight, select="eta > 0")
    kept = FRAME[FRAME.eta > 0]
    weights = kept.w.abs() if weight else np.ones(len(kept))
    for ours, power in ((spectrum.values(), 1), (spectrum.variances(), 2)):
        theirs = np.histogram(kept.mass, bins, (70, 110), weights=weights**power)[0]
        np.testing.assert_allclose(ours, len(files) * theirs)
    assert spectrum.has_variances == bool(weight)
    assert f"{len(files) * (kept.mass < 70).sum()} events below" in spectrum.notes[0]


@given(
    st.lists(st.floats(-1e6, 1e6, width=32), min_size=2, max_size=50, unique_by=round),
    st.integers(1, 50),
    st.sampled_from(["float32", "float64"]),
    st.sampled_from([None, "2"]),
)
def test_without_a_range_no_event_is_lost(folder, masses, bins, dtype, weight):
    pq.write_table(pa.table({"m": np.array([*masses, np.nan], dtype)}), folder / "any.pq")
    spectrum = bs.histogram_events(folder / "any.pq", "m", bins, weight=weight)
    assert spectrum.values().sum() == len(masses) * float(weight or 1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("edges", [np.linspace(0.1, 7.3, 37), np.geomspace(1e-3, 1e4, 3000)])
def test_masses_beside_every_edge_are_binned_as_by_numpy(edges, dtype):
    on = edges.astype(dtype)
    outside = np.array([-np.inf, 0, 1e30, np.inf, np.nan], dtype)
    masses = np.concatenate([on, np.nextafter(on, 0), np.nextafter(on, np.inf), outside])
    counts = np.histogram(masses[:-5], on)[0].tolist()
    assert fill(masses, edges)[0].tolist() == [3, *counts, 3, 1]


def test_single_precision_masses_on_an_edge_fall_in_the_bin_above(tmp_path):
    pq.write_table(pa.table({"m": np.array([3.5, 3.6, 3.7, 3.8], "f4")}), tmp_path / "a.parquet")
    spectrum = bs.histogram_events(tmp_path / "a.parquet", "m", 4, (3.5, 3.9))
    assert spectrum.values().tolist() == [1, 1, 1, 1]


def test_a_large_table_is_held_once_and_in_single_precision(tmp_path, monkeypatch):
    monkeypatch.setattr("bumpscope.io.events.tables.store._MOST_DOUBLES", 50_000)
    monkeypatch.setattr("bumpscope.io.events.tables.table.CHUNK_VALUES", 20_000)
    table = RNG.random((10, 100_000))
    pq.write_table(pa.table(list(table), list("abcdefghij")), tmp_path / "a.parquet")
    tracemalloc.start()
    events = bs.read_events(tmp_path / "a.parquet")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(list(events.values()), table.astype(np.float32))
    assert peak < 1.25 * table.nbytes / 2
