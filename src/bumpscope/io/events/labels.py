"""Which events are signal and which background, from the words that analysts use for them."""

import re
from collections.abc import Mapping

import numpy as np

from bumpscope.errors import InputError
from bumpscope.features.inputs.labels import signal_mask
from bumpscope.io.sources import Source, naming
from bumpscope.io.spectra.catalogue import find_format
from bumpscope.names import listing, words

_SIGNAL = {"s", "sig", "signal"}
_BACKGROUND = {"b", "bg", "bkg", "bkgd", "background"}
_LABELS = ("label", "labels", "class", "target", "class name", "is signal", "issignal", "signal")


def find_label(kinds: Mapping[str, str]) -> str:
    found = [name for name in kinds if " ".join(words(name)) in _LABELS]
    if len(found) != 1:
        raise InputError(
            "name the column that gives the class with --label, or give --signal-file and "
            f"--background-file; the columns are {listing(kinds, 40)}"
        )
    return found[0]


def checked_label(label: str, signal_label: object, kinds: Mapping[str, str]) -> str:
    """TMVA numbers the classes in the order that it met them, so 0 is usually the signal."""
    if signal_label is not None or label.strip("` ").lower() != "classid":
        return label
    if kinds.get("className") != "text":
        raise InputError(f"in TMVA's trees {label} 0 is usually the signal; give --signal-label")
    return "className"


def trees_of_classes(source: Source) -> tuple[Source, Source] | None:
    """The signal's and the background's tree, if a ROOT file has one named for each."""
    with naming(source):
        if source.part is not None or find_format(source) != "ROOT":
            return None
        from bumpscope.io.events.tables.root import list_trees

        trees = list_trees(source)
    signal, background = (
        [tree for tree in trees if {*words(re.sub("^Tree", "", tree))} & names]
        for names in (_SIGNAL, _BACKGROUND)
    )
    if len(trees) == 2 and len(signal) == len(background) == 1 and signal != background:
        return Source(source.path, signal[0]), Source(source.path, background[0])
    return None


def as_labels(column: np.ndarray, signal_label: object, notes: list[str]) -> np.ndarray:
    """1 for signal and 0 for background."""
    is_signal = signal_mask(column, len(column), signal_label)
    if column.dtype.kind == "U" or not np.array_equal(column, is_signal):
        label = column[np.argmax(is_signal)].item()
        notes.append(f"Took the label {label!r} as signal, and the other events as background.")
    return is_signal.astype(np.int8)
