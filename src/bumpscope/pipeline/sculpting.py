"""Whether the cut has changed the background's shape, judged on events that hold no signal."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from bumpscope.pipeline.decorrelation.features import HARMLESS_Z, FalsePeak
from bumpscope.pipeline.selection import Selection
from bumpscope.result import Result
from bumpscope.scan.search_result import Excess, Search
from bumpscope.summary import Summary, with_error

_SIGNIFICANT_P = 0.01
CLEAR_Z = 3.0
# A large simulation shows up wiggles that the data could never feel.
_HARMLESS_Z = 0.5
# The background fit follows a slow drift of the efficiency, but not one beyond this factor.
_DRIFT = 2.0


@dataclass(frozen=True, repr=False, eq=False)
class Sculpting(Result):
    """Two checks of the control events, which are `simulated` background or else data.

    They are `flat` if their share is nowhere clearly off its target by a factor of 2; `ratios` are
    the least and the greatest share over the target. They are `smooth` if their `search` finds no
    peak that matters. A real signal would put `leak` events into its greatest excess, and what is
    left would look like `fake_z` sigma in a sample of the selected data's size.

    `false_peaks` has the features that the user has kept as they are, though they are unsafe so.

    `passed` is the outcome of all these checks together.
    """

    passed: bool
    flat: bool
    smooth: bool
    simulated: bool
    ratios: tuple[float, float]
    leak: float
    fake_z: float
    search: Search
    false_peaks: dict[str, FalsePeak] = field(default_factory=dict)

    def summary(self) -> Summary:
        found = self.search
        events = "the selected background" if self.simulated else "the data just below the cut"
        where = f"{found.mass:.4g} {found.background.spectrum.unit}".strip()
        ratios = f"{self.ratios[0]:.2f} to {self.ratios[1]:.2f} times its target"
        if not self.smooth:
            verdict = f"The cut makes a false peak: {found.local_z:.1f}σ at {where} in {events}."
            verdict += " If it is a real resonance, declare it as known."
        elif self.false_peaks:
            name, peak = max(self.false_peaks.items(), key=lambda each: each[1].z)
            verdict = f"A cut on {name} could make {peak.describe()}."
        elif not self.flat:
            verdict = f"The cut bends the spectrum: the share of {events} is {ratios}."
        elif found.global_p >= _SIGNIFICANT_P:
            verdict = f"There is no peak in {events} (global p = {found.global_p:.2f})."
        else:
            why = "is too small for the data to feel" if self.simulated else "is the signal's tail"
            verdict = f"The excess at {where} in {events} {why}."
        facts = {
            "share against mass": ratios,
            "greatest excess": f"{with_error(found.events, found.error)} events at {where}",
            "global p": found.significance.describe_p(),
            "from a real signal": f"{self.leak:.3g} events",
            "the rest, in the data": f"{self.fake_z:.2f}σ",
        }
        return Summary("Mass sculpting", verdict, facts)


def judge_sculpting(selection: Selection, control: Search, selected: Search) -> Sculpting:
    """From the searches of `selection.controls` and `selection.spectra`."""
    # Only data can hold a signal.
    excesses: list[Search | Excess] = [] if selection.simulated else [selected, *selected.others]
    under = [each for each in excesses if each.interval[0] <= control.mass <= each.interval[1]]
    leak, unexplained, least = 0.0, control.local_z, 0.0
    if under:
        leak, least = selection.leak * under[0].events, CLEAR_Z
        error = math.hypot(control.error, selection.leak * under[0].error)
        unexplained = max(control.events - leak, 0) / error
    entries = selection.spectra[0].counts().sum() / max(selection.controls[0].counts().sum(), 1)
    fake_z = unexplained * math.sqrt(entries)
    peaked = control.global_p < _SIGNIFICANT_P and fake_z > _HARMLESS_Z and unexplained > least

    shares, target = selection.control_shares(), selection.control_efficiency
    beyond = np.maximum(shares.values - _DRIFT * target, target / _DRIFT - shares.values)
    bent = beyond > CLEAR_Z * shares.errors
    for low, high in (each.interval for each in excesses if each.local_z > CLEAR_Z):
        bent &= (shares.high <= low) | (shares.low >= high)
    foretold = {name: peak for name, peak in selection.false_peaks.items() if peak.z >= HARMLESS_Z}
    return Sculpting(
        passed=not (peaked or bent.any() or foretold),
        flat=not bent.any(),
        smooth=not peaked,
        simulated=selection.simulated,
        ratios=(float(shares.values.min() / target), float(shares.values.max() / target)),
        leak=float(leak),
        fake_z=float(fake_z),
        search=control,
        false_peaks=foretold,
    )
