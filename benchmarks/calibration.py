"""How often `search` raises a false alarm: whole searches of signal-free pseudo-data.

python benchmarks/calibration.py [TRIALS [FIRST_CASE [LAST_CASE]]]
"""

import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from shapes import SHAPES, random_shape, sample
from threadpoolctl import threadpool_limits

import bumpscope as bs

UNSEEN = "a new random shape and size in each trial"


@dataclass(frozen=True)
class Case:
    shape: str
    events: float | None
    ladder: bool


CASES = [
    Case("exponential", 300, False),
    Case("power law, logistic turn-on", 800, False),
    Case("dijet, empty tail", 1e4, True),
    Case("two exponentials", 3e4, False),
    Case("reference", 268_000, False),
    Case("gamma hump", 1e6, True),
    Case("arctangent turn-on", 1e7, False),
    Case("dijet, erf turn-on", 1e8, False),
    Case("threshold", 1e8, True),
    Case("dijet, growing bins", 1e8, False),
    Case(UNSEEN, None, False),
    Case(UNSEEN, None, True),
]


def global_p(case: Case, seed: int, toys: int = 300) -> float:
    rng = np.random.default_rng([CASES.index(case), seed])
    shape = SHAPES.get(case.shape) or random_shape(rng)
    data = sample(shape.spectrum(case.events or 10 ** rng.uniform(2.5, 8)), rng)
    width = None if case.ladder else shape.width
    with threadpool_limits(1), ThreadPoolExecutor(1) as serial:
        return bs.search(data, width, toys=toys, rng=rng, executor=serial).global_p


def main(trials: int = 1000, first: int = 0, last: int = len(CASES)) -> None:
    print("| Shape | Events | Width | p < 0.1 | p < 0.01 |\n|---|--:|---|--:|--:|")
    with ProcessPoolExecutor() as pool:
        for case in CASES[first : last + 1]:
            p = np.array(list(pool.map(partial(global_p, case), range(trials), chunksize=20)))
            events = f"{case.events:,.0f}" if case.events else "300 to 100,000,000"
            cells = case.shape, events, "ladder" if case.ladder else "one"
            print(f"| {' | '.join(cells)} | {np.mean(p < 0.1):.1%} | {np.mean(p < 0.01):.1%} |")
            sys.stdout.flush()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
