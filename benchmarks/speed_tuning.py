"""How the cost of a default search grows with its peaks and its channels, on one core."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from harness import DATA, Comparison, call, print_table
from threadpoolctl import threadpool_limits

import bumpscope as bs


def with_peaks(count, seed, bins):
    """A falling spectrum, and the rough shapes of its peaks, which have about 10 to 100σ."""
    rng, edges = np.random.default_rng(seed), np.geomspace(100, 1000, bins + 1)
    expected, width = 2000 * bins * -np.diff(edges**-1.5) * edges[0] ** 1.5, 4 / bins
    masses, known = np.geomspace(110, 900, count + 2)[1:-1], []
    for mass in masses * (1 + width * rng.uniform(-2, 2, count)):
        shape = bs.Gaussian(mass, width).in_bins(edges)
        expected = expected + shape * 10 ** rng.uniform(1, 2) / np.sqrt(np.sum(shape**2 / expected))
        known.append(bs.Gaussian(mass * (1 + width / 3), 1.2 * width))
    return bs.Spectrum(edges, rng.poisson(expected)), width, known


def known_peaks(count):
    spectrum, width, known = with_peaks(count, 0, 1000)
    return partial(bs.search, spectrum, width, known=known)


def channels(count):
    each = [with_peaks(1, seed, 150) for seed in range(count)]
    known = [[known for *_, (known,) in each]]
    return partial(bs.search, [spectrum for spectrum, *_ in each], each[0][1], known=known)


def comparisons():
    with threadpool_limits(1), ThreadPoolExecutor(1) as serial:
        for name, search in (
            ("known peaks", known_peaks),
            ("channels with a known peak", channels),
        ):
            few, many = (call(partial(search(n), rng=0, executor=serial), 2) for n in (3, 30))
            yield Comparison(f"`search`, 30 {name}", many, "12 × its time with 3", few.per(1 / 12))
        dimuons = bs.read_spectrum(DATA / "spectra/cms_open_dimuon_2012.csv").restrict(1.2, 150)
        germanium = bs.read_spectrum(DATA / "peaks/germanium_pottery.csv")
        real = ("dimuons", dimuons, 0.012), ("germanium", germanium, "0.8 / m")
        for name, spectrum, width in real:
            search = call(partial(bs.search, spectrum, width, rng=0, executor=serial), 1)
            tuning = call(partial(bs.GaussianProcess().fit, spectrum), 1)
            yield Comparison(f"`search` of the {name}", search, "its tuning", tuning)


if __name__ == "__main__":
    print_table(comparisons())
