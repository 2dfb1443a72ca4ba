"""Forecasts of the fitted readings from the times before them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayeszoo.errors import InputError, check_count
from bayeszoo.inference import criteria, psis
from bayeszoo.inference.comparison import doubtful_refits, refitted
from bayeszoo.inference.future import ELPDDataFuture, Schedule
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.spacetime.kalman import Readings
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.spacetime.ahead import Forecaster
from bayeszoo.inference.spacetime.filtering import System, part
from bayeszoo.models.environment._downscaling.validation import losses, scorecard

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

    from bayeszoo.models.environment._downscaling.fit import FusionFit

MOST_HORIZON = 24


class _Replay:
    """A refit to the rows up to step `origin`, which then takes in the later ones step by step."""

    def __init__(
        self, fit: "FusionFit", origin: int, rng: np.random.Generator, executor: Any = None
    ) -> None:
        past = fit.design.steps(fit.data) <= origin
        known = fit.sample.take(fit.sample.steps <= origin)
        if len(np.unique(known.points, axis=0)) < 3:
            raise InputError("Before 'start' there must be readings at 3 places; start later.")
        self.refit = refitted(fit, fit.data[past], rng, executor)
        self.sample = self.refit.design.sample(fit.data).readings()
        network, self._steps = self.sample.network(), fit.sample.steps
        self.readings = network.readings
        draws = self.refit.terms(self.refit.thinned())
        systems = [System(terms, network.distance) for terms in draws]
        self.done = len(known.rows)
        self.filter = Forecaster(systems, part(self.readings, slice(self.done)))
        self.carried = np.zeros(len(draws))  # the log density of the steps since the refit

    def at(self, step: int) -> tuple[slice, Readings]:
        """Where a step's readings lie in the sample, and those."""
        rows = slice(*self._steps.searchsorted([step, step + 1]))
        return rows, part(self.readings, rows)

    def advance(self, step: int) -> None:
        """Take in the readings up to this step."""
        while self.done < len(self._steps) and self._steps[self.done] <= step:
            rows, readings = self.at(self._steps[self.done])
            self.carried, self.done = self.carried + self.filter.observe(readings), rows.stop


def _scored_steps(fit: "FusionFit", schedule: Schedule, horizon: int) -> np.ndarray:
    check_count("horizon", horizon, 1, MOST_HORIZON)
    return np.unique(fit.sample.steps)[schedule.first :]


def lfo(
    fit: "FusionFit", schedule: Schedule, horizon: int, random_seed: Any, executor: Any
) -> "ELPDData":
    """Unlike in `future.lfo`, a step's rows are dependent: the weights take their joint density."""
    steps, rng = _scored_steps(fit, schedule, horizon), generator(random_seed)
    scores, pareto_k = np.full((2, len(fit.data)), np.nan)
    replay, origins = _Replay(fit, steps[0] - horizon, rng, executor), []
    verdicts, count = [replay.refit.diagnose().ok], len(replay.carried)
    psis.check_draws(count)

    def scored(step: int) -> tuple[np.ndarray, np.ndarray]:
        readings = replay.at(step)[1]
        own = stats.norm.logpdf(readings.values, *replay.filter.forecast(readings)).T
        return psis.mean_without(np.broadcast_to(-replay.carried, own.shape), own)

    for period, step in enumerate(steps, schedule.first):
        replay.advance(step - horizon)
        found, k = scored(step)
        if not k[0] <= psis.largest_k(count):
            replay = _Replay(fit, step - horizon, rng, executor)
            verdicts.append(replay.refit.diagnose().ok)
            origins.append(period)
            found, k = scored(step)
        rows = fit.sample.rows[replay.at(step)[0]]
        scores[rows], pareto_k[rows] = found, k
    labels, place, first = schedule
    kept = place >= first
    coords = {"row": plain_labels(fit.data.index[kept]), "time": ("row", labels[place[kept]])}
    by_row = xr.DataArray(pareto_k[kept], coords, "row", "pareto_k")
    facts: dict[str, Any] = {"forecast_horizon": horizon, "min_observations": first}
    facts |= {"good_k": psis.largest_k(count), "pareto_k": by_row}
    facts |= {"refits": labels[origins].to_numpy(), "n_refits": len(origins)}
    warning = doubtful_refits(fit, verdicts)
    return criteria.estimate(_Ahead, scores[kept], np.nan, by_row, count, warning=warning, **facts)


class _Ahead(ELPDDataFuture):
    def _header(self) -> str:
        ahead = "one step" if self.forecast_horizon == 1 else f"{self.forecast_horizon} steps"
        return super()._header().replace("one period", ahead)


def backtest(fit: "FusionFit", schedule: Schedule, horizon: int, random_seed: Any) -> pd.DataFrame:
    """See `FusionFit.backtest`. Persistence needs a reading at the origin, so all methods do."""
    steps, rng = _scored_steps(fit, schedule, horizon), generator(random_seed)
    design, data, sample = fit.design, fit.data, fit.sample
    replay, levels = _Replay(fit, steps[0] - 1, rng), design.levels(data)[:, 0]
    doubtful_refits(fit, [replay.refit.diagnose().ok])
    before = np.array([design.lagged(data, lag)[sample.rows] for lag in range(1, horizon + 1)])
    values, site = data[design.outcome].to_numpy(), pd.factorize(data[design.site])[0][sample.rows]
    parts: dict[tuple[int, str], list[pd.DataFrame]] = {}
    for origin in np.unique(steps[:, None] - np.arange(1, horizon + 1)):
        if origin < steps[0] - 1:
            continue
        replay.advance(origin)
        window = np.arange(*sample.steps.searchsorted([origin + 1, origin + horizon + 1]))
        lag = sample.steps[window] - origin
        draws = replay.filter.drawn(part(replay.readings, window), rng) + replay.sample.mu[window]
        start = before[lag - 1, window]
        usable = (start >= 0) & ~np.isnan(levels[start])
        if design.differenced:
            leads_to = (site[window, None] == site[window]) & (lag[:, None] <= lag)
            draws, usable = levels[start] + draws @ leads_to, usable & (leads_to.sum(0) == lag)
        rows = sample.rows[window]
        methods = {"downscaler": design.restored(draws), "persistence": values[None, start]}
        if design.forecast is not None:
            methods["raw model"] = data[design.forecast].to_numpy()[None, rows]
        for name, own in methods.items():
            for ahead, table in losses(own[:, usable], values[rows][usable]).groupby(lag[usable]):
                parts.setdefault((ahead, name), []).append(table)
    if not parts:
        raise InputError(f"From 'start' on, no site has two readings within {horizon} steps.")
    return scorecard(dict(sorted(parts.items(), key=lambda item: item[0])), ["ahead", "method"])
