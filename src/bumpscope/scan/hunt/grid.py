"""Histograms of one or two axes, as the one form that a bump hunt works on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError, blaming
from bumpscope.spectrum import Axis, Spectrum, as_spectrum, contents_of


class Spectrum2D:
    """Events in a plane: a two-dimensional UHI histogram. `values[i, j]` is x bin i, y bin j.

    `x_edges` and `y_edges` bound the bins, `labels` name the axes, and `variances` are the sums of
    squared weights.
    """

    kind = "COUNT"

    def __init__(
        self,
        x_edges: ArrayLike,
        y_edges: ArrayLike,
        values: ArrayLike,
        variances: ArrayLike | None = None,
        *,
        labels: tuple[str, str] = ("x", "y"),
    ) -> None:
        given = x_edges, y_edges
        edges = tuple(Spectrum(each, np.zeros(max(np.size(each) - 1, 0))).edges for each in given)
        self.axes = tuple(map(Axis, edges, labels))
        shape = len(self.axes[0]), len(self.axes[1])
        sums = checked_cells("count", values, shape, signed=variances is not None)
        squares = None if variances is None else checked_cells("variance", variances, shape)
        cells = Spectrum(np.arange(shape[0] * shape[1] + 1), sums, squares)
        self.grid = Grid(edges, tuple(labels), as_spectrum(cells))

    @classmethod
    def from_events(
        cls, x: ArrayLike, y: ArrayLike, bins: ArrayLike, weights: ArrayLike | None = None
    ) -> Spectrum2D:
        """Fill a histogram. `bins` is as for `numpy.histogram2d`."""
        with blaming("cannot fill the histogram", ValueError):
            points = np.array([x, y], float).T
            values, edges = np.histogramdd(points, bins, weights=weights)
        if weights is None:
            return cls(edges[0], edges[1], values)
        variances = np.histogramdd(points, edges, weights=np.square(weights))[0]
        return cls(edges[0], edges[1], values, variances)

    def values(self) -> FloatArray:
        return self.grid.cells.values().reshape(self.grid.shape)

    def variances(self) -> FloatArray:
        return self.grid.cells.variances().reshape(self.grid.shape)

    def counts(self) -> FloatArray:
        return self.grid.cells.counts().reshape(self.grid.shape)


@dataclass(frozen=True, eq=False)
class Grid:
    """`cells` is the spectrum itself for one axis, and the flattened plane for two."""

    edges: tuple[FloatArray, ...]
    labels: tuple[str, ...]
    cells: Spectrum

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    @property
    def height(self) -> int:
        """Cells along y, which is 1 for a spectrum."""
        return len(self.cells) // self.shape[0]

    def ranges(self, boxes: np.ndarray) -> FloatArray:
        """Boxes of cells in the units of the edges: (boxes, 2 × axes)."""
        return np.hstack([e[boxes[:, 2 * at : 2 * at + 2]] for at, e in enumerate(self.edges)])

    def describe_cell(self, index: int | np.integer) -> str:
        if len(self.edges) == 1:
            return self.cells.describe_bin(index)
        return f"cell {divmod(int(index), self.height)}"


def as_grid(histogram: Any) -> Grid:
    """Take what `as_spectrum` takes, a 2D UHI histogram, or `numpy.histogram2d`'s triple."""
    if isinstance(histogram, Spectrum2D):
        return histogram.grid
    if isinstance(histogram, tuple) and len(histogram) == 3:
        return Spectrum2D(histogram[1], histogram[2], histogram[0]).grid
    axes = histogram.axes if hasattr(histogram, "variances") else ()
    if len(axes) > 2:
        raise InputError(f"a bump hunt takes histograms of one or two axes; got {len(axes)}")
    if len(axes) < 2:
        spectrum = as_spectrum(histogram)
        return Grid((spectrum.edges,), (spectrum.label,), spectrum)
    if histogram.kind != "COUNT" or any(axis.traits.discrete for axis in axes):
        raise InputError("expected events in bins; got a profile or a histogram of categories")
    values, variances = contents_of(histogram)
    x, y = ([axis[0][0], *(axis[i][1] for i in range(len(axis)))] for axis in axes)
    x_label, y_label = (str(getattr(axis, "label", "") or "") for axis in axes)
    return Spectrum2D(x, y, values, variances, labels=(x_label or "x", y_label or "y")).grid


def checked_cells(
    name: str, contents: ArrayLike, shape: tuple[int, ...], signed: bool = False
) -> FloatArray:
    """Flattened. Each must be a finite number, and unless `signed`, from 0 up."""
    with blaming(f"each {name} must be a number", TypeError, ValueError):
        array = np.array(contents, float)
    if array.shape != shape:
        wanted, got = (" × ".join(map(str, s)) or "a single number" for s in (shape, array.shape))
        raise InputError(f"the data's {wanted} bins need one {name} each; got {got}")
    if len(bad := np.argwhere(~(np.isfinite(array) & (signed | (array >= 0))))):
        value, place = array[tuple(bad[0])], tuple(int(index) for index in bad[0])
        what = "NaN" if np.isnan(value) else "infinite" if value > 0 else f"negative ({value:g})"
        where = f"bin {bad[0, 0]}" if len(shape) == 1 else f"cell {place}"
        raise InputError(f"the {name} in {where} is {what}")
    return array.ravel()
