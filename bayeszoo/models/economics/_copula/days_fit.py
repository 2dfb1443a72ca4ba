"""A copula fit's days: each is scored and drawn given all the earlier ones."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.datasets.clock import timed_like
from bayeszoo.datasets.columns import first_row
from bayeszoo.errors import InputError, notify
from bayeszoo.inference import units
from bayeszoo.inference.copula.distribution import laws_of
from bayeszoo.inference.copula.draws import Laws, State
from bayeszoo.inference.criteria import log_predictive
from bayeszoo.inference.graph import named_draws
from bayeszoo.inference.kernels.copula import margins, series
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.economics._copula.quotes import READING, Quotes, aligned, checked

_BLOCK_CELLS = 8_000_000


class Days(NamedTuple):
    """All that is known, with a blank day after it, and the places of the days in question."""

    returns: np.ndarray
    implied: np.ndarray
    places: np.ndarray
    labels: np.ndarray

    def part(self, chosen: Any) -> "Days":
        """With only some of those days in question."""
        return self._replace(places=self.places[chosen], labels=self.labels[chosen])

    def blocks(self, draws: int) -> Iterator["Days"]:
        """Parts that are small enough to hold for so many draws."""
        size = max(1, _BLOCK_CELLS // draws)
        return (self.part(slice(at, at + size)) for at in range(0, len(self.places), size))

    def filtered(self, laws: Laws, *rows: int | str) -> np.ndarray:
        """By (row, draw, day): the margins' `rows`, two of each, or the "drift" or the "copula"."""
        end, found = self.places.max() + 1, []
        for both, terms in zip(laws.margins, laws.dependence, strict=True):
            given = both, terms, self.returns[:end], self.implied[:end], laws.family
            *_, work, (drift, copula) = series.filtered(*given)
            named = {"drift": [drift], "copula": [copula]}
            parts = (named[row] if isinstance(row, str) else work[:, row] for row in rows)
            found.append([own[self.places] for part in parts for own in part])
        return np.array(found).swapaxes(0, 1)

    def state(self, laws: Laws) -> State:
        """What the past says of each."""
        found = self.filtered(laws, margins.VARIANCE, "drift")
        return State(found[:2], found[2])

    def drawn(self, laws: Laws, rng: np.random.Generator, repeats: int = 1) -> np.ndarray:
        """Returns by (series, repeats of the draws, day)."""
        state, implied = self.state(laws), self.implied[self.places]
        return np.concatenate([laws.day(state, implied, rng)[0] for _ in range(repeats)], 1)


class DaysFit(Fit):
    """New rows must follow on from the fitted ones, or stand in for those of the same date."""

    correlated = True
    first_run: ClassVar[Mapping[str, int]] = {"tune": 500}

    @classmethod
    def least_acceptance(cls, model: pm.Model) -> float:
        """The density sharpens where a high level and a strong reaction bring rho near 1."""
        return 0.95

    def _laws(self, posterior: xr.Dataset) -> Laws:
        draws = named_draws(self.model, posterior)
        free = {rv: draws[rv] for rv in self.model.free_RVs}
        return laws_of(self.model, free, posterior.sizes["chain"] * posterior.sizes["draw"])

    def _quotes(self, table: pd.DataFrame) -> Quotes:
        return Quotes.of(table, *(self.options[name] for name in READING))

    def _joined(self, new: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        """The fitted rows with the `new`, and where those stand."""
        if not (time := self.options["time"]):
            columns = self.options["columns"]
            fitted, given = (pd.util.hash_pandas_object(t[columns]) for t in (self.data, new[:3]))
            if len(given) and given.isin(fitted).all():
                raise InputError(
                    "Without the option 'time', new rows must follow on from the fitted ones, but "
                    f"row {new.index.tolist()[0]!r} is one of those."
                )
            return pd.concat([self.data, new]), len(self.data) + np.arange(len(new))
        fitted, given = self.data[time], new[time]
        if (stray := (given < fitted.max()) & ~given.isin(fitted)).any():
            raise InputError(
                f"Column {time!r} must hold fitted times, or those after {fitted.max()}, but "
                f"{first_row(stray, given)}."
            )
        if (later := given[given > fitted.max()].min()) - fitted.max() > 2 * fitted.diff().max():
            notify(
                f"The new rows start at {later}, long after the fitted ones end at {fitted.max()}, "
                "and are taken to follow on; include the days between."
            )
        table = pd.concat([self.data[~fitted.isin(given)], new])
        table = table.iloc[table[time].array.argsort()]
        return table, pd.Index(table[time]).get_indexer(given)

    def _new(self, rows: Any, outcomes: bool) -> pd.DataFrame:
        """Checked rows, in their own order. The latest may lack its `outcomes`."""
        rows, time, columns = self.new_rows(rows), self.options["time"], self.options["columns"]
        if not outcomes:
            # Nothing reads a lone row's implied correlation either.
            optional = columns if len(rows) > 1 else [name for name in self.data if name != time]
            rows = rows.assign(**{name: np.nan for name in optional if name not in rows})
        new = checked(rows, self.options)
        if time:
            new[time] = timed_like(self.data[time], new[time])
        order = new[time].array.argsort() if time else np.arange(len(new))
        if not outcomes and new[columns].iloc[order[-1]].isna().any():
            if len(new) > 1 and new[columns].iloc[order[-2:]].isna().all(axis=None):
                raise InputError(
                    f"Each day is predicted from the one before, so only the last may lack "
                    f"{columns}; use `forecast` to look further."
                )
            new.iloc[order[-1], new.columns.get_indexer(columns)] = 1.0  # which nothing reads
        return aligned(new, self.options)

    def _days(self, rows: Any = None, outcomes: bool = True) -> Days:
        """The fitted days, or those of `rows`."""
        table, own = self.data, self._quotes(self.data)
        places = np.arange(len(own.days))
        if rows is not None:
            table, places = self._joined(self._new(rows, outcomes))
            places = places - (len(self.data) - len(own.days))
            if not len(places := places[places >= 0]):  # the first price has no return
                raise InputError("None of the new rows has both returns.")
        quotes = self._quotes(table)
        returns = np.vstack([quotes.returns, np.zeros(2)]).copy(order="C")
        return Days(returns, quotes.regressor(own.usual), places, quotes.days[places])

    def _labelled(
        self, posterior: xr.Dataset, values: Mapping[str, np.ndarray], days: Any
    ) -> xr.Dataset:
        """From arrays by (draw, day), or by (draw, day, series)."""
        coords = {name: posterior[name].values for name in ("chain", "draw")}
        coords |= {"day": days, "series": self.options["columns"]}
        dims, shape = list(coords), [len(labels) for labels in coords.values()]
        return xr.Dataset(
            {n: (dims[: x.ndim + 1], x.reshape(shape[: x.ndim + 1])) for n, x in values.items()},
            coords,
        )

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Each day's density given the earlier ones."""
        laws, shape = self._laws(posterior), (posterior.sizes["chain"], posterior.sizes["draw"], -1)
        blocks = self._days(rows).blocks(len(laws.margins))
        return Pointwise(
            days.filtered(laws, margins.DENSITY, "copula").sum(0).reshape(shape) for days in blocks
        )

    def score(self, rows: Any) -> pd.Series:
        """The log predictive density of each day's returns, given the days before it."""
        days = self._days(rows)
        laws = self._laws(self.thinned(len(days.places)))
        terms = (
            own.filtered(laws, margins.DENSITY, "copula").sum(0)[None]
            for own in days.blocks(len(laws.margins))
        )
        return pd.Series(log_predictive(terms), pd.Index(days.labels, name="day"), name="score")

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of each day's returns `r`, given the days before it. See also `forecast`."""
        days, posterior = self._days(rows, outcomes=False), self.idata["posterior"].to_dataset()
        units.check_size("The predictions", posterior, 2 * len(days.places))
        laws, rng = self._laws(posterior), generator(random_seed)
        drawn = [own.drawn(laws, rng) for own in days.blocks(4 * len(laws.margins))]
        values = np.moveaxis(np.concatenate(drawn, -1), 0, -1)
        return self._labelled(posterior, {"r": values}, days.labels)

    def periods(self) -> pd.Series:
        """See `Fit.periods`."""
        time = self.options["time"]
        return self.data[time] if time else pd.Series(np.arange(len(self.data)), self.data.index)

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> Any:
        """Refused, since a series with days left out is another series."""
        raise InputError(f"{self.name} cannot leave random days out; use ic='lfo'.")

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The table's rows forwards and backwards in turn, on weekdays or numbered."""
        places = np.resize(np.r_[: len(table), len(table) - 2 : 0 : -1], rows)
        resized = table.iloc[places].reset_index(drop=True)
        if time := options["time"]:
            dated, first = table[time].dtype.kind == "M", table[time].iloc[0]
            resized[time] = pd.bdate_range(first, periods=rows) if dated else np.arange(rows)
        return resized

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """See `Fit.simulated`."""
        values, table = drawn["r"], table.copy()
        if options["values"] == "prices":
            growth = np.exp(np.vstack([np.zeros(2), values]).cumsum(0) / 100)
            values = table[options["columns"]].to_numpy()[0] * growth
        table[options["columns"]] = values
        return table
