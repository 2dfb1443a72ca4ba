"""The states of one experiment as its readings come in, under each of many posterior draws.

Both filters give normal means and variances by (time, draw, state), on the scales of the diffusion.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayeszoo.errors import InputError
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.inference.odes.terms import evaluated, leaves, slopes, substituted
from bayeszoo.models.dynamics._ode.problem import Problem
from bayeszoo.models.dynamics._ode.record import Record
from bayeszoo.models.dynamics._ode.walks import Walk, inputs_at, logged_states

_ITERATIONS = 10


class Task(NamedTuple):
    """An experiment's `record`; and by draw, `theta` and the sds of diffusions and readings."""

    problem: Problem
    record: Record
    theta: np.ndarray
    noisy: Sequence[str]
    diffusion: np.ndarray
    sd: np.ndarray


def _replace_failed(walk: Walk, draws: int, time: float) -> np.ndarray:
    """Put a draw that is still whole in the place of any that failed; return each one's source."""
    whole = np.isfinite(walk.y).reshape(draws, -1).all(1)
    if not whole.any():
        raise InputError(f"The filter has no solution at time {time:g} under any draw.")
    source = np.arange(draws)
    source[~whole] = np.resize(source[whole], draws - whole.sum())
    walk.y, walk.p = (x.reshape(draws, -1)[source].reshape(x.shape) for x in (walk.y, walk.p))
    return source


def _inverse(covariance: np.ndarray) -> np.ndarray:
    """A state that is known has no variance, and the states' units may be far apart."""
    sd = np.sqrt(np.maximum(np.einsum("...ii->...i", covariance), 1e-150))
    outer = sd[..., None] * sd[..., None, :]
    return np.linalg.pinv(covariance / outer, 1e-9, hermitian=True) / outer


def kalman(task: Task, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """The extended Kalman filter and, going back, Rauch, Tung and Striebel's smoother."""
    problem, record, n = task.problem, task.record, len(task.problem.equations.states)
    system = problem.equations.filter(task.noisy, [], problem.logs)
    walk, sd = Walk(system, np.hstack([task.theta, task.diffusion]), n * smooth), task.sd
    place = np.zeros((n, n), int)
    place[np.triu_indices(n)] = n + np.arange(n * (n + 1) // 2)
    place, ahead, after = np.maximum(place, place.T), list[np.ndarray](), list[np.ndarray]()
    for time, readings in walk.through(problem.stops(record)):
        if not np.isfinite(walk.y).all():
            source = _replace_failed(walk, len(sd), time)
            sd, ahead, after = sd[source], [y[source] for y in ahead], [y[source] for y in after]
        # The means' slopes in their values at the last time are the transition matrix.
        ahead.append(walk.y.copy())
        for quantity, i in readings:
            if not np.isnan(record.value[i]):
                walk.y = walk.at("read", quantity, record.value[i], sd[:, i])[..., 2:]
        after.append(walk.y[:, 0].copy())
        walk.y[:, 1:] = np.eye(n * smooth, system.size)
    mean, covariance = np.array(after)[..., :n], np.array(after)[..., place]
    for k in range(len(after) - 2, -1, -1) if smooth else ():
        forecast, spread = ahead[k + 1][:, 0, :n], ahead[k + 1][:, 0, place]
        gain = covariance[k] @ ahead[k + 1][:, 1:, :n] @ _inverse(spread)
        mean[k] += np.matvec(gain, mean[k + 1] - forecast)
        covariance[k] += gain @ (covariance[k + 1] - spread) @ gain.mT
    return mean, np.einsum("...ii->...i", covariance)


class _Analysis:
    """The states that best reconcile a normal forecast with one time's readings."""

    def __init__(self, problem: Problem, logged: np.ndarray) -> None:
        self._states = states = list(problem.equations.states.values())
        levels = {state: np.exp(state) for state, log in zip(states, logged, strict=True) if log}
        self._maps = []
        for term in substituted(list(problem.equations.quantities.values()), levels):
            term, used = np.log(term) if problem.logs else term, leaves([term])
            moving = [i for i, state in enumerate(states) if state in used]
            self._maps.append(
                (moving, [term, *(slopes([term], {states[i]: 1})[0] for i in moving)])
            )

    def _linearised(self, x: np.ndarray, quantities: np.ndarray, given: dict) -> list[np.ndarray]:
        given = given | dict(zip(self._states, x.T, strict=True))
        level = np.zeros((len(x), len(quantities)))
        jacobian = np.zeros((*level.shape, x.shape[1]))
        for row, (moving, terms) in enumerate(self._maps[i] for i in quantities):
            level[:, row], *found = evaluated(terms, given)
            for i, slope in zip(moving, found, strict=True):
                jacobian[:, row, i] = slope
        return [level, jacobian]

    def __call__(
        self,
        forecast: np.ndarray,
        spread: np.ndarray,
        readings: tuple[np.ndarray, np.ndarray, np.ndarray],
        given: dict,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minimise the variational cost by Gauss-Newton; its inverse Hessian is the covariance."""
        (quantities, value, sd), x = readings, forecast
        level, jacobian = self._linearised(x, quantities, given)
        for _ in range(_ITERATIONS):
            shared = jacobian @ spread
            total = shared @ jacobian.mT + sd[..., None] ** 2 * np.eye(len(value))
            gain = np.linalg.solve(total, shared).mT
            offset = level - np.matvec(jacobian, x - forecast)
            x = forecast + np.matvec(gain, value - offset)
            expected = offset + np.matvec(jacobian, x - forecast)
            level, jacobian = self._linearised(x, quantities, given)
            if not (abs(level - expected) > 1e-3 * sd).any():
                break
        return x, spread - gain @ shared


def ensemble(task: Task, members: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A hybrid variational-ensemble filter.

    The estimate and its members are solved on. The forecast's covariance is that of the members
    about the estimate, plus the diffusion's, which gives it full rank however few they are. A
    variational analysis gives the new estimate and its covariance, and new members are drawn.
    """
    problem, record, (draws, _), sd = task.problem, task.record, task.theta.shape, task.sd
    names, logged = list(problem.equations.states), logged_states(problem, task.noisy)
    n, analysis = len(names), _Analysis(problem, logged)
    walk = Walk(problem.equations.solver, np.repeat(task.theta, members + 1, 0))
    rates, values = np.zeros((draws, n)), np.log(record.value) if problem.logs else record.value
    rates[:, [names.index(name) for name in task.noisy]] = task.diffusion**2
    added = np.array([problem.equations.spread.get(name, 0.0) for name in names])
    means, variances, last = [], [], problem.start
    for time, readings in walk.through(problem.stops(record)):
        source = _replace_failed(walk, draws, time)
        sd, rates, x = sd[source], rates[source], walk.y[:, 0, :n].reshape(draws, -1, n).copy()
        x[..., logged] = np.log(x[..., logged])
        estimate, gaps = x[:, 0], x[:, 1:] - x[:, :1]
        spread = gaps.mT @ gaps / members + (rates * (time - last) + added)[..., None] * np.eye(n)
        jitter = (1e-10 * np.einsum("...ii->...i", spread) + 1e-300)[..., None] * np.eye(n)
        quantities, places = readings[~np.isnan(values[readings[:, 1]])].T
        if len(places):
            given = inputs_at(problem, walk, time, slice(None, None, members + 1))
            seen = quantities, values[places], sd[:, places]
            estimate, spread = analysis(estimate, spread, seen, given)
        if not np.isfinite(spread).all():
            raise InputError(f"At time {time:g} the filter's forecast leaves the readings' range.")
        x[:, 0], last, added = estimate, time, 0 * added
        shocks = rng.standard_normal((draws, members, n)) @ np.linalg.cholesky(spread + jitter).mT
        x[:, 1:] = estimate[:, None] + shocks
        means.append(x[:, 0].copy())
        variances.append(np.einsum("...ii->...i", spread).copy())
        x[..., logged] = np.exp(x[..., logged])
        walk.y[:, 0, :n] = x.reshape(-1, n)
    return np.array(means), np.array(variances)


def mixed(mean: np.ndarray, variance: np.ndarray, logged: np.ndarray) -> dict[str, np.ndarray]:
    """The mean, sd and 89% interval of the draws' mixture, by (time, state) in the user's units."""
    variance, found = np.maximum(variance, 0), {}
    sd = np.sqrt(variance)
    with np.errstate(all="ignore"):
        first = np.where(logged, np.exp(mean + variance / 2), mean)
        second = np.where(logged, first**2 * np.expm1(variance), variance)
        for name, share in zip(("low", "high"), BAND, strict=True):
            low, high = (mean - 2 * sd).min(1), (mean + 2 * sd).max(1)
            for _ in range(20):
                middle = (low + high) / 2
                under = ndtr((middle[:, None] - mean) / (sd + 1e-300)).mean(1) < share
                low, high = np.where(under, middle, low), np.where(under, high, middle)
            found[name] = np.where(logged, np.exp(middle), middle)
    return {"mean": first.mean(1), "sd": np.sqrt(second.mean(1) + first.var(1))} | found
