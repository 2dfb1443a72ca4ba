"""One column's cells: from the user's dtype to floats, and back."""

from collections.abc import Hashable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import column, first_row, numbers
from bayeszoo.datasets.numbers import MISSING
from bayeszoo.distributions.links import Link
from bayeszoo.errors import InputError

LARGEST_COUNT = 1e9
"""Beyond this a count's interval is too narrow for its probability to keep its digits."""


def is_number(label: Any) -> bool:
    """True and False are not numbers here."""
    return isinstance(label, Real) and not isinstance(label, bool)


def plain(label: Any) -> Any:
    """A label that a saved fit can hold, and the same whether or not NaN made its column floats."""
    label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label if isinstance(label, bool | int | float | str | pd.Timestamp) else str(label)


def floats(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    """A column of numbers, which may be held as text and have words for 'missing'."""
    cells = column(table, name)
    if types.is_string_dtype(cells.dtype) or isinstance(cells.dtype, pd.CategoricalDtype):
        words = cells.astype(str).str.strip().str.lower().isin(MISSING).to_numpy()
        table = table[[name]]
        table[name] = cells.astype(object).mask(words)
    return numbers(table, name)


def measured(table: pd.DataFrame, name: Hashable, link: Link) -> np.ndarray:
    """A numeric column as floats, all of which its link can give."""
    values = floats(table, name)
    if link.kind == "real":
        return values
    wrong, needs = values < 0, "is positive, so it cannot be below 0"
    if link.kind == "count":
        wrong |= (values % 1 > 0) | (values > LARGEST_COUNT)
        needs = f"is a count, so it must hold whole numbers from 0 to {LARGEST_COUNT:,.0f}"
    if wrong.any():
        raise InputError(
            f"Column {name!r} {needs}, but {first_row(wrong, column(table, name))}; correct it, or "
            "fit the column as another type with `types`."
        )
    if link.kind == "positive" and not link.limit and (values == 0).any():
        raise InputError(
            f"Column {name!r} is positive, but {first_row(values == 0, column(table, name))}; when "
            "fitting, say in `limits` below what value it is recorded as 0."
        )
    return np.where(values < link.limit, 0.0, values)


def _places(found: list[Any], levels: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct cell's place among the levels or else -1, and whether it means 'missing'."""
    places, blank = labels.places(found, levels), labels.blanks(found)
    if all(map(is_number, levels)):
        parsed = pd.to_numeric(pd.Series(found, dtype=object), errors="coerce").tolist()
        places = np.where(places < 0, labels.places(parsed, levels), places)
        # A float32 cell is only the nearest that it can be to its level.
        with np.errstate(over="ignore"):
            nearest = np.array(levels, np.float32).tolist()
        places = np.where(places < 0, labels.places(parsed, nearest), places)
        blank = np.array([str(label).strip().lower() in MISSING for label in found], bool)
    return places, blank


def coded(table: pd.DataFrame, name: Hashable, levels: Sequence[Any]) -> np.ndarray:
    """Each cell's place among `levels`, or NaN. A level is never taken for a missing-value word."""
    cells = column(table, name)
    rows, found = labels.distinct(cells)
    places, blank = _places(found, levels)
    if (strange := np.append((places < 0) & ~blank, False)[rows]).any():
        listed = ", ".join(map(repr, levels[:12])) + ", ..." * (len(levels) > 12)
        raise InputError(
            f"In column {name!r}, {first_row(strange, cells)}, which is not among its levels "
            f"({listed}); list them all in `levels` when fitting."
        )
    return np.append(np.where(places < 0, np.nan, places), np.nan)[rows]


def spelt(cells: pd.Series, levels: Sequence[Any]) -> np.ndarray:
    """The levels as this column writes them, such as True, '1' or an Interval."""
    categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    found = cells.cat.categories.tolist() if categorical else labels.distinct(cells)[1]
    own = dict(zip(_places(found, levels)[0][::-1].tolist(), found[::-1], strict=True))
    return np.fromiter((own.get(i, level) for i, level in enumerate(levels)), object)


def _holds_text(cells: pd.Series) -> bool:
    if cells.dtype != object:
        return types.is_string_dtype(cells.dtype)
    words = (cell for cell in cells if not (pd.isna(cell) or str(cell).strip().lower() in MISSING))
    return isinstance(next(words, None), str)


def written(cells: pd.Series, where: np.ndarray, new: np.ndarray) -> pd.Series:
    """`cells` with the numbers or labels `new` under `where`, in its dtype if that holds them."""
    if not where.any():
        return cells
    dtype, numeric = cells.dtype, new.dtype != object or all(isinstance(v, Real) for v in new)
    if isinstance(dtype, pd.SparseDtype):
        return written(cells.sparse.to_dense(), where, new).astype(dtype)
    held = types.infer_dtype(cells.dropna().astype(object))
    if isinstance(dtype, pd.CategoricalDtype):
        cells = cells.cat.add_categories([v for v in pd.unique(new) if v not in dtype.categories])
    elif _holds_text(cells):
        new = np.array([f"{v:.12g}" if isinstance(v, float) else str(v) for v in new], object)
    elif held == "decimal":  # to the places of the known cells; a float would not add to them
        places = max(0, *(-cell.as_tuple().exponent for cell in cells.dropna() if cell.is_finite()))
        new = np.array([Decimal(f"{v:.{places}f}") for v in new], object)
    elif held == "integer" and dtype == np.dtype(object) and numeric:
        new = np.array([round(v) for v in new], object)
    elif types.is_bool_dtype(dtype) and numeric:
        new = new.astype(float) > 0.5
    elif types.is_integer_dtype(dtype) and numeric:
        room = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        most = min(room.max, 2**62)  # the largest int64 is not a float
        new = np.rint(new.astype(float)).clip(room.min, most).astype(room.dtype)
    elif types.is_float_dtype(dtype) and numeric and not isinstance(new[0], bool):
        new = new.astype(getattr(dtype, "numpy_dtype", dtype))
    elif types.is_numeric_dtype(dtype):  # new rows with nothing in a column of labels
        cells = cells.astype(object)
    cells = cells.copy()
    cells.iloc[np.flatnonzero(where)] = new
    return cells
