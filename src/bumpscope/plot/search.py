"""The spectra of a search or of a yield."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bumpscope.likelihood.peaks import SIGNIFICANT_Z
from bumpscope.plot.bins import Shown
from bumpscope.plot.channels import FittedChannels, by_channel

if TYPE_CHECKING:
    from bumpscope.background.fit import Fit
    from bumpscope.inference.extraction_result import Extraction
    from bumpscope.scan.search_result import Search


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
    shown = [Shown.of_fit(*each) for each in zip(fits, *parts, strict=True)]
    if without is None and not any(map(_spares_a_peak, fits)):
        without = [Shown.of_fit(fit).background for fit in fits]
    name = "Background-only fit" if any(fit.effective_dof for fit in fits) else "Background"
    if any(each.peaks for each in shown):
        name = "Fit without this signal"
    sigma = found.width * abs(found.mass)
    return FittedChannels(shown, found.names, found.mass, sigma, verdict, interval, without, name)


def _spares_a_peak(fit: Fit) -> bool:
    """By holding it as a component, or by leaving its bins out."""
    is_flagged = any(flag.endswith("no part of the background") for flag in fit.flags)
    return is_flagged or "masked" in fit.model
