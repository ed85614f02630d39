"""Ranking and mutual information, beside the paper's methods and scikit-learn.

The ranking of `higgs_uci` takes much longer, and is in features_ranking.py.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import BUMPSCOPE, DATA, Comparison, call, command, print_table
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

import bumpscope as bs

# Each pair is estimated once, on every core, and the label's row is included as in ours.
SCIKIT_LEARN = """
import sys, pandas as pd
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
events = pd.read_parquet(sys.argv[1])
mutual_info_classif(events.drop(columns="label"), events.pop("label"), n_jobs=-1)
for count in range(1, events.shape[1]):
    mutual_info_regression(events.iloc[:, :count], events.iloc[:, count], n_jobs=-1)
"""


def comparisons() -> Iterator[Comparison]:
    yield from information()
    yield from ranking("susy_uci", target=2)


def information() -> Iterator[Comparison]:
    higgs = pd.read_parquet(DATA / "events" / "higgs_uci.parquet")
    for rows in (1_000, 10_000):
        values, labels = higgs.drop(columns="label").to_numpy(float)[:rows], higgs.label[:rows]
        yield Comparison(
            f"Information matrix, {rows:,} × 28",
            call(partial(bs.features.information, values, labels), memory=True),
            "scikit-learn",
            call(partial(nearest_neighbours, values, labels), repeats=1),
            target=20,
        )
    with TemporaryDirectory() as folder:
        path = Path(folder, "events.parquet")
        higgs[:5_000].to_parquet(path)
        yield Comparison(
            "`bumpscope information`, 5,000 × 28",
            command(BUMPSCOPE, "information", path, "--no-plot"),
            "scikit-learn",
            command(sys.executable, "-c", SCIKIT_LEARN, path),
        )


def nearest_neighbours(values: np.ndarray, labels: np.ndarray) -> None:
    mutual_info_classif(values, labels, n_jobs=-1)
    for count in range(1, values.shape[1]):
        mutual_info_regression(values[:, :count], values[:, count], n_jobs=-1)


def ranking(name: str, target: float) -> Iterator[Comparison]:
    """Whole commands, so that each method pays for its own imports and compilation."""
    costs, curves = {}, {}
    with TemporaryDirectory() as folder:
        saved = Path(folder, "ranking.json")
        for method in ("masked", "bottleneck", "bdt"):
            options = "--method", method, "--save", saved, "--no-plot"
            costs[method] = command(
                BUMPSCOPE, "rank", DATA / "events" / f"{name}.parquet", *options
            )
            curves[method] = bs.load(saved).auc
    for peer, least in (("bottleneck", target), ("bdt", None)):
        gap = np.min(curves["masked"] - curves[peer])
        task = f"`bumpscope rank` on {name}; AUC less the peer's at the worst k: {gap:+.4f}"
        yield Comparison(task, costs["masked"], f"`--method {peer}`", costs[peer], least)


if __name__ == "__main__":
    print_table(comparisons())
