"""The paper's feature: a bottleneck neuron learns w_E E² + w_x px² + w_y py² + w_z pz²."""

from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.features import training
from bumpscope.features.formulas.regression import regress
from bumpscope.features.kinematics import FourVector
from bumpscope.features.network import Network, forward
from bumpscope.features.sample import Truth
from bumpscope.progress import progress_bar

REPLICAS = 16

_HEAD = Network(width=16, depth=2)
_STEPS = 1000
# E² and pz² nearly cancel, so the neuron sees m², px², py² and pz² instead: the same family.
_BASIS = np.array([[1.0, -1, -1, -1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def fit_quadratic(
    total: FourVector, truth: Truth, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """The four coefficients, with the first set to 1, and their errors.

    Each error is the spread over networks trained afresh on resampled events, so it includes the
    noise of training.
    """
    squares = np.array([total.e, total.px, total.py, total.pz]) ** 2
    sizes = np.maximum(np.median(np.abs(_BASIS @ squares), axis=1), 1e-4 * squares[0].mean())
    basis = _BASIS / sizes[:, None]
    inputs = (basis @ squares).T.astype(np.float32)

    def trained(start: FloatArray, truth: Truth) -> Any:
        low, middle, high = np.quantile(inputs @ start, [0.16, 0.5, 0.84])
        neuron = np.append(start, -middle) * 2 / (high - low or 1)
        parameters = _HEAD.initial_layers(1, rng), neuron.astype(np.float32)
        return training.fit(
            _through_neuron, parameters, lambda rows: (inputs[rows],), truth, steps=_STEPS, rng=rng
        )

    def coefficients(parameters: Any) -> FloatArray:
        weights = parameters[1][:4] @ basis
        return weights / weights[0]

    # A linear fit is the better start unless the signal lies inside the background, as a peak does.
    linear = regress(np.vstack([inputs.T, np.ones(len(truth))]), truth, np.zeros(5), steps=30)
    fits = [(start, trained(start, truth)) for start in (linear.coefficients[:4], np.eye(4)[0])]
    start, best = min(
        fits, key=lambda fit: training.mean_loss(_through_neuron, fit[1], (inputs,), truth)
    )
    replicas = []
    with progress_bar(REPLICAS, "networks") as bar:
        for _ in range(REPLICAS):
            resampled = Truth(truth.is_signal, truth.weights * rng.exponential(size=len(truth)))
            replicas.append(coefficients(trained(start, resampled)))
            bar.update()
    return coefficients(best), np.std(replicas, axis=0, ddof=1)


def _through_neuron(parameters: Any, inputs: Any) -> Any:
    layers, neuron = parameters
    feature = inputs @ neuron[:4] + neuron[4]
    return forward(layers, inputs.__array_namespace__().asinh(feature)[:, None])
