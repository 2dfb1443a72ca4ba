"""From a table of prices or returns to the days that the model sees."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import stats

from bayeszoo.datasets.clock import holds_dates, times
from bayeszoo.datasets.columns import (
    as_list,
    check_varies,
    first_row,
    in_roles,
    numbers,
    refuse_gaps,
)
from bayeszoo.errors import InputError, notify, some
from bayeszoo.inference.graph import plain_labels
from bayeszoo.registry import Options

FEWEST_DAYS, MOST_DAYS = 20, 50_000
READING = ("columns", "values", "time", "implied", "volatilities")
"""The options that say how to read the table."""

_SHORT, _PEGGED, _LEAP = 250, 5, 3.0  # days; unchanged days running; a factor between two prices
_IDLE = 0.1  # a share of days on which neither series moves


def implied_correlation(first: Any, second: Any, cross: Any) -> Any:
    """That of two exchange rates in one currency, from their volatilities and their cross's."""
    return (first**2 + second**2 - cross**2) / (2 * first * second)


class Quotes(NamedTuple):
    """Returns by (day, series), and the link of the latest implied correlation before each day.

    That has one more entry, for the day after the last. It is NaN until the first is known.
    """

    days: np.ndarray
    returns: np.ndarray
    before: np.ndarray

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        columns: Sequence[str],
        values: str,
        time: str | None,
        implied: str | None,
        volatilities: Sequence[str] | None,
    ) -> Self:
        """Of a checked table."""
        given = table[list(columns)].to_numpy(float)
        returns = 100 * np.diff(np.log(given), axis=0) if values == "prices" else given
        if volatilities:
            known = implied_correlation(*(table[name] for name in volatilities))
        else:
            known = table[implied] if implied else pd.Series(0.0, table.index)
        skipped = len(table) - len(returns)
        before = np.append(np.nan, np.arctanh(known.ffill()))[skipped:]
        days = pd.Index(table[time]) if time else table.index
        if isinstance(days, pd.DatetimeIndex):
            days = days.tz_localize(None)
        return cls(plain_labels(days)[skipped:], returns, before)

    @property
    def usual(self) -> float:
        """The mean link of the implied correlations."""
        known = self.before[:-1][~np.isnan(self.before[:-1])]
        return float(known.mean()) if len(known) else 0.0

    def regressor(self, usual: float) -> np.ndarray:
        """`before` about its `usual` value."""
        return np.nan_to_num(self.before - usual)


def _positive(table: pd.DataFrame, name: Hashable, what: str) -> None:
    if (bad := table[name] <= 0).any():
        raise InputError(
            f"Column {name!r} must hold positive {what}, but {first_row(bad, table[name])}."
        )


def _check_implied(table: pd.DataFrame, options: Mapping[str, Any]) -> None:
    if (name := options["implied"]) and (bad := table[name].abs() >= 1).any():
        raise InputError(
            f"Column {name!r} must hold correlations strictly between -1 and 1, but "
            f"{first_row(bad, table[name])}."
        )
    if names := options["volatilities"]:
        for name in names:
            _positive(table, name, "volatilities")
        if (bad := implied_correlation(*(table[name] for name in names)).abs() >= 1).any():
            raise InputError(
                f"Column {names[2]!r} must lie between the difference and the sum of {names[0]!r} "
                f"and {names[1]!r}, in the same units, but {first_row(bad, table[names[2]])}."
            )


def _in_order(table: pd.DataFrame, time: Hashable, written: pd.Series) -> pd.DataFrame:
    """Oldest first. A table that runs the other way is turned, but a stray date may be a slip."""
    cells = table[time]
    if cells.is_monotonic_increasing or cells.is_monotonic_decreasing:
        return table if cells.is_monotonic_increasing else table.iloc[::-1]
    rises = cells.to_numpy()[1:] > cells.to_numpy()[:-1]
    stray = np.append(False, rises != (rises.mean() >= 0.5))
    raise InputError(
        f"Column {time!r} must be in order, but {first_row(stray, written)}; mend it or sort."
    )


def _check_direction(data: pd.DataFrame) -> None:
    """Refuse rows without a `time` if other dates show that the newest come first."""
    places = [(f"column {name!r}", cells) for name, cells in data.items()]
    for place, cells in (("the index", data.index), *places):
        dates = None
        if holds_dates(cells) and cells.dtype.kind != "m":
            with suppress(InputError):
                dates = times(pd.DataFrame({place: cells.array}), place)
        if dates is not None and dates.is_monotonic_decreasing and dates.nunique() > 1:
            raise InputError(
                f"The dates in {place} run from the newest to the oldest; sort the rows, or name a "
                "column of dates as the option 'time'."
            )


def checked(data: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """The columns in use as floats and times. Gaps are kept."""
    time = options["time"]
    table = data[in_roles(data, options, ("time", "columns", "implied", "volatilities"))].copy()
    for name in table.columns:
        table[name] = times(data, name) if name == time else numbers(data, name)
    if options["values"] == "prices":
        for name in options["columns"]:
            _positive(table, name, "prices")
    _check_implied(table, options)
    if not time:
        _check_direction(data)
    elif (twice := table[time].duplicated()).any():
        raise InputError(
            f"Column {time!r} must hold each time once, but {first_row(twice, data[time])} again."
        )
    return table


def aligned(table: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """Only the days with both prices, so that both returns span the same time."""
    missing = table[options["columns"]].isna()
    if options["values"] == "returns":
        for name in options["columns"]:
            refuse_gaps(missing[name], table[name])
    elif (lost := missing.any(axis=1).to_numpy()).any():
        notify(
            f"Rows that lack a price are left out, and the next return spans them: "
            f"{some(table.index[lost].tolist())}."
        )
        return table[~lost]
    return table


def _check_series(cells: pd.Series, returns: np.ndarray, values: str) -> None:
    name = cells.name
    check_varies(name, cells.to_numpy())
    if values == "returns":
        if (cells > 0).all() and cells.mean() > cells.diff().std():
            raise InputError(
                f"Column {name!r} is always positive, so it does not hold returns; set "
                "values='prices', or take 1 from gross returns."
            )
    elif (leap := abs(returns) > 100 * np.log(_LEAP)).any():
        notify(
            f"Column {name!r} changes over {_LEAP:g}-fold in one step: "
            f"{first_row(leap, cells.iloc[1:])}. Check its units and its decimal point."
        )
    still = np.diff(np.flatnonzero(np.r_[True, returns != 0, True])) - 1
    if returns.std() < 1e-9 * abs(returns).max() or np.mean(returns == 0) > 0.5:
        raise InputError(f"Column {name!r} has the same return on most days, as under a peg.")
    if still.max() >= _PEGGED:
        notify(
            f"Column {name!r} stands still for {still.max():,} days running, from a peg or "
            "stale quotes; its variance is then understated."
        )


def _check_pair(returns: np.ndarray, options: Options) -> None:
    first, second = options["columns"]
    if abs(together := stats.spearmanr(returns).statistic) > 1 - 1e-9:
        raise InputError(
            f"Columns {first!r} and {second!r} move exactly together; they are one series."
        )
    if (idle := np.mean(~returns.any(1))) > _IDLE:
        notify(
            f"Neither {first!r} nor {second!r} moves on {idle:.0%} of the days, which distorts the "
            "tails and the dependence; drop any weekends and holidays that were filled in."
        )
    if options["copula"] == "gumbel_mix" and together < 0:
        notify(
            f"Columns {first!r} and {second!r} move against each other, which Gumbel's copula "
            "cannot; one quote is probably inverted."
        )


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The checked days with both values."""
    columns, volatilities = as_list(options["columns"]), as_list(options["volatilities"])
    if len(columns) != 2:
        raise InputError(f"Option 'columns' must name two series, not {columns}.")
    if volatilities and (len(volatilities) != 3 or options["implied"]):
        raise InputError(
            "Option 'volatilities' must name three columns, those of the two series and of their "
            "cross, and takes the place of 'implied'."
        )
    options = options | {"columns": columns, "volatilities": volatilities or None}
    if not FEWEST_DAYS <= len(data) <= MOST_DAYS:
        raise InputError(
            f"There must be from {FEWEST_DAYS} to {MOST_DAYS:,} rows, not {len(data):,}."
        )
    table, time = checked(data, options), options["time"]
    table = aligned(_in_order(table, time, data[time]) if time else table, options)
    if len(table) < FEWEST_DAYS:
        raise InputError(f"Only {len(table)} rows have both prices, of the {FEWEST_DAYS} needed.")
    quotes = Quotes.of(table, *(options[name] for name in READING))
    for name, returns in zip(columns, quotes.returns.T, strict=True):
        _check_series(table[name], returns, options["values"])
    _check_pair(quotes.returns, options)
    source = options["implied"] or volatilities
    if source and np.ptp(quotes.regressor(quotes.usual)) < 1e-12:
        raise InputError(f"The implied correlation, from {source!r}, is empty or never changes.")
    if len(quotes.days) < _SHORT:
        notify(
            f"With {len(quotes.days)} days, under {_SHORT}, the priors set much of the dynamics."
        )
    return table, options
