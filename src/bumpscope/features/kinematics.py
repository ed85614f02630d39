"""Four-vectors of many events at once, and the quantities built from them.

Only arithmetic and NumPy ufuncs appear here, so the same lines also write a formula as source code.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from bumpscope.errors import InputError

_OBJECT_FORMS = (
    ("e", "px", "py", "pz"),
    ("pt", "eta", "phi", "e"),
    ("pt", "eta", "phi", "mass"),
    ("pt", "eta", "phi", "m"),
    ("px", "py", "pz", "mass"),
    ("px", "py", "pz", "m"),
    ("pt", "eta", "phi"),
    ("px", "py", "pz"),
)
_MISSING_FORMS = (("px", "py"), ("pt", "phi"), ("et", "phi"), ("", "phi"))


@dataclass(frozen=True)
class FourVector:
    """Each component is an array over events. Vectors add, and `sum(vectors)` works."""

    e: Any
    px: Any
    py: Any
    pz: Any

    def __add__(self, other: FourVector) -> FourVector:
        return FourVector(
            self.e + other.e, self.px + other.px, self.py + other.py, self.pz + other.pz
        )

    def __radd__(self, zero: int) -> FourVector:
        return self

    @property
    def pt(self) -> Any:
        return np.hypot(self.px, self.py)

    @property
    def eta(self) -> Any:
        return np.arcsinh(self.pz / self.pt)

    @property
    def phi(self) -> Any:
        return np.arctan2(self.py, self.px)

    @property
    def mass(self) -> Any:
        """Rounding can leave a light object's m² just below zero, so its size is taken."""
        return np.sqrt(np.abs(self.e**2 - self.px**2 - self.py**2 - self.pz**2))


def summed(vectors: Iterable[FourVector]) -> FourVector:
    return reduce(add, vectors)


def delta_phi(a: FourVector, b: FourVector) -> Any:
    """The angle in the transverse plane, from 0 to π."""
    return np.abs(np.arctan2(a.px * b.py - a.py * b.px, a.px * b.px + a.py * b.py))


def delta_eta(a: FourVector, b: FourVector) -> Any:
    return np.abs(a.eta - b.eta)


def delta_r(a: FourVector, b: FourVector) -> Any:
    return np.hypot(a.eta - b.eta, delta_phi(a, b))


def transverse_mass(a: FourVector, b: FourVector) -> Any:
    """mT² = 2 pT(a) pT(b) (1 - cos Δφ), as for massless objects."""
    return np.sqrt(np.abs(2 * (a.pt * b.pt - a.px * b.px - a.py * b.py)))


def cluster_mass(visible: FourVector, missing: FourVector) -> Any:
    """The transverse mass of a massive system and the missing momentum, as used for H → WW."""
    energy = np.hypot(visible.mass, visible.pt) + missing.pt
    return np.sqrt(np.abs(energy**2 - (visible + missing).pt ** 2))


def object_columns(available: Collection[str], name: str, missing: bool = False) -> dict[str, str]:
    """The columns that describe an object, by component, whatever their case: `l1_px`, `MET_pt`."""
    by_lower_case = {column.lower(): column for column in available}
    for form in _MISSING_FORMS if missing else _OBJECT_FORMS:
        wanted = {part or "pt": f"{name}_{part}" if part else name for part in form}
        found = {
            part: column if column in available else by_lower_case.get(column.lower(), "")
            for part, column in wanted.items()
        }
        if all(found.values()):
            return found
    needed = (
        f"{name}_px and {name}_py, or {name}_pt and {name}_phi"
        if missing
        else f"{name}_e, _px, _py and _pz, or {name}_pt, _eta and _phi"
    )
    near = [column for column in available if column.startswith(name)] or list(available)
    raise InputError(f"{name!r} needs the columns {needed}; the table has {', '.join(near[:12])}")


def four_vector(columns: Mapping[str, Any], name: str, missing: bool = False) -> FourVector:
    """An object from its columns, which should be float64.

    It is massless where neither energy nor mass is given. With `missing`, it is the missing
    momentum: massless, and in the transverse plane.
    """
    part = {key: columns[column] for key, column in object_columns(columns, name, missing).items()}
    if "px" in part:
        px, py = part["px"], part["py"]
        pt = np.hypot(px, py)
    else:
        pt = part.get("pt", part.get("et"))
        px, py = pt * np.cos(part["phi"]), pt * np.sin(part["phi"])
    if missing:
        return FourVector(pt, px, py, 0.0)
    pz = part["pz"] if "pz" in part else pt * np.sinh(part["eta"])
    if "e" in part:
        return FourVector(part["e"], px, py, pz)
    momentum, mass = np.hypot(pt, pz), part.get("mass", part.get("m"))
    return FourVector(momentum if mass is None else np.hypot(momentum, mass), px, py, pz)
