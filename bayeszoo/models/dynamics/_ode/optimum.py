"""The settings that do best under the posterior, judged on the same draws throughout."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.stats import qmc

from bayeszoo.errors import InputError, unknown
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.odes.terms import evaluated, leaf
from bayeszoo.inference.odes.text import parsed
from bayeszoo.models.dynamics._ode.draws import Draws
from bayeszoo.models.dynamics._ode.problem import Problem
from bayeszoo.models.dynamics._ode.runs import checked_times, controls, one_run

type Formula = str | Callable[[Mapping[str, np.ndarray]], Any]

_SCREEN = 32  # points for each setting
_OWN_OPTIMA = 100
_WALL = 1e3  # in spreads of the objective: the cost of a failed solve


@dataclass(frozen=True, repr=False)
class Optimum:
    """The best `settings` under the posterior, beside those that the posterior mean would give.

    Attributes
    ----------
    value, values
        The criterion at the settings, and each draw's objective there.
    chance
        That the constraint holds there.
    by_draw
        The best settings for each of 100 draws, if it were the truth; NaN if none is allowed.
    plug_in, plug_in_value, plug_in_chance
        The settings for the posterior mean, and how they fare under the posterior.
    loss
        How much worse those are by the criterion; negative if they gain by breaking the constraint.
    """

    settings: pd.Series
    value: float
    values: np.ndarray
    chance: float
    by_draw: pd.DataFrame
    plug_in: pd.Series
    plug_in_value: float
    plug_in_chance: float
    loss: float

    def table(self) -> pd.DataFrame:
        """Both choices, and the 89% interval of the draws' own optima."""
        own = self.by_draw.dropna()
        ends = band(own.to_numpy()) if len(own) else {}
        table = pd.DataFrame({"posterior": self.settings, "plug_in": self.plug_in} | ends)
        judged = [[self.value, self.plug_in_value], [self.chance, self.plug_in_chance]]
        return pd.concat([table, pd.DataFrame(judged, ["criterion", "chance"], table.columns[:2])])

    def __repr__(self) -> str:
        return self.table().to_string(float_format="{:.4g}".format, na_rep="")


class Process:
    """A run up to some time, as a function of its settings scaled to the unit cube."""

    def __init__(self, problem: Problem, bounds: Any, experiment: Any) -> None:
        time, self._problem, self._experiment = problem.options["time"], problem, experiment
        known = [time, *(name for name, *_ in controls(problem))]
        if not isinstance(bounds, Mapping) or time not in bounds:
            raise InputError(
                f"Option 'bounds' needs the time at which the objective is judged, as in "
                f"{{{time!r}: (0, 10)}} or {{{time!r}: 10}}."
            )
        ends = {}
        for name, given in bounds.items():
            if name not in known:
                raise unknown("time, covariate or dose column", name, known)
            try:
                ends[name] = low, high = np.broadcast_to(np.array(given, float), 2)
            except (TypeError, ValueError):
                low = high = np.nan
            if not -np.inf < low <= high < np.inf:
                raise InputError(f"{name!r} needs a value or bounds (low, high), not {given!r}.")
        checked_times(problem, ends[time])
        self.names, (self._low, self._high) = list(ends), np.array(list(ends.values())).T
        self._free = self._high > self._low
        self.size = int(self._free.sum())
        if not self.size:
            raise InputError("Option 'bounds' leaves nothing to choose; give one a (low, high).")

    def settings(self, x: np.ndarray) -> np.ndarray:
        """In the user's units, the fixed ones included."""
        share = np.zeros(len(self.names))
        share[self._free] = np.clip(x, 0, 1)
        return self._low + share * (self._high - self._low)

    def formula(self, given: Formula, owner: str) -> Callable[[Mapping[str, np.ndarray]], Any]:
        """A function of what `outcomes` gives. A constraint becomes the margin that it leaves."""
        if callable(given):
            return given
        names = [*self._problem.names, *self._problem.equations.parameters, *self.names, "t"]
        leaves = {name: leaf("outcome", name) for name in names}
        term = parsed(given, leaves, f"the {owner}")
        if owner == "constraint":
            if term.operation not in ("less", "less_equal"):
                raise InputError(
                    f"The constraint must be one inequality such as 'C < 0.2', not {given!r}."
                )
            term = term.parts[1] - term.parts[0]  # type: ignore[operator]
        return lambda found: evaluated([term], {leaves[name]: found[name] for name in leaves})[0]

    def outcomes(self, x: np.ndarray, draws: Draws) -> dict[str, np.ndarray]:
        """The quantities, parameters and settings by draw."""
        problem, settings = self._problem, dict(zip(self.names, self.settings(x), strict=True))
        time, found = settings.pop(problem.options["time"]), dict(settings)
        record, run = one_run(problem, self._experiment, settings)
        levels = draws.levels(problem, record.asking(run, time, np.arange(len(problem.names))))
        found |= zip(
            problem.equations.parameters, draws.theta(problem, [run])[:, 0].T, strict=False
        )
        found |= zip(problem.names, levels.T, strict=True)
        return found | {problem.options["time"]: time, "t": time}


type Judge = Callable[[np.ndarray, Draws], np.ndarray]
"""The gain and the constraint's margin by draw; -inf after a failed solve."""


def _best(
    judge: Judge,
    draws: Draws,
    points: np.ndarray,
    screened: np.ndarray,
    summary: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Polish the best of the `points`; NaN if nothing meets the constraint."""
    known = {x.tobytes(): summary(own) for x, own in zip(points, screened, strict=True)}
    rough = np.array(list(known.values()))
    if not (finite := np.isfinite(rough).all(1)).any():
        return np.full(points.shape[1], np.nan)
    scale = np.where(np.ptp(rough[finite], axis=0) > 0, np.ptp(rough[finite], axis=0), 1.0)
    floor = rough[finite].min(0) / scale - _WALL

    def scaled(x: np.ndarray) -> np.ndarray:
        if x.tobytes() not in known:
            known[x.tobytes()] = summary(judge(x, draws))
        return np.maximum(known[x.tobytes()] / scale, floor)

    def leader() -> np.ndarray:
        ranks = {x: (min(margin, 0), gain) for x, (gain, margin) in known.items()}
        return np.frombuffer(max(ranks, key=ranks.__getitem__))

    # A little inside the constraint, so that the last step of the polish meets it.
    limits = {"type": "ineq", "fun": lambda x: scaled(x)[1] - 1e-7}
    options = {"eps": 1e-5, "ftol": 1e-10, "maxiter": 40}
    cube = [(0, 1)] * points.shape[1]
    minimize(
        lambda x: -scaled(x)[0],
        leader().copy(),
        method="SLSQP",
        bounds=cube,
        constraints=limits,
        options=options,
    )
    return leader() if known[leader().tobytes()][1] >= 0 else np.full(points.shape[1], np.nan)


def optimise(
    process: Process,
    draws: Draws,
    typical: Draws,
    objective: Formula,
    constraint: Formula | None,
    sign: int,
    quantile: float | None,
    chance: float,
) -> Optimum:
    """See `OdeFit.optimize`. The objective times `sign` is maximised."""
    gain = process.formula(objective, "objective")
    margin = (lambda _: 1.0) if constraint is None else process.formula(constraint, "constraint")

    def judge(x: np.ndarray, own: Draws) -> np.ndarray:
        found, judged = process.outcomes(x, own), np.empty((2, len(own.shared)))
        judged[0], judged[1] = sign * gain(found), margin(found)
        return np.where(np.isnan(judged), -np.inf, judged)

    def summary(judged: np.ndarray) -> np.ndarray:
        centre = judged[0].mean()
        if quantile is not None:
            share = quantile if sign > 0 else 1 - quantile
            centre = np.quantile(judged[0], share, method="nearest")
        return np.array([centre, np.quantile(judged[1], 1 - chance, method="lower")])

    points = qmc.Sobol(process.size, rng=0).random_base2(int(np.log2(_SCREEN * process.size)))
    points = np.vstack([points, np.zeros(process.size), np.ones(process.size)])
    screened = np.array([judge(x, draws) for x in points])
    best = _best(judge, draws, points, screened, summary)
    if np.isnan(best).any():
        what = "can be solved" if constraint is None else f"meet the constraint at {chance:g}"
        raise InputError(f"No settings were found within the bounds that {what}.")
    plug_in = _best(judge, typical, points, np.array([judge(x, typical) for x in points]), summary)
    count = min(_OWN_OPTIMA, len(draws.shared))
    own = [
        _best(judge, draws.take([i]), points, screened[..., [i]], summary)
        for i in np.arange(count) * len(draws.shared) // count
    ]
    there = judge(best, draws)
    other = np.full_like(there, np.nan) if np.isnan(plug_in).any() else judge(plug_in, draws)
    return Optimum(
        pd.Series(process.settings(best), process.names),
        float(sign * summary(there)[0]),
        sign * there[0],
        float(np.mean(there[1] >= 0)),
        pd.DataFrame([process.settings(x) for x in own], columns=process.names),
        pd.Series(process.settings(plug_in), process.names),
        float(sign * summary(other)[0]),
        float(np.mean(other[1] >= 0)),
        float(summary(there)[0] - summary(other)[0]),
    )
