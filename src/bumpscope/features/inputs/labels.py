"""Which events are signal, and what each weighs."""

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.table import Weights, per_event

_SIGNAL_WORDS = {"1", "1.0", "true", "s", "sig", "signal"}
_BACKGROUND_WORDS = {"0", "0.0", "-1", "-1.0", "false", "b", "bg", "bkg", "background"}
_MISSING_WORDS = {"nan", "none", "<na>", ""}


def signal_mask(labels: ArrayLike, events: int, signal_label: object = None) -> BoolArray:
    """Labels are 1 and 0 (or -1), booleans, "s" and "b", or anything given `signal_label`."""
    values = np.asarray(labels)
    if values.shape == (events, 1):
        values = values[:, 0]
    if values.shape != (events,):
        raise InputError(f"expected {events:,} labels, one for each row; got shape {values.shape}")
    if values.dtype.kind in "OS":
        values = values.astype(str)
    classes = np.unique(values)
    words = [str(value).strip().lower() for value in classes]
    found = ", ".join(map(str, classes[:6])) + (", ..." if len(classes) > 6 else "")
    if _MISSING_WORDS.intersection(words):
        raise InputError(f"some labels are missing (found {found}); leave those events out")
    if len(classes) < 2:
        raise InputError(
            f"the labels hold only one class ({found or 'no events'}); "
            "both signal and background events are needed"
        )
    if signal_label is None:
        signal = [word in _SIGNAL_WORDS for word in words]
        if sum(signal) != 1 or len(words) != 2 or not _BACKGROUND_WORDS.intersection(words):
            raise InputError(
                f"expected labels such as 1 and 0, or s and b; got {found}: "
                "name the signal's with signal_label"
            )
    else:
        signal = [_same_label(value, signal_label) for value in classes.tolist()]
        if not any(signal):
            raise InputError(f"no event has the label {signal_label!r}; the labels are {found}")
    return np.isin(values, classes[signal])


def _same_label(value: object, wanted: object) -> bool:
    """A command line gives "125" for the number 125.0."""
    return value == wanted or str(value).removesuffix(".0") == str(wanted).removesuffix(".0")


def event_weights(weights: Weights, is_signal: BoolArray) -> FloatArray:
    """Weights may be negative, as long as each class's sum is positive."""
    if weights is None:
        return np.ones(len(is_signal))
    values = per_event(weights, "weights", len(is_signal))
    for name, total in zip(("background", "signal"), class_sums(is_signal, values), strict=True):
        if total <= 0:
            raise InputError(
                f"the {name}'s weights must have a positive sum, above zero; got {total:g}"
            )
    return values


def effective_events(weights: FloatArray) -> float:
    """(Σw)² / Σw²: so many unweighted events would tell as much."""
    return float(weights.sum() ** 2 / np.sum(weights**2))


def as_counts(weights: FloatArray) -> FloatArray:
    """The weights, scaled to sum to their effective number of events."""
    return weights * weights.sum() / np.sum(weights**2)


def class_sums(is_signal: BoolArray, weights: FloatArray) -> FloatArray:
    """The weight of the background, then of the signal."""
    return np.array([weights.sum(where=~is_signal), weights.sum(where=is_signal)])
