"""The heat map of mutual information, and each feature's information about the label."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

import bumpscope as bs
from bumpscope.plot.canvas import MOST_NAMES, name_cells


def draw_matrix(found: bs.features.Information, ax: Axes) -> None:
    """Features run in the result's order. The diagonal is left white, as it would hide the rest."""
    names = found.order[:MOST_NAMES]
    places = [found.names.index(name) for name in names]
    diagonal = np.eye(len(names), dtype=bool)
    matrix = np.ma.array(found.normalized[np.ix_(places, places)], mask=diagonal)
    image = ax.imshow(matrix, aspect="auto", vmin=0, vmax=max(matrix.filled(0).max(), 0.05))
    ax.figure.colorbar(image, ax=ax, label="Normalised mutual information")
    name_cells(ax, names, rows=True)


def draw_relevance(found: bs.features.Information, ax: Axes) -> None:
    names = found.order[:MOST_NAMES]
    places = np.arange(len(names))
    ax.bar(places - 0.2, [found.relevance[name] for name in names], 0.4, label="Alone")
    added = found.entropy_reduction[: len(names)]
    ax.bar(places + 0.2, added, 0.4, label="Added to the features on its left")
    name_cells(ax, names)
    ax.set_ylabel("Information about the label [nats]")
    ax.legend()
