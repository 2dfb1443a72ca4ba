"""The downscaler's checks of its input, and its automatic choices."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.clock import clock
from bayeszoo.datasets.columns import as_list, as_table, check_length, check_rows, check_varies
from bayeszoo.datasets.fills import measured
from bayeszoo.errors import InputError, check_count, check_positive, notify, some
from bayeszoo.models.environment._downscaling import tables
from bayeszoo.models.environment._downscaling.design import Design, steps

MOST_ROWS = 1_000_000
MOST_SITES = 100
MOST_READINGS = 200_000
MOST_WORK = 200_000_000
"""Readings times places squared, which the time of a fit goes by."""

MOST_COVARIATES = 20

_FEWEST_PLACES, _FEWEST_READINGS = 3, 10
_UNITS = 20  # a ratio of magnitudes that is no mere bias
_WARNED, _REFUSED = 0.02, 0.1  # gains in correlation from shifting the forecast
_PAIRS = 100


def check_units(values: pd.Series, reference: pd.Series, whose: str, ratio: float) -> None:
    """Refuse values on another scale than their reference, as ppm are beside ppb."""
    own, other = values.abs().mean(), reference.abs().mean()
    if own > ratio * other or 0 < own < other / ratio:
        raise InputError(
            f"Column {values.name!r} averages {own:.3g} and {whose} {other:.3g}, as if in other "
            "units, such as ppm and ppb; convert it, or fit with checks=False."
        )


def _check_clock(table: pd.DataFrame, design: Design) -> None:
    """Catch a forecast that fits the readings better when it is shifted in time."""
    values = table[[design.outcome, design.forecast]]
    values = values - values.groupby(table[design.site].to_numpy()).transform("mean")
    reading, forecast = values.to_numpy().T
    dated, step = isinstance(design.origin, pd.Timestamp), design.options["step"]
    hours = np.unique(np.ceil(np.arange(1, 13) / step).astype(int)) if dated else np.arange(1, 13)

    def gain(lag: int) -> float:
        other = design.lagged(table, lag)
        both = (other >= 0) & ~np.isnan(reading)
        if both.sum() < _PAIRS:
            return 0.0
        with np.errstate(all="ignore"):
            _, now, then = np.corrcoef([reading[both], forecast[both], forecast[other[both]]])[0]
        # Sites share their weather, so only the times count as independent.
        chance = 3 * (1 - then**2) / np.sqrt(table[design.time][both].nunique())
        return then - now if then - now > chance and then > chance else 0.0

    gains = {lag: gain(lag) for lag in [*hours, *-hours]}
    if gains[lag := max(gains, key=gains.__getitem__)] > _WARNED:
        message = (
            f"Column {design.outcome!r} follows {design.forecast!r} of {abs(lag) * step:g}"
            f"{' h' * dated} {'earlier' if lag > 0 else 'later'} better than that of its own time "
            f"(the correlation gains {gains[lag]:.2f}), as if their time zones differed; shift "
            "one, or fit with checks=False."
        )
        if gains[lag] > _REFUSED:
            raise InputError(message)
        notify(message)


def _coordinates(table: pd.DataFrame, options: Mapping[str, Any]) -> str:
    x, y = (str(options[key]).casefold() for key in ("x", "y"))
    if re.search(r"(^|[^a-z])lat(itude)?($|[^a-z])", x):
        raise InputError(f"Option 'x' is the longitude and 'y' the latitude, but 'x' is {x!r}.")
    if re.search(r"(^|[^a-z])lat(itude)?($|[^a-z])", y):
        return "degrees"
    plane = table[[options["x"], options["y"]]].to_numpy()
    # A plane of so few km would start near 0.
    if (abs(plane) <= (360, 90)).all() and (abs(plane).min(0) > np.ptp(plane, axis=0) / 2).any():
        raise InputError(
            f"Columns {options['x']!r} and {options['y']!r} may be longitudes and latitudes; set "
            "the option 'coordinates' to 'degrees' or 'km'."
        )
    return "km"


def _step(cells: pd.Series) -> float:
    """The usual spacing, in hours for dates."""
    if len(distinct := cells.drop_duplicates()) < 2:
        raise InputError(f"Column {cells.name!r} must hold at least two different times.")
    found = clock(distinct, weekdays=False)
    if found.unit in ("month", "year"):
        raise InputError(
            f"Column {cells.name!r} goes by {found.unit}s; number them 1, 2, 3 instead."
        )
    if found.unit == "day":
        return 24 * found.length
    span = distinct.max() - distinct.min()
    return float(
        span / (pd.Timedelta(hours=1) if cells.dtype.kind == "M" else 1) / found.steps.max()
    )


def _chosen(table: pd.DataFrame, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that depend on the clock."""
    options, cells = dict(given), table[given["time"]]
    if options["step"] is None:
        options["step"] = _step(cells)
    check_positive("step", options["step"])
    hours = options["step"] if cells.dtype.kind == "M" else np.inf
    if options["mode"] == "auto":
        options["mode"] = "difference" if hours <= 1 else "level"
    if options["harmonics"] is None:
        options["harmonics"] = 2 * int(hours <= 4 and options["mode"] != "uncertainty")
    check_count("harmonics", options["harmonics"], 0, 6)
    if options["harmonics"] and options["harmonics"] * hours >= 12:
        raise InputError("Option 'harmonics' needs dates, with over two steps to each wave.")
    return options


def _check_mode(options: Mapping[str, Any]) -> None:
    if options["mode"] != "uncertainty":
        if options["noise"] is not None:
            raise InputError(
                "Option 'noise' is for mode='uncertainty'; here it is learnt, as 'noise_sd'."
            )
        return
    if options["noise"] is None or options["forecast"] is None:
        raise InputError(
            "mode='uncertainty' needs a 'forecast', and the option 'noise': the sd of instrument "
            "and sub-grid error, which the data cannot tell from the model's own."
        )
    check_positive("noise", options["noise"])
    for name in ("covariates", "harmonics", "transform"):
        if options[name] not in (None, 0, "none"):
            raise InputError(f"mode='uncertainty' takes no option {name!r}.")


def check_places(places: int) -> None:
    """Refuse more than the filters of all the draws have room for."""
    if places > MOST_SITES:
        raise InputError(
            f"There are monitors at {places:,} places, and the limit is {MOST_SITES}; fit one "
            "region at a time."
        )


def _check_work(readings: int, places: int) -> None:
    check_places(places)
    if readings > (most := min(MOST_READINGS, MOST_WORK // places**2)):
        raise InputError(
            f"There are {readings:,} readings, and the limit at {places} places is {most:,}; fit "
            "a shorter window."
        )


def _check_readings(table: pd.DataFrame, design: Design) -> None:
    sample, sites = design.sample(table).readings(), table[design.site]
    places = len(np.unique(sample.points, axis=0))
    kind = "changes between successive steps" if design.differenced else "readings"
    if places < _FEWEST_PLACES or len(sample.rows) < _FEWEST_READINGS:
        raise InputError(
            f"Column {design.outcome!r} has {len(sample.rows)} {kind} at {places} places; at least "
            f"{_FEWEST_READINGS} at {_FEWEST_PLACES} are needed."
        )
    _check_work(len(sample.rows), places)
    check_varies(design.outcome, sample.values)
    if design.differenced:
        lone = table[design.outcome].notna().to_numpy(copy=True)
        lone[sample.rows] = lone[design.lagged(table)[sample.rows]] = False
        if lone.any():
            notify(
                f"{lone.sum():,} readings have a gap on either side (rows "
                f"{some(table.index[lone].tolist())}), so they give no difference to fit."
            )
    if len(silent := pd.Index(sites.unique()).difference(sites.iloc[sample.rows].unique())):
        notify(f"These sites have no {kind}, and are only predicted: {some(silent.tolist())}.")


def resolve(data: pd.DataFrame, given: Mapping[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The checked columns, with the grid's values joined; and every automatic choice made."""
    check_length(data, MOST_ROWS)
    options: dict[str, Any] = {**given, "grid": None}
    options["covariates"] = as_list(given["covariates"]) or None
    _check_mode(options)
    if len(set(names := tables.roles(options))) < len(names):
        raise InputError(f"Each column may have one role only, but the options name {names}.")
    if len(as_list(options["covariates"])) > MOST_COVARIATES:
        raise InputError(f"Option 'covariates' may name at most {MOST_COVARIATES} columns.")
    check_rows(table := as_table(data, names))
    if options["coordinates"] == "auto":
        options["coordinates"] = _coordinates(tables.located(table, options), options)
    if given["grid"] is not None:
        table = tables.matched(table, given["grid"], options)
    table = tables.checked(table, options)
    for name in (options["x"], options["y"]):
        measured(table, name)
    options = _chosen(table, options)
    cells = table[options["time"]]
    tables.check_sites(table, options, steps(cells, cells.min(), options["step"]))
    for name in [options["outcome"], *tables.predictors(options)]:
        check_varies(name, table[name].to_numpy())
    _check_readings(table, design := Design(table, options))
    if options["checks"] and design.forecast is not None:
        check_units(table[design.forecast], table[design.outcome], repr(design.outcome), _UNITS)
        _check_clock(table, design)
    return table, options
