"""Posterior draws as the solver takes them, for fitted experiments and for new ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.errors import FitWarning, notify
from bayeszoo.inference.odes.system import System
from bayeszoo.models.dynamics._ode.problem import Problem
from bayeszoo.models.dynamics._ode.record import Record

_CELLS = 4_000_000  # of the parameters for one call of the solver


class Draws(NamedTuple):
    """Each is by draw. `varying` and `initial` are by experiment next, and then all are by name."""

    shared: np.ndarray
    varying: np.ndarray
    initial: np.ndarray
    run_sd: np.ndarray
    process_sd: np.ndarray
    noise_sd: np.ndarray

    def take(self, draws: Any) -> "Draws":
        """Those at these positions."""
        return Draws(*(own[draws] for own in self))

    def mean(self) -> "Draws":
        """A point estimate, as one draw."""
        return Draws(*(own.mean(0, keepdims=True) for own in self))

    def with_runs(self, problem: Problem, z: np.ndarray, initial: np.ndarray) -> "Draws":
        """With other experiments, given by (draw, experiment, name) their shifts and starts."""
        typical = self.shared[:, None, problem.varying_places]
        varying = problem.varying_guess.moved(typical, self.run_sd[:, None] * z)
        return self._replace(varying=varying, initial=initial)

    def effects(self, problem: Problem) -> np.ndarray:
        """By (draw, experiment, name), the shifts and then the initial values, in prior sds."""
        varying, start = problem.varying_guess, problem.start_guess
        typical = varying.scaled(self.shared[:, None, problem.varying_places])
        shifts = (varying.scaled(self.varying) - typical) / self.run_sd[:, None]
        starts = start.scaled(self.initial) - start.scaled(start.median)
        return np.concatenate([shifts, starts / np.where(start.positive, start.sd, 1)], -1)

    def and_runs(self, other: "Draws") -> "Draws":
        """With the `other`'s experiments after these."""
        varying = np.hstack([self.varying, other.varying])
        return self._replace(varying=varying, initial=np.hstack([self.initial, other.initial]))

    def theta(self, problem: Problem, runs: Any = slice(None)) -> np.ndarray:
        """By (draw, experiment, parameter), for the equations as they stand."""
        initial = self.initial[:, runs]
        shared = np.repeat(self.shared[:, None], initial.shape[1], 1)
        shared[..., problem.varying_places] = self.varying[:, runs]
        return np.concatenate([shared, initial], -1)

    def forecasts(self, problem: Problem, record: Record) -> tuple[np.ndarray, np.ndarray]:
        """The levels and sds by (draw, reading). A filter's follow the earlier values."""
        if not problem.noisy:
            level = self.levels(problem, record)
            return level, np.broadcast_to(problem.sds(record, self.noise_sd), level.shape)
        theta, sds = self.theta(problem), np.hstack([self.process_sd, self.noise_sd])
        theta = np.concatenate([theta, np.repeat(sds[:, None], theta.shape[1], 1)], -1)
        found = problem.system.course(theta, problem.stops(record), record.value, record.sd)
        return found[..., 0], found[..., 1]

    def levels(self, problem: Problem, record: Record) -> np.ndarray:
        """By (draw, reading), under the equations as they stand."""
        stops, solver = problem.stops(record), problem.equations.solver
        size = max(1, _CELLS // (len(record.labels) * (len(problem.equations.free) + 1)))
        parts = (self.take(slice(at, at + size)) for at in range(0, len(self.shared), size))
        found = [solver.course(own.theta(problem), stops, record.value, record.sd) for own in parts]
        return np.concatenate(found)[..., 0]


@contextmanager
def reporting(system: System, consequence: str) -> Iterator[None]:
    """Warn of any solves that fail within."""
    before = system.counts()
    yield
    solves, failed = (count - before[name] for name, count in system.counts().items())
    if failed:
        notify(f"{failed:,} of {solves:,} solves failed, so {consequence}.", FitWarning)
