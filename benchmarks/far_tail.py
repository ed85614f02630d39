"""Importance sampling against exact answers and brute force, and the time that it takes.

    python benchmarks/far_tail.py [exact] [fixed] [variants] [refitted] [time]

Each ratio is of our p-value to the reference, and should be 1 within its error.
"""

import sys
import time
from functools import partial

import numpy as np
from scipy import stats
from shapes import SHAPES

import bumpscope as bs
from bumpscope.background.preparing import prepare_channels
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.scan.hunt.channels import prepare_scanners
from bumpscope.scan.hunt.hunter import Hunter
from bumpscope.scan.search_statistic import SearchStatistic
from bumpscope.summary import with_error
from bumpscope.toys.engine import run_blocks
from bumpscope.toys.significance import global_p

EDGES = np.linspace(200, 800, 61)
FALLING = 3e4 * np.exp(-np.arange(60) / 5)
TRUTH = bs.Spectrum(EDGES, FALLING)
RANKS = 1000, 100, 10


def row(case, reference, p, error, toys):
    print(
        f"| {case} | {reference:.2g} | {with_error(p / reference, error)} | {toys:,} |", flush=True
    )


def exact():
    """Windows of one bin are independent, so their global p-value has a closed form."""
    every = np.arange(40_000)[:, None]
    tails = stats.poisson.sf(every - 1, FALLING)
    for excess in (125, 160, 230, 600):
        data = bs.Spectrum(EDGES, np.round(FALLING) + excess * (np.arange(60) == 20))
        found = [bs.bump_hunt(data, FALLING, bins=1, toys=100, rng=seed) for seed in range(25)]
        chances = np.where(tails <= found[0].local_p * (1 + 1e-6), tails, 0).max(axis=0)
        reference, p = -np.expm1(np.log1p(-chances).sum()), [each.global_p for each in found]
        case = f"One-bin windows, {stats.norm.isf(reference):.1f}σ, mean of 25"
        row(
            case,
            reference,
            np.mean(p),
            stats.sem(np.divide(p, reference)),
            found[0].significance.tail_toys,
        )


def largest(sample, generator, count):
    return np.sort(sample(generator, count))[-RANKS[0] :]


def against_brute_force(case, sample, tail, toys, block, ranks=RANKS):
    """At levels that a thousand, a hundred and ten of the plain toys reach."""
    top = np.empty(0)
    for more in run_blocks(partial(largest, sample), toys, block=block, rng=1):
        top = np.sort(np.append(top, more))[-2 * RANKS[0] :]
    for rank in ranks:
        exceeding = np.sum(top >= top[-rank])
        p, error, used = tail(float(top[-rank]))
        row(case, exceeding / toys, p, np.hypot(error, exceeding**-0.5), used)


def hunt(case, toys, histograms, background=None, ranks=RANKS[:2], **options):
    options = {"bins": (2, 10), "are_expected": True} | options
    hunter = Hunter(list(prepare_scanners(histograms, background, **options).values()))

    def tail(level):
        estimate = hunter.tail(level, 2, None)
        return np.exp(estimate.log_p), estimate.relative_error, estimate.toys

    def sample(generator, count):
        return hunter.sample(generator, count)[0]

    against_brute_force(case, sample, tail, toys, 4 * hunter.block, ranks)


def fixed():
    hunt("Fixed background", 10**8, TRUTH)


def variants():
    hunt("Two channels", 10**7, [TRUTH, TRUTH.rebin(2)], ranks=[100])
    plane = FALLING.reshape(6, 10) / 100, EDGES[:7], EDGES[:11]
    hunt("6 × 10 cells", 10**7, plane, ranks=[100], bins=(1, 3))
    hunt("Veto, both signs", 10**6, TRUTH, ranks=[100], veto=True, mode="both")
    hunt("Normalised", 10**6, TRUTH, ranks=[100], normalise=True, sideband_bins=5)
    hunt("Uncertain background", 10**6, TRUTH, bs.Spectrum(EDGES, FALLING, FALLING), [100])


def search(case, toys, shape, events, ranks=RANKS):
    truth, widths = SHAPES[shape].spectrum(events), [SHAPES[shape].width]
    data = truth.with_values(np.random.default_rng(0).poisson(truth.values()).astype(float))
    tuned = prepare_channels([data], None)
    grid = as_hypotheses(data, widths)
    grid = grid.testable(tuned.inverse_weights > 0)
    statistic, source = SearchStatistic(tuned, grid.templates, grid.penalties), tuned.source()

    def tail(level):
        aim = partial(statistic.directions, level)
        found = global_p(statistic, source, level, toys=100, rng=2, directions=aim)
        return found.p, found.error / found.p, found.tail_toys

    def sample(generator, count):
        return statistic(source.draw(generator, count))

    against_brute_force(case, sample, tail, toys, statistic.block, ranks)


def refitted():
    search("`search`, 40 bins", 10**7, "exponential", 60_000)
    data = TRUTH.with_values(np.random.default_rng(0).poisson(FALLING).astype(float))
    hunt("`bump_hunt`, refitted", 5 * 10**5, data, bs.GaussianProcess(), [50])
    search("`search`, 300 events", 2 * 10**5, "flat", 300, [50])


def timing():
    truth = SHAPES["reference"].spectrum(268_000)
    mass, generator = truth.centres[len(truth) // 3], np.random.default_rng(0)
    shape = bs.Gaussian(mass, 0.03).in_bins(truth.edges)
    signal = shape / np.sqrt(np.sum(shape**2 / truth.values()))
    for strength in (8, 12):
        data = truth.with_values(
            generator.poisson(truth.values() + strength * signal).astype(float)
        )
        for name, run in (
            ("`bump_hunt`, fixed", partial(bs.bump_hunt, data, truth.values())),
            ("`bump_hunt`, refitted", partial(bs.bump_hunt, data)),
            ("`search`", partial(bs.search, data)),
        ):
            start, cpu, found = time.perf_counter(), time.process_time(), run(rng=0)
            times = f"{time.perf_counter() - start:.1f} s ({time.process_time() - cpu:.1f} s)"
            figures = (
                found.significance.describe_z(),
                f"{found.global_p_error / found.global_p:.0%}",
            )
            print(f"| {name} | {' | '.join(figures)} | {times} |")


if __name__ == "__main__":
    parts = {
        "exact": exact,
        "fixed": fixed,
        "variants": variants,
        "refitted": refitted,
        "time": timing,
    }
    for part in sys.argv[1:] or parts:
        columns = (
            "Global Z | Error on p | Time (CPU)" if part == "time" else "Reference p | Ratio | Toys"
        )
        print(f"\n| Case | {columns} |\n|---|--:|--:|--:|")
        parts[part]()
