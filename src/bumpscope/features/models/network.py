"""The network: its settings, its starting weights and its forward pass, in NumPy or in JAX."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from bumpscope.errors import check_choice
from bumpscope.features.inputs.table import check_count
from bumpscope.features.models.scaling import SCALINGS

# (weights, biases) of each layer, as NumPy or JAX arrays.
Layers = Sequence[tuple[Any, Any]]

# A network could gain without limit by being ever more wrong about an event of negative weight.
LARGEST_LOGIT = 15.0
BATCH = 512
# After so many passes over its events, a network mostly learns their noise.
_PASSES, _FEWEST_STEPS = 42, 350
FEW_EVENTS = 13_000


@dataclass(frozen=True)
class Network:
    """`depth` hidden layers of `width` units, trained for `steps` batches of 512 events.

    `width` and `steps` follow the number of events unless given; a small sample may
    then take less of both. `scaling` is "standard", or "max" to divide by each feature's maximum.
    """

    width: int | None = None
    depth: int = 4
    steps: int | None = None
    scaling: str = "standard"

    def __post_init__(self) -> None:
        check_choice("scaling", self.scaling, SCALINGS)
        for name, most in (("width", 4096), ("depth", 16), ("steps", 10**8)):
            if (value := getattr(self, name)) is not None:
                check_count(name, value, 1, most)

    def sized_for(self, events: int) -> "Network":
        """These settings, with the open ones filled in for so many training events."""
        return replace(
            self,
            width=self.width or (96 if events > 50_000 else 64),
            steps=self.steps or max(round(14 * events**0.5), 100),
        )

    def brief_for(self, events: float) -> "Network":
        """With the open ones filled in for a brief training, which is narrow if events are few."""
        return replace(
            self,
            width=self.width or (32 if events <= FEW_EVENTS else None),
            steps=self.steps or round(max(_PASSES * events / BATCH, _FEWEST_STEPS)),
        )

    def describe(self) -> str:
        return f"{self.depth} × {self.width} units, {self.scaling} scaling"

    def initial_layers(self, inputs: int, rng: np.random.Generator) -> Layers:
        """The last layer starts at zero, so an untrained network gives even odds."""
        assert self.width is not None
        sizes = [inputs] + [self.width] * self.depth
        hidden = [dense_layer(before, after, rng) for before, after in pairwise(sizes)]
        return [*hidden, (np.zeros(self.width, np.float32), np.zeros(1, np.float32))]


def dense_layer(inputs: int, outputs: int, rng: np.random.Generator) -> tuple[Any, Any]:
    weights = rng.normal(scale=inputs**-0.5, size=(inputs, outputs))
    return weights.astype(np.float32), np.zeros(outputs, np.float32)


def activation(inputs: Any) -> Any:
    """SiLU, x / (1 + exp(-x)), in a form that cannot overflow."""
    half = inputs / 2
    output = inputs.__array_namespace__().tanh(half)
    output += 1
    output *= half
    return output


def forward(layers: Layers, inputs: Any) -> Any:
    """The log odds of signal for inputs of shape (events, inputs)."""
    for weights, biases in layers[:-1]:
        inputs = activation(inputs @ weights + biases)
    weights, bias = layers[-1]
    tanh = inputs.__array_namespace__().tanh
    return LARGEST_LOGIT * tanh((inputs @ weights + bias) / LARGEST_LOGIT)


def gradients_of(layers: Layers, inputs: Any, is_signal: Any, negative: Any) -> Layers:
    """Of the mean cross entropy of `forward`, by backpropagation."""
    xp, outputs, slopes = inputs.__array_namespace__(), [inputs], []
    for weights, biases in layers[:-1]:
        # SiLU is y = h (1 + tanh h) of h = x / 2, and its slope is y + (1 - y) (1 + tanh h) / 2.
        half = outputs[-1] @ (weights / 2)
        half += biases / 2
        gate = xp.tanh(half)
        gate += 1
        output = half
        output *= gate
        gate *= 0.5
        gate *= 1 - output
        gate += output
        outputs.append(output)
        slopes.append(gate)
    weights, bias = layers[-1]
    bounded = xp.tanh((outputs[-1] @ weights + bias) / LARGEST_LOGIT)
    error = (1 / (1 + xp.exp(-LARGEST_LOGIT * bounded)) - is_signal) * (1 - bounded**2)
    error = xp.where(negative, -error, error) / len(error)
    gradients = [(error @ outputs[-1], error.sum(keepdims=True))]
    errors, ones = error[:, None] * weights, xp.ones_like(error)
    for index in reversed(range(len(slopes))):
        errors *= slopes[index]
        gradients.append((outputs[index].T @ errors, ones @ errors))
        if index:
            errors = errors @ layers[index][0].T
    return gradients[::-1]


def masked_inputs(values: Any, shown: Any) -> Any:
    """Two inputs for each feature: its value, and 1 if shown, 0 if hidden or -1 if missing."""
    xp = values.__array_namespace__()
    missing = xp.isnan(values)
    state = xp.where(missing, np.float32(-1), np.float32(1))
    return xp.concat([xp.where(missing, 0, values) * shown, state * shown], axis=-1)


def masked_forward(layers: Layers, values: Any, shown: Any) -> Any:
    """The log odds from the features that the boolean mask `shown` lets through."""
    return forward(layers, masked_inputs(values, shown))
