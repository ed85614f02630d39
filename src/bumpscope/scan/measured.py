"""The excesses of a search, each fitted as `extract` would fit it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.peaks import Peak
from bumpscope.data.channels import Spectra
from bumpscope.hypotheses.hypotheses import Hypotheses
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.estimates import interval, local_z, symmetric_error
from bumpscope.inference.method import needs_exact
from bumpscope.poisson import z_from_log_p
from bumpscope.scan.excesses import Excesses
from bumpscope.scan.search_result import Excess
from bumpscope.scan.trials import Trial
from bumpscope.toys.significance import Significance

# So many toys must reach a statistic for their count to give its trials factor.
_ENOUGH_TOYS = 20


def measure_excesses(
    spectra: Spectra, excesses: Excesses, grid: Hypotheses, significance: Significance
) -> tuple[list[Excess], list[FloatArray]]:
    """Also the background and the signal of the fit with the first one, and the fit without it."""
    leads, channels, shift = excesses.found, grid.channels, grid.channels.shift
    signals, shares = [each.peak.signal for each in leads], channels.by_mass or channels.shares
    analysis = Analysis.of(spectra, signals, None, shares, None, shift)
    analysis = replace(analysis, tuned=[excesses.tuned])
    events, errors, zs = np.empty((3, len(leads)))
    for chosen, profile in analysis.profiles():
        events[chosen] = profile.best.events
        errors[chosen] = symmetric_error(profile, interval(profile))
        if chosen[0] == 0:
            fits = [profile.best.background[0], profile.signal(profile.best)[0]]
    for chosen, profile in analysis.profiles(freed=False):
        zs[chosen] = np.maximum(local_z(profile, needs_exact(profile, "auto")), 0)
        if chosen[0] == 0:
            without_signal = profile.null.expected[0]
    statistics = np.array([(each.statistic, each.smooth) for each in leads])
    global_zs = _global_zs(significance, leads[0].statistic, statistics).tolist()
    robust, rivals = analysis.robust_zs(zs, len(grid.families) == 1)

    def excess(number: int, peak: Trial) -> Excess:
        place, core = peak.shifted(-shift), _core(channels.positive_edges, peak)
        return Excess(
            mass=place.mass,
            mass_error=peak.mass_error,
            width=place.width if shift else peak.width,
            interval=(core[0] - shift, core[1] - shift),
            events=events.item(number),
            error=errors.item(number),
            local_z=zs.item(number),
            robust_z=robust.item(number),
            global_z=global_zs[number][0],
            smooth_global_z=max(global_zs[number]),
            rival=rivals[number],
        )

    return [excess(n, each.peak) for n, each in enumerate(leads)], [*fits, without_signal]


def _global_zs(significance: Significance, observed: float, statistics: FloatArray) -> FloatArray:
    """At other values of the statistic than the `observed` one, whose `significance` is known.

    Far out p = N exp(-Z²/2), where N hardly changes (Gross and Vitells, arXiv:1005.1891). So N is
    taken from the toys as far as they reach, and from the observed p-value beyond.
    """
    reached = significance.counts[::-1].cumsum()[::-1]
    levels = significance.edges[:-1]
    counted = (reached >= min(_ENOUGH_TOYS, significance.toys)) & (levels != observed)
    levels, order = np.append(levels[counted], observed), np.argsort([*levels[counted], observed])
    log_ps = np.append(np.log(reached[counted] / (significance.toys + 0.5)), significance.log_p)
    log_trials = np.interp(statistics, levels[order], (log_ps + levels**2 / 2)[order])
    zs = z_from_log_p(np.minimum(log_trials - statistics**2 / 2, log_ps.max()).clip(max=-1e-9))
    return np.where(statistics == observed, significance.z, np.minimum(zs, statistics))


def _core(edges: FloatArray, peak: Peak) -> tuple[float, float]:
    """The peak's own bin, and those whose centres lie within 1.5 sigmas."""
    low, high = peak.window(1.5)
    centres = (edges[:-1] + edges[1:]) / 2
    core = (centres >= low) & (centres <= high)
    core[np.searchsorted(edges[1:-1], peak.mass)] = True
    return float(edges[:-1][core][0]), float(edges[1:][core][-1])
