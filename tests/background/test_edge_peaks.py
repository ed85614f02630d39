"""Turn-ons and tails that look like a peak, and peaks that look like a turn-on."""

import numpy as np
import pytest
import yields
from shapes import SHAPES, random_shape, sample

import bumpscope as bs
from bumpscope.studies.placement import Placement


@pytest.mark.parametrize(
    ("seed", "scans_one_width"),
    [
        pytest.param(164, True, id="a turn-on far inside the range"),
        pytest.param(213, False, id="a second, flatter component in the tail"),
        pytest.param(255, False, id="a shoulder above a threshold"),
        pytest.param(599, False, id="a turn-on that bulges"),
    ],
)
def test_the_shape_of_an_edge_is_no_discovery(seed, scans_one_width):
    rng = np.random.default_rng([8, seed])
    shape = random_shape(rng)
    data = sample(shape.spectrum(10 ** rng.uniform(2.5, 9)), rng)
    found = bs.search(data, shape.width if scans_one_width else None, toys=50, rng=0)
    assert found.local_z < 4.5
    assert not found.background.flags
    assert found.background.p_value > 1e-3


@pytest.mark.parametrize(("mass", "strength"), [(300, 20), (300, 300), (1400, 12), (1400, 300)])
def test_a_real_peak_near_an_edge_stays(mass, strength):
    truth = SHAPES["reference"].spectrum(268_000)
    data = sample(Placement.of(bs.Gaussian(mass, 0.05), truth).added_to(truth, strength), 0)
    (peak,) = bs.GaussianProcess().prepare(data, [0.05]).peaks
    assert peak.mass == pytest.approx(mass, rel=0.03)
    assert peak.z > 0.15 * strength


def injected(seed, place, strength):
    shape = random_shape(np.random.default_rng([7, seed]))
    truth = shape.spectrum(268_000 * (83 if seed % 2 else 1))
    low, high = truth.edges[0] / (1 - shape.width), truth.edges[-1] / (1 + shape.width)
    signal = bs.Gaussian(low * (high / low) ** place, shape.width)
    mean = Placement.of(signal, truth).added_to(truth, strength)
    return mean, signal, (mean.values() - truth.values()).sum() / signal.in_bins(truth.edges).sum()


def test_a_huge_low_peak_on_a_shoulder_is_not_swallowed():
    mean, signal, events = injected(229, 0.2, 200)
    found = bs.search(sample(mean, [229, 200]), signal.width, toys=50, rng=0)
    assert found.events == pytest.approx(events, rel=0.1)


@pytest.mark.parametrize(("seed", "place", "strength", "toy"), [(74, 0.08, 5, 1), (132, 0, 20, 0)])
def test_a_yield_that_the_turn_on_hides_has_a_large_error(seed, place, strength, toy):
    mean, signal, events = injected(seed, place, strength)
    found = bs.extract(sample(mean, [seed, toy, strength]), signal)
    assert abs(found.events - events) < 3 * found.error


def test_a_signal_that_fills_in_an_end_point_is_not_excluded():
    truth, signal = SHAPES["phase space"].spectrum(268_000), bs.Gaussian(5.085, 0.003)
    point = yields.measure(truth, signal, 10, toys=200)
    assert abs(point.bias) < 0.35
    assert point.coverage > 0.9
