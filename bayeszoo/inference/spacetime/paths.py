"""Joint draws of the fields given the readings, at any places and steps."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

from bayeszoo.inference.kernels.spacetime import kalman
from bayeszoo.inference.kernels.spacetime.kalman import Readings
from bayeszoo.inference.spacetime.filtering import Filtered, System, matern

_JITTER = 1e-10


def root(covariance: np.ndarray) -> np.ndarray:
    """A square root, also of a matrix that rounding or a fixed term has made singular."""
    factor, failed = lapack.dpotrf(covariance, lower=True)
    if not failed:
        return factor
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0))


def kriging(
    known: np.ndarray, cross: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From correlations, the mean at new places given (known, ...) values; and a matrix.

    Its columns' products are what the known places explain of the new ones' correlation.
    """
    factor = np.linalg.cholesky(known + _JITTER * np.eye(len(known)))
    whitener = lapack.dtrtri(factor, lower=True)[0]
    explained = whitener @ cross
    return explained.T @ (whitener @ values), explained


class Targets(NamedTuple):
    """Rows to draw. A `place` past the network's own is one of the new ones.

    Without the distances `among` the new places, all of those share their random numbers. Each
    one's law is still exact, so a map is right and free of speckle, but their joint law is not.
    """

    steps: np.ndarray
    place: np.ndarray
    columns: np.ndarray
    cross: np.ndarray
    among: np.ndarray | None

    @classmethod
    def of(
        cls,
        known: np.ndarray,
        points: np.ndarray,
        steps: np.ndarray,
        columns: np.ndarray,
        joint: bool,
    ) -> Self:
        """For rows at these `points`, beside a network's `known` places."""
        distinct, place = np.unique(points, axis=0, return_inverse=True)
        cross = cdist(known, distinct)
        new = cross.min(0) > 0
        number = np.where(new, len(known) + new.cumsum() - 1, cross.argmin(0))
        among = cdist(distinct[new], distinct[new]) if joint else None
        return cls(steps, number[place], columns, cross[:, new], among)


def _decays(memory: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """By (stop, slot), from the stop before; 0 at the first."""
    lags, which = np.unique(np.diff(stops), return_inverse=True)
    return np.vstack([np.zeros(len(memory)), (memory ** lags[:, None])[which]])


def _summed(system: System, states: np.ndarray, stop: np.ndarray, rows: Readings) -> np.ndarray:
    return np.einsum("ik,ik->i", states[stop[:, None], system.slot(rows.place)], rows.columns)


def state_path(
    system: System, past: Filtered, readings: Readings, stops: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A draw of (stop, slot). The rising `stops` start at `past.now` and have the readings' steps.

    It is a path from the prior, corrected by smoothing what that leaves of the readings.
    """
    seen, gains, variances = system.traced(past, readings)
    moving, slots = system.moving, system.slots
    mean, covariance = system.constants(seen)
    constant = mean + root(covariance) @ rng.standard_normal(len(mean))
    decays, opening = _decays(slots.memory, stops), slots.stationary + past.state[:, :moving]
    fresh, normals = 1 - decays**2, rng.standard_normal(decays.shape)
    # Slots that are correlated share their decay, so it commutes with the covariance.
    path = (np.sqrt(fresh) * normals) @ root(slots.stationary).T
    path[0] = past.state[:, moving:] @ np.append(-constant, 1) + root(opening) @ normals[0]
    kalman.accumulate(decays, path)
    states = np.hstack([path, np.broadcast_to(constant, (len(stops), len(constant)))])
    left = readings.values - _summed(system, states, stops.searchsorted(readings.steps), readings)
    left -= system.terms.noise * rng.standard_normal(len(left))
    starts, pulls = np.append(readings.steps.searchsorted(stops), len(left)), np.empty_like(path)
    kalman.smooth(readings._replace(values=left), slots, gains, variances, starts, decays, pulls)
    shift = fresh * (pulls @ slots.stationary)
    shift[0] = opening @ pulls[0]
    kalman.accumulate(decays, shift)
    states[:, :moving] += shift
    return states


def _elsewhere(
    system: System,
    k: int,
    known: np.ndarray,
    stops: np.ndarray,
    targets: Targets,
    rng: np.random.Generator,
) -> np.ndarray:
    """Term k by (stop, new place). Being separable, it is kriged at each stop by itself."""
    sd, length, memory = (own[k] for own in system.terms[:3])
    correlations = matern(system.distance, length), matern(targets.cross, length)
    mean, explained = kriging(*correlations, known.T)
    if targets.among is None:
        spread = np.sqrt((1 - np.einsum("kp,kp->p", explained, explained)).clip(0))[None]
    else:
        spread = root(matern(targets.among, length) - explained.T @ explained).T
    decays = _decays(np.full(len(spread), memory), stops)
    shocks = np.sqrt(1 - decays**2) * rng.standard_normal(decays.shape)
    kalman.accumulate(decays, shocks)
    return mean.T + sd * shocks @ spread


def drawn(
    system: System, past: Filtered, readings: Readings, targets: Targets, rng: np.random.Generator
) -> np.ndarray:
    """One draw of new readings at the targets, given `past` and the `readings` since."""
    wanted, stop = np.unique(targets.steps, return_inverse=True)
    stops = np.unique(np.concatenate([[past.now], readings.steps, wanted]))
    states = state_path(system, past, readings, stops, rng)[stops.searchsorted(wanted)]
    if targets.among is None:
        total = system.terms.noise * rng.standard_normal(len(wanted))[stop]
    else:
        total = system.terms.noise * rng.standard_normal(len(stop))
    for k, block in enumerate(system.blocks):
        values, spatial = states[:, block], system.slots.spatial[k]
        if spatial and targets.cross.size:
            values = np.hstack([values, _elsewhere(system, k, values, wanted, targets, rng)])
        total += targets.columns[:, k] * values[stop, spatial * targets.place]
    return total
