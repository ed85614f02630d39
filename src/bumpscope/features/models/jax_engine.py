"""Any model, differentiated and compiled by JAX. It runs on a GPU when JAX sees one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bumpscope.errors import needs_extra
from bumpscope.features.models import muon
from bumpscope.features.models.network import gradients_of, masked_forward, masked_inputs
from bumpscope.features.models.training import Parameters, Round

with needs_extra("ml"):
    import jax
    import jax.numpy as jnp

_BLOCK = 2048


@dataclass(frozen=True)
class JaxEngine:
    """`model(parameters, *inputs)` gives log odds. It compiles once, as calls have equal shapes."""

    model: Callable[..., Any]

    def predict(self, parameters: Parameters, *inputs: np.ndarray) -> np.ndarray:
        events, parameters = len(inputs[0]), jax.device_put(parameters)
        blocks = [
            _apply(self.model, parameters, *(_block(array, start) for array in inputs))
            for start in range(0, events, _BLOCK)
        ]
        return np.concatenate(blocks)[:events]

    def train(
        self, parameters: Parameters, moments: muon.Moments | None, work: Round
    ) -> tuple[Parameters, muon.Moments]:
        # One round runs while the next is drawn; more would pile up in memory.
        jax.block_until_ready(parameters)
        moments = moments or muon.at_rest(jax.tree.leaves(parameters))
        return _train(self.model, parameters, moments, work)


def _block(array: np.ndarray, start: int) -> np.ndarray:
    part = array if len(array) == 1 else array[start : start + _BLOCK]
    fill = np.broadcast_to if len(part) in (1, _BLOCK) else np.resize
    return fill(part, (_BLOCK, *part.shape[1:]))


@partial(jax.jit, static_argnums=0)
def _apply(model: Callable[..., Any], parameters: Parameters, *inputs: Any) -> Any:
    return model(parameters, *map(_single_precision, inputs))


def _single_precision(array: Any) -> Any:
    return array if array.dtype == bool else array.astype(jnp.float32)


@partial(jax.jit, static_argnums=0)
def _train(
    model: Callable[..., Any], parameters: Parameters, moments: muon.Moments, work: Round
) -> tuple[Parameters, muon.Moments]:
    arrays, nesting = jax.tree.flatten(parameters)

    def loss(arrays: list[Any], inputs: Any, is_signal: Any, negative: Any) -> Any:
        logits = _apply(model, jax.tree.unflatten(nesting, arrays), *inputs)
        losses = jax.nn.softplus(jnp.where(is_signal, -logits, logits))
        return jnp.mean(jnp.where(negative, -losses, losses))

    def step(carried: Any, scanned: Any) -> Any:
        (arrays, moments), (rate, *batch) = carried, scanned
        if model is masked_forward:
            # Its own backpropagation is faster than JAX's.
            layers, (inputs, *truth) = jax.tree.unflatten(nesting, arrays), batch
            inputs = masked_inputs(*map(_single_precision, inputs))
            gradients = jax.tree.leaves(gradients_of(layers, inputs, *truth))
        else:
            gradients = jax.grad(loss)(arrays, *batch)
        return muon.step(arrays, gradients, moments, rate, work.rules), None

    batches = work.rates, work.inputs, work.is_signal, work.negative
    arrays, moments = jax.lax.scan(step, (arrays, moments), batches)[0]
    return jax.tree.unflatten(nesting, arrays), moments
