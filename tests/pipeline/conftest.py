from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bumpscope as bs
from bumpscope.pipeline.cuts import classification
from bumpscope.pipeline.example import MASS, dijets

ANALYSIS = """
skip = ["construct", "rank", "validate", "limits"]

[events]
data = "data.parquet"
signal = "signal.parquet"
objects = ["j1", "j2"]

[features]
columns = ["j1_pt", "j1_j2_deta", "j?_mass", "*_tau21"]

[classifier]
folds = 2
width = 32
steps = 100

[histogram]
range = [1200, 4000]
bins = 56

[search]
width = 0.04
toys = 200
"""


@pytest.fixture(scope="session")
def tables():
    rng = np.random.default_rng(1)
    background, hidden = pa.table(dijets(12_000, rng)), pa.table(dijets(150, rng, MASS))
    return {
        "background": background,
        "data": pa.concat_tables([background, hidden]),
        "signal": pa.table(dijets(2000, rng, MASS)),
    }


@pytest.fixture
def brief_steps(monkeypatch):
    """Formulas of two terms, and validations at one mass. Each has its own tests in full."""
    whole = bs.validate

    def validate(truth, mass_range=None, **options):
        mass = np.mean(mass_range[-1]) if mass_range else MASS
        return whole(truth, mass_range=mass_range, signals=[mass], strengths=[3], **options)

    monkeypatch.setattr(bs, "validate", validate)
    monkeypatch.setattr(classification, "construct", partial(bs.features.construct, max_terms=2))


@pytest.fixture
def analysis(tables, tmp_path):
    """Writes the analysis, with each (old, new) text replaced, beside its events."""
    folder = tmp_path / "work [1]"
    folder.mkdir()
    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet")

    def write(*changes):
        text = ANALYSIS
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (folder / "analysis.toml").write_text(text)
        return folder / "analysis.toml"

    return write
