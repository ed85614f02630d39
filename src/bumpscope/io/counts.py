"""Telling counts from densities, and plain counts from weighted ones, on the evidence."""

import re
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.evidence import is_poisson, is_whole, steps_favour, whole_by_evidence
from bumpscope.names import MAX_NAME_LENGTH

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
    equal = np.allclose(widths, widths[0], rtol=1e-3)
    seen = values > 0
    whole = is_whole(values[seen])

    def as_density(per: float, evidence: str) -> Scale:
        factor = widths / per
        exact = whole_by_evidence(values[seen], factor[seen])
        note = f"Read the values as a density and multiplied by the bin widths, as {evidence}."
        return Scale(factor, exact or is_whole((values * factor)[seen]), note)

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
        if (np.abs(factor - 1) < 1e-6).all() or (whole and variances is None and is_whole(factor)):
            continue
        # In equal bins, a density with errors looks just like events that all have one weight.
        proven = whole_by_evidence(values[seen], factor[seen])
        if proven and (variances is None or not equal):
            return as_density(per, "that gives whole numbers")
        if variances is None or is_poisson(values, variances):
            continue
        if (proven or says_density or not equal) and is_poisson(values, variances, factor):
            return as_density(per, "that gives counts with Poisson errors")
    steps = steps_favour(values, edges) if says_density or not whole else None
    if whole and not (says_density and steps == "density"):
        return as_counts("they are whole numbers")
    _refuse_normalised(values[seen], widths[seen])
    if steps == "density" and says_density and not whole:
        return as_density(stated or 1, "the header says, and they are smooth where widths change")
    if steps != "density" and not says_density:
        note = "Took the values as events per bin; if they are a density, give --values density."
        return Scale(1.0, False, "" if equal else note)
    if steps == "counts":
        return as_counts("they jump where the bin width does")
    if variances is not None and equal:
        return as_counts(
            "the bins are equal and have errors, so that no p-value depends on it. "
            "If they are a density, --values density gives the yields in events"
        )
    raise InputError(
        f"its values{f', headed {title!r},' if title else ''} may be events per bin or a density; "
        "say which with --values counts or --values density"
    )


def refuse_other_quantities(values: FloatArray, variances: FloatArray | None, title: str) -> None:
    """A cross-section or a ratio has no Poisson likelihood, unless the header is plainly wrong."""
    if not _NOT_EVENTS.search(title := title[:MAX_NAME_LENGTH]):
        return
    finite = np.isfinite(values)
    errors_fit = variances is None or is_poisson(values[finite], variances[finite])
    if not (is_whole(np.abs(values[finite])) and errors_fit):
        raise InputError(
            f"its values, headed '{title}', are not counts of events, which a search needs; "
            "if they are, say so with --values counts or --values density"
        )


def _stated_width(title: str, unit: str) -> float | None:
    """The 20 of `Events / 20 GeV`, in the unit of the masses."""
    if not (match := _PER_ENERGY.search(title)):
        return None
    given = _ELECTRONVOLTS[match[2].lower()]
    axis = _ELECTRONVOLTS.get(unit[:1].lower(), given) if unit[1:3] == "eV" else given
    return float(match[1] or 1) * given / axis or None


def _refuse_normalised(values: FloatArray, widths: FloatArray) -> None:
    if np.isclose([values.sum(), values @ widths], 1, rtol=1e-4).any():
        raise InputError(
            "its values are normalised to 1, so they are not counts of events; "
            "to use them as they stand, as for a signal's shape, give --values counts"
        )
