"""What every result can do: print, plot and save."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from bumpscope.errors import InputError, check_choice
from bumpscope.style import PlotStyle
from bumpscope.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bumpscope.io.results.provenance import Provenance

Drawing = Callable[["Axes"], object]
Style = PlotStyle | str | None


class Result(ABC):
    """What every analysis returns. It is frozen, and can be printed, plotted and saved.

    These fields mean the same in every result that has them. `notes` are its caveats. `seed`
    repeats it, if given as `rng`. `goodness` is the goodness of fit, and `converged` is false where
    a fit found no optimum. `local_p` holds at one mass, and `global_p` ± `global_p_error` allows
    for every place that was searched. `local_z` and `global_z` are the same as one-sided
    significances, and `significance` says how the global p-value was found.

    A subclass is declared `@dataclass(frozen=True, repr=False, eq=False)`.
    Fields are numbers, strings, arrays, spectra, dataclasses, and tuples or dicts of those, so
    that their annotations are enough to save and load them. Displays are imported on use.
    The names `kind`, `format_version` and `provenance` are taken by the saved format.
    """

    @property
    def provenance(self) -> Provenance | None:
        """How the result was made, if it was loaded or a command made it. Equality ignores it."""
        return self.__dict__.get("_provenance")

    @abstractmethod
    def summary(self) -> Summary:
        """The verdict, figures, tables and caveats."""

    def plots(self) -> Mapping[str, Drawing]:
        """Each plot by name, the main one first, as a function that draws on given axes."""
        from bumpscope.plot.catalogue import plots_of

        return plots_of(self)

    def plot_style(self) -> PlotStyle:
        """The result's own settings for its plots, to which a `style` that is given adds."""
        return PlotStyle()

    def plot(self, ax: Axes | None = None, kind: str | None = None, *, style: Style = None) -> Axes:
        """Draw the main plot, or the one of `plots()` that `kind` names.

        `style` is a `PlotStyle`, "atlas" or "cms". Axes that are given keep their own look.
        """
        from bumpscope.plot.figure import draw, show

        drawing, style = self._drawing(kind, style)
        return show(drawing, style) if ax is None else draw(drawing, ax, style)

    def save_plot(
        self, path: str | PathLike[str], kind: str | None = None, *, style: Style = None
    ) -> None:
        """Write the main plot, or the one of `plots()` that `kind` names, as PDF, PNG or SVG.

        `style=PlotStyle("CMS", "Preliminary", energy=13)` labels it for a paper.
        """
        from bumpscope.plot.figure import save_figure

        drawing, style = self._drawing(kind, style)
        save_figure(drawing, path, style)

    def save_report(self, path: str | PathLike[str], *, style: Style = None) -> None:
        """Write one self-contained HTML page: verdict, plots, tables, and how to repeat it."""
        from bumpscope.io.atomic import atomic_path
        from bumpscope.report.html import as_page

        page = as_page(self, self.plot_style().updated(style))
        with atomic_path(path) as scratch:
            scratch.write_text(page, encoding="utf-8")

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain JSON values, with the kind of result and the format's version."""
        from bumpscope.io.results.saved import to_dict

        return to_dict(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result as JSON, which `bumpscope.load` reads."""
        from bumpscope.io.results.saved import save

        save(self, path)

    def with_provenance(self, provenance: Provenance) -> Self:
        """A copy that says how it was made when it is saved or reported."""
        other = copy.copy(self)
        object.__setattr__(other, "_provenance", provenance)
        return other

    def _drawing(self, kind: str | None, style: Style) -> tuple[Drawing, PlotStyle]:
        if not (plots := self.plots()):
            raise InputError("this result has no plot")
        main, own = next(iter(plots)), self.plot_style()
        kind = main if kind is None else kind
        check_choice("kind", kind, plots)
        return plots[kind], (own if kind == main else own.for_further_plots()).updated(style)

    def _repr_html_(self) -> str:
        from bumpscope.report.html import as_fragment

        return as_fragment(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        from bumpscope.report.text import as_text

        return as_text(self.summary())
