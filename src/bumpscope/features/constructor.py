"""Constructing a feature from four-vectors, by a search or as the paper's quadratic form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.errors import InputError, check_choice
from bumpscope.features.construction import Candidate, Construction, QuadraticConstruction
from bumpscope.features.curve import plateau
from bumpscope.features.distributions import shapes
from bumpscope.features.formulas.formula import Formula, Objects, Term, significant
from bumpscope.features.formulas.quantities import Quantity
from bumpscope.features.formulas.regression import linear_part
from bumpscope.features.formulas.search import search
from bumpscope.features.ranker import Plan, rank_sample
from bumpscope.features.ranking import Comparison
from bumpscope.features.roc import Area, area
from bumpscope.features.sample import Sample, Split, sample_of
from bumpscope.features.table import (
    PLACEHOLDERS,
    TableLike,
    column,
    named_columns,
    names_of,
    numbers,
)
from bumpscope.toys.seeds import Seed, seed_of

FORMS = ("search", "quadratic")
MAX_OBJECTS = 12
MAX_TERMS = 12
_MAX_MASSES = 100


def construct(
    table: TableLike,
    labels: Any,
    objects: str | Iterable[str],
    missing: str | None = None,
    form: str = "search",
    rng: Seed = 0,
    *,
    weights: Any = None,
    masses: Any = None,
    max_terms: int = 6,
    given: str | Iterable[str] = (),
    compare: bool = True,
    placeholders: Sequence[float] = PLACEHOLDERS,
    signal_label: object = None,
) -> Construction | QuadraticConstruction:
    """Build one feature that tells signal from background.

    The object "l1" is the columns `l1_e, l1_px, l1_py, l1_pz`, or `l1_pt, l1_eta, l1_phi` with
    `l1_e` or `l1_mass` if it is not massless. `missing="met"` is `met_px, met_py`, or `met_pt,
    met_phi`. `labels`, `weights` and `masses`, each event's signal mass, are arrays or column names.

    `form="search"` looks for a sum of up to `max_terms` terms, or for the one that adds most to
    the columns `given`. `form="quadratic"` fits the paper's form, and with `compare` sets it
    against the invariant mass in networks and trees.
    """
    check_choice("form", form, FORMS)
    named, given = Objects(names_of(objects), missing), names_of(given)
    if not 1 <= len(named.visible) <= MAX_OBJECTS or missing in named.visible:
        raise InputError(
            f"objects must name 1 to {MAX_OBJECTS} objects other than the missing momentum; "
            f"got {', '.join(named.visible) or 'none'}"
        )
    if not (isinstance(max_terms, int | np.integer) and 1 <= max_terms <= MAX_TERMS):
        raise InputError(
            f"max_terms must be a whole number from 1 to {MAX_TERMS}; got {max_terms!r}"
        )
    if given and form != "search":
        raise InputError('given features need form="search"')
    available = named_columns(table)
    columns = tuple(named.columns(list(available)))
    sample = sample_of(
        available,
        labels,
        weights,
        columns=columns + given,
        placeholders=placeholders,
        signal_label=signal_label,
    )
    complete = ~np.any([np.isnan(sample.values(name)) for name in columns], axis=0)
    masses = _masses(available, masses, sample)
    sample, seed = sample.take(complete), seed_of(rng)
    job = _Job(
        sample=sample,
        split=sample.split(np.random.default_rng(seed)),
        objects=named,
        columns=columns,
        masses=None if masses is None else masses[complete],
        incomplete=int(np.sum(~complete)),
        seed=seed,
    )
    # An event may have a zero momentum, whose direction and ratios are undefined.
    with np.errstate(divide="ignore", invalid="ignore"):
        return _searched(job, max_terms, given) if form == "search" else _quadratic(job, compare)


def _masses(table: dict[str, Any], masses: Any, sample: Sample) -> np.ndarray | None:
    if masses is None:
        return None
    values = numbers(column(table, masses) if isinstance(masses, str) else masses, "masses")
    if len(values) != len(sample.truth):
        raise InputError(f"expected {len(sample.truth):,} masses, one a row; got {len(values):,}")
    if (count := len(np.unique(values[sample.truth.is_signal]))) > _MAX_MASSES:
        raise InputError(
            f"masses must hold at most {_MAX_MASSES} nominal signal masses; got {count:,} values"
        )
    return values


@dataclass(frozen=True)
class _Job:
    sample: Sample
    split: Split
    objects: Objects
    columns: tuple[str, ...]
    masses: np.ndarray | None
    incomplete: int
    seed: int

    def formula(self, coefficients: Iterable[float], terms: Iterable[Term]) -> Formula:
        parts = tuple(map(float, coefficients)), tuple(terms)
        return Formula(*parts, self.objects, self.columns, self.sample.placeholders)

    def area(self, scores: np.ndarray, rows: IntArray) -> Area:
        return area(scores[rows], self.sample.truth[rows])

    def fields(self, formula: Formula, scores: np.ndarray, shown: FloatArray) -> dict[str, Any]:
        """What every `Feature` holds. `scores` are higher for signal, and `shown` is plotted."""
        test, truth = self.split.test, self.sample.truth
        measured = self.area(scores, test)
        by_mass = {}
        if self.masses is not None:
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
        }


def _searched(job: _Job, max_terms: int, given: tuple[str, ...]) -> Construction:
    sample, split = job.sample, job.split
    offset = linear_part(_out_of_fold(sample.only(given), split)) if given else None
    train = sample.only(job.columns).take(split.train)
    sums = search(train, job.objects, offset, max_terms, np.random.default_rng([job.seed, 1]))
    formulas = [job.formula(found.coefficients, found.terms) for found in sums]
    values = [formula(sample.columns) for formula in formulas]
    scores, baseline = values, None
    if given:
        known = sample.only(given)
        baseline = job.area(_held_out_scores(known, split), split.test).estimate
        scores = [_held_out_scores(known.adding({"": each}), split) for each in values]
    tradeoff = []
    for formula, score in zip(formulas, scores, strict=True):
        measured = job.area(score, split.test)
        tradeoff.append(
            Candidate(len(formula.terms), formula.text, measured.value, measured.error, formula)
        )
    chosen = plateau([job.area(score, split.validation) for score in scores]) - 1
    return Construction(
        **job.fields(formulas[chosen], scores[chosen], values[chosen]),
        terms=tradeoff[chosen].terms,
        tradeoff=tuple(tradeoff),
        given=given,
        baseline=baseline,
    )


def _out_of_fold(sample: Sample, split: Split) -> FloatArray:
    """Trees' log odds for the training events, each half scored by trees grown on the other."""
    from bumpscope.features.trees import fit_trees, matrix

    halves = np.array_split(split.train, 2)
    trees = (fit_trees(sample, Split(half, split.validation, split.test)) for half in halves[::-1])
    return np.concatenate(
        [each(matrix(sample, half)) for each, half in zip(trees, halves, strict=True)]
    )


def _held_out_scores(sample: Sample, split: Split) -> FloatArray:
    """Trees' log odds for the validation and test events."""
    from bumpscope.features.trees import fit_trees, matrix

    rows = np.concatenate([split.validation, split.test])
    scores = np.full(len(sample.truth), np.nan)
    scores[rows] = fit_trees(sample, split)(matrix(sample, rows))
    return scores


def _quadratic(job: _Job, compare: bool) -> QuadraticConstruction:
    from bumpscope.features.formulas.quadratic import fit_quadratic

    sample, split = job.sample, job.split
    seen = np.concatenate([split.train, split.validation])
    total = sum(job.objects.read(sample.take(seen).columns, ()).values())
    rng = np.random.default_rng([job.seed, 1])
    coefficients, errors = fit_quadratic(total, sample.truth[seen], rng)
    squares = [
        Term((Quantity(kind, (job.objects.names,)),) * 2) for kind in ("e", "px", "py", "pz")
    ]
    formula, rounded = (
        job.formula((significant(value, digits) for value in coefficients), squares)
        for digits in (4, 1)
    )

    def oriented(values: FloatArray) -> FloatArray:
        return values if job.area(values, seen).value >= 0.5 else -values

    vectors = job.objects.read(sample.columns, ())
    values, mass = formula.of(vectors), sum(vectors.values()).mass
    root, scores = np.sign(values) * np.sqrt(np.abs(values)), oriented(values)
    return QuadraticConstruction(
        **job.fields(formula, scores, root),
        coefficients=np.array(formula.coefficients),
        coefficient_errors=errors,
        rounded=np.array(rounded.coefficients),
        rounded_auc=job.area(oriented(rounded.of(vectors)), split.test).estimate,
        signal_is_high=scores is values,
        mass_auc=job.area(oriented(mass), split.test).estimate,
        mass_distribution=shapes(mass, sample.truth),
        comparison=_compared(job, {"√F": root, "mass": mass}) if compare else {},
    )


def _compared(job: _Job, rivals: dict[str, FloatArray]) -> dict[str, Comparison]:
    """Each rival first, then the objects' raw features in order of what they add to it."""
    raw = {
        f"{name}_{part}": getattr(vector, part)
        for name, vector in job.objects.read(job.sample.columns, ()).items()
        for part in ("pt", "eta", "phi")
        if (name, part) != (job.objects.missing, "eta")
    }
    samples = {name: Sample({name: rivals[name]} | raw, job.sample.truth, ()) for name in rivals}
    return {
        classifier: Comparison(
            {
                name: rank_sample(sample, job.split, Plan(method, keep=(name,)), job.seed)
                for name, sample in samples.items()
            }
        )
        for classifier, method in (("network", "masked"), ("trees", "bdt"))
    }
