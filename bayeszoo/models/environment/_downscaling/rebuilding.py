"""From drawn changes back to levels: where each series is anchored, and the levels there."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.spatial.distance import cdist, pdist

from bayeszoo.inference.spacetime.filtering import matern
from bayeszoo.inference.spacetime.paths import root

REACH = 8
"""How many steps with readings elsewhere a level is carried over, before it is kriged instead."""

_STEPS = 60  # from which the kriging's covariance is estimated
_RECENT = 500  # steps, from which its errors' persistence is estimated
_VAGUE = 3.0  # the prior sd of a step's intercept and slope, in sds of the levels


def anchors(
    series: np.ndarray, steps: np.ndarray, known: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """For rows sorted by series and step, the row that each one's level is built from, or -1.

    That is the last `known` row before it, with no step left out in between. Failing a recent
    one, it is the latest row at a `seen` step, when other monitors have readings; or the first.
    """
    rows = pd.Series(np.arange(len(steps)), dtype=float)
    opens = np.append(True, (np.diff(series) != 0) | (np.diff(steps) != 1))
    last = rows.where(known).groupby(opens.cumsum()).ffill().shift().mask(opens)
    passed = seen.searchsorted(steps, "right")
    last = last.mask(passed - passed[last.fillna(0).to_numpy(int)] > REACH)
    last = last.fillna(rows.where(known))
    stretch = (opens | known).cumsum()
    kriged = rows.where(np.isin(steps, seen)).groupby(stretch).ffill().groupby(stretch).bfill()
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
    """Of one step's levels, with the forecast as a drift whose coefficients are the step's own.

    The errors at one place, k steps apart, have the correlation `lasting * memory**k`.
    """

    sd: float
    length: float
    noise: float
    slope_sd: float
    lasting: float = 0.0
    memory: float = 0.0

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
        best = optimize.minimize(cost, np.log([0.5, width / 4, 0.2, 0.5]), bounds=box).x
        return cls(*np.exp(best))._with_memory(levels.take(levels.steps >= distinct[-_RECENT:][0]))

    def _with_memory(self, levels: Levels) -> Self:
        """From the errors of kriging each monitor from the others, one and four steps apart."""
        place = np.unique(levels.points, axis=0, return_inverse=True)[1]
        steps, errors = np.unique(levels.steps), np.empty(len(place))
        for step in steps:
            whitener = np.linalg.inv(self._factor(levels.take(at := levels.steps == step)))
            errors[at] = whitener @ levels.values[at] @ whitener / np.linalg.norm(whitener, axis=0)
        table = pd.Series(errors).groupby([levels.steps, place]).mean().unstack()
        products = [(table * table.reindex(steps - k).to_numpy()).mean(axis=None) for k in (1, 4)]
        near, far = np.nan_to_num(np.array(products) / np.mean(errors**2)).clip(0.01, 0.999)
        memory = np.clip((far / near) ** (1 / 3), near, 1)
        return self._replace(lasting=near / memory, memory=memory)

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
        """(draw, target). Unless `joint`, all the places share their random numbers."""
        place = np.unique(targets.points, axis=0, return_inverse=True)[1]
        draws, steps = np.empty((count, len(place))), np.unique(targets.steps)
        held = rng.standard_normal((count, place.max() + 1 if joint else 1))
        for step, decay in zip(steps, self.memory ** np.diff(steps, prepend=steps[0]), strict=True):
            known = levels.take(levels.steps == step)
            new = targets.take(at := targets.steps == step)
            whitener = np.linalg.inv(self._factor(known))
            explained = whitener @ self._covariance(known, new)
            if joint:
                prior = self._covariance(new, new) + self.noise**2 * np.eye(at.sum())
                spread = root(prior - explained.T @ explained).T
            else:
                prior = _VAGUE**2 + self.slope_sd**2 * (new.drift[:, 1:] ** 2).sum(1)
                spread = np.sqrt(prior + self.sd**2 + self.noise**2 - (explained**2).sum(0))[None]
            held = decay * held + np.sqrt(1 - decay**2) * rng.standard_normal(held.shape)
            own = held[:, place[at]] if joint else held
            own = rng.normal(np.sqrt(self.lasting) * own, np.sqrt(1 - self.lasting))
            draws[:, at] = whitener @ known.values @ explained + own @ spread
        return draws
