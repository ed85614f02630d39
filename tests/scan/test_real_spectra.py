"""Published results, with the default ladder of widths and with each experiment's resolution."""

import dimuons
import numpy as np
import pytest

import bumpscope as bs


@pytest.mark.parametrize("ladder", [True, False])
@pytest.mark.parametrize(
    ("name", "width", "masses", "least_z"),
    [
        ("atlas_hgg_2012", 0.015, (125, 128), 3.5),
        ("cms_open_psi2s", 0.008, (3.675, 3.695), 10),
        ("atlas_diphoton_750_3fb", 0.04, (725, 765), 3),
        ("atlas_diphoton_139fb", 0.01, (680, 690), 3),
        ("atlas_diphoton_139fb_1gev", 0.01, (680, 690), 3),
    ],
)
def test_published_excesses_are_the_greatest(shared_data, name, width, masses, least_z, ladder):
    spectrum = bs.read_spectrum(shared_data / "spectra" / f"{name}.csv")
    found = bs.search(spectrum, None if ladder else width, toys=50, rng=0)
    assert masses[0] < found.mass < masses[1]
    assert found.local_z > least_z


@pytest.mark.parametrize("width", [0.0012, None])
def test_the_three_pentaquarks_are_listed(shared_data, width):
    found = bs.search(read(shared_data, "lhcb_jpsip_pentaquark"), width, toys=50, rng=0)
    assert above_five_sigma(found) == pytest.approx([4.3119, 4.4403, 4.4573], abs=0.002)
    assert found.global_z > 4


@pytest.mark.parametrize("ladder", [True, False])
@pytest.mark.parametrize(
    ("name", "width"),
    [("atlas_dijet_37fb", 0.05), ("cms_dijet_36fb", 0.05), ("cms_dijet_scouting_27fb", 0.07)],
)
def test_dijet_spectra_have_no_signal(shared_data, name, width, ladder):
    spectrum = bs.read_spectrum(shared_data / "spectra" / f"{name}.csv")
    found = bs.search(spectrum, None if ladder else width, toys=2000, rng=0)
    assert found.global_p > 0.02
    assert found.background.p_value > 0.05


def read(shared_data, name):
    return bs.read_spectrum(shared_data / "spectra" / f"{name}.csv")


def above_five_sigma(found):
    return sorted(each.mass for each in (found, *found.others) if each.local_z > 5)


def test_the_dimuons_hold_their_six_resonances_and_nothing_else(shared_data):
    spectrum = read(shared_data, "cms_open_dimuon_2012").restrict(1.2, 150)
    found = bs.search(spectrum, 0.012, toys=20, rng=0)
    known = [3.0969, 3.6861, 9.4604, 10.0234, 10.3551, 91.188]
    excesses = sorted((found, *found.others), key=lambda each: -each.global_z)
    assert sorted(each.mass for each in excesses[:6]) == pytest.approx(known, rel=0.006)
    assert excesses[5].global_z > 10
    # A bend of the trigger's turn-on may be listed, with the feature that explains it as well.
    assert excesses[6].global_z < 3
    assert all(each.local_z < 5 or (each.rival and each.robust_z < 4.5) for each in excesses[6:])
    assert not found.goodness.failed
    # The Υ states are far narrower than the resolution, so all three show that alone.
    widths = [peak.reach / peak.mass for peak in found.background.peaks if 9 < peak.mass < 11]
    assert max(widths) < 1.25 * min(widths)


@pytest.mark.parametrize(("low", "high", "share"), [(1.5, 18, 0.5), (2, 40, 0.1)])
def test_tails_do_not_take_the_continuum(shared_data, low, high, share):
    """The two ψ hold little more than the events that stand above their side bands."""
    spectrum = dimuons.part(read(shared_data, "cms_open_dimuon_2012"), low, high, share, seed=0)
    peaks = bs.GaussianProcess().fit(spectrum).peaks
    for mass in dimuons.RESONANCES[:2]:
        ends = np.searchsorted(spectrum.edges, [0.95 * mass, 1.05 * mass])
        values = spectrum.values()
        sides = np.mean([values[ends[0] - 3 : ends[0]], values[ends[1] : ends[1] + 3]])
        counted = np.sum(values[slice(*ends)] - sides)
        peak = min(peaks, key=lambda each: abs(each.mass - mass))
        assert 1 < peak.effect.sum() / counted < 1.35


@pytest.mark.parametrize("limits", [(11, 70), (15, 30), (19, 45), (0.25, 0.5)])
def test_a_trigger_or_rounding_in_the_dimuons_is_no_discovery(shared_data, limits):
    spectrum = read(shared_data, "cms_open_dimuon_2012").restrict(*limits)
    assert bs.search(spectrum, 0.012, toys=300, rng=0).global_z < 3


@pytest.mark.parametrize("name", ["cms_open_zmumu", "cms_open_4l"])
def test_the_z_boson_stands_alone(shared_data, name):
    found = bs.search(read(shared_data, name), toys=20, rng=0)
    assert above_five_sigma(found) == pytest.approx([91.188], rel=0.01)
    assert found.global_z > 3


@pytest.mark.parametrize(
    ("name", "width", "masses"),
    [
        ("atlas_diphoton_139fb", 0.01, np.linspace(1200, 1600, 81)),
        ("atlas_dijet_37fb", 0.15, np.linspace(4500, 7700, 129)),
    ],
)
def test_expected_limits_are_continuous_in_the_mass(shared_data, name, width, masses):
    found = bs.limits(read(shared_data, name), [bs.Gaussian(mass, width) for mass in masses])
    assert np.abs(np.diff(np.log(found.expected), 2, axis=0)).max() < 0.03
