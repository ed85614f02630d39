"""Whether the p-value of `symmetry` and the errors of the quadratic form are true.

python features_calibration.py [symmetry] [quadratic]
"""

import sys

import numpy as np
from scipy import special, stats

import bumpscope as bs

SHAPES = {
    "Gaussian": lambda rng, events: rng.normal(size=(2, events)),
    "Falling pT, uniform φ": lambda rng, events: (
        rng.lognormal(3, 0.8, events)
        * np.sin(rng.uniform(0, 2 * np.pi, events) + np.array([[0], [np.pi / 2]]))
    ),
    "Skewed, correlated": lambda rng, events: (
        rng.exponential(size=(2, events)) + rng.exponential(size=events)
    ),
}


def p_values(shape: str, events: int, scale: float, trials: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    toys = (SHAPES[shape](rng, events) for _ in range(trials))
    return np.array(
        [bs.features.symmetry(scale * a, b, rng, swaps=999, network=False).p_value for a, b in toys]
    )


def symmetry() -> None:
    print("| Shape | p ≤ 0.05 | p ≤ 0.01 | KS p for uniformity | p < 0.01 with a 5% bias |")
    print("|---|--:|--:|--:|--:|")
    for shape in SHAPES:
        null, biased = p_values(shape, 20_000, 1, 1000), p_values(shape, 20_000, 1.05, 200)
        rates = np.mean(null <= 0.05), np.mean(null <= 0.01), stats.kstest(null, "uniform").pvalue
        cells = [f"{rate:.3f}" for rate in (*rates, np.mean(biased < 0.01))]
        print(f"| {shape} | {' | '.join(cells)} |", flush=True)


def quadratic(trials: int = 30, events: int = 10_000) -> None:
    truth, pulls = np.array([1, 3, 0.5, -1]), []
    rng = np.random.default_rng(0)
    for _ in range(trials):
        table = {}
        for name in "ab":
            table[f"{name}_pt"] = 20 + rng.exponential(30, events)
            table[f"{name}_eta"] = rng.normal(size=events)
            table[f"{name}_phi"] = rng.uniform(-np.pi, np.pi, events)
        total = sum(bs.features.four_vectors(table, ["a", "b"]).values())
        feature = truth @ np.array([total.e, total.px, total.py, total.pz]) ** 2
        labels = rng.random(events) < special.expit(2 * np.log(feature / np.median(feature)))
        found = bs.features.construct(
            table, labels, ["a", "b"], form="quadratic", compare=False, rng=rng
        )
        pulls.append((found.coefficients - truth)[1:] / found.coefficient_errors[1:])
    print(f"{np.size(pulls)} pulls: mean {np.mean(pulls):.2f}, spread {np.std(pulls):.2f}")


if __name__ == "__main__":
    for study in (symmetry, quadratic):
        if study.__name__ in (sys.argv[1:] or [study.__name__]):
            study()
