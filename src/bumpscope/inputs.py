"""The types of what users pass to the analyses. Only annotations need them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from bumpscope.background.fit import Fit
    from bumpscope.background.model import Background
    from bumpscope.signals import Signal

Item = TypeVar("Item")


class Plottable(Protocol):
    """A `Spectrum`, or any other UHI histogram, as those of hist, boost-histogram and uproot."""

    def values(self) -> ArrayLike: ...

    def variances(self) -> ArrayLike | None: ...


#: One for all channels, or a list or dict with one for each.
ByChannel: TypeAlias = Item | Sequence[Item] | Mapping[str, Item]
#: The pair is NumPy's (values, edges).
Histogram: TypeAlias = Plottable | tuple[ArrayLike, ArrayLike]
Histograms: TypeAlias = ByChannel[Histogram]
#: A histogram, or the events in each of the data's bins.
Binned: TypeAlias = "Histogram | Fit | ArrayLike"
#: A model, or expected events to hold fixed. None is the default `GaussianProcess()`.
Backgrounds: TypeAlias = "ByChannel[Background | Binned | None]"
Shape: TypeAlias = "ByChannel[Signal]"
#: Resonances, each with one shape or with one for each channel that has it.
Known: TypeAlias = "ByChannel[Signal | None] | Sequence[ByChannel[Signal | None]]"
#: Sigma / mass, as a number, a function of the mass or a formula of m.
Width: TypeAlias = float | str | Callable[[float], float]
Widths: TypeAlias = "ByChannel[Width] | Sequence[ByChannel[Width]] | None"
#: Functions from a mass to a shape, or Templates at several masses.
Signals: TypeAlias = "ByChannel[Shape | Callable[[float], Shape]] | None"
#: The (least, greatest) size of a window, or such a pair for each of two axes.
WindowSizes: TypeAlias = ArrayLike | None
