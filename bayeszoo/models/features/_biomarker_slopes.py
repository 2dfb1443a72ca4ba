"""A marker's own link with the outcome, by censored regression; no feature plays a part."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from bayeszoo.inference.diagnostics import BAND

FEWEST = 5
"""Patients that a comparison needs on each side."""

_RIDGE = 1e-2  # keeps a slope finite when all the times at one level are censored
_BLOCK_CELLS = 2_000_000


class Regression(NamedTuple):
    """A normal regression. A censored row has its expected residual, and information below 1."""

    coefficients: np.ndarray
    errors: np.ndarray
    residuals: np.ndarray
    information: np.ndarray


def regress(design: np.ndarray, y: np.ndarray, censored: np.ndarray) -> Regression:
    """Maximum likelihood. Each standard error is the larger of the model's and the sandwich's."""
    scale = y.std() or 1.0
    y = (y - y.mean()) / scale

    def terms(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        z = (y - design @ point[:-1]) * np.exp(-point[-1])
        log_density, log_tail = -(z**2 + np.log(2 * np.pi)) / 2, special.log_ndtr(-z)
        residuals = np.where(censored, np.exp(log_density - log_tail), z)
        scores = np.c_[design * residuals[:, None] * np.exp(-point[-1]), residuals * z - ~censored]
        return np.where(censored, log_tail, log_density - point[-1]).sum(), z, residuals, scores

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        log_likelihood, *_, scores = terms(point)
        return _RIDGE * point @ point / 2 - log_likelihood, _RIDGE * point - scores.sum(0)

    start = np.append(np.linalg.lstsq(design, y)[0], 0)
    bounds = [(None, None)] * design.shape[1] + [(-7, 7)]
    point = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    _, z, residuals, scores = terms(point)
    information = np.where(censored, residuals * (residuals - z), 1)
    slopes = np.c_[design * np.exp(-point[-1]), z]
    curvature = slopes.T * information @ slopes + _RIDGE * np.eye(len(point))
    curvature[-1] += residuals @ slopes
    curvature[:-1, -1] = curvature[-1, :-1]
    inverse = np.linalg.inv(curvature)
    variances = np.maximum(inverse.diagonal(), ((scores @ inverse) ** 2).sum(0))
    errors, residuals = np.sqrt(variances[:-1]), np.exp(point[-1]) * residuals
    return Regression(scale * point[:-1], scale * errors, scale * residuals, information)


def _permuted(
    statistic: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> float:
    """The two-sided p-value of a statistic of (batch, row) arrangements of `values`."""
    observed, reached = np.abs(statistic(values[None]))[0] * (1 - 1e-9), 0
    block = max(1, _BLOCK_CELLS // len(values))
    for start in range(0, count, block):
        shuffled = rng.permuted(np.tile(values, (min(block, count - start), 1)), axis=1)
        reached += np.sum(~(np.abs(statistic(shuffled)) < observed))
    return (1 + reached) / (1 + count)


def _varies(x: np.ndarray) -> bool:
    return bool(len(x) - np.unique(x, return_counts=True)[1].max(initial=0) >= FEWEST)


class Sample(NamedTuple):
    """The patients whose marker `x` and outcome `y` are both known."""

    x: np.ndarray
    y: np.ndarray
    censored: np.ndarray
    treated: np.ndarray

    @property
    def comparable(self) -> bool:
        """Whether both arms have enough to give a slope."""
        return all(
            _varies(self.x[arm]) and np.sum(arm & ~self.censored) >= FEWEST
            for arm in (self.treated, ~self.treated)
        )

    def _by_arm(self) -> tuple[np.ndarray, Regression]:
        """The marker around its arm's mean, and the regression with a line for each arm."""
        arms = np.c_[~self.treated, self.treated].astype(float)
        x = self.x - arms @ (self.x @ arms / arms.sum(0))
        return x, regress(np.c_[arms, x, x * self.treated], self.y, self.censored)

    def interaction(self) -> tuple[float, float, float]:
        """The slope among the treated less that among the controls, and its 89% interval."""
        if not self.comparable:
            return np.nan, np.nan, np.nan
        fitted = self._by_arm()[1]
        estimate = fitted.coefficients[-1]
        return estimate, *(estimate + fitted.errors[-1] * stats.t.ppf(BAND, len(self.y) - 4))

    def control_p(self, permutations: int, rng: np.random.Generator) -> float:
        """Is the marker linked with the outcome among the controls? An exact permutation test."""
        x, y, censored = (values[~self.treated] for values in self[:3])
        if not _varies(x):
            return 1.0
        residuals = regress(np.ones((len(x), 1)), y, censored).residuals
        return _permuted(lambda xs: xs @ residuals, x - x.mean(), permutations, rng)

    def difference_p(self, permutations: int, rng: np.random.Generator) -> float:
        """Does the marker's covariance with the outcome differ by arm? Over permuted arm labels.

        For a baseline marker that is a difference of slopes. Unlike a slope, a covariance stays
        put when the drug only adds noise to a marker. The statistic is Welch's, on each patient's
        term of the covariance. Those are centred within arms, so a constant effect drops out.
        """
        if not self.comparable:
            return 1.0
        x, fitted = self._by_arm()
        arm = self.treated.astype(int)
        # Without censoring, nothing is lost and this is x times the centred outcome.
        kept = np.bincount(arm, x**2 * fitted.information) / np.bincount(arm, x**2)
        products = x * (fitted.coefficients[2:].cumsum()[arm] * x + fitted.residuals / kept[arm])
        powers = np.vander(products, 3, increasing=True)

        def welch(arms: np.ndarray) -> np.ndarray:
            inside = arms @ powers
            n, total, squares = np.array([powers.sum(0) - inside, inside]).T
            variance = ((squares - total**2 / n) / (n * (n - 1))).sum(1)
            return np.diff(total / n)[:, 0] / np.sqrt(np.maximum(variance, 1e-300))

        return _permuted(welch, self.treated.astype(float), permutations, rng)
