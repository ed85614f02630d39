"""Whole runs of `bumpscope.run`: what the classifier gains, and how often it raises a false alarm.

python benchmarks/pipeline_checks.py lhco [SEEDS]
python benchmarks/pipeline_checks.py alarms [TRIALS [SCENARIO ...]]
python benchmarks/pipeline_checks.py yields [TRIALS]
python benchmarks/pipeline_checks.py categories [TRIALS]
"""

import sys
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import DATA

import bumpscope as bs
from bumpscope.pipeline.example import MASS, SPAN, WIDTH, dijets

LHCO = DATA / "events" / "lhco_rnd_dijet.parquet"
INJECTED = 250
EVENTS = 100_000
# These give the mass away, as a jet's pT is m / (2 cosh(Δη / 2)).
FEATURES = ["j1_pt", "j2_pt", "j1_j2_deta", "j1_mass", "j2_mass"]
# A cut on pT makes the features' ranges move with the mass, as a trigger does.
SCENARIOS = {
    "plain": {"cut": {"decorrelate": False}},
    "default": {},
    "trigger": {"events": {"select": "j1_pt > 500"}},
    "simulated": {"events": {"background": "background"}},
}


def lhco_analysis(folder: Path, injected: int, seed: int) -> dict:
    """The run sees unlabelled data and the other signal events, and no more."""
    table = pq.read_table(LHCO)
    is_signal = table["label"].to_numpy() == 1
    signal = np.random.default_rng(seed).permutation(np.flatnonzero(is_signal))
    rows = {"data": [*np.flatnonzero(~is_signal), *signal[:injected]], "signal": signal[injected:]}
    events = written(folder, {role: table.drop_columns("label").take(rows[role]) for role in rows})
    return {
        "seed": seed,
        "skip": ["rank", "validate", "limits"],
        "events": events | {"mass": "mjj"},
        "histogram": {"range": [2800, 6000], "bins": 64, "unit": "GeV"},
        "search": {"width": 0.045, "toys": 2000},
    }


def generated_analysis(folder: Path, scenario: str, seed: int, hidden: int = 0) -> dict:
    """New data and simulation, and small networks, so that hundreds of whole runs are cheap."""
    changes = SCENARIOS[scenario]
    rng = np.random.default_rng([seed, list(SCENARIOS).index(scenario)])
    data = pa.concat_tables([pa.table(dijets(EVENTS, rng)), pa.table(dijets(hidden, rng, MASS))])
    tables = {"data": data, "signal": pa.table(dijets(3000, rng, MASS))}
    if "background" in changes.get("events", {}):
        tables["background"] = pa.table(dijets(EVENTS // 4, rng))
    return changes | {
        "seed": seed,
        "skip": ["construct", "rank", "validate", "limits"],
        "events": changes.get("events", {}) | written(folder, tables) | {"objects": ["j1", "j2"]},
        "features": {"columns": FEATURES},
        "classifier": {"folds": 2, "width": 32},
        "histogram": {"range": list(SPAN), "bins": 70},
        "search": {"width": WIDTH, "toys": 500},
    }


def written(folder: Path, tables: dict[str, pa.Table]) -> dict[str, str]:
    for role, table in tables.items():
        pq.write_table(table, folder / f"{role}.parquet", compression="none", use_dictionary=False)
    return {role: str(folder / f"{role}.parquet") for role in tables}


def pull(result: bs.AnalysisRun, mass: float, width: float, cut: bool = True) -> float:
    """A peak's fitted yield over its error, which unlike the search's Z may be negative."""
    selection, peak = result.selection, bs.Gaussian(mass, width)
    if cut:
        options = {"background": selection.backgrounds, "shares": selection.shares}
        fitted = bs.extract(selection.spectra, peak, **options)
    else:
        model = bs.GaussianProcess(template=result.baseline.background.template)
        fitted = bs.extract(selection.inclusive, peak, background=model)
    return fitted.events / fitted.error


def own_signal(selection: bs.Selection) -> tuple[list, list, dict]:
    """The categories, the first simulated signal's shapes in them, and the options of their fit."""
    shapes = [bs.Template(each) for each in selection.signals[0].templates]
    options = {"background": selection.backgrounds, "shares": selection.shares}
    return selection.spectra, shapes, options


def tabulate(
    analysis: Callable[[str, int], dict], names: Sequence[str], runs: int, mass: float, width: float
) -> None:
    """The `names` take turns. The pull is that of a peak of this `mass` and `width`."""
    found: dict[str, list[tuple[float, ...]]] = {}
    for seed in range(runs):
        name = names[seed % len(names)]
        result = bs.run(analysis(name, seed))
        search, selection = result.search, result.selection
        row = search.global_p, search.global_z, search.local_z, result.baseline.local_z
        row += selection.gain, not result.passed, result.baseline.global_p
        row += (pull(result, mass, width),)
        told = name, seed, f"{search.mass:.0f}", *np.round(row, 3), list(selection.left_out)
        print(*told, file=sys.stderr, flush=True)
        for key in (name, "all"):
            found.setdefault(key, []).append(row)
    print(
        "| Features | Runs | p < 0.1 | p < 0.01 | Greatest global Z | Mean local Z | Without cuts "
        "| Expected gain | Check fails | p < 0.1 without cuts | Pull |"
    )
    for name in [*names, "all"]:
        p, global_z, local_z, baseline, gain, failed, baseline_p, pulls = np.transpose(found[name])
        print(
            f"| {name} | {len(p)} | {np.sum(p < 0.1)} | {np.sum(p < 0.01)} | {global_z.max():.1f} "
            f"| {local_z.mean():.1f} | {baseline.mean():.1f} | {gain.mean():.2f} "
            f"| {failed.sum():.0f} | {np.sum(baseline_p < 0.1)} "
            f"| {pulls.mean():.2f} ± {pulls.std() / len(p) ** 0.5:.2f}, spread {pulls.std():.2f} |"
        )


def lhco(folder: Path, seeds: str = "3") -> None:
    for injected in (INJECTED, 0):
        print(f"{injected} signal events")
        for seed in range(int(seeds)):
            result = bs.run(lhco_analysis(folder, injected, seed))
            both = (
                f"{each.mass:.0f} GeV, {each.local_z:.2f}σ local, global p {each.global_p:.2g}, "
                f"pull {pull(result, 3500, 0.045, each is result.search):.2f} at 3500"
                for each in (result.search, result.baseline)
            )
            selection = result.selection
            print(
                f"  {' | without the cut: '.join(both)} | keeps {selection.efficiency:.0%}, gain "
                f"{selection.gain:.2f}, {len(selection.features)} features, passed {result.passed}",
                flush=True,
            )


def alarms(folder: Path, trials: str = "15", *scenarios: str) -> None:
    print("| Scenario | Runs | p < 0.1 | p < 0.05 | p < 0.01 | Pull at 2 TeV |")
    for scenario in scenarios or SCENARIOS:
        runs = [bs.run(generated_analysis(folder, scenario, seed)) for seed in range(int(trials))]
        for name, step in ((scenario, "search"), ("  without a cut", "baseline")):
            found = [getattr(run, step) for run in runs]
            p = np.array([each.global_p for each in found])
            z = np.array([pull(run, MASS, WIDTH, step == "search") for run in runs])
            rates = " | ".join(f"{np.mean(p < level):.1%}" for level in (0.1, 0.05, 0.01))
            spread = f"{z.mean():.2f} ± {z.std() / len(z) ** 0.5:.2f}, spread {z.std():.2f}"
            print(f"| {name} | {trials} | {rates} | {spread} |", flush=True)
        print(f"  flagged as sculpting: {sum(not run.passed for run in runs)}", flush=True)


def yields(folder: Path, trials: str = "3") -> None:
    """A threshold that is fitted to data with a signal must not flatten the signal away."""
    for hidden in (400, 5000):
        ratios, flagged = [], 0
        for seed in range(int(trials)):
            result = bs.run(generated_analysis(folder, "default", seed, hidden))
            signal = result.selection.signals[0]
            spectra, shapes, options = own_signal(result.selection)
            fitted = bs.extract(spectra, shapes, **options)
            ratios.append(fitted.events / signal.efficiency / hidden)
            flagged += not result.passed
        error = np.std(ratios) / len(ratios) ** 0.5
        print(
            f"{hidden} events: recovered {np.mean(ratios):.3f} ± {error:.3f} of them; "
            f"{flagged} of {trials} flagged as sculpting",
            flush=True,
        )


def categories(folder: Path, trials: str = "10") -> None:
    """The example's analysis on new events each time, with categories and with the best one cut."""
    path = bs.write_example(folder / "example")
    analysis = tomllib.loads(path.read_text()) | {
        "skip": ["construct", "rank", "validate", "limits"]
    }
    analysis["search"]["toys"] = 100
    rows = []
    for seed in range(int(trials)):
        rng = np.random.default_rng([seed, 1])
        data = pa.concat_tables([pa.table(dijets(30_000, rng)), pa.table(dijets(200, rng, MASS))])
        analysis["events"] |= written(
            folder, {"data": data, "signal": pa.table(dijets(4000, rng, MASS))}
        )
        runs = [
            bs.run(analysis | {"cut": {"categories": n}}, steps=folder / "steps") for n in (1, 4)
        ]
        rows.append([(run.selection.gain, run.search.local_z) for run in runs])
    for name, (one, several) in zip(("expected gain", "local Z"), np.transpose(rows), strict=True):
        more = several - one
        print(
            f"{name}: {one.mean():.2f} with one cut, {several.mean():.2f} with categories; "
            f"{more.mean():.2f} ± {more.std() / len(more) ** 0.5:.2f} more"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        {"lhco": lhco, "alarms": alarms, "yields": yields, "categories": categories}[sys.argv[1]](
            Path(scratch), *sys.argv[2:]
        )
