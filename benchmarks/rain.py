"""rain_retrieval on simulated overpasses: its speed, and its errors beside a database average."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

import bayeszoo as bz
from bayeszoo.datasets.overpasses import overpasses
from benchmarks.samplers import timed

TARGET = 10_000  # pixels a second, at 50 draws of the parameters
CHANNELS, QUIET = ["P10", "P19", "P37"], {"random_seed": 1, "progressbar": False}


def database_mean(training, rows):
    """Bayesian Monte Carlo integration: training rates weighted by one normal error of the dry."""
    known = training[CHANNELS].to_numpy()
    white = np.linalg.cholesky(np.linalg.inv(np.cov(known[training["rain"] == 0].T)))
    known, parts = known @ white, np.array_split(rows[CHANNELS].to_numpy() @ white, 200)
    weights = (softmax(own @ known.T - (known**2).sum(1) / 2, 1) for own in parts)
    return np.concatenate([own @ training["rain"].to_numpy() for own in weights])


def speed(fit, rows, label):
    fit.retrieve(rows[:10])
    found, seconds = timed(lambda: fit.retrieve(rows, draws=50))
    print(
        f"{label}: {len(rows) / seconds:,.0f} pixels a CPU second (target {TARGET:,})", flush=True
    )
    return found


def accuracy(fit, rows, found):
    """Errors in mm/h."""
    rain, means = rows["rain"], found[["mean", "median"]]
    errors = means.assign(database=database_mean(fit.data, rows)).sub(rain, axis=0)
    subsets = {"all": rain >= 0, "true over 40": rain > 40, "retrieved over 40": found["mean"] > 40}
    table = {f"bias, {name}": errors[own].mean() for name, own in subsets.items()}
    print(pd.DataFrame(table | {"RMSE": (errors**2).mean() ** 0.5}).round(2).to_string())
    inside = rain.between(found["q5"], found["q95"])[found["chance"] > 0.95]
    tenths = np.histogram(fit.pit(rows), 10, (0, 1))[0] / len(rows)
    print(f"Mean rate {rain.mean():.2f}; 90% intervals hold {inside.mean():.1%} where rain is sure")
    print(f"Tenths of the PIT hold {tenths.min():.3f} to {tenths.max():.3f}", flush=True)


def run():
    """The example and ten times its size, each tried on 100,000 other pixels."""
    rows = overpasses(10, 100, random_seed=2)
    bz.fit("rain_retrieval", overpasses(), draws=4, tune=4, **QUIET)
    for count in (3, 30):
        fit, seconds = timed(partial(bz.fit, "rain_retrieval", overpasses(count), **QUIET))
        print(f"{len(fit.data):,} training pixels: {seconds:.0f} CPU s. {fit.diagnose()}")
        accuracy(fit, rows, speed(fit, rows, "Retrieval"))
    heights = np.random.default_rng(1).uniform(3, 5, len(rows))
    short = {"draws": 50, "tune": 100, "freezing_height": "km"}
    fit = bz.fit("rain_retrieval", overpasses().assign(km=4.5), **short, **QUIET)
    speed(fit, rows.assign(km=heights)[:30_000], "With a freezing height for each pixel")
