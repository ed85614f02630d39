"""Studies against the paper's way: a scikit-learn fit and a pyBumpHunter scan for each toy."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import BUMPSCOPE, Comparison, Cost, call, command, print_table, write_csv
from paper_recipe import fit, hunt
from shapes import Shape, bins, reference
from threadpoolctl import threadpool_limits

import bumpscope as bs

TOYS = 200
KNOWN = [bs.Gaussian(695, 0.035)]
PEER = "scikit-learn + pyBumpHunter"


def peer_toy(truth: bs.Spectrum, hunt_toys: int) -> Cost:
    """One pseudo-experiment, fitted by the paper's recipe and scanned with `hunt_toys` toys."""
    rng = np.random.default_rng(0)

    def analyse():
        counts = rng.poisson(truth.values())
        hunt(truth.edges, counts, fit(truth.edges, counts), hunt_toys)

    with threadpool_limits(1):
        count = 3 if len(truth) <= 100 else 1
        return call(lambda: [analyse() for _ in range(count)], repeats=2).per(count)


def timed(study, *arguments, toys=TOYS, **settings) -> Cost:
    with ThreadPoolExecutor(1) as executor:
        return call(lambda: study(*arguments, toys=toys, rng=0, executor=executor, **settings), 1)


def ours(study, *arguments, **settings) -> Cost:
    """After a short run, which loads and compiles what it needs."""
    timed(study, *arguments, toys=10, **settings)
    return timed(study, *arguments, **settings)


def comparisons():
    """The peers' times are those of a few toys, scaled to the number that the study has."""
    signal = bs.Gaussian(800, 0.05)
    for count in (100, 500):
        truth = Shape(reference, bins(200, 1700, count), 0.05).spectrum(268_000)
        recipe = bs.LogGP(np.where(truth.centres < 365, 0.1, 1))
        # With one shared threshold, the peers need a fit and a single scan for each toy.
        scanned = peer_toy(truth, hunt_toys=1).seconds
        windows = {"background": recipe, "method": "bump_hunt", "bins": (2, 10)}
        yield Comparison(
            f"inject, the paper's recipe, {count:,} bins, 10 strengths × {TOYS:,} toys",
            ours(bs.inject, truth, signal, **windows),
            PEER,
            Cost(scanned * TOYS * (10 + 5)),
        )
        yield Comparison(
            f"inject, the default, {count:,} bins, 10 strengths × {TOYS:,} toys",
            ours(bs.inject, truth, signal, width=0.05),
            PEER,
            Cost(scanned * TOYS * (10 + 5)),
        )
        if count == 100:
            yield from validations(truth, recipe, Cost(peer_toy(truth, 1000).seconds * TOYS))
    yield from abilities()


def abilities():
    """The peers have none of these, and are timed on the plain spectrum of each channel."""
    for count in (100, 1000):
        truth = Shape(reference, bins(500, 1700, count), 0.05).spectrum(268_000)
        peak = truth.with_values(truth.values() + 1e5 * bs.Gaussian(700, 0.03).in_bins(truth.edges))
        sample = np.random.default_rng(0).poisson(truth.values())
        template = bs.GaussianProcess(template=bs.Spectrum(truth.edges, sample, sample))
        scanned = peer_toy(truth, hunt_toys=1).seconds
        for name, truths, settings in (
            ("a Crystal Ball", [truth], {"signal": tailed}),
            ("a known peak and a veto", [peak], {"known": KNOWN, "veto": (1400, 1500)}),
            ("a template", [truth], {"background": template}),
            ("three channels", [truth] * 3, {"shares": lambda mass: [1000, 1000, mass]}),
        ):
            settings |= {"strengths": (2, 3, 5)} | ({} if "signal" in settings else {"width": 0.05})
            yield Comparison(
                f"inject, {name}, {count:,} bins, 3 strengths × {TOYS:,} toys",
                timed(bs.inject, truths, [1000], **settings),
                PEER,
                Cost(scanned * len(truths) * TOYS * (3 + 5)),
            )
        together = {"signal": tailed, "known": KNOWN, "background": template, "signals": [1000]}
        yield Comparison(
            f"validate, all of those in two channels, {count:,} bins, 100 toys",
            timed(bs.validate, [peak] * 2, toys=100, veto=(1400, 1500), **together),
            f"{PEER}, 3 criteria",
            Cost(peer_toy(truth, 1000).seconds * 2 * 100),
        )


def tailed(mass: float) -> bs.CrystalBall:
    return bs.CrystalBall(mass, 0.03 + 20 / mass, 1.5, 5)


def validations(truth: bs.Spectrum, recipe: bs.LogGP, theirs: Cost):
    """As in the paper, each of the peers' p-values has toys of its own: here only 1,000."""
    peer = f"{PEER}, 3 criteria"
    task = f"validate, {{}}, 100 bins, {TOYS:,} toys, all 15 criteria"
    for name, model in ("the paper's recipe", recipe), ("the default", None):
        cost = ours(bs.validate, truth, 0.05, background=model)
        yield Comparison(task.format(name), cost, peer, theirs)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "truth.csv")
        write_csv(path, truth.edges, events=truth.values())
        options = "--width", 0.05, "--toys", TOYS, "--workers", 1, "--no-plot"
        cost = command(BUMPSCOPE, "validate", path, *options)
    yield Comparison(task.format("command line"), cost, peer, theirs)


if __name__ == "__main__":
    print_table(comparisons())
