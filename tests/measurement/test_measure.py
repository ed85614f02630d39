from dataclasses import replace

import numpy as np
import pulls
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from iminuit import Minuit
from iminuit.cost import poisson_chi2
from scipy import stats
from speed_measure import CASES, minuit, problem

import bumpscope as bs

EDGES = pulls.EDGES
SMOOTH = pulls.falling(EDGES, 1e5)
SLOPE = bs.ExpPolynomial(1)
PEAK = bs.Gaussian(125, 0.012)


def expected(*peaks, background=SMOOTH):
    return bs.Spectrum(EDGES, background + sum(n * shape.in_bins(EDGES) for shape, n in peaks))


def sampled(*peaks, seed=0, background=SMOOTH):
    means = expected(*peaks, background=background).values()
    return bs.Spectrum(EDGES, np.random.default_rng(seed).poisson(means), unit="GeV")


def assert_agrees(measured, peer):
    for column, (index, name) in enumerate(measured.names):
        (value, error), theirs = measured.peaks[index].estimate(name), peer.merrors[column]
        assert value == pytest.approx(peer.values[column], abs=0.03 * error)
        sides = np.subtract(measured.peaks[index].intervals[name], value)
        assert sides == pytest.approx([theirs.lower, theirs.upper], rel=0.02)


@pytest.mark.parametrize("name", CASES)
def test_values_intervals_and_correlations_agree_with_minuit(name):
    (peaks, _, degree, _), (data, starts) = CASES[name], problem(name)
    measured = bs.measure(data, starts, background=bs.ExpPolynomial(degree))
    peer, count = minuit(data, starts, [n for _, n in peaks], degree, 3), len(measured.names)
    assert_agrees(measured, peer)
    theirs = np.array(peer.covariance.correlation())[:count, :count]
    np.testing.assert_allclose(measured.correlations, theirs, atol=0.02)
    assert measured.goodness.ndf == pytest.approx(len(data) - count - degree - 1)


def test_free_tails_over_a_function_agree_with_minuit():
    def two_slopes(m, a, b, c):
        return a * np.exp(-(m - 100) / b) + c * np.exp(-(m - 100) / 60)

    def below(m, a, b, c):
        return -a * b * np.exp(-(m - 100) / b) - c * 60 * np.exp(-(m - 100) / 60)

    def cost(p):
        line = stats.crystalball.cdf(EDGES, p[3], p[4], p[1], p[1] * p[2])
        return poisson_chi2(data.values(), np.diff(p[0] * line + below(EDGES, *p[5:])))

    data = sampled((pulls.TAILED, 1e5), background=np.diff(below(EDGES, 2e4, 6, 2e3)))
    model, free = bs.Function(two_slopes), ("mass", "width", "alpha", "n")
    measured = bs.measure(data, bs.CrystalBall(129, 0.015, 2, 8), free=free, background=model)
    peer = Minuit(cost, [1e5, 130, 0.012, 1.2, 4, 2e4, 6, 2e3])
    assert_agrees(measured, peer.migrad().minos(*range(5)))


@pytest.mark.parametrize(
    ("case", "toys"),
    [
        ("Gaussian of 12σ, exponential", 200),
        ("Gaussian, log-normal weights, exponential", 200),
        ("Gaussian of 12σ, default", 50),
    ],
)
def test_pulls_are_standard_normal(case, toys):
    found, _, refused = pulls.pulls(pulls.CASES[case], toys, seed=1)
    assert refused <= toys / 25
    assert np.abs(found.mean(axis=0)).max() < 0.1 + 3 / toys**0.5
    assert found.std(axis=0) == pytest.approx(1, abs=0.03 + 3 / (2 * toys) ** 0.5)


@settings(max_examples=15, phases=[Phase.generate])
@given(st.floats(-3, 3), st.floats(-1.1, 1.1), st.floats(3.2, 7), st.floats(110, 150))
def test_rough_starts_lead_to_the_truth(sigmas, stretch, log_events, mass):
    start = bs.Gaussian(
        mass * (1 + 0.012 * sigmas * min(np.exp(stretch), 1)), 0.012 * np.exp(stretch)
    )
    data = expected((bs.Gaussian(mass, 0.012), 10**log_events))
    (peak,) = bs.measure(data, start, background=bs.ExpPolynomial(2)).peaks
    for name, truth in {"mass": mass, "width": 0.012, "events": 10**log_events}.items():
        assert peak.estimate(name)[0] == pytest.approx(truth, abs=0.02 * peak.estimate(name)[1])


@pytest.mark.parametrize(
    "background",
    [
        None,
        SMOOTH,
        bs.Spectrum(EDGES, SMOOTH, SMOOTH / 10),
        bs.GaussianProcess(template=SMOOTH * EDGES[1:]),
        bs.Dijet("auto"),
        bs.Bernstein(),
        bs.Series(),
        bs.SlidingWindow(),
        bs.LogGP(),
        bs.Function("exp(-m/t)"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_any_background_gives_the_true_peak(background):
    measured = bs.measure(sampled((PEAK, 4000)), bs.Gaussian(126, 0.018), background=background)
    (peak,) = measured.peaks
    assert measured.converged
    assert measured.goodness.p_value > 0.01
    assert 0.03 < peak.mass_error < 0.06
    for name, truth in {"mass": 125, "width": 0.012, "events": 4000}.items():
        assert peak.estimate(name)[0] == pytest.approx(truth, abs=2.5 * peak.estimate(name)[1])


def test_an_envelope_spans_the_intervals_of_equal_models():
    data, models = sampled((PEAK, 1500)), [bs.ExpPolynomial(3), bs.Bernstein(4), bs.Bernstein(1)]
    together = bs.measure(data, PEAK, background=bs.Envelope(models, penalty=0))
    each = [bs.measure(data, PEAK, background=model).peaks[0] for model in models[:2]]
    rises, (low, high) = list(together.models.values()), together.peaks[0].intervals["events"]
    best = each[int(np.argmin(rises))]
    assert rises[2] > 100
    assert together.peaks[0].events == pytest.approx(best.events, abs=1)
    assert min(p.intervals["events"][0] for p in each) - 1 < low < best.intervals["events"][0] + 1
    assert max(p.intervals["events"][1] for p in each) + 1 > high > best.intervals["events"][1] - 1


@pytest.mark.parametrize("background", [None, SLOPE])
def test_a_peak_needs_no_background(background):
    data = sampled((PEAK, 10_000), background=0)
    (peak,) = bs.measure(data, bs.Gaussian(124, 0.02), background=background).peaks
    assert peak.error == pytest.approx(100, rel=0.03)
    assert peak.mass_error == pytest.approx(0.015, rel=0.05)
    assert peak.width_error == pytest.approx(0.012 / 20_000**0.5, rel=0.1)


def test_a_template_moves_and_stretches():
    fine = np.linspace(100, 160, 601)
    template = bs.Template(bs.Spectrum(fine, bs.Gaussian(123.5, 0.016).in_bins(fine)))
    data = sampled((PEAK, 3000))
    moved, line = (bs.measure(data, each, background=SLOPE).peaks[0] for each in (template, PEAK))
    for name in ("events", "mass", "width"):
        assert moved.estimate(name) == pytest.approx(line.estimate(name), rel=5e-3)
    assert moved.mass == pytest.approx(line.mass, abs=0.002)


@pytest.mark.parametrize("background", [None, SLOPE])
def test_an_interference_has_its_phase_measured(background):
    truth = bs.Interference(130, 0.008, 0.02, 1.2)
    start, free = replace(truth, mass=130.5, phase=1.6), ("mass", "natural_width", "phase")
    (peak,) = bs.measure(sampled((truth, 8000)), start, free=free, background=background).peaks
    assert peak.phase_error < 0.2
    for name in free:
        assert getattr(peak, name) == pytest.approx(
            getattr(truth, name), abs=3 * peak.estimate(name)[1]
        )


def test_an_unresolved_natural_width_reaches_its_bound():
    measured = bs.measure(expected((PEAK, 5000)), bs.Voigt(125, 0.012, 0.01), background=SLOPE)
    (peak,) = measured.peaks
    low, high = peak.intervals["natural_width"]
    assert low == pytest.approx(peak.natural_width, abs=2e-5)
    assert low < 2e-5
    assert peak.natural_width_error == pytest.approx(high - peak.natural_width)
    assert (peak.width, peak.width_error) == (0.012, 0)
    assert any("natural_width reaches its bound" in note for note in measured.notes)


def test_peaks_keep_their_order_and_their_own_free_parameters():
    data = expected((bs.Gaussian(128, 0.01), 9000), (PEAK, 3000))
    starts, free = [bs.Gaussian(127.5, 0.013), PEAK], [("mass", "width"), ()]
    measured = bs.measure(data, starts, free=free, background=SLOPE)
    assert [peak.events for peak in measured.peaks] == pytest.approx([9000, 3000], rel=1e-3)
    assert measured.names == [(0, "events"), (0, "mass"), (0, "width"), (1, "events")]
    assert measured.covariance[3, 3] == pytest.approx(measured.peaks[1].error ** 2)
    assert measured.correlations[0, 3] < -0.3


def test_two_starts_between_the_peaks_do_not_cross():
    starts = [bs.Voigt(mass, 0.006, 0.017) for mass in (124.2, 124.3)]
    for seed in range(6):
        peaks = bs.measure(sampled(*pulls.PAIR, seed=seed), starts, background=SLOPE).peaks
        assert [peak.mass for peak in peaks] == pytest.approx([122, 127], abs=0.2)


def test_a_held_shape_gives_the_yield_of_extract():
    data = sampled((PEAK, -300))
    (ours,), theirs = (
        bs.measure(data, PEAK, free=(), background=SLOPE).peaks,
        bs.extract(data, PEAK, background=SLOPE),
    )
    assert ours.intervals["events"] == pytest.approx((theirs.low, theirs.high), abs=0.5)


def test_channels_share_a_mass_and_fit_their_own_yields():
    wide = bs.Gaussian(125, 0.024)
    data = {"fine": expected((PEAK, 3000)), "coarse": expected((wide, 9000))}
    start = {"coarse": bs.Gaussian(124, 0.03), "fine": bs.Gaussian(124, 0.015)}
    (both,) = bs.measure(data, [start], background=SLOPE).peaks
    assert (both.mass, both.width, both.events) == pytest.approx((125, 0.012, 12_000), rel=1e-4)
    assert both.shares == pytest.approx((0.25, 0.75), abs=1e-4)
    alone = [bs.measure(data[k], start[k], background=SLOPE).peaks[0].mass_error for k in data]
    assert both.mass_error**-2 == pytest.approx(np.sum(np.power(alone, -2)), rel=0.02)
    (held,) = bs.measure(data, [start], shares=[1, 3]).peaks
    assert (held.width, held.events) == pytest.approx((0.024, 12_000), rel=0.02)
    assert bs.measure(data, [start], shares=[1, 1], background=SLOPE).goodness.failed


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"known": [bs.Gaussian(134.5, 0.012)]},
        {"known": [bs.Gaussian(134.5, 0.012)], "background": SLOPE},
        {"veto": [(130, 140)]},
        {"veto": [(130, 140)], "background": SLOPE},
    ],
)
def test_a_tall_neighbour_does_no_harm(settings):
    measured = bs.measure(sampled((PEAK, 4000), (bs.Gaussian(135, 0.01), 5e4)), PEAK, **settings)
    (peak,) = measured.peaks
    assert measured.goodness.p_value > 0.01
    assert peak.mass == pytest.approx(125, abs=2.5 * peak.mass_error)
    assert peak.events == pytest.approx(4000, abs=2.5 * peak.error)
    assert peak.error < 600
    assert [round(each.mass) for each in measured.known[0]] == [135] * ("known" in settings)
    assert any("another peak at 135" in note for note in measured.notes) == (not settings)


def test_a_peak_that_is_also_known_is_fitted_once():
    data = sampled((PEAK, 4000))
    twice, once = bs.measure(data, PEAK, known=[bs.Gaussian(124.5, 0.015)]), bs.measure(data, PEAK)
    assert twice.peaks[0].error == once.peaks[0].error
    assert "peak 1 takes the place of the known one at 124.5" in twice.notes


def test_one_event_gives_finite_correlations_and_a_warning():
    template = bs.GaussianProcess(template=sampled((bs.Gaussian(110, 0.02), 2e4)))
    for background in (None, template, SLOPE):
        measured = bs.measure(bs.Spectrum(EDGES, np.eye(120)[21]), PEAK, background=background)
        assert np.isfinite(measured.correlations).all()
        assert measured.peaks[0].is_weak


def test_the_verdict_warns_of_a_fluctuation_and_of_a_failed_model():
    for seed in range(5):
        verdict = bs.measure(sampled(seed=seed), PEAK, background=SLOPE).summary().verdict
        assert "may be those of a fluctuation" in verdict
    wrong = bs.measure(sampled((pulls.TAILED, 1e6)), bs.Gaussian(130, 0.012), background=SLOPE)
    assert wrong.summary().verdict.startswith("The model failed")


def test_coarse_bins_cost_what_the_note_says():
    data = expected((bs.Gaussian(125.3, 0.012), 1000))
    fine, coarse = (
        bs.measure(data.rebin(by), PEAK, free="mass", background=SLOPE) for by in (1, 5)
    )
    assert not any("coarse" in note for note in fine.notes)
    assert "is 1.18 times as large" in coarse.notes[-1]
    assert coarse.peaks[0].mass_error / fine.peaks[0].mass_error == pytest.approx(1.17, abs=0.06)


def test_it_is_saved_drawn_and_reported(tmp_path):
    data = [sampled((PEAK, 4000), seed=seed) for seed in range(2)]
    measured = bs.measure(data, [bs.Voigt(125, 0.01, 0.005)], background=SLOPE)
    measured.save(tmp_path / "m.json")
    loaded = bs.load(tmp_path / "m.json")
    assert loaded == measured
    assert loaded.peaks[0].natural_width_error == measured.peaks[0].natural_width_error > 0
    assert list(loaded.plots()) == [
        "channels",
        "weighted sum",
        "spectrum",
        "spectrum 2",
        "correlations",
    ]
    loaded.save_report(tmp_path / "m.html")
    assert "Γ [GeV]" in (tmp_path / "m.html").read_text(encoding="utf-8")
    assert not hasattr(loaded.peaks[0], "alpha")


@pytest.mark.parametrize(
    ("peaks", "settings", "cause"),
    [
        ([], {}, "1 to 20 peaks"),
        ([125], {}, "must be a Gaussian"),
        ([PEAK, PEAK], {}, "are the same"),
        ([bs.Gaussian(200, 0.01)], {}, "at 200 lies outside"),
        ([PEAK], {"veto": [(118, 132)]}, "vetoed"),
        ([PEAK], {"free": ("mass", "alpha")}, "'alpha', but the parameters are 'mass', 'width'"),
        ([bs.CrystalBall(125, 0.01)], {"free": "n_high"}, "'n_high', but"),
        ([PEAK], {"free": 3}, "free takes names"),
        ([PEAK], {"free": [("mass",), ("mass",)]}, "one list of free names each"),
    ],
)
def test_bad_input_names_its_cause(peaks, settings, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.measure(sampled(), peaks, **settings)
