"""Whole jobs, each in a process of its own: time to a trusted fit, and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bayeszoo as bz
from benchmarks.cases import simulated

HEADER = "| job | wall s | CPU s | peak MB | result |\n|---|---|---|---|---|"


class Job(NamedTuple):
    """A finished process."""

    output: str
    wall: float
    cpu: float
    megabytes: float
    status: int


def run(arguments, folder, cold=False):
    """Run Python in `folder`. Cold means with empty compilation caches."""
    with tempfile.TemporaryDirectory() as cache:
        caches = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        environment, began = os.environ | (caches if cold else {}), time.perf_counter()
        environment["PYTHONPATH"] = str(Path(__file__).parents[1])
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        output = process.stdout.read().strip()
        _, status, usage = os.wait4(process.pid, 0)
    cpu = usage.ru_utime + usage.ru_stime
    return Job(output, time.perf_counter() - began, cpu, usage.ru_maxrss / 1024, status)


def measure(label, arguments, folder, cold=False, targets=None):
    """`run`, and print a row. The `targets` are the most wall seconds and megabytes."""
    output, wall, cpu, megabytes, status = run(arguments, folder, cold)
    if status:
        raise RuntimeError(f"{label} failed")
    result = " ".join(output.rpartition("\n\n")[2].split()).partition(", no div")[0]
    if targets:
        met = wall <= targets[0] and megabytes <= targets[1]
        result += f"; target of {targets[0]} s and {targets[1]} MB {'met' if met else 'MISSED'}"
    print(
        f"| {label} | {wall:.1f} | {cpu:.1f} | {megabytes:.0f} | {result} |",
        flush=True,
    )


def large(rows):
    """A default `dp_mixture` of one long column, then its criteria.

    At 250,000 rows the targets are 60 CPU seconds and 1 GB for the fit, and again for the criteria.
    """
    print(HEADER)
    values = simulated(rows)
    warm = bz.fit("dp_mixture", values[:3000], draws=10, tune=1, progressbar=False)
    warm.loo()
    fit = (
        "import bayeszoo as bz, numpy as np; "
        "f = bz.fit('dp_mixture', np.load('x.npy'), random_seed=1); "
        "f.save('fit.nc'); print(f.diagnose())"
    )
    criteria = (
        "import bayeszoo as bz; f = bz.load('fit.nc'); "
        "print(f'LOO {f.loo().elpd:.1f}, WAIC {f.waic().elpd:.1f}')"
    )
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "x.npy"), values)
        measure(f"fit of {rows:,} rows", ["-c", fit], folder)
        measure("LOO and WAIC", ["-c", criteria], folder)
