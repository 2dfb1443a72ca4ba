"""Measurements from loggers and archives, which often write a number for a gap."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import column, first_row, numbers
from bayeszoo.errors import InputError

_FILLS = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999, -32768)
_HIGH_FILLS = (999.9, 9999, 9999.9, 99999, 999999, 32767, 65535)
_NEVER_MEASURED = 1e19  # NetCDF's own fills lie beyond


def measured(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    """A column as floats, NaN where it is missing. Fill values such as -9999 are refused.

    A code that could be a measurement is one if other values come within a factor of two of it.
    """
    values = numbers(table, name)
    coded = np.isin(values.round(2), _FILLS + _HIGH_FILLS)
    others = values[~coded & (np.abs(values) < _NEVER_MEASURED)]
    apart = (values < 2 * others.min(initial=0)) | (values > 2 * others.max(initial=0))
    if (fill := (coded & apart) | (np.abs(values) > _NEVER_MEASURED)).any():
        raise InputError(
            f"Column {name!r} seems to hold a fill value: {first_row(fill, column(table, name))} "
            f"({fill.sum():,} in all); leave such cells empty."
        )
    return values
