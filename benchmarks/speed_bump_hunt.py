"""BumpHunter against pyBumpHunter, on one core. A toy's time includes its share of the set-up."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyBumpHunter
from harness import BUMPSCOPE, Comparison, Cost, call, command, print_table, write_csv

import bumpscope as bs

PEER_SCRIPT = """
import sys, numpy as np, pyBumpHunter
low, high, count, fit = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1).T
hunter = pyBumpHunter.BumpHunter1D(
    width_min=2, width_max=10, npe=int(sys.argv[2]), nworker=1, bins=np.append(low, high[-1])
)
hunter.bump_scan(count, fit, is_hist=True)
"""


def falling(bins):
    """(edges, counts, background), from 100,000 events a bin down to less than one."""
    background = 1e5 * np.exp(-12 * np.arange(bins) / bins)
    counts = np.random.default_rng(0).poisson(background).astype(float)
    return np.arange(bins + 1.0), counts, background


def quietly(function, *arguments, **options):
    with redirect_stdout(io.StringIO()):
        function(*arguments, **options)


def ours(data, background, toys, threads=1, repeats=3, **options):
    def hunt(count):
        with ThreadPoolExecutor(threads) as executor:
            bs.bump_hunt(data, background, toys=count, rng=0, executor=executor, **options)

    hunt(100)
    return call(lambda: hunt(toys), repeats).per(toys)


def peer(data, background, toys, kind=pyBumpHunter.BumpHunter1D, multi_chan=False, **options):
    def scan():
        hunter = kind(**{"npe": toys, "nworker": 1, "width_min": 2, "width_max": 10} | options)
        quietly(hunter.bump_scan, data, background, is_hist=True, multi_chan=multi_chan)

    return call(scan).per(toys)


def toys():
    edges, counts, background = falling(100)
    spectrum = bs.Spectrum(edges, counts)
    for task, count, options, same in (
        ("windows of 2 to 10", 10**6, {}, {}),
        ("windows of 2 to 10, in a call of 10,000", 10**4, {}, {}),
        ("windows of 2 to 50", 3 * 10**5, {"bins": (2, 50)}, {"width_max": 50}),
        ("deficits", 3 * 10**5, {"mode": "deficit"}, {"mode": "deficit"}),
        ("side-band normalisation", 10**5, {"normalise": True}, {"use_sideband": True}),
    ):
        yield Comparison(
            f"BumpHunter toy, 100 bins, {task}",
            ours(spectrum, background, count, **{"bins": (2, 10)} | options),
            "pyBumpHunter",
            peer(counts, background, 500, bins=edges, **same),
        )
    yield Comparison(
        "BumpHunter toy, two channels of 100 bins",
        ours([spectrum] * 2, [background] * 2, 3 * 10**5, bins=(2, 10)),
        "pyBumpHunter",
        peer([counts] * 2, [background] * 2, 500, multi_chan=True, bins=[edges] * 2),
    )
    edges, counts, background = falling(2000)
    yield Comparison(
        "BumpHunter toy, 2,000 bins",
        ours(bs.Spectrum(edges, counts), background, 50_000, bins=(2, 10)),
        "pyBumpHunter",
        peer(counts, background, 100, bins=edges),
    )
    edges, background = np.arange(21.0), np.outer(falling(20)[2], falling(20)[2]) ** 0.5
    counts = np.random.default_rng(0).poisson(background).astype(float)
    sizes = {"width_min": [2, 2], "width_max": [5, 5], "bins": [edges] * 2}
    yield Comparison(
        "BumpHunter toy, 20 × 20 cells, windows of 2 to 5 a side",
        ours((counts, edges, edges), background, 10**5, bins=(2, 5)),
        "pyBumpHunter",
        peer(counts, background, 10, pyBumpHunter.BumpHunter2D, **sizes),
    )


def cores():
    edges, counts, background = falling(100)
    one, two = (
        ours(bs.Spectrum(edges, counts), background, 10**7, threads, 3, bins=(2, 10))
        for threads in (1, 2)
    )
    yield Comparison("BumpHunter toy on two cores", two, "bumpscope on one", one)


def reach():
    edges, _, background = falling(100)
    signal = 100 * np.exp(-((edges[1:] - 40) ** 2) / 8)
    truth, sizes = bs.Spectrum(edges, background), {"width_min": 2, "width_max": 10, "bins": edges}

    def find():
        with ThreadPoolExecutor(1) as executor:
            bs.bump_hunt_reach(truth, signal, z=3, bins=(2, 10), rng=0, executor=executor)

    def inject():
        hunter = pyBumpHunter.BumpHunter1D(
            npe=10_000, npe_inject=1000, sigma_limit=3, nworker=1, **sizes
        )
        quietly(hunter.signal_inject, signal, background, is_hist=True)

    yield Comparison(
        "Signal needed for 3σ with BumpHunter", call(find), "pyBumpHunter", call(inject, 1)
    )


def commands():
    edges, counts, background = falling(100)
    with TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        write_csv(path, edges, count=counts, fit=background)
        line = BUMPSCOPE, "bump-hunt", path, "--background", "fit", "--bins", 2, 10, "--no-plot"
        theirs = command(sys.executable, "-c", PEER_SCRIPT, path, 10_000, repeats=2)
        for task, count in (("10,000 toys", 10**4), ("ten million toys", 10**7)):
            cost = command(*line, "--workers", 1, "--toys", count, repeats=2)
            yield Comparison(f"`bump-hunt`, {task}", cost, "pyBumpHunter, 10,000 toys", theirs)


def many_bins():
    """The default background and windows, up to the limit on bins, with 256 of the 10,000 toys."""
    costs = {}
    with TemporaryDirectory() as folder:
        for bins in (10_000, 100_000):
            edges, counts, _ = falling(bins)
            write_csv(path := Path(folder, f"{bins}.csv"), edges + bins / 10, count=counts)
            line = BUMPSCOPE, "bump-hunt", path, "--toys", 256, "--workers", 1, "--no-plot"
            costs[bins] = command(*line)
    tenfold = Cost(10 * costs[10_000].seconds)
    task = "`bump-hunt`, refitted, 100,000 bins, 256 toys"
    yield Comparison(task, costs[100_000], "bumpscope, ten times 10,000 bins", tenfold)


def comparisons():
    for group in (toys, cores, reach, commands, many_bins):
        yield from group()


if __name__ == "__main__":
    print_table(comparisons())
