"""False alarms and sensitivity of surveys, on random spectra with real features.

python benchmarks/surveys.py [--size 50] [--surveys 60] [--signals 0] [--first SEED] [GROUP ...]

The groups are plain, all, unseen, and events, whose spectra are filled from shared events. The
group whole-range searches those with `whole_range=True`. The group ranges counts the samples of
events whose range is widened for a resonance.
Each survey has spectra of its own. With --signals, that many more surveys are formed from the last
one, each with one more spectrum: a PLAIN one with a signal of 10 sigma at mid-range.
"""

import argparse

import numpy as np
from backgrounds import FEATURED, PLAIN, draw
from discoveries import generated
from unseen_backgrounds import UNSEEN

import bumpscope as bs
from bumpscope.surveys.filling import fill_spectra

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


def decays(seed, resonant=0.0):
    """Two objects from a decay, after cuts on pT and eta; and the mass of the `resonant` share."""
    rng = np.random.default_rng([seed, 12])
    count, cut = int(10 ** rng.uniform(3.7, 6)), rng.uniform(15, 45)
    power, exponential = 20 * (1 + rng.pareto(rng.uniform(1, 3), count)), rng.exponential(40, count)
    mass = power if seed % 2 else 20 + exponential
    peak = cut * rng.uniform(2.2, 5)
    line = peak * (1 + rng.uniform(0.005, 0.03) * rng.standard_normal(count))
    mass = np.where(rng.random(count) < resonant, line, mass)
    cosine, phi = rng.uniform(-1, 1, count), rng.uniform(-np.pi, np.pi, count)
    rapidity, recoil = rng.normal(0, 1.2, count), rng.exponential(rng.uniform(0, 20), count)
    sine, gamma = np.sqrt(1 - cosine**2), np.hypot(1, recoil / mass)
    own = mass / 2 * np.array([sine * np.cos(phi), sine * np.sin(phi), cosine])
    events, passes, reach = {}, np.ones(count, bool), rng.uniform(1, 2.5)
    for name, (x, y, z), least in ("a", own, cut), ("b", -own, cut * rng.choice([1, 0.7])):
        pt = np.hypot(x := gamma * x + recoil / 2, y)
        eta = np.arcsinh(z / pt) + rapidity
        events |= {f"{name}_pt": pt, f"{name}_eta": eta, f"{name}_phi": np.arctan2(y, x)}
        passes &= (pt > least) & (np.abs(eta) < reach)
    return {name: column[passes] for name, column in events.items()}, peak


def ranges(samples, first):
    """A widened spectrum is fitted below the masses that are scanned."""
    seeds = range(first, first + samples)
    unrelated = [seed for seed in seeds if fill_spectra(cut_events(seed), list("abc")).scans]
    smooth = [seed for seed in seeds if fill_spectra(decays(seed)[0], list("ab")).scans]
    print(f"widened without a resonance: unrelated objects {unrelated}, decays {smooth}")
    inside = 0
    for events, peak in (decays(seed, resonant=0.05) for seed in seeds):
        (spectrum,) = fill_spectra(events, list("ab")).spectra["a+b"]
        inside += spectrum.edges[0] < 0.9 * peak
    print(f"a resonance with 5% of the events lies well inside the range in {inside} of {samples}")


def share(marks):
    rate = np.mean(marks)
    return f"{rate:.2%} ± {np.sqrt(rate * (1 - rate) / len(marks)):.2%}"


def false_alarms(group, size, surveys, first):
    """Prints them, and gives the last survey."""
    is_filled = group in ("events", "whole-range")
    wholes, own, size = [], {}, 12 if is_filled else size
    for start in range(first, first + size * surveys, size):
        if is_filled:
            filled = {"objects": list("abc"), "categories": CATEGORIES}
            filled["whole_range"] = group == "whole-range"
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
    parser.add_argument("--surveys", type=int, default=60)
    parser.add_argument("--signals", type=int, default=0)
    parser.add_argument("--first", type=int, default=100_000, help="the first seed")
    given = parser.parse_args()
    for group in given.groups:
        if group == "ranges":
            ranges(given.surveys, given.first)
            continue
        found = false_alarms(group, given.size, given.surveys, given.first)
        if given.signals:
            signals(found, given.signals, given.first)


if __name__ == "__main__":
    main()
