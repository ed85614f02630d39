"""Pulls of `measure` on toys: python benchmarks/pulls.py [TOYS] [WORDS OF A CASE'S NAME ...].

Each fit starts from a mass that is off by about a sigma, and widths that are off by about 40%.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import backgrounds
import numpy as np

import bumpscope as bs

EDGES = np.linspace(100, 160, 121)


@dataclass
class Case:
    """`peaks` are (true shape, events). The detector may make them look as they are `seen`."""

    edges: np.ndarray
    background: np.ndarray
    peaks: list
    settings: dict = field(default_factory=dict)
    weight: Callable | None = None
    seen: list | None = None

    def toy(self, rng):
        peaks = self.seen or self.peaks
        expected = self.background + sum(n * shape.in_bins(self.edges) for shape, n in peaks)
        counts = rng.poisson(expected)
        if self.weight is None:
            return bs.Spectrum(self.edges, counts)
        bins, weights = np.repeat(np.arange(len(counts)), counts), self.weight(rng, counts.sum())
        sums = (np.bincount(bins, each, len(counts)) for each in (weights, weights**2))
        return bs.Spectrum(self.edges, *sums)


def falling(edges, events, scale=30):
    shares = -np.diff(np.exp(-(edges - edges[0]) / scale))
    return events * shares / shares.sum()


def rough(shape, rng):
    mass, width = shape.locate(EDGES)
    name = "natural_width" if isinstance(shape, bs.Voigt) else "width"
    changes = {name: getattr(shape, name) * rng.lognormal(0, 0.35)}
    return replace(shape, mass=mass * (1 + width * rng.normal()), **changes)


def unseen(families, z):
    """A spectrum of its own for each toy, with a peak anywhere in it."""

    def case(rng):
        drawn = backgrounds.draw(families[rng.integers(len(families))], rng)
        shape = bs.Gaussian(drawn.random_mass(rng), drawn.width)
        return Case(drawn.edges, drawn.expected, [(shape, drawn.signal(shape.mass, z).sum())])

    return case


def plain(peaks, events, edges=EDGES, weight=None, **settings):
    return lambda _: Case(edges, falling(edges, events), peaks, settings, weight)


def on_a_template(rng):
    truth = falling(EDGES, 1e5) * (1 + 0.3 * np.sin(EDGES[1:] / 4))
    simulated = bs.Spectrum(EDGES, rng.poisson(3 * truth * (EDGES[1:] / 130)))
    return Case(
        EDGES, truth, [(HIGGS, 2500)], {"background": bs.GaussianProcess(template=simulated)}
    )


def with_a_control(rng):
    """The peak sits on a kink that both regions share, and three times its events leak."""
    shared = falling(EDGES, 1e5) * np.exp(-np.maximum(EDGES[1:] - 125, 0) / 6) + 100
    control = bs.Spectrum(EDGES, rng.poisson(20 * shared + 3 * 2500 * HIGGS.in_bins(EDGES)))
    settings = {"background": bs.GaussianProcess(control=control, leakage=3)}
    return Case(EDGES, shared * (EDGES[1:] / 130) ** 0.5, [(HIGGS, 2500)], settings)


def with_systematics(rng):
    """Each toy has a luminosity, a mass scale and a resolution of its own."""
    sizes = {"luminosity": 0.03, "mass_scale": 0.001, "resolution": 0.05}
    rate, *factors = ((1 + size) ** rng.normal() for size in sizes.values())
    settings = {"background": SLOPE, "systematics": bs.Systematics(**sizes)}
    seen = [(HIGGS.changed(*factors), 5000 * rate)]
    return Case(EDGES, falling(EDGES, 1e5), [(HIGGS, 5000)], settings, seen=seen)


HIGGS = bs.Gaussian(125, 0.012)
TAILED = bs.CrystalBall(130, 0.012, 1.2, 4)
PAIR = [(bs.Voigt(122, 0.006, 0.015), 6000), (bs.Voigt(127, 0.006, 0.02), 8000)]
FINE = np.linspace(100, 160, 1001)
SLOPE = bs.ExpPolynomial(1)
CASES = {
    "Gaussian of 12σ, exponential": plain([(HIGGS, 1300)], 1e5, background=SLOPE),
    "Gaussian of 6σ, exponential": plain([(HIGGS, 650)], 1e5, background=SLOPE),
    "Gaussian of 12σ, Bernstein of any degree": plain(
        [(HIGGS, 1300)], 1e5, background=bs.Bernstein()
    ),
    "Gaussian of 12σ, envelope": plain(
        [(HIGGS, 1300)], 1e5, background=bs.Envelope([bs.ExpPolynomial(2), bs.Bernstein(4)])
    ),
    "Gaussian of 60 events on 200, in 1,000 bins, exponential": plain(
        [(HIGGS, 60)], 200, FINE, background=SLOPE
    ),
    "Gaussian, log-normal weights, exponential": plain(
        [(HIGGS, 800)], 2e4, weight=lambda rng, n: rng.lognormal(-0.125, 0.5, n), background=SLOPE
    ),
    "Crystal Ball of 1e6 events with free tails, exponential": plain(
        [(TAILED, 1e6)], 1e5, background=SLOPE, free=("mass", "width", "alpha", "n")
    ),
    "Two overlapping Voigts, exponential": plain(PAIR, 1e5, background=SLOPE),
    "Gaussian with three systematics, exponential": with_systematics,
    "Gaussian of 12σ, default": plain([(HIGGS, 1300)], 1e5),
    "Gaussian of 60 events on 200, in 1,000 bins, default": plain([(HIGGS, 60)], 200, FINE),
    "Crystal Ball of 1e6 events, default": plain([(TAILED, 1e6)], 1e5),
    "Two overlapping Voigts, default": plain(PAIR, 1e5),
    "Gaussian, default on a tilted template": on_a_template,
    "Gaussian on a kink, default with a control region": with_a_control,
    "Gaussian of 20σ, default, random plain spectra": unseen(backgrounds.PLAIN, 20),
    "Gaussian of 20σ, default, random spectra with features": unseen(backgrounds.FEATURED, 20),
}


def pulls(make, toys, seed=2):
    """For the mass, the free width and the yield: pulls, and whether the intervals cover.

    Peaks that the result calls too weak to measure, or whose model failed, are only counted.
    """
    found, covered, refused = [], [], 0
    for toy in range(toys):
        rng = np.random.default_rng([seed, toy])
        case = make(rng)
        starts = sorted((rough(shape, rng) for shape, _ in case.peaks), key=lambda each: each.mass)
        measured = bs.measure(case.toy(rng), starts, **case.settings)
        for peak, (shape, events) in zip(measured.peaks, case.peaks, strict=True):
            if peak.is_weak or measured.goodness.failed:
                refused += 1
                continue
            name = "natural_width" if isinstance(shape, bs.Voigt) else "width"
            truths = {"mass": shape.mass, name: getattr(shape, name), "events": events}
            found.append(
                [(peak.estimate(k)[0] - x) / peak.estimate(k)[1] for k, x in truths.items()]
            )
            covered.append(
                [peak.intervals[k][0] < x < peak.intervals[k][1] for k, x in truths.items()]
            )
    return np.array(found), np.array(covered), refused


if __name__ == "__main__":
    print("| Peaks and background | Mass | Width | Yield | Beyond 4 | Refused |")
    print("|---" + "|--:" * 5 + "|")
    for name, make in CASES.items():
        if any(word in name for word in sys.argv[2:] or [""]):
            found, covered, refused = pulls(make, int(sys.argv[1]) if sys.argv[1:] else 300)
            parts = zip(found.mean(axis=0), found.std(axis=0), covered.mean(axis=0), strict=True)
            cells = [f"{mean:+.2f}, {width:.2f}, {share:.0%}" for mean, width, share in parts]
            far = np.count_nonzero((np.abs(found) > 4).any(axis=1))
            print(f"| {name} | {' | '.join(cells)} | {far} | {refused} |", flush=True)
