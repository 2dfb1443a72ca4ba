"""A unit of `seasonal_floods` is a water year of the series."""

import pandas as pd

from tests.contracts.flood_frequency import check_pointwise

__all__ = ["check_pointwise", "new_units", "simulated_size"]


def new_units(fit):
    dates, years = fit.data["date"], [1999, 2003, 2010]
    ends = [pd.Timestamp(year, fit.options["year_start"], 1) for year in years]
    spans = (dates.between(end - pd.DateOffset(years=1), end, "left") for end in ends)
    return [fit.data[span] for span in spans], years


def simulated_size(data):
    return round(len(data) / 365.25)
