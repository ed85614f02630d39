"""The windows that a background-only fit leaves out."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError
from bumpscope.spectrum import Spectrum

Window = tuple[float, float]
Mask = Window | Sequence[Window] | None


def windows(mask: Mask, name: str = "mask") -> FloatArray:
    """(windows, 2), checked."""
    with suppress(TypeError, ValueError):
        pairs = np.array(() if mask is None else mask, float).reshape(-1, 2)
        if np.all(pairs[:, 0] < pairs[:, 1]):
            return pairs
    raise InputError(f"{name} must be (low, high) or a list of such pairs; got {mask}")


def masked_bins(spectrum: Spectrum, mask: Mask) -> BoolArray:
    masked = np.zeros(len(spectrum), bool)
    for low, high in windows(mask):
        if not (inside := spectrum.overlapping(low, high)).any():
            raise InputError(f"the mask from {low:g} to {high:g} covers no bin of {spectrum}")
        masked |= inside
    return masked


def describe_peak(mass: float, unit: str) -> str:
    place = f"{mass:.5g} {unit}".strip()
    return f"a peak at {place} is no part of the background"
