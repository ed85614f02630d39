"""Cross-sections, intervals at any level, and limits against a theory for each width."""

import numpy as np
import pytest
import yaml
from scipy import optimize, special

import bumpscope as bs

pytestmark = pytest.mark.filterwarnings(
    "ignore:jsonschema.*:DeprecationWarning", "ignore::ResourceWarning"
)
MASSES, NATURAL = np.linspace(500, 1400, 10), (0.01, 0.1)
THEORY = {0.01: ([400, 1500], [400, 1]), 0.1: ([400, 1200], [1200, 3])}


def table(folder, name):
    content = yaml.safe_load((folder / name).read_text())
    return content["independent_variables"], content["dependent_variables"]


@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
def test_a_count_has_the_poisson_interval_at_any_level(level):
    seen, options = bs.Spectrum([0, 1], [130]), {"luminosity": 139, "efficiency": 0.5}
    found = bs.extract(seen, bs.Template([1]), background=[100], level=level, **options)

    def excess(events):
        return 2 * special.kl_div(130, 100 + events) - special.chdtri(1, 1 - level)

    ends = np.array([optimize.brentq(excess, 30, far) for far in (-90, 200)])
    assert [found.low, found.high] == pytest.approx(ends, abs=0.03)
    assert found.error == pytest.approx(130**0.5, rel=0.01)
    assert found.cross_section == pytest.approx(30 / 69.5, rel=1e-3)
    assert found.cross_section_interval == pytest.approx(ends / 69.5, abs=1e-3)
    assert f"{100 * level:g}% interval" in repr(found)


def test_a_yield_goes_to_hepdata_with_its_impacts(tmp_path, data, truth):
    options = {"luminosity": 10, "level": 0.9, "systematics": bs.Systematics(0.1)}
    found = bs.extract(data, bs.Gaussian(800, 0.05), background=truth, **options)
    bs.export_hepdata(tmp_path, found)
    _, (events, cross_section, down, *_) = table(tmp_path, "yield.yaml")
    (cell,) = cross_section["values"]
    assert cell["value"] == pytest.approx(events["values"][0]["value"] / 10)
    assert cell["value"] + cell["errors"][0]["asymerror"]["plus"] == pytest.approx(found.high / 10)
    assert down["values"][0]["value"] == found.pulls[0].impact_down


def test_each_natural_width_meets_its_own_theory(tmp_path, data, truth):
    signals = [bs.Voigt(m, 0.02 + 10 / m, natural) for natural in NATURAL for m in MASSES]
    found = bs.limits(data, signals, background=truth, luminosity=10, theory=THEORY)
    found.save(tmp_path / "limits.json")
    found = bs.load(tmp_path / "limits.json")
    for number, (natural, rows) in enumerate(zip(NATURAL, found.curves(), strict=True)):
        alone = [signals[row] for row in rows]
        alone = bs.limits(data, alone, background=truth, luminosity=10, theory=THEORY[natural])
        (low, high), (first, last) = THEORY[natural]
        theory = first * (last / first) ** ((MASSES - low) / (high - low))
        strengths = np.where(high >= MASSES, alone.observed / 10 / theory, np.nan)
        assert found.observed_strength[rows] == pytest.approx(strengths, rel=2e-3, nan_ok=True)
        assert np.ravel(found.excluded(number)) == pytest.approx(np.ravel(alone.excluded()), 1e-3)
        assert found.excluded(number)
    assert "excluded at width 10.00%" in repr(found)
    ticks = found.plot(kind="map").get_yticklabels()
    assert [each.get_text() for each in ticks] == ["1.00%", "10.00%"]
    bs.export_hepdata(tmp_path / "tables", found)
    (_, widths), columns = table(tmp_path / "tables", "limits.yaml")
    assert {cell["value"] for cell in widths["values"]} == set(NATURAL)
    assert columns[2]["values"][0]["value"] == found.observed_strength[0]


@pytest.mark.parametrize(
    ("shape", "name", "label"),
    [
        (lambda m, w: bs.Gaussian(m, w / 1000), "σ / m", "2.00%"),
        (lambda m, w: bs.Gaussian(m, sigma=w), "σ", "20 GeV"),
        (lambda m, w: bs.Voigt(m, 0.02, gamma=w), "Γ", "20 GeV"),
        (lambda m, w: bs.Gaussian(m, w / 1000 + 10 / m), "", "3.00% to 4.00%"),
    ],
)
def test_curves_are_labelled_by_the_width_that_was_given(data, truth, shape, name, label):
    signals = [shape(mass, width) for width in (20, 45) for mass in (500, 700, 1000)]
    found = bs.limits(data, signals, background=truth)
    assert (found.width_name, found.describe_width(found.curves()[0])) == (name, label)


def test_a_theory_for_another_width_is_refused(data, truth):
    with pytest.raises(bs.InputError, match=r"widths \[0.01, 0.1\], and the signals have \[0.05\]"):
        bs.limits(data, bs.Gaussian(800, 0.05), background=truth, theory=THEORY)
