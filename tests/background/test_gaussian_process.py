from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from shapes import SHAPES, Shape, bins, dijet, random_shape, sample

import bumpscope as bs
from bumpscope import kernels

GP = bs.GaussianProcess()


def dijet_from(first_bin, edges):
    truth = Shape(dijet, edges, 0.05).spectrum(1)
    return truth.with_values(truth.values() * first_bin / truth.values()[0])


def peak(truth, mass, width, strength):
    below = np.interp(
        [mass * (1 - width), mass * (1 + width)], truth.edges[1:], truth.values().cumsum()
    )
    events = strength * np.sqrt(np.diff(below)) / 0.6827
    return events * np.diff(stats.norm.cdf(truth.edges, mass, width * mass))


def pulls(fit, truth):
    return (fit.expected - truth.values()) / np.sqrt(truth.values())


def test_it_agrees_with_a_dense_laplace_approximation():
    edges = np.geomspace(100, 400, 16)
    data = sample(Shape(lambda m: m**-3, edges, 0.05).spectrum(3000), 1)
    fit = bs.GaussianProcess(kernels.Constant(30) + kernels.RBF(0.8, 2), undersmoothing=1).fit(data)

    masses = (edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(20) + 0.5) / 20).ravel()
    t = np.log(masses)
    sizes, axes = np.linalg.eigh(900 + 4 * np.exp(-0.5 * ((t[:, None] - t) / 0.8) ** 2))
    root = axes[:, -12:] * np.sqrt(sizes[-12:].clip(0))

    def expected(u):
        return np.exp(root @ u + 2).reshape(15, 20).mean(1) * np.diff(edges)

    def residuals(u):
        mu, n = expected(u), data.values()
        return np.append(np.sign(mu - n) * np.sqrt(2 * (mu - n + n * np.log(n / mu))), u)

    best = optimize.least_squares(residuals, np.zeros(12)).x
    jacobian = optimize.approx_fprime(best, expected, 1e-7)
    curvature = jacobian.T / expected(best) @ jacobian + np.eye(12)
    assert fit.expected == pytest.approx(expected(best), rel=1e-3)
    assert fit.covariance == pytest.approx(
        jacobian @ np.linalg.solve(curvature, jacobian.T), rel=0.03, abs=0.05
    )


@pytest.mark.parametrize("first_bin", [1e9, 1e12])
def test_huge_counts_give_a_chi2_of_one_per_bin(first_bin):
    truth = dijet_from(first_bin, bins(1000, 4000, 100))
    fit = GP.fit(sample(truth, 0))
    assert 0.65 < fit.chi2 / fit.ndf < 1.4
    assert np.abs(pulls(fit, truth)).max() < 2.5
    assert not fit.flags


def test_an_empty_tail_predicts_its_few_events():
    truth = dijet_from(1e4, bins(1000, 8000, 100))
    tail = truth.values()[::-1].cumsum()[::-1] < 3
    predicted = [GP.fit(sample(truth, seed)).expected[tail].sum() for seed in range(8)]
    assert 1.5 < np.mean(predicted) < 4.5


def test_bins_of_one_event_and_weighted_bins_below_one():
    edges = bins(100, 200, 40)
    assert GP.fit(bs.Spectrum(edges, np.ones(40))).expected == pytest.approx(1, abs=0.02)
    entries = sample(Shape(lambda m: np.exp(-m / 40), edges, 0.02).spectrum(5000), 2)
    weighted = bs.Spectrum(edges, entries.values() / 1000, entries.values() / 1e6)
    assert GP.fit(weighted).expected * 1000 == pytest.approx(GP.fit(entries).expected, rel=1e-3)


def test_a_step_in_the_bin_width_is_no_bump():
    truth = dijet_from(1e9, np.append(np.arange(1000, 2000, 20), np.arange(2000, 4001, 50)))
    assert np.abs(pulls(GP.fit(truth), truth)).max() < 0.2


@pytest.mark.parametrize("strength", [12, 40, 3000])
@pytest.mark.parametrize("masses", [[800], [600, 1100]])
def test_peaks_of_any_size_are_not_swallowed(strength, masses):
    truth = SHAPES["reference"].spectrum(268_000)
    signal = sum(peak(truth, mass, 0.05, strength) for mass in masses)
    fit = GP.fit(sample(truth, 3, signal))
    under = signal > 0.1 * signal.max()
    assert abs((fit.expected - truth.values())[under].sum()) < 0.15 * signal[under].sum()
    assert np.abs(pulls(fit, truth)).max() < 2.5
    assert len(fit.flags) == len(masses)
    assert fit.p_value < 1e-6


@settings(max_examples=12)
@given(st.integers(1000, 10**6), st.floats(2.5, 9))
def test_any_smooth_shape_is_followed(seed, log_events):
    truth = random_shape(seed).spectrum(10**log_events)
    model = GP.prepare(sample(truth, seed))
    # About one spectrum in 150 has a peak that a rival explains as well. It is listed, not claimed.
    assert all(max(peak.claims) < 3.5 for peak in model.peaks)
    (fit,) = model.fits
    assert len(fit.flags) == len(model.peaks)
    fit = replace(fit, expected=fit.expected + sum(peak.effect for peak in fit.peaks))
    assert fit.converged
    assert np.sum(pulls(fit, truth) ** 2) < 45
    assert fit.expected.sum() == pytest.approx(fit.spectrum.values().sum(), rel=2e-3)


def test_the_errors_and_the_goodness_of_fit_are_calibrated():
    truth = SHAPES["power law, logistic turn-on"].spectrum(3e5)
    fits = [GP.fit(sample(truth, seed)) for seed in range(40)]
    assert stats.kstest([fit.p_value for fit in fits], "uniform").pvalue > 0.01
    assert 0.8 < np.std([(fit.expected - truth.values()) / fit.errors for fit in fits]) < 1.15


@pytest.mark.parametrize("low", [0, -50])
def test_edges_at_or_below_zero(low):
    truth = Shape(lambda m: np.exp(-m / 30) + 0.02, bins(low, 150, 75), 0.05).spectrum(1e6)
    assert np.sum(pulls(GP.fit(sample(truth, 4)), truth) ** 2) < 30


@pytest.mark.parametrize("empty", [slice(0, 12), slice(90, 100), slice(40, 46)])
def test_bins_that_a_cut_has_emptied_are_left_out(empty):
    truth = SHAPES["dijet"].spectrum(1e8)
    values = sample(truth, 5).values().copy()
    values[empty] = 0
    fit = GP.fit(truth.with_values(values))
    kept = fit.expected > 1
    assert kept.sum() >= np.count_nonzero(values) - 2
    assert not kept[empty].any()
    assert np.abs(pulls(fit, truth)[kept]).max() < 2.5
    assert "cut off" in fit.flags[0]


def test_a_peak_in_an_empty_tail_is_not_taken_for_a_cut():
    truth = SHAPES["dijet, empty tail"].spectrum(1e4)
    signal = 300 * np.diff(stats.norm.cdf(truth.edges, 6500, 150))
    fit = GP.fit(sample(truth, 6, signal))
    assert fit.expected[signal > 1].sum() < 2
    assert [flag[:11] for flag in fit.flags] == ["a peak at 6"]


def test_masked_and_blinded_bins_do_not_affect_the_fit():
    data = sample(SHAPES["exponential"].spectrum(5e4), 7)
    changed = data.with_values(np.where(data.overlapping(124, 130), 7, data.values()))
    masked = bs.GaussianProcess(mask=(124, 130))
    blind = GP.fit(data.blind(124, 130))
    assert masked.fit(changed).expected == pytest.approx(masked.fit(data).expected, rel=1e-4)
    assert blind.expected == pytest.approx(masked.fit(data).expected, rel=1e-4)


def test_many_bins_give_the_fit_of_few():
    truth = Shape(SHAPES["reference"].density, bins(200, 1700, 3000), 0.05).spectrum(1e7)
    data = sample(truth, 8)
    fine = data.with_values(GP.fit(data).expected).rebin(30)
    assert np.abs(pulls(GP.fit(data.rebin(30)), fine)).max() < 1


def test_kernels_compose_and_tuning_picks_among_them():
    a, b = np.array([0.1, 0.5]), np.array([0.3, 0.2])
    short, long = kernels.RBF(0.15), kernels.RBF(5)
    ((product,),) = (3 * (short + long) * kernels.Matern(1)).terms()
    assert product(a, b) == pytest.approx(3 * (short(a, b) + long(a, b)) * kernels.Matern(1)(a, b))

    wavy = Shape(lambda m: np.exp(np.sin(9 * np.log(m))), bins(100, 500, 60), 0.01).spectrum(1e6)
    own = kernels.Custom(lambda a, b: np.cos(9 * (a - b)))
    assert (
        "RBF.length"
        not in bs.GaussianProcess(kernels.Constant(9) + (long | short | own)).fit(wavy).parameters
    )
    fit = bs.GaussianProcess(kernels.Constant(9) + (long | short)).fit(wavy)
    assert fit.parameters["RBF.length"] == 0.15


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GP.fit(bs.Spectrum([1, 2, 3], [5, 4])), "too few bins"),
        (lambda: GP.fit(bs.Spectrum(bins(1, 2, 20), np.zeros(20))), "no events"),
        (lambda: GP.fit(np.ones(20)), "expected a Spectrum"),
        (lambda: bs.GaussianProcess(mask=(5, 2)), "mask must be"),
        (lambda: bs.GaussianProcess(kernel=np.cos), "kernels.Custom"),
        (lambda: bs.GaussianProcess(undersmoothing=0), "above 0"),
        (lambda: kernels.RBF(-1), "RBF.length must be a positive"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(bs.InputError, match=message):
        make()


@pytest.mark.parametrize("seed", range(8))
def test_a_peak_far_taller_than_a_random_background_is_left_out(seed):
    shape = random_shape(500 + seed)
    truth = shape.spectrum(10 ** (3 + seed / 2))
    mass = truth.edges[0] * (truth.edges[-1] / truth.edges[0]) ** (0.45 + 0.05 * seed)
    signal = peak(truth, mass, shape.width, 400)
    fit = GP.fit(sample(truth, seed, signal))
    assert abs((fit.expected - truth.values()).sum()) < 0.05 * signal.sum()


def test_every_alternative_of_an_own_kernel_is_tried():
    wavy = Shape(lambda m: np.exp(np.sin(9 * np.log(m))), bins(100, 500, 60), 0.01).spectrum(1e6)
    poor = kernels.RBF(1) | kernels.Constant(0.1) | kernels.Absent()
    fit = bs.GaussianProcess(kernels.Constant(9) + (poor | kernels.Matern(0.4))).fit(wavy)
    assert fit.parameters["Matern.length"] == 0.4
