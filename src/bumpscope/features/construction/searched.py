"""Search for formulas of each length, judge them on held-out events, and choose one."""

from dataclasses import replace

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
    formulas = [job.formula(*found) for found in search(job, offset, max_terms)]
    vectors = job.objects.read(sample.columns, ())
    values = [formula.of(vectors) for formula in formulas]
    scores, baseline = values, None
    if given:
        known = sample.only(given)
        baseline = job.area(_held_out_scores(known, split), split.test).estimate
        scores = [_held_out_scores(known.adding({"": each}), split) for each in values]
    measured = (job.area(score, split.test) for score in scores)
    tradeoff = [
        FormulaScore(len(formula.terms), formula.text, auc.value, auc.error, formula)
        for formula, auc in zip(formulas, measured, strict=True)
    ]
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
    from bumpscope.features.models.trees import tree_scores

    even, scores = sample.truth[split.train].event % 2 == 0, np.empty(len(split.train))
    for half in (even, ~even):
        others = replace(split, train=split.train[~half])
        scores[half] = tree_scores(sample, others, split.train[half])
    return scores


def _held_out_scores(sample: Sample, split: Split) -> FloatArray:
    """Trees' log odds for the validation and test events."""
    from bumpscope.features.models.trees import tree_scores

    rows = np.concatenate([split.validation, split.test])
    scores = np.full(len(sample.truth), np.nan)
    scores[rows] = tree_scores(sample, split, rows)
    return scores
