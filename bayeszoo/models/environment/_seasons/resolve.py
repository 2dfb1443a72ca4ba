"""From a user's dated flows to a daily series, with its threshold and water year settled."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import series
from bayeszoo.datasets.columns import as_list, check_length, check_varies, first_row, refuse_gaps
from bayeszoo.errors import InputError, check_positive, notify, some
from bayeszoo.models.environment._floods.resolve import flows
from bayeszoo.models.environment._seasons.calendar import DAYS, starts_of
from bayeszoo.models.environment._seasons.events import separate_peaks

_SQUARE_MILE = 2.59  # km2
_FEW, _FEWEST, _MOST = 20, 3, 20_000  # floods


def daily(table: pd.DataFrame, options: Mapping[str, Any]) -> pd.Series:
    """The largest flow of each day that has one."""
    values = pd.Series(flows(table, options["outcome"]), series.instants(table, options["time"]))
    return values.groupby(values.index.normalize()).max().dropna()


def is_list(days: pd.Series) -> bool:
    """Whether these are scattered days, such as those of peaks, and no series."""
    return bool(days.index.to_series().diff().median() > pd.Timedelta(days=1))


def as_rows(days: pd.Series, options: Mapping[str, Any]) -> pd.DataFrame:
    """A resolved table."""
    return pd.DataFrame({options["time"]: days.index, options["outcome"]: days.to_numpy()})


def _watched(peaks: pd.Series, observed: Any) -> pd.Series:
    """A list of peaks as a series, with 0 on the other days that were observed."""
    ends = pd.DataFrame({"observed": np.array(as_list(observed)).ravel()})
    dates = series.instants(ends, "observed").normalize() if len(ends) else ()
    if not len(ends) or len(ends) % 2 or not pd.Index(dates).is_monotonic_increasing:
        raise InputError(
            "Option 'observed' must list each period's first and last date in order, as in "
            f"['1971-01-01', '2000-12-31'], not {observed!r}."
        )
    spans = [pd.date_range(*span) for span in zip(dates[::2], dates[1::2], strict=True)]
    days = spans[0].append(spans[1:])
    if (outside := ~peaks.index.isin(days)).any():
        raise InputError(
            f"The peak of {peaks.index[outside][0]:%Y-%m-%d} is in no 'observed' period."
        )
    return peaks.reindex(days, fill_value=0.0)


def _threshold(peaks: pd.Series, count: int) -> float:
    """Halfway below the `count` largest peaks and any that tie with the last."""
    least = peaks.nlargest(count).min()
    return float((least + (peaks[peaks < least].max() if peaks.min() < least else 0)) / 2)


def resolve(table: pd.DataFrame, options: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A row for each day that was observed."""
    check_length(table, series.MOST_READINGS, "keep each day's largest flow")
    name, separation, threshold = options["outcome"], options["separation"], options["threshold"]
    for option in ("threshold", "per_year", "catchment", *["separation"] * (separation != 0)):
        if options[option] is not None:
            check_positive(option, options[option])
    if options["seasons"] is not None:
        starts_of(options["seasons"])
    elif options["rate"] == "steps":
        raise InputError("A rate in steps needs the option 'seasons'.")
    check_varies(name, flows(table, name))
    days = daily(table, options)
    if options["observed"] is not None:
        if threshold is None:
            raise InputError("A list of peaks needs the 'threshold' above which it is complete.")
        refuse_gaps(np.isnan(flows(table, name)), table[name])  # it would become a quiet day
        if (low := flows(table, name) <= threshold).any():
            notify(f"Peaks up to the threshold are no floods: {first_row(low, table[name])}.")
        days, separation = _watched(days, options["observed"]), separation or 0
    elif is_list(days):
        raise InputError(
            f"Column {options['time']!r} has no daily series. For a list of peaks, give the "
            "periods that were 'observed', and its 'threshold'."
        )
    if separation is None:
        area = options["catchment"]
        separation = 7.0 if area is None else max(5 + float(np.log(area / _SQUARE_MILE)), 1.0)
    peaks = separate_peaks(days, separation)
    if threshold is None:
        threshold = _threshold(peaks, max(round(options["per_year"] * len(days) / 365.25), 1))
    if not _FEWEST <= (count := int((peaks > threshold).sum())) <= _MOST:
        raise InputError(
            f"Column {name!r} has {count:,} floods above the threshold of {threshold:g}, and the "
            f"model takes {_FEWEST} to {_MOST:,}."
        )
    if count < _FEW:
        notify(f"With only {count} floods above {threshold:g}, the seasons rest on the priors.")
    if len(unseen := DAYS[~DAYS.month.isin(days.index.month)].month_name().unique()):
        notify(
            f"No day of {some(unseen.tolist())} is observed, so the floods of those months, and "
            "of the whole year, rest on the priors."
        )
    settled = {"threshold": threshold, "separation": separation, "observed": None}
    settled["year_start"] = series.first_month(days, options["year_start"])
    return as_rows(days, options), options | settled
