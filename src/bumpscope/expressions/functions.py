"""The functions of an expression, by their names in NumPy, in C and in ROOT, in lower case."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.expressions.columns import Jagged, entrywise
from bumpscope.expressions.vectors import FourVector

_NUMPY = (
    "abs fabs sqrt cbrt exp log log2 log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh "
    "atanh arcsin arccos arctan arcsinh arccosh arctanh floor ceil sign isnan isfinite "
    "atan2 arctan2 hypot pow power fmod copysign"
)


def _delta_phi(first: FloatArray, second: FloatArray) -> FloatArray:
    """ROOT's sign: the angle from the first to the second."""
    return (second - first + np.pi) % (2 * np.pi) - np.pi


def remainder(left: Any, right: Any) -> FloatArray:
    """C's: it has the sign of the left side, and is exact for whole numbers of 64 bits."""
    left, right = np.asarray(left), np.asarray(right)
    if left.dtype.kind not in "iu" or right.dtype.kind not in "iu":
        return np.fmod(left, right, dtype=float)
    # NumPy would take a signed and an unsigned number as floats.
    rest = np.abs(left.astype(left.dtype.kind + "8")).astype("u8") % np.abs(right).astype("u8")
    return np.where(right == 0, np.nan, np.sign(left) * rest.astype(float))


def _place_of(lists: Jagged, extreme: np.ufunc) -> FloatArray:
    places = np.arange(len(lists.content)) - np.repeat(lists.starts, lists.counts)
    found = lists.content == np.repeat(lists.reduce(extreme, np.nan), lists.counts)
    return Jagged(lists.counts, places).where(found).entry(0)


def _invariant_mass(*lists: Jagged) -> FloatArray:
    """Of the sum of the four-vectors that have these pt, eta, phi and mass."""

    doubles = [Jagged(each.counts, each.content.astype(float)) for each in lists]
    each = entrywise(_from_mass, *doubles)
    parts = (getattr(each.content, name) for name in ("e", "px", "py", "pz"))
    e, px, py, pz = (Jagged(each.counts, part).reduce(np.add, 0) for part in parts)
    return FourVector(e, px, py, pz).mass


def _from_energy(pt: Any, eta: Any, phi: Any, energy: Any) -> FourVector:
    return FourVector(energy, pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta))


def _from_mass(pt: Any, eta: Any, phi: Any, mass: Any) -> FourVector:
    return _from_energy(pt, eta, phi, np.hypot(pt * np.cosh(eta), mass))


def _coordinates(names: str) -> tuple[str, ...]:
    return tuple(f"fCoordinates.f{name}" for name in names.split())


#: The members of ROOT's four-vectors, and what makes one of them.
FOUR_VECTORS: dict[tuple[str, ...], Callable[..., FourVector]] = {
    ("fE", "fP.fX", "fP.fY", "fP.fZ"): FourVector,
    _coordinates("T X Y Z"): FourVector,
    _coordinates("M X Y Z"): lambda *parts: FourVector(np.linalg.norm(parts, axis=0), *parts[1:]),
    _coordinates("Pt Eta Phi E"): _from_energy,
    _coordinates("Pt Eta Phi M"): _from_mass,
}
#: Their methods, and the attribute of a `FourVector` that each gives.
METHODS = {name: name for name in ("px", "py", "pz", "e", "pt", "eta", "phi")} | {"m": "mass"}

#: By name and number of arguments. These take numbers, or lists entry by entry.
OF_NUMBERS: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, getattr(np, name).nin): getattr(np, name) for name in _NUMPY.split()},
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
    ("round", 1): lambda x: np.trunc(x + np.copysign(0.5, x)),
    ("deltaphi", 2): _delta_phi,
    ("deltar", 4): lambda eta1, eta2, phi1, phi2: np.hypot(eta1 - eta2, _delta_phi(phi1, phi2)),
}
#: These take lists, and give one number for each event.
OF_LISTS: dict[tuple[str, int], Callable[..., np.ndarray]] = {
    **{(name, 1): lambda lists: lists.counts for name in ("count", "size", "len", "length")},
    ("sum", 1): lambda lists: lists.reduce(np.add, 0),
    ("mean", 1): lambda lists: lists.reduce(np.add, np.nan) / lists.counts,
    ("min", 1): lambda lists: lists.reduce(np.minimum, np.nan),
    ("max", 1): lambda lists: lists.reduce(np.maximum, np.nan),
    ("argmin", 1): lambda lists: _place_of(lists, np.minimum),
    ("argmax", 1): lambda lists: _place_of(lists, np.maximum),
    ("any", 1): lambda lists: lists.where(lists.content != 0).counts > 0,
    ("all", 1): lambda lists: lists.where(lists.content == 0).counts == 0,
    ("invariantmass", 4): _invariant_mass,
}
