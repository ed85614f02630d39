"""Upper limits on the yields of signals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.background.channels import as_spectra, in_order
from bumpscope.background.fit import Fit
from bumpscope.background.joint import Shares
from bumpscope.errors import InputError, check_choice
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.cls import BANDS, Observed, expected_limits
from bumpscope.inference.limits_result import Limits
from bumpscope.inference.method import METHODS, needs_exact
from bumpscope.inference.signal_model import describe
from bumpscope.inference.systematics import Systematics
from bumpscope.progress import progress_bar

Efficiency = ArrayLike | Callable[[float], float]


def limits(
    spectrum: Any,
    signals: Any,
    *,
    background: Any = None,
    systematics: Systematics | None = None,
    shares: Shares = None,
    luminosity: float | Sequence[float] | Mapping[str, float] | None = None,
    efficiency: Efficiency | None = None,
    theory: tuple[ArrayLike, ArrayLike] | None = None,
    level: float = 0.95,
    method: str = "auto",
) -> Limits:
    """CLs upper limits on the total yield of each of `signals`, observed and expected.

    `background`, `systematics` and `shares` are as in `extract`. `method` is "asymptotic", "exact",
    or "auto" for exact sums wherever the background is too thin for the formulae.

    With a `luminosity` in fb⁻¹ the result also holds cross-sections in fb. A list or dict has one
    for each channel, and is then the default of `shares`. `efficiency` is a number, one for each
    signal, or a function of the mass. `theory` is (masses, cross-sections), or yields without a
    luminosity.
    """
    check_choice("method", method, METHODS)
    if not 0.5 < level < 1:
        raise InputError(f"level must lie between 0.5 and 1, as 0.95 does; got {level}")
    spectra = as_spectra(spectrum)
    luminosities = _luminosities(in_order(spectra, luminosity, "luminosity value"), len(spectra))
    if shares is None and len(luminosities) > 1:
        shares = luminosities
    is_several = isinstance(signals, Iterable) and not isinstance(signals, Mapping)
    listed = list(signals) if is_several else [signals]
    analysis = Analysis(spectra, listed, background, shares, systematics)
    exposure = _exposure(luminosities, efficiency, analysis.masses)
    curve = _theory(theory)

    count = len(listed)
    observed, efficiencies = np.full((2, count), np.nan)
    expected, (exact, converged) = np.empty((count, len(BANDS))), np.empty((2, count), bool)
    fits: tuple[Fit, ...] = ()
    notes, goodness = [], []
    with progress_bar(count, "limits") as bar:
        for chosen, profile in analysis.profiles():
            unblinded = analysis.unblinded(profile).asimov
            exact[chosen] = summed = needs_exact(unblinded, method)
            expected[chosen] = expected_limits(unblinded, summed, level)
            seen = np.flatnonzero(~analysis.hidden(profile))
            measured = profile.of_rows(seen)
            if len(seen):
                observed[chosen[seen]] = Observed(measured, summed[seen]).limits(level)
            converged[chosen] = profile.null.converged
            efficiencies[chosen] = analysis.efficiencies(profile)
            main = profile.branches[int(np.bincount(profile.null.branch).argmax())]
            fits = fits or main.tuned.fits
            notes += analysis.notes(profile)
            goodness.append(analysis.goodness(profile))
            bar.update(len(chosen))
    nuisances = analysis.systematics.nuisances(analysis.masses, len(spectra))
    return Limits(
        masses=analysis.masses,
        widths=analysis.widths,
        observed=observed,
        expected=expected,
        observed_cross_section=None if exposure is None else observed / exposure,
        expected_cross_section=None if exposure is None else expected / exposure[:, None],
        level=float(level),
        exact=exact,
        signals=tuple(map(describe, analysis.signals)),
        efficiencies=efficiencies,
        luminosity=sum(luminosities) or None,
        theory=curve,
        systematics={each.name: each.sizes for each in nuisances},
        models=tuple(branch.tuned.fit.model for branch in profile.branches),
        backgrounds=fits,
        shares=tuple(analysis.channels.shares),
        converged=converged,
        notes=tuple(dict.fromkeys(notes)),
        goodness=min(goodness, key=lambda each: each.chi2 - each.ndf),
    )


def _luminosities(given: float | Sequence[float] | None, channels: int) -> list[float]:
    if given is None:
        return []
    each = np.ravel(np.asarray(given, float))
    if len(each) not in (1, channels) or not np.all((each > 0) & (each < np.inf)):
        raise InputError(
            f"luminosity must be a number of fb⁻¹ above 0, or one for each channel; got {given}"
        )
    return each.tolist()


def _exposure(
    luminosities: list[float], efficiency: Efficiency | None, masses: FloatArray
) -> FloatArray | None:
    """Events for each fb of cross-section."""
    if not luminosities:
        if efficiency is not None:
            raise InputError("an efficiency gives a cross-section only together with a luminosity")
        return None
    if callable(efficiency):
        efficiency = [efficiency(mass) for mass in masses.tolist()]
    each = np.ravel(np.asarray(1 if efficiency is None else efficiency, float))
    if len(each) not in (1, len(masses)):
        raise InputError(f"{len(masses)} signals need one efficiency, or one each; got {len(each)}")
    if len(bad := each[~((each > 0) & (each <= 1))]):
        raise InputError(f"an efficiency must be above 0 and at most 1; got {bad[0]:g}")
    return sum(luminosities) * np.broadcast_to(each, masses.shape)


def _theory(given: tuple[ArrayLike, ArrayLike] | None) -> FloatArray | None:
    if given is None:
        return None
    problem = "theory must be (masses, values): two or more of each, with every value above 0"
    try:
        curve = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(problem) from error
    has_shape = curve.ndim == 2 and len(curve) == 2 and curve.shape[1] > 1
    if not (has_shape and np.isfinite(curve).all() and curve[1].min() > 0):
        raise InputError(problem)
    return curve[:, curve[0].argsort()]
