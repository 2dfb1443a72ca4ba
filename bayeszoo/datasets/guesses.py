"""What a table that is offered as a matrix may hold besides cells: labels, ids and totals."""

import re
from collections.abc import Hashable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayeszoo.datasets.cells import CODE
from bayeszoo.datasets.columns import as_list, looks_numeric
from bayeszoo.datasets.reader import folded
from bayeszoo.errors import InputError, some

_ID = r"(.* )?(id|code)|index|row|unnamed: 0|country|doc(ument)?|sample|user"
_ROLE = rf"{_ID}|product|item|col(umn)?|word|term|year|value|count"
_TOTAL = r"(grand |row |column )?(totals?|sum)( .*)?|all( products| countries)?|world|wld"


def _is_named(pattern: str, name: Hashable) -> bool:
    return bool(re.fullmatch(pattern, folded(name)))


def _is_whole(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf" and bool(
        cells.notna().all() and (cells == cells.round()).all()
    )


def _is_text(table: pd.DataFrame, name: Hashable) -> bool:
    cells = table[name]
    if types.is_numeric_dtype(cells) or cells.isna().all():
        return False
    if not looks_numeric(table, name):
        return True
    text = cells.dropna().astype(str)
    among_numbers = any(dtype.kind in "iuf" for dtype in table.dtypes)
    digits = types.is_string_dtype(cells) and text.str.isdecimal().all()
    return bool(text.str.fullmatch(CODE).any() or (digits and among_numbers))


def row_labels(table: pd.DataFrame, columns: Any, taken: list[Hashable]) -> Hashable | None:
    """The first column, if it is text and the index has no labels of its own."""
    names = table.columns.drop(taken, errors="ignore")
    unlabelled = table.index.names == [None] and table.index.dtype.kind in "iu"
    if not (unlabelled and len(names)) or names[0] in as_list(columns):
        return None
    return names[0] if _is_text(table, names[0]) else None


def _is_key(ids: pd.DataFrame) -> bool:
    """Small counts can pair up without a repeat by chance, but not for long, nor in order."""
    if ids.shape[1] < 2 or len(ids) < 12 or ids.duplicated().any():
        return False
    in_order = any(cells.is_monotonic_increasing for _, cells in ids.items())
    return in_order or len(ids) >= 100 ** (ids.shape[1] - 1)


def refuse_long(table: pd.DataFrame, taken: list[Hashable]) -> None:
    """Refuse a table that seems to have a line for each cell, not for each row."""
    table = table.drop(columns=taken, errors="ignore")
    if not 2 < table.shape[1] <= 8 or table.columns.has_duplicates:
        return
    text = [name for name in table if _is_text(table, name)]
    ids = [name for name in table if name in text or _is_whole(table[name])]
    ids = [name for name in ids if 1 < table[name].astype(str).nunique() <= len(table) / 2]
    named = sum(_is_named(_ROLE, name) for name in table) > 1 and len(ids) > 1
    keyed = any(_is_key(table[list(names)]) for names in (*combinations(ids, 2), ids[:3]))
    if named or keyed or len({*text} & {*ids}) > 1:
        raise InputError(
            f"The table looks long, with a line for each cell: say which of {some(table, 8)} are "
            "its 'row', 'item' and 'outcome', or name its 'columns' if it is wide."
        )


def refuse_words(cells: pd.DataFrame) -> None:
    """Refuse a column without a single number in it."""
    for name in cells.select_dtypes(exclude=["number", "bool"]):
        if not cells[name].dropna().isin([0, 1]).all() and not looks_numeric(cells, name):
            raise InputError(
                f"Column {name!r} holds no numbers; name it as 'row' if it labels the rows, or "
                "name the 'columns' to model."
            )


def refuse_labels_as_cells(cells: pd.DataFrame) -> None:
    """Refuse a column of ids or years, which would pass for counts."""
    name, first = cells.columns[0], cells.iloc[:, 0]
    suspect = _is_named(_ID, name) or (len(first) >= 8 and first.is_monotonic_increasing)
    if suspect and isinstance(name, str) and _is_whole(first) and first.is_unique:
        raise InputError(
            f"Column {name!r} looks like the rows' labels; name it as 'row', or name the "
            "'columns' to model."
        )
    for name in cells.columns:
        if folded(name) == "year" and cells[name].between(1000, 3000).all():
            raise InputError(
                f"Column {name!r} holds years; name it as 'time' if the model takes that, or name "
                "the 'columns' to model."
            )


def refuse_totals(cells: pd.DataFrame) -> None:
    """Refuse a row or column that is the total of the others."""
    rows = cells.groupby(level=0).sum() if cells.index.nlevels > 1 else cells
    for kind, lines in (("Row", rows), ("Column", cells.T)):
        values = np.nan_to_num(lines.to_numpy())
        if len(values) < 3 or values.min() < 0 or not values.any():
            continue
        sums = values.sum(axis=1)
        at = len(sums) - 1 - np.argmax(sums[::-1])
        (label,), largest = lines.index[[at]].tolist(), values[at]
        adds_up = np.allclose(2 * largest, values.sum(axis=0), rtol=1e-3)
        if _is_named(_TOTAL, label):  # it may count more than the table shows
            is_total = (largest >= values).all()
        else:
            is_total = adds_up and np.count_nonzero(sums) > 5 and largest.max() > 1
        if is_total:
            raise InputError(f"{kind} {label!r} is a total of the others; delete it.")
