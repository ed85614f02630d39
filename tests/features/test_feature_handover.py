"""Taking a classifier or a formula to other events and other programs."""

import dataclasses
import datetime
import json
import shutil
import subprocess
from pathlib import Path

import awkward as ak
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.features.formulas.code import root_preamble
from bumpscope.features.formulas.formula import Formula, Term
from bumpscope.features.formulas.quantities import Quantity
from bumpscope.features.fourvectors.objects import Objects

EVENTS = 4000


def events_of(seed, events=EVENTS):
    """In GeV. The signal's `d0` is 300 times the background's, and `jet` is often missing."""
    rng = np.random.default_rng(seed)
    labels = rng.random(events) < 0.2
    table = {
        "met": rng.gamma(2, np.where(labels, 40, 20)),
        "px": rng.normal(0, 30, events),
        "d0": rng.lognormal(np.where(labels, 5.7, 0), 2),
        "jet": np.where(rng.random(events) < 0.3 + 0.3 * labels, -999, rng.gamma(3, 30, events)),
    }
    return {name: values.astype(np.float32) for name, values in table.items()}, labels


@pytest.fixture(scope="module")
def classifier(small_network):
    return bs.features.train(*events_of(0), network=small_network)


@pytest.fixture(autouse=True)
def folder(classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bumpscope.io.events.tables.table.CHUNK_VALUES", 1000)
    classifier.save("c.json")


def run(line, succeeds=True):
    outcome = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert (outcome.exit_code == 0) == succeeds, outcome.stderr
    return outcome


def by_onnxruntime(path, table):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    names = json.loads(session.get_modelmeta().custom_metadata_map["features"])
    dtype = {"tensor(float)": np.float32, "tensor(double)": float}[session.get_inputs()[0].type]
    features = np.column_stack([table[name] for name in names]).astype(dtype)
    return *session.run(["score", "log_odds"], {"features": features}), dtype


def test_onnxruntime_gives_the_same_scores_with_every_kind_of_gap(classifier):
    assert [scale.floor is not None for scale in classifier.scorer.scaling.scales].count(True) == 1
    table, _ = events_of(1)
    table["met"][:4] = np.nan, np.inf, -999, 1e30
    table["d0"][2:6] = np.nan, -np.inf, 0, -5
    run("export onnx c.json -o c.onnx")
    score, log_odds, dtype = by_onnxruntime("c.onnx", table)
    assert dtype == np.float32
    assert score == pytest.approx(classifier.score(table), rel=1e-4)
    assert log_odds == pytest.approx(classifier.scorer.log_odds(table), abs=1e-4)


@pytest.mark.parametrize("scaling", ["standard", "max"])
def test_onnx_takes_doubles_where_floats_would_blur_a_feature(small_network, scaling):
    table, labels = events_of(0)
    table["met"] = table["met"] + np.float64(1e10 if scaling == "standard" else 0)
    network = dataclasses.replace(small_network, scaling=scaling, steps=50)
    trained = bs.features.train(table, labels, network=network)
    bs.export_onnx("c.onnx", trained)
    score, _, dtype = by_onnxruntime("c.onnx", table)
    assert (dtype is float) == (scaling == "standard")
    assert score == pytest.approx(trained.score(table), rel=1e-4)


def without_magnitudes(classifier):
    fields = classifier.to_dict()
    del fields["scorer"]["magnitudes"]
    Path("old.json").write_text(json.dumps(fields))
    return bs.load("old.json")


@pytest.mark.parametrize("factor", [1e3, 1e-3])
def test_other_units_are_refused_by_column(classifier, factor):
    table, _ = events_of(1)
    other = table | {name: factor * table[name] for name in ("met", "px")}
    for each in (classifier, without_magnitudes(classifier)):
        assert each.score(table).mean() < 0.4
        with pytest.raises(bs.InputError, match=r"other units \('met' is [^;]*; 'px' is [^;]*\)"):
            each.score(other)
        assert each.score(other, extrapolate=True).shape == (EVENTS,)


def test_another_signal_a_region_and_single_events_are_scored(classifier):
    table, labels = events_of(1)
    events = pd.DataFrame(table)
    assert classifier.score(events[labels].assign(met=5 * events.met)).mean() > 0.9
    for region in (events.met > 200, events.met < 10, events.jet == -999, events.d0 < 0.1):
        assert len(classifier.score(events[region])) == region.sum() > 10
    assert classifier.score(events[:1].assign(d0=1e9)) > 0.5


def test_one_file_in_mev_is_named_and_can_be_converted(classifier):
    events = pd.DataFrame(events_of(1)[0])
    events.to_parquet("gev.parquet")
    events[:500].assign(met=1000 * events.met).to_parquet("mev.parquet")
    message = run("apply c.json gev.parquet mev.parquet -o out.parquet", False).stderr
    assert "mev.parquet: these events" in message
    assert not Path("out.parquet").exists()
    run("apply c.json mev.parquet -o out.parquet --columns met=met/1000")
    written = pd.read_parquet("out.parquet")
    assert written.score.to_numpy() == pytest.approx(classifier.score(events[:500]), rel=1e-4)
    np.testing.assert_array_equal(written.met, 1000 * events.met[:500])


def test_a_formula_refuses_other_units_and_lost_masses(particles):
    table = particles(2000) | {"a_mass": np.full(2000, 5.0)}
    mass = sum(bs.features.four_vectors(table, ["a", "b"]).values()).mass
    found = bs.features.construct(table, np.abs(mass - 80) < 10, ["a", "b"], max_terms=1)
    assert "no energy or mass for b," in found.summary().notes[0]
    with pytest.raises(bs.InputError, match="'a_pt' is about"):
        found.transform(table | {"a_pt": 1000 * table["a_pt"]})
    with pytest.raises(bs.InputError, match="found with the energy or mass of 'a'"):
        found.transform(particles(10))


def mixed_columns(events):
    rng = np.random.default_rng(2)
    return events_of(1, events)[0] | {
        "event": 2**60 + np.arange(events),
        "passes": rng.random(events) < 0.5,
        "process": [["Z", "tt̄"][each % 2] for each in range(events)],
        "Jet_pt": [[1.5 * each] * (each % 3) for each in range(events)],
    }


def write_tree(path, columns):
    arrays = {name: ak.Array(values) for name, values in columns.items()}
    with uproot.recreate(path) as file:
        file.mktree("Events", {name: each.type.content for name, each in arrays.items()})
        file["Events"].extend(arrays)


def test_parquet_keeps_every_column_as_it_was(classifier):
    odd = {
        "day": [datetime.date(2024, 1, 1)] * 600,
        "hits": [[[1], []], None] * 300,
        "charge": pa.array([1, None] * 300, pa.int8()),
    }
    table = pa.table(mixed_columns(600) | odd)
    pq.write_table(table, "in.parquet")
    run("apply c.json in.parquet -o out.parquet --select met>30 --placeholder 1 --drop p*s")
    written = pq.read_table("out.parquet")
    expected = table.filter(table["met"].to_numpy() > 30).drop_columns(["passes", "process"])
    assert written.drop_columns("score").equals(expected)
    np.testing.assert_array_equal(written["score"], classifier.score(expected))
    assert (
        "cannot hold the columns 'day', 'hits'"
        in run("apply c.json in.parquet -o out.root", False).stderr
    )


@pytest.mark.parametrize("source", ["in.root", "in.parquet"])
def test_a_tree_keeps_every_column(classifier, source):
    columns = mixed_columns(600)
    write_tree("in.root", columns)
    pq.write_table(pa.table(columns), "in.parquet")
    run(f"apply c.json {source} -o out.root --columns ht=sum(Jet_pt)")
    with uproot.open("out.root") as file:
        assert file.classnames() == {"events;1": "TTree"}
        written = file["events"].arrays()
    for name, values in columns.items():
        assert written[name].tolist() == list(values)
    assert written["ht"].tolist() == list(map(sum, columns["Jet_pt"]))
    np.testing.assert_array_equal(written["score"], classifier.score(columns))


def test_a_friend_tree_has_a_row_for_every_event_of_every_file(classifier):
    first, second = mixed_columns(600), mixed_columns(50)
    write_tree("b.root", first)
    write_tree("a.root", second)
    run("apply c.json b.root a.root -o friend.root --friend --tree nn --select met>30")
    with uproot.open("friend.root") as file:
        assert file["nn"].keys() == ["score"]
        written = file["nn"]["score"].array(library="np")
    expected = [np.where(t["met"] > 30, classifier.score(t), np.nan) for t in (first, second)]
    np.testing.assert_allclose(written, np.concatenate(expected), rtol=1e-5)


def test_a_branch_that_cannot_be_copied_is_refused_by_name():
    with uproot.recreate("in.root") as file:
        columns = events_of(1, 20)[0] | {"matrix": np.zeros((20, 2, 2))}
        file.mktree("t", {name: (each.dtype, each.shape[1:]) for name, each in columns.items()})
        file["t"].extend(columns)
    assert "'matrix' cannot be copied" in run("apply c.json in.root -o out.root", False).stderr
    run("apply c.json in.root -o out.root --drop matrix")


def test_a_column_that_only_some_files_have_is_kept():
    events = pd.DataFrame(events_of(1, 20)[0])
    events.to_parquet("data.parquet")
    events.assign(genWeight=2.0).to_parquet("mc.parquet")
    run("apply c.json data.parquet mc.parquet -o out.csv")
    np.testing.assert_array_equal(pd.read_csv("out.csv").genWeight, [np.nan] * 20 + [2] * 20)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("apply c.json in.parquet -o out.h5", "must end in"),
        ("apply c.json in.parquet -o out.csv", "cannot hold the columns 'Jet_pt'"),
        ("apply c.json in.parquet -o out.root --name process", "already have a column 'process'"),
        ("apply c.json in.parquet -o out.root --drop evnet", "no column 'evnet'"),
        ("apply c.json in.parquet -o out.root --select met<0", "no event passes"),
        ("export onnx information.json -o c.onnx", "expected a Classifier"),
    ],
)
def test_a_mistake_is_named(line, cause):
    pq.write_table(pa.table(mixed_columns(20)), "in.parquet")
    bs.features.information(*events_of(0, 100)).save("information.json")
    assert cause in run(line, succeeds=False).stderr


def test_root_is_prepared_for_odd_names_and_long_expressions():
    assert root_preamble("x + y", {}) == []
    assert root_preamble(" + ".join("x" * 600), {"x": 'a"b'}) == [
        r'tree->GetBranch("a\"b")->SetName("x");',
        "ROOT::v5::TFormula::SetMaxima(2398);",
    ]


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_the_root_expression_is_cpp_in_double_precision_whatever_the_names():
    """Single precision would lose this light pair's mass, at 3 TeV, altogether."""
    momenta = {"mu+": (3000.25, 30.5, 40, 2999.75), "1": (2000.25, 20, 27, 1999.875)}
    parts = "e", "px", "py", "pz"
    table = {
        f"{name}_{part}": np.float32([value])
        for name, values in momenta.items()
        for part, value in zip(parts, values, strict=True)
    }
    table = {name: values * np.float32(1.1) for name, values in table.items()}
    mass = Term((Quantity("mass", (tuple(momenta),)),))
    formula = Formula((1.0,), (mass,), Objects(tuple(momenta)), tuple(table), ())
    assert sorted(formula.root_aliases.values()) == sorted(table)
    branches = (f"float {a} = {table[name].item()!r};" for a, name in formula.root_aliases.items())
    Path("f.cpp").write_text(
        "#include <math.h>\n#include <stdio.h>\n"
        f'int main() {{ {"".join(branches)} printf("%.17g", {formula.root}); }}'
    )
    subprocess.run(["g++", "f.cpp", "-o", "f"], check=True)
    assert float(subprocess.check_output("./f")) == pytest.approx(formula(table).item(), rel=1e-9)


def test_event_numbers_of_a_csv_file_stay_whole_numbers():
    events = pd.DataFrame(events_of(1, 20)[0]).assign(event=10**14 + np.arange(20), process="Z")
    events.to_csv("in.csv", index=False)
    run("apply c.json in.csv -o out.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("out.csv").drop(columns="score"), pd.read_csv("in.csv")
    )


@pytest.mark.parametrize("name", ["score[2]", "a/b", "a:b"])
def test_a_name_that_would_spoil_a_tree_is_refused(name, tmp_path):
    pd.DataFrame(events_of(1, 20)[0]).to_parquet("in.parquet")
    assert (
        "--name" in run(f"apply c.json in.parquet -o f.root --friend --name {name}", False).stderr
    )
    assert not (tmp_path / "f.root").exists()


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_long_event_numbers_and_line_breaks_pass_through(output):
    table = pd.DataFrame(events_of(1, 400)[0]).assign(note="two\nlines")
    table["event"] = np.append(np.arange(300), 2**53 + 1 + np.arange(100))
    table["hash"] = np.uint64(2**64 - 1) - np.arange(400, dtype=np.uint64)
    table.to_csv("in.csv", index=False)
    run("apply c.json in.csv -o once.csv")
    run(f"apply c.json once.csv -o {output} --name again")
    written = pd.read_csv(output) if output == "out.csv" else pd.read_parquet(output)
    for name in ("event", "hash", "note"):
        assert written[name].tolist() == table[name].tolist()
