"""Side-by-side timing: what every `speed_*.py` uses."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DATA = Path(__file__).parents[2] / "shared" / "data"
BUMPSCOPE = str(Path(sys.executable).with_name("bumpscope"))
HEADER = "| Task | bumpscope | Peak memory | Peer | Its time | Ratio |\n|---|--:|--:|---|--:|--:|"
# A child's peak starts from its parent's size, so a small Python stands between us and the command.
_MEASURE_CHILD = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float | None = None

    def per(self, count: int) -> "Cost":
        return Cost(self.seconds / count, self.megabytes)


@dataclass(frozen=True)
class Comparison:
    task: str
    ours: Cost
    peer: str
    theirs: Cost

    def row(self) -> str:
        ratio = self.theirs.seconds / self.ours.seconds
        memory = "" if self.ours.megabytes is None else f"{self.ours.megabytes:,.0f} MB"
        times = duration(self.ours.seconds), duration(self.theirs.seconds)
        shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
        cells = self.task, times[0], memory, self.peer, times[1], shown
        return f"| {' | '.join(cells)} |"


def call(function: Callable[[], object], repeats: int = 3, memory: bool = False) -> Cost:
    """The best time of a call. With `memory`, one more call traces Python's and NumPy's peak."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    if not memory:
        return Cost(min(times))
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Cost(min(times), peak / 1e6)


def command(*arguments: object, repeats: int = 1, **options) -> Cost:
    """The best time of a whole process, and its peak resident memory."""
    line = [sys.executable, "-S", "-c", _MEASURE_CHILD, *map(str, arguments)]
    runs = [subprocess.check_output(line, **options).split() for _ in range(repeats)]
    return Cost(min(float(run[0]) for run in runs), max(float(run[1]) for run in runs) / 1024)


def write_csv(path: Path, edges: np.ndarray, **columns: np.ndarray) -> None:
    table = np.transpose([edges[:-1], edges[1:], *columns.values()])
    np.savetxt(path, table, "%.12g", ",", header=",".join(["low", "high", *columns]), comments="")


def duration(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def print_table(comparisons: Iterable[Comparison]) -> None:
    print(HEADER)
    for comparison in comparisons:
        print(comparison.row(), flush=True)
