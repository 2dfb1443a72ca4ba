"""Series on a regular grid, reduced to when each is beyond its threshold."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.clock import Clock, clock, holds_dates, times
from bayeszoo.datasets.columns import (
    as_list,
    check_length,
    check_rows,
    looks_numeric,
    measurements,
    numbers,
)
from bayeszoo.errors import InputError, some

MOST_SITES, MOST_STEPS, MOST_STARTS = 40, 1_000_000, 5_000_000
"""The last is of exceedances times sites, which bounds the waits."""

FEWEST_EVENTS = 5


def with_time(table: pd.DataFrame, time: Hashable | None) -> tuple[pd.DataFrame, Hashable | None]:
    """The table and the name of its times: as given, or its one column or index of dates."""
    dated = [name for name, cells in table.items() if holds_dates(cells)] if time is None else []
    if len(dated) > 1:
        raise InputError(f"Columns {some(dated)} all hold dates; name one in the option 'time'.")
    if dated or time in table.columns:
        return table, dated[0] if dated else time
    name = table.index.name or "time"
    if time in (None, name) if holds_dates(table.index) else time and time == table.index.name:
        table, time = table.copy(deep=False), name
        table.insert(0, name, table.index, allow_duplicates=True)
    return table, time


def series(table: pd.DataFrame, columns: Any, time: Hashable | None) -> pd.DataFrame:
    """The sites' columns as floats, after the column of times if there is one."""
    check_length(table, MOST_STEPS, "take longer steps")
    check_rows(table)
    names, when = as_list(columns), None if time is None else times(table, time)
    if columns is None:
        names = [name for name in table.columns if name != time and looks_numeric(table, name)]
    if time in names:
        raise InputError(f"Column {time!r} cannot be both the time and a site.")
    if not 2 <= len(names) <= MOST_SITES:
        raise InputError(
            f"There must be 2 to {MOST_SITES} sites, a column each, not {len(names):,}; name "
            "them in the option 'columns'."
        )
    sites = measurements(table, names)
    for name, cells in sites.items() if columns is None else ():
        if (cells.is_monotonic_increasing or cells.is_monotonic_decreasing) and cells.nunique() > 2:
            raise InputError(
                f"Column {name!r} only rises or falls, so it is no site; pass it as the option "
                "'time', or name the sites in 'columns'."
            )
    if when is not None:
        sites.insert(0, time, when.array)
    return sites


def _level(values: np.ndarray, threshold: float) -> float:
    """The least extreme value that counts. Tied values go together, to the nearer side."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    beyond = counts[::-1].cumsum()[::-1]
    return float(distinct[1:][np.abs(beyond[1:] - (1 - threshold) * beyond[0]).argmin()])


@dataclass(frozen=True)
class Record:
    """Arrays are (site, step), and `values` are negated for the lower tail."""

    sites: pd.Index
    clock: Clock
    values: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, options: Mapping[str, Any], like: Self | None = None) -> Self:
        """From resolved data, or a new stretch with the thresholds of the record it is `like`."""
        time, weekdays = options["time"], like.clock.unit == "weekday" if like else None
        ticks = (
            Clock(np.arange(len(table))) if time is None else clock(times(table, time), weekdays)
        )
        if like and str(ticks) != str(like.clock):
            raise InputError(f"The new rows are {ticks} apart, and the fitted ones {like.clock}.")
        length = ticks.steps.max() + 1
        if length > min(MOST_STEPS, 20 * len(table)):
            raise InputError(
                f"The {len(table):,} rows span {length:,} steps of {ticks}, and the limit is "
                f"{MOST_STEPS:,}, or 20 a row; mend any mistyped time, or take longer steps."
            )
        sites = pd.Index(options["columns"], tupleize_cols=False)
        values = np.full((len(sites), length), np.nan)
        values[:, ticks.steps] = [numbers(table, site) for site in sites]
        values *= 1 if options["tail"] == "upper" else -1
        if like:
            return cls(sites, ticks, values, like.levels)
        levels = np.array([_level(site, options["threshold"]) for site in values])
        record = cls(sites, ticks, values, levels)
        record._check(options["threshold"])
        return record

    def _check(self, threshold: float) -> None:
        counts, known = self.beyond.sum(1), self.known.sum(1)
        for site, count, size in zip(self.sites, counts, known, strict=True):
            if count < FEWEST_EVENTS:
                raise InputError(
                    f"Column {site!r} has too few exceedances: {count} of its {size:,} values at "
                    f"the threshold {threshold:g}, and {FEWEST_EVENTS} are needed; lower the "
                    "option 'threshold', or leave the column out."
                )
            if count > 0.6 * size:
                raise InputError(
                    f"Column {site!r} has no tail: {count:,} of its {size:,} values are tied at "
                    "its extreme. Is the option 'tail' right?"
                )
        if counts.sum() * len(counts) > MOST_STARTS:
            raise InputError(
                f"{counts.sum():,} exceedances times {len(counts)} sites is more than "
                f"{MOST_STARTS:,}; raise the option 'threshold', or take fewer sites."
            )

    @property
    def known(self) -> np.ndarray:
        """Where a site was observed."""
        return ~np.isnan(self.values)

    @property
    def beyond(self) -> np.ndarray:
        """Where it was extreme."""
        return self.values >= self.levels[:, None]

    @property
    def rates(self) -> np.ndarray:
        """Each site's share of extremes."""
        return self.beyond.sum(1) / self.known.sum(1)

    def events(self) -> list[np.ndarray]:
        """Each site's extreme steps."""
        return [np.flatnonzero(site) for site in self.beyond]

    def target(self, site: int) -> np.ndarray:
        """The wait for a site from every step, and from one past the end, as `clocks` takes it."""
        values = np.append(self.values[site], np.nan)
        stops = np.flatnonzero(~(values < self.levels[site]))
        stop = np.repeat(stops, np.diff(stops, prepend=-1))
        return (2 * (stop - np.arange(len(values))) + np.isnan(values[stop])).astype(np.int32)
