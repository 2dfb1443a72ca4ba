"""Finish times from part-run races.

A Dirichlet takes a pattern's segments to be all but independent. Real runners who slow down stay
slow, and slower runners fade more, so its own forecasts are too sure. Here the mixture says who
belongs together and how common each kind is in a group; the rows of each component then give it a
multivariate Student's t for the log times of the segments so far, and of the rest of the race.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, ndtr, softmax

from bayeszoo.inference.kernels import normals
from bayeszoo.inference.kernels.mixture.summary import distinct_rows
from bayeszoo.models.mixtures._simplex import last_mats

FEWEST_FINISHERS = 10

_KAPPA = 0.1  # rows' worth of belief that a component has the field's mean,
_PSEUDO_ROWS = 8  # and the covariance that components usually have
_FLOOR = 1e-3  # added to the pooled sums of squares, for fields too small to span them
_KEPT = 256  # components that stand for a runner's mixture over all the draws
_BLOCK = 500  # runners at a time
_FEWEST_TO_CHECK, _MOST_TO_CHECK = 500, 4000  # fitted finishers that intervals are tried on


def _log_segments(times: np.ndarray) -> np.ndarray:
    return np.log(np.diff(times, prepend=0))


@dataclass(frozen=True)
class _Students:
    """One draw's posterior predictive laws, by slot, under a normal-inverse-Wishart prior."""

    mean: np.ndarray
    whitener: np.ndarray
    freedom: np.ndarray

    @classmethod
    def of(cls, logs: np.ndarray, labels: np.ndarray, slots: int) -> "_Students":
        sizes, centre, width = np.bincount(labels, minlength=slots), logs.mean(0), logs.shape[1]
        parts = np.split((logs - centre)[np.argsort(labels)], sizes.cumsum()[:-1])
        sums, squares = np.array([p.sum(0) for p in parts]), np.array([p.T @ p for p in parts])
        kappa = (_KAPPA + sizes)[:, None, None]
        scatter = squares - sums[:, :, None] * sums[:, None] / kappa
        usual = (scatter.sum(0) + _FLOOR * np.eye(width)) / len(logs)
        freedom = sizes + _PSEUDO_ROWS + 2.0
        shape = (scatter + _PSEUDO_ROWS * usual) * (1 + 1 / kappa) / freedom[:, None, None]
        return cls(centre + sums / kappa[:, 0], np.linalg.inv(np.linalg.cholesky(shape)), freedom)

    def given(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By (slot, row): the log density of the leading `logs`, and the last's mean and sd."""
        known, freedom = logs.shape[1], self.freedom[:, None]
        z = (logs - self.mean[:, None, :known]) @ self.whitener[..., :known].mT
        squares = (z[..., :known] ** 2).sum(-1)
        diagonal = np.diagonal(self.whitener, axis1=1, axis2=2)
        height = gammaln((freedom + known) / 2) - gammaln(freedom / 2) - known / 2 * np.log(freedom)
        height += np.log(diagonal[:, :known]).sum(1, keepdims=True)
        sd = np.sqrt((freedom + squares) / (freedom + known - 2)) / diagonal[:, known:]
        mean = self.mean[:, known:] - z[..., known] / diagonal[:, known:]
        return height - (freedom + known) / 2 * np.log1p(squares / freedom), mean, sd


class Forecaster:
    """From the fitted times and groups and, under some draws, their labels and weights.

    `labels` is (draw, row), and `log_pi` (draw, group, slot) with any unseen group last.
    """

    def __init__(
        self, times: np.ndarray, groups: np.ndarray, labels: np.ndarray, log_pi: np.ndarray
    ) -> None:
        self._times, self._groups = times, groups
        # Most slots have no weight to speak of, so put the others first and stop after them.
        heaviest = np.argsort(-log_pi.max(1), axis=1)
        self._labels = np.take_along_axis(np.argsort(heaviest, axis=1), labels, 1)
        self._slots = int(max(self._labels.max() + 1, (log_pi.max(1) > -9).sum(1).max()))
        self._log_pi = np.take_along_axis(log_pi, heaviest[:, None, : self._slots], 2)

    def _timed(self, mats: np.ndarray) -> np.ndarray:
        """The fitted finishers with a time at each of `mats`."""
        return np.flatnonzero(~np.isnan(self._times[:, [*mats, -1]]).any(1))

    def _mixtures(
        self, mats: np.ndarray, times: np.ndarray, groups: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """By block of rows, the means and sds of equally likely normals for the log time left."""
        timed, places = self._timed(mats), (np.arange(_KEPT) + 0.5) / _KEPT
        logs = _log_segments(self._times[timed][:, [*mats, -1]])
        draws = [_Students.of(logs, labels[timed], self._slots) for labels in self._labels]
        for start in range(0, len(times), _BLOCK):
            so_far = _log_segments(times[start : start + _BLOCK, mats])
            own = groups[start : start + _BLOCK].clip(max=self._log_pi.shape[1] - 1)
            fit, mean, sd = np.stack([draw.given(so_far) for draw in draws], axis=1)
            weights = softmax(fit + self._log_pi[:, own].mT, axis=1)
            weights, mean, sd = (a.reshape(-1, len(own)).T for a in (weights, mean, sd))
            kept = np.array([np.searchsorted(w, w[-1] * places) for w in weights.cumsum(1)])
            yield np.take_along_axis(mean, kept, 1), np.take_along_axis(sd, kept, 1)

    def _widened(self, mat: int, levels: np.ndarray) -> np.ndarray:
        """`levels` moved outwards, as far as it takes for them to hold for the fitted finishers."""
        mats = np.flatnonzero(np.isnan(self._times[:, : mat + 1]).mean(0) < 0.1)
        timed = self._timed(mats := np.union1d(mats, [mat]))
        if len(timed) < _FEWEST_TO_CHECK:
            return levels
        timed = timed[:: 1 + len(timed) // _MOST_TO_CHECK]
        times, rest = self._times[timed], np.log(self._times[timed, -1] - self._times[timed, mat])
        mean, sd = map(
            np.vstack, zip(*self._mixtures(mats, times, self._groups[timed]), strict=True)
        )
        found = np.quantile(ndtr((rest[:, None] - mean) / sd).mean(1), levels)
        return np.where((found - levels) * (levels - 0.5) > 0, found, levels)

    def quantiles(self, times: np.ndarray, groups: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(row, level): quantiles of the finish time, given at least one time in each row.

        NaN where too few fitted finishers were timed at the same mats.
        """
        last = last_mats(times)
        out = np.tile(times[np.arange(len(times)), last, None], len(levels))
        widened = {mat: self._widened(mat, levels) for mat in set(last[np.isnan(times[:, -1])])}
        gaps, gaps_of, _ = distinct_rows(np.isnan(times).astype(float))
        for i in np.flatnonzero(gaps[:, -1]):
            mats, alike = np.flatnonzero(gaps[i] == 0), gaps_of == i
            if len(self._timed(mats)) < FEWEST_FINISHERS:
                out[alike] = np.nan
                continue
            blocks, wide = self._mixtures(mats, times[alike], groups[alike]), widened[mats[-1]]
            out[alike] += np.exp(np.vstack([normals.quantiles(*b, wide) for b in blocks]))
        return out
