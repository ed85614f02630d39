"""How often `validate` fails a sound background, and how well batched toys match whole ones."""

import argparse
from collections import Counter
from itertools import cycle, islice

from paper_study import LHC, print_table
from shapes import SHAPES, sample

import bumpscope as bs


def sound_cases():
    """A name, and for a seed the arguments of a validation that ought to pass."""
    dijet = SHAPES["dijet"]
    sizes = [(shape, events) for events in (300, 1e5, 1e8) for shape in SHAPES.values()]

    def known(seed):
        shape, events = next(islice(cycle(sizes), seed, None))
        return shape.spectrum(events), shape.width, shape.spectrum(events).values()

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
    rows = []
    for mass, width, strength in (250, 0.05, 20), (300, 0.05, 6), (800, 0.01, 3), (800, 0.15, 7):
        settings = {"strengths": [strength], "width": width, "rng": 0}
        both = [
            bs.inject(LHC, bs.Gaussian(mass, width), whole=whole, toys=count, **settings)
            for whole, count in ((False, 1000), (True, toys))
        ]
        found = [each.detections[0] for each in both]
        rates = [f"{100 * each.rates[1]:.0f} ± {100 * each.errors[1]:.0f}%" for each in found]
        rows.append([found[0].label, strength, *rates])
    print_table("Signals found", ["Signal", "s/√b", "In batches", "Whole"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["false-failures", "shapes", "whole"])
    parser.add_argument("--repeats", type=int, default=36, help="for false-failures")
    parser.add_argument("--events", type=float, default=3e5, help="for shapes")
    parser.add_argument("--toys", type=int, default=150, help="for whole")
    given = parser.parse_args()
    if given.part == "false-failures":
        false_failures(given.repeats)
    elif given.part == "shapes":
        default_on_shapes(given.events)
    else:
        batches_against_whole(given.toys)
