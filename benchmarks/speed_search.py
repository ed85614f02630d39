"""The default background and `search` against the paper's way, on one core unless it says two."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import paper_recipe
from harness import BUMPSCOPE, Comparison, call, command, print_table, write_csv
from shapes import Shape, bins, dijet, reference, sample
from threadpoolctl import threadpool_limits

import bumpscope as bs

PEERS = "scikit-learn + pyBumpHunter"


def spectrum(count, kind="dense"):
    if kind == "sparse":
        return sample(Shape(dijet, bins(1000, 8000, count), 0.05).spectrum(1e4), 0)
    data = sample(Shape(reference, bins(200, 1700, count), 0.05).spectrum(268_000), 0)
    if kind == "weighted":
        return bs.Spectrum(data.edges, 2.5 * data.values(), 2.5**2 * data.values())
    return data


def our_toy(data, width, toys, threads=1):
    """With its share of the data's own fit and scan."""
    with ThreadPoolExecutor(threads) as executor:
        search = partial(bs.search, data, width, toys=toys, rng=0, executor=executor)
        return call(search, 2).per(toys)


def peer_toy(data, toys):
    """A fit of each toy, and one scan: a hunt with one toy makes two."""
    drawn = [sample(data, seed).values() for seed in range(toys)]
    fits = call(lambda: [paper_recipe.fit(data.edges, toy) for toy in drawn], 1 + (toys > 1))
    scans = call(lambda: paper_recipe.hunt(data.edges, drawn[0], data.values() + 0.1, 100), 1)
    return type(fits)(fits.seconds / toys + scans.seconds / 101)


def toys():
    for count, kind, width in (
        (100, "dense", 0.05),
        (100, "dense", None),
        (100, "sparse", 0.05),
        (100, "weighted", 0.05),
        (30, "dense", 0.05),
        (500, "dense", None),
    ):
        data, widths = spectrum(count, kind), "one width" if width else "all widths"
        yield Comparison(
            f"`search` toy, refitted, {count} bins, {kind}, {widths}",
            our_toy(data, width, 5_000_000 // max(count, 100)),
            PEERS,
            peer_toy(data, 2000 // count),
        )
    one, two = (our_toy(spectrum(100), 0.05, 768_000, threads) for threads in (1, 2))
    yield Comparison("`search` toy on two cores", two, "bumpscope on one", one)


def fits():
    """Each of our fits is on new bins, so that it builds its kernels anew."""
    for count in (30, 100, 500, 2000):
        data = spectrum(count)
        shifted = (bs.Spectrum(data.edges + shift, data.values()) for shift in range(9))
        yield Comparison(
            f"Tuned Gaussian-process fit, {count:,} bins",
            call(lambda each=shifted: bs.GaussianProcess().fit(next(each)), memory=True),
            "scikit-learn",
            call(lambda each=data: paper_recipe.fit(each.edges, each.values()), 1 + (count < 1000)),
        )
    small, large = spectrum(500), spectrum(5000)
    yield Comparison(
        "Default `search` with 1,000 toys, 5,000 bins",
        call(lambda: bs.search(large, toys=1000, rng=0), 1, memory=True),
        "12 × its time on 500 bins",
        call(lambda: bs.search(small, toys=1000, rng=0), 2).per(1 / 12),
    )


def commands():
    data = spectrum(100)
    with TemporaryDirectory() as folder:
        path, plot = Path(folder, "data.csv"), Path(folder, "plot.png")
        write_csv(path, data.edges, count=data.values())
        ours = BUMPSCOPE, "search", path, "--plot", plot
        theirs = command(sys.executable, paper_recipe.__file__, path, plot, repeats=2)
        script = "a script with the paper's fit, 10,000 pyBumpHunter toys and a plot"
        # As after installation: no compiled kernel and no list of fonts has been kept yet.
        fresh = os.environ | {"NUMBA_CACHE_DIR": folder, "MPLCONFIGDIR": folder}
        yield Comparison("`bumpscope search`, first run", command(*ours, env=fresh), script, theirs)
        yield Comparison("`bumpscope search`", command(*ours, repeats=3), "the same", theirs)
        many = command(*ours, "--width", 0.05, "--toys", 10**6)
        yield Comparison("`bumpscope search`, a million toys", many, "the same", theirs)
    yield Comparison(
        "`bumpscope --help`",
        command(BUMPSCOPE, "--help", repeats=5),
        "`import numpy`",
        command(sys.executable, "-c", "import numpy", repeats=5),
    )


def comparisons():
    with threadpool_limits(1):
        yield from toys()
        yield from fits()
    yield from commands()


if __name__ == "__main__":
    print_table(comparisons())
