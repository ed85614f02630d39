"""Families of signal-free spectra that no default was tuned on, in the form of backgrounds.py."""

import numpy as np
from backgrounds import falling
from scipy.special import expit, ndtr


def gompertz_turn_on(x, span, sigma, u):
    """A lopsided efficiency curve."""
    place, reach = u(0, 0.2), max(u(0.03, 0.1), 2 * sigma)
    return falling(x, span, u) * np.exp(-np.exp(np.minimum((place - x) / reach, 5))), place


def saturation(x, span, sigma, u):
    """An isolation cut removes a share of the events once two objects come close."""
    place, reach = u(0.5, 0.9), max(u(0.02, 0.1), 1.5 * sigma)
    return falling(x, span, u) * (1 - u(0.1, 0.9) * expit((x - place) / reach)), place


def crossing(x, span, sigma, u):
    """A steep process gives way to a flat one."""
    place = u(0.2, 0.7)
    return falling(x, span, u) * (
        1 + np.exp(u(8, 25) * (place - x)).clip(0, 1e5) * u(0.2, 1)
    ), place


def argus(x, span, sigma, u):
    """Combinatorial background, which ends at the beam energy."""
    place = u(0.85, 1.05)
    room = np.clip(1 - np.exp(2 * (x - place) * span), 0, None)
    return np.exp(2 * x * span) * np.sqrt(room) * np.exp(-u(0, 5) * room), place


def three_triggers(x, span, sigma, u):
    """Prescaled triggers take over from each other."""
    places, reach = np.sort(u(0.1, 0.8, 2)), max(u(0.01, 0.04), 1.5 * sigma)
    gains = [1 + 10 ** u(-1.5, 0.3) * ndtr((x - place) / reach) for place in places]
    return falling(x, span, u) * np.prod(gains, axis=0), places[0]


def ripple(x, span, sigma, u):
    """A calibration that wanders by up to 2%, over at least twenty sigmas a period."""
    period = max(u(0.3, 0.8), 20 * sigma)
    wave = 10 ** u(-3, -1.7) * np.sin(2 * np.pi * (x / period + u(0, 1)))
    return falling(x, span, u) * (1 + wave), None


UNSEEN = [gompertz_turn_on, saturation, crossing, argus, three_triggers, ripple]
