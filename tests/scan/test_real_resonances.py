"""A real resonance is listed and claimed, and a false one is neither."""

import backgrounds
import discoveries
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from shapes import SHAPES, sample

import bumpscope as bs

FALLING = SHAPES["exponential"].spectrum(1e5)


def listed(found, above=5):
    return np.array([each.mass for each in (found, *found.others) if each.local_z > above])


@pytest.mark.parametrize(
    ("name", "masses", "within"),
    [
        ("besiii_phi", [1.0195], 0.002),
        ("besiii_xi", [1.69, 1.82], 0.01),
        ("besiii_zc3900", [3.895, 3.45], 0.03),
        ("belle_zb", [10.66, 10.615], 0.012),
        ("bes_f0_980", [0.96, 1.77], 0.03),
        ("cms_x6900", [6.927], 0.02),
        ("cms_open_upsilon_1s", [9.45], 0.02),
    ],
)
def test_published_resonances_are_listed(shared_data, name, masses, within):
    found = bs.search(bs.read_spectrum(shared_data / "peaks" / f"{name}.csv"), toys=200, rng=0)
    assert np.abs(listed(found)[:, None] - masses).min(axis=0) == pytest.approx(0, abs=within)
    assert max(each.smooth_global_z for each in (found, *found.others)) > 5
    assert "no significant excess" not in repr(found)
    assert found.local_z > 5


@pytest.mark.parametrize("name", ["lhcb_like_sign_kk", "cleo_like_sign_pipi", "cleo_like_sign_kpi"])
def test_like_sign_pairs_hold_none(shared_data, name):
    found = bs.search(bs.read_spectrum(shared_data / "peaks" / f"{name}.csv"), toys=500, rng=0)
    assert found.global_z < 3.5


def test_crowded_spectra_are_resolved():
    """The short form of benchmarks/discoveries.py, where nine in ten are right."""
    assert sum(discoveries.is_resolved(seed)[0] for seed in range(10)) >= 7


def test_the_global_significance_grows_with_the_peak():
    case = backgrounds.Case(FALLING.edges, FALLING.values(), 0.012, None)
    spectra = (sample(FALLING, 0, case.signal(130, z)) for z in (25, 50, 100, 200))
    zs = np.array([bs.search(each, 0.012, toys=50, rng=0).global_z for each in spectra])
    assert zs[2] > 20
    assert zs[1:] / zs[:-1] == pytest.approx(2, rel=0.3)


def test_every_excess_has_four_significances_in_order():
    signals = sum(
        n * bs.Gaussian(m, 0.012).in_bins(FALLING.edges) for m, n in [(115, 900), (140, 330)]
    )
    found = bs.search(sample(FALLING, 0, signals), 0.012, toys=3000, rng=0)
    for each in (found, *found.others):
        assert each.global_z <= each.robust_z <= each.local_z
        assert each.global_z <= each.smooth_global_z <= each.local_z
    # The second peak's trials factor is the one that toys give it when it is alone.
    second = sample(FALLING, 0, 330 * bs.Gaussian(140, 0.012).in_bins(FALLING.edges))
    alone, other = bs.search(second, 0.012, toys=3000, rng=0), found.others[0]
    factors = [stats.norm.logsf(x.global_z) - stats.norm.logsf(x.robust_z) for x in (alone, other)]
    assert other.mass == pytest.approx(140, abs=1.5)
    assert factors[1] == pytest.approx(factors[0], abs=0.5)


def test_a_bump_that_cuts_leave_is_no_discovery_in_any_analysis():
    spectrum, case, _ = discoveries.generated(backgrounds.pair_cuts, 50002)
    found = bs.search(spectrum, toys=200, rng=0)
    signal = bs.Gaussian(found.mass, found.width)
    hunt, one = bs.bump_hunt(spectrum, toys=500, rng=0), bs.extract(spectrum, signal)
    assert min(found.local_z, hunt.local_z, one.local_z) > 7
    assert max(found.global_z, hunt.global_z) < 4.5
    assert "explains it nearly as well" in one.summary().verdict
    local_zs = one.robust_z, np.nanmax(bs.limits(spectrum, case.width).robust_z)
    assert max(local_zs) < found.robust_z + 0.5


@pytest.mark.parametrize(("family", "seed"), [("pair_cuts", 1048), ("two_triggers", 1085)])
def test_a_hunt_claims_no_more_for_a_bump_that_is_fitted_as_several_peaks(family, seed):
    spectrum = discoveries.generated(getattr(backgrounds, family), seed)[0]
    found = bs.bump_hunt(spectrum, toys=300, rng=0)
    assert found.local_z > 10
    assert found.global_z < 4.5


def test_an_undecided_peak_is_said_to_be_one(shared_data):
    spectrum = bs.read_spectrum(shared_data / "peaks" / "cms_open_upsilon_1s.csv")
    found = bs.search(spectrum, toys=200, rng=0)
    assert found.global_z < 5 < found.smooth_global_z
    assert 'features="edges"' in found.summary().verdict
    assert found.rival_background.sum() == pytest.approx(spectrum.values().sum(), rel=0.02)


@settings(max_examples=4, derandomize=True)
@given(st.integers(0, 10**6), st.floats(-0.5, 0.5), st.floats(0.8, 1.25), st.integers(1, 8))
def test_a_limit_does_not_hang_on_order_starts_or_empty_bins(seed, shift, stretch, empty):
    peaks = [bs.CrystalBall(115, 0.015, 1.3, 4), bs.Voigt(140, 0.01, 0.02)]
    data = sample(FALLING, seed, sum(2e4 * each.in_bins(FALLING.edges) for each in peaks))
    edges = np.append(data.edges, data.edges[-1] + data.widths[-1] * np.arange(1, empty + 1))
    padded = bs.Spectrum(edges, np.pad(data.values(), (0, empty)))
    known = [bs.Gaussian(115, 0.015), bs.Gaussian(140, 0.015)]
    moved = [bs.Gaussian(each.mass * (1 + 0.015 * shift), 0.015 * stretch) for each in known[::-1]]
    signals = [bs.Gaussian(mass, 0.012) for mass in (105, 127, 153)]
    ours, theirs = bs.limits(data, signals, known=known), bs.limits(padded, signals, known=moved)
    assert theirs.observed == pytest.approx(ours.observed, rel=0.1)
    assert theirs.local_z == pytest.approx(ours.local_z, abs=0.3)


def test_an_undeclared_neighbour_is_not_taken_into_a_known_peak():
    known, neighbour = bs.Gaussian(125, 0.012), bs.Gaussian(130, 0.012)
    events = 3e4 * known.in_bins(FALLING.edges) + 6e3 * neighbour.in_bins(FALLING.edges)
    found = bs.search(sample(FALLING, 0, events), 0.012, known=[known], toys=20, rng=0)
    assert listed(found) == pytest.approx([130], abs=0.5)
