"""What the background's own choices and features do to a yield and to limits."""

import numpy as np
import pytest
from shapes import SHAPES, sample

import bumpscope as bs

SYSTEMATICS = bs.Systematics(0.2, spurious_signal=100)


@pytest.fixture(scope="module")
def turning_on():
    return sample(SHAPES["dijet, erf turn-on"].spectrum(1e6), 0)


def test_a_turn_on_counts_for_a_signal_on_it_and_hardly_far_away(turning_on):
    place = next(
        c.mass for c in bs.GaussianProcess().fit(turning_on).components if "turn" in c.kind
    )
    shares = []
    for mass in (place, 3 * place):
        found = bs.extract(turning_on, bs.Gaussian(mass, 0.04), impacts=True)
        feature = next(name for name in found.impacts if name.startswith("turn-on at"))
        assert {"RBF length", "rivals", "range"} < set(found.impacts)
        shares.append(found.impacts[feature][1] / found.error)
    assert shares[1] < 0.4 < 0.7 < shares[0] <= 1.01


def test_the_impact_of_the_range_is_the_change_in_a_fit_to_fewer_bins():
    spectrum = sample(SHAPES["dijet"].spectrum(1e5), 0)
    signal, edges = bs.Gaussian(2000, 0.05), spectrum.edges
    found = bs.extract(spectrum, signal, background=bs.Dijet(3), impacts=True)
    vetoes = np.quantile(edges, [[0, 0.1], [0.9, 1]])
    fewer = [bs.extract(spectrum, signal, background=bs.Dijet(3), veto=each) for each in vetoes]
    changes = [each.events - found.events for each in fewer]
    assert found.impacts["range"] == pytest.approx(changes, abs=0.01 * found.error)
    assert np.abs(changes).max() > 0.05 * found.error


def test_the_impact_of_the_length_is_the_change_with_the_next_kernels(data):
    signal, fit = bs.Gaussian(800, 0.05), bs.GaussianProcess().prepare(data)
    tuning, found = fit.continua[0].modes.tuning, bs.extract(data, signal, impacts=True)
    trend, shorter = tuning.selection.kernels[tuning.best.kernel + 1]
    other = bs.GaussianProcess(trend + shorter, held=fit.continua[0].form.held)
    change = bs.extract(data, signal, background=other).events - found.events
    assert found.impacts["RBF length"][0] == pytest.approx(change, abs=0.1 * found.error)


def test_the_impact_on_a_limit_is_its_change_without_the_source(data, tmp_path):
    signals = [bs.Gaussian(mass, 0.05) for mass in (250, 800)]
    found = bs.limits(data, signals, systematics=SYSTEMATICS, impacts=True)
    rest = bs.limits(data, signals, systematics=bs.Systematics(0.2))
    changes = np.array([rest.observed / found.observed, rest.expected[:, 2] / found.expected[:, 2]])
    assert found.impacts["spurious_signal"][0] == pytest.approx(changes - 1, abs=1e-3)
    assert not rest.impacts
    # The lighter signal lies in the part of the range that is left out.
    assert np.isnan(found.impacts["range"][0, 1]).tolist() == [True, False]
    found.save(tmp_path / "limits.json")
    assert "RBF length" in repr(bs.load(tmp_path / "limits.json"))
