import numpy as np
import pytest

import bumpscope as bs


@pytest.fixture(scope="session")
def gaussians():
    """Two features shifted by (1, 0.5) and one of noise: the best AUCs are Φ(|shift| / √2)."""
    rng = np.random.default_rng(1)
    labels = rng.random(20_000) < 0.5
    shifts = {"noise": 0, "weak": 0.5, "strong": 1}
    return {name: rng.normal(shift * labels) for name, shift in shifts.items()}, labels


@pytest.fixture(scope="session")
def small_network():
    return bs.features.Network(width=16, depth=2, steps=300)


@pytest.fixture(scope="session")
def particles():
    """Makes events with two massless objects and missing momentum, as pt, eta and phi."""

    def make(events, seed=0):
        rng = np.random.default_rng(seed)
        table = {}
        for name in ("a", "b", "met"):
            table[f"{name}_pt"] = 20 + rng.exponential(30, events)
            table[f"{name}_eta"] = rng.normal(size=events)
            table[f"{name}_phi"] = rng.uniform(-np.pi, np.pi, events)
        return table

    return make


@pytest.fixture
def check_result(tmp_path):
    """A result must print, draw each of its plots, and come back from its file unchanged."""
    from matplotlib.figure import Figure

    def check(result):
        result.save(tmp_path / "result.json")
        loaded = bs.load(tmp_path / "result.json")
        assert loaded == result
        assert repr(loaded) == repr(result)
        for kind in loaded.plots():
            assert loaded.plot(Figure().add_subplot(), kind).has_data()
        return loaded

    return check
