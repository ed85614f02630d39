import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from shapes import sample

import bumpscope as bs
from bumpscope.background.channels import as_spectra
from bumpscope.background.signal_input import as_hypotheses
from bumpscope.studies.experiment import Experiment
from bumpscope.studies.finders import PeakFinder
from bumpscope.studies.injection import injecting
from bumpscope.studies.placement import Placement

FLAT = bs.Spectrum(np.arange(100, 161), np.full(60, 10_000.0))


def one_bin(index):
    return bs.Template(np.eye(60)[index])


@given(st.floats(110, 150), st.floats(0.001, 0.03), st.floats(0.1, 10))
def test_strength_is_s_over_root_b_within_one_sigma(mass, width, weight):
    truth = bs.Spectrum(FLAT.edges, FLAT.values(), weight * FLAT.values())
    placement = Placement.of(bs.Gaussian(mass, width), truth)
    noise = np.sqrt(weight * 10_000 * 2 * mass * width)
    assert placement.events * 0.682689 == pytest.approx(noise, rel=1e-5)
    assert placement.holds(np.array([[mass - 1, mass + 1], [170, 172]])).tolist() == [True, False]


def test_a_template_of_a_gaussian_has_its_strength():
    line = bs.Gaussian(130, 0.03)
    template = Placement.of(bs.Template(7 * line.in_bins(FLAT.edges)), FLAT)
    assert template.events == pytest.approx(Placement.of(line, FLAT).events, rel=0.01)


@pytest.mark.parametrize("false_alarm", [0.1, 0.01])
def test_single_bins_give_the_rates_of_sixty_independent_tests(false_alarm):
    settings = {"background": FLAT.values(), "method": "bump_hunt", "bins": 1, "rng": 0}
    found = bs.inject(FLAT, one_bin(30), false_alarm=false_alarm, toys=2000, **settings)
    (detection,) = found.detections
    threshold = stats.norm.ppf((1 - false_alarm) ** (1 / 60))
    z = np.linspace(threshold, 12, 2000)

    def rate(strength):
        """The signal's bin passes the threshold, and beats the other 59."""
        shift = strength * detection.events / 100
        density = stats.norm.pdf(z, shift, np.sqrt(1 + shift / 100))
        return np.trapezoid(density * stats.norm.cdf(z) ** 59, z)

    np.testing.assert_allclose(found.rates[0, :5], list(map(rate, range(1, 6))), atol=0.04)
    assert rate(found.half_strengths[0]) == pytest.approx(0.5, abs=0.04)
    # Counts are whole, so toys tie at the threshold, and those are no alarms.
    assert 0.9 * false_alarm < detection.rates_anywhere[0] <= false_alarm
    assert found.quoted_false_alarm == pytest.approx(false_alarm, rel=0.25)


def test_the_error_of_the_half_strength_is_its_scatter():
    settings = {"background": FLAT.values(), "method": "bump_hunt", "bins": 1, "toys": 200}
    runs = [bs.inject(FLAT, one_bin(30), strengths=[2, 3, 4], rng=n, **settings) for n in range(50)]
    halves, errors = np.transpose([(r.half_strengths[0], r.half_strength_errors[0]) for r in runs])
    assert halves.std(ddof=1) == pytest.approx(errors.mean(), rel=0.3)


def test_a_biased_background_gains_nothing_from_its_false_alarms():
    wrong = FLAT.values() - 500 * np.eye(60)[10]
    settings = {"method": "bump_hunt", "bins": 1, "strengths": [2, 4], "rng": 0}
    found = bs.inject(FLAT, one_bin(30), background=wrong, **settings)
    assert found.quoted_false_alarm > 0.9
    assert found.detections[0].rates_anywhere[0] == pytest.approx(0.1, abs=0.01)
    assert found.half_strengths[0] == np.inf
    assert "> 4" in repr(found)
    assert "own p-values are too small" in repr(found)


def test_the_default_beats_the_papers_recipe_and_meets_its_goals(reference):
    signals = [bs.Gaussian(mass, 0.05) for mass in (300, 800)]
    settings = {"strengths": [2.5, 3.5, 5, 7], "toys": 500, "rng": 0}
    ours = bs.inject(reference, signals, width=0.05, **settings)
    recipe = bs.inject(
        reference, signals, background=bs.LogGP([0.1] * 11), method="bump_hunt", **settings
    )
    assert np.all(ours.half_strengths < np.add([7, 3], 2 * ours.half_strength_errors))
    assert recipe.half_strengths[0] == np.inf
    assert recipe.half_strengths[1] == pytest.approx(4.9, abs=0.5)


def test_batches_stay_close_to_whole_searches_in_the_turn_on(reference):
    """There, tuning may follow a signal, which toys tuned on the truth alone would not show."""
    placement = Placement.of(bs.Gaussian(300, 0.05), reference)
    finder = PeakFinder(as_hypotheses(reference, 0.05))
    arguments = Experiment.of(as_spectra(reference), None, None), finder, placement.added(7), 25
    batched, whole = (
        injecting(*arguments, whole).work(np.random.default_rng(0), 25)["statistic"]
        for whole in (False, True)
    )
    # A whole search moves the turn-on further than a batch can. The manual states this gap.
    assert np.mean(batched - whole) == pytest.approx(0.3, abs=0.15)
    assert np.median(np.abs(batched - whole)) < 0.45


def test_data_are_smoothed_and_their_peak_is_left_out(dijet):
    signal = bs.Gaussian(2000, 0.03)
    data = sample(dijet, 0, 1500 * signal.in_bins(dijet.edges))
    found = bs.inject(data, signal, background=bs.Dijet(3), strengths=[3], toys=20, whole=True)
    np.testing.assert_allclose(found.truth.values()[:30], dijet.values()[:30], rtol=0.03)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"signals": []}, "got none"),
        ({"signals": bs.Template([1, 2])}, "60 bins"),
        ({"strengths": [0]}, "at least one strength"),
        ({"strengths": "many"}, "strengths"),
        ({"signals": [one_bin(30)] * 301}, "up to 300 signals"),
        ({"signals": [one_bin(30)] * 40, "toys": 100_000}, "toys in all"),
        ({"false_alarm": 10}, "false_alarm"),
        ({"method": "hunt"}, "method"),
        ({"bins": (2, 10)}, "bins to the method bump_hunt"),
        ({"truth": FLAT.with_values(np.zeros(60))}, "no events"),
        ({"truth": FLAT.blind(120, 125), "smooth": False}, "must be smoothed"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.inject(**{"truth": FLAT, "signals": one_bin(30)} | settings)
