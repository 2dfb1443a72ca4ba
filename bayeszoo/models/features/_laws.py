"""The distribution of a column's cells, given their latent means."""

import numpy as np
from scipy.special import log_ndtr

from bayeszoo.distributions.links import Link


def _log_between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The log of a standard normal's mass in an interval, precise in both tails."""
    flip = low > 0
    near, far = log_ndtr(np.where(flip, -low, high)), log_ndtr(np.where(flip, -high, low))
    with np.errstate(divide="ignore"):
        return near + np.log(-np.expm1(far - near))


def log_numeric(link: Link, x: np.ndarray, mean: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """The log probability of numeric cells, or their log density where they fix the latent."""
    low, high = link.bounds(x, np.zeros(x.shape, bool))
    exact, lower = low == high, (low - mean) / sigma
    density = (
        link.log_slope(np.where(exact, x, 1)) - lower**2 / 2 - np.log(sigma * (2 * np.pi) ** 0.5)
    )
    if exact.all():
        return density
    return np.where(exact, density, _log_between(lower, (high - mean) / sigma))
