"""Which feature or peak a fitted model lacks most, judged by its linearised likelihood."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.gp import prior
from bumpscope.background.gp.bins import Bins, Counts
from bumpscope.background.gp.candidate import Candidate
from bumpscope.background.gp.components import (
    Components,
    Kind,
    changed,
    components,
    curves_of,
    empties,
    joined,
)
from bumpscope.background.gp.laplace import continuum_columns
from bumpscope.background.quadrature import Quadrature
from bumpscope.compiled import kernel

#: Kinds of feature, each with the way that it faces.
Kinds = Sequence[tuple[Kind, int]]
# A curve that empties the range is tried at these many scales inside the first or last event.
_INSIDE = np.array([-30, -10, -4, -2, -1, 0, 0.7, 1.4, 2.1, 3, 4, 5, 6.5, 8])


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Features or peaks of size 1, on grids as fine as the bins, and their `curves` there.

    Those with one number in `grids` differ in their place alone.
    """

    parts: Components
    curves: FloatArray
    grids: IntArray

    @staticmethod
    def of(bins: Bins, grids: Sequence[Components]) -> Catalogue:
        parts, numbers = joined(*grids), np.repeat(np.arange(len(grids)), list(map(len, grids)))
        curves = curves_of(bins.counts, parts, bins.centres, bins.counts.stretches)
        return Catalogue(parts, curves * (np.abs(curves) > 1e-12), numbers)

    def only(self, kept: BoolArray) -> Catalogue:
        return Catalogue(self.parts.compress(kept), self.curves[kept], self.grids[kept])

    def screen(self, base: Candidate, whitening: FloatArray) -> tuple[FloatArray, ...]:
        """If each were added to `base`: its best size, its Z, and its gain in log evidence."""
        absorbed = self.curves @ (base.hat * whitening[:, None])
        given = self.parts, self.curves, np.vecdot(absorbed, absorbed), base.point.left, whitening
        return tuple(_screened(base.bins.counts, *given))

    def features(self, base: Candidate, least: float, most: int) -> list[tuple[float, Components]]:
        """The best of each kind, with the log evidence that it gains once it may move and drift.

        That is found for at most so many of the grids' best curves, which gain at least so much.
        """
        sizes, zs, gains = self.screen(base, base.per_log)
        if not len(hopeful := np.flatnonzero(gains > least)):
            return []
        hopeful = hopeful[np.argsort(-gains[hopeful])]
        best = hopeful[np.sort(np.unique(self.grids[hopeful], return_index=True)[1])[:most]]
        # The mirror image of a step or a kink drifts on the other side.
        count, best = len(best), np.append(best, best[self.parts["kind"][best] <= Kind.KINK.value])
        parts = changed(self.parts.take(best), size=sizes[best])
        parts["facing"][count:] = -1
        centres = base.bins.counts._replace(positions=base.bins.centres)
        columns = continuum_columns(centres, parts, self.curves[:0]) * base.per_log
        columns = columns.reshape(len(parts), -1, len(base.bins))
        absorbed, information = columns @ base.hat, columns @ columns.mT
        ridge = 1 + 1e-12 * information.trace(axis1=1, axis2=2)[:, None, None]
        information += ridge * np.eye(columns.shape[1]) - absorbed @ absorbed.mT
        pulls = columns @ base.point.left
        fitted = np.vecdot(pulls, np.linalg.solve(information, pulls[..., None])[..., 0])
        plain = zs[best] ** 2 - np.log1p(zs[best] ** 2)
        gains = gains[best] + (fitted - np.linalg.slogdet(information)[1] - plain) / 2
        order = np.argsort(-gains)
        firsts = np.unique((parts["facing"] * (parts["kind"] + 1))[order], return_index=True)[1]
        return [(float(gains[k]), parts[k : k + 1]) for k in order[firsts].tolist()]

    def peak(self, base: Candidate) -> tuple[float, Components]:
        """The best, with its gain in log evidence."""
        sizes, _, gains = self.screen(base, base.per_event)
        best, bins = int(gains.argmax()), base.bins
        # The screen measures ln(1 + height), and the peak cannot be higher than the data.
        fullest = np.argmax(np.abs(self.curves[best]) * bins.used)
        top = (bins.values + bins.weights)[fullest] / abs(self.curves[best, fullest])
        events = -top * math.expm1(-max(sizes[best] / top, 1e-9))
        return float(gains[best]), changed(self.parts[best : best + 1], size=events)


@kernel
def _screened(
    bins: Counts,
    parts: Components,
    curves: FloatArray,
    absorbed: FloatArray,
    left: FloatArray,
    whitening: FloatArray,
) -> FloatArray:
    found = np.zeros((3, len(parts)))
    for index in range(len(parts)):
        whole, overlap, part = 0.0, 0.0, parts[index]
        for column in range(len(left)):
            whitened = curves[index, column] * whitening[column]
            whole += whitened * whitened
            overlap += whitened * left[column]
        information = max(whole - absorbed[index], 1e-13 * whole) + 1e-100
        size, z = overlap / information, overlap / math.sqrt(information)
        if z < 0 and (part.kind >= Kind.PEAK or empties(part.kind)):
            gain = -math.inf
        elif part.kind >= Kind.PEAK:
            penalty = prior.peak_penalty(part, size * math.sqrt(whole), bins)
            gain = z * z / 2 - prior.peak_occam(z) - penalty
        else:
            gain = (z * z - math.log1p(z * z)) / 2 - prior.feature_penalty(part, size, bins)
        found[0, index], found[1, index], found[2, index] = size, z, gain
    return found


def feature_catalogue(bins: Bins, kinds: Kinds, least_drift: float) -> Catalogue:
    remembered = _remembered(bins.quadrature, bins.filled)
    if (key := (*kinds, least_drift)) not in remembered:
        grids = [grid for kind in kinds for grid in _feature_grids(bins, *kind, least_drift)]
        remembered[key] = Catalogue.of(bins, [components(Kind.STEP, np.empty(0)), *grids])
    return remembered[key]


def peak_catalogue(bins: Bins, signed: Components) -> Catalogue:
    """Gaussians and the `signed` shapes, where enough of them lies in bins that are in use."""
    remembered = _remembered(bins.quadrature, bins.filled)
    if len(signed) or Kind.PEAK not in remembered:
        grids = [(bins.centres, np.diff(bins.borders) * share) for share in (0.25, 0.7)]
        grids += [(places, 1.3 * spacings) for places, spacings in _grids(bins, 1.6)]
        places, scales = map(np.concatenate, zip(*grids, strict=True))
        widest = min(prior.WIDEST_PEAK * bins.span, prior.WIDEST_OF_MASS)
        kept = (scales > 0) & (scales <= max(widest, scales[scales > 0].min()))
        found = Catalogue.of(
            bins, [components(Kind.PEAK, places[kept], scale=scales[kept]), signed]
        )
        if not len(signed):
            remembered[Kind.PEAK] = found
    found = found if len(signed) else remembered[Kind.PEAK]
    return found.only(np.abs(found.curves) @ bins.used > 0.4)


@lru_cache(maxsize=4)
def _remembered(quadrature: Quadrature, filled: tuple[float, float]) -> dict[object, Catalogue]:
    """The catalogues of some bins, as studies fit the same ones again and again."""
    return {}


def _feature_grids(bins: Bins, kind: Kind, facing: int, least: float) -> Iterator[Components]:
    widest, widths = prior.WIDEST_FEATURE * bins.span, np.diff(bins.borders)
    if kind == Kind.JUMP:
        inner = np.flatnonzero(widths > 0)[1:]
        yield components(kind, bins.borders[inner], scale=widths[inner], least=least)
    elif kind <= Kind.KINK:
        for places, scales in _grids(bins, 2):
            yield components(
                kind, places[scales <= widest], scale=scales[scales <= widest], least=least
            )
    else:
        edge, is_sharp = bins.filled[facing < 0], kind == Kind.THRESHOLD
        width = np.interp(edge, bins.centres[widths > 0], widths[widths > 0])
        finest = min((0.1 if is_sharp else 0.5) * width, widest / 2)
        scales = np.exp(np.arange(np.log(widest), np.log(finest), -0.45))[:, None]
        inside = _INSIDE if is_sharp else _INSIDE[_INSIDE > -3]
        places = edge + facing * scales * inside
        fields = {"scale": scales.repeat(len(inside)), "facing": facing, "least": least}
        every = components(kind, places.ravel(), **fields).reshape(places.shape)
        is_near = (places > -widest) & (places < bins.borders[-1] + widest)
        yield from map(np.compress, is_near, every)


def _grids(bins: Bins, ratio: float) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Places one bin apart, then ever further, and their spacings."""
    borders = np.unique(bins.borders)
    count, numbers = float(len(borders)), np.arange(len(borders))
    while count >= 4:
        step = numbers[-1] / (round(count) - 1)
        places = np.interp(np.arange(round(count)) * step, numbers, borders)
        spacings = places[1:] - places[:-1]
        yield places, np.append(spacings, spacings[-1])
        count /= ratio
