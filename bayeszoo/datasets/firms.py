"""A simulated panel of firms."""

import numpy as np
import pandas as pd

_SETTLING = 20  # years before the first that is seen


def firms(count: int = 150, years: int = 7, rho: float = 0.6, random_seed: int = 0) -> pd.DataFrame:
    """Investment, in percent of capital, by a firm's past, its `cash_flow`, `sales` and `debt`.

    The slopes are 0.3 (0.45 where `intensity` is high), 0.05 and -0.04. Cash flow and sales are
    nearly collinear, and are higher in the firms that always invest more.
    """
    rng, length = np.random.default_rng(random_seed), _SETTLING + years
    quality, high = rng.standard_normal((count, 1)), rng.random((count, 1)) < 0.4
    business, own, other, noise = rng.standard_normal((4, count, length))
    for t in range(1, length):
        business[:, t] = 0.5 * business[:, t - 1] + 0.87 * business[:, t]
    business += 0.7 * quality
    x = {"cash_flow": 12 + 3 * business + 0.6 * own, "sales": 80 + 12 * business}
    x["debt"] = 40 - 2 * business + 5 * other
    y = (0.3 + 0.15 * high) * (x["cash_flow"] - 12) + 0.05 * x["sales"] - 0.04 * x["debt"]
    y += 4 + 0.8 * quality + 0.4 * rng.standard_normal(length) + 1.2 * noise
    for t in range(1, length):
        y[:, t] += rho * y[:, t - 1]
    table = {"firm": np.repeat(np.arange(1, count + 1), years)}
    table["year"] = np.tile(np.arange(2015, 2015 + years), count)
    table |= {
        name: own[:, -years:].ravel().round(2) for name, own in ({"investment": y} | x).items()
    }
    return pd.DataFrame(table | {"intensity": np.where(high, "high", "low").repeat(years)})
