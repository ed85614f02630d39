"""Toys follow the distributions that they claim."""

import numpy as np
import pytest
from scipy import stats

from bumpscope import InputError
from bumpscope.toys.source import ToySource
from bumpscope.toys.tables import table_counts


def fit_p(counts, law):
    """Pearson's test in cells of equal width in sigma, out into both tails."""
    edges = np.unique(law.ppf(stats.norm.cdf(np.linspace(-4, 4, 33))))
    seen = np.bincount(np.searchsorted(edges, counts), minlength=len(edges) + 1)
    due = np.diff([0, *law.cdf(edges), 1]) * len(counts)
    return stats.chisquare(seen, due).pvalue


def from_tables(means, generator, toys):
    return np.vstack(list(table_counts(generator, np.array(means), toys)))


@pytest.mark.parametrize("mean", [0.01, 0.7, 12.0, 149.9, 150.0, 3333.3, 1e6])
def test_tables_are_poisson(mean):
    counts = from_tables([mean], np.random.default_rng(1), 2_000_000)
    assert fit_p(counts[:, 0], stats.poisson(mean)) > 1e-3


@pytest.mark.parametrize("mean", [150.0, 3333.3])
def test_many_toys_are_poisson(mean):
    counts = ToySource([mean, 2.5, 0, mean]).draw(np.random.default_rng(1), 2_000_000)
    assert fit_p(counts[:, 0], stats.poisson(mean)) > 1e-3
    assert fit_p(counts[:, 1], stats.poisson(2.5)) > 1e-3
    assert not counts[:, 2].any()


@pytest.mark.parametrize("mean", [1e9, 1e12, 1e15])
def test_huge_means_keep_their_spread(mean):
    generator = np.random.default_rng(2)
    for counts in (
        from_tables([mean], generator, 10**5),
        ToySource([mean]).draw(generator, 10**5),
        ToySource([mean]).draw(generator, 10**4),
    ):
        assert stats.kstest((counts[:, 0] - mean) / np.sqrt(mean), "norm").pvalue > 1e-3


def test_bins_and_toys_are_independent():
    means = np.array([0, 3, 3, 500, 500.0])
    counts = from_tables(means, np.random.default_rng(3), 200_000)
    assert not counts[:, 0].any()
    neighbours = np.hstack([counts[:-128, 1:], counts[1:-127, 1:], counts[128:, 1:]])
    assert np.abs(np.corrcoef(neighbours.T) - np.eye(12)).max() < 0.01


def test_weights_and_uncertainty_are_carried():
    toys = ToySource([40, 40, 0], [10, 1, 1], [0, 80, 0]).draw(np.random.default_rng(4), 400_000)
    assert fit_p(toys[:, 0] / 10, stats.poisson(4)) > 1e-3
    assert fit_p(toys[:, 1], stats.nbinom(20, 1 / 3)) > 1e-3
    assert not toys[:, 2].any()


def test_a_tilt_is_the_likelihood_ratio():
    source, other, counts = ToySource([4, 9], variances=[0, 27]), np.array([[7.0, 15]]), [6, 20]
    slopes, offset = source.tilt(other)

    def log_likelihood(first, second):
        return stats.poisson.logpmf(6, first) + stats.nbinom.logpmf(20, 3, 3 / (3 + second))

    assert slopes @ counts - offset == pytest.approx(log_likelihood(7, 15) - log_likelihood(4, 9))
    means, same_offset = source.tilted(slopes)
    assert means == pytest.approx(other)
    assert same_offset == pytest.approx(offset)


@pytest.mark.parametrize("mean", [np.nan, -1, 1e16])
def test_impossible_means_are_refused(mean):
    with pytest.raises(InputError, match="bin 1"):
        ToySource([1, mean])
