"""A signed signal, weighed against the features that the Gaussian process has put in its place.

Tuning knows peaks and no dips, so it takes a clear peak and dip for a step. Here the signal gets
the hearing that tuning gives a peak: the same prices, and the same ceiling from its best rival.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from bumpscope.arrays import FloatArray
from bumpscope.background.channels import Spectra
from bumpscope.background.fit import Component
from bumpscope.background.goodness import pearson_chi2
from bumpscope.background.gp import laplace, priors
from bumpscope.background.gp.design import Model
from bumpscope.background.gp.lines import Line
from bumpscope.background.gp.rivals import describe_rival
from bumpscope.background.gp.tuning import Tuning
from bumpscope.background.joint import Joint, prepare_channels
from bumpscope.background.known import WithKnown
from bumpscope.background.model import Tuned
from bumpscope.background.peaks import FittedPeak
from bumpscope.likelihood.channels import Channels
from bumpscope.likelihood.hypotheses import Hypotheses
from bumpscope.likelihood.peaks import SIGNIFICANT_Z, Trial, refined, trial_of
from bumpscope.likelihood.ratio import RatioScan
from bumpscope.spectrum import Spectrum

# A component may stand in for a signal whose mass is this many sigmas away, or for part of one
# that is this far away.
_NEAR, _REACH = 4, 8
# Tuning again may add about this much to the log evidence of a model with the signal.
_HOPE = 15
# No bin loses more than this share of its background.
_DEEPEST = 0.95


@dataclass(frozen=True, eq=False)
class _Contender:
    """A fitted signal on a `background`, and the log `evidence` of both with each of `models`."""

    trial: Trial
    events: FloatArray
    background: FloatArray
    models: Sequence[Model]
    evidence: float


def prepare_for(
    spectra: Spectra, hypotheses: Hypotheses | None, background: Any, known: Any
) -> Tuned:
    """`prepare_channels`, for a scan of these `hypotheses`. Only signed ones have a say in it."""

    def prepare(given: Sequence[Spectrum]) -> Tuned:
        return prepare_channels(spectra.replaced(given), background, known)

    tuned = prepare(spectra)
    if hypotheses is None or not hypotheses.templates.is_signed:
        return tuned
    return _with_absorbed(tuned, hypotheses.over(tuned.truth, tuned.inverse_weights), prepare)


def _with_absorbed(
    tuned: Tuned, grid: Hypotheses, prepare: Callable[[list[Spectrum]], Tuned]
) -> Tuned:
    """The model with one of the `grid`'s signals in place of some components, if that is better.

    `prepare` tunes on other spectra as `tuned` was tuned.
    """
    if not all(hasattr(_alone(each), "tuning") for each in tuned.channels):
        return tuned
    evidence = sum(_tuning(each).best.evidence for each in tuned.channels)
    first = max(_contenders(tuned, grid), key=lambda each: each.evidence, default=None)
    if first is None or first.evidence + priors.ROOM + _HOPE < evidence:
        return tuned
    # The data as they would be without the signal, with the scatter that they would then have.
    values, expected = tuned.values, first.background + first.events
    rest = first.background + (values - expected) * np.sqrt(first.background / expected)
    rest = np.where(tuned.inverse_weights > 0, rest.clip(0), values)
    pairs = zip(tuned.fits, tuned.bins, strict=True)
    again = prepare([fit.spectrum.with_values(rest[bins]) for fit, bins in pairs])
    pairs_of_channels = zip(again.channels, tuned.fits, strict=True)
    again = _joined(
        [
            _changed(new, fit=replace(new.fit, spectrum=old.spectrum))
            for new, old in pairs_of_channels
        ]
    )
    models = [_tuning(each).best.model for each in again.channels]
    best = _fitted(tuned, again, models, grid, first.trial.mass)
    if best is None or best.evidence + priors.ROOM * (not any(m.lines for m in models)) < evidence:
        return tuned
    return _holding(tuned, again, grid, best)


def _contenders(tuned: Tuned, grid: Hypotheses) -> Iterator[_Contender]:
    """For each place that has components, the best signal on the model without those."""
    shift, seen = grid.channels.shift, [[_tuning(each).best.model for each in tuned.channels]]
    places = [each.mass for fit in tuned.fits for each in fit.components]
    for place in places + [peak.mass for each in tuned.channels for peak in each.weighed]:
        near = grid.near(place + shift, sigmas=_NEAR)
        reach = _REACH * (grid.widths * grid.masses)[near].max(initial=0)
        models = [_without(_tuning(each), place, reach) for each in tuned.channels]
        if models not in seen:
            seen.append(models)
            pairs = zip(tuned.channels, models, strict=True)
            stripped = [
                _changed(
                    each,
                    _basis=_tuning(each).basis(model),
                    peaks=tuple(p for p in each.peaks if abs(p.mass - place) >= reach),
                )
                for each, model in pairs
            ]
            if found := _fitted(tuned, _joined(stripped), models, grid, place + shift):
                yield found


def _without(tuning: Tuning, mass: float, reach: float) -> Model:
    """Turn-ons and end points stay, since they empty the range as no signal does."""
    model = tuning.best.model
    low, high = tuning.climb.bins.quadrature.position(mass + np.array([-reach, reach]))
    features = (f for f in model.features if f.kind.empties or not low < f.place < high)
    lines = (line for line in model.lines if abs(line.mass - mass) >= reach)
    return replace(model, features=tuple(features), lines=tuple(lines))


def _fitted(
    tuned: Tuned, other: Tuned, models: Sequence[Model], grid: Hypotheses, mass: float
) -> _Contender | None:
    """The best signal near `mass` on the `other` background, judged on the groups of `tuned`."""
    likelihood, rows = other.holding(other.peaks), np.flatnonzero(grid.near(mass, sigmas=_NEAR))
    z = RatioScan(likelihood, grid.templates.rows(rows)).each(tuned.values, most=len(rows))
    trial = refined(likelihood, tuned.values, grid, trial_of(grid, rows[z.argmax()], z.max()))
    if not trial.z > 0:
        return None
    events = trial.events * trial.in_bins(grid.channels)
    fit = likelihood.maximise(
        tuned.values[None], fixed=np.maximum(events, -likelihood.background / 2)[None]
    )
    background = likelihood.basis.expected(fit.coefficients[0])
    events = np.maximum(events, -_DEEPEST * background)
    peaks = (
        *other.peaks,
        *(
            p.padded(b.start, len(events) - b.stop)
            for c, b in zip(other.channels, other.bins, strict=True)
            for p in c.known
        ),
    )
    smooth = np.maximum(background - sum(peak.expected for peak in peaks), background / 100)
    evidence = -_price(
        tuned, grid, trial, events**2 / (background + events) @ tuned.inverse_weights
    )
    for channel, bins, model in zip(tuned.channels, tuned.bins, models, strict=True):
        tuning = _tuning(channel)
        added, under = (np.add.reduceat(each[bins], tuning.starts) for each in (events, smooth))
        evidence += _evidence(tuning, model, np.maximum(1 + added / under, 1 - _DEEPEST))
    return _Contender(trial, events, background, models, evidence)


def _evidence(tuning: Tuning, model: Model, factor: FloatArray) -> float:
    """With the background in each group multiplied by `factor`."""
    groups = tuning.climb.bins
    changed = replace(groups, exposure=groups.exposure * factor)
    start = tuning.best.log_density + groups.level - changed.level - np.log(factor)
    return laplace.fit(changed, model, start).evidence


def _price(tuned: Tuned, grid: Hypotheses, trial: Trial, ideal_square: Any) -> float:
    place, groups = _line(trial, grid), _tuning(tuned.channels[0]).climb.bins
    price = priors.place_price(place.mass, place.sigma, groups)
    price += priors.strength_price(math.sqrt(ideal_square))
    return float(price + priors.gaussian_occam(np.array(trial.z)))


def _holding(tuned: Tuned, again: Tuned, grid: Hypotheses, best: _Contender) -> Tuned:
    """`again` with the signal as one of its peaks, under the ceiling that `tuned` sets."""
    line, gain, rival = _line(best.trial, grid), best.evidence, ""
    for channel, model in zip(tuned.channels, best.models, strict=True):
        tuning = _tuning(channel)
        pairs = zip(tuning.best.model.lines, tuning.rivals, strict=True)
        without: list[Any] = [
            r for own, r in pairs if abs(own.mass - line.mass) < _NEAR * line.sigma
        ]
        other = max(without or [tuning.best], key=lambda each: each.evidence)
        gain -= max(other.evidence, _evidence(tuning, model, np.ones(len(tuning.starts))))
        rival = rival or describe_rival(other.model, model, line, tuning.climb.bins)
    gain += float(priors.log_places(line.mass, line.sigma, _tuning(tuned.channels[0]).climb.bins))
    whole = held_peak(best.trial, grid.channels, best.background)
    # The channels' ceilings add in quadrature.
    count = sum(whole.core[bins].any() for bins in again.bins)
    whole = replace(whole, ceiling=float(priors.ceiling(gain) / math.sqrt(count)), rival=rival)
    channels = []
    for channel, bins in zip(again.channels, again.bins, strict=True):
        parts = {name: getattr(whole, name)[bins] for name in ("expected", "core", "columns")}
        peak, fit, inverse = replace(whole, **parts), channel.fit, channel.inverse_weights
        changes: dict[str, Any] = {"weighed": (peak, *channel.weighed)}
        if peak.z >= SIGNIFICANT_Z and peak.core.any():
            kind = "peak and dip" if peak.core.min() < 0 else "peak"
            component = Component(kind, line.mass, line.sigma, peak.expected)
            chi2 = pearson_chi2(channel.values * inverse, fit.expected * inverse)[0]
            changes["peaks"] = *channel.peaks, peak
            changes["fit"] = replace(
                fit,
                components=(*fit.components, component),
                chi2=chi2,
                p_value=float(chdtrc(fit.ndf, chi2)),
                whole_chi2=fit.chi2_with_peaks,
            )
        channels.append(_changed(channel, **changes))
    return _joined(channels)


def _line(trial: Trial, grid: Hypotheses) -> Line:
    return Line(trial.mass - grid.channels.shift, trial.width * trial.mass, trial.events)


def _alone(channel: Tuned) -> Any:
    return channel.alone if isinstance(channel, WithKnown) else channel


def _tuning(channel: Tuned) -> Tuning:
    tuning: Tuning = _alone(channel).tuning
    return tuning


def _changed(channel: Tuned, **attributes: Any) -> Tuned:
    if isinstance(channel, WithKnown):
        attributes["alone"] = channel.alone.changed(**attributes)
    return channel.changed(**attributes)


def _joined(channels: Sequence[Tuned]) -> Tuned:
    return Joint(channels) if len(channels) > 1 else channels[0]


def held_peak(peak: Trial, channels: Channels, background: FloatArray) -> FittedPeak:
    """With its yield, mass and width free."""
    slopes, place = peak.slopes(channels), peak.shifted(-channels.shift)
    shape = slopes[0]
    expected = np.maximum(peak.events * shape, -0.9 * background)
    columns = np.divide(slopes, shape, out=np.zeros_like(slopes), where=np.abs(shape) > 1e-9).T
    return FittedPeak(place.mass, place.width, peak.z, expected, shape, columns, np.zeros(3))
