"""A survey of unlike spectra against a loop of the paper's fit and pyBumpHunter, on one core."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import paper_recipe
from harness import Comparison, Cost, call, print_table
from surveys import GROUPS, signal_free
from threadpoolctl import threadpool_limits

import bumpscope as bs

SPECTRA, TOYS = 500, 10_000
# The peer is timed on so many of the spectra with so many toys, and scaled up.
PEER_SPECTRA, PEER_TOYS = 40, 500


def peer(spectrum):
    """A hunt scans the data as it scans each toy."""
    edges, counts = spectrum.edges, spectrum.values()
    fit = partial(paper_recipe.fit, edges, counts)
    hunt = partial(paper_recipe.hunt, edges, counts, fit(), PEER_TOYS)
    return call(fit, 1).seconds + call(hunt, 1).seconds * (TOYS + 1) / (PEER_TOYS + 1)


def comparisons():
    spectra, widths = signal_free(GROUPS["all"], SPECTRA, first=500_000)
    with threadpool_limits(1), ThreadPoolExecutor(1) as one_core:
        theirs = sum(map(peer, list(spectra.values())[:PEER_SPECTRA])) * SPECTRA / PEER_SPECTRA
        yield Comparison(
            f"`survey` of {SPECTRA} unlike spectra",
            call(partial(bs.survey, spectra, widths, toys=TOYS, rng=0, executor=one_core), 1),
            f"scikit-learn + {TOYS:,} pyBumpHunter toys for each",
            Cost(theirs),
        )


if __name__ == "__main__":
    print_table(comparisons())
