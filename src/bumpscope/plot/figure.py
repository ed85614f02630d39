"""Figures to draw on."""

from matplotlib.axes import Axes


def new_axes() -> Axes:
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]
