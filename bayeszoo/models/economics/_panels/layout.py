"""A panel as the model sees it: unbroken spells of rows, and standardised terms."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.clock import Clock, clock
from bayeszoo.datasets.columns import as_list, moments, numbers
from bayeszoo.models.regression._outcome import known_codes


def calendar(times: pd.Series) -> Clock:
    """Each row's period, on the regular grid of the distinct times."""
    place, distinct = pd.factorize(times)
    first = np.unique(place, return_index=True)[1]
    found = clock(pd.Series(distinct, times.index[first], name=times.name))
    return found._replace(steps=found.steps[place])


class Spells(NamedTuple):
    """Runs of rows that each have an outcome, covariates, and an outcome one period earlier.

    `rows` are their places in the table, and `previous` those of the earlier outcomes.
    """

    rows: np.ndarray
    previous: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray, steps: np.ndarray, y: np.ndarray, x: np.ndarray) -> Self:
        """From a table's columns, with NaN where a value is missing."""
        order = np.lexsort((steps, groups))
        rows, previous = order[1:], order[:-1]
        follows = (groups[rows] == groups[previous]) & (steps[rows] == steps[previous] + 1)
        follows &= ~np.isnan(y[rows] + y[previous] + x[rows].sum(1))
        rows, previous = rows[follows], previous[follows]
        last = np.append(previous[1:], -1)[: len(rows)] != rows
        return cls(rows, previous, np.flatnonzero(last) + 1)

    @property
    def lengths(self) -> np.ndarray:
        """By spell."""
        return np.diff(self.ends, prepend=0)

    @property
    def first(self) -> np.ndarray:
        """The places of the initial values."""
        return self.previous[self.ends - self.lengths]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """By spell, of values by row of the spells."""
        return np.add.reduceat(values, self.ends - self.lengths) if len(self.ends) else values

    def means(self, values: np.ndarray) -> np.ndarray:
        """The same, of a matrix."""
        return self.sums(values) / self.lengths[:, None]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """By row, from values by spell."""
        return np.repeat(values, self.lengths, 0)

    def after(self, marked: np.ndarray) -> np.ndarray:
        """The places of the rows that come later in a spell than one of the `marked` places."""
        own = 1 * marked[self.previous]
        totals = self.sums(own)
        return self.rows[own.cumsum() > self.spread(totals.cumsum() - totals)]


@dataclass(frozen=True)
class Panel:
    """A resolved table, and how its columns become terms."""

    data: pd.DataFrame
    options: Mapping[str, Any]

    def _levels(self, name: Hashable) -> list[Any] | None:
        cells = self.data[name]
        return cells.cat.categories.tolist() if cells.dtype == "category" else None

    def _dummies(self, table: pd.DataFrame, name: Hashable) -> dict[str, np.ndarray]:
        if (levels := self._levels(name)) is None:
            return {str(name): numbers(table, name)}
        codes = known_codes(table, name, levels)
        return {f"{name}={level}": 1.0 * (codes == i) for i, level in enumerate(levels) if i}

    def covariates(self, table: pd.DataFrame) -> pd.DataFrame:
        """Those of these or other rows, with labels as dummies."""
        parts = (self._dummies(table, name) for name in as_list(self.options["covariates"]))
        return pd.DataFrame({k: v for own in parts for k, v in own.items()}, range(len(table)))

    @cached_property
    def slopes(self) -> list[str]:
        """The terms before any is split by class."""
        return list(self.covariates(self.data.iloc[:1]))

    @cached_property
    def classes(self) -> list[Any]:
        """Those that have slopes of their own."""
        return (self.options["slopes_by"] and self._levels(self.options["slopes_by"])) or []

    def columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """The terms of these or other rows, in the user's units."""
        plain, name = self.covariates(table), self.options["slopes_by"]
        if not self.classes:
            return plain
        # About their means, so that a class's shift is that at typical covariates.
        plain -= self.covariates(self.data).mean()
        codes = known_codes(table, name, self.classes)
        own = {
            f"{term} | {label}": plain[term] * (codes == i)
            for term in plain
            for i, label in enumerate(self.classes)
        }
        return pd.DataFrame(own | self._dummies(table, name))

    @cached_property
    def _columns(self) -> pd.DataFrame:
        return self.columns(self.data)

    @property
    def terms(self) -> list[str]:
        """The coefficients' labels."""
        return list(self._columns)

    @cached_property
    def y(self) -> np.ndarray:
        """The outcome of every row."""
        return self.data[self.options["outcome"]].to_numpy(float)

    @cached_property
    def clock(self) -> Clock:
        """Every row's period."""
        return calendar(self.data[self.options["time"]])

    @cached_property
    def groups(self) -> np.ndarray:
        """Every row's group, numbered in order of appearance."""
        return pd.factorize(self.data[self.options["group"]])[0]

    @cached_property
    def spells(self) -> Spells:
        """Of the fitted rows."""
        return Spells.of(self.groups, self.clock.steps, self.y, self._columns.to_numpy(float))

    @cached_property
    def periods(self) -> tuple[np.ndarray, np.ndarray, pd.Index]:
        """Each modelled row's place among the modelled periods; their steps, and their times."""
        rows = self.spells.rows
        steps, first, place = np.unique(self.clock.steps[rows], True, True)
        return place, steps, pd.Index(self.data[self.options["time"]].iloc[rows[first]])

    @cached_property
    def y_moments(self) -> tuple[float, float]:
        """The outcome's mean and sd."""
        (mean,), (sd,) = moments(pd.DataFrame(self.y))
        return mean, sd

    @cached_property
    def x_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The terms' means and sds, over the modelled rows."""
        return moments(self._columns.iloc[self.spells.rows])

    def standard(self, columns: np.ndarray) -> np.ndarray:
        """Terms less their means, over their sds."""
        return (columns - self.x_moments[0]) / self.x_moments[1]

    @cached_property
    def x(self) -> np.ndarray:
        """The standardised terms of the modelled rows."""
        return self.standard(self._columns.to_numpy(float)[self.spells.rows])

    @cached_property
    def varying(self) -> np.ndarray:
        """A mask of the terms whose means over a spell say something that they do not."""
        means, place = self.spells.means(self.x), self.periods[0]
        within = self.x - self.spells.spread(means)
        across = self.x - pd.DataFrame(self.x).groupby(place).transform("mean").to_numpy()
        return (abs(within).max(0) > 1e-9) & (abs(across).max(0) > 1e-9)
