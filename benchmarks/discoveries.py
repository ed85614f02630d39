"""False alarms and sensitivity of the default search, on random spectra with real features.

python benchmarks/discoveries.py [--spectra N] [--signals N] [--first SEED] [GROUP ...]

Each spectrum is tuned from scratch and judged as `search` judges data. Its p-value comes from plain
toys, and from `search` itself where none of those comes near.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
from backgrounds import FEATURED, PLAIN, draw
from calibrate_models import Prepared
from scipy.stats import norm
from threadpoolctl import threadpool_limits
from unseen_backgrounds import UNSEEN

import bumpscope as bs
from bumpscope.background.signal_input import as_hypotheses
from bumpscope.scan.scanning import Scan

GROUPS = {"plain": PLAIN, "featured": FEATURED, "unseen": UNSEEN}
FAMILIES = [*PLAIN, *FEATURED, *UNSEEN]
STRENGTHS = (6, 30)
# Past this statistic p is below 0.01, and past this one it may be below that of 4 sigma.
SURELY_RARE, FAR = 4.7, 4.5


def generated(family, seed, strength=0):
    """A spectrum, its case, and the mass of any signal."""
    rng = np.random.default_rng([FAMILIES.index(family), seed, strength])
    case = draw(family, rng)
    mass = case.random_mass(rng)
    mean = case.expected + (case.signal(mass, strength) if strength else 0)
    return bs.Spectrum(case.edges, rng.poisson(mean)), case, mass


def counted_p(scan, statistic, seed):
    """From as many toys as it takes to tell p from 0.1 and 0.01."""
    rng, source, reached, toys = np.random.default_rng(seed), scan.tuned.source(), 0, 0
    for batch in (40, 260, 900):
        if reached < 10:
            reached += np.count_nonzero(scan.statistic(source.draw(rng, batch)) >= statistic)
            toys += batch
    return (reached + 0.5) / (toys + 1)


def false_alarm(family, seed):
    """The global p with the width given, and with the ladder."""
    spectrum, case, _ = generated(family, seed)
    tuned, found = bs.GaussianProcess().prepare(spectrum), []
    for width in (case.width, None):
        scan = Scan(tuned, as_hypotheses(spectrum, width))
        statistic = scan.excesses(weak=1).found[0].statistic
        if statistic > FAR:
            with ThreadPoolExecutor(1) as serial:
                options = {"toys": 300, "rng": seed, "executor": serial}
                found.append(
                    bs.search(spectrum, width, background=Prepared(tuned), **options).global_p
                )
        else:
            # No statistic this low has had p < 0.1.
            found.append(counted_p(scan, statistic, seed) if statistic > 2.2 else 1.0)
    return found


def is_found(strength, family, seed):
    """Whether the greatest excess is within two sigmas of the signal, at a global p below 0.01."""
    spectrum, case, mass = generated(family, seed, strength)
    scan = Scan(bs.GaussianProcess().prepare(spectrum), as_hypotheses(spectrum, case.width))
    first = scan.excesses(weak=1).found[0]
    if abs(np.log(first.peak.mass / mass)) > 2 * case.width:
        return False
    return first.statistic > SURELY_RARE or counted_p(scan, first.statistic, seed) < 0.01


def trials(pool, work, families, count, first):
    tasks = [(families[n % len(families)], first + n // len(families)) for n in range(count)]
    return tasks, np.array(list(pool.map(work, *zip(*tasks, strict=True), chunksize=10)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("--spectra", type=int, default=3000, help="signal-free, in each group")
    parser.add_argument("--signals", type=int, default=600, help="of each strength, in each group")
    parser.add_argument("--first", type=int, default=2000, help="the first seed")
    given = parser.parse_args()
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        for name in given.groups:
            run = partial(trials, pool, families=GROUPS[name], first=given.first)
            if given.spectra:
                tasks, p = run(false_alarm, count=given.spectra)
                for widths, each in zip(("width given", "ladder"), p.T, strict=True):
                    rates = (
                        f"p < 0.1: {np.mean(each < 0.1):.1%}, p < 0.01: {np.mean(each < 0.01):.1%}"
                    )
                    print(f"{name}, {widths}: {rates}, greatest {norm.isf(each.min()):.1f}σ")
                    for index in np.flatnonzero(each < norm.sf(4)):
                        family, seed = tasks[index]
                        print(f"    {norm.isf(each[index]):.1f}σ in {family.__name__} {seed}")
            for strength in STRENGTHS if given.signals else ():
                found = run(partial(is_found, strength), count=given.signals)[1]
                print(f"{name}, {strength}σ signals: {found.mean():.1%} found", flush=True)


if __name__ == "__main__":
    main()
