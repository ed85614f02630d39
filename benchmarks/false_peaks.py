"""How often a signal-free spectrum of a new shape gives a peak that looks like a discovery.

A global p-value covers chance alone. This counts the times that the background's shape misleads.

python benchmarks/false_peaks.py [TRIALS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from shapes import random_edges_shape, sample

import bumpscope as bs

LEVELS = (4.5, 5, 6)


def greatest_peak(seed: int) -> float:
    """Its local significance, or 0 below 4.5. Every other trial scans the ladder of widths."""
    rng = np.random.default_rng([10, seed])
    shape = random_edges_shape(rng)
    data = sample(shape.spectrum(10 ** rng.uniform(3, 8)), rng)
    peaks = bs.GaussianProcess().prepare(data, None if seed % 2 else [shape.width]).peaks
    return max((peak.z for peak in peaks), default=0)


def main(trials: int = 10_000) -> None:
    with ProcessPoolExecutor() as pool:
        z = np.array(list(pool.map(greatest_peak, range(trials), chunksize=50)))
    for level in LEVELS:
        seeds = np.flatnonzero(z >= level).tolist()
        print(f"{len(seeds)} of {trials:,} reach {level}σ locally: seeds {seeds}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
