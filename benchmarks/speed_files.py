"""Reading files of every format, small and large, beside the quickest usual way to do it.

A peer only parses: it is told the layout, and checks nothing. Where bumpscope itself stands on
the peer (uproot, Arrow, Python's json), the row is a baseline that shows what bumpscope adds.
"""

import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import boost_histogram as bh
import numpy as np
import pandas as pd
import polars as pl
import uhi.io.json
import uproot
import yaml
from harness import BUMPSCOPE, Comparison, call, command, print_table

import bumpscope as bs

Readers = dict[str, Callable[[], object]]

# Events and their columns.
TABLES = ((10_000, 28), (30_000, 200), (1_000_000, 28), (10_000_000, 4))


def comparisons() -> Iterator[Comparison]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        for bins in (100, 10_000, 100_000):
            yield from spectra(folder, bins)
        for rows, columns in TABLES:
            yield from events(folder, rows, columns)
        yield from commands(folder)


def beside_fastest(task: str, ours: Callable[[], object], peers: Readers) -> Comparison:
    costs = {name: call(peer) for name, peer in peers.items()}
    fastest = min(costs, key=lambda name: costs[name].seconds)
    return Comparison(task, call(ours, memory=True), fastest, costs[fastest])


def spectra(folder: Path, bins: int) -> Iterator[Comparison]:
    histogram = write_spectra(folder, bins)

    def row(kind: str, name: str, peers: dict) -> Comparison:
        path = folder / name
        np.testing.assert_array_equal(bs.read_spectrum(path).values(), histogram.values())
        readers = {peer: partial(read, path) for peer, read in peers.items()}
        return beside_fastest(f"{kind}, {bins:,} bins", partial(bs.read_spectrum, path), readers)

    loadtxt = partial(np.loadtxt, delimiter=",", skiprows=1)
    yield row("Plain CSV", "plain.csv", {"numpy.loadtxt": loadtxt, "pandas": pd.read_csv})
    yield row("HEPData CSV", "hepdata.csv", {"pandas": partial(pd.read_csv, comment="#")})
    pyyaml = {"PyYAML with libyaml": lambda path: yaml.load(path.read_bytes(), yaml.CSafeLoader)}
    if bins <= 10_000:
        yield row("HEPData YAML", "hepdata.yaml", pyyaml)
    yield row("HEPData JSON", "hepdata.json", {"json": lambda path: json.loads(path.read_bytes())})
    rows_alone = partial(np.loadtxt, comments=("BEGIN", "END"))
    yield row("YODA", "scatter.yoda", {"numpy.loadtxt": rows_alone})
    yield row("UHI JSON", "uhi.json", {"boost-histogram": read_uhi})
    yield row("ROOT TH1", "histogram.root", {"uproot": lambda path: read_root(path, "to_numpy")})


def events(folder: Path, rows: int, columns: int) -> Iterator[Comparison]:
    table = np.random.default_rng(0).random((columns, rows), np.float32)
    arrays = {f"x{number}": column for number, column in enumerate(table)}
    parquet, text, root = (folder / f"events.{ending}" for ending in ("parquet", "csv", "root"))
    pl.DataFrame(arrays).write_parquet(parquet)
    pl.DataFrame(arrays).write_csv(text)
    with uproot.recreate(root, compression=uproot.LZ4(1)) as file:
        file.mktree("events", arrays)

    def from_root(*names: str) -> dict:
        return read_root(root, "arrays", list(names) or None, library="np")

    whole: dict[Path, Readers] = {
        parquet: {
            "polars": partial(pl.read_parquet, parquet),
            "pandas": partial(pd.read_parquet, parquet),
        },
        text: {"polars": partial(pl.read_csv, text), "pandas": partial(pd.read_csv, text)},
        root: {"uproot": from_root},
    }
    one_column = {
        parquet: ("polars", lambda: pl.read_parquet(parquet, columns=["x3"])["x3"].to_numpy()),
        text: ("polars", lambda: pl.read_csv(text, columns=["x3"])["x3"].to_numpy()),
        root: ("uproot", lambda: from_root("x3")["x3"]),
    }
    for path, kind in ((parquet, "Parquet"), (text, "CSV"), (root, "TTree")):
        task = f"{kind}, {rows:,} events"
        yield beside_fastest(f"{task} × {columns}", partial(bs.read_events, path), whole[path])
        peer, read = one_column[path]
        fill = {f"{peer} and boost-histogram": partial(fill_histogram, read)}
        ours = partial(bs.histogram_events, path, "x3", 100, (0, 1))
        yield beside_fastest(f"{task}, histogrammed", ours, fill)
    ours = partial(bs.histogram_events, parquet, "x3", 100, (0, 1), weight="x2")
    fill = {"polars and boost-histogram": partial(fill_weighted, parquet)}
    yield beside_fastest(f"Parquet, {rows:,} weighted events, histogrammed", ours, fill)


def commands(folder: Path) -> Iterator[Comparison]:
    """Whole processes, imports included."""
    write_spectra(folder, 100)
    fill = "x = polars.read_parquet(path, columns=['x3'])['x3']; "
    fill += "hist.Hist.new.Reg(100, 0, 1).Double().fill(x)"
    ours = "bumpscope.histogram_events(path, 'x3', 100, (0, 1))"

    def python(modules: str, code: str, name: str) -> list[object]:
        return [sys.executable, "-c", f"import {modules}; path = {str(folder / name)!r}; {code}"]

    for task, line, peer, theirs in (
        (
            "`bumpscope inspect`, plain CSV",
            [BUMPSCOPE, "inspect", folder / "plain.csv"],
            "a pandas script",
            python("pandas", "print(pandas.read_csv(path))", "plain.csv"),
        ),
        (
            "`bumpscope inspect`, ROOT",
            [BUMPSCOPE, "inspect", folder / "histogram.root"],
            "an uproot script",
            python("uproot", "print(uproot.open(path)['h'].to_numpy())", "histogram.root"),
        ),
        (
            f"A script that histograms {TABLES[-1][0]:,} events",
            python("bumpscope", ours, "events.parquet"),
            "polars and hist",
            python("hist, polars", fill, "events.parquet"),
        ),
    ):
        yield Comparison(task, command(*line, repeats=3), peer, command(*theirs, repeats=3))


def write_spectra(folder: Path, bins: int) -> bh.Histogram:
    histogram = bh.Histogram(bh.axis.Regular(bins, 100, 100 + 2 * bins))
    histogram[:] = np.random.default_rng(0).poisson(1e4 * np.exp(-np.linspace(0, 5, bins)))
    edges = histogram.axes[0].edges.round().tolist()
    rows = list(zip(edges, edges[1:], histogram.values().astype(int).tolist(), strict=False))

    def write_lines(name: str, first: str, line: Callable[..., str], last: str = "") -> None:
        (folder / name).write_text("\n".join([first, *(line(*row) for row in rows), last]))

    write_lines("plain.csv", "low,high,count", "{},{},{}".format)
    write_lines(
        "hepdata.csv",
        "#: name: Table 1\nM,M LOW,M HIGH,Events,stat +,stat -",
        lambda low, high, n: f"{low + 1},{low},{high},{n},{n**0.5:.5f},-{n**0.5:.5f}",
    )
    write_lines(
        "scatter.yoda",
        "BEGIN YODA_SCATTER2D_V2 /A/d01",
        lambda low, _, n: f"{low + 1:e}\t1.0\t1.0\t{n:e}\t0.0\t0.0",
        "END YODA_SCATTER2D_V2",
    )
    masses = [{"low": low, "high": high} for low, high, _ in rows]
    counts = [{"value": count} for *_, count in rows]
    table = {
        "independent_variables": [{"header": {"name": "M"}, "values": masses}],
        "dependent_variables": [{"header": {"name": "Events"}, "values": counts}],
    }
    (folder / "hepdata.json").write_text(json.dumps(table))
    if bins <= 10_000:
        (folder / "hepdata.yaml").write_text(yaml.dump(table, Dumper=yaml.CSafeDumper))
    (folder / "uhi.json").write_text(json.dumps(histogram, default=uhi.io.json.default))
    with uproot.recreate(folder / "histogram.root") as file:
        file["h"] = histogram
    return histogram


def read_uhi(path: Path) -> bh.Histogram:
    return bh.Histogram(json.loads(path.read_bytes(), object_hook=uhi.io.json.object_hook))


def read_root(path: Path, method: str, *arguments: object, **options: object):
    with uproot.open(path) as file:
        return getattr(file[file.keys()[0]], method)(*arguments, **options)


def fill_histogram(read: Callable[[], np.ndarray]) -> bh.Histogram:
    return bh.Histogram(bh.axis.Regular(100, 0, 1)).fill(read())


def fill_weighted(path: Path) -> bh.Histogram:
    masses, weights = (each.to_numpy() for each in pl.read_parquet(path, columns=["x3", "x2"]))
    histogram = bh.Histogram(bh.axis.Regular(100, 0, 1), storage=bh.storage.Weight())
    return histogram.fill(masses, weight=weights)


if __name__ == "__main__":
    print_table(comparisons())
