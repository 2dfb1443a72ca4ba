"""Simulated claims on a bus company, of which one accident may bring several."""

import numpy as np
import pandas as pd

from bayeszoo.errors import check_count

ORDER, RATE, MEAN_CLAIM = 3, 2.0, 4000.0
URBAN, PER_YEAR = 0.5, 0.06


def accidents(rows: int = 300, *, random_seed: int = 0) -> pd.DataFrame:
    """Each bus's route, age in years, years insured, number of claims and the total paid.

    A new rural bus has `RATE` claims a year. The log rate gains `URBAN` in town and `PER_YEAR` with
    age. An accident brings from 1 to `ORDER` claims, each exponential with mean `MEAN_CLAIM`.
    """
    check_count("rows", rows, 2)
    rng, sizes = np.random.default_rng(random_seed), np.arange(1, ORDER + 1)
    urban, age = rng.random(rows) < 0.5, rng.integers(0, 13, rows)
    years = rng.uniform(0.25, 1, rows).round(2)
    mean = RATE * years * np.exp(URBAN * urban + PER_YEAR * age)
    count = rng.poisson(mean[:, None] / sizes.sum(), (rows, ORDER)) @ sizes
    return pd.DataFrame(
        {
            "route": np.where(urban, "urban", "rural"),
            "age": age,
            "years": years,
            "count": count,
            "paid": np.ceil(rng.gamma(count, MEAN_CLAIM)),
        }
    )
