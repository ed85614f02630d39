"""The weights of events."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.bookkeeping import WEIGHT_NAMES, is_weight
from bumpscope.io.sources import Source
from bumpscope.names import listing


def default_weight(tables: Sequence[tuple[Source, Any]], notes: list[str]) -> str | None:
    """The column called weight, if the files have one. Other weights must be chosen or declined."""
    found = [[name for name in table.kinds if name.lower() in WEIGHT_NAMES] for _, table in tables]
    name = next((names[0] for names in found if names), None)
    for (source, table), own in zip(tables, found, strict=True):
        if name and not own:
            raise InputError(
                f"{source} lacks the column {name!r} that other files have; "
                "add it, or count each event once with --weight 1"
            )
        others = [n for n, kind in table.kinds.items() if kind == "number" and is_weight(n)]
        if others and not name:
            raise InputError(
                f"{source} seems to have weights ({listing(others, 8)}); name the column or "
                "a product of columns with --weight, or count each event once with --weight 1"
            )
    if name:
        notes.append(f"Weighted the events by the column {name!r}; --weight 1 counts each once.")
    return name


def checked_weights(weights: np.ndarray) -> FloatArray:
    if weights.dtype.kind == "U" or not np.isfinite(weights).all():
        raise InputError(
            "some weights are missing or not finite; remove those events with --select"
        )
    return weights.astype(float, copy=False)
