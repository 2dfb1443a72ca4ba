"""Mixtures of simulated tables that outgrow memory: time, memory, and the reduction's error."""

import tempfile
import threading
import time
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import bayeszoo as bz
from benchmarks.cases import simulated

FILE_ROWS = 2_000_000

SHAPES = {
    "normals": lambda rng, rows: _normals(rng, rows),
    "offset": lambda rng, rows: 1e9 + _normals(rng, rows),
    "narrow": lambda rng, rows: np.where(
        rng.random(rows) < 0.02, rng.normal(2, 1e-3, rows), _normals(rng, rows)
    ),
    "outliers": lambda rng, rows: np.append(_normals(rng, rows - 1), rng.normal(0, 1e5)),
    "skewed": lambda rng, rows: rng.gamma(6, size=rows),
    "heavy tails": lambda rng, rows: rng.standard_t(2, rows),
    "rounded": lambda rng, rows: _normals(rng, rows).round(1),
}


def _normals(rng, rows):
    return simulated(rows, rng)[:, 0]


@contextmanager
def written(rows, shape="normals"):
    """A temporary folder of Parquet files."""
    rng = np.random.default_rng(rows)
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, rows, FILE_ROWS):
            table = pd.DataFrame({"x": SHAPES[shape](rng, min(FILE_ROWS, rows - start))})
            table.to_parquet(Path(folder, f"{start:012}.parquet"), use_dictionary=False)
        yield folder


@contextmanager
def metered():
    """Fills a dict with wall and CPU seconds and peak RSS, over this process and its children."""
    found, cpu, done, own = {"peak GB": 0.0}, {}, threading.Event(), psutil.Process()

    def look():
        held = 0
        for process in (own, *own.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                held += process.memory_info().rss
                cpu[process.pid] = sum(process.cpu_times()[:2])
        found["peak GB"] = max(found["peak GB"], held / 1e9)

    def watch():
        while not done.wait(0.1):
            look()

    look()
    start, before, watcher = time.perf_counter(), sum(cpu.values()), threading.Thread(target=watch)
    watcher.start()
    try:
        yield found
    finally:
        done.set()
        watcher.join()
    look()
    found |= {"wall s": time.perf_counter() - start, "CPU s": sum(cpu.values()) - before}


def _from_dask(folder, **options):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        return bz.fit("dp_mixture", dd.read_parquet(folder), **options)


def _verdict(fit):
    diagnosis = fit.diagnose()
    return {
        "nodes": len(fit.data),
        "passes": fit.reduction["passes"],
        "ok": diagnosis.ok,
        "R-hat": diagnosis.max_rhat,
        "ESS": diagnosis.min_ess,
        "estimated error": fit.reduction["error"],
    }


def headline(rows=100_000_000, shape="normals", judged_draws=6):
    """`dp_mixture` by default, from a folder and from a Dask cluster of two workers.

    The measured error is the sd, over `judged_draws`, of the error in the log likelihood.
    """
    results, options = {}, {"random_seed": 1, "progressbar": False}
    with written(rows, shape) as folder:
        with metered() as cost:
            fit = bz.fit("dp_mixture", folder, **options)
        results["folder"] = cost | _verdict(fit)
        print(fit, results["folder"], sep="\n", flush=True)
        results["folder"]["measured error"] = fit.reduction_error(folder, judged_draws).std()
        with metered() as cost:
            fit = _from_dask(folder, **options)
        results["dask"] = cost | _verdict(fit)
    return pd.DataFrame(results).T


def errors(rows=10_000_000, shapes=tuple(SHAPES), draws=30):
    """The reduction's error in the log likelihood on awkward shapes, over short runs' draws."""
    results, options = {}, {"chains": 2, "truncation": 50, "random_seed": 1, "progressbar": False}
    for shape in shapes:
        with written(rows, shape) as folder, metered() as cost:
            with warnings.catch_warnings(action="ignore", category=bz.FitWarning):
                fit = bz.fit("dp_mixture", folder, draws=draws, tune=10, **options)
            error = fit.reduction_error(folder)
        spread = float(fit.quantities()["log_likelihood"].std())
        results[shape] = _verdict(fit) | {"measured error": error.std(), "offset": error.mean()}
        results[shape] |= {"sd of log likelihood": spread, "CPU s": cost["CPU s"]}
        print(shape, results[shape], flush=True)
    return pd.DataFrame(results).T
