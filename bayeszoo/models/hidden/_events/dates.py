"""The day that a post is about."""

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

import pandas as pd

from bayeszoo.datasets.clock import times
from bayeszoo.datasets.columns import column, first_row
from bayeszoo.errors import InputError, some

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_SHIFTS = {"today": 0, "tonight": 0, "tomorrow": 1, "yesterday": -1, "last night": -1}
_MONTH = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May)|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
EXPRESSION = re.compile(
    r"(?<![\w#@])(?a:(?P<iso>(?:19|20)\d\d-\d\d-\d\d)"
    rf"|(?P<shift>{'|'.join(_SHIFTS)})"
    rf"|(?:(?P<side>last|next)\s)?(?P<weekday>{'|'.join(_WEEKDAYS)})"
    rf"|(?P<month>{_MONTH})\.?\s(?P<day>[0-3]?\d)(?:st|nd|rd|th)?(?:,?\s(?P<year>(?:19|20)\d\d))?"
    rf"|(?P<day_first>[0-3]?\d)(?:st|nd|rd|th)?\s(?P<month_last>{_MONTH})"
    r"(?:,?\s(?P<year_last>(?:19|20)\d\d))?)(?:['\u2019]s)?(?!\w|[,:.]\d)",
    re.IGNORECASE,
)
_OFFSET = r"\d:\d\d(?:\.\d+)?\s?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)\b"


def _named_day(found: re.Match[str], posted: date) -> date | None:
    """The nearest such day of the calendar, unless the year is given."""
    if found["iso"]:
        with suppress(ValueError):
            return date.fromisoformat(found["iso"])
        return None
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
            return posted + timedelta(_SHIFTS[" ".join(found["shift"].casefold().split())])
        if found["weekday"]:
            ahead = _WEEKDAYS.index(found["weekday"].casefold()) - posted.weekday()
            least = {"last": -7, "next": 1, "": -3}[(found["side"] or "").casefold()]
            return posted + timedelta((ahead - least) % 7 + least)
    return posted


def _moments(table: pd.DataFrame, name: Any, zone: str | None) -> pd.Series:
    cells = column(table, name)
    if cells.dtype.kind == "O":
        offsets = cells.dropna().astype(str).str.extract(_OFFSET)[0]
        if (aware := offsets.notna()).any() and not aware.all():
            raise InputError(
                f"Column {name!r} has times with and without a time zone: "
                f"{first_row(aware, cells.dropna())}, but {first_row(~aware, cells.dropna())}."
            )
        if zone is None and offsets.nunique() > 1:
            raise InputError(
                f"Column {name!r} has the offsets {some(offsets.unique())}; say whose days count "
                "by the option 'zone', such as 'UTC' or 'Europe/Oslo'."
            )
    if (when := times(table, name)).dtype.kind != "M":
        raise InputError(
            f"Column {name!r} must hold dates, but {first_row([True], cells)}; for seconds since "
            "1970, use pd.to_datetime(..., unit='s', utc=True)."
        )
    return when


def settled_zone(table: pd.DataFrame, name: Any, zone: str | None) -> str | None:
    """The `zone`, checked; or else that of the times, if they have one."""
    if (zone := zone or _moments(table, name, None).dt.tz) is not None:
        try:
            pd.Timestamp(0, tz=(zone := str(zone)))
        except (KeyError, ValueError, OSError):
            raise InputError(f"Option 'zone' must be as in 'Europe/Oslo', not {zone!r}.") from None
    return zone


def posting_days(table: pd.DataFrame, name: Any, zone: str | None) -> pd.Series:
    """Midnight of each post's day. Times without an offset are taken as they stand."""
    when = _moments(table, name, zone)
    return (
        (when.dt.tz_convert(zone) if when.dt.tz and zone else when)
        .dt.tz_localize(None)
        .dt.normalize()
    )
