"""The other background models against scikit-learn, iminuit and SciPy, on one core.

Each peer starts near the optimum, which bumpscope is not told. A toy is drawn, refitted and
scanned with windows of 2 to 10 bins; the peer's scan is pyBumpHunter's.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import paper_recipe
from harness import BUMPSCOPE, DATA, Comparison, Cost, call, command, print_table
from iminuit import Minuit
from iminuit.cost import poisson_chi2
from scipy.special import comb
from shapes import SHAPES, Shape, bins, dijet, sample
from threadpoolctl import threadpool_limits

import bumpscope as bs

SIZES = (30, 500, 5000)
NODES, WEIGHTS = np.polynomial.legendre.leggauss(4)
PEER_SCRIPT = """
import sys, numpy as np
from iminuit import Minuit
from iminuit.cost import ExtendedBinnedNLL
low, high, count = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1).T
def density(m, a, b, c, d):
    x = m / 13000
    return np.exp(a) * (1 - x) ** b * x ** (c + d * np.log(x))
cost = ExtendedBinnedNLL(count, np.append(low, high[-1]), density, use_pdf="approximate")
print(Minuit(cost, -2, 8, -5.5, -0.1).migrad().hesse())
"""


def dijet_formula(m, p):
    x = m / 13000
    return np.exp(p[0] + p[1] * np.log1p(-x) + np.log(x) * np.polyval(p[:1:-1], np.log(x)))


def exponential_formula(m, p):
    return np.exp(np.polyval(p[::-1], (m - 100) / 60))


def bernstein_formula(m, p):
    t, n = (m - 100) / 60, len(p) - 1
    return sum(b * comb(n, k) * t**k * (1 - t) ** (n - k) for k, b in enumerate(p))


def minuit(formula, start, data):
    points = data.centres + NODES[:, None] * data.widths / 2
    half, counts = data.widths / 2, data.values()
    fit = Minuit(lambda p: poisson_chi2(counts, WEIGHTS @ formula(points, p) * half), start)
    with np.errstate(all="ignore"):
        fit.migrad()
    return fit


def minuit_orders(starts, data):
    """The same rule of choice needs the fits of the lowest order and the next two."""
    return [minuit(dijet_formula, start, data) for start in starts]


def minuit_windows(start, data):
    """As many windows as bumpscope fits, each starting from the last."""
    size = len(data) // 2
    for first in range(0, len(data) - size + 1, -(-size // 50)):
        part = data.restrict(*data.edges[[first, first + size]])
        start = np.array(minuit(dijet_formula, start, part).values)


def scikit_learn(data, **options):
    return paper_recipe.fit(data.edges, data.values(), **options)


def near(model, data):
    return 1.02 * np.array(list(model.fit(data).parameters.values()))


def cases(size):
    """(name, model, data, peer's name, peer's fit)."""
    steep = sample(Shape(dijet, bins(1000, 4000, size), 0).spectrum(1e7), 0)
    gentle = sample(Shape(SHAPES["exponential"].density, bins(100, 160, size), 0).spectrum(1e6), 0)
    # Its whole fit of 5,000 bins takes minutes.
    whole = size <= 500
    peer = "scikit-learn" if whole else "scikit-learn, without optimising"
    yield (
        "LogGP",
        bs.LogGP(),
        steep,
        peer,
        scikit_learn if whole else partial(scikit_learn, optimiser=None),
    )
    for name, model, formula, data in (
        ("Dijet(4)", bs.Dijet(4), dijet_formula, steep),
        ("ExpPolynomial(3)", bs.ExpPolynomial(3), exponential_formula, gentle),
        ("Bernstein(4)", bs.Bernstein(4), bernstein_formula, gentle),
    ):
        yield name, model, data, "iminuit", partial(minuit, formula, near(model, data))
    starts = [near(bs.Dijet(order), steep) for order in (3, 4, 5)]
    yield 'Dijet("auto")', bs.Dijet("auto"), steep, "iminuit", partial(minuit_orders, starts)
    yield "SlidingWindow", bs.SlidingWindow(), steep, "iminuit", partial(minuit_windows, starts[1])
    own = bs.Function(
        lambda m, a, b, c, d: dijet_formula(m, np.array([a, b, c, d])),
        dict(zip("abcd", starts[1], strict=True)),
    )
    yield "Function", own, steep, "iminuit", partial(minuit, dijet_formula, starts[1])


def peer_scan(data, toys=100):
    scan = partial(paper_recipe.hunt, data.edges, data.values(), data.values() + 0.5, toys)
    return call(scan, 2).per(toys)


def our_toy(model, data):
    """What further toys add to a call, as the peer's set-up is not counted either."""

    def hunt(toys):
        with ThreadPoolExecutor(1) as executor:
            bs.bump_hunt(data, model, bins=(2, 10), toys=toys, rng=0, executor=executor)

    toys = 2_000_000 // len(data) // (4 if isinstance(model, bs.SlidingWindow) else 1)
    hunt(100)
    few, many = (call(partial(hunt, count), 2).seconds for count in (100, 100 + toys))
    return Cost(many - few).per(toys)


def comparisons(sizes=SIZES):
    with threadpool_limits(1):
        for size in sizes:
            scan = None
            for name, model, data, peer, peer_fit in cases(size):
                scan = scan or peer_scan(data)
                theirs = call(partial(peer_fit, data), 3 if size < 500 else 1 + (peer == "iminuit"))
                ours = call(partial(model.fit, data), 5, memory=True)
                yield Comparison(f"{name} fit, {size:,} bins", ours, peer, theirs)
                yield Comparison(
                    f"{name} toy, {size:,} bins",
                    our_toy(model, data),
                    f"{peer} and pyBumpHunter",
                    Cost(theirs.seconds + scan.seconds),
                )
    if (path := DATA / "spectra" / "cms_dijet_36fb.csv").exists():
        yield Comparison(
            "`bumpscope fit --background dijet`, CMS dijets",
            command(BUMPSCOPE, "fit", path, "--background", "dijet", repeats=3),
            "a script with iminuit",
            command(sys.executable, "-c", PEER_SCRIPT, path, repeats=3),
        )


if __name__ == "__main__":
    print_table(comparisons([int(size) for size in sys.argv[1:]] or SIZES))
