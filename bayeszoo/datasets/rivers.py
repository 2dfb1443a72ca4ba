"""Simulated rivers."""

import numpy as np
import pandas as pd
from scipy import signal, stats


def catchments(sites: int = 12, years: int = 35, random_seed: int = 0) -> pd.DataFrame:
    """Annual peaks in m3/s, with their volumes in hm3. The coast's floods vary more than inland."""
    rng = np.random.default_rng(random_seed)
    area, coastal = rng.lognormal(np.log(300), 0.9, sites).round(), np.arange(sites) % 2 == 1
    mu = 1.5 * area**0.75 * rng.lognormal(0, 0.3, sites)
    sigma = mu * np.where(coastal, 0.45, 0.22) * rng.lognormal(0, 0.08, sites)
    law = stats.genextreme(-np.where(coastal, 0.2, 0.0), mu, sigma)
    peak = law.rvs((years, sites), rng)
    seconds = 4000 * area**0.4 * (peak / mu) ** -0.15 * rng.lognormal(0, 0.25, peak.shape)
    table = {
        "site": np.repeat([f"S{site + 1:02}" for site in range(sites)], years),
        "region": np.repeat(np.where(coastal, "coast", "inland"), years),
        "area": np.repeat(area, years),
        "year": np.tile(np.arange(2021 - years, 2021), sites),
        "peak": peak.T.ravel().round(1),
        "volume": (peak * seconds / 1e6).T.ravel().round(2),
    }
    return pd.DataFrame(table)


def dam_inflows() -> pd.DataFrame:
    """One coastal site of `catchments`."""
    return catchments(2, 45)[45:][["year", "peak", "volume"]].reset_index(drop=True)


def river(years: int = 25, random_seed: int = 0) -> pd.DataFrame:
    """Daily flows in m3/s. Storms come mostly in late autumn, and are then the largest."""
    rng = np.random.default_rng(random_seed)
    dates = pd.date_range("1995-07-01", f"{1995 + years}-06-30")
    autumn = np.cos(2 * np.pi * (dates.day_of_year.to_numpy() - 320) / 365.25)
    storms = rng.random(len(dates)) < 0.025 * np.exp(0.9 * autumn)
    sizes = stats.genpareto.rvs(0.1, 0, 30 * np.exp(0.3 * autumn), random_state=rng)
    flow = 8 + 3 * autumn + signal.lfilter([1], [1, -0.6], storms * sizes)
    return pd.DataFrame({"date": dates.strftime("%Y-%m-%d"), "flow": flow.round(1)})
