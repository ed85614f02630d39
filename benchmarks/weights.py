"""False alarms on weighted events: heavy tails, negative weights, and both.

    python benchmarks/weights.py [spectra]

Each line gives the share of signal-free spectra whose global p-value is below 0.1 and below 0.01.
"""

import sys

import numpy as np

import bumpscope as bs

EDGES = np.linspace(100, 500, 41)
SHARES = -np.diff(np.exp(-EDGES / 90)) / -np.diff(np.exp(-EDGES[[0, -1]] / 90))

#: Each draws so many weights, whose mean is 1.
WEIGHTS = {
    "equal": lambda rng, n: np.ones(n),
    "log-normal, σ = 1": lambda rng, n: rng.lognormal(-0.5, 1, n),
    "log-normal, σ = 2": lambda rng, n: rng.lognormal(-2, 2, n),
    "Pareto, index 1.5": lambda rng, n: (1 + rng.pareto(1.5, n)) / 3,
    "1 in 5,000 weighs 300": lambda rng, n: np.where(rng.random(n) < 2e-4, 300, 1) / 1.0598,
    "30% negative": lambda rng, n: np.where(rng.random(n) < 0.3, -2.5, 2.5),
    "log-normal, 20% negative": lambda rng, n: (
        np.where(rng.random(n) < 0.2, -1, 1) * rng.lognormal(-1.125, 1.5, n) / 0.6
    ),
}


def weighted_spectrum(name, events, rng):
    bins = np.repeat(np.arange(len(SHARES)), rng.poisson(events * SHARES))
    weights = WEIGHTS[name](rng, len(bins))
    return bs.Spectrum(EDGES, *(np.bincount(bins, weights**n, len(SHARES)) for n in (1, 2)))


def p_values(name, events, spectra, background, toys=500):
    """Of spectra that are not refused for their negative bins."""
    found = []
    for seed in range(spectra):
        try:
            spectrum = weighted_spectrum(name, events, np.random.default_rng(seed))
            search = bs.search(spectrum, 0.03, background=background, toys=toys, rng=seed)
        except bs.InputError:
            continue
        found.append(search.global_p)
    return np.array(found)


if __name__ == "__main__":
    spectra = int(sys.argv[1]) if sys.argv[1:] else 300
    print("| Weights | Events | Fitted `ExpPolynomial(2)` | Known background | Refused |")
    print("|---|--:|--:|--:|--:|")
    sparse = [("log-normal, σ = 2", 2000), ("30% negative", 2000)]
    for name, events in [(name, 20_000) for name in WEIGHTS] + sparse:
        backgrounds = bs.ExpPolynomial(2), events * SHARES
        each = [p_values(name, events, spectra, background) for background in backgrounds]
        cells = " | ".join(f"{np.mean(p < 0.1):.1%}, {np.mean(p < 0.01):.1%}" for p in each)
        title = name[0].upper() + name[1:]
        print(f"| {title} | {events:,} | {cells} | {spectra - len(each[0])} |", flush=True)
