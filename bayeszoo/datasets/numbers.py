"""Numbers as people type them: decimal commas, thousands marks and words for 'missing'."""

from typing import NamedTuple

import numpy as np
import pandas as pd

MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    ".",
    "-",
    "\u2013",
    "\u2014",
    "?",
)

_SPACES = " \u00a0\u202f\u2009'\u2019"


class Reading(NamedTuple):
    """A column of text read with one decimal mark."""

    values: pd.Series  # NaN where the cell is missing or unreadable
    unreadable: pd.Series


def read_numbers(cells: pd.Series, decimal: str) -> Reading:
    """Read stripped text; the other of '.' and ',' may group thousands."""
    group = _SPACES + {".": ",", ",": "."}[decimal]
    text = cells.str.replace("\u2212", "-")
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)"
    number = rf"[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf(?:inity)?)"
    valid = text.str.fullmatch(number, case=False)
    digits = text[valid].str.replace(f"[{group}]", "", regex=True).str.replace(",", ".")
    values = pd.Series(np.nan, cells.index)
    values[valid] = digits.astype(float)
    return Reading(values, ~valid & ~cells.str.lower().isin(MISSING))
