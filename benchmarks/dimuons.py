"""Default searches of random parts of the 2012 dimuons: python benchmarks/dimuons.py [PARTS]

Tuning has many nearly equal ways to go there, so one search says little about its reliability.
"""

import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
from harness import DATA
from threadpoolctl import threadpool_limits

import bumpscope as bs

RESONANCES = np.array([3.0969, 3.6861, 9.4604, 10.0234, 10.3551, 91.188])


def part(spectrum, low, high, share, seed):
    """A range, with a random `share` of its events."""
    spectrum = spectrum.restrict(low, high)
    kept = np.random.default_rng(seed).binomial(spectrum.values().astype(int), share)
    return bs.Spectrum(spectrum.edges, kept)


def outcome(seed):
    """The resonances in the range, those with a global 5σ, and the greatest Z of anything else."""
    rng = np.random.default_rng(seed)
    choices = [1.2, 1.5, 2, 2.4], [18, 40, 120, 150, 200], [0.99, 0.9, 0.5, 0.1]
    low, high, share = map(rng.choice, choices)
    whole = bs.read_spectrum(DATA / "spectra" / "cms_open_dimuon_2012.csv")
    with ThreadPoolExecutor(1) as serial:
        found = bs.search(part(whole, low, high, share, seed), 0.012, rng=seed, executor=serial)
    masses, zs = np.transpose([(each.mass, each.global_z) for each in (found, *found.others)])
    is_at = np.abs(masses[:, None] / RESONANCES[high > RESONANCES] - 1) < 0.008
    return is_at.shape[1], is_at[zs > 5].any(axis=0).sum(), zs[~is_at.any(axis=1)].max(initial=0)


if __name__ == "__main__":
    seeds = range(1000, 1000 + (int(sys.argv[1]) if sys.argv[1:] else 40))
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        there, found, others = np.transpose(list(pool.map(outcome, seeds)))
    print(f"{found.sum():.0f} of {there.sum():.0f} resonances reach a global 5σ")
    print(f"{np.sum(found == there)} of {len(seeds)} searches find all of theirs")
    print(f"The greatest other excesses have {np.sort(others)[-3:].round(1)}σ globally")
