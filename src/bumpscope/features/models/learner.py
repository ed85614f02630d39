"""A sample made ready for networks, and the ways to train one on a subset of its features."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.features.inputs.sample import Sample, Split, Truth
from bumpscope.features.inputs.thinning import thinned
from bumpscope.features.metrics.judge import Choice, HeldOutJudge
from bumpscope.features.models import training
from bumpscope.features.models.network import Layers, Network, masked_forward
from bumpscope.features.models.numpy_engine import NumpyEngine
from bumpscope.features.models.scaling import Scaling

# Gives so many masks, each of which says which features an event shows.
Masks = Callable[[int], BoolArray]

# Training values are held in half precision from this number on.
_MANY_VALUES = 50_000_000
# Weight decay times steps: fewer events get fewer steps, and need the stronger decay.
_TOTAL_DECAY = 110
# The lasso times the events: the fewer, the more a useless feature seems to tell.
_TOTAL_LASSO = 330
# Weights times steps from which JAX's faster steps repay its import and compilation.
_WORTH_COMPILING = 15_000_000
# A short schedule needs a higher learning rate, by up to this factor.
_FASTEST_PACE = 3.0


@dataclass(frozen=True, eq=False)
class Learner:
    """Hidden features are masked rather than cut out, so that one compiled network serves all.

    `values` and `held_values` are the scaled features of the training and validation events.
    """

    sample: Sample
    network: Network
    scaling: Scaling
    values: np.ndarray
    truth: Truth
    held_values: np.ndarray
    held_truth: Truth
    rng: np.random.Generator

    @classmethod
    def of(
        cls, sample: Sample, split: Split, network: Network, rng: np.random.Generator
    ) -> "Learner":
        scaling = Scaling.fitted(sample, split.train, network.scaling)
        many = len(split.train) * len(sample.names) > _MANY_VALUES
        most = max(30_000, len(split.validation) // 3)
        rows, held_truth = thinned(sample.truth[split.validation], most, rng)
        values = scaling.apply(sample.columns, split.train, np.float16 if many else np.float32)
        held = scaling.apply(sample.columns, split.validation[rows]), held_truth
        return cls(sample, network, scaling, values, sample.truth[split.train], *held, rng)

    @property
    def features(self) -> int:
        return len(self.sample.names)

    @property
    def sized(self) -> Network:
        return self.network.sized_for(len(self.truth))

    @property
    def steps(self) -> int:
        return self.sized.steps or 0

    @cached_property
    def engine(self) -> training.Engine:
        width = self.sized.width or 0
        weights = width * (2 * self.features + (self.network.depth - 1) * width)
        if weights * self.steps <= _WORTH_COMPILING and self.values.dtype == np.float32:
            return NumpyEngine()
        from bumpscope.features.models.jax_engine import JaxEngine

        return JaxEngine(masked_forward)

    def scaled(self, rows: IntArray) -> np.ndarray:
        return self.scaling.apply(self.sample.columns, rows)

    def fit(
        self,
        masks: Masks,
        start: Any = None,
        *,
        share: float = 1.0,
        pace: float = 1.0,
        engine: training.Engine | None = None,
        judged_on: Masks | None = None,
    ) -> Any:
        """Train for a `share` of the network's steps, afresh or from the parameters `start`."""
        if start is None:
            start = self.sized.initial_layers(2 * self.features, self.rng)
        held_masks = (judged_on or masks)(len(self.held_values))
        haste = min(max(training.USUAL_STEPS / self.steps, 1) ** 0.5, _FASTEST_PACE)
        return training.fit(
            engine or self.engine,
            start,
            lambda rows: (self.values.take(rows, axis=0), masks(len(rows))),
            self.truth,
            ((self.held_values, held_masks), self.held_truth),
            steps=max(round(share * self.steps), 1),
            pace=pace * haste,
            decay=min(_TOTAL_DECAY / self.steps, 0.1) / haste,
            lasso=min(_TOTAL_LASSO / len(self.truth), 0.06),
            rng=self.rng,
        )

    def fit_subsets(self) -> Layers:
        """A network that can work from any subset of the features."""
        return self.fit(self._random_subsets)

    def refine(
        self,
        layers: Layers,
        sets: BoolArray,
        chances: np.ndarray | None = None,
        share: float = 0.75,
    ) -> Layers:
        """Fit that network further to the rows of `sets`, drawn with the given chances."""

        def exact(count: int) -> BoolArray:
            return sets[self.rng.choice(len(sets), count, p=chances)]

        # A few features still drop out, which keeps the network from learning events by heart.
        def with_gaps(count: int) -> BoolArray:
            return exact(count) & self._shown(1 - 0.2 * self.rng.random(count))

        return self.fit(with_gaps, layers, share=share, pace=0.5, judged_on=exact)

    def fit_all(self) -> Layers:
        """A network for all the features.

        A small sample gets a short training first, unless the user set the steps. That one stands
        if it beats a guess, and if its last third has brought no clear gain.
        """
        everything = self.mask(range(self.features))
        short = replace(self, network=self.network.brief_for(1 / self.truth.squares.sum()))
        if short.steps < self.steps / 2:
            general = short.fit_subsets()
            refined = short.refine(general, everything, share=0.5)
            judge = HeldOutJudge.of(self.held_truth, self.rng)
            before, after = (short.loss(judge, each, everything) for each in (general, refined))
            guess = judge.loss(np.zeros(len(self.held_values)))
            if judge.is_clear(guess - after) and not judge.is_clear(before - after):
                return refined
        return self.refine(self.fit_subsets(), everything)

    def loss(self, judge: HeldOutJudge, layers: Layers, mask: BoolArray) -> FloatArray:
        """The loss on validation events that show the features in `mask`."""
        return judge.loss(self.engine.predict(layers, self.held_values, mask))

    def mask(self, features: Iterable[int]) -> BoolArray:
        """One row that shows the features with these numbers."""
        return np.isin(np.arange(self.features), list(features))[None]

    def leading(self, choices: Sequence[Choice]) -> BoolArray:
        """Rows that show the first of the chosen features, the first two, and so on."""
        return np.cumsum([self.mask([each.feature])[0] for each in choices], axis=0) > 0

    def ever_missing(self) -> BoolArray:
        """Which features have gaps among the training events."""
        return np.isnan(self.values.min(axis=0))

    def _random_subsets(self, count: int) -> BoolArray:
        return self._shown(self.rng.random(count))

    def _shown(self, chance: np.ndarray) -> BoolArray:
        levels = self.rng.integers(256, size=(len(chance), self.features), dtype=np.uint8)
        return levels <= (256 * chance[:, None]).clip(max=255).astype(np.uint8)


def always(mask: BoolArray) -> Masks:
    return lambda count: np.broadcast_to(mask, (count, mask.shape[1]))
