"""Simulated soybean yields of farms that share their weather."""

import numpy as np
import pandas as pd
from scipy import stats

from bayeszoo.errors import check_count

TRUTH = {
    **{"intercept": 3000.0, "trend": 300.0, "farm_sd": 300.0, "farm_trend_sd": 100.0},
    **{"region_sd": 200.0, "weather_sd": 350.0, "local_sd": 180.0, "noise": 330.0},
}
"""In kg/ha; the trends are per decade."""

_SHAPE, _NOISE_SPREAD, _SKIPPED = -4.0, 0.2, 0.08


def harvests(
    farms: int = 60, years: int = 12, regions: int = 6, *, hail: float = 0.0, random_seed: int = 0
) -> pd.DataFrame:
    """Each farm's `yield` in kg/ha and `area` in ha up to 2024, with its region and place in km.

    The effects are as in `TRUTH`. A farm skips one year in twelve, and `hail` is the chance that a
    harvest is wiped out.
    """
    for name, count in {"farms": farms, "years": years, "regions": regions}.items():
        check_count(name, count, 1)
    rng, region = np.random.default_rng(random_seed), np.arange(farms) % regions
    tau, law = (np.arange(years) - (years - 1) / 2) / 10, stats.skewnorm(_SHAPE)
    weather = TRUTH["weather_sd"] * (law.rvs(years, rng) - law.mean()) / law.std()
    regional = rng.normal(0, TRUTH["region_sd"], (regions, 1))
    regional = regional + rng.normal(0, TRUTH["local_sd"], (regions, years))
    level = rng.normal(TRUTH["intercept"], TRUTH["farm_sd"], (farms, 1))
    trend = rng.normal(TRUTH["trend"], TRUTH["farm_trend_sd"], (farms, 1))
    noise = TRUTH["noise"] * rng.lognormal(0, _NOISE_SPREAD, (regions, 1))
    yields = rng.normal(level + trend * tau + regional[region] + weather, noise[region]).clip(0)
    place = rng.uniform(0, 300, (regions, 2))[region] + rng.normal(0, 10, (farms, 2))
    area = rng.lognormal(4, 0.6, farms)
    farm, year = np.nonzero(rng.random(yields.shape) > _SKIPPED)
    yields[rng.random(yields.shape) < hail] = 0
    columns = {
        "farm": [f"F{i + 1:0{len(str(farms))}}" for i in farm],
        "region": [f"R{r + 1:0{len(str(regions))}}" for r in region[farm]],
        "year": 2025 - years + year,
        "yield": yields[farm, year].round(),
    }
    others = {"area": area[farm], "x": place[farm, 0], "y": place[farm, 1]}
    return pd.DataFrame(columns | others).round(1)
