"""From a fit and its intervals to what is reported of each peak."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import FloatArray
from bumpscope.background.robust import robust_zs
from bumpscope.inference.backgrounds import Branch
from bumpscope.inference.estimates import sigmas
from bumpscope.measurement.fitting import JointFit
from bumpscope.measurement.parameters import ABSOLUTE
from bumpscope.measurement.result import MeasuredPeak


def measured_peaks(branch: Branch, fit: JointFit, ends: FloatArray) -> Iterator[MeasuredPeak]:
    """`ends` (2, coordinates) are the intervals, and `branch` is the model under its prior."""
    best, points = fit.coordinates, np.vstack([ends[0], fit.coordinates, ends[1]])
    robust, rivals = _robust_zs(branch, fit)
    for number, peak in enumerate(fit.peaks.each):
        ((expected,), (slopes,)), count = peak(best[None]), len(peak.shares)
        yields, inside, found = peak.yields(best), slopes.sum(axis=1), peak.values(points)
        covariance = fit.covariance[np.ix_(*[fit.rank + peak.columns] * 2)]
        # The fit lets a template's bins scatter independently, but their sum is exact.
        spared, (_, total, _) = yields**2 * peak.noise, found["events"]
        narrowing = np.sqrt(max(1 - spared.sum() / covariance[0, 0], 0))
        found["events"] = total + (found["events"] - total) * narrowing
        variances = np.diag(peak.shares.T @ covariance[:count, :count] @ peak.shares) - spared
        values = {name: float(own[1]) for name, own in found.items()}
        errors = {name: float(own[2] - own[0]) / 2 for name, own in found.items()}
        # A side that a bound cuts short says nothing of the error.
        errors |= {
            name: float(np.diff(found[name]).max())
            for name, _ in peak.cut(fit.peaks.bounds == ends)
        }
        fitted = "events", *(each.name for each in peak.free)
        yield MeasuredPeak(
            shape=" + ".join(dict.fromkeys(type(shape).__name__ for shape in peak.shapes)),
            mass=values.pop("mass"),
            mass_error=errors.pop("mass"),
            events=values.pop("events"),
            error=errors.pop("events"),
            parameters=values,
            errors=errors,
            intervals={name: (found[name].item(0), found[name].item(2)) for name in fitted},
            shares=tuple((yields / (total or 1)).tolist()),
            expected=expected,
            z=fit.significances.item(number),
            robust_z=robust.item(number),
            rival=rivals[number],
            channel_errors=tuple(np.sqrt(variances.clip(0)).tolist()),
            error_in_range=float(max(inside @ covariance @ inside - spared.sum(), 0) ** 0.5),
        )


def _robust_zs(branch: Branch, fit: JointFit) -> tuple[FloatArray, list[str]]:
    """Each fitted shape is tested as `extract` would test it, beside the other measured peaks."""
    likelihood, shapes = branch.likelihood, fit.shapes
    kept = 1 - np.eye(len(shapes) + 1, len(shapes), -1)
    signals = kept[..., None] * shapes * (likelihood.inverse_weights > 0)
    yields = kept * fit.coordinates[fit.peaks.totals].clip(0)
    best = likelihood.maximise(fit.values[None], signals, yields=yields, tolerance=1e-4)
    zs = np.sign(best.yields[0]) * sigmas(best.nll[1:] - best.nll[0])
    is_width_known = {*ABSOLUTE.values()}.isdisjoint(fit.peaks.names)
    return robust_zs(branch.tuned, csr_array(signals[0]), np.nan_to_num(zs), is_width_known)
