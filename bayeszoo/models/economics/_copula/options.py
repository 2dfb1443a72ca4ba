"""Dependence implied by options: two smiles give the margins, and the cross's the copula."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import optimize, special

from bayeszoo.datasets.clock import times
from bayeszoo.datasets.columns import as_table, column, complete_numbers, first_row
from bayeszoo.datasets.labels import codes
from bayeszoo.errors import InputError, choose
from bayeszoo.inference.kernels.copula import families
from bayeszoo.models.economics._copula.measures import measures

RATES = ("first", "second", "cross")

_COLUMNS = ("rate", "strike", "price", "forward")
_SCORES = np.linspace(-6, 6, 241)
_FOR_A_SMILE = 4  # strikes, one for each of a mixture's parameters
_LARGEST_LINK = 2.6  # a correlation of 0.989, beyond which the grid is too coarse
_CROSS_ERROR = 0.01


def black(forward: Any, strike: Any, sd: Any) -> np.ndarray:
    """The undiscounted price of a call on a lognormal rate."""
    distance = np.log(forward / strike) / sd + sd / 2
    return forward * special.ndtr(distance) - strike * special.ndtr(distance - sd)


class Smile(NamedTuple):
    """A rate over its forward at expiry, as a mixture of two lognormals with mean 1."""

    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    @classmethod
    def at(cls, sd: float, free: np.ndarray) -> Self:
        """A lognormal of this `sd` where the `free` parameters are 0."""
        weights, means = special.softmax([free[0], 0]), np.exp([sd * free[1], 0])
        return cls(weights, means / (weights @ means), sd * np.exp(free[2:]))

    @classmethod
    def fitted(cls, strikes: np.ndarray, prices: np.ndarray) -> Self:
        """By least squares, to calls in units of the forward."""
        sd = np.exp(
            optimize.least_squares(
                lambda x: black(1, strikes, np.exp(x)) / prices.max() - prices / prices.max(), -3.0
            ).x[0]
        )
        if len(np.unique(strikes)) < _FOR_A_SMILE:
            return cls.at(sd, np.zeros(4))

        def errors(free: np.ndarray) -> np.ndarray:
            return 100 * (cls.at(sd, free).calls(strikes) - prices) / sd

        return cls.at(sd, optimize.least_squares(errors, [0, 0, 0.3, -0.3], bounds=(-3, 3)).x)

    def calls(self, strikes: np.ndarray) -> np.ndarray:
        """Their prices."""
        return black(self.means, strikes[:, None], self.sds) @ self.weights

    def at_scores(self, scores: np.ndarray) -> np.ndarray:
        """The quantiles of these normal scores."""
        centres = np.log(self.means) - self.sds**2 / 2
        logs = np.linspace((centres - 7 * self.sds).min(), (centres + 7 * self.sds).max(), 4001)
        standard = (logs[:, None] - centres) / self.sds
        below, above = (special.ndtr(sign * standard) @ self.weights for sign in (1, -1))
        reached = np.where(below < above, special.ndtri(below), -special.ndtri(above))
        return np.exp(np.interp(scores, reached, logs))


def _one_day(calls: list[tuple[np.ndarray, np.ndarray]], family: int) -> dict[str, float]:
    # The two grids are out of step, so that a payoff's kink does not run along the nodes.
    grids = _SCORES, _SCORES * 1.037
    first, second = (
        Smile.fitted(*own).at_scores(grid) for own, grid in zip(calls, grids, strict=False)
    )
    strikes, prices = calls[2]
    # In the common currency, a call on the cross exchanges the first currency for the second.
    payoffs = np.maximum(second - strikes[:, None, None] * first[:, None], 0).reshape(
        len(strikes), -1
    )
    x, y = (own.ravel() for own in np.meshgrid(*grids, indexing="ij"))

    def errors(free: np.ndarray) -> np.ndarray:
        density = families.log_copula(family, float(free[-1]), x, y, np.full(len(x), free[0]))[0]
        return (payoffs @ special.softmax(density - (x**2 + y**2) / 2) - prices) / prices.max()

    mixed = int(family == families.GUMBEL)
    bounds = [-_LARGEST_LINK - 4 * mixed, 0][: 1 + mixed], [_LARGEST_LINK, 1][: 1 + mixed]
    best = optimize.least_squares(errors, [0.5, 0.5][: 1 + mixed], bounds=bounds)
    found = {name: float(value) for name, value in measures(family, best.x[0], best.x[-1]).items()}
    own = {"theta": 1 + np.exp(best.x[0]), "upper_share": best.x[-1]} if mixed else {}
    return found | own | {"price_error": float(np.sqrt(np.mean(best.fun**2)))}


def _calls(table: pd.DataFrame) -> pd.DataFrame:
    """Checked calls, with strikes and undiscounted prices in units of their forwards."""
    if ((rate := codes(table, "rate", RATES)) < 0).any():
        raise InputError(
            f"Column 'rate' must hold one of {RATES}, but {first_row(rate < 0, table['rate'])}."
        )
    values = {"discount": np.ones(len(table))}
    for name in (*_COLUMNS[1:], *["discount"] * ("discount" in table)):
        values[name] = complete_numbers(table, name)
        if (bad := values[name] <= 0).any():
            raise InputError(
                f"Column {name!r} must be positive, but {first_row(bad, table[name])}."
            )
    strike, price = (values[name] / values["forward"] for name in ("strike", "price"))
    price = price / values["discount"]
    if (bad := (price <= 1 - strike) | (price >= 1)).any():
        raise InputError(
            "Column 'price' must hold prices of calls, above the forward less the strike and below "
            f"the forward, but {first_row(bad, column(table, 'price'))}."
        )
    return pd.DataFrame(
        {"rate": rate, "strike": strike, "price": price, "forward": values["forward"]}
    )


def _by_rate(calls: pd.DataFrame, family: int, when: str) -> list[tuple[np.ndarray, np.ndarray]]:
    parts = [calls[calls["rate"] == i] for i in range(len(RATES))]
    for name, part, least in zip(
        RATES, parts, (1, 1, 1 + (family == families.GUMBEL)), strict=True
    ):
        if part["strike"].nunique() < least or part["forward"].nunique() > 1:
            raise InputError(
                f"The {name} rate needs calls at {least} or more strikes, of one expiry and so one "
                f"'forward'{when}."
            )
    first, second, cross = (part["forward"].iloc[0] for part in parts)
    if abs(cross * first / second - 1) > _CROSS_ERROR:
        raise InputError(
            f"The cross must be the second rate over the first, with a forward of "
            f"{second / first:.4g}, but has {cross:.4g}{when}."
        )
    return [(part["strike"].to_numpy(), part["price"].to_numpy()) for part in parts]


def implied_dependence(
    calls: Any, copula: Literal["normal", "gumbel_mix"] = "normal", time: str | None = None
) -> pd.DataFrame:
    """The copula under which two exchange rates best price the options on their cross.

    Its `correlation` is what `dynamic_copula` takes as `implied`. `price_error` is the root mean
    square error of the cross's calls, over the dearest.

    Parameters
    ----------
    calls
        European calls of one expiry: `rate` ("first", "second" or "cross"), `strike`, `price`,
        `forward` and, if prices are discounted, the `discount` factor. The first two rates are
        in one currency, and the cross is the second over the first.
    copula
        The mixture needs two strikes of the cross, and several to tell its tails apart.
    time
        A column of dates, each of which gives a row of the result.
    """
    family = choose("copula", copula, {"normal": families.NORMAL, "gumbel_mix": families.GUMBEL})
    table = as_table(as_table(calls, [*_COLUMNS, *[time] * (time is not None)]), ["discount"])
    if not len(table):
        raise InputError("There are no calls.")
    days = times(table, time).to_numpy() if time else np.zeros(len(table), int)
    quotes = {
        day: _by_rate(own, family, f" on {day}" * bool(time))
        for day, own in _calls(table).groupby(days)
    }
    found = {day: _one_day(own, family) for day, own in quotes.items()}
    return pd.DataFrame.from_dict(found, orient="index").rename_axis(time)
