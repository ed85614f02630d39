"""A classifier's inputs: the features, each with the mass taken out of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.features.construction.result import Construction
from bumpscope.features.formulas.formula import Formula
from bumpscope.features.inputs.sample import sample_of
from bumpscope.features.inputs.thinning import fixed_generator
from bumpscope.features.metrics.screening import leaking_columns
from bumpscope.pipeline.decorrelation.matching import training_events
from bumpscope.pipeline.decorrelation.mixing import HARMLESS_Z, FalsePeak, mixings
from bumpscope.pipeline.decorrelation.scaling import (
    FEWEST_VALUES,
    GLANCE,
    MassScaling,
    PowerScaling,
    candidate_scalings,
)
from bumpscope.pipeline.events.samples import EventSet, Samples
from bumpscope.pipeline.events.spectra import strong_peaks
from bumpscope.result import Result
from bumpscope.summary import Summary, Table

CONSTRUCTED = "constructed"
# Neighbours in mass differ by less than this share of what strangers do.
_DETERMINED = 0.1


@dataclass(frozen=True, repr=False, eq=False)
class Decorrelation(Result):
    """`scalings` has each input, made from the events' `columns` or by the `formula`.

    `false_peaks` are what mixed events foretell of a cut on each, and `left_out` says why a feature
    is no input. `candidates` are the scalings to choose from, and the user has fixed `unscaled`.
    """

    columns: tuple[str, ...]
    formula: Formula | None
    scalings: dict[str, MassScaling]
    false_peaks: dict[str, FalsePeak]
    left_out: dict[str, str]
    candidates: dict[str, list[MassScaling]] = field(default_factory=dict)
    unscaled: tuple[str, ...] = ()

    def features(self, events: EventSet) -> dict[str, np.ndarray]:
        table = dict(zip(self.columns, events.values, strict=True))
        if self.formula is not None:
            table.setdefault(CONSTRUCTED, self.formula(table))
        return table

    def inputs(self, events: EventSet) -> dict[str, np.ndarray]:
        table = self.features(events)
        return {
            name: scaling(table[name], events.mass).astype(np.float32)
            for name, scaling in self.scalings.items()
        }

    def only(self, names: Sequence[str]) -> Decorrelation:
        return replace(
            self,
            scalings={name: self.scalings[name] for name in names},
            false_peaks={name: self.false_peaks[name] for name in names},
        )

    def summary(self) -> Summary:
        rows = [(name, scaling.describe()) for name, scaling in self.scalings.items()]
        return Summary(
            "Decorrelation",
            f"The classifier takes {len(rows)} of {len(rows) + len(self.left_out)} features.",
            tables=[Table("The classifier's inputs", ("feature", "taken"), rows)] * bool(rows),
            notes=[f"the feature {name} is left out: {why}" for name, why in self.left_out.items()],
        )


def decorrelate(
    samples: Samples,
    features: Sequence[str],
    construction: Construction | None = None,
    unscaled: Sequence[str] = (),
    enabled: bool = True,
    drop_leaks: bool = False,
) -> Decorrelation:
    """Features that are `unscaled`, or all unless `enabled`, are only checked."""
    plain = Decorrelation(
        samples.names, construction.function if construction else None, {}, {}, {}
    )
    names = list(dict.fromkeys([*features, *[CONSTRUCTED] * bool(construction)]))
    samples = samples.continuum
    background = samples.background
    columns = plain.features(background)
    left_out = {
        name: "it follows the mass"
        for name in names
        if enabled and follows_the_mass(columns[name], background.mass)
    }
    if drop_leaks:
        events, labels = training_events(samples, enabled)
        leaks = leaking_columns(sample_of(samples.table(events), labels, columns=features))
        left_out |= dict.fromkeys(leaks, "it gives the label away")
    if not (names := [name for name in names if name not in left_out]):
        reasons = "; ".join(f"{name}: {why}" for name, why in left_out.items())
        raise InputError(f"no feature is left for the classifier ({reasons})")

    rows = background.beside([] if samples.simulated else strong_peaks(background, samples))
    mass, weights = background.mass[rows], background.weights[rows]
    candidates = {
        n: candidate_scalings(columns[n][rows], mass, weights, samples.span) for n in names
    }
    tables = plain.features(samples.data), plain.features(samples.signal)
    scalings: dict[str, MassScaling] = {}
    peaks = {}
    for name, mixing in mixings(samples, *tables, candidates):
        if name in unscaled or not enabled:
            scalings[name], peaks[name] = PowerScaling(), mixing.false_peak(PowerScaling())
            continue
        scaling, peak = mixing.safe_scaling()
        if peak.z < HARMLESS_Z:
            scalings[name], peaks[name] = scaling, peak
        else:
            left_out[name] = unsafe(peak)
    return Decorrelation(
        plain.columns, plain.formula, scalings, peaks, left_out, candidates, tuple(unscaled)
    )


def unsafe(peak: FalsePeak) -> str:
    """Why a feature is left out."""
    return (
        "however it is scaled, a narrow part of the background slides through it, and a cut on it "
        f"could make a false peak of {peak.z:.1f}σ at {peak.mass:.4g}"
    )


def follows_the_mass(values: np.ndarray, mass: FloatArray) -> bool:
    """Whether a feature is little more than a function of the mass."""
    known = np.flatnonzero(np.isfinite(values))
    known = known[:: 1 + len(known) // GLANCE]
    if len(known) < FEWEST_VALUES:
        return False
    ranks = np.searchsorted(np.sort(values[known]), values[known])
    neighbours = np.abs(np.diff(ranks[np.argsort(mass[known])])).mean()
    strangers = np.abs(np.diff(fixed_generator().permutation(ranks))).mean()
    return bool(neighbours < _DETERMINED * strangers)
