import json
import shutil
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from pipeline_checks import generated_analysis, lhco_analysis, pull
from pipeline_discrete import discrete_analysis
from pipeline_mixtures import mixture_analysis
from scipy import stats

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.pipeline.example import dijets
from bumpscope.pipeline.runner import Pipeline

COLUMNS = 'columns = ["j1_pt", "j1_j2_deta", "j?_mass", "*_tau21"]'
NO_CONTROL = "width = 0.04", "width = 0.04\ncontrol = false"


def run_noting_work(path):
    worked = []
    result = bs.run(path, on_step=lambda step, state: state == "running" and worked.append(step))
    return result, set(worked)


@pytest.mark.usefixtures("brief_steps")
def test_the_example_runs_every_step_and_finds_its_signal(tmp_path):
    path = bs.write_example(tmp_path / "example")
    quick = "[features]\nuse = 6\n[cut]\ncategories = 2\n[validate]\ntoys = 20\n"
    quick += "[limits]\nluminosity = 10\n"
    text = path.read_text().replace("folds = 3", "folds = 2\nwidth = 32\nsteps = 100")
    path.write_text(text + "toys = 200\n" + quick)
    done = CliRunner().invoke(main, ["run", str(path), "--json", "--no-plot"])
    assert "construct: running" in done.stderr
    result, worked = run_noting_work(path)
    assert not worked
    assert result.to_dict() == json.loads(done.stdout)

    assert result.search.mass == pytest.approx(2000, rel=0.03)
    assert result.search.local_z > max(4, result.baseline.local_z + 1)
    assert result.sculpting.passed
    assert result.selection.gain > result.selection.trial_gains.max()
    assert len(result.search.backgrounds) == len(result.selection.categories) > 1
    assert result.selection.features == result.ranking.order[:6]
    assert result.validation.toys == 20
    # 200 events in 10 fb⁻¹ were generated, and a limit on a signal that is there lies above it.
    efficiency = result.selection.signals[0].efficiency
    assert 18 < result.signal_limits.observed_cross_section[0] / efficiency < 32
    assert "limit before the cut [fb]" in repr(result)

    result.save(tmp_path / "result.json")
    assert bs.load(tmp_path / "result.json") == result
    assert len(bs.load(tmp_path / "result.json").provenance.inputs) == 2
    for kind in result.plots():
        assert result.plot(Figure().add_subplot(), kind).has_data(), kind
    assert "σ × A × ε" in result.plot(Figure().add_subplot(), "limits").get_ylabel()
    again = CliRunner().invoke(main, ["run", "--example", str(path.parent), "--no-plot"])
    assert "analysis.toml exists" in again.stderr
    assert path.read_text().endswith(quick)


def test_a_step_runs_again_only_if_its_inputs_or_settings_change(analysis, tables, tmp_path):
    analysis = partial(analysis, (COLUMNS, 'columns = "j?_mass"'), ("width = 32", "width = 8"))
    path = analysis()
    first, worked = run_noting_work(path)
    assert worked == {
        "events",
        "decorrelate",
        "classify",
        "cut",
        "control",
        "search",
        "sculpting",
        "baseline",
    }

    moved = shutil.copytree(path.parent, tmp_path / "moved", copy_function=shutil.copy)
    assert run_noting_work(moved / path.name) == (first, set())
    assert run_noting_work(analysis(("toys = 200", "toys = 100")))[1] == {"search", "baseline"}
    tighter = analysis(("[search]", "[cut]\nefficiency = 0.25\n[search]"))
    assert run_noting_work(tighter)[1] == {"cut", "control", "search", "sculpting"}

    for damaged in [*path.parent.glob("*-steps/c*")]:
        damaged.write_bytes(damaged.read_bytes()[:300])
    assert run_noting_work(analysis()) == (first, {"classify", "cut"})

    pq.write_table(tables["signal"][:1500], path.with_name("signal.parquet"))
    assert run_noting_work(path)[1] == worked - {"baseline"}


def test_nothing_depends_on_what_the_blinded_window_holds(analysis, tables):
    def outcome(data, folder):
        path = analysis(
            ("bins = 56", "bins = 56\nblind = [1810, 2190]"), ("objects", "mass = 'm'\nobjects")
        )
        pq.write_table(data, path.with_name("data.parquet"))
        pq.write_table(signal, path.with_name("signal.parquet"))
        done = CliRunner().invoke(
            main, ["run", str(path), "--json", "--no-plot", "--steps", folder, "--save", saved]
        )
        assert done.exit_code == 0, done.stderr
        files = {
            each.name: bs.load(each) if each.suffix == ".json" else each.read_bytes()
            for each in Path(folder).iterdir()
        }
        return done.stdout, files, json.loads(Path(saved).read_text())["provenance"]["inputs"]

    def with_mass(table):
        mass = sum(bs.features.four_vectors(table, ["j1", "j2"]).values()).mass
        return table.append_column("m", [mass]).append_column("weight", [np.ones(len(mass))])

    rng, count = np.random.default_rng(0), 300
    background, signal = with_mass(tables["background"]), with_mass(tables["signal"])
    # The window grows to whole bins, from 1800 to 2200.
    inside = np.abs(background["m"].to_numpy() - 2000) < 200
    other = signal[:count].to_pydict() | {
        "m": rng.uniform(1800, 2200, count),
        "weight": rng.choice([1.0, 1e6, np.nan], count),
    }
    changed = pa.concat_tables([pa.table(other), background.filter(~inside)])
    folder = analysis().parent
    saved = str(folder / "run.json")
    assert outcome(changed, str(folder / "other")) == outcome(background, str(folder / "first"))
    (cut,) = folder.glob("first/cut-*")
    selection = bs.load(cut)
    assert selection.gain > 1.5
    assert all(each.blinded.sum() == 8 for each in [*selection.spectra, selection.control])


@pytest.mark.parametrize(
    "name",
    [
        "z",
        *(
            pytest.param(each, marks=pytest.mark.long)
            for each in ("opening_angle", "sharp_momentum")
        ),
    ],
)
def test_a_real_z_in_the_background_is_no_discovery(tmp_path, name):
    empty, full = (bs.run(mixture_analysis(tmp_path, name, 0, hidden, 0.1)) for hidden in (0, 200))
    assert empty.search.global_z < 3
    assert abs(pull(empty, 800, 0.03)) < 3
    assert full.search.mass == pytest.approx(800, rel=0.03)
    assert full.search.local_z > max(4, full.baseline.local_z + 1)


@pytest.mark.parametrize("kind", ["bin of pT", "the same, with correlated features"])
def test_a_count_or_a_placeholder_leaves_the_share_that_passes_flat(tmp_path, kind):
    settings = discrete_analysis(tmp_path, kind, 0) | {"cut": {"efficiency": 0.05}}
    selection = Pipeline.checked(settings).select()[2]
    shares = selection.data_shares()
    assert stats.chi2.sf(np.sum(((shares.values - 0.05) / shares.errors) ** 2), 40) > 0.001
    assert selection.gain > 2

    selection.save(tmp_path / "cut.json")
    passed = bs.load(tmp_path / "cut.json").apply(settings["events"]["data"])["category"]
    assert passed.sum() == selection.spectrum.values().sum()


def test_a_feature_that_is_unsafe_as_it_is_fails_the_check(tmp_path):
    kept = {"features": {"unscaled": "ratio"}}
    result = bs.run(mixture_analysis(tmp_path, "ratio", 0, share=0.05) | kept)
    foretold = result.sculpting.false_peaks["ratio"]
    assert foretold.mass == pytest.approx(800, rel=0.04)
    assert not result.passed
    assert "Do not trust this search" in result.summary().verdict


def test_the_turn_on_of_a_cut_on_pt_is_foretold_from_the_events_that_pass(analysis):
    events = dijets(60_000, np.random.default_rng(0))
    mass = sum(bs.features.four_vectors(events, ["j1", "j2"]).values()).mass
    settings = tomllib.loads(analysis((COLUMNS, 'columns = "*_tau21"'), NO_CONTROL).read_text())
    settings["events"] |= {
        "data": pa.table(events).filter(events["j1_pt"] > 500),
        "signal": dijets(2000, np.random.default_rng(1), 2000),
        "select": ["j1_pt > 500 and j1_tau21 > 0", "j2_pt > 0.1 * j1_j2_mass"],
    }
    result = bs.run(settings)
    totals = np.histogram(mass, result.selection.inclusive.edges)[0]
    share = result.selection.turn_on.clip(max=1 - 1e-4)
    pulls = (result.selection.inclusive.values() - share * totals) / np.sqrt(share * totals)
    assert share[0] < 0.3
    assert np.abs(pulls).max() < 2.5
    assert result.baseline.background.template is not None
    assert result.provenance.inputs == {}
    assert result.settings["events.data"] == '["a table in memory"]'


def test_without_a_safe_feature_all_the_data_are_searched(tmp_path):
    result = bs.run(mixture_analysis(tmp_path, "both_narrow", 0, share=0.1))
    assert result.selection.spectrum == result.selection.inclusive
    assert "no feature is safe" in repr(result)


def test_a_peak_that_the_cut_removes_leads_the_verdict(analysis, tables):
    others = dijets(400_000, np.random.default_rng(0))
    mass = sum(bs.features.four_vectors(others, ["j1", "j2"]).values()).mass
    unlike = (np.abs(mass - 2800) < 110) & (np.minimum(others["j1_mass"], others["j2_mass"]) < 55)
    path = analysis(("[search]", "[cut]\nefficiency = 0.1\n[search]"), NO_CONTROL)
    data = pa.concat_tables([tables["background"], pa.table(others).filter(unlike)[:150]])
    pq.write_table(data, path.with_name("data.parquet"))
    result = bs.run(path, steps=False)
    assert result.search.global_p > 0.01
    assert result.summary().verdict.startswith("Without the classifier: There is a significant")


def test_a_labelled_weighted_table_loses_the_column_that_gives_the_label_away(analysis, tables):
    table = pa.concat_tables([tables["background"], tables["signal"]])
    is_signal = np.arange(len(table)) >= len(tables["background"])
    more = {"class": np.where(is_signal, "s", "b"), "parent": 2000.0 * is_signal}
    more["weight"] = np.where(is_signal, 1e-3, 0.5)
    path = analysis(
        (
            'data = "data.parquet"\nsignal = "signal.parquet"',
            'labelled = "all.parquet"\ninject = 90',
        ),
        (COLUMNS, 'drop = ["*_eta", "j2_pt", "j1_j2_pt", "j1_j2_dr", "j1_j2_dphi"]'),
        NO_CONTROL,
    )
    pq.write_table(pa.table(table.to_pydict() | more), path.with_name("all.parquet"))
    result = bs.run(path)
    assert result.selection.left_out == {"parent": "it gives the label away"}
    assert result.selection.inclusive.values().sum() == pytest.approx(6040, abs=50)
    assert result.search.mass == pytest.approx(2000, rel=0.04)
    assert "90 injected" in repr(result)


def test_the_command_checks_without_working_and_spares_its_inputs(analysis):
    path = analysis()
    checked = CliRunner().invoke(main, ["run", str(path), "--check"])
    assert (checked.exit_code, "'j2_tau21'" in checked.stderr) == (0, True)
    onto = CliRunner().invoke(
        main, ["run", str(path), "--save", str(path.with_name("data.parquet"))]
    )
    assert "is an input" in onto.stderr
    assert not path.with_name("analysis-steps").exists()


def test_a_range_in_the_wrong_unit_is_named(analysis):
    with pytest.raises(bs.InputError, match=r"0 data events.*check the range and its unit"):
        bs.run(analysis(("[1200, 4000]", "[1.2, 4]")))


@pytest.mark.long
def test_a_plain_cut_is_flagged_where_ours_finds_nothing(tmp_path):
    quick = {"classifier": {"folds": 2, "width": 32, "steps": 300}}
    plain, ours = (
        bs.run(generated_analysis(tmp_path, name, 0) | quick) for name in ("plain", "default")
    )
    assert not plain.passed
    assert "Do not trust this search" in plain.summary().verdict
    assert ours.passed
    assert ours.search.global_p > 0.01


@pytest.mark.long
def test_the_classifier_brings_out_the_lhc_olympics_signal(shared_data, tmp_path):
    quick = {"classifier": {"folds": 2}}
    found, empty = (bs.run(lhco_analysis(tmp_path, events, 0) | quick) for events in (250, 0))
    assert found.search.mass == pytest.approx(3500, rel=0.03)
    assert found.search.local_z > max(3, found.baseline.local_z + 0.5)
    assert empty.search.global_p > 0.05
    assert found.passed
    assert empty.passed
