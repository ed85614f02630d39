"""The spectra that a survey takes from files, and fills from events."""

import json
from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
import vector
from click.testing import CliRunner
from surveys import cut_events, decays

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


def test_each_spectrum_takes_the_control_region_of_its_name():
    controls = {"sr/b": (COUNTS[2], EDGES), "sr/a": (COUNTS[3], EDGES)}
    with uproot.recreate("failing.root") as file:
        file.update(controls)
    line = "many.root:sr/? --control failing.root --leakage 0.2 --width 0.04 --toys 20 --json"
    searches = json.loads(run(*line.split()).stdout)["searches"]
    for name, control in controls.items():
        model = bs.GaussianProcess(control=control, leakage=0.2)
        alone = bs.search(bs.read_spectrum(f"many.root:{name}"), 0.04, background=model, toys=1)
        assert searches[name]["background"]["has_control"]
        assert searches[name]["events"] == pytest.approx(alone.events, rel=1e-3)


def test_one_control_region_cannot_serve_two_units():
    spectra = {unit: bs.Spectrum(EDGES, COUNTS[0], unit=unit) for unit in ("GeV", "TeV")}
    with pytest.raises(bs.InputError, match="different units"):
        bs.survey(spectra, 0.04, background=bs.GaussianProcess(control=(COUNTS[1], EDGES)))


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
    monkeypatch.setattr("bumpscope.io.events.tables.table.CHUNK_VALUES", 50_000)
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


@pytest.mark.parametrize("least_pt", [0, 30, 42])
def test_the_z_leads_and_lies_well_inside_its_spectrum(shared_data, least_pt):
    path, cut = shared_data / "events" / "cms_z_dilepton.parquet", f"min(l1_pt, l2_pt) > {least_pt}"
    found = bs.survey(path, objects=["l1", "l2"], select=f"label == 1 and {cut}", toys=100, rng=0)
    z = found.searches["l1+l2"]
    assert z.mass == pytest.approx(91, abs=0.5)
    assert z.background.spectrum.edges[0] < 70
    assert z.local_z > 5


def test_a_resonance_widens_the_range_and_the_peak_of_the_cuts_does_not():
    for seed in range(12):
        assert not fill_spectra(decays(seed)[0], ["a", "b"]).scans
        table, mass = decays(seed, resonant=0.3)
        (spectrum,) = fill_spectra(table, ["a", "b"]).spectra["a+b"]
        assert spectrum.edges[0] < 0.9 * mass


def test_a_boosted_resonance_is_searched_and_the_peak_of_the_cuts_above_it_is_not():
    table = events()
    apart = (
        10
        / np.sqrt(table["l1_pt"] * table["l2_pt"])
        * np.random.default_rng(1).normal(1, 0.02, 20_000)
    )
    table["l2_eta"][:600], table["l2_phi"][:600] = (
        table["l1_eta"][:600],
        (table["l1_phi"] + apart)[:600],
    )
    table["l1_mass"][:], table["l2_mass"][:] = 0, 0
    found = bs.survey(table, 0.02, objects=["l1", "l2"], toys=100, rng=0).searches["l1+l2"]
    assert found.mass == pytest.approx(10, abs=0.1)
    assert found.background.spectrum.vetoed[found.background.spectrum.overlapping(20, 90)].all()


def test_the_range_can_be_chosen_and_is_in_the_table():
    pq.write_table(pa.table(events(5000)), "events.parquet")
    outcome = run(
        *[
            "events.parquet",
            "--objects",
            "l1,l2",
            "--range",
            "50",
            "300",
            "--toys",
            "50",
            "--save",
            "s.json",
        ]
    )
    edges = bs.load("s.json").searches["l1+l2"].background.spectrum.edges
    assert edges[[0, -1]] == pytest.approx([50, 300], rel=0.01)
    assert f"{edges[0]:.4g} to {edges[-1]:.4g}" in outcome.stdout


def test_no_significance_in_a_spectrum_exceeds_the_local_one():
    table = events(60_000)
    mass = masses(table, "l1", "l2")
    inside = (abs(mass - 30) < 3) | (abs(mass - 91) < 9) | (abs(mass - 300) < 20)
    table = {name: column[inside] for name, column in table.items()}
    found = bs.survey(table, 0.03, objects=["l1", "l2"], whole_range=True, toys=50, rng=0)
    own = found.searches["l1+l2"]
    assert max(found.global_z, own.global_z, own.significance.z) <= own.local_z
    bounded = replace(own.significance, z=26.0, is_bound=True)
    beyond = replace(own, local_z=19.0, global_z=26.0, significance=bounded)
    assert bs.Survey.of({"a": beyond}, {}, 0).searches["a"].significance.z == 19


@pytest.mark.parametrize(
    ("category", "names"),
    [("FLAVOUR", "flavour=e flavour=mu"), ("flavour=mu", "flavour=mu"), ("tags=1", "tags=1")],
)
def test_a_category_may_be_a_columns_value_and_a_missing_value_is_in_none(category, names):
    frame = pd.DataFrame(events(5000))
    frame.loc[:999, "flavour"] = None
    found = fill_spectra(frame, ["l1", "l2"], [category], whole_range=True)
    assert list(found.spectra) == [f"{name}/l1+l2" for name in names.split()]
    column, value = names.split()[-1].split("=")
    wanted = (frame[column].astype(str) == value).sum()
    assert found.spectra[f"{column}={value}/l1+l2"][0].values().sum() == pytest.approx(
        wanted, abs=6
    )


@pytest.mark.parametrize("form", ["counts", "density", "in MeV"])
def test_a_template_in_uneven_bins_is_read_as_search_reads_it(form):
    kept = [*range(20), *range(20, 41, 2)]
    data, simulated = (np.add.reduceat(each, kept[:-1]) for each in COUNTS[:2])
    low, high = EDGES[kept[:-1]], EDGES[kept[1:]]
    pd.DataFrame({"low [GeV]": low, "high [GeV]": high, "count": data}).to_csv("data.csv")
    unit, size = ("MeV", 1000) if form == "in MeV" else ("GeV", 1)
    scale = 1 / (high - low) if form == "density" else 1
    columns = {f"low [{unit}]": low * size, f"high [{unit}]": high * size}
    pd.DataFrame(columns | {"mc": simulated * scale, "error": simulated**0.5 * scale}).to_csv(
        "t.csv"
    )
    run(
        *[
            "data.csv",
            "--background-template",
            "t.csv",
            "--width",
            "0.05",
            "--toys",
            "50",
            "--save",
            "s.json",
        ]
    )
    model = bs.GaussianProcess(template=(simulated, EDGES[kept]))
    alone = bs.search((data, EDGES[kept]), 0.05, background=model, toys=1)
    assert bs.load("s.json").searches["data.csv"].local_z == pytest.approx(alone.local_z, abs=1e-3)


def test_lists_of_objects_are_taken_by_place(shared_data):
    path = shared_data / "formats" / "nanoAOD_2015_CMS_Open_Data_ttbar.root"
    found = fill_spectra(path, ["Jet", "Muon[0]"], step=0.05, whole_range=True, weight="1")
    assert {"Jet[0]+Jet[1]", "Jet[0]+Jet[1]+Muon[0]"} < set(found.spectra)
    with uproot.open(path) as file:
        pairs = np.count_nonzero(file["Events/nJet"].array(library="np") >= 2)
    assert pairs - 3 <= found.spectra["Jet[0]+Jet[1]"][0].values().sum() <= pairs


def test_an_awkward_array_of_objects_fills_what_flat_columns_do():
    table, parts = events(3000), ("pt", "eta", "phi", "mass")
    pairs = {p: np.column_stack([table[f"l1_{p}"], table[f"l2_{p}"]]).tolist() for p in parts}
    (listed,) = fill_spectra(ak.Array({"Muon": ak.zip(pairs)}), "Muon").spectra["Muon[0]+Muon[1]"]
    (flat,) = fill_spectra(table, ["l1", "l2"]).spectra["l1+l2"]
    assert listed.values().tolist() == flat.values().tolist()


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
        ("events.parquet massless.parquet --objects l1,l2", "only one of this and"),
        ("massless.parquet events.parquet --objects l1,l2", "only one of this and"),
        ("many.root --background-template first.root", "no template for 'sr/b', only 'sr/a'"),
        ("many.root:sr/? --control first.root", "no control region for 'sr/b'"),
        ("many.root --leakage 0.5", "give control as well"),
        ("many.root:sr/a --control first.root --background dijet", "go with the background gp"),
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
    pd.DataFrame(events(50)).drop(columns="l2_mass").to_parquet("massless.parquet")
    with uproot.recreate("first.root") as file:
        file["sr/a"] = COUNTS[2], EDGES
    outcome = run(*line.split())
    assert (outcome.exit_code, outcome.stderr.count("\n")) == (1, 1)
    assert cause in outcome.stderr
