"""The one model of a spectrum: chosen on groups of bins, and then fitted to all of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import BoolArray, FloatArray, IntArray, principal_axes
from bumpscope.background.gp import laplace, priors
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.climb import Climb, Tried
from bumpscope.background.gp.design import Design, Model
from bumpscope.background.gp.features import LEAST_DRIFT, Kind
from bumpscope.background.gp.known import Declaration, KnownLine
from bumpscope.background.gp.laplace import Point
from bumpscope.background.gp.lines import Line
from bumpscope.background.gp.proposals import Catalogue
from bumpscope.background.gp.residuals import Residuals
from bumpscope.background.gp.rivals import contest, describe_rival
from bumpscope.background.gp.scatter import fitted_scatter, rough_scatter
from bumpscope.background.peaks import FittedPeak
from bumpscope.kernels import Kernel, default_kernel
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.peaks import SIGNIFICANT_Z

MIN_BINS = 8
_SCATTER_ROUNDS = 4
# A mode is dropped if the data's information about it is below this share of its prior's.
_NEGLIGIBLE = 1e-3
# From this share on it is freed: its prior is widened by up to this factor, but only until it would
# change the logarithm of a bin with this many entries by this much.
_FREE, _WIDENING, _FILLED_ENTRIES, _MOST_CHANGE = 2.5e-2, 100, 1.0, 1.0
# The standing mode at each edge, and the share of the range over which it fades.
_EDGE_SIZE, _EDGE_REACH = 0.05, 0.035
_AMPLE_ENTRIES = 5000
# Modes are judged as if each bin held at least this, since a toy may put an event anywhere.
_FLOOR_ENTRIES = 0.02
_DEAD_OFFSET = -200.0
# The prior of a known peak's yield is at least this many of its errors wide.
_FREE_YIELD = 10


@dataclass(frozen=True, eq=False)
class Tuning:
    """`best` is the model that `climb` chose on the groups that begin at `starts`.

    `rivals` has the best model without each of its peaks. `final` is its fit to all bins, with the
    significant peaks alone. Signals are tested on a smooth part that is looser by `undersmoothing`.
    The bins' variances are multiplied by `scatter`, and only `live` bins hold events. A template's
    noise multiplies the fitted background by `texture`, and `grain` was taken off the data for it.
    """

    climb: Climb
    starts: IntArray
    best: Point
    rivals: Sequence[Tried]
    final: Point
    scatter: FloatArray
    live: BoolArray
    undersmoothing: float
    texture: FloatArray | float = 1.0
    grain: FloatArray | float = 0.0

    @property
    def expected(self) -> FloatArray:
        return self.final.background * self.texture

    def evened(self, values: FloatArray) -> FloatArray:
        """Toys as tuning sees them."""
        return (values - self.grain).clip(1e-80) if np.any(self.grain) else values

    def basis(self, model: Model) -> Basis:
        """A background under its prior."""
        design = Design.of(
            self.final.design.bins, Model(model.kernels, model.features), self.undersmoothing
        )
        return self._leading(design.columns, _NEGLIGIBLE)

    def free_basis(self, model: Model) -> Basis:
        """A background as yields see it: its leading modes, each nearly free.

        A prior shrinks the modes that the data barely measure. That biases a yield, and makes its
        error wider than its true spread. With every mode either free or absent, the likelihood is
        an ordinary one, whose intervals and bands mean what they say.
        """
        bins = self.final.design.bins
        # With few events, free modes would follow single ones, and errors would jump about.
        boldness = min(bins.entries.sum() / _AMPLE_ENTRIES, 1)
        loose = tuple(replace(each, drift=max(each.drift, LEAST_DRIFT)) for each in model.features)
        design = Design.of(bins, Model(model.kernels, loose), self.undersmoothing)
        for own in design.slices:
            design.columns[own] *= self.undersmoothing ** (boldness / 2)
        # A signal can fill in a fall at an edge, which tuning then has no reason to model.
        shares = bins.positions.ravel() / bins.span
        edges = (_EDGE_SIZE * np.exp(-each / _EDGE_REACH) for each in (shares, 1 - shares))
        basis = self._leading(np.vstack([design.columns, *edges]), _FREE)
        filled = basis.functions[self.final.background / bins.weights > _FILLED_ENTRIES]
        widening = np.clip(_MOST_CHANGE / np.abs(filled).max(axis=0, initial=1e-9), 1, _WIDENING)
        return replace(basis, functions=basis.functions * widening**boldness)

    @property
    def background(self) -> Model:
        return replace(self.best.model, lines=())

    def _leading(self, columns: FloatArray, least: float) -> Basis:
        """The modes of which the data know at least this share of what their prior does."""
        bins = self.final.design.bins
        offset, shares = bins.quadrature.tangent(self.final.log_density.T)
        functions = np.einsum(
            "cpb,pb->bc", columns.reshape(-1, *shares.T.shape), shares.T * self.live
        )
        entries = self.final.background / bins.weights + _FLOOR_ENTRIES
        sizes, axes = principal_axes(np.sqrt(entries)[:, None] * functions)
        functions = functions @ axes[sizes**2 > least].T
        offset = np.where(self.live, offset + bins.level + np.log(bins.exposure), _DEAD_OFFSET)
        if np.any(self.grain):
            # Changes add smooth curves, as a signal does. If they carried the template's noise,
            # every signal would gain from being smoother than they are.
            root, heights = np.sqrt(entries), np.vecdot(shares, self.final.log_density.T)
            fitted = np.linalg.lstsq(root[:, None] * functions, root * heights * self.live)[0]
            offset += np.log(self.texture) + functions @ fitted * (1 - 1 / self.texture)
            functions /= np.reshape(self.texture, (-1, 1))
        return Basis(offset, functions, np.ones(functions.shape[1]))

    def peaks(self) -> list[FittedPeak]:
        """Every peak of the model. At most one is not significant."""
        fitted, found = iter(self.final.model.lines), []
        for line, rival in zip(self.best.model.lines, self.rivals, strict=True):
            z, groups = self.best.significance(line), self.best.design.bins
            gain = self.best.evidence - rival.evidence
            if len(self.best.model.lines) > len(rival.model.lines) == 0:
                gain -= priors.ROOM
            ceiling = priors.ceiling(gain + priors.log_places(line.mass, line.sigma, groups))
            peak = self._fitted(next(fitted) if z >= SIGNIFICANT_Z else line, z)
            other = describe_rival(rival.model, self.best.model, line, groups)
            found.append(replace(peak, ceiling=float(ceiling), rival=other))
        return found

    @cached_property
    def known(self) -> list[FittedPeak]:
        return [self._fitted_known(line) for line in self.final.model.known]

    def _fitted_known(self, line: KnownLine) -> FittedPeak:
        """With a free yield, and only those changes of its shape that the data could show."""
        peak = self._fitted(line, self.final.significance(line))
        # The tails with the best evidence leave spurious signal, as the best kernel does.
        scales = np.full(len(peak.coefficients), self.undersmoothing**0.25)
        scales[:3] = _FREE_YIELD * max(1 / (peak.z + 0.1), 0.3), 1, 1
        columns = peak.columns * scales
        whitening = self.final.whitening * peak.expected / self.final.expected
        sizes, axes = principal_axes(whitening[:, None] * columns)
        axes = axes[sizes**2 > _NEGLIGIBLE]
        coefficients = axes @ (peak.coefficients / scales)
        (mass, sigma), number = line.as_seen(peak.coefficients), line.declaration.number
        peak = replace(peak, mass=mass, width=sigma / max(abs(mass), 1e-9 * sigma))
        return replace(peak, columns=columns @ axes.T, coefficients=coefficients, number=number)

    def doubt(self, signal: FloatArray, replaced: BoolArray) -> float:
        """`Climb.faint_rivals`, for a signal that stands for the `replaced` real peaks."""
        best = self.best
        model = replace(best.model, lines=tuple(compress(_significant(best), ~replaced)))
        if model != best.model:
            best = laplace.maximise(laplace.guess(best.design.bins, model, best.log_density))
        return float(
            self.climb.faint_rivals(model, Residuals.of(best), np.add.reduceat(signal, self.starts))
        )

    def _fitted(self, line: Line, z: float) -> FittedPeak:
        edges, is_held = self.final.design.bins.edges, line in self.final.model.peaks
        offset, columns = line.shape(edges)
        coefficients = self.final.coefficients[self.final.own(line)] if is_held else line.start
        return FittedPeak(
            mass=line.mass,
            width=line.sigma / max(abs(line.mass), 1e-9 * line.sigma),
            z=z,
            expected=np.exp(offset + columns @ coefficients) * self.live,
            core=np.diff(ndtr((edges - line.mass) / line.sigma)),
            columns=columns,
            coefficients=coefficients,
        )


def tune(
    bins: Bins,
    live: BoolArray,
    kernel: Kernel | None,
    kinds: Sequence[Kind],
    most: int,
    undersmoothing: float,
    declared: Sequence[Declaration],
) -> Tuning:
    """Choose the model, with at most `most` features of these `kinds`."""
    starts = bins.group_starts()
    groups, sizes = bins.grouped(starts), np.diff(starts, append=len(bins))
    terms = (kernel or default_kernel(bins.span, 3 * bins.span / len(groups))).terms()
    scatter, model = rough_scatter(groups), None
    for rounds_left in reversed(range(_SCATTER_ROUNDS)):
        climb, used = Climb(Catalogue(groups.widened(scatter), kinds), terms, most), scatter
        best = climb.best(declared, model)
        if not rounds_left or _agree(scatter := fitted_scatter(best, groups, sizes.mean()), used):
            best, rivals = contest(climb, best)
            if _agree(scatter := fitted_scatter(best, groups, sizes.mean()), used):
                break
        model = best.model
    scatter = np.repeat(np.maximum(used, scatter), sizes)
    model = replace(best.model, lines=_significant(best))
    # The events of a peak that is not significant go to the background.
    dropped = sum(best.events(line) for line in best.model.lines if line not in model.lines)
    log_density = best.log_density + np.log1p(dropped / best.background)
    positions = groups.positions.T.ravel()
    guess = np.interp(bins.positions, positions, log_density.T.ravel())
    guess += groups.level - bins.level
    # Beside a peak's tails, a loose background could take any shape, and toys would inherit it.
    looser = 1.0 if model.peaks else undersmoothing

    def fitted() -> Point:
        return laplace.maximise(laplace.guess(bins.widened(scatter), model, guess, looser))

    final = fitted()
    # Groups average out what only single bins show.
    if len(groups) < len(bins) and ((single := fitted_scatter(final, bins)) > scatter).any():
        scatter = np.maximum(scatter, single)
        final = fitted()
    kept = [Tried(each.evidence, each.model, each.log_density) for each in rivals]
    return Tuning(climb, starts, best, kept, final, scatter, live, undersmoothing)


def _significant(point: Point) -> tuple[Line, ...]:
    return tuple(line for line in point.model.lines if point.significance(line) >= SIGNIFICANT_Z)


def _agree(scatter: FloatArray, other: FloatArray) -> bool:
    return bool(np.abs(np.log(scatter / other)).max() < math.log(1.5))
