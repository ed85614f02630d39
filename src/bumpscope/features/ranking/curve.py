"""The figures of merit against the number of features, and where they level off."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bumpscope.features.inputs.sample import Truth
from bumpscope.features.metrics.distributions import Overtraining, overtraining
from bumpscope.features.metrics.reach import Reach, Yields, best_cut, reach_at
from bumpscope.features.metrics.roc import Area, area, entropy_reduction, log_score
from bumpscope.features.ranking.task import RankingTask
from bumpscope.progress import progress_bar

# The plateau starts where 1 - AUC is within this fraction of its least value.
_PLATEAU_TOLERANCE = 0.01
# Gains below a fifth of that are too small to matter, however well they are measured.
_GAIN_TOLERANCE = 0.002


@dataclass(frozen=True)
class RankingCurve:
    """Entry k-1 of each list is for the best k features. `scored` holds training, then test.

    `bounds` says which of the `reaches` are only lower bounds.
    """

    areas: list[Area]
    reaches: list[Reach]
    bounds: list[bool]
    information: list[float]
    scored: list[tuple[np.ndarray, np.ndarray]]
    truths: tuple[Truth, Truth]

    @cached_property
    def plateau(self) -> int:
        first = plateau(self.areas)
        if not any(self.bounds[first - 1 :]):
            return first
        # The significance comes from a far tail, where a feature may help and hardly move the AUC.
        return max(first, plateau([log_score(test, self.truths[1]) for _, test in self.scored]))

    def is_idle(self, index: int) -> bool:
        if index == 0:
            top = max(self.areas, key=lambda point: point.value)
            return top.value - 0.5 < 3 * top.error
        gains = _beats(self.areas[index], self.areas[index - 1], _GAIN_TOLERANCE, sigmas=3)
        return index >= self.plateau and not gains

    def overtraining(self) -> Overtraining:
        """The check for the classifier at the plateau."""
        train, test = zip(self.scored[self.plateau - 1], self.truths, strict=True)
        return overtraining(train, test)


def plateau(areas: list[Area]) -> int:
    """The first place, counted from 1, that the best point of a curve does not clearly beat."""
    top = max(areas, key=lambda point: point.value)
    return next(k for k, point in enumerate(areas, 1) if not _beats(top, point, _PLATEAU_TOLERANCE))


def _beats(better: Area, worse: Area, tolerance: float, sigmas: float = 2) -> bool:
    gain = better - worse
    return gain.value > max(sigmas * gain.error, tolerance * (1 - better.value), 1e-9)


def measure(logits: Iterable[np.ndarray], task: RankingTask, yields: Yields | None) -> RankingCurve:
    """Cuts are chosen on the validation events; every figure comes from the test events."""
    parts = task.split.train_check, task.split.validation, task.split.test
    train, validation, test = (task.sample.truth[rows] for rows in parts)
    curve = RankingCurve([], [], [], [], [], (train, test))
    for scores in progress_bar(task.size, "classifiers", logits):
        seen, held, unseen = np.split(scores, np.cumsum([len(train), len(validation)]))
        curve.areas.append(area(unseen, test))
        curve.information.append(entropy_reduction(unseen, test))
        curve.scored.append((seen.copy(), unseen.copy()))
        if yields is not None:
            cut, is_bound = best_cut(held, validation, yields)
            curve.reaches.append(reach_at(cut, unseen, test, yields))
            curve.bounds.append(is_bound)
    return curve
