"""downscaler: a default fit of real monitors, held-out sites, and an hourly forecast's time."""

import resource

import numpy as np
import pandas as pd

import bayeszoo as bz
from bayeszoo.datasets.monitors import air_quality
from benchmarks.samplers import timed

PM25 = {"outcome": "pm25", "forecast": "cmaq", "time": "date"}


def _fitted(label, data, **options):
    fit, seconds = timed(lambda: bz.fit("downscaler", data, random_seed=1, **options))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{label}: {seconds:.0f} CPU s, {peak:.0f} MB so far", fit, sep="\n", flush=True)
    return fit


def _show(label, call):
    result, seconds = timed(call)
    shown = result.round(2).to_string() if isinstance(result, pd.DataFrame) else result
    print(f"{label}: {seconds:.1f} CPU s", shown, sep="\n", flush=True)


def real(monitors, grid=None, folds=4):
    """PM2.5 around Atlanta: the columns site, date, x, y, pm25 and cmaq. The target is 600 s."""
    fit = _fitted("default fit", monitors, **PM25)
    if grid:
        cells = bz.datasets.read(grid)
        _show(
            "map of one day",
            lambda: fit.map(cells, "2004-06-17", threshold=35).iloc[:, 3:].describe(),
        )
    _show(f"{folds} folds of sites", lambda: fit.validate(folds))


def hourly(sites=37, fitted=72, hours=24, mode="difference"):
    """Simulated ozone: fit some hours, then update and forecast hour by hour. The target is 1 s."""
    monitors, grid = air_quality(sites, fitted + hours + 3, hourly=True, gaps=0.03)
    hour = (monitors["time"] - monitors["time"].min()) // pd.Timedelta(hours=1)
    fit = _fitted(mode, monitors[hour < fitted], mode=mode)
    live, times, errors, covered = fit.nowcast, [], [], []
    for now in range(fitted, fitted + hours):

        def forecast(live=live, now=now):
            live = live.update(monitors[hour == now])
            return live, live.eight_hour_mean(monitors[hour.between(now + 1, now + 3)])

        (live, draws), seconds = timed(forecast)
        window = monitors[hour.between(now - 4, now + 3)].groupby("site")["value"]
        actual = window.mean(skipna=False).dropna()
        draws = draws.sel(site=actual.index.to_numpy(object)).values.reshape(-1, len(actual))
        low, high = np.quantile(draws, [0.055, 0.945], 0)
        times.append(seconds)
        errors += list(draws.mean(0) - actual)
        covered += list((low <= actual) & (actual <= high))
    print(
        f"update and 8-hour means: first {times[0]:.2f} CPU s, then median "
        f"{np.median(times[1:]):.2f} and at most {max(times[1:]):.2f}; RMSE "
        f"{np.sqrt(np.mean(np.square(errors))):.2f}, 89% coverage {np.mean(covered):.2f}"
    )
    table, seconds = timed(lambda: live.map(grid, eight_hour=True))
    near = abs(grid["time"] - live.now + pd.Timedelta(minutes=30)) < pd.Timedelta(hours=4)
    error = table["mean"].to_numpy() - grid[near].groupby(["y", "x"])["truth"].mean()
    print(f"8-hour map: {seconds:.2f} CPU s, RMSE {error.pow(2).mean() ** 0.5:.2f}")
