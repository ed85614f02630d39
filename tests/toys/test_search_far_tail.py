"""The far tail of a search, where few events and re-tuning make the statistic nonlinear."""

import numpy as np
import pytest
from scipy import stats
from shapes import SHAPES, sample

import bumpscope as bs
from bumpscope.background.preparing import prepare_channels
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.scan.search_statistic import SearchStatistic
from bumpscope.toys.significance import global_p

SHAPE = SHAPES["exponential"]


def statistic_of(events):
    data = sample(SHAPE.spectrum(events), 0)
    tuned = prepare_channels([data], None)
    grid = as_hypotheses(data, SHAPE.width)
    return SearchStatistic(tuned, grid.templates, grid.penalties)


@pytest.mark.parametrize("events", [400, 1e6])
def test_each_fake_reaches_the_level(events):
    statistic = statistic_of(events)
    fakes = statistic.tuned.truth + statistic.directions(6.0).shifts
    z = [
        statistic.scan(each).largest(fakes, statistic.penalties)[0]
        for each in range(len(statistic.tuned.forms))
    ]
    assert np.median(np.abs(np.array(z) - 6).min(axis=0)) < 0.1


def test_importance_sampling_matches_brute_force():
    statistic = statistic_of(5000)
    source = statistic.tuned.source()
    plain = global_p(statistic, source, 3.7, toys=60_000, rng=0, block=statistic.block)
    found = global_p(
        statistic, source, 3.7, toys=1, rng=1, directions=lambda: statistic.directions(3.7)
    )
    assert (found.method, plain.exceeding > 50) == ("importance sampling", True)
    assert found.p == pytest.approx(plain.p, abs=3 * np.hypot(found.error, plain.error))


@pytest.mark.parametrize(("events", "is_bound"), [(1300, False), (20_000, True)])
def test_a_large_peak_gets_a_global_significance(events, is_bound):
    """On a background of known form, which has no rivals."""
    truth = SHAPE.spectrum(3e5)
    data = sample(truth, 0, events * bs.Gaussian(128, SHAPE.width).in_bins(SHAPE.edges))
    options = {"background": truth.values() if is_bound else bs.ExpPolynomial(1)}
    found = bs.search(data, SHAPE.width, toys=100, rng=0, **options)
    assert found.significance.is_bound == is_bound
    assert found.local_z - 1 < found.global_z < found.local_z
    assert stats.norm.logsf(found.global_z) == pytest.approx(found.significance.log_p)
