"""From a user's annual maxima to checked site-years."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import clock, labels
from bayeszoo.datasets.columns import as_list, as_table, check_varies, column, first_row
from bayeszoo.datasets.fills import measured
from bayeszoo.datasets.reader import folded
from bayeszoo.datasets.years import whole_years
from bayeszoo.errors import InputError, check_count, check_positive, notify, some
from bayeszoo.models.environment._floods.history import with_history
from bayeszoo.models.environment._floods.record import (
    LOWER,
    THRESHOLD,
    UPPER,
    Record,
    by_site,
    descriptors,
    site_codes,
    sites_of,
)

MOST_YEARS = 200_000
_YEARS = ("water_year", "water year", "year")
_SHORT = 10  # years
_OTHER_UNIT = 20  # as a ratio of neighbouring peaks; cubic feet and metres differ by 35


def flows(table: pd.DataFrame, name: Any) -> np.ndarray:
    """A column of flows or volumes, NaN where it is missing."""
    values = measured(table, name)
    if (negative := values < 0).any():
        raise InputError(
            f"Column {name!r} cannot be negative, but {first_row(negative, table[name])}."
        )
    return values


def _site_columns(options: Mapping[str, Any]) -> list[Any]:
    return [n for key in ("group", "region", "area", "covariates") for n in as_list(options[key])]


def site_years(
    table: pd.DataFrame, options: Mapping[str, Any], carried: Sequence[Any] = ()
) -> pd.DataFrame:
    """The columns that the model reads. A year has a peak, or both bounds, or is missing."""
    peak, time, table = options["outcome"], options["time"], as_table(table, [LOWER, UPPER])
    rows = pd.DataFrame({n: column(table, n) for n in _site_columns(options)}, table.index)
    if time is not None:
        if clock.holds_dates(column(table, time)):
            raise InputError(
                f"Column {time!r} must hold water years, not dates; `seasonal_floods` takes a "
                "dated series."
            )
        rows[time] = whole_years(table, time)
    peaks = flows(table, peak)
    ends = table.reindex(columns=[LOWER, UPPER]).replace({UPPER: {np.inf: np.nan}})
    lower, upper = flows(ends, LOWER), flows(ends, UPPER)
    if (crossed := lower > upper).any():
        raise InputError(f"Column 'lower' is above 'upper': {first_row(crossed, table[LOWER])}.")
    if (outside := (peaks < lower) | (peaks > upper)).any():
        raise InputError(
            f"Column {peak!r} lies outside 'lower' and 'upper': {first_row(outside, table[peak])}."
        )
    lower, upper = np.nan_to_num(lower), np.nan_to_num(upper, nan=np.inf)
    stated = (lower > 0) | (upper < np.inf)
    lower, upper = np.where(stated, lower, peaks), np.where(stated, upper, peaks)
    if cut := options["low_outliers"]:
        lower, upper = np.where(upper < cut, 0, lower), np.maximum(upper, cut)
    rows[peak] = np.where(lower == upper, lower, np.nan)
    rows[LOWER], rows[UPPER] = np.where(lower < upper, [lower, upper], np.nan)
    # Only a table that was resolved before says which of its years are historical.
    resolved = {LOWER, UPPER, THRESHOLD} <= set(table)
    rows[THRESHOLD] = flows(table, THRESHOLD) if resolved else np.nan
    for name in carried:
        rows[name] = flows(table, name)
    return rows


def unrecorded(rows: pd.DataFrame, options: Mapping[str, Any]) -> pd.Series:
    """Which `site_years` say nothing of their peak."""
    return rows[options["outcome"]].isna() & rows[LOWER].isna()


def _check_options(options: Mapping[str, Any]) -> None:
    for name in ("low_outliers", "rating_sd"):
        if options[name] is not None:
            check_positive(name, options[name])
    for name in ("region", "regions", "area", "covariates"):
        if options[name] is not None and options["group"] is None:
            raise InputError(f"Option {name!r} needs the column of sites, as the option 'group'.")
    if options["regions"] is not None:
        check_count("regions", options["regions"], 2, 10)
        if options["region"] is not None:
            raise InputError(
                "Give the column 'region', or a number of 'regions' to find; not both."
            )
    if options["trend"] and options["time"] is None:
        raise InputError("Option 'trend' needs the column of years, as the option 'time'.")


def _check_sites(rows: pd.DataFrame, options: Mapping[str, Any]) -> None:
    group, time = options["group"], options["time"]
    site = site_codes(rows, group, sites := sites_of(rows, group))
    if group is not None and len(sites) < 2:
        raise InputError(f"Column {group!r} has one site; leave out the option 'group'.")
    if (
        time is not None
        and (twice := pd.MultiIndex.from_arrays([site, rows[time]]).duplicated()).any()
    ):
        remedy = "keep each year's larger peak" + ", or name the sites as 'group'" * (not group)
        raise InputError(
            f"Column {time!r} must hold a site's years once, but {first_row(twice, rows[time])} "
            f"again ({twice.sum():,} in all); {remedy}."
        )
    for name in _site_columns(options)[1:]:
        cells = pd.Series(labels.distinct(rows[name])[0])
        if (varies := cells != cells.groupby(site).transform("first")).any():
            raise InputError(
                f"Column {name!r} must be the same throughout a site, but "
                f"{first_row(varies, rows[name])}."
            )


def _check_peaks(rows: pd.DataFrame, options: Mapping[str, Any]) -> None:
    record, peak = Record.of(rows, options), options["outcome"]
    counts = np.bincount(record.peaks["site"], minlength=len(record.sites))
    if options["group"] is None and counts[0] < 3:
        raise InputError(f"Column {peak!r} has {counts[0]} known peaks above 0, and needs three.")
    if not counts.all():
        raise InputError(f"No peak above 0 is known at {some(record.sites[counts == 0].tolist())}.")
    check_varies(peak, record.peaks[UPPER].to_numpy())
    if options["group"] is None and counts[0] < _SHORT:
        notify(f"With only {counts[0]} known peaks, rare floods rest on the priors.")
    ranked = record.peaks.sort_values(["site", UPPER])
    jumps = ranked[UPPER] / ranked.groupby("site")[UPPER].shift()
    if (apart := jumps > _OTHER_UNIT).any():
        notify(
            f"Column {peak!r} may mix units, or need `low_outliers`: "
            f"{first_row(apart, ranked[UPPER])}, {jumps[apart].iloc[0]:,.0f} times the next "
            "smaller peak of its site."
        )
    descriptors(by_site(rows, record), by_site(rows, record), options)
    if options["rating_sd"] and not record.years["historical"].any():
        raise InputError("Option 'rating_sd' is the error of historical floods: give 'history'.")


def resolve(
    table: pd.DataFrame, options: dict[str, Any], carried: Sequence[Any] = ()
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A row for each site-year, the quiet ones of `history` included."""
    if options["time"] is None:
        named = {folded(name): name for name in table.columns}
        found = (named[folded(name)] for name in _YEARS if folded(name) in named)
        options = options | {"time": next(found, None)}
    _check_options(options)
    if not 0 < len(table) <= MOST_YEARS:
        raise InputError(f"The data must have 1 to {MOST_YEARS:,} rows, not {len(table):,}.")
    rows = site_years(table, options, carried)
    _check_sites(rows, options)
    if options["history"] is not None:
        rows = with_history(rows, options, _site_columns(options))
    if (missing := unrecorded(rows, options)).any():
        notify(
            f"Column {options['outcome']!r} has no value in {missing.sum():,} rows "
            f"({some(rows.index[missing].tolist())}); they are left out, not taken as quiet years."
        )
    _check_peaks(rows := rows[~missing], options)
    return rows, options | {"history": None}
