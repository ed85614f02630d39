"""Whole runs of `bumpscope.run` with counts, flags and placeholders among the features.

python benchmarks/pipeline_discrete.py [RUNS [SIGNAL_EVENTS [KIND ...]]]

Each run has new dijet events, and new places for the edges and windows in pT. The kinds take turns.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pipeline_checks import tabulate, written

EVENTS, MASS, WIDTH = 60_000, 2000.0, 0.04


def features(mass, is_signal, rng, low, high):
    """The signal is central, and its jets are two-pronged, heavy and b-tagged."""
    count = len(mass)
    gap = (
        np.arctanh(rng.uniform(0, 0.9, count))
        if is_signal
        else np.log(rng.uniform(1, 11, count)) / 2
    )
    pt = mass / 2 / np.cosh(gap) * (1 + np.abs(rng.normal(0, 0.03, count)))
    pronged = is_signal | (rng.random(count) < 0.06)
    tau = np.where(pronged, rng.beta(3, 7, count), rng.beta(6, 4, count))
    inside = (pt > low) & (pt < high)
    return {
        "m": mass,
        "gap": gap,
        "tau": tau,
        "heft": np.where(pronged, rng.normal(170, 30, count), rng.lognormal(4.5, 0.6, count)),
        "pt_bin": np.digitize(pt, np.arange(low % 120 + 400, 1600, 120)),
        "hard": 1.0 * (pt > low),
        "in_window": 1.0 * inside,
        "tagger": np.where(inside, tau, -999),
        "tagger_or_0": np.where(pt > low, 1 - tau, 0),
        "working_point": np.where(inside, np.digitize(tau, [0.2, 0.3, 0.4, 0.5]), -1),
        "saturated": np.minimum(pt, low + 100),
        "calibrated": tau + 0.1 * (pt // 200 % 2),
        "jets": rng.poisson(mass / 500 * (1 + is_signal)),
        "b_tags": rng.binomial(2, 0.6 if is_signal else 0.1 * (mass / MASS) ** 0.5, count),
        "sometimes": np.where(rng.random(count) < (0.9 if is_signal else mass / 6000), tau, np.nan),
    }


KINDS = {
    "bin of pT": ["pt_bin", "tau"],
    "flags of pT": ["hard", "in_window", "tau"],
    "-999 outside a window": ["tagger"],
    "the same, with correlated features": ["tagger", "heft", "gap"],
    "0 below a pT": ["tagger_or_0", "gap"],
    "a count that is -1 outside a window": ["working_point", "b_tags"],
    "saturated pT, and a tagger that jumps": ["saturated", "calibrated", "b_tags"],
    "a count that grows with the mass": ["jets"],
    "b-tags": ["b_tags"],
    "missing less often at high mass": ["sometimes"],
}


def discrete_analysis(folder: Path, kind: str, seed: int, hidden: int = 0) -> dict:
    """Small networks, so that hundreds of whole runs are cheap."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    window = rng.uniform(600, 850), rng.uniform(950, 1300)

    def table(mass: np.ndarray, is_signal: bool) -> pa.Table:
        return pa.table(features(mass, is_signal, rng, *window)).select(["m", *KINDS[kind]])

    background = table(1100 * rng.random(EVENTS) ** -0.25, False)
    signal = table(rng.normal(MASS, WIDTH * MASS, 3000 + hidden), True)
    tables = {"data": pa.concat_tables([background, signal[3000:]]), "signal": signal[:3000]}
    return {
        "seed": seed,
        "skip": ["rank", "validate", "limits"],
        "events": written(folder, tables) | {"mass": "m"},
        "classifier": {"folds": 2, "width": 32, "steps": 150},
        "histogram": {"range": [1250, 3600]},
        "search": {"width": WIDTH, "toys": 500},
    }


def main(folder: Path, runs: str = "40", hidden: str = "0", *kinds: str) -> None:
    def analysis(kind: str, seed: int) -> dict:
        return discrete_analysis(folder, kind, seed, int(hidden))

    tabulate(analysis, kinds or tuple(KINDS), int(runs), MASS, WIDTH)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
