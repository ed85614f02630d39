"""Limits on many signals: condensed likelihoods, mass scales, families and signed shapes."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from shapes import SHAPES, Shape, bins, dijet, sample

import bumpscope as bs
from bumpscope.inference import null_model
from bumpscope.inference.exact_sums import Ratio

FINE = Shape(dijet, bins(1000, 6000, 1000), 0.01)
SHAPES_OF_SIGNAL = [
    bs.Gaussian,
    lambda mass, width: bs.CrystalBall(mass, width, 1, 2.5, 1.5, 4),
    lambda mass, width: bs.Voigt(mass, width, 2 * width),
    lambda mass, width: bs.Interference(mass, width, width),
    lambda mass, width: bs.Template(bs.Gaussian(mass, width).in_bins(FINE.edges)),
]


def six(limits):
    return np.column_stack([limits.observed, limits.expected])


@pytest.mark.parametrize("case", ["plain", "peak", "blinded", "weighted", "polynomial", "channels"])
def test_condensed_bins_give_the_limits_of_all_bins(case, monkeypatch):
    rng, truth = np.random.default_rng(0), FINE.spectrum(2e5)
    peak = 5000 * (case == "peak") * bs.Gaussian(1500, 0.01).in_bins(truth.edges)
    data, background = sample(truth, rng, peak), bs.GaussianProcess()
    if case == "blinded":
        data = data.blind(1400, 1600)
    elif case == "weighted":
        data = bs.Spectrum(data.edges, 3 * data.values(), 9 * data.values())
    elif case == "polynomial":
        data = sample(Shape(np.sqrt, FINE.edges, 0.01).spectrum(2e4), rng)
        background = bs.Bernstein(3)
    elif case == "channels":
        data = [data, sample(FINE.spectrum(5e4), rng)]
    masses, widths = [1020, 1490, 1530, 2500, 3300, 4500], [0.002, 0.01, 0.03]
    signals = [rng.choice(SHAPES_OF_SIGNAL)(mass, rng.choice(widths)) for mass in 2 * masses]
    condensed = bs.limits(data, signals, background=background)
    monkeypatch.setattr(null_model, "_SMALL", np.inf)
    whole = bs.limits(data, signals, background=background)
    changes = np.abs(six(condensed) / six(whole) - 1)
    assert np.isnan(changes).tolist() == np.isnan(six(whole)).tolist()
    assert np.nanmax(changes[~whole.exact]) < 0.005
    # Exact sums jump where counts tie, so that a slight change can move a few of them further.
    assert np.nanquantile(changes, 0.95) < 0.005
    assert np.nanmax(changes) < 0.03
    assert condensed.local_z == pytest.approx(whole.local_z, abs=0.03, nan_ok=True)


@pytest.mark.parametrize("shape", SHAPES_OF_SIGNAL[:2])
def test_a_loose_mass_scale_gives_the_limit_of_a_fine_scan(shape):
    truth, size = FINE.spectrum(1e7), 0.01
    data, signal = sample(truth, 2), shape(2000, 0.003)
    alphas = np.linspace(-4, 4, 801)[:, None]
    near = slice(150, 250)
    shapes = signal.in_bins(truth.edges, (1 + size) ** alphas)[:, near]
    seen, background = data.values()[near], truth.values()[near]

    def nll(events, values, centre=0):
        means = background + events * shapes
        return np.min(2 * (means - values * np.log(means)).sum(1) + (alphas[:, 0] - centre) ** 2)

    least = min(nll(events, seen) for events in np.arange(300.0))

    def cls(events):
        q, ideal = nll(events, seen) - least, nll(events, background) - nll(0, background)
        z = q**0.5 if q < ideal else (q + ideal) / (2 * ideal**0.5)
        return stats.norm.sf(z) / stats.norm.cdf(ideal**0.5 - z) - 0.05

    systematics = bs.Systematics(mass_scale=size)
    found = bs.limits(data, signal, background=truth, systematics=systematics).observed[0]
    assert found == pytest.approx(optimize.brentq(cls, 0.7 * found, 3 * found), rel=0.005)


@settings(max_examples=30)
@given(st.floats(0.01, 30), st.floats(0.1, 60), st.integers(0, 40))
def test_exact_sums_hold_in_the_bulk_and_in_the_tail(background, signal, seen):
    means = np.reshape([background, background + signal], (2, 1, 1))
    ratio = Ratio.of(means, np.zeros((2, 1, 0)), np.array([[float(seen)]]))
    null, alternative = stats.poisson.logcdf(seen, means.ravel())
    assert ratio.log_cls()[0] == pytest.approx(alternative - null, abs=3e-3)


def test_an_envelope_with_few_events_is_no_stronger_than_its_models():
    data = sample(SHAPES["dijet, empty tail"].spectrum(5e4), 0)
    signals, models = [bs.Gaussian(m, 0.02) for m in (3500, 4000)], [bs.Dijet(3), bs.Dijet(4)]
    together = bs.limits(data, signals, background=bs.Envelope(models, penalty=0))
    alone = np.min([six(bs.limits(data, signals, background=each)) for each in models], axis=0)
    assert together.exact.all()
    assert (six(together) > 0.97 * alone).all()


def test_a_width_or_a_function_takes_the_masses_of_a_search(data):
    def shape(mass):
        return bs.CrystalBall(mass, 0.02 + 10 / mass)

    for given_here, given_there in ((0.05, {"width": 0.05}), (shape, {"signal": shape})):
        options = {"mass_range": (400, 1200), "veto": (700, 800)}
        found = bs.limits(data, given_here, **options)
        assert found.masses == pytest.approx(
            bs.search(data, toys=10, **given_there, **options).masses
        )
        assert np.isfinite(found.observed).all()
    assert found.observed[3] == pytest.approx(
        bs.limits(data, shape(found.masses[3]), veto=(700, 800)).observed[0], rel=1e-3
    )
    with pytest.raises(bs.InputError, match="their own masses"):
        bs.limits(data, [shape(500)], mass_range=(400, 600))


def test_numbers_are_masses_if_a_width_is_given(data, truth):
    limits = partial(bs.limits, data, background=truth)
    signals = [bs.Gaussian(mass, 0.04) for mass in (600, 800)]
    assert limits([600, 800], width=0.04).observed == pytest.approx(limits(signals).observed)
    assert limits(np.array([600, 800]), width=[0.02, 0.04]).masses.tolist() == [600, 800] * 2
    assert limits(width=0.2) == limits(0.2)
    with pytest.raises(bs.InputError, match=r"cannot be widths.*width=0.04"):
        limits([600, 800])
    with pytest.raises(bs.InputError, match="goes with masses"):
        limits(signals, width=0.04)
    in_tev = bs.Spectrum(data.edges / 1000, data.values())
    assert "read as widths" in bs.limits(in_tev, [0.3, 0.4], background=truth.values()).notes[0]


@pytest.mark.parametrize(
    "families", [[0.03, 0.06], [lambda m, k=k: bs.Gaussian(m, k / m) for k in (20, 40)]]
)
def test_each_family_is_one_curve(data, families):
    found = bs.limits(data, families)
    narrow, wide = found.curves()
    assert len(narrow) > 1.5 * len(wide)
    assert all((np.diff(found.masses[rows]) > 0).all() for rows in (narrow, wide))


def test_shares_may_depend_on_the_mass_and_equal_ones_are_noted(data, truth):
    spectra, options = [data, sample(truth, 2)], {"background": [truth] * 2}
    signals = [bs.Gaussian(mass, 0.05) for mass in (500, 1500)]
    found = bs.limits(spectra, signals, shares=lambda m: [m, 500], **options)
    for signal, limit in zip(signals, found.observed, strict=True):
        alone = bs.limits(spectra, signal, shares=[signal.mass, 500], **options)
        assert limit == pytest.approx(alone.observed[0], rel=1e-3)
    assert "equal part" not in str(found)
    assert "equal part" not in str(bs.limits(spectra, signals, luminosity=[1, 1], **options))
    assert "equal part" in str(bs.limits(spectra, signals, **options))
    assert "equal part" in str(bs.extract(spectra, signals[0], **options))


def test_coarse_bins_are_noted(data):
    assert "too coarse" in str(bs.extract(data, bs.Gaussian(800, 0.005)))
    assert "too coarse" not in str(bs.limits(data, [0.01, 0.05], mass_range=(900, 1000)))


@pytest.mark.parametrize("phase", [np.pi / 2, -np.pi / 2, np.pi])
def test_a_signed_signal_on_a_known_background(truth, phase):
    signal = bs.Interference(600, 0.02, 0.03, phase)
    shape, background = signal.in_bins(truth.edges), truth.values()
    error = (shape**2 / background).sum() ** -0.5
    for events in (-2 * error, 3 * error):
        found = bs.extract(truth.with_values(background + events * shape), signal, background=truth)
        assert (found.events, found.error) == pytest.approx((events, error), rel=0.03)
        assert found.local_z == pytest.approx(events / error, rel=0.02)
    limits = bs.limits(truth, signal, background=truth)
    assert limits.expected[0, 2] == pytest.approx(1.96 * error, rel=0.02)
    with pytest.raises(bs.InputError, match="blinded"):
        bs.extract(truth.blind(500, 700), signal)


def test_exact_sums_match_toys_for_a_peak_and_a_dip():
    background, shape = np.full(4, 3.0), np.array([0.15, 0.35, -0.3, -0.2])
    seen, rng = np.array([2, 2, 4, 3]), np.random.default_rng(0)
    signal = bs.Template(shape, signed=True)
    found = bs.limits(bs.Spectrum(np.arange(5), seen), signal, background=background)
    means = background + found.observed[0] * shape
    weights = np.log(means / background)
    without, within = (rng.poisson(m, (200_000, 4)) @ weights for m in (background, means))
    cut = seen @ weights + 1e-9
    assert found.exact[0]
    assert np.mean(within <= cut) / np.mean(without <= cut) == pytest.approx(0.05, abs=0.004)


@pytest.mark.parametrize("phase", [np.pi / 2, np.pi])
def test_a_clear_peak_and_dip_is_measured_as_search_finds_it(phase):
    def shape(mass):
        return bs.Interference(mass, 0.02, 0.03, phase)

    truth = SHAPES["dijet"].spectrum(1e6)
    error = bs.extract(truth, shape(2000)).error
    data = sample(truth, 0, 12 * error * shape(2000).in_bins(truth.edges))
    found = bs.search(data, signal=shape, toys=10)
    measured = bs.extract(data, shape(found.mass))
    assert measured.local_z == pytest.approx(found.local_z, rel=0.02)
    assert (measured.events, measured.error) == pytest.approx((12 * error, error), rel=0.25)
    limits = bs.limits(data, [shape(mass) for mass in (1500, found.mass, 2600)])
    assert limits.observed[1] == pytest.approx(measured.events + 1.645 * measured.error, rel=0.01)
    assert (np.abs(limits.local_z[::2]) < 3).all()
