"""Crop years, as people type them."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayeszoo.datasets.clock import holds_dates, times
from bayeszoo.datasets.columns import column, first_row, refuse_gaps
from bayeszoo.datasets.labels import distinct, gaps, spelling
from bayeszoo.errors import InputError

_WORD = r"(?:(?:fy|my|cy|crop year|year|season|harvest)\s*)?"
_YEAR = re.compile(rf"{_WORD}['\u2019]?(\d+)(?:\.0+)?")
_SEASON = re.compile(rf"{_WORD}((?:1[6-9]|20)\d\d)\s*[-/_\u2013\u2014]?\s*(\d\d|\d{{4}})")
_SHORT_SEASON = re.compile(r"'?\d\d\s*[-/\u2013]\s*'?\d\d")
_LONGEST_GAP = 50


def _season(text: str) -> int | None:
    """The first year of 2019/20, 2019-2020 or 201920."""
    found = _SEASON.fullmatch(text)
    return int(found[1]) if found and str(int(found[1]) + 1).endswith(found[2]) else None


def _of_dates(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    dates = times(table, name)
    if dates.dtype.kind != "M":
        raise InputError(f"Column {name!r} must hold years, not durations.")
    if (dates.dt.month <= 3).any() and (late := dates.dt.month >= 10).any():
        raise InputError(
            f"Column {name!r} has dates on both sides of New Year, which may or may not be one "
            f"harvest: {first_row(late, table[name])}. Give each row's crop year instead."
        )
    return dates.dt.year.to_numpy(np.int64)


def crop_years(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    """Whole years. A season such as 2019/20 goes by its first, and a date by its own."""
    cells = column(table, name)
    refuse_gaps(gaps(cells), cells)
    rows, found = distinct(cells)
    texts = [spelling(label).casefold() for label in found]
    seasons, plain = [*map(_season, texts)], [*map(_YEAR.fullmatch, texts)]
    if None not in seasons:
        return np.array(seasons, np.int64)[rows]
    spanning = np.array([season is not None for season in seasons])
    unread = ~spanning & [match is None or len(match[1]) > 4 for match in plain]
    if (short := np.array([bool(_SHORT_SEASON.fullmatch(text)) for text in texts])).any():
        raise InputError(
            f"Column {name!r} could hold a season, or a month and a year: "
            f"{first_row(short[rows], cells)}. Write the first year in full, as in 2019/20."
        )
    if unread.all() and (holds_dates(cells) or holds_dates(cells.astype(str))):
        return _of_dates(table, name)
    if unread.any():
        raise InputError(
            f"Column {name!r} must hold years (2019), seasons (2019/20) or dates, all in one form, "
            f"but {first_row(unread[rows], cells)}."
        )
    if spanning.any():
        raise InputError(
            f"Column {name!r} mixes seasons with single years, which could be those of sowing or "
            f"of harvest: {first_row(spanning[rows], cells)} and "
            f"{first_row(~spanning[rows], cells)}. Write them all in one way."
        )
    return np.array([int(match[1]) for match in plain if match], np.int64)[rows]


def check_span(years: np.ndarray, cells: pd.Series) -> None:
    """Refuse a leap that only a slip, or a year without its century, would make."""
    seen = np.unique(years)
    for at in np.flatnonzero(np.diff(seen) > _LONGEST_GAP)[:1]:
        early, late = (first_row(years == year, cells) for year in seen[at : at + 2])
        reason = "lack their century" if seen[at] < 100 else "are mistyped"
        raise InputError(
            f"Column {cells.name!r} leaps from {seen[at]} to {seen[at + 1]}, as if some years "
            f"{reason}: {early} and {late}. Write each with four digits."
        )
