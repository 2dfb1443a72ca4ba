"""Design floods by season, which agree with the annual one, from a dated flow series."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo import datasets
from bayeszoo.distributions.arrivals import Arrivals
from bayeszoo.distributions.extremes import GenPareto
from bayeszoo.distributions.floored import FlooredNormal, least_log_scale
from bayeszoo.inference.held import held
from bayeszoo.models.environment._floods.families import tail_prior
from bayeszoo.models.environment._seasons.calendar import harmonics, names_of, season_of, starts_of
from bayeszoo.models.environment._seasons.events import Events
from bayeszoo.models.environment._seasons.fit import SeasonFit
from bayeszoo.models.environment._seasons.process import RATE_WAVES, SCALE_WAVES
from bayeszoo.models.environment._seasons.resolve import resolve
from bayeszoo.registry import register


def _waves(name: str, count: int, size: float) -> Tensor:
    """The weights of `harmonics(count)`, which shrink to 0 if the data let them."""
    pm.modelcontext(None).add_coord(f"{name}_wave", range(2 * count))
    weights = pm.HalfNormal(f"{name}_size", size) * pm.Normal(f"{name}_z", dims=f"{name}_wave")
    return pm.Deterministic(f"{name}_waves", weights, dims=f"{name}_wave")


@register(
    result=SeasonFit,
    resolve=resolve,
    example=lambda: (datasets.load("river"), {"outcome": "flow", "time": "date"}),
)
def seasonal_floods(
    data: pd.DataFrame,
    *,
    outcome: str,
    time: str,
    threshold: float | None = None,
    per_year: float = 3.0,
    separation: float | None = None,
    catchment: float | None = None,
    observed: Sequence[str] | None = None,
    year_start: int | None = None,
    seasons: Sequence[str] | Sequence[Any] | None = None,
    rate: Literal["smooth", "steps"] = "smooth",
    magnitudes: Literal["seasonal", "common"] = "seasonal",
    year_effect: bool = False,
) -> pm.Model:
    """Floods over a threshold arrive at a rate, and with a size, that change through the year.

    The source gives no equations, so these are ours::

        floods ~ a Poisson process over the days observed,  log rate(day) = log_rate + 3 harmonics
        peak ~ GenPareto(threshold, sigma(day), xi),        log sigma(day) = log_sigma + 2 harmonics
        xi + 0.5 ~ Beta(9, 6)

    Parameters
    ----------
    outcome
        The column of flows. A day's largest counts, and a day without one is not observed.
    time
        The column of dates.
    threshold
        The flow above which a peak is a flood; by default set by `per_year`.
    per_year
        How many floods a year the default threshold leaves.
    separation
        The least days between two floods; by default 7, or set by `catchment`. 0 keeps every day.
    catchment
        Its area in km2, which makes the separation 5 days plus the log of the square miles.
    observed
        If the data are only a list of peaks: the first and last date of each period it covers.
    year_start
        The water year's first month; by default that of the lowest flows.
    seasons
        Each season's first month, or month and day, as in [5, "10-15"]; by default two are found.
    rate
        "smooth", or constant "steps" within the `seasons`.
    magnitudes
        Whether the floods' size is "seasonal", or "common" to the whole year.
    year_effect
        Whether years are wet or dry as a whole, by a gamma factor on their rate.
    """
    events = Events.of(data, locals())
    peaks, day, year = (events.floods[name].to_numpy() for name in ("peak", "day", "year"))
    excess, typical = peaks - threshold, held(np.log(len(peaks) / events.length))
    with pm.Model(coords={"water_year": events.years, "flood": events.floods.index}) as model:
        if rate == "steps":
            model.add_coord("season", names_of(starts := starts_of(seasons)))
            log_rate = pm.Normal("log_rate", typical, 1.5, dims="season")[season_of(starts)]
        else:
            swing = harmonics(RATE_WAVES) @ _waves("rate", RATE_WAVES, 1)
            log_rate = pm.Normal("log_rate", typical, 1) + swing
        daily = pt.exp(log_rate) / 365.25
        law, extra = pm.Poisson, {}
        if year_effect:
            law, extra = pm.NegativeBinomial, {"alpha": pm.HalfNormal("year_sd", 0.5) ** -2}
        expected = events.exposure @ daily
        law("count", mu=expected, observed=events.counts, dims="water_year", **extra)
        Arrivals("day", daily, events.exposure, year, observed=day, dims="flood")

        xi, swing = tail_prior("xi"), held(np.zeros(len(day)))
        if magnitudes == "seasonal":
            swing = harmonics(SCALE_WAVES)[day] @ _waves("scale", SCALE_WAVES, 0.3)
        floor = least_log_scale(xi, (excess / pt.exp(swing)).max(), 0)
        sigma = pt.exp(FlooredNormal("log_sigma", held(np.log(excess.mean())), 1, floor) + swing)
        GenPareto("peak", held(threshold), sigma, xi, observed=peaks, dims="flood")
    return model
