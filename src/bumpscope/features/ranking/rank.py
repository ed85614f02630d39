"""Ranking features: choose an order, then measure a classifier on each leading set."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.errors import InputError, check_choice
from bumpscope.features.inputs.bookkeeping import features_of
from bumpscope.features.inputs.sample import Sample, Split
from bumpscope.features.inputs.table import PLACEHOLDERS, TableLike, Weights, check_count, names_of
from bumpscope.features.metrics.distributions import shapes
from bumpscope.features.metrics.reach import Yields
from bumpscope.features.metrics.screening import idle_columns, leaking_columns, without_leaks
from bumpscope.features.models.network import FEW_EVENTS, Network
from bumpscope.features.ranking.curve import measure
from bumpscope.features.ranking.result import Ranking
from bumpscope.features.ranking.task import RankingTask
from bumpscope.toys.seeds import Seed, seed_of

METHODS = ("masked", "bottleneck", "bdt")
_SHOWN_FEATURES = 5


def rank(
    table: TableLike,
    labels: ArrayLike | str,
    weights: Weights = None,
    method: str = "masked",
    rng: Seed = 0,
    *,
    signal: float | None = None,
    background: float | None = None,
    uncertainty: float = 0.0,
    min_events: float = 25,
    columns: str | Iterable[str] | None = None,
    keep: str | Iterable[str] = (),
    max_features: int | None = None,
    network: Network | None = None,
    placeholders: Sequence[float] = PLACEHOLDERS,
    signal_label: object = None,
) -> Ranking:
    """Order features by what each adds, and measure the best k of them for every k.

    `labels` and `weights` are arrays, or the names of columns. Weights may be negative, and
    are by default the column called weight; `weights=1` counts each event once. NaN, infinities and
    `placeholders` count as missing. `method` is "masked", or the paper's "bottleneck" or "bdt".

    `signal` and `background` are the expected events before any cut; with `weights` they default
    to the sums of the weights. They give the Asimov significance at the best cut, for a relative
    `uncertainty` on the background, where at least `min_events` simulated events pass.

    `columns` picks the features; by default they are all the columns of numbers but event numbers
    and weights. One that gives the label away is left out, unless it is in `keep`, whose features
    come first whatever their worth.
    `max_features` ends the curve early. The same `rng` gives every method the same test events.

    >>> import numpy as np
    >>> rng, labels = np.random.default_rng(0), np.arange(1000) % 2
    >>> table = {"noise": rng.normal(size=1000), "x": rng.normal(labels, 1)}
    >>> rank(table, labels, network=Network(16, 2, 100)).best
    ('x',)
    """
    check_choice("method", method, METHODS)
    keep = names_of(keep)
    features = features_of(table, labels, weights, columns, placeholders, signal_label, keep)
    sample, leaks = without_leaks(features, keep)
    if max_features is not None:
        check_count("max_features", max_features, max(len(keep), 1), 10**6)
    if sample.weighted:
        background = float(sample.truth.totals[0]) if background is None else background
        signal = float(sample.truth.totals[1]) if signal is None else signal
    yields = None
    if signal is not None and background is not None:
        yields = Yields(signal, background, uncertainty, min_events)
    elif signal is not None or background is not None or uncertainty:
        raise InputError("a significance needs both signal and background, the expected events")
    seed = seed_of(rng)
    split = sample.split(np.random.default_rng(seed))
    ranking = rank_sample(sample, split, seed, method, network, keep, max_features, yields)
    return replace(ranking, leaks=leaks, left_out=sample.left_out)


def rank_sample(
    sample: Sample,
    split: Split,
    seed: int,
    method: str,
    network: Network | None = None,
    keep: tuple[str, ...] = (),
    max_features: int | None = None,
    yields: Yields | None = None,
) -> Ranking:
    run = import_module(f"bumpscope.features.ranking.{method}").run
    sample = sample.only(dict.fromkeys(keep + sample.names))
    idle = {name: why for name, why in idle_columns(sample).items() if name not in keep}
    useful = sample.only(name for name in sample.names if name not in idle)
    if not useful.names:
        raise InputError("every feature is constant or missing, so there is nothing to rank")
    size = min(max_features or len(sample.names), len(sample.names))
    network, events = network or Network(), len(split.train)
    if method == "masked" and events <= FEW_EVENTS:
        network = network.brief_for(events)
    scored = np.concatenate([split.train_check, split.validation, split.test])
    sizes, rng = (min(size, len(useful.names)), len(keep)), np.random.default_rng([seed, 1])
    task = RankingTask(useful, split, scored, *sizes, network.sized_for(events), rng)
    choices, logits = run(task)
    curve = measure(logits, task, yields)
    names = useful.names
    order = [names[choice.feature] for choice in choices] + list(idle)
    # Idle features repeat the last point of the curve.
    points = np.minimum(np.arange(size), task.size - 1)
    reaches = [] if yields is None else [curve.reaches[point] for point in points]
    return Ranking(
        method=method,
        order=tuple(order[:size]),
        auc=np.array([curve.areas[point].value for point in points]),
        auc_error=np.array([curve.areas[point].error for point in points]),
        significance=np.array([reach.z for reach in reaches]) if reaches else None,
        significance_error=np.array([reach.error for reach in reaches]) if reaches else None,
        reach=reaches[curve.plateau - 1] if reaches else None,
        entropy_reduction=np.diff(np.array(curve.information)[points], prepend=0),
        plateau=curve.plateau,
        still_rising=size > 1 and curve.plateau > size - max(size // 5, 1),
        adds_nothing=tuple(order[k] for k in range(size) if k >= task.size or curve.is_idle(k)),
        stability=np.array([choice.stability for choice in choices] + [1.0] * (size - task.size)),
        rivals={names[c.feature]: names[c.rival] for c in choices if c.rival is not None},
        idle=idle,
        leaks=leaking_columns(sample),
        overtraining=curve.overtraining(),
        distributions={
            name: shapes(sample.values(name, task.scored), sample.truth[task.scored])
            for name in order[: min(size, _SHOWN_FEATURES)]
        },
        yields=yields,
        keep=keep,
        network=None if method == "bdt" else task.network,
        placeholders=sample.placeholders,
        events=split.sizes,
        seed=seed,
        significance_is_bound=np.array(curve.bounds)[points] if reaches else None,
        copies=sample.truth.copies,
    )
