"""A panel's years, and the full grid of its series by them."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import check_size, column, complete_numbers, first_row
from bayeszoo.errors import InputError


def whole_years(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    """A column of years, or of other periods' numbers."""
    cells = column(table, name)
    if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
        raise InputError(
            f"Column {name!r} must hold years or periods' numbers, not dates; try `.dt.year`."
        )
    years = complete_numbers(table, name)
    if (bad := (years % 1 != 0) | (np.abs(years) > 1e15)).any():
        raise InputError(f"Column {name!r} must hold whole years, but {first_row(bad, cells)}.")
    return years.astype(np.int64)


def step(index: pd.Index) -> int:
    """The longest step on which all of a panel's years lie; 0 if it has only one."""
    return int(np.gcd.reduce(np.diff(np.unique(index.get_level_values(1)))))


def grid(index: pd.Index, columns: int) -> pd.MultiIndex:
    """Each series of a panel by each year from the first to the last."""
    years, series = index.get_level_values(1), index.get_level_values(0).unique()
    if years.nunique() < 2:
        raise InputError(f"Column {years.name!r} must have at least two years.")
    span = range(years.min(), years.max() + 1, step(index))
    if len(span) > 100 * years.nunique():
        raise InputError(
            f"Column {years.name!r} runs from {span[0]} to {span[-1]} with nearly all of it "
            "missing; mend any mistyped year, or number the periods 1, 2, 3 and so on."
        )
    check_size(len(series) * len(span), columns)
    return pd.MultiIndex.from_product([series, np.array(span)], names=index.names)
