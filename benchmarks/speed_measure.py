"""`measure` against iminuit's MIGRAD, HESSE and MINOS, on one core.

Both start from the same rough masses and widths. iminuit is also given the true yields and a
fitted background, takes densities at the bin centres, and profiles only the peaks' parameters. It
has no Gaussian process, so against the default background it fits the polynomial.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import BUMPSCOPE, DATA, Comparison, call, command, print_table, write_csv
from iminuit import Minuit
from iminuit.cost import poisson_chi2
from numpy.polynomial.chebyshev import chebvander
from pulls import falling
from scipy.special import voigt_profile
from threadpoolctl import threadpool_limits

import bumpscope as bs

# Peaks as (shape, events), the background's events, the polynomial's degree, and the usual bins.
CASES = {
    "a Gaussian": ([(bs.Gaussian(125, 0.012), 1500)], 1e5, 2, 120),
    "three Voigts": ([(bs.Voigt(m, 0.004, 0.015), 4000) for m in (115, 137, 141)], 2e5, 4, 180),
}


def density(masses, mass, width, natural_width=None):
    sigma = width * mass
    if natural_width is None:
        return np.exp(-0.5 * ((masses - mass) / sigma) ** 2) / (sigma * (2 * np.pi) ** 0.5)
    return voigt_profile(masses - mass, sigma, natural_width * mass / 2)


def minuit(data, starts, yields, degree, points=1):
    """Each peak has a yield, a mass and a width. A bin is integrated on so many `points`."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    masses, counts = data.centres + nodes[:, None] * data.widths / 2, data.values()
    terms = chebvander(2 * (masses - data.edges[0]) / np.ptp(data.edges) - 1, degree)
    half, count = data.widths / 2, 3 * len(starts)
    held = [(each.width,) if isinstance(each, bs.Voigt) else () for each in starts]

    def cost(p):
        total = np.exp(terms @ p[count:])
        for (events, mass, width), own in zip(p[:count].reshape(-1, 3), held, strict=True):
            total += events * density(masses, mass, *own, width)
        return poisson_chi2(counts, weights @ total * half)

    widths = [getattr(each, "natural_width", each.width) for each in starts]
    first = np.column_stack([yields, [each.mass for each in starts], widths]).ravel()
    logs = np.linalg.lstsq(terms.mean(axis=0), np.log((counts + 0.5) / data.widths))[0]
    fit = Minuit(cost, np.append(first, logs))
    fit.errors = np.append(first * np.tile([0.1, 1e-3, 0.1], len(starts)), 0.01 + 0 * logs)
    with np.errstate(all="ignore"):
        fit.migrad().hesse().minos(*range(count))
    return fit


def problem(name, size=1):
    """The data and the rough starts, with `size` times the usual bins and events."""
    peaks, events, _, bins = CASES[name]
    edges = np.linspace(100, 160, size * bins + 1)
    expected = falling(edges, events) + sum(n * shape.in_bins(edges) for shape, n in peaks)
    data = bs.Spectrum(edges, np.random.default_rng(0).poisson(size * expected))
    return data, [replace(shape, mass=shape.mass + 0.5) for shape, _ in peaks]


def against_search(path):
    """The two lines of cobalt-60 in a germanium detector's spectrum, in keV."""
    data, lines = bs.read_spectrum(path), [bs.Gaussian(mass, sigma=0.8) for mass in (1173, 1332)]
    search = partial(bs.search, data, signal=lambda mass: bs.Gaussian(mass, sigma=0.8), rng=0)
    ours, theirs = call(partial(bs.measure, data, lines), 1, memory=True), call(search, 1)
    return Comparison(f"measure two γ lines, {len(data):,} bins", ours, "our search", theirs)


def additions(size):
    """What systematics and a control region cost, in Python and as a command."""
    data, (start,) = problem("a Gaussian", size)
    control = np.random.default_rng(1).poisson(falling(data.edges, 2e6 * size))
    sides = (start.changed(scale, scale**20) for scale in (1.002, 0.998))
    jes = bs.Variation("jes", *sides, rate=(1.03, 0.98))
    errors = bs.Systematics(luminosity=0.02, mass_scale=0.001, resolution=0.05, variations=[jes])
    options = {
        "four systematics": {"systematics": errors},
        "a control region": {
            "background": bs.GaussianProcess(control=bs.Spectrum(data.edges, control))
        },
    }
    plain, bins = call(partial(bs.measure, data, start)), f"{len(data):,} bins"
    for name, own in options.items():
        ours = call(partial(bs.measure, data, start, **own), memory=True)
        yield Comparison(f"measure a Gaussian with {name}, {bins}", ours, "without", plain)
    with TemporaryDirectory() as folder:
        write_csv(path := Path(folder, "peak.csv"), data.edges, count=data.values())
        line = BUMPSCOPE, "measure", path, "--mass", start.mass, "--width", start.width, "--no-plot"
        ours = command(*line, "--mass-scale-error", 0.001, "--resolution-error", 0.05, repeats=2)
        task = f"`bumpscope measure` with two systematics, {bins}"
        yield Comparison(task, ours, "without", command(*line, repeats=2))


def comparisons():
    with threadpool_limits(1):
        for name, (peaks, _, degree, _) in CASES.items():
            for size in (1, 10):
                data, starts = problem(name, size)
                theirs = call(partial(minuit, data, starts, [size * n for _, n in peaks], degree))
                for model in (bs.ExpPolynomial(degree), None):
                    ours = call(partial(bs.measure, data, starts, background=model), memory=True)
                    over = f"ExpPolynomial({degree})" if model else "the default"
                    task = f"measure {name} over {over}, {len(data):,} bins"
                    yield Comparison(task, ours, "iminuit", theirs)
        for size in (1, 10):
            yield from additions(size)
        yield against_search(DATA / "peaks" / "germanium_pottery.csv")


if __name__ == "__main__":
    print_table(comparisons())
