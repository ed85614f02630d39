import json

import numpy as np
import pyhf
import pytest
from shapes import SHAPES, sample

import bumpscope as bs

# From pyhf and HEPData's validator.
pytestmark = pytest.mark.filterwarnings(
    "ignore:jsonschema.*:DeprecationWarning", "ignore::ResourceWarning"
)

SIGNAL = bs.Gaussian(800, 0.05)
ALL = bs.Systematics(0.03, 0.1, mass_scale=0.01, resolution=0.1, spurious_signal=30)


def is_valid(**where):
    from hepdata_validator.full_submission_validator import FullSubmissionValidator

    return FullSubmissionValidator().validate(**where)


def assert_pyhf_agrees(path, spectrum, signal, **options):
    """pyhf's CLs crosses 0.05 within 2% of our limits."""
    unit = bs.export_pyhf(path, spectrum, signal, **options).unit
    ours = bs.limits(spectrum, [signal], method="asymptotic", **options)
    workspace = pyhf.Workspace(json.loads(path.read_text()))
    model = workspace.model()
    for index, limit in enumerate((ours.observed[0], ours.expected[0, 2])):
        if np.isfinite(limit):
            below, above = (
                pyhf.infer.hypotest(mu, workspace.data(model), model, return_expected=True)[index]
                for mu in limit / unit * np.array([0.98, 1.02])
            )
            assert below > 0.05 > above


@pytest.mark.parametrize("mass", [220, 800, 1650])
def test_pyhf_finds_our_limits(tmp_path, data, mass):
    assert_pyhf_agrees(tmp_path / "w.json", data, bs.Gaussian(mass, 0.05))


def test_pyhf_agrees_with_systematics_beside_another_peak(tmp_path, truth):
    spectrum = sample(truth, 2, 2500 * bs.Gaussian(600, 0.05).in_bins(truth.edges))
    assert_pyhf_agrees(tmp_path / "w.json", spectrum, SIGNAL, systematics=ALL)
    assert "background_01" in (tmp_path / "w.json").read_text()


def test_pyhf_agrees_on_two_channels_with_empty_bins(tmp_path):
    spectra = [sample(SHAPES[name].spectrum(2e4), 0) for name in ("dijet, empty tail", "dijet")]
    options = {"background": bs.Dijet(3), "shares": [2, 1]}
    assert_pyhf_agrees(tmp_path / "w.json", spectra, bs.Gaussian(3000, 0.05), **options)


def test_pyhf_gives_the_expected_limit_while_blind(tmp_path, data):
    assert_pyhf_agrees(tmp_path / "w.json", data.blind(680, 920), SIGNAL)


def test_the_bounds_leave_room_for_a_large_excess(tmp_path):
    bs.export_pyhf(
        tmp_path / "w.json", bs.Spectrum([0, 1], [500]), bs.Template([1e-3]), background=[400]
    )
    workspace = pyhf.Workspace(json.loads((tmp_path / "w.json").read_text()))
    model = workspace.model()
    p = pyhf.infer.hypotest(0, workspace.data(model), model, test_stat="q0")
    assert p == pytest.approx(7.5e-7, rel=0.02)


@pytest.mark.parametrize("variances", [None, [18, 2, 0]])
def test_counts_with_an_empty_bin_pass_the_validator_and_read_back(tmp_path, variances):
    spectrum = bs.Spectrum([0.123456789, 1, 2, 3], [9, 1, 0], variances)
    bs.export_hepdata(tmp_path / "tables", spectrum)
    assert is_valid(directory=str(tmp_path / "tables"))
    back = bs.read_spectrum(tmp_path / "tables" / "spectrum.yaml")
    assert back.edges.tolist() == spectrum.edges.tolist()
    assert back.values().tolist() == [9, 1, 0]
    assert back.variances()[:2] == pytest.approx(spectrum.variances()[:2])


def test_limits_with_bands_of_no_width_pass_the_validator(tmp_path, data):
    empty = bs.limits(bs.Spectrum([0, 1], [0]), bs.Template([1]), background=[0.01])
    blind = bs.limits(data.blind(680, 920), [SIGNAL, bs.Gaussian(1300, 0.05)], luminosity=36)
    bs.export_hepdata(tmp_path / "all.zip", empty, blind, keywords={"cmenergies": [13000]})
    assert is_valid(archive=str(tmp_path / "all.zip"))


def test_a_folder_with_files_is_left_alone(tmp_path, data):
    (tmp_path / "submission.yaml").write_text("edited by hand")
    with pytest.raises(bs.InputError, match="in use"):
        bs.export_hepdata(tmp_path, data)
    assert (tmp_path / "submission.yaml").read_text() == "edited by hand"
