"""A column of a table, and what its name says of it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.names import label_and_unit, words

# Matched against a header's words, joined by spaces; the first role that matches holds.
_ROLES = {
    "index": r"^(|index|idx|i|n[or]|row|id|unnamed 0|i?bin( (no|nr|number|index|id))?)$",
    "x error": r"^(x ?err\w*|[ed]x(l|h|low|high|minus|plus)?|(mass|m) (err|unc)\w*)\b",
    "variance": r"\b(var|variances?|sum ?w ?2|sum ?w ?sq\w*|sum of squared weights)\b",
    "error": r"\b([xy]?errs?|errors?|unc|uncert\w*|stat|syst?|std\w*|sd|ey(l|h|low|high)?)\b"
    r"|^(sigma|σ|e)$",
    "low": r"\b([xm]|mass|bin)?(low|lower|lo|min|left|start|from)(edge)?\b|^(bin )?edges?\b",
    "high": r"\b([xm]|mass|bin)?(high|upper|hi|up|max|right|end|stop)(edge)?\b|^to\b",
    "width": r"^(bin ?)?widths?( \w?ev)?$",
    "centre": r"\b([xm]|bin)?(cent(re|er)s?|mid|middle|midpoints?)\b"
    r"|^(x|m|m ?[a-zγμ]{2,4}|m \w+|.*mass\w*)( \w?ev)?$",
}
_COUNTS = r"(bin )?(counts?|data|obs|observed|n|n ?obs|(n ?)?events|entries|contents?|sum ?w|yield)"


@dataclass(frozen=True, eq=False)
class Column:
    """`read` gives the numbers and marks the blank cells; `percent` marks those that end in %."""

    name: str
    read: Callable[[], tuple[FloatArray, BoolArray]]
    percent: BoolArray

    @classmethod
    def of(cls, name: str, numbers: FloatArray) -> "Column":
        unmarked = np.zeros(len(numbers), bool)
        return cls(name, lambda: (numbers, unmarked), unmarked)

    @cached_property
    def parsed(self) -> tuple[FloatArray, BoolArray]:
        return self.read()

    @property
    def numbers(self) -> FloatArray:
        return self.parsed[0]

    @cached_property
    def role(self) -> str:
        if re.search(r"\s[-+]$|^d[yN][-+]?$", self.name):
            return "error"
        text = " ".join(words(self.name))
        return next((role for role, rule in _ROLES.items() if re.search(rule, text)), "value")


def names_counts(name: str) -> bool:
    return re.fullmatch(_COUNTS, " ".join(words(label_and_unit(name)[0]))) is not None
