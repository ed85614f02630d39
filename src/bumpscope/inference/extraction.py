"""The measurement of one signal's yield."""

from __future__ import annotations

import numpy as np
from scipy.special import erfinv

from bumpscope.arrays import MEMORY_ELEMENTS, FloatArray, batches
from bumpscope.data.channels import as_spectra
from bumpscope.data.masks import Mask
from bumpscope.errors import InputError, check_choice
from bumpscope.hypotheses.signal_input import Shares
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.estimates import efficiencies, interval, local_z, symmetric_error
from bumpscope.inference.exposure import Efficiency, exposures, total_luminosity
from bumpscope.inference.extraction_result import ONE_SIGMA, Extraction, ModelFit, Pull
from bumpscope.inference.impacts import alternatives
from bumpscope.inference.method import METHODS, needs_exact
from bumpscope.inference.null_model import elements_per_fit
from bumpscope.inference.profile import Profile
from bumpscope.inference.signal_model import describe
from bumpscope.inference.systematics import Systematics
from bumpscope.inputs import Backgrounds, ByChannel, Histograms, Known, Shape
from bumpscope.poisson import p_from_z

# The profile is recorded at these multiples of each side of the interval.
_SCAN = np.linspace(-3, 3, 25)


def extract(
    spectrum: Histograms,
    signal: Shape,
    *,
    background: Backgrounds = None,
    known: Known = None,
    veto: Mask = None,
    systematics: Systematics | None = None,
    shares: Shares = None,
    luminosity: ByChannel[float] | None = None,
    efficiency: Efficiency = None,
    level: float = ONE_SIGMA,
    method: str = "auto",
    impacts: bool | None = None,
) -> Extraction:
    """Fit the signal's total yield and the background together, by the Poisson likelihood.

    The yield may be negative. Its interval at `level`, by default 68.3%, is that of the profile
    likelihood. A `luminosity` in fb⁻¹ and an `efficiency`, as in `limits`, give a cross-section.

    `background` is a model, by default `GaussianProcess()`, an `Envelope` of models, or expected
    events to hold fixed. A list or dict of spectra holds channels, of which each receives its part
    of `shares`; `signal` may then be a list or dict with the shape in each. `method` sets how the
    significance is found: "asymptotic", "exact", or "auto" for exact sums at low counts only.

    `known` lists resonances, by their rough shapes, that are fitted as part of the background.
    `veto` is a (low, high) range, or a list of them, that the fit leaves out.

    `impacts` adds those of the background's own choices and features to those of the systematics.
    By default it does so if there are `systematics`.

    >>> import bumpscope as bs
    >>> data = bs.demo_spectrum().restrict(600, 1400)
    >>> found = bs.extract(data, bs.Gaussian(900, 0.04))
    >>> abs(found.events - 1000) < 3 * found.error
    True
    """
    check_choice("method", method, METHODS)
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, as 0.95 does; got {level}")
    total, shares = total_luminosity(spectra := as_spectra(spectrum, veto), luminosity, shares)
    analysis = Analysis.of(spectra, [signal], background, shares, systematics, known=known)
    exposure = exposures(total, efficiency, analysis.model.masses)
    (null, profile, unblinded), model = analysis.only_signal(), analysis.model
    if analysis.hidden[0]:
        raise InputError(
            f"the signal at {model.masses[0]:.6g} lies in a blinded range, so it cannot be "
            "measured; limits gives its expected limit"
        )
    ((_, tested),) = analysis.profiles(freed=False)
    best, ends, exact = profile.best, interval(profile), needs_exact(tested, method)
    z, error = float(local_z(tested, exact)[0]), float(symmetric_error(profile, ends)[0])
    (robust,), (rival,) = analysis.robust_zs(np.array([z]))
    plain = profile.without_systematics()
    tuned = profile.branches[best.branch[0]].tuned
    signal_events = profile.signal(best)[0]
    scanned, rises = _scan(profile, ends[:, 0])
    low, high = (ends if level == ONE_SIGMA else interval(profile, 2**0.5 * erfinv(level)))[:, 0]
    sources = alternatives(analysis) if (systematics if impacts is None else impacts) else ()
    return Extraction(
        events=float(best.events[0]),
        error=error,
        low=float(low),
        high=float(high),
        statistical_error=float(symmetric_error(plain, interval(plain))[0]),
        local_z=z,
        local_p=p_from_z(z),
        robust_z=float(robust),
        rival=rival,
        method="exact" if exact[0] else "asymptotic",
        signal=describe(analysis.signals[0]),
        mass=float(model.masses[0]),
        width=float(model.widths[0]),
        efficiency=float(efficiencies(unblinded)[0]),
        pulls=_pulls(profile),
        models=_models(profile),
        background=tuned.fits[0],
        further_backgrounds=tuned.fits[1:],
        joint_background=tuned.in_events(
            np.where(analysis.blinded, tuned.truth, profile.background(best)[0]), signal_events
        ),
        joint_signal=signal_events,
        scanned=scanned,
        rises=rises,
        shares=tuple(model.shares[0].tolist()),
        converged=bool(best.converged[0] and profile.null.converged[0]),
        notes=tuple(analysis.notes(null)),
        goodness=analysis.goodness(profile),
        names=tuple(analysis.spectra.names),
        level=float(level),
        luminosity=total,
        events_per_fb=None if exposure is None else float(exposure[0]),
        background_impacts={name: _impact(profile, others) for name, others in sources},
    )


def _impact(profile: Profile, others: list[Analysis]) -> FloatArray:
    """The yield's shifts in two analyses, or ∓ what its error loses in quadrature in one."""
    fits = [None if each.vetoed[0] else next(each.profiles())[1] for each in others]
    if len(fits) == 1 and fits[0]:
        whole, rest = (each.errors[0] for each in (profile, fits[0]))
        return np.sqrt(max(whole**2 - rest**2, 0)) * np.array([-1, 1])
    return (
        np.array([each.best.events[0] if each else np.nan for each in fits]) - profile.best.events
    )


def _pulls(profile: Profile) -> tuple[Pull, ...]:
    """Each systematic is held one error lower, and one higher."""
    if not (sizes := profile.model.sizes):
        return ()
    best, errors, count = profile.best, profile.errors[1:], len(sizes)
    held = np.tile(np.arange(1, count + 1), 2)
    starts, pulls = best.each[:, 0 * held], best.parameters[0, 1:]
    starts[:, np.arange(len(held)), profile.rank + held] = np.append(pulls - errors, pulls + errors)
    impacts = (profile.fit(0 * held, starts, held).events - best.events).reshape(2, count)
    figures = np.vstack([np.ravel(list(sizes.values())), pulls, errors, impacts])
    return tuple(map(Pull, sizes, *figures.tolist()))


def _models(profile: Profile) -> tuple[ModelFit, ...]:
    best, names = profile.best, (branch.tuned.fits[0].model for branch in profile.branches)
    events, rises = best.each[:, 0, profile.rank], 2 * (best.nlls[:, 0] - best.nll)
    return tuple(map(ModelFit, names, events.tolist(), rises.tolist()))


def _scan(profile: Profile, ends: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Yields about the best one, and the rise of -2 ln L at those that keep every bin positive."""
    best = profile.best
    scanned = best.events + _SCAN * np.abs(np.where(_SCAN < 0, *ends) - best.events)
    scanned = np.unique(scanned.clip(profile.lowest[0]))
    parts = batches(scanned, elements_per_fit(profile.values.size, profile.rank), MEMORY_ELEMENTS)
    nlls = [profile.at(part, np.zeros(len(part), np.int64)).nll for part in parts]
    rises = 2 * (np.concatenate(nlls) - best.nll)
    return scanned[np.isfinite(rises)], rises[np.isfinite(rises)].clip(0)
