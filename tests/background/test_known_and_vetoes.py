"""Known resonances and vetoes, as parts of every background."""

import pickle

import declared
import numpy as np
import pytest
from click.testing import CliRunner
from harness import write_csv
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bumpscope as bs
from bumpscope.background.preparing import prepare_channels
from bumpscope.cli.main import main

EDGES = np.linspace(100, 200, 101)
FALLING = 4e5 * -np.diff(np.exp(-(EDGES - 100) / 40))
TRUE = bs.CrystalBall(130, 0.015, 1.2, 3)


def sample(*signals, seed=0):
    events = FALLING + sum(count * shape.in_bins(EDGES) for shape, count in signals)
    return bs.Spectrum(EDGES, np.random.default_rng(seed).poisson(events))


def known_peaks(fit):
    return [each for each in fit.peaks if each.kind == "peak (known)"]


@pytest.mark.parametrize(
    "rough",
    [
        bs.Gaussian(131, 0.02),
        bs.Gaussian(125, 0.012),
        bs.Gaussian(130, 0.004),
        bs.Gaussian(130, 0.05),
        bs.CrystalBall(129, 0.01, 2.5, 10),
        bs.Voigt(130.5, 0.01, 0.02),
        bs.Template(bs.Gaussian(130, 0.015).in_bins(EDGES)),
    ],
    ids=repr,
)
def test_a_roughly_declared_peak_is_no_excess(rough):
    found = bs.search(sample((TRUE, 1e5)), 0.015, known=[rough], toys=200, rng=0)
    assert found.global_p > 0.02
    assert found.goodness.p_value > 0.01
    peaks = known_peaks(found.background)
    assert len(peaks) == len(found.background.peaks)
    assert sum(each.effect.sum() for each in peaks) == pytest.approx(1e5, rel=0.12)
    assert max(peaks, key=lambda each: each.effect.max()).mass == pytest.approx(130, abs=0.5)


@pytest.mark.parametrize(
    "background", [None, bs.ExpPolynomial(2), bs.LogGP(), FALLING], ids=lambda b: type(b).__name__
)
def test_a_signal_is_found_beside_a_known_peak_on_any_background(background):
    spectrum = sample((TRUE, 1e5), (bs.Gaussian(170, 0.015), 1000))
    known = [bs.Gaussian(130, 0.015)]
    found = bs.search(spectrum, 0.015, known=known, background=background, toys=200, rng=0)
    assert found.mass == pytest.approx(170, abs=1.5)
    assert abs(found.events - 1000) < 3 * found.error < 500
    assert found.global_z > 3
    assert all(each.local_z < 4 for each in found.others)


def test_a_known_peak_that_is_absent_changes_nothing_far_away():
    spectrum, signal = sample(), bs.Gaussian(170, 0.015)
    plain, beside = (bs.extract(spectrum, signal, known=known) for known in (None, [TRUE]))
    assert beside.events == pytest.approx(plain.events, abs=0.3 * plain.error)
    assert beside.error == pytest.approx(plain.error, rel=0.1)


def test_toys_hold_the_known_peak_and_travel():
    spectrum = sample((TRUE, 1e5))
    tuned = pickle.loads(pickle.dumps(prepare_channels([spectrum], None, [TRUE])))
    toys = tuned.source().draw(np.random.default_rng(0), 200)
    assert toys.sum(axis=1).mean() == pytest.approx(spectrum.values().sum(), rel=1e-3)
    pulls = (toys - (fitted := tuned.refit(toys))) / np.sqrt(fitted)
    assert 0.85 < pulls.std() < 1


def test_false_alarms_beside_a_peak_of_another_shape():
    p = [declared.searched(declared.beside_a_known_peak, seed).global_p for seed in range(30)]
    assert stats.kstest(p, "uniform").pvalue > 0.01
    assert min(p) > 1e-3


def two_gaussians(share, stretch):
    core, wide = (bs.Gaussian(130, 0.015 * each).in_bins(EDGES) for each in (1, stretch))
    return bs.Template(core + share * wide)


@pytest.mark.parametrize("declared_as", [bs.Gaussian(131, 0.017), bs.CrystalBall(129, 0.013)])
@pytest.mark.parametrize(
    "true",
    [
        two_gaussians(0.1, 1.6),
        two_gaussians(0.3, 2),
        two_gaussians(0.2, 3),
        bs.CrystalBall(130, 0.015, 1.6, 2),
        bs.CrystalBall(130, 0.015, 1.5, 4, 1.3, 5),
    ],
)
def test_the_shape_of_ten_million_events_is_no_excess(true, declared_as):
    found = bs.search(sample((true, 1e7)), 0.015, known=[declared_as], toys=200, rng=0)
    assert found.global_z < 3
    assert found.goodness.p_value > 1e-3
    (peak,) = found.background.peaks
    assert peak.effect.sum() == pytest.approx(1e7 * true.in_bins(EDGES).sum(), rel=0.02)


def test_a_known_peak_outside_the_range_is_named():
    fit = bs.search(sample(), 0.015, known=[bs.Gaussian(3.1, 0.01)], toys=10, rng=0).background
    assert fit.peaks == ()
    assert "the known peak at 3.1 lies outside the range, and is not fitted" in fit.flags


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known": [130]}, "known takes shapes"),
        ({"known": "130"}, "known takes shapes"),
        ({"known": [TRUE] * 31}, "at most 30"),
        ({"known": [bs.Interference(130, 0.01, 0.02, 1.5)]}, "no dip"),
        ({"veto": [(150, 140)]}, "veto must be"),
        ({"veto": [(8500, 11000)]}, "no bin to veto"),
        ({"veto": [(100, 195)]}, "too few bins"),
    ],
)
def test_bad_declarations_are_refused(options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.search(sample(), 0.015, **options)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(100, 180), st.integers(2, 20), st.integers(0, 10**7))
def test_nothing_depends_on_what_a_veto_holds(low, length, junk):
    spectrum = sample()
    inside = spectrum.overlapping(low, low + length)
    one, other = (
        bs.search(each, 0.015, veto=[(low, low + length)], toys=50, rng=0)
        for each in (spectrum, spectrum.with_values(np.where(inside, junk, spectrum.values())))
    )
    assert (one.mass, one.local_z, one.global_p) == pytest.approx(
        (other.mass, other.local_z, other.global_p), rel=1e-4
    )
    assert (one.background.spectrum.vetoed == inside).all()


def test_a_veto_follows_the_bins():
    vetoed = sample().veto(120.5, 124)
    assert vetoed.values().sum() == sample().values().sum()
    assert np.flatnonzero(vetoed.restrict(110).rebin(2).vetoed).tolist() == [5, 6]
    assert bs.Spectrum(**vetoed.to_dict()) == vetoed != sample()


@pytest.mark.parametrize("text", ["130,0.015", "crystal-ball:130,0.015,1.5,n=3", "peak"])
def test_the_command_takes_known_peaks_and_vetoes(text, tmp_path):
    spectrum = sample((TRUE, 1e5), (bs.Gaussian(180, 0.005), 1e4))
    path, saved = tmp_path / "data.csv", tmp_path / "found.json"
    write_csv(path, EDGES, count=spectrum.values(), peak=1e4 * TRUE.in_bins(EDGES))
    options = f"--column count --width 0.015 --toys 100 --known {text} --veto 175 185"
    arguments = ["search", str(path), *options.split(), "--save", str(saved), "--no-plot"]
    outcome = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    found = bs.load(saved)
    assert found.local_z < 4
    assert [round(each.mass) for each in known_peaks(found.background)] == [130]


def test_a_channel_may_have_a_known_peak_or_a_veto_of_its_own():
    spike = (bs.Gaussian(180, 0.005), 1e4)
    channels = {"ee": sample((TRUE, 1e5)), "emu": sample(spike, seed=1)}
    declarations = {"known": [{"ee": TRUE}], "veto": {"emu": [(175, 185)]}}
    found = bs.search(channels, 0.015, **declarations, toys=100, rng=0)
    assert found.local_z < 4
    assert [len(fit.peaks) for fit in found.backgrounds] == [1, 0]
    assert [fit.spectrum.vetoed.sum() for fit in found.backgrounds] == [0, 10]
    measured = bs.measure(channels, [bs.Gaussian(160, 0.015)], free=(), **declarations)
    assert abs(measured.peaks[0].events) < 3 * measured.peaks[0].error


def test_a_blinded_known_peak_is_named():
    limits = bs.limits(sample((TRUE, 1e4)).blind(120, 140), [TRUE], known=[TRUE])
    assert any("the known peak at 130 is blinded" in note for note in limits.notes)


def test_the_fit_command_takes_them_and_refuses_an_empty_name(tmp_path):
    write_csv(path := tmp_path / "data.csv", EDGES, count=sample((TRUE, 1e5)).values())
    fit = CliRunner().invoke(
        main, ["fit", str(path), "--known", "130,0.015", "--veto", "170", "180"]
    )
    assert "peak (known)" in fit.output
    for text, message in (("", "is empty"), ("cb:91,.02", "gaussian, crystal-ball, voigt")):
        outcome = CliRunner().invoke(main, ["fit", str(path), "--known", text])
        assert outcome.exit_code == 1
        assert message in outcome.output
