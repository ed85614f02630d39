"""The paper's method: the features not yet chosen share one neuron, and the heaviest is next."""

from typing import Any

import numpy as np

from bumpscope.features.metrics.judge import Choice, HeldOutJudge
from bumpscope.features.models.jax_engine import JaxEngine
from bumpscope.features.models.learner import Learner, always
from bumpscope.features.models.network import Layers, forward, masked_inputs
from bumpscope.features.ranking.task import Outcome, RankingTask
from bumpscope.progress import progress_bar

_CONTENDERS = 3


def run(task: RankingTask) -> Outcome:
    learner = Learner.of(task.sample, task.split, task.network, task.rng)
    judge = HeldOutJudge.of(learner.held_truth, task.rng)
    choices = [Choice(feature) for feature in range(task.kept)]
    for _ in progress_bar(task.size - task.kept, "features", range(task.kept, task.size)):
        choices.append(_next(learner, judge, [choice.feature for choice in choices]))
    values, masks = learner.scaled(task.scored), learner.leading(choices)[:, None]
    return choices, (learner.engine.predict(learner.fit(always(m)), values, m) for m in masks)


def _with_bottleneck(parameters: tuple[Layers, Any], values: Any, shown: Any) -> Any:
    layers, neuron = parameters
    xp = values.__array_namespace__()
    squeezed = xp.where(shown | xp.isnan(values), 0, values) @ neuron
    return forward(layers, xp.concat([masked_inputs(values, shown), squeezed[:, None]], axis=1))


def _next(learner: Learner, judge: HeldOutJudge, chosen: list[int]) -> Choice:
    left = [feature for feature in range(learner.features) if feature not in chosen]
    if len(left) == 1:
        return Choice(left[0])
    mask, engine = learner.mask(chosen), JaxEngine(_with_bottleneck)
    start = (
        learner.sized.initial_layers(2 * learner.features + 1, learner.rng),
        learner.rng.normal(scale=0.01, size=learner.features).astype(np.float32),
    )
    layers, neuron = learner.fit(always(mask), start, engine=engine)
    heaviest = sorted(left, key=lambda feature: -abs(float(neuron[feature])))[:_CONTENDERS]

    # Weights have no errors, so the choice's firmness is judged by the loss without each weight.
    def loss_without(feature: int) -> np.ndarray:
        cut = layers, neuron * ~learner.mask([feature])[0]
        return judge.loss(engine.predict(cut, learner.held_values, mask))

    return judge.choice({feature: loss_without(feature) for feature in heaviest}, heaviest[0])
