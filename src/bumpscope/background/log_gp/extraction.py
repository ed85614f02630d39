"""The result of extracting a signal with the recipe's signal kernel."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.result import Result
from bumpscope.spectrum import Spectrum
from bumpscope.summary import Summary, span, with_error

if TYPE_CHECKING:
    from bumpscope.background.log_gp.signal_kernel import SignalKernel
    from bumpscope.background.model import Model

_TOYS = 100


@dataclass(frozen=True, repr=False, eq=False)
class KernelExtraction(Result):
    """`signal` and `background` are in events per bin, and `events` is the signal's sum.

    `error` is the spread of `events` in pseudo-experiments drawn from the two together. It does
    not cover the method's bias.

    `model` was fitted to `spectrum` with a signal kernel at `mass` and `width`. `lengths` are the
    bounds on the background's length, and `parameters` are those of the fitted kernels.
    """

    spectrum: Spectrum
    model: str
    mass: float
    width: float
    lengths: tuple[float, float]
    events: float
    error: float
    background: FloatArray
    signal: FloatArray
    parameters: dict[str, float]
    converged: bool

    def summary(self) -> Summary:
        place = f"{self.mass:g} {self.spectrum.unit}".strip()
        facts = {
            "model": self.model,
            "bounds on the length": span([round(each, 3) for each in self.lengths]),
        }
        facts |= {name: f"{value:.4g}" for name, value in self.parameters.items()}
        notes = ["this method is biased; `extract` gives a yield with a true error"]
        notes += [] if self.converged else ["the fit did not converge"]
        verdict = f"{with_error(self.events, self.error)} events at {place}."
        return Summary("Extraction by a signal kernel", verdict, facts, notes=notes)


def extract_with_kernel(
    tuned: Model, kernel: SignalKernel, mass: float, width: float
) -> KernelExtraction:
    spectrum = tuned.fits[0].spectrum
    split = kernel.split(spectrum.values()[None])
    source = tuned.source(split.background[0] + split.signal[0] - tuned.truth)
    toys = kernel.split(source.draw(np.random.default_rng(0), _TOYS))
    names = "c", "length", "signal amplitude", "signal length", "signal mass", "signal width"
    return KernelExtraction(
        spectrum=spectrum,
        model=tuned.fits[0].model,
        mass=float(mass),
        width=float(width),
        lengths=kernel.lengths,
        events=float(split.events[0]),
        error=float(toys.events.std(ddof=1)),
        background=split.background[0],
        signal=split.signal[0],
        parameters=dict(zip(names, map(math.exp, split.points[0]), strict=True)),
        converged=bool(split.converged[0]),
    )
