"""From a checked table to what the graph takes: places, steps, values and scaled columns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from bayeszoo.datasets.columns import as_list, first_row, moments
from bayeszoo.errors import InputError
from bayeszoo.inference.spacetime.filtering import Network

EARTH = 6371.0
"""Its radius in km."""

_JITTER = 0.02  # of a step
_HOUR = pd.Timedelta(hours=1)


def points(table: pd.DataFrame, options: Mapping[str, Any]) -> np.ndarray:
    """(row, axis). Degrees become km in three dimensions, where no domain is distorted."""
    plane = table[[options["x"], options["y"]]].to_numpy(float)
    if options["coordinates"] != "degrees":
        return plane
    east, north = np.radians(plane.T)
    return EARTH * np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]


def range_prior(places: np.ndarray) -> dict[str, float]:
    """An inverse gamma with 98% between the usual gap to the nearest place and the diameter."""
    high = pdist(places).max()
    low = min(np.median(KDTree(places).query(places, 2)[0][:, 1]), high / 4)

    def excess(alpha: float) -> float:
        return np.diff(np.log(stats.gamma.ppf([0.01, 0.99], alpha)))[0] - np.log(high / low)

    alpha = optimize.brentq(excess, 0.05, 100)
    return {"alpha": alpha, "beta": high * stats.gamma.ppf(0.01, alpha)}


def steps(cells: pd.Series, origin: Any, step: float) -> np.ndarray:
    """Times as whole steps from an origin. For dates a step is in hours."""
    dated = isinstance(origin, pd.Timestamp)
    if dated != (cells.dtype.kind == "M") or (
        dated and (origin.tz is None) != (cells.dt.tz is None)
    ):
        raise InputError(
            f"Column {cells.name!r} must hold times of the same kind as {origin}, with a time zone "
            f"only if that has one, but {first_row(np.ones(1), cells)}."
        )
    local = cells
    if dated and origin.tz and step >= 24:  # a calendar's days differ in length
        local, origin = (
            cells.dt.tz_convert(origin.tz).dt.tz_localize(None),
            origin.tz_localize(None),
        )
    counted = ((local - origin) / (_HOUR if dated else 1) / step).to_numpy(float)
    if (stray := ~(abs(counted - np.rint(counted)) <= _JITTER) | (abs(counted) > 1e12)).any():
        raise InputError(
            f"Column {cells.name!r} must be whole steps of {step:g}{' h' * dated} from {origin}, "
            f"but {first_row(stray, cells)}."
        )
    return np.rint(counted).astype(np.int64)


class Sample(NamedTuple):
    """Rows of a table as the model sees them: as they are, or as changes from the step before."""

    rows: np.ndarray  # positions in the table
    steps: np.ndarray
    points: np.ndarray
    values: np.ndarray
    mu: np.ndarray
    columns: np.ndarray  # (row, term)

    def take(self, chosen: np.ndarray) -> "Sample":
        """Some of the rows."""
        return Sample(*(own[chosen] for own in self))

    def readings(self) -> "Sample":
        """The rows that have a value, in the order of time."""
        known = np.flatnonzero(~np.isnan(self.values))
        return self.take(known[np.argsort(self.steps[known], kind="stable")])

    def network(self) -> Network:
        """Of `readings`, less their prior mean."""
        places, place = np.unique(self.points, axis=0, return_inverse=True)
        return Network.of(places, self.steps, place, self.columns, self.values - self.mu)


class Design:
    """The origin and the scales of the fitted table, which new rows are measured by."""

    def __init__(self, table: pd.DataFrame, options: Mapping[str, Any]) -> None:
        self.options, self.origin = options, table[options["time"]].min()
        self.site, self.time, self.outcome, self.forecast = (
            options[key] for key in ("site", "time", "outcome", "forecast")
        )
        self.differenced = options["mode"] == "difference"
        self.covariates = as_list(options["covariates"])
        self.predictors = [*as_list(self.forecast), *self.covariates]
        values = self._modelled(table)
        self.centres, self.scales = moments(pd.DataFrame(values[~np.isnan(values[:, 0])]))
        self.scale = float(self.scales[0])
        waves = [f"{f}{k + 1}" for k in range(options["harmonics"]) for f in ("sin", "cos")]
        self.coefficients = ["intercept", *self.predictors, *waves]
        self.coefficients += [f"{name}:{wave}" for name in as_list(self.forecast) for wave in waves]

    def steps(self, table: pd.DataFrame) -> np.ndarray:
        """Each row's, from the first fitted time."""
        return steps(table[self.time], self.origin, self.options["step"])

    def points(self, table: pd.DataFrame) -> np.ndarray:
        """See `points`."""
        return points(table, self.options)

    def transformed(self, values: np.ndarray) -> np.ndarray:
        """Readings or the numerical model's values on the scale on which they are normal."""
        return np.sqrt(values) if self.options["transform"] == "sqrt" else values

    def restored(self, values: np.ndarray) -> np.ndarray:
        """Draws in the user's units. A negative root stands for 0."""
        return values.clip(0) ** 2 if self.options["transform"] == "sqrt" else values

    def levels(self, table: pd.DataFrame) -> np.ndarray:
        """By row, the transformed outcome and forecast, and then the covariates."""
        values = np.array(table[[self.outcome, *self.predictors]], float)
        both = slice(1 + (self.forecast is not None))
        values[:, both] = self.transformed(values[:, both])
        return values

    def lagged(self, table: pd.DataFrame, lag: int = 1) -> np.ndarray:
        """The position of the row of the same site so many steps before, or -1."""
        site, step = pd.factorize(table[self.site])[0], self.steps(table)
        index = pd.MultiIndex.from_arrays([site, step])
        return index.get_indexer(pd.MultiIndex.from_arrays([site, step - lag]))

    def _modelled(self, table: pd.DataFrame) -> np.ndarray:
        values = self.levels(table)
        if not self.differenced:
            return values
        before = self.lagged(table)
        return np.where(before[:, None] < 0, np.nan, values - values[before])

    def sample(self, table: pd.DataFrame) -> Sample:
        """Every row. Its columns are the `coefficients`', and then those of the five fields."""
        values, step = self._modelled(table), self.steps(table)
        scaled = ((values - self.centres) / self.scales)[:, 1:]
        ones, forecast = np.ones((len(table), 1)), scaled[:, : int(self.forecast is not None)]
        waves = np.empty((len(table), 0))
        if count := self.options["harmonics"]:
            hour = (self.origin - self.origin.normalize()) / _HOUR + step * self.options["step"]
            angles = 2 * np.pi * hour[:, None] / 24 * np.arange(1, count + 1)
            waves = np.dstack([np.sin(angles), np.cos(angles)]).reshape(len(table), -1)
        columns = [ones, scaled, waves, *(waves * own[:, None] for own in forecast.T)]
        columns += [ones, ones, ones, forecast, forecast]
        mu = self.centres[0] + self.scale * forecast.sum(1)
        rows = np.arange(len(table))
        return Sample(rows, step, self.points(table), values[:, 0], mu, np.hstack(columns))
