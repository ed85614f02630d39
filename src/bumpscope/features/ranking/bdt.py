"""The paper's comparison: boosted trees, with features ranked by the cost of shuffling each."""

import numpy as np

from bumpscope.features.inputs.thinning import thinned
from bumpscope.features.metrics.judge import Choice, HeldOutJudge
from bumpscope.features.models.trees import fit_trees, matrix, tree_scores
from bumpscope.features.ranking.task import Outcome, RankingTask


def run(task: RankingTask) -> Outcome:
    sample, split = task.sample, task.split
    trees = fit_trees(sample, split)
    rows, truth = thinned(sample.truth[split.validation], 50_000, task.rng)
    judge = HeldOutJudge.of(truth, task.rng)
    values = matrix(sample, split.validation[rows])
    shuffle = task.rng.permutation(len(values))

    def loss_when_shuffled(feature: int) -> np.ndarray:
        shuffled = values.copy()
        shuffled[:, feature] = values[shuffle, feature]
        return judge.loss(trees(shuffled))

    costs = {f: loss_when_shuffled(f) for f in range(task.kept, len(sample.names))}
    choices = [Choice(feature) for feature in range(task.kept)]
    while len(choices) < task.size:
        choices.append(judge.choice(costs))
        del costs[choices[-1].feature]
    order = [sample.names[choice.feature] for choice in choices]
    leading = (sample.only(order[: count + 1]) for count in range(len(order)))
    return choices, (tree_scores(each, split, task.scored) for each in leading)
