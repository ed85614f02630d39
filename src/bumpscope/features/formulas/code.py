"""Source code from arithmetic: NumPy's ufuncs, applied to a `Code`, write themselves down.

The expression that a user pastes elsewhere therefore comes from the very lines that compute it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_OPERATORS = {"add": ("+", 1), "subtract": ("-", 1), "multiply": ("*", 2), "divide": ("/", 2)}
_ATOM = 3
_DRAW_OPERATIONS = 1000
_ROOT_NAME = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)
# Only functions that TTree::Draw, TFormula and RDataFrame all know.
_ROOT_FUNCTIONS = {
    **{name: name + "({})" for name in ("cos", "cosh", "sin", "sinh", "sqrt")},
    **{"absolute": "fabs({})", "arccos": "acos({})", "arcsinh": "asinh({})"},
    **{"arctan2": "atan2({}, {})", "power": "pow({}, {})"},
    "hypot": "sqrt(pow({}, 2) + pow({}, 2))",
    "sign": "(({0} > 0) - ({0} < 0))",
}


@dataclass(frozen=True, eq=False)
class Code(np.lib.mixins.NDArrayOperatorsMixin):
    """An expression in two languages. `binding` is its outermost operator's precedence."""

    numpy: str
    root: str
    binding: int = _ATOM

    @classmethod
    def column(cls, name: str, root_name: str) -> Code:
        """In C++, float branches would give float sums, and whole numbers a whole quotient."""
        return cls(f"x[{name!r}]", f"(1.0*{root_name})")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> Code:
        codes = [each if isinstance(each, Code) else _number(each) for each in inputs]
        if ufunc.__name__ in _OPERATORS:
            sign, binding = _OPERATORS[ufunc.__name__]
            left, right = codes[0]._bracketed(binding), codes[1]._bracketed(binding + 1)
            numpy, root = f"{left.numpy} {sign} {right.numpy}", f"{left.root} {sign} {right.root}"
            return Code(numpy, root, binding)
        return Code(
            f"np.{ufunc.__name__}({', '.join(code.numpy for code in codes)})",
            _ROOT_FUNCTIONS[ufunc.__name__].format(*(code.root for code in codes)),
        )

    def _bracketed(self, binding: int) -> Code:
        return self if self.binding >= binding else Code(f"({self.numpy})", f"({self.root})")


def root_names(columns: Sequence[str]) -> dict[str, str]:
    """Each column's name in an expression, which is an alias unless it is a name in C++.

    ROOT has no way to quote a name inside an expression, and reads `l-1_pt` as a difference.
    """
    names: dict[str, str] = {}
    for column in columns:
        alias = column
        if not _ROOT_NAME.fullmatch(column):
            alias = "column_" + re.sub(r"\W", "_", column, flags=re.ASCII)
            while alias in columns or alias in names.values():
                alias += "_"
        names[column] = alias
    return names


def root_preamble(expression: str, aliases: Mapping[str, str]) -> list[str]:
    """The lines of C++ that must come before an expression is used on `tree`."""
    lines = [
        f'tree->GetBranch({json.dumps(name, ensure_ascii=False)})->SetName("{alias}");'
        for alias, name in aliases.items()
    ]
    # TTree::Draw crashes, with no message, on more operations than it has made room for.
    if (operations := len(re.findall(r"[\w.]+|[-+*/<>]", expression))) >= _DRAW_OPERATIONS:
        lines.append(f"ROOT::v5::TFormula::SetMaxima({2 * operations});")
    return lines


def _number(value: float) -> Code:
    return Code(str(value), str(value), _ATOM if value >= 0 else 1)
