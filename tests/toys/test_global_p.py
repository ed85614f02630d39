"""Global p-values of the fullest bin, whose exact distribution is known."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bumpscope.poisson import log_tail, z_from_log_p
from bumpscope.toys.mixture import Directions
from bumpscope.toys.significance import global_p
from bumpscope.toys.source import ToySource
from bumpscope.toys.tally import Tally

BINS = 30
fullest = partial(np.max, axis=1)


def found(mean, observed, aim=1.0, toys=1000, rng=0, variance=0.0):
    source = ToySource(np.full(BINS, mean), variances=np.full(BINS, variance))

    def directions():
        return Directions(np.eye(BINS) * (observed - mean) * aim)

    return global_p(fullest, source, observed, toys=toys, rng=rng, directions=directions)


def exact(law, observed):
    return -np.expm1(BINS * np.log1p(-law.sf(observed - 1)))


@pytest.mark.parametrize(
    ("mean", "observed", "method"),
    [
        (2.0, 6, "toys"),
        (0.01, 6, "importance sampling"),
        (1e3, 1200, "importance sampling"),
        (1e3, 1285, "importance sampling"),
    ],
)
def test_p_is_exact_within_its_error(mean, observed, method):
    result = found(mean, observed)
    assert (result.method, result.is_bound) == (method, False)
    assert result.error < 0.1 * result.p
    assert result.p == pytest.approx(exact(stats.poisson(mean), observed), abs=3.5 * result.error)
    assert result.z == pytest.approx(stats.norm.isf(result.p))


def test_an_uncertain_background_in_the_far_tail():
    result = found(50.0, 140, variance=50.0)
    assert result.p == pytest.approx(exact(stats.nbinom(50, 0.5), 140), rel=0.3)


def test_the_stated_error_is_the_true_scatter():
    truth = exact(stats.poisson(100), 165)
    pulls = [(r.p - truth) / r.error for r in (found(100, 165, toys=100, rng=n) for n in range(60))]
    assert abs(np.mean(pulls)) < 0.45
    assert 0.7 < np.std(pulls) < 1.35


def test_toys_move_away_from_hypotheses_that_never_reach_the_level():
    source = ToySource(np.full(BINS, 1e3))
    decoy = np.full((1, BINS), 20.0)

    def directions():
        return Directions(np.vstack([np.eye(BINS) * 200, decoy]))

    result = global_p(fullest, source, 1200, toys=100, rng=0, directions=directions)
    assert result.p == pytest.approx(exact(stats.poisson(1e3), 1200), rel=0.3)
    assert result.tail_toys < 10_000


def test_a_proposal_that_misses_gives_a_bound_and_no_guess():
    result = found(1e3, 1285, aim=0.3)
    assert result.is_bound
    assert result.p > exact(stats.poisson(1e3), 1285)


@pytest.mark.parametrize("observed", [2500, 50_000])
def test_an_enormous_excess_gets_an_honest_bound(observed):
    result = found(1e3, observed, toys=100)
    assert result.is_bound
    local = z_from_log_p(log_tail(observed, 1e3))
    assert local - 0.3 < result.z < local
    assert result.tail_toys == 0


def test_without_directions_no_exceeding_toy_is_a_bound():
    result = global_p(fullest, ToySource([1.0]), 99, toys=100, rng=0)
    assert result.is_bound
    assert (1 - result.p) ** 100 == pytest.approx(0.05)


def test_ties_and_failures_count_as_extreme():
    tally = Tally.of(np.array([0.3, 0.1 + 0.2, np.nan, np.inf, 0.2]), 0.1 + 0.2)
    assert tally.exceeding == 4
    assert np.isfinite(global_p(fullest, ToySource([1.0]), 0, toys=50, rng=0).z)


@given(st.lists(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1), min_size=1, max_size=5))
def test_tallies_add_to_the_histogram_of_all(blocks):
    first, *rest = (Tally.of(np.array(block), 0.0) for block in blocks)
    total = sum(rest, first)
    assert len(total.counts) < 100
    assert np.array_equal(total.counts, np.histogram(np.concatenate(blocks), total.edges)[0])


def test_neither_a_negative_significance_nor_an_absurd_p_value_is_printed():
    dull, huge = found(100.0, 105), found(100.0, 20_000)
    assert dull.z < 0
    assert dull.describe_z() == "0σ"
    assert dull.state_p().startswith(("p = 0.9", "p = 1.0"))
    assert huge.log_p < -1000
    assert huge.state_p() == "p < 1e-300"
