"""Choosing an input: the law, its interval and its flags, and the inverse model."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, signal, special
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from bayeszoo.errors import FitWarning, InputError, check_count, notify
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.models.dynamics._control.plant import Plant, at

MOST_HORIZON = 50
_KNOTS, _FINE = 33, 1001  # inputs at which a surface is evaluated, and interpolated
_NEAR = 0.5  # sds from a logged point, within which no point is an extrapolation
_SURE = 0.95
_FEW = 30  # draws, for a rough mean
_PATHS = 100


class Action(NamedTuple):
    """An input, and the output that it first bears on: its mean and 89% interval."""

    input: float
    mean: float
    low: float
    high: float
    cost: float  # the expected squared miss, plus the penalty
    limited: bool  # it lies at a limit
    extrapolates: bool  # the log has nothing like this state with this input
    reachable: bool  # an input within the limits can give the reference, or hold it
    sign_known: bool  # the posterior is sure which way the input pushes
    plan: tuple[float, ...]  # the inputs over the horizon


class Inverse(NamedTuple):
    """p(input | state, reference), and its `modes` from the least expected cost up."""

    density: pd.Series
    modes: pd.DataFrame


def finite(name: str, value: Any, least: int) -> np.ndarray:
    """An argument as a vector of at least so many finite numbers."""
    try:
        values = np.atleast_1d(np.asarray(value, float))
    except (TypeError, ValueError):
        values = np.full(1, np.nan)
    if values.ndim != 1 or not (abs(values) < 1e100).all():
        raise InputError(f"Option {name!r} must be a finite number or a list of them.")
    if len(values) < least:
        raise InputError(f"Option {name!r} needs {least} or more values, but has {len(values)}.")
    return values


def sure_of_sign(gains: np.ndarray) -> np.ndarray:
    """For each point, from draws."""
    rising = (gains > 0).mean(0)
    return np.maximum(rising, 1 - rising) >= _SURE


def cautious_input(
    f: np.ndarray, g: np.ndarray, s1: np.ndarray, reference: float, penalty: float
) -> float:
    """The u of least E (f + g u + noise - reference)^2 + penalty u^2, from draws."""
    return np.mean(g * (reference - f)) / (np.mean(g**2) + np.mean(s1**2) + penalty)


class Controller:
    """A control law for a fitted plant. `ControlFit.controller` makes one, and describes it.

    Attributes
    ----------
    limits, penalty, horizon, cautious
        As chosen.
    ess
        The effective number of posterior draws behind it.
    """

    def __init__(
        self,
        plant: Plant,
        logged: np.ndarray,
        delay: int,
        rng: np.random.Generator,
        *,
        limits: Any,
        penalty: float,
        horizon: int,
        cautious: bool,
        ess: float,
    ) -> None:
        ends = finite(
            "limits", (logged[-1].min(), logged[-1].max()) if limits is None else limits, 2
        )
        if len(ends) != 2 or not ends[0] < ends[1]:
            raise InputError(f"Option 'limits' must be a low and a higher input, not {limits!r}.")
        if len(price := finite("penalty", penalty, 1)) != 1 or price[0] < 0:
            raise InputError(f"Option 'penalty' must be a number of at least 0, not {penalty!r}.")
        check_count("horizon", horizon, 1, MOST_HORIZON)
        self.plant, self.logged, self.delay, self.ess = plant, logged, delay, ess
        self.limits, self.penalty = (float(ends[0]), float(ends[1])), float(price[0])
        self.horizon, self.cautious = horizon, cautious
        # The same noise every time makes the law a function of the state.
        self._normals = rng.standard_normal((delay + horizon, len(plant), 1))
        self._normals -= self._normals.mean(1, keepdims=True)
        self._rough, self._fine = plant.thinned(_FEW), np.linspace(*self.limits, _FINE)

    def __repr__(self) -> str:
        law, (low, high) = "cautious" if self.cautious else "certainty-equivalent", self.limits
        terms = f"penalty {self.penalty:g}, horizon {self.horizon}"
        return f"A {law} controller for inputs from {low:.4g} to {high:.4g}, with {terms}."

    @property
    def remembers(self) -> tuple[int, int]:
        """How many outputs, and how many inputs, `act` needs."""
        lags = self.plant.frame.lags
        return lags, len(self.logged) - 1 - lags + self.delay - 1

    def history(self, state: Any, inputs: Any) -> tuple[np.ndarray, np.ndarray]:
        """As many of the latest outputs and inputs as it `remembers`, checked."""
        lags, count = self.remembers
        outputs, applied = finite("state", state, lags), finite("inputs", inputs, count)
        return outputs[-lags:], applied[len(applied) - count :]

    def _ahead(self, outputs: np.ndarray, inputs: np.ndarray, cautious: bool) -> np.ndarray:
        """The states that a new input will meet, once those on their way have acted."""
        earlier, pending = np.split(inputs, [len(inputs) - self.delay + 1])
        states = np.concatenate([outputs[::-1], earlier[::-1]])[None, :, None]
        for step, u in enumerate(pending):
            points = at(states, u)
            states = (
                self.plant.stepped(points, self._normals[step])
                if cautious
                else self.plant.moved(points, self.plant.mean(points).mean(0, keepdims=True))
            )
        return states

    @cached_property
    def _spline(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Knots, a fine grid and the map between. Both are dense over the logged inputs."""
        (low, high), reach = self.limits, self.plant.frame.scale[-1, 0]
        first, last = (
            max(low, self.logged[-1].min() - reach),
            min(high, self.logged[-1].max() + reach),
        )
        knots, fine = np.linspace(low, high, _KNOTS), self._fine
        if 0 < last - first < 0.8 * (high - low):
            gap = (high - low) / _KNOTS / 2
            outer = knots[::2][(knots[::2] < first - gap) | (knots[::2] > last + gap)]
            inner = np.linspace(first, last, _KNOTS)
            knots, fine = (
                np.union1d(inner, outer),
                np.union1d(np.linspace(first, last, _FINE), fine),
            )
        return knots, fine, CubicSpline(knots, np.eye(len(knots)))(fine)

    def _greedy(self, plant: Plant, states: np.ndarray, reference: float) -> float:
        """The input of least cost at the next step."""
        if plant.frame.affine:
            points = at(states, 0.0)
            terms = plant.mean(points), plant.slope(points), plant.s1
            f, g, s1 = terms if self.cautious else (terms[0].mean(), terms[1].mean(), np.zeros(1))
            return float(np.clip(cautious_input(f, g, s1, reference, self.penalty), *self.limits))
        knots, fine, spline = self._spline
        mean = plant.mean(points := at(states, knots))
        cost = (spline @ mean.mean(0) - reference) ** 2 + self.penalty * fine**2
        if self.cautious:
            cost += np.exp(spline @ np.log(mean.var(0) + plant.variance(points).mean(0)))
        return float(fine[cost.argmin()])

    def _planned(self, states: np.ndarray, references: np.ndarray) -> np.ndarray:
        """The inputs of least cost over simulated paths, each under its own draw of the plant."""
        some = np.linspace(0, len(self.plant) - 1, min(_PATHS, len(self.plant))).astype(int)
        plant, normals = self.plant.take(some), self._normals[self.delay :, some]
        states, unit = states[some] if len(states) > 1 else states, plant.frame.scale[-1, 0]
        normals = normals - normals.mean(1, keepdims=True)

        def step(own: np.ndarray, u: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
            mean, variance = plant.mean(points := at(own, u)), np.zeros(1)
            if self.cautious:
                variance = plant.variance(points)
            else:
                mean = mean.mean(0, keepdims=True)
            cost = ((mean - references[k]) ** 2 + variance).mean(0) + self.penalty * u**2
            noise = np.sqrt(variance) * normals[k] if self.cautious else 0
            return plant.moved(points, mean + noise), cost

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            tries = unit * (scaled[:, None] + 1e-6 * np.eye(self.horizon, self.horizon + 1, 1))
            own, total = states, np.zeros(self.horizon + 1)
            for k, u in enumerate(tries):
                own, cost = step(own, u, k)
                total += cost
            logs = np.log(total + 1e-12 * plant.frame.output_sd**2)
            return logs[0], (logs[1:] - logs[0]) / 1e-6

        own, start = states, np.empty(self.horizon)
        for k, reference in enumerate(references):
            start[k] = self._greedy(plant, own, reference)
            own = step(own, start[k], k)[0]
        bounds = [np.divide(self.limits, unit)] * self.horizon
        found = optimize.minimize(
            objective, start / unit, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5
        )
        return np.select(
            [found.x <= bounds[0][0], found.x >= bounds[0][1]], self.limits, found.x * unit
        )

    def plan(self, outputs: np.ndarray, inputs: np.ndarray, references: np.ndarray) -> np.ndarray:
        """The inputs over the horizon alone, for a checked `history`."""
        return self._plan(self._ahead(outputs, inputs, self.cautious), references)

    def _plan(self, states: np.ndarray, references: np.ndarray) -> np.ndarray:
        if self.horizon == 1:
            return np.array([self._greedy(self.plant, states, references[0])])
        return self._planned(states, references.take(np.arange(self.horizon), mode="clip"))

    @cached_property
    def _neighbours(self) -> tuple[KDTree, float]:
        tree = KDTree(self.plant.frame.standard(self.logged).T)
        return tree, max(_NEAR, np.quantile(tree.query(tree.data, 2)[0][:, 1], 0.95))

    def extrapolates(self, points: np.ndarray) -> np.ndarray:
        """Whether (axis, point) points are farther from the log than its own lie apart."""
        tree, radius = self._neighbours
        return tree.query(self.plant.frame.standard(points).T)[0] > radius

    def _reachable(self, state: np.ndarray, reference: float, slack: float) -> bool:
        knots, lags = self._spline[0], self.plant.frame.lags
        held = np.tile(knots, (1, len(self.logged), 1))
        held[:, :lags] = reference
        means = (self._rough.mean(points).mean(0) for points in (at(state, knots), held))
        return any(mean.min() - slack <= reference <= mean.max() + slack for mean in means)

    def act(self, state: Any, reference: Any, *, inputs: Any = ()) -> Action:
        """The input to apply now.

        Parameters
        ----------
        state
            The output now, or the outputs so far with the latest last.
        reference
            The output wanted `delay` steps from now, or from then on over the horizon.
        inputs
            Those applied so far, the latest last, if the plant has `action_lags` or a `delay`.
        """
        history, references = self.history(state, inputs), finite("reference", reference, 1)
        plant, states, goal = self.plant, self._ahead(*history, True), references[0]
        plan = self._plan(states if self.cautious else self._ahead(*history, False), references)
        u, usual = float(plan[0]), states.mean(0, keepdims=True)
        mean, sd = plant.mean(points := at(states, u)), np.sqrt(plant.variance(points))
        low, high = (_quantile(mean, sd, level) for level in BAND)
        action = Action(
            u,
            float(mean.mean()),
            low,
            high,
            cost=float(((mean - goal) ** 2 + sd**2).mean() + self.penalty * u**2),
            limited=u in self.limits,
            extrapolates=bool(self.extrapolates(at(usual, u)[0])[0]),
            reachable=bool(abs(mean.mean() - goal) < sd.mean())
            or self._reachable(usual, goal, sd.mean()),
            sign_known=bool(sure_of_sign(plant.slope(points))[0]),
            plan=tuple(plan.tolist()),
        )
        # The words never change, so that Python shows them once in a control loop.
        if not action.reachable:
            notify("No input within the limits is expected to give this reference, or to hold it.")
        if plant.frame.affine and not action.sign_known:
            notify(
                "The gain's sign is uncertain in this state, so a cautious input stays near 0 and "
                "may stall; log more, or give the option 'gain'.",
                FitWarning,
            )
        return action

    def inverse(self, state: Any, reference: float, *, inputs: Any = ()) -> Inverse:
        """The inputs that would explain the `reference`, under a flat prior within the limits.

        The density may have several modes, and its mean may be a bad input.
        """
        states, grid = self._ahead(*self.history(state, inputs), True), self._spline[1]
        goal, points = finite("reference", reference, 1)[0], at(states, grid)
        squares, variance = (self.plant.mean(points) - goal) ** 2, self.plant.variance(points)
        logs = special.logsumexp(-(squares / variance + np.log(variance)) / 2, axis=0)
        density = np.exp(logs - logs.max())
        density /= np.trapezoid(density, grid)
        peaks = signal.find_peaks(np.pad(density, 1), prominence=0.05 * density.max())[0] - 1
        cost = (squares + variance).mean(0) + self.penalty * grid**2
        modes = pd.DataFrame({"input": grid, "density": density, "cost": cost}).iloc[peaks]
        return Inverse(
            pd.Series(density, pd.Index(grid, name="input"), name="density"),
            modes.sort_values("cost", ignore_index=True),
        )


def _quantile(mean: np.ndarray, sd: np.ndarray, level: float) -> float:
    """Of an even mixture of normals."""
    low, high = (mean - 2 * sd).min(), (mean + 2 * sd).max()

    def excess(y: float) -> float:
        return special.ndtr((y - mean) / sd).mean() - level

    return optimize.brentq(excess, low, high, xtol=1e-4 * sd.min())
