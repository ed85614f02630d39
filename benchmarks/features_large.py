"""Time and memory of `bumpscope rank` on a generated table: python features_large.py [ROWS ...]

The table has 28 columns: five shifted ones, a pair that helps only together, and noise.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import BUMPSCOPE, command, duration

import bumpscope as bs

SHIFTS = np.array([0.8, 0.6, 0.4, 0.3, 0.2])
NAMES = [f"shift_{shift}" for shift in SHIFTS] + ["pair_a", "pair_b"]
NAMES += [f"noise_{index}" for index in range(28 - len(NAMES))]
CHUNK = 500_000


def chunk(rng: np.random.Generator, rows: int) -> pa.Table:
    labels = rng.random(rows) < 0.5
    values = rng.standard_normal((len(NAMES), rows), np.float32)
    values[: len(SHIFTS)] += SHIFTS[:, None] * labels
    # Correlated by +0.3 in the signal and by -0.3 in the background.
    values[6] = np.where(labels, 0.3, -0.3) * values[5] + 0.91**0.5 * values[6]
    return pa.table(dict(zip(NAMES, values, strict=True)) | {"label": labels})


def best_auc(events: pa.Table) -> float:
    """That of the true likelihood ratio."""
    values = np.array([events[name] for name in NAMES[:7]])
    log_odds = SHIFTS @ values[:5] + 0.6 / 0.91 * values[5] * values[6]
    return bs.features.auc(log_odds, events["label"]).value


def measure(rows: int) -> str:
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as folder:
        path, saved = Path(folder, "events.parquet"), Path(folder, "ranking.json")
        with pq.ParquetWriter(path, chunk(rng, 1).schema, use_dictionary=False) as writer:
            for start in range(0, rows, CHUNK):
                writer.write_table(chunk(rng, min(CHUNK, rows - start)))
        yields = "--signal", 80, "--background", 1000
        cost = command(BUMPSCOPE, "rank", path, *yields, "--save", saved, "--no-plot")
        ranking = bs.load(saved)
    return (
        f"{rows:,} rows: {duration(cost.seconds)}, {cost.megabytes:,.0f} MB. {ranking.verdict()} "
        f"Best possible: {best_auc(chunk(rng, 2 * CHUNK)):.4f}. {', '.join(ranking.best)}"
    )


if __name__ == "__main__":
    for count in sys.argv[1:] or (1_100_000, 11_000_000):
        print(measure(int(count)), flush=True)
