"""Random signal-free mass spectra with the features that real ones have, and signals to add.

`draw(family, rng)` gives a case. The detector smears each physical feature by the signal's own
resolution, so none is narrower than a signal. Only `stitch`, a change of trigger, is sharp.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import brentq
from scipy.signal import fftconvolve
from scipy.special import expit, ndtr, voigt_profile

POINTS = 6000


@dataclass
class Case:
    edges: np.ndarray
    expected: np.ndarray
    width: float  # sigma / mass
    feature: float | None  # the mass of the feature, if it has one place

    def signal(self, mass: float, z: float) -> np.ndarray:
        """A Gaussian that would have significance `z` if the background were known."""
        return _scaled(np.diff(ndtr((self.edges / mass - 1) / self.width)), self.expected, z)

    def random_mass(self, rng: np.random.Generator) -> float:
        """Even in ln m, from the first to the last bin with an event expected, less 3 sigma."""
        first, last = np.flatnonzero(self.expected >= 1)[[0, -1]]
        low, high = np.log(self.edges[[first, last + 1]]) + np.array([3, -3]) * self.width
        return float(np.exp(rng.uniform(min(low, high), max(low, high))))


def _scaled(shape: np.ndarray, background: np.ndarray, z: float) -> np.ndarray:
    b = background + 1e-3

    def asimov(s):
        return 2 * np.sum((b + s * shape) * np.log1p(s * shape / b) - s * shape)

    return shape * brentq(lambda s: asimov(s) - z**2, 0, 1e12)


def falling(x, span, u):
    """A density in x = ln(m / lowest mass) / span, which falls by 1 to 11 e-folds."""
    m, drop = np.exp(x * span), u(1, 11)
    exponential = np.exp(-drop * (m - 1) / np.expm1(span))
    end = np.clip(1 - m / (np.exp(span) * u(1.3, 4)), 1e-9, None)
    return [
        exponential,
        np.exp(-drop * x),
        end ** u(2, 9) * np.exp(-drop * x * (0.6 + u(-0.1, 0.1) * x)),
        exponential**1.5 + u(0.01, 0.3) * np.exp(-0.5 * drop * x),
    ][int(u(0, 4))]


def efficiency(d, u):
    power = u(0.5, 3)
    curves = [ndtr(d), expit(1.7 * d), 0.5 + np.arctan(1.4 * d) / np.pi, expit(1.7 * d) ** power]
    return curves[int(u(0, 4))]


# Each family maps (x, span, the resolution in x, a uniform generator) to (density, feature's x).
def smooth(x, span, sigma, u):
    return falling(x, span, u), None


def hump(x, span, sigma, u):
    """What a cut on pT or on a classifier leaves."""
    d = (x - u(0.1, 0.5)) / max(u(0.15, 0.35), 6 * sigma)
    return np.exp(-np.logaddexp(d * u(1, 3), -d * u(2, 5))), None


def turn_on(x, span, sigma, u):
    place, reach = u(0, 0.25), max(u(0.02, 0.1), 1.5 * sigma)
    return falling(x, span, u) * efficiency((x - place) / reach, u), place


def threshold(x, span, sigma, u):
    """Phase space opens at the low end, and may close at the high end."""
    place = u(-0.05, 0.1)
    end = np.clip(u(0.9, 1.1) - x, 0, None) ** u(0.5, 2) if u(0, 1) < 0.5 else 1
    return falling(x, span, u) ** 0.5 * np.clip(x - place, 0, None) ** u(0.5, 2) * end, place


def pair_cuts(x, span, sigma, u):
    """Two objects above a pT cut, at any angle: m² = 2 pT pT' (cosh Δη − cos Δφ)."""
    step, place, power = (x[1] - x[0]) * span, u(0.1, 0.5), u(3, 7)
    eta, phi = np.meshgrid(np.linspace(0, u(2.5, 5), 700), np.linspace(1e-3, np.pi, 700))
    weights = (1 - eta / eta.max()) * np.exp(u(0, 1.5) * phi)
    angular = np.log((np.cosh(eta) - np.cos(phi)) / 2) / 2
    edges = (x - place) * span - step / 2
    kernel = np.histogram(angular, np.append(edges, edges[-1] + step), weights=weights)[0]
    above = np.arange(len(x)) * step
    return np.abs(fftconvolve(kernel, above * np.exp(-2 * power * above))[: len(x)]), place


def kink(x, span, sigma, u):
    """One cut takes over from another, and the slope changes."""
    place = u(0.15, 0.7)
    change = u(0.3, 6) * (1 if u(0, 1) < 0.3 else -1)
    return falling(x, span, u) * np.exp(change * np.clip(x - place, 0, None)), place


def opening(x, span, sigma, u):
    """A second process opens, as ZZ or a top pair does."""
    place, main = u(0.2, 0.7), falling(x, span, u)
    above = np.clip(x - place, 0, None)
    second = np.sqrt(above / (above + u(3, 10) * sigma)) * np.exp(-u(0, 2) * above)
    return main * (1 + 10 ** u(-1.5, 0.5) * second), place


def shoulder(x, span, sigma, u):
    """A process ends, as a partly reconstructed decay does."""
    place = u(0.2, 0.7)
    below = np.clip(place - x, 0, None)
    second = np.sqrt(below / (below + u(3, 10) * sigma))
    return falling(x, span, u) * (1 + 10 ** u(-1.5, 0.5) * second), place


def two_triggers(x, span, sigma, u):
    first, second, share = u(0, 0.1), u(0.25, 0.6), u(0.3, 0.95)
    reach = max(u(0.02, 0.06), 1.5 * sigma)
    both = share * efficiency((x - first) / reach, u) + (1 - share) * ndtr((x - second) / reach)
    return falling(x, span, u) * both, second


def stitch(x, span, sigma, u):
    """Two samples joined with a normalisation that is off by 0.3% to 20%."""
    place, size = u(0.2, 0.7), 10 ** u(-2.5, -0.7) * (1 if u(0, 1) < 0.5 else -1)
    return falling(x, span, u) * (1 + size * (x > place)), place


PLAIN = [smooth, hump, turn_on, threshold]
FEATURED = [pair_cuts, kink, opening, shoulder, two_triggers, stitch]


def draw(family, rng: np.random.Generator) -> Case:
    """1,000 to 1e8 events in 50 to 200 bins; the range is 30 to 120 sigmas of the signal."""
    u = rng.uniform
    while True:
        span, bins = np.log(u(1.5, 8)), int(50 * 4 ** u(0, 1))
        sigma = max(1 / (30 * 4 ** u(0, 1)), 0.8 / bins)
        x = np.linspace(-0.25, 1.25, POINTS)
        density, place = family(x, span, sigma, u)
        if family.__name__ != "stitch":
            density = gaussian_filter1d(density, sigma / (x[1] - x[0]), mode="nearest", truncate=8)
        low = 10 ** u(0, 3)
        spacing = np.linspace if span < 1 and u(0, 1) < 0.6 else np.geomspace
        edges = spacing(low, low * np.exp(span), bins + 1)
        ends = np.log(edges / low) / span
        points = ends[:-1, None] + np.diff(ends)[:, None] * (np.arange(16) + 0.5) / 16
        heights = np.exp(np.interp(points, x, np.log(density + 1e-300)))
        expected = heights.mean(axis=1) * np.diff(ends)
        expected *= 10 ** u(3, 8) / expected.sum()
        if np.count_nonzero(expected >= 1) > 0.4 * bins:
            feature = None if place is None else float(low * np.exp(place * span))
            return Case(edges, expected, float(sigma * span), feature)


def crowded(rng: np.random.Generator) -> tuple[Case, np.ndarray, np.ndarray]:
    """A spectrum as spectroscopy has them: the case, its expectation with peaks, and their masses.

    It has one to five peaks of 15 to 100 sigmas on a known background, at least four widths apart
    and four from the ends. The range is only 12 to 60 widths. Half of the spectra have Breit-Wigner
    tails, with a natural width of up to twice the resolution.
    """
    u = rng.uniform
    widths = 12 * 5 ** u(0, 1)
    low = 10 ** u(0, 1.5)
    edges = np.linspace(low, low * u(1.1, 2), int(widths * u(1.5, 4)) + 1)
    x = ((edges[:-1] + edges[1:]) / 2 - low) / (edges[-1] - low)
    density = [np.exp(u(-3, 1) * x), np.sqrt(x) * np.exp(u(-3, 0) * x), np.sqrt(x * (1 - x))]
    expected = density[int(u(0, 3))]
    expected = expected * 10 ** u(1, 4) / expected.mean()
    count = min(int(u(1, 6)), int((widths - 8) / 4) + 1)
    room = widths - 8 - 4 * (count - 1)
    places = 4 + 4 * np.arange(count) + np.sort(u(0, room, count))
    sigma = (edges[-1] - low) / widths
    masses, gamma = low + places * sigma, u(0, 2) * (u(0, 1) < 0.5)
    core = sigma / (0.2271 * gamma + np.sqrt(0.0391 * gamma**2 + 1))  # keeps the full width
    fine = np.linspace(edges[0], edges[-1], 8 * len(expected) + 1)
    total = expected.copy()
    for mass in masses:
        line = voigt_profile((fine[:-1] + fine[1:]) / 2 - mass, core, gamma * core / 2)
        total += _scaled(line.reshape(-1, 8).sum(axis=1), expected, 15 * (100 / 15) ** u(0, 1))
    return Case(edges, expected, float(sigma / masses.mean()), None), total, masses
