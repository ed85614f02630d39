"""What bins lose of a peak against an unbinned fit, and bins that lose next to nothing."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray

# Such bins lose 0.1% of a significance, and widen the error of a mass by 0.4%.
_BINS_PER_SIGMA = 4
# Where no width is known, the bins suit a peak of this width, and one of this share of the range.
_USUAL_WIDTH, _USUAL_SHARE = 0.01, 1 / 250
_FEWEST_BINS = 100
# Bins grow with the mass where it rises by this factor, but only down to this share of the highest.
_WIDE_RANGE, _LOWEST = 2, 1e-3
# Bins wider than this many sigmas are too coarse. They widen the error of a mass by 14%.
_COARSE = 1.5


def losses(sigmas: float) -> tuple[float, float]:
    """The factors on a Gaussian peak's significance and mass error, in bins so many sigmas wide.

    They come from the Fisher information on a large, flat background, where bins lose most,
    averaged over the peak's place in its bin.
    """
    u = sigmas / 2
    about_mass = -math.expm1(-(u**2)) / u**2
    return math.sqrt(math.sqrt(math.pi) * math.erf(u) / u - about_mass), about_mass**-0.5


def coarse_notes(
    edges: Sequence[FloatArray], masses: ArrayLike, widths: ArrayLike
) -> Iterator[str]:
    """A note for each channel whose `edges` are too coarse for any of these peaks.

    `widths` are sigma / mass, as `Signal.locate` gives them.
    """
    masses, widths = np.broadcast_arrays(np.atleast_1d(masses), widths)
    for number, own in enumerate(edges, 1):
        bins = np.pad(np.diff(own), 1)[np.searchsorted(own, masses)]
        sigmas = bins / np.maximum(np.abs(masses * widths), 1e-300)
        if sigmas.max(initial=0) > _COARSE:
            worst = sigmas.argmax()
            significance, error = losses(sigmas[worst])
            channel = f"channel {number}: " if len(edges) > 1 else ""
            yield (
                f"{channel}the bins are too coarse for the signal at {masses[worst]:.5g}, where "
                f"one is {sigmas[worst]:.1f} sigmas wide. Against an unbinned fit, they lose up to "
                f"about {1 - significance:.0%} of its significance, and the error of its mass is "
                f"{error:.2f} times as large. Use finer bins, or give the events themselves"
            )


def fine_edges(low: float, high: float, width: float | None, most: int) -> FloatArray:
    """At most `most` bins, for peaks whose sigma / mass is `width` or more.

    They depend on no event, so that they can favour no fluctuation.
    """
    relative = (width or _USUAL_WIDTH) / _BINS_PER_SIGMA
    fewest = _FEWEST_BINS if width else round(_BINS_PER_SIGMA / _USUAL_SHARE)
    if low >= 0 and high > _WIDE_RANGE * low:
        shift = max(_LOWEST * high - low, 0)
        count = math.ceil(math.log((high + shift) / (low + shift)) / relative)
        return np.geomspace(low + shift, high + shift, min(max(count, fewest), most) + 1) - shift
    count = math.ceil((high - low) / (relative * (low if low > 0 else (high - low) / 4)))
    # In hundreds, so that a round range has round edges.
    return np.linspace(low, high, min(100 * math.ceil(max(count, fewest) / 100), most) + 1)
