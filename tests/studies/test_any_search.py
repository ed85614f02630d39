"""Studies of searches with other shapes, known peaks, vetoes, templates and channels."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.data.channels import as_spectra
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.studies.experiment import Experiment
from bumpscope.studies.finders import PeakFinder
from bumpscope.studies.placement import Placement

EDGES = np.linspace(60, 160, 51)
FALLING = 4000 * np.exp(-np.arange(50) / 20)
TRUTH = bs.Spectrum(EDGES, FALLING)
Z = 30_000 * bs.Gaussian(91, 0.025).in_bins(EDGES)
KNOWN = [bs.Gaussian(90.5, 0.03)]
LINE = bs.Gaussian(130, 0.02)
QUICK = {"strengths": [5], "searches": 10, "toys": 200, "rng": 0}


def tailed(mass):
    return bs.CrystalBall(mass, 0.01 + 1.2 / mass, 1.0, 3)


def interfering(mass):
    return bs.Interference(mass, 0.015, 0.03, np.pi / 2)


def drawn(expected, seed=0, edges=EDGES):
    return bs.Spectrum(edges, np.random.default_rng(seed).poisson(expected))


@pytest.mark.parametrize("signal", [tailed, interfering])
def test_a_toy_gets_the_statistic_that_search_gives_it(signal):
    truth = as_spectra({"a": TRUTH.with_values(FALLING + Z), "b": TRUTH.rebin(2)}, [(150, 154)])
    known, shares = [{"a": KNOWN[0], "b": bs.Gaussian(90, 0.04)}], {"b": 1, "a": "m / 50"}
    hypotheses = as_hypotheses(truth, None, signal, shares, (100, 160))
    experiment = Experiment.of(truth, None, known, hypotheses.signed)
    added = Placement.of(signal(130), truth, shares).added(4)
    tuned = experiment.adding(added).toy(np.random.default_rng(0))
    found, toy = PeakFinder(hypotheses).find(tuned, None), tuned.values
    data = {"a": bs.Spectrum(EDGES, toy[:50]), "b": bs.Spectrum(EDGES[::2], toy[50:])}
    settings = {"known": known, "shares": shares, "veto": [(150, 154)], "mass_range": (100, 160)}
    real = bs.search(data, signal=signal, toys=1, rng=0, **settings)
    assert found["statistic"][0] == pytest.approx(real.statistic)
    assert found["interval"].mean() == pytest.approx(real.mass)


def test_the_right_signed_shape_needs_less_signal_than_a_gaussian():
    settings = {"background": FALLING, "strengths": [1, 2, 3, 4, 6], "toys": 300, "rng": 0}
    right = bs.inject(TRUTH, [120], signal=interfering, **settings)
    wrong = bs.inject(TRUTH, interfering(120), width=0.02, **settings)
    assert right.half_strengths[0] < 0.85 * wrong.half_strengths[0]
    assert "Interference" in right.method


@pytest.mark.parametrize("signal", [tailed, interfering])
def test_yields_of_any_shape_have_textbook_pulls(signal):
    (run,) = bs.validate(TRUTH, signal=signal, signals=[120], background=FALLING, **QUICK).runs
    assert run.passed
    assert [point.pull_width for point in run.yields] == pytest.approx([1, 1], abs=0.15)


@pytest.mark.parametrize("settings", [{"known": KNOWN}, {"veto": [(80, 102)]}])
def test_a_resonance_in_the_data_stays_in_the_truth_and_raises_no_alarm(settings):
    model = bs.ExpPolynomial(1)
    found = bs.validate(
        drawn(FALLING + Z), 0.02, background=model, signals=LINE, **QUICK | settings
    )
    assert found.passed
    np.testing.assert_allclose(found.truth.values(), FALLING + Z, rtol=0.06)


def test_default_signals_keep_out_of_vetoes():
    settings = QUICK | {"strengths": (), "toys": 10, "veto": (80, 102)}
    (run,) = bs.validate(TRUTH, 0.02, background=FALLING, **settings).runs
    masses = np.array([point.mass for point in run.yields])
    assert np.all((masses * 1.04 <= 80.01) | (masses * 0.96 >= 101.99))
    assert (masses.min() < 65, masses.max() > 150) == (True, True)


@given(st.floats(0.05, 0.95))
def test_channels_add_their_strengths_in_quadrature(share):
    both = Placement.of(LINE, as_spectra([TRUTH, TRUTH]), [share, 1 - share])
    alone = Placement.of(LINE, TRUTH)
    assert both.events == pytest.approx(alone.events / np.hypot(share, 1 - share))


def test_two_halves_of_a_spectrum_find_what_the_whole_does(tmp_path):
    settings = {"width": 0.02, "strengths": [2, 3, 4], "toys": 500, "rng": 0}
    half = TRUTH.with_values(FALLING / 2)
    whole = bs.inject(TRUTH, LINE, background=FALLING, **settings)
    halves = bs.inject({"ee": half, "μμ": half}, LINE, background=[FALLING / 2] * 2, **settings)
    assert halves.detections[0].events == pytest.approx(whole.detections[0].events)
    assert halves.half_strengths == pytest.approx(whole.half_strengths, abs=0.2)
    assert "equal part" in repr(halves)
    halves.save(tmp_path / "halves.json")
    assert bs.load(tmp_path / "halves.json") == halves
    assert all(halves.plot(Figure().add_subplot(), kind).has_data() for kind in halves.plots())


def test_a_fault_in_the_second_channel_is_found():
    coarse, wrong = TRUTH.rebin(2), TRUTH.rebin(2).values() - 300 * np.eye(25)[17]
    settings = QUICK | {"signals": LINE, "shares": lambda mass: [100, mass]}
    models = {"right": [FALLING, coarse.values()], "wrong": [FALLING, wrong]}
    found = bs.validate([TRUTH, coarse], 0.02, background=models, cross=False, **settings)
    assert found.verdicts == {"right": True, "wrong": False}
    assert {"hunt", "clustering", "spurious"} <= set(found.runs[1].failures)
    assert "equal part" not in repr(found)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_template_fluctuates_once_and_only_once(is_frozen):
    """As large as the data, it doubles the variance, in batches and from scratch."""
    sample = drawn(FALLING * np.linspace(0.9, 1.1, 50), 3).values()
    model = bs.GaussianProcess(template=bs.Spectrum(EDGES, sample, sample))
    experiment = Experiment.of(as_spectra(TRUTH), model.tune(TRUTH) if is_frozen else model, None)
    assert "template fluctuates" in experiment.notes(None)[0]

    def pulls(tuned, values, _):
        return {
            "pulls": ((tuned.values if values is None else values) - tuned.truth) / FALLING**0.5
        }

    for whole in False, True:
        (batch,) = experiment.part(pulls, {"pulls": (50,)}, 10, whole)
        found = batch(np.random.default_rng(0), 1)["pulls"]
        assert found.var(axis=0, ddof=1).mean() == pytest.approx(1.9, rel=0.2)


def test_a_templates_noise_is_in_the_yields_and_in_their_errors():
    model = bs.GaussianProcess(template=bs.Spectrum(EDGES, FALLING, FALLING))
    settings = QUICK | {"signals": LINE, "strengths": (), "toys": 10, "searches": 50}
    found = bs.validate(TRUTH, 0.02, background=model, **settings)
    exact = bs.extract(TRUTH, LINE, background=bs.GaussianProcess(template=FALLING))
    (point,) = found.runs[0].yields
    assert point.error / exact.error == pytest.approx(np.sqrt(2), rel=0.15)
    assert point.pull_width == pytest.approx(1, abs=3 / np.sqrt(2 * point.toys))


@pytest.mark.parametrize("names", [("a",), ("a", "b")])
def test_every_study_takes_a_frozen_model_with_its_known_peak(names):
    def channels(make):
        return make(0) if len(names) == 1 else {name: make(n) for n, name in enumerate(names)}

    data = channels(lambda seed: drawn(FALLING + Z, seed))
    model = bs.GaussianProcess().tune(channels(lambda seed: drawn(FALLING + Z, 9 + seed)), KNOWN)
    settings = {"background": model, "strengths": [12], "toys": 10, "rng": 0}
    validation = bs.validate(data, 0.02, signals=LINE, **settings | {"strengths": ()})
    assert validation.passed
    assert validation.runs[0].model.endswith("frozen")
    np.testing.assert_allclose(validation.truth.values(), FALLING + Z, rtol=0.06)
    injection = bs.inject(data, LINE, width=0.02, false_alarm=0.3, **settings)
    assert (injection.whole, injection.rates.tolist()) == (True, [[1]])
    more = bs.project(data, 10, background=model)
    for each in more.values() if len(names) > 1 else [more]:
        np.testing.assert_allclose(each.values(), 10 * (FALLING + Z), rtol=0.06)


def test_the_reach_takes_a_frozen_model_of_several_channels():
    truth, settings = {"a": TRUTH, "b": TRUTH}, {"bins": (2, 4), "toys": 1000, "signal_toys": 20}
    frozen, plain = (
        bs.bump_hunt_reach(truth, LINE, background, z=2, rng=0, **settings)
        for background in (bs.ExpPolynomial(1).tune(truth), bs.ExpPolynomial(1))
    )
    assert frozen.events == pytest.approx(plain.events)


def test_a_projection_keeps_known_peaks_vetoes_and_a_templates_ripple():
    ripple = FALLING * (1 + 0.1 * np.sin(2 * np.arange(50)))
    data, models = (
        {"z": drawn(FALLING + Z), "ripple": drawn(ripple + Z)},
        [None, bs.GaussianProcess(template=ripple)],
    )
    more = bs.project(data, 10, known=KNOWN, veto=(150, 154), background=models, extend_to=170)
    np.testing.assert_allclose(more["z"].values()[:45], 10 * (FALLING + Z)[:45], rtol=0.04)
    np.testing.assert_allclose(more["ripple"].values()[:45], 10 * (ripple + Z)[:45], rtol=0.04)
    assert np.flatnonzero(more["z"].vetoed).tolist() == [45, 46]


def test_the_commands_take_all_of_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, scale in ("a.csv", 1), ("b.csv", 2):
        table = np.c_[EDGES[:-1], EDGES[1:], scale * (FALLING + Z), FALLING]
        np.savetxt(name, table, delimiter=",", header="low,high,events,simulated", comments="")
    model = "a.csv b.csv --known 91,0.03 --veto 150 154 --background-template simulated"
    signal = "--mass 130 --width 0.01+1.2/m --low-tail 1 3 --share 1 --share m/50 --scan 100 150"

    def run(line):
        outcome = CliRunner().invoke(main, f"{line} --json".split(), catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.stderr
        return json.loads(outcome.stdout)

    rest = f"{model} {signal} --strength 8 --toys 10 --no-plot"
    found = run(f"inject {rest} --scan-signal")
    assert found["rates"][0][0] > 0.9
    assert "CrystalBall" in found["method"]
    assert run(f"validate {rest}")["passed"]
    run(f"project {model} --scale 3 --output c.csv --output d.csv")
    np.testing.assert_allclose(bs.read_spectrum("d.csv").values(), 6 * (FALLING + Z))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"signals": tailed}, "as signal="),
        ({"signals": [130]}, "together with a width"),
        ({"signals": range(1000), "width": 0.02}, "up to 300 signals"),
        ({"veto": (120, 140)}, "is vetoed"),
        ({"truth": [TRUTH, TRUTH.with_values(0 * FALLING)]}, "channel 2: the truth has no events"),
        ({"truth": [TRUTH, TRUTH], "shares": [1]}, "2 numbers"),
    ],
)
def test_bad_input_is_refused(settings, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.inject(**{"truth": TRUTH, "signals": LINE} | settings)


@pytest.mark.parametrize("shape", [(36,), (6, 6)])
def test_a_background_as_uncertain_as_the_data_needs_root_two_the_signal(shape):
    edges, flat = [np.arange(count + 1.0) for count in shape], np.full(shape, 1e5)
    kind, signal = bs.Spectrum if len(shape) == 1 else bs.Spectrum2D, np.eye(36)[20].reshape(shape)
    settings = {"z": 3, "bins": 1, "toys": 1000, "signal_toys": 400, "rng": 0}
    exact, uncertain = (
        bs.bump_hunt_reach(kind(*edges, flat), signal, background, **settings).events
        for background in (None, kind(*edges, flat, flat))
    )
    assert uncertain / exact == pytest.approx(np.sqrt(2), rel=0.06)
