"""False alarms and sensitivity of surveys, on random spectra with real features.

python benchmarks/surveys.py [--size 50] [--surveys 200] [--signals 0] [--first SEED] [GROUP ...]

The groups are plain, all, unseen, and events, whose spectra are filled from shared events.
Each survey has spectra of its own. With --signals, that many more surveys are formed from the last
one, each with one more spectrum: a PLAIN one with a signal of 10 sigma at mid-range.
"""

import argparse

import numpy as np
from backgrounds import FEATURED, PLAIN, draw
from discoveries import generated
from unseen_backgrounds import UNSEEN

import bumpscope as bs

GROUPS = {"plain": PLAIN, "all": [*PLAIN, *FEATURED], "unseen": UNSEEN}
CATEGORIES = ["all=1", "central=abs(a_eta) < 1", "hard=a_pt + b_pt > 130"]


def signal_free(families, size, first):
    """Spectra and widths by name. A name is the family and the seed of `generated`."""
    chosen = [(families[seed % len(families)], seed) for seed in range(first, first + size)]
    cases = {f"{family.__name__} {seed}": generated(family, seed) for family, seed in chosen}
    return {n: each[0] for n, each in cases.items()}, {n: c[1].width for n, c in cases.items()}


def with_signal(seed):
    """A spectrum, and the width of its signal."""
    rng = np.random.default_rng([seed, 10])
    case = draw(PLAIN[seed % len(PLAIN)], rng)
    signal = case.signal(np.sqrt(case.edges[0] * case.edges[-1]), 10)
    return bs.Spectrum(case.edges, rng.poisson(case.expected + signal)), case.width


def cut_events(seed):
    """Three unrelated objects above pT cuts. With `CATEGORIES`, 12 spectra share these events."""
    rng, events = np.random.default_rng([seed, 11]), {}
    count = int(10 ** rng.uniform(3, 5.5))
    for name in "abc":
        events[f"{name}_pt"] = rng.uniform(20, 60) * (1 + rng.pareto(rng.uniform(3, 6), count))
        events[f"{name}_eta"] = rng.triangular(-2.5, 0, 2.5, count)
        events[f"{name}_phi"] = rng.uniform(-np.pi, np.pi, count)
    return events


def share(marks):
    rate = np.mean(marks)
    return f"{rate:.2%} ± {np.sqrt(rate * (1 - rate) / len(marks)):.2%}"


def false_alarms(group, size, surveys, first):
    """Prints them, and gives the last survey."""
    wholes, own, size = [], {}, 12 if group == "events" else size
    for start in range(first, first + size * surveys, size):
        if group == "events":
            filled = {"objects": list("abc"), "categories": CATEGORIES}
            found, label = bs.survey(cut_events(start), 0.05, **filled, rng=start), f" {start}"
        else:
            found, label = bs.survey(*signal_free(GROUPS[group], size, start), rng=start), ""
        wholes.append((found.global_p, found.global_z))
        own |= {name + label: found.searches[name].significance for name in found.sound}
    p, z = np.transpose(wholes)
    print(
        f"{group}, {surveys} surveys of {size}: p < 0.1 in {share(p < 0.1)}, up to {z.max():.2f}σ"
    )
    print(f"    {size * surveys - len(own)} spectra failed or were skipped")
    for level in (0.1, 0.01, 0.002):
        print(f"    spectra with p < {level}: {share([each.p < level for each in own.values()])}")
    worst = sorted(own, key=lambda name: own[name].log_p)[:8]
    print("    the greatest:", ", ".join(f"{n} ({own[n].z:.2f}σ)" for n in worst), flush=True)
    return found


def signals(found, count, first):
    """A spectrum's search does not depend on the others, so theirs are used again."""
    joined = []
    for seed in range(first, first + count):
        spectrum, width = with_signal(seed)
        alone = bs.survey({"signal": spectrum}, width, rng=seed)
        joined.append(bs.Survey.of(found.searches | alone.searches, {}, seed))
    places = [each.names.index("signal") + 1 for each in joined]
    z = np.array([each.over_all("signal").z for each in joined])
    print(f"    10σ signals are first in {places.count(1)} of {count}, and otherwise come", end=" ")
    print({first + number: place for number, place in enumerate(places) if place > 1})
    print(
        f"    over all spectra {np.sum(z > 3)} are above 3σ, and the median is {np.median(z):.1f}σ"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["plain", "all"])
    parser.add_argument("--size", type=int, default=50, help="spectra in a survey")
    parser.add_argument("--surveys", type=int, default=200)
    parser.add_argument("--signals", type=int, default=0)
    parser.add_argument("--first", type=int, default=100_000, help="the first seed")
    given = parser.parse_args()
    for group in given.groups:
        found = false_alarms(group, given.size, given.surveys, given.first)
        if given.signals:
            signals(found, given.signals, given.first)


if __name__ == "__main__":
    main()
