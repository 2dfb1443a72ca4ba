"""What the rows say about short length scales, before a fit and after it.

A fit cannot tell that its basis is too coarse: it takes the detail for noise, and finds long
lengths at which the basis is accurate. So nothing here uses the basis.
"""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

_PILOT_ROWS = 400
_NOISE_RATIOS = (0.02, 0.3, 2.0, 15.0, 1e4)  # of variances, the noise's to the curve's
_HALVINGS = 12
_CLEAR = 5.0  # a gain in log posterior density
_BANDS = 6
_FINE = 0.1  # of the typical length; bands also shift this fast where smooth curves cross
_LEAST_CORRELATION = 0.25


def _bands(ranks: np.ndarray) -> np.ndarray:
    """(row, band): ever finer cosines of `ranks`, which are uncorrelated if those are uniform."""
    return np.cos(np.pi * ranks[:, None] * np.arange(1, _BANDS + 1))


def _exact(scores: np.ndarray, y: np.ndarray, log_length: np.ndarray) -> tuple[float, np.ndarray]:
    """A Gaussian process for each column of `y`: the log posterior, and a kernel's factor."""
    scaled = scores / np.exp(log_length)
    kernel = np.exp(-0.5 * np.minimum(cdist(scaled, scaled, "sqeuclidean"), 50))
    factors = [
        cholesky(kernel + ratio * np.eye(len(y)), lower=True, check_finite=False)
        for ratio in _NOISE_RATIOS
    ]
    evidence = np.array(
        [
            -len(y) / 2 * np.log((solve_triangular(factor, y, lower=True) ** 2).sum(0))
            - np.log(factor.diagonal()).sum()
            for factor in factors
        ]
    )
    height = evidence.max(0).sum() - 0.5 * ((log_length / 0.7) ** 2).sum()
    return height, factors[evidence[:, 0].argmax()]


def _likeliest(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Log lengths; zeros unless the rows clearly prefer others."""
    axes = np.log(2) * np.eye(scores.shape[1])
    # Short lengths are a separate mode, which no climb from the typical ones would reach.
    starts = [-n * axes.sum(0) for n in range(_HALVINGS)]
    if len(axes) > 1:
        starts += [axes.sum(0) - n * axis for axis in axes for n in (3, 5)]
    heights = [_exact(scores, y, start)[0] for start in starts]
    best, top = starts[int(np.argmax(heights))], max(heights)
    for share in (1, 0.5):
        for step in share * np.vstack([axes, -axes]):
            while (trial := _exact(scores, y, best + step)[0]) > top:
                best, top = best + step, trial
    return best if top > heights[0] + _CLEAR else starts[0]


def pilot_lengths(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By covariate, about the likeliest length of one exact Gaussian process on some of the rows.

    The waves of several curves may cancel in the mean, so its residuals' bands are asked too.
    """
    typical = x.std(0) * np.sqrt(x.shape[1])
    rows = np.unique(np.column_stack([x, y]), axis=0)  # a copied row would predict its twin
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:_PILOT_ROWS]]
    scores, y = rows[:, :-1] / typical, rows[:, -1:]
    y = np.clip(y, *np.quantile(y, [0.02, 0.98]))
    if len(y) < 4 * _BANDS or not np.ptp(y) > 0:
        return typical
    y = (y - y.mean()) / y.std()
    best = _likeliest(scores, y)
    residuals = cho_solve((_exact(scores, y, best)[1], True), y[:, 0])
    # A curve crosses several bands, so they shift faster than it bends.
    finest = _likeliest(scores, _bands((residuals.argsort().argsort() + 0.5) / len(y)))
    if finest.min() < np.log(_FINE):
        best = np.minimum(best, finest + np.log(2))
    return typical * np.exp(best)


def neighbour_correlation(x: np.ndarray, ranks: np.ndarray) -> float:
    """How alike the `ranks` of neighbouring rows are; 0 if that is slight or could be chance.

    A row's neighbour is the nearest with other covariates: over them all, or along each alone.
    """
    found, bands = [0.0], _bands(ranks)
    for view in (x / x.std(0), *x.T[..., None]):
        places, place = np.unique(view, axis=0, return_inverse=True)
        means = np.column_stack(
            [np.bincount(place, band - band.mean()) / np.bincount(place) for band in bands.T]
        )
        if len(places) < 4 * _BANDS:
            continue
        nearest = KDTree(places).query(places, 2)[1][:, 1]
        for some in (means[:, :1], means):
            correlation = (some * some[nearest]).sum() / (some**2).sum()
            # By chance its sd is at most sqrt(2 / size), since a pair may count twice.
            least = _LEAST_CORRELATION / np.sqrt(some.shape[1])
            if correlation > max(least, 3.7 * np.sqrt(2 / some.size)):
                found.append(float(correlation))
    return max(found)
