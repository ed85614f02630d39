"""The one trainer of every network here. It runs on a GPU when JAX sees one."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from bumpscope.arrays import IntArray
from bumpscope.errors import needs_extra
from bumpscope.features.inputs.sample import Truth
from bumpscope.features.metrics.roc import cross_entropy
from bumpscope.progress import progress_bar

with needs_extra("ml"):
    import jax
    import jax.numpy as jnp
    import optax

# Any nesting of arrays; and a function from those and some input arrays to log odds.
Parameters = Any
Model = Callable[..., Any]
Inputs = tuple[np.ndarray, ...]

BATCH = 512
# Steps in one compiled call. Every call has the same shapes, so each model compiles once.
_ROUND = 25
_BLOCK = 2048
_CHECKS = 12
_LEARNING_RATE = 0.02
# Muon orthogonalises each matrix's update, and needs far fewer steps than Adam on tables.
_OPTIMISER = optax.contrib.muon(1.0, ns_steps=3)
_initial_state = jax.jit(_OPTIMISER.init)


def fit(
    model: Model,
    parameters: Parameters,
    inputs: Callable[[IntArray], Inputs],
    truth: Truth,
    validation: tuple[Inputs, Truth] | None = None,
    *,
    steps: int,
    rng: np.random.Generator,
    pace: float = 1.0,
    decay: float = 0.0,
    batch: int = BATCH,
) -> Parameters:
    """Minimise the cross entropy, with both classes given equal weight.

    `inputs(rows)` gives the model's inputs for those rows of `truth`. The learning rate, times
    `pace`, warms up and then falls to zero; `decay` times that rate shrinks the weight matrices.
    Returns the parameters that did best on `validation`, or else the last.
    """
    rounds = -(-steps // _ROUND)
    progress = (np.arange(rounds * _ROUND, dtype=np.float32) + 0.5) / (rounds * _ROUND)
    # Long runs do better with a lower rate.
    peak = pace * _LEARNING_RATE * min(1, (4000 / steps) ** 0.5)
    rates = (peak * np.minimum(20 * progress, (1 - progress) / 0.95)).reshape(rounds, _ROUND)
    checks = set(np.linspace(0, rounds, _CHECKS + 1).round().tolist())

    def validation_loss(parameters: Parameters) -> float:
        return 0.0 if validation is None else mean_loss(model, parameters, *validation)

    best, least = parameters, validation_loss(parameters)
    state = _initial_state(parameters)
    with progress_bar(rates.size, "training steps") as bar:
        for index, rows in zip(range(rounds), _draws(truth, _ROUND * batch, rng), strict=False):
            arrays = *inputs(rows), truth.is_signal[rows], truth.weights[rows] < 0
            batches = [array.reshape(_ROUND, batch, *array.shape[1:]) for array in arrays]
            # One round runs while the next is drawn; more would pile up in memory.
            jax.block_until_ready(parameters)
            parameters, state = _train_round(model, parameters, state, rates[index], decay, batches)
            if index + 1 in checks and (loss := validation_loss(parameters)) <= least:
                best, least = parameters, loss
            bar.update(_ROUND)
    return jax.device_get(best)


def predict(model: Model, parameters: Parameters, *inputs: np.ndarray) -> np.ndarray:
    """Log odds. An input with a single row, such as a mask, applies to every event."""
    events = len(inputs[0])
    parameters = jax.device_put(parameters)
    blocks = [
        _apply(model, parameters, *(_block(array, start) for array in inputs))
        for start in range(0, events, _BLOCK)
    ]
    return np.concatenate(blocks)[:events]


def mean_loss(model: Model, parameters: Parameters, inputs: Inputs, truth: Truth) -> float:
    logits = predict(model, parameters, *inputs)
    return float(cross_entropy(logits, truth.is_signal) @ truth.balanced)


def _block(array: np.ndarray, start: int) -> np.ndarray:
    part = array if len(array) == 1 else array[start : start + _BLOCK]
    if len(part) in (1, _BLOCK):
        return np.broadcast_to(part, (_BLOCK, *part.shape[1:]))
    return np.resize(part, (_BLOCK, *part.shape[1:]))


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


@partial(jax.jit, static_argnums=0)
def _apply(model: Model, parameters: Parameters, *inputs: Any) -> Any:
    return model(parameters, *(_single_precision(array) for array in inputs))


def _single_precision(array: Any) -> Any:
    return array if array.dtype == bool else array.astype(jnp.float32)


@partial(jax.jit, static_argnums=0)
def _train_round(
    model: Model, parameters: Parameters, state: Any, rates: Any, decay: float, batches: Any
) -> tuple[Parameters, Any]:
    def loss(parameters: Parameters, batch: Any) -> Any:
        *inputs, is_signal, negative = batch
        logits = _apply(model, parameters, *inputs)
        losses = jax.nn.softplus(jnp.where(is_signal, -logits, logits))
        return jnp.mean(jnp.where(negative, -losses, losses))

    def step(carried: Any, scanned: Any) -> Any:
        (parameters, state), (rate, batch) = carried, scanned
        updates, state = _OPTIMISER.update(jax.grad(loss)(parameters, batch), state, parameters)

        def moved(value: Any, update: Any) -> Any:
            return value + rate * (update - decay * value if value.ndim == 2 else update)

        return (jax.tree.map(moved, parameters, updates), state), None

    return jax.lax.scan(step, (parameters, state), (rates, batches))[0]
