"""Smooth background shapes, on which calibrations and tests draw pseudo-experiments."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import erfc, expit

import bumpscope as bs


@dataclass(frozen=True)
class Shape:
    """A density, its bins, and a signal width (sigma / mass) that suits them."""

    density: Callable[[np.ndarray], np.ndarray]
    edges: np.ndarray
    width: float

    def spectrum(self, events: float) -> bs.Spectrum:
        """The expected contents, integrated over each bin, with `events` in all."""
        steps = (np.arange(64) + 0.5) / 64
        widths = np.diff(self.edges)
        contents = self.density(self.edges[:-1, None] + widths[:, None] * steps).mean(1) * widths
        return bs.Spectrum(self.edges, contents * events / contents.sum(), unit="GeV")


def sample(truth: bs.Spectrum, rng, signal=0) -> bs.Spectrum:
    return truth.with_values(np.random.default_rng(rng).poisson(truth.values() + signal))


def erf_turn_on(m, middle, spread):
    return erfc((middle - m) / spread) / 2


def dijet(m, p1=10, p2=5, p3=0):
    x = m / 13000
    return (1 - x) ** p1 * x ** (-p2 - p3 * np.log(x))


def reference(m):
    u = np.log(m / 500)
    falling = np.exp(8.138 - 4.8 * u - 1.428 * u**2 + 0.7107 * u**3)
    return falling * erf_turn_on(np.log(m), np.log(254.6), 0.1992)


def bins(low, high, count):
    return np.linspace(low, high, count + 1)


SHAPES = {
    "reference": Shape(reference, bins(200, 1700, 100), 0.05),
    "dijet": Shape(dijet, bins(1000, 4000, 100), 0.03),
    "dijet, empty tail": Shape(dijet, bins(1000, 8000, 100), 0.05),
    "dijet, growing bins": Shape(
        lambda m: dijet(m, 8, 5.6, 0.12), np.geomspace(500, 7000, 61), 0.05
    ),
    "exponential": Shape(lambda m: np.exp(-m / 35), bins(100, 160, 40), 0.015),
    "two exponentials": Shape(
        lambda m: np.exp(-m / 40) + 0.01 * np.exp(-m / 150), bins(100, 900, 80), 0.04
    ),
    "power law, logistic turn-on": Shape(
        lambda m: m**-4.0 * expit((m - 380) / 25), bins(300, 2300, 100), 0.04
    ),
    "dijet, erf turn-on": Shape(
        lambda m: dijet(m, 12, 4.5) * erf_turn_on(m, 620, 110), bins(500, 3500, 120), 0.05
    ),
    "threshold": Shape(lambda m: np.sqrt(1 - (350 / m) ** 2) * m**-5.0, bins(350, 1550, 80), 0.04),
    "gamma hump": Shape(lambda m: (m - 40) ** 2.5 * np.exp(-m / 45), bins(50, 650, 100), 0.03),
    "phase space": Shape(
        lambda m: np.sqrt((m - 4.03) * (5.15 - m)) * np.exp(-m), bins(4.05, 5.1, 105), 0.003
    ),
    "saturating turn-on": Shape(
        lambda m: m**-3.5 * -np.expm1(-(((m - 150) / 90) ** 2.5)), bins(180, 1380, 80), 0.05
    ),
    "arctangent turn-on": Shape(
        lambda m: np.exp(-m / 130) * (np.pi / 2 + np.arctan((m - 290) / 45)) ** 2,
        bins(230, 1230, 100),
        0.04,
    ),
    "flat": Shape(np.ones_like, bins(100, 200, 50), 0.02),
}


def random_shape(rng) -> Shape:
    """A shape that no default was tuned to: random fall, range, bins, width and turn-on."""
    rng = np.random.default_rng(rng)
    low, ratio = rng.uniform(100, 1000), np.exp(rng.uniform(np.log(1.8), np.log(8)))
    count = int(rng.integers(40, 140))
    edges = rng.choice([np.linspace, np.geomspace])(low, low * ratio, count + 1)
    drop, mix = rng.uniform(2, 11), rng.uniform()
    middle = low * ratio ** rng.uniform(0, 0.2)
    spread = middle * np.log(ratio) * rng.uniform(0.03, 0.1)
    power = rng.uniform(0.5, 2)

    def along(m):
        return (m / low - 1) / (ratio - 1)

    def log_along(m):
        return np.log(m / low) / np.log(ratio)

    fall = rng.choice(
        [
            lambda m: np.exp(-drop * (mix * along(m) + (1 - mix) * log_along(m))),
            lambda m: np.exp(-drop * along(m)) + 0.05 * mix * np.exp(-drop * along(m) / 3),
            lambda m: (1 - 0.7 * along(m)) ** (drop / 2) * np.exp(-drop / 2 * log_along(m)),
            lambda m: (1 + along(m) / (0.1 + mix)) ** -drop,
        ]
    )
    rise = rng.choice(
        [
            np.ones_like,
            lambda m: erf_turn_on(m, middle, 1.5 * spread),
            lambda m: expit((m - middle) / (0.6 * spread)),
            lambda m: (1 - low * (1 - 0.05 * mix) / m) ** power,
        ]
    )
    width = max(np.log(ratio) * rng.uniform(0.012, 0.035), np.log(ratio) / count)
    return Shape(lambda m: fall(m) * rise(m), edges, width)
