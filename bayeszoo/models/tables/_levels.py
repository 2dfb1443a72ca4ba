"""One column of labels as a Categorical: its levels, and each row's place among them."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayeszoo.datasets.columns import first_row
from bayeszoo.datasets.labels import (
    blanks,
    distinct,
    in_order,
    number,
    places,
    says_missing,
    spelling,
)
from bayeszoo.errors import InputError, notify, some

MOST_LEVELS = 1000
"""Of one column, however they are declared."""

MOST_NUMBERS, MOST_WORDS = 20, 200
"""Of a column whose levels are not declared."""

MISSING, UNKNOWN = -1, -2

type Matcher = Callable[[Sequence[Any], Sequence[Any]], list[int]]


class TooManyValuesError(InputError):
    """A column that looks like measurements or identifiers."""


@lru_cache(maxsize=256, typed=True)  # thousands of columns share a few, which are slow to make
def categories(*labels: Hashable, ordered: bool = False) -> pd.CategoricalDtype:
    """The type of a column with these levels."""
    return pd.CategoricalDtype(pd.Index(labels, tupleize_cols=False), ordered)


def label_places(found: Sequence[Any], known: Sequence[Any]) -> list[int]:
    """Each label's place among the `known`: as it is, or else as a file or a shell respells it."""
    exact = {spelling(label): i for i, label in enumerate(known)}
    exact |= {label: i for i, label in enumerate(known)}

    def place(label: Any) -> int:
        for form in (label, spelling(label), number(label)):
            if form in exact:
                return exact[form]
        if says_missing(label):
            return MISSING
        (at,) = places([label], known)
        return at if at >= 0 else UNKNOWN

    return [exact[label] if label in exact else place(label) for label in found]


def coded(
    cells: pd.Series,
    known: Sequence[Any],
    match: Matcher = label_places,
    seen: tuple[np.ndarray, list[Any]] | None = None,
) -> np.ndarray:
    """Each row's place among the `known` outcomes, -1 if it is missing."""
    rows, found = seen or distinct(cells)
    at = match(found, known)
    codes = np.array([*at, MISSING], np.int8 if len(known) < 127 else np.int16)[rows]
    if UNKNOWN in at:
        raise InputError(
            f"In column {cells.name!r}, {first_row(codes == UNKNOWN, cells)}, which is not among "
            f"its levels: {some(known, 8)}."
        )
    return codes


def declared(name: Hashable, labels: Any) -> list[Any]:
    """One entry of the option `levels`, checked."""
    if types.is_list_like(labels, allow_sets=False):
        labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
        single = all(isinstance(label, Hashable) and pd.isna(label) is not True for label in labels)
        if single and 0 < len(labels) == len({*labels}) == len({*map(spelling, labels)}):
            check_level_count(name, len(labels))
            return labels
    raise InputError(
        f"Option 'levels' must list the labels of {name!r} in order, each once and none missing, "
        f"unlike {labels!r}."
    )


def check_level_count(name: Hashable, count: int, kind: str = "levels") -> None:
    """Refuse a column past the limit."""
    if count > MOST_LEVELS:
        raise InputError(
            f"Column {name!r} has {count:,} {kind}, and the limit is {MOST_LEVELS:,}; merge the "
            "rare ones, or leave it out of 'columns'."
        )


def _twins(labels: Sequence[Any]) -> str | None:
    """Two labels that differ only in letter case, spacing or a full stop, for a message."""
    first: dict[str, Any] = {}
    for label in (label for label in labels if isinstance(label, str)):
        plain = "".join(spelling(label).casefold().split()).removesuffix(".")
        if (other := first.setdefault(plain, label)) != label:
            return f"both {other!r} and {label!r}"
    return None


def _refuse_measurements(cells: pd.Series, found: list[Any], individuals: int, alone: bool) -> None:
    """Refuse a column that is continuous, or that labels the individuals or the cells."""
    name = cells.name
    values = [value for value in map(number, found[:MOST_LEVELS]) if value is not None]
    if np.isinf(values).any():
        raise InputError(f"Column {name!r} holds an infinite number, which is no level.")
    fractional = any(value % 1 > 0 for value in values)
    sparse = 2 * len(found) > individuals and len(found) >= (4 if fractional else 10)
    by_cell = 2 * len(found) > len(cells) if fractional else len(found) == len(cells)
    by_cell &= len(found) >= (6 if fractional else 8) and not alone  # a one-way table is so
    if len(values) > MOST_NUMBERS or len(found) > MOST_WORDS or sparse or by_cell:
        continuous = fractional or (values and len(found) < len(cells))
        what = "continuous; cut it into classes," if continuous else "like identifiers;"
        raise TooManyValuesError(
            f"Column {name!r} has {len(found):,} different values and looks {what} leave it out "
            "of 'columns', or declare its 'levels'."
        )


def _found_levels(name: Hashable, found: list[Any]) -> list[Any]:
    """The levels of a column that declares none."""
    if any(isinstance(label, str) for label in found):
        found = [label for label, blank in zip(found, blanks(found), strict=True) if not blank]
        words = [spelling(label) for label in found if number(label) is None]
        if words == ["NA"]:
            found = [label for label in found if number(label) is not None]
        elif "NA" in words:
            notify(f"Column {name!r} has 'NA' as a level; if it means missing, make it NaN.")
        elif 0 < 2 * len(words) < len(found):
            notify(f"Column {name!r} has {some(words)} among its numbers, and so as a level.")
        spelt = {spelling(x): x.strip() if isinstance(x, str) else x for x in found}
        found = list(spelt.values())
        if twins := _twins(found):
            raise InputError(
                f"Column {name!r} has {twins}; spell them alike, or declare both in 'levels'."
            )
    elif all(isinstance(label, float) and label.is_integer() for label in found):
        found = [int(label) for label in found]  # a gap is all that made them floats
    return in_order(found)


def as_labels(
    cells: pd.Series, levels: list[Any] | None, individuals: int, alone: bool
) -> pd.Categorical:
    """A column with its declared levels, or else with those that it holds."""
    given = cells.array if isinstance(cells.dtype, pd.CategoricalDtype) else None
    if levels is None and isinstance(given, pd.Categorical):
        check_level_count(cells.name, len(given.categories))
        if twins := _twins(given.categories.tolist()):
            notify(f"Column {cells.name!r} has {twins}; they are kept apart.")
        return given
    seen = distinct(cells)
    if levels is None:
        _refuse_measurements(cells, seen[1], individuals, alone)
        levels = _found_levels(cells.name, seen[1])
    dtype = categories(*levels, ordered=getattr(given, "ordered", False))
    return pd.Categorical.from_codes(coded(cells, levels, seen=seen), dtype=dtype, validate=False)
