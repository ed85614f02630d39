"""The excesses of a search, each fitted as `extract` would fit it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.peaks import is_contested
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.estimates import local_z
from bumpscope.inference.method import needs_exact
from bumpscope.likelihood.hypotheses import Hypotheses
from bumpscope.likelihood.peaks import Peak
from bumpscope.scan.excesses import Excesses
from bumpscope.scan.search_result import Excess
from bumpscope.spectrum import Spectrum


class JointFits(NamedTuple):
    """The two parts of the fit with the greatest excess, and the fit without it."""

    background: FloatArray
    signal: FloatArray
    without_signal: FloatArray


def measure_excesses(
    spectra: Sequence[Spectrum], excesses: Excesses, grid: Hypotheses
) -> tuple[list[Excess], JointFits]:
    """Each excess as `extract` finds it."""
    candidates, channels = excesses.found, grid.channels
    measured, shift, edges = {}, channels.shift, channels.positive_edges
    signals = [each.peak.signal for each in candidates]
    shares = channels.by_mass or channels.shares
    analysis = Analysis.of(spectra, signals, excesses.tuned, shares, None, shift)
    for chosen, profile in analysis.profiles(freed=False):
        best, errors = profile.best, profile.errors(profile.best)[:, 0]
        zs = np.maximum(local_z(profile, needs_exact(profile, "auto")), 0)
        for row, index in enumerate(chosen.tolist()):
            candidate, peak = candidates[index], candidates[index].peak
            place, core = peak.shifted(-shift), _core(edges, peak)
            measured[index] = Excess(
                mass=place.mass,
                mass_error=peak.mass_error,
                width=place.width if shift else peak.width,
                interval=(core[0] - shift, core[1] - shift),
                events=float(best.events[row]),
                error=float(errors[row]),
                local_z=float(zs[row]),
                rival=candidate.rival * is_contested(zs[row], candidate.ceiling),
            )
            if index == 0:
                parts = best.background, profile.signal(best), profile.null.expected
                fits = JointFits(*(each[row] for each in parts))
    return [measured[index] for index in range(len(candidates))], fits


def _core(edges: FloatArray, peak: Peak) -> tuple[float, float]:
    """The peak's own bin, and those whose centres lie within 1.5 sigmas."""
    low, high = peak.window(1.5)
    centres = (edges[:-1] + edges[1:]) / 2
    core = (centres >= low) & (centres <= high)
    core[np.searchsorted(edges[1:-1], peak.mass)] = True
    return float(edges[:-1][core][0]), float(edges[1:][core][-1])
