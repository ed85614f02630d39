"""What every result can do: print, plot and save."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from bumpscope.errors import check_choice
from bumpscope.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Drawing = Callable[["Axes"], object]


class Result(ABC):
    """The base of results, which are declared `@dataclass(frozen=True, repr=False, eq=False)`.

    Fields are numbers, strings, arrays, spectra, dataclasses, and tuples or dicts of those, so
    that their annotations are enough to save and load them. Displays are imported on use.
    """

    @abstractmethod
    def summary(self) -> Summary:
        """The verdict, figures, tables and caveats."""

    @abstractmethod
    def plots(self) -> Mapping[str, Drawing]:
        """Each plot by name, the main one first, as a function that draws on given axes."""

    def plot(self, ax: Axes | None = None, kind: str | None = None) -> Axes:
        """Draw the main plot, or the one of `plots()` that `kind` names."""
        from bumpscope.plot.figure import new_axes

        plots = self.plots()
        kind = next(iter(plots)) if kind is None else kind
        check_choice("kind", kind, plots)
        ax = new_axes() if ax is None else ax
        plots[kind](ax)
        return ax

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain JSON values, with the kind of result and the format's version."""
        from bumpscope.io.saved import to_dict

        return to_dict(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result as JSON, which `bumpscope.load` reads."""
        from bumpscope.io.saved import save

        save(self, path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        from bumpscope.report.text import as_text

        return as_text(self.summary())
