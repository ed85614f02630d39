"""The background of one channel: fixed, uncertain or refitted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.continuum import check_not_unblinded
from bumpscope.background.fit import Fit
from bumpscope.background.fixed import Fixed, allow_events, as_background, check_same_bins
from bumpscope.background.model import Model
from bumpscope.background.preparing import prepare_beside
from bumpscope.data.channels import naming
from bumpscope.errors import InputError
from bumpscope.scan.hunt.grid import Grid, as_grid, checked_cells
from bumpscope.signals import Signal
from bumpscope.toys.uncertainty import background_uncertainty


@dataclass(frozen=True)
class Expectation:
    """Toys are drawn from `truth`, which is 0 in `hidden` cells, and plots draw `shown`."""

    truth: FloatArray
    shown: FloatArray
    hidden: BoolArray
    variances: FloatArray | None = None
    tuned: Model | None = None
    notes: tuple[str, ...] = ()
    #: What the background as given was multiplied by, to match the data's total.
    scale: float = 1.0

    @classmethod
    def fitted(cls, tuned: Model, refitted: bool = True) -> Expectation:
        """Known resonances are part of it, and a control region's errors are its variances."""
        kept, tuned = tuned.each_bin("kept").min(), tuned.plain()
        hidden, flags = tuned.inverse_weights == 0, tuned.fits[0].flags
        leak = (
            "The expected events include signal that leaks into the control region, so an excess "
            f"may show only {kept:.0%} of a signal's events. search and extract give all of them."
        )
        flags = (*flags, leak) if kept < 1 else flags
        shown = tuned.fits[0].expected + sum(peak.expected for peak in tuned.known)
        truth = tuned.source().expected if refitted else shown * ~hidden
        variances = None if tuned.variances is None else tuned.source().dispersions * truth**2
        return cls(truth, shown, hidden, variances, tuned if refitted else None, flags)


def expectation_of(
    grid: Grid, background: Any, known: Sequence[Signal], normalise: bool
) -> Expectation:
    if isinstance(model := as_background(background), Fixed) and not known:
        return _fixed(grid, model.expected, normalise)
    if len(grid.edges) > 1:
        raise InputError(
            "a 2D bump hunt needs its background, with any known peaks in it, "
            "as an array or a histogram"
        )
    if normalise:
        raise InputError(
            "normalise is for a fixed background without known peaks; a model fits its own norm"
        )
    return Expectation.fitted(prepare_beside(model, grid.cells, known))


def _fixed(grid: Grid, background: Any, normalise: bool) -> Expectation:
    hidden, variances, notes = ~grid.cells.usable, None, []
    if isinstance(background, Fit):
        background = background.expected
        notes = [
            "The fit was held fixed, so toys do not absorb their fluctuations as the data did. "
            "Pass the model itself to refit it in each toy."
        ]
    is_numpy_pair = isinstance(background, tuple) and len({np.size(x) for x in background}) > 1
    if (hasattr(background, "axes") and hasattr(background, "variances")) or is_numpy_pair:
        with naming("in the background"):
            other = as_grid(background)
        check_same_bins(grid.edges, other.edges)
        expected, hidden = other.cells.values(), hidden | ~other.cells.usable
        variances, notes = background_uncertainty(other.cells, other.shape)
    else:
        expected = checked_cells("background value", background, grid.shape)
    check_not_unblinded(grid.cells.with_values(expected), grid.cells, "the background")
    seen = np.where(hidden, 0, grid.cells.values())
    expected, variances = allow_events(seen, expected, variances, grid.describe_cell)
    if not (total := expected[~hidden].sum()):
        raise InputError("the background is 0 in every bin")
    if normalise and not seen.any():
        raise InputError("there are no events to normalise the background to")
    scale = float(seen.sum() / total) if normalise else 1.0
    if variances is not None:
        variances = np.where(hidden | (expected == 0), 0, variances * scale**2)
    truth = np.where(hidden, 0, expected * scale)
    return Expectation(truth, expected * scale, hidden, variances, None, tuple(notes), scale)
