"""A table's distinct rows with their sums, gathered block by block in order of appearance."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.labels import distinct, in_order


def row_keys(items: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """A number for each row that sorts as the row does, from each item's codes, -1 or more."""
    key, span = np.zeros(len(items[0]), np.int64), 1
    for codes in items:  # a row is a number with a digit for each item, renumbered when it is full
        base = int(codes.max()) + 2
        if span * base >= 2**63:
            key, span = pd.factorize(key, sort=True)[0], len(key)
        key *= base
        key += codes + 1
        span *= base
    return key


def firsts(place: np.ndarray) -> np.ndarray:
    """Where each of the codes of `pd.factorize` first occurs."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(place), prepend=-1))


def _codes(cells: pd.Series) -> np.ndarray:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.codes.to_numpy()
    return distinct(cells)[0].astype(np.int32)


def tallied(table: pd.DataFrame, summed: Sequence[Hashable]) -> pd.DataFrame:
    """The first row of each combination of the other columns, with the totals of the `summed`."""
    keys = [_codes(cells) for name, cells in table.items() if name not in summed]
    place = pd.factorize(row_keys(keys))[0] if keys else np.zeros(len(table), np.intp)
    tally = table.take(firsts(place))
    for name in summed:
        tally[name] = np.bincount(place, table[name].to_numpy(float))
    return tally


def _united(first: pd.CategoricalDtype, second: pd.CategoricalDtype) -> pd.CategoricalDtype:
    """Files that each list the labels that they hold, sorted, give the whole table's, sorted."""
    lists = first.categories.tolist(), second.categories.tolist()
    labels = list(dict.fromkeys([*lists[0], *lists[1]]))
    if whole := [own for own in lists if len(own) == len(labels)]:
        labels = whole[0]
    elif all(own.categories.is_monotonic_increasing for own in (first, second)):
        labels = sorted(labels) if all(isinstance(x, str) for x in labels) else in_order(labels)
    return pd.CategoricalDtype(labels, bool(first.ordered and second.ordered))


def merged(first: pd.DataFrame, second: pd.DataFrame, summed: Sequence[Hashable]) -> pd.DataFrame:
    """The tally of the rows behind two tallies."""
    first, second = first.copy(deep=False), second.copy(deep=False)
    for name in first.columns:
        dtypes: list[Any] = [first[name].dtype, second[name].dtype]
        if all(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes):
            both = _united(*dtypes)
            for tally in (first, second):
                tally[name] = tally[name].cat.set_categories(both.categories, both.ordered)
    return tallied(pd.concat([first, second]), summed)


def numbered(tally: pd.DataFrame) -> pd.DataFrame:
    """With row labels that cannot be taken for, or aligned with, those of the user's rows."""
    return tally.set_axis([f"pattern {i}" for i in range(len(tally))])
