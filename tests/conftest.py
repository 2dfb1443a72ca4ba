import functools

import matplotlib
import pytensor
import pytest

import bayeszoo as bz

matplotlib.use("agg")
pytensor.config.cxx = ""  # FAST_COMPILE would otherwise build C for inner graphs


@functools.cache
def _example_fit(name):
    data, options = bz.example(name)
    return bz.fit(name, data, random_seed=1, **options)


@pytest.fixture(scope="session")
def example_fit():
    """A model's example under default settings, fitted once for all the tests that read it."""
    return _example_fit


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture
def faithful():
    return bz.datasets.load("faithful")
