import pickle

import numpy as np
import pytest
from calibrate_models import Prepared, global_p_values
from scipy.special import ndtr
from scipy.stats import kstest
from shapes import SHAPES, sample

import bumpscope as bs

SHAPE = SHAPES["exponential"]
TRUTH = SHAPE.spectrum(1e5)
PEAK = np.diff(ndtr((TRUTH.edges - 125) / (125 * SHAPE.width)))
SIGNAL = bs.Gaussian(125, SHAPE.width)
MODELS = {
    "loggp": bs.LogGP(),
    "dijet": bs.Dijet("auto"),
    "exponential": bs.ExpPolynomial(),
    "bernstein": bs.Bernstein(),
    "series": bs.Series(),
    "window": bs.SlidingWindow(0.7),
    "function": bs.Function("exp(-m/a)", {"a": 20}),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@every_model
def test_a_huge_signal_keeps_its_yield_and_leaves_no_dips(model):
    data = TRUTH.with_values(TRUTH.values() + 5000 * PEAK)
    tuned = model.prepare(data)
    assert np.max(np.abs(tuned.truth - TRUTH.values()) / np.sqrt(TRUTH.values())) < 1
    found = bs.extract(data, SIGNAL, background=Prepared(tuned))
    assert abs(found.events - 5000) < 0.6 * found.error < 110


@every_model
def test_scans_and_limits_find_a_small_signal(model):
    data = TRUTH.with_values(TRUTH.values() + 400 * PEAK)
    shared = Prepared(pickle.loads(pickle.dumps(model.prepare(data))))
    found = bs.search(data, SHAPE.width, background=shared, toys=200, rng=0)
    assert found.mass == pytest.approx(125, abs=1)
    assert found.events == pytest.approx(400, rel=0.05)
    # No fit can beat the significance on a known background.
    ideal = 400 * np.sqrt(PEAK**2 @ (1 / TRUTH.values()))
    assert 0.6 * ideal < found.local_z < ideal
    assert found.local_z == pytest.approx(found.events / found.error, rel=0.02)
    assert 10 < found.global_p / found.local_p < 100
    low, high = bs.bump_hunt(data, shared, bins=(2, 10), toys=200, rng=0).interval
    assert low < 125 < high
    limit = bs.limits(data, [SIGNAL], background=shared).observed[0]
    assert limit == pytest.approx(found.events + 1.645 * found.error, rel=0.02)


def test_a_signal_at_the_edge_has_a_large_error():
    middle, edge = (
        bs.extract(TRUTH, bs.Gaussian(mass, SHAPE.width), background=bs.Dijet(5)).error
        for mass in (125, 101)
    )
    assert edge > 2 * middle


@pytest.mark.parametrize("name", ["loggp", "bernstein"])
def test_global_p_values_are_flat(name):
    for p in global_p_values(MODELS[name], SHAPE, 1e5, trials=30, toys=99).T:
        assert kstest(p, "uniform").pvalue > 0.01


def test_channels_take_models_of_different_kinds():
    channels = [sample(TRUTH, seed, 250 * PEAK) for seed in (1, 2)]
    errors = [
        bs.extract(channels, SIGNAL, background=models).error
        for models in ([bs.Bernstein(3), bs.ExpPolynomial(3)], bs.ExpPolynomial(3))
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)
