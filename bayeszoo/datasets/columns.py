"""From whatever the user passed as data to the checked columns that a model needs."""

import os
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from bayeszoo.datasets.cells import FAULTS, WORDS
from bayeszoo.datasets.numbers import read_numbers
from bayeszoo.datasets.reader import folded, read
from bayeszoo.errors import InputError, unknown

COLUMN_OPTIONS = (
    *("columns", "outcome", "event", "covariates", "group", "time", "weights", "age", "gender"),
    *("row", "item", "exposure", "trials", "categorical", "subject", "study", "strata", "sd"),
    *("ratio", "level", "dose", "cohort", "entry", "dlt_time", "dlt_cycle", "intervened"),
    *("text", "entities", "places", "keywords", "exposures", "locus", "donor"),
    *("x", "y", "site", "forecast", "region", "area", "volume", "surface", "freezing_height"),
    *("slopes_by", "implied", "volatilities", "bidders", "appraisal", "reserve", "claims"),
    *("experiment", "variable", "action", "episode", "listener", "before", "heard", "after"),
    *("speaker", "topic", "temperature", "shift", "widths", "content", "distortion", "image"),
)
"""The options that name columns, in every model."""

MOST_CELLS = 20_000_000
"""Of a matrix, which is held dense."""

_LARGEST = 1e100  # a sum of squares must not overflow


def as_list(names: Any) -> list[Hashable]:
    """An option that names no column, one or several, as a list."""
    if names is None:
        return []
    return list(names) if types.is_list_like(names) else [names]


def named_columns(options: Mapping[str, Any]) -> list[str]:
    """The column names among a model's options."""
    return [n for key in COLUMN_OPTIONS for n in as_list(options.get(key)) if isinstance(n, str)]


def label_columns(options: Mapping[str, Any]) -> list[str]:
    """The columns that a file must keep as written.

    They label a matrix, or have a declared level that would be read as missing.
    """
    levels = options.get("levels")
    declared = levels.items() if isinstance(levels, Mapping) else ()
    worded = [name for name, labels in declared if _read_as_missing(as_list(labels))]
    if "states" in options:  # grades may be written as states, and the lowest is "none"
        worded.append(options.get("outcome"))
    if "demand" in options:  # a ward's nurses may go by initials or by codes
        worded += ["nurse", "id", "name"]
    if "discretize" in options:  # a network, whose columns all hold states
        worded.append(WORDS)
    return named_columns({key: options.get(key) for key in ("row", "item")} | {"columns": worded})


def _read_as_missing(labels: list[Hashable]) -> bool:
    text = pd.Series([str(label) for label in labels], dtype="str")
    reading = read_numbers(text, ".")
    return "NA" in labels or bool(reading.values.isna().any() and not reading.unreadable.any())


def check_size(rows: int, columns: int = 1) -> None:
    """Refuse a matrix that is too large, before it is made dense."""
    if rows * columns > MOST_CELLS:
        raise InputError(
            f"A matrix of {rows:,} rows and {columns:,} columns has more than {MOST_CELLS:,} "
            "cells, zeros included; leave out the rarest columns, or some rows."
        )


def as_table(
    data: Any, wanted: Collection[Hashable] = (), text: Collection[Hashable] = ()
) -> pd.DataFrame:
    """A DataFrame from a path, an array or a table, with `wanted` columns spelt as asked for."""
    if isinstance(data, str | os.PathLike):
        table = read(data, wanted, text=text)
    elif sparse.issparse(data) and data.ndim < 3:
        check_size(*data.shape)
        table = pd.DataFrame(data.toarray())
    else:
        try:
            table = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
        except (TypeError, ValueError):
            kind = type(data).__name__
            raise InputError(
                f"The data must be a table, an array of rows or a path, unlike this {kind}."
            ) from None
    if table.columns.name is not None and table.columns.name in text:
        return table  # pivoted already: a column's name is a label, whatever it resembles
    spellings = {}
    for name in [name for name in wanted if name not in table.columns]:
        alike = [column for column in table.columns if folded(column) == folded(name)]
        if len(alike) == 1:
            spellings[alike[0]] = name
    if spellings:
        table = table.rename(columns=spellings)
        if faults := table.attrs.get(FAULTS):
            table.attrs[FAULTS] = {spellings.get(name, name): why for name, why in faults.items()}
    return table


def column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """The one column of this name."""
    if name not in table.columns:
        raise unknown("column", name, table.columns)
    if isinstance(found := table[name], pd.DataFrame):
        raise InputError(f"The data have two columns named {name!r}.")
    return found


def first_row(mask: Any, cells: pd.Series) -> str:
    """The first cell under `mask`, for a message."""
    position = int(np.argmax(mask))
    (label,), (value,) = cells.index[[position]].tolist(), cells.iloc[[position]].tolist()
    return f"row {label!r} has {value!r}"


def first_cell(mask: np.ndarray, cells: pd.DataFrame) -> str:
    """The first cell of a matrix under `mask`, for a message."""
    at = int(np.argmax(mask)) % cells.shape[1]
    (name,) = cells.columns[[at]].tolist()
    return f"in column {name!r}, {first_row(mask[:, at], cells.iloc[:, at])}"


def numbers(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    """A column as floats, NaN where it is missing."""
    cells = column(table, name)
    if not types.is_numeric_dtype(cells) or types.is_complex_dtype(cells):
        if not (types.is_string_dtype(cells.dtype) or isinstance(cells.dtype, pd.CategoricalDtype)):
            raise InputError(f"Column {name!r} must hold real numbers, not {cells.dtype}.")
        cell, fault = table.attrs.get(FAULTS, {}).get(name, (None, None))
        if fault and (cells == cell).any():
            raise InputError(fault)
        parsed = pd.to_numeric(cells.astype(object), errors="coerce")
        if (text := parsed.isna() & cells.notna()).any():
            raise InputError(f"Column {name!r} must hold numbers, but {first_row(text, cells)}.")
        cells = parsed
    values = cells.to_numpy(float, na_value=np.nan)
    if (huge := np.abs(values) > _LARGEST).any():
        kind = "finite" if np.isinf(values[huge][0]) else f"smaller than {_LARGEST:g}"
        raise InputError(f"Column {name!r} must be {kind}, but {first_row(huge, cells)}.")
    return values


def all_numbers(table: pd.DataFrame) -> np.ndarray:
    """Every column as floats, however many there are."""
    if any(isinstance(dtype, pd.SparseDtype) for dtype in set(table.dtypes)):
        table = _dense(table)
    plain = np.array([dtype.kind in "biuf" for dtype in table.dtypes], bool)
    values = np.zeros(table.shape)
    values[:, plain] = table.loc[:, plain].to_numpy(float, na_value=np.nan)
    # `numbers` reads text, and words the faults.
    for i in np.flatnonzero(~plain | (np.abs(values) > _LARGEST).any(axis=0)):
        values[:, i] = numbers(table, table.columns[i])
    return values


def _dense(table: pd.DataFrame) -> pd.DataFrame:
    """Cells that a sparse column does not store are 0, though pandas shows a float's as NaN."""
    columns = {}
    for name, cells in table.items():
        array = cells.array
        if isinstance(array, pd.arrays.SparseArray):
            stored, array = array, np.array(array)
            if pd.isna(stored.fill_value):
                if (stored.sp_values == 0).any():
                    raise InputError(
                        f"Sparse column {name!r} stores zeros, so its other cells may be zero or "
                        "hidden; pass `.sparse.to_dense()` to hide them, or `.fillna(0)`."
                    )
                array[:] = 0
                array[stored.sp_index.to_int_index().indices] = stored.sp_values
        columns[name] = array
    return pd.DataFrame(columns, table.index)


def complete_numbers(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    """A column as floats, for a model that cannot do without any of them."""
    values = numbers(table, name)
    refuse_gaps(np.isnan(values), column(table, name))
    return values


def refuse_gaps(missing: Any, cells: pd.Series) -> None:
    """Name the first row under `missing`, if there is one."""
    if np.any(missing):
        (row,) = cells.index[[int(np.argmax(missing))]].tolist()
        raise InputError(
            f"Column {cells.name!r} has no value in row {row!r} ({np.sum(missing):,} in all); fill "
            "or drop such rows."
        )


def looks_numeric(table: pd.DataFrame, name: Hashable) -> bool:
    """True also for numbers spoilt by a word or sign, which must be reported, not passed over."""
    cells = column(table, name)
    if types.is_string_dtype(cells.dtype):
        stray = name in table.attrs.get(FAULTS, {})
        priced = cells.astype(str).str.fullmatch(r"[$€£]\s?-?[\d.,]+|-?[\d.,]+\s?[%$€£]").any()
        return (
            stray
            or priced
            or bool(pd.to_numeric(cells.astype(object), errors="coerce").notna().any())
        )
    return types.is_numeric_dtype(cells) and not types.is_bool_dtype(cells)


def check_length(table: pd.DataFrame, most: int, advice: str = "") -> None:
    """Refuse a table past a model's limit, before any of it is read."""
    if len(table) > most:
        advice = advice and f"; {advice}"
        raise InputError(f"There are {len(table):,} rows, and the limit is {most:,}{advice}.")


def check_rows(table: pd.DataFrame) -> None:
    """Refuse a table too short for anything in it to vary."""
    if len(table) < 2:
        raise InputError(
            f"The data have {('no rows', 'only one row')[len(table)]}; at least two are needed."
        )


def check_names(names: list[Hashable]) -> None:
    """Refuse a `columns` option that is empty or repeats itself."""
    if not names or len(set(names)) < len(names):
        raise InputError(f"Option 'columns' must name at least one column, each once, not {names}.")


def check_varies(name: Hashable, values: np.ndarray) -> None:
    """Refuse a column of floats that is empty or constant."""
    known = values[~np.isnan(values)]
    if not len(known):
        raise InputError(f"Column {name!r} has no values.")
    if np.ptp(known) <= max(1e-13 * np.abs(known).max(), 1 / _LARGEST):
        raise InputError(
            f"Column {name!r} is constant ({known[0]:g}), so there is nothing to model."
        )


def moments(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and sd; 0 and 1 where a refit finds it empty or constant so far."""
    varies = (table.max() > table.min()).to_numpy()
    return np.nan_to_num(table.mean()), np.where(varies, table.std(ddof=0), 1.0)


def measurements(data: Any, columns: Any) -> pd.DataFrame:
    """The named columns, or all the numeric ones, as floats that vary."""
    names = as_list(columns)
    table = as_table(data, names)
    check_rows(table)
    if columns is None:
        names = [name for name in table.columns if looks_numeric(table, name)]
        if not names and table.shape[1] == 1:
            names = list(table.columns)
        if not names:
            raise InputError(f"None of the columns {list(table.columns)} holds numbers.")
    check_names(names)
    values = {name: numbers(table, name) for name in names}
    for name, cells in values.items():
        check_varies(name, cells)
    return pd.DataFrame(values, table.index)


def in_roles(table: pd.DataFrame, options: Mapping[str, Any], roles: Sequence[str]) -> list[Any]:
    """The columns that these options name, each of which may have one role."""
    found: dict[Hashable, str] = {}
    for role in roles:
        for name in as_list(options[role]):
            column(table, name)
            if name in found:
                raise InputError(
                    f"Column {name!r} is named in {found[name]!r} and again in {role!r}."
                )
            found[name] = role
    return list(found)
