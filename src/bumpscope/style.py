"""What a figure says and how it looks, beyond the result that it shows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from bumpscope.errors import InputError, check_choice

#: The settings that take one of a few words.
CHOICES = {
    "look": ("atlas", "cms", "plain"),
    "cross_section_unit": ("fb", "pb"),
    "panel": ("significance", "residuals", "subtracted"),
    "y_scale": ("linear", "log"),
}
# With their units and bounds. An energy beyond any collider's was meant in GeV.
_NUMBERS = {"luminosity": ("fb⁻¹", 10**6), "energy": ("TeV", 150)}
_FLAGS = ("mathtext", "fiducial")
#: Of a title, and of a name or a label, in characters.
LONGEST_TEXT, LONGEST_NAME = 160, 32


@dataclass(frozen=True)
class PlotStyle:
    """The `style` of `plot`, `save_plot` and `save_report`. A setting left out keeps its default.

    The label has the `experiment`, its `status`, such as "Preliminary", the `luminosity` in fb⁻¹
    and the `energy` √s in TeV. `look` is mplhep's "atlas" or "cms" style, or "plain"; by default
    it is that of the experiment.

    `mass_title` is the title of every mass axis. `x_title`, `y_title` and `title` are for one plot,
    which in a report is the main one. Titles are plain text unless `mathtext` is true, and then
    what stands between dollar signs is a formula.

    Limits are drawn in `cross_section_unit`, "fb" or "pb". They are on σ × B if `limits` was given
    an efficiency, and otherwise on σ × A × ε × B. `fiducial` says that the acceptance was not
    divided out, so that they are on σ × A × B.

    The `panel` under a spectrum shows each bin's "significance" against the background, its
    "residuals" against the whole fit, or the data with the background "subtracted". Every `rebin`
    bins are drawn as one; by default only very many, or many nearly empty ones, are merged.

    `y_scale` is "linear" or "log", for spectra and limits. By default a spectrum that spans less
    than two decades is linear.

    >>> import bumpscope as bs
    >>> style = bs.PlotStyle("ATLAS", "Internal", luminosity=140, energy=13, y_scale="log")
    >>> bs.Dijet(3).fit(bs.demo_spectrum(0).restrict(600, 1600)).save_plot("fit.pdf", style=style)
    """

    experiment: str | None = None
    status: str | None = None
    luminosity: float | None = None
    energy: float | None = None
    look: str | None = None
    mass_title: str | None = None
    x_title: str | None = None
    y_title: str | None = None
    title: str | None = None
    mathtext: bool | None = None
    cross_section_unit: str | None = None
    fiducial: bool | None = None
    panel: str | None = None
    rebin: int | None = None
    y_scale: str | None = None

    def __post_init__(self) -> None:
        for name, value in self._given().items():
            if name in CHOICES:
                check_choice(name, value, CHOICES[name])
            elif not (check := _checked(name, value))[0]:
                raise InputError(f"{name} must be {check[1]}; got {value!r:.60}")

    def updated(self, other: PlotStyle | str | None) -> PlotStyle:
        """With the settings that `other` gives. A word is a `look`."""
        if not isinstance(other, PlotStyle):
            if other is not None:
                check_choice("style, unless it is a PlotStyle,", other, CHOICES["look"])
            other = PlotStyle(look=other)
        return replace(self, **other._given())

    def for_further_plots(self) -> PlotStyle:
        """Without the titles that fit only the main plot."""
        return replace(self, x_title=None, y_title=None, title=None)

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def _checked(name: str, value: Any) -> tuple[bool, str]:
    """Whether a setting is allowed, and what it must be."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if name in _NUMBERS:
        unit, most = _NUMBERS[name]
        return is_number and 0 < value <= most, f"a number of {unit} above 0 and at most {most:,}"
    if name == "rebin":
        return is_number and value > 0 and isinstance(value, Integral), "a whole number from 1 up"
    if name in _FLAGS:
        return isinstance(value, bool), "true or false"
    most = LONGEST_NAME if name in ("experiment", "status") else LONGEST_TEXT
    return isinstance(value, str) and len(value) <= most, f"text of at most {most} characters"
