"""The events of a construction, and the figures that both forms report."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.features.formulas.formula import Formula, Term
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.sample import Sample, Split
from bumpscope.features.inputs.thinning import fixed_generator, thinned
from bumpscope.features.inputs.units import Magnitudes, magnitudes_of
from bumpscope.features.metrics.distributions import shapes
from bumpscope.features.metrics.roc import Area, area


@dataclass(frozen=True)
class Job:
    sample: Sample
    split: Split
    objects: Objects
    columns: tuple[str, ...]
    masses: np.ndarray
    incomplete: int
    seed: int

    def training_on(self, most: int) -> "Job":
        """With at most about so many training events, and every held-out one."""
        train, validation, test = self.split.train, self.split.validation, self.split.test
        if len(train) <= most:
            return self
        kept, truth = thinned(self.sample.truth[train], most, fixed_generator())
        rows = np.concatenate([train[kept], validation, test])
        sample = self.sample.take(rows)
        weights = np.concatenate([truth.weights, sample.truth.weights[len(kept) :]])
        sample = replace(sample, truth=replace(sample.truth, weights=weights))
        split = Split(*np.split(np.arange(len(rows)), np.cumsum([len(kept), len(validation)])))
        return replace(self, sample=sample, split=split, masses=self.masses[rows])

    def formula(self, coefficients: Iterable[float], terms: Iterable[Term]) -> Formula:
        parts = tuple(map(float, coefficients)), tuple(terms)
        quantities = [quantity for term in parts[1] for quantity in term.quantities]
        charges = {quantity.charge for quantity in quantities}
        objects = replace(
            self.objects, charged=tuple(n for n in self.objects.charged if n in charges)
        )
        columns = tuple(objects.columns(self.columns))
        formula = Formula(*parts, objects, columns, self.sample.placeholders)
        # Without such a constant, other units only multiply the formula's value.
        if any(q.dimension and q.centre for q in quantities):
            return replace(formula, magnitudes=self.magnitudes)
        return formula

    @cached_property
    def magnitudes(self) -> dict[str, Magnitudes]:
        return magnitudes_of(self.sample.only(self.columns), self.split.train)

    def area(self, scores: np.ndarray, rows: IntArray) -> Area:
        return area(scores[rows], self.sample.truth[rows])

    def fields(self, formula: Formula, scores: np.ndarray, shown: FloatArray) -> dict[str, Any]:
        """What every `Feature` holds. `scores` are higher for signal, and `shown` is plotted."""
        test, truth = self.split.test, self.sample.truth
        measured = self.area(scores, test)
        by_mass = {}
        for mass in np.unique(self.masses[test][truth.is_signal[test]]):
            rows = test[~truth.is_signal[test] | (self.masses[test] == mass)]
            if truth[rows].totals[1] > 0:
                by_mass[f"{mass:.7g}"] = self.area(scores, rows).estimate
        return {
            "formula": formula.text,
            "latex": formula.latex,
            "numpy": formula.numpy,
            "root": formula.root,
            "function": formula,
            "auc": measured.value,
            "auc_error": measured.error,
            "auc_by_mass": by_mass,
            "distribution": shapes(shown, truth),
            "events": self.split.sizes,
            "incomplete": self.incomplete,
            "seed": self.seed,
            "copies": truth.copies,
        }
