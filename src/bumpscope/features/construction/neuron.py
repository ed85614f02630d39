"""The paper's feature: a bottleneck neuron learns w_E E² + w_x px² + w_y py² + w_z pz²."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.expressions.vectors import FourVector
from bumpscope.features.construction.regression import regress
from bumpscope.features.inputs.sample import Truth
from bumpscope.features.metrics.roc import area
from bumpscope.features.models import training
from bumpscope.features.models.jax_engine import JaxEngine
from bumpscope.features.models.network import Network, forward
from bumpscope.progress import progress_bar

_REPLICAS = 16
_HEAD = Network(width=16, depth=2)
_STEPS = 600
# E² and pz² nearly cancel, so the neuron sees m², px², py² and pz² instead: the same family.
_BASIS = np.array([[1.0, -1, -1, -1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
# F counts as one-sided if a cut on it falls short of the network's AUC by less than this.
_ONE_SIDED = 0.01
_LEVELS = 2048


def fit_quadratic(
    total: FourVector, truth: Truth, objective: str, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """The four coefficients, with the first set to 1, and their errors.

    The network minimises the cross entropy. With the objective "auc", its neuron then moves to
    where a cut on F has the highest AUC. Each error is the spread over repeats of all this on
    resampled events, so it includes the noise of training.
    """
    squares = np.array([total.e, total.px, total.py, total.pz]) ** 2
    if not np.ptp(squares, axis=1).any():
        raise InputError("the objects' sum is the same in every event, so no formula can help")
    sizes = np.maximum(np.median(np.abs(_BASIS @ squares), axis=1), 1e-4 * squares[0].mean())
    basis = _BASIS / sizes[:, None]
    inputs = (basis @ squares).T.astype(np.float32, order="C")

    # A linear fit is the better start unless the signal lies inside the background, as a peak does.
    linear = regress(np.vstack([inputs.T, np.ones(len(truth))]), truth, np.zeros(5))
    starts = linear.coefficients[:4], np.eye(4)[0]
    start, best = min(
        ((start, _trained(start, inputs, truth, rng)) for start in starts),
        key=lambda fit: training.mean_loss(_ENGINE, fit[1], (inputs,), truth),
    )
    of_network = area(_ENGINE.predict(best, inputs), truth).value
    of_cut = area(inputs @ np.asarray(best[1])[:4], truth).value
    polish = objective == "auc" and max(of_cut, 1 - of_cut) > of_network - _ONE_SIDED

    def coefficients(parameters: Any, truth: Truth) -> FloatArray:
        neuron = np.asarray(parameters[1])
        weights = (_highest_auc(neuron, inputs, truth) if polish else neuron[:4]) @ basis
        return weights / weights[0]

    replicas = []
    for _ in progress_bar(_REPLICAS, "networks", range(_REPLICAS)):
        draws = rng.exponential(size=len(truth))[truth.event]
        resampled = replace(truth, weights=truth.weights * draws)
        replicas.append(coefficients(_trained(start, inputs, resampled, rng), resampled))
    return coefficients(best, truth), np.std(replicas, axis=0, ddof=1)


def _trained(start: FloatArray, inputs: np.ndarray, truth: Truth, rng: np.random.Generator) -> Any:
    low, middle, high = np.quantile(inputs @ start, [0.16, 0.5, 0.84])
    neuron = np.append(start, -middle) * 2 / (high - low or 1)
    parameters = _HEAD.initial_layers(1, rng), neuron.astype(np.float32)
    return training.fit(
        _ENGINE, parameters, lambda rows: (inputs[rows],), truth, steps=_STEPS, rng=rng
    )


def _through_neuron(parameters: Any, inputs: Any) -> Any:
    layers, neuron = parameters
    feature = inputs @ neuron[:4] + neuron[4]
    return forward(layers, inputs.__array_namespace__().asinh(feature)[:, None])


_ENGINE = JaxEngine(_through_neuron)


def _highest_auc(neuron: np.ndarray, inputs: np.ndarray, truth: Truth) -> FloatArray:
    """Only the weights' direction matters. Fine bins stand in for a sort at each trial."""
    weights, bias = neuron[:4], neuron[4]
    turns = np.linalg.norm(weights) * null_space(weights[None])
    classes = _LEVELS * truth.is_signal

    def closeness_to_chance(turn: FloatArray) -> float:
        feature = inputs @ (weights + turns @ turn).astype(np.float32) + bias
        level = ((_LEVELS - 1) / 2 * (1 + feature / (1 + np.abs(feature)))).astype(int)
        counts = np.bincount(level + classes, truth.balanced, 2 * _LEVELS)
        background, signal = counts.reshape(2, -1)
        return -abs(4 * float(signal @ (np.cumsum(background) - background / 2)) - 0.5)

    options = {"initial_simplex": 0.2 * np.eye(4, 3), "xatol": 2e-3, "fatol": 1e-5}
    found = minimize(closeness_to_chance, np.zeros(3), method="Nelder-Mead", options=options)
    return weights + turns @ found.x
