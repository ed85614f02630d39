"""Figures in a style, with users' labels kept as text, and saving them."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, Tick
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.category import StrCategoryFormatter
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.patches import Patch
from matplotlib.spines import Spine
from matplotlib.text import Text

from bumpscope.errors import InputError, check_choice
from bumpscope.io.atomic import atomic_path
from bumpscope.io.sources import PathName
from bumpscope.plot.canvas import (
    FALLBACK_FONT,
    OURS,
    STYLE,
    WARNING,
    current_style,
    own_figure,
    set_title,
    shortened,
)
from bumpscope.plot.label import FORMULA, add_label
from bumpscope.plot.room import fit_titles, make_room
from bumpscope.result import Drawing
from bumpscope.style import LONGEST_TEXT, PlotStyle
from bumpscope.summary import printable

_SIZE = 7.0, 5.0
_NAME_FORMATS = (ticker.FixedFormatter, ticker.FuncFormatter, StrCategoryFormatter)
# Any label may come from a user's file. Lines start at these sizes, and then grow with the font.
_DRAWING: dict = {
    "text.parse_math": False,
    "text.usetex": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 6,
    "axes.autolimit_mode": "data",
    "legend.frameon": False,
    "legend.labelspacing": 0.3,
    "legend.columnspacing": 1,
}
# Without dates and random names, the same result gives the same file.
_METADATA = {"pdf": {"CreationDate": None}, "png": {}, "svg": {"Date": None}}
_SAVING: dict = {
    "svg.hashsalt": "bumpscope",
    "pdf.fonttype": 42,
    "text.usetex": False,
    "figure.dpi": 150,
}


def show(drawing: Drawing, style: PlotStyle) -> Axes:
    """On a new figure of pyplot's, so that a notebook or `plt.show()` displays it."""
    import matplotlib.pyplot as plt

    look = _look(style)
    if "mathtext.fontset" in look:  # Custom fonts are looked up only when the figure is displayed.
        look["mathtext.fontset"] = "stixsans"
    with mpl.rc_context(look):
        return draw(drawing, plt.figure(layout="constrained", gid=OURS).add_subplot(), style)


def render(drawing: Drawing, format: str, style: PlotStyle) -> bytes:
    """The content of a plot's file. It needs no pyplot, and leaves the global style alone."""
    check_choice("a plot's format", format, _METADATA)
    content = io.BytesIO()
    with mpl.rc_context(_look(style) | _SAVING), warnings.catch_warnings():
        # A user's label may be in a script that no font here has.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(layout="constrained", gid=OURS)
        draw(drawing, figure.add_subplot(), style)
        figure.set_layout_engine(None)  # It is laid out, which is half of the cost of saving.
        figure.savefig(content, format=format, dpi="figure", metadata=_METADATA[format])
    return content.getvalue()


def save_figure(drawing: Drawing, path: PathName, style: PlotStyle) -> None:
    content = render(drawing, Path(path).suffix.lower().removeprefix("."), style)
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def draw(drawing: Drawing, ax: Axes, style: PlotStyle) -> Axes:
    """Draw, label and finish a plot. What the figure held before stays as it was."""
    check_titles(style)
    if type(canvas := ax.figure.canvas) is FigureCanvasBase:
        FigureCanvasAgg(canvas.figure)  # Without one, every text is measured again at each look.
    others = [each for each in ax.figure.axes if each is not ax]
    held = *ax.lines, *ax.collections, *ax.patches, *ax.texts, *ax.artists
    earlier = {part for each in held for part in each.findobj()}
    with _drawing_in(style):
        ax.set_xmargin(mpl.rcParamsDefault["axes.xmargin"])
        drawing(ax)
        panels = [each for each in ax.figure.axes if each not in others]
        _set_titles(ax, panels, style)
        if mpl.rcParams["xtick.direction"] == "in":  # The first labels of the two axes would touch.
            for panel in panels:
                panel.tick_params("x", pad=0.5 * mpl.rcParams["font.size"])
        add_label(ax, current_style())
        _finish([part for each in panels for part in each.findobj() if part not in earlier])
    titles = {each: [each.xaxis.label, each.yaxis.label, *_titles(each)] for each in panels}
    for title in chain(*titles.values()) if style.mathtext else ():
        _check_mathtext(title.get_text())
        title.set_parse_math(True)
    _lay_out(ax)
    room = _room_for_ticks(panels)
    for panel in panels:
        fit_titles(panel, titles[panel])
        make_room(panel)
    if _room_for_ticks(panels) != room:
        _lay_out(ax)
    return ax


def check_titles(style: PlotStyle) -> None:
    titles = style.mass_title, style.x_title, style.y_title, style.title
    _check_mathtext("\n".join(filter(None, titles)) if style.mathtext else "")


def _check_mathtext(title: str) -> None:
    for line in (each for each in title.split("\n") if "$" in each):
        try:
            if (line.count("$") - line.count(r"\$")) % 2:
                raise ValueError("a dollar sign has no partner")
            MathTextParser("path").parse(line)
        except (ValueError, RecursionError) as error:
            reason = str(error).strip().splitlines()[-1].split("Exception: ")[-1].split("  ")[0]
            raise InputError(
                f"the title {line!r} is not valid mathtext ({printable(reason)}); write formulas "
                "as in '$m_{jj}$ [GeV]', or turn mathtext off to keep the title as text"
            ) from None


def _look(style: PlotStyle) -> dict:
    """An experiment's settings, or else the user's own."""
    look = style.look or (style.experiment or "").lower()
    if look not in ("atlas", "cms"):
        chosen = mpl.rcParams["figure.figsize"] != mpl.rcParamsDefault["figure.figsize"]
        return {} if chosen else {"figure.figsize": _SIZE}
    import mplhep

    # By name, as "sans-serif" would be looked up again when the figure is displayed.
    return getattr(mplhep.style, look.upper()) | {"font.family": ["TeX Gyre Heros"]}


@contextmanager
def _drawing_in(style: PlotStyle) -> Iterator[None]:
    token = STYLE.set(style)
    fonts: dict = {"font.family": _with_fallback(mpl.rcParams["font.family"])}
    fonts["legend.title_fontsize"] = mpl.rcParams["legend.fontsize"]
    try:
        with mpl.rc_context(_DRAWING | fonts):
            yield
    finally:
        STYLE.reset(token)


def _set_titles(ax: Axes, panels: list[Axes], style: PlotStyle) -> None:
    if style.x_title is not None:
        below = [each for each in panels if ax.get_shared_x_axes().joined(ax, each)]
        (below or [ax])[-1].set_xlabel(style.x_title)
    if style.y_title is not None:
        ax.set_ylabel(style.y_title)
    if style.title is not None and not any(each.get_gid() == WARNING for each in _titles(ax)):
        ax.set_title("")
        set_title(ax, style.title)


def _lay_out(ax: Axes) -> None:
    if (figure := own_figure(ax)) and (engine := figure.get_layout_engine()):
        engine.execute(figure)


def _room_for_ticks(panels: list[Axes]) -> list[int | str]:
    """The longest label on each vertical axis, and any factor above it."""
    longest = [max((len(x.get_text()) for x in p.get_yticklabels()), default=0) for p in panels]
    return [*longest, *(each.yaxis.get_major_formatter().get_offset() for each in panels)]


def _titles(ax: Axes) -> list[Text]:
    return [each for each in ax.get_children() if isinstance(each, Text) and each not in ax.texts]


def _finish(parts: list[Artist]) -> None:
    """Keep labels as text in a font that has their signs, and give lines the weight of the font."""
    frame = {part for each in parts if isinstance(each, Tick | Spine) for part in each.findobj()}
    weight = (mpl.rcParams["font.size"] / 10) ** 0.7
    for each in dict.fromkeys(parts):
        if isinstance(each, Text):
            _finish_text(each)
        elif isinstance(each, Line2D | Patch | Collection) and each not in frame and weight != 1:
            each.set_linewidth(np.multiply(each.get_linewidth(), weight).tolist())
            if isinstance(each, Line2D):
                each.set_markersize(weight * each.get_markersize())
    for axis in (each for each in parts if isinstance(each, Axis)):
        formatter = axis.get_major_formatter()
        if has_names := isinstance(formatter, _NAME_FORMATS):
            axis.set_major_formatter(partial(_tick_name, formatter))
        for text in axis.findobj(Text):
            if text is not axis.label:
                text.set_parse_math(not has_names)


def _finish_text(text: Text) -> None:
    """Text without a dollar sign is safe as it is, and the user may yet replace it by a formula."""
    text.set(usetex=False, fontfamily=_with_fallback(text.get_fontfamily()))
    if text.get_gid() != FORMULA:
        text.set(parse_math="$" not in text.get_text(), text=_cleaned(text.get_text()))


def _with_fallback(family: list[str]) -> list[str]:
    return [*dict.fromkeys([*family, FALLBACK_FONT])]


def _tick_name(formatter: ticker.Formatter, position: float, index: int | None) -> str:
    return _cleaned(str(formatter(position, index)))


def _cleaned(text: str) -> str:
    """A control character would make an SVG invalid, and an endless label leave no room."""
    return "\n".join(shortened(printable(line), LONGEST_TEXT) for line in text.split("\n"))
