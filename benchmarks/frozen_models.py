"""False alarms of a frozen model, on new samples of the spectrum that it was tuned on.

python benchmarks/frozen_models.py [--spectra N] [--samples N] [--times X]

The sample that a form is tuned on has `times` as many events as the data.
"""

import argparse

import numpy as np
from backgrounds import FEATURED, PLAIN
from discoveries import counted_p, generated

import bumpscope as bs
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.scan.scanning import Scan


def p_values(family, seed, samples, times=1.0):
    _, case, _ = generated(family, seed)
    rng, found = np.random.default_rng(seed), []
    model = bs.GaussianProcess().tune(bs.Spectrum(case.edges, rng.poisson(times * case.expected)))
    for number in range(samples):
        data = bs.Spectrum(case.edges, rng.poisson(case.expected))
        scan = Scan(model.prepare(data), as_hypotheses(data, case.width))
        found.append(counted_p(scan, scan.excesses(weak=1).found[0].statistic, number))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spectra", type=int, default=240)
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--times", type=float, default=1)
    given = parser.parse_args()
    for name, families in ("plain", PLAIN), ("featured", FEATURED):
        seeds = range(9000, 9000 + given.spectra // len(families))
        p = np.ravel([p_values(f, s, given.samples, given.times) for f in families for s in seeds])
        print(f"{name}: p < 0.1: {np.mean(p < 0.1):.1%}, p < 0.01: {np.mean(p < 0.01):.1%}")


if __name__ == "__main__":
    main()
