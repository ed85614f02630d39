"""A hunt beside known resonances, across a veto, and on a template."""

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import bumpscope as bs
from bumpscope.cli.main import main

EDGES = np.linspace(60, 160, 51)
FALLING = 4000 * np.exp(-np.arange(50) / 20)
Z = 30_000 * bs.Gaussian(91, 0.025).in_bins(EDGES)
BUMP = 330 * (np.abs(np.arange(50) - 35.5) < 1)
DATA = bs.Spectrum(EDGES, np.random.default_rng(0).poisson(FALLING + Z + BUMP))
SETTINGS = {"bins": (2, 6), "toys": 300, "rng": 0}


@pytest.mark.parametrize("background", [None, bs.ExpPolynomial(1), FALLING])
def test_a_bump_is_found_beside_a_known_peak(background):
    found = bs.bump_hunt(DATA, background, known=[bs.Gaussian(90.5, 0.03)], **SETTINGS)
    assert found.interval == (130, 134)
    assert found.global_z > 5
    assert not found.goodness.failed
    assert found.scanned.expected[15] == pytest.approx((FALLING + Z)[15], rel=0.03)


@pytest.mark.parametrize("background", [None, FALLING])
def test_no_window_holds_a_vetoed_bin(background):
    found = bs.bump_hunt(DATA.veto(80, 102), background, **SETTINGS)
    low, high = found.scanned.ranges.T
    assert found.interval == (130, 134)
    assert np.all((high <= 80) | (low >= 102))
    assert not found.goodness.failed


def test_the_noise_of_a_template_makes_no_bump():
    """The template is tilted, has a ripple that no smooth fit follows, and as few events."""
    generator, truth = np.random.default_rng(1), FALLING * (1 + 0.2 * np.sin(np.arange(50)))
    p = []
    for seed in range(15):
        data, sample = generator.poisson([truth, truth * np.linspace(0.8, 1.2, 50)])
        model = bs.GaussianProcess(template=bs.Spectrum(EDGES, sample, sample))
        found = bs.bump_hunt(bs.Spectrum(EDGES, data), model, **SETTINGS | {"rng": seed})
        assert not found.goodness.failed
        p.append(found.global_p)
    assert stats.kstest(p, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"veto": [(80, 102)]}, r"spectrum.veto\(low, high\)"),
        ({"known": [91]}, "known takes shapes"),
        ({"known": [bs.Gaussian(91, 0.03)], "normalise": True}, "without known peaks"),
    ],
)
def test_bad_input_is_refused(settings, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.bump_hunt(DATA, FALLING, **settings)


@pytest.mark.parametrize(
    "options", ["--known 91,0.03", "--veto-range 80 102", "--background-template simulated"]
)
def test_the_command_takes_them(options, tmp_path):
    table, path = np.c_[EDGES[:-1], EDGES[1:], DATA.values(), FALLING + Z], tmp_path / "data.csv"
    np.savetxt(path, table, delimiter=",", header="low,high,count,simulated", comments="")
    line = ["bump-hunt", str(path), *options.split(), "--bins", "2", "6", "--toys", "200"]
    outcome = CliRunner().invoke(main, [*line, "--no-plot"], catch_exceptions=False)
    assert "significant excess at 130 to 134" in outcome.stdout
