"""Whole runs with the events that fail the cuts as a control region: never, by choice, and always.

python benchmarks/pipeline_control.py kinked|generated|discrete|mixtures RUNS [SIGNAL_EVENTS]

The three searches of a run share its events and its networks. The cases of a family take turns.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pipeline_discrete as discrete
import pipeline_mixtures as mixtures
import pyarrow as pa
from pipeline_checks import generated_analysis, own_signal, written

import bumpscope as bs


def kinked_analysis(folder: Path, _: str, seed: int, hidden: int) -> dict:
    """A turn-on that `select` does not tell of ends in a kink, within 15% of the signal's mass."""
    rng = np.random.default_rng(seed)
    mass, kink = 50 + rng.exponential(50, 200_000), 110 * rng.uniform(0.85, 1.15)
    mass = mass[rng.random(len(mass)) < (mass / kink) ** rng.uniform(1, 3)]
    peak = {"m": rng.normal(110, 4.4, 4000 + hidden), "x": rng.normal(1.5, 1, 4000 + hidden)}
    continuum, signal = pa.table({"m": mass, "x": rng.normal(size=len(mass))}), pa.table(peak)
    tables = {"data": pa.concat_tables([continuum, signal[4000:]]), "signal": signal[:4000]}
    return {
        "seed": seed,
        "skip": ["rank", "validate", "limits"],
        "events": written(folder, tables) | {"mass": "m"},
        "classifier": {"folds": 2, "width": 8, "depth": 2, "steps": 100},
        "histogram": {"range": [50, 200], "bins": 60},
        "search": {"width": 0.04, "toys": 500},
    }


FAMILIES = {
    "kinked": (kinked_analysis, ["kinked"]),
    "generated": (generated_analysis, ["default", "trigger"]),
    "discrete": (discrete.discrete_analysis, list(discrete.KINDS)),
    "mixtures": (mixtures.mixture_analysis, list(mixtures.MIXTURES)),
}
CHOICES = (False, "auto", True)


def figures(settings: dict, control: object, steps: Path, hidden: int) -> tuple[float, ...]:
    result = bs.run(settings | {"search": settings["search"] | {"control": control}}, steps=steps)
    spectra, shapes, options = own_signal(result.selection)
    fitted, limits = bs.extract(spectra, shapes, **options), bs.limits(spectra, [shapes], **options)
    truth = hidden * result.selection.signals[0].efficiency
    used = any(each.control for each in result.selection.categories)
    found, pull = result.search, (fitted.events - truth) / fitted.error
    return found.global_p, found.global_z, found.local_z, pull, limits.expected[0, 2], used


def main(family: str, runs: str = "20", hidden: str = "0") -> None:
    (analysis, cases), rows = FAMILIES[family], []
    for seed in range(int(runs)):
        with TemporaryDirectory() as name:
            settings = analysis(Path(name), case := cases[seed % len(cases)], seed, int(hidden))
            rows.append([figures(settings, each, Path(name), int(hidden)) for each in CHOICES])
        print(case, seed, np.round(rows[-1], 2).tolist(), file=sys.stderr, flush=True)
    print(
        "| control | Runs | Used in | p < 0.1 | p < 0.01 | Greatest global Z | Mean local Z | Pull "
        "| Expected limit |"
    )
    columns = np.transpose(rows, (1, 2, 0))
    for choice, (p, global_z, local_z, pull, limit, used) in zip(CHOICES, columns, strict=True):
        ratio = np.exp(np.mean(np.log(limit / columns[0, 4])))
        print(
            f"| {choice} | {len(p)} | {used.sum():.0f} | {np.sum(p < 0.1)} | {np.sum(p < 0.01)} "
            f"| {global_z.max():.1f} | {local_z.mean():.1f} "
            f"| {pull.mean():.2f}, spread {pull.std():.2f} | {ratio:.2f} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
