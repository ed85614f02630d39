"""How often `validate` fails a sound background, and how well batched toys match whole ones."""

import argparse
from collections import Counter

import numpy as np
from paper_page import print_table
from paper_study import LHC
from shapes import SHAPES, sample

import bumpscope as bs
from bumpscope.background.channels import as_spectra
from bumpscope.background.signal_input import as_hypotheses
from bumpscope.studies.experiment import Experiment
from bumpscope.studies.finders import PeakFinder
from bumpscope.studies.injection import injecting
from bumpscope.studies.placement import Placement


def sound_cases():
    """A name, and for a seed the arguments of a validation that ought to pass."""
    dijet = SHAPES["dijet"]
    shapes = list(SHAPES.values())

    def known(seed):
        shape = shapes[seed % len(shapes)]
        truth = shape.spectrum((300, 1e5, 1e8)[seed % 3])
        return truth, shape.width, truth.values()

    def right_function(seed):
        return dijet.spectrum(10 ** (3 + seed % 6)), dijet.width, bs.Dijet(3)

    def on_data(seed):
        truth, width, model = right_function(seed)
        return sample(truth, seed), width, model

    yield "The truth itself, held fixed", known
    yield "The function that made the truth", right_function
    yield "The function that made the data, which are smoothed", on_data


def false_failures(repeats: int) -> None:
    rows = []
    for name, case in sound_cases():
        failed, causes = 0, Counter()
        for seed in range(repeats):
            truth, width, background = case(seed)
            (run,) = bs.validate(truth, width, background=background, rng=seed).runs
            failed += not run.passed
            causes.update(run.failures)
        rows.append([name, f"{failed} of {repeats}", ", ".join(causes)])
    print_table("Sound backgrounds that fail", ["Background", "Failures", "Criteria"], rows)


def default_on_shapes(events: float) -> None:
    rows = []
    for name, shape in SHAPES.items():
        (run,) = bs.validate(shape.spectrum(events), shape.width, rng=0).runs
        failed = [run.check(each) for each in run.failures]
        causes = "; ".join(f"{each.name} {each.measured()} ({each.where})" for each in failed)
        rows.append([name, causes or "passes"])
    print_table(f"The default, with {events:g} events", ["Shape", "Verdict"], rows)


def batches_against_whole(toys: int) -> None:
    """The same toys both ways, so that the two counts differ only where the methods do."""
    rows, points = [], [(250, 11), (300, 7), (800, 3), (1400, 3.4), (250, 20)]
    for mass, strength, width in [*((*point, 0.05) for point in points), (800, 7, 0.15)]:
        setting = Experiment.of(as_spectra(LHC), None, None), PeakFinder(as_hypotheses(LHC, width))
        signal, counts = Placement.of(bs.Gaussian(mass, width), LHC), []
        null = injecting(*setting, signal.added(0), 3000).work(np.random.default_rng(0), 3000)[
            "statistic"
        ]
        for whole, count in (False, max(toys, 128)), (True, toys):
            part = injecting(*setting, signal.added(strength), count, whole)
            found = part.work(np.random.default_rng(1), count)
            passed = found["statistic"] > np.quantile(null, 0.9)
            counts.append(np.sum((passed & signal.holds(found["interval"]))[:toys]))
        rows.append([signal.label, strength, *counts])
    print_table(f"Found in the same {toys} toys", ["Signal", "s/√b", "In batches", "Whole"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["false-failures", "shapes", "whole"])
    parser.add_argument("--repeats", type=int, default=14, help="for false-failures")
    parser.add_argument("--events", type=float, default=3e5, help="for shapes")
    parser.add_argument("--toys", type=int, default=50, help="for whole")
    given = parser.parse_args()
    if given.part == "false-failures":
        false_failures(given.repeats)
    elif given.part == "shapes":
        default_on_shapes(given.events)
    else:
        batches_against_whole(given.toys)
