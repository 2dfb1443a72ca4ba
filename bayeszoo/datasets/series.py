"""A dated flow series by the day, and its water years."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayeszoo.datasets import clock
from bayeszoo.datasets.columns import first_row
from bayeszoo.errors import InputError, check_count

MOST_DAYS = 400_000
MOST_READINGS = 5_000_000  # of a gauge: every quarter of an hour for 140 years


def instants(table: pd.DataFrame, name: Hashable) -> pd.DatetimeIndex:
    """A column of dates, each once, by the local clock."""
    cells = clock.times(table, name)
    if cells.dtype.kind != "M":
        raise InputError(f"Column {name!r} must hold dates, such as 2021-03-31.")
    if (twice := cells.duplicated()).any():
        raise InputError(
            f"Column {name!r} must hold each time once, but {first_row(twice, table[name])} again."
        )
    if (cells.max() - cells.min()).days > MOST_DAYS:
        raise InputError(
            f"Column {name!r} runs from {cells.min():%Y} to {cells.max():%Y}, and the limit is "
            f"{MOST_DAYS:,} days; mend any mistyped date."
        )
    return pd.DatetimeIndex(cells).tz_localize(None)


def first_month(flows: pd.Series, chosen: int | None) -> int:
    """Of the water year: the one `chosen`, or else that of the lowest flows."""
    if chosen is not None:
        check_count("year_start", chosen, 1, 12)
        return chosen
    return int(flows.groupby(flows.index.month).mean().idxmin())


def water_years(dates: pd.DatetimeIndex, start: int) -> np.ndarray:
    """Each date's water year, named after the calendar year in which it ends."""
    return dates.year.to_numpy(np.int64) + ((dates.month >= start) & (start > 1))
