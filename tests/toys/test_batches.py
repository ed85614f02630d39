"""Work is split into batches that fit their budget."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bumpscope.arrays import batches


@given(st.integers(1, 300), st.integers(1, 2000), st.integers(1, 5000))
def test_batches_keep_every_row_in_order_and_are_as_full_as_the_budget_allows(count, each, budget):
    parts = batches(np.arange(count), each, budget)
    assert np.concatenate(parts).tolist() == list(range(count))
    assert all(0 < len(part) * each < budget + each for part in parts)
    assert (len(parts) - 1) * budget <= count * each
