"""Rerun the study of the Gaussian-process paper on the reference spectrum.

Prints the tables of docs/validation/first-paper.md as Markdown, and saves the figures.
With --page docs/validation/first-paper.md it also brings that page up to date.
"""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import paper_figures as figures
from paper_page import print_table, refresh
from shapes import Shape, bins, reference

import bumpscope as bs
from bumpscope.studies.batches import run_parts
from bumpscope.studies.placement import Placement
from bumpscope.summary import with_error
from bumpscope.toys.engine import usable_cores
from bumpscope.toys.source import ToySource

WIDTH, SCALE = 0.05, 3000 / 36.1
EDGES = bins(200, 1700, 100)
LHC = bs.Spectrum(EDGES, reference((EDGES[1:] + EDGES[:-1]) / 2), label="Dijet mass", unit="GeV")
STRENGTHS = (2, 2.5, 3, 4, 5, 7, 10, 12, 15, 20)
WIDTHS = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15)
#: The paper's Table 3: the strengths at its first, second, third and fourth mass.
TABLE_3 = ((10, 15), (7, 10), (5, 7), (5, 7))
#: Its Table 2: KS, χ²/ndf and BumpHunter.
TABLE_2 = {"Paper, f = 1": ("86%", "65%", "51%"), "Paper, f₁₋₁₁ = 0.1": ("88%", "85%", "87%")}
F11, F20 = "LogGP, f₁₋₁₁ = 0.1", "LogGP, f₁₋₂₀ = 0.1"
RECIPES = {
    "LogGP, f = 1": bs.LogGP(),
    F11: bs.LogGP([0.1] * 11),
    F20: bs.LogGP([0.1] * 20),
}


@dataclass(frozen=True)
class Scenario:
    name: str
    truth: bs.Spectrum
    masses: tuple[int, ...]
    windows: tuple[int, int]
    recipes: tuple[str, ...]


def scenarios() -> list[Scenario]:
    scaled = bs.project(LHC, SCALE)
    extended = bs.project(LHC, SCALE, extend_to=4000, tail_from=1000, sqrt_s=6500)
    masses = 250, 300, 800, 1400
    return [
        Scenario("LHC", LHC, masses, (2, 10), (F11,)),
        Scenario("HL-LHC", extended, (250, 300, 2000, 3400), (2, 20), (F11, F20)),
        Scenario("LHC × 83", scaled, masses[1:], (2, 10), (F11,)),
    ]


def gaussians(masses, widths=(WIDTH,)) -> list[bs.Gaussian]:
    return [bs.Gaussian(mass, width) for mass in masses for width in widths]


def halves(injection: bs.Injection) -> list[str]:
    return [injection.describe_half(index) for index in range(len(injection.detections))]


def background_only(case: Scenario, folder: Path, **run) -> None:
    """Table 2, and Figures 1, 3, 4, 5, 10, 11 and 17."""
    validate = partial(bs.validate, case.truth, WIDTH, bins=case.windows, cross=False, **run)
    models = RECIPES | {"LogGP, f tuned": bs.LogGP("auto")}
    recipes = validate(background=models, signals=gaussians(case.masses), strengths=(), searches=10)
    default = validate(background={"Default": bs.GaussianProcess()}, searches=run["toys"])
    names = "ks", "chi2", "hunt", "clustering"
    rows = [[name, *shares, ""] for name, shares in TABLE_2.items() if case.truth is LHC]
    for each in (*recipes.runs, *default.runs):
        rows.append([each.model, *(f"{each.check(name).value:.1%}" for name in names)])
        rows[-1][-1] += f" at {each.check('clustering').where}"
    header = ["Background", "KS p > 0.05", "χ²/ndf < 1.5", "BumpHunter p > 0.1", "Clustering"]
    print_table(f"Without a signal, {case.name}", header, rows)
    header = ["Criterion", "Wanted", "Measured", "Verdict", "Worst at"]
    rows = [check.row() for check in default.runs[0].checks]
    print_table(f"The default's validation, {case.name}", header, rows)
    figures.save_all(recipes, folder, f"{case.name} recipe")
    figures.save_all(default, folder, f"{case.name} default")
    figures.save_background_only(recipes, default, case.recipes[-1], folder, case.name)


def injections(case: Scenario, folder: Path, **run) -> None:
    """Table 3, and Figures 6 to 8, 12 to 14, 16 and 18."""
    inject = partial(bs.inject, case.truth, gaussians(case.masses), strengths=STRENGTHS, **run)
    found = {
        name: inject(background=RECIPES[name], method="bump_hunt", bins=case.windows)
        for name in case.recipes
    }
    found["Default, width 5%"], found["Default, any width"] = inject(width=WIDTH), inject()
    if len(case.masses) == len(TABLE_3):
        figures.save_rates(found, folder, case.name)
        for name in list(found)[:-1]:
            figures.save_all(found[name], folder, f"{case.name} {name}")
        rows = [["No signal", "", *(f"{e.quoted_false_alarm:.0%} / 10%" for e in found.values())]]
        for index, (mass, strengths) in enumerate(zip(case.masses, TABLE_3, strict=True)):
            for strength in strengths:
                at = STRENGTHS.index(strength) + 1
                each = [injection.detections[index] for injection in found.values()]
                rates = [f"{one.quoted_rates[at]:.0%} / {one.rates[at]:.0%}" for one in each]
                rows.append([mass, strength, *rates])
        title = f"Found at the right place, {case.name}: at its own p < 0.1 / at a true 10%"
        print_table(title, ["Mass [GeV]", "s/√b", *found], rows)

    stated = bs.GaussianProcess(features="turn-on")
    found["One turn-on, width 5%"] = inject(width=WIDTH, background=stated)
    header, columns = ["Mass [GeV]", *found], [case.masses, *map(halves, found.values())]
    print_table(f"s/√b at which half are found, {case.name}", header, [*zip(*columns, strict=True)])


def kernel_yields(kernel, expected: bs.Spectrum, toys: int, generator, _) -> dict[str, np.ndarray]:
    return {"events": kernel.split(ToySource(expected.values()).draw(generator, toys)).events}


def extraction(case: Scenario, folder: Path, toys: int, rng: int, executor) -> None:
    """Figures 9 and 15."""
    strengths, place = (3, 5, 10), Placement.of(bs.Gaussian(case.masses[2], WIDTH), case.truth)
    recipe = RECIPES[F11]
    kernel = recipe.signal_kernel(case.truth, place.mass, WIDTH)
    truths = {strength: place.added_to(case.truth, strength) for strength in (0, *strengths)}
    parts = {key: [partial(kernel_yields, kernel, t, toys)] for key, t in truths.items()}
    theirs = [records["events"] for records in run_parts(parts, rng, executor).values()]
    settings = {"toys": toys, "rng": rng, "executor": executor, "searches": toys}
    validation = bs.validate(
        case.truth, WIDTH, signals=place.signal, strengths=strengths, **settings
    )
    ours = validation.runs[0].yields
    rows = [
        [
            f"{point.strength:g}",
            f"{point.injected:,.0f}",
            with_error(events.mean(), events.std()),
            with_error(point.mean, point.spread),
            f"{point.pull_mean:.2f}, {point.pull_width:.2f}",
        ]
        for point, events in zip(ours, theirs, strict=True)
    ]
    header = ["s/√b", "Injected", "Signal kernel", "Default", "Its pulls: mean, width"]
    print_table(f"Mean yield ± spread at {place.mass:g} GeV, {case.name}", header, rows)
    figures.save_violins(ours, theirs, folder, case.name)
    data = case.truth.with_values(
        ToySource(truths[5].values()).draw(np.random.default_rng(rng), 1)[0]
    )
    example = recipe.extract(data, place.mass, WIDTH)
    figures.save_all(example, folder, f"{case.name} signal kernel")


def widths(folder: Path, **run) -> None:
    masses, strengths = (450, 800), (2, 3, 4, 5, 7, 10, 15, 20, 30)
    inject = partial(bs.inject, LHC, strengths=strengths, **run)
    signals = gaussians(masses, WIDTHS)
    recipe = inject(signals, background=RECIPES[F11], method="bump_hunt", bins=(1, 25))
    ladder = inject(signals)
    known = [halves(inject(gaussians(masses, [width]), width=width)) for width in WIDTHS]
    by_mass = [np.reshape(halves(each), (len(masses), -1)) for each in (recipe, ladder)]
    names, tables = (
        ("LogGP", "default, any width", "default, its width"),
        [*by_mass, np.transpose(known)],
    )
    header = ["Width", *(f"{mass} GeV: {name}" for mass in masses for name in names)]
    columns = [table[index] for index in range(len(masses)) for table in tables]
    rows = [[f"{width:.0%}", *row] for width, *row in zip(WIDTHS, *columns, strict=True)]
    print_table("s/√b at which half are found, against width", header, rows)
    ladder.save_plot(folder / "widths.png", "half strength")


def binning(**run) -> None:
    masses, rows = (300, 800, 1400), []
    for size in (5, 10, 15, 30, 60):
        shape = Shape(reference, bins(200, 1700, 1500 // size), WIDTH)
        truth = shape.spectrum(LHC.values().sum())
        inject = partial(bs.inject, truth, gaussians(masses), strengths=STRENGTHS, **run)
        recipe = bs.LogGP(np.where(truth.centres < 365, 0.1, 1))
        windows = max(30 // size, 1), -(-150 // size)
        found = {
            "LogGP": inject(background=recipe, method="bump_hunt", bins=windows),
            "Default": inject(width=WIDTH),
        }
        rows += [[size, n, f"{e.quoted_false_alarm:.1%}", *halves(e)] for n, e in found.items()]
    header = ["Bins [GeV]", "Background", "Its own p < 0.1", *(f"{mass} GeV" for mass in masses)]
    print_table("False alarms, and s/√b at which half are found, against bin size", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toys", type=int, default=200, help="at each point")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--figures", type=Path, default=Path("paper-study"))
    parser.add_argument("--page", type=Path, help="put the tables and images into this page")
    given, start = parser.parse_args(), time.perf_counter()
    given.figures.mkdir(parents=True, exist_ok=True)
    # Tuning is many small NumPy calls, which threads cannot run side by side.
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as executor:
        run = {"toys": given.toys, "rng": given.seed, "executor": executor}
        cases = scenarios()
        for case in cases[:2]:
            background_only(case, given.figures, **run)
        for case in cases:
            injections(case, given.figures, **run)
        for case in cases[:2]:
            extraction(case, given.figures, **run)
        widths(given.figures, **run)
        binning(**run)
    cost = [usable_cores(), f"{time.perf_counter() - start:.0f} s", f"{sum(os.times()[:4]):.0f} s"]
    print_table("Cost of the whole study", ["Cores", "Time", "CPU time"], [cost])
    if given.page:
        refresh(given.page, given.figures)


if __name__ == "__main__":
    main()
