"""From a fit and its intervals to what is reported of each peak."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import FloatArray
from bumpscope.background.robust import robust_zs
from bumpscope.inference.backgrounds import Branch
from bumpscope.inference.intervals import sigmas
from bumpscope.measurement.fitting import JointFit
from bumpscope.measurement.parameters import ABSOLUTE
from bumpscope.measurement.peaks import MovingPeak
from bumpscope.measurement.result import MeasuredPeak


def measured_peaks(branch: Branch, fit: JointFit, ends: FloatArray) -> Iterator[MeasuredPeak]:
    """Each fitted shape is tested as `extract` would test it, beside the other measured peaks.

    `branch` is the model under its prior.
    """
    likelihood, shapes = branch.likelihood, fit.shapes
    kept = 1 - np.eye(len(shapes) + 1, len(shapes), -1)
    signals = kept[..., None] * shapes * (likelihood.inverse_weights > 0)
    yields = kept * fit.coordinates[fit.peaks.totals].clip(0)
    best = likelihood.maximise(fit.values[None], signals, yields=yields, tolerance=1e-4)
    zs = np.nan_to_num(np.sign(best.yields[0]) * sigmas(best.nll[1:] - best.nll[0]))
    is_width_known = {*ABSOLUTE.values()}.isdisjoint(fit.peaks.names)
    robust, rivals = robust_zs(branch.tuned, csr_array(signals[0]), zs, is_width_known)
    for k, peak in enumerate(fit.peaks.each):
        shape = " + ".join(dict.fromkeys(type(shape).__name__ for shape in peak.shapes))
        own, z = estimates(peak, fit, ends), fit.significances.item(k)
        yield MeasuredPeak(shape, z=z, robust_z=robust.item(k), rival=rivals[k], **own)


def estimates(peak: MovingPeak, fit: JointFit, ends: FloatArray) -> dict[str, Any]:
    """The fitted fields of a `MeasuredPeak`. `ends` (2, coordinates) are the intervals."""
    best, count = fit.coordinates, len(peak.shares)
    (expected,), (slopes,) = peak(best[None])
    yields, found = peak.yields(best), peak.values(np.vstack([ends[0], best, ends[1]]))
    covariance = fit.covariance[np.ix_(*[fit.rank + peak.columns] * 2)]
    # The fit lets a template's bins scatter independently, but their sum is exact.
    spared, (_, total, _) = yields**2 * peak.noise, found["events"]
    narrowing = np.sqrt(max(1 - spared.sum() / covariance[0, 0], 0))
    found["events"] = total + (found["events"] - total) * narrowing
    variances = np.diag(peak.shares.T @ covariance[:count, :count] @ peak.shares) - spared
    # A side that a bound cuts short says nothing of the error.
    cut = dict(peak.cut(fit.peaks.bounds == ends))
    errors = {k: float((max if k in cut else np.mean)(np.diff(own))) for k, own in found.items()}
    values = {name: float(own[1]) for name, own in found.items()}
    # The yield in the range is the true one too, and not that after the systematics.
    inside = slopes.sum(axis=1) * (np.arange(len(slopes)) < count + len(peak.free))
    fitted = "events", *(each.name for each in peak.free)
    return {
        "mass": values.pop("mass"),
        "mass_error": errors.pop("mass"),
        "events": values.pop("events"),
        "error": errors.pop("events"),
        "parameters": values,
        "errors": errors,
        "intervals": {name: (found[name].item(0), found[name].item(2)) for name in fitted},
        "shares": tuple((yields / (total or 1)).tolist()),
        "expected": expected,
        "channel_errors": tuple(np.sqrt(variances.clip(0)).tolist()),
        "error_in_range": float(max(inside @ covariance @ inside - spared.sum(), 0) ** 0.5),
    }
