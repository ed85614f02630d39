"""How often `validate` fails a sound background, and `inject` against separate searches."""

import argparse
import os
from collections import Counter

import numpy as np
from paper_page import print_table
from paper_study import LHC
from shapes import SHAPES, sample

import bumpscope as bs
from bumpscope.studies.placement import Placement
from bumpscope.toys.significance import global_p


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


def against_separate_calls(toys: int) -> None:
    """Each call of `search` has its own data, its own tuning and 500 toys of its own."""
    rows = []
    for scale, mass, strength in (1, 250, 11), (1, 300, 7), (1, 800, 3), (83, 300, 12):
        truth, signal = bs.project(LHC, scale), bs.Gaussian(mass, 0.05)
        place = Placement.of(signal, truth)
        study = bs.inject(truth, signal, width=0.05, strengths=[strength], toys=toys, rng=0)
        data = (sample(truth, seed, place.added(strength)) for seed in range(toys))
        calls = [bs.search(each, 0.05, toys=500, rng=0, calibration=counted) for each in data]
        p, masses = np.transpose([(each.global_p, each.mass) for each in calls])
        share = np.mean((p <= 0.1) & place.holds(masses[:, None]))
        both = (study.rates[0, 0], share)
        rates = [f"{100 * r:.0f} ± {100 * np.sqrt(r * (1 - r) / toys):.0f}%" for r in both]
        rows.append([scale, place.label, strength, *rates])
    header = ["Events / 268,000", "Signal", "s/√b", "`inject`", "`search`"]
    print_table(f"Found in {toys} toys", header, rows)


def defaults() -> None:
    """One default call of each study, with the CPU time of its workers too."""
    for study, signals in (bs.inject, [300, 800]), (bs.validate, None):
        before = os.times()
        print(study(LHC, signals=signals, width=0.05, rng=0))
        *busy, wall = np.subtract(os.times(), before)
        print(f"{study.__name__}: {sum(busy):.0f} s of CPU time in {wall:.0f} s", flush=True)


def counted(*given, directions, **settings):
    """A p-value from the toys alone, as its far tail does not matter here."""
    return global_p(*given, **settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["false-failures", "shapes", "calls", "defaults"])
    parser.add_argument("--repeats", type=int, default=7, help="for false-failures")
    parser.add_argument("--events", type=float, default=3e5, help="for shapes")
    parser.add_argument("--toys", type=int, default=200, help="for calls")
    given = parser.parse_args()
    if given.part == "false-failures":
        false_failures(given.repeats)
    elif given.part == "shapes":
        default_on_shapes(given.events)
    elif given.part == "defaults":
        defaults()
    else:
        against_separate_calls(given.toys)
