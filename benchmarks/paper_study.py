"""Rerun the study of the Gaussian-process paper on the reference spectrum.

Prints the tables of docs/validation/first-paper.md as Markdown, and saves the figures.
With --page docs/validation/first-paper.md it also brings that page up to date.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import paper_figures as figures
from paper_page import print_table, refresh
from shapes import Shape, bins, reference

import bumpscope as bs
from bumpscope.studies.batches import FEWEST_TOYS, TOYS, run_parts
from bumpscope.studies.placement import Placement
from bumpscope.summary import with_error
from bumpscope.toys.engine import usable_cores
from bumpscope.toys.source import ToySource

WIDTH, SCALE = 0.05, 3000 / 36.1
EDGES = bins(200, 1700, 100)
LHC = bs.Spectrum(EDGES, reference((EDGES[1:] + EDGES[:-1]) / 2), label="Dijet mass", unit="GeV")
STRENGTHS = (2, 3, 4, 5, 7, 10, 15, 20, 30)
#: The paper's Table 2: KS, χ²/ndf and BumpHunter.
TABLE_2 = {"Paper, f = 1": ("86%", "65%", "51%"), "Paper, f₁₋₁₁ = 0.1": ("88%", "85%", "87%")}
F11, F20 = "LogGP, f₁₋₁₁ = 0.1", "LogGP, f₁₋₂₀ = 0.1"
RECIPES = {
    "LogGP, f = 1": bs.LogGP(),
    F11: bs.LogGP([0.1] * 11),
    F20: bs.LogGP([0.1] * 20),
}


@dataclass(frozen=True)
class Scenario:
    """`signals` has the masses of the paper's Table 3, and its strengths at each."""

    name: str
    truth: bs.Spectrum
    signals: dict[int, tuple[int, int]]
    windows: tuple[int, int]


def scenarios() -> list[Scenario]:
    scaled = bs.project(LHC, SCALE)
    extended = bs.project(LHC, SCALE, extend_to=4000, tail_from=1000, sqrt_s=6500)
    on_turn_on, beyond = {250: (10, 15), 300: (7, 10)}, (5, 7)
    return [
        Scenario("LHC", LHC, on_turn_on | {800: beyond, 1400: beyond}, (2, 10)),
        Scenario("HL-LHC", extended, on_turn_on | {2000: beyond, 3400: beyond}, (2, 20)),
        Scenario("LHC × 83", scaled, {300: on_turn_on[300], 800: beyond}, (2, 10)),
    ]


def by_recipe(truth, signal, recipe, windows, **run) -> bs.Injection:
    """Its toys are cheap, so it has many of them at every strength."""
    hunt = {"background": recipe, "method": "bump_hunt", "bins": windows}
    return bs.inject(truth, signal, strengths=STRENGTHS, **hunt, **run | {"toys": TOYS})


def by_search(truth, signal, also=(), **search) -> bs.Injection:
    """A pilot picks the three strengths nearest to where half are found. `also` adds others."""
    inject = partial(bs.inject, truth, signal, **search)
    (half,) = inject(strengths=STRENGTHS, toys=FEWEST_TOYS, rng=search["rng"] + 1).half_strengths
    nearest = sorted(STRENGTHS, key=lambda each: abs(np.log(each / min(half, STRENGTHS[-1]))))
    return inject(strengths=sorted({*nearest[:3], *also}))


def validations(case: Scenario, folder: Path, toys: int, **run) -> None:
    """Table 2, and Figures 1, 3, 4, 5, 10, 11 and 17."""
    signals = [bs.Gaussian(mass, WIDTH) for mass in list(case.signals)[1:3]]
    validate = partial(
        bs.validate, case.truth, WIDTH, signals=signals, bins=case.windows, cross=False, **run
    )
    models = RECIPES | {"LogGP, f tuned": bs.LogGP("auto")}
    recipes = validate(background=models, strengths=(), toys=5 * toys, searches=FEWEST_TOYS)
    default = validate(
        background={"Default": bs.GaussianProcess()},
        strengths=(5, 10),
        toys=5 * toys,
        searches=toys,
    )
    names = "ks", "chi2", "hunt", "clustering"
    rows = [[name, *shares, ""] for name, shares in TABLE_2.items() if case.truth is LHC]
    for each in (*recipes.runs, *default.runs):
        rows.append([each.model, *(f"{each.check(name).value:.0%}" for name in names)])
        rows[-1][-1] += f" at {each.check('clustering').where}"
    header = ["Background", "KS p > 0.05", "χ²/ndf < 1.5", "BumpHunter p > 0.1", "Clustering"]
    print_table(f"Without a signal, {case.name}", header, rows)
    (ours,) = default.runs
    shown = [c for c in ours.checks if c.name == "search_alarms" or c.is_marginal or not c.passed]
    header = ["Criterion", "Wanted", "Measured", "Verdict", "Worst at"]
    print_table(f"The default's validation, {case.name}", header, [c.row() for c in shown])
    figures.save_all(recipes, folder, f"{case.name} recipe")
    figures.save_all(default, folder, f"{case.name} default")
    figures.save_background_only(recipes, default, F11, folder, case.name)
    extraction(case, signals, ours.yields, folder, 5 * toys, **run)


def kernel_yields(kernel, expected: bs.Spectrum, toys: int, generator, _) -> dict[str, np.ndarray]:
    return {"events": kernel.split(ToySource(expected.values()).draw(generator, toys)).events}


def extraction(case: Scenario, signals, yields, folder: Path, toys, rng, executor) -> None:
    """Figures 9 and 15, which are for the last of `signals`. `yields` are the default's."""
    recipe, rows = RECIPES[F11], []
    for number, signal in enumerate(signals):
        place, ours = Placement.of(signal, case.truth), [p for p in yields if p.signal == number]
        kernel = recipe.signal_kernel(case.truth, place.mass, WIDTH)
        truths = {point.strength: place.added_to(case.truth, point.strength) for point in ours}
        parts = {key: [partial(kernel_yields, kernel, t, toys)] for key, t in truths.items()}
        theirs = [records["events"] for records in run_parts(parts, rng, executor).values()]
        rows += [
            [
                f"{place.mass:g}",
                f"{point.strength:g}",
                f"{point.injected:,.0f}",
                with_error(events.mean(), events.std()),
                with_error(point.mean, point.spread),
                f"{point.pull_mean:.2f}, {point.pull_width:.2f}",
            ]
            for point, events in zip(ours, theirs, strict=True)
        ]
    header = [
        "Mass [GeV]",
        "s/√b",
        "Injected",
        "Signal kernel",
        "Default",
        "Its pulls: mean, width",
    ]
    print_table(f"Mean yield ± spread, {case.name}", header, rows)
    figures.save_violins(ours, theirs, folder, case.name)
    data = case.truth.with_values(
        ToySource(truths[5].values()).draw(np.random.default_rng(rng), 1)[0]
    )
    example = recipe.extract(data, place.mass, WIDTH)
    figures.save_all(example, folder, f"{case.name} signal kernel")


def injections(case: Scenario, folder: Path, **run) -> None:
    """Table 3, and Figures 6 to 8, 12 to 14, 16 and 18."""
    searches = {"Default, width 5%": {"width": WIDTH}}
    if case.truth is LHC:
        searches["Default, any width"] = {}
    else:
        stated = bs.GaussianProcess(features="turn-on")
        searches["One turn-on, width 5%"] = {"width": WIDTH, "background": stated}
    panels, rows = [], []
    for mass, strengths in case.signals.items():
        given = case.truth, bs.Gaussian(mass, WIDTH)
        found = {n: by_recipe(*given, RECIPES[n], case.windows, **run) for n in (F11, F20)}
        found |= {n: by_search(*given, strengths, **each, **run) for n, each in searches.items()}
        rows.append([mass, "{}, {}".format(*strengths)])
        for name, each in found.items():
            rates = each.rates[0, np.isin(each.strengths, strengths)]
            rows[-1].append("{} ({:.0%}, {:.0%})".format(each.describe_half(0), *rates))
            figures.save_all(each, folder, f"{case.name} {name} at {mass}")
        panels.append(found)
    header = ["Mass [GeV]", "Paper's s/√b", *found]
    print_table(f"s/√b at which half are found, {case.name}", header, rows)
    figures.save_rates(panels, folder, case.name)


def widths(**run) -> None:
    masses, rows = (450, 800), []
    for width in (0.01, 0.03, 0.07, 0.15):
        rows.append([f"{width:.0%}"])
        for mass in masses:
            given = LHC, bs.Gaussian(mass, width)
            found = by_recipe(*given, RECIPES[F11], (1, 25), **run), by_search(*given, **run)
            rows[-1] += [each.describe_half(0) for each in found]
    header = ["Width", *(f"{mass} GeV: {name}" for mass in masses for name in ("LogGP", "default"))]
    print_table("s/√b at which half are found, against width", header, rows)


def binning(toys: int, **run) -> None:
    signals, rows = [bs.Gaussian(mass, WIDTH) for mass in (300, 800)], []
    for size in (5, 30, 60):
        truth = Shape(reference, bins(200, 1700, 1500 // size), WIDTH).spectrum(LHC.values().sum())
        recipe = bs.LogGP(np.where(truth.centres < 365, 0.1, 1))
        theirs = by_recipe(truth, signals, recipe, (max(30 // size, 1), -(-150 // size)), **run)
        alarms = f"{theirs.quoted_false_alarm:.0%}"
        rows.append([size, "LogGP", alarms, *map(theirs.describe_half, range(len(signals)))])
        no_yields = {"signals": signals[-1], "strengths": (), "searches": FEWEST_TOYS}
        (ours,) = bs.validate(truth, WIDTH, toys=4 * toys, **no_yields, **run).runs
        found = [by_search(truth, each, width=WIDTH, toys=toys, **run) for each in signals]
        alarms = f"{ours.check('search_alarms').value:.0%}"
        rows.append([size, "Default", alarms, *(each.describe_half(0) for each in found)])
    header = ["Bins [GeV]", "Background", "Its own p < 0.1", "300 GeV", "800 GeV"]
    print_table("False alarms, and s/√b at which half are found, against bin size", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = "validations", "injections", "widths", "binning"
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--toys", type=int, default=200, help="a point; half for widths and bins")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--figures", type=Path, default=Path("paper-study"))
    parser.add_argument("--page", type=Path, help="put the tables and images into this page")
    given, cases = parser.parse_args(), scenarios()
    given.figures.mkdir(parents=True, exist_ok=True)
    each_case = {"folder": given.figures, "toys": given.toys}
    studies = {
        "validations": [partial(validations, case, **each_case) for case in cases[:2]],
        "injections": [partial(injections, case, **each_case) for case in cases],
        "widths": [partial(widths, toys=given.toys // 2)],
        "binning": [partial(binning, toys=given.toys // 2)],
    }
    # Tuning holds the GIL, so threads cannot run it side by side.
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as executor:
        for study in [study for part in given.parts for study in studies[part]]:
            study(rng=given.seed, executor=executor)
    if given.page:
        refresh(given.page, given.figures)


if __name__ == "__main__":
    main()
