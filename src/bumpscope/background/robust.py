"""What other forms of background leave of a signal's significance."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import MEMORY_ELEMENTS, BoolArray, FloatArray, batches
from bumpscope.background.model import Model
from bumpscope.background.peaks import SAME_WIDTH
from bumpscope.likelihood.ratio import joint_fits

# A signal that is correlated less than this with a peak owes its significance to other events.
_UNRELATED = 0.3
# No rival is worth naming that leaves this significance.
_BEYOND_DOUBT = 6.5


def robust_zs(
    model: Model, signals: csr_array, zs: FloatArray, is_width_known: bool = True
) -> tuple[FloatArray, list[str]]:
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
                    agreement = _agreement(own[[row]].data, peak.core) if is_width_known else 0
                    claim[row] = _between(peak.claims, agreement) * likeness[row].max()
                    rivals[rows[row]] = rivals[rows[row]] or peak.rival
        is_contested = np.isfinite(claims).any(axis=0)
        for channel, own, claim in zip(model.channels, parts, claims, strict=True):
            if len(rest := np.flatnonzero(is_contested & np.isinf(claim))):
                others = [peak for peak in channel.peaks if peak.rival]
                claim[rest] = joint_fits(channel.holding(others), channel.values, own[rest])[0]
        robust[rows] = np.sqrt(np.minimum(zs[rows] ** 2 - faint, np.sum(claims**2, axis=0)).clip(0))
    named = matters(zs, robust)
    return robust, [
        rival if is_named else "" for rival, is_named in zip(rivals, named, strict=True)
    ]


def _agreement(signal: FloatArray, peak: FloatArray) -> float:
    """1 if two shapes in the bins have the same width, which fades to 0 at twice the difference."""
    ours, theirs = (np.sum(np.abs(each)) ** 2 / np.sum(each**2) for each in (signal, peak))
    return float(np.clip(2 - abs(np.log(ours / theirs)) / SAME_WIDTH, 0, 1))


def _between(claims: tuple[float, float], share: float) -> float:
    start, end = claims
    return start + share * (end - start) if end > start else start


def matters(local_z: FloatArray | float, robust_z: FloatArray | float) -> BoolArray:
    """Whether a rival lowers a significance enough to change what one would claim."""
    return np.less(robust_z, np.minimum(local_z - 0.5, _BEYOND_DOUBT))
