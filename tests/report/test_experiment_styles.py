"""Every kind of plot has its glyphs, and room for its labels, in ATLAS's and CMS's styles."""

import re
from functools import cache
from itertools import combinations
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import mplhep
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import bumpscope as bs
from bumpscope.style import PlotStyle

# The saved results left out here have only plots that these have too.
SAVED = (
    "bump-hunt bump-hunt-2d bump-hunt-reach classifier construction contents extraction "
    "information injection kernel-extraction limits ranking search-channels selection symmetry "
    "validation"
)
DATA = bs.demo_spectrum().restrict(600, 1600)
FRESH = {
    "failed": lambda: bs.limits(
        DATA,
        [bs.Gaussian(m, w) for m in (700, 1200) for w in (0.02, 0.04)],
        background=DATA.values() / 2,
    ),
    "crowded": lambda: bs.search(
        DATA.blind(1400, 1500), known=[bs.Gaussian(900, 0.04)], veto=[(1100, 1200)], toys=20, rng=0
    ),
    "measured": lambda: bs.measure(DATA, [bs.Gaussian(900, 0.04)], background=bs.Dijet(3)),
    "survey": lambda: bs.survey({"one": DATA}, 0.04, toys=20, rng=0),
}


@cache
def result_of(name):
    if name in FRESH:
        return FRESH[name]()
    return bs.load(Path(__file__).parent / "format-1" / f"{name}.json")


def style_of(experiment, result):
    luminosity = getattr(result, "luminosity", None) or 139
    return PlotStyle(experiment, "Preliminary", luminosity, 13.6)


def lay_out_texts(figure):
    """Matplotlib warns of each glyph that it lacks, and warnings are errors."""
    for ax in figure.axes:
        ax.get_xticklabels(which="both"), ax.get_yticklabels(which="both")
    texts = {each.get_text(): each for each in figure.findobj(Text) if each.get_visible()}
    for text in texts.values():
        if not text.get_text().isascii() or "$" in text.get_text():
            text.get_window_extent()


@pytest.mark.parametrize("experiment", ["ATLAS", "CMS"])
@pytest.mark.parametrize("name", [*SAVED.split(), *FRESH])
def test_no_glyph_is_missing_on_the_users_own_axes(name, experiment, caplog):
    result = result_of(name)
    kinds = list({re.sub(r"[ _]\d+$", "", kind): kind for kind in result.plots()}.values())
    with mpl.rc_context():
        mplhep.style.use(experiment)
        # A linear axis's minor ticks have no text, and take half of the time.
        mpl.rcParams.update({"xtick.minor.visible": False, "ytick.minor.visible": False})
        # Both have one font for text. They differ in the label and in the ticks' formulas.
        for kind in kinds if experiment == "ATLAS" else kinds[:1]:
            ax = result.plot(Figure().subplots(), kind, style=style_of(experiment, result))
            lay_out_texts(ax.figure)
    assert not caplog.records  # Mathtext logs the glyphs that it lacks.


def test_a_missing_glyph_would_be_noticed():
    with mpl.rc_context():
        mplhep.style.use("ATLAS")
        (ax := Figure().subplots()).set_title("fb⁻¹")
        with pytest.warns(UserWarning, match="missing from font"):
            lay_out_texts(ax.figure)


@pytest.mark.parametrize("experiment", ["ATLAS", "CMS"])
@pytest.mark.parametrize("name", ["crowded", "limits"])
def test_a_styled_figure_is_whole_and_nothing_covers_its_data(name, experiment, caplog):
    result = result_of(name)
    ax = result.plot(style=style_of(experiment, result))
    plt.close(figure := ax.figure)
    figure.draw_without_rendering()
    assert not caplog.records
    assert ax.xaxis.label.get_fontfamily()[0] == "TeX Gyre Heros"
    parts = [ax.get_legend(), *ax.artists, *(each.yaxis.label for each in figure.axes)]
    boxes = [each.get_window_extent() for each in parts]
    assert len(boxes) >= 3
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    points = ax.transData.transform(ax.lines[0].get_xydata())
    assert np.isfinite(points).any()
    assert not any(box.count_contains(points) for box in boxes)
