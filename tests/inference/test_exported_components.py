"""Known peaks, templates, vetoes and signed signals in the exports."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from limits_components import CASES, pyhf_over_ours

import bumpscope as bs

# From pyhf and HEPData's validator.
pytestmark = pytest.mark.filterwarnings(
    "ignore:jsonschema.*:DeprecationWarning", "ignore::ResourceWarning"
)
DIP = bs.Interference(800, 0.02, 0.03)


@pytest.mark.parametrize(
    "name", ["above a peak of 100,000", "above a peak of 200, sparse", "template of 2,000, sparse"]
)
def test_pyhf_reproduces_limits_with_known_peaks_and_templates(tmp_path, name):
    data, options = CASES[name].draw(1)
    ratios = pyhf_over_ours(tmp_path / "w.json", data, CASES[name].signal, **options)
    assert ratios == pytest.approx([1, 1], abs=0.01)


def test_pyhf_reproduces_limits_from_the_counts_of_both_regions(tmp_path):
    case = replace(CASES["control region with leakage"], bins=16, events=1e6)
    (data, options), signal = case.draw(1), bs.Gaussian(case.mass, 0.06)
    assert pyhf_over_ours(tmp_path / "w.json", data, signal, **options) == pytest.approx(
        1, abs=0.01
    )
    seen = json.loads((tmp_path / "w.json").read_text())["observations"]
    for suffix, region in (("1", data), ("1_control", options["background"].control)):
        written = next(each["data"] for each in seen if each["name"] == f"channel_{suffix}")
        assert written == pytest.approx(region.values())


def test_a_signed_signal_goes_to_pyhf_alone(tmp_path, data):
    assert pyhf_over_ours(tmp_path / "w.json", data, DIP) == pytest.approx([1, 1], abs=0.01)
    with pytest.raises(bs.InputError, match="dip"):
        bs.export_combine(tmp_path / "c.txt", data, DIP)


def test_hepdata_holds_each_component(tmp_path):
    data, options = CASES["template and peak"].draw(1)
    signals = [bs.Gaussian(mass, 0.03) for mass in (2300, 2600)]
    limits = bs.limits(data, signals, veto=(2500, 2680), luminosity=10, **options)
    bs.export_hepdata(tmp_path, limits)

    def columns(name):
        return yaml.safe_load((tmp_path / name).read_text())["dependent_variables"]

    seen, background, template, peak = (
        np.array([cell["value"] for cell in each["values"]]) for each in columns("spectrum.yaml")
    )
    assert (background + peak).sum() == pytest.approx(seen.sum(), rel=0.01)
    assert peak.sum() == pytest.approx(1e4, rel=0.2)
    assert template == pytest.approx(options["background"].template.values(), rel=0.01, abs=4)
    assert "template stat" in (tmp_path / "spectrum.yaml").read_text()
    assert "2500 to 2680 GeV are vetoed" in " ".join(
        (tmp_path / "submission.yaml").read_text().split()
    )
    observed, _, local_p = columns("limits.yaml")
    assert observed["header"]["name"].endswith("times acceptance")
    assert [cell["value"] for cell in local_p["values"]] == [limits.local_p[0], "-"]
