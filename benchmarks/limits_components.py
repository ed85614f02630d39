"""Limits beside a known peak and on a template: against pyhf, and their coverage.

    python benchmarks/limits_components.py pyhf
    python benchmarks/limits_components.py coverage --toys 400

Every toy draws new data and a new template, and is tuned from scratch.
"""

import argparse
import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from shapes import Shape, bins, dijet, sample

import bumpscope as bs
from bumpscope.background.preparing import prepare_channels
from bumpscope.data.channels import as_spectra
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.toy_fits import fit_data

# The true peak is wider than the declared one, lies lower, and has a longer tail.
TRUE_PEAK, DECLARED_PEAK = bs.CrystalBall(1990, 0.033, 1.2, 3), bs.CrystalBall(2000, 0.03, 1.5, 5)
# The injected signal, in expected errors. CLs covers a weaker one more often than it says.
STRENGTH = 3


@dataclass(frozen=True)
class Case:
    """A dijet background of `events`, a known `peak` of so many, and perhaps a tilted template.

    In its place it may have a `control` region so many times as large, with this `leakage`.
    """

    events: float
    mass: float
    peak: float = 0
    has_template: bool = False
    bins: int = 50
    control: float = 0
    leakage: float = 0

    @property
    def signal(self):
        return bs.Gaussian(self.mass, 0.03)

    def draw(self, rng, signal_events=0):
        """The data, and the options that describe their background."""
        rng = np.random.default_rng(rng)
        truth = Shape(dijet, bins(1000, 4000, self.bins), 0.03).spectrum(self.events)
        peaks = self.peak * TRUE_PEAK.in_bins(truth.edges)
        data = sample(truth, rng, peaks + signal_events * self.signal.in_bins(truth.edges))
        options = {"known": [DECLARED_PEAK] if self.peak else []}
        tilted = truth.values() * (truth.centres / 1200) ** -0.3
        if self.has_template:
            template = sample(truth.with_values(tilted), rng)
            options["background"] = bs.GaussianProcess(template=template)
        if self.control:
            leaked = self.leakage * signal_events * self.signal.in_bins(truth.edges)
            control = sample(truth.with_values(self.control * tilted), rng, leaked)
            options["background"] = bs.GaussianProcess(control=control, leakage=self.leakage)
        return data, options


CASES = {
    "below a peak of 100,000": Case(1e6, 1700, peak=1e5),
    "above a peak of 100,000": Case(1e6, 2230, peak=1e5),
    "above a peak of 200, sparse": Case(2000, 2300, peak=200),
    "template of 1,000,000": Case(1e6, 2200, has_template=True),
    "template of 2,000": Case(2000, 1500, has_template=True),
    "template of 2,000, sparse": Case(2000, 2600, has_template=True),
    "template of 20,000 in 300 bins": Case(2e4, 2000, has_template=True, bins=300),
    "template and peak": Case(1e5, 2300, peak=1e4, has_template=True),
    "control region": Case(1e6, 2200, control=20),
    "control region as large as the data": Case(1e5, 1700, control=1),
    "control region with leakage": Case(1e5, 2000, control=20, leakage=3),
    "control region and peak": Case(1e5, 2300, peak=1e4, control=5, leakage=1),
    "control region, sparse": Case(2000, 2400, control=5, leakage=0.5),
}


def pyhf_over_ours(path, spectrum, signal, **options):
    """pyhf's observed and median limits on the exported workspace, over ours."""
    import pyhf

    ours = bs.export_pyhf(path, spectrum, signal, **options)
    workspace = pyhf.Workspace(json.loads(path.read_text()))
    model, factors, ratios = workspace.model(), np.array([0.97, 1.03]), []
    for index, limit in enumerate((ours.observed, ours.expected[2])):
        with warnings.catch_warnings(action="ignore"):
            cls = [
                pyhf.infer.hypotest(mu, workspace.data(model), model, return_expected=True)[index]
                for mu in limit / ours.unit * factors
            ]
        ratios.append(np.polyval(np.polyfit(np.log(cls), factors, 1), np.log(0.05)))
    return np.array(ratios)


def coverage(case, toys, seed=0):
    """The share of limits above the true yield, and the mean and width of the yields' pulls."""
    data, options = case.draw([seed, toys])
    true = STRENGTH * bs.limits(data, case.signal, **options).expected[0, 2] / 1.96
    covered, pulls = [], []
    for toy in range(toys):
        data, options = case.draw([seed, toy], true)
        tuned = prepare_channels(as_spectra(data), options.get("background"), options["known"])
        found = fit_data(Analysis.of(data, [case.signal], None, None, None), tuned, true)
        covered.append(found.covered)
        pulls.append((found.events - true) / found.error)
    return np.mean(covered), np.mean(pulls), np.std(pulls)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["pyhf", "coverage"])
    parser.add_argument("--toys", type=int, default=400)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=CASES)
    arguments = parser.parse_args()
    for name in arguments.cases:
        if arguments.part == "coverage":
            covered, bias, width = coverage(CASES[name], arguments.toys)
            print(f"| {name} | {covered:.1%} | {bias:.2f} | {width:.2f} |", flush=True)
            continue
        data, options = CASES[name].draw(0)
        with TemporaryDirectory() as folder:
            ratios = pyhf_over_ours(Path(folder, "w.json"), data, CASES[name].signal, **options)
        print(f"| {name} | {ratios[0]:.3f} | {ratios[1]:.3f} |", flush=True)


if __name__ == "__main__":
    main()
