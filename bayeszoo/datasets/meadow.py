"""Simulated half-hours of summer weather over a hay meadow, with its surface temperature."""

from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.energy import Air, Site, saturation
from bayeszoo.errors import check_count

SITE: dict[str, Any] = {"height": 2.5, "canopy": 0.6, "cover": "grass"}
TRUTH = {"ca": 0.3, "cs": -0.4, "bias": 0.5, "sa": 0.4, "ss": 0.6, "closure": 0.8}


def meadow(days: int = 4, *, random_seed: int = 0) -> pd.DataFrame:
    """The weather, the surface temperature Ts, a tower's H and LE, and the `true_H` behind them.

    The site is `SITE`, and departs from a typical meadow by `TRUTH`. It rains on the second
    afternoon, and the thermometer misses one reading in thirty.
    """
    check_count("days", days, 1)
    rng, count = np.random.default_rng(random_seed), 48 * days
    day, hour = np.arange(count) // 48, np.arange(count) % 48 / 2
    shower = (day == 1) & (abs(hour - 15) < 1)
    clearness = rng.uniform(0.65, 1, days)[day] * rng.uniform(0.85, 1, count) * (1 - 0.7 * shower)
    sun = np.maximum(np.cos((hour - 12) * np.pi / 14), 0)
    net, mild = 680 * sun * clearness - 45, rng.normal(19, 2, days + 1)
    mild = np.interp(np.arange(count) / 48, np.arange(days + 1), mild)
    air = mild + 6 * np.cos((hour - 14.5) * np.pi / 12) + rng.normal(0, 0.3, count)
    table = pd.DataFrame(
        {
            "Rn": net,
            "G": 0.08 * net,
            "Ta": air,
            "VPD": saturation(air) - saturation(mild - 8),
            "wind": (2 + 2 * sun) * rng.lognormal(0, 0.25, count),
            "pressure": rng.normal(98, 0.05, count),
            "precip": 1.2 * shower,
        }
    ).round(2)
    weather, site = Air.of(table), Site.of(**SITE)
    e, f, noise = rng.standard_normal((3, count))
    ga = site.aerodynamic(weather) * np.exp(TRUTH["ca"] + TRUTH["sa"] * e)
    opening = weather.shade + weather.thirst + rng.normal(0, 0.15, days)[day]
    latent = weather.latent(ga, site.conductance * np.exp(TRUTH["cs"] + opening + TRUTH["ss"] * f))
    sensible = weather.available - latent
    surface = weather.surface(sensible, ga) + TRUTH["bias"] + noise
    table["Ts"] = np.where(np.arange(count) % 30 == 29, np.nan, surface)
    for name, flux in {"H": sensible, "LE": latent}.items():
        table[name] = TRUTH["closure"] * flux + 20 * rng.standard_t(4, count)
    table = table.assign(true_H=sensible).round(2)
    table.insert(0, "time", pd.date_range("2024-07-01", periods=count, freq="30min"))
    return table
