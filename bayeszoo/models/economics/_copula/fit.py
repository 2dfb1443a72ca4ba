"""What can be asked of two series with moving dependence."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayeszoo.errors import InputError, check_count, choose, unknown
from bayeszoo.inference import units
from bayeszoo.inference.copula.draws import Laws, State
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.kernels.copula import margins, series
from bayeszoo.inference.result import POINTWISE_CELLS
from bayeszoo.inference.sampling import generator
from bayeszoo.models.economics._copula.backtest import Backtest
from bayeszoo.models.economics._copula.days_fit import Days, DaysFit
from bayeszoo.models.economics._copula.measures import measures
from bayeszoo.models.economics._risk import checked_levels, tail_risk

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_AHEAD = 260

_SCENARIOS, _DAILY_SCENARIOS = 200_000, 8_000  # for one horizon, and for each day of a backtest
_INNER = ["mean_z", "news_share", "fall_share", "nu_excess", "copula_nu_excess"]


class CopulaFit(DaysFit):
    """Losses are minus the weighted sum of the returns, in their units. `rows` are later days."""

    def quantities(self) -> xr.Dataset:
        """The margins' and the copula's parameters."""
        return super().quantities().drop_vars(_INNER, errors="ignore")

    def _some_draws(self) -> xr.Dataset:
        return self.thinned(POINTWISE_CELLS)

    def _paths(self, days: Days, laws: Laws) -> dict[str, np.ndarray]:
        state = days.state(laws)
        link = series.link_of(laws.by_term, state.drift, days.implied[days.places])
        found = measures(laws.family, link, laws.by_term[series.SHAPE])
        return found | {"volatility": np.sqrt(np.moveaxis(state.variance, 0, -1))}

    def paths(self, rows: Any = None) -> xr.Dataset:
        """Some 1,000 draws of each day's dependence and volatilities, as known the day before.

        They are `correlation`, Kendall's `tau`, `lower_tail`, `upper_tail` and `volatility`.
        """
        days, posterior = self._days(rows, outcomes=False), self._some_draws()
        units.check_size("The paths", posterior, 6 * len(days.places))
        return self._labelled(posterior, self._paths(days, self._laws(posterior)), days.labels)

    def _tomorrow(self, rows: Any) -> Days:
        days = self._days(rows)
        return days._replace(places=days.places[[np.argmax(days.places)]] + 1)

    def _ahead(
        self, laws: Laws, days: int, rows: Any, cases: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Returns by (day, series, draw, case). The implied correlation stays at its latest."""
        check_count("days", days, 1, MOST_AHEAD)
        first = self._tomorrow(rows)
        state = State(*(np.repeat(own, cases, -1) for own in first.state(laws)))
        return laws.paths(state, np.repeat(first.implied[first.places], days), rng)

    def forecast(self, days: int = 1, rows: Any = None, *, random_seed: Any = None) -> xr.DataArray:
        """Joint draws of the returns on the next `days`, numbered from 1."""
        posterior = self.idata["posterior"].to_dataset()
        values = self._ahead(self._laws(posterior), days, rows, 1, generator(random_seed))
        values = np.moveaxis(values[..., 0], -1, 0)
        return self._labelled(posterior, {"r": values}, np.arange(1, days + 1))["r"]

    def _weights(self, weights: Any) -> np.ndarray:
        columns = self.options["columns"]
        if isinstance(weights, Mapping | pd.Series):
            for name in dict(weights).keys() - set(columns):
                raise unknown("series", name, columns)
            weights = [weights.get(name, 0) for name in columns]
        values = np.asarray(weights)
        if values.shape != (2,) or values.dtype.kind not in "fiu" or not np.isfinite(values).all():
            raise InputError(f"The weights must be two numbers, for {columns}, not {weights!r}.")
        return values.astype(float)

    def risk(
        self, weights: Any = (0.5, 0.5), levels: Any = (0.95, 0.99), days: int = 1, rows: Any = None
    ) -> pd.DataFrame:
        """By level, a portfolio's value at risk and expected shortfall over the next `days`."""
        check_count("days", days, 1, MOST_AHEAD)
        laws, weights = self._laws(self._some_draws()), self._weights(weights)
        cases = -(-_SCENARIOS // len(laws.margins) // (1 + days // 20))
        totals = self._ahead(laws, days, rows, cases, self._rng(1)).sum(0).reshape(2, -1)
        found = dict(
            zip(("value_at_risk", "shortfall"), tail_risk(-weights @ totals, levels), strict=True)
        )
        return pd.DataFrame(found, pd.Index(checked_levels(levels), name="level"))

    def hedge_ratio(self, rows: Any = None) -> pd.Series:
        """For one unit of each series, how much of the other to sell for the least variance."""
        laws = self._laws(self._some_draws())
        cases = -(-_SCENARIOS // len(laws.margins))
        values = self._ahead(laws, 1, rows, cases, self._rng(1)).reshape(2, -1)
        # A heavy tail's variance is known exactly, and would be noisy if simulated.
        variance = self._tomorrow(rows).state(laws).variance.mean((1, 2))
        variance += laws.by_margin[margins.MEAN].var((1, 2))
        return pd.Series(
            np.cov(values)[0, 1] / variance[::-1], self.options["columns"], name="hedge"
        )

    def backtest(
        self, weights: Any = (0.5, 0.5), level: float = 0.99, rows: Any = None
    ) -> Backtest:
        """Each day's loss beside the value at risk of the evening before, with tests.

        Without later `rows` the parameters have seen the days, which flatters the model.
        """
        days, weights, rng = self._days(rows), self._weights(weights), self._rng(2)
        if len(checked_levels(level)) > 1:
            raise InputError(f"A backtest takes one level, not {level!r}.")
        days, laws = days.part(np.argsort(days.places)), self._laws(self._some_draws())
        repeats = -(-_DAILY_SCENARIOS // len(laws.margins))
        at_risk, shortfall = np.concatenate(
            [
                tail_risk(-np.tensordot(weights, own.drawn(laws, rng, repeats), 1), level)
                for own in days.blocks(2 * _DAILY_SCENARIOS)
            ],
            -1,
        )[:, 0]
        loss = -days.returns[days.places] @ weights
        table = {
            "loss": loss,
            "value_at_risk": at_risk,
            "shortfall": shortfall,
            "breach": loss > at_risk,
        }
        seen = bool(days.places[0] < self.units().size)
        return Backtest(pd.DataFrame(table, pd.Index(days.labels, name="day")), level, seen)

    def log_scores(self, rows: Any = None) -> pd.DataFrame:
        """Each day's log predictive density: of each series, the rest (`copula`) and `total`."""
        days, parts = self._days(rows), []
        laws = self._laws(self.thinned(len(days.places)))
        for own in days.blocks(len(laws.margins)):
            terms = own.filtered(laws, margins.DENSITY, "copula")
            terms[2] = terms.sum(0)
            parts.append(special.logsumexp(terms, 1) - np.log(terms.shape[1]))
        first, second, total = np.hstack(parts)
        values = np.column_stack([first, second, total - first - second, total])
        names = [*self.options["columns"], "copula", "total"]
        return pd.DataFrame(values, pd.Index(days.labels, name="day"), names)

    def pit(self, rows: Any = None) -> pd.DataFrame:
        """Each return's rank under its forecast, which is uniform if the margins are right."""
        days, laws = self._days(rows), self._laws(self._some_draws())
        blocks = days.blocks(len(laws.margins))
        ranks = np.hstack(
            [special.ndtr(own.filtered(laws, margins.SCORE)).mean(1) for own in blocks]
        )
        return pd.DataFrame(ranks.T, pd.Index(days.labels, name="day"), self.options["columns"])

    def plot(
        self, kind: str = "correlation", *, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw "correlation", "tau", "tails", "volatility", "backtest", "pit" or "scores".

        Each takes later `rows`; "backtest" also its own options, and "scores" a `rival` fit.
        """
        from bayeszoo.models.economics._copula.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        found = self._paths(self._tomorrow(None), self._laws(self._some_draws()))
        rho, volatility = found["correlation"][:, 0], found["volatility"].mean(0)[0]
        low, high = band(rho).values()
        unit = "%" * (self.options["values"] == "prices")
        each = zip(volatility, self.options["columns"], strict=True)
        return [
            f"Tomorrow's correlation is {rho.mean():.2f} (89% interval {low:.2f} to {high:.2f}).",
            f"Its volatility is {' and '.join(f'{sd:.3g}{unit} for {name}' for sd, name in each)}.",
        ], self.summary().iloc[:, :4]
