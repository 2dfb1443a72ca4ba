import functools
import gc
import os

import matplotlib
import pytensor
import pytest

import bayeszoo as bz
from tests.schedule import group_of, turn_of

matplotlib.use("agg")
pytensor.config.cxx = ""  # FAST_COMPILE would otherwise build C for inner graphs
pytensor.config.traceback__limit = 0  # or every variable records the stack that made it
gc.set_threshold(50_000, 10, 10)  # the compilers make millions of objects that are not garbage

# For the workers, which start after this. Each has a core, so BLAS threads would only spin. By
# default glibc hands every large array back to the system, and faults it in again page by page.
_MALLOC = {"mmap_threshold": 2**25, "trim_threshold": 2**29, "top_pad": 2**26, "hugetlb": 1}
os.environ.setdefault(
    "GLIBC_TUNABLES", ":".join(f"glibc.malloc.{name}={value}" for name, value in _MALLOC.items())
)
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=turn_of)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    gc.freeze()  # the modules and the tests last to the end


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
