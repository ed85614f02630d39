"""Finding bins that are empty by construction, not by chance."""

import numpy as np

from bumpscope.arrays import BoolArray, runs
from bumpscope.spectrum import Spectrum
from bumpscope.summary import span

# An empty bin beside this many entries has a chance of about 1e-9.
_FULL = 20


def dead_bins(spectrum: Spectrum) -> BoolArray:
    """Runs of empty bins that end abruptly in well-filled ones: below a threshold, or vetoed.

    The filled side must go on for a quarter of the bins, so that a peak standing in an empty tail
    is not taken for the spectrum itself. The bin at the border may be only partly filled.
    """
    seen = np.flatnonzero(~spectrum.blinded)
    entries = spectrum.counts()[seen]
    dead = np.zeros(len(spectrum), bool)
    plateau = max(int(np.count_nonzero(entries)) // 4, min(len(entries) // 4, 10), 4)
    for first, end in runs(entries == 0):
        sides = [side for side in (entries[:first][::-1], entries[end:]) if len(side)]
        abrupt = all(side[:2].max() >= _FULL for side in sides)
        if abrupt and any(len(side) >= plateau and side[:plateau].min() >= 3 for side in sides):
            inside = len(sides) == 2
            dead[seen[first - inside : end + inside]] = True
    return dead


def describe_dead(spectrum: Spectrum, dead: BoolArray) -> list[str]:
    return [
        f"the bins from {span(spectrum.edges[run], spectrum.unit)} are cut off, and are not used"
        for run in runs(dead)
    ]
