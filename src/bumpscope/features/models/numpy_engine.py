"""The masked network in NumPy. A small one is trained before JAX would have compiled it."""

import numpy as np

from bumpscope.arrays import CACHE_ELEMENTS
from bumpscope.features.models import muon
from bumpscope.features.models.network import Layers, forward, gradients_of, masked_inputs
from bumpscope.features.models.training import Round


class NumpyEngine:
    def predict(self, layers: Layers, *inputs: np.ndarray) -> np.ndarray:
        values, shown = np.broadcast_arrays(*inputs)
        size = CACHE_ELEMENTS // (2 * len(layers[0][1]))
        blocks = (slice(start, start + size) for start in range(0, len(values) or 1, size))
        return np.concatenate([forward(layers, masked_inputs(values[b], shown[b])) for b in blocks])

    def train(
        self, layers: Layers, moments: muon.Moments | None, work: Round
    ) -> tuple[Layers, muon.Moments]:
        arrays = _packed(layers)
        moments = moments or muon.at_rest(arrays)
        batches = zip(masked_inputs(*work.inputs), work.is_signal, work.negative, strict=True)
        for rate, batch in zip(work.rates, batches, strict=True):
            gradients = _packed(gradients_of(_unpacked(*arrays), *batch))
            arrays, moments = muon.step(arrays, gradients, moments, rate, work.rules)
        return _unpacked(*arrays), moments


def _packed(layers: Layers) -> list[np.ndarray]:
    """The first matrix, a stack of the others, and all vectors in one: few calls a step."""
    (first, *square, last), biases = zip(*layers, strict=True)
    stack = np.array(square, np.float32).reshape(-1, len(last), len(last))
    return [first, stack, np.concatenate([last, *biases])]


def _unpacked(first: np.ndarray, stack: np.ndarray, vectors: np.ndarray) -> Layers:
    last, *biases = vectors[:-1].reshape(-1, first.shape[1])
    return list(zip([first, *stack, last], [*biases, vectors[-1:]], strict=True))
