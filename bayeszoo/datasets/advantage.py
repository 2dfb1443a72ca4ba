"""Revealed comparative advantage: from export values to what each country is good at."""

from collections.abc import Collection
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import (
    as_list,
    as_table,
    check_rows,
    first_cell,
    looks_numeric,
    named_columns,
)
from bayeszoo.datasets.matrices import Layout, read_matrix
from bayeszoo.datasets.reader import folded
from bayeszoo.datasets.years import whole_years
from bayeszoo.errors import InputError, choose, notify, some, unknown

_USUAL = {"row": "country", "item": "product", "time": "year"}
_ROUNDING = 1e-9  # a ratio that is exactly at a threshold must not fall either way by chance


def rca(
    exports: Any,
    *,
    row: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
    year: int | None = None,
    values: Literal["binary", "counts", "ratio"] = "binary",
    threshold: float = 1.0,
    min_exports: float = 0.0,
    countries: Collection[Any] | None = None,
    world: Literal["all", "kept"] = "all",
) -> pd.DataFrame:
    """Countries by products: 1 where a product's share of a country's exports is above the world's.

    A table with several years gives a row for each country and year, each year worked out alone.
    What is left out is reported, and listed in the result's `attrs["dropped"]`.

    Parameters
    ----------
    exports
        Export values, in a long table or a wide one, or a file's path.
    row
        The column of countries; by default "country".
    item
        A long table's column of products; by default "product".
    outcome
        A long table's column of values; by default its only other column of numbers.
    time
        The column of years; by default "year", if there is one.
    year
        The one year to keep.
    values
        1 where the ratio reaches `threshold` and else 0, the ratio rounded, or the ratio itself.
    threshold
        The least ratio that counts as an advantage.
    min_exports
        Leave out a country in any year in which it exports less than this.
    countries
        Leave out all countries but these.
    world
        Whose exports make the world's totals: all countries', so that the filters apply after the
        totals, or only those of the kept ones.
    """
    _check_amount("threshold", threshold, above=0)
    _check_amount("min_exports", min_exports, above=-np.finfo(float).tiny)
    if threshold != 1 and values != "binary":
        raise InputError(f"Option 'threshold' is for binary values, not for {values!r}.")
    filter_first = choose("world", world, {"all": False, "kept": True})
    cells_of = {
        "binary": lambda ratio: np.heaviside(ratio - threshold * (1 - _ROUNDING), 1),
        "counts": lambda ratio: np.floor(ratio + 0.5 + _ROUNDING),
        "ratio": lambda ratio: ratio,
    }
    convert = choose("kind of values", values, cells_of)
    amounts = _amounts(exports, {"row": row, "item": item, "outcome": outcome, "time": time}, year)
    totals = amounts.sum(axis=1)
    empty = totals == 0
    filtered = ~empty & ((totals < min_exports) | ~_among(amounts.index, countries))
    kept = ~empty & ~filtered
    if not kept.any():
        raise InputError(f"No country is left; the largest exports {totals.max():g} in all.")
    ratio = _ratio(amounts[kept if filter_first else ~empty]).loc[kept.index[kept]]
    traded = ratio.notna().any()
    matrix = convert(ratio.loc[:, traded])
    if values != "ratio" and not matrix.isna().any(axis=None):
        matrix = matrix.astype(np.int64)
    if isinstance(matrix.index, pd.MultiIndex):
        matrix.index = matrix.index.remove_unused_levels()
    matrix.attrs["dropped"] = dropped = {
        "empty": amounts.index[empty].tolist(),
        "filtered": amounts.index[filtered].tolist(),
        "products": amounts.columns[~traded].tolist(),
    }
    _report(dropped, filter_first, amounts.loc[matrix.index, traded], matrix)
    return matrix


def _check_amount(name: str, value: object, above: float) -> None:
    if not (isinstance(value, Real) and above < float(value) < np.inf):
        raise InputError(f"Option {name!r} must be a positive number, not {value!r}.")


def file_columns(named: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The columns that a file's header must hold, and those to read as text if it has them."""
    return named_columns(named), [named[key] or _USUAL[key] for key in ("row", "item")]


def _amounts(exports: Any, named: dict[str, Any], year: int | None) -> pd.DataFrame:
    """The values as a matrix, with a row for each country, or each country and year."""
    table = as_table(exports, *file_columns(named))
    check_rows(table)
    layout = _layout(table, named)
    if year is not None and layout.time is None:
        raise InputError("Option 'year' needs a column of years; name it as 'time'.")
    if layout.time is not None:
        source = table if layout.time in table else table.index.to_frame(index=False)
        years = whole_years(source, layout.time)
        if year is not None:
            if year not in years:
                raise unknown("year", year, np.unique(years).tolist())
            table = table[years == year]
    amounts, _ = read_matrix(table, layout, additive=True)
    if (negative := amounts.to_numpy() < 0).any():
        raise InputError(f"Exports cannot be negative, but {first_cell(negative, amounts)}.")
    one_year = layout.time is not None and len(amounts.index.unique(1)) == 1
    if layout.time is None and amounts.index.nlevels > 1:
        raise InputError("The table's index has several levels; name the years' as 'time'.")
    return amounts.droplevel(1) if one_year else amounts


def _layout(table: pd.DataFrame, named: dict[str, Any]) -> Layout:
    """The user's columns, and the usual ones for those that they did not name."""
    present = {folded(name): name for name in (*table.index.names, *table.columns)}
    found = {
        key: present.get(_USUAL.get(key, "")) if name is None else name
        for key, name in named.items()
    }
    if found["item"] is not None and found["outcome"] is None:
        others = [
            name for name in table if name not in found.values() and looks_numeric(table, name)
        ]
        if len(others) != 1:
            raise InputError(
                f"Name the export values as 'outcome': one of {some(others or table)}."
            )
        found["outcome"] = others[0]
    return Layout.of(found)


def _among(index: pd.Index, countries: Collection[Any] | None) -> np.ndarray:
    if countries is None:
        return np.ones(len(index), bool)
    wanted, names = as_list(countries), index.get_level_values(0)
    if absent := [c for c, at in zip(wanted, labels.places(wanted, names), strict=True) if at < 0]:
        notify(f"These of the 'countries' are not in the table: {some(absent)}.")
    return labels.places(names, wanted) >= 0


def _ratio(amounts: pd.DataFrame) -> pd.DataFrame:
    """Balassa's index; NaN for a product that nobody exports that year."""
    years = (
        amounts.index.get_level_values(1) if amounts.index.nlevels > 1 else np.zeros(len(amounts))
    )
    world = amounts.groupby(years).sum().loc[years].to_numpy()
    shares = amounts.div(amounts.sum(axis=1), axis=0)
    return shares / (np.where(world > 0, world, np.nan) / world.sum(axis=1, keepdims=True))


def _report(
    dropped: dict[str, list[Any]], filter_first: bool, amounts: pd.DataFrame, matrix: pd.DataFrame
) -> None:
    order = "before" if filter_first else "after"
    reasons = {
        "empty": "These rows export nothing, and are left out",
        "filtered": f"These rows are filtered out, {order} the world's totals were taken",
        "products": "Nobody exports these products, which are left out",
    }
    for key, reason in reasons.items():
        if dropped[key]:
            notify(f"{reason}: {some(dropped[key])}.")
    if unknown_values := amounts.isna().sum(axis=None):
        notify(f"Missing values ({unknown_values:,}) are left out of the totals, and stay hidden.")
    if len(unlisted := matrix.columns[(matrix.isna() & amounts.notna()).any()]):
        notify(
            f"These products are hidden in the years when nobody exports them: {some(unlisted)}."
        )
