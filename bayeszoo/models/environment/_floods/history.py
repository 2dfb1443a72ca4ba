"""Perception periods: spans in which every flood above a threshold would have been noted."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_table, complete_numbers, first_row
from bayeszoo.datasets.reader import folded
from bayeszoo.datasets.years import whole_years
from bayeszoo.errors import InputError, notify, some
from bayeszoo.models.environment._floods.record import (
    BOUNDS,
    LOWER,
    THRESHOLD,
    UPPER,
    site_codes,
    sites_of,
)

_COLUMNS = ["from", "to", THRESHOLD]
_SITES = ("site", "station", "gauge", "gage", "river")
_LONGEST = 20_000  # years, as of a palaeoflood bound


def _as_periods(history: Any, group: Any) -> pd.DataFrame:
    if isinstance(history, list) and len(history) == 1 and isinstance(history[0], str):
        (history,) = history  # a path, from the shell
    if isinstance(history, pd.DataFrame | Mapping | str | os.PathLike):
        periods = as_table(history, _COLUMNS + [group] * (group is not None))
    else:
        try:
            periods = pd.DataFrame(np.array(history, float).reshape(-1, 3), columns=_COLUMNS)
        except (TypeError, ValueError):
            raise InputError(
                "Option 'history' must be a table, or each period's first year, last year and "
                f"threshold, as in [1890, 1929, 18000], not {history!r}."
            ) from None
    if group is not None and group not in periods:
        raise InputError(f"Option 'history' must be a table with the sites in a column {group!r}.")
    for name in () if group is not None else periods.columns:
        if folded(name) in _SITES and periods[name].nunique() > 1:
            raise InputError(
                f"Option 'history' has several sites in its column {name!r}; keep this site's "
                "rows, or name the sites as 'group'."
            )
    checked = {name: whole_years(periods, name) for name in _COLUMNS[:2]}
    periods = periods.assign(**checked, threshold=complete_numbers(periods, THRESHOLD))
    length = periods["to"] - periods["from"]
    if (bad := ~length.between(0, _LONGEST) | (periods[THRESHOLD] <= 0)).any():
        raise InputError(
            f"A period of 'history' must run forwards, for at most {_LONGEST:,} years, with a "
            f"threshold above 0, but in column 'from', {first_row(bad, periods['from'])}."
        )
    return periods


def _extended(labels: pd.Index, count: int) -> pd.Index:
    """The user's row labels, which messages and LOO name, and then so many new ones."""
    if labels.dtype.kind == "i":
        return pd.Index([*labels, *(labels.max() + 1 + np.arange(count))])
    return pd.Index([*map(str, labels), *(f"quiet {row}" for row in range(count))])


def with_history(table: pd.DataFrame, options: Mapping[str, Any], own: list[Any]) -> pd.DataFrame:
    """With a row below the threshold for each quiet year. A site's rows share its `own` columns."""
    peak, time, group = (options[key] for key in ("outcome", "time", "group"))
    if time is None:
        raise InputError("Option 'history' needs the column of years, as the option 'time'.")
    periods, sites = _as_periods(options["history"], group), sites_of(table, group)
    site, added, table = site_codes(table, group, sites), [], table.copy()
    periods = periods.assign(_place=site_codes(periods, group, sites))
    reached = (-1, 0)
    for place, first, last, threshold in periods.sort_values(["_place", "from"])[
        ["_place", *_COLUMNS]
    ].itertuples(index=False):
        named = f"{first} to {last}" + f" at {sites[place]}" * (group is not None)
        if (place, first) <= reached:
            raise InputError(f"The period {named} of 'history' overlaps the one before it.")
        reached = place, last
        inside = (site == place) & table[time].between(first, last).to_numpy()
        floods = table[peak].fillna(table[LOWER])[inside]
        if floods.notna().any() and table[time][inside].iloc[floods.argmax()] == first:
            notify(
                f"The period {named} starts with its largest flood, which overstates how often "
                "such floods come; start it when the records begin."
            )
        if (small := inside & (table[peak] < threshold).to_numpy()).any():
            notify(
                f"In the period {named}, the peaks of {some(table[time][small].tolist())} are "
                f"below its threshold of {threshold:g}, and count only as years without a flood."
            )
            table.loc[small, [peak, LOWER, UPPER]] = np.nan, 0.0, threshold
        table.loc[inside, THRESHOLD] = threshold
        quiet = np.setdiff1d(np.arange(first, last + 1), table[time][inside])
        rows = table[own].iloc[[np.argmax(site == place)] * len(quiet)].reset_index(drop=True)
        rows[time], rows[list(BOUNDS)] = quiet, (0.0, threshold, threshold)
        added.append(rows)
    joined = pd.concat([table, *added], ignore_index=True)
    return joined.set_axis(_extended(table.index, len(joined) - len(table)))
