"""Whether the cut has made a peak: the same search, on events that should hold none."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from bumpscope.background.model import Background
from bumpscope.inference.extraction import extract
from bumpscope.pipeline.selection import Selection
from bumpscope.result import Drawing, Result
from bumpscope.scan.search_result import Search
from bumpscope.signals import Gaussian
from bumpscope.summary import Summary, with_error

_SIGNIFICANT_P = 0.01
_BEYOND_LEAK_Z = 3.0
# A large simulation shows up wiggles that the data could never feel.
_HARMLESS_Z = 0.5


@dataclass(frozen=True, repr=False, eq=False)
class Sculpting(Result):
    """`search` is that of the control events, which are `simulated` background or else data.

    A real signal would put `leak` events into its greatest excess. What is left over would look
    like `fake_z` sigma in a sample of the selected data's size.
    """

    passed: bool
    simulated: bool
    leak: float
    fake_z: float
    search: Search

    def summary(self) -> Summary:
        found = self.search
        events = "the selected background" if self.simulated else "the data just below the cut"
        where = f"{found.mass:.4g} {found.background.spectrum.unit}".strip()
        p = f"global p {'=' * (not found.significance.is_bound)} {found.significance.describe_p()}"
        p = " ".join(p.split())
        if not self.passed:
            verdict = f"The cut makes a false peak: {found.local_z:.1f}σ at {where} in {events}."
        elif found.global_p >= _SIGNIFICANT_P:
            verdict = f"There is no peak in {events} ({p})."
        else:
            why = "is too small for the data to feel" if self.simulated else "is the signal's tail"
            verdict = f"The excess at {where} in {events} {why}."
        facts = {
            "greatest excess": f"{with_error(found.events, found.error)} events at {where} ({p})",
            "from a real signal": f"{self.leak:.3g} events",
            "the rest, in the data": f"{self.fake_z:.2f}σ",
        }
        return Summary("Mass sculpting", verdict, facts)

    def plots(self) -> Mapping[str, Drawing]:
        return self.search.plots()


def judge_sculpting(selection: Selection, found: Search, background: Background) -> Sculpting:
    """`found` is the search of `selection.control`."""
    leak, error = 0.0, found.error
    if selection.leak:
        peak = Gaussian(found.mass, found.width)
        selected = extract(selection.spectrum, peak, background=background)
        leak = selection.leak * max(selected.events, 0)
        error = math.hypot(error, selection.leak * selected.error)
    unexplained = max(found.events - leak, 0) / error if leak else found.local_z
    size = selection.spectrum.counts().sum() / selection.control.counts().sum()
    fake_z = unexplained * math.sqrt(size)
    fails = found.global_p < _SIGNIFICANT_P and fake_z > _HARMLESS_Z
    fails &= not leak or unexplained > _BEYOND_LEAK_Z
    return Sculpting(not fails, selection.simulated, float(leak), float(fake_z), found)
