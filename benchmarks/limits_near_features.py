"""How often a whole, default call of `limits` covers a signal of 7σ beside a random feature.

python benchmarks/limits_near_features.py [SPECTRA]
"""

import sys

import numpy as np
from backgrounds import FEATURED, draw

import bumpscope as bs


def covers(number):
    """None where the signal would lie outside the range."""
    rng = np.random.default_rng([number, 7])
    case = draw(FEATURED[number % len(FEATURED)], rng)
    mass = case.feature * np.exp(rng.uniform(-3, 3) * case.width)
    if not case.edges[0] < mass < case.edges[-1]:
        return None
    shape, signal = bs.Gaussian(mass, case.width), case.signal(mass, 7)
    spectrum = bs.Spectrum(case.edges, rng.poisson(case.expected + signal))
    return bs.limits(spectrum, shape).observed[0] >= signal.sum() / shape.in_bins(case.edges).sum()


if __name__ == "__main__":
    trials = map(covers, range(int(sys.argv[1]) if sys.argv[1:] else 1200))
    covered = [each for each in trials if each is not None]
    print(f"{np.mean(covered):.1%} of {len(covered)} limits cover")
