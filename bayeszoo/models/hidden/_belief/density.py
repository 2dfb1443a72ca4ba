"""Rows' densities under draws of a network, with its hidden values integrated out."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from bayeszoo.distributions.belief_rows import unit_values
from bayeszoo.distributions.dag import reach
from bayeszoo.inference.kernels.belief.density import Network, log_densities


class Belief(NamedTuple):
    """One draw's active units, the visible ones first, on the standardised scale."""

    weights: np.ndarray
    bias: np.ndarray
    sd: np.ndarray
    visible: int
    linear: bool

    def signs(self) -> np.ndarray:
        """A hidden unit's is arbitrary. These make its weights positive on the whole."""
        signs = np.ones(len(self.bias))
        for unit in reach(self.weights != 0).sum(1).argsort():  # children first
            signs[unit] = -1 if unit >= self.visible and self.weights[unit] @ signs < 0 else 1
        return signs

    def sample(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """New rows."""
        shocks = self.sd * rng.standard_normal((rows, len(self.sd)))
        return unit_values(self.weights, self.bias, shocks, shocks[:, :0], self.linear)[
            :, : self.visible
        ]

    def log_density(
        self, cells: np.ndarray, rng: np.random.Generator, particles: int
    ) -> np.ndarray:
        """Of each row's known cells; exact if the units are linear."""
        if self.linear:
            return self._gaussian(cells)
        order = reach(self.weights != 0).sum(0).argsort(kind="stable")
        columns = np.where(order < self.visible, order, -1)
        net = Network(
            self.weights[np.ix_(order, order)].copy(), self.bias[order], self.sd[order], columns
        )
        # The evenest dimensions go to the hidden units, and each draw shifts them afresh.
        dimension = (columns >= 0).argsort(kind="stable").argsort()
        points = (_sobol(len(order), particles)[dimension] + rng.random((len(order), 1))) % 1
        first = stats.norm.ppf(points.clip(1e-12, 1 - 1e-12))
        size = 4 * first.size
        return log_densities(
            net, cells, first, rng.standard_normal(size), rng.standard_exponential(size)
        )

    def _gaussian(self, cells: np.ndarray) -> np.ndarray:
        paths = np.linalg.inv(np.eye(len(self.bias)) - self.weights)[:, : self.visible]
        cov, gaps = paths.T * self.sd**2 @ paths, cells - self.bias @ paths
        logs = np.zeros(len(cells))
        for known, rows in _patterns(cells):
            root = np.linalg.cholesky(cov[np.ix_(known, known)])
            whitened = np.linalg.solve(root, gaps[np.ix_(rows, known)].T)
            logs[rows] = (
                -0.5 * (whitened**2).sum(0) - np.log(root.diagonal() * (2 * np.pi) ** 0.5).sum()
            )
        return logs


@lru_cache(maxsize=64)
def _sobol(dimensions: int, count: int) -> np.ndarray:
    return np.array(stats.qmc.Sobol(dimensions, rng=0).random(count).T, order="C")


def _patterns(cells: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each set of known columns, with its rows."""
    known = ~np.isnan(cells)
    keys = known @ (1 << np.arange(cells.shape[1]))
    order = keys.argsort()
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield known[rows[0]], rows
