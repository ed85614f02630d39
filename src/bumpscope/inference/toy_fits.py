"""The yields and limits of toys, by the code of `extract` and `limits`."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import MEMORY_ELEMENTS, FloatArray, batches
from bumpscope.background.model import Model
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.backgrounds import branch_of
from bumpscope.inference.cls import log_cls
from bumpscope.inference.estimates import interval, symmetric_error
from bumpscope.inference.method import needs_exact
from bumpscope.inference.null_model import elements_per_fit
from bumpscope.inference.profile import Profile
from bumpscope.inference.upper_limits import all_limits

_LEVEL = 0.95


class ToyFits(NamedTuple):
    """Each is (toys, signals), and NaN where a fit failed. The 68% interval is `low` to `high`.

    `covered` is 1 where the 95% limit lies above the true yield, and otherwise 0.
    """

    events: FloatArray
    error: FloatArray
    low: FloatArray
    high: FloatArray
    covered: FloatArray


def fit_data(analysis: Analysis, tuned: Model, true_events: float) -> ToyFits:
    """Fit each signal of `analysis` to the one toy that the model was `tuned` on."""
    spectra = analysis.spectra.replaced(fit.spectrum for fit in tuned.fits)
    analysis = replace(analysis, spectra=spectra, tuned=[tuned])
    table = np.ones((len(ToyFits._fields), 1, len(analysis.signals)))
    for chosen, profile in analysis.profiles():
        table[:-1, 0, chosen] = _estimates(profile)
    fits = ToyFits(*table)
    # A limit lies above the 68% interval, so most toys need none.
    if true_events and (fits.high < true_events).any():
        fits.covered[0] = all_limits(analysis, "auto", _LEVEL)[0][0] > true_events
    return fits


def fit_toys(analysis: Analysis, tuned: Model, values: FloatArray, true_events: float) -> ToyFits:
    """Fit each signal to all `values`, (toys, bins), in the forms that `tuned` lets toys pick."""
    table = np.ones((len(ToyFits._fields), len(values), len(analysis.signals)))
    tuned = tuned.freed()
    replaced = tuned.replaced_by(csr_array(analysis.model.nominal))
    for form, group in tuned.groups(values):
        for column, stands_for in enumerate(replaced):
            branch, model = branch_of(tuned, stands_for, form), analysis.model.rows(np.r_[column])
            size = elements_per_fit(*branch.likelihood.basis.functions.shape)
            for rows in batches(group, size, MEMORY_ELEMENTS):
                profile = Profile([branch], model, np.zeros(len(rows), np.int64), values[rows])
                table[:-1, rows, column] = _estimates(profile)
                if true_events:
                    point = profile.at(np.full(len(rows), true_events), profile.rows)
                    logs = log_cls(point, needs_exact(profile, "auto"))
                    table[-1, rows, column] = logs > math.log1p(-_LEVEL)
    return ToyFits(*table)


def _estimates(profile: Profile) -> FloatArray:
    best, ends = profile.best, interval(profile)
    return np.where(best.converged, [best.events, symmetric_error(profile, ends), *ends], np.nan)
