"""A sum of products of kinematic quantities: its value, and its written forms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.features.formulas.code import Code, root_names
from bumpscope.features.formulas.quantities import Quantity, Vectors, decimal
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.table import TableLike, named_columns, numeric_columns
from bumpscope.features.inputs.units import Magnitudes, check_units
from bumpscope.names import listing

_TEXT, _LATEX = ("·", "²", "√(%s)", "%s/%s"), (r"\,", "^2", r"\sqrt{%s}", r"\frac{%s}{%s}")


@dataclass(frozen=True)
class Term:
    """The product of `above`, or its square root, divided by `below`."""

    above: tuple[Quantity, ...]
    below: Quantity | None = None
    rooted: bool = False

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        return self.above if self.below is None else (*self.above, self.below)

    def of(self, value: Callable[[Quantity], Any]) -> Any:
        product = reduce(mul, map(value, self.above))
        product = np.sqrt(product) if self.rooted else product
        return product if self.below is None else product / value(self.below)

    def written(self, latex: bool) -> str:
        times, square, root, ratio = _LATEX if latex else _TEXT
        factors = [quantity.written(latex) for quantity in self.above]
        product = factors[0] + square if factors[1:] == factors[:1] else times.join(factors)
        product = root % product if self.rooted else product
        return product if self.below is None else ratio % (product, self.below.written(latex))


@dataclass(frozen=True)
class Formula:
    """Σ coefficient × term. Called with a table, it gives each event's value.

    `columns` are those that it was found from, in which `numpy` and `root` are written.
    `magnitudes` are theirs in training, kept where the formula holds a constant with a unit.
    """

    coefficients: tuple[float, ...]
    terms: tuple[Term, ...]
    objects: Objects
    columns: tuple[str, ...]
    placeholders: tuple[float, ...]
    magnitudes: dict[str, Magnitudes] = field(default_factory=dict, hash=False)

    def __call__(self, table: TableLike, *, extrapolate: bool = False) -> FloatArray:
        given = named_columns(table)
        columns = numeric_columns(given, self.needs(list(given)))
        if not extrapolate:
            learnt = {name: each for name, each in self.magnitudes.items() if name in columns}
            check_units(columns, learnt, self.placeholders)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.of(self.objects.read(columns, self.placeholders))

    def needs(self, available: Sequence[str]) -> Sequence[str]:
        """Its own columns, or else others that describe the same objects."""
        if set(self.columns) <= set(available):
            return self.columns
        massless = self.objects.massless(self.columns)
        if lost := [name for name in self.objects.massless(available) if name not in massless]:
            raise InputError(
                f"the formula was found with the energy or mass of {listing(lost)}, which these "
                f"events lack; it used the columns {listing(self.columns)}"
            )
        return self.objects.columns(available)

    def of(self, vectors: Vectors) -> Any:
        values = [term.of(lambda quantity: quantity.of(vectors)) for term in self.terms]
        total = values[0] if self.coefficients[0] == 1 else self.coefficients[0] * values[0]
        for factor, value in zip(self.coefficients[1:], values[1:], strict=True):
            total = total - -factor * value if factor < 0 else total + factor * value
        return total

    @property
    def text(self) -> str:
        return self._sum([term.written(False) for term in self.terms], " ")

    @property
    def latex(self) -> str:
        return self._sum([term.written(True) for term in self.terms], r"\,")

    @property
    def numpy(self) -> str:
        """The source of a function that needs NumPy alone."""
        return (
            "def feature(table):\n"
            "    import numpy as np\n\n"
            f"    x = {{name: np.asarray(table[name], float) for name in {self.columns!r}}}\n"
            f"    return {self._code().numpy}\n"
        )

    @property
    def root(self) -> str:
        """An expression for TTree::Draw or RDataFrame::Define, in double precision."""
        return self._code().root

    @property
    def root_aliases(self) -> dict[str, str]:
        """The column behind each alias in `root`."""
        return {alias: name for name, alias in root_names(self.columns).items() if alias != name}

    def _code(self) -> Code:
        symbols = {n: Code.column(n, alias) for n, alias in root_names(self.columns).items()}
        return self.of(self.objects.vectors(symbols))

    def _sum(self, terms: list[str], space: str) -> str:
        parts = []
        for coefficient, term in zip(self.coefficients, terms, strict=True):
            size = "" if abs(coefficient) == 1 else decimal(abs(coefficient)) + space
            parts += ["-" if coefficient < 0 else "+", size + term]
        return parts[0].strip("+") + " ".join(parts[1:])


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
