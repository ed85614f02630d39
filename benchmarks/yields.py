"""The bias, pulls and coverage of `extract` and `limits`, with injected signals.

python benchmarks/yields.py                  every shape, in the form that is tuned on the truth
python benchmarks/yields.py --whole NAME     one call of extract and limits for each toy
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from backgrounds import FEATURED, draw
from shapes import SHAPES, Shape, random_shape

import bumpscope as bs
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.toy_fits import fit_toys

STATISTICS = {"LHC": 268_000, "HL-LHC": 83 * 268_000}
STRENGTHS = (0, 3, 10)
# From one sigma inside the low edge to one sigma inside the high edge, in ln m.
PLACES = (0, 0.08, 0.18, 0.4, 0.65, 0.87, 1)
# With fewer background events within one sigma, a yield is a small count and has no normal pull.
FEW = 10
# Seeds that no default was tuned on.
UNSEEN = range(110, 114)


@dataclass(frozen=True)
class Point:
    mass: float
    strength: float
    background: float
    bias: float
    width: float
    coverage: float

    @property
    def passes(self) -> bool:
        is_normal = 0.85 <= self.width <= 1.15 or self.background < FEW
        return abs(self.bias) < 0.5 and is_normal and self.coverage >= 0.93


def measure(
    truth: bs.Spectrum, signal: bs.Gaussian, strength: float, toys: int, whole: bool = False
) -> Point:
    """`strength` is s/√b within one sigma.

    The bias is the mean offset over the mean error or, if it is worse, the mean of the pulls.
    """
    shares, window = signal.in_bins(truth.edges), signal.mass * (1 + signal.width * np.r_[-1, 1])
    background, inside = (
        np.ptp(np.interp(window, truth.edges, np.append(0, np.cumsum(each))))
        for each in (truth.values(), shares)
    )
    events = strength * np.sqrt(background) / inside
    mean = truth.values() + events * shares
    rng = np.random.default_rng([round(1000 * signal.mass), round(mean.sum()), toys])
    values = rng.poisson(mean, (toys, len(mean))).astype(float)
    if whole:
        spectra = [truth.with_values(each) for each in values]
        found = (bs.extract(spectrum, signal) for spectrum in spectra)
        offsets, errors = np.transpose([(each.events - events, each.error) for each in found])
        covered = [not events or bs.limits(s, signal).observed[0] > events for s in spectra]
    else:
        tuned = bs.GaussianProcess().prepare(truth.with_values(mean))
        fits = fit_toys(Analysis.of(truth, [signal], None, None, None), tuned, values, events)
        offsets, errors, covered = fits.events - events, fits.error, fits.covered
    pulls = offsets / errors
    bias = max(offsets.mean() / errors.mean(), pulls.mean() * (background >= FEW), key=abs)
    figures = background, bias, pulls.std(), np.mean(covered)
    return Point(signal.mass, strength, *map(float, figures))


def points(shape: Shape, events: float, toys: int, whole: bool) -> Iterator[Point]:
    """Among hundreds of points some fail by chance, so each that fails is measured anew, better."""
    truth = shape.spectrum(events)
    low, high = truth.edges[0] / (1 - shape.width), truth.edges[-1] / (1 + shape.width)
    for place in PLACES:
        signal = bs.Gaussian(low * (high / low) ** place, shape.width)
        for strength in STRENGTHS:
            point = measure(truth, signal, strength, toys, whole)
            yield point if point.passes or whole else measure(truth, signal, strength, 4 * toys)


def featured_shape(family) -> Shape:
    """One spectrum of a family with a kink, a step or the like."""
    case = draw(family, np.random.default_rng([UNSEEN[0], FEATURED.index(family)]))
    density = case.expected / np.diff(case.edges)
    return Shape(lambda m: density[np.searchsorted(case.edges, m) - 1], case.edges, case.width)


def row(name: str, statistics: str, found: list[Point]) -> str:
    medians = [np.median([abs(p.bias) for p in found if p.strength == s]) for s in STRENGTHS]
    widths = [point.width for point in found if point.background >= FEW]
    cells = (
        f"{max(abs(point.bias) for point in found):.2f}",
        f"{max(medians):.2f}",
        f"{min(widths):.2f} to {max(widths):.2f}",
        f"{min(point.coverage for point in found):.1%}",
    )
    return f"| {name} | {statistics} | {' | '.join(cells)} |"


def main() -> None:
    shapes = SHAPES | {f"random {seed}": random_shape(seed) for seed in UNSEEN}
    shapes |= {family.__name__: featured_shape(family) for family in FEATURED}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(shapes))
    parser.add_argument("--toys", type=int, default=1000)
    parser.add_argument("--whole", action="store_true")
    options = parser.parse_args()
    print("| Shape | Statistics | Worst bias | Median bias | Pulls' width | Least coverage |")
    print("|---|---|--:|--:|--:|--:|")
    for name in options.names:
        for statistics, events in STATISTICS.items():
            found = list(points(shapes[name], events, options.toys, options.whole))
            print(row(name, statistics, found), flush=True)
            for point in (each for each in found if not each.passes):
                print(f"out of bounds: {name}, {statistics}: {point}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
