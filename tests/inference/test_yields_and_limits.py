"""Fitted backgrounds: yields, limits, systematics, channels and envelopes."""

import numpy as np
import pytest
from shapes import SHAPES, sample
from yields import measure

import bumpscope as bs
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.toy_fits import fit_data, fit_toys

SIGNAL = bs.Gaussian(800, 0.05)


def with_signal(truth, events, signal=SIGNAL):
    return truth.with_values(truth.values() + events * signal.in_bins(truth.edges))


@pytest.mark.parametrize(
    ("name", "events", "mass", "strength"),
    [
        ("reference", 268_000, 230, 0),
        ("reference", 268_000, 800, 3),
        ("reference", 2e7, 300, 10),
        ("threshold", 2e7, 1490, 3),
    ],
)
def test_pulls_are_normal_and_limits_cover(name, events, mass, strength):
    shape = SHAPES[name]
    point = measure(shape.spectrum(events), bs.Gaussian(mass, shape.width), strength, toys=600)
    assert abs(point.bias) < 0.25
    assert 0.87 < point.width < 1.13
    assert point.coverage > 0.925


def test_limits_cover_in_an_empty_tail():
    truth = SHAPES["dijet, empty tail"].spectrum(5e4)
    assert 0.93 < measure(truth, bs.Gaussian(5000, 0.05), 7, toys=300).coverage < 0.995


def test_the_bands_are_the_quantiles_of_the_limit(truth):
    values = np.random.default_rng(0).poisson(truth.values(), (800, len(truth))).astype(float)
    tuned = bs.GaussianProcess().prepare(truth)
    given = Analysis.of(truth, [SIGNAL], None, None, None), tuned, values
    bands = bs.limits(truth, SIGNAL).expected[0, 1:4]
    for band, share in zip(bands, [0.841, 0.5, 0.159], strict=True):
        lower, higher = (fit_toys(*given, factor * band).covered.mean() for factor in (0.93, 1.07))
        assert lower > share > higher


def test_toys_are_fitted_as_the_data_are(data):
    given = Analysis.of(data, [SIGNAL], None, None, None), bs.GaussianProcess().prepare(data)
    found, limit = bs.extract(data, SIGNAL), bs.limits(data, SIGNAL).observed[0]
    for true, covered in (0.999 * limit, 1), (1.001 * limit, 0):
        for toy in fit_toys(*given, data.values()[None], true), fit_data(*given, true):
            wanted = found.events, found.error, found.low, found.high, covered
            assert np.ravel(toy) == pytest.approx(wanted)


def test_a_signal_of_strength_40_keeps_its_yield_and_leaves_no_dips(truth):
    spectrum = with_signal(truth, 2400)
    found = bs.extract(spectrum, SIGNAL)
    assert found.events == pytest.approx(2400, abs=0.2 * found.error)
    beside = [bs.Gaussian(mass, 0.05) for mass in (600, 680, 720, 890, 930, 1050)]
    limits = bs.limits(spectrum, beside)
    assert limits.observed == pytest.approx(limits.expected[:, 2], rel=0.1)
    assert "stays in the fit" in repr(limits)


def test_a_large_peak_in_a_short_range_leaves_no_excess_at_the_edges():
    flat = bs.Spectrum(np.linspace(3.5, 3.9, 41), np.full(40, 150))
    spectrum = with_signal(flat, 1200, bs.Gaussian(3.686, 0.008))
    limits = bs.limits(spectrum, [bs.Gaussian(mass, 0.008) for mass in np.linspace(3.51, 3.89, 20)])
    away = np.abs(limits.masses - 3.686) > 0.06
    assert limits.observed[away] == pytest.approx(limits.expected[away, 2], rel=0.1)


def test_a_signal_at_the_very_edge_has_a_large_error_and_says_so(truth):
    edge, middle = (bs.extract(truth, bs.Gaussian(mass, 0.05)) for mass in (205, 800))
    assert edge.error > 10 * np.sqrt(truth.values()[:2].sum())
    assert "sensitivity is low" in repr(edge)
    assert "sensitivity is low" not in repr(middle)
    assert "sensitivity is low at 205 GeV" in repr(bs.limits(truth, bs.Gaussian(205, 0.05)))


@pytest.mark.parametrize("signal", [bs.CrystalBall(800, 0.03, 1, 3), bs.Voigt(800, 0.02, 0.06)])
def test_the_yield_of_a_signal_with_tails_is_whole(truth, signal):
    found = bs.extract(with_signal(truth, 1500, signal), signal)
    assert found.events == pytest.approx(1500, abs=0.3 * found.error)


def test_the_higgs_boson_in_a_hundred_events(shared_data):
    spectrum = bs.read_spectrum(next(shared_data.rglob("cms_open_4l.csv")))
    found = bs.extract(spectrum, bs.Gaussian(125, 0.02))
    assert 2 < found.local_z < 4
    assert found.low < 12 < found.high


def test_a_deficit_on_a_turn_on_that_starts_from_nothing():
    rise = [1, 0, 7, 12, 19, 40, 32, 51, 63, 69, 62, 77, 76, 57, 49, 43, 47, 45, 31, 47, 31, 24]
    counts = [0] * 7 + rise + [18, 26, 12, 15, 8, 12, 4, 4, 5, 2, 0, 0, 3, 1] + [0] * 27
    found = bs.extract(bs.Spectrum(np.linspace(1200, 4000, 71), counts), bs.Gaussian(1592.5, 0.04))
    assert found.converged
    low, high = np.interp([found.low, found.high], found.scanned, found.rises)
    assert high == pytest.approx(1, abs=0.02)
    # The interval may end sooner where the signal would empty a bin.
    assert low == pytest.approx(1, abs=0.02) or (low < 1 and found.low == found.scanned[0])
    assert found.rises.min() == pytest.approx(0, abs=1e-3)
    assert abs(found.events) < 3 * found.error


def test_a_limit_does_not_depend_on_its_companions(data):
    several = bs.limits(data, [bs.Gaussian(1200, 0.02), SIGNAL, bs.Gaussian(400, 0.05)])
    assert several.observed[1] == pytest.approx(bs.limits(data, SIGNAL).observed[0], rel=1e-6)
    assert (np.diff(several.expected) > 0).all()


def test_systematics_add_in_quadrature_and_report_their_impacts(truth):
    systematics = bs.Systematics(luminosity=0.03, efficiency=lambda m: m / 2e4, spurious_signal=50)
    found = bs.extract(with_signal(truth, 2000), SIGNAL, background=truth, systematics=systematics)
    parts = [2000 * np.log(1.03), 2000 * np.log(1.04), 50]
    assert found.error == pytest.approx(np.linalg.norm([found.statistical_error, *parts]), rel=0.01)
    assert [(p.impact_down - p.impact_up) / 2 for p in found.pulls] == pytest.approx(
        parts, rel=0.01
    )
    assert [p.error for p in found.pulls] == pytest.approx([1, 1, 1], abs=1e-3)


def test_the_mass_scale_and_resolution_are_pulled_to_a_large_peak(truth):
    spectrum = with_signal(truth, 1e5, bs.Gaussian(800 * 1.01, 0.05 / 1.1))
    systematics = bs.Systematics(mass_scale=0.01, resolution=0.1)
    found = bs.extract(spectrum, SIGNAL, background=truth, systematics=systematics)
    assert [each.pull for each in found.pulls] == pytest.approx([1, -1], abs=0.01)
    assert found.events == pytest.approx(1e5, rel=1e-3)


def test_a_loose_mass_scale_reaches_a_peak_several_widths_away(truth):
    spectrum, tested = with_signal(truth, 300, bs.Gaussian(1060, 0.01)), bs.Gaussian(1000, 0.01)
    options = {"background": truth, "systematics": bs.Systematics(mass_scale=0.04)}
    assert bs.extract(spectrum, tested, **options).events == pytest.approx(300, abs=2)
    at_the_peak = bs.limits(spectrum, bs.Gaussian(1060, 0.01), background=truth).observed
    assert bs.limits(spectrum, tested, **options).observed == pytest.approx(at_the_peak, rel=0.01)


def test_a_peak_that_dwarfs_the_background_is_measured():
    signal = bs.Gaussian(2000, 0.03)
    found = bs.extract(with_signal(SHAPES["dijet"].spectrum(1e5), 1e6, signal), signal)
    assert (found.events, found.error) == pytest.approx((1e6, 1e3), abs=100)


def test_two_periods_give_what_their_sum_gives(truth):
    parts = [truth.with_values(share * truth.values()) for share in (0.25, 0.75)]
    periods = [sample(part, seed) for seed, part in enumerate(parts)]
    summed = truth.with_values(periods[0].values() + periods[1].values())
    together = bs.limits(periods, SIGNAL, background=parts, luminosity=[10, 30], efficiency=0.5)
    alone = bs.limits(summed, SIGNAL, background=truth)
    assert together.observed == pytest.approx(alone.observed, rel=1e-4)
    assert together.expected_cross_section == pytest.approx(alone.expected / 20, rel=1e-4)


def test_channels_combine_by_their_information(truth):
    other, narrow = SHAPES["two exponentials"].spectrum(1e6), bs.Gaussian(700, 0.03)
    wide, models = bs.Gaussian(700, 0.05), [bs.GaussianProcess(), bs.ExpPolynomial(5)]
    errors = np.array(
        [
            bs.extract(s, g, background=m).error
            for s, g, m in zip((truth, other), (wide, narrow), models, strict=True)
        ]
    )
    both = bs.extract([truth, other], [wide, narrow], background=models, shares=[3, 1])
    assert both.error == pytest.approx(1 / np.linalg.norm([0.75, 0.25] / errors), rel=0.005)


def test_each_channel_may_have_its_own_systematic(truth):
    spectra, systematics = [with_signal(truth, 1e5)] * 2, bs.Systematics(luminosity=[0.02, 0.02])
    found = bs.extract(spectra, SIGNAL, background=[truth] * 2, systematics=systematics)
    assert [each.name for each in found.pulls] == ["luminosity_1", "luminosity_2"]
    assert found.error == pytest.approx(2e5 * 0.02 / np.sqrt(2), rel=0.02)


def test_a_function_gives_the_interval_of_minos():
    from iminuit import Minuit

    spectrum = sample(SHAPES["exponential"].spectrum(3000), 0)
    signal, x = bs.Gaussian(125, 0.015), np.log(spectrum.centres / 130)

    def nll(events, a, b):
        mean = np.exp(a + b * x) + events * signal.in_bins(spectrum.edges)
        return 2 * np.sum(mean - spectrum.values() * np.log(mean))

    minuit = Minuit(nll, 1, 4, -3).migrad().minos("events")
    found = bs.extract(
        spectrum, signal, background=bs.Function(lambda m, a, b: np.exp(a + b * np.log(m / 130)))
    )
    ends = minuit.values[0] + np.array([minuit.merrors[0].lower, 0, minuit.merrors[0].upper])
    assert (found.low, found.events, found.high) == pytest.approx(ends, abs=0.01 * found.error)


def test_an_envelope_spans_its_models():
    shape = SHAPES["dijet"]
    spectrum, signal = sample(shape.spectrum(1e5), 3), bs.Gaussian(1500, 0.05)
    models = [bs.Dijet(3), bs.Dijet(4), bs.ExpPolynomial(3), bs.ExpPolynomial(1)]
    found = bs.extract(spectrum, signal, background=bs.Envelope(models))
    each = [bs.extract(spectrum, signal, background=model) for model in models]
    rises = [fit.rise for fit in found.models]
    assert [fit.events for fit in found.models] == pytest.approx([e.events for e in each], abs=0.1)
    assert rises[3] > 100
    best = each[np.argmin(rises)]
    assert found.low <= best.low + 0.1
    assert found.high >= best.high - 0.1
    unpenalised = bs.extract(spectrum, signal, background=bs.Envelope(models, penalty=0))
    reach = [
        fit.events + e.error * np.sqrt(1 - fit.rise) * np.r_[-1, 1]
        for fit, e in zip(unpenalised.models, each, strict=True)
        if fit.rise < 1
    ]
    assert len(reach) > 1
    assert (unpenalised.low, unpenalised.high) == pytest.approx(
        (np.min(reach), np.max(reach)), abs=1
    )
    alone = bs.limits(spectrum, signal, background=models[0])
    with_poor = bs.limits(spectrum, signal, background=bs.Envelope([models[3], models[0]]))
    assert with_poor.observed == pytest.approx(alone.observed, rel=1e-3)
    assert with_poor.expected == pytest.approx(alone.expected, rel=1e-3)


def test_a_theory_curve_gives_the_excluded_range(truth):
    signals = [bs.Gaussian(mass, 0.05) for mass in range(400, 1300, 50)]
    found = bs.limits(truth, signals, background=truth, luminosity=2, theory=([0, 2000], [50, 50]))
    ((low, high),) = found.excluded()
    assert high == 1250
    at_border = bs.limits(truth, bs.Gaussian(low, 0.05), background=truth).observed[0]
    assert at_border == pytest.approx(100, rel=0.005)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"signals": []}, "1 to"),
        ({"signals": [np.ones(100)]}, "Template"),
        ({"signals": bs.Gaussian(5000, 0.05)}, "200 to 1700"),
        ({"method": "exakt"}, "method"),
        ({"level": 95}, "level"),
        ({"efficiency": 0.5}, "luminosity"),
        ({"luminosity": 36, "efficiency": 50}, "efficiency"),
        ({"theory": ([1, 2], [1, 0])}, "theory"),
        ({"systematics": bs.Systematics(luminosity=[0.01, 0.02])}, "each of the 1"),
    ],
)
def test_bad_settings_are_refused(truth, options, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.limits(truth, **{"signals": SIGNAL, "background": truth} | options)
