"""Upper limits on the yields of signals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.channels import as_spectra, in_order
from bumpscope.background.fit import Fit
from bumpscope.background.joint import Shares
from bumpscope.background.masks import Mask
from bumpscope.background.peaks import SAME
from bumpscope.errors import InputError, check_choice
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.cls import BANDS, Observed, expected_limits
from bumpscope.inference.limits_result import Limits
from bumpscope.inference.measurement import local_z
from bumpscope.inference.method import METHODS, exact_share, needs_exact
from bumpscope.inference.profile import Profile
from bumpscope.inference.signal_model import describe
from bumpscope.inference.systematics import Systematics
from bumpscope.poisson import log_p_from_z, p_from_log_p
from bumpscope.progress import progress_bar

Efficiency = ArrayLike | Callable[[float], float]

# A signal that is correlated less than this with a peak is tested beside that peak alone.
_UNLIKE = 0.45


def limits(
    spectrum: Any,
    signals: Any,
    *,
    background: Any = None,
    known: Any = None,
    veto: Mask = None,
    systematics: Systematics | None = None,
    shares: Shares = None,
    luminosity: float | Sequence[float] | Mapping[str, float] | None = None,
    efficiency: Efficiency | None = None,
    theory: tuple[ArrayLike, ArrayLike] | None = None,
    level: float = 0.95,
    method: str = "auto",
) -> Limits:
    """CLs upper limits on the total yield of each of `signals`, observed and expected.

    `background`, `known`, `veto`, `systematics` and `shares` are as in `extract`. A signal in a
    veto gets NaN. `method` is "asymptotic", "exact", or "auto" for exact sums wherever the
    background is too thin for the formulae.

    With a `luminosity` in fb⁻¹ the result also holds cross-sections in fb. A list or dict has one
    for each channel, and is then the default of `shares`. `efficiency` is a number, one for each
    signal, or a function of the mass. `theory` is (masses, cross-sections), or yields without a
    luminosity.
    """
    check_choice("method", method, METHODS)
    if not 0.5 < level < 1:
        raise InputError(f"level must lie between 0.5 and 1, as 0.95 does; got {level}")
    spectra = as_spectra(spectrum, veto)
    luminosities = _luminosities(in_order(spectra, luminosity, "luminosity value"), len(spectra))
    if shares is None and len(luminosities) > 1:
        shares = luminosities
    is_several = isinstance(signals, Iterable) and not isinstance(signals, Mapping)
    listed = list(signals) if is_several else [signals]
    analysis = Analysis.of(spectra, listed, background, shares, systematics, known=known)
    analysis.check_not_vetoed()
    exposure = _exposure(luminosities, efficiency, analysis.masses)
    curve = _theory(theory)

    count = len(listed)
    found, efficiencies = np.full((count, 1 + len(BANDS)), np.nan), np.full(count, np.nan)
    exact, converged = np.zeros(count, bool), np.ones(count, bool)
    fits: tuple[Fit, ...] = ()
    notes, goodness = [], []
    with progress_bar(count, "limits") as bar:
        for chosen, profile in analysis.profiles(wanted=~analysis.vetoed):
            found[chosen], exact[chosen] = _limits_of(analysis, profile, method, level)
            converged[chosen] = profile.null.converged
            efficiencies[chosen] = analysis.efficiencies(profile)
            main = profile.branches[int(np.bincount(profile.null.branch).argmax())]
            fits = fits or main.tuned.fits
            notes += analysis.notes(profile)
            goodness.append(analysis.goodness(profile))
            bar.update(len(chosen))
    # As a signal nears a peak, its limit passes over to that of a signal which stands for the peak.
    likeness = np.hstack(analysis.correlations)
    nearness = np.where(likeness > SAME, 0, (likeness - _UNLIKE) / (SAME - _UNLIKE))
    nearness = nearness.max(axis=1, initial=0)
    for chosen, profile in analysis.profiles(
        same=_UNLIKE, wanted=(nearness > 0) & ~analysis.vetoed
    ):
        instead = _limits_of(analysis, profile, method, level)[0]
        # A peak that is left out lifts the background, which must not strengthen a limit.
        instead[:, 0] = np.maximum(instead[:, 0], found[chosen, 0])
        found[chosen] = _between(found[chosen], instead, nearness[chosen])
    observed, expected = found[:, 0].copy(), found[:, 1:].copy()
    z = np.full(count, np.nan)
    for chosen, profile in analysis.profiles(freed=False, wanted=~np.isnan(observed)):
        z[chosen] = local_z(profile, needs_exact(profile, method))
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
        local_z=z,
        local_p=np.array([p_from_log_p(float(each)) for each in log_p_from_z(z)]),
    )


def _limits_of(
    analysis: Analysis, profile: Profile, method: str, level: float
) -> tuple[FloatArray, BoolArray]:
    """The observed and the five expected limits of each row, and whether exact sums gave them."""

    def solved(part: Profile, asimov: Profile, summed: BoolArray) -> FloatArray:
        observed = np.full(len(summed), np.nan)
        if len(seen := np.flatnonzero(~analysis.hidden(part))):
            observed[seen] = Observed(part.of_rows(seen), summed[seen]).limits(level)
        return np.column_stack([observed, expected_limits(asimov, summed, level)])

    asimov = analysis.unblinded(profile).asimov
    shares = exact_share(asimov, method)
    found = solved(profile, asimov, shares == 1)
    if len(rows := np.flatnonzero((shares > 0) & (shares < 1))):
        part = profile.of_rows(rows)
        summed = solved(part, analysis.unblinded(part).asimov, np.ones(len(rows), bool))
        found[rows] = _between(found[rows], summed, shares[rows])
    return found, shares == 1


def _between(start: FloatArray, end: FloatArray, shares: FloatArray) -> FloatArray:
    return start ** (1 - shares[:, None]) * end ** shares[:, None]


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
