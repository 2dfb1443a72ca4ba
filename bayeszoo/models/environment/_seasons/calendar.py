"""The 365 days of a year, and seasons made of them. 29 February counts as a second 28th."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from bayeszoo.datasets.columns import as_list
from bayeszoo.errors import InputError

DAYS = pd.date_range("2001-01-01", "2001-12-31")
LENGTHS = 1 + 0.25 * (np.arange(365) == 58)  # how often each comes in an average year
_BIN = 5  # days, between the limits that are tried


def day_of(dates: pd.DatetimeIndex) -> np.ndarray:
    """From 0 to 364."""
    return (
        dates.day_of_year.to_numpy(np.int64) - 1 - (dates.is_leap_year & (dates.day_of_year > 59))
    )


def harmonics(count: int) -> np.ndarray:
    """By (day, wave): a cosine and a sine for each, divided by their frequency."""
    order = np.arange(1, count + 1)
    angles = 2 * np.pi * np.outer(np.arange(365) + 0.5, order) / 365
    return np.hstack([np.cos(angles) / order, np.sin(angles) / order])


def starts_of(seasons: Any) -> np.ndarray:
    """The first days of the seasons that a user gives, in the year's order."""
    days = []
    for start in as_list(seasons):
        parts = re.fullmatch(r"(\d\d?)(?:-(\d\d?))?", str(start).strip())
        wanted = parts and (DAYS.month == int(parts[1])) & (DAYS.day == int(parts[2] or 1))
        if wanted is None or not wanted.any():
            raise InputError(
                "Option 'seasons' must list each season's first month, or month and day, as in "
                f"[5, '10-15'], not {start!r}."
            )
        days.append(wanted.argmax())
    if not days or len(set(days)) < len(days):
        raise InputError(f"Option 'seasons' must give each season its own start, not {seasons!r}.")
    return np.sort(days)


def season_of(starts: np.ndarray) -> np.ndarray:
    """Each day's season. The last runs on past December."""
    return (np.searchsorted(starts, np.arange(365), "right") - 1) % len(starts)


def names_of(starts: np.ndarray) -> list[str]:
    """Such as "1 Nov to 30 Apr"."""
    ends = DAYS[np.roll(starts, -1) - 1]
    return [f"{a.day} {a:%b} to {b.day} {b:%b}" for a, b in zip(DAYS[starts], ends, strict=True)]


def best_starts(rate: np.ndarray, count: int) -> np.ndarray:
    """Of the seasons whose constant rates come nearest to this daily one, in Poisson deviance."""
    bins, found = rate.reshape(-1, _BIN).sum(1), []
    places = np.arange(len(bins) + 1)
    widths = places - places[:, None]
    for first in places[:-1]:
        totals = np.append(0, np.roll(bins, -first).cumsum())
        events = np.maximum(totals - totals[:, None], 0)
        gains = np.where(widths > 0, xlogy(events, events / np.maximum(widths, 1)), -np.inf)
        best, earlier = gains[0], []
        for _ in range(count - 1):
            earlier.append((best[:, None] + gains).argmax(0))
            best = (best[:, None] + gains).max(0)
        limits = [len(bins)]
        for choice in reversed(earlier):
            limits.append(choice[limits[-1]])
        found.append((best[-1], sorted((np.array(limits) + first) % len(bins))))
    return _BIN * np.array(max(found, key=lambda pair: pair[0])[1])
