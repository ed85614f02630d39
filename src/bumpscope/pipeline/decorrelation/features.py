"""A classifier's inputs: the features, each with the mass taken out of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError
from bumpscope.features.construction.result import Construction
from bumpscope.features.formulas.formula import Formula
from bumpscope.features.inputs.sample import sample_of
from bumpscope.features.inputs.table import glance
from bumpscope.features.inputs.thinning import fixed_generator
from bumpscope.features.metrics.binning import quantile_codes
from bumpscope.features.metrics.screening import idle_columns, leaking_columns
from bumpscope.pipeline.decorrelation.matching import training_events
from bumpscope.pipeline.decorrelation.scaling import (
    FEWEST_VALUES,
    MassScaling,
    PowerScaling,
    candidate_scalings,
    sliding,
    steadier,
)
from bumpscope.pipeline.decorrelation.shares import (
    ROUGH_Z,
    beside_peaks,
    is_smooth,
    roughest,
    tally,
)
from bumpscope.pipeline.events.samples import EventSet, Samples
from bumpscope.result import Result
from bumpscope.summary import Summary

CONSTRUCTED = "constructed"
# Neighbours in mass differ by less than this share of what strangers do.
_DETERMINED = 0.1
# A false peak that is smaller than this adds under 5 points to a false-alarm rate of 10%.
HARMLESS_Z = 1.0
ROUGH = "it changes abruptly with the mass, so a cut on it would put a step or a peak there"
# So many events lend their values to those that lack them.
_DONORS = 500


@dataclass(frozen=True)
class FalsePeak:
    """What a cut on a feature could raise in the data: `z` sigma at `mass`."""

    z: float = 0.0
    mass: float = 0.0

    def describe(self) -> str:
        return f"a false peak of {self.z:.1f}σ at {self.mass:.4g}"


@dataclass(frozen=True, repr=False, eq=False)
class Decorrelation(Result):
    """`scalings` has each input, made from the events' `columns` or by the `formula`.

    `false_peaks` are what a cut could make of an `unscaled` one, and `left_out` says why a feature
    is no input. `candidates` are the scalings to choose from, and the user has fixed `unscaled`.

    The features in `gaps` are missing, or have one of the listed values, in a way that would give
    the mass away. An event that lacks any of them takes them all from one of the `donors`.
    """

    columns: tuple[str, ...]
    formula: Formula | None
    scalings: dict[str, MassScaling]
    false_peaks: dict[str, FalsePeak]
    left_out: dict[str, str]
    candidates: dict[str, list[MassScaling]] = field(default_factory=dict)
    unscaled: tuple[str, ...] = ()
    gaps: dict[str, tuple[float, ...]] = field(default_factory=dict)
    donors: dict[str, FloatArray] = field(default_factory=dict)
    donor_masses: FloatArray = field(default_factory=lambda: np.empty(0))

    @np.errstate(all="ignore")
    def features(self, events: EventSet) -> dict[str, np.ndarray]:
        table = dict(zip(self.columns, events.values, strict=True))
        if formula := self.formula:
            parts = {name: table[name].astype(float) for name in formula.columns}
            table.setdefault(CONSTRUCTED, formula.of(formula.objects.vectors(parts)))
        return table

    def lacking(self, events: EventSet) -> BoolArray:
        """Marks the events that need a donor."""
        table, lacking = self.features(events), np.zeros(len(events), bool)
        for name, placeholders in self.gaps.items():
            lacking |= _is_gap(table[name], placeholders)
        return lacking

    def inputs(self, events: EventSet, lacking: BoolArray | None = None) -> dict[str, np.ndarray]:
        """With a donor's values in the events that are `lacking`, by default those that need it."""
        table = self.features(events)
        inputs = {name: each(table[name], events.mass) for name, each in self.scalings.items()}
        if self.gaps:
            lacking = self.lacking(events) if lacking is None else lacking
            donors = np.floor(events.draws(2**62) * len(self.donor_masses))
            for name in self.gaps:
                lent = self.scalings[name](self.donors[name], self.donor_masses)
                lent = np.interp(donors, np.arange(len(lent)), lent)
                inputs[name] = np.where(lacking, lent, inputs[name])
        return {name: values.astype(np.float32) for name, values in inputs.items()}

    def only(self, names: Sequence[str]) -> Decorrelation:
        gaps = {name: each for name, each in self.gaps.items() if name in names}
        peaks = {name: each for name, each in self.false_peaks.items() if name in names}
        scalings = {name: self.scalings[name] for name in names}
        return replace(self, scalings=scalings, gaps=gaps, false_peaks=peaks)

    def without(self, reasons: Mapping[str, str]) -> Decorrelation:
        kept = self.only([name for name in self.scalings if name not in reasons])
        return replace(kept, left_out={**self.left_out, **reasons})

    def summary(self) -> Summary:
        taken = {name: scaling.describe() for name, scaling in self.scalings.items()}
        return Summary("Decorrelation", f"There are {len(taken)} inputs.", taken | self.left_out)


def decorrelate(
    samples: Samples,
    features: Sequence[str],
    construction: Construction | None = None,
    unscaled: Sequence[str] = (),
    drop_leaks: bool = False,
) -> Decorrelation:
    """Features that are `unscaled` keep their own scale, and so do all of a plain classifier."""
    formula, enabled = construction.function if construction else None, samples.decorrelated
    plain = Decorrelation(samples.names, formula, {}, {}, {})
    names = list(dict.fromkeys([*features, *([CONSTRUCTED] if construction else [])]))
    samples = samples.continuum
    background, data = samples.background, plain.features(samples.data)
    columns = plain.features(background)
    following = (n for n in names if enabled and follows_the_mass(columns[n], background.mass))
    left_out = dict.fromkeys(following, "it follows the mass")
    events, labels = training_events(samples)
    sample = sample_of({n: e for n, e in samples.table(events).items() if n in features}, labels)
    left_out |= {name: f"it is {why}" for name, why in idle_columns(sample).items()}
    if drop_leaks:
        left_out |= dict.fromkeys(leaking_columns(sample), "it gives the label away")
    if not (names := [name for name in names if name not in left_out]):
        reasons = "; ".join(f"{name}: {why}" for name, why in left_out.items())
        raise InputError(f"no feature is left for the classifier ({reasons})")

    # A strong signal would pull the medians towards itself.
    beside = beside_peaks(samples.data, samples.data, samples)
    fitted = np.ones(len(background), bool) if samples.simulated else beside
    candidates, scalings, gaps, peaks = {}, dict[str, MassScaling](), {}, {}
    whole, where = np.ones(len(background), bool), (samples.data, samples.span)
    for name in names:
        values, seen = columns[name], data[name]
        # The data decide, since a simulation may lack a step, or the events to show it.
        is_rough = enabled and not is_smooth(kinds := _kinds(seen), samples)
        if is_rough and name in unscaled:
            peaks[name] = FalsePeak(*roughest(*tally(kinds, *where), samples)[:2])
        elif is_rough:
            found = _telling_gaps(seen, beside, samples)
            if found is None or np.sum(whole & ~_is_gap(values, found)) < _DONORS:
                left_out[name] = ROUGH
                continue
            values, seen = (np.where(_is_gap(e, found), np.nan, e) for e in (values, seen))
            gaps[name], whole = found, whole & ~np.isnan(values)
        listed = candidate_scalings(values[fitted], background[fitted], samples.span)
        is_free = enabled and name not in unscaled
        other = steadier(listed, seen, *where) if is_free else PowerScaling()
        candidates[name] = list({each.describe(): each for each in (*listed, other)}.values())
        # Where something slides either way, only the networks can tell which of the two matters.
        is_free &= other is not listed[0]
        is_unsafe = is_free and sliding(other, listed, seen, *where).max() > ROUGH_Z
        scalings[name] = listed[0] if is_unsafe else other
    rows = fixed_generator().choice(np.flatnonzero(whole), _DONORS if gaps else 0, replace=False)
    donors = {name: columns[name][rows].astype(float) for name in gaps}
    chosen = scalings, peaks, left_out, candidates, tuple(unscaled)
    return Decorrelation(plain.columns, plain.formula, *chosen, gaps, donors, background.mass[rows])


def _spikes(values: np.ndarray) -> np.ndarray:
    """Every value of a count or a flag, or else those that far more events have than any other."""
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    return levels if len(levels) < FEWEST_VALUES else levels[counts > 10 * np.quantile(counts, 0.9)]


def _kinds(values: np.ndarray) -> np.ndarray:
    """A number for each spike, one for missing values, and one for all the rest."""
    marked = np.where(_is_gap(values, _spikes(values)), values, np.inf)
    return np.unique(marked, return_inverse=True)[1]


def _is_gap(values: np.ndarray, placeholders: ArrayLike) -> BoolArray:
    return np.isnan(values) | np.isin(values, placeholders)


def _telling_gaps(
    values: np.ndarray, fitted: BoolArray, samples: Samples
) -> tuple[float, ...] | None:
    """The placeholder, if any, that must be filled like missing values to make a feature smooth."""
    for placeholders in [(), *((each,) for each in _spikes(values).tolist())]:
        gap = _is_gap(values, placeholders)
        if gap.any() and len(np.unique(values[~gap])) > 1:
            rows = fitted & ~gap
            scaling = candidate_scalings(values[rows], samples.data[rows], samples.span)[0]
            filled = scaling(values, samples.data.mass)
            filled[gap] = fixed_generator().choice(filled[~gap], gap.sum())
            if is_smooth(_kinds(filled), samples) and is_smooth(quantile_codes(filled, 5), samples):
                return placeholders
    return None


def follows_the_mass(values: np.ndarray, mass: FloatArray) -> bool:
    """Whether a feature is little more than a function of the mass."""
    known = glance(np.flatnonzero(np.isfinite(values)))
    if len(known) < FEWEST_VALUES:
        return False
    ranks = np.searchsorted(np.sort(values[known]), values[known])
    neighbours = np.abs(np.diff(ranks[np.argsort(mass[known])])).mean()
    strangers = np.abs(np.diff(fixed_generator().permutation(ranks))).mean()
    return bool(neighbours < _DETERMINED * strangers)
