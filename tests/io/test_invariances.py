"""What must not change a result: Python or the command, the unit, and the order of the inputs."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import bumpscope as bs
from bumpscope.cli.main import main

UNITS = {"GeV": 1.0, "MeV": 1e3, "TeV": 1e-3}


def masses_of(seed):
    """In GeV: a falling background from 100 up, and a small peak at 170."""
    rng = np.random.default_rng(seed)
    background = 100 + rng.exponential(rng.uniform(30, 80), rng.integers(3000, 30_000))
    return np.append(background, rng.normal(170, 5, rng.integers(0, 150)))


def command(line):
    outcome = CliRunner().invoke(
        main, [*line.split(), "--json", "--no-plot"], catch_exceptions=False
    )
    assert outcome.exit_code == 0, outcome.stderr
    return json.loads(outcome.stdout)


def in_python(name, spectrum, scale):
    veto, signal = (241 * scale, 254 * scale), bs.Gaussian(170 * scale, 0.03)
    calls = {
        "search": lambda: bs.search(spectrum, 0.03, veto=veto, toys=50, rng=0),
        "extract": lambda: bs.extract(spectrum, signal, veto=veto),
        "limits": lambda: bs.limits(spectrum, [signal], veto=veto),
    }
    return calls[name]().to_dict()


@pytest.mark.parametrize(
    ("name", "fields"),
    [("search", "local_z events"), ("extract", "local_z events error"), ("limits", "observed")],
)
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32), unit=st.sampled_from(["MeV", "TeV"]), as_events=st.booleans())
def test_the_command_is_the_function_in_any_unit(
    tmp_path_factory, name, fields, seed, unit, as_events
):
    masses, edges, scale = masses_of(seed), np.linspace(100, 300, 41), UNITS[unit]
    counts, path = np.histogram(masses, edges)[0], tmp_path_factory.mktemp("unit") / "in.csv"
    options = "--toys 50" if name == "search" else f"--mass {170 * scale}"
    options += f" --width 0.03 --veto {241 * scale} {254 * scale}"
    if as_events:
        pd.DataFrame({f"m [{unit}]": masses * scale}).to_csv(path, index=False)
        options += f" --column m --histogram 40 --range {100 * scale} {300 * scale}"
        spectrum = bs.histogram_events(path, "m", 40, (100 * scale, 300 * scale))
    else:
        bins = {f"low [{unit}]": edges[:-1] * scale, f"high [{unit}]": edges[1:] * scale}
        pd.DataFrame(bins | {"count": counts}).to_csv(path, index=False)
        spectrum = bs.read_spectrum(path)
    printed, returned = command(f"{name} {path} {options}"), in_python(name, spectrum, scale)
    in_gev = in_python(name, bs.Spectrum(edges, counts), 1)
    for field in fields.split():
        assert printed[field] == returned[field]
        assert printed[field] == pytest.approx(in_gev[field], rel=1e-3, abs=1e-3)


@settings(max_examples=4)
@given(seed=st.integers(0, 2**32), order=st.permutations(list(UNITS)))
def test_a_survey_is_the_same_in_any_units_and_order(tmp_path_factory, seed, order):
    folder, edges, spectra = tmp_path_factory.mktemp("survey"), np.linspace(100, 300, 41), {}
    for number, (unit, scale) in enumerate(UNITS.items()):
        counts, path = np.histogram(masses_of([seed, number]), edges)[0], folder / f"{unit}.csv"
        bins = {f"low [{unit}]": edges[:-1] * scale, f"high [{unit}]": edges[1:] * scale}
        pd.DataFrame(bins | {"count": counts}).to_csv(path, index=False)
        spectra[str(path)] = bs.Spectrum(edges, counts, unit="GeV")
    files = " ".join(f"{folder}/{unit}.csv,unit=GeV" for unit in order)
    printed = command(f"survey {files} --width 0.03 --veto 241 254 --range 110 300 --toys 50")
    found = bs.survey(spectra, 0.03, veto=(241, 254), range=(110, 300), toys=50, rng=0)
    assert tuple(printed["names"]) == found.names
    assert printed["global_p"] == pytest.approx(found.global_p)
