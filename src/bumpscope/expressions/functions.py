"""The functions of an expression, by their names in NumPy, in C and in ROOT, in lower case."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.expressions.columns import Jagged, entrywise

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
    parts = entrywise(_from_mass, *doubles)
    return _mass(*(Jagged(parts.counts, part).reduce(np.add, 0) for part in parts.content))


def _from_energy(pt: Any, eta: Any, phi: Any, energy: Any) -> tuple[Any, ...]:
    return pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta), energy


def _from_mass(pt: Any, eta: Any, phi: Any, mass: Any) -> tuple[Any, ...]:
    return _from_energy(pt, eta, phi, np.hypot(pt * np.cosh(eta), mass))


def _mass(x: Any, y: Any, z: Any, energy: Any) -> FloatArray:
    return np.sqrt(np.maximum(energy**2 - x**2 - y**2 - z**2, 0))


def of_four_vector(quantity: Callable[..., Any], momenta: Callable[..., Any], *members: Any) -> Any:
    return quantity(*momenta(*members))


def _coordinates(names: str) -> tuple[str, ...]:
    return tuple(f"fCoordinates.f{name}" for name in names.split())


#: The members of ROOT's four-vectors, and how they give (px, py, pz, E).
FOUR_VECTORS: dict[tuple[str, ...], Callable[..., Any]] = {
    ("fP.fX", "fP.fY", "fP.fZ", "fE"): lambda *vector: vector,
    _coordinates("X Y Z T"): lambda *vector: vector,
    _coordinates("X Y Z M"): lambda *vector: (*vector[:3], np.linalg.norm(vector, axis=0)),
    _coordinates("Pt Eta Phi E"): _from_energy,
    _coordinates("Pt Eta Phi M"): _from_mass,
}
OF_MOMENTA: dict[str, Callable[..., Any]] = {
    "px": lambda x, *_: x,
    "py": lambda _, y, *__: y,
    "pz": lambda _, __, z, ___: z,
    "e": lambda *vector: vector[3],
    "pt": lambda x, y, *_: np.hypot(x, y),
    "eta": lambda x, y, z, _: np.arcsinh(z / np.hypot(x, y)),
    "phi": lambda x, y, *_: np.arctan2(y, x),
    "m": _mass,
}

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
