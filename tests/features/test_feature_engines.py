from functools import partial

import jax
import numpy as np
import optax
import pytest

from bumpscope.features.inputs.sample import Truth
from bumpscope.features.models import muon, training
from bumpscope.features.models.jax_engine import JaxEngine
from bumpscope.features.models.network import Network, masked_forward
from bumpscope.features.models.numpy_engine import NumpyEngine


def test_the_optimiser_takes_the_steps_of_optax():
    rng = np.random.default_rng(0)
    ours = theirs = [np.float32(rng.normal(size=shape)) for shape in ((6, 9), (9, 4), (5,))]
    reference, moments = optax.contrib.muon(0.1, ns_steps=3), muon.at_rest(ours)
    state, update = reference.init(theirs), jax.jit(reference.update)
    for _ in range(4):
        gradients = [np.float32(rng.normal(size=each.shape)) for each in ours]
        ours, moments = muon.step(ours, gradients, moments, 0.1, muon.Rules(0.95, 0, 0))
        updates, state = update(gradients, state, theirs)
        theirs = optax.apply_updates(theirs, updates)
    for one, other in zip(ours, theirs, strict=True):
        assert one == pytest.approx(np.asarray(other), abs=1e-4)


@pytest.mark.parametrize("depth", [1, 3])
def test_backpropagation_trains_the_network_that_autodiff_does(depth):
    rng = np.random.default_rng(0)
    values, shown = np.float32(rng.normal(size=(3000, 4))), rng.random((3000, 4)) < 0.8
    is_signal = rng.normal(values[:, 0] * values[:, 1]) > 0
    truth = Truth(is_signal, rng.choice([1.0, -1.0], 3000, p=[0.9, 0.1]))
    values[::7, 2] = np.nan
    start = Network(8, depth).initial_layers(8, rng)
    trained, logits = [], []
    # JAX differentiates a model that it does not know.
    for engine in (JaxEngine(partial(masked_forward)), NumpyEngine(), JaxEngine(masked_forward)):
        settings = {"steps": 50, "decay": 0.1, "lasso": 0.03, "rng": np.random.default_rng(1)}
        layers = training.fit(engine, start, lambda r: (values[r], shown[r]), truth, **settings)
        trained.append(jax.tree.leaves(layers))
        logits.append(engine.predict(layers, values, shown[:1]))
    for exact, *others in zip(*trained, strict=True):
        assert np.array(others).dtype == np.float32
        assert np.abs(np.array(others) - exact).max() < 2e-3
    assert logits[0].std() > 0.05
    assert logits[0] == pytest.approx(logits[1], abs=5e-3)
