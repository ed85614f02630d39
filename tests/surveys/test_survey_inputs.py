"""The spectra that a survey takes from files, and fills from events."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
import vector
from click.testing import CliRunner
from surveys import cut_events

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.surveys.filling import fill_spectra
from bumpscope.surveys.inputs import read_spectra

EDGES = np.linspace(100, 300, 41)
COUNTS = np.random.default_rng(0).poisson(3000 * np.exp(-np.arange(40) / 12), (4, 40)) * 1.0


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with uproot.recreate("many.root") as file:
        for name, counts in zip(("sr/a", "sr/b", "sr/deep/c", "cr/a"), COUNTS, strict=True):
            file[name] = counts, EDGES
        file["sr/map"] = np.histogram2d([1.0], [1.0])
    for name, columns in ("one", "count,fit"), ("two", "ee,mumu"):
        table = np.column_stack([EDGES[:-1], EDGES[1:], *COUNTS[:2]])
        np.savetxt(f"{name}.csv", table, "%g", ",", header=f"low,high,{columns}", comments="")
    Path("cut.root").write_bytes(Path("many.root").read_bytes()[:400])


def run(*words):
    return CliRunner().invoke(main, ["survey", *words, "--no-plot"], catch_exceptions=False)


@pytest.mark.parametrize(
    ("given", "names", "skipped"),
    [
        ("many.root:sr/*", "sr/a sr/b sr/deep/c", "sr/map"),
        ("many.root:sr", "sr/a sr/b sr/deep/c", "sr/map"),
        ("many.root:*/a", "sr/a cr/a", ""),
        (["many.root:sr/b", "many.root:cr"], "sr/b cr/a", ""),
        ("*.csv", "one.csv two.csv:ee two.csv:mumu", ""),
        ("one.csv:*", "count fit", ""),
        (["cut.root", "one.csv", "two.csv:x*"], "one.csv", "cut.root two.csv:x*"),
    ],
)
def test_names_and_patterns_choose_the_spectra(given, names, skipped):
    found = read_spectra(given)
    assert (set(found.spectra), set(found.skipped)) == (set(names.split()), set(skipped.split()))


def test_the_command_is_the_function():
    outcome = run("many.root:sr/?", "--width=0.04", "--range", "120", "300", "--toys=200", "--json")
    spectra = {n: bs.read_spectrum(f"many.root:{n}", range=(120, 300)) for n in ("sr/a", "sr/b")}
    found = bs.survey(spectra, 0.04, toys=200, rng=0)
    assert json.loads(outcome.stdout) == found.to_dict()


def test_the_command_takes_shapes_known_peaks_vetoes_and_templates():
    with uproot.recreate("simulated.root") as file:
        file["sr/a"], file["sr/b"] = (COUNTS[2], EDGES), (COUNTS[3], EDGES)
    line = "--width 0.04 --low-tail 1.5 5 --known 150,0.03 --veto 250 260 --toys 60 --json"
    outcome = run("many.root:sr/?", "--background-template", "simulated.root", *line.split())
    templates = {"sr/a": (COUNTS[2], EDGES), "sr/b": (COUNTS[3], EDGES)}
    found = bs.survey(
        "many.root:sr/?",
        signal=bs.CrystalBall(1, 0.04, 1.5, 5),
        background={name: bs.GaussianProcess(template=each) for name, each in templates.items()},
        known=[bs.Gaussian(150, 0.03)],
        veto=(250, 260),
        toys=60,
        rng=0,
    )
    for name, search in json.loads(outcome.stdout)["searches"].items():
        assert search["local_z"] == pytest.approx(found.searches[name].local_z)
    assert "template" in found.searches["sr/b"].background.model


def events(count=20_000):
    rng, table = np.random.default_rng(0), {}
    for name in ("l1", "l2", "j1"):
        table[f"{name}_pt"] = 20 + rng.exponential(40, count)
        table[f"{name}_eta"] = rng.normal(0, 1, count)
        table[f"{name}_phi"] = rng.uniform(-np.pi, np.pi, count)
        table[f"{name}_mass"] = np.full(count, 5.0)
    table["j1_pt"][:2000], table["j1_pt"][2000:4000] = -999, 0
    return table | {"tags": rng.integers(0, 2, count), "flavour": rng.choice(["e", "mu"], count)}


def masses(table, *names):
    parts = ("pt", "eta", "phi", "mass")
    first, *others = (vector.array({p: table[f"{n}_{p}"] for p in parts}) for n in names)
    return sum(others, first).mass


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pa.table, "file"])
def test_events_fill_each_combination_in_each_category(form, monkeypatch):
    monkeypatch.setattr("bumpscope.surveys.events.CHUNK_VALUES", 50_000)
    table = events() | {"weight": np.linspace(0.5, 1.5, 20_000)}
    pq.write_table(pa.table(table), "events.parquet")
    given = "events.parquet" if form == "file" else form(table)
    categories = ["flavour", "tagged=tags > 0"]
    found = fill_spectra(given, ["l1", "l2", "j1"], categories, 0.025, True, select="l1_pt > 25")
    assert len(found.spectra) == 3 * 4
    for name, objects, passes in (
        ("flavour=mu/l1+l2", ("l1", "l2"), table["flavour"] == "mu"),
        ("tagged/l1+l2+j1", ("l1", "l2", "j1"), (table["tags"] > 0) & (table["j1_pt"] > 0)),
    ):
        (spectrum,), kept = found.spectra[name], passes & (table["l1_pt"] > 25)
        own, weights = masses(table, *objects)[kept], table["weight"][kept]
        assert spectrum.values() == pytest.approx(
            np.histogram(own, spectrum.edges, weights=weights)[0]
        )
        assert spectrum.variances().sum() == pytest.approx((weights**2).sum(), rel=0.003)
        assert np.diff(np.log(spectrum.edges)) == pytest.approx(0.025)


@pytest.mark.parametrize("seed", [228, 444, 456])
def test_the_peak_that_cuts_on_pt_make_is_left_out(seed):
    """Over the whole range, a fit takes it for a broad resonance."""
    table = {name: column[:20_000] for name, column in cut_events(seed).items()}
    (whole,) = fill_spectra(table, ["b", "c"], step=0.025, whole_range=True).spectra["b+c"]
    found = bs.survey(table, 0.05, objects=["b", "c"], toys=200, rng=0)
    start = found.searches["b+c"].background.spectrum.edges[0]
    assert 0.9 < start / whole.centres[whole.values().argmax()] < 1.25
    assert found.global_p > 0.05


def test_lists_of_objects_are_taken_by_place(shared_data):
    path = shared_data / "formats" / "nanoAOD_2015_CMS_Open_Data_ttbar.root"
    found = fill_spectra(path, ["Jet", "Muon[0]"], step=0.05, whole_range=True, weight="1")
    assert {"Jet[0]+Jet[1]", "Jet[0]+Jet[1]+Muon[0]"} < set(found.spectra)
    with uproot.open(path) as file:
        pairs = np.count_nonzero(file["Events/nJet"].array(library="np") >= 2)
    assert pairs - 3 <= found.spectra["Jet[0]+Jet[1]"][0].values().sum() <= pairs


def test_a_resonance_among_events_is_found_in_its_combination_and_category():
    table = events()
    chosen = np.flatnonzero(table["tags"] == 1)[-250:]
    scale = np.random.default_rng(1).normal(300, 15, 250) / masses(table, "l1", "j1")[chosen]
    for column in ("l1_pt", "j1_pt", "l1_mass", "j1_mass"):
        table[column][chosen] *= scale
    pq.write_table(pa.table(table), "events.parquet")
    options = "--objects l1,l2,j1 --category tags --width 0.05 --toys 200 --save found.json"
    assert run("events.parquet", *options.split()).exit_code == 0
    found = bs.load("found.json")
    assert (len(found.names), found.names[0]) == (8, "tags=1/l1+j1")
    assert found.searches["tags=1/l1+j1"].mass == pytest.approx(300, abs=15)
    assert found.global_z > 3
    assert np.diff(
        np.log(found.searches["tags=0/l1+l2"].background.spectrum.edges)
    ) == pytest.approx(0.025)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("events.parquet", "--objects"),
        ("events.parquet --objects l1", "two objects or more"),
        ("events.parquet --objects l1,muon", "the table's objects are"),
        ("events.parquet --objects l1,l2 --category l1_pt", "give cuts"),
        ("events.parquet --objects l1,l2 --category l1_pt+1", "needs a comparison"),
        ("events.parquet --objects l1,l2 --select l1_pt<0", "no event"),
        ("events.parquet --objects l1,l2 --rebin 2", "applies to spectra"),
        ("events.parquet --objects l1,l2 --bin-width 5", "share of the mass"),
        ("many.root --veto 5 6", "covers no bin"),
        ("many.root --known one.csv", "or a line shape"),
        ("many.root --background-template two.csv", "has no template"),
        ("many.root --category tags", "apply to events"),
        ("many.root:vr/*", "no spectrum matches"),
        ("many.root many.root", "appears twice"),
        ("absent.root", "no file"),
    ],
)
def test_bad_input_is_refused_in_one_line(line, cause):
    pq.write_table(pa.table(events(5000)), "events.parquet")
    outcome = run(*line.split())
    assert (outcome.exit_code, outcome.stderr.count("\n")) == (1, 1)
    assert cause in outcome.stderr
