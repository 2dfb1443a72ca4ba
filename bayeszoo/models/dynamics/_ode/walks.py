"""Many paths through one experiment's stops, taken from Python a moment at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayeszoo.inference.kernels.odes import linkage as at
from bayeszoo.inference.kernels.odes.course import DOSE, OPEN, READ, SET
from bayeszoo.inference.odes.system import TIME, System
from bayeszoo.inference.odes.terms import evaluated
from bayeszoo.models.dynamics._ode.problem import Problem
from bayeszoo.models.dynamics._ode.record import moments

_PIECES = 25  # of a gap between stops, for a simulated diffusion


class Walk:
    """Paths of a `system` under (path, parameter) `theta`. `y` is (path, 1 + slope, state)."""

    def __init__(self, system: System, theta: np.ndarray, slopes: int = 0) -> None:
        self.system, self.p, self._own = system, system.inputs(theta), theta.shape[1]
        self.y: np.ndarray = np.zeros((len(theta), 1 + slopes, system.size))

    def at(self, name: str, which: float, amount: float, sd: Any = np.nan) -> np.ndarray:
        """One of the system's maps at a stop."""
        for place, value in {at.WHICH: which, at.AMOUNT: amount, at.KNOWN_SD: sd}.items():
            self.p[:, self._own + place] = value
        return self.system.apply(name, self.y, self.p)

    def move(self, span: float) -> None:
        """Solve on for so long."""
        self.y = self.system.propagate(self.y, self.p, span)

    def through(self, stops: np.ndarray, move: Any = None) -> Iterator[tuple[float, np.ndarray]]:
        """Pause at each time for its (quantity, place) readings, after which any doses act."""
        now = stops[0, 0]
        for time, own in moments(stops):
            if time > now:
                (move or self.move)(time - now)
            for _, which, amount in own[own[:, 0] == SET]:
                self.p[:, self._own + at.CONDITION + int(which)] = amount
            if own[0, 0] == OPEN:
                self.y = self.at("begin", 0, time)
            yield (now := time), own[own[:, 0] == READ, 1:].astype(int)
            for _, which, amount in own[own[:, 0] == DOSE]:
                self.y = self.at("dose", which, amount)

    @property
    def conditions(self) -> np.ndarray:
        """By (path, covariate)."""
        return self.p[:, self._own + at.CONDITION :]


def inputs_at(
    problem: Problem, walk: Walk, time: float, paths: Any = slice(None)
) -> dict[Any, Any]:
    """The values of all the leaves but the states."""
    equations = problem.equations
    given: dict[Any, Any] = dict(zip(equations.free, walk.p[paths].T, strict=False))
    given |= zip(equations.conditions.values(), walk.conditions[paths].T, strict=True)
    return given | {TIME: time}


def logged_states(problem: Problem, noisy: Sequence[str]) -> np.ndarray:
    """Which states diffuse on the log scale."""
    return np.isin(list(problem.equations.states), noisy) & problem.logs


def diffused(problem: Problem, theta: np.ndarray, stops: np.ndarray, rng: Any) -> np.ndarray:
    """The readings' levels along one random path for each of (path, experiment, parameter)."""
    found = np.zeros((len(theta), np.sum(stops[:, 1] == READ)))
    for own in np.split(stops, np.flatnonzero(stops[:, 1] == OPEN)[1:]):
        _diffuse(problem, theta[:, int(own[0, 2])], own, rng, found)
    return found


def _diffuse(
    problem: Problem, theta: np.ndarray, stops: np.ndarray, rng: Any, found: np.ndarray
) -> None:
    equations, count = problem.equations, len(problem.equations.free)
    walk, sd = Walk(equations.solver, theta[:, :count]), theta[:, count:][:, : len(problem.noisy)]
    places, terms = (
        [problem.names.index(n) for n in problem.noisy],
        [*equations.quantities.values()],
    )

    def shake(scale: np.ndarray) -> None:
        shock, states = scale * rng.standard_normal(sd.shape), walk.y[:, 0, places]
        walk.y[:, 0, places] = states * np.exp(shock) if problem.logs else states + shock

    def move(span: float) -> None:
        """Half a shock on either side of each solve leaves an error of the second order."""
        for _ in range(_PIECES):
            shake(sd * np.sqrt(span / _PIECES / 2))
            walk.move(span / _PIECES)
            shake(sd * np.sqrt(span / _PIECES / 2))

    for time, readings in walk.through(stops, move):
        if time == stops[0, 0]:
            shake(np.sqrt([equations.spread.get(name, 0.0) for name in problem.noisy]))
        given = inputs_at(problem, walk, time)
        given |= zip(equations.states.values(), walk.y[:, 0].T, strict=False)
        for quantity, place in readings:
            found[:, place] = evaluated([terms[quantity]], given)[0]
