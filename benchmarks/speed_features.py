"""Ranking, information, construction and symmetry, beside scikit-learn, SciPy and the paper.

Commands are timed whole, so that each pays for its own imports and compilation. Rankings of
`higgs_uci` and of 11 million events take longer: see features_ranking.py and features_large.py.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import BUMPSCOPE, DATA, Comparison, Cost, call, command, print_table
from scipy import stats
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
# The same objective and the same 16 resamples for the errors, from the invariant mass.
QUADRATIC = """
import sys, numpy as np, pandas as pd
from scipy.optimize import minimize
from sklearn.metrics import roc_auc_score
events = pd.read_parquet(sys.argv[1])
squares = np.array([events[f"l1_{p}"] + events[f"l2_{p}"] for p in ("e", "px", "py", "pz")]) ** 2
for weights in [None, *np.random.default_rng(0).exponential(size=(int(sys.argv[2]), len(events)))]:
    loss = lambda w: -roc_auc_score(events.label, np.r_[1, w] @ squares, sample_weight=weights)
    minimize(loss, -np.ones(3), method="Nelder-Mead", options={"xatol": 2e-3, "fatol": 1e-5})
"""
# No formula, but what an analyst would try first on the same columns.
TREES = """
import sys, lightgbm, pandas as pd
events = pd.read_parquet(sys.argv[1])
lightgbm.LGBMClassifier(n_estimators=500).fit(events.drop(columns="label"), events.label)
"""


def comparisons() -> Iterator[Comparison]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        yield from information(folder)
        yield from ranking(DATA / "events" / "susy_uci.parquet", "susy_uci", ["bottleneck", "bdt"])
        yield from ranking(shifted(folder, 10_000, 10), "10,000 × 10", ["bdt"])
        wide = shifted(folder, 10_000, 200)
        yield from ranking(wide, "10,000 × 200, the best 20", ["bdt"], "--max-features", 20)
        yield scaling("rank", partial(shifted, folder, features=10), 100_000)
        yield from construction(folder)
        yield from symmetry(folder)


def shifted(folder: Path, events: int, features: int) -> Path:
    """Gaussian features, each of which tells less than the one before."""
    rng = np.random.default_rng(0)
    labels = rng.random(events) < 0.5
    columns = {
        f"x{index}": rng.standard_normal(events, np.float32) + labels / np.float32(index + 1)
        for index in range(features)
    }
    return _written(folder / f"{events}-{features}.parquet", columns | {"label": labels})


def leptons(folder: Path, events: int) -> Path:
    """Two leptons and missing momentum, which are all harder in the signal."""
    path = folder / f"{events}-leptons.parquet"
    if path.exists():
        return path
    rng = np.random.default_rng(0)
    columns = {"label": rng.random(events) < 0.5}
    for name in ("l1", "l2", "met"):
        columns[f"{name}_pt"] = np.float32(20 + rng.exponential(30 + 10 * columns["label"]))
        columns[f"{name}_eta"] = rng.standard_normal(events, np.float32)
        columns[f"{name}_phi"] = np.float32(rng.uniform(-np.pi, np.pi, events))
    return _written(path, columns)


def _written(path: Path, columns: dict[str, np.ndarray]) -> Path:
    pd.DataFrame(columns).to_parquet(path, compression=None, use_dictionary=False)
    return path


def scaling(words: str, table: Callable[[int], Path], events: int, *options: str) -> Comparison:
    """A command beside itself on a tenth of the events."""
    many, few = (
        command(BUMPSCOPE, *words.split(), table(count), *options, "--no-plot")
        for count in (events, events // 10)
    )
    baseline = f"{events // 10:,} events, in {few.megabytes:,.0f} MB"
    return Comparison(f"`bumpscope {words}`, {events:,} events", many, baseline, few)


def information(folder: Path) -> Iterator[Comparison]:
    narrow, wide = (shifted(folder, 10_000, features) for features in (10, 200))
    for path in (narrow, DATA / "events" / "higgs_uci.parquet", wide):
        events = pd.read_parquet(path)[:10_000]
        labels, values = events.pop("label"), events.to_numpy(float)
        features = events.shape[1]
        # One pair takes as long as another, so a wide table's are not all timed.
        if features <= 28:
            timed, peer = features, call(partial(nearest_neighbours, values, labels), repeats=1)
        yield Comparison(
            f"Information matrix, 10,000 × {features}",
            call(partial(bs.features.information, values, labels), repeats=2, memory=True),
            "scikit-learn" + f", scaled from {timed} features" * (timed < features),
            Cost(peer.seconds * features * (features + 1) / (timed * (timed + 1))),
        )
    yield Comparison(
        "`bumpscope information`, 10,000 × 10",
        command(BUMPSCOPE, "information", narrow, "--no-plot"),
        "scikit-learn",
        command(sys.executable, "-c", SCIKIT_LEARN, narrow),
    )
    yield scaling("information", partial(shifted, folder, features=10), 10**7)


def nearest_neighbours(values: np.ndarray, labels: np.ndarray) -> None:
    mutual_info_classif(values, labels, n_jobs=-1)
    for count in range(1, values.shape[1]):
        mutual_info_regression(values[:, :count], values[:, count], n_jobs=-1)


def ranking(path: Path, name: str, peers: list[str], *options: object) -> Iterator[Comparison]:
    """The default beside each method in `peers`."""
    costs, curves = {}, {}
    with TemporaryDirectory() as folder:
        saved = Path(folder, "ranking.json")
        for method in ("masked", *peers):
            output = "--method", method, "--save", saved, "--no-plot"
            costs[method] = command(BUMPSCOPE, "rank", path, *options, *output)
            curves[method] = bs.load(saved).auc
    for peer in peers:
        gap = np.min(curves["masked"] - curves[peer])
        task = f"`bumpscope rank` on {name}; AUC less the peer's at the worst k: {gap:+.4f}"
        yield Comparison(task, costs["masked"], f"`--method {peer}`", costs[peer])


def construction(folder: Path) -> Iterator[Comparison]:
    events, path = pd.read_parquet(DATA / "events" / "tautau_pythia.parquet"), folder / "z.parquet"
    events[events.pop("parent_mass") < 130].to_parquet(path)
    objects, quadratic = ("--objects", "l1,l2"), "construct --form quadratic --no-compare"
    yield Comparison(
        "`bumpscope construct` on tautau_pythia",
        command(BUMPSCOPE, "construct", path, *objects, "--missing", "met", "--no-plot"),
        "LightGBM, which gives no formula",
        command(sys.executable, "-c", TREES, path),
    )
    once, thrice = (command(sys.executable, "-c", QUADRATIC, path, repeats) for repeats in (0, 2))
    yield Comparison(
        f"`bumpscope {quadratic}` on tautau_pythia",
        command(BUMPSCOPE, *quadratic.split(), path, *objects, "--no-plot"),
        "SciPy on scikit-learn's AUC, scaled from 2 resamples to 16",
        Cost(once.seconds + 8 * (thrice.seconds - once.seconds)),
    )
    yield scaling("construct", partial(leptons, folder), 10**7, *objects, "--missing", "met")
    yield scaling(quadratic, partial(leptons, folder), 10**7, *objects)


def symmetry(folder: Path) -> Iterator[Comparison]:
    a, b = np.random.default_rng(0).normal(size=(2, 10_000))

    def chi_square(a: np.ndarray, b: np.ndarray) -> float:
        counts = np.histogram2d(a, b, 20, [(-3, 3)] * 2)[0]
        return np.sum((counts - counts.T) ** 2 / np.maximum(counts + counts.T, 1))

    swaps = {"permutation_type": "samples", "n_resamples": 999, "alternative": "greater"}
    yield Comparison(
        "Symmetry's p-value, 10,000 events, 999 swaps",
        call(partial(bs.features.symmetry, a, b, swaps=999, network=False), memory=True),
        "SciPy's `permutation_test`",
        call(partial(stats.permutation_test, (a, b), chi_square, **swaps), repeats=1),
    )
    yield scaling("symmetry", partial(leptons, folder), 10**7, "--objects", "l1,l2")


if __name__ == "__main__":
    print_table(comparisons())
