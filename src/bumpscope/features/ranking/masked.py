"""The default: one network, trained on random subsets of its inputs, stands in for all."""

import numpy as np

from bumpscope.arrays import BoolArray
from bumpscope.features.metrics.judge import HeldOutJudge
from bumpscope.features.models.learner import Learner, always
from bumpscope.features.models.network import Layers
from bumpscope.features.ranking.greedy import choose
from bumpscope.features.ranking.task import Outcome, RankingTask

# A few features hold finer detail than a shared network learns, so each small set gets a short
# training of its own. Larger sets would only overfit.
_TUNED_SETS = 8
_TUNED_SHARE = 0.05
_TUNED_PACE = 0.2


def run(task: RankingTask) -> Outcome:
    learner = Learner.of(task.sample, task.split, task.network, task.rng)
    general = learner.fit_subsets()
    judge = HeldOutJudge.of(learner.held_truth, task.rng)

    def loss(shown: frozenset[int]) -> np.ndarray:
        return learner.loss(judge, general, learner.mask(shown))

    choices = choose(loss, judge, features=learner.features, size=task.size, kept=task.kept)
    leading = learner.leading(choices)
    # In a wide table, the few leading features would otherwise be seen alone too seldom.
    chances = 1 / np.sqrt(np.arange(task.size) + 10)
    refined = learner.refine(general, leading, chances / chances.sum())

    def tuned(count: int, mask: BoolArray) -> Layers:
        if count > _TUNED_SETS:
            return refined
        return learner.fit(always(mask), refined, share=_TUNED_SHARE, pace=_TUNED_PACE)

    values, masks = learner.scaled(task.scored), enumerate(leading[:, None], 1)
    return choices, (learner.engine.predict(tuned(n, mask), values, mask) for n, mask in masks)
