"""Published results, with the default ladder of widths and with each experiment's resolution."""

import pytest

import bumpscope as bs


@pytest.mark.parametrize("ladder", [True, False])
@pytest.mark.parametrize(
    ("name", "width", "masses", "least_z"),
    [
        ("atlas_hgg_2012", 0.015, (125, 128), 3.5),
        ("cms_open_psi2s", 0.008, (3.675, 3.695), 10),
        ("lhcb_jpsip_pentaquark", 0.0012, (4.435, 4.462), 7),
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
    if "pentaquark" in name:
        assert found.others[0].mass == pytest.approx(4.312, abs=0.002)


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
