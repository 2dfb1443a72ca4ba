"""Leave-future-out cross-validation (Bürkner, Gabry and Vehtari, 2020).

ArviZ's `lfo_cv` takes one joint term a period, which a mean over draws cannot estimate for a wide
panel, and needs every later period's likelihood, which a model with latent states may not have.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLFO

from bayeszoo.datasets.clock import times
from bayeszoo.errors import InputError
from bayeszoo.inference import criteria, psis
from bayeszoo.inference.comparison import doubtful_refits, draw_count, refit_each, refitted
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import Fit
from bayeszoo.inference.sampling import generator

_FEWEST_PERIODS = 2  # to fit


class ELPDDataFuture(ELPDDataLFO):
    """ArviZ's would call each row of a panel a forecast origin."""

    def _header(self) -> str:
        periods = len(np.unique(self.elpd_i["time"]))
        return (
            f"Forecasts one period ahead of {self.n_data_points:,} rows in {periods:,} periods, "
            f"from {self.n_refits + 1} refits."
        )


class Schedule(NamedTuple):
    """The periods in order, each row's place among them or else -1, and the first to be scored."""

    labels: pd.Index
    place: np.ndarray
    first: int

    @classmethod
    def of(cls, fit: Fit, start: Any = None, time: Any = None) -> Self:
        """See `Fit.lfo`."""
        place, labels = _periods(fit, time).factorize(sort=True)
        if len(labels) <= _FEWEST_PERIODS:
            raise InputError(
                "Leave-future-out needs at least three periods, two to fit and one to score, "
                f"and there are {len(labels)}."
            )
        if start is None:
            half = (
                int(np.searchsorted(np.bincount(place + 1)[1:].cumsum(), np.sum(place >= 0) / 2))
                + 1
            )
            return cls(labels, place, min(max(half, _FEWEST_PERIODS), len(labels) - 1))
        try:
            if isinstance(labels, pd.DatetimeIndex):
                start = pd.Timestamp(start)
                start = (
                    start
                    if start.tz and labels.tz
                    else start.tz_localize(None).tz_localize(labels.tz)
                )
            first = int((labels < start).sum())
        except (TypeError, ValueError):
            first = 0
        if not _FEWEST_PERIODS <= first < len(labels):
            raise InputError(
                f"Option 'start' is the first time to be scored, and must be from "
                f"{labels[_FEWEST_PERIODS]} to {labels[-1]}, not {start!r}."
            )
        return cls(labels, place, first)


def _periods(fit: Fit, time: Any) -> pd.Series:
    if (own := fit.periods()) is not None:
        if time is not None:
            raise InputError(f"{fit.name} has a time axis of its own, so it takes no 'time' here.")
        return own
    if fit.reduction:
        raise InputError(
            f"This fit of {fit.name} did not keep the table's rows, which leave-future-out puts in "
            "order; fit the earlier rows, and `score` the later ones."
        )
    if fit.units().size != len(fit.data):
        raise InputError(f"{fit.name} has no time axis, and its unit, the {fit.unit}, is no row.")
    if time is None:
        raise InputError(
            f"{fit.name} has no time axis; give each row's time as the option 'time', or use LOO."
        )
    if not pd.api.types.is_list_like(time):
        if time not in fit.data.columns:
            raise InputError(
                f"{fit.name} did not keep a column {time!r}; give the times themselves, as in "
                f"time=data[{time!r}]."
            )
        return times(fit.data, time)
    if len(time) != len(fit.data):
        raise InputError(f"Option 'time' has {len(time):,} values for {len(fit.data):,} rows.")
    if isinstance(time, pd.Series) and not time.index.equals(fit.data.index):
        raise InputError("The index of 'time' must be that of the fitted rows, in their order.")
    return times(pd.DataFrame({"time": time}, fit.data.index), "time")


def lfo(fit: Fit, schedule: Schedule, random_seed: Any, executor: Any) -> ELPDDataLFO:
    """See `Fit.lfo`."""
    labels, place, period = schedule
    scores, pareto_k = np.full((2, len(place)), np.nan)
    rng, origins, verdicts = generator(random_seed), [], []

    def before(period: int) -> pd.DataFrame:
        return fit.data[(place >= 0) & (place < period)]

    def score_next(skipped: int, past: Fit) -> None:
        now = place == period + skipped
        scores[now] = past.score(fit.data[now])

    while period < len(labels):
        past = refitted(fit, before(period), rng, executor)
        later = np.flatnonzero(place >= period)
        origins.append(period)
        verdicts.append(past.diagnose().ok)
        if (terms := past.one_step(fit.data.iloc[later])) is None:
            # Every period needs a refit, so none has to wait for another.
            score_next(0, past)
            rest = range(period := period + 1, len(labels))
            tables = zip(map(before, rest), rng.spawn(len(rest)), strict=True)
            verdicts += refit_each(fit, tables, score_next, executor)
            origins += rest
            break
        psis.check_draws(len(terms))
        carried = np.zeros(len(terms))  # the log likelihood of the periods since the refit
        while period < len(labels):
            now = place[later] == period
            own = terms[:, now].T
            found, k = psis.mean_without(np.broadcast_to(-carried, own.shape), own)
            if period > origins[-1] and not k[0] <= psis.largest_k(len(terms)):
                break
            scores[later[now]], pareto_k[later[now]] = found, k
            carried += own.sum(0)
            period += 1
    scored = (place >= schedule.first) & ~fit.starting_rows()
    coords = {"row": plain_labels(fit.data.index[scored]), "time": ("row", labels[place[scored]])}
    rows = xr.DataArray(pareto_k[scored], coords, "row", "pareto_k")
    return criteria.estimate(
        ELPDDataFuture,
        scores[scored],
        np.nan,  # the fit to all the data has no forecasts of its own rows
        rows,
        draw_count(past),
        warning=doubtful_refits(fit, verdicts),
        good_k=None if terms is None else psis.largest_k(len(terms)),
        pareto_k=None if terms is None else rows,
        forecast_horizon=1,
        min_observations=schedule.first,
        refits=labels[origins[1:]].to_numpy(),
        n_refits=len(origins) - 1,
    )
