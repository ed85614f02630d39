import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bumpscope as bs
from bumpscope.binning import coarse_notes, fine_edges, losses
from bumpscope.cli.main import main


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(masses, name="events.csv"):
    pd.DataFrame({"run": 7, "m": masses, "pt": np.arange(len(masses)) % 7}).to_csv(
        name, index=False
    )
    return name


def falling(count, seed=0):
    return stats.truncexpon(2, 100, 30).rvs(count, random_state=seed)


@pytest.mark.parametrize("sigmas", [0.25, 1, 2, 5])
def test_losses_are_those_of_the_binned_fisher_information(sigmas):
    def information(step):
        edges = np.arange(-30, 30, step) + step * np.linspace(0, 1, 50, endpoint=False)[:, None]
        parts = np.diff([stats.norm.cdf(edges), stats.norm.pdf(edges)])
        return np.sum(parts**2, axis=2).mean(axis=1) / step

    kept = np.sqrt(information(sigmas) / information(0.01))
    assert losses(sigmas) == pytest.approx((kept[0], 1 / kept[1]), rel=1e-3)


def test_only_coarse_bins_get_a_note_which_names_the_worst_signal():
    fine, coarse = np.linspace(100, 160, 61), np.linspace(100, 160, 16)
    assert not list(coarse_notes([fine], [110, 150, 500], [0.01, 0.01, 1e-5]))
    (note,) = coarse_notes([fine, coarse], [110, 150], 0.01)
    assert note.startswith("channel 2: the bins are too coarse for the signal at 110,")
    assert "3.6 sigmas" in note
    assert f"{1 - losses(4 / 1.1)[0]:.0%}" in note


@given(st.floats(0.1, 1e4), st.floats(1.01, 900), st.none() | st.floats(5e-4, 0.2))
def test_fine_bins_are_a_quarter_of_a_sigma_or_less(low, ratio, width):
    edges = fine_edges(low, low * ratio, width, 100_000)
    assert edges[[0, -1]] == pytest.approx([low, low * ratio])
    assert (np.diff(edges) / edges[:-1]).max() < 0.26 * (width or 0.01)


@pytest.mark.parametrize("ends", [(-1, 1), (0, 1), (1e-9, 5000), (-3, -2)])
def test_any_range_gets_a_modest_number_of_bins(ends):
    assert 1000 < len(fine_edges(*ends, None, 100_000)) < 3000


def test_events_are_read_without_naming_bins():
    path = write(falling(500))
    spectrum = bs.read_spectrum(path, "m", range=(100, 160), select="pt > 0")
    assert spectrum.values().sum() == 500 - 72
    assert spectrum.edges == pytest.approx(np.linspace(100, 160, 1001))
    assert "each row as an event" in spectrum.notes[-1]
    assert len(bs.histogram_events(path, "m", range=(100, 160), width=0.02)) == 200
    with pytest.raises(bs.InputError, match="sigma / mass"):
        bs.histogram_events(path, "m", width=2)
    with pytest.raises(bs.InputError, match='"auto", edges'):
        bs.histogram_events(path, "m", "fine")


def test_a_faulty_table_of_counts_is_not_taken_for_events():
    pd.DataFrame({"m": falling(50), "count": 3}).to_csv("bad.csv", index=False)
    with pytest.raises(bs.InputError):
        bs.read_spectrum("bad.csv", "m")


@pytest.mark.parametrize(("count", "decimals"), [(15, 0), (60, 0), (60, 1), (5000, 1)])
def test_fine_bins_hold_whole_steps_of_rounded_masses(count, decimals):
    spectrum = bs.histogram_events(write(falling(count).round(decimals)), "m", range=(100, 160))
    steps = spectrum.widths * 10**decimals
    assert steps == pytest.approx(np.rint(steps), abs=1e-6)
    assert steps.min() > 0.99
    assert spectrum.values().sum() > count * 0.85


@pytest.mark.parametrize("count", [8, 30, 300])
def test_exact_masses_keep_the_plain_bins(count):
    for seed in range(10):
        assert not bs.histogram_events(write(falling(count, seed)), "m", range=(100, 160)).notes


def test_a_command_sums_files_of_events_in_bins_that_suit_its_width():
    files = [write(falling(400, seed), f"run{seed}.csv") for seed in range(2)]
    options = "--column m --range 100 160 --mass 125 --width 0.02 --background exp-polynomial:1"
    outcome = CliRunner().invoke(main, ["extract", *files, *options.split(), "--json", "--no-plot"])
    found = json.loads(outcome.stdout)
    assert not found["further_backgrounds"]
    values = found["background"]["spectrum"]["values"]
    assert (len(values), sum(values)) == (200, 800)


def test_a_signed_template_keeps_its_dip():
    shape = {"low": range(6), "high": range(1, 7), "signal": [0.1, 2.5, 0.3, -2.0, -0.7, -0.1]}
    pd.DataFrame(shape).to_csv("signed.csv", index=False)
    assert bs.read_spectrum("signed.csv", role="signed template").sums.tolist() == shape["signal"]
