"""New rows beside the fitted ones: checked, matched by site and time, and labelled."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_table, column, first_row
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.environment._downscaling import tables
from bayeszoo.models.environment._downscaling.design import Design
from bayeszoo.models.environment._downscaling.resolve import check_units

_ENOUGH = 3  # rows, to judge their units
_UNITS = 200  # looser than for a fit, since a wildfire's hour is far above the mean


def _located(design: Design, sites: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """With both sites and coordinates, where the rows give only one of them."""
    x, y = design.options["x"], design.options["y"]
    if design.site not in table.columns:
        codes, places = pd.MultiIndex.from_arrays([column(table, x), column(table, y)]).factorize()
        names = np.array([f"({east}, {north})" for east, north in places], object)
        return table.assign(**{design.site: names[codes]})
    if x in table.columns or y in table.columns:
        return table
    if (
        (place := labels.places(table[design.site].tolist(), sites[design.site].tolist())) < 0
    ).any():
        raise InputError(
            f"A site that was not fitted needs the columns {x!r} and {y!r}, but "
            f"{first_row(place < 0, table[design.site])}."
        )
    return table.assign(**{name: sites[name].to_numpy()[place] for name in (x, y)})


def read(
    design: Design, data: pd.DataFrame, new: Any, outcomes: bool, grid: Any = None
) -> pd.DataFrame:
    """`new` with the columns of `data`. Unless it must have `outcomes`, those are left empty."""
    options, site = design.options, design.site
    if not len(table := as_table(new, tables.roles(options))):
        raise InputError("There are no new rows.")
    table = _located(design, sites := data.drop_duplicates(site), table)
    if grid is not None:
        table = tables.matched(table, grid, options)
    table = tables.checked(table if outcomes else table.assign(**{design.outcome: np.nan}), options)
    steps = design.steps(table)
    if zone := getattr(design.origin, "tz", None):
        table[design.time] = table[design.time].dt.tz_convert(zone)
    # A file may spell a site 7 as "7".
    codes, names = pd.factorize(table[site])
    known = {labels.spelling(name): name for name in sites[site].tolist()}
    table[site] = pd.Index([known.get(labels.spelling(n), n) for n in names.tolist()])[codes].array
    tables.check_sites(
        pd.concat([sites, table]), options, np.append([-(2**62)] * len(sites), steps)
    )
    for name in (design.outcome, design.forecast) if options["checks"] else ():
        if name is not None and table[name].count() >= _ENOUGH:
            check_units(table[name], data[name], "the fitted rows", _UNITS)
    return table


def positions(design: Design, data: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """For each new row, where `data` has the same site and time; or -1."""
    site = pd.factorize(pd.concat([data[design.site], new[design.site]]))[0]
    own = pd.MultiIndex.from_arrays([site[: len(data)], design.steps(data)])
    return own.get_indexer(pd.MultiIndex.from_arrays([site[len(data) :], design.steps(new)]))


def without(design: Design, data: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """`data` less its rows at the sites and times of `new`."""
    return data[positions(design, new, data) < 0]


def joined(design: Design, data: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """`data` and then `new`, whose rows replace any at the same site and time."""
    return pd.concat([without(design, data, new), new])


def measured(design: Design, data: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """`new` with the readings that `data` has at its sites and times, and no others."""
    values = np.append(data[design.outcome].to_numpy(), np.nan)
    return new.assign(**{design.outcome: values[positions(design, data, new)]})


def labelled(
    design: Design, posterior: xr.Dataset, table: pd.DataFrame, draws: np.ndarray
) -> xr.DataArray:
    """(draw, row) by chain, draw and row, with each row's site and time."""
    coords: dict[str, Any] = {dim: posterior[dim].values for dim in ("chain", "draw")}
    coords["row"] = plain_labels(table.index)
    values = draws.reshape([len(own) for own in coords.values()])
    array = xr.DataArray(values, coords, list(coords), "y")
    return array.assign_coords(
        site=("row", plain_labels(table[design.site])), time=("row", pd.Index(table[design.time]))
    )
