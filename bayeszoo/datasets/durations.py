"""Elapsed times, as plain numbers or typed like 3:41:07."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from bayeszoo.datasets.columns import column, first_row, numbers
from bayeszoo.datasets.numbers import MISSING
from bayeszoo.errors import InputError

_CLOCK = r"^(?:(\d+) days?,? )?(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)$"


class Durations(NamedTuple):
    """`values` is (row, column), NaN where missing: seconds if `clock`, else the numbers given."""

    values: np.ndarray
    clock: bool


def clock_text(seconds: float) -> str:
    """Seconds as h:mm:ss."""
    minutes, second = divmod(round(abs(seconds)), 60)
    return f"{'-' * int(seconds <= -0.5)}{minutes // 60}:{minutes % 60:02}:{second:02}"


def _clock_fields(cells: pd.Series) -> np.ndarray | None:
    """(row, 4): days, hours (NaN if not typed), minutes and seconds; None for plain numbers."""
    if types.is_timedelta64_dtype(cells):
        return np.column_stack([np.zeros((len(cells), 3)), cells.dt.total_seconds()])
    if types.is_numeric_dtype(cells):
        return None
    rows, distinct = pd.factorize(cells.astype("str"), use_na_sentinel=False)
    text = pd.Series(distinct).str.strip()
    if not text.str.contains(":", regex=False).any():
        return None
    fields = text.str.replace(r"(?<=\d),(?=\d)", ".", regex=True).str.extract(_CLOCK).astype(float)
    odd = (fields[3].isna() & ~text.str.lower().isin(MISSING)).to_numpy()
    if (unread := odd[rows] & cells.notna()).any():
        raise InputError(
            f"Column {cells.name!r} must hold times like 3:41:07, but {first_row(unread, cells)}."
        )
    return fields.fillna({0: 0}).to_numpy()[rows]


def _seconds(fields: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(fields[:, 3]), np.nan, np.nan_to_num(fields) @ [86_400, 3600, 60, 1])


def precedents(cells: pd.Series) -> pd.Series:
    """The shortest and the longest of the times that are typed in full.

    Beside those of a whole column, any part of it is read as it would be within the whole.
    """
    fields = _clock_fields(cells)
    if fields is None or not len(full := np.flatnonzero(~np.isnan(fields[:, 1] + fields[:, 3]))):
        return cells.iloc[:0]
    seconds = _seconds(fields[full])
    return cells.iloc[full[[seconds.argmin(), seconds.argmax()]]]


def durations(table: pd.DataFrame, names: Sequence[Hashable]) -> Durations:
    """The named columns, which are in one unit: all plain numbers, or all typed as times.

    41:07 is read as minutes only beside times in full that show it cannot be hours.
    """
    typed = {n: f for n in names if (f := _clock_fields(column(table, n))) is not None}
    plain = {name: numbers(table, name) for name in names if name not in typed}
    if not typed:
        return Durations(np.column_stack(list(plain.values())), False)
    for name in (name for name, values in plain.items() if not np.isnan(values).all()):
        raise InputError(
            f"Column {name!r} holds plain numbers, but {next(iter(typed))!r} holds times like "
            "3:41:07; write them alike."
        )
    seconds = {name: _seconds(fields) for name, fields in typed.items()}
    in_full = np.concatenate([seconds[name][~np.isnan(f[:, 1])] for name, f in typed.items()])
    # Times without their hours occur only in a field that straddles the first hour.
    longest = np.nanmax(in_full) if (in_full < 2 * 3600).any() else np.inf
    for name, fields in typed.items():
        if (unsure := np.isnan(fields[:, 1]) & (60 * seconds[name] < 2 * longest)).any():
            raise InputError(
                f"In column {name!r}, {first_row(unsure, column(table, name))}, which could be "
                "hours or minutes; write times as h:mm:ss."
            )
    return Durations(np.column_stack([(seconds | plain)[name] for name in names]), True)
