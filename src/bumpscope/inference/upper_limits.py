"""Upper limits on the yields of signals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.peaks import SAME
from bumpscope.data.channels import Spectra, as_spectra
from bumpscope.data.masks import Mask
from bumpscope.errors import InputError, check_choice
from bumpscope.hypotheses.signal_input import Shares, scanned_signals
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.cls import BANDS, expected_limits, observed_limits
from bumpscope.inference.curves import curves, given_widths
from bumpscope.inference.estimates import efficiencies, local_z
from bumpscope.inference.exposure import Efficiency, exposures, total_luminosity
from bumpscope.inference.impacts import alternatives
from bumpscope.inference.limits_result import Limits
from bumpscope.inference.method import METHODS, exact_share, needs_exact
from bumpscope.inference.null_model import NullModel
from bumpscope.inference.signal_model import describe
from bumpscope.inference.systematics import Systematics
from bumpscope.inputs import Backgrounds, ByChannel, Histograms, Known, Signals, Widths
from bumpscope.poisson import p_from_z
from bumpscope.signals.lines import WIDEST
from bumpscope.signals.recipe import Lines
from bumpscope.toys.blocks import one_blas_thread
from bumpscope.toys.engine import run_grid

Nulls = Iterable[tuple[IntArray, NullModel]]
Curve = tuple[ArrayLike, ArrayLike]

# A signal that is correlated less than this with a peak is tested beside that peak alone.
_UNLIKE = 0.45
_SIX = 1 + len(BANDS)


@one_blas_thread()
def limits(
    spectrum: Histograms,
    signals: Signals | Widths = None,
    *,
    width: Widths = None,
    background: Backgrounds = None,
    known: Known = None,
    veto: Mask = None,
    mass_range: Mask = None,
    systematics: Systematics | None = None,
    shares: Shares = None,
    luminosity: ByChannel[float] | None = None,
    efficiency: Efficiency = None,
    theory: Curve | Mapping[float, Curve] | None = None,
    level: float = 0.95,
    method: str = "auto",
    impacts: bool = False,
) -> Limits:
    """CLs upper limits on the total yield of each of `signals`, observed and expected.

    With a `width` (sigma / mass, or a list of them), `signals` are the masses of Gaussians. Without
    masses it tests those that `search` scans, or those within `mass_range`. It does so too if
    `signals` is a function of the mass, a width, or a list of either.

    `background`, `known`, `veto`, `systematics` and `shares` are as in `extract`. A signal in a
    veto gets NaN. `method` is "asymptotic", "exact", or "auto" for exact sums wherever the
    background is too thin for the formulae.

    With a `luminosity` in fb⁻¹ the result also holds cross-sections in fb. A list or dict has one
    for each channel, and is then the default of `shares`. Channels with the same value are one data
    set, as ee and μμ are, which counts once. `efficiency` is a number, one for each
    signal, or a function of the mass. `theory` is (masses, cross-sections), or yields without a
    luminosity, or a dict with such a curve for each width. It gives limits on the signal strength.

    `impacts` sets the limits again for each systematic and for each of the background's own choices
    and features, which takes several times as long.

    `level` is the confidence level.

    >>> import bumpscope as bs
    >>> data = bs.demo_spectrum().restrict(600, 1400)
    >>> found = bs.limits(data, [800, 1000, 1200], width=0.04, luminosity=140, efficiency=0.5)
    >>> found.expected.shape  # from -2σ to +2σ, for each signal
    (3, 5)
    >>> found.save_plot("limits.pdf", style=bs.PlotStyle("ATLAS", "Internal", energy=13))
    """
    check_choice("method", method, METHODS)
    if not 0.5 < level < 1:
        raise InputError(f"level must lie between 0.5 and 1, as 0.95 does; got {level}")
    spectra = as_spectra(spectrum, veto)
    total, shares = total_luminosity(spectra, luminosity, shares)
    listed, notes = _listed(spectra, signals, width, mass_range)
    analysis = Analysis.of(spectra, listed, background, shares, systematics, known=known)
    analysis.check_not_vetoed()
    model, wanted = analysis.model, ~analysis.vetoed
    exposure = exposures(total, efficiency, model.masses)
    width_name, given = given_widths(analysis.signals, model.masses, model.widths)
    curve, curve_widths = _theory(theory, given)

    nulls = list(analysis.null_models(wanted=wanted))
    found, (exact, converged, kept, gains) = all_limits(analysis, method, level, nulls)
    sources = ((name, [analysis.without(name)]) for name in model.names)
    changes = {
        name: np.array([all_limits(one, method, level)[0] / found - 1 for one in others])[:, [0, 3]]
        for name, others in ([*sources, *alternatives(analysis)] if impacts else ())
    }
    z = np.full(len(wanted), np.nan)
    if (seen := wanted & ~analysis.hidden).any():
        with_prior = analysis.null_models(freed=False, wanted=seen)
        (z,) = _gathered(partial(_local_z, analysis, method), analysis, with_prior)
    goodness = []
    for group, null in nulls:
        row = group[[gains[group].argmax()]]
        goodness.append(analysis.goodness(null.profile(model.rows(row)), analysis.hidden[row[0]]))
    observed, expected, first = found[0].copy(), found[1:].T.copy(), nulls[0][1]
    widest = curves(model.masses, model.widths)[-1]  # Narrower ones may be the rungs of a ladder.
    notes += [note for _, null in nulls for note in analysis.notes(null, widest)]
    return Limits(
        masses=model.masses,
        widths=model.widths,
        observed=observed,
        expected=expected,
        observed_cross_section=None if exposure is None else observed / exposure,
        expected_cross_section=None if exposure is None else expected / exposure[:, None],
        level=float(level),
        exact=exact == 1,
        signals=tuple(map(describe, analysis.signals)),
        efficiencies=kept,
        luminosity=total,
        theory=curve,
        systematics=model.sizes,
        models=tuple(branch.tuned.fits[0].model for branch in first.branches),
        backgrounds=first.best.tuned.fits,
        shares=tuple(model.shares.mean(axis=0).tolist()),
        converged=converged != 0,
        notes=tuple(dict.fromkeys(notes)),
        goodness=min(goodness, key=lambda each: each.chi2 - each.ndf),
        local_z=z,
        robust_z=analysis.robust_zs(z)[0],
        local_p=np.array([p_from_z(each) for each in z]),
        given_widths=given,
        width_name=width_name,
        theory_widths=curve_widths,
        impacts=changes,
    )


def all_limits(
    analysis: Analysis, method: str, level: float, nulls: Nulls | None = None
) -> tuple[FloatArray, FloatArray]:
    """The six limits of each signal, and the four facts that `_limits_of` gives."""
    solve, wanted = partial(_limits_of, analysis, method, level), ~analysis.vetoed
    if not wanted.any():
        return np.full((_SIX, len(wanted)), np.nan), np.empty(0)
    nulls = nulls or analysis.null_models(wanted=wanted)
    found, facts = np.vsplit(_gathered(solve, analysis, nulls), [_SIX])
    # As a signal nears a peak, its limit passes over to that of a signal which stands for the peak.
    likeness = np.hstack(analysis.correlations)
    nearness = np.where(likeness > SAME, 0, (likeness - _UNLIKE) / (SAME - _UNLIKE))
    nearness = nearness.max(axis=1, initial=0)
    if (near := (nearness > 0) & wanted).any():
        others = analysis.null_models(same=_UNLIKE, wanted=near)
        instead = _gathered(solve, analysis, others)[:_SIX]
        # A peak that is left out lifts the background, so a stronger limit takes over last.
        instead[0] = np.maximum(instead[0], _between(found[0], instead[0], nearness**4))
        found[:, near] = _between(found, instead, nearness)[:, near]
    return found, facts


def _listed(spectra: Spectra, given: Any, width: Widths, mass_range: Mask) -> tuple[Any, list[str]]:
    """The signals, and a note if numbers that were read as widths could have been masses."""
    scanned = partial(scanned_signals, spectra, mass_range=mass_range)
    is_several = isinstance(given, Iterable) and not isinstance(given, Mapping | str)
    listed = list(given) if is_several else [given]
    parts = list(given.values()) if isinstance(given, Mapping) else listed
    numbers = [float(each) for each in listed if isinstance(each, Real)]
    if given is None:
        return scanned(Lines(width)), []
    if width is not None:
        if not 0 < len(numbers) == len(listed):
            raise InputError(f"a width goes with masses, not with signals; got {given!r:.60}")
        listed = scanned(Lines(width), numbers)
    elif parts and all(isinstance(each, Real | str) for each in parts):
        hint = "for masses give their width too, as in limits(data, [600, 800], width=0.04)"
        if max(numbers, default=0) > WIDEST:
            raise InputError(f"{given!r:.60} cannot be widths, which are sigma / mass; {hint}")
        are_inside = numbers and min(numbers) > min(each.edges[0] for each in spectra) > 0
        notes = [f"{numbers} were read as widths; {hint}"] if are_inside else []
        return scanned(Lines(listed)), notes
    elif isinstance(given, Lines) or (parts and all(map(callable, parts))):
        return scanned(listed if is_several else given), []
    if mass_range is not None:
        raise InputError(
            "mass_range goes with a function of the mass or a width; these signals have their "
            "own masses"
        )
    return listed, []


def _gathered(
    work: Callable[[IntArray, NullModel], FloatArray], analysis: Analysis, nulls: Nulls
) -> FloatArray:
    """What `work` finds for batches of signals, on all cores: (quantities, signals), else NaN."""
    tasks = [(part, null) for group, null in nulls for part in null.batches(analysis.model, group)]
    works = [lambda *_, task=task: work(*task) for task in tasks]
    parts = np.hstack([each for _, each in run_grid(works, 1, block=1, rng=0, unit="batches")])
    found = np.full((len(parts), len(analysis.signals)), np.nan)
    found[:, np.concatenate([chosen for chosen, _ in tasks])] = parts
    return found


def _limits_of(
    analysis: Analysis, method: str, level: float, chosen: IntArray, null: NullModel
) -> FloatArray:
    """The observed and the five expected limits of each signal, and four facts about them.

    Those are whether exact sums gave them, whether the fit converged, the signal's efficiency, and
    what an excess adds to ln L.
    """
    model, is_seen = analysis.model.rows(chosen), ~analysis.hidden[chosen]
    profile = null.condensed(model)
    unblinded = profile if null.unblinded is null else null.unblinded.condensed(model)
    analysis.check_seen(chosen, unblinded)
    seen, asimov = profile.of_rows(np.flatnonzero(is_seen)), unblinded.asimov

    def solved(rows: BoolArray, summed: BoolArray) -> FloatArray:
        found = np.full((_SIX, len(rows)), np.nan)
        found[1:, rows] = expected_limits(asimov, summed, level, np.flatnonzero(rows)).T
        if len(own := np.flatnonzero(rows[is_seen])):
            found[0, rows & is_seen] = observed_limits(seen, summed[is_seen], level, own)
        return found

    shares, gains = exact_share(asimov, method), np.zeros(len(chosen))
    found = solved(shares >= 0, shares == 1)
    if (fading := (shares > 0) & (shares < 1)).any():
        found[:, fading] = _between(found, solved(fading, fading), shares)[:, fading]
    if is_seen.any():
        gains[is_seen] = (seen.null.nll - seen.best.nll) * (seen.best.events > 0)
    return np.vstack([found, shares == 1, unblinded.null.converged, efficiencies(unblinded), gains])


def _local_z(analysis: Analysis, method: str, chosen: IntArray, null: NullModel) -> FloatArray:
    profile = null.condensed(analysis.model.rows(chosen))
    return local_z(profile, needs_exact(profile, method))[None]


def _between(start: FloatArray, end: FloatArray, shares: FloatArray) -> FloatArray:
    return start ** (1 - shares) * end**shares


def _theory(given: Any, widths: FloatArray) -> tuple[FloatArray | None, FloatArray | None]:
    """(masses, values), and for a dict of curves the one of `widths` that each point is for."""
    if not isinstance(given, Mapping):
        return None if given is None else _curve(given), None
    each, own = list(map(_curve, given.values())), []
    for width, curve in zip(given, each, strict=True):
        if np.isreal(width) and len(same := widths[np.isclose(widths, width, 1e-3, 0)]):
            own.append(np.full(curve.shape[1], same[0]))
    if not own or len(own) < len(each):
        raise InputError(
            f"the theory is for the widths {list(given)}, and the signals have "
            f"{np.unique(widths)[:10].tolist()}"
        )
    return np.hstack(each), np.hstack(own)


def _curve(given: Curve) -> FloatArray:
    problem = "theory must be (masses, values): two or more of each, with every value above 0"
    try:
        curve = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(problem) from error
    has_shape = curve.ndim == 2 and len(curve) == 2 and curve.shape[1] > 1
    if not (has_shape and np.isfinite(curve).all() and curve[1].min() > 0):
        raise InputError(problem)
    return curve[:, curve[0].argsort()]
