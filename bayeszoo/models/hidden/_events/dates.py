"""The day that a post is about."""

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pandas as pd

from bayeszoo.datasets.clock import times
from bayeszoo.datasets.columns import column, first_row
from bayeszoo.errors import InputError

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_SHIFTS = {"today": 0, "tonight": 0, "tomorrow": 1, "yesterday": -1, "last night": -1}
_MONTH = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May)|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
EXPRESSION = re.compile(
    rf"(?<![\w#@])(?:(?P<shift>{'|'.join(_SHIFTS)})"
    rf"|(?:(?P<side>last|next)\s)?(?P<weekday>{'|'.join(_WEEKDAYS)})"
    rf"|(?P<month>{_MONTH})\.?\s(?P<day>[0-3]?\d)(?:st|nd|rd|th)?(?:,?\s(?P<year>(?:19|20)\d\d))?"
    rf"|(?P<day_first>[0-3]?\d)(?:st|nd|rd|th)?\s(?P<month_last>{_MONTH})"
    r"(?:,?\s(?P<year_last>(?:19|20)\d\d))?)(?:['\u2019]s)?(?!\w|[,:.]\d)",
    re.IGNORECASE,
)
_OFFSET = r"\d:\d\d(?:\.\d+)?\s?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)\b"


def _named_day(found: re.Match[str], posted: date) -> date | None:
    """The nearest such day of the calendar, unless the year is given."""
    month = _MONTHS.index((found["month"] or found["month_last"])[:3].casefold()) + 1
    year, days = found["year"] or found["year_last"], []
    for own in [int(year)] if year else range(posted.year - 1, posted.year + 2):
        with suppress(ValueError):
            days.append(date(own, month, int(found["day"] or found["day_first"])))
    return min(days, key=lambda day: abs(day - posted), default=None)


def meant(text: str, posted: date) -> date:
    """By its first date, else by its first other expression; else the day it was `posted`."""
    expressions = list(EXPRESSION.finditer(text))
    for found in expressions:
        if not (found["shift"] or found["weekday"]) and (day := _named_day(found, posted)):
            return day
    for found in expressions:
        if found["shift"]:
            return posted + timedelta(_SHIFTS[found["shift"].casefold()])
        if found["weekday"]:
            ahead = _WEEKDAYS.index(found["weekday"].casefold()) - posted.weekday()
            least = {"last": -7, "next": 1, "": -3}[(found["side"] or "").casefold()]
            return posted + timedelta((ahead - least) % 7 + least)
    return posted


def posting_days(table: pd.DataFrame, name: Any, zone: str | None) -> pd.Series:
    """Midnight of each post's day. Times without an offset are taken as they stand."""
    cells = column(table, name)
    if cells.dtype.kind == "O":
        aware = cells.dropna().astype(str).str.contains(_OFFSET)
        if aware.any() and not aware.all():
            raise InputError(
                f"Column {name!r} has times with and without a time zone: "
                f"{first_row(aware, cells.dropna())}, but {first_row(~aware, cells.dropna())}."
            )
    if (when := times(table, name)).dtype.kind != "M":
        raise InputError(
            f"Column {name!r} must hold dates, but {first_row([True], cells)}; for seconds since "
            "1970, use pd.to_datetime(..., unit='s', utc=True)."
        )
    try:
        local = ZoneInfo(zone) if zone else when.dt.tz
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise InputError(f"Option 'zone' must be as in 'Europe/Oslo', not {zone!r}.") from None
    return (when.dt.tz_convert(local) if when.dt.tz else when).dt.tz_localize(None).dt.normalize()
