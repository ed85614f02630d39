"""The validated, immutable histogram that every analysis starts from."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError

MAX_BINS = 100_000
# A bin's own ratio of variance to value is too noisy to use below this many effective entries.
_ENTRIES_FOR_WEIGHT = 50
# Fewer different counts than this may share a factor by chance.
_VALUES_FOR_FACTOR = 16


class Spectrum:
    """Events in contiguous mass bins: a one-dimensional UHI histogram.

    `edges` has one entry more than `values`. `variances` are the sums of squared weights; without
    them the values are Poisson counts. `label` and `unit` name the mass axis, `notes` say what a
    reader decided, and the contents of the bins marked in `blinded` are discarded.
    """

    kind = "COUNT"

    def __init__(
        self,
        edges: ArrayLike,
        values: ArrayLike,
        variances: ArrayLike | None = None,
        *,
        label: str = "mass",
        unit: str = "",
        notes: Sequence[str] = (),
        blinded: ArrayLike | None = None,
    ) -> None:
        self.edges = _checked_edges(edges)
        bins = len(self.edges) - 1
        self.blinded: BoolArray = (
            np.zeros(bins, bool) if blinded is None else np.array(blinded, bool)
        )
        if self.blinded.shape != (bins,):
            raise InputError(f"blinded must mark each of the {bins} bins; got {self.blinded.size}")
        self.blinded.flags.writeable = False
        self._values = self._checked_contents("count", values)
        self._variances = (
            None if variances is None else self._checked_contents("variance", variances)
        )
        if len(exact := np.flatnonzero((self.variances() == 0) & (self._values > 0))):
            if self.variances().any():
                raise InputError(f"{self.describe_bin(exact[0])} has events but a variance of 0")
            self._variances = None
        self.label, self.unit, self.notes = label, unit, tuple(notes)

    def values(self) -> FloatArray:
        """Events in each bin."""
        return self._values

    def variances(self) -> FloatArray:
        """The variance of each bin; for plain counts, the counts."""
        return self._values if self._variances is None else self._variances

    def counts(self) -> FloatArray:
        """Effective entries in each bin."""
        return self._values / self.weights

    @property
    def has_variances(self) -> bool:
        """Whether variances were given, rather than assumed to be Poisson."""
        return self._variances is not None

    @property
    def axes(self) -> tuple[Axis]:
        return (Axis(self.edges, self.label),)

    @property
    def centres(self) -> FloatArray:
        return (self.edges[:-1] + self.edges[1:]) / 2

    @property
    def widths(self) -> FloatArray:
        return np.diff(self.edges)

    @cached_property
    def weights(self) -> FloatArray:
        """Events per effective entry, w: a bin is taken to be w × Poisson(mean / w).

        It is variance / value, pooled over neighbours where a bin has few entries.
        """
        if self._variances is None or not self._values.any():
            return np.ones(len(self))
        index = np.arange(len(self))
        summed = np.cumsum(np.pad([self._values, self._variances], ((0, 0), (1, 0))), axis=1)
        weights = np.full(len(self), summed[1, -1] / summed[0, -1])
        for reach in [*(2 ** np.arange(len(self).bit_length()))[::-1], 0]:
            low, high = np.maximum(index - reach, 0), np.minimum(index + reach + 1, len(self))
            value, variance = summed[:, high] - summed[:, low]
            enough = (value**2 >= _ENTRIES_FOR_WEIGHT * variance) & (variance > 0)
            weights[enough] = variance[enough] / value[enough]
        return weights

    def restrict(self, low: float | None = None, high: float | None = None) -> Spectrum:
        """The bins that lie wholly between `low` and `high`."""
        slack = 1e-6 * self.widths.min()
        keep = self.edges >= (-np.inf if low is None else low - slack)
        keep &= self.edges <= (np.inf if high is None else high + slack)
        if keep.sum() < 2:
            raise InputError(f"no whole bin lies between {low} and {high}; {self._extent()}")
        return self._merged(np.flatnonzero(keep))

    def rebin(self, by: int | ArrayLike) -> Spectrum:
        """Merge every `by` bins (the last may hold fewer), or merge into the given edges."""
        if np.ndim(by) == 0:
            if not isinstance(by, int | np.integer) or by < 1:
                raise InputError(f"rebin takes a whole number from 1 up, or edges; got {by!r}")
            return self._merged(np.append(np.arange(0, len(self), by), len(self)))
        wanted = _checked_edges(by)
        nearest = np.searchsorted(self.centres, wanted)
        if len(off := wanted[np.abs(self.edges[nearest] - wanted) > 1e-6 * self.widths.min()]):
            raise InputError(f"rebinning can only merge bins, and {off[0]:.10g} is not a bin edge")
        return self._merged(nearest)

    def blind(self, low: float, high: float) -> Spectrum:
        """Discard the contents of every bin that overlaps the range, so nothing can show them."""
        if not (hidden := self.overlapping(low, high)).any():
            raise InputError(f"no bin to blind between {low} and {high}; {self._extent()}")
        return self._like(self.edges, self._values, self._variances, self.blinded | hidden)

    def overlapping(self, low: float, high: float) -> BoolArray:
        """Marks the bins that share more than an edge with the range."""
        slack = 1e-6 * self.widths.min()
        return (self.edges[1:] > low + slack) & (self.edges[:-1] < high - slack) & (low < high)

    def with_values(self, values: FloatArray) -> Spectrum:
        """Other contents in the same bins and with the same weights, as for a pseudo-experiment."""
        variances = values * self.weights if self.has_variances else None
        other = self._like(self.edges, values, variances, self.blinded)
        other.__dict__["weights"] = self.weights
        return other

    def describe_bin(self, index: int | np.integer) -> str:
        return f"bin {index} ({self.edges[index]:.10g} to {self.edges[index + 1]:.10g})"

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __repr__(self) -> str:
        span = f"{self.edges[0]:.10g} to {self.edges[-1]:.10g} {self.unit}".strip()
        return f"Spectrum({len(self)} bins, {span}, {self._values.sum():,.10g} events)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spectrum) and self.to_dict() == other.to_dict()

    def __setattr__(self, name: str, value: object) -> None:
        if hasattr(self, "notes"):
            raise AttributeError("a Spectrum cannot be changed; make a new one")
        super().__setattr__(name, value)

    def to_dict(self) -> dict[str, Any]:
        """The constructor's arguments as plain lists and strings."""
        return {
            "edges": self.edges.tolist(),
            "values": self._values.tolist(),
            "variances": None if self._variances is None else self._variances.tolist(),
            "label": self.label,
            "unit": self.unit,
            "notes": list(self.notes),
            "blinded": self.blinded.tolist() if self.blinded.any() else None,
        }

    def _extent(self) -> str:
        return f"the spectrum runs from {self.edges[0]:.10g} to {self.edges[-1]:.10g}"

    def _merged(self, kept_edges: np.ndarray) -> Spectrum:
        def total(contents: np.ndarray) -> np.ndarray:
            return np.add.reduceat(contents[: kept_edges[-1]], kept_edges[:-1])

        variances = None if self._variances is None else total(self._variances)
        blinded = total(self.blinded) > 0
        return self._like(self.edges[kept_edges], total(self._values), variances, blinded)

    def _like(
        self,
        edges: FloatArray,
        values: FloatArray,
        variances: FloatArray | None,
        blinded: BoolArray,
    ) -> Spectrum:
        names: dict[str, Any] = {"label": self.label, "unit": self.unit, "notes": self.notes}
        return Spectrum(edges, values, variances, blinded=blinded, **names)

    def _checked_contents(self, name: str, contents: ArrayLike) -> FloatArray:
        array = _numbers(f"{name}s", contents)
        if len(array) != len(self):
            raise InputError(f"{len(self) + 1} edges need {len(self)} {name}s; got {len(array)}")
        array[self.blinded] = 0
        if len(bad := np.flatnonzero(~np.isfinite(array))):
            what = "NaN" if np.isnan(array[bad[0]]) else "infinite"
            raise InputError(f"the {name} in {self.describe_bin(bad[0])} is {what}")
        if len(bad := np.flatnonzero(array < 0)):
            raise InputError(
                f"the {name} in {self.describe_bin(bad[0])} is negative ({array[bad[0]]:g}); "
                "give the events as observed, with no background subtracted"
            )
        array.flags.writeable = False
        return array


@dataclass(frozen=True, eq=False)
class Axis(Sequence[tuple[float, float]]):
    """A UHI axis: a sequence of (low, high) pairs."""

    edges: FloatArray
    label: str
    traits = SimpleNamespace(circular=False, discrete=False)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, index: Any) -> Any:
        return self.edges[:-1][index], self.edges[1:][index]

    def __iter__(self) -> Iterator[tuple[float, float]]:
        return zip(self.edges[:-1], self.edges[1:], strict=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and np.array_equal(self.edges, other.edges)


def as_spectrum(histogram: Any) -> Spectrum:
    """Take a `Spectrum`, any one-dimensional UHI histogram, or NumPy's (values, edges) pair.

    Every analysis comes through here, so here values that cannot be counts get their note.
    """
    spectrum = _converted(histogram)
    if (doubt := doubt_about_counts(spectrum)) in (None, *spectrum.notes):
        return spectrum
    noted = copy.copy(spectrum)
    vars(noted)["notes"] = (*spectrum.notes, doubt)
    return noted


def doubt_about_counts(spectrum: Spectrum) -> str | None:
    """Errors of √n are no better than none: ROOT gives them for weights filled without Sumw2."""
    values, variances = spectrum.values(), spectrum.variances()
    if spectrum.has_variances and not np.allclose(variances, values, rtol=0.01, atol=0):
        return None
    consequence = (
        "but have no errors of their own, so they are taken as Poisson counts. If they are a "
        "density, sums of weights or scaled, give their errors, or p-values and limits are wrong."
    )
    if (np.abs(values - np.rint(values)) > 1e-12 * values).any():
        return f"The values are not whole numbers {consequence}"
    factor = np.gcd.reduce(values.clip(max=2**53).round().astype(np.int64))
    if factor > 1 and len(np.unique(values)) >= _VALUES_FOR_FACTOR:
        return f"The values are all multiples of {factor:,} {consequence}"
    return None


def _converted(histogram: Any) -> Spectrum:
    if isinstance(histogram, Spectrum):
        return histogram
    if isinstance(histogram, tuple) and len(histogram) == 2:
        return Spectrum(histogram[1], histogram[0])
    if not hasattr(histogram, "axes") or not hasattr(histogram, "variances"):
        raise InputError(
            f"expected a Spectrum or a UHI histogram; got {type(histogram).__name__}. "
            "Use Spectrum(edges, values) for arrays, or read_spectrum(path) for a file"
        )
    if len(histogram.axes) != 1:
        raise InputError(f"expected a histogram with one axis; got {len(histogram.axes)} axes")
    (axis,) = histogram.axes
    if histogram.kind != "COUNT" or axis.traits.discrete:
        raise InputError("expected events in mass bins; got a profile or a histogram of categories")
    pairs = np.array([axis[index] for index in range(len(axis))], float)
    values, variances = np.asarray(histogram.values(), float), histogram.variances()
    if variances is None and np.any(np.isfinite(values) & (values != np.round(values))):
        raise InputError(
            "the histogram is weighted but its variances are unknown; "
            "fill it with weight storage, or use Spectrum(edges, values, variances)"
        )
    if np.array_equal(values, variances):
        variances = None
    label = getattr(axis, "label", "") or "mass"
    return Spectrum(np.append(pairs[:, 0], pairs[-1, 1]), values, variances, label=str(label))


def _numbers(name: str, given: ArrayLike) -> FloatArray:
    try:
        array = np.array(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the {name} must be numbers: {error}") from error
    if array.ndim != 1:
        raise InputError(f"the {name} must be one-dimensional; got shape {array.shape}")
    return array


def _checked_edges(given: ArrayLike) -> FloatArray:
    edges = _numbers("edges", given)
    if not 2 <= len(edges) <= MAX_BINS + 1:
        raise InputError(f"a spectrum has 1 to {MAX_BINS:,} bins; got {max(len(edges) - 1, 0):,}")
    if not np.isfinite(edges).all():
        raise InputError(f"edge {np.argmin(np.isfinite(edges))} is NaN or infinite")
    if len(bad := np.flatnonzero(np.diff(edges) <= 0)):
        raise InputError(
            f"bins overlap or have no width: edge {edges[bad[0] + 1]:.10g} "
            f"follows {edges[bad[0]]:.10g}, and edges must increase"
        )
    edges.flags.writeable = False
    return edges
