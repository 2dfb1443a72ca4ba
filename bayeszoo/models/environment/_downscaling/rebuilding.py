"""From drawn changes back to levels: where each series is anchored, and the levels there."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.spatial.distance import cdist, pdist

from bayeszoo.inference.spacetime.filtering import matern
from bayeszoo.inference.spacetime.paths import root

REACH = 8
"""How many steps with readings elsewhere a level is carried over, before it is kriged afresh."""

_STEPS = 60  # from which the kriging's covariance is estimated
_VAGUE = 3.0  # the prior sd of a step's intercept and slope, in sds of the levels


def anchors(
    series: np.ndarray, steps: np.ndarray, known: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """For rows sorted by series and step, the row that each one's level is built from, or -1.

    That is the last `known` row before it, with no step left out in between. Failing a recent
    one, it is a nearby row at one of the `seen` steps, at which other monitors have readings.
    """
    rows = pd.Series(np.arange(len(steps)), dtype=float)
    opens = np.append(True, (np.diff(series) != 0) | (np.diff(steps) != 1))
    last = rows.where(known).groupby(opens.cumsum()).ffill().shift().mask(opens)
    passed = seen.searchsorted(steps, "right")
    last = last.mask(passed - passed[last.fillna(0).to_numpy(int)] > REACH)
    last = last.fillna(rows.where(known))
    stretch = (opens | known).cumsum()
    able = rows[last.isna() & np.isin(steps, seen)]
    kriged = able[able.groupby(stretch[able.index]).cumcount(ascending=False) % REACH == 0]
    kriged = kriged.reindex(rows.index).groupby(stretch).bfill().groupby(stretch).ffill()
    return last.fillna(kriged).fillna(-1).to_numpy(np.int64)


class Levels(NamedTuple):
    """Readings on a standard scale, with the columns of their drift: 1 and any forecast."""

    steps: np.ndarray
    points: np.ndarray
    drift: np.ndarray
    values: np.ndarray

    def take(self, rows: np.ndarray) -> "Levels":
        """Some of the rows."""
        return Levels(*(own[rows] for own in self))


class Kriging(NamedTuple):
    """Of one step's levels, with the forecast as a drift whose coefficients are the step's own."""

    sd: float
    length: float
    noise: float
    slope_sd: float

    @classmethod
    def of(cls, levels: Levels) -> Self:
        """By maximum likelihood, over evenly spaced steps."""
        distinct = np.unique(levels.steps)
        chosen = distinct[:: -(-len(distinct) // _STEPS)]
        parts = [levels.take(levels.steps == step) for step in chosen]
        width = pdist(np.unique(levels.points, axis=0)).max()

        def cost(logs: np.ndarray) -> float:
            kriging, total = cls(*np.exp(logs)), 0.0
            for own in parts:
                factor = kriging._factor(own)
                total += np.log(factor.diagonal()).sum()
                total += (np.linalg.solve(factor, own.values) ** 2).sum() / 2
            return total

        box = np.log([(0.01, 5), (width / 100, 2 * width), (0.01, 5), (0.01, _VAGUE)])
        return cls(
            *np.exp(optimize.minimize(cost, np.log([0.5, width / 4, 0.2, 0.5]), bounds=box).x)
        )

    def _covariance(self, one: Levels, other: Levels) -> np.ndarray:
        prior = np.array([_VAGUE, self.slope_sd])[: one.drift.shape[1]] ** 2
        field = self.sd**2 * matern(cdist(one.points, other.points), self.length)
        return field + one.drift * prior @ other.drift.T

    def _factor(self, own: Levels) -> np.ndarray:
        return np.linalg.cholesky(
            self._covariance(own, own) + self.noise**2 * np.eye(len(own.steps))
        )

    def drawn(
        self, levels: Levels, targets: Levels, count: int, joint: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """(draw, target), each step by itself; with shared random numbers unless `joint`."""
        draws = np.empty((count, len(targets.steps)))
        for step in np.unique(targets.steps):
            known, new = (
                levels.take(levels.steps == step),
                targets.take(at := targets.steps == step),
            )
            whitener = np.linalg.inv(self._factor(known))
            explained = whitener @ self._covariance(known, new)
            if joint:
                prior = self._covariance(new, new) + self.noise**2 * np.eye(at.sum())
                spread = root(prior - explained.T @ explained).T
            else:
                prior = _VAGUE**2 + self.slope_sd**2 * (new.drift[:, 1:] ** 2).sum(1)
                spread = np.sqrt(prior + self.sd**2 + self.noise**2 - (explained**2).sum(0))[None]
            draws[:, at] = whitener @ known.values @ explained
            draws[:, at] += rng.standard_normal((count, len(spread))) @ spread
        return draws
