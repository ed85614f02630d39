"""The default: one network, trained on random subsets of its inputs, stands in for all."""

import numpy as np

from bumpscope.features.judge import Judge
from bumpscope.features.learner import Learner
from bumpscope.features.methods.greedy import choose
from bumpscope.features.methods.task import Outcome, Task
from bumpscope.features.network import masked_forward
from bumpscope.features.training import predict


def run(task: Task) -> Outcome:
    learner = Learner(task.sample, task.split, task.network, task.rng)
    general = learner.fit_subsets()
    judge = Judge(learner.held_truth, task.rng)
    choices = choose(
        lambda shown: judge.loss(
            predict(masked_forward, general, learner.held_values, learner.mask(shown))
        ),
        judge,
        features=learner.features,
        size=task.size,
        kept=task.kept,
    )
    order = [choice.feature for choice in choices]
    leading = np.concatenate([learner.mask(order[: k + 1]) for k in range(task.size)])
    # In a wide table, the few leading features would otherwise be seen alone too seldom.
    chances = 1 / np.sqrt(np.arange(task.size) + 10)
    refined = learner.refine(general, leading, chances / chances.sum())
    values = learner.scaled(task.scored)
    return Outcome(choices, (predict(masked_forward, refined, values, m[None]) for m in leading))
