import pytest
from shapes import SHAPES


@pytest.fixture(scope="session")
def dijet():
    """Exactly a dijet function of three parameters."""
    return SHAPES["dijet"].spectrum(1e6).rebin(2)


@pytest.fixture(scope="session")
def reference():
    return SHAPES["reference"].spectrum(268_000)
