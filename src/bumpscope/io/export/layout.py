"""The names and channels that a model has in pyhf and in Combine alike."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bumpscope.arrays import IntArray
from bumpscope.errors import InputError
from bumpscope.inference.portable import Portable
from bumpscope.io.sources import PathName


def with_own_names(model: Portable, path: PathName) -> tuple[Portable, list[str]]:
    """With a tag of this file and its data on each spurious signal; and the modes' names likewise.

    In joined models, nuisances of one name are one, and no two files share a background.
    """
    for name in model.names:
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or name in ("mu", "r"):
            raise InputError(
                "to be exported, a variation needs a name of letters, digits and underscores, and "
                f"not mu or r, which are the signal strength; got {name!r}"
            )
    tag = hashlib.sha256(Path(path).name.encode() + model.data.tobytes()).hexdigest()[:8]
    spurious = {f"{name}_{tag}": events for name, events in model.spurious.items()}
    return replace(model, spurious=spurious), [f"{name}_{tag}" for name in model.modes.names]


def parts(model: Portable) -> Iterator[tuple[int, str, IntArray]]:
    """The channel, name and bins of each channel that is written.

    Templates add up, and would drive a bin negative whose background may change much. Such a bin
    is a channel of its own, in which the modes are factors.
    """
    is_linear = model.modes.is_linear
    for channel, bins in enumerate(model.channels):
        name = f"channel_{channel + 1}"
        if is_linear[bins].any():
            yield channel, name, bins[is_linear[bins]]
        for at in bins[~is_linear[bins]]:
            yield channel, f"{name}_bin_{at - bins[0]:05}", np.array([at])
