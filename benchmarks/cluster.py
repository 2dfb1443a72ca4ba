"""What a second worker gains, on a Dask cluster of local processes."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import bayeszoo as bz
from bayeszoo.inference import comparison
from bayeszoo.models.clinical import simulate_trials
from benchmarks.cases import simulated

_RISKS = [0.05, 0.12, 0.25, 0.40, 0.55]


def _jobs(scale):
    """Each takes an executor. `scale` shortens them, for a run that only warms the workers."""
    run = {"tune": 100, "cores": 1, "random_seed": 1, "progressbar": False}
    table = pd.DataFrame({"x": simulated(4000)[:, 0], "group": np.arange(4000) % 8})
    pairs, draws = simulated(10_000).reshape(-1, 2), int(2000 * scale)
    fit = bz.fit("dp_mixture", table[["x"]][:500], draws=draws, **run)
    design = bz.fit(
        "time_to_dlt", "", doses=[10, 20, 40, 60, 80], cycle_length=28, progressbar=False
    )
    trials = {"accrual": 2, "patients": 30, "trials": int(2500 * scale), "random_seed": 1}
    return {
        "chains": lambda on: bz.fit("dp_mixture", pairs, draws=draws // 2, executor=on, **run),
        "folds": lambda on: fit.kfold(8, executor=on),
        "groups": lambda on: bz.fit_many(
            "dp_mixture", table, by="group", draws=draws, executor=on, **run
        ),
        "trials": lambda on: simulate_trials({"d": design}, _RISKS, executor=on, **trials),
    }


def speed_up(chosen):
    """The target is 1.7 times. Without an executor, every job is held to one thread."""
    settings = comparison._settings
    comparison._settings = lambda *given: replace(settings(*given), cores=1)
    short, long = _jobs(0.1), _jobs(1)
    print("| job | one core, wall s | two workers, wall s | ratio |\n|---|---|---|---|")
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        for name in chosen or long:
            seconds = []
            for executor in (None, client):
                short[name](executor)
                began = time.perf_counter()
                long[name](executor)
                seconds.append(time.perf_counter() - began)
            one, two = seconds
            print(f"| {name} | {one:.1f} | {two:.1f} | {one / two:.2f} |", flush=True)
