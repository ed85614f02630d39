"""Which plots each kind of result has, by name and with the main one first."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bumpscope.plot import (
    bump_hunt,
    classes,
    construction,
    extraction,
    information,
    injection,
    limits,
    local_p,
    measurement,
    pipeline,
    ranking,
    search,
    spectrum,
    survey,
    symmetry,
    toys,
    validation,
)
from bumpscope.plot.bins import BESIDE_SIGNAL, Shown
from bumpscope.plot.canvas import MOST_OWN_PLOTS, WARNING, set_title
from bumpscope.plot.channels import channel_plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    import bumpscope as bs
    from bumpscope.background.goodness import Goodness
    from bumpscope.features.construction.result import Construction, QuadraticConstruction
    from bumpscope.features.entropy.information import Information
    from bumpscope.features.models.classifier import Classifier
    from bumpscope.features.ranking.result import Comparison, Ranking
    from bumpscope.features.symmetries.result import Symmetry
    from bumpscope.result import Drawing

    Plots = dict[str, Drawing]


def plots_of(result: bs.Result) -> Plots:
    kinds = (each.__name__ for each in type(result).__mro__)
    return next((_CATALOGUE[kind](result) for kind in kinds if kind in _CATALOGUE), {})


def _marked(plots: Plots, goodness: Goodness | None) -> Plots:
    """A plot travels without its verdict, so that of a failed model says so in its title."""

    def draw(drawing: Drawing, ax: Axes) -> None:
        drawing(ax)
        if goodness and goodness.failed:
            set_title(ax, f"The model failed: {goodness}").set(color="tab:red", gid=WARNING)

    return {name: partial(draw, drawing) for name, drawing in plots.items()}


def _kernel_extraction(found: bs.KernelExtraction) -> Plots:
    total, peaks = found.background + found.signal, {"Signal": found.signal}
    shown = Shown(found.spectrum, found.background, total, peaks, BESIDE_SIGNAL)
    return {"spectrum": partial(spectrum.draw_spectrum, shown)}


def _search(found: bs.Search) -> Plots:
    plots = search.search_plots(found)
    plots["local p"] = partial(local_p.draw_search, search=found)
    plots["toys"] = partial(toys.draw_toys, found, "Greatest local significance [σ]")
    return _marked(plots, found.goodness)


def _bump_hunt(found: bs.BumpHunt) -> Plots:
    own: Plots = {}
    if (scanned := found.scanned) is None:
        plots: Plots = {"channels": partial(bump_hunt.draw_channels, found=found)}
        own = {f"{c.name} {k}": draw for c in found.channels for k, draw in _bump_hunt(c).items()}
    else:
        plots = {"spectrum": partial(bump_hunt.draw_histogram, found=found, scanned=scanned)}
        plots["tomography"] = partial(bump_hunt.draw_tomography, found=found, scanned=scanned)
    plots["toys"] = partial(
        toys.draw_toys, found, "−Σ ln(local p)" if own else "−ln(least local p)"
    )
    return _marked(plots, found.goodness) | own


def _extraction(found: bs.Extraction) -> Plots:
    peak = found.mass, found.width * abs(found.mass)
    plots = channel_plots(search.with_signal(found), found.names, peak, extraction.verdict(found))
    plots["profile"] = partial(extraction.draw_profile, extraction=found)
    if found.impacts:
        plots["impacts"] = partial(extraction.draw_impacts, extraction=found)
    return _marked(plots, found.goodness)


def _limits(found: bs.Limits) -> Plots:
    curves = local_p.limits_curves(found)
    bands = [partial(limits.draw_bands, limits=found, rows=rows) for rows in curves]
    plots: Plots = {"limits": bands[0]}
    if len(bands) > 1:
        plots["limits"] = partial(limits.draw_widths, limits=found)
        plots |= {f"width {number}": drawing for number, drawing in enumerate(bands, 1)}
        plots["map"] = partial(limits.draw_map, limits=found)
    if np.isfinite(found.predicted).any():
        plots["strength"] = partial(limits.draw_widths, limits=found, as_strength=True)
    if found.local_z is not None and len(found.masses) > 1 and not np.isnan(found.local_z).all():
        plots["local p"] = partial(local_p.draw_limits, limits=found)
    plots = {name: partial(limits.labelled, found, drawing) for name, drawing in plots.items()}
    return _marked(plots, found.goodness)


def _contents(found: bs.Contents) -> Plots:
    read = [(each.name, each.spectrum) for each in found.spectra if each.spectrum is not None]
    return {name: partial(spectrum.draw_contents, own, name) for name, own in read[:MOST_OWN_PLOTS]}


def _curves(rankings: Mapping[str, Ranking]) -> Plots:
    plots: Plots = {"auc": partial(ranking.draw_curves, rankings, True)}
    if all(each.significance is not None for each in rankings.values()):
        plots["significance"] = partial(ranking.draw_curves, rankings, False)
    return plots


def _ranking(found: Ranking) -> Plots:
    plots = _curves({found.method: found}) | _classifier(found)
    for place, (name, shapes) in enumerate(found.distributions.items(), 1):
        plots[f"feature_{place}"] = partial(classes.draw_shapes, shapes, name)
    return plots


def _comparison(found: Comparison) -> Plots:
    return _ranking(next(iter(found.rankings.values()))) | _curves(found.rankings)


def _classifier(found: Classifier | Ranking) -> Plots:
    return {"scores": partial(classes.draw_scores, found.overtraining)}


def _information(found: Information) -> Plots:
    draws = {"matrix": information.draw_matrix, "relevance": information.draw_relevance}
    return {name: partial(draw, found) for name, draw in draws.items()}


def _construction(found: Construction) -> Plots:
    return {
        "tradeoff": partial(construction.draw_tradeoff, found),
        "feature": partial(classes.draw_shapes, found.distribution, "Constructed feature"),
    }


def _quadratic_construction(found: QuadraticConstruction) -> Plots:
    plots: Plots = {
        "feature": partial(classes.draw_shapes, found.distribution, "√F"),
        "mass": partial(classes.draw_shapes, found.mass_distribution, "Invariant mass"),
    }
    return plots | {name: _curves(each.rankings)["auc"] for name, each in found.comparison.items()}


def _symmetry(check: Symmetry) -> Plots:
    plots: Plots = {
        "asymmetry": partial(symmetry.draw_asymmetry, check),
        "image": partial(symmetry.draw_image, check),
        "projections": partial(symmetry.draw_projections, check),
    }
    if check.rotation is None:
        return plots
    angles: Plots = {"phi": partial(symmetry.draw_angles, check)}
    leads = check.transverse and check.finds(check.rotation.p_value)
    return angles | plots if leads and not check.finds(check.p_value) else plots | angles


def _selection(cut: bs.Selection) -> Plots:
    return {
        "efficiency": partial(pipeline.draw_efficiency, selection=cut),
        "gain": partial(pipeline.draw_gain, selection=cut),
        "scores": partial(classes.draw_shapes, cut.scores, "Classifier's log odds, at like mass"),
        **{
            f"simulation_{number}": partial(pipeline.draw_comparison, shapes, name)
            for number, (name, shapes) in enumerate(cut.comparisons.items(), 1)
        },
    }


def _analysis(run: bs.AnalysisRun) -> Plots:
    plots = _search(run.search) | _selection(run.selection)
    for name, result in run.named_results().items():
        if name not in ("search", "cut"):
            plots[name] = next(iter(plots_of(result).values()))
    return plots


# By the kind that a saved result names, so that drawing one result imports no other.
_CATALOGUE: dict[str, Callable[[Any], Plots]] = {
    "Fit": lambda fit: {"spectrum": partial(spectrum.draw_spectrum, Shown.of_fit(fit))},
    "KernelExtraction": _kernel_extraction,
    "Search": _search,
    "BumpHunt": _bump_hunt,
    "BumpHuntReach": lambda found: {"reach": partial(bump_hunt.draw_reach, reach=found)},
    "Extraction": _extraction,
    "Limits": _limits,
    "Measurement": lambda found: _marked(measurement.plots(found), found.goodness),
    "Validation": validation.plots,
    "Injection": injection.plots,
    "Survey": survey.plots,
    "Contents": _contents,
    "Ranking": _ranking,
    "Comparison": _comparison,
    "Classifier": _classifier,
    "Information": _information,
    "Construction": _construction,
    "QuadraticConstruction": _quadratic_construction,
    "Symmetry": _symmetry,
    "Selection": _selection,
    "Sculpting": lambda found: _search(found.search),
    "AnalysisRun": _analysis,
}
