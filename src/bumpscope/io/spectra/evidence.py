"""What the numbers themselves show: whether they are whole, Poisson, rounded, or per unit mass."""

from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray

# Whole numbers that rounding alone would give more often than this prove nothing.
_CHANCE = 1e-4
_FLOAT32_ROUNDING = 2e-7


def is_poisson(values: FloatArray, variances: Any, factor: FloatArray | float = 1) -> bool:
    """Whether, times `factor`, the errors are the root of the counts or the mean of Garwood's.

    RooFit gives Garwood's up to 100 events, and above that the root.
    """
    seen = values > 0
    factor, errors = np.broadcast_to(factor, values.shape)[seen], np.sqrt(variances[seen])
    root = np.sqrt(values[seen] * factor)
    excess, slack = errors * factor - root, 0.005 * root + _rounding(errors) * factor / 2
    plain, garwood = np.abs(excess) <= slack, np.abs(excess - 0.5) <= slack + 0.1
    return bool(plain.all() or garwood.all() or np.where(root > 10.01, plain, garwood).all())


def is_coarsely_rounded(values: FloatArray, variances: FloatArray) -> bool:
    """Whether the last digit written adds much to the scatter, and in too many bins for chance."""
    seen = values > 0
    coarse = _rounding(values[seen]) ** 2 / 12 > variances[seen] / 4
    return len(np.unique(values[seen][coarse])) >= 8


def is_whole(values: FloatArray) -> bool:
    return bool((np.abs(values - np.rint(values)) <= 1e-12 * np.abs(values)).all())


def _rounding(values: FloatArray) -> FloatArray:
    """The step to which each value was written, from the most decimals and digits that any has."""
    sample = values[(values > 0) & np.isfinite(values)]
    sample = sample[:: len(sample) // 200 + 1]

    def digits_needed(numbers: FloatArray) -> int:
        scaled = numbers * 10.0 ** np.arange(13)[:, None]
        exact = (np.abs(scaled - np.rint(scaled)) <= 1e-13 * scaled).all(axis=1)
        return int(np.argmax(exact)) if exact.any() else 13

    def magnitude(numbers: FloatArray) -> FloatArray:
        return 10.0 ** np.floor(np.log10(np.clip(numbers, 1e-300, 1e300)))

    by_digits = magnitude(values) * 10.0 ** -digits_needed(sample / magnitude(sample))
    return np.maximum(10.0 ** -digits_needed(sample), by_digits)


def whole_by_evidence(values: FloatArray, factor: FloatArray) -> bool:
    """Whether value × factor is whole within rounding, and too often to be so by chance."""
    events = values * factor
    slack = _rounding(values) * factor / 2 + _FLOAT32_ROUNDING * events
    nearest = np.rint(events)
    if (np.abs(events - nearest) > slack).any() or nearest.min() < 1 or nearest.max() > 2**53:
        return False
    _, distinct = np.unique(values, return_index=True)
    chance = np.log(np.minimum(2 * slack[distinct], 1)).sum()
    # Events that all weigh 0.5, times a width of 4, are whole too, but also all even.
    _, group, sizes = np.unique(factor.round(9), return_inverse=True, return_counts=True)
    parts = [nearest, *(nearest[group == at] for at in np.flatnonzero(sizes >= 12)[:100])]
    coprime = all(np.gcd.reduce(part.astype(np.int64)) == 1 for part in parts)
    return bool(chance < np.log(_CHANCE) and coprime)


def widths_favour(
    values: FloatArray, variances: FloatArray | None, edges: FloatArray
) -> str | None:
    """Counts jump where the bin width does, and a density does not; weights do the opposite."""
    if variances is not None and (filled := (values > 0) & (variances > 0)).sum() >= 4:
        weights, widths = np.log(variances / values)[filled], np.log(np.diff(edges))[filled]
        spreads = np.std([weights, weights + widths], axis=1)
        if spreads.min() < (widths.std() - 1e-3) / 4:
            return "density" if spreads.argmin() else "counts"
    if len(values) < 8:
        return None
    centres = (edges[1:] + edges[:-1]) / 2

    def kinks(heights: FloatArray) -> FloatArray:
        share = (centres[1:-1] - centres[:-2]) / (centres[2:] - centres[:-2])
        return heights[1:-1] - (1 - share) * heights[:-2] - share * heights[2:]

    in_values = kinks(np.log(np.where(values > 0, values, np.nan)))
    in_widths = kinks(np.log(np.diff(edges)))
    # Where every width is irregular, one reading is much smoother than the widths.
    if (known := ~np.isnan(in_values)).sum() >= 10:
        rough_widths, *rough = (
            np.median(np.abs(np.diff(each[known])))
            for each in (in_widths, in_values, in_values - in_widths)
        )
        if rough_widths > max(2 * min(rough), 0.01):
            return "density" if rough[0] < rough[1] else "counts"
    # Each kink in the widths is compared with the scatter of the values around it.
    votes = []
    for at in np.flatnonzero((np.abs(in_widths) > 0.05) & ~np.isnan(in_values))[:200]:
        near = slice(max(at - 5, 0), at + 6)
        plain = in_values[near][np.abs(in_widths[near]) <= 0.05]
        if len(plain) >= 3 and np.abs(plain).max() < abs(in_widths[at]) / 4:
            votes.append(in_values[at] / in_widths[at])
    if len(votes) >= 2 and np.allclose(votes, 1, atol=0.4):
        return "counts"
    return "density" if len(votes) >= 2 and np.allclose(votes, 0, atol=0.4) else None
