"""Ordering features, given the loss of any set of them.

Forward selection takes the feature that lowers the loss most, so a copy of a chosen feature sinks.
It is blind to features that help only together; backward elimination is not, and proposes those.
"""

import heapq
from collections.abc import Callable
from functools import cache

from bumpscope.arrays import FloatArray
from bumpscope.features.metrics.judge import Choice, HeldOutJudge
from bumpscope.progress import progress_bar

Loss = Callable[[frozenset[int]], FloatArray]

_SHORTLIST = 8
_LARGEST_GROUP = 4


def choose(loss: Loss, judge: HeldOutJudge, *, features: int, size: int, kept: int) -> list[Choice]:
    """The first `size` features. Takes of the order of n log n losses for n features."""
    loss = cache(loss)
    needed = _backward_order(loss, features, kept)
    choices = [Choice(feature) for feature in range(kept)]
    gains: dict[int, FloatArray] = {}
    with progress_bar(size - kept, "features") as bar:
        while len(choices) < size:
            chosen = frozenset(choice.feature for choice in choices)
            left = [feature for feature in needed if feature not in chosen]
            candidates = left
            # Gains change slowly once a few features are in, so all are measured only now and then.
            if (len(chosen) - kept).bit_count() > 1:
                promising = sorted(left, key=lambda feature: -gains[feature].sum())[:_SHORTLIST]
                candidates = list(dict.fromkeys(promising + left[:_LARGEST_GROUP]))
            fresh = {feature: loss(chosen) - loss(chosen | {feature}) for feature in candidates}
            gains |= fresh
            step = _group(loss, judge, chosen, left, fresh) or [judge.choice(fresh)]
            choices += step
            bar.update(len(step))
    return choices[:size]


def _group(
    loss: Loss,
    judge: HeldOutJudge,
    chosen: frozenset[int],
    left: list[int],
    gains: dict[int, FloatArray],
) -> list[Choice]:
    """The next few needed features, if each gains twice as much in company as any does alone."""
    best_alone = max(gain.sum() for gain in gains.values())
    for count in range(2, min(_LARGEST_GROUP, len(left)) + 1):
        members = left[:count]
        each = (loss(chosen) - loss(chosen.union(members))) / count
        if each.sum() - 3 * judge.error(each) > 2 * max(best_alone, 0):
            outsiders = {feature: gain for feature, gain in gains.items() if feature not in members}
            members.sort(key=lambda member: -gains[member].sum())
            return [judge.choice(outsiders | {member: each}, member) for member in members]
    return []


def _backward_order(loss: Loss, features: int, kept: int) -> list[int]:
    """Features from most to least needed, found by dropping the one that is missed least.

    A feature is seldom missed less after others have gone, so only the front runner is remeasured.
    """
    remaining = frozenset(range(features))

    def missed(feature: int) -> tuple[float, int]:
        return float((loss(remaining - {feature}) - loss(remaining)).sum()), feature

    queue = sorted(map(missed, range(kept, features)))
    dropped = []
    while queue:
        front = heapq.heappop(queue)[1]
        # A few tries are enough: beyond that, the contenders differ by noise alone.
        for _ in range(4):
            front, previous = heapq.heappushpop(queue, missed(front))[1], front
            if front == previous:
                break
        dropped.append(front)
        remaining -= {front}
    return dropped[::-1]
