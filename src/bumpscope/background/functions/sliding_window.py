"""A function fitted afresh in a window about each bin."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.continuum import Continuum
from bumpscope.background.fit import Fit
from bumpscope.background.functions.domain import Domain
from bumpscope.background.functions.exponentials import Dijet, LogLinear
from bumpscope.background.functions.log_linear import fit_log_linear
from bumpscope.background.goodness import describe_smoother
from bumpscope.background.left_out import LeftOut
from bumpscope.background.model import Background, Model
from bumpscope.data.masks import Mask, windows
from bumpscope.errors import InputError
from bumpscope.inputs import Histogram
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum, as_spectrum

# A long window moves in steps of this share of itself, which keeps the cost linear in the bins.
_STEPS_PER_WINDOW = 50
# A window in a sparse tail grows until it holds this many entries for each parameter.
_ENTRIES_PER_PARAMETER = 8
# The covariance takes the data's noise in at most this many groups of bins.
_MAX_MODES = 256


@dataclass(frozen=True)
class SlidingWindow(Background):
    """Each bin's background is the value there of `function`, fitted in a window about it.

    `window` is a number of bins, or below 1 a share of them. Near an edge the window stops sliding
    and keeps its size. `function` is a `Dijet` or an `ExpPolynomial` of a given order. `mask` is
    a (low, high) range, or a list of them, that the background-only fit leaves out.
    """

    window: float = 0.5
    function: LogLinear = field(default_factory=Dijet)
    mask: Mask = None

    def __post_init__(self) -> None:
        window = self.window if isinstance(self.window, int | float | np.number) else math.nan
        if not (0 < window < 1 or (window > 1 and window % 1 == 0)):
            raise InputError(
                f"window must be a number of bins, or a share of them below 1; got {self.window!r}"
            )
        kind = self.function
        if not isinstance(kind, LogLinear) or kind.order == "auto" or windows(kind.mask).size:
            raise InputError(
                "function must be a Dijet or an ExpPolynomial with a given order and no mask, "
                "such as Dijet(3) or ExpPolynomial(2)"
            )
        windows(self.mask)

    def fit(self, spectrum: Histogram) -> Fit:
        return _Slide(self, LeftOut.only(as_spectrum(spectrum), self.mask)).fit

    def prepare(self, spectrum: Spectrum) -> Model:
        plain = _Slide(self, LeftOut.only(spectrum, self.mask))
        fitted, left_out = plain.windows, LeftOut.with_peaks(spectrum, self.mask, plain.rank + 2)
        slide = _Slide(self, left_out) if left_out.peaks else plain
        smooth, form = slide.spline(), replace(self, mask=None)
        others = {"truth": smooth.background, "windows": fitted}
        return slide.domain.model(_Windows.of(slide.fit, form, smooth.basis, **others))


@dataclass(frozen=True)
class _Window:
    """A fit of the bins in `fitted`, which gives the background of those in `served`."""

    fitted: slice
    served: slice
    likelihood: Likelihood

    @property
    def inner(self) -> slice:
        return slice(self.served.start - self.fitted.start, self.served.stop - self.fitted.start)


@dataclass(frozen=True, eq=False)
class _Slide:
    model: SlidingWindow
    left_out: LeftOut

    @cached_property
    def domain(self) -> Domain:
        return Domain.of(self.left_out, self.rank + 2)

    @property
    def rank(self) -> int:
        return int(self.model.function.order) + self.model.function.extra_parameters

    @cached_property
    def size(self) -> int:
        """Of a window, in bins."""
        least, usable, window = self.rank + 2, int(self.domain.used.sum()), self.model.window
        if 1 < window < least:
            raise InputError(f"this function needs a window of {least} bins; got {window:g}")
        return min(max(round(window * usable), least) if window < 1 else int(window), usable)

    @cached_property
    def windows(self) -> list[_Window]:
        function, found = self.model.function, []
        for fitted, served in self._ranges():
            part = self.domain.part(fitted.start, fitted.stop)
            columns = function.columns(part, function.lowest_order)
            found.append(_Window(fitted, served, fit_log_linear(part, columns)[0]))
        return found

    def _ranges(self) -> list[tuple[slice, slice]]:
        """Windows count only the bins in use, and so reach across a blinded range."""
        used = np.flatnonzero(self.domain.used)
        places, stride = np.cumsum(self.domain.used) - 1, -(-self.size // _STEPS_PER_WINDOW)
        firsts = (places - self.size // 2 + stride // 2) // stride * stride
        firsts = np.clip(firsts, 0, len(used) - self.size)
        ends = firsts + self.size
        held = np.append(0, np.cumsum(self.domain.entries[used]))
        wanted = min(_ENTRIES_PER_PARAMETER * self.rank, held[-1])
        # Grow towards whichever side supplies the entries sooner.
        lower = np.searchsorted(held, held[ends] - wanted, "right") - 1
        upper = np.searchsorted(held, held[firsts] + wanted)
        down = (lower >= 0) & ((upper > len(used)) | (firsts - lower <= upper - ends))
        stuck = (lower < 0) & (upper > len(used))
        firsts = np.where(down | stuck, np.clip(lower, 0, firsts), firsts)
        ends = np.where(down, ends, np.clip(upper, ends, len(used)))
        changes = np.flatnonzero(np.diff(firsts) | np.diff(ends)) + 1
        borders = [0, *changes.tolist(), len(places)]
        return [
            (slice(min(used[firsts[a]], a), max(used[ends[a] - 1] + 1, b)), slice(a, b))
            for a, b in pairwise(borders)
        ]

    @cached_property
    def fit(self) -> Fit:
        """Carries the data's noise through every window's fit."""
        spectrum, function = self.domain.spectrum, self.model.function
        name = f"{function.name(function.lowest_order)}, in a sliding window of {self.size} bins"
        bins, inverse_weights = len(spectrum), self.domain.inverse_weights
        expected = np.concatenate([w.likelihood.background[w.inner] for w in self.windows])
        groups = np.arange(bins) * min(_MAX_MODES, bins) // bins
        spreads = np.sqrt(np.bincount(groups, expected * inverse_weights)) + 1e-100
        modes, trace = np.zeros((len(spreads), bins)), 0.0
        for window in self.windows:
            functions, served = window.likelihood.basis.functions, window.served
            gains = functions[window.inner] @ window.likelihood.covariance * expected[served, None]
            trace += np.vecdot(gains, functions[window.inner]) @ inverse_weights[served]
            own, starts = np.unique(groups[window.fitted], return_index=True)
            scores = functions * (expected * inverse_weights)[window.fitted, None]
            modes[own, served] = np.add.reduceat(scores, starts) / spreads[own, None] @ gains.T
        traces = trace, float(np.sum(modes**2 @ (inverse_weights / expected)))
        converged = all(window.likelihood.converged for window in self.windows)
        tested, flags = self.domain.tested, self.domain.flags
        return describe_smoother(
            spectrum, name, expected, modes, traces, tested, {}, converged, flags
        )

    def spline(self) -> Likelihood:
        """The function over the whole range, times a cubic spline as free as the windows are."""
        from scipy.interpolate import BSpline

        domain, function = self.domain, self.model.function
        columns = function.columns(domain, function.lowest_order)
        positions = domain.quadrature.positions
        if (extra := math.ceil(self.fit.effective_dof - 0.01) - self.rank) > 0:
            # The function holds the spline's lowest powers already, and its knots add the rest.
            degree = min(3, self.rank - 1)
            filled = positions[domain.used & (self.fit.expected * domain.inverse_weights > 0.05)]
            marks = filled if len(filled) > extra else positions[domain.used]
            knots = np.quantile(marks, np.arange(1, extra + 1) / (extra + 1))
            knots = np.r_[[0] * (degree + 1), knots, [positions.max()] * (degree + 1)]
            splines = BSpline.design_matrix(positions.ravel(), knots, degree).toarray()
            plain = np.linalg.qr(columns.reshape(len(splines), -1))[0]
            added = np.linalg.svd(splines - plain @ (plain.T @ splines), full_matrices=False)[0]
            columns = np.dstack([columns, added[:, :extra].reshape(*positions.shape, extra)])
        return fit_log_linear(domain, columns)[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Windows(Continuum):
    """`refit` slides the window. The likelihood ratio frees one curve, which toys follow."""

    windows: list[_Window]

    def refit(self, values: FloatArray) -> FloatArray:
        expected = np.empty(values.shape)
        for window in self.windows:
            best = window.likelihood.maximise(values[:, window.fitted], quick=True)
            fitted = window.likelihood.basis.expected(best.coefficients)
            expected[:, window.served] = fitted[:, window.inner]
        return expected
