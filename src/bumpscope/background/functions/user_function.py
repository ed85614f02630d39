"""A user's own function as the background."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray, FloatArray, principal_axes
from bumpscope.background.continuum import Continuum
from bumpscope.background.fit import Fit
from bumpscope.background.functions.domain import Curve, Deviance, Domain
from bumpscope.background.functions.formula import DensityFormula
from bumpscope.background.functions.optimum import Objective
from bumpscope.background.functions.tangent import tangent_basis, whitened
from bumpscope.background.left_out import LeftOut
from bumpscope.background.model import Background, Model
from bumpscope.data.masks import Mask, windows
from bumpscope.errors import InputError
from bumpscope.inputs import Histogram
from bumpscope.likelihood.basis import LOG_NOTHING
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.likelihood.ratio import joint_fits
from bumpscope.spectrum import Spectrum, as_spectrum

_DIFFERENCE = 1e-5
# A combination of parameters this much weaker than the strongest only repeats the others.
_REDUNDANT = 1e-8
# At a true optimum, the tangent fits no better than this.
_SLACK = 0.01
_UNDESCRIBED_Z = 3.0


@dataclass(frozen=True, eq=False)
class Function(Background):
    """Events per unit of mass, as a Python function f(m, a, b, …) of arrays or as text.

    In text the mass is m or x, and every other name is a parameter. If there is none, as in the
    output of symbolic regression, each number with a decimal point is one. The normalisation is
    always free. `start` and `bounds` map any of the names to a value and to (low, high); a
    function's own default values are starts too. `mask` is a (low, high) window, or a list of
    them, that the background-only fit leaves out.

    Toys and fits with a signal move the function to first order in the logarithm.

    `function` is that function or text.
    """

    function: Callable[..., ArrayLike] | str
    start: Mapping[str, float] | None = None
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None
    mask: Mask = None

    def __post_init__(self) -> None:
        self._settings()
        windows(self.mask)

    def fit(self, spectrum: Histogram) -> Fit:
        return self._fitted(LeftOut.only(as_spectrum(spectrum), self.mask)).fits[0]

    def prepare(self, spectrum: Spectrum) -> Model:
        plain = self._fitted(LeftOut.only(spectrum, self.mask))
        found = LeftOut.with_peaks(spectrum, self.mask, len(self._formula.names) + 2)
        if not found.peaks:
            return plain
        # A peak that the function describes, such as a known resonance, is background.
        templates = np.array([peak.core for peak in found.peaks])
        z = joint_fits(plain.likelihood(), spectrum.values(), templates)[0]
        peaks = tuple(compress(found.peaks, z > _UNDESCRIBED_Z))
        return self._fitted(replace(found, peaks=peaks)) if peaks else plain

    def fitted_to(self, spectrum: Spectrum, events: FloatArray, _: Deviance | None) -> Model:
        """Fitted to the background's share of the `events`."""
        return self._fitted(LeftOut.only(spectrum, None), events)

    def _fitted(self, left_out: LeftOut, events: FloatArray | None = None) -> Model:
        start, bounds = self._settings()
        domain = Domain.of(left_out, len(start) + 2, events)
        objective = Objective(self._formula, domain, bounds)
        curve = _curve(objective, objective.best(start))
        fit = curve.describe(domain, f"function {self._formula.label}")
        return domain.model(Continuum.of(fit, replace(self, mask=None), curve.likelihood.basis))

    @cached_property
    def _formula(self) -> DensityFormula:
        return DensityFormula(self.function)

    def _settings(self) -> tuple[FloatArray, FloatArray]:
        """The start, NaN where it is unknown, and the bounds (2, parameters)."""
        names = self._formula.names
        for setting, given in (("start", self.start), ("bounds", self.bounds)):
            if given is not None and not (isinstance(given, Mapping) and set(given) <= set(names)):
                known = ", ".join(names) or "none"
                raise InputError(f"{setting} must map parameters ({known}) to values; got {given}")
        starts, limits = self._formula.defaults | dict(self.start or {}), self.bounds or {}
        try:
            start = np.array([starts.get(name) for name in names], float).reshape(len(names))
            pairs = np.array([limits.get(name, (None, None)) for name in names], float)
            bounds = pairs.reshape(len(names), 2).T
        except (TypeError, ValueError):
            raise InputError("each start must be a number, and each bound (low, high)") from None
        bounds = np.where(np.isnan(bounds), [[-np.inf], [np.inf]], bounds)
        wrong = (
            (bounds[0] >= bounds[1]) | (start < bounds[0]) | (start > bounds[1]) | np.isinf(start)
        )
        if wrong.any():
            raise InputError(f"{names[wrong.argmax()]} needs a low < high with its start between")
        return start, bounds


def _curve(objective: Objective, best: FloatArray) -> Curve:
    """The tangent at `best`. A parameter on a bound stays there."""
    domain, names = objective.domain, objective.formula.names
    integrals, slopes = objective.integrals(best), _slopes(objective, best)
    expected = np.maximum(integrals * objective.norm(integrals), np.exp(LOG_NOTHING))
    roots = np.sqrt(expected * domain.inverse_weights[domain.live])
    # A bound holds a parameter if the rest of the way to it is far below its error.
    gaps = np.abs(objective.bounds - best).min(axis=0)
    pinned: BoolArray = gaps * (np.linalg.norm(slopes * roots[:, None], axis=0) + 1e-100) < 1e-2
    flags = [f"{names[k]} ended on its bound, {best[k]:.6g}" for k in np.flatnonzero(pinned)]

    columns = np.column_stack([np.ones(len(slopes)), slopes[:, ~pinned]])
    basis = tangent_basis(domain, expected, whitened(columns, roots, _REDUNDANT))
    likelihood = Likelihood.fitted(basis, domain.inverse_weights, domain.values)
    if objective.deviance(best) / 2 - likelihood.nll > _SLACK:
        flags.append(
            "the function's parameters run off or merge, so the background is the nearest fit "
            "beyond their reach; try a start, bounds or fewer parameters"
        )
    parameters, slopes = _reported(objective, best, slopes)
    free = np.append(np.ones(len(parameters) - len(names), bool), ~pinned)
    covariance = np.zeros((len(free), len(free)))
    covariance[np.ix_(free, free)] = _covariance(slopes[:, free] * roots[:, None])
    return Curve(likelihood, parameters, tuple(flags), covariance)


def _covariance(pulls: FloatArray) -> FloatArray:
    """From each bin's pull by each parameter. Those that others can stand in for are not fixed."""
    lengths = np.linalg.norm(pulls, axis=0) + 1e-100
    sizes, axes = principal_axes(pulls / lengths)
    is_fixed = sizes > _REDUNDANT
    root = axes[is_fixed] / sizes[is_fixed, None] / lengths
    is_loose = np.linalg.norm(axes[~is_fixed], axis=0) > 1e-3
    return root.T @ root + np.diag(np.where(is_loose, np.inf, 0))


def _slopes(objective: Objective, best: FloatArray) -> FloatArray:
    """Of ln(events) in the live bins by each parameter, and 0 where the function has none."""
    centre = objective.integrals(best)
    centre = np.where(centre > 1e-280, centre, np.inf)
    slopes = np.zeros((len(centre), len(best)))
    for index, axis in enumerate(np.eye(len(best))):
        step = _DIFFERENCE * (abs(best[index]) or 1)
        for _ in range(2):
            above, below = (np.clip(best + s * axis, *objective.bounds) for s in (step, -step))
            with np.errstate(all="ignore"):
                change = (objective.integrals(above) - objective.integrals(below)) / centre
            if not np.isfinite(change).all() or not change.any():
                break
            slopes[:, index] = change / (above - below)[index]
            # Aim at a change that is small, but far above rounding.
            if 1 / 30 < (wanted := 10 * _DIFFERENCE / np.abs(change).max()) < 100:
                break
            step *= np.clip(wanted, 1e-3, 1e3)
    return slopes


def _reported(
    objective: Objective, best: FloatArray, slopes: FloatArray
) -> tuple[dict[str, float], FloatArray]:
    """The parameters, which take in the normalisation if they can, and the slopes by those."""
    names, integrals = objective.formula.names, objective.integrals(best)
    norm, ones = objective.norm(integrals), np.ones(len(slopes))
    powers = np.rint(np.linalg.lstsq(slopes * best, ones, rcond=1e-9)[0]).clip(-1, 1)
    shifts = np.rint(np.linalg.lstsq(slopes, ones, rcond=1e-9)[0]).clip(-1, 1)
    for factors, steps in ((norm**powers, 0), (1, np.log(norm) * shifts)):
        moved = best * factors + steps
        inside = np.all((objective.bounds[0] <= moved) & (moved <= objective.bounds[1]))
        if inside and np.allclose(objective.integrals(moved), norm * integrals, 1e-9, 0):
            return dict(zip(names, moved.tolist(), strict=True)), slopes / factors
    parameters = {"overall factor": norm} | dict(zip(names, best.tolist(), strict=True))
    return parameters, np.column_stack([ones / norm, slopes])
