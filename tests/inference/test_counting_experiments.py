"""One bin, or a few, on a known background."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

import bumpscope as bs

ONE = bs.Template([1])


def counted(*counts, **options):
    return bs.Spectrum(np.arange(len(counts) + 1), counts, **options)


def poisson_limit(seen, background, level=0.95):
    def cls(s):
        return stats.poisson.cdf(seen, background + s) / stats.poisson.cdf(seen, background)

    return optimize.brentq(lambda s: cls(s) - 1 + level, 0, 1000)


@pytest.mark.parametrize("normalisation", [1e-6, 1, 1e6])
@pytest.mark.parametrize(("seen", "z"), [(420, 0.99), (440, 1.97), (500, 4.81)])
def test_significance_whatever_the_normalisation(seen, z, normalisation):
    found = bs.extract(counted(seen), bs.Template([normalisation]), background=[400])
    assert found.local_z == pytest.approx(z, abs=0.005)
    assert found.events == pytest.approx(seen - 400, abs=1e-3)
    assert found.error == pytest.approx(np.sqrt(seen), rel=1e-3)


@pytest.mark.parametrize(
    ("background", "seen", "limit"), [(400, 400, 40.5), (0.01, 0, 3.00), (1e12, 1e12, 1.96e6)]
)
def test_known_limits(background, seen, limit):
    found = bs.limits(counted(seen), [ONE], background=[background])
    assert found.observed == pytest.approx([limit], rel=1.5e-3)
    assert found.expected[0, 2] == pytest.approx(limit, rel=1.5e-3)


def test_the_formulae_are_wrong_at_low_counts_and_not_used():
    formula = bs.limits(counted(0), ONE, background=[0.01], method="asymptotic")
    assert formula.observed[0] == pytest.approx(1.94, abs=0.01)
    two = {"spectrum": counted(2), "signal": ONE, "background": [0.05]}
    assert bs.extract(**two).local_z == pytest.approx(3.03, abs=0.005)
    assert bs.extract(**two, method="asymptotic").local_z == pytest.approx(3.29, abs=0.01)


@given(st.integers(0, 60), st.floats(0.001, 40), st.sampled_from([0.9, 0.95]))
def test_limits_are_the_poisson_sums(seen, background, level):
    found = bs.limits(counted(seen), ONE, background=[background], level=level)
    assert found.observed[0] == pytest.approx(poisson_limit(seen, background, level), rel=1e-3)
    quantiles = stats.poisson.ppf(stats.norm.cdf(range(-2, 3)), background)
    bands = [poisson_limit(count, background, level) for count in quantiles]
    assert found.expected[0] == pytest.approx(bands, rel=1e-3)


@pytest.mark.parametrize(("seen", "background"), [(1, 1e-9), (10, 0.05), (200, 3), (30, 12.5)])
def test_significance_is_the_poisson_tail(seen, background):
    found = bs.extract(counted(seen), ONE, background=[background])
    assert found.local_z == pytest.approx(
        stats.norm.isf(stats.poisson.sf(seen - 1, background)), rel=1e-4
    )


def test_a_bin_without_background_is_ignored_unless_it_has_events():
    signal = bs.Template([5, 0])
    both = bs.limits(counted(20, 0), [signal], background=[20, 0])
    assert both.observed == pytest.approx(bs.limits(counted(20), ONE, background=[20]).observed)
    assert bs.extract(counted(20, 0), signal, background=[20, 0]).events == pytest.approx(0)
    for function in (bs.extract, bs.limits):
        with pytest.raises(bs.InputError, match="bin 1"):
            function(counted(20, 1), signal, background=[20, 0])


def test_a_yield_is_negative_down_to_an_empty_bin():
    deficit = bs.extract(counted(300), ONE, background=[400])
    assert (deficit.events, deficit.local_z) == pytest.approx((-100, -5.234), abs=1e-3)
    empty = bs.extract(counted(0), ONE, background=[3])
    assert (empty.events, empty.high) == pytest.approx((-3, -2.5), abs=1e-3)
    assert empty.converged


def test_an_empty_bin_far_from_the_peak_does_not_bound_the_yield():
    found = bs.extract(counted(900, 0), bs.Template([1, 1e-3]), background=[1000, 1e-4])
    assert found.events == pytest.approx(-100, abs=1)


def test_exact_sums_match_toys_for_a_shape():
    background, shape = 1.5 * np.exp(-np.arange(12) / 3), np.diff(stats.norm.cdf(range(13), 7, 1.5))
    shape, seen = shape / shape.sum(), np.array([2, 1, 0, 1, 0, 1, 0, 1, 1, 0, 0, 0])
    found = bs.limits(counted(*seen), bs.Template(shape), background=background)
    assert found.exact[0]
    rng = np.random.default_rng(0)

    def cls(events, quantile=None):
        weights, means = np.log1p(events * shape / background), background + events * shape
        without, within = (rng.poisson(m, (100_000, 12)) @ weights for m in (background, means))
        cut = 1e-9 + (seen @ weights if quantile is None else np.quantile(without, quantile))
        return np.mean(within <= cut) / np.mean(without <= cut)

    assert cls(found.observed[0]) == pytest.approx(0.05, abs=0.003)
    assert cls(found.expected[0, 3], stats.norm.cdf(1)) == pytest.approx(0.05, abs=0.003)


def test_weighted_events_scale_the_limit():
    found = bs.limits(counted(30, variances=[300]), ONE, background=[25])
    assert found.observed[0] == pytest.approx(10 * poisson_limit(3, 2.5), rel=1e-3)


@given(st.floats(0.05, 12), st.floats(0.001, 0.04), st.sampled_from([1, 3]))
def test_fractional_entries_follow_the_continuous_poisson_tail(entries, mean, bins):
    """The incomplete gamma function continues the Poisson sum between whole numbers."""
    events = np.full(bins, 10 * entries / bins)
    given = counted(*events, variances=10 * events), bs.Template(np.ones(bins))
    background = 10 * mean / bins * np.ones(bins)
    z = stats.norm.isf(min(special.gammainc(entries, mean), 0.5))
    assert bs.extract(*given, background=background).local_z == pytest.approx(z, abs=0.15)

    def cls(s):
        return special.gammaincc(entries + 1, mean + s) / special.gammaincc(entries + 1, mean)

    limit = 10 * optimize.brentq(lambda s: cls(s) - 0.05, 0, 100)
    assert bs.limits(*given, background=background).observed[0] == pytest.approx(limit, rel=0.04)


def test_the_error_of_a_fixed_background_adds_in_quadrature():
    background = counted(1e4, variances=[300**2])
    found = bs.extract(counted(10_500), ONE, background=background)
    assert found.error == pytest.approx(np.hypot(300, np.sqrt(10_500)), rel=0.005)
    none = bs.limits(counted(0), ONE, background=counted(3, variances=[4])).observed[0]
    assert none == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("seen", [0, 1, 5])
def test_an_uncertain_efficiency_raises_a_low_count_limit_a_little(seen):
    """Cousins and Highland average the Poisson sum over the efficiency."""

    def cls(s):
        def averaged(a):
            return stats.poisson.cdf(seen, 0.5 + s * 1.1**a) * stats.norm.pdf(a)

        return integrate.quad(averaged, -6, 6)[0] / stats.poisson.cdf(seen, 0.5)

    theirs = optimize.brentq(lambda s: cls(s) - 0.05, 1, 20)
    systematics = bs.Systematics(efficiency=0.1)
    ours = bs.limits(counted(seen), ONE, background=[0.5], systematics=systematics).observed[0]
    assert theirs < ours < 1.035 * theirs
