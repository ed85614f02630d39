"""A model as a list of its parts, and the columns that they have on some bins."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.features import Feature
from bumpscope.background.gp.known import KnownLine
from bumpscope.background.gp.lines import Line
from bumpscope.kernels import Covariance, Trend

# A mode is dropped if the data could have no more than this share of its prior's information.
_NEGLIGIBLE = 1e-4
_REMEMBERED_BINS = 1000

Component = Feature | Line


@dataclass(frozen=True)
class Model:
    """One alternative for each term of the kernel, the local components, and the known peaks."""

    kernels: tuple[Covariance, ...]
    features: tuple[Feature, ...] = ()
    lines: tuple[Line, ...] = ()
    known: tuple[KnownLine, ...] = ()

    @property
    def peaks(self) -> tuple[Line, ...]:
        return *self.known, *self.lines

    @property
    def components(self) -> tuple[Component, ...]:
        """Those that the data chose."""
        return *self.features, *self.lines

    def adding(self, component: Component) -> Model:
        if isinstance(component, Line):
            return replace(self, lines=(*self.lines, component))
        return replace(self, features=(*self.features, component))

    def with_kernel(self, term: int, kernel: Covariance) -> Model:
        return replace(self, kernels=(*self.kernels[:term], kernel, *self.kernels[term + 1 :]))

    def with_known(self, old: KnownLine, new: KnownLine) -> Model:
        return replace(self, known=tuple(new if each is old else each for each in self.known))

    def without(self, component: Component) -> Model:
        features = tuple(each for each in self.features if each is not component)
        lines = tuple(each for each in self.lines if each is not component)
        return Model(self.kernels, features, lines, self.known)


@dataclass(eq=False)
class Design:
    """A model's columns on some bins.

    `blocks`, each (coefficients, points × bins), are those of the kernels and of the features, and
    `shapes` are those of the peaks. `ends` parts the coefficients: the kernels', then those of each
    feature and peak. At `centre` each peak is as it says, and a fit begins at `start`.
    """

    bins: Bins
    model: Model
    blocks: list[FloatArray]
    shapes: list[tuple[FloatArray, FloatArray]]
    ends: list[int]

    @staticmethod
    def of(bins: Bins, model: Model, undersmoothing: float = 1.0) -> Design:
        """`undersmoothing` multiplies the kernels."""
        block = _remembered if len(bins) <= _REMEMBERED_BINS else _block
        # A trend is free already. Any looser, and its parabola could be a Gaussian peak.
        smooth = [
            block(each, bins, 1.0 if isinstance(each, Trend) else undersmoothing)
            for each in model.kernels
        ]
        local = [block(each, bins) for each in model.features]
        shapes = [block(each, bins) for each in model.peaks]
        sizes = [sum(map(len, smooth)), *map(len, local), *(len(p.start) for p in model.peaks)]
        return Design(bins, model, smooth + local, shapes, list(itertools.accumulate(sizes)))

    @property
    def rank(self) -> int:
        """The number of the background's coefficients."""
        return self.ends[len(self.model.features)]

    @property
    def null_rank(self) -> int:
        """With those of the known peaks."""
        return self.ends[len(self.model.features) + len(self.model.known)]

    @cached_property
    def slices(self) -> list[slice]:
        return [slice(*pair) for pair in itertools.pairwise(self.ends)]

    @cached_property
    def columns(self) -> FloatArray:
        return np.concatenate(self.blocks)

    @property
    def centre(self) -> FloatArray:
        return np.concatenate([np.zeros(self.rank), *(each.start for each in self.model.peaks)])

    @property
    def start(self) -> FloatArray:
        return np.concatenate(
            [np.zeros(self.rank), *(p.fitted or p.start for p in self.model.peaks)]
        )


def _block(part: Covariance | Component, bins: Bins, looser: float = 1.0) -> Any:
    if isinstance(part, Line):
        offset, columns = part.shape(bins.edges)
        return offset, columns.T
    if isinstance(part, Feature):
        return part.columns(bins.positions.ravel())
    factor, variances = bins.quadrature.factor(part)
    rank = np.count_nonzero(looser * variances * (bins.entries.sum() + len(bins)) > _NEGLIGIBLE)
    return factor[:rank] * looser**0.5


# A step of the climb changes one part of a model, and keeps the others.
_remembered = lru_cache(maxsize=64)(_block)
