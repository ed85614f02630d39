"""`bumpscope run`, beside the same analysis written with scikit-learn and pyBumpHunter.

No peer goes from events to a search, so the peer is the script that an analyst would write.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import BUMPSCOPE, Comparison, command, print_table

from bumpscope.pipeline.example import MASS, dijets

ANALYSIS = """
skip = ["construct", "rank", "validate", "limits"]
events = { data = "data.parquet", signal = "signal.parquet", objects = ["j1", "j2"] }
features = { columns = ["j?_pt", "j?_mass", "j?_tau21", "j1_j2_deta"] }
classifier = { folds = 3 }
cut = { efficiency = 0.1 }
histogram = { range = [1200, 4000], bins = 70 }
search = { width = 0.04, toys = 10000 }
"""
VARIED = """variations = { jes = [{ columns = { j1_pt = "1.03 * j1_pt" } }, \
{ columns = { j1_pt = "0.97 * j1_pt" } }], jms = { columns = { j1_mass = "1.05 * j1_mass" } }, \
trigger = { rate = 1.02 } }"""
# The same folds, network size, efficiency and toys. It makes one search where a run makes three,
# and holds the background fixed in its toys.
BY_HAND = """
import numpy as np, pandas as pd, pyBumpHunter
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.model_selection import cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

x = pd.concat([pd.read_parquet(f"{n}.parquet").assign(y=n == "signal") for n in ("data", "signal")])
x["deta"] = abs(x.j1_eta - x.j2_eta)
x["m"] = np.sqrt(
    2 * x.j1_pt * x.j2_pt * (np.cosh(x.deta) - np.cos(x.j1_phi - x.j2_phi))
    + x.j1_mass**2 + x.j2_mass**2
)
x = x[x.m.between(1200, 4000)]
features = scale(x.filter(regex="pt|mass|tau|deta"))
network = MLPClassifier((32,) * 4, batch_size=512, early_stopping=True, random_state=0)
x["score"] = cross_val_predict(network, features, x.y, cv=3, method="predict_proba")[:, 1]
data = x[~x.y]
threshold = HistGradientBoostingRegressor(loss="quantile", quantile=0.9, max_depth=2)
passing = data.score > threshold.fit(data[["m"]], data.score).predict(data[["m"]])
counts, edges = np.histogram(data.m[passing], 70, (1200, 4000))
logs, padded = np.log(edges[1:] + edges[:-1])[:, None], np.maximum(counts, 1)
process = GaussianProcessRegressor(50 * kernels.RBF(0.7), alpha=1 / padded)
background = np.exp(process.fit(logs, np.log(padded)).predict(logs))
hunter = pyBumpHunter.BumpHunter1D(width_min=2, width_max=10, npe=10000, bins=edges, nworker=1)
hunter.bump_scan(counts, background, is_hist=True)
"""


def comparisons() -> Iterator[Comparison]:
    with TemporaryDirectory() as name:
        small, large = (_written(Path(name, str(events)), events) for events in (30_000, 300_000))
        run = partial(command, BUMPSCOPE, "run", "analysis.toml", "--no-plot", cwd=small)
        first = run()
        peer = command(sys.executable, "-W", "ignore", "-c", BY_HAND, cwd=small)
        yield Comparison("`run`, 30,000 events", first, "scikit-learn and pyBumpHunter", peer)
        yield Comparison("`run` again, steps kept", run(), "the first run", first)

        baseline = f"30,000 events, in {first.megabytes:,.0f} MB"
        yield Comparison("`run`, 300,000 events", run(cwd=large), baseline, first)

        for folder in (small, large):
            events, plain = f"{int(folder.name):,} events", ANALYSIS.replace(', "limits"', "")
            (folder / "analysis.toml").write_text(plain.replace("toys", "control = false, toys"))
            before = run("--save", "run.json", cwd=folder)
            (folder / "analysis.toml").write_text(plain.replace('"j2"] }', f'"j2"], {VARIED} }}'))
            after = run("--save", "run.json", cwd=folder)
            title = f"A control region and three variations, {events}, networks kept"
            yield Comparison(title, after, "limits alone", before)
            export = command(BUMPSCOPE, "export", "onnx", "run.json", "-o", "a.onnx", cwd=folder)
            yield Comparison(f"`export onnx`, {events}", export, "limits alone", before)


def _written(folder: Path, events: int) -> Path:
    rng = np.random.default_rng(0)
    folder.mkdir()
    pq.write_table(pa.table(dijets(events, rng)), folder / "data.parquet")
    pq.write_table(pa.table(dijets(events // 10, rng, MASS)), folder / "signal.parquet")
    (folder / "analysis.toml").write_text(ANALYSIS)
    return folder


if __name__ == "__main__":
    print_table(comparisons())
