"""Which of a table's columns are features. The commands and the functions agree on it."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from numpy.typing import ArrayLike

from bumpscope.errors import InputError
from bumpscope.features.inputs.labels import signal_mask
from bumpscope.features.inputs.sample import Sample, sample_of
from bumpscope.features.inputs.table import (
    PLACEHOLDERS,
    TableLike,
    Weights,
    column,
    named_columns,
    names_of,
    numbers,
    numeric_columns,
)
from bumpscope.names import listing, words

_BOOKKEEPING = re.compile(
    r"(event|evt|run|entry|row|lumi|luminosity) ?(id|no|nr|num|number|block|section)?"
    r"|id|idx|index|unnamed 0|index level 0|class ?id|.*weight.*"
)
_WEIGHT = re.compile(r"weights?(?!ed)|wgh?t|\b(sw|(ev|evt|event|mc|gen) ?wt?|wt)\b")
# Only a column of one of these names is surely the whole weight of its event.
WEIGHT_NAMES = ("weight", "weights")


def is_weight(name: str) -> bool:
    return _WEIGHT.search(" ".join(words(name))) is not None


def is_bookkeeping(name: str) -> bool:
    """Event numbers and weights tell simulated samples apart, but say nothing of real events."""
    return is_weight(name) or _BOOKKEEPING.fullmatch(" ".join(words(name))) is not None


def _weight_column(names: Iterable[str]) -> str | None:
    """The column called weight. Any other that seems to be one must be chosen or declined."""
    candidates = list(filter(is_weight, names))
    chosen = next((name for name in candidates if name.lower() in WEIGHT_NAMES), None)
    if candidates and chosen is None:
        raise InputError(
            f"the table seems to have weights ({listing(candidates, 8)}); "
            "give the right ones as weights, or count each event once with weights=1"
        )
    return chosen


def features_of(
    table: TableLike,
    labels: ArrayLike | str,
    weights: Weights = None,
    columns: str | Iterable[str] | None = None,
    placeholders: Sequence[float] = PLACEHOLDERS,
    signal_label: object = None,
    keep: Collection[str] = (),
) -> Sample:
    """The `columns`, or else those in `keep` and every column of numbers but the bookkeeping.

    `labels` and `weights` are arrays, or name columns of the table.
    """
    given = named_columns(table)
    names = None if columns is None else names_of(columns)
    chosen = None if isinstance(weights, int | float) and weights == 1 else weights
    if weights is None:
        chosen = _weight_column(name for name in given if name not in (*(names or ()), *keep))
    left_out = {chosen: "used as the weight"} if isinstance(chosen, str) and weights is None else {}
    if names is None:
        roles = [role for role in (labels, chosen) if isinstance(role, str)]
        others = [name for name in given if name not in roles]
        reasons = {name: _objection(name, given[name]) for name in others if name not in keep}
        left_out |= {name: why for name, why in reasons.items() if why}
        names = tuple(name for name in others if name not in left_out)
    if not names:
        why = left_out_facts(left_out).get("Left out", "the table has no other column")
        raise InputError(f"no feature is left: {why}")
    labels = column(given, labels) if isinstance(labels, str) else labels
    chosen = column(given, chosen) if isinstance(chosen, str) else chosen
    features = numeric_columns(given, names)
    is_signal = signal_mask(labels, len(features[names[0]]), signal_label)
    return replace(sample_of(features, is_signal, chosen, placeholders), left_out=left_out)


def _objection(name: str, values: ArrayLike) -> str | None:
    if is_bookkeeping(name):
        return "an event number or a weight"
    try:
        numbers(values, name)
    except InputError:
        return "not one number for each event"
    return None


def grouped(reasons: dict[str, str]) -> dict[str, str]:
    """The names that have each reason, as text."""
    return {why: ", ".join(n for n in reasons if reasons[n] == why) for why in reasons.values()}


def left_out_facts(left_out: dict[str, str]) -> dict[str, str]:
    """A line for a summary, if any column is left out."""
    told = "; ".join(f"{names} ({why})" for why, names in grouped(left_out).items())
    return {"Left out": told} if told else {}
