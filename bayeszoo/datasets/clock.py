"""A column of times, as whole steps of a regular grid."""

import re
import warnings
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from bayeszoo.datasets.columns import (
    column,
    complete_numbers,
    first_row,
    looks_numeric,
    refuse_gaps,
)
from bayeszoo.errors import InputError

_NANOSECONDS = {"day": 86400e9, "hour": 3600e9, "minute": 60e9, "second": 1e9, "millisecond": 1e6}
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_LIKE_A_DATE = rf"\d+([-/]\d|:\d\d|\.\d\d?\.\d)|(\d+\W?)?({_MONTHS})[a-z]*\W+\d"
_TWEETED = r"\w{3} \w{3} \d\d [\d:]{8} [+-]\d{4} \d{4}"
_QUARTER = r"(?i)^\s*(?:(\d{4})\W?Q([1-4])|Q([1-4])\W?(\d{4}))\s*$"
_JITTER = 0.01  # of a step, as from printing 1 / 12 to a few digits


class Clock(NamedTuple):
    """Each row's step, counted from the earliest, and what a step is: `length` of a `unit`."""

    steps: np.ndarray
    length: float = 1.0
    unit: str = "step"

    def __str__(self) -> str:
        return f"{self.length:g} {self.unit}" + "s" * (self.length != 1)

    @property
    def label(self) -> str:
        """For an axis that counts steps."""
        return f"{self.unit}s" if self.length == 1 else f"steps of {self}"


def holds_dates(cells: pd.Series | pd.Index) -> bool:
    """Whether these are dates, or text that looks like them, readable or not."""
    if types.is_string_dtype(cells.dtype):
        some = (
            pd.Series(cells.to_numpy()[:1000]).dropna().head(20).astype(str).str.strip().str.lower()
        )
        return len(some) > 0 and bool(some.str.match(_LIKE_A_DATE).all())
    return cells.dtype.kind in "Mm" or isinstance(cells.dtype, pd.PeriodDtype)


def _dates(text: pd.Series, form: str) -> pd.Series:
    try:
        return pd.to_datetime(text, format=form, errors="coerce")
    except ValueError:  # offsets that change, as for summer time
        return pd.to_datetime(text, format=form, errors="coerce", utc=True)


def _forms(date: str) -> list[str]:
    """The ways to read a date."""
    with warnings.catch_warnings(action="ignore"):  # that only one order fits
        forms = [guess_datetime_format(date, dayfirst) for dayfirst in (False, True)]
    forms.append("%a %b %d %H:%M:%S %z %Y" * bool(re.fullmatch(_TWEETED, date)))
    return [form for form in forms if form and not date[:4].isdigit()] or ["ISO8601"]


def _quarters(cells: pd.Series) -> pd.Series:
    """The first days of quarters such as 2021Q3 or Q3 2021."""
    parts = cells.astype(str).str.extract(_QUARTER).astype(float)
    year, quarter = parts[0].fillna(parts[3]), parts[1].fillna(parts[2])
    if year.isna().any():
        raise InputError(
            f"Column {cells.name!r} must hold quarters such as 2021Q3 throughout, but "
            f"{first_row(year.isna(), cells)}."
        )
    months = (12 * (year - 1970) + 3 * quarter - 3).to_numpy(np.int64).astype("datetime64[M]")
    return pd.Series(months, cells.index, name=cells.name)


def times(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """A column as dates, durations or floats."""
    cells = column(table, name)
    refuse_gaps(cells.isna(), cells)
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    if cells.dtype.kind in "Mm":
        return cells
    if len(cells) and re.match(_QUARTER, str(cells.iloc[0])):
        return _quarters(cells)
    if not holds_dates(cells) and looks_numeric(table, name):
        return pd.Series(complete_numbers(table, name), cells.index, name=name)
    text = cells.astype(str).str.strip()
    readings = [_dates(text, form) for form in _forms(text.iloc[0])]
    dates, *others = sorted(readings, key=lambda dates: dates.isna().sum())
    if dates.isna().any():
        raise InputError(
            f"Column {name!r} must hold numbers, or dates in one form such as 2021-03-31 14:00, "
            f"but {first_row(dates.isna(), cells)}."
        )
    for other in others:
        if other.notna().all() and (differ := other != dates).any():
            raise InputError(
                f"Column {name!r} could have the day or the month first: "
                f"{first_row(differ, cells)}. Write the year first, as in 2021-03-31."
            )
    return dates


def timed_like(fitted: pd.Series, cells: pd.Series) -> pd.Series:
    """New `times` that can be joined to the `fitted` ones: of their kind, and in their zone."""
    kind, own = (part.dtype.kind if part.dtype.kind in "Mm" else "f" for part in (fitted, cells))
    if own != kind:
        raise InputError(f"Column {cells.name!r} must hold times like the fitted {fitted.iloc[0]}.")
    if kind != "M":
        return cells
    if fitted.dt.tz and cells.dt.tz:
        return cells.dt.tz_convert(fitted.dt.tz)
    summer = np.ones(len(cells), bool)  # for the hour that comes twice
    return cells.dt.tz_localize(None).dt.tz_localize(fitted.dt.tz, summer, "shift_forward")


def counted(cells: pd.Series, weekdays: bool | None) -> tuple[np.ndarray, str]:
    """Times as numbers of months, weekdays, days or nanoseconds, or in their own unit."""
    if cells.dtype.kind == "M":
        local = cells.dt.tz_localize(None)
        if local.dt.time.nunique() == 1:  # by the calendar, whose days and months differ in length
            if local.dt.day.nunique() == 1 or local.dt.is_month_end.all():
                return (12 * local.dt.year + local.dt.month).to_numpy(float), "month"
            days = local.to_numpy().astype("datetime64[D]")
            daily = np.median(np.diff(np.sort(days)).astype(int)) == 1
            if (daily if weekdays is None else weekdays) and local.dt.day_of_week.max() < 5:
                return np.busday_count(days.min(), days).astype(float), "weekday"
            return days.astype(float), "day"
    if cells.dtype.kind in "Mm":
        return ((cells - cells.min()) / pd.Timedelta(1, "ns")).to_numpy(), "nanosecond"
    return cells.to_numpy(float), f"{str(cells.name)!r} unit"


def clock(cells: pd.Series, weekdays: bool | None = None) -> Clock:
    """The grid of some `times`, whose step is their usual spacing. Steps may be left out.

    Unless `weekdays` says, days that are never a Saturday or Sunday are counted without those.
    """
    if (twice := cells.duplicated()).any():
        raise InputError(
            f"Column {cells.name!r} must hold each time once, but {first_row(twice, cells)} again; "
            "a long table needs `pivot`, to give each site a column."
        )
    values, unit = counted(cells, weekdays)
    order = np.argsort(values)
    spacing = np.diff(values[order])
    usual = np.quantile(spacing, 0.25, method="lower")
    length = spacing[abs(spacing / usual - 1) < 2 * _JITTER].mean()
    jumps = np.rint(spacing / length)
    stray = (abs(spacing / length - jumps) > 2 * _JITTER + 1e-4 * jumps) | (jumps == 0)
    steps = np.zeros(len(values))
    steps[order[1:]] = jumps.cumsum()
    if unit == "nanosecond":
        unit = next((u for u, n in _NANOSECONDS.items() if length >= n), "millisecond")
        length /= _NANOSECONDS[unit]
    if unit == "month" and length % 12 == 0:
        unit, length = "year", length / 12
    found = Clock(np.minimum(steps, 2.0**62).astype(np.int64), float(f"{length:.3g}"), unit)
    if stray.any():
        raise InputError(
            f"Column {cells.name!r} must be regularly spaced, and its usual step is {found}, but "
            f"{first_row(stray, cells.iloc[order[1:]])}; round the times, or take the largest "
            "value in each step."
        )
    return found
