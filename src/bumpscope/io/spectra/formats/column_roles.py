"""A column of a table, and what its name says of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.names import label_and_unit, words

_ERROR = r"([xy]?errs?|errors?|unc|uncert\w*|stat|syst?|std\w*|sd|^sigma|^σ)"
# Matched against a header's words, joined by spaces; the first role that matches holds.
_ROLES = {
    "index": r"^(|index|idx|i|n[or]|row|id|unnamed 0|i?bin( (no|nr|number|index|id))?)$",
    "veto": r"^vetoed$",
    "x error": r"^(x ?err\w*|[ed]x(l|h|low|high|minus|plus)?|(mass|m) (err|unc)\w*)\b",
    "variance": r"\b(var|variances?|sum ?w ?2|sum ?w ?sq\w*|sum of squared weights|w2)\b"
    rf"|\b({_ERROR}|sum ?w)s? ?(sq|sqr|squared?)\b|\b(sq|squared?) {_ERROR}",
    "error": rf"\b({_ERROR}\d?|ey(l|h|low|high)?)\b|^(e|rms|(d|delta) ?(n|y|events|counts?))$",
    "low": r"\b([xm]|mass|bin)?(low|lower|lo|min|left|start|from)(edge)?\b|^(bin )?edges?\b",
    "high": r"\b([xm]|mass|bin)?(high|upper|hi|up|max|right|end|stop)(edge)?\b|^to\b",
    "width": r"^(bin ?)?widths?( \w?ev)?$",
    "centre": r"\b([xm]|bin)?(cent(re|er)s?|mid|middle|midpoints?)\b"
    r"|^(x|m|m ?[a-zγμ]{2,4}|m \w+|.*mass\w*)( \w?ev)?$",
}
_COUNTS = r"(bin )?(counts?|data|obs|observed|n|n ?obs|(n ?)?events|entries|contents?|sum ?w|yield)"


@dataclass(frozen=True, eq=False)
class TitledColumn:
    """`faults` says by row why a cell is no number, and `percent` marks those that end in %."""

    name: str
    numbers: FloatArray
    blank: BoolArray | None = None
    faults: Mapping[int, str] = field(default_factory=dict)
    percent: BoolArray | bool = False

    @cached_property
    def role(self) -> str:
        return role_of(self.name)


def role_of(name: str) -> str:
    text = " ".join(words(re.sub(r"²|(\^|\*\*)\{?2", " sq ", label_and_unit(name)[0] or name)))
    if re.search(r"\s[-+]$|^d[yN][-+]?$|^(±|\+/?-)", name):
        return "error"
    return next((role for role, rule in _ROLES.items() if re.search(rule, text)), "value")


def names_counts(name: str) -> bool:
    return re.fullmatch(_COUNTS, " ".join(words(label_and_unit(name)[0]))) is not None
