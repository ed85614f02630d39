"""Seeds: one integer for a run, and independent streams below it."""

from __future__ import annotations

import hashlib

import numpy as np

from bumpscope.errors import InputError

Seed = int | np.integer | np.random.Generator | None
# Every reader of JSON keeps an integer of this size exactly.
_SEED_BITS = 53


def seed_of(rng: Seed) -> int:
    """The integer that a result records, and that repeats it when passed as `rng`."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(1 << _SEED_BITS))
    if not isinstance(rng, int | np.integer) or rng < 0:
        raise InputError(
            f"rng must be a whole number from 0 up, a numpy Generator or None; got {rng!r}"
        )
    return int(rng)


def child_seed(seed: int, *path: int) -> int:
    """An independent seed for one part of a run, such as a second stage of toys."""
    state = np.random.SeedSequence(seed, spawn_key=(1, *path)).generate_state(1, np.uint64)
    return int(state[0]) >> (64 - _SEED_BITS)


def named_seed(seed: int, name: str) -> int:
    """The seed of the part of a run that has this name, whatever the other parts are."""
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).digest()
    return child_seed(seed, int.from_bytes(digest))


def block_generator(seed: int, index: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, index)))
