"""`search` with other signals than a Gaussian: false alarms, sensitivity, and the mass's error.

python benchmarks/signal_shapes.py [--spectra N] [alarms] [found] [masses] [channels]

The spectra are those of discoveries.py, and each is tuned from scratch.
"""

import argparse

import numpy as np
from backgrounds import FEATURED, PLAIN
from discoveries import counted_p, generated
from scipy.optimize import brentq
from scipy.special import kl_div
from shapes import bins
from threadpoolctl import threadpool_limits

import bumpscope as bs
from bumpscope.data.channels import as_spectra
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.scan.scanning import Scan

FIRST_SEED = 7000


class Remembered(bs.Background):
    """The default background, which tunes each spectrum only once."""

    def __init__(self):
        self.tunings = {}

    def prepare(self, spectrum):
        if (key := spectrum.values().tobytes()) not in self.tunings:
            self.tunings[key] = bs.GaussianProcess().prepare(spectrum)
        return self.tunings[key]


def families(case):
    """For each name, what `search` is given and the true shape at a mass."""
    width, low = case.width, case.edges[0]

    def ball(mass):
        return bs.CrystalBall(mass, width * (0.6 + 0.4 * low / mass), 1.2, 4, 1.8, 8)

    def voigt(mass):
        return bs.Voigt(mass, 0.7 * width, width)

    def interference(mass):
        return bs.Interference(mass, 0.7 * width, width)

    fine = np.geomspace(low / 2, 2 * case.edges[-1], 1000)
    masses = np.geomspace(low, case.edges[-1], 5)
    templates = [bs.Template(bs.Spectrum(fine, ball(m).in_bins(fine)), m) for m in masses]
    return {
        "Gaussian": (bs.Gaussian(1, width), lambda mass: bs.Gaussian(mass, width)),
        "Crystal Ball": (ball, ball),
        "Voigt": (voigt, voigt),
        "templates": (templates, ball),
        "interference": (interference, interference),
    }


def cases(group, count):
    for number in range(count):
        seed = FIRST_SEED + number // len(group)
        yield number, *generated(group[number % len(group)], seed)


def first_excess(spectrum, signal, background=None):
    scan = Scan.of(as_spectra(spectrum), as_hypotheses(spectrum, signal=signal), background)
    return scan, scan.excesses(weak=1).found[0]


def with_signal(case, shape, z, rng):
    """It has the significance `z` on a known background."""
    background, shares = case.expected + 1e-3, shape.in_bins(case.edges)

    def mean(events):
        return np.maximum(background + events * shares, background / 10)

    events = brentq(lambda each: 2 * kl_div(mean(each), background).sum() - z**2, 0, 1e12)
    return bs.Spectrum(case.edges, rng.poisson(mean(events)))


def alarms(count):
    for name, group in ("plain", PLAIN), ("featured", FEATURED):
        found = {}
        for number, spectrum, case, _ in cases(group, count):
            background = Remembered()
            for shape, (signal, _) in families(case).items():
                scan, first = first_excess(spectrum, signal, background)
                p = counted_p(scan, first.statistic, number) if first.statistic > 2.2 else 1.0
                if p < 0.002:
                    options = {"signal": signal, "background": background, "toys": 300, "rng": 0}
                    p = bs.search(spectrum, **options).global_p
                found.setdefault(shape, []).append(p)
        for shape, p in zip(found, np.array([*found.values()]), strict=True):
            rates = f"p < 0.1: {np.mean(p < 0.1):.1%}, p < 0.01: {np.mean(p < 0.01):.1%}"
            print(f"{name}, {shape}: {rates}, least {p.min():.1g} in {p.argmin()}", flush=True)


def found(count):
    """The share of 10σ signals that are the greatest excess, at a global p below 0.01."""
    hits = {}
    for number, _, case, mass in cases(PLAIN, count // 5):
        for name, (signal, shape) in families(case).items():
            spectrum = with_signal(case, shape(mass), 10, np.random.default_rng(number))
            scan, first = first_excess(spectrum, signal)
            is_there = abs(np.log(first.peak.mass / mass)) < 2 * case.width
            is_rare = first.statistic > 4.7 or counted_p(scan, first.statistic, number) < 0.01
            hits.setdefault(name, []).append(is_there and is_rare)
    print({name: f"{np.mean(each):.0%}" for name, each in hits.items()})


def masses(count):
    """Pulls of the mass of 8σ signals that are found at 4σ or more. The last scans a ladder.

    The 4σ are those of a scanned signal. A much broader peak beside a missed one does not count.
    """
    pulls = {}
    for number, _, case, mass in cases(PLAIN, count):
        shapes = families(case)
        shapes["ladder"] = None, shapes["Gaussian"][1]
        name = ("Gaussian", "Crystal Ball", "ladder")[number // len(PLAIN) % 3]
        signal, shape = shapes[name]
        spectrum = with_signal(case, shape(mass), 8, np.random.default_rng(number))
        peak, scanned_z, _ = first_excess(spectrum, signal)[1]
        if scanned_z > 4 and abs(np.log(peak.mass / mass)) < 3 * case.width:
            pulls.setdefault(name, []).append((peak.mass - mass) / peak.mass_error)
    for name, each in (pulls | {"all": np.concatenate([*pulls.values()])}).items():
        print(f"{name}: {len(each)} pulls, mean {np.mean(each):.2f}, width {np.std(each):.2f}")


def channels(count):
    """Three categories with widths of 0.8, 1.5 and 3%, and equal signals and backgrounds."""
    edges, widths = bins(100, 180, 160), {"best": 0.008, "middle": 0.015, "worst": 0.03}
    background = -1e5 * np.diff(np.exp(-(edges - 100) / 30))
    means = {n: background + 330 * bs.Gaussian(125, w).in_bins(edges) for n, w in widths.items()}
    rng, zs = np.random.default_rng(0), []
    for _ in range(count // 10):
        spectra = as_spectra({n: bs.Spectrum(edges, rng.poisson(m)) for n, m in means.items()})
        model = Remembered()
        scans = (Scan.of(spectra, as_hypotheses(spectra, w), model) for w in (widths, 0.015, None))
        zs.append([scan.excesses(weak=1).found[0].peak.z for scan in scans])
    print("local Z with own widths, one width of 1.5%, and the ladder:", np.mean(zs, 0).round(2))


if __name__ == "__main__":
    studies = {each.__name__: each for each in (alarms, found, masses, channels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--spectra", type=int, default=400)
    given = parser.parse_args()
    with threadpool_limits(1):
        for each in given.studies:
            studies[each](given.spectra)
