"""A daily series as its separate floods, and the days on which it could have had one."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.series import water_years
from bayeszoo.models.environment._seasons.calendar import day_of

_TROUGH = 0.75  # of the smaller peak, under which the flow must fall between two floods


def separate_peaks(flows: pd.Series, separation: float) -> pd.Series:
    """The floods of a sorted daily series: the largest first, each unless a larger one is near.

    Near is less than `separation` days, or with no trough between. A gap counts as a trough, since
    the days on its two sides are far apart or else near anyway. No peak depends on a threshold.
    """
    if not separation:
        return flows
    values, days = flows.to_numpy(), flows.index.to_numpy().astype("datetime64[D]").astype(np.int64)
    broken = np.diff(days) >= max(separation, 2)
    before = np.append(-np.inf, np.where(broken, -np.inf, values[:-1]))
    after = np.append(np.where(broken, -np.inf, values[1:]), -np.inf)
    summits = np.flatnonzero((values > before) & (values >= after))
    # The lowest flow from each summit to the next.
    troughs = np.minimum.reduceat(np.minimum(values, after), summits)
    kept = np.zeros(len(summits), bool)

    def near_a_larger(own: int, way: int) -> bool:
        lowest, other = np.inf, own + way
        while 0 <= other < len(summits):
            lowest = min(lowest, troughs[other - (way > 0)])
            apart = abs(days[summits[other]] - days[summits[own]]) >= separation
            if apart and lowest < _TROUGH * values[summits[own]]:
                return False
            if kept[other]:
                return True
            other += way
        return False

    for own in np.argsort(-values[summits], kind="stable"):
        kept[own] = not (near_a_larger(own, -1) or near_a_larger(own, 1))
    return flows.iloc[summits[kept]]


class Events(NamedTuple):
    """Each flood's date, `peak`, `day` and place among the `years`; and the days seen, by year."""

    floods: pd.DataFrame
    years: np.ndarray
    exposure: np.ndarray  # (year, day)

    @classmethod
    def of(cls, table: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """From a resolved table."""
        flows = table.set_index(options["time"])[options["outcome"]]
        peaks = separate_peaks(flows, options["separation"])
        peaks = peaks[peaks > options["threshold"]]
        years, year = np.unique(
            water_years(flows.index, options["year_start"]), return_inverse=True
        )
        exposure = np.zeros((len(years), 365))
        np.add.at(exposure, (year, day_of(flows.index)), 1)
        places = np.searchsorted(years, water_years(peaks.index, options["year_start"]))
        floods = pd.DataFrame({"peak": peaks, "day": day_of(peaks.index), "year": places})
        return cls(floods, years, exposure)

    @property
    def counts(self) -> np.ndarray:
        """Of floods, by year."""
        return np.bincount(self.floods["year"], minlength=len(self.years))

    @property
    def length(self) -> float:
        """The years' worth of days that were seen."""
        return self.exposure.sum() / 365.25
