"""What the rows say about short length scales, before a fit and after it.

A fit cannot tell that its basis is too coarse: it takes the detail for noise, and finds long
lengths at which the basis is accurate. So neither function here uses the basis.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

_PILOT_ROWS = 400
_NOISE_RATIOS = (0.02, 0.3, 2.0)  # of variances, the noise's to the curve's
_HALVINGS = 12
_CLEAR = 5.0  # a gain in log posterior density
_LEAST_CORRELATION = 0.25


def _log_posterior(scores: np.ndarray, y: np.ndarray, log_length: np.ndarray) -> float:
    """Of one exact Gaussian process, at its best noise and amplitude."""
    scaled = scores / np.exp(log_length)
    kernel = np.exp(-0.5 * np.minimum(cdist(scaled, scaled, "sqeuclidean"), 50))
    evidence = []
    for ratio in _NOISE_RATIOS:
        factor = cholesky(kernel + ratio * np.eye(len(y)), lower=True, check_finite=False)
        white = solve_triangular(factor, y, lower=True, check_finite=False)
        evidence.append(-len(y) / 2 * np.log(white @ white) - np.log(factor.diagonal()).sum())
    return max(evidence) - 0.5 * ((log_length / 0.7) ** 2).sum()


def pilot_lengths(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By covariate, about the likeliest length of one exact Gaussian process on some of the rows.

    It is the prior's typical length unless the rows clearly prefer another.
    """
    typical = x.std(0) * np.sqrt(x.shape[1])
    rows = np.unique(np.column_stack([x, y]), axis=0)  # a copied row would predict its twin
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:_PILOT_ROWS]]
    scores, y = (
        rows[:, :-1] / typical,
        np.clip(rows[:, -1], *np.quantile(rows[:, -1], [0.02, 0.98])),
    )
    if not np.ptp(y) > 0:
        return typical
    y, axes = (y - y.mean()) / y.std(), np.log(2) * np.eye(x.shape[1])

    def height(log_length: np.ndarray) -> float:
        return _log_posterior(scores, y, log_length)

    # Short lengths are a separate mode, which no climb from the typical ones would reach.
    starts = [-n * axes.sum(0) for n in range(_HALVINGS)]
    if len(axes) > 1:
        starts += [axes.sum(0) - n * axis for axis in axes for n in (3, 5)]
    heights = list(map(height, starts))
    best, top = starts[int(np.argmax(heights))], max(heights)
    for share in (1, 0.5):
        for step in share * np.vstack([axes, -axes]):
            while (trial := height(best + step)) > top:
                best, top = best + step, trial
    return typical * np.exp(best) if top > heights[0] + _CLEAR else typical


def neighbour_correlation(x: np.ndarray, ranks: np.ndarray) -> float:
    """How alike the `ranks` of neighbouring rows are; 0 if that is slight or could be chance.

    A row's neighbour is the nearest with other covariates: over them all, or along each alone.
    """
    found = [0.0]
    for view in (x / x.std(0), *x.T[..., None]):
        places, place = np.unique(view, axis=0, return_inverse=True)
        means = np.bincount(place.ravel(), ranks - ranks.mean()) / np.bincount(place.ravel())
        if len(places) > 2 and means.any():
            nearest = KDTree(places).query(places, 2)[1][:, 1]
            correlation = means @ means[nearest] / (means @ means)
            # By chance its sd is at most sqrt(2 / places), since a pair may count twice.
            if correlation > max(_LEAST_CORRELATION, 3.5 * np.sqrt(2 / len(places))):
                found.append(float(correlation))
    return max(found)
