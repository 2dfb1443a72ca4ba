"""Finish times from part-run races."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, digamma, polygamma, softmax

from bayeszoo.models.mixtures._grouped_draws import GroupedDraws
from bayeszoo.models.mixtures._simplex import last_mats

_GRID = 1200
_BLOCK = 2000  # runners at a time
_FREEDOM = 8  # of the Student's t for a pattern's log elapsed times
_PSEUDO_ROWS = 4  # pull a small group's or pattern's elapsed times towards the whole field's


@dataclass(frozen=True)
class Forecaster:
    """Some draws, the fitted rows (with their groups), and their labels: (draw, row)."""

    draws: GroupedDraws
    fitted: np.ndarray
    labels: np.ndarray

    def quantiles(self, rows: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(row, level): quantiles of the finish time, given at least one time in each row."""
        mats = last_mats(rows[:, :-1])
        out = np.tile(rows[np.arange(len(rows)), mats, None], len(levels))
        for mat in np.unique(mats[mats < rows.shape[1] - 2]):
            grid, cdfs, live = self._remainders(mat)
            at_mat = np.flatnonzero(mats == mat)
            for some in np.array_split(at_mat, 1 + len(at_mat) // _BLOCK):
                weights = self._weights(rows[some], mat, live)
                mixed = weights.T @ cdfs / weights.sum(0)[:, None]
                out[some] *= 1 + np.exp([np.interp(levels, cdf, grid) for cdf in mixed])
        return out

    def _remainders(self, mat: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A grid of log(time to go / time so far), each live atom's CDF on it, and which are live.

        The share of the race behind a runner is Beta, so this is its negative logit.
        """
        live = self.draws.log_pi.max(1) > -12
        shapes = self.draws.spread[live, None] * np.exp(self.draws.centre[live])
        done, left = shapes[:, : mat + 1].sum(1)[:, None], shapes[:, mat + 1 :].sum(1)[:, None]
        mean, sd = digamma(left) - digamma(done), np.sqrt(polygamma(1, left) + polygamma(1, done))
        # The grid is densest where the atoms are, and reaches the tails of them all.
        grid = np.quantile(mean + sd * np.linspace(-7, 7, 57), np.linspace(0, 1, _GRID))
        grid = np.union1d(grid[::2], np.linspace(grid[0], grid[-1], _GRID // 2))
        density = np.exp(left * grid - (left + done) * np.logaddexp(0, grid) - betaln(left, done))
        cdfs = np.cumsum((density[:, 1:] + density[:, :-1]) * np.diff(grid), axis=1)
        return grid, np.pad(cdfs / cdfs[:, -1:], ((0, 0), (1, 0))), live

    def _weights(self, rows: np.ndarray, mat: int, live: np.ndarray) -> np.ndarray:
        """(live atom, row): by the row's group, the shape of its splits, and its time at `mat`.

        Slower runners fade more, which the shares alone cannot say. So each pattern also gets a
        law for the log time at the mat, from the fitted rows that it holds.
        """
        draws, seen = self.draws, ~np.isnan(self.fitted[:, mat])
        count, slots = draws.log_pi.shape[1:]
        groups, own = (
            np.minimum(rows[:, -1], count - 1).astype(int),
            self.fitted[seen, -1].astype(int),
        )
        past, now = np.log(self.fitted[seen, mat]), np.log(rows[:, mat])
        by_group = past.mean() + _shrunk(own, past - past.mean(), count, 0.0)
        past, now = past - by_group[own], now - by_group[groups]
        weights = []
        for draw, logs in enumerate(draws.slot_log_densities(rows[:, :-1])):
            labels, kept = self.labels[draw, seen], live[draw]
            mean = _shrunk(labels, past, slots, 0.0)
            variance = _shrunk(labels, (past - mean[labels]) ** 2, slots, past.var() + 1e-12)
            squares = (now - mean[kept, None]) ** 2 / ((_FREEDOM - 2) * variance[kept, None])
            pace = (_FREEDOM + 1) * np.log1p(squares) + np.log(variance[kept, None])
            logs = logs[kept] + draws.log_pi[draw].T[kept][:, groups] - PACE * 0.5 * pace
            weights.append(softmax(logs, axis=0))
        return np.vstack(weights)


PACE = 1


def _shrunk(labels: np.ndarray, values: np.ndarray, size: int, towards: float) -> np.ndarray:
    """The mean of `values` under each label, with a few more rows that hold `towards`."""
    sums = np.bincount(labels, values, size) + _PSEUDO_ROWS * towards
    return sums / (np.bincount(labels, minlength=size) + _PSEUDO_ROWS)
