"""L-moments, and Hosking and Wallis's measure of a region's heterogeneity."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from bayeszoo.errors import InputError

FEWEST = 5  # years at a site
_REGIONS = 500


def l_moments(by_site: Any) -> pd.DataFrame:
    """Of a grouped Series. Sites of very few years, or of one value, are left out."""
    rows = {}
    for site, peaks in by_site:
        if len(peaks) >= FEWEST and peaks.nunique() > 1:
            mean, scale, skew, kurtosis = stats.lmoment(peaks.to_numpy(), sorted=False)
            rows[site] = len(peaks), mean, scale / mean, skew, kurtosis
    if not rows:
        raise InputError(f"L-moments need a site with {FEWEST} gauged years.")
    return pd.DataFrame.from_dict(rows, "index", columns=["n", "mean", "l_cv", "l_skew", "l_kurt"])


def kappa_moments(k: float, h: float) -> tuple[float, float, float, float]:
    """The mean, L-scale, L-skewness and L-kurtosis of SciPy's standard `kappa4(h, k)`."""
    k, h, r = k or 1e-6, h or 1e-6, np.arange(1, 5)
    first = r / h if h > 0 else -k - r / h
    g = r * np.exp(special.betaln(first, 1 + k) - (1 + k) * np.log(abs(h)))
    scale = g[0] - g[1]
    return (1 - g[0]) / k, scale / k, g @ (-1, 3, -2, 0) / scale, g @ (1, -6, 10, -5) / scale


def heterogeneity(sites: pd.DataFrame, rng: np.random.Generator) -> float:
    """H: how far the sites' spread of L-CV exceeds that of homogeneous regions, in their sds."""
    years = sites["n"].to_numpy()
    cv, *ratios = np.average(sites[["l_cv", "l_skew", "l_kurt"]], 0, years)

    def miss(shapes: np.ndarray) -> np.ndarray:
        return (np.array(kappa_moments(*shapes)[2:]) - ratios) * (10, 1)

    # Its bound of h = -1 is the generalised logistic law, which serves for any higher kurtosis.
    k, h = optimize.least_squares(miss, (-0.1, 0.05), bounds=((-0.95, -1), (0.95, 2))).x
    mean, scale, *_ = kappa_moments(k, h)
    law = stats.kappa4(h, k, 1 - cv * mean / scale, cv / scale)
    simulated = np.empty((_REGIONS, len(years)))
    for site, count in enumerate(years):
        first, second = stats.lmoment(law.ppf(rng.random((count, _REGIONS))), [1, 2])
        simulated[:, site] = second / first

    def spread(cvs: np.ndarray) -> Any:
        centred = cvs - np.average(cvs, -1, years, keepdims=True)
        return np.sqrt(np.average(centred**2, -1, years))

    chance = spread(simulated)
    return float((spread(sites["l_cv"].to_numpy()) - chance.mean()) / chance.std(ddof=1))
