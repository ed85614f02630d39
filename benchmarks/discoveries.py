"""False alarms and sensitivity of the default search, on random spectra with real features.

python benchmarks/discoveries.py [--spectra N] [--signals N] [--hunts N] [--first SEED] [GROUP ...]

Each spectrum is tuned from scratch and judged as `search` judges data. Its p-value comes from plain
toys, and from `search` itself where none of those comes near. The group "crowded" has large peaks.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
from backgrounds import FEATURED, PLAIN, crowded, draw
from calibrate_models import Prepared
from scipy.stats import norm
from threadpoolctl import threadpool_limits
from unseen_backgrounds import UNSEEN

import bumpscope as bs
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.scan.scanning import Scan

GROUPS = {"plain": PLAIN, "featured": FEATURED, "unseen": UNSEEN}
FAMILIES = [*PLAIN, *FEATURED, *UNSEEN]
STRENGTHS = (6, 12, 20, 100)
# Past the first statistic p may be below that of 4 sigma, and past the last it is below that of 5.
FAR, DISCOVERY = 4.5, 6.5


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


def judged(spectrum, width, tuned, seed):
    """The excesses and the global Z, which is 0 where p is surely above 0.1."""
    scan = Scan(tuned, as_hypotheses(spectrum, width))
    found = scan.excesses(weak=1).found
    if (statistic := found[0].statistic) < FAR:
        return found, norm.isf(counted_p(scan, statistic, seed)) if statistic > 2.2 else 0.0
    if statistic > DISCOVERY:  # No trials factor here takes off more.
        return found, np.sqrt(statistic**2 - DISCOVERY**2 + 25)
    with ThreadPoolExecutor(1) as serial:
        options = {"toys": 300, "rng": seed, "executor": serial}
        return found, bs.search(spectrum, width, background=Prepared(tuned), **options).global_z


def false_alarm(family, seed):
    """The global p with the width given, and with the ladder."""
    spectrum, case, _ = generated(family, seed)
    tuned = bs.GaussianProcess().prepare(spectrum)
    return [norm.sf(judged(spectrum, width, tuned, seed)[1]) for width in (case.width, None)]


def hunt_alarm(family, seed):
    """The global p of a default bump hunt, from enough toys to tell it from 0.01."""
    spectrum = generated(family, seed)[0]
    background = Prepared(bs.GaussianProcess().prepare(spectrum))
    with ThreadPoolExecutor(1) as serial:
        hunt = partial(bs.bump_hunt, spectrum, background, rng=seed, executor=serial)
        p = hunt(toys=64).global_p
        return [p if p > 0.15 else hunt(toys=640).global_p]


def signal_z(strength, family, seed):
    """The global Z, or 0 unless the greatest excess lies within two sigmas of the signal."""
    spectrum, case, mass = generated(family, seed, strength)
    found, z = judged(spectrum, case.width, bs.GaussianProcess().prepare(spectrum), seed)
    return z if abs(np.log(found[0].peak.mass / mass)) < 2 * case.width else 0.0


def is_found(strength, family, seed):
    return signal_z(strength, family, seed) > norm.isf(0.01)


def is_resolved(seed):
    """Whether every peak of a crowd, and nothing else, passes 5σ; and whether the global Z does."""
    case, expected, masses = crowded(rng := np.random.default_rng([len(FAMILIES), seed]))
    spectrum = bs.Spectrum(case.edges, rng.poisson(expected))
    found, z = judged(spectrum, None, bs.GaussianProcess().prepare(spectrum), seed)
    listed = np.sort([each.peak.mass for each in found if each.peak.z > 5])
    is_right = len(listed) == len(masses) and max(abs(listed - masses)) < case.width * masses.mean()
    return is_right, z > 5


def trials(pool, work, families, count, first):
    tasks = [(families[n % len(families)], first + n // len(families)) for n in range(count)]
    return tasks, np.array(list(pool.map(work, *zip(*tasks, strict=True), chunksize=10)))


def report_alarms(name, tasks, p):
    shares = ", ".join(f"p < {level:g}: {np.mean(p < level):.2%}" for level in (0.1, 0.01, 0.00135))
    print(f"{name}: {shares}, greatest {norm.isf(p.min()):.1f}σ", flush=True)
    for index in np.flatnonzero(p < norm.sf(4)):
        print(f"    {norm.isf(p[index]):.1f}σ in {tasks[index][0].__name__} {tasks[index][1]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=[*GROUPS, "crowded"])
    parser.add_argument("--spectra", type=int, default=3000, help="signal-free, in each group")
    parser.add_argument("--hunts", type=int, default=0, help="signal-free bump hunts")
    parser.add_argument("--signals", type=int, default=300, help="of each strength, in each group")
    parser.add_argument("--strengths", type=int, nargs="+", default=STRENGTHS)
    parser.add_argument("--first", type=int, default=2000, help="the first seed")
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    with ProcessPoolExecutor(given.workers, initializer=threadpool_limits, initargs=(1,)) as pool:
        for name in given.groups:
            if name == "crowded":
                seeds = range(given.first, given.first + given.signals)
                right, claimed = np.mean(list(pool.map(is_resolved, seeds, chunksize=5)), axis=0)
                print(f"crowded: {right:.1%} resolved, {claimed:.1%} reach 5σ", flush=True)
                continue
            run = partial(trials, pool, families=GROUPS[name], first=given.first)
            if given.spectra:
                tasks, p = run(false_alarm, count=given.spectra)
                report_alarms(f"{name}, width given", tasks, p[:, 0])
                report_alarms(f"{name}, ladder", tasks, p[:, 1])
            if given.hunts:
                tasks, p = run(hunt_alarm, count=given.hunts)
                report_alarms(f"{name}, bump hunt", tasks, p[:, 0])
            for strength in given.strengths if given.signals else ():
                z = run(partial(signal_z, strength), count=given.signals)[1]
                shares = f"{np.mean(z > norm.isf(0.01)):.1%} found, {np.mean(z > 5):.1%} reach 5σ"
                print(f"{name}, {strength}σ: {shares}, median {np.median(z):.1f}σ", flush=True)


if __name__ == "__main__":
    main()
