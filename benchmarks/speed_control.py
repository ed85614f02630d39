"""What a control region and named variations add to the time of an analysis, on one core."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import BUMPSCOPE, Comparison, call, command, print_table, write_csv
from shapes import Shape, bins, reference, sample
from speed_limits import NAMED, signals_for
from threadpoolctl import threadpool_limits

import bumpscope as bs

CONTROL = "--control", "failed", "--leakage", 3
VARIATION = "--variation", "jes scale=1.01,0.99 rate=1.03,0.98"
COMMANDS = {
    "search": ((), CONTROL),
    "limits": (("--masses", 230, 1615, 100), (*CONTROL, *VARIATION)),
}


def regions(count):
    truth = Shape(reference, bins(200, 1700, count), 0.05).spectrum(2680 * count)
    failing = truth.with_values(20 * truth.values() * (truth.centres / 400) ** -0.3)
    return sample(truth, 0), sample(failing, 1)


def in_python(data, control, serial):
    background = {"background": bs.GaussianProcess(control=control, leakage=3)}
    both, signal = background | {"systematics": NAMED}, bs.Gaussian(800, 0.05)
    for name, plain, more in (
        ("search", partial(bs.search, data, 0.05, rng=0, executor=serial), background),
        ("extract", partial(bs.extract, data, signal), both),
        ("limits", partial(bs.limits, data, signals_for(data)), both),
    ):
        costs = call(partial(plain, **more)), "without", call(plain)
        yield Comparison(f"`{name}`, {len(data):,} bins", *costs)


def in_the_shell(data, control):
    with TemporaryDirectory() as folder:
        path = Path(folder, "both.csv")
        write_csv(path, data.edges, passed=data.values(), failed=control.values())
        shared = path, "--column", "passed", "--width", 0.05, "--no-plot"
        for name, (own, more) in COMMANDS.items():
            run = partial(command, BUMPSCOPE, name, *shared, *own, repeats=2)
            yield Comparison(
                f"`bumpscope {name}`, {len(data):,} bins", run(*more), "without", run()
            )


def comparisons():
    with threadpool_limits(1), ThreadPoolExecutor(1) as serial:
        for data, control in map(regions, (100, 1000)):
            yield from in_python(data, control, serial)
            yield from in_the_shell(data, control)


if __name__ == "__main__":
    print_table(comparisons())
