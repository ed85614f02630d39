"""A form that was tuned on one sample, and is held on others."""

import json

import frozen_models
import numpy as np
import pytest
from click.testing import CliRunner
from shapes import SHAPES, sample

import bumpscope as bs
from bumpscope.cli.main import main

TRUTH = SHAPES["reference"].spectrum(268_000)
SIGNAL = bs.Gaussian(800, 0.05)
KNOWN = bs.CrystalBall(1100, 0.03, 1.5, 3)
FALLING = SHAPES["exponential"].spectrum(1e5)


def kinds(fit):
    return [each.kind for each in fit.components]


def test_the_form_is_held_and_its_parameters_are_fitted():
    model = bs.GaussianProcess().tune(sample(TRUTH, 0))
    stepped = TRUTH.with_values(TRUTH.values() * np.where(TRUTH.centres > 700, 1.3, 1))
    assert "step" in kinds(bs.GaussianProcess().fit(sample(stepped, 1)))
    assert "step" not in kinds(model.fit(sample(stepped, 1)))
    larger = model.fit(data := sample(TRUTH.with_values(2 * TRUTH.values()), 1))
    assert kinds(larger) == kinds(model.fits[0])
    assert larger.parameters == model.fits[0].parameters
    assert larger.expected.sum() == pytest.approx(data.values().sum(), rel=1e-3)


def test_false_alarms_come_at_their_rate():
    """The short form of benchmarks/frozen_models.py."""
    p = np.concatenate([frozen_models.p_values(each, 0, 10) for each in frozen_models.PLAIN])
    assert np.sum(p < 0.1) <= 10
    assert np.sum(p < 0.5) >= 4


def test_a_peak_on_a_frozen_model_claims_its_whole_significance():
    model = bs.GaussianProcess().tune(TRUTH)
    data = sample(TRUTH, 2, 30_000 * bs.Gaussian(300, 0.05).in_bins(TRUTH.edges))
    found = bs.search(data, 0.05, background=model, toys=50, rng=0)
    assert found.local_z > 10
    assert found.robust_z > 0.8 * found.local_z


@pytest.mark.parametrize(
    "background",
    [
        bs.GaussianProcess(),
        bs.GaussianProcess(bs.kernels.Trend() + (bs.kernels.RBF(0.5) | bs.kernels.RBF(1.0))),
        bs.GaussianProcess(template=sample(FALLING, 5)),
        bs.ExpPolynomial("auto"),
        bs.Function("exp(-m/b)", {"b": 30}, {"b": (1, 100)}),
        bs.SlidingWindow(0.6, bs.ExpPolynomial(2)),
        bs.LogGP(),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_saved_model_gives_the_same_yield(background, tmp_path):
    model, data = background.tune(sample(FALLING, 0)), sample(FALLING, 1)
    model.save(tmp_path / "model.json")
    loaded, signal = bs.load(tmp_path / "model.json"), bs.Gaussian(125, 0.02)
    assert isinstance(loaded, bs.Model)
    assert loaded == model
    ours, theirs = (bs.extract(data, signal, background=each) for each in (model, loaded))
    assert (theirs.events, theirs.error) == pytest.approx((ours.events, ours.error))


def test_known_resonances_and_channels_are_part_of_it(tmp_path):
    events = 3000 * KNOWN.in_bins(TRUTH.edges)
    tuned_on = {"barrel": sample(TRUTH, 0, events), "endcap": sample(TRUTH, 1, events)}
    bs.GaussianProcess().tune(tuned_on, known=[KNOWN]).save(tmp_path / "model.json")
    data = {"endcap": sample(TRUTH, 2, events), "barrel": sample(TRUTH, 3, events)}
    found = bs.search(data, 0.03, background=bs.load(tmp_path / "model.json"), toys=50, rng=0)
    assert [kinds(fit).count("peak (known)") for fit in found.backgrounds] == [1, 1]
    assert found.local_z < 4


def test_the_commands_save_and_take_one(tmp_path):
    data, table, saved = sample(TRUTH, 0), tmp_path / "data.csv", str(tmp_path / "model.json")
    columns = np.column_stack([data.edges[:-1], data.edges[1:], data.values()])
    np.savetxt(table, columns, delimiter=",", header="low,high,count", comments="")
    runner, signal = CliRunner(), ["--mass", "800", "--width", "0.05", "--json"]
    assert runner.invoke(main, ["tune", str(table), "--save", saved]).exit_code == 0
    said = runner.invoke(main, ["extract", str(table), "--background", saved, *signal]).stdout
    own = bs.extract(data, SIGNAL, background=bs.GaussianProcess().tune(data))
    assert json.loads(said)["events"] == pytest.approx(own.events, abs=0.01 * own.error)


def test_what_a_model_cannot_do_is_refused(tmp_path):
    with pytest.raises(bs.InputError, match="tune it on their whole range"):
        bs.GaussianProcess().tune(FALLING.restrict(110)).fit(FALLING)
    with pytest.raises(bs.InputError, match="holds Python code"):
        bs.Function(lambda m, b=30: np.exp(-m / b)).tune(FALLING).save(tmp_path / "model.json")
    saved = bs.ExpPolynomial(1).tune(FALLING).to_dict()
    saved["channels"][""]["form"] = {"type": "load", "arguments": {"path": "other.json"}}
    (tmp_path / "model.json").write_text(json.dumps(saved))
    with pytest.raises(bs.InputError, match="damaged"):
        bs.load(tmp_path / "model.json")


@pytest.mark.parametrize("analysis", [bs.search, bs.bump_hunt])
def test_the_open_data_are_no_background_for_their_blinded_copy(analysis):
    data = sample(FALLING, 0)
    halved = bs.Spectrum(data.edges, data.values() / 2, data.values() / 4)
    for background in (data, data.values(), bs.GaussianProcess(template=halved)):
        with pytest.raises(bs.InputError, match="holds the data themselves"):
            analysis(data.blind(120, 130), background=background, toys=10)
