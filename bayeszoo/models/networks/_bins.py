"""Columns of numbers as named, ordered terms. A number equal to a cut is in the lower term."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list, column, numbers
from bayeszoo.datasets.labels import distinct, number, says_missing
from bayeszoo.errors import InputError, check_count
from bayeszoo.models.tables._levels import MOST_NUMBERS, categories

type Discretize = Sequence[str] | Mapping[str, Any] | bool | None
"""Names, or texts such as "age=18,65"; by name, cut points or a number of bins; or True for all."""

type Cuts = dict[Hashable, list[float]]

MOST_BINS = 100

_TERMS = (
    ["any"],
    ["low", "high"],
    ["low", "medium", "high"],
    ["very low", "low", "high", "very high"],
    ["very low", "low", "medium", "high", "very high"],
)


def terms(cuts: Sequence[float]) -> list[str]:
    """The bins' names."""
    if len(cuts) < len(_TERMS):
        return list(_TERMS[len(cuts)])
    return [f"bin {k + 1}" for k in range(len(cuts) + 1)]


def ranges(cuts: Sequence[float]) -> list[str]:
    """What each bin holds, in the column's units, with no doubt about its ends."""
    if not (ends := [str(float(cut)).removesuffix(".0") for cut in cuts]):
        return ["any"]
    return [f"<= {ends[0]}", *map("> {}, <= {}".format, ends, ends[1:]), f"> {ends[-1]}"]


def _between(low: float, high: float) -> float:
    """A round number that parts two neighbouring values."""
    if high - low == 1 and low % 1 == 0:
        return low
    middle = round((low + high) / 2, -math.floor(math.log10(high - low) - 0.3))
    return middle + 0.0 if low <= middle < high else low


def quantile_cuts(values: np.ndarray, bins: int, repeats: np.ndarray | None = None) -> list[float]:
    """Cuts into bins that are as equal as ties allow, and fewer only if the values are."""
    repeats = np.ones(len(values)) if repeats is None else repeats
    known = ~np.isnan(values) & (repeats > 0)
    found, place = np.unique(values[known], return_inverse=True)
    if (bins := min(bins, len(found))) < 2:
        return []
    # A value that overfills a bin, as 0 often does, counts as one bin and no more.
    shares = np.bincount(place, repeats[known])
    rest = shares.sum() - np.append(0, np.sort(shares)[::-1][: bins - 1].cumsum())
    shares = np.minimum(shares, full := (rest / (bins - np.arange(bins))).min())
    above = np.searchsorted(shares.cumsum() - shares / 2, full * (np.arange(1, bins) + 1e-9))
    return [_between(*found[at - 1 : at + 1].tolist()) for at in np.unique(above)]


def bin_codes(values: np.ndarray, cuts: Sequence[float]) -> np.ndarray:
    """Each value's bin, or -1 if it is missing."""
    return np.where(np.isnan(values), -1, np.searchsorted(cuts, values)).astype(np.int16)


def measured(table: pd.DataFrame, names: Iterable[Hashable]) -> list[Hashable]:
    """Those of the columns whose numbers are too many to be the codes of states."""

    def is_measured(cells: pd.Series) -> bool:
        if cells.dtype.kind not in "iuf":  # a stray word must be named, and not hide the numbers
            labels = [] if cells.dtype == "category" else distinct(cells)[1]
            return sum(number(label) is not None for label in labels) > MOST_NUMBERS
        found = np.asarray(cells.dropna().unique(), float)
        return len(found) > (7 if (found == found.round()).all() else 3)

    return [name for name in names if is_measured(column(table, name))]


def _requests(table: pd.DataFrame, discretize: Any, among: Any) -> dict[Hashable, Any]:
    if isinstance(discretize, bool | np.bool_):
        return dict.fromkeys(measured(table, among) if discretize else ())
    if isinstance(discretize, Mapping):
        return dict(discretize)
    asked: dict[Hashable, Any] = {}
    for name in as_list(discretize):
        if not isinstance(name, Hashable):
            raise InputError(f"Option 'discretize' must name columns, unlike {name!r}.")
        if isinstance(name, str) and "=" in name and name not in table.columns:
            name, _, cuts = name.rpartition("=")
            asked[name] = cuts.split(",")
        else:
            asked[name] = None
    return asked


def _given_cuts(name: Hashable, given: Any) -> list[float]:
    try:
        cuts = np.array(given, float)
    except (TypeError, ValueError):
        cuts = np.array(np.nan)
    if cuts.ndim != 1 or not np.isfinite(cuts).all() or (np.diff(cuts) <= 0).any():
        raise InputError(
            f"Option 'discretize' must give {name!r} a number of bins, or a list of finite cut "
            f"points that rise with no ties, unlike {given!r}."
        )
    if len(cuts) >= MOST_BINS:
        raise InputError(f"Column {name!r} may have at most {MOST_BINS} bins.")
    return cuts.tolist()


def fit_cuts(
    table: pd.DataFrame,
    discretize: Discretize | Cuts,
    bins: int = 3,
    repeats: np.ndarray | None = None,
    among: Iterable[Hashable] | None = None,
) -> Cuts:
    """The option `discretize` as cut points. True stands for the `measured` columns `among`."""
    check_count("bins", bins, 2, MOST_BINS)
    asked, cuts = _requests(table, discretize, table.columns if among is None else among), {}
    for name, given in asked.items():
        column(table, name)
        if given is None or isinstance(given, Integral):
            count: Any = bins if given is None else given
            check_count(f"discretize[{name}]", count, 2, MOST_BINS)
            cuts[name] = quantile_cuts(numbers(table, name), count, repeats)
        else:
            cuts[name] = _given_cuts(name, given)
    return cuts


def _as_terms(table: pd.DataFrame, name: Hashable, cuts: Sequence[float]) -> pd.Categorical:
    cells, dtype = column(table, name), categories(*terms(cuts), ordered=True)
    if cells.dtype == dtype:
        codes = cells.cat.codes.to_numpy()
    elif cells.dtype.kind in "biuf":
        if str(cells.dtype).lower() == "float32":  # or its 0.3 would lie above a cut at 0.3
            cuts = np.array(cuts, np.float32).tolist()
        codes = bin_codes(numbers(table, name), cuts)
    else:  # some cells may be terms already
        named = dtype.categories.get_indexer(cells.astype(object))
        worded = (named >= 0) | cells.astype(object).map(says_missing).to_numpy(bool)
        rest = cells.astype(object).mask(worded).to_frame(name)
        codes = np.maximum(named, bin_codes(numbers(rest, name), cuts))
    return pd.Categorical.from_codes(codes, dtype=dtype)


def binned(table: pd.DataFrame, cuts: Mapping[Hashable, Sequence[float]]) -> pd.DataFrame:
    """The table with terms for numbers, in those of the columns that it has."""
    table = table.copy(deep=False)
    for name in (name for name in cuts if name in table.columns):
        table[name] = _as_terms(table, name, cuts[name])
    return table
