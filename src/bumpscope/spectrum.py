"""The validated, immutable histogram that every analysis starts from."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.counting import bin_weights, common_factor
from bumpscope.errors import InputError, blaming
from bumpscope.names import electronvolts
from bumpscope.summary import describe_events

MAX_BINS = 100_000
# A float holds every whole number up to 9e15.
MAX_ENTRIES = 1e15
#: The note of a spectrum whose values were declared to be Poisson counts, whatever they look like.
TAKEN_AS_POISSON = "Took the values as Poisson counts, as asked."

# How many of its errors a sum of weights may lie below 0, and in what share of the filled bins.
_DEEPEST_NEGATIVE, _MOST_NEGATIVE = 5, 0.25


class Spectrum:
    """Events in contiguous mass bins: a one-dimensional UHI histogram.

    `edges` has one entry more than `values`. `variances` are the sums of squared weights; without
    them the values are Poisson counts. `label` and `unit` name the mass axis, `notes` say what a
    reader decided, and the contents of the bins marked in `blinded` are discarded. Those marked in
    `vetoed` keep their contents, but no fit, scan or limit uses them.

    A sum of weights may be negative where its error allows that. An analysis takes such a bin as
    empty, with the variance that it has; `sums` always holds the values as they were given.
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
        vetoed: ArrayLike | None = None,
    ) -> None:
        self.edges = _checked_edges(edges)
        self.blinded = self._checked_marks("blinded", blinded)
        self.vetoed = self._checked_marks("vetoed", vetoed)
        self._values = self.sums = self._checked_contents("count", values)
        given = None if variances is None else self._checked_contents("variance", variances)
        self._variances = None if given is None or (self.sums.any() and not given.any()) else given
        self._refuse_negative("variance", given, 0)
        self._refuse_negative("count", self.sums, 0 if given is None else given**0.5)
        self.label, self.unit, self.notes = label, unit, tuple(notes)

    def values(self) -> FloatArray:
        """Events in each bin."""
        return self._values

    def variances(self) -> FloatArray:
        """The variance of each bin; for plain counts, the counts."""
        return self._values if self._variances is None else self._variances

    def counts(self) -> FloatArray:
        """Effective entries in each bin."""
        return self._values.clip(0) / self.weights

    @property
    def has_variances(self) -> bool:
        """Whether variances were given, rather than assumed to be Poisson."""
        return self._variances is not None

    @property
    def usable(self) -> BoolArray:
        """Marks the bins that are neither blinded nor vetoed."""
        return ~(self.blinded | self.vetoed)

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
        """Events per effective entry, w: a bin is taken to be w × Poisson(mean / w)."""
        if self._variances is None or not (self.sums > 0).any():
            return np.ones(len(self))
        return bin_weights(self.sums, self._variances)

    @cached_property
    def doubt(self) -> str | None:
        """Why the values may be no counts, though they are taken as such."""
        return _doubt_about_counts(self)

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
        return self._like(self.sums, self._variances, blinded=self.blinded | hidden)

    def veto(self, low: float, high: float) -> Spectrum:
        """Leave every bin that overlaps the range out of fits, scans and limits."""
        if not (inside := self.overlapping(low, high)).any():
            raise InputError(f"no bin to veto between {low} and {high}; {self._extent()}")
        return self._changed(vetoed=self._checked_marks("vetoed", self.vetoed | inside))

    def overlapping(self, low: float, high: float) -> BoolArray:
        """Marks the bins that share more than an edge with the range."""
        slack = 1e-6 * self.widths.min()
        return (self.edges[1:] > low + slack) & (self.edges[:-1] < high - slack) & (low < high)

    def in_unit(self, unit: str) -> Spectrum:
        """With the masses in keV, MeV, GeV or TeV. Without a unit so far, they are in this one."""
        old, new = electronvolts(self.unit or unit), electronvolts(unit)
        if not (old and new):
            raise InputError(f"masses in {self.unit or 'no unit'!r} cannot be given in {unit!r}")
        return self._changed(edges=_checked_edges(self.edges * old / new), unit=unit)

    def noted(self, *notes: str) -> Spectrum:
        """With those of these notes that it lacks."""
        new = [note for note in notes if note not in self.notes]
        return self._changed(notes=(*self.notes, *new)) if new else self

    def clipped(self) -> Spectrum:
        """With 0 for the value of each negative bin, as a Poisson likelihood needs."""
        return self._changed(_values=self.sums.clip(0)) if (self._values < 0).any() else self

    def with_values(self, values: FloatArray, weights: FloatArray | None = None) -> Spectrum:
        """Other contents in the same bins, by default with the same weights, as for a toy."""
        is_weighted = self.has_variances or weights is not None
        weights = self.weights if weights is None else weights
        other = self._like(values, values * weights if is_weighted else None)
        other.__dict__["weights"] = weights
        return other

    def describe_bin(self, index: int | np.integer) -> str:
        return f"bin {index} ({self.edges[index]:.10g} to {self.edges[index + 1]:.10g})"

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __repr__(self) -> str:
        span = f"{self.edges[0]:.10g} to {self.edges[-1]:.10g} {self.unit}".strip()
        return f"Spectrum({len(self)} bins, {span}, {describe_events(self.sums.sum())} events)"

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
            "values": self.sums.tolist(),
            "variances": None if self._variances is None else self._variances.tolist(),
            "label": self.label,
            "unit": self.unit,
            "notes": list(self.notes),
            "blinded": self.blinded.tolist() if self.blinded.any() else None,
            "vetoed": self.vetoed.tolist() if self.vetoed.any() else None,
        }

    def _changed(self, **attributes: Any) -> Spectrum:
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def _extent(self) -> str:
        return f"the spectrum runs from {self.edges[0]:.10g} to {self.edges[-1]:.10g}"

    def _merged(self, kept_edges: np.ndarray) -> Spectrum:
        def total(contents: np.ndarray) -> np.ndarray:
            return np.add.reduceat(contents[: kept_edges[-1]], kept_edges[:-1])

        variances = None if self._variances is None else total(self._variances)
        marks = {name: total(getattr(self, name)) > 0 for name in ("blinded", "vetoed")}
        return self._like(total(self.sums), variances, edges=self.edges[kept_edges], **marks)

    def _like(self, values: FloatArray, variances: FloatArray | None, **changes: Any) -> Spectrum:
        names = "edges", "label", "unit", "notes", "blinded", "vetoed"
        kept = {name: getattr(self, name) for name in names}
        return Spectrum(values=values, variances=variances, **kept | changes)

    def _checked_marks(self, name: str, given: ArrayLike | None) -> BoolArray:
        marks = np.zeros(len(self), bool) if given is None else np.array(given, bool)
        if marks.shape != (len(self),):
            raise InputError(f"{name} must mark each of the {len(self)} bins; got {marks.size}")
        marks.flags.writeable = False
        return marks

    def _checked_contents(self, name: str, contents: ArrayLike) -> FloatArray:
        array = _numbers(f"{name}s", contents)
        if len(array) != len(self):
            raise InputError(f"{len(self) + 1} edges need {len(self)} {name}s; got {len(array)}")
        array[self.blinded] = 0
        if len(bad := np.flatnonzero(~np.isfinite(array))):
            what = "NaN" if np.isnan(array[bad[0]]) else "infinite"
            raise InputError(f"the {name} in {self.describe_bin(bad[0])} is {what}")
        array.flags.writeable = False
        return array

    def _refuse_negative(self, name: str, contents: FloatArray | None, errors: Any) -> None:
        if contents is not None and (bad := contents < -_DEEPEST_NEGATIVE * errors).any():
            raise InputError(
                f"the {name} in {self.describe_bin(np.argmax(bad))} is negative "
                f"({contents[bad][0]:g}); give the events with no background subtracted, and a "
                "control sample as `control=`, or sums of weights with errors that allow this"
            )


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

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and np.array_equal(self.edges, other.edges)


def as_spectrum(histogram: Any) -> Spectrum:
    """Take a `Spectrum`, any one-dimensional UHI histogram, or NumPy's (values, edges) pair.

    Every analysis comes through here, so here negative bins are emptied, and values that cannot be
    counts get their note.
    """
    return checked(_converted(histogram)).clipped()


def checked(spectrum: Spectrum) -> Spectrum:
    """With a note of what an analysis has to assume. One that none can take is refused."""
    if (entries := spectrum.counts()).max() > MAX_ENTRIES:
        raise InputError(
            f"{spectrum.describe_bin(entries.argmax())} has {entries.max():.3g} entries, and the "
            f"limit is {MAX_ENTRIES:g}; if they are sums of weights, give their errors"
        )
    negative, notes = np.count_nonzero(spectrum.sums < 0), []
    if negative > max(_MOST_NEGATIVE * np.count_nonzero(spectrum.sums), 1):
        raise InputError(
            f"{negative} of the {len(spectrum)} bins are negative, as where a background is "
            "subtracted; give the events as observed, with a control sample as `control=`, or use "
            "wider bins or a narrower range"
        )
    if negative:
        notes.append(
            f"The weights of {negative} of the bins sum to less than 0, as their errors allow. "
            "Fits take those bins as empty."
        )
    if doubt := spectrum.doubt:
        notes.append(doubt)
    return spectrum.noted(*notes)


def _doubt_about_counts(spectrum: Spectrum) -> str | None:
    """Errors of √n are no better than none: ROOT gives them for weights filled without Sumw2."""
    values, variances = spectrum.sums, spectrum.variances()
    if spectrum.has_variances and not np.allclose(variances, values, rtol=0.01, atol=0):
        return None
    consequence = (
        "but have no errors of their own, so they are taken as Poisson counts. If they are a "
        "density, sums of weights or scaled, give their errors, or p-values and limits are wrong."
    )
    if (np.abs(values - np.rint(values)) > 1e-12 * values).any():
        return f"The values are not whole numbers {consequence}"
    if scaled := common_factor(values):
        return f"Many values in a row are multiples of {scaled[0]:,} {consequence}"
    return None


def as_data(spectra: Sequence[Spectrum]) -> list[Spectrum]:
    """The channels of one analysis, unless they are scaled counts or differ in their unit."""
    for spectrum in spectra:
        declared = TAKEN_AS_POISSON in spectrum.notes
        if not declared and spectrum.doubt and (run := common_factor(spectrum.sums)):
            raise InputError(
                f"the values from {spectrum.edges[run[1]]:.10g} to "
                f"{spectrum.edges[run[2] + 1]:.10g} are all multiples of {run[0]:,}, so they are "
                "prescaled or rounded, and no Poisson counts; give the error of each bin"
            )
    for one, other in combinations(spectra, 2):
        sizes = electronvolts(one.unit), electronvolts(other.unit)
        near, far = sorted(np.abs(each.edges).max() for each in (one, other))
        disjoint = max(one.edges[0], other.edges[0]) >= min(one.edges[-1], other.edges[-1])
        if sizes[0] != sizes[1] if all(sizes) else disjoint and far > 100 * near:
            raise InputError(
                f"the channels' masses differ in their unit: {one!r} and {other!r}; convert one "
                "with spectrum.in_unit('GeV'), or by naming its file as FILE,unit=GeV"
            )
    return list(spectra)


def _converted(histogram: Any) -> Spectrum:
    if isinstance(histogram, Spectrum):
        return histogram
    if isinstance(histogram, tuple) and len(histogram) == 2:
        return Spectrum(histogram[1], histogram[0])
    if not hasattr(histogram, "axes") or not hasattr(histogram, "variances"):
        raise InputError(
            f"expected a Spectrum or a UHI histogram; got {type(histogram).__name__}. "
            "Use Spectrum(edges, values) for arrays, read_spectrum(path) for a file, "
            "or histogram_events for a table of events"
        )
    if len(histogram.axes) != 1:
        raise InputError(f"expected a histogram with one axis; got {len(histogram.axes)} axes")
    (axis,) = histogram.axes
    if histogram.kind != "COUNT" or axis.traits.discrete:
        raise InputError("expected events in mass bins; got a profile or a histogram of categories")
    pairs = np.array([axis[index] for index in range(len(axis))], float)
    values, variances = contents_of(histogram)
    label = getattr(axis, "label", "") or "mass"
    return Spectrum(np.append(pairs[:, 0], pairs[-1, 1]), values, variances, label=str(label))


def contents_of(histogram: Any) -> tuple[FloatArray, FloatArray | None]:
    """A UHI histogram's values, and its variances unless those are Poisson's."""
    values, variances = np.asarray(histogram.values(), float), histogram.variances()
    if variances is None:
        raise InputError(
            "the histogram's variances are unknown, as after filling or scaling with weights; "
            "fill it with weight storage, or use Spectrum(edges, values, variances)"
        )
    return values, None if np.array_equal(values, variances, equal_nan=True) else variances


def _numbers(name: str, given: ArrayLike) -> FloatArray:
    with blaming(f"the {name} must be numbers", TypeError, ValueError):
        array = np.array(given, dtype=float)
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
