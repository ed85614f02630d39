"""The components that the analyst gives: features, known resonances, and signals with a dip."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.components import (
    DISTANCES,
    FEATURE_TABLES,
    USUAL_DRIFT,
    Components,
    Kind,
    changed,
    components,
    curves_of,
    joined,
    tabulated,
)
from bumpscope.background.gp.prior import KNOWN_REACH, KNOWN_WIDTHS
from bumpscope.background.quadrature import Quadrature
from bumpscope.signals import Signal, Template


@dataclass(frozen=True)
class Feature:
    """A feature of this `kind` at `mass`, whose scale is `reach` in the same unit.

    Its place, scale, `size` and `drift` are fitted, starting from these. It faces up the range, or
    down it if `facing` is -1.
    """

    kind: str
    mass: float
    reach: float
    size: float = 1.0
    facing: float = 1.0
    drift: float = USUAL_DRIFT
    least_drift: float = USUAL_DRIFT / 2

    @staticmethod
    def of(part: np.void, quadrature: Quadrature) -> Feature:
        others = (float(part[name]) for name in ("size", "facing", "drift", "least"))
        located = quadrature.in_masses(part["place"], part["scale"])
        return Feature(Kind(part["kind"]).name.lower(), *located, *others)

    def component(self, quadrature: Quadrature) -> Components:
        place, scale = quadrature.located(self.mass, self.reach)
        fields = {
            "size": self.size,
            "facing": self.facing,
            "drift": self.drift,
            "least": self.least_drift,
        }
        return components(Kind[self.kind.upper()], place, scale=scale, number=0, **fields)


def core_of(shape: Signal, edges: FloatArray) -> tuple[float, float]:
    """Its mass and its sigma."""
    mass, width = shape.locate(edges)
    return mass, width * abs(mass) or float(np.diff(edges).min())


def given_peaks(
    quadrature: Quadrature, known: dict[int, Signal], signed: Sequence[Signal]
) -> tuple[FloatArray, Components, Components]:
    """The tables of all components, the `known` peaks by their numbers, and the `signed` ones."""
    edges, tables, parts = quadrature.edges, list(FEATURE_TABLES), []
    ends = max(2 * edges[0] - edges[-1], min(edges[0], 0)), 2 * edges[-1] - edges[0]
    # In the order of their masses, so that the order of the user's list changes nothing.
    ordered = sorted(known.items(), key=lambda pair: core_of(pair[1], edges))
    for number, shape in (*ordered, *((-1, each) for each in signed)):
        mass, sigma = core_of(shape, edges)
        if isinstance(shape, Template) and shape.edges is None:
            shape = Template((shape.shares, edges), shape.mass, signed=True)
        shares = shape.in_bins(np.clip(mass + sigma * DISTANCES, *ends))
        place, scale = quadrature.located(mass, sigma)
        fields = {"scale": scale, "home": place, "home_scale": scale, "table": len(tables)}
        parts.append(components(Kind.PEAK, place, number=number, **fields))
        tables.append(tabulated(np.append(0, shares.cumsum())))
    return np.array(tables), joined(*parts[: len(known)]), joined(*parts[len(known) :])


def slid(bins: Bins, signed: Components) -> Components:
    """At every half sigma, the nearest one of the `signed` peaks, which may be of several kinds."""
    found = []
    for peak in signed:
        others = np.abs(signed["place"] - peak["place"])
        reach = others[others > 0].min(initial=bins.borders[-1])
        step = max(peak["scale"], bins.borders[-1] / len(bins)) / 2
        places = peak["place"] + step * np.arange(-(reach // step), reach // step + 1)
        places = places[(places > 0) & (places < bins.borders[-1])]
        found.append(changed(np.repeat(peak, len(places)), place=places))
    return joined(*found)


def first_guess(bins: Bins, known: Components, prominent: Components) -> Components:
    """The `known` peaks where the data show them, and those of the `prominent` that are none."""
    exponents = bins.beneath(joined(known, prominent)) + bins.log_weights
    background, known = np.exp(exponents).reshape(-1, len(bins)).sum(axis=0), known.copy()
    shapes = curves_of(bins.counts, known, bins.centres, bins.counts.stretches)
    for peak, shares in zip(known, shapes, strict=True):
        core = shares > shares.max() / 4
        seen = max(float(shares @ (core & bins.used)), 0.1)
        # A yield could not rise again from 0, so it stays above half of its error.
        peak["least"] = math.sqrt((background + bins.weights) * bins.weights @ core) / max(
            2 * seen, 1
        )
        excess = (bins.values - background) @ (core & bins.used) / seen
        peak["size"] = max(excess, 2 * peak["least"])
    apart, is_left = distances(known, prominent), np.ones(len(prominent), bool)
    while apart.min(initial=np.inf) < KNOWN_REACH:
        ours, theirs = np.unravel_index(apart.argmin(), apart.shape)
        known[ours : ours + 1] = in_place_of(known[ours : ours + 1], prominent[theirs])
        apart[ours], apart[:, theirs], is_left[theirs] = np.inf, np.inf, False
    return joined(known, prominent[is_left])


def distances(known: Components, found: Components) -> FloatArray:
    """(known, found), in sigmas. Peaks of quite another width are infinitely far apart."""
    ratios = np.divide.outer(known["home_scale"], found["scale"])
    apart = np.abs(np.subtract.outer(known["home"], found["place"])) / found["scale"]
    is_alike = np.abs(np.log(ratios)) < math.log(KNOWN_WIDTHS)
    return np.where(is_alike, apart / np.maximum(ratios, 1), np.inf)


def in_place_of(known: Components, found: np.void) -> Components:
    fitted = {name: found[name] for name in ("kind", "place", "scale", "size", "tails")}
    table = -1 if found["kind"] == Kind.TAILED.value else known["table"]
    return changed(known, table=table, **fitted)
