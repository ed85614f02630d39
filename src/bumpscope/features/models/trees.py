"""Boosted trees, with both classes given equal weight."""

from collections.abc import Callable

import numpy as np

from bumpscope.arrays import IntArray
from bumpscope.errors import needs_extra
from bumpscope.features.inputs.sample import Sample, Split

with needs_extra("ml"):
    import lightgbm

_LARGEST = float(np.finfo(np.float32).max)
_SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.08,
    "lambda_l2": 20,
    # LightGBM asks for weights from 0 up, but takes any. These two keep a leaf from settling where
    # negative weights cancel the positive ones.
    "min_sum_hessian_in_leaf": 2,
    "max_delta_step": 2,
    "early_stopping_round": 25,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def matrix(sample: Sample, rows: IntArray) -> np.ndarray:
    values = np.empty((len(rows), len(sample.names)), np.float32)
    for index, name in enumerate(sample.names):
        values[:, index] = sample.values(name, rows).clip(-_LARGEST, _LARGEST)
    return values


def tree_scores(sample: Sample, split: Split, rows: IntArray) -> np.ndarray:
    """The log odds of those rows."""
    return fit_trees(sample, split)(matrix(sample, rows))


def fit_trees(sample: Sample, split: Split) -> Callable[[np.ndarray], np.ndarray]:
    """A function from a `matrix` to log odds. Boosting stops when the validation loss does."""

    def dataset(rows: IntArray, reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        truth = sample.truth[rows]
        # The regularisation is in units of events, so weights are scaled to the effective number.
        weights = truth.balanced / truth.squares.sum()
        return lightgbm.Dataset(matrix(sample, rows), truth.is_signal, reference, weights)

    train = dataset(split.train)
    leaves = int(np.clip(len(split.train) ** 0.5 / 7, 4, 255))
    booster = lightgbm.train(
        _SETTINGS | {"num_leaves": leaves}, train, 2000, [dataset(split.validation, train)]
    )
    return lambda values: np.asarray(booster.predict(values, raw_score=True), np.float32)
