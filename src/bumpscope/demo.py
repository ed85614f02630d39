"""A spectrum to try the package on."""

import numpy as np
from scipy.special import expit, ndtr

from bumpscope.spectrum import Spectrum
from bumpscope.toys.seeds import Seed


def demo_spectrum(signal_events: float = 1000, rng: Seed = 0) -> Spectrum:
    """A generated spectrum of 100 bins from 300 to 2,300 GeV, drawn with the seed `rng`.

    It expects 400,000 dijet-like events with a trigger's turn-on near 390 GeV, and `signal_events`
    in a Gaussian peak at 900 GeV whose sigma is 4% of its mass.

    >>> import bumpscope as bs
    >>> len(bs.demo_spectrum(signal_events=0))
    100
    """
    edges = np.linspace(300, 2300, 101)
    masses = np.linspace(300, 2300, 2001)[:-1] + 0.5
    density = (1 - masses / 13_000) ** 12 * masses**-4.5 * expit((masses - 390) / 28)
    background = 400_000 * density.reshape(100, -1).sum(axis=1) / density.sum()
    signal = signal_events * np.diff(ndtr((edges - 900) / 36))
    return Spectrum(edges, np.random.default_rng(rng).poisson(background + signal), unit="GeV")
