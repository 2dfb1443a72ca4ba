"""The density of readings that are a sum of fields and noise, and its gradient."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

from bayeszoo.inference.kernels.spacetime import kalman
from bayeszoo.inference.kernels.spacetime.kalman import Readings

_BLOCK = 256  # readings whose gains stay in the cache
_NO_HISTORY = np.empty((0, 0, 0))


class Terms(NamedTuple):
    """Each term's sd, range and AR(1) coefficient, and the noise's sd.

    A term of infinite `length` is the same everywhere, and one of `memory` 1 at all times.
    """

    sd: np.ndarray
    length: np.ndarray
    memory: np.ndarray
    noise: float


def matern(distance: np.ndarray, length: float | np.ndarray) -> np.ndarray:
    """The Matérn-3/2 correlation."""
    scaled = distance * (np.sqrt(3) / length)
    return (1 + scaled) * np.exp(-scaled)


class Network(NamedTuple):
    """Readings, with the places that they point to and the distances between those."""

    readings: Readings
    places: np.ndarray
    distance: np.ndarray

    @classmethod
    def of(cls, places: np.ndarray, *readings: np.ndarray) -> Self:
        """From the fields of `Readings`, which the kernels take on trust."""
        steps, place = (np.array(own, np.int64) for own in readings[:2])
        columns, values = (np.array(own, float, order="C") for own in readings[2:])
        if not len(steps) == len(place) == len(columns) == len(values):
            raise ValueError("Every reading needs a step, a place, columns and a value")
        if (np.diff(steps) < 0).any() or ((place < 0) | (place >= len(places))).any():
            raise ValueError("Readings must be in the order of time, each at a listed place")
        return cls(Readings(steps, place, columns, values), places, cdist(places, places))


def part(readings: Readings, rows: slice | np.ndarray) -> Readings:
    """Some of the readings."""
    return Readings._make(own[rows] for own in readings)


class Filtered(NamedTuple):
    """What the readings up to step `now` say. `gram` has the whitened columns' products."""

    now: int
    state: np.ndarray
    gram: np.ndarray
    log_scale: float


class System:
    """The terms as one state, with a slot for each place of a term that varies in space."""

    def __init__(self, terms: Terms, distance: np.ndarray) -> None:
        self.terms, self.distance = terms, distance
        first, spatial = np.empty(len(terms.sd), np.int64), np.isfinite(terms.length)
        sizes, order = (
            np.where(spatial, len(distance), 1),
            np.argsort(terms.memory == 1, kind="stable"),
        )
        first[order] = sizes[order].cumsum() - sizes[order]
        self.blocks = list(map(slice, first.tolist(), (first + sizes).tolist()))
        self.memory = terms.memory[order].repeat(sizes[order])
        self.size, self.moving = len(self.memory), int(np.count_nonzero(self.memory != 1))
        self.covariance = np.zeros((self.size, self.size))
        self.covariance[first, first] = terms.sd**2
        shapes = matern(distance, terms.length[spatial, None, None])
        for k, shape in zip(spatial.nonzero()[0], shapes, strict=True):
            self.covariance[self.blocks[k], self.blocks[k]] = terms.sd[k] ** 2 * shape
        self.constant = self.covariance[self.moving :, self.moving :]
        self.slots = kalman.Slots(
            first,
            spatial.astype(np.int64),
            self.memory[: self.moving],
            self.covariance[: self.moving, : self.moving].copy(),
            float(terms.noise) ** 2,
        )

    def slot(self, place: np.ndarray) -> np.ndarray:
        """By (reading, term), where the term's value at the reading's place is held."""
        return self.slots.first + self.slots.spatial * place[:, None]

    def start(self, now: int) -> Filtered:
        """The stationary law, before any reading."""
        width = self.size + 1
        gram = np.zeros((width - self.moving,) * 2)
        return Filtered(int(now), np.zeros((self.moving, width)), gram, 0.0)

    def traced(
        self, past: Filtered, readings: Readings, history: np.ndarray = _NO_HISTORY
    ) -> tuple[Filtered, np.ndarray, np.ndarray]:
        """`past` after readings that are no earlier; and their gains and variances."""
        count, state = len(readings.steps), past.state.copy()
        if readings.columns.shape[1] != len(self.blocks):
            raise ValueError("There must be one column for each term")
        gains, variances = np.empty((count, self.size + 1)), np.empty(count)
        kalman.forward(readings, self.slots, past.now, state, gains, variances, history)
        whitened, now = gains[:, self.moving :], int(readings.steps[-1]) if count else past.now
        log_scale = past.log_scale + np.log(2 * np.pi * variances).sum() / 2
        return Filtered(now, state, past.gram + whitened.T @ whitened, log_scale), gains, variances

    def filtered(self, readings: Readings, past: Filtered | None = None) -> Filtered:
        """The same without the gains, from the first reading if there is no `past`."""
        past = past or self.start(readings.steps[0] if len(readings.steps) else 0)
        for i in range(0, len(readings.steps), _BLOCK):
            past = self.traced(past, part(readings, slice(i, i + _BLOCK)))[0]
        return past

    def _solved(self, gram: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, float]:
        """Against I + gram @ prior, which needs no inverse of a prior that may be singular."""
        if not len(right):
            return right, 0.0
        matrix = gram[:-1, :-1] @ self.constant
        matrix.flat[:: len(matrix) + 1] += 1
        factors, _, solution, _ = lapack.dgesv(matrix, right)
        return solution, np.log(abs(factors.diagonal())).sum()

    def log_density(self, seen: Filtered) -> float:
        """Of the readings so far, with every field integrated out."""
        cross = seen.gram[:-1, -1]
        weights, log_det = self._solved(seen.gram, cross)
        value = (cross @ self.constant @ weights - seen.gram[-1, -1] - log_det) / 2 - seen.log_scale
        return value if np.isfinite(value) else -np.inf

    def constants(self, seen: Filtered) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and covariance of the constant slots."""
        covariance = self.constant @ self._solved(seen.gram, np.eye(len(self.constant)))[0]
        return covariance @ seen.gram[:-1, -1], (covariance + covariance.T) / 2

    def gradient(self, readings: Readings) -> tuple[float, Terms, np.ndarray]:
        """The log density, and its gradients by the terms and by the readings' values."""
        moving, (sd, length, _, noise) = self.moving, self.terms
        history = np.empty((np.count_nonzero(np.diff(readings.steps)), moving, self.size + 1))
        seen, gains, variances = self.traced(self.start(readings.steps[0]), readings, history)
        solved = self._solved(seen.gram, seen.gram[:-1])[0]
        mean, covariance = self.constants(seen)
        second = np.outer(*[np.append(mean, -1)] * 2)
        second[:-1, :-1] += covariance
        pulls = gains[:, moving:] @ np.hstack([np.zeros((len(second), moving)), -second])
        by_memory, by_stationary = np.zeros(self.size), np.zeros((moving, moving))
        by_noise = kalman.backward(
            readings, self.slots, gains, variances, history, pulls, by_memory, by_stationary
        )
        by_cell, weights = np.zeros_like(self.covariance), solved[:, -1]
        by_cell[:moving, :moving] = by_stationary
        by_cell[moving:, moving:] = (np.outer(weights, weights) - solved[:, :-1]) / 2
        by = Terms(*np.zeros((3, len(sd))), 2 * noise * by_noise)  # type: ignore[call-arg]
        for k, block in enumerate(self.blocks):
            own, by.memory[k] = by_cell[block, block], by_memory[block].sum()
            scaled = self.distance[: len(own), : len(own)] * (np.sqrt(3) / length[k])
            own = own * np.exp(-scaled)
            by.sd[k] = 2 * sd[k] * (own * (1 + scaled)).sum()
            by.length[k] = sd[k] ** 2 * (own * scaled**2).sum() / length[k]
        return self.log_density(seen), by, -pulls[:, -1]


def log_density(terms: Terms, network: Network) -> float:
    """Of all the network's readings."""
    system = System(terms, network.distance)
    return system.log_density(system.filtered(network.readings))
