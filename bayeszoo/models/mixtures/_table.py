"""The table that a mixture is fitted to: its checks, and how finely it was recorded."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import measurements
from bayeszoo.errors import InputError, check_count, unknown
from bayeszoo.registry import Options

MAX_CELLS = 10_000_000
MAX_COLUMNS = 100
MAX_SLOTS = 2_000

type Resolution = float | Mapping[str, float] | None


def rounding_step(values: np.ndarray, repeats: np.ndarray | None = None) -> float:
    """The step of the grid that `values` lie on, if it is coarse enough to matter; else 0.

    Under the default prior a spike on m tied values outweighs a smooth component once
    m (step / sd)^2 passes about 7. Well below that, rounding changes nothing but the run time.
    """
    known = ~np.isnan(values)
    distinct, place = np.unique(values[known], return_inverse=True)
    counts = np.bincount(place, None if repeats is None else repeats[known])
    tied = distinct[counts >= max(2, counts.max() / 100)]
    if len(tied) < 2:
        return 0.0
    step = np.diff(tied).min()
    step = float(f"{np.ptp(tied) / np.rint(np.ptp(tied) / step):.12g}")
    steps = (distinct - tied[0]) / step
    on_grid = counts[np.abs(steps - np.rint(steps)) < 0.01].sum() >= 0.99 * counts.sum()
    variance = np.average((distinct - np.average(distinct, weights=counts)) ** 2, weights=counts)
    return step if on_grid and counts.max() * step**2 > 2 * variance else 0.0


def rounding_steps(table: pd.DataFrame, resolution: Resolution) -> dict[Any, float]:
    """Each column's rounding step: the one given, or else the one found."""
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
    return {
        name: rounding_step(cells.to_numpy()) if (step := given.get(name)) is None else float(step)
        for name, cells in table.items()
    }


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The modelled columns alone, and options that name them and their rounding."""
    for name, least in (("truncation", 2), ("components", 1)):
        if name in options:
            check_count(name, options[name], least, MAX_SLOTS)
    table = measurements(data, options["columns"])
    if table.shape[1] > MAX_COLUMNS or table.size > MAX_CELLS:
        raise InputError(
            f"The data have {len(table):,} rows and {table.shape[1]:,} columns, past a mixture's "
            f"limit of {MAX_COLUMNS} columns and {MAX_CELLS:,} cells."
        )
    steps = rounding_steps(table, options["resolution"])
    return table, options | {"columns": list(table.columns), "resolution": steps}
