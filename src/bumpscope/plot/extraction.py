"""The plots of a measured yield."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

import bumpscope as bs
from bumpscope.plot.canvas import mark_sigma, set_verdict, shade
from bumpscope.summary import with_error


def verdict(found: bs.Extraction) -> str:
    where = f"{found.mass:.6g} {found.background.spectrum.unit}".strip()
    return f"{where}: {with_error(found.events, found.error)} events, {found.describe_z()} local"


def draw_profile(ax: Axes, extraction: bs.Extraction) -> None:
    ax.plot(extraction.scanned, extraction.rises, color="tab:blue")
    interval = extraction.low, extraction.high
    shade(ax, [interval], extraction.interval_name, color="tab:blue", alpha=0.15)
    for sigma in (1, 2):
        mark_sigma(ax, sigma**2, sigma)
    ax.set(xlabel="Signal yield [events]", ylabel="Δ(-2 ln L)", ylim=(0, 8))
    ax.legend(loc="upper center")
    set_verdict(ax, verdict(extraction))


def draw_impacts(ax: Axes, extraction: bs.Extraction) -> None:
    """Bars for the impacts, on the lower scale, and points for the pulls, on the upper one."""
    sources = sorted(extraction.impacts.items(), key=lambda each: np.nansum(np.abs(each[1])))
    names, places, pulls = [name for name, _ in sources], np.arange(len(sources)), extraction.pulls
    impacts = np.nan_to_num([sides[::-1] for _, sides in sources]).T
    up = ax.barh(places, impacts[0], 0.6, color="tab:blue", alpha=0.6)
    down = ax.barh(places, impacts[1], 0.6, color="tab:orange", alpha=0.6)
    reach = 1.15 * np.abs(impacts).max() or 1
    ax.set_yticks(places, [name.replace("_", " ") for name in names], parse_math=False)
    ax.set(
        xlabel="Impact on the yield [events]", xlim=(-reach, reach), ylim=(-1.2, len(names) - 0.5)
    )
    upper = ax.twiny()
    fitted, errors = [each.pull for each in pulls], [each.error for each in pulls]
    heights = [names.index(each.name) for each in pulls]
    points = upper.errorbar(fitted, heights, xerr=errors, fmt="o", color="black")
    for place in (-1, 0, 1):
        upper.axvline(place, color="0.7", lw=0.6, ls="--" if place else "-", zorder=0)
    reach = max(2, np.abs(fitted).max(initial=0) + 1.2)
    upper.set(xlabel="Pull [σ]", xlim=(-reach, reach))
    names = ["Impact up", "Impact down", "Pull"]
    upper.legend([up, down, points], names, loc="lower center", ncols=3, fontsize="small")
