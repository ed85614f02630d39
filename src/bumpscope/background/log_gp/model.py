"""`LogGP`, and its fits to pseudo-experiments."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.continuum import Continuum, check_fittable, usable_inverse_weights
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import describe_smoother
from bumpscope.background.left_out import LeftOut
from bumpscope.background.log_gp.factors import tuned_factors
from bumpscope.background.log_gp.rbf import rbf_factor
from bumpscope.background.log_gp.regression import Bounds, LogRegression
from bumpscope.background.log_gp.signal_kernel import SignalKernel
from bumpscope.background.model import Background, Model
from bumpscope.data.masks import Mask, masked_bins, windows
from bumpscope.errors import InputError
from bumpscope.inputs import Histogram
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum, as_spectrum

if TYPE_CHECKING:
    from bumpscope.background.log_gp.extraction import KernelExtraction

_LENGTHS = (0.5, 20.0)
_UNDERSMOOTHING = 40
_LEAST_BINS = 3
# The range of ln m in shortest lengths; the cost of a fit grows as its cube.
_MAX_LENGTHS_IN_RANGE = 40
# For the likelihood ratio, a toy's ln c and ln ℓ are rounded to these steps from the data's.
_STEPS, _LATTICE = np.array([2.0, 0.2]), (15, 15)


@dataclass(frozen=True)
class LogGP(Background):
    """The published recipe: ln y against ln m at the bin centres, with the kernel c × RBF(ℓ).

    The prior mean is 0, and c and ℓ maximise the marginal likelihood, with ℓ within `lengths`.
    Each bin has the noise variance f α, with α = √y / (y ln y). Empty bins are padded with
    ln y = 0, and α = 1 wherever ln y ≤ 0. `noise_factors` are the f: one number for all bins, one
    for each of the first bins (the rest are 1), or "auto" to tune them on pseudo-experiments.
    `mask` is a (low, high) window, or a list of them, that the fit leaves out.
    """

    noise_factors: ArrayLike | None = None
    lengths: Bounds = _LENGTHS
    mask: Mask = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "noise_factors", _checked_factors(self.noise_factors))
        object.__setattr__(self, "lengths", checked_lengths(self.lengths))
        windows(self.mask)

    def fit(self, spectrum: Histogram) -> Fit:
        return self._fitted(as_spectrum(spectrum))[0]

    def prepare(self, spectrum: Spectrum) -> Model:
        """Toys come from a Poisson fit, so the recipe's biases appear in them as in the data."""
        fit, recipe = self._fitted(spectrum)
        left_out = LeftOut.with_peaks(spectrum, self.mask, _LEAST_BINS)
        inverse_weights, beside = usable_inverse_weights(spectrum) * ~left_out.bins, recipe
        if left_out.peaks:
            beside = LogRegression(spectrum, inverse_weights > 0, recipe.factors, self.lengths)
        basis, length = _basis(recipe, point := beside.own.points[0], spectrum), np.exp(point[1])
        continuum = _Recipe.of(
            fit,
            LogGP(recipe.factors, (length, length)),
            basis,
            truth=Likelihood.fitted(basis, inverse_weights, spectrum.values()).background,
            masked=left_out.masked,
            # A toy that rivals a peak would have it left out too, so the length is held.
            forms=1 if left_out.peaks else _LATTICE[0] * _LATTICE[1],
            regression=recipe,
            point=point,
        )
        return Model((continuum,), left_out.peaks)

    def signal_kernel(
        self, spectrum: Spectrum, mass: float, width: float, lengths: Bounds | None = None
    ) -> SignalKernel:
        """For a peak of sigma = `width` × `mass`, with the background's ℓ within `lengths`.

        By default they are the range in which 80% of background-only toys find their ℓ.
        """
        regression = self._fitted(spectrum)[1]
        if lengths is None:
            toys = self.prepare(spectrum).source().draw(np.random.default_rng(0), 200)
            lengths = tuple(np.quantile(np.exp(regression.solve(toys).points[:, 1]), [0.1, 0.9]))
        return SignalKernel(spectrum, regression.factors, mass, width, checked_lengths(lengths))

    def extract(
        self, spectrum: Histogram, mass: float, width: float, lengths: Bounds | None = None
    ) -> KernelExtraction:
        """The recipe's own extraction, by a signal kernel; see `signal_kernel`."""
        from bumpscope.background.log_gp.extraction import extract_with_kernel

        kernel = self.signal_kernel(spectrum := as_spectrum(spectrum), mass, width, lengths)
        return extract_with_kernel(self.prepare(spectrum), kernel, mass, width)

    def _fitted(self, spectrum: Spectrum) -> tuple[Fit, LogRegression]:
        tested = usable_inverse_weights(spectrum) * ~masked_bins(spectrum, self.mask)
        check_fittable(spectrum, tested, _LEAST_BINS)
        if spectrum.centres[0] <= 0:
            raise InputError(f"LogGP takes ln(mass), but has {spectrum.describe_bin(0)}")
        if np.ptp(np.log(spectrum.centres)) > _MAX_LENGTHS_IN_RANGE * self.lengths[0]:
            raise InputError(
                f"the shortest length must be at least 1/{_MAX_LENGTHS_IN_RANGE} of the range "
                f"in ln(mass); got {self.lengths[0]:g}"
            )
        factors = self._factors(spectrum, tested > 0)
        regression = LogRegression(spectrum, tested > 0, factors, self.lengths)
        solution = regression.own
        point, expected = solution.points[0], _events(solution.logs[0])
        modes, shares = regression.posterior(point)
        fit = describe_smoother(
            spectrum,
            _name(factors, self.noise_factors == "auto"),
            expected,
            modes * expected,
            (shares.sum(), np.sum(shares**2)),
            tested,
            {"c": float(np.exp(point[0])), "length": float(np.exp(point[1]))},
            bool(np.isfinite(expected).all()),
            _flags(spectrum, regression, point),
        )
        return fit, regression

    def _factors(self, spectrum: Spectrum, used: BoolArray) -> FloatArray:
        if self.noise_factors == "auto":
            return tuned_factors(spectrum, used, self.lengths, self.mask)
        given = np.asarray(1 if self.noise_factors is None else self.noise_factors, float)
        if given.size > len(spectrum):
            raise InputError(f"{given.size} noise factors are too many for {len(spectrum)} bins")
        factors = np.ones(len(spectrum))
        factors[: given.size if given.ndim else None] = given
        return factors


@dataclass(frozen=True, eq=False, kw_only=True)
class _Recipe(Continuum):
    """`refit` is the recipe. Its forms lie on a lattice about the data's ln c and ln ℓ, `point`."""

    regression: LogRegression
    point: FloatArray

    def refit(self, values: FloatArray) -> FloatArray:
        return _events(self.regression.solve(values).logs)

    def choose(self, values: FloatArray) -> IntArray:
        steps = np.rint((self.regression.solve(values).points - self.point) / _STEPS)
        reach = np.array(_LATTICE) // 2
        steps = np.clip(steps, -reach, reach).astype(np.int64)
        return np.asarray(np.ravel_multi_index(tuple(steps.T), _LATTICE, mode="wrap")) % self.forms

    def basis_of(self, form: int) -> Basis:
        reach = np.array(_LATTICE) // 2
        steps = (np.unravel_index(form, _LATTICE) + reach) % _LATTICE - reach
        return _basis(self.regression, self.point + steps * _STEPS, self.fit.spectrum)


def _basis(regression: LogRegression, point: FloatArray, spectrum: Spectrum) -> Basis:
    """The likelihood ratio frees the kernel under Poisson counts.

    As in the default model, a looser kernel beside a signal leaves less spurious signal.
    """
    point = np.clip(point, *regression.bounds) + np.log([_UNDERSMOOTHING, 1])
    factor = rbf_factor(regression.offsets, point, 0.01 / spectrum.counts().sum())
    return Basis(np.zeros(len(factor)), factor, np.ones(factor.shape[1]))


def checked_lengths(lengths: Any) -> Bounds:
    try:
        low, high = map(float, lengths)
    except (TypeError, ValueError):
        low = high = np.nan
    if not 0 < low <= high < np.inf:
        raise InputError(f"lengths must be (shortest, longest), above 0; got {lengths}")
    return low, high


def _checked_factors(given: Any) -> Any:
    """As None, "auto", a number or a tuple, which cannot change and can be compared."""
    if given is None or (isinstance(given, str) and given == "auto"):
        return given
    try:
        factors = np.array(given, float)
    except (TypeError, ValueError):
        factors = np.array(np.nan)
    if factors.ndim > 1 or not np.all((factors >= 1e-6) & (factors <= 1e6)):
        raise InputError('noise_factors must be "auto", or numbers from 1e-6 to 1e6, one a bin')
    return tuple(factors.tolist()) if factors.ndim else float(factors)


def _events(logs: FloatArray) -> FloatArray:
    return np.exp(np.clip(logs, -200, 200))


def _name(factors: FloatArray, tuned: bool) -> str:
    runs, first = [], 1
    for factor, run in groupby(factors.tolist()):
        count = len(list(run))
        if factor != 1:
            runs.append(f"f = {factor:g} in bins {first} to {first + count - 1}")
        first += count
    described = runs if len(runs) <= 3 else [f"f from {factors.min():g} to {factors.max():g}"]
    return ", ".join(["LogGP", *(["tuned"] if tuned else []), *described])


def _flags(spectrum: Spectrum, regression: LogRegression, point: FloatArray) -> list[str]:
    flags = [
        f"{name} ended on its bound, {np.exp(value):g}"
        for name, value, low, high in zip(
            ("the amplitude c", "the length"), point, *regression.bounds, strict=True
        )
        if low < high and min(value - low, high - value) < 1e-6
    ]
    if padded := np.count_nonzero(spectrum.values()[regression.used] == 0):
        flags.append(f"empty bins ({padded}) are taken to hold one event, which raises the fit")
    if np.abs(np.diff(np.log(spectrum.widths), 2)).max() > 0.02:
        flags.append("the bin width changes unevenly, which this recipe takes for structure")
    return flags
