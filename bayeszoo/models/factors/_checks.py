"""What a matrix must be to be fitted, and what its owner should know about it."""

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels, years
from bayeszoo.datasets.columns import complete_numbers, first_cell, first_row
from bayeszoo.datasets.matrices import Layout
from bayeszoo.errors import InputError, notify, some

_MOST = 1e9
_RCA = "if these are export values, turn them into a matrix with `bayeszoo.datasets.rca` first"


def are_counts(values: np.ndarray) -> bool:
    """Whether all known cells are whole and not negative."""
    return not ((values < 0) | (values > np.floor(values))).any()


def check_counts(cells: pd.DataFrame) -> None:
    """Refuse cells that no Poisson model could have made."""
    values = cells.to_numpy()
    if (negative := values < 0).any():
        raise InputError(f"Counts cannot be negative, but {first_cell(negative, cells)}.")
    if (huge := values > _MOST).any():
        raise InputError(f"Counts must be at most 1e9, but {first_cell(huge, cells)}; {_RCA}.")
    # Money spans many orders of magnitude; large counts that are all alike may well be counts.
    positive = values[values > 0]
    if positive.size and positive.mean() > 1e4 and positive.std() > positive.mean():
        raise InputError(
            f"Cells from {positive.min():,.0f} to {positive.max():,.0f} look like amounts, not "
            f"counts; {_RCA}."
        )
    if (fractional := values > np.floor(values)).any():
        raise InputError(
            f"Counts must be whole numbers, but {first_cell(fractional, cells)}; pmf and nmf take "
            f"any numbers, and {_RCA}."
        )


def checked_beside(beside: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The rows' groups, none missing, and their exposures as positive floats."""
    if layout.group is not None:
        labels.levels(beside, layout.group)
    if (name := layout.exposure) is not None:
        values = complete_numbers(beside, name)
        if (bad := (values < 1e-12) | (values > 1e15)).any():
            raise InputError(
                f"Column {name!r} must hold positive exposures, from 1e-12 to 1e15, but "
                f"{first_row(bad, beside[name])}."
            )
        beside[name] = values
    return beside


def check_content(cells: pd.DataFrame, *, panel: bool, counts: bool) -> None:
    """Refuse a matrix with nothing to fit, and report its empty rows and columns."""
    if cells.shape[1] < 2:
        raise InputError(
            f"A matrix needs at least two columns, not {cells.columns.tolist()}; a long table "
            "needs the options 'row', 'item' and 'outcome'."
        )
    values = cells.to_numpy()
    known = ~np.isnan(values)
    filled = known & (values != 0)
    if not filled.any():
        state = "zero" if known.all() else "zero or hidden" if known.any() else "hidden"
        raise InputError(f"Every cell is {state}, so there is nothing to model.")
    for kind, names, axis in (("rows", cells.index, 1), ("columns", cells.columns, 0)):
        seen = known.any(axis)
        if not seen.all() and not (panel and axis):
            notify(f"These {kind} are all hidden, and follow the prior: {some(names[~seen])}.")
        if (zero := seen & ~filled.any(axis)).any():
            notify(f"These {kind} are all zero, and are kept: {some(names[zero])}.")
    holes = ~known[known.any(axis=1)]
    if counts and holes.mean() > 0.25 and filled.sum() == known.sum():
        notify(
            f"No cell is 0, but {holes.mean():.0%} are empty and so taken as hidden; if they mean "
            "zero, fill them with 0."
        )


def check_years(cells: pd.DataFrame) -> None:
    """Report a panel's gaps. `cells` has the full grid."""
    name, every = cells.index.names[1], years.step(cells.index)
    if every > 1:
        notify(f"The values of {name!r} are {every} apart, which is taken as one step in time.")
    missing = pd.Series(np.isnan(cells.to_numpy()).all(axis=1), cells.index)
    gaps = missing.groupby(level=1).all()
    if gaps.any():
        notify(f"These years have no data, and are kept as gaps: {some(gaps.index[gaps])}.")
    missing &= ~missing.groupby(level=1).transform("all")
    if missing.any():
        notify(f"These rows have no data, and are missing, not zero: {some(cells.index[missing])}.")
