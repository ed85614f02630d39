"""Exact sums are rounded to a lattice, so the root finder must bear small jumps."""

import numpy as np

from bumpscope.roots import crossing


def test_a_flat_secant_between_close_points_does_not_throw_the_root_off():
    generator = np.random.default_rng(0)
    phases, starts = generator.uniform(0, 1, 20_000), generator.normal(19, 0.1, 20_000)

    def stepped(x, rows):
        return (x - 19) / 9 + 0.008 * (0.5 - (10 * x + phases[rows]) % 1)

    found = crossing(stepped, starts, np.full(len(starts), 9.0))
    assert np.abs(found - 19).max() / 9 < 0.02
