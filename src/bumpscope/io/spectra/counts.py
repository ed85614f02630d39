"""Telling counts from densities. Only proof decides; without it, the reader asks."""

import re
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.spectra.evidence import is_poisson, is_whole, whole_by_evidence, widths_favour
from bumpscope.io.spectra.series import RawSeries
from bumpscope.names import MAX_NAME_LENGTH, electronvolts, label_and_unit
from bumpscope.spectrum import Spectrum

_PER_ENERGY = re.compile(r"(?:/|per)[\s_(]*(\d+\.?\d*)?[\s_]*([kmgt]ev)", re.I)
_DENSITY = re.compile(r"dn\W*d|density|bin.?width|ev\W*-1|per.unit", re.I)
_EVENTS = re.compile(r"count|events|entries|candidates|yield|sum.?w|per.bin", re.I)
_NOT_EVENTS = re.compile(
    r"(?<![a-z])(?:(?:[fpnmμ]b|mub)(?![a-z]|\W{0,4}-\s*1)|d\W*sig|cross.?section|branching"
    r"|efficiency|acceptance|asymmetry|ratio|fraction|normali[sz]ed to (?:1|one|unit)"
    r"|a\.u\.|arbitrary|limit|1\s*/\s*\W*(?:n|sig)\b)|mathcal\{b\}|d\W*\\sigma",
    re.I,
)


@dataclass(frozen=True)
class CountScale:
    """Events are the file's values times `factor`; `whole` says that they are whole numbers."""

    factor: FloatArray | float
    whole: bool
    note: str = ""


def find_scale(
    values: FloatArray,
    variances: FloatArray | None,
    edges: FloatArray,
    series: RawSeries,
    declared: str | None,
    role: str,
    data: Spectrum | None,
) -> CountScale:
    """How to turn `values`, which are 0 where unknown, into events per bin.

    Headers can be wrong, so the numbers count for more than the title. A template may have any
    normalisation, and a background has about that of its `data`.
    """
    title, widths = series.title[:MAX_NAME_LENGTH], np.diff(edges)
    stated = series.per or _stated_width(title, label_and_unit(series.axis)[1])
    per_bin = stated is not None and np.allclose(widths, stated, rtol=1e-3)
    says_density = not per_bin and (stated is not None or _DENSITY.search(title) is not None)
    equal = np.allclose(widths, widths[0], rtol=1e-3)
    seen, whole, is_shape = values > 0, is_whole(values), role.endswith("template")
    pers = list(dict.fromkeys([stated or 1, 1]))

    def as_density(per: float, evidence: str) -> CountScale:
        factor = widths / per
        exact = (values >= 0).all() and whole_by_evidence(values[seen], factor[seen])
        note = f"Read the values as a density and multiplied by the bin widths, as {evidence}."
        return CountScale(
            factor, exact or is_whole(values * factor), "" if per_bin and per == stated else note
        )

    def as_counts(evidence: str) -> CountScale:
        note = f"Read the values as events per bin although they are headed {title!r}, as "
        return CountScale(1.0, whole, f"{note}{evidence}." if says_density else "")

    if declared == "counts" or not seen.any() or (is_shape and equal):
        return CountScale(1.0, whole)
    if declared:
        return as_density(pers[0], "asked")
    poisson = variances is not None and is_poisson(values, variances)
    if not (is_shape or (whole and (poisson or variances is None))):
        refuse_other_quantities(title)
    if normalised := list(np.flatnonzero(np.isclose([values.sum(), values @ widths], 1, 1e-4))):
        if not (is_shape or whole):
            raise InputError(
                "its values are normalised to 1, so they are not counts of events; "
                "to use them as they stand, as for a signal's shape, give --values counts"
            )
        if is_shape and len(normalised) == 1:
            return as_density(1, "its area is 1") if normalised[0] else as_counts("they sum to 1")
    if series.per:
        return as_density(pers[0], "the file's format has it")
    if data is not None:
        as_given = _miss(values, edges, data)
        others = [_miss(values * widths / per, edges, data) for per in pers]
        if (
            role == "background"
            and (says_density or not whole)
            and min(others) < 0.1 < as_given / 4
        ):
            return as_density(pers[np.argmin(others)], "that gives the data's total")
        if as_given < 0.1 < min(others) / 4:
            return as_counts("they have the data's total")
    if whole and poisson:
        return as_counts("they are whole numbers with Poisson errors")
    for per in pers:
        factor = widths / per
        if (np.abs(factor - 1) < 1e-6).all() or (whole and variances is None and is_whole(factor)):
            continue
        # In equal bins, a density with errors looks just like events that all have one weight.
        proven = whole_by_evidence(values[seen], factor[seen])
        if proven and (variances is None or not equal):
            return as_density(per, "that gives whole numbers")
        suspected = variances is not None and (proven or says_density or not equal)
        if suspected and not poisson and is_poisson(values, variances, factor):
            return as_density(per, "that gives counts with Poisson errors")
    favoured = None if equal else widths_favour(values, variances, edges)
    if favoured == "counts":
        return as_counts("they follow the widths of the bins")
    if favoured == "density" and says_density and not whole:
        return as_density(pers[0], "the header says, and they do not follow the widths")
    if favoured is None and whole and (variances is None or not says_density):
        return as_counts("they are whole numbers")
    if favoured is None and not says_density and (equal or _EVENTS.search(title)):
        return CountScale(1.0, whole)
    if np.allclose(widths, pers[0]):
        return CountScale(1.0, whole)
    raise InputError(
        f"its values{f', headed {title!r},' if title else ''} may be events per bin or a density; "
        "say which with --values counts or --values density"
    )


def refuse_other_quantities(title: str) -> None:
    """A cross-section or a ratio has no Poisson likelihood."""
    if _NOT_EVENTS.search(title := title[:MAX_NAME_LENGTH]):
        raise InputError(
            f"its values, headed '{title}', are not counts of events, which a search needs; "
            "if they are, say so with --values counts or --values density"
        )


def _miss(events: FloatArray, edges: FloatArray, data: Spectrum) -> float:
    """How far their total in the data's open bins is from the data's, as a logarithm."""
    expected = np.diff(np.interp(data.edges, edges, np.append(0, events.cumsum())))
    return float(np.abs(np.log(expected[~data.blinded].sum() / data.sums.sum())))


def _stated_width(title: str, unit: str) -> float | None:
    """The 20 of `Events / 20 GeV`, in the unit of the masses."""
    if not (match := _PER_ENERGY.search(title)):
        return None
    given = electronvolts(match[2]) or 1
    return float(match[1] or 1) * given / (electronvolts(unit) or given) or None
