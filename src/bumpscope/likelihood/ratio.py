"""The likelihood ratio of signal plus background to background."""

from typing import Any

import numpy as np

from bumpscope.arrays import MEMORY_ELEMENTS, FloatArray, batches
from bumpscope.likelihood.poisson import Likelihood, Optimum


def joint_fits(
    likelihood: Likelihood, values: FloatArray, templates: Any, null: Optimum | None = None
) -> tuple[FloatArray, FloatArray]:
    """Z and the yield of each of `templates` (signals, bins), sparse or not, in one spectrum."""
    null = null or likelihood.maximise(values[None])
    count, size = templates.shape[0], len(values) * (likelihood.basis.rank + 1)
    z, yields = np.zeros(count), np.zeros(count)
    for rows in batches(np.arange(count), size, MEMORY_ELEMENTS) if count else ():
        signals = templates[rows]
        signals = signals if isinstance(signals, np.ndarray) else signals.toarray()
        start = likelihood.tall_yields(values, signals) * (signals.min(axis=1) >= 0)
        best = likelihood.maximise(
            values[None], signals[:, None], yields=start[:, None], tolerance=1e-6
        )
        z[rows] = significance(null.nll, best)
        yields[rows] = best.yields[:, 0]
    return z, yields


def significance(null_nll: FloatArray, best: Optimum) -> FloatArray:
    return np.sqrt(np.maximum(2 * (null_nll - best.nll), 0)) * (best.yields[:, 0] > 0)
