"""The spectra of a search or of a yield."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import FloatArray
from bumpscope.background.peaks import SIGNIFICANT_Z
from bumpscope.plot.bins import BESIDE_SIGNAL, Shown, at_mass
from bumpscope.plot.channels import by_channel, channel_plots
from bumpscope.spectrum import Spectrum

if TYPE_CHECKING:
    from bumpscope.inference.extraction_result import Extraction
    from bumpscope.result import Drawing
    from bumpscope.scan.search_result import Excess, Search


def search_plots(found: Search) -> dict[str, Drawing]:
    where = at_mass(found.mass, found.background.spectrum)
    verdict = f"{where}: {found.local_z:.1f}σ local, {found.significance.describe_z()} global"
    others = [each for each in found.others if each.local_z >= SIGNIFICANT_Z]
    spectra, shown = [fit.spectrum for fit in found.backgrounds], with_signal(found, others)
    # A background sinks under a fitted signal, which makes a weak excess look greater. But without
    # a significant one it would bend towards it, and leave deficits on both sides.
    if found.without_signal is not None and found.local_z < SIGNIFICANT_Z:
        fits = by_channel(spectra, found.without_signal - found.joint_background)
        shown = [
            replace(each, background=each.total - each.signal + rise, name="Background-only fit")
            for each, rise in zip(shown, fits, strict=True)
        ]
    if (rival := found.rival_background) is not None:
        pairs = zip(shown, by_channel(spectra, rival), strict=True)
        shown = [
            replace(each, rival=own, rival_name=f"Rival: {found.rival}") for each, own in pairs
        ]
    peak = found.mass, found.width * abs(found.mass)
    return channel_plots(shown, found.names, peak, verdict, found.interval)


def with_signal(found: Search | Extraction, others: Sequence[Excess] = ()) -> list[Shown]:
    """Each channel's own background, below the fit with the signal and with any other peaks."""
    spectra, shown = [fit.spectrum for fit in found.backgrounds], []
    parts = (by_channel(spectra, each) for each in (found.joint_background, found.joint_signal))
    for fit, share, background, signal in zip(found.backgrounds, found.shares, *parts, strict=True):
        own = Shown.of_fit(fit)
        alone = "Background-only fit" if fit.effective_dof else "Background"
        name = BESIDE_SIGNAL if own.peaks else alone
        if not own.peaks:  # A function's fit leaves the peaks out, so only a search knows them.
            own = replace(
                own, peaks=dict(_as_gaussian(each, share, fit.spectrum) for each in others)
            )
        peaks = {f"Signal at {at_mass(found.mass, fit.spectrum)}": signal} | _held(own, background)
        shown.append(replace(own, total=background + signal, peaks=peaks, name=name))
    return shown


def _as_gaussian(peak: Excess, share: float, spectrum: Spectrum) -> tuple[str, FloatArray]:
    shape = np.diff(ndtr((spectrum.edges - peak.mass) / abs(peak.width * peak.mass)))
    return f"Peak at {at_mass(peak.mass, spectrum)}", share * peak.events * shape


def _held(own: Shown, joint: FloatArray) -> dict[str, FloatArray]:
    """The model's peaks that the `joint` background holds, each with its share of that.

    The signal has taken the place of the rest, and so least squares finds less than half of them.
    """
    effects = np.reshape([*own.peaks.values()], (-1, len(joint)))
    weights = np.where(own.fitted, 1 / np.sqrt(np.abs(own.total) + own.spectrum.weights), 0)
    is_held = np.linalg.lstsq((effects * weights).T, (joint - own.background) * weights)[0] > 0.5
    factor = joint / np.maximum(own.background + effects[is_held].sum(axis=0), 1e-80)
    return {name: factor * own.peaks[name] for name in compress(own.peaks, is_held)}
