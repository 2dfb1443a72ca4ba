"""Two currencies or other assets whose volatility and dependence move, and their joint risk."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.datasets.currencies import currencies
from bayeszoo.inference.copula.distribution import Dependence, Margins, MovingCopula
from bayeszoo.models.economics._copula.fit import CopulaFit
from bayeszoo.models.economics._copula.options import implied_dependence
from bayeszoo.models.economics._copula.quotes import Quotes, resolve
from bayeszoo.registry import register

__all__ = ["dynamic_copula", "implied_dependence"]


def _degrees(name: str, **dims: Any) -> Any:
    return pm.Deterministic(name, 2 + pm.Gamma(f"{name}_excess", 2, 0.1, **dims), **dims)


def _margins(returns: np.ndarray, shocks: str, asymmetric: bool) -> Margins:
    average = pm.Data("sample_mean", returns.mean(0), dims="series")
    sd = pm.Data("sample_sd", returns.std(0), dims="series")
    mean = pm.Deterministic("mean", 0.1 * sd * pm.Normal("mean_z", dims="series"), dims="series")
    persistence = pm.Beta("persistence", 20, 1.5, dims="series")
    news = persistence * pm.Beta("news_share", 2, 12, dims="series")
    falls = pm.Beta("fall_share", 2, 2, dims="series") if asymmetric else 0.5
    variance = pm.LogNormal("variance", 2 * pt.log(sd), 0.5, dims="series")
    omega = pm.Deterministic("omega", (1 - persistence) * variance, dims="series")
    arch = pm.Deterministic("arch", 2 * news * (1 - falls), dims="series")
    garch = pm.Deterministic("garch", persistence - news, dims="series")
    leverage = pm.Deterministic("leverage", 2 * (news - arch), dims="series") if asymmetric else 0.0
    # The day before the first has the mean squared residual, as its variance and as its shock.
    first = omega + (arch + leverage / 2 + garch) * (sd**2 + (average - mean) ** 2)
    nu = _degrees("nu", dims="series") if shocks == "t" else np.inf
    return Margins(mean, omega, arch, leverage, garch, first, nu)


def _dependence(copula: str, static: bool, implied: bool) -> Dependence:
    level, loading = pm.Normal("level", 0, 1), pm.Normal("loading", 0, 1) if implied else 0.0
    reaction = 0.0 if static else pm.HalfNormal("reaction", 0.1)
    memory = 0.0 if static else pm.Beta("memory", 20, 1.5)
    if copula == "gumbel_mix":
        # The correlation that goes with Kendall's tau at the level, which is its sigmoid.
        centre, shape = pt.sin(np.pi / 2 * pt.sigmoid(level)), pm.Beta("upper_share", 2, 2)
    else:
        centre, shape = pt.tanh(level), _degrees("copula_nu") if copula == "t" else 0.0
    return Dependence(level, reaction, memory, centre, loading, shape)


@register(
    result=CopulaFit,
    resolve=resolve,
    example=lambda: (
        currencies(),
        {"columns": ["dollar", "euro"], "values": "prices", "time": "date"},
    ),
)
def dynamic_copula(
    data: pd.DataFrame,
    *,
    columns: Sequence[str],
    values: Literal["prices", "returns"],
    time: str | None = None,
    copula: Literal["normal", "t", "gumbel_mix"] = "normal",
    static: bool = False,
    shocks: Literal["t", "normal"] = "t",
    asymmetric: bool = False,
    implied: str | None = None,
    volatilities: Sequence[str] | None = None,
) -> pm.Model:
    """GARCH margins and a copula whose parameter follows the past, all in one graph.

    The equations and priors are ours. For each series and day::

        r = mean + sqrt(h) e,   h' = omega + arch (r - mean)^2 + garch h,   q = Phi^-1(cdf(e))
        (q1, q2) ~ copula(level + g + loading (yesterday's implied dependence))
        g' = memory g + reaction (q1 q2 - its usual value at the level)

    Parameters
    ----------
    columns
        The two series. Quote exchange rates in one currency, such as yen a dollar and yen a euro.
    values
        What they hold. "prices" become 100 times the log return, and "returns" stay as they are.
    time
        The column of dates. Without one the rows must run from the oldest to the newest.
    copula
        "normal" has no tail dependence, and "t" the same in both tails. "gumbel_mix" learns its
        split between the tails, and must be positive.
    static
        Leave g out, so that the dependence does not follow past returns.
    shocks
        The law of e, which has variance 1.
    asymmetric
        Add `leverage` to `arch` after a fall (the GJR form).
    implied
        A column of correlations implied by options, as known at the end of that row's day.
    volatilities
        In its place, three columns of implied volatilities: of the two series, then of their cross.
    """
    quotes = Quotes.of(data, columns, values, time, implied, volatilities)
    with pm.Model(coords={"day": quotes.days, "series": list(columns)}) as model:
        MovingCopula(
            "r",
            _margins(quotes.returns, shocks, asymmetric),
            _dependence(copula, static, bool(implied or volatilities)),
            pm.Data("implied_before", quotes.regressor(quotes.usual)[:-1], dims="day"),
            copula,
            observed=pm.Data("returns", quotes.returns, dims=("day", "series")),
            dims=("day", "series"),
        )
    return model
