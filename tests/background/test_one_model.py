"""Features that look like peaks, peaks that look like features, and what all analyses share."""

import pickle

import backgrounds
import discoveries
import numpy as np
import pytest
import yields
from backgrounds import FEATURED, PLAIN
from scipy import stats
from shapes import SHAPES, Shape, bins, random_shape, sample
from unseen_backgrounds import UNSEEN

import bumpscope as bs
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.components import FEATURE_TABLES, Kind, changed, components
from bumpscope.background.gp.laplace import peak_slopes
from bumpscope.background.quadrature import Quadrature
from bumpscope.studies.placement import Placement

EXPONENTIAL = Shape(lambda m: np.exp(-m / 40), bins(100, 200, 100), 0.012).spectrum(2e6)


def times(truth, factors):
    return truth.with_values(truth.values() * factors)


def events_of(signal, events, truth=EXPONENTIAL):
    return events * signal.in_bins(truth.edges)


@pytest.mark.parametrize("family", [*PLAIN, *FEATURED, *UNSEEN], ids=lambda each: each.__name__)
def test_a_feature_is_no_discovery(family):
    """The short form of benchmarks/discoveries.py."""
    p = [discoveries.false_alarm(family, seed) for seed in range(3)]
    assert np.min(p) > 1e-4


def test_strong_signals_are_found_on_any_family():
    found = [discoveries.is_found(30, family, 0) for family in (*PLAIN, *FEATURED, *UNSEEN)]
    assert sum(found) >= 14


@pytest.mark.parametrize(
    ("kind", "factors"),
    [
        ("step", np.where(np.arange(100) < 45, 1, 0.5)),
        ("step", np.where(np.arange(100) < 45, 1, 1.04)),
        ("kink", np.exp(-0.03 * np.clip(np.arange(100) - 44.5, 0, None))),
    ],
)
def test_a_feature_is_named_at_its_place(kind, factors):
    found = bs.search(sample(times(EXPONENTIAL, factors), 0), 0.012, toys=200, rng=0)
    (feature,) = found.background.components
    assert (feature.kind, feature.mass) == (kind, pytest.approx(145, abs=1.5))
    assert found.global_p > 0.02
    assert found.goodness.p_value > 0.01


@pytest.mark.parametrize(
    "signal",
    [bs.CrystalBall(150, 0.012, 1.5, 3), bs.Voigt(150, 0.008, 0.02)],
    ids=["radiative", "Breit-Wigner"],
)
def test_a_tail_is_no_second_peak(signal):
    found = bs.search(sample(EXPONENTIAL, 1, events_of(signal, 1e6)), 0.012, toys=20, rng=0)
    (peak,) = found.background.peaks
    assert peak.effect.sum() == pytest.approx(1e6, rel=0.1)
    assert found.mass == pytest.approx(150, abs=0.3)
    assert all(each.local_z < 4 for each in found.others)
    assert found.goodness.p_value > 0.001


def test_a_step_is_tried_although_a_stiffer_kernel_promises_more():
    spectrum, case, _ = discoveries.generated(backgrounds.stitch, 104569)
    found = bs.search(spectrum, case.width, toys=100, rng=0)
    steps = [each.mass for each in found.background.components if each.kind == "step"]
    assert steps == [pytest.approx(case.feature, rel=0.02)]
    assert found.global_p > 0.1


@pytest.mark.parametrize("seed", range(6))
def test_close_peaks_are_resolved(seed):
    masses, events = (145, 149.5, 154), (60_000, 25_000, 15_000)
    signals = sum(events_of(bs.Gaussian(m, 0.01), n) for m, n in zip(masses, events, strict=True))
    fit = bs.GaussianProcess().fit(data := sample(EXPONENTIAL, seed, signals))
    assert sum(peak.effect.sum() for peak in fit.peaks) == pytest.approx(sum(events), rel=0.03)
    measured = bs.measure(data, [bs.Gaussian(mass + 0.5, 0.013) for mass in masses])
    assert not measured.goodness.failed
    for peak, mass, count in zip(measured.peaks, masses, events, strict=True):
        assert peak.mass == pytest.approx(mass, abs=min(3 * peak.mass_error, 0.3))
        assert peak.events == pytest.approx(count, abs=min(3 * peak.error, 0.25 * count))


@pytest.mark.parametrize("stretch", [slice(0, 100), slice(0, 35)])
@pytest.mark.parametrize("spread", [0.02, 0.1])
def test_bins_that_scatter_too_much_make_no_discovery(stretch, spread):
    factors = np.ones(100)
    factors[stretch] += spread * np.random.default_rng(3).standard_normal(100)[stretch]
    found = bs.search(sample(times(EXPONENTIAL, factors), 3), toys=200, rng=0)
    assert found.global_p > 0.02
    assert "scatter more than their errors allow" in repr(found)


@pytest.mark.parametrize(
    ("counts", "mass"),
    [
        pytest.param([0] * 19 + [150, 700, 150] + [0] * 18, 305, marks=pytest.mark.long),
        ([0] * 20 + [1000] + [0] * 19, 305),
    ],
)
def test_a_peak_needs_no_background(counts, mass):
    spectrum = bs.Spectrum(bins(100, 500, 40), counts)
    found = bs.search(spectrum, toys=20, rng=0)
    assert (found.mass, found.events) == pytest.approx((mass, 1000), rel=0.04)
    assert found.global_z > 3
    assert bs.limits(spectrum, bs.Gaussian(found.mass, found.width)).observed[0] > 1000


def test_a_gap_of_few_events_and_an_overflow_are_named_and_left_out():
    values = sample(SHAPES["flat"].spectrum(450), 4).values().copy()
    values[20:30], values[-1] = 0, 120
    found = bs.search(SHAPES["flat"].spectrum(1).with_values(values), toys=200, rng=0)
    gap, overflow = found.background.flags
    assert "from 138 to 162 GeV are cut off" in gap
    assert "overflow" in overflow
    assert found.global_p > 0.02


@pytest.mark.parametrize("events", [250, 1000, 20_000])
@pytest.mark.parametrize("width", [0.04, None])
def test_extract_gives_the_significance_that_search_found(events, width):
    spectrum = bs.demo_spectrum(events)
    found = bs.search(spectrum, width, toys=1, rng=0)
    for excess in (found, *found.others[:2]):
        again = bs.extract(spectrum, bs.Gaussian(excess.mass, excess.width))
        assert again.local_z == pytest.approx(excess.local_z, abs=0.02)
        assert again.events == pytest.approx(excess.events, abs=2 * again.error)


def test_limits_are_continuous_in_the_width():
    widths = np.linspace(0.02, 0.1, 41)
    expected = bs.limits(bs.demo_spectrum(), [bs.Gaussian(400, w) for w in widths]).expected[:, 2]
    steps = np.diff(np.log(expected))
    assert np.abs(steps).max() < 0.25
    assert np.abs(np.diff(steps)).max() < 0.1


def test_limits_are_continuous_across_a_peak():
    signals = [bs.Gaussian(mass, 0.04) for mass in np.arange(810, 990, 1.0)]
    found = bs.limits(bs.demo_spectrum(), signals)
    assert np.abs(np.diff(np.log([found.observed, *found.expected.T]))).max() < 0.1


def test_an_error_at_the_low_edge_of_few_events_is_stable():
    truth = SHAPES["dijet, erf turn-on"].spectrum(400)
    errors = [bs.extract(sample(truth, seed), bs.Gaussian(540, 0.05)).error for seed in range(40)]
    assert np.median(errors) / 4 < min(errors) < max(errors) < 1.5 * np.median(errors)


def test_a_rival_lowers_the_global_significance_and_is_named():
    """A peak on the shoulder of a turn-on, which another turn-on nearly explains."""
    truth = SHAPES["reference"].spectrum(268_000)
    data = Placement.of(bs.Gaussian(300, 0.05), truth).added_to(truth, 16)
    found = bs.search(data, 0.05, toys=1, rng=0)
    stated = bs.search(data, 0.05, background=bs.GaussianProcess(features="turn-on"), toys=1, rng=0)
    assert found.statistic < found.local_z - 0.5
    assert found.rival
    assert found.rival in found.summary().verdict.lower()
    assert stated.global_z > found.global_z


def test_a_tuned_model_is_small_enough_to_send():
    tuned = bs.GaussianProcess().prepare(bs.demo_spectrum())
    sent = pickle.dumps(tuned)
    toys = tuned.source().draw(np.random.default_rng(0), 50)
    assert len(sent) < 1e6
    assert pickle.loads(sent).refit(toys) == pytest.approx(tuned.refit(toys))


@pytest.mark.parametrize(("mass", "strength"), [(300, 20), (300, 300), (1400, 12), (1400, 300)])
def test_a_real_peak_near_an_edge_stays(mass, strength):
    truth = SHAPES["reference"].spectrum(268_000)
    data = sample(Placement.of(bs.Gaussian(mass, 0.05), truth).added_to(truth, strength), 0)
    (peak,) = bs.GaussianProcess().fit(data).peaks
    assert peak.mass == pytest.approx(mass, rel=0.03)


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


def events_and_slopes(peak):
    edges, ones = np.linspace(700, 1300, 601), np.ones(600)
    counts = Bins(
        Quadrature(edges, 700, 1300, 0), ones, ones, ones > 0, ones, 0 * ones, FEATURE_TABLES
    ).counts
    return peak_slopes(counts, peak)


PEAK = components(Kind.PEAK, np.log(1000 / 700), scale=0.002)


def test_a_peak_is_a_gaussian_or_falls_as_a_breit_wigner():
    gaussian = np.diff(stats.norm.cdf(np.linspace(700, 1300, 601), 1000, 2))
    assert events_and_slopes(PEAK)[0] == pytest.approx(gaussian, abs=1e-12)
    kappas = np.r_[0, np.log(8), np.log(18), PEAK["tails"][0, 3:]]  # Both are then 1.
    tailed = events_and_slopes(changed(PEAK, kind=Kind.TAILED, tails=kappas))[0]
    assert tailed.sum() == pytest.approx(1, abs=0.01)
    assert np.log2(tailed[-1] / tailed[-151]) == pytest.approx(-2, abs=0.15)


@pytest.mark.parametrize("number", [0, 1, 2, 9, 13])
def test_the_slopes_of_a_peak_by_its_tails_are_its_differences(number):
    size = PEAK["tails"].size
    tails, step = np.random.default_rng(number).normal(size=size), 1e-5 * np.eye(size)[number]
    low, high = (
        events_and_slopes(changed(PEAK, kind=Kind.TAILED, tails=each))
        for each in (tails - step, tails + step)
    )
    assert (high[0] - low[0]) / 2e-5 == pytest.approx(low[3 + number], abs=1e-6)


@pytest.mark.parametrize(
    ("family", "seed"), [("pair_cuts", 1005), ("pair_cuts", 1029), ("two_triggers", 1193)]
)
def test_a_hump_that_a_broad_peak_with_tails_could_describe_is_no_discovery(family, seed):
    assert min(discoveries.false_alarm(getattr(backgrounds, family), seed)) > 1e-4


@pytest.mark.parametrize("count", [2000, 10_000, 30_000])
def test_poisson_counts_in_fine_bins_keep_their_errors(count):
    truth = Shape(lambda m: np.exp(-m / 40), bins(100, 200, count), 0.012).spectrum(1e6)
    for seed in range(3):
        fit = bs.GaussianProcess().fit(sample(truth, seed))
        assert not any("widened" in flag for flag in fit.flags)
        assert 1e-3 < fit.p_value < 1 - 1e-3


def test_a_simulated_background_may_have_an_empty_bin():
    edges, rng = np.linspace(100, 200, 51), np.random.default_rng(0)
    mean = 2000 * np.exp(-(edges[1:] - 100) / 14)
    entries, counts = rng.poisson(4 * mean).astype(float), rng.poisson(mean)
    counts[-1] = 2
    data, signal, limits = bs.Spectrum(edges, counts), bs.Gaussian(130, 0.02), []
    for last in (0, 1):
        entries[-1] = last
        simulated = bs.Spectrum(edges, entries / 4, entries / 16)
        limits.append(bs.limits(data, signal, background=simulated).observed[0])
        assert bs.bump_hunt(data, simulated, toys=200, rng=0).global_p > 0.01
    assert limits[0] == pytest.approx(limits[1], rel=1e-3)
    with pytest.raises(bs.InputError, match="the background is 0 in bin 49"):
        bs.limits(data, signal, background=np.append(mean[:-1], 0))


def test_a_turn_on_does_not_bend_to_hide_a_peak_on_its_top():
    """A fit that starts from the truth prefers the peak in about nine of ten such spectra."""
    truth, shape = SHAPES["reference"].spectrum(268_000), bs.Gaussian(300, 0.05)
    signal = 2750 * shape.in_bins(truth.edges)
    models = (bs.GaussianProcess().prepare(sample(truth, seed, signal)) for seed in range(100, 120))
    assert sum(any(abs(p.mass - 300) < 20 for p in each.found) for each in models) >= 14
