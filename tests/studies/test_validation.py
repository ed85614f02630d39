from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from shapes import SHAPES, sample

import bumpscope as bs
from bumpscope.data.channels import as_spectra
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.studies.analyses import distance_from_flat, ks_p, whole_search
from bumpscope.studies.experiment import Experiment
from bumpscope.studies.finders import PeakFinder
from bumpscope.studies.placement import Placement
from bumpscope.studies.plan import yields
from bumpscope.studies.power import Null

SIGNAL = bs.Gaussian(2000, 0.03)
QUICK = {"signals": SIGNAL, "strengths": [5], "searches": 10, "toys": 200, "rng": 0}


@pytest.fixture(scope="module")
def exact(dijet):
    return bs.validate(dijet, 0.03, background=dijet.values(), signals=SIGNAL, toys=2000, rng=0)


def test_the_true_background_gives_the_textbook_figures(exact):
    (run,) = exact.runs
    textbook = {
        "ks": 0.95,
        "chi2": stats.chi2.cdf(75, 50),
        "hunt": 0.9,
        "hunt_alarms": 0.1,
        "search_alarms": 0.1,
        "whole_alarms": 0.1,
        "flatness": 0,
        "spurious": 0,
        "bias": 0,
        "linearity": 1,
        "pull_width": 1,
        "interval_coverage": 0.683,
        "limit_coverage": 0.95,
        "failed_fits": 0,
    }
    assert exact.passed
    for name, value in textbook.items():
        assert run.check(name).value == pytest.approx(value, abs=3 * run.check(name).error), name
    assert stats.chisquare(run.whole.counts).pvalue > 0.001


@pytest.mark.parametrize(
    ("width", "passed", "word"),
    [(1.1, True, "pass"), (1.37, True, "undecided"), (2, False, "FAIL")],
)
def test_only_a_figure_inside_its_range_is_said_to_pass(exact, width, passed, word):
    check = replace(exact.runs[0].check("pull_width"), value=width, error=0.11, passed=passed)
    assert check.row()[1:4] == ("0.85 to 1.15", f"{width:.2f} ± 0.11", word)
    truth = exact.truth.with_values(np.full(len(exact.truth), 7_533_434.995 / len(exact.truth)))
    printed = repr(replace(exact, truth=truth, runs=(replace(exact.runs[0], checks=(check,)),)))
    assert ("passes all" in printed) == (word == "pass")
    assert "7,533,435 events" in printed


def test_a_known_offset_is_measured_as_spurious_signal(dijet):
    shape, background = SIGNAL.in_bins(dijet.edges), dijet.values()
    error = np.sum(shape**2 / background) ** -0.5
    truth = dijet.with_values(background + error * shape)
    found = bs.validate(truth, 0.03, background=background, **QUICK | {"toys": 1000})
    (run,) = found.runs
    assert run.check("spurious").value == pytest.approx(1, abs=0.1)
    assert {"spurious", "bias", "interval_coverage"} <= set(run.failures)
    assert run.check("ks").passed
    assert run.check("linearity").passed
    assert "fails" in repr(found)


def test_a_local_fault_is_located_and_thresholds_are_settings(dijet):
    values = dijet.values().copy()
    values[20:22] += 2.5 * np.sqrt(values[20:22])
    settings = QUICK | {"background": dijet.values(), "strengths": ()}
    (run,) = bs.validate(dijet.with_values(values), 0.03, **settings).runs
    assert {"hunt", "clustering", "search_alarms", "whole_alarms"} <= set(run.failures)
    assert run.check("clustering").where in ("2200 to 2260 GeV", "2260 to 2320 GeV")
    lax = bs.Criteria(clustering=1, share=0)
    (run,) = bs.validate(dijet.with_values(values), 0.03, criteria=lax, **settings).runs
    assert not {"hunt", "clustering"} & set(run.failures)


def test_the_default_passes_on_a_turn_on_where_a_dijet_function_fails(reference):
    models = {"process": bs.GaussianProcess(), "dijet": bs.Dijet(4)}
    settings = QUICK | {"signals": bs.Gaussian(300, 0.05), "toys": 20}
    found = bs.validate(reference, 0.05, background=models, **settings)
    assert [(p.whole, p.tried) for p in found.runs[0].yields] == [(True, 10)] * 2
    assert [(p.whole, p.tried) for p in found.runs[2].yields] == [(False, 20)] * 2
    assert found.verdicts == {"process": True, "dijet": False}
    assert [(run.model, run.truth, run.counts) for run in found.runs] == [
        ("process", "input", True),
        ("process", "dijet", False),
        ("dijet", "input", True),
        ("dijet", "process", True),
    ]
    assert not found.passed


def test_the_papers_recipe_fails_with_83_times_the_events(reference):
    settings = QUICK | {"background": bs.LogGP([0.1] * 11), "signals": bs.Gaussian(800, 0.05)}
    lhc, hl_lhc = (bs.validate(bs.project(reference, k), 0.05, **settings) for k in (1, 83))
    assert lhc.runs[0].check("hunt").value == pytest.approx(0.84, abs=0.08)
    assert hl_lhc.runs[0].check("hunt").value < 0.02


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_a_model_is_not_blamed_for_the_noise_of_smoothed_data(seed):
    data = sample(SHAPES["dijet"].spectrum(1e6), seed)
    settings = QUICK | {"signals": bs.Gaussian(3770, 0.03), "cross": False}
    found = bs.validate(data, 0.03, background=[bs.Dijet(3), bs.Dijet(2)], **settings)
    assert found.smoothed
    assert list(found.verdicts.values()) == [True, False]


def test_blinded_bins_are_filled_from_their_neighbours_alone(dijet):
    data = sample(dijet, 0, 5000 * SIGNAL.in_bins(dijet.edges)).blind(1750, 2250)
    found = bs.validate(data, 0.03, background=bs.Dijet(3), **QUICK)
    assert found.runs[0].check("spurious").passed
    np.testing.assert_allclose(found.truth.values()[12:21], dijet.values()[12:21], rtol=0.05)


@pytest.mark.parametrize("events", [15, 400])
def test_a_true_background_passes_however_sparse(events):
    truth = SHAPES["dijet, empty tail"].spectrum(events)
    assert bs.validate(truth, 0.05, background=truth.values(), toys=300, searches=120, rng=0).passed


def test_weights_widen_the_toys_and_the_errors(dijet, exact):
    weighted = bs.Spectrum(dijet.edges, dijet.values(), 9 * dijet.values())
    found = bs.validate(weighted, 0.03, background=dijet.values(), smooth=False, **QUICK)
    assert found.passed
    plain = exact.runs[0].yields[0]
    assert found.runs[0].yields[0].spread == pytest.approx(3 * plain.error, rel=0.15)


@dataclass(frozen=True)
class Fragile(bs.Background):
    """Fails on half of the toys, whose first bin is odd."""

    def prepare(self, spectrum):
        if spectrum.values()[0] % 2 == 1:
            raise np.linalg.LinAlgError("singular")
        return bs.Dijet(3).prepare(spectrum)


def test_failed_fits_are_counted_and_fail_the_model(dijet):
    (run,) = bs.validate(dijet, 0.03, background=Fragile(), **QUICK | {"searches": 40}).runs
    failed = 40 - run.whole.counts.sum()
    assert 10 <= failed <= 30
    assert run.check("failed_fits").where == f"{failed} of 40 whole searches"
    assert {"failed_fits", "whole_alarms"} <= set(run.failures)


def test_a_whole_search_gives_the_p_of_search(reference):
    experiment = Experiment.of(as_spectra(reference), None, None)
    finders = PeakFinder(as_hypotheses(reference, 0.05)), None
    for generator in np.random.default_rng(3).spawn(4):
        tuned = experiment.toy(generator)
        (p,) = whole_search(finders, tuned, None, generator)["p"]
        real = bs.search(tuned.fits[0].spectrum, 0.05, toys=1000, rng=0).global_p
        assert p == pytest.approx(real, abs=0.002 + 3 * np.sqrt(real * (1 - real) / 500))


def test_yields_on_a_turn_on_are_those_of_extract_and_limits(reference):
    experiment = Experiment.of(as_spectra(reference), None, None)
    placement = Placement.of(bs.Gaussian(280, 0.05), reference)
    (batch,), true = yields(experiment, [placement], 10, None, 8), 10 * placement.events
    ours, generator = batch(np.random.default_rng(0), 1), np.random.default_rng(0)
    for events, error, inside, covered in np.hstack(list(ours.values())):
        data = experiment.adding(placement.added(10)).toy(generator).fits[0].spectrum
        real, limit = bs.extract(data, placement.signal[0]), bs.limits(data, placement.signal[0])
        assert (events, error) == pytest.approx((real.events, real.error))
        assert (inside, covered) == (real.low <= true <= real.high, limit.observed[0] > true)


def test_a_seed_gives_one_result_on_any_workers(dijet):
    with ThreadPoolExecutor(1) as executor:
        serial = bs.validate(dijet, 0.03, background=bs.Dijet(3), executor=executor, **QUICK)
    assert serial == bs.validate(dijet, 0.03, background=bs.Dijet(3), **QUICK)
    assert serial != bs.validate(dijet, 0.03, background=bs.Dijet(3), **QUICK | {"rng": 1})


def test_ks_agrees_with_scipy_at_high_counts_and_is_flat_at_low_ones():
    rng, means = np.random.default_rng(0), np.full((20, 60), 1e8)
    counts = rng.poisson(means * 1.00002).astype(float)
    theirs = stats.kstest((counts - means) / 1e4, "norm", axis=1).pvalue
    np.testing.assert_allclose(ks_p(counts, means, rng), theirs, atol=0.02)
    sparse = np.broadcast_to(np.geomspace(5, 1e-3, 60), (2000, 60))
    assert np.mean(ks_p(rng.poisson(sparse), sparse, rng) < 0.05) == pytest.approx(0.05, abs=0.015)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_the_distance_from_flat_is_kolmogorovs(levels):
    theirs = stats.kstest(levels, "uniform").statistic
    assert distance_from_flat(np.array(levels)) == pytest.approx(theirs)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=30), st.integers(-1, 6))
def test_a_p_value_counts_ties_and_failed_toys_against_the_data(null, seen):
    reached = sum(each >= seen for each in null) + 1
    (p,) = Null(np.array([*null, np.nan])).p(np.array([float(seen)]))
    assert p == pytest.approx((reached + 1) / (len(null) + 2))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"toys": 3}, "10 to 100,000 toys"),
        ({"toys": 1e9}, "10 to 100,000 toys"),
        ({"background": []}, "got none"),
        ({"background": [1.0, 2.0]}, "50 bins"),
        ({"criteria": {"bias": 1}}, "must be a Criteria"),
        ({"strengths": [-1]}, "strengths"),
        ({"signals": [800]}, "got int"),
        ({"signals": bs.Gaussian(100, 0.05)}, "no background under it"),
        ({"bins": (60, 70)}, "no window"),
        ({"width": 5}, "width"),
    ],
)
def test_bad_settings_are_refused_and_not_counted_as_failed_fits(dijet, settings, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.validate(dijet, **{"background": bs.Dijet(3)} | settings)


def test_a_criterion_is_checked():
    with pytest.raises(bs.InputError, match="share must be from 0 to 1"):
        bs.Criteria(share=80)
