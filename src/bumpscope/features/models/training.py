"""The one trainer of every network here: its batches, its learning rate and its checks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bumpscope.arrays import BoolArray, IntArray
from bumpscope.features.inputs.sample import Truth
from bumpscope.features.metrics.roc import cross_entropy
from bumpscope.features.models.muon import Moments, Rules
from bumpscope.features.models.network import BATCH
from bumpscope.progress import progress_bar
from bumpscope.toys.blocks import one_blas_thread

# Any nesting of arrays.
Parameters = Any
Inputs = tuple[np.ndarray, ...]

_ROUND = 25
_CHECKS = 12
_LEARNING_RATE, _MOMENTUM = 0.02, 0.95
# Those suit a training of so many steps. A longer one does better with a lower rate.
USUAL_STEPS = 4000


class Round(NamedTuple):
    """Some steps of training. Each array's first axis is the step, and its second the event."""

    inputs: Sequence[np.ndarray]
    is_signal: BoolArray
    negative: BoolArray
    rates: np.ndarray
    rules: Rules


class Engine(Protocol):
    """What computes a model."""

    def predict(self, parameters: Parameters, /, *inputs: np.ndarray) -> np.ndarray:
        """Log odds. An input with a single row, such as a mask, applies to every event."""

    def train(
        self, parameters: Parameters, moments: Moments | None, work: Round, /
    ) -> tuple[Parameters, Moments]:
        """The parameters and the optimiser's moments after a round."""


def fit(
    engine: Engine,
    parameters: Parameters,
    inputs: Callable[[IntArray], Inputs],
    truth: Truth,
    validation: tuple[Inputs, Truth] | None = None,
    *,
    steps: int,
    rng: np.random.Generator,
    pace: float = 1.0,
    decay: float = 0.0,
    lasso: float = 0.0,
    batch: int = BATCH,
) -> Parameters:
    """Minimise the cross entropy, with both classes given equal weight.

    `inputs(rows)` gives the model's inputs for those rows of `truth`. The learning rate, times
    `pace`, warms up and then falls to zero. `decay` and `lasso` are those of `Rules`.
    Returns the parameters that did best on `validation`, or else the last, in the engine's
    own arrays.
    """
    rounds = -(-steps // _ROUND)
    progress = (np.arange(rounds * _ROUND, dtype=np.float32) + 0.5) / (rounds * _ROUND)
    peak = pace * _LEARNING_RATE * min(1, (USUAL_STEPS / steps) ** 0.5)
    rates = (peak * np.minimum(20 * progress, (1 - progress) / 0.95)).reshape(rounds, _ROUND)
    # After a longer step, earlier gradients say less.
    rules = Rules(_MOMENTUM ** min(max(pace, 1), 2), decay, lasso)
    checks = set(np.linspace(0, rounds, _CHECKS + 1).round().tolist())

    def validation_loss(parameters: Parameters) -> float:
        return 0.0 if validation is None else mean_loss(engine, parameters, *validation)

    with one_blas_thread(), progress_bar(rates.size, "training steps") as bar:
        best, least, moments = parameters, validation_loss(parameters), None
        for index, rows in zip(range(rounds), _draws(truth, _ROUND * batch, rng), strict=False):
            arrays = *inputs(rows), truth.is_signal[rows], truth.weights[rows] < 0
            *batches, is_signal, negative = (x.reshape(_ROUND, batch, *x.shape[1:]) for x in arrays)
            work = Round(batches, is_signal, negative, rates[index], rules)
            parameters, moments = engine.train(parameters, moments, work)
            if index + 1 in checks and (loss := validation_loss(parameters)) <= least:
                best, least = parameters, loss
            bar.update(_ROUND)
    return best


def mean_loss(engine: Engine, parameters: Parameters, inputs: Inputs, truth: Truth) -> float:
    logits = engine.predict(parameters, *inputs)
    return float(cross_entropy(logits, truth.is_signal) @ truth.balanced)


def _draws(truth: Truth, count: int, rng: np.random.Generator) -> Iterator[IntArray]:
    """Rows drawn in proportion to |weight|, so that only the sign is left for the loss.

    Each pass samples at even spacing, and so visits events of equal weight equally often.
    """
    cumulative = np.cumsum(np.abs(truth.balanced))
    size = -(-len(truth) // count) * count
    while True:
        marks = (np.arange(size) + rng.random()) * (cumulative[-1] / size)
        rows = np.searchsorted(cumulative[:-1], marks, side="right")
        rng.shuffle(rows)
        yield from rows.reshape(-1, count)
