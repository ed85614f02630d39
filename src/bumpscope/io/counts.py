"""Telling counts from densities, and plain counts from weighted ones, on the evidence."""

import re
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.names import MAX_NAME_LENGTH

# Whole numbers that rounding alone would give more often than this prove nothing.
_CHANCE = 1e-4
_FLOAT32_ROUNDING = 2e-7
_ELECTRONVOLTS = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}

_PER_ENERGY = re.compile(r"(?:/|per)[\s_(]*(\d+\.?\d*)?[\s_]*([kmgt])ev", re.I)
_DENSITY = re.compile(r"dn\W*d|density|bin.?width|ev\W*-1|per.unit", re.I)
_NOT_EVENTS = re.compile(
    r"(?<![a-z])(?:(?:[fpnmμ]b|mub)(?![a-z]|\W{0,4}-\s*1)|d\W*sig|cross.?section|branching"
    r"|efficiency|acceptance|asymmetry|ratio|fraction|normali[sz]ed to (?:1|one|unit)"
    r"|a\.u\.|arbitrary|limit|1\s*/\s*\W*(?:n|sig)\b)|mathcal\{b\}|d\W*\\sigma",
    re.I,
)


@dataclass(frozen=True)
class Scale:
    """Events are the file's values times `factor`; `whole` says that they are whole numbers."""

    factor: FloatArray | float
    whole: bool
    note: str = ""


def find_scale(
    values: FloatArray,
    variances: FloatArray | None,
    edges: FloatArray,
    title: str,
    unit: str,
    declared: str | None,
) -> Scale:
    """How to turn `values` into events per bin. A hole among them is NaN.

    Headers can be wrong, so whole numbers and Poisson errors count for more than `title`.
    """
    title = title[:MAX_NAME_LENGTH]
    widths, stated = np.diff(edges), _stated_width(title, unit)
    per_bin = stated is not None and np.allclose(widths, stated, rtol=1e-3)
    says_density = not per_bin and (stated is not None or _DENSITY.search(title) is not None)
    seen = values > 0
    whole = _is_whole(values[seen])

    def as_density(per: float, evidence: str) -> Scale:
        factor = widths / per
        exact = _whole_by_evidence(values[seen], factor[seen])
        note = f"Read the values as a density and multiplied by the bin widths, as {evidence}."
        return Scale(factor, exact or _is_whole((values * factor)[seen]), note)

    def as_counts(evidence: str) -> Scale:
        note = f"Read the values as events per bin although they are headed {title!r}, as "
        return Scale(1.0, whole, f"{note}{evidence}." if says_density else "")

    if declared == "counts" or not seen.any():
        return Scale(1.0, whole)
    if declared == "density":
        return as_density(stated or 1, "asked")
    if variances is not None and whole and is_poisson(values, variances):
        return as_counts("they are whole numbers with Poisson errors")
    for per in dict.fromkeys([stated or 1, 1]):
        factor = widths / per
        if (np.abs(factor - 1) < 1e-6).all() or (whole and variances is None and _is_whole(factor)):
            continue
        proven = _whole_by_evidence(values[seen], factor[seen])
        if variances is None:
            if proven:
                return as_density(per, "that gives whole numbers")
        elif is_poisson(values * factor, variances * factor**2) and (
            proven or (says_density and not is_poisson(values, variances))
        ):
            return as_density(per, "that gives counts with Poisson errors")
    steps = _steps_favour(values, edges) if says_density or not whole else None
    if whole and not (says_density and steps == "density"):
        return as_counts("they are whole numbers")
    _refuse_normalised(values[seen], widths[seen])
    if steps == "density" and says_density and not whole:
        return as_density(stated or 1, "the header says, and they are smooth where widths change")
    if steps == "counts":
        return as_counts("they jump where the bin width does")
    if steps is None and not says_density:
        return Scale(1.0, False)
    if variances is not None and np.allclose(widths, widths[0], rtol=1e-3):
        return as_counts(
            "the bins are equal and have errors, so that no p-value depends on it. "
            "If they are a density, --values density gives the yields in events"
        )
    raise InputError(
        f"its values, headed {title!r}, may be events per bin or a density; "
        "say which with --values counts or --values density"
    )


def refuse_other_quantities(values: FloatArray, variances: FloatArray | None, title: str) -> None:
    """A cross-section or a ratio has no Poisson likelihood, unless the header is plainly wrong."""
    if not _NOT_EVENTS.search(title := title[:MAX_NAME_LENGTH]):
        return
    finite = np.isfinite(values)
    errors_fit = variances is None or is_poisson(values[finite], variances[finite])
    if not (_is_whole(np.abs(values[finite])) and errors_fit):
        raise InputError(
            f"its values, headed '{title}', are not counts of events, which a search needs; "
            "if they are, say so with --values counts or --values density"
        )


def is_poisson(counts: FloatArray, variances: FloatArray) -> bool:
    """Whether the errors are the root of the counts, or the mean of Garwood's wider pair."""
    seen = counts > 0
    root, errors = np.sqrt(counts[seen]), np.sqrt(variances[seen])
    if not len(root):
        return True
    slack = 0.005 * root + _rounding(errors) / 2
    garwood = np.abs(errors - root - 0.5) <= slack + 0.1
    return bool((np.abs(errors - root) <= slack).all() or garwood.all())


def _stated_width(title: str, unit: str) -> float | None:
    """The 20 of `Events / 20 GeV`, in the unit of the masses."""
    if not (match := _PER_ENERGY.search(title)):
        return None
    given = _ELECTRONVOLTS[match[2].lower()]
    axis = _ELECTRONVOLTS.get(unit[:1].lower(), given) if unit[1:3] == "eV" else given
    return float(match[1] or 1) * given / axis or None


def _is_whole(values: FloatArray) -> bool:
    return bool((np.abs(values - np.rint(values)) <= 1e-12 * values).all())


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


def _whole_by_evidence(values: FloatArray, factor: FloatArray) -> bool:
    """Whether value × factor is whole within rounding, and too often to be so by chance."""
    events = values * factor
    slack = _rounding(values) * factor / 2 + _FLOAT32_ROUNDING * events
    nearest = np.rint(events)
    if (np.abs(events - nearest) > slack).any() or nearest.min() < 1 or nearest.max() > 2**53:
        return False
    _, distinct = np.unique(values, return_index=True)
    chance = np.log(np.minimum(2 * slack[distinct], 1)).sum()
    return bool(chance < np.log(_CHANCE) and np.gcd.reduce(nearest.astype(np.int64)) == 1)


def _steps_favour(values: FloatArray, edges: FloatArray) -> str | None:
    """Counts jump where the bin width does, and a density does not."""
    if len(values) < 8:
        return None
    centres = (edges[1:] + edges[:-1]) / 2

    def kinks(heights: FloatArray) -> FloatArray:
        share = (centres[1:-1] - centres[:-2]) / (centres[2:] - centres[:-2])
        return heights[1:-1] - (1 - share) * heights[:-2] - share * heights[2:]

    in_values = kinks(np.log(np.where(values > 0, values, np.nan)))
    in_widths = kinks(np.log(np.diff(edges)))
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


def _refuse_normalised(values: FloatArray, widths: FloatArray) -> None:
    if np.isclose([values.sum(), values @ widths], 1, rtol=1e-4).any():
        raise InputError(
            "its values are normalised to 1, so they are not counts of events; "
            "to use them as they stand, as for a signal's shape, give --values counts"
        )
