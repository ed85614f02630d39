"""An exported selection, run by onnxruntime, against `apply`."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner
from pipeline_discrete import features

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.features.formulas.quantities import vocabulary
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.models.onnx_graph import onnx_model
from bumpscope.pipeline.runner import Pipeline

QUICK = {
    "skip": ["rank"],
    "classifier": {"folds": 3, "width": 8, "depth": 2, "steps": 50},
    "cut": {"efficiency": [0.03, 0.1, 0.4]},
    "histogram": {"range": [1250, 3600], "bins": 30},
}


def outputs_of(model, inputs):
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"features": inputs})


def discrete(columns, count=20_000):
    rng = np.random.default_rng(0)
    masses = {"data": 1100 * rng.random(count) ** -0.25, "signal": rng.normal(2000, 80, 2000)}
    tables = {role: features(masses[role], role == "signal", rng, 700, 1100) for role in masses}
    settings = QUICK | {"events": tables | {"mass": "m"}, "features": {"columns": columns}}
    return Pipeline.checked(settings).select()[2], tables["data"]


@pytest.mark.usefixtures("brief_steps")
def test_it_takes_definitions_a_cut_and_a_constructed_formula(tables, tmp_path):
    events = {"data": tables["data"][:4000], "signal": tables["signal"][:500]}
    events |= {"objects": ["j1", "j2"], "select": "j1_j2_deta < 2.4"}
    settings = QUICK | {"events": events, "define": {"balance": "j2_pt / j1_pt"}}
    selection = Pipeline.checked(settings).select()[2]
    assert {"balance", "constructed"} < set(selection.features)
    selection.save(saved := tmp_path / "cut.json")
    done = CliRunner().invoke(main, ["export", "onnx", str(saved), "-o", str(tmp_path / "a.onnx")])
    assert done.exit_code == 0, done.stderr

    model, inputs = onnx.load(tmp_path / "a.onnx"), selection.onnx_inputs(tables["data"])
    names = json.loads(model.metadata_props[0].value)
    assert names[:2] == ["j1_j2_mass", "(j1_j2_deta < 2.4)"]
    assert np.array_equal(inputs[:, names.index("j2_tau21")], tables["data"]["j2_tau21"])
    (score, category), ours = outputs_of(model, inputs), selection.apply(tables["data"])
    assert np.array_equal(category, ours["category"])
    assert score == pytest.approx(ours["score"], abs=1e-4, nan_ok=True)
    assert set(category) == {0, 1, 2, 3}
    assert np.isnan(score).any()


def test_it_fills_gaps_from_the_same_donors():
    selection, table = discrete(["tagger", "heft", "sometimes"])
    assert "tagger" in selection.selector.networks.decorrelation.gaps
    table["heft"][:6] = np.nan, np.inf, -0.0, -999, 1e-42, -4
    _, category = outputs_of(selection.as_onnx(), selection.onnx_inputs(table))
    assert np.array_equal(category, selection.apply(table)["category"])


def test_it_breaks_ties_alike_or_is_refused():
    """A cut falls among events of one score, where the runtimes' rounding moves a few of them."""
    selection, table = discrete("b_tags", 5000)
    _, category = outputs_of(selection.as_onnx(), selection.onnx_inputs(table))
    assert np.mean(category != selection.apply(table)["category"]) < 1e-3

    selector = selection.selector
    tied = replace(selector.thresholds, knots=selector.thresholds.knots.round(2))
    old = replace(selector, networks=replace(selector.networks, dither=1e-9), thresholds=tied)
    for other, cause in (
        (old, "the cut cannot be exported"),
        (replace(selector, networks=replace(selector.networks, scorers=())), "no classifier"),
        (None, "saved without its networks"),
    ):
        with pytest.raises(bs.InputError, match=cause):
            replace(selection, selector=other).as_onnx()


def test_every_quantity_of_a_formula_is_exported_in_double_precision():
    objects, rng = Objects(("a", "b"), "met", ("a",)), np.random.default_rng(0)
    table = {f"{n}_{part}": rng.normal(0, 50, 200) for n in ("a", "met") for part in ("px", "py")}
    table |= {name: rng.normal(size=200) for name in ("a_pz", "a_charge", "b_eta", "b_phi")}
    table |= {name: rng.uniform(5, 50, 200) for name in ("a_mass", "b_pt", "b_mass")}

    def values(*columns):
        vectors = objects.vectors(dict(zip(table, columns, strict=True)))
        return {
            each.written(False): each.of(vectors) for each in vocabulary(("a", "b"), "met", ("a",))
        }

    exported = outputs_of(onnx_model(values, list(table), float), np.transpose([*table.values()]))
    assert np.allclose(exported, [*values(*table.values()).values()], rtol=1e-8, atol=1e-8)
    with pytest.raises(bs.InputError, match="function cbrt cannot be written"):
        onnx_model(lambda x: {"y": np.cbrt(x)}, ["x"], float)
