import pytest
from shapes import SHAPES, sample


@pytest.fixture(scope="session")
def truth():
    return SHAPES["reference"].spectrum(268_000)


@pytest.fixture(scope="session")
def data(truth):
    return sample(truth, 1)
