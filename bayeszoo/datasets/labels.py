"""Columns of labels, such as groups: their levels, and each row's place among them."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import column, refuse_gaps
from bayeszoo.datasets.numbers import MISSING
from bayeszoo.errors import InputError, notify

YES_NO = (0, 1, False, True, "no", "yes", "n", "y", "f", "t")
"""Odd places say yes. Words such as "success" are left out, since an event may be good or bad."""

_NO_LABEL = frozenset(MISSING) - {"na", "none"}  # these two also name regions and treatments
_TYPESET = str.maketrans("\u2018\u2019\u2013\u2014", "''--")


def spelling(label: Any) -> str:
    """One spelling for 2011, 2011.0 and '2011 ', which a file or a shell turns into each other."""
    if isinstance(label, pd.Timestamp) and label == label.normalize():
        label = label.date()
    text = str(int(label) if isinstance(label, float) and label.is_integer() else label)
    return normalize("NFKC", text).strip()  # an accent is typed in two ways


def blanks(labels: Sequence[Any]) -> np.ndarray:
    """Which of a column's distinct labels are words for a missing value."""
    spelt = [spelling(label).casefold() for label in labels]
    words = _NO_LABEL - {"-"} if "+" in spelt else _NO_LABEL
    return np.array([label in words for label in spelt], bool)


def number(label: Any) -> float | None:
    """The number that a label is or spells."""
    try:
        return float(label) if isinstance(label, Real | str) else None
    except ValueError:
        return None


def in_order(labels: Sequence[Any]) -> list[Any]:
    """Sorted, with numbers by their value, even if they are text, and before words."""

    def key(label: Any) -> tuple[int, Any]:
        value = label.left if isinstance(label, pd.Interval) else label
        return (1, spelling(label)) if number(value) is None else (0, number(value))

    return sorted(labels, key=lambda label: (key(label), spelling(label)))


def says_missing(label: Any) -> bool:
    """Whether a label that is no level stands for a missing value."""
    return isinstance(label, str) and bool(label.strip().upper() == "NA" or blanks([label])[0])


def distinct(cells: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's place, or -1 if it is empty, among the column's distinct cells; and those."""
    try:
        rows, found = pd.factorize(cells)
    except TypeError:
        raise InputError(f"Column {cells.name!r} must hold one value in each cell.") from None
    return rows, found.tolist()


def gaps(cells: pd.Series) -> np.ndarray:
    """Which cells of a column of labels are empty, or say that they are."""
    rows, found = distinct(cells)
    return np.append(blanks(found), True)[rows]


def _factorised(table: pd.DataFrame, name: Hashable) -> tuple[np.ndarray, list[Any]]:
    cells = column(table, name)
    refuse_gaps(gaps(cells), cells)
    return distinct(cells)


def levels(table: pd.DataFrame, name: Hashable) -> list[Any]:
    """The labels in a column: sorted, or in the order of its categories."""
    cells, found = column(table, name), _factorised(table, name)[1]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        found = cells.cat.remove_unused_categories().cat.categories.tolist()
    else:
        found.sort(key=lambda label: (isinstance(label, str), label))
    spelt = {spelling(label): label for label in reversed(found)}
    found = [label for label in found if spelt[spelling(label)] is label]
    by_case: dict[str, Any] = {}
    for label in found:
        if (other := by_case.setdefault(spelling(label).casefold(), label)) is not label:
            raise InputError(f"Column {name!r} has both {other!r} and {label!r}; spell them alike.")
    return [label.strip() if isinstance(label, str) else label for label in found]


def places(labels: Sequence[Any], known: Sequence[Any]) -> np.ndarray:
    """Each label's place among the `known`, in any letter case; -1 if it is not there."""
    place = {spelling(label).casefold(): i for i, label in enumerate(known)}
    return np.array([place.get(spelling(label).casefold(), -1) for label in labels], np.int64)


def codes(table: pd.DataFrame, name: Hashable, known: Sequence[Any]) -> np.ndarray:
    """Each row's place among the `known` labels; -1 for any other label."""
    rows, found = _factorised(table, name)
    return places(found, known)[rows]


def identifiers(cells: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each row's place among a column's sorted labels, and those.

    Unlike a group's name, an identifier may be any word or code: `null`, or `US` beside `us`.
    """
    rows, found = distinct(cells)
    spelt = np.array([*map(spelling, found), ""], object)
    if (empty := (spelt == "")[rows]).any():
        (row,) = cells.index[[int(np.argmax(empty))]].tolist()
        raise InputError(
            f"Column {cells.name!r} has no label in row {row!r} ({empty.sum():,} in all); fill or "
            "drop such rows, and mind that pandas reads the label NA as missing."
        )
    labels = {s: s if isinstance(f, str) else f for f, s in zip(found, spelt, strict=False)}
    if isinstance(cells.dtype, pd.CategoricalDtype):
        order = [s for s in dict.fromkeys(map(spelling, cells.cat.categories)) if s in labels]
    elif all(text.isdecimal() and text == str(int(text)) for text in labels):
        order = sorted(labels, key=int)
    else:
        order = sorted(labels)
    by_case: dict[str, str] = {}
    for text in order:
        if (other := by_case.setdefault(text.casefold().translate(_TYPESET), text)) != text:
            notify(f"Column {cells.name!r} has both {other!r} and {text!r}; they are kept apart.")
            break
    index = pd.Index([labels[text] for text in order], name=cells.name, tupleize_cols=False)
    return pd.Index(order, dtype=object).get_indexer(spelt)[rows], index
