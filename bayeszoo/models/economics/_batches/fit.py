"""What can be asked of a fit of counts in batches."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import optimize

from bayeszoo.errors import InputError, check_positive, check_share, choose
from bayeszoo.inference.diagnostics import BAND, Truncation, band
from bayeszoo.inference.sampling import generator
from bayeszoo.models.economics._batches.draws import Draws
from bayeszoo.models.economics._batches.rows_fit import RowsFit
from bayeszoo.models.economics._batches.ruin import SMALLEST, Surplus
from bayeszoo.models.economics._risk import checked_levels, tail_risk

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FUTURES, _CELLS = 200_000, 20_000_000
_PRESSING = 0.1  # the share of all claims that come in the largest free batch


def _table(draws: np.ndarray, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({"mean": draws.mean(0)} | band(draws), index)


class BatchFit(RowsFit):
    """Batch sizes, rates, losses and ruin. Intervals hold 89%.

    Where a method takes `rows`, they are the business of one unit of time, with their exposures. By
    default that is one unit of exposure of the fitted mix. Money is in the units of `claims`, or
    without that column in mean claims, which are then exponential.
    """

    correlated = True

    @cached_property
    def _rate(self) -> np.ndarray:
        """By draw, the expected count in a unit of the fitted rows' exposure."""
        totals = [own.means(self._rows).sum(1) for own in self._draws.split(len(self.data))]
        return np.concatenate(totals) / self._rows.exposure.sum()

    def quantities(self) -> xr.Dataset:
        """The overall `rate`, the order `k`, and the regression in the user's units."""
        found = {"rate": self._by_draw(self._rate)}
        if self._order_chances is not None:
            found["k"] = self._by_draw((self._draws.rates > 0).sum(1))
        found["intercept"] = self._by_draw(self._draws.intercept)
        hidden = ["baseline", "slopes", "z", "sticks"]
        rest = self.idata["posterior"].to_dataset().drop_vars(hidden, errors="ignore")
        return xr.Dataset(found | dict(rest.data_vars))

    def truncation(self) -> Truncation | None:
        """It binds where k is at it, or a tenth of the claims come in the largest free batch."""
        if (chances := self._order_chances) is not None:
            return Truncation(chances.shape[1], float(chances[:, -1].mean()))
        if "sticks" not in self.model.named_vars:
            return None
        size = self._draws.rates.shape[1]
        return Truncation(size, float((size * self._draws.rates[:, -1] > _PRESSING).mean()))

    def orders(self) -> pd.Series:
        """The posterior probability of each order k."""
        if self._order_chances is None:
            raise InputError("The order is estimated only with law='order_k' and no `order`.")
        chances = self._order_chances.mean(0)
        return pd.Series(chances, pd.RangeIndex(1, len(chances) + 1, name="k"), name="probability")

    def _batched(self) -> Draws:
        if self.options["law"] == "negative_binomial":
            raise InputError(
                "The negative binomial spreads the rows' rates, and has no batches and no law in "
                "continuous time; for a long tail of batch sizes, fit law='free'."
            )
        return self._draws

    def batch_sizes(self) -> pd.DataFrame:
        """The chance that a batch has each size."""
        rates = self._batched().rates
        sizes = pd.RangeIndex(1, rates.shape[1] + 1, name="size")
        return _table(rates / rates.sum(1, keepdims=True), sizes)

    def rate_ratios(self) -> pd.DataFrame:
        """Per unit of a number, or against a label's first level."""
        logs = self._draws.coefficients
        found = {"median": np.median(logs, 0)} | band(logs)
        with np.errstate(over="ignore"):  # per unit of a covariate whose whole range is tiny
            return np.exp(pd.DataFrame(found, pd.Index(self.book.terms, name="term")))

    def rates(self, rows: Any = None) -> pd.DataFrame:
        """For each of these or the fitted rows, the expected count in a unit of exposure."""
        table = self.data if rows is None else self.new_rows(rows)
        if self.book.exposure is not None:
            table = table.copy()
            table[self.book.exposure] = 1.0
        read, rng = self.book.read(table, outcomes=False), self._rng(1)
        runs = [slice(at, at + 500) for at in range(0, len(table), 500)]
        return pd.concat([_table(self._draws.means(read.at(r), rng), table.index[r]) for r in runs])

    def frequencies(self) -> pd.DataFrame:
        """How many rows have each count, and how many are expected to, by simulation.

        Beside the model's interval are a Poisson and a negative binomial law about its mean rates.
        The last count stands for all from it up.
        """
        rows, rng, total = self._rows, self._rng(2), len(self._draws.tau)
        top = rows.counts.max() + 1
        copies = int(np.clip(_CELLS // 4 // max(len(self.data), top), 20, 2000))
        draws = self._draws.at(np.linspace(0, total - 1, copies).astype(int))
        parts = list(draws.split(len(self.data)))

        def tally(counts: np.ndarray) -> np.ndarray:
            return np.bincount(np.minimum(counts, top), minlength=top + 1)

        own = [tally(x) for p in parts for x in p.counts(rng, p.mixed(rng, p.means(rows)))]
        mean: Any = sum(part.means(rows).sum(0) for part in parts)
        mean *= max(rows.counts.sum(), 0.5) / mean.sum()

        def loss(log_spread: float) -> float:
            law = draws.at(slice(1))._replace(heterogeneity=np.exp([[log_spread]]))
            return -law.of_counts(mean[None], rows.counts)[0].sum()

        spread = np.exp(optimize.minimize_scalar(loss, bounds=(-12, 8)).x)
        table = _table(np.array(own), pd.RangeIndex(top + 1, name="count"))
        table.insert(0, "observed", tally(rows.counts))
        for name, h in {"poisson": 1e-12, "negative_binomial": spread}.items():
            drawn = (rng.poisson(rng.gamma(1 / h, h * mean)) for _ in range(copies))
            table[name] = sum(map(tally, drawn)) / copies
        return table.rename(columns={"mean": "expected"})

    def _expected(self, rows: Any, rng: np.random.Generator, copies: int = 1) -> np.ndarray:
        """By (draw, copy), the Poisson mean of all the claims in a unit of time."""
        draws = self._draws
        if rows is None:
            return draws.mixed(rng, np.tile(self._rate[:, None], copies))
        read, totals = self.book.read(self.new_rows(rows), outcomes=False), []
        for part in draws.split(len(read.counts)):
            means = (part.mixed(rng, part.means(read, rng)).sum(1) for _ in range(copies))
            totals.append(np.column_stack(list(means)))
        return np.concatenate(totals)

    def losses(
        self, rows: Any = None, *, levels: Any = (0.9, 0.99, 0.995), random_seed: Any = 0
    ) -> pd.DataFrame:
        """The value at risk and the expected shortfall of all that is paid in a unit of time.

        They come from 200,000 simulated futures, spread over the posterior.
        """
        levels, rng, draws = checked_levels(levels), generator(random_seed), self._draws
        rows = None if rows is None else self.new_rows(rows)
        futures, size = -(-_FUTURES // len(draws.tau)), 1 if rows is None else len(rows)
        copies = int(np.clip(_CELLS // (size * len(draws.tau)), 1, futures))
        means = self._expected(rows, rng, copies)[:, np.arange(futures) % copies]
        paid = draws.paid(rng, draws.counts(rng, means)).ravel()
        at_risk, shortfall = tail_risk(paid, levels)
        found = {"value_at_risk": at_risk, "expected_shortfall": shortfall, "mean": paid.mean()}
        return pd.DataFrame(found, pd.Index(levels, name="level"))

    def _surplus(self, premium: Any, loading: Any, rows: Any, horizon: Any) -> Surplus:
        draws = self._batched()
        if (premium is None) == (loading is None):
            raise InputError("Give either the `premium` in a unit of time, or its `loading`.")
        for name, value in {"premium": premium, "loading": loading, "horizon": horizon}.items():
            if value is not None:
                check_positive(name, value)
        expected = self._expected(rows, self._rng(3))
        if premium is None:  # one price, set without knowing which draw is true
            premium = (1 + loading) * (expected * draws.mean_claim).mean()
        return Surplus(expected * draws.rates, draws.claim_shape, premium / draws.mean_claim)

    def _ruin(self, capital: Any, surplus: Surplus, horizon: Any) -> tuple[np.ndarray, np.ndarray]:
        amounts = np.atleast_1d(capital)
        plain = amounts.ndim == 1 and amounts.dtype.kind in "iuf" and 0 < amounts.size <= 1000
        if not (plain and (np.isfinite(amounts) & (amounts >= 0)).all()):
            raise InputError(
                f"The capital must be 1 to 1,000 amounts of 0 or more, not {capital!r}."
            )
        return amounts, surplus.ruin(amounts / self._draws.mean_claim, horizon)

    def ruin_draws(
        self,
        capital: Any,
        *,
        premium: float | None = None,
        loading: float | None = None,
        rows: Any = None,
        horizon: float | None = None,
    ) -> xr.DataArray:
        """The chance of ruin under each draw. The arguments are those of `ruin`."""
        surplus = self._surplus(premium, loading, rows, horizon)
        amounts, chances = self._ruin(capital, surplus, horizon)
        return self._by_draw(chances, capital=amounts).rename("ruin")

    def ruin(
        self,
        capital: Any,
        *,
        premium: float | None = None,
        loading: float | None = None,
        rows: Any = None,
        horizon: float | None = None,
    ) -> pd.DataFrame:
        """The chance that each `capital`, plus premiums, less claims, falls below 0.

        The "mean" is the chance given the data. "unprofitable" is the share of the draws whose
        premium does not exceed their expected claims: without a horizon, their ruin is certain.

        Parameters
        ----------
        premium, loading
            The income in a unit of time; or how far it exceeds the posterior mean of the claims,
            as in 0.2 for 20%.
        horizon
            In units of time; by default for ever.
        """
        surplus = self._surplus(premium, loading, rows, horizon)
        amounts, chances = self._ruin(capital, surplus, horizon)
        table = _table(chances, pd.Index(amounts, name="capital"))
        return table.assign(unprofitable=(surplus.margin <= 0).mean())

    def capital(
        self,
        target: float = 0.01,
        *,
        premium: float | None = None,
        loading: float | None = None,
        rows: Any = None,
        horizon: float | None = None,
    ) -> pd.Series:
        """The least capital whose mean chance of `ruin` is the `target`; infinite if none will do.

        "low" and "high" bound the capital that would be needed if the parameters were known.
        """
        check_share("target", target)
        if target < SMALLEST:
            raise InputError(f"Option 'target' must be at least {SMALLEST:g}, not {target!r}.")
        surplus = self._surplus(premium, loading, rows, horizon)
        doomed, claim = surplus.margin[:, 0] <= 0, float(self._draws.mean_claim.mean())
        chances = cache(lambda amount: self._ruin(amount, surplus, horizon)[1])

        def needed(summary: Callable[[np.ndarray], Any]) -> float:
            def excess(amount: float) -> float:
                return float(np.log(max(summary(chances(amount)), SMALLEST / 10) / target))

            if horizon is None and summary(1.0 * doomed) >= target:
                return np.inf
            low, high = 0.0, 16 * claim
            if excess(low) <= 0:
                return low
            while excess(high) > 0:
                low, high = high, 4 * high
            return optimize.brentq(excess, low, high, xtol=1e-6 * claim, rtol=1e-5)

        found = {
            "capital": needed(np.mean),
            "low": needed(lambda x: np.quantile(x, BAND[0], method="lower")),
            "high": needed(lambda x: np.quantile(x, BAND[1], method="higher")),
        }
        return pd.Series(found | {"unprofitable": doomed.mean()})

    def plot(self, kind: str = "rootogram", *, ax: "Axes | None" = None, **terms: Any) -> "Figure":
        """Draw the "rootogram", the "batches", or "ruin" under the `terms` that `ruin` takes."""
        from bayeszoo.models.economics._batches.plots import PLOTS

        draw = choose("plot", kind, PLOTS)
        if terms and kind != "ruin":
            raise InputError(f"Only the plot 'ruin' takes {min(terms)!r}.")
        return draw(self, ax, **terms)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """The rate and the order."""
        rows, rate = self._rows, self._rate
        lines = [
            "{:,} claims in {:,.6g} units of exposure: a rate of {:.3g}, 89% interval {:.3g} to "
            "{:.3g}.".format(
                rows.counts.sum(), rows.exposure.sum(), rate.mean(), *np.quantile(rate, BAND)
            )
        ]
        if self._order_chances is not None:
            likely = self.orders().nlargest(3).loc[lambda p: p >= 0.005]
            listed = ", ".join(f"{k} ({p:.0%})" for k, p in likely.items())
            lines.append(
                f"The order k is {listed}, if batches are all that spreads the counts; compare "
                "with law='negative_binomial'."
            )
        table = self.summary().iloc[:, :4]
        return lines, table[~table.index.str.startswith("effects[")]
