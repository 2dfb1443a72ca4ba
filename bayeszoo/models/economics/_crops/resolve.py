"""The checks of a table of yields, and of its options."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import (
    as_list,
    check_length,
    check_rows,
    check_varies,
    column,
    complete_numbers,
    first_row,
)
from bayeszoo.datasets.labels import codes, identifiers, levels, places, spelling
from bayeszoo.errors import InputError, notify, some
from bayeszoo.models.economics._crops.design import Design, in_degrees
from bayeszoo.models.economics._crops.space import adjacency
from bayeszoo.models.economics._crops.years import check_span, crop_years

MOST_FARMS, MOST_YEARS, MOST_COVARIATES = 20_000, 150, 20
MOST_FARM_YEARS, MOST_REGION_YEARS = 400_000, 6_000
MOST_VALUES = 2_000_000
"""Farms times years times covariates."""

MOST_IN_SPACE = 100
"""Regions, if they are correlated."""

_FEWEST_YEARS, _FEW_YEARS = 3, 8
_UNITS = 200  # a ratio to the median that suggests tonnes beside kilograms


def checked(data: pd.DataFrame, options: Mapping[str, Any], outcomes: bool = True) -> pd.DataFrame:
    """The columns that the model reads, with whole years; the yields only if `outcomes`."""
    group, time, region, area = (options[key] for key in ("group", "time", "region", "area"))
    table = pd.DataFrame({name: column(data, name) for name in [group, *as_list(region)]})
    table[time] = crop_years(data, time)
    amounts = [options["outcome"]] * outcomes + [area] * (area is not None and area in data)
    for name in [*amounts, *as_list(options["covariates"]), options["x"], options["y"]]:
        if name is not None:
            table[name] = complete_numbers(data, name)
    for name in amounts:
        if (negative := table[name] < 0).any():
            raise InputError(
                f"Column {name!r} cannot be negative, but {first_row(negative, data[name])}; if "
                "that stands for a missing value, drop the row."
            )
    farm = identifiers(table[group])[0]
    if (twice := pd.MultiIndex.from_arrays([farm, table[time]]).duplicated()).any():
        raise InputError(
            f"Each {group!r} may have one row a year, but {first_row(twice, table[group])} again "
            f"in {table[time].to_numpy()[twice][0]}; fit one crop at a time, merge its plots, or "
            "give farms of different regions different names."
        )
    if region is not None:
        own = codes(table, region, levels(table, region))
        if (moved := pd.Series(own).groupby(farm).transform("first") != own).any():
            raise InputError(
                f"Each {group!r} must stay in one {region!r}, but "
                f"{first_row(moved, table[group])}, which an earlier row puts in another."
            )
    return table


def _check_roles(options: Mapping[str, Any]) -> None:
    for key in ("outcome", "group", "time", "region", "area", "x", "y"):
        if pd.api.types.is_list_like(options[key]):
            raise InputError(f"Option {key!r} must name one column, not {options[key]!r}.")
    names = [options[key] for key in ("outcome", "group", "time")] + as_list(options["covariates"])
    measures = {options[key] for key in ("area", "x", "y")}
    labelled = options["region"] != options["group"] and options["region"] in {*names, *measures}
    if len(set(names)) < len(names) or {*names[:3]} & measures or (labelled and options["region"]):
        raise InputError("Each column may have one role only, but the options name one twice.")
    if options["wipeouts"] not in (None, True, False):
        raise InputError(f"Option 'wipeouts' must be True or False, not {options['wipeouts']!r}.")
    if (options["x"] is None) != (options["y"] is None):
        raise InputError("Options 'x' and 'y' go together.")
    if options["x"] is not None and options["neighbours"] is not None:
        raise InputError("Give either 'neighbours' or 'x' and 'y', not both.")
    for key in ("x", "neighbours", "persistence"):
        if options["region"] is None and options[key] is not None and options[key] is not False:
            raise InputError(f"Option {key!r} is about regions, so it needs the option 'region'.")
    if options["x"] is not None and in_degrees({"y": options["x"]}):
        raise InputError("Option 'x' is the longitude and 'y' the latitude; swap them.")


def _neighbours(given: Any, regions: list[Any]) -> dict[str, list[str]]:
    if not isinstance(given, Mapping):
        raise InputError(
            "Option 'neighbours' must map each region to those beside it, as in "
            "{'A': ['B'], 'B': ['A']}."
        )
    found = {spelling(k): [spelling(n) for n in as_list(v) if n != ""] for k, v in given.items()}
    names, wanted = list(found), [*regions, *(n for own in found.values() for n in own)]
    if absent := [n for n, at in zip(wanted, places(wanted, names), strict=True) if at < 0]:
        raise InputError(
            f"Option 'neighbours' has no entry for {some(dict.fromkeys(absent))}; an island needs "
            "an empty one."
        )
    linked = adjacency(found, names)
    for i, j in np.argwhere(linked & (~linked.T | np.eye(len(names), dtype=bool)))[:1]:
        fault = "which is itself" if i == j else "but not the other way round"
        raise InputError(f"In option 'neighbours', {names[i]!r} lists {names[j]!r}, {fault}.")
    if islands := [name for name, own in found.items() if not own]:
        notify(f"These regions have no neighbours, so they borrow from none: {some(islands)}.")
    return found


def _check_size(table: pd.DataFrame, options: Mapping[str, Any]) -> None:
    farms, years = table[options["group"]].nunique(), table[options["time"]].nunique()
    regions = 1 if options["region"] is None else len(levels(table, options["region"]))
    if years < _FEWEST_YEARS or farms < 2:
        raise InputError(
            f"At least 2 farms and {_FEWEST_YEARS} years are needed, and there are {farms:,} and "
            f"{years}."
        )
    if regions < 2 and options["region"] is not None:
        raise InputError(f"Column {options['region']!r} has one region only; leave the option out.")
    regions, columns = (
        max(regions, len(options["neighbours"] or ())),
        as_list(options["covariates"]),
    )
    spatial = bool(options["neighbours"]) or options["x"] is not None
    for what, count, most in [
        ("farms", farms, MOST_FARMS),
        ("years", years, MOST_YEARS),
        ("covariates", len(columns), MOST_COVARIATES),
        ("farms times years", farms * years, MOST_FARM_YEARS),
        ("farms times years times covariates", farms * years * len(columns), MOST_VALUES),
        ("regions times years", regions * years, MOST_REGION_YEARS),
        ("regions that are correlated in space", regions * spatial, MOST_IN_SPACE),
    ]:
        if count > most:
            raise InputError(f"There are {count:,} {what}, and the limit is {most:,}.")
    if years < _FEW_YEARS:
        notify(f"With only {years} years, the risk of bad weather rests largely on its prior.")


def check_units(yields: pd.Series, typical: float) -> None:
    """Warn of yields that seem to be in other units than the `typical` one."""
    if (far := (yields > _UNITS * typical) | ((yields > 0) & (yields < typical / _UNITS))).any():
        notify(
            f"Column {yields.name!r} is typically {typical:.4g}, but {first_row(far, yields)} "
            f"({far.sum():,} such rows), as if tonnes were mixed with kilograms."
        )


def resolve(data: pd.DataFrame, given: Mapping[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The checked columns and options."""
    check_length(data, MOST_FARM_YEARS)
    options: dict[str, Any] = {**given, "covariates": as_list(given["covariates"]) or None}
    _check_roles(options)
    check_rows(data)
    if options["area"] is not None:
        column(data, options["area"])
    table = checked(data, options)
    check_span(table[options["time"]].to_numpy(), data[options["time"]])
    for name in [options["outcome"], *as_list(options["covariates"])]:
        check_varies(name, table[name].to_numpy())
    if options["neighbours"] is not None:
        options["neighbours"] = _neighbours(options["neighbours"], levels(table, options["region"]))
    _check_size(table, options)
    if options["wipeouts"] is None:
        options["wipeouts"] = bool((table[options["outcome"]] == 0).any())
    design = Design(table, options)
    if design.places is not None and len(np.unique(design.places, axis=0)) < 3:
        raise InputError("Options 'x' and 'y' need regions at three different places or more.")
    check_units(table[design.outcome], design.scale)
    return table, options
