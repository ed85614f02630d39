"""Inputs that would give a wrong number if they were taken at face value."""

import json
import re
from pathlib import Path

import hist
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import bumpscope as bs
from bumpscope.cli.main import main

EDGES = np.arange(1000.0, 2001, 25)
MEANS = 20_000 * np.exp(-np.arange(40) / 6)
COUNTS = np.random.default_rng(0).poisson(MEANS)
PEAK = np.exp(-(((EDGES[:-1] + 12.5 - 1500) / 50) ** 2) / 2)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, columns, edges=EDGES, unit=""):
    bins = {f"low{unit}": edges[:-1], f"high{unit}": edges[1:]}
    pd.DataFrame(bins | columns).to_csv(name, index=False)
    return name


def run(line):
    outcome = CliRunner().invoke(main, f"{line} --json", catch_exceptions=False)
    return json.loads(outcome.stdout) if outcome.exit_code == 0 else outcome.stderr


@pytest.mark.parametrize("header", ["dN/dm", "Events / GeV", "density"])
@pytest.mark.parametrize("rounded", [False, True])
def test_a_scaled_density_with_errors_is_asked_about(header, rounded):
    values = (3.7 * COUNTS).round(0 if rounded else 3)
    path = write("a.csv", {header: values, "error": 3.7 * COUNTS**0.5})
    with pytest.raises(bs.InputError, match="--values counts or --values density"):
        bs.read_spectrum(path)
    np.testing.assert_allclose(bs.read_spectrum(path, values="density").values(), 25 * values)


def test_weights_that_fall_with_the_width_belie_a_header_of_counts():
    edges = np.geomspace(1000, 4000, 41)
    scale = 0.37 / np.diff(edges)
    path = write("a.csv", {"events": scale * COUNTS, "sumw2": scale**2 * COUNTS}, edges)
    with pytest.raises(bs.InputError, match="--values"):
        bs.read_spectrum(path)


@pytest.mark.parametrize(
    ("header", "background"),
    [("y", "b.csv"), ("dN/dm", "b.csv"), ("events", "b.csv,values=density"), ("fit", "fit")],
)
def test_a_background_per_gev_beside_data_in_counts(header, background):
    write("a.csv", {"count": COUNTS, "fit": MEANS / 25})
    write("b.csv", {header: MEANS / 25})
    fit = run(f"fit a.csv --values counts --background {background}")
    assert fit["spectrum"]["values"] == COUNTS.tolist()
    np.testing.assert_allclose(fit["expected"], MEANS)


def test_the_datas_options_are_not_the_backgrounds():
    write("a.csv", {"y": COUNTS / 25})
    write("b.csv", {"y": MEANS})
    write("c.csv", {"dN/dm": MEANS / 9})
    np.testing.assert_allclose(
        run("fit a.csv --values density --background b.csv")["expected"], MEANS
    )
    assert "c.csv,values=density" in run("fit a.csv --values density --background c.csv")


def test_a_background_with_some_errors_of_0():
    errors = np.where(np.arange(40) % 3, 0.01 * MEANS, 0)
    write("a.csv", {"count": COUNTS, "fit": MEANS, "fit_err": errors})
    fit = run("fit a.csv --background fit")
    np.testing.assert_allclose(fit["expected"], MEANS)
    assert "with errors" in fit["model"]


@pytest.mark.parametrize("form", ["sum", "area", "cross-section", "negative"])
def test_a_template_in_any_normalisation(form):
    edges = np.r_[EDGES[:20], EDGES[20::2]]
    shares = bs.Spectrum(EDGES, PEAK / PEAK.sum()).rebin(edges).values()
    columns = {
        "sum": {"y": shares},
        "area": {"y": shares / np.diff(edges)},
        "cross-section": {"yield [pb]": 3 * shares},
        "negative": {"events": np.r_[-0.01, 100 * shares[1:]]},
    }
    write("t.csv", columns[form], edges)
    template = bs.Template(bs.read_spectrum("t.csv", role="template"))
    np.testing.assert_allclose(template.shares, shares, atol=1e-9)
    write("a.csv", {"count": MEANS + 500 * PEAK / PEAK.sum(), "fit": MEANS})
    found = run("extract a.csv --background fit --template t.csv --no-plot")
    assert found["events"] == pytest.approx(500, rel=0.03)


def test_an_array_as_a_template_may_be_slightly_negative():
    assert bs.Template([1, 3, -0.01]).shares.tolist() == [0.25, 0.75, 0]
    with pytest.raises(bs.InputError, match="negative"):
        bs.Template([1, 3, -1])


@pytest.mark.parametrize(("factor", "bins"), [(50, 16), (1000, 6), (5, 16), (2, 36)])
def test_a_prescale_without_errors_is_refused(factor, bins):
    values = COUNTS.copy()
    values[:bins] = factor * np.random.default_rng(1).poisson(10 * MEANS[:bins] / factor)
    cause = rf"multiples of {factor:,}.*error of each bin"
    with pytest.raises(bs.InputError, match=cause):
        bs.read_spectrum(write("a.csv", {"count": values}))
    for analysis in (bs.search, bs.bump_hunt):
        with pytest.raises(bs.InputError, match=cause):
            analysis(bs.Spectrum(EDGES, values))
    declared = bs.read_spectrum("a.csv", poisson=True)
    assert bs.extract(declared, bs.Gaussian(1800, 0.02), background=values * 1.0).events == (
        pytest.approx(0, abs=0.1)
    )


def test_counts_and_curves_are_never_taken_for_scaled_ones():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        means = 10 ** rng.uniform(-3, 5) * MEANS * (1 + rng.uniform(0, 3) * PEAK)
        for values in (rng.poisson(means), means):
            read = bs.read_spectrum(write("a.csv", {"count": values}))
            np.testing.assert_allclose(read.values(), values)


@pytest.mark.parametrize("weight", [0.37, 37.51])
@pytest.mark.parametrize("errors", [False, True])
def test_weighted_sums_without_their_own_errors_are_refused(weight, errors):
    sums = weight * COUNTS * np.random.default_rng(0).normal(1, 1e-3, 40)
    path = write("a.csv", {"events": sums} | ({"error": sums**0.5} if errors else {}))
    with pytest.raises(bs.InputError, match=r"error of each bin, or --poisson"):
        bs.read_spectrum(path)
    np.testing.assert_allclose(bs.read_spectrum(path, poisson=True).variances(), sums)


@pytest.mark.parametrize("axes", [1, 2])
def test_a_hist_that_lost_its_variances_is_refused(axes):
    filled = hist.Hist(*[hist.axis.Regular(3, 0, 3)] * axes).fill(*[[0.5, 1.5]] * axes, weight=50)
    with pytest.raises(bs.InputError, match="variances are unknown"):
        bs.bump_hunt(filled, np.ones([3] * axes))


ERRORS = 36 * COUNTS**0.5
SPELT = {
    **dict.fromkeys(("error_sq", "err^2", "σ²", "Squared error", "sum_w2", "sigma**2"), ERRORS**2),
    **dict.fromkeys(("±", "+/-", "sigma_events", "delta N", "Error [events]"), ERRORS),
    **{
        f"error {n}": [f"{sign}{e}" for e in ERRORS]
        for n, sign in {"a": "±", "b": "+/- ", "c": "+-"}.items()
    },
}


@pytest.mark.parametrize("name", [*SPELT, "beside"])
def test_errors_however_they_are_spelt(name):
    beside = {"events": [f"{36 * n} ± {e}" for n, e in zip(COUNTS, ERRORS, strict=True)]}
    columns = {"events": 36 * COUNTS, name: SPELT[name]} if name in SPELT else beside
    spectrum = bs.read_spectrum(write("a.csv", columns))
    np.testing.assert_allclose([spectrum.values(), spectrum.variances()], [36 * COUNTS, ERRORS**2])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"count": COUNTS, "err2": ERRORS}, "or its square"),
        ({"count": COUNTS, "error": [f"({each})" for each in ERRORS]}, "line 2 .* column 'error'"),
        ({"count": 10**13 * COUNTS + 1}, r"bin 0 .* limit is 1e\+15"),
    ],
)
def test_what_cannot_be_used_is_refused(columns, cause):
    (line,) = run(f"fit {write('a.csv', columns)}").splitlines()
    assert re.search(cause, line)


@pytest.mark.parametrize(("low", "high"), [(-1e30, 1e30), (975, 99_999), (-np.inf, 3.4e38)])
def test_an_end_bin_that_stands_for_infinity_is_left_out(low, high):
    path = write("a.csv", {"count": np.r_[7, COUNTS, 44]}, np.r_[low, EDGES, high])
    assert bs.read_spectrum(path).values().tolist() == [7] * (low > 0) + COUNTS.tolist()


def test_negative_bins_that_are_positive_once_merged():
    values = np.r_[COUNTS[:-1], -4]
    assert bs.read_spectrum(write("a.csv", {"count": values}), rebin=4).values()[-1] == sum(
        values[-4:]
    )
    Path("events.csv").write_text("m,weight\n" + "0.5,-1\n" * 40 + "1.5,1\n" * 50)
    merged = bs.read_spectrum("events.csv", "m", bins=[0, 1, 2], rebin=2)
    assert (merged.values().tolist(), merged.variances().tolist()) == ([10], [90])


@pytest.mark.parametrize("units", [(" [GeV]", " [TeV]"), ("", "")])
def test_channels_in_different_units_are_refused(units):
    write("a.csv", {"count": COUNTS}, unit=units[0])
    write("b.csv", {"count": COUNTS}, EDGES / 1000, units[1])
    for command in ("limits --mass 1500 --width 0.03", "bump-hunt"):
        assert "differ in their unit" in run(f"{command} a.csv b.csv --no-plot")


def test_a_channel_is_converted_on_request():
    write("b.csv", {"dN/dm": COUNTS / 0.025}, EDGES / 1000, " [TeV]")
    spectrum = bs.read_spectrum("b.csv,unit=GeV", range=(1100, 2000), values="density")
    np.testing.assert_allclose(spectrum.edges, EDGES[4:])
    assert (spectrum.values().tolist(), spectrum.unit) == (COUNTS[4:].tolist(), "GeV")


@pytest.mark.parametrize("name", ["genWeight", "eventweight", "EVT_WGT", "sig_sw", "mcWeight_nom"])
def test_a_column_of_weights_is_never_ignored(name):
    Path("e.csv").write_text(f"m,label,{name}\n0.5,1,2\n1.5,0,3\n")
    with pytest.raises(bs.InputError, match=f"{name}.*--weight 1"):
        bs.histogram_events("e.csv", "m", [0, 1, 2])
    with pytest.raises(bs.InputError, match=name):
        bs.read_events("e.csv", label="label")
    for weight, values in ((name, [2, 3]), ("1", [1, 1])):
        assert (
            bs.histogram_events("e.csv", "m", [0, 1, 2], weight=weight).values().tolist() == values
        )


STORED = {
    "whole": np.round,
    "halves": lambda m: np.round(2 * m) / 2,
    "tenths, cut off": lambda m: np.floor(10 * m) / 10 + 0.05,
    "half precision": lambda m: m.astype(np.float16).astype(np.float32),
    "8 bits, printed": lambda m: np.ldexp(
        np.round(np.frexp(m)[0] * 256) / 256, np.frexp(m)[1]
    ).round(2),
    "three digits": lambda m: np.where(m < 100, m.round(1), m.round()),
}


@pytest.mark.parametrize("name", STORED)
@pytest.mark.parametrize(("bins", "mass_range"), [(64, (91, 161)), (400, (90, 170)), (70, None)])
def test_coarsely_stored_masses_fake_no_peak(name, bins, mass_range):
    shape = stats.truncexpon(100 / 40, 80.2, 40)
    masses = shape.rvs(400_000, random_state=0)
    pd.DataFrame({"m": STORED[name](masses)}).to_parquet("e.parquet")
    spectrum = bs.histogram_events("e.parquet", "m", bins, mass_range)
    expected = len(masses) * np.diff(shape.cdf(spectrum.edges))
    pulls = (spectrum.values() - expected) / expected**0.5
    assert np.abs(pulls).max() < 4.2
    assert stats.chi2.sf(pulls @ pulls, len(pulls)) > 1e-3


def test_fine_masses_keep_their_edges_and_coarse_ones_are_noted():
    masses = np.random.default_rng(0).uniform(100, 170, 20_000)
    pd.DataFrame({"fine": masses.round(3), "coarse": masses.round()}).to_parquet("e.parquet")
    fine, coarse = (bs.histogram_events("e.parquet", n, 64, (100, 170)) for n in ("fine", "coarse"))
    assert (fine.edges.tolist(), fine.notes) == (np.linspace(100, 170, 65).tolist(), ())
    assert "coarse precision" in coarse.notes[0]
