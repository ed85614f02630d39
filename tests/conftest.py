import gc
import os
from pathlib import Path

import hypothesis
import matplotlib
import pytest
from threadpoolctl import threadpool_limits

# Test workers already fill the cores, and hold so many objects that collecting them is slow.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# As a command does, every process skips the extensions that other packages give numba.
os.environ["BUMPSCOPE_COMMAND"] = "1"
gc.set_threshold(50_000, 20, 20)
matplotlib.use("Agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """Test workers already fill the cores, and idle BLAS threads spin."""
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets, which lie beside the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder
