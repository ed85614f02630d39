"""The share of the events that are of some kind, as a function of the mass.

Whatever a cut does with the kinds, it passes a smooth share of the background if each kind's own
share is smooth. So these curves both set the thresholds and decide what a classifier may see.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import legendre
from scipy.special import chdtrc, expit, logit, ndtri, rel_entr

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.data.channels import as_spectra
from bumpscope.errors import InputError
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.inference.extraction import extract
from bumpscope.pipeline.decorrelation.trend import CUBIC, HIGHEST_DEGREE, PRIOR, position
from bumpscope.pipeline.events.samples import EventSet, Range, Samples
from bumpscope.pipeline.events.spectra import coarse_spectrum
from bumpscope.scan.scanning import Scan
from bumpscope.signals import Gaussian

# The values of `position` at which shares are taken.
NODES = np.linspace(-1, 1, 201)
# The efficiency of a first cut, which only looks for strong peaks.
SCOUTING = 0.1
# A few kinds at a few tens of masses seldom depart from a true curve by this many sigmas.
ROUGH_Z = 4.0
# Events this near to a peak, in its widths, may be signal.
_REACH = 3
# As many as the Υ states, or a signal that is so many times wider than the simulated one.
_MOST_SIGNALS = 3


def node_masses(span: Range) -> FloatArray:
    return np.geomspace(*span, len(NODES))


def peak_width(samples: Samples) -> float:
    """The signal's sigma / mass, as far as the nodes resolve it and the range holds it."""
    span = np.log(samples.span[1] / samples.span[0])
    return float(np.clip(samples.signal_width, span / len(NODES), span / 20))


def under_peak(masses: FloatArray | float, mass: float, samples: Samples) -> BoolArray:
    """Marks those that a signal of this `mass` reaches."""
    return np.abs(np.log(masses / mass)) < _REACH * peak_width(samples)


def highest_degree(samples: Samples) -> int:
    """A curve that could turn within three of the signal's widths would take a bite of it."""
    room = np.log(samples.span[1] / samples.span[0]) / samples.signal_width / _REACH
    return int(np.clip(room, CUBIC, HIGHEST_DEGREE))


def tally(
    kinds: np.ndarray, events: EventSet, span: Range, least: int = 1
) -> tuple[FloatArray, FloatArray]:
    """(kinds, nodes): the share of each of at `least` so many kinds, which count from 0.

    With it comes the effective number of events at each node.
    """
    nodes = np.rint((position(events.mass, span).clip(-1, 1) + 1) * (len(NODES) // 2)).astype(int)
    cells, rows = kinds.astype(int) * len(NODES) + nodes, max(int(kinds.max()) + 1, least)
    sums = np.bincount(cells, events.weights, rows * len(NODES)).reshape(rows, -1)
    totals = np.where(sums.sum(axis=0) > 0, sums.sum(axis=0), np.inf)
    squares = np.bincount(nodes, events.weights**2, len(NODES))
    return sums / totals, np.where(totals < np.inf, totals**2 / squares.clip(1e-300), 0)


def smooth_logits(shares: FloatArray, counts: FloatArray, degree: int) -> FloatArray:
    """For each row of `shares`, the logistic regression on a polynomial in ln m."""
    design = legendre.legvander(NODES, degree)
    products = np.einsum("ni,nj->nij", design, design)
    # A unit of a Gaussian's spread is about two of a logit.
    precision = (2 * PRIOR[: degree + 1]) ** -2
    coefficients = np.zeros((len(shares), degree + 1))
    coefficients[:, 0] = logit((shares @ counts + 0.5).clip(0.5, counts.sum()) / (counts.sum() + 1))
    for _ in range(50):
        fitted = expit(coefficients @ design.T)
        slopes = (counts * (shares - fitted)) @ design - precision * coefficients
        curvatures = np.tensordot(counts * fitted * (1 - fitted), products, 1) + np.diag(precision)
        steps = np.linalg.solve(curvatures, slopes[..., None])[..., 0]
        # Newton's method overshoots where a share is near to 0 or 1.
        sizes = np.abs(steps).max(axis=1, keepdims=True)
        coefficients += steps / sizes.clip(1)
        if sizes.max() < 1e-3:
            break
    return coefficients @ design.T


def peak_pulls(
    shares: FloatArray, expected: FloatArray, counts: FloatArray, samples: Samples
) -> tuple[FloatArray, FloatArray]:
    """By how many sigmas each share exceeds the `expected`, under a signal's peak at each node.

    With it comes the effective number of events under each peak.
    """
    logs = np.log(node_masses(samples.span))
    bells = np.exp(-(((logs[:, None] - logs) / peak_width(samples)) ** 2) / 2)
    totals = counts @ bells + 1e-12
    seen, usual = (((e * counts) @ bells / totals).clip(1e-9, 1 - 1e-9) for e in (shares, expected))
    events = totals**2 / (counts @ bells**2 + 1e-12)
    deviances = 2 * events * (rel_entr(seen, usual) + rel_entr(1 - seen, 1 - usual))
    return np.sign(seen - usual) * np.sqrt(deviances.clip(0)), events


def roughest(
    shares: FloatArray, counts: FloatArray, samples: Samples, degree: int = CUBIC
) -> tuple[float, float, FloatArray]:
    """By how many sigmas any share departs from its curve, where it does so most, and the curves.

    It may do so at one mass, or by waves that a curve of the highest degree would follow.
    """
    stiff, supple = (smooth_logits(shares, counts, each) for each in (degree, HIGHEST_DEGREE))
    gains = (shares * (supple - stiff) + np.logaddexp(0, stiff) - np.logaddexp(0, supple)) @ counts
    waves = -ndtri(chdtrc(HIGHEST_DEGREE - CUBIC, np.clip(2 * gains.max(), 0, 1000)))
    pulls = np.abs(peak_pulls(shares, expit(stiff), counts, samples)[0]).max(axis=0)
    mass = node_masses(samples.span)[pulls.argmax()]
    return float(max(pulls.max(), waves)), float(mass), expit(stiff)


def beside_peaks(passing: EventSet, events: EventSet, samples: Samples) -> BoolArray:
    """Marks the `events` beside the strong peaks in those `passing`, which would pull a curve."""
    beside = np.ones(len(events), bool)
    try:
        spectra = as_spectra(coarse_spectrum(samples, passing))
        hypotheses = as_hypotheses(spectra, peak_width(samples))
        found = Scan.of(spectra, hypotheses, None).excesses(weak=1).found
    except InputError:  # Too few bins hold events.
        return beside
    for peak, *_ in found:
        # A curve can bridge a gap, but runs wild beyond its last events.
        at_end = under_peak(np.array(samples.span), peak.mass, samples).any()
        if peak.z > ROUGH_Z and not at_end:
            beside &= ~under_peak(events.mass, peak.mass, samples)
    return beside | (beside.mean() < 1 / 3)


def is_smooth(kinds: np.ndarray, samples: Samples, degree: int = CUBIC) -> bool:
    """Whether the share of each kind of the data's events is smooth, but for real signals.

    A signal only adds events. So it can dilute a kind no further than the spectrum of all the data
    has room for, whereas a kind that follows the mass takes its events from the others.
    """
    data, masses, width = samples.data, node_masses(samples.span), peak_width(samples)
    shares, counts = tally(kinds, data, samples.span)
    peaks: list[float] = []
    beside = counts
    while (found := roughest(shares, beside, samples, degree))[0] > ROUGH_Z:
        if len(peaks) == _MOST_SIGNALS:
            return False
        # A supple curve climbs a large peak, and then departs most at its feet.
        places = found[1], roughest(shares, beside, samples)[1]
        left = {mass: beside * ~under_peak(masses, mass, samples) for mass in places}
        peaks.append(min(left, key=lambda mass: roughest(shares, left[mass], samples, degree)[0]))
        beside = left[peaks[-1]]

    def is_signal(mass: float) -> bool:
        try:
            # A real peak may be far narrower than the simulated one.
            spectrum = coarse_spectrum(samples, data)
            wholes = [extract(spectrum, Gaussian(mass, each)) for each in (width, width / 4)]
        except InputError:  # It is blinded or vetoed, or too few bins hold events.
            return False
        most = max(max(each.events, 0) + 2 * each.error for each in wholes)
        room = most * counts.sum() / data.weights.sum()
        bell = np.exp(-((np.log(masses / mass) / width) ** 2) / 2)
        diluted = found[2] * max(1 - room / (counts @ bell), 0)
        pulls, _ = peak_pulls(shares, diluted, counts, samples)
        # A step can be taken apart into several peaks, so then each must show in all the data.
        is_seen = len(peaks) == 1 or any(each.events > each.error for each in wholes)
        return bool(is_seen and pulls[:, bell.argmax()].min() > -2)

    return all(map(is_signal, peaks))
