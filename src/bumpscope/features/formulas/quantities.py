"""The kinematic quantities from which formulas are built."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from operator import attrgetter
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import check_choice
from bumpscope.expressions.vectors import FourVector
from bumpscope.features.fourvectors import kinematics
from bumpscope.features.fourvectors.kinematics import collins_soper, helicity

Vectors = Mapping[str, FourVector]
# Objects whose four-vectors are summed.
Group = tuple[str, ...]


@dataclass(frozen=True)
class _Kind:
    """`dimension` is the power of energy. A `signed` quantity takes either sign.

    A pattern's one %s stands for all the groups of objects, or else each has its own.
    """

    function: Callable[..., Any]
    dimension: int
    text: str
    signed: bool = False


_KINDS = {
    "mass": _Kind(lambda a: a.mass, 1, "m(%s)"),
    "pt": _Kind(lambda a: a.pt, 1, "pT(%s)"),
    "e": _Kind(lambda a: a.e, 1, "E(%s)"),
    **{name: _Kind(attrgetter(name), 1, f"{name}(%s)") for name in ("px", "py", "pz")},
    "mt": _Kind(kinematics.transverse_mass, 1, "mT(%s)"),
    "mc": _Kind(kinematics.cluster_mass, 1, "mC(%s)"),
    "eta": _Kind(lambda a: np.abs(a.eta), 0, "|η(%s)|"),
    "dphi": _Kind(kinematics.delta_phi, 0, "Δφ(%s)"),
    "deta": _Kind(lambda a, b: np.abs(a.eta - b.eta), 0, "Δη(%s)"),
    "dr": _Kind(kinematics.delta_r, 0, "ΔR(%s)"),
    "abs_cos_cs": _Kind(lambda a, b: np.abs(collins_soper(a, b)), 0, "|cosθ*(%s)|"),
    "abs_cos_helicity": _Kind(lambda a, b: np.abs(helicity(a, b)), 0, "|cosθh(%s)|"),
    "signed_eta": _Kind(lambda a: a.eta, 0, "η(%s)", True),
    "signed_deta": _Kind(lambda a, b: a.eta - b.eta, 0, "(η(%s) - η(%s))", True),
    "delta_abs_eta": _Kind(lambda a, b: abs(a.eta) - abs(b.eta), 0, "(|η(%s)| - |η(%s)|)", True),
    "sin_dphi": _Kind(lambda a, b: np.sin(a.phi - b.phi), 0, "sin(φ(%s) - φ(%s))", True),
    # Between equal beams, the quark is taken to come from the side that the pair flies away from.
    "cos_cs": _Kind(lambda a, b: np.sign(a.pz + b.pz) * collins_soper(a, b), 0, "cosθ*(%s)", True),
    "cos_helicity": _Kind(helicity, 0, "cosθh(%s)", True),
}
_TEX_SYMBOLS = str.maketrans(
    {"η": r"\eta", "φ": r"\phi", "θ": r"\theta", "Δ": r"\Delta", "R": " R", "*": "^*"}
    | {letter: f"_{letter}" for letter in "TCxyzh"}
)
_TEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "_{}$%&#"}
    | {"\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim ", " ": r"\ "}
)
# With more objects than this, only pairs and the sum of all are tried.
_FEW_OBJECTS = 6


@dataclass(frozen=True)
class Quantity:
    """Such as mT(l1 + l2, met). With a `centre`, it is the distance from that value.

    With `charge`, it is first multiplied by that object's charge.
    """

    kind: str
    groups: tuple[Group, ...]
    centre: float | None = None
    charge: str | None = None

    def __post_init__(self) -> None:
        check_choice("a quantity's kind", self.kind, _KINDS)

    @property
    def dimension(self) -> int:
        return _KINDS[self.kind].dimension

    @property
    def signed(self) -> bool:
        return _KINDS[self.kind].signed and self.centre is None

    def of(self, vectors: Vectors) -> FloatArray:
        sums = (kinematics.summed(vectors[name] for name in group) for group in self.groups)
        values = _KINDS[self.kind].function(*sums)
        values = values if self.charge is None else vectors[self.charge].charge * values
        return values if self.centre is None else np.abs(values - self.centre)

    def written(self, latex: bool) -> str:
        pattern, times = _KINDS[self.kind].text, r"\," if latex else "·"
        if latex:
            pattern = re.sub("cos|sin", r"\\\g<0>", pattern).translate(_TEX_SYMBOLS)

        def spell(name: str) -> str:
            return rf"\mathrm{{{name.translate(_TEX_ESCAPES)}}}" if latex else name

        groups = tuple("+".join(map(spell, group)) for group in self.groups)
        plain = pattern % (", ".join(groups) if pattern.count("%s") == 1 else groups)
        plain = plain if self.charge is None else f"q({spell(self.charge)}){times}{plain}"
        if self.centre is None:
            return plain
        return f"|{plain} {'+' if self.centre < 0 else '-'} {decimal(abs(self.centre))}|"


def decimal(number: float) -> str:
    return np.format_float_positional(number, trim="-")


def vocabulary(
    objects: Sequence[str], missing: str | None, charged: Collection[str] = ()
) -> Iterator[Quantity]:
    """Every quantity that the search may use. None depends on the choice of the x axis."""
    singles = [(name,) for name in objects]
    sizes = (2, 3) if len(objects) <= _FEW_OBJECTS else (2,)
    sums = [group for size in sizes for group in combinations(objects, size)]
    sums = list(dict.fromkeys([*sums, tuple(objects)])) if len(objects) > 1 else []
    for group in singles + sums:
        yield from (Quantity(kind, (group,)) for kind in ("mass", "pt", "eta"))
    yield from (Quantity("e", (group,)) for group in singles + sums[-1:])
    for pair in combinations(singles, 2):
        yield from (Quantity(kind, pair) for kind in ("mt", "dphi", "deta", "dr"))
        yield from (Quantity(kind, pair) for kind in ("abs_cos_cs", "abs_cos_helicity"))
    signed = [Quantity("signed_eta", (group,)) for group in singles]
    for kind in ("signed_deta", "delta_abs_eta", "sin_dphi", "cos_cs", "cos_helicity"):
        signed += (Quantity(kind, pair) for pair in combinations(singles, 2))
    for quantity in signed:
        yield quantity
        # Objects are mostly ordered by pT, and an asymmetry then shows only with their charge.
        yield from (
            replace(quantity, charge=name) for (name,) in quantity.groups if name in charged
        )
    if missing is not None:
        yield Quantity("pt", ((missing,),))
        for group in singles + sums:
            yield Quantity("pt", ((*group, missing),))
            yield from (Quantity(kind, (group, (missing,))) for kind in ("mt", "dphi"))
        yield from (Quantity("mc", (group, (missing,))) for group in sums)
