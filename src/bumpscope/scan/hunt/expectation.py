"""The background of one channel: fixed, uncertain or refitted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.fit import Fit
from bumpscope.background.fixed import Fixed, as_background
from bumpscope.background.model import Background, Tuned
from bumpscope.errors import InputError
from bumpscope.scan.hunt.grid import Grid, as_grid, checked_cells
from bumpscope.toys.uncertainty import background_uncertainty


@dataclass(frozen=True)
class Expectation:
    """Toys are drawn from `truth`, which is 0 in `hidden` cells, and plots draw `shown`."""

    truth: FloatArray
    shown: FloatArray
    hidden: BoolArray
    variances: FloatArray | None = None
    tuned: Tuned | None = None
    notes: tuple[str, ...] = ()
    #: What the background as given was multiplied by, to match the data's total.
    scale: float = 1.0


def expectation_of(grid: Grid, background: Any, normalise: bool) -> Expectation:
    if isinstance(background, Fixed):
        background = background.expected
    if isinstance(background, type):
        raise InputError(
            f"background must be a model, not its class: write {background.__name__}()"
        )
    if background is not None and not isinstance(background, Background):
        return _fixed(grid, background, normalise)
    if len(grid.edges) > 1:
        raise InputError("a 2D bump hunt needs its background as an array or a histogram")
    if normalise:
        raise InputError("normalise is for a fixed background; a model already fits its own norm")
    tuned = as_background(background).prepare(grid.cells)
    hidden, fit = tuned.inverse_weights == 0, tuned.fit
    return Expectation(
        np.where(hidden, 0, tuned.truth), fit.expected, hidden, None, tuned, fit.flags
    )


def _fixed(grid: Grid, background: Any, normalise: bool) -> Expectation:
    hidden, variances, notes = grid.cells.blinded, None, []
    if isinstance(background, Fit):
        background = background.expected
        notes = [
            "The fit was held fixed, so toys do not absorb their fluctuations as the data did. "
            "Pass the model itself to refit it in each toy."
        ]
    is_numpy_pair = isinstance(background, tuple) and len({np.size(x) for x in background}) > 1
    if (hasattr(background, "axes") and hasattr(background, "variances")) or is_numpy_pair:
        other = _matching(grid, background)
        expected, hidden = other.cells.values(), hidden | other.cells.blinded
        variances, notes = background_uncertainty(other.cells, other.shape)
    else:
        expected = checked_cells("background value", background, grid.shape)
    seen = np.where(hidden, 0, grid.cells.values())
    if len(bad := np.flatnonzero((expected == 0) & (seen > 0))):
        raise InputError(
            f"{grid.describe_cell(bad[0])} has {seen[bad[0]]:g} events but a background of 0; "
            "give it a background, rebin, or leave it out of the range"
        )
    if not (total := expected[~hidden].sum()):
        raise InputError("the background is 0 in every bin")
    if normalise and not seen.any():
        raise InputError("there are no events to normalise the background to")
    scale = float(seen.sum() / total) if normalise else 1.0
    if variances is not None:
        variances = np.where(hidden | (expected == 0), 0, variances * scale**2)
    truth = np.where(hidden, 0, expected * scale)
    return Expectation(truth, expected * scale, hidden, variances, None, tuple(notes), scale)


def _matching(grid: Grid, background: Any) -> Grid:
    try:
        other = as_grid(background)
    except InputError as error:
        raise InputError(f"in the background, {error}") from error
    if other.shape != grid.shape:
        ours, theirs = (" × ".join(map(str, each.shape)) for each in (grid, other))
        raise InputError(f"the data have {ours} bins and the background has {theirs}")
    for edges, others in zip(grid.edges, other.edges, strict=True):
        if len(off := np.flatnonzero(np.abs(edges - others) > 1e-3 * np.diff(edges).min())):
            raise InputError(
                f"the data have an edge at {edges[off[0]]:.10g} "
                f"where the background has {others[off[0]]:.10g}; their bins must be the same"
            )
    return other
