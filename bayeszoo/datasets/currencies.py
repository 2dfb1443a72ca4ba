"""Two simulated exchange rates."""

import numpy as np
import pandas as pd
from scipy import stats


def currencies(days: int = 750, random_seed: int = 0) -> pd.DataFrame:
    """Yen a dollar and yen a euro on weekdays, with a noisy `implied` correlation for the next.

    Volatility is GARCH with t shocks. The correlation wanders by itself, unlike in any fit.
    """
    rng = np.random.default_rng(random_seed)
    returns, link = np.zeros((days + 1, 2)), np.full(days + 2, 0.6)
    for t in range(days + 1):
        link[t + 1] = 0.6 + 0.985 * (link[t] - 0.6) + 0.06 * rng.standard_normal()
    first, other = rng.standard_normal((2, days + 1))
    scores = np.column_stack([first, np.tanh(link[:-1]) * first + other / np.cosh(link[:-1])])
    nu, variance = np.array([6, 9]), np.array([0.4, 0.5])
    shocks = stats.t.ppf(stats.norm.cdf(scores), nu) * np.sqrt(1 - 2 / nu)
    for t in range(1, days + 1):
        returns[t] = np.sqrt(variance) * shocks[t]
        variance = [0.012, 0.015] + 0.08 * returns[t] ** 2 + 0.89 * variance
    prices = np.round([110, 130] * np.exp(returns.cumsum(0) / 100), 3)
    table = pd.DataFrame(prices, columns=["dollar", "euro"])
    table.insert(0, "date", pd.bdate_range("2021-01-04", periods=days + 1))
    return table.assign(implied=np.tanh(link[1:] + 0.15 * rng.standard_normal(days + 1)).round(3))
