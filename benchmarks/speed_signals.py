"""`search` on every family of backgrounds, with other signals, and on long spectra. One core."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from backgrounds import FEATURED, PLAIN, Case, draw
from harness import Comparison, Cost, call, print_table
from shapes import sample
from signal_shapes import families
from speed_search import PEERS, our_toy, peer_toy, spectrum
from threadpoolctl import threadpool_limits

import bumpscope as bs


def search(data, toys, **options):
    with ThreadPoolExecutor(1) as executor:
        return bs.search(data, toys=toys, rng=0, executor=executor, **options)


def backgrounds():
    """The first draw of each family with about 100 bins, scaled to a million events."""
    for family in (*PLAIN, *FEATURED):
        rng = np.random.default_rng(8)
        while not 90 <= len((case := draw(family, rng)).expected) <= 110:
            pass
        data = sample(bs.Spectrum(case.edges, case.expected * 1e6 / case.expected.sum()), 0)
        yield Comparison(
            f"`search` toy, a million events, {family.__name__.replace('_', ' ')}",
            our_toy(data, case.width, 100_000),
            PEERS,
            peer_toy(data, 10),
        )


def signals():
    """The peers know no line shapes, so theirs is the same toy in each row."""
    for count, toys, peer_toys in (100, 10_000, 20), (1000, 2000, 1):
        data = spectrum(count)
        theirs = peer_toy(data, peer_toys)
        for name, (signal, _) in families(Case(data.edges, data.values(), 0.03, None)).items():
            yield Comparison(
                f"`search` for {name}, {count:,} bins, {toys:,} toys",
                call(partial(search, data, toys, signal=signal), 2),
                PEERS,
                Cost(theirs.seconds * toys),
            )


def long_spectra():
    small, large = spectrum(10_000), spectrum(100_000)
    yield Comparison(
        "Default `search` with 50 toys, 100,000 bins",
        call(partial(search, large, 50), 1, memory=True),
        "10 × its time on 10,000 bins",
        call(partial(search, small, 50), 1).per(1 / 10),
    )


def comparisons():
    with threadpool_limits(1):
        yield from backgrounds()
        yield from signals()
        yield from long_spectra()


if __name__ == "__main__":
    print_table(comparisons())
