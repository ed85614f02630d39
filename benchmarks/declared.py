"""False alarms beside a known peak of the wrong declared shape, and on a noisy, tilted template.

python benchmarks/declared.py [SPECTRA]
"""

import sys

import numpy as np
from backgrounds import FEATURED, PLAIN, draw
from scipy import stats

import bumpscope as bs

TOYS = 400


def beside_a_known_peak(rng, events=1e5):
    """Its tails, mass and width are all other than the declared ones."""
    u = rng.uniform
    case = draw(PLAIN[rng.integers(2)], rng)
    low, high = np.log(case.edges[[0, -1]])
    mass, width = np.exp(low + (high - low) * u(0.25, 0.6)), case.width
    d = (case.edges / mass - 1) / width
    true = [
        bs.CrystalBall(mass, width, u(0.8, 2.2), u(1.5, 8)).in_bins(case.edges),
        bs.CrystalBall(mass, width, *u([0.8, 1.5, 1.2, 3], [2.2, 8, 2.5, 10])).in_bins(case.edges),
        bs.Voigt(mass, width, width * u(0.2, 2)).in_bins(case.edges),
        np.diff(stats.norm.cdf(d) + u(0.05, 0.4) * stats.norm.cdf(d, u(-1, 0), u(1.5, 3))),
        -np.diff(stats.exponnorm.cdf(-d, u(0.4, 1.5))),
        np.diff(stats.johnsonsu.cdf(d, u(0, 0.8), shape := u(1, 3), scale=shape)),
    ][rng.integers(6)].clip(0)
    rough = mass * (1 + width * u(-0.7, 0.7)), width * u(0.75, 1.3)
    declared = [bs.CrystalBall(*rough, 1.5, 3), bs.Gaussian(*rough)][rng.integers(2)]
    counts = rng.poisson(case.expected + events * true / true.sum())
    return bs.Spectrum(case.edges, counts), {"width": width, "known": [declared]}


def beside_a_huge_known_peak(rng):
    """Ten million events show its shape to a part in a thousand."""
    return beside_a_known_peak(rng, 1e7)


def on_a_template(rng):
    """Any background. The template has as few events as the data, and is tilted by up to 30%."""
    case = draw((PLAIN + FEATURED)[rng.integers(10)], rng)
    tilt = np.exp(rng.uniform(-0.15, 0.15) * np.linspace(-1, 1, len(case.expected)))
    simulated = rng.poisson(case.expected * tilt / 1.1)
    background = bs.GaussianProcess(template=bs.Spectrum(case.edges, simulated, simulated))
    spectrum = bs.Spectrum(case.edges, rng.poisson(case.expected))
    return spectrum, {"width": case.width, "background": background}


def searched(make, seed):
    spectrum, settings = make(np.random.default_rng(seed))
    return bs.search(spectrum, **settings, toys=TOYS, rng=seed)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    print("| Case | Spectra | p < 0.1 | p < 0.01 | Greatest global Z |\n|---|--:|--:|--:|--:|")
    for make in (beside_a_known_peak, beside_a_huge_known_peak, on_a_template):
        found = [searched(make, 70_000 + seed) for seed in range(count)]
        p, z = np.transpose([(each.global_p, each.global_z) for each in found])
        rates = f"{np.mean(p < 0.1):.1%} | {np.mean(p < 0.01):.1%}"
        print(f"| {make.__name__.replace('_', ' ')} | {count} | {rates} | {z.max():.1f} |")
