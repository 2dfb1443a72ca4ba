"""The table that a mixture is fitted to: its checks, and how finely it was recorded."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list, as_table, measurements
from bayeszoo.errors import InputError, check_count, unknown
from bayeszoo.models.tables._counts import counts as counts_in
from bayeszoo.registry import Options

MAX_CELLS = 10_000_000
MAX_COLUMNS = 100
MAX_SLOTS = 2_000

type Resolution = float | Mapping[str, float] | None


def tally(
    data: Any, columns: Any, weights: Hashable | None
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The measurements and, given `weights`, each row's count; a row of count 0 is no row."""
    if weights is None:
        return measurements(data, columns), None
    check_weights(columns, weights)
    table = as_table(data, [*as_list(columns), weights])
    counts = counts_in(table, weights)
    return measurements(table[counts > 0].drop(columns=[weights]), columns), counts[counts > 0]


def check_weights(columns: Any, weights: Any) -> None:
    """Refuse a `weights` option that is not the name of a column of its own."""
    if not isinstance(weights, Hashable):
        raise InputError("Option 'weights' must be the name of one column, which holds counts.")
    if weights in as_list(columns):
        raise InputError(f"Column {weights!r} is named in 'columns' and again in 'weights'.")


def mean_and_variance(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Of the known `values`, each taken `counts` times."""
    values, counts = values[~np.isnan(values)], counts[~np.isnan(values)]
    origin = values[counts.argmax()]
    lift = np.average(values - origin, weights=counts)
    return origin + lift, np.average((values - origin - lift) ** 2, weights=counts)


def rounding_step(values: np.ndarray, counts: np.ndarray | None = None) -> float:
    """The step of the grid that `values` lie on, if it is coarse enough to matter; else 0.

    Under the default prior a spike on m tied values outweighs a smooth component once
    m (step / sd)^2 passes about 7. Well below that, rounding changes nothing but the run time.
    """
    known = ~np.isnan(values)
    if counts is None:
        distinct, counts = np.unique(values[known], return_counts=True)
    else:
        distinct, place = np.unique(values[known], return_inverse=True)
        counts = np.bincount(place, counts[known])
    return grid_step(distinct, counts, counts, mean_and_variance(distinct, counts)[1])


def grid_step(distinct: np.ndarray, counts: np.ndarray, ties: np.ndarray, variance: float) -> float:
    """`rounding_step` from sorted values that speak for `counts` rows, and equal `ties` of them."""
    tied = distinct[ties >= max(2, ties.max() / 100)]
    if len(tied) < 2:
        return 0.0
    step = np.diff(tied).min()
    step = float(f"{np.ptp(tied) / np.rint(np.ptp(tied) / step):.12g}")
    steps = (distinct - tied[0]) / step
    on_grid = counts[np.abs(steps - np.rint(steps)) < 0.01].sum() >= 0.99 * counts.sum()
    return step if on_grid and ties.max() * step**2 > 2 * variance else 0.0


def given_steps(table: pd.DataFrame, resolution: Resolution) -> dict[Any, float]:
    """The rounding steps that the option gives, by column."""
    given = (
        dict(resolution) if isinstance(resolution, Mapping) else dict.fromkeys(table, resolution)
    )
    for name, step in given.items():
        if name not in table.columns:
            raise unknown("fitted column", name, table.columns)
        if step is not None and not (
            isinstance(step, int | float | np.number) and 0 <= step < np.inf
        ):
            raise InputError(
                f"Option 'resolution' must be a rounding step of at least 0, not {step!r}."
            )
    return {name: float(step) for name, step in given.items() if step is not None}


def rounding_steps(
    table: pd.DataFrame, resolution: Resolution, counts: np.ndarray | None = None
) -> dict[Any, float]:
    """Each column's rounding step: the one given, or else the one found."""
    given = given_steps(table, resolution)
    return {
        name: given[name] if name in given else rounding_step(cells.to_numpy(), counts)
        for name, cells in table.items()
    }


def check_slots(options: Options) -> None:
    """Refuse a number of components that is out of range."""
    for name, least in (("truncation", 2), ("components", 1)):
        if name in options:
            check_count(name, options[name], least, MAX_SLOTS)


def _check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The data have {rows:,} rows and {columns:,} columns, past a mixture's limit of "
            f"{MAX_COLUMNS} columns and {MAX_CELLS:,} cells in memory; a longer table can come as "
            "a Dask DataFrame or a folder of Parquet files."
        )


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The modelled columns and any counts, and options that name them and their rounding."""
    check_slots(options)
    columns, weights = options["columns"], options.get("weights")
    check_weights(columns, weights)
    plain = [name for name, kind in data.dtypes.items() if kind.kind in "iuf" and name != weights]
    _check_size(len(data), len(plain if columns is None else as_list(columns)) or 1)
    table, counts = tally(data, columns, weights)
    _check_size(*table.shape)  # text may have spelt more
    steps = rounding_steps(table, options["resolution"], counts)
    options = options | {"columns": list(table.columns), "resolution": steps}
    if counts is not None:
        table[options["weights"]] = counts
    return table, options
