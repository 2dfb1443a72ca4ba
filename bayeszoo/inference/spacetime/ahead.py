"""Forecasts of later readings from each origin in turn, under many draws at once."""

from collections.abc import Sequence

import numpy as np

from bayeszoo.inference.kernels.spacetime.kalman import Readings
from bayeszoo.inference.spacetime.filtering import Filtered, System


def _moments(system: System, past: Filtered) -> tuple[np.ndarray, np.ndarray]:
    """Of the whole state, constant slots included."""
    moving, (mean, covariance) = system.moving, system.constants(past)
    effects = np.vstack([-past.state[:, moving:-1], np.eye(len(mean))])
    mean, covariance = effects @ mean, effects @ covariance @ effects.T
    mean[:moving] += past.state[:, -1]
    covariance[:moving, :moving] += system.slots.stationary + past.state[:, :moving]
    return mean, covariance


class Forecaster:
    """The state's law at step `now`, by draw. Its covariance is held less the stationary one."""

    def __init__(self, systems: Sequence[System], readings: Readings) -> None:
        self.now, self._system = int(readings.steps[-1]), systems[0]
        moments = [_moments(system, system.filtered(readings)) for system in systems]
        self._stationary = np.array([system.covariance for system in systems])
        self._mean = np.array([mean for mean, _ in moments])
        self._excess = np.array([covariance for _, covariance in moments]) - self._stationary
        self._memory = np.array([system.memory for system in systems])
        self._noise = np.array([system.slots.variance for system in systems])[:, None]

    def _at(self, rows: Readings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Later rows' loadings on the state then and on the state now; and those times excess."""
        loadings = np.zeros((len(rows.steps), self._system.size))
        np.put_along_axis(loadings, self._system.slot(rows.place), rows.columns, 1)
        lags, which = np.unique(rows.steps - self.now, return_inverse=True)
        decayed = loadings * (self._memory[:, None] ** lags[:, None])[:, which]
        return loadings, decayed, decayed @ self._excess

    def forecast(self, rows: Readings) -> tuple[np.ndarray, np.ndarray]:
        """The mean and sd, by (draw, row), of later readings."""
        loadings, decayed, excess = self._at(rows)
        variance = (excess * decayed + loadings @ self._stationary * loadings).sum(-1) + self._noise
        return np.matvec(decayed, self._mean), np.sqrt(variance)

    def drawn(self, rows: Readings, rng: np.random.Generator) -> np.ndarray:
        """A joint draw of later readings under each draw, as (draw, row)."""
        loadings, decayed, excess = self._at(rows)
        covariance = excess @ decayed.mT + self._noise[..., None] * np.eye(len(loadings))
        prior = loadings @ self._stationary
        for step in np.unique(rows.steps):
            at, lags = rows.steps == step, abs(rows.steps - step)
            fading = (self._memory[:, None] ** np.arange(lags.max() + 1)[:, None])[:, lags]
            covariance[:, at] += prior[:, at] @ (loadings * fading).mT
        normals = rng.standard_normal(covariance.shape[:2])
        return np.matvec(decayed, self._mean) + np.matvec(np.linalg.cholesky(covariance), normals)

    def observe(self, rows: Readings) -> np.ndarray:
        """Take in the readings of one later step, and return their joint log density by draw."""
        loadings, decayed, excess = self._at(rows)
        decay, mean = self._memory ** (rows.steps[0] - self.now), np.matvec(decayed, self._mean)
        cross = excess * decay[:, None] + loadings @ self._stationary
        factor = np.linalg.cholesky(
            cross @ loadings.T + self._noise[..., None] * np.eye(len(loadings))
        )
        whitener = np.linalg.inv(factor)
        gains, errors = whitener @ cross, np.matvec(whitener, rows.values - mean)
        self._mean = decay * self._mean + np.vecmat(errors, gains)
        self._excess *= decay[:, None]
        self._excess *= decay[..., None]
        self._excess -= gains.mT @ gains
        self.now = int(rows.steps[0])
        scales = np.sqrt(2 * np.pi) * np.diagonal(factor, axis1=1, axis2=2)
        return -(errors**2 / 2 + np.log(scales)).sum(1)
