"""Limits against pyhf on the exported workspaces, on one core.

pyhf is timed at a few of the masses, and its time is scaled to all of them. It is given the
finished workspace, while our time includes tuning the background. On finely binned spectra,
limits are timed against a search, against themselves without a systematic, and against a tenth of
the bins.
"""

import json
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyhf
from harness import BUMPSCOPE, DATA, Comparison, Cost, call, command, print_table, write_csv
from limits_components import pyhf_over_ours
from shapes import SHAPES, Shape, bins, reference, sample
from speed_tuning import with_peaks

import bumpscope as bs

MASSES = 100
# pyhf's own root finding, over the bounds of the signal strength, for all six limits.
PEER_SCRIPT = """
import json, sys, pyhf
workspace = pyhf.Workspace(json.load(open(sys.argv[1])))
model = workspace.model()
pyhf.infer.intervals.upper_limits.upper_limit(workspace.data(model), model)
"""
SYSTEMATICS = bs.Systematics(0.02, 0.05, mass_scale=0.01, resolution=0.1, spurious_signal=5)


def variation(name, scale, resolution, rate):
    up, down = (
        lambda m, side=side: bs.Gaussian(m * scale**side, 0.05 * resolution**side)
        for side in (1, -1)
    )
    return bs.Variation(name, up, down, rate)


NAMED = bs.Systematics(
    0.017, variations=[variation("jes", 1.01, 1, (1.03, 0.98)), variation("jer", 1, 1.1, 1.02)]
)


def signals_for(spectrum):
    masses = np.linspace(1.15 * spectrum.edges[0], 0.95 * spectrum.edges[-1], MASSES)
    return [bs.Gaussian(mass, 0.05) for mass in masses]


def pyhf_limits(path):
    workspace = pyhf.Workspace(json.loads(path.read_text()))
    model = workspace.model()
    with warnings.catch_warnings(action="ignore"):
        observed, expected = pyhf.infer.intervals.upper_limits.upper_limit(
            workspace.data(model), model
        )
    return np.array([observed, *expected], float)


def against_pyhf(task, spectrum, folder, timed=(20, 70), **options):
    signals, path, seconds, gaps = signals_for(spectrum), folder / "workspace.json", [], []
    for index in timed:
        ours = bs.export_pyhf(path, spectrum, signals[index], **options)
        found = []
        seconds.append(call(lambda found=found: found.append(pyhf_limits(path)), 1).seconds)
        ratios = found[0] * ours.unit / [ours.observed, *ours.expected]
        gaps.append(np.abs(ratios - 1).max())
    cost = call(lambda: bs.limits(spectrum, signals, **options), memory=True)
    peer = f"pyhf, whose limits differ by {max(gaps):.1%} at most"
    return Comparison(task, cost, peer, Cost(np.mean(seconds) * MASSES))


def from_the_command_line(spectrum, folder):
    write_csv(folder / "in.csv", spectrum.edges, events=spectrum.values())
    bs.export_pyhf(folder / "workspace.json", spectrum, bs.Gaussian(800, 0.05))
    options = "--masses", 230, 1615, MASSES, "--width", 0.05, "--no-plot"
    ours = command(BUMPSCOPE, "limits", folder / "in.csv", *options, repeats=2)
    theirs = command(sys.executable, "-c", PEER_SCRIPT, folder / "workspace.json")
    task = "Limits at 100 masses, command line"
    return Comparison(task, ours, "pyhf", Cost(theirs.seconds * MASSES))


def finely_binned():
    path = DATA / "spectra" / "atlas_diphoton_139fb_1gev.csv"
    if path.exists():
        ours, theirs = (
            command(BUMPSCOPE, each, path, "--no-plot") for each in ("limits", "search")
        )
        task = "Default limits on 2,251 bins of diphotons, command line"
        yield Comparison(task, ours, "three default searches", Cost(3 * theirs.seconds))
        spectrum, scale = bs.read_spectrum(path), bs.Systematics(mass_scale=0.01)
        ours = call(lambda: bs.limits(spectrum, 0.01, systematics=scale), 2)
        plain = call(lambda: bs.limits(spectrum, 0.01), 2)
        task = "Limits there at a width of 1%, with a mass-scale error of 1%"
        yield Comparison(task, ours, "five times those without it", Cost(5 * plain.seconds))
    costs = []
    for count in (2000, 20_000):
        spectrum = sample(Shape(reference, bins(200, 1700, count), 0.05).spectrum(2_680_000), 0)
        costs.append(call(lambda s=spectrum: bs.limits(s, 10 / len(s)), 1))
    task = "Limits on 20,000 bins, for peaks about four bins wide"
    yield Comparison(task, costs[1], "ten times those on 2,000 bins", Cost(10 * costs[0].seconds))


def with_control(truth, folder):
    """pyhf's root finding takes minutes here, so it gets only four tests about our two limits."""
    control = sample(truth.with_values(20 * truth.values() * (truth.centres / 400) ** -0.3), 1)
    data, background = sample(truth, 0), bs.GaussianProcess(control=control, leakage=3)
    signals, found = signals_for(data), []
    compare = partial(pyhf_over_ours, folder / "workspace.json", data, signals[50])
    theirs = call(lambda: found.append(compare(background=background)), 1)
    ours = call(lambda: bs.limits(data, signals, background=background))
    peer = f"four tests in pyhf, whose limits differ by {np.abs(found[0] - 1).max():.1%} at most"
    task = "Limits at 100 masses, control region, 50 bins"
    return Comparison(task, ours, peer, Cost(theirs.seconds * MASSES))


def many_channels():
    costs = []
    for count in (3, 30):
        spectra = [sample(SHAPES["reference"].spectrum(268_000), rng) for rng in range(count)]
        costs.append(call(lambda s=spectra: bs.limits(s, signals_for(s[0])), 1))
    task = "Limits at 100 masses, 30 channels"
    return Comparison(task, costs[1], "ten times those of 3 channels", Cost(10 * costs[0].seconds))


def channels_with_peaks():
    costs = []
    for count in (3, 30):
        spectra, widths, known = zip(*(with_peaks(1, n, 150) for n in range(count)), strict=True)
        options = {"width": widths[0], "known": [[each for (each,) in known]]}
        costs.append(call(partial(bs.limits, list(spectra), **options), 2))
    task = "Limits on 30 channels with a known peak"
    return Comparison(task, costs[1], "12 times those of 3 channels", costs[0].per(1 / 12))


def comparisons():
    usual = sample(SHAPES["reference"].spectrum(268_000), 0)
    sparse = sample(SHAPES["dijet, empty tail"].spectrum(50_000), 0)
    fine = sample(Shape(reference, bins(200, 1700, 1000), 0.05).spectrum(2_680_000), 0)
    with TemporaryDirectory() as name:
        folder, task = Path(name), "Limits at 100 masses"
        yield against_pyhf(f"{task}, 100 bins", usual, folder)
        yield against_pyhf(f"{task}, 1,000 bins", fine, folder, [50])
        yield against_pyhf(
            f"{task}, five systematics", usual, folder, [50], systematics=SYSTEMATICS
        )
        yield against_pyhf(f"{task}, named shapes", usual, folder, [50], systematics=NAMED)
        yield with_control(SHAPES["reference"].spectrum(268_000).rebin(2), folder)
        yield against_pyhf(f"{task}, half by exact sums", sparse, folder)
        yield from_the_command_line(usual, folder)
    yield many_channels()
    yield channels_with_peaks()
    yield from finely_binned()


if __name__ == "__main__":
    print_table(comparisons())
