"""Simulated ozone: accurate monitors, and a biased numerical model on a grid."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

from bayeszoo.errors import check_count, check_share

CELL = 12.0
"""The side of a grid cell in km."""

NOISE = 2.0
"""The sd of a monitor's error in ppb."""

_WARM_UP = 100  # steps


class AirQuality(NamedTuple):
    """The readings, each with its cell's `model_value`; and the grid, which has the `truth` too."""

    monitors: pd.DataFrame
    grid: pd.DataFrame


def air_quality(
    sites: int = 10,
    periods: int = 30,
    *,
    hourly: bool = False,
    side: int = 20,
    gaps: float = 0.1,
    random_seed: int = 0,
) -> AirQuality:
    """Simulated ozone in ppb over a square of `side` cells, by day or by hour.

    The truth is a regional level, a lasting pattern, passing weather and the effect of the
    `temperature`. The numerical model damps it, adds a lasting bias, and errs: by about 3 ppb in
    the south-west and by up to 12 in the north-east. The share `gaps` of the readings are missing.
    """
    check_count("side", side, 4, 100)
    check_count("sites", sites, 3, side**2)
    check_count("periods", periods, 2, 20_000_000 // side**2)
    if gaps != 0:
        check_share("gaps", gaps)
    rng, memory = np.random.default_rng(random_seed), 0.95 if hourly else 0.6

    def smooth(count: int, cells: float) -> np.ndarray:
        fields = gaussian_filter(rng.standard_normal((count, side, side)), (0, cells, cells))
        return fields.reshape(count, -1) / np.sqrt(np.mean(fields**2))

    def passing(cells: float) -> np.ndarray:
        shocks = smooth(periods + _WARM_UP, cells)
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, 0)[_WARM_UP:]

    times = pd.date_range("2024-06-01", periods=periods, freq="h" if hourly else "D")
    north, east = CELL * (np.indices((side, side)).reshape(2, -1) + 0.5)
    sun = hourly * np.cos(2 * np.pi * (times.hour.to_numpy()[:, None] - 15) / 24)
    warmth = passing(side)
    truth = 58 + 16 * sun + 7 * warmth + 4 * smooth(1, side / 6) + 7 * passing(side / 8)
    roughness = 3 + 9 * np.exp(-((np.hypot(east, north) / (side * CELL) - 1.2) ** 2) / 0.15)
    modelled = 20 + 0.8 * truth + 4 * smooth(1, side / 5) + roughness * passing(side / 8)
    grid = pd.DataFrame(
        {
            "x": np.tile(east, periods),
            "y": np.tile(north, periods),
            "time": times.repeat(side**2),
            "model_value": modelled.clip(0).ravel().round(1),
            "temperature": (26 + 5 * sun + 3 * warmth + passing(side / 4)).ravel().round(1),
            "truth": truth.clip(0).ravel().round(1),
        }
    )
    cells = rng.choice(side**2, sites, replace=False)
    monitors = grid.iloc[(cells[:, None] + side**2 * np.arange(periods)).ravel()]
    monitors = monitors.reset_index(drop=True)
    monitors.insert(0, "site", np.repeat([f"S{i + 1:02}" for i in range(sites)], periods))
    monitors[["x", "y"]] += (
        rng.uniform(-0.4 * CELL, 0.4 * CELL, (sites, 2)).round().repeat(periods, 0)
    )
    value = (monitors.pop("truth") + rng.normal(0, NOISE, len(monitors))).clip(0).round(1)
    monitors.insert(4, "value", value.mask(rng.random(len(value)) < gaps))
    return AirQuality(monitors, grid)
