"""Whether the p-values of `symmetry` and the errors of the quadratic form are true.

python features_calibration.py [symmetry] [rotation] [copies] [quadratic]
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
    settings = {"swaps": 999, "rotation": False, "network": False}
    return np.array([bs.features.symmetry(scale * a, b, rng, **settings).p_value for a, b in toys])


def symmetry() -> None:
    print("| Shape | p ≤ 0.05 | p ≤ 0.01 | KS p for uniformity | p < 0.01 with a 5% bias |")
    print("|---|--:|--:|--:|--:|")
    for shape in SHAPES:
        null, biased = p_values(shape, 20_000, 1, 1000), p_values(shape, 20_000, 1.05, 200)
        rates = np.mean(null <= 0.05), np.mean(null <= 0.01), stats.kstest(null, "uniform").pvalue
        cells = [f"{rate:.3f}" for rate in (*rates, np.mean(biased < 0.01))]
        print(f"| {shape} | {' | '.join(cells)} |", flush=True)


def without_some(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    lost = (np.abs(np.degrees(np.arctan2(y, x)) - 45) < 5) & (rng.random(len(x)) < 0.25)
    return np.array([x, y])[:, ~lost]


FAULTS = {
    "None": (1000, lambda x, y, rng: (x, y)),
    "None, rounded to whole numbers": (300, lambda x, y, rng: (x.round(), y.round())),
    "Both shifted by 2.5% of the median pT": (100, lambda x, y, rng: (x + 0.5, y + 0.5)),
    "A quarter of the events lost from 40° to 50°": (100, without_some),
    "px scaled by 1.05": (100, lambda x, y, rng: (1.05 * x, y)),
}


def rotation() -> None:
    rng = np.random.default_rng(0)
    print("| Fault | Toys | Swap: p ≤ 0.05 | p ≤ 0.01 | Rotation: p ≤ 0.05 | p ≤ 0.01 |")
    for name, (trials, fault) in FAULTS.items():
        toys = (fault(*SHAPES["Falling pT, uniform φ"](rng, 20_000), rng) for _ in range(trials))
        checks = (
            bs.features.symmetry(*toy, rng, swaps=999, rotation=True, network=False) for toy in toys
        )
        found = np.array([(each.p_value, each.rotation.p_value) for each in checks])
        cells = [f"{np.mean(each <= level):.1%}" for each in found.T for level in (0.05, 0.01)]
        print(f"| {name} | {trials} | {' | '.join(cells)} |", flush=True)


def copies(trials: int = 100) -> None:
    """The AUC of boosted trees on noise, where each of 200 signal events is repeated 20 times."""
    rng, found = np.random.default_rng(0), []
    origin = np.r_[np.repeat(np.arange(200), 20), 200:4200]
    for _ in range(trials):
        table = rng.normal(size=(4200, 4))[origin]
        ranking = bs.features.rank(table, origin < 200, method="bdt", rng=rng)
        found.append((ranking.auc[-1], ranking.auc_error[-1]))
    aucs, errors = np.transpose(found)
    print(f"AUC {aucs.mean():.3f}, spread {aucs.std():.3f}, quoted error {errors.mean():.3f}")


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
    for study in (symmetry, rotation, copies, quadratic):
        if study.__name__ in (sys.argv[1:] or [study.__name__]):
            study()
