"""A small generated analysis: a resonance that decays to two heavy jets, under dijets."""

from os import PathLike
from pathlib import Path

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.features.fourvectors.kinematics import summed
from bumpscope.features.fourvectors.objects import four_vectors
from bumpscope.io.atomic import atomic_path

MASS, WIDTH, SPAN = 2000.0, 0.04, (1200.0, 4000.0)
_BACKGROUND, _HIDDEN, _SIMULATED = 30_000, 200, 4_000
_IN_GEV = ("j1_pt", "j1_mass", "j2_pt", "j2_mass")
_ANALYSIS = f"""\
# Generated dijet events. {_HIDDEN} of them come from a resonance at {MASS:g} GeV.

[events]
data = "data.parquet"
signal = "signal.parquet"  # simulated; the data stand in for the background in training
objects = ["j1", "j2"]     # their invariant mass is searched
select = "j1_j2_deta < 2.6"

[define]
balance = "j2_pt / j1_pt"

[classifier]
folds = 3

[histogram]
range = [{SPAN[0]:g}, {SPAN[1]:g}]
bins = 70
unit = "GeV"

[search]
width = {WIDTH}
"""


def write_example(folder: str | PathLike[str]) -> Path:
    """Write generated events and their analysis into a folder. Gives the TOML file's path.

    `folder` is where the files go.

    >>> write_example("example").name
    'analysis.toml'
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    data, signal, analysis = paths = [
        Path(folder, name) for name in ("data.parquet", "signal.parquet", "analysis.toml")
    ]
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[-1]} exists; run it, or name another folder for the example")
    Path(folder).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    mixed = pa.concat_tables(
        map(pa.table, (dijets(_BACKGROUND, rng), dijets(_HIDDEN, rng, resonance=MASS)))
    )
    tables = {
        data: mixed.take(rng.permutation(len(mixed))),
        signal: pa.table(dijets(_SIMULATED, rng, resonance=MASS)),
    }
    for path, table in tables.items():
        with atomic_path(path) as scratch:
            pq.write_table(table, scratch)
    analysis.write_text(_ANALYSIS, encoding="utf-8")
    return analysis


def dijets(
    events: int, rng: np.random.Generator, resonance: float | None = None
) -> dict[str, FloatArray]:
    """Background, or the decays of a resonance of that mass.

    The background falls as m⁻⁵ and is forward, and its jets' masses grow with their momenta. The
    signal is central, and has two-pronged jets of about 170 GeV. The jets give the mass away.
    """
    if resonance is None:
        mass = SPAN[0] * (1 + rng.pareto(4, events))
        gap = np.log(rng.uniform(1, np.exp(2.8), events))
    else:
        # In a fifth of the events a jet is badly measured.
        mass = resonance * rng.lognormal(0, rng.choice([WIDTH, 0.35], events, p=[0.8, 0.2]))
        gap = 2 * np.arctanh(rng.uniform(0, np.tanh(1.4), events))
    gap *= rng.choice([-1, 1], events)
    boost, phi = rng.normal(0, 0.4, events), rng.uniform(-np.pi, np.pi, events)
    imbalance = np.exp(np.abs(rng.normal(0, 0.08, events)))
    columns: dict[str, FloatArray] = {}
    for name, side in (("j1", 1), ("j2", -1)):
        pt = mass / (2 * np.cosh(gap / 2)) * imbalance**side
        if resonance is None:
            heft, prongs = (
                pt * rng.lognormal(-2.0, 0.6, events).clip(max=0.7),
                rng.beta(5, 4, events),
            )
        else:
            heft, prongs = rng.lognormal(np.log(170), 0.3, events), rng.beta(4, 4.5, events)
        turn = (side < 0) * (np.pi + rng.normal(0, 0.1, events))
        columns |= {
            f"{name}_pt": pt,
            f"{name}_eta": boost + side * gap / 2,
            f"{name}_phi": (phi + turn + np.pi) % (2 * np.pi) - np.pi,
            f"{name}_mass": heft,
            f"{name}_tau21": prongs,
        }
    # The jets' masses add to that of the pair, so all is scaled back to the mass that was drawn.
    scale = mass / summed(four_vectors(columns, ["j1", "j2"]).values()).mass
    return columns | {name: scale * columns[name] for name in _IN_GEV}
