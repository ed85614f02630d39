"""Four-vectors from columns, and the quantities built from them.

Only arithmetic and NumPy ufuncs appear here, so the same lines also write a formula as source code.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import add
from typing import Any, cast

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.expressions.vectors import FourVector
from bumpscope.features.fourvectors.naming import object_columns


def summed(vectors: Iterable[FourVector]) -> FourVector:
    return reduce(add, vectors)


def delta_phi(a: FourVector, b: FourVector) -> FloatArray:
    """The angle in the transverse plane, from 0 to π."""
    return np.arccos(np.cos(a.phi - b.phi))


def delta_r(a: FourVector, b: FourVector) -> FloatArray:
    return np.hypot(a.eta - b.eta, delta_phi(a, b))


def transverse_mass(a: FourVector, b: FourVector) -> FloatArray:
    """mT² = 2 pT(a) pT(b) (1 - cos Δφ), as for massless objects."""
    return 2 * np.sqrt(a.pt * b.pt) * np.abs(np.sin((a.phi - b.phi) / 2))


def cluster_mass(visible: FourVector, missing: FourVector) -> FloatArray:
    """The transverse mass of a massive system and the missing momentum, as used for H → WW."""
    energy = np.hypot(visible.mass, visible.pt) + missing.pt
    return np.sqrt(np.abs(energy**2 - (visible + missing).pt ** 2))


def collins_soper(a: FourVector, b: FourVector) -> FloatArray:
    """cos θ of `a` in the pair's rest frame, from the axis that bisects the two beams.

    The axis points along +z. Collins and Soper's formula is widened here to massive objects.
    """
    pair = a + b
    return (a.pz * b.e - b.pz * a.e) / (_decay_momentum(a, b) * np.hypot(pair.mass, pair.pt))


def helicity(a: FourVector, b: FourVector) -> FloatArray:
    """cos θ of `a` in the pair's rest frame, from the direction in which the pair flies."""
    pair = a + b
    along = a.px * pair.px + a.py * pair.py + a.pz * pair.pz
    flight = np.hypot(pair.pt, pair.pz)
    return (pair.e * along / flight - a.e * flight) / (pair.mass * _decay_momentum(a, b))


def _decay_momentum(a: FourVector, b: FourVector) -> FloatArray:
    """Either object's momentum in the rest frame of the two."""
    product = a.e * b.e - a.px * b.px - a.py * b.py - a.pz * b.pz
    return np.sqrt(np.abs(product**2 - (a.mass * b.mass) ** 2)) / (a + b).mass


def four_vector(columns: Mapping[str, Any], name: str, missing: bool = False) -> FourVector:
    """An object from its columns, which should be float64.

    It is massless where neither energy nor mass is given. With `missing`, it is the missing
    momentum: massless, and in the transverse plane.
    """
    part = {key: columns[column] for key, column in object_columns(columns, name, missing).items()}
    known: dict[str, Any] = {key: part[key] for key in ("pt", "eta", "phi") if key in part}
    if known:
        pt = part["pt"]
        px, py = pt * np.cos(part["phi"]), pt * np.sin(part["phi"])
    else:
        px, py = part["px"], part["py"]
        pt = np.hypot(px, py)
    if missing:
        return FourVector(pt, px, py, cast(FloatArray, 0.0), known)
    pz = pt * np.sinh(part["eta"]) if known else part["pz"]
    momentum = pt * np.cosh(part["eta"]) if known else np.hypot(pt, pz)
    energy = np.hypot(momentum, part["mass"]) if "mass" in part else momentum
    return FourVector(part.get("e", energy), px, py, pz, known)
