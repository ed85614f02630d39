"""The yields and limits of many toys at once, by the logic of `extract` and `limits`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import MEMORY_ELEMENTS, BoolArray, FloatArray, batches
from bumpscope.background.model import Model
from bumpscope.background.signal_input import Shares, as_channels
from bumpscope.inference.backgrounds import branch_of
from bumpscope.inference.cls import Observed
from bumpscope.inference.estimates import interval, symmetric_error
from bumpscope.inference.method import needs_exact
from bumpscope.inference.null_model import elements_per_fit
from bumpscope.inference.profile import Profile
from bumpscope.inference.signal_model import SignalModel
from bumpscope.inference.systematics import Systematics, as_systematics
from bumpscope.signals.signal import as_shapes


@dataclass(frozen=True, eq=False)
class ToyFits:
    """One entry for each toy. The 68% interval runs from `low` to `high`.

    `limit` and `covered` are None unless they were asked for.
    """

    events: FloatArray
    error: FloatArray
    low: FloatArray
    high: FloatArray
    converged: BoolArray
    limit: FloatArray | None
    covered: BoolArray | None


def fit_toys(
    tuned: Model,
    signal: Any,
    values: FloatArray,
    *,
    limits: bool = True,
    true_events: float | None = None,
    level: float = 0.95,
    shares: Shares = None,
    systematics: Systematics | None = None,
) -> ToyFits:
    """Re-tune the background on each of `values` (toys, bins), and fit the signal's yield.

    With `true_events`, `covered` says whether each limit lies above it, which is much quicker
    than finding the `limits`.
    """
    channels = as_channels([fit.spectrum for fit in tuned.fits], shares)
    shapes = as_shapes(signal, len(tuned.fits))
    model = SignalModel.of([shapes], channels, as_systematics(systematics))
    events, error, limit = np.empty((3, len(values)))
    ends, (converged, covered) = np.empty((2, len(values))), np.ones((2, len(values)), bool)
    (replaced,) = tuned.replaced_by(csr_array(model.nominal))
    for form, group in tuned.groups(values):
        branches = [branch_of(tuned, replaced, form)]
        size = elements_per_fit(*branches[0].likelihood.basis.functions.shape)
        for rows in batches(group, size, MEMORY_ELEMENTS):
            profile = Profile(branches, model, np.zeros(len(rows), np.int64), values[rows])
            events[rows], converged[rows] = profile.best.events, profile.best.converged
            ends[:, rows] = interval(profile)
            error[rows] = symmetric_error(profile, ends[:, rows])
            observed = Observed(profile, needs_exact(profile, "auto"))
            if limits:
                limit[rows] = observed.limits(level)
            if true_events:
                log_cls = observed.log_cls(np.full(len(rows), true_events), profile.rows)
                covered[rows] = log_cls > math.log1p(-level)
    return ToyFits(
        events=events,
        error=error,
        low=ends[0],
        high=ends[1],
        converged=converged,
        limit=limit if limits else None,
        covered=None if true_events is None else covered,
    )
