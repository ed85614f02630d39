"""The trade-off between a formula's length and its AUC."""

from __future__ import annotations

from matplotlib.axes import Axes

import bumpscope as bs


def draw_tradeoff(found: bs.features.Construction, ax: Axes) -> None:
    terms, aucs, errors = zip(*((c.terms, c.auc, c.auc_error) for c in found.tradeoff), strict=True)
    label = "Given features and formula" if found.given else "Best formula of each length"
    ax.errorbar(terms, aucs, errors, fmt=".-", label=label)
    ax.plot(found.terms, found.auc, "o", color="tab:red", markersize=11, mfc="none", label="Chosen")
    if found.baseline is not None:
        ax.axhline(found.baseline.value, color="gray", linestyle="--", label="Given features alone")
    ax.set(xlabel="Number of terms", ylabel="Test AUC", xticks=terms)
    ax.grid(alpha=0.3)
    ax.legend(loc="best")
