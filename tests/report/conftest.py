from dataclasses import dataclass

import numpy as np
import pytest

import bumpscope as bs
from bumpscope.arrays import FloatArray, IntArray
from bumpscope.summary import Summary, Table

HOSTILE = '<script>document.title="ran"</script> $\\frac{$ {{7*7}} \x1b[2J\n"><img src=x> 質量'


@dataclass(frozen=True, repr=False, eq=False)
class Specimen(bs.Result):
    """A result that shows its label in every place where a label can stand."""

    label: str
    spectrum: bs.Spectrum
    scores: FloatArray
    counts: IntArray
    limits: dict[str, float]
    seed: int

    def summary(self):
        table = Table(self.label, [self.label, "verdict"], [[self.label, "FAIL"]])
        facts = {self.label: self.label, "best": str(self.scores[2])}
        return Summary(self.label, self.label, facts, [table], [self.label])

    def plots(self):
        return {"main": self._draw, self.label: lambda ax: ax.bar([self.label], [1])}

    def _draw(self, ax):
        ax.semilogy(self.spectrum.values(), self.counts + 1, label=self.label)
        ax.set(title=self.label, ylabel=self.label)
        ax.legend()
        lower = ax.inset_axes((0, -0.3, 1, 0.2))
        lower.set_xticks([0, 1], [self.label, "a$b$c"])


@pytest.fixture
def specimen():
    spectrum = bs.Spectrum([0, 1, 2.5], [3, 4], [1.5, 2], label=HOSTILE)
    scores = np.array([np.nan, -np.inf, 0.1 + 0.2])
    return Specimen(HOSTILE, spectrum, scores, np.array([0, 999]), {"up": np.inf}, 2**100 + 1)
