"""False alarms of `search` and `bump_hunt` with each model, on truths that it can describe.

The arguments are the number of trials, and then any rows of `CASES`.
"""

import sys

import numpy as np
from shapes import SHAPES, sample

import bumpscope as bs

TOYS = 99
CASES = [
    ("`LogGP()`", bs.LogGP(), "dijet, empty tail", 1e5),
    ('`LogGP("auto")`', bs.LogGP("auto"), "reference", 2.68e5),
    ("`Dijet()`", bs.Dijet(), "dijet", 1e6),
    ('`Dijet("auto")`', bs.Dijet("auto"), "dijet, growing bins", 1e7),
    ("`ExpPolynomial()`", bs.ExpPolynomial(), "dijet", 1e6),
    ("`Bernstein()`", bs.Bernstein(), "exponential", 1e5),
    ("`Series()`", bs.Series(), "dijet", 1e6),
    ("`SlidingWindow()`", bs.SlidingWindow(), "dijet, growing bins", 1e7),
    (
        "`Function`, two exponentials",
        bs.Function("exp(-m/a) + b*exp(-m/c)", {"a": 50, "b": 0.02, "c": 200}),
        "two exponentials",
        1e5,
    ),
]


class Prepared(bs.Background):
    """Lets both scans of one data set share a fit."""

    def __init__(self, tuned):
        self.tuned = tuned

    def prepare(self, spectrum):
        return self.tuned


def global_p_values(model, shape, events, trials, toys=TOYS):
    """(trials, 2), from `search` and from `bump_hunt`."""
    truth, found = shape.spectrum(events), []
    for trial in range(trials):
        data = sample(truth, [1, trial])
        shared = Prepared(model.prepare(data))
        peak = bs.search(data, shape.width, background=shared, toys=toys, rng=trial)
        window = bs.bump_hunt(data, shared, bins=(2, 10), toys=toys, rng=trial)
        found.append([peak.global_p, window.global_p])
    return np.array(found)


def main(trials=200, *rows):
    print("| Model | Truth, events | `search`: p ≤ 0.5, 0.1 | `bump_hunt`: p ≤ 0.5, 0.1 |")
    print("|---|---|---|---|")
    for name, model, shape, events in [CASES[row] for row in rows] or CASES:
        p = global_p_values(model, SHAPES[shape], events, trials)
        rates = [f"{np.mean(each <= 0.5):.2f}, {np.mean(each <= 0.1):.3f}" for each in p.T]
        print(f"| {name} | {shape}, {events:,.0f} | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
