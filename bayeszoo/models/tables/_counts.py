"""A table that comes as cells: its column of counts, and what is often wrong with it."""

import math
from collections.abc import Collection, Hashable, Mapping

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import column, complete_numbers, first_row, numbers
from bayeszoo.datasets.labels import distinct
from bayeszoo.datasets.reader import folded
from bayeszoo.errors import InputError

MOST_INDIVIDUALS = 10**12

_COUNT = {"freq", "count", "counts"}
_MAYBE_COUNT = {"n", "frequency", "cases", "number", "total", "weight", "weights", "wt"}
_TOTAL = {"total", "totals", "total:", "grand total", "subtotal", "sum", "all"}


def count_name(taken: Collection[Hashable]) -> str:
    """For a new column of counts."""
    name = "count"
    while name in taken:
        name += "_"
    return name


def whole_counts(table: pd.DataFrame, weights: Hashable) -> np.ndarray:
    """A column of counts, as floats."""
    if not isinstance(weights, Hashable):
        raise InputError("Option 'weights' must be the name of one column, which holds counts.")
    values = complete_numbers(table, weights)
    if (wrong := (values < 0) | (values % 1 != 0)).any():
        raise InputError(
            f"Column {weights!r} must hold counts, which are whole and not negative, but "
            f"{first_row(wrong, column(table, weights))}."
        )
    return values


def counts(table: pd.DataFrame, weights: Hashable | None) -> np.ndarray:
    """How many individuals each row stands for."""
    if weights is None:
        return np.ones(len(table), np.int64)
    values = whole_counts(table, weights)
    if not 0 < values.sum() <= MOST_INDIVIDUALS:
        raise InputError(
            f"The counts in column {weights!r} must add up to between 1 and "
            f"{MOST_INDIVIDUALS:,}, not {values.sum():g}."
        )
    return values.astype(np.int64)


def _whole(values: np.ndarray) -> bool:
    """Whether numbers could be counts, and not only the codes of a few levels."""
    return bool((values > 2).any() and not (values != values.round())[~np.isnan(values)].any())


def refuse_crosstab(table: pd.DataFrame) -> None:
    """Refuse a two-way table: labelled rows of whole numbers, few of which repeat."""
    if len(table) > 200 or table.shape[1] > 200:
        return
    worded = table.dtypes.iloc[0].kind == "O" and table.iloc[:, 0].astype(str).is_unique
    body = table.iloc[:, 1:] if worded else table
    labelled = worded or table.index.name is not None or table.index.dtype.kind == "O"
    if labelled and min(body.shape) > 1 and all(dtype.kind in "iu" for dtype in body.dtypes):
        found = np.unique(body.to_numpy(float, na_value=np.nan))
        if 2 * len(found) > body.size and found[-1] >= 10:
            raise InputError(
                "The data look like a two-way table of counts: stack it, so that each cell is a "
                "row, and name the counts as 'weights'; or else name the 'columns'."
            )


def _counts_cells(table: pd.DataFrame, name: Hashable) -> bool:
    """Whether a column is plainly the counts of the cells that the other columns describe."""
    cells = column(table, name)
    if cells.dtype.kind not in "iuf" or folded(name) in _COUNT:
        return cells.dtype.kind in "iuf"
    if not 1 < table.shape[1] <= 30 or not _whole(values := numbers(table, name)):
        return False
    others = table.drop(columns=name)
    if others.head(2000).astype(str).duplicated().any():
        return False
    labels = [distinct(cells)[1] for _, cells in others.items()]
    if any(float(np.nanmax(values)) in found for found in labels):  # it is coded like an item
        return False
    sizes = [len(found) for found in labels]
    crossed = len(sizes) > 1 and math.prod(sizes) == len(table)
    return max(sizes) < len(table) and (crossed or folded(name) in _MAYBE_COUNT)


def refuse_forgotten_counts(table: pd.DataFrame, declared: Collection[Hashable]) -> None:
    """Refuse cells offered as rows, which would count every cell once."""
    named = [name for name in table.columns if folded(name) in _COUNT | _MAYBE_COUNT]
    for name in (*named, table.columns[-1]):
        if name not in declared and _counts_cells(table, name):
            raise InputError(
                f"Column {name!r} looks like the cells' counts: name it as 'weights'. If each row "
                "is one individual, drop that column or declare its 'levels'."
            )


def refuse_shares(
    items: Mapping[Hashable, pd.Categorical], repeats: np.ndarray, declared: Collection[Hashable]
) -> None:
    """Refuse a column of fractions that only restates the counts, as percentages do."""
    for name, item in items.items():
        if name not in declared and item.categories.dtype.kind == "f" and len(item.categories) > 2:
            values = np.asarray(item, float)
            both = np.stack([values, repeats])[:, np.isfinite(values)]
            if len(np.unique(both[0])) > 2 and np.ptp(both[1]) and np.corrcoef(both)[0, 1] > 0.999:
                raise InputError(
                    f"Column {name!r} follows the counts, like their percentages; leave it out of "
                    "'columns', or declare its 'levels'."
                )


def refuse_totals(
    items: Mapping[Hashable, pd.Categorical], repeats: pd.Series, declared: Collection[Hashable]
) -> None:
    """Refuse rows that total the others: those that say so, or that have no labels at all."""
    says_total, unlabelled = np.zeros(len(repeats), bool), np.full(len(repeats), not declared)
    for name, item in items.items():
        unlabelled &= item.codes < 0
        if name not in declared and item.categories.dtype.kind == "O":
            words = [folded(label) in _TOTAL for label in item.categories.tolist()]
            says_total |= np.array([*words, False])[item.codes]
    for suspect in (says_total, unlabelled):
        # Each set of margins counts everyone once more.
        total, rest = repeats[suspect].sum(), repeats[~suspect].sum()
        if total and rest and total % rest == 0 and (~suspect).sum() > 1:
            (row,) = repeats.index[[int(np.argmax(suspect))]].tolist()
            raise InputError(
                f"Row {row!r} is a total of other rows; delete the totals, or declare the 'levels' "
                "if it is a cell."
            )
