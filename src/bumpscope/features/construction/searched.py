"""Search for formulas of each length, judge them on held-out events, and choose one."""

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.features.construction.job import Job
from bumpscope.features.construction.regression import linear_part
from bumpscope.features.construction.result import Construction, FormulaScore
from bumpscope.features.construction.search import search
from bumpscope.features.inputs.sample import Sample, Split
from bumpscope.features.ranking.curve import plateau


def run(job: Job, max_terms: int, given: tuple[str, ...]) -> Construction:
    sample, split = job.sample, job.split
    offset = linear_part(_out_of_fold(sample.only(given), split)) if given else None
    train = sample.only(job.columns).take(split.train)
    sums = search(train, job.objects, offset, max_terms, np.random.default_rng([job.seed, 1]))
    formulas = [job.formula(found.coefficients, found.terms) for found in sums]
    vectors = job.objects.read(sample.columns, ())
    values = [formula.of(vectors) for formula in formulas]
    scores, baseline = values, None
    if given:
        known = sample.only(given)
        baseline = job.area(_held_out_scores(known, split), split.test).estimate
        scores = [_held_out_scores(known.adding({"": each}), split) for each in values]
    tradeoff = []
    for formula, score in zip(formulas, scores, strict=True):
        measured = job.area(score, split.test)
        tradeoff.append(
            FormulaScore(len(formula.terms), formula.text, measured.value, measured.error, formula)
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
    from bumpscope.features.models.trees import fit_trees, matrix

    first = sample.truth[split.train].event % 2 == 0
    halves = split.train[first], split.train[~first]
    trees = (fit_trees(sample, Split(half, split.validation, split.test)) for half in halves[::-1])
    scores = np.empty(len(first))
    scores[first], scores[~first] = (
        each(matrix(sample, half)) for each, half in zip(trees, halves, strict=True)
    )
    return scores


def _held_out_scores(sample: Sample, split: Split) -> FloatArray:
    """Trees' log odds for the validation and test events."""
    from bumpscope.features.models.trees import fit_trees, matrix

    rows = np.concatenate([split.validation, split.test])
    scores = np.full(len(sample.truth), np.nan)
    scores[rows] = fit_trees(sample, split)(matrix(sample, rows))
    return scores
