"""Samples with their own sizes, variations of the signal, and applying a selection."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
from click.testing import CliRunner
from pipeline_checks import written
from scipy import stats

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.pipeline.runner import Pipeline

LUMINOSITY = 10


def sample(count, rng, shift=0.0, mass=None):
    """`x` is a unit Gaussian about `shift`, and `pt` passes the selection in 80% of the events."""
    m = rng.normal(mass, 0.03 * mass, count) if mass else 500 * rng.random(count) ** -0.25
    columns = {"m": m, "x": rng.normal(shift, 1, count), "pt": rng.uniform(0, 100, count)}
    return pa.table(columns | {"genWeight": np.full(count, 7.0)})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("samples"), np.random.default_rng(0)
    tables = {
        "qcd": sample(20_000, rng),
        "light": sample(4000, rng, 2, 700),
        "heavy": sample(4000, rng, 1.2, 1100),
        "fewer": sample(3000, rng, 1.7, 700),
    }
    with uproot.recreate(folder / "top.root") as file:
        file["Events"] = {n: np.array(each) for n, each in sample(5000, rng, 1).to_pydict().items()}
        file["Runs"] = {"genEventSumw": np.array([30_000.0, 40_000.0])}
    return written(folder, tables) | {"top": f"{folder}/top.root:Events"}


@pytest.fixture(scope="module")
def settings(files):
    variations = {
        "scale": [{"columns": {"pt": "2 * pt"}}, {"columns": {"pt": "pt / 1.5"}}],
        "tagging": {"weight": "1.05 * genWeight"},
        "shower": files["fewer"],
    }
    return {
        "skip": ["rank", "validate"],
        "events": {"mass": "m", "select": "pt > 20", "weight": "genWeight"},
        "signal": {
            "light": {
                "files": files["light"],
                "mass": 700,
                "cross_section": "20 fb",
                "variations": variations,
            },
            "heavy": {"files": files["heavy"], "mass": 1100, "sum_of_weights": 4 * 7 * 4000},
        },
        "background": {
            "qcd": {"files": files["qcd"], "cross_section": "2 pb"},
            "top": {
                "files": files["top"],
                "cross_section": "400 fb",
                "sum_of_weights": "Runs:genEventSumw",
            },
        },
        "features": {"columns": "x"},
        "classifier": {"folds": 2, "width": 32, "steps": 100},
        "cut": {"efficiency": [0.05, 0.3]},
        "histogram": {"range": [500, 1400], "bins": 30},
        "search": {"width": 0.03, "toys": 100},
        "limits": {"luminosity": LUMINOSITY},
    }


@pytest.fixture(scope="module")
def result(settings):
    return bs.run(settings)


def test_each_background_has_its_cross_section_and_its_auc(result):
    selection, in_range = result.selection, 1 - (500 / 1400) ** 4
    # The top's file holds half of the weight that was generated.
    expected = LUMINOSITY * (2000 + 400 / 2) * 0.8 * in_range
    assert selection.inclusive.values().sum() == pytest.approx(expected, rel=0.01)
    for name, shift in (("qcd", 0), ("top", 1)):
        exact = stats.norm.cdf((np.array([2, 1.2]) - shift) / 2**0.5).mean()
        assert selection.aucs[name].value == pytest.approx(exact, abs=0.025)


def test_each_signal_has_its_acceptance_and_its_limit(result):
    light, heavy = result.selection.signals
    assert (light.acceptance, heavy.acceptance) == pytest.approx((0.8, 0.2), rel=0.03)
    assert (light.cross_section, heavy.cross_section) == (20, None)
    assert "limit before any selection [fb]" in repr(result)

    # The signals differ in their shares of the categories, and each limit must use its own.
    shares = np.sum(heavy.templates, axis=1)
    assert shares[0] / shares.sum() < 0.9 * result.selection.shares[0]
    shapes = [[bs.Template(each, heavy.mass) for each in heavy.templates]]
    backgrounds = result.selection.backgrounds
    alone = bs.limits(result.selection.spectra, shapes, shares=shares, background=backgrounds)
    assert result.signal_limits.expected[1, 2] == pytest.approx(alone.expected[0, 2], rel=0.03)


def test_variations_are_named_systematics_of_the_yield(result):
    light, heavy = result.selection.signals
    assert light.variations["tagging"] == pytest.approx(0.05)
    assert light.variations["scale"] == pytest.approx(0.1 / 0.8, abs=0.02)
    # The cuts lie near x = 1.75 and 0.6, and a fit weighs each category by its s/b.
    nominal, shifted = (np.diff(stats.norm.sf([1.75, 0.6], x), prepend=0) for x in (2, 1.7))
    purities = nominal / [0.05, 0.25]
    exact = 1 - shifted @ purities / (nominal @ purities)
    assert light.variations["shower"] == pytest.approx(exact, abs=0.05)
    assert not heavy.variations
    assert list(result.signal_limits.systematics) == ["scale", "tagging", "shower"]
    sizes = result.signal_limits.systematics
    assert sizes["tagging"] == pytest.approx([0.05, 0], abs=1e-6)
    # A size is the greatest change in any category. The tolerances are two statistical errors.
    assert sizes["scale"] == pytest.approx([0.1 / 0.8, 0], abs=0.025)
    assert sizes["shower"] == pytest.approx([np.abs(shifted / nominal - 1).max(), 0], abs=0.09)
    for name, shifts in light.shifts.items():
        changes = shifts.sum(axis=2) / np.sum(light.templates, axis=1)
        assert sizes[name] == pytest.approx([np.abs(changes).max(), 0], abs=1e-6)


def test_a_saved_run_passes_events_through_the_same_selection(result, files, tmp_path):
    result.save(saved := tmp_path / "run.json")
    output = tmp_path / "scored.parquet"
    done = CliRunner().invoke(main, ["apply", str(saved), files["light"], "-o", str(output)])
    assert done.exit_code == 0, done.stderr
    scored = pq.read_table(output).to_pandas()
    light, total = result.selection.signals[0], (scored.pt > 20).sum()
    for number, category in enumerate(result.selection.categories, 1):
        inside = scored.score_category == number
        assert inside.equals(scored.eval(f"pt > 20 and {category.low} < score <= {category.high}"))
        assert category.describe() in repr(result)
        counts, _ = np.histogram(scored.score_mass[inside], category.spectrum.edges)
        assert counts / total == pytest.approx(light.templates[number - 1])

    background = result.selection.apply(files["qcd"])
    assert np.array_equal(np.isnan(background["score"]), background["mass"] > 1400)
    assert not background["category"][background["mass"] > 1400].any()

    arguments = [
        "apply",
        str(saved),
        files["light"],
        "-o",
        str(tmp_path / "friend.root"),
        "--friend",
    ]
    assert CliRunner().invoke(main, [*arguments, "--columns", "x=x-10"]).exit_code == 0
    with uproot.open(tmp_path / "friend.root") as file:
        lowered = file["events"]["score_category"].array(library="np")
    assert len(lowered) == 4000
    assert not lowered.any()


def test_the_cut_flow_counts_each_sample(result, files):
    light, heavy = (result.selection.apply(files[name]) for name in ("light", "heavy"))
    passing = sum((pq.read_table(files[n])["pt"].to_numpy() > 20).sum() for n in ("light", "heavy"))
    categories = np.r_[light["category"], heavy["category"]]
    assert result.selection.cut_flow["signal"] == {
        "in the files": 8000,
        "pt > 20": passing,
        "in the range": passing,
        "score > 0.7": np.sum(categories > 0),
        "score > 0.95": np.sum(categories == 1),
    }
    assert result.selection.cut_flow["background"]["in the files"] == 25_000
    assert "Cut flow" in repr(result)


@pytest.mark.filterwarnings("ignore:jsonschema.RefResolver:DeprecationWarning")
def test_a_saved_run_is_exported_with_its_own_likelihood(result, tmp_path):
    pyhf = pytest.importorskip("pyhf")
    result.save(saved := tmp_path / "run.json")
    for name in ("workspace.json", "card.txt"):
        arguments = ["export", "run", str(saved), "-o", str(tmp_path / name)]
        assert "700, 1100" in CliRunner().invoke(main, arguments).stderr
        assert CliRunner().invoke(main, [*arguments, "--mass", "1100"]).exit_code == 0
    assert (tmp_path / "card.shapes.root").exists()

    unit = result.export(tmp_path / "workspace.json", 1100).unit
    workspace = pyhf.Workspace(json.loads((tmp_path / "workspace.json").read_text()))
    model = workspace.model()
    limit = result.signal_limits.observed[1] / unit
    assert pyhf.infer.hypotest(limit, workspace.data(model), model) == pytest.approx(0.05, abs=0.01)


def test_events_in_other_units_and_old_results_are_refused(result, files):
    with pytest.raises(bs.InputError, match=r"other units.*'m'"):
        result.selection.apply(files["light"], {"m": "1000 * m"})
    with pytest.raises(bs.InputError, match="saved without its networks"):
        replace(result.selection, selector=None).apply(files["light"])


def test_a_generator_weight_is_refused_by_name(files):
    events = {"background": files["qcd"], "signal": files["light"], "mass": "m"}
    with pytest.raises(bs.InputError, match=r"'genWeight'.* with weight, .* with weight = \"1\""):
        Pipeline.checked({"events": events, "histogram": {"range": [500, 900]}})
