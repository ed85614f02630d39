"""Figures to draw on, with every label kept as text, and saving them."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib as mpl
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis, Tick
from matplotlib.category import StrCategoryFormatter
from matplotlib.figure import Figure
from matplotlib.text import Text

from bumpscope.errors import check_choice
from bumpscope.io.atomic import atomic_path
from bumpscope.io.sources import PathName
from bumpscope.summary import printable

FORMATS = ("pdf", "png", "svg")
STYLES = ("atlas", "cms")

_SIZE = (7.0, 5.0)
_LONGEST_LINE = 120
_NAME_FORMATS = (ticker.FixedFormatter, ticker.FuncFormatter, StrCategoryFormatter)
_NUMBER_FORMATS = (ticker.ScalarFormatter, ticker.LogFormatter, ticker.LogitFormatter)
# Without dates and random names, the same result gives the same file.
_METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_SAVING: dict = {"svg.hashsalt": "bumpscope", "pdf.fonttype": 42, "text.usetex": False}


def new_axes() -> Axes:
    """Through pyplot, so that a notebook or `plt.show()` displays them."""
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=_SIZE, layout="constrained")[1]


def draw_as_text(drawing: Callable[[Axes], object], ax: Axes) -> None:
    """Draw with mathtext and TeX off, as any label may come from a user's file.

    Only the powers of ten that matplotlib itself writes on an axis remain mathtext.
    """
    figure = ax.figure
    earlier = [other for other in figure.axes if other is not ax]
    for text in ax.findobj(Text):
        text.set(parse_math=False, usetex=False)
    with mpl.rc_context({"text.parse_math": False, "text.usetex": False}):
        drawing(ax)
        ours = [each for each in figure.axes if each not in earlier]
        for text in (text for each in ours for text in each.findobj(Text)):
            text.set(parse_math=False, usetex=False, text=_cleaned(text.get_text()))
    for axis in (axis for each in ours for axis in each.findobj(Axis)):
        formatter = axis.get_major_formatter()
        if isinstance(formatter, _NAME_FORMATS):
            axis.set_major_formatter(partial(_tick_name, formatter))
        elif isinstance(formatter, _NUMBER_FORMATS):
            for text in (text for tick in axis.findobj(Tick) for text in tick.findobj(Text)):
                text.set_parse_math(True)
            axis.get_offset_text().set_parse_math(True)


def render(drawing: Callable[[Axes], object], format: str, style: str | None = None) -> bytes:
    """The content of a plot's file. It needs no pyplot, and leaves the global style alone."""
    check_choice("a plot's format", format, FORMATS)
    content = io.BytesIO()
    with mpl.rc_context({**_style(style), **_SAVING}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(layout="constrained")
        draw_as_text(drawing, figure.add_subplot())
        figure.savefig(content, format=format, dpi=150, metadata=_METADATA[format])
    return content.getvalue()


def save_figure(
    drawing: Callable[[Axes], object], path: PathName, style: str | None = None
) -> None:
    content = render(drawing, Path(path).suffix.lower().removeprefix("."), style)
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def _style(style: str | None) -> dict:
    if style is None:
        return {"figure.figsize": _SIZE}
    check_choice("style", style, STYLES)
    import mplhep

    settings = dict(getattr(mplhep.style, style.upper()))
    # Plots give the default colours a meaning, and ATLAS's would draw a signal in yellow.
    settings.pop("axes.prop_cycle", None)
    # The experiments' fonts lack some Greek letters and signs.
    return settings | {"font.family": ["TeX Gyre Heros", "DejaVu Sans"]}


def _tick_name(formatter: ticker.Formatter, position: float, index: int | None) -> str:
    return _cleaned(str(formatter(position, index)))


def _cleaned(text: str) -> str:
    """A control character would make an SVG invalid, and an endless label leave no room."""
    lines = map(printable, text.split("\n"))
    return "\n".join(
        line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 1]}…" for line in lines
    )
