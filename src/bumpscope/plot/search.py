"""The spectra of a search or of a yield."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bumpscope.likelihood.peaks import SIGNIFICANT_Z
from bumpscope.plot.bins import Shown, found_peaks
from bumpscope.plot.channels import FittedChannels, by_channel

if TYPE_CHECKING:
    from bumpscope.background.fit import Fit
    from bumpscope.inference.extraction_result import Extraction
    from bumpscope.scan.search_result import Search

# In sigmas.
_SAME_PLACE = 2


def of_search(found: Search) -> FittedChannels:
    where = f"{found.mass:.5g} {found.background.spectrum.unit}".strip()
    verdict = f"{where}: {found.local_z:.1f}σ local, {found.significance.describe_z()} global"
    without = None
    # Without a significant peak, the fit would bend towards it and leave deficits on both sides.
    if found.without_signal is not None and found.local_z < SIGNIFICANT_Z:
        without = by_channel([fit.spectrum for fit in found.backgrounds], found.without_signal)
    return of_fit(found, verdict, found.interval, without)


def of_fit(
    found: Search | Extraction, verdict: str, interval: Any = None, without: Any = None
) -> FittedChannels:
    fits, spectra = found.backgrounds, [fit.spectrum for fit in found.backgrounds]
    parts = (by_channel(spectra, each) for each in (found.joint_background, found.joint_signal))
    sigma, shown = found.width * abs(found.mass), []
    for fit, background, signal in zip(fits, *parts, strict=True):
        # The signal takes the place of the model's own peak there.
        others = [
            each.effect
            for each in found_peaks(fit.components)
            if abs(each.mass - found.mass) > _SAME_PLACE * max(sigma, each.reach)
        ]
        is_drawn = len(others) < len(found_peaks(fit.components)) and signal.min() >= 0
        each = Shown.of_fit(fit, background, signal)
        shown.append(replace(each, peaks=others + [signal] * bool(is_drawn)))
    if without is None and not any(map(_spares_a_peak, fits)):
        without = [Shown.of_fit(fit).background for fit in fits]
    name = "Background-only fit" if any(fit.effective_dof for fit in fits) else "Background"
    if any(found_peaks(fit.components) for fit in fits):
        name = "Fit without this signal"
    return FittedChannels(shown, found.names, found.mass, sigma, verdict, interval, without, name)


def _spares_a_peak(fit: Fit) -> bool:
    """By holding it as a component, or by leaving its bins out."""
    is_flagged = any(flag.endswith("no part of the background") for flag in fit.flags)
    return bool(found_peaks(fit.components)) or is_flagged or "masked" in fit.model
