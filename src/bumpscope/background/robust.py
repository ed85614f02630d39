"""What other forms of background leave of a signal's significance."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import MEMORY_ELEMENTS, BoolArray, FloatArray, batches
from bumpscope.background.model import Model
from bumpscope.likelihood.ratio import joint_fits

# A signal that is correlated less than this with a peak owes its significance to other events.
_UNRELATED = 0.3
# No rival is worth naming that leaves this significance.
_BEYOND_DOUBT = 6.5


def robust_zs(model: Model, signals: csr_array, zs: FloatArray) -> tuple[FloatArray, list[str]]:
    """The significance against the best rival, from the local `zs` of `signals` (signals, bins).

    A signal may claim as much of a peak's significance as it is like that peak. Each channel adds
    no more than that to Z². Also names each rival that changes what one would claim.
    """
    robust, rivals = np.array(zs, float), [""] * len(zs)
    for rows in batches(np.flatnonzero(zs > 0), 1000, MEMORY_ELEMENTS):
        parts = [signals[rows][:, bins] for bins in model.bins]
        faint = np.max(
            [each.faint_features(own) for each, own in zip(model.continua, parts, strict=True)],
            axis=0,
        )
        claims = np.full((len(parts), len(rows)), np.inf)
        for channel, own, claim in zip(model.channels, parts, claims, strict=True):
            if channel.found:
                likeness = channel.correlations(own, channel.found)
                for row in np.flatnonzero(likeness.max(axis=1) > _UNRELATED).tolist():
                    peak = channel.found[likeness[row].argmax()]
                    claim[row] = peak.claim * likeness[row].max()
                    rivals[rows[row]] = rivals[rows[row]] or peak.rival
        is_contested = np.isfinite(claims).any(axis=0)
        for channel, own, claim in zip(model.channels, parts, claims, strict=True):
            if len(rest := np.flatnonzero(is_contested & np.isinf(claim))):
                others = [peak for peak in channel.peaks if np.isfinite(peak.claim)]
                claim[rest] = joint_fits(channel.holding(others), channel.values, own[rest])[0]
        robust[rows] = np.sqrt(np.minimum(zs[rows] ** 2 - faint, np.sum(claims**2, axis=0)).clip(0))
    named = matters(zs, robust)
    return robust, [
        rival if is_named else "" for rival, is_named in zip(rivals, named, strict=True)
    ]


def matters(local_z: FloatArray | float, robust_z: FloatArray | float) -> BoolArray:
    """Whether a rival lowers a significance enough to change what one would claim."""
    return np.less(robust_z, np.minimum(local_z - 0.5, _BEYOND_DOUBT))
