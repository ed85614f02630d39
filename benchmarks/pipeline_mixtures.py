"""Whole runs of `bumpscope.run` on backgrounds in which some events hold a real W, Z, H or top.

python benchmarks/pipeline_mixtures.py [RUNS [SIGNAL_EVENTS [MIXTURE ...]]]

Each run has new events, of which 2 to 30% hold the particle. The mixtures take turns.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pipeline_checks import tabulate, written

EVENTS, MASS, WIDTH = 30_000, 800.0, 0.03
W, Z, HIGGS, TOP = (80.4, 3), (91.2, 3), (125, 5), (173, 12)

# Given the masses, which events are real, and whether they are signal: the features.
Mixture = Callable[[np.ndarray, np.ndarray, bool, np.random.Generator], dict[str, np.ndarray]]


def jet(mass, real, rng, particle=Z, spread=0.5, power=1.0):
    light = 0.1 * MASS * (mass / MASS) ** power * rng.lognormal(0, spread, len(mass))
    return np.where(real, rng.normal(*particle, len(mass)), light)


def z(mass, real, signal, rng):
    return {"jet": jet(mass, real, rng)}


def w_and_z(mass, real, signal, rng):
    is_w = real & (rng.random(len(mass)) < 0.6 * (not signal))
    return {"jet": np.where(is_w, rng.normal(*W, len(mass)), jet(mass, real, rng))}


def top(mass, real, signal, rng):
    return {"jet": jet(mass, real, rng, TOP, spread=0.6)}


def other_particle(mass, real, signal, rng):
    """The signal has a Higgs boson, so a scaled cut would meet the Z at another mass."""
    return {"jet": jet(mass, real, rng, HIGGS if signal else Z)}


def tagged(mass, real, signal, rng):
    """A fifth as many real Z, which stand out once a second feature has been cut on."""
    real = real & (signal | (rng.random(len(mass)) < 0.2))
    prongs = np.where(real, rng.beta(2, 5, len(mass)), rng.beta(5, 3, len(mass)))
    return {"jet": jet(mass, real, rng), "prongs": prongs}


def two_jets(mass, real, signal, rng):
    return {"jet": jet(mass, real, rng, W), "other": jet(mass, real, rng, HIGGS, power=0.7)}


def ratio(mass, real, signal, rng):
    """The analyst has already divided by the mass."""
    return {"ratio": jet(mass, real, rng) / mass}


def rising(mass, real, signal, rng):
    """The real share grows with the mass, beside a momentum that gives the mass away."""
    real = real & (signal | (rng.random(len(mass)) < mass / 1500))
    gap = rng.uniform(0, 1.4, len(mass)) ** (1 + signal)
    pt = mass / 2 / np.cosh(gap) * rng.lognormal(0, 0.05, len(mass))
    return {"jet": jet(mass, real, rng, spread=0.4, power=1.3), "pt": pt, "gap": gap}


def both_narrow(mass, real, signal, rng):
    """A second narrow component grows with the mass, so no scaling holds both still."""
    grows = ~real & (rng.random(len(mass)) < 0.05)
    narrow = 0.11 * mass * rng.lognormal(0, 0.04, len(mass))
    return {"jet": np.where(grows, narrow, jet(mass, real, rng))}


def unsimulated(mass, real, signal, rng):
    """The classifier learns from a simulation that has no real Z."""
    return z(mass, real, signal, rng)


def narrow_light(mass, real, signal, rng):
    """The other jets' mass follows the searched mass within 25%."""
    return {"jet": jet(mass, real, rng, spread=0.25)}


def logarithm(mass, real, signal, rng):
    return {"rho": 2 * np.log(jet(mass, real, rng) / mass)}


def opening_angle(mass, real, signal, rng):
    """The jet's mass is no feature, but the product of two."""
    pt = 0.4 * mass * rng.lognormal(0, 0.3, len(mass))
    return {"pt": pt, "angle": 2 * jet(mass, real, rng) / pt}


def sharp_momentum(mass, real, signal, rng):
    """Likewise, but the pT follows the searched mass closely, so it cannot stay as it is."""
    gap = rng.uniform(0, 1.4, len(mass)) ** (1 + signal)
    pt = mass / 2 / np.cosh(gap) * rng.lognormal(0, 0.03, len(mass))
    return {"pt": pt, "gap": gap, "angle": 2 * jet(mass, real, rng) / pt}


def daughters(mass, real, signal, rng):
    """The jet's mass is no feature, but the sum of two."""
    whole, part = jet(mass, real, rng), rng.uniform(0.1, 0.9, len(mass))
    return {"first": whole * part, "second": whole * (1 - part)}


def four_particles(mass, real, signal, rng):
    """The background has a W, a Z, a Higgs boson and a top, and the signal a W."""
    kinds = np.array([W, Z, HIGGS, TOP]).T[:, rng.integers(1 if signal else 4, size=len(mass))]
    return {"jet": jet(mass, real, rng, kinds, spread=0.7, power=0.5)}


def groomed(mass, real, signal, rng):
    """Masses in whole GeV, a tenth of them 0 and a tenth missing."""
    values, lost = np.round(jet(mass, real, rng, HIGGS)), rng.random(len(mass))
    return {"jet": np.select([lost < 0.1, lost < 0.2], [0, np.nan], values)}


def leptons(mass, real, signal, rng):
    """The two pT and the distance of a pair whose mass, pT1 pT2 ΔR², is no feature."""
    pt, part = 0.45 * mass * rng.lognormal(0, 0.2, len(mass)), rng.uniform(0.5, 0.9, len(mass))
    first, second = pt * part, pt * (1 - part)
    distance = jet(mass, real, rng) / np.sqrt(first * second)
    return {"first": first, "second": second, "distance": distance}


def heavier_and_lighter(mass, real, signal, rng):
    """Two jets, ordered by mass, each of which is real by itself."""
    again = signal | (rng.random(len(mass)) < real.sum() / EVENTS)
    jets = jet(mass, real, rng, TOP), jet(mass, again, rng, W)
    return {"heavier": np.maximum(*jets), "lighter": np.minimum(*jets)}


MIXTURES: dict[str, Mixture] = {
    each.__name__: each
    for each in (
        z,
        w_and_z,
        top,
        other_particle,
        tagged,
        two_jets,
        ratio,
        rising,
        both_narrow,
        unsimulated,
        narrow_light,
        logarithm,
        opening_angle,
        daughters,
        four_particles,
        groomed,
        leptons,
        heavier_and_lighter,
        sharp_momentum,
    )
}


def mixture_analysis(
    folder: Path, name: str, seed: int, hidden: int = 0, share: float | None = None
) -> dict:
    """Small networks, so that hundreds of whole runs are cheap."""
    rng, mixture = np.random.default_rng([seed, list(MIXTURES).index(name)]), MIXTURES[name]
    share = np.exp(rng.uniform(*np.log([0.02, 0.3]))) if share is None else share

    def background(share: float) -> pa.Table:
        mass = 500 * rng.random(EVENTS) ** -0.25
        return pa.table({"m": mass} | mixture(mass, rng.random(EVENTS) < share, False, rng))

    def signal(events: int) -> pa.Table:
        mass = rng.normal(MASS, WIDTH * MASS, events)
        return pa.table({"m": mass} | mixture(mass, np.ones(events, bool), True, rng))

    tables = {"data": pa.concat_tables([background(share), signal(hidden)]), "signal": signal(3000)}
    if name == "unsimulated":
        tables["background"] = background(0)
    return {
        "seed": seed,
        "skip": ["rank", "validate", "limits"],
        "events": written(folder, tables) | {"mass": "m"},
        "classifier": {"folds": 2, "width": 32, "steps": 150},
        "histogram": {"range": [500, 2000], "bins": 75},
        "search": {"width": WIDTH, "toys": 500},
    }


def main(folder: Path, runs: str = "38", hidden: str = "0", *names: str) -> None:
    def analysis(name: str, seed: int) -> dict:
        return mixture_analysis(folder, name, seed, int(hidden))

    tabulate(analysis, names or tuple(MIXTURES), int(runs), MASS, WIDTH)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
