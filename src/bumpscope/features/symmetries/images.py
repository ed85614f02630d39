"""The paper's check: can a convolutional network tell a scatter plot from its mirror image?"""

from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.features.inputs.sample import Truth
from bumpscope.features.metrics.roc import Estimate
from bumpscope.features.models import training
from bumpscope.features.models.jax_engine import JaxEngine
from bumpscope.features.models.network import Network, activation, dense_layer, forward

_IMAGES = 1024
_FILTERS = 4
_HEAD = Network(width=16, depth=1)
_REPEATS = 40


def image_accuracy(
    train: np.ndarray, test: np.ndarray, events_per_image: int, rng: np.random.Generator
) -> Estimate:
    """`train` and `test` are square histograms of different events.

    All test images are drawn from the same events and share their noise, so the error comes from
    resampling those events, not from the number of images.
    """
    pixels = len(train)
    expected = (train + train.T) * events_per_image / (2 * train.sum())

    def images(counts: np.ndarray, number: int) -> tuple[FloatArray, Truth]:
        """Half of them have their axes swapped. A pixel is its excess, in units of its noise."""
        drawn = rng.multinomial(events_per_image, counts.ravel() / counts.sum(), number)
        drawn = drawn.reshape(number, pixels, pixels)
        upright = np.arange(number) % 2 == 0
        drawn = np.where(upright[:, None, None], drawn, drawn.transpose(0, 2, 1))
        scaled = np.arcsinh((drawn - expected) / np.sqrt(expected + 1))
        return scaled.astype(np.float32), Truth(upright, np.ones(number))

    seen, truth = images(train, _IMAGES)
    start = dense_layer(4, _FILTERS, rng), _HEAD.initial_layers(_FILTERS * (pixels - 1) ** 2, rng)
    engine = JaxEngine(_convolutional)
    network = training.fit(
        engine, start, lambda rows: (seen[rows],), truth, steps=100, batch=64, rng=rng
    )
    resampled = rng.multinomial(test.sum(), test.ravel() / test.sum(), _REPEATS)
    sets = [images(test, _IMAGES)] + [images(counts, _IMAGES // _REPEATS) for counts in resampled]
    logits = engine.predict(network, np.concatenate([each for each, _ in sets]))
    right = (logits > 0) == np.concatenate([each.is_signal for _, each in sets])
    spread = right[_IMAGES:].reshape(_REPEATS, -1).mean(axis=1).std(ddof=1)
    return Estimate(float(right[:_IMAGES].mean()), float(spread))


def _convolutional(parameters: Any, images: Any) -> Any:
    """One layer of 2 × 2 filters, then two dense layers."""
    (filters, biases), layers = parameters
    corners = images[:, :-1, :-1], images[:, :-1, 1:], images[:, 1:, :-1], images[:, 1:, 1:]
    maps = activation(images.__array_namespace__().stack(corners, axis=-1) @ filters + biases)
    return forward(layers, maps.reshape(len(images), -1))
