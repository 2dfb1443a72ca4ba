"""What a column is taken to be when the user does not say."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy.optimize import minimize
from scipy.special import pdtr

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import column
from bayeszoo.datasets.numbers import MISSING, read_numbers
from bayeszoo.distributions.links import Link
from bayeszoo.errors import InputError
from bayeszoo.models.features._columns_cells import LARGEST_COUNT, floats, plain
from bayeszoo.models.features._laws import log_numeric

_FEW = 11  # distinct numbers that may be a scale, as 0 to 10 is
_MANY = 100  # distinct labels
_GAIN_A_CELL, _GAIN_IN_ALL = 0.04, 5.0  # nats
_LEAVE_OUT = "leave it out of `columns`, or set it in `types` to 'ignore'"
_WHO = r"(?:patient|pat|subject|u?subj|participant|respondent|person|customer|user|record|case|row)"
_ID = re.compile(
    rf"(?i:(.*[\W_])?(id|uuid|pid|mrn)|id[\W_].*|{_WHO}[\W_]?(id|no|nr|num|number)|patient|subject"
    r"|participant|row[\W_]?names?|unnamed: 0)|.*[a-z](Id|ID)"
)
_SIGNED = r"\W{0,3}\d[\d.,]*\W{0,3}"  # as in $5, (5), <5 and 5%
_MONTH = r"(?:\d{1,2}|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]{_MONTH}[-/. ]\d\d(?:\d\d)?"
    rf"|{_MONTH} \d\d?,? \d{{4}})(?:[ T]\d\d?:.*)?"
)
_TIMES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")


def holds_numbers(table: pd.DataFrame, name: Hashable) -> bool:
    """True also for numbers spoilt by a stray word or a sign, which `floats` then names."""
    cells = column(table, name)
    if not types.is_string_dtype(cells.dtype):
        return types.is_numeric_dtype(cells.dtype) and not types.is_bool_dtype(cells.dtype)
    text = pd.Series(labels.distinct(cells)[1], dtype=object).astype(str).str.strip()
    text = text[~text.str.lower().isin(MISSING)]
    if text.str.fullmatch(r"0\d+|\d{16,}").any():  # codes, such as postal ones
        return False
    if pd.to_numeric(text, errors="coerce").notna().all():
        return True
    readable = ~(read_numbers(text, ".").unreadable & read_numbers(text, ",").unreadable)
    signed = text.str.fullmatch(_SIGNED) & ~text.str.fullmatch(_DATE)
    # A few numbers beside a word, such as 1, 2 and '3 or more', are labels.
    return len(text) > _FEW and (readable | signed).mean() > 0.5


def found_levels(table: pd.DataFrame, name: Hashable) -> list[Any]:
    """A column's categories, used or not; else its labels or numbers in rising order."""
    cells = column(table, name)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = pd.Series(pd.Categorical(cells.cat.categories, dtype=cells.dtype), name=name)
    elif holds_numbers(table, name):
        values = floats(table, name)
        values = np.unique(values[~np.isnan(values)])
        if getattr(cells.dtype, "numpy_dtype", cells.dtype) == np.float32:  # 0.1, not 0.10000000149
            values = values.astype(np.float32).astype(str).astype(float)
        return list(map(plain, values))
    return list(map(plain, labels.levels(cells[~labels.gaps(cells)].to_frame(name), name)))


def refuse_numbering(name: Hashable, known: np.ndarray, remedy: str) -> None:
    """Refuse whole numbers that name the rows instead of measuring them."""
    count, distinct = len(known), len(np.unique(known))
    if (known % 1).any() or known.min() < 0:
        return
    span, digits = np.ptp(known) + 1, np.log10(known.clip(1)).astype(int) + 1
    # Measurements this dense would tie, and would hardly all have the same eight digits or more.
    ties = count + span * np.expm1(count * np.log1p(-1 / max(span, 2)))
    dense = distinct > 0.9 * count and pdtr(count - distinct, max(ties, 0)) < 1e-3
    dense |= span == distinct == count > 5
    long = count >= 20 and digits.min() == digits.max() >= 8
    named = _ID.fullmatch(str(name)) and (distinct == count or distinct > _FEW)
    if named or dense or (distinct == count and long):
        raise InputError(
            f"Column {name!r} looks like an identifier ({distinct:,} different whole numbers in "
            f"{count:,} rows); {remedy}."
        )


def _kind_of_numbers(known: np.ndarray) -> str:
    distinct, counts = np.unique(known, return_counts=True)
    countable = not (distinct % 1).any() and distinct[0] >= 0 and distinct[-1] <= LARGEST_COUNT
    if len(distinct) == 2 < len(known):
        return "categorical"
    # A count starts at 0 and peters out, so that a larger one may yet turn up; a scale ends.
    peters_out = countable and distinct[0] == 0 and counts[-1] <= max(1, 0.02 * len(known))
    if len(distinct) <= min(_FEW, len(known) / 3) and not peters_out:
        return "ordinal"
    return "count" if countable else "positive" if distinct[0] >= 0 else "real"


def guess_kind(table: pd.DataFrame, name: Hashable) -> str:
    """A column's type. Dates, identifiers and free text have none, and are refused."""
    cells = column(table, name)
    if holds_numbers(table, name):
        values = floats(table, name)
        if not len(known := values[~np.isnan(values)]):
            return "real"  # and is refused as empty
        refuse_numbering(name, known, f"{_LEAVE_OUT} (or 'count', if it is one)")
        return _kind_of_numbers(known)
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        return "ordinal"
    known = cells[~labels.gaps(cells)]
    found = pd.Series(labels.distinct(known)[1], dtype=object)
    dated = found.astype(str).str.strip().str.fullmatch(_DATE, case=False)
    if len(found) and (types.infer_dtype(found) in _TIMES or dated.mean() > 0.5):
        raise InputError(
            f"Column {name!r} holds dates or times, such as {str(found[0])!r}; turn them into "
            f"numbers, such as days since a start, or {_LEAVE_OUT}."
        )
    named = _ID.fullmatch(str(name)) and len(found) > _FEW
    if named or len(found) > min(_MANY, max(4, len(known) / 2)):
        raise InputError(
            f"Column {name!r} looks like an identifier or free text ({len(found):,} different "
            f"values in {len(known):,} rows); {_LEAVE_OUT} (or 'categorical', if it is one)."
        )
    return "categorical"


def guess_limit(known: np.ndarray) -> float:
    """Half the smallest positive value if there are zeros, or a stand-in for them like 1e-12."""
    above = np.unique(known[known > 0])
    if len(above) > 1 and above[0] < 1e-6 * above[1]:
        return float(above[1] / 2)
    return float(above[0] / 2) if (known == 0).any() else 0.0


def _best_fit(link: Link, values: np.ndarray, shares: np.ndarray) -> float:
    """The highest mean log likelihood that one normal latent gives."""
    latent = link.bounds(values, np.zeros(len(values), bool))[1]
    centre = shares @ latent
    spread = np.sqrt(shares @ (latent - centre) ** 2)

    def loss(at: np.ndarray) -> float:
        return -shares @ log_numeric(link, values, centre + spread * at[0], spread * np.exp(at[1]))

    return -minimize(loss, np.zeros(2), method="L-BFGS-B", bounds=[(-30, 5), (-3, 4)]).fun


def log_helps(link: Link, known: np.ndarray) -> bool:
    """Whether a column with a long right tail is plainly nearer a normal after taking logs."""
    if np.mean(((known - known.mean()) / known.std()) ** 3) < 1:
        return False
    values, counts = np.unique(known, return_counts=True)
    fits = [_best_fit(link._replace(log=log), values, counts / len(known)) for log in (False, True)]
    return bool(fits[1] > fits[0] + max(_GAIN_A_CELL, _GAIN_IN_ALL / len(known)))
