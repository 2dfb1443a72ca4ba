"""From a user's floods, or a flow series, to site-years with a peak and a volume."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import series
from bayeszoo.datasets.columns import check_length, first_row
from bayeszoo.errors import InputError, check_positive, notify, some
from bayeszoo.models.environment._floods import resolve as floods
from bayeszoo.registry import lookup

CUBIC_METRES = {"m3": 1.0, "hm3": 1e6}
_HOURS = 0.25, 24 * 120  # the plausible range of a typical volume over its peak
_COVERED = 0.9  # of a year, for its largest flow to count as its peak
_GAP = 1.5  # steps between two readings
_DAY = pd.Timedelta(days=1)


def peak_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `flood_frequency`."""
    entry = lookup("flood_frequency")
    return entry.complete({name: options[name] for name in entry.parameters if name in options})


def _spans(days: np.ndarray, years: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and end of the time that each reading stands for: halfway to its neighbours.

    Beside a gap it is half its year's usual step. Gauges change their step, as from days to hours.
    """
    gaps = np.diff(days, prepend=-np.inf, append=np.inf)
    usual = pd.Series(np.minimum(gaps[:-1], gaps[1:])).groupby(years).transform("median").to_numpy()
    step = np.minimum(usual, max(np.median(gaps), 1))
    before, after = (np.where(own < _GAP * step, own, step) / 2 for own in (gaps[:-1], gaps[1:]))
    return days - before, days + after


def _annual_floods(table: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """Each water year's largest flow, with the volume in a window centred on it."""
    peak, time = options["outcome"], options["time"]
    check_positive("window", options["window"])
    if time is None or options["group"] is not None:
        raise InputError("Option 'window' takes one site's series, with its dates as 'time'.")
    flows = pd.Series(floods.flows(table, peak), series.instants(table, time)).sort_index().dropna()
    if len(flows) < 365:
        raise InputError(f"Column {peak!r} has {len(flows)} flows, which is no series of years.")
    years = series.water_years(flows.index, series.first_month(flows, options["year_start"]))
    values, days = flows.to_numpy(), ((flows.index - flows.index[0]) / _DAY).to_numpy()
    starts, ends = _spans(days, years)
    half, rows, short, daily = options["window"] / 2, [], [], False
    for year in np.unique(years).tolist():
        own = np.flatnonzero(years == year)
        if (ends[own] - starts[own]).sum() < _COVERED * 365:
            short.append(year)
            continue
        top = own[values[own].argmax()]
        daily |= ends[top] - starts[top] >= 1 - 1e-6
        window = days[top] - half, days[top] + half
        inside = ends.clip(*window) - starts.clip(*window)
        volume = inside @ values * _DAY.total_seconds() / CUBIC_METRES[options["volume_unit"]]
        whole = inside.sum() > 2 * half - 1e-6
        rows.append((year, values[top], volume if whole and values[top] else np.nan))
    if daily:
        notify("Daily mean flows understate a flood's peak, most of all in a small catchment.")
    if short:
        notify(f"The years {some(short)} are left out, since a gap may hide their largest flood.")
    if gapped := [year for year, top, volume in rows if top and np.isnan(volume)]:
        notify(f"The floods of {some(gapped)} have a gap in their window, and so no volume.")
    return pd.DataFrame(rows, columns=[time, peak, options["volume"]])


def check_pairs(rows: pd.DataFrame, options: Mapping[str, Any]) -> None:
    """Refuse a volume that is 0, or has no known peak."""
    peaks, volumes = rows[options["outcome"]], rows[name := options["volume"]]
    if (lone := volumes.notna() & ~((peaks > 0) & (volumes > 0))).any():
        raise InputError(
            f"A volume and its peak must be known and above 0, but in column {name!r}, "
            f"{first_row(lone, volumes)}; leave that volume empty."
        )


def resolve(table: pd.DataFrame, options: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """As for `flood_frequency`, with the volumes."""
    name, unit = options["volume"], options["volume_unit"]
    if options["window"] is not None:
        check_length(table, series.MOST_READINGS)
        table = _annual_floods(table, options)
    rows, settled = floods.resolve(table, peak_options(options), [name])
    check_pairs(rows, options)
    if rows[name].count() < 3:
        raise InputError(f"Column {name!r} has {rows[name].count()} volumes, and needs three.")
    hours = rows[name] * CUBIC_METRES[unit] / rows[options["outcome"]] / 3600
    if not _HOURS[0] < hours.median() < _HOURS[1]:
        raise InputError(
            f"With column {name!r} in {unit} and the peaks in m3/s, a typical flood would last "
            f"{hours.median():,.3g} hours; check the option 'volume_unit'."
        )
    if (odd := np.abs(np.log10(hours / hours.median())) > 2).any():
        notify(f"Column {name!r} may mix units: {first_row(odd, rows[name])}, unlike its peak.")
    return rows, options | {"time": settled["time"], "history": None, "window": None}
