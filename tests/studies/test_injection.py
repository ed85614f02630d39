import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from shapes import sample

import bumpscope as bs
from bumpscope.data.channels import as_spectra
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.studies.experiment import Experiment
from bumpscope.studies.finders import PeakFinder, WindowFinder
from bumpscope.studies.placement import Placement
from bumpscope.toys.significance import global_p

FLAT = bs.Spectrum(np.arange(100, 161), np.full(60, 10_000.0))


def counted(*given, directions, **settings):
    """A search's p-value from its toys alone, which saves the time of the far tail."""
    return global_p(*given, **settings)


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


def test_the_default_beats_the_papers_recipe(reference):
    signals = [bs.Gaussian(mass, 0.05) for mass in (300, 800)]
    settings = {"background": bs.LogGP([0.1] * 11), "method": "bump_hunt", "toys": 300, "rng": 0}
    recipe = bs.inject(reference, signals, strengths=[3.5, 5, 7], **settings)
    assert recipe.half_strengths[0] == np.inf
    assert recipe.half_strengths[1] == pytest.approx(4.9, abs=0.5)
    # The goals are half of the signals at strengths of 7 and 3.
    for signal, strength in zip(signals, [7, 3], strict=True):
        ours = bs.inject(reference, signal, width=0.05, strengths=[strength], toys=40, rng=0)
        assert ours.rates[0, 0] > 0.5 - 2 * ours.detections[0].errors[1]


def test_signals_on_a_turn_on_are_found_as_often_as_by_search(reference):
    """There, tuning may follow a signal, which toys tuned on the truth alone would not show."""
    signal, truth, toys = bs.Gaussian(300, 0.05), bs.project(reference, 83), 25
    found = bs.inject(truth, signal, width=0.05, strengths=[12], toys=toys, rng=0)
    placement = Placement.of(signal, truth)
    data = (sample(truth, seed, placement.added(12)) for seed in range(toys))
    real = [bs.search(each, 0.05, toys=200, rng=0, calibration=counted) for each in data]
    ours = found.detections[0].trials[1].p
    assert (
        stats.mannwhitneyu(ours.clip(0.01), np.clip([r.global_p for r in real], 0.01, 1)).pvalue
        > 0.01
    )


@pytest.mark.parametrize("channels", [1, 2])
def test_a_toy_on_a_turn_on_gets_the_statistics_of_data(reference, channels):
    experiment = Experiment.of(truth := as_spectra([reference] * channels), None, None)
    added = Placement.of(bs.Gaussian(300, 0.05), truth).added(14)
    finders = PeakFinder(as_hypotheses(truth, 0.05)), WindowFinder.of(experiment, (2, 10))
    settings, lowered = {"toys": 1, "rng": 0}, []
    for seed in range(4):
        tuned = experiment.adding(added).toy(np.random.default_rng(seed))
        data = [fit.spectrum for fit in tuned.fits]
        search = bs.search(data, 0.05, calibration=counted, **settings)
        lowered.append(search.local_z - search.statistic)
        real = search, bs.bump_hunt(data, bins=(2, 10), **settings)
        for finder, each in zip(finders, real, strict=True):
            assert finder.find(tuned, None)["statistic"] == pytest.approx([each.statistic])
    assert max(lowered) > 0.5


def test_strengths_beyond_saturation_get_few_toys():
    settings = {"method": "bump_hunt", "bins": 1, "strengths": [3, 20, 30], "whole": True, "rng": 0}
    found = bs.inject(FLAT, one_bin(30), background=FLAT.values(), **settings)
    assert [each.counts.sum() for each in found.detections[0].trials[1:]] == [200, 200, 20]
    assert "up to 200 for each strength" in repr(found)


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
