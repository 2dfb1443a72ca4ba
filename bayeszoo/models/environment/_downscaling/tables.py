"""Reading tables of monitors and of grid cells, and giving each monitor its cell's values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from bayeszoo.datasets import labels
from bayeszoo.datasets.clock import times
from bayeszoo.datasets.columns import (
    as_list,
    as_table,
    column,
    complete_numbers,
    first_row,
    numbers,
)
from bayeszoo.datasets.fills import measured
from bayeszoo.errors import InputError
from bayeszoo.models.environment._downscaling.design import points

_OFF_GRID = 0.75  # cell sides from the nearest centre; a corner is at 0.71


def predictors(options: Mapping[str, Any]) -> list[Any]:
    """The columns that a grid supplies."""
    return [*as_list(options["forecast"]), *as_list(options["covariates"])]


def roles(options: Mapping[str, Any]) -> list[str]:
    """Every column that the model reads."""
    return [options[key] for key in ("site", "x", "y", "time", "outcome")] + predictors(options)


def located(table: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """The coordinates, checked."""
    x, y = options["x"], options["y"]
    own = pd.DataFrame({name: complete_numbers(table, name) for name in (x, y)}, table.index)
    for name, most in ((x, 360), (y, 90)) if options["coordinates"] == "degrees" else ():
        if (outside := own[name].abs() > most).any():
            raise InputError(
                f"Column {name!r} must be in degrees, but {first_row(outside, own[name])}; 'x' is "
                "the longitude and 'y' the latitude."
            )
    return own


def placed(table: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """The coordinates and the times."""
    own, time = located(table, options), options["time"]
    if (cells := times(table, time)).dtype.kind == "m":
        raise InputError(f"Column {time!r} must hold dates or numbers, not durations.")
    own[time] = (cells.dt.as_unit("us") if cells.dtype.kind == "M" else cells).array
    return own


def checked(table: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """All the model's columns. Only the outcome may have gaps."""
    own, site, outcome = placed(table, options), options["site"], options["outcome"]
    codes, names = labels.identifiers(column(table, site))
    if names.dtype.kind == "f" and (names % 1 == 0).all():
        names = names.astype(np.int64)
    own.insert(0, site, names[codes].array)
    for name in [outcome, *predictors(options)]:
        own[name] = numbers(table, name) if name == outcome else complete_numbers(table, name)
        measured(own, name)
        rooted = options["transform"] == "sqrt" and name in (outcome, options["forecast"])
        if rooted and (negative := own[name] < 0).any():
            raise InputError(
                f"Column {name!r} must not be negative under transform='sqrt', but "
                f"{first_row(negative, own[name])}."
            )
    # An index named after a column would make that name ambiguous.
    return own.rename_axis([None if name in own else name for name in own.index.names])


def check_sites(table: pd.DataFrame, options: Mapping[str, Any], steps: np.ndarray) -> None:
    """Refuse a site that moves, or has two rows for one step."""
    sites = table[options["site"]]
    for name in (options["x"], options["y"]):
        first = table[name].groupby(sites.to_numpy()).transform("first")
        if (moved := table[name].to_numpy() != first.to_numpy()).any():
            raise InputError(
                f"Site {sites[moved].tolist()[0]!r} has more than one {name!r}: "
                f"{first_row(moved, table[name])}. Give a monitor that moved a new name."
            )
    if (twice := pd.MultiIndex.from_arrays([sites, steps]).duplicated()).any():
        raise InputError(
            f"Site {sites[twice].tolist()[0]!r} has two rows for one time: "
            f"{first_row(twice, table[options['time']])} again. Give monitors that share a place "
            "different names."
        )


def _cell_of(own: pd.DataFrame, centres: np.ndarray, options: Mapping[str, Any]) -> np.ndarray:
    """Each row's nearest centre, unless it is off the grid."""
    if len(centres) < 4:
        raise InputError(f"The grid must have at least 4 cells, and has {len(centres)}.")
    tree = KDTree(centres)
    distance, cell = tree.query(points(own, options))
    # Cells may be oblong, so the side is the longer one: to the third nearest neighbour.
    side = np.median(tree.query(centres, 4)[0][:, -1])
    if (off := distance > _OFF_GRID * side).any():
        raise InputError(
            f"A site is off the grid, {distance[off][0]:.3g} from the nearest centre of cells of "
            f"side {side:.3g}: in column {options['x']!r}, {first_row(off, own[options['x']])}."
        )
    return cell


def matched(table: pd.DataFrame, grid: Any, options: Mapping[str, Any]) -> pd.DataFrame:
    """`table` with the forecast and covariates that it lacks, from each row's cell and time."""
    if not (wanted := [name for name in predictors(options) if name not in table.columns]):
        raise InputError("The data have every column that the option 'grid' would supply.")
    grid, time = as_table(grid, roles(options)[1:4] + wanted), options["time"]
    own, cells = placed(table, options), placed(grid, options)
    if own[time].dtype.kind != cells[time].dtype.kind or (
        own[time].dtype.kind == "M" and (own[time].dt.tz is None) != (cells[time].dt.tz is None)
    ):
        raise InputError(
            f"Column {time!r} must be of one kind in the data and the grid, with a time zone in "
            f"both or neither, unlike {own[time].iloc[0]} and {cells[time].iloc[0]}."
        )
    centres, cell = np.unique(points(cells, options), axis=0, return_inverse=True)
    index = pd.MultiIndex.from_arrays([cell, cells[time]])
    if (twice := index.duplicated()).any():
        raise InputError(f"The grid has a cell twice at one time: {first_row(twice, cells[time])}.")
    rows = index.get_indexer(
        pd.MultiIndex.from_arrays([_cell_of(own, centres, options), own[time]])
    )
    if (rows < 0).any():
        raise InputError(
            f"The grid lacks a time of the data: in column {time!r}, "
            f"{first_row(rows < 0, own[time])}."
        )
    return table.assign(**{name: numbers(grid, name)[rows] for name in wanted})
