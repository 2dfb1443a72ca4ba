"""The table that a grouped mixture is fitted to, and its checks for each kernel."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import (
    as_list,
    column,
    complete_numbers,
    first_row,
    measurements,
    numbers,
)
from bayeszoo.datasets.durations import durations
from bayeszoo.errors import InputError, check_count
from bayeszoo.models.mixtures import _table
from bayeszoo.models.mixtures._groups import Groups
from bayeszoo.registry import Options

MAX_ROWS = 500_000
MAX_WEIGHTS = 25_000
"""Groups times components: their draws must fit in memory."""

MAX_CATEGORIES = 500
MAX_COUNT = 10**9
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600}

_PACE_RATIO = 20  # no runner is this far from the median, and a time in the next unit is further
_MINUTES = re.compile(r"(\d+)(:[0-5]\d(?:[.,]\d+)?)")

# The options that one kernel alone takes, with their defaults.
_OWN_OPTIONS = {
    "gaussian": {"covariance": "full", "resolution": None},
    "dirichlet": {"distances": None, "time_unit": "seconds"},
}


def _refuse(wrong: np.ndarray, table: pd.DataFrame, names: Sequence[Hashable], need: str) -> None:
    for _, i in np.argwhere(wrong)[:1]:
        found = first_row(wrong[:, i], column(table, names[i]))
        raise InputError(f"Column {names[i]!r} must {need}, but {found}.")


def _counts(table: pd.DataFrame, names: Sequence[Hashable]) -> np.ndarray:
    values = np.column_stack([complete_numbers(table, name) for name in names])
    _refuse((values < 0) | (values % 1 != 0), table, names, "hold whole numbers of at least 0")
    _refuse(values.cumsum(1) > MAX_COUNT, table, names, f"keep a row's total within {MAX_COUNT:,}")
    return values


def median_pace(times: np.ndarray, distances: Sequence[float]) -> float:
    """The typical time for a unit of distance, over all the recorded splits."""
    return float(np.nanmedian(times / np.asarray(distances)))


def _distances(options: Options, names: Sequence[Hashable]) -> np.ndarray:
    return np.array([options["distances"][options["columns"].index(name)] for name in names])


def _with_hours(cell: Any) -> Any:
    """27:10 as 0:27:10, and empty text as a blank."""
    if not isinstance(cell, str):
        return cell
    if not (found := _MINUTES.fullmatch(cell.strip())):
        return cell if cell.strip() else None
    hours, minutes = divmod(int(found[1]), 60)
    return f"{hours}:{minutes:02}{found[2]}"


def _splits(
    table: pd.DataFrame, options: Options, names: Sequence[Hashable], pace: float | None
) -> np.ndarray:
    typed, unit = table.copy(deep=False), options["time_unit"]
    if pace is not None:  # then 27:10 is safe to read as minutes, since hours would fail below
        for name in names:
            if pd.api.types.is_string_dtype((cells := column(table, name)).dtype):
                typed[name] = np.array([_with_hours(cell) for cell in cells], object)
    times, clock = durations(typed, names)
    times = times / SECONDS[unit] if clock else times
    _refuse(times <= 0, table, names, "hold times above 0 (leave a missed one blank)")
    stalled = times[:, 1:] <= np.fmax.accumulate(times, axis=1)[:, :-1]
    _refuse(stalled, table, names[1:], "be later than the splits before it")
    if not np.isnan(times).all():
        distances = _distances(options, names)
        usual = distances * (pace or median_pace(times, distances.tolist()))
        wrong = np.abs(np.log(times / usual)) > np.log(_PACE_RATIO)
        for _, i in np.argwhere(wrong)[:1]:
            raise InputError(
                f"Column {names[i]!r} should be about {usual[i]:.4g} {unit} at the "
                f"{'fitted' if pace else 'other'} splits' median pace, but "
                f"{first_row(wrong[:, i], column(table, names[i]))}. Give every time in the "
                "unit of option 'time_unit', or as h:mm:ss."
            )
    return times


def refuse_leaps(table: pd.DataFrame, options: Options, times: np.ndarray, pace: float) -> None:
    """Refuse a stretch that is run impossibly fast, as when a split is not cumulative."""
    reached = np.stack([times, np.where(np.isnan(times), np.nan, options["distances"])])
    before = np.fmax.accumulate(np.pad(reached[..., :-1], ((0, 0), (0, 0), (1, 0))), axis=2)
    taken, covered = reached - before
    need = "hold the time since the start, well after the split before it"
    _refuse(taken * _PACE_RATIO < covered * pace, table, options["columns"], need)


def read_values(
    table: pd.DataFrame, options: Options, names: Any = None, pace: float | None = None
) -> np.ndarray:
    """The modelled columns, or just those in `names`, checked for the kernel: (row, column).

    Splits are held to the fitted `pace`, or else to their own.
    """
    names = as_list(options["columns"]) if names is None else names
    if options["kernel"] == "multinomial":
        return _counts(table, names)
    if options["distances"] is not None:
        return _splits(table, options, names, pace)
    values = np.column_stack([numbers(table, name) for name in names])
    if options["kernel"] == "dirichlet":
        _refuse(values <= 0, table, names, "hold amounts above 0")
    return values


def _checked_distances(distances: Any, count: int) -> list[float]:
    try:
        marks = np.array(as_list(distances), float)
    except (TypeError, ValueError):
        marks = np.zeros(0)
    if marks.shape != (count,) or not (np.diff(marks, prepend=0, append=np.inf) > 0).all():
        raise InputError(
            f"Option 'distances' needs one number for each of the {count} columns, above 0 and "
            f"increasing, not {distances!r}."
        )
    return marks.tolist()


def _resolve_gaussian(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    table, options = _table.resolve(table, options)
    rounded = [name for name, step in options["resolution"].items() if step]
    if len(rounded) > 1 and options["covariance"] != "diagonal":
        raise InputError(
            f"The columns {rounded} are all rounded, and a {options['covariance']} covariance "
            "takes one such column here; pass covariance='diagonal', or a resolution of 0 for "
            "the others."
        )
    return table, options


def _resolve_simplex(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    names = as_list(options["columns"])
    if options["columns"] is None:
        if options["distances"] is not None:
            raise InputError("Option 'distances' needs 'columns': the splits, in race order.")
        names = list(measurements(table, None))
    if not 2 <= len(names) <= MAX_CATEGORIES or len(set(names)) < len(names):
        raise InputError(
            f"Option 'columns' must name from 2 to {MAX_CATEGORIES} columns, each once, for the "
            f"{options['kernel']} kernel, not {names[:12]}."
        )
    if len(table) * len(names) > _table.MAX_CELLS:
        raise InputError(f"The data are past a mixture's limit of {_table.MAX_CELLS:,} cells.")
    options = options | {"columns": names}
    if options["distances"] is not None:
        options["distances"] = _checked_distances(options["distances"], len(names))
    values = pd.DataFrame(read_values(table, options), table.index, names)
    for name in values.columns[values.isna().all()]:
        raise InputError(f"Column {name!r} has no values.")
    return values, options


def _storable(labels: pd.Series) -> pd.Series:
    """Bands from `pd.cut` and bare dates as text, which a saved fit holds and new rows match."""
    if pd.api.types.infer_dtype(labels) in ("date", "time"):
        return labels.map(str)
    if isinstance(labels.dtype, pd.IntervalDtype | pd.PeriodDtype):
        labels = labels.astype("category")
    banded = labels.dtype == "category" and isinstance(
        labels.cat.categories, pd.IntervalIndex | pd.PeriodIndex
    )
    return labels.cat.rename_categories(str) if banded else labels


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The modelled columns and then the group columns, and options that name them."""
    kernel, group = options["kernel"], as_list(options["group"])
    for owner, defaults in _OWN_OPTIONS.items():
        for option, default in defaults.items():
            same = options[option] is None if default is None else options[option] == default
            if owner != kernel and not same:
                raise InputError(f"Option {option!r} needs kernel={owner!r}, not {kernel!r}.")
    for option in ("group", "columns"):
        if not all(isinstance(name, Hashable) for name in as_list(options[option])):
            raise InputError(f"Option {option!r} must be a column's name or a flat list of them.")
    if not group or len(set(group)) < len(group):
        raise InputError(
            f"Option 'group' must name at least one column, each once, not {group[:12]}."
        )
    for name in filter(as_list(options["columns"]).__contains__, group):
        raise InputError(f"Column {name!r} cannot be in both 'columns' and 'group'.")
    if not 2 <= len(data) <= MAX_ROWS:
        raise InputError(f"hdp_mixture takes from 2 to {MAX_ROWS:,} rows, not {len(data):,}.")
    check_count("truncation", options["truncation"], 2, _table.MAX_SLOTS)
    check_weights(len(Groups.of(data, group)), options["truncation"])
    resolver = _resolve_gaussian if kernel == "gaussian" else _resolve_simplex
    table, options = resolver(data.drop(columns=group), options)
    for name in group:
        table[name] = _storable(data[name]).array
    return table, options | {"group": group}


def check_weights(groups: int, truncation: int) -> None:
    """Refuse more group weights than their draws leave room for."""
    if groups * truncation > MAX_WEIGHTS:
        raise InputError(
            f"Option 'group' gives {groups:,} groups, and with {truncation} components that is "
            f"past the limit of {MAX_WEIGHTS:,} weights; band the groups, or lower 'truncation'."
        )
