"""A spectrum as it was read, with no fit."""

from matplotlib.axes import Axes

from bumpscope.spectrum import Spectrum


def draw_spectrum(ax: Axes, spectrum: Spectrum, title: str) -> None:
    values = spectrum.values()
    ax.stairs(values, spectrum.edges, linewidth=1.5)
    if values.any() and values.max() > 100 * values[values > 0].min():
        ax.set_yscale("log")
    unit = f" [{spectrum.unit}]" if spectrum.unit else ""
    ax.set(xlabel=spectrum.label + unit, ylabel="Events per bin", title=title)
    ax.margins(x=0)
