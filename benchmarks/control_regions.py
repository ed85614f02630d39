"""False alarms, sensitivity and pulls with a control region, on random spectra with real features.

python benchmarks/control_regions.py [--spectra N] [--size F] [--first SEED] [PART ...]

The control region is `--size` times as large as the data. Both have one of the FEATURED shapes, and
their ratio is a random smooth curve. Every pair is drawn anew and tuned from scratch.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import discoveries
import numpy as np
from backgrounds import FEATURED, PLAIN, draw
from paper_study import scenarios
from scipy.stats import norm
from threadpoolctl import threadpool_limits

import bumpscope as bs

PARTS = "alarms", "signals", "pulls", "kinks", "turn-on"


def generated(family, seed, size=20, strength=0, leakage=0, kinked=None):
    """The data, their background, the case, and the signal's mass and yield.

    The region numbered `kinked` alone has a kink, whose slope in ln m changes by up to 4 / range.
    """
    rng = np.random.default_rng([discoveries.FAMILIES.index(family), seed, strength, 24])
    case = draw(family, rng)
    logs = np.log(case.edges[1:] * case.edges[:-1]) / 2
    x = (logs - logs[0]) / np.ptp(logs)
    # The ratio changes by a factor of about 2 over the range, and is no polynomial.
    ratio = np.exp(rng.normal(0, 0.7) * x + rng.normal(0, 0.2) * np.sin(rng.uniform(2, 5) * x))
    means = np.array([case.expected, case.expected / ratio])
    means[1] *= size * means[0].sum() / means[1].sum()
    if kinked is not None:
        slope = rng.choice([-1, 1]) * rng.uniform(1, 4)
        means[kinked] *= np.exp(slope * np.maximum(x - rng.uniform(0.15, 0.7), 0))
    mass = case.random_mass(rng)
    signal = case.signal(mass, strength) if strength else 0 * x
    data, control = (
        bs.Spectrum(case.edges, each)
        for each in rng.poisson(means + np.outer([1, leakage], signal))
    )
    events = signal.sum() / bs.Gaussian(mass, case.width).in_bins(case.edges).sum()
    return data, bs.GaussianProcess(control=control, leakage=leakage), case, mass, events


def false_alarm(family, seed, size=20, kinks=False):
    """The global p with the width given, and with the ladder."""
    data, background, case, *_ = generated(family, seed, size, kinked=seed % 2 if kinks else None)
    tuned = background.prepare(data)
    return [norm.sf(discoveries.judged(data, w, tuned, seed)[1]) for w in (case.width, None)]


def is_found(family, seed, size=20):
    """Whether a signal of 6σ has a global p below 0.01: with the control region, and without."""
    data, background, case, mass, _ = generated(family, seed, size, 6)
    found = []
    for each in (background, bs.GaussianProcess()):
        leads, z = discoveries.judged(data, case.width, each.prepare(data), seed)
        found.append(z > norm.isf(0.01) and abs(np.log(leads[0].peak.mass / mass)) < 2 * case.width)
    return found


def pull(family, seed, size=20):
    """Of a signal of 6σ, of which the control region has three times as much."""
    data, background, case, mass, events = generated(family, seed, size, 6, leakage=3)
    found = bs.extract(data, bs.Gaussian(mass, case.width), background=background)
    return (found.events - events) / found.error


def on_turn_on(toys, size):
    """The strength at which half of the signals at 300 GeV are found, on the HL-LHC spectrum."""
    truth = scenarios()[1].truth
    control = bs.Spectrum(truth.edges, size * truth.values() * (truth.centres / 300) ** -0.5)
    shared, alone = bs.GaussianProcess(control=control), bs.GaussianProcess()
    models = {"a control region": shared, "a frozen model": alone.tune(truth)}
    for name, model in (models | {"both": shared.tune(truth)}).items():
        options = {"strengths": (3, 4, 5, 7, 10, 15, 20), "toys": toys, "rng": 0}
        study = bs.inject(truth, [bs.Gaussian(300, 0.05)], width=0.05, background=model, **options)
        half, error = study.half_strengths[0], study.half_strength_errors[0]
        print(f"with {name}: s/√b = {half:.1f} ± {error:.1f}, {study.rates[0, 2]:.0%} found at 5")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--spectra", type=int, default=600)
    parser.add_argument("--size", type=float, default=20)
    parser.add_argument("--first", type=int, default=2000, help="the first seed")
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    with ProcessPoolExecutor(given.workers, initializer=threadpool_limits, initargs=(1,)) as pool:

        def run(work, families=FEATURED, **options):
            work = partial(work, size=given.size, **options)
            return discoveries.trials(pool, work, families, given.spectra, given.first)

        for name in {"alarms", "kinks"}.intersection(given.parts):
            tasks, p = run(false_alarm, *[PLAIN] * (name == "kinks"), kinks=name == "kinks")
            discoveries.report_alarms(f"{name}, width given", tasks, p[:, 0])
            discoveries.report_alarms(f"{name}, ladder", tasks, p[:, 1])
        if "signals" in given.parts:
            print("6σ found: {:.1%}, and {:.1%} without it".format(*run(is_found)[1].mean(axis=0)))
        if "pulls" in given.parts:
            pulls = run(pull)[1]
            worst = max(abs(pulls))
            print(f"pulls: mean {pulls.mean():.2f}, width {pulls.std():.2f}, worst {worst:.1f}")
    if "turn-on" in given.parts:
        on_turn_on(given.spectra // 10, given.size)


if __name__ == "__main__":
    main()
