"""How often floods raise a reservoir to each level."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import interpolate, special, stats

from bayeszoo.datasets.columns import as_list
from bayeszoo.errors import FitWarning, InputError, notify
from bayeszoo.inference.diagnostics import band
from bayeszoo.models.environment._floods.fit import PERIODS
from bayeszoo.models.environment._floods.laws import Laws, return_periods
from bayeszoo.models.environment._volumes.reservoir import Reservoir
from bayeszoo.models.environment._volumes.resolve import CUBIC_METRES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_EDGES = np.append(0, np.geomspace(0.01, 100, 120))  # past a level's outflow, in typical peaks
_LEVELS = 32
_LONG = 2  # weeks to pass a flood, beyond which a second one may add to it


class Pairs(NamedTuple):
    """One site's peaks, and the normal law of their volumes' logs in m3; each by (draw, 1)."""

    peaks: Laws
    intercept: np.ndarray
    slope: np.ndarray
    sd: np.ndarray

    def score(self, peaks: np.ndarray, volumes: np.ndarray) -> np.ndarray:
        """Each volume's log, in sds from what its peak leads one to expect."""
        with np.errstate(divide="ignore"):
            return (np.log(volumes) - self.intercept - self.slope * np.log(peaks)) / self.sd

    def density(self, peaks: np.ndarray, volumes: np.ndarray) -> np.ndarray:
        """The predictive density of the pairs' logs."""
        of_peaks = np.exp(self.peaks.log_likelihood(peaks, peaks)) * peaks
        return (of_peaks * stats.norm.pdf(self.score(peaks, volumes)) / self.sd).mean(0)


@dataclass(frozen=True)
class Hazard:
    """A site's floods routed through a reservoir. `VolumeFit.reservoir` makes one."""

    reservoir: Reservoir
    pairs: Pairs
    draws: xr.DataArray  # by chain and draw, for its labels
    floods: pd.DataFrame  # the recorded peaks and volumes, in m3/s and m3

    def _labelled(self, values: np.ndarray, name: str, **coords: Any) -> xr.DataArray:
        return (
            self.draws.expand_dims(coords, -1)
            .copy(data=values.reshape(*self.draws.shape, -1))
            .rename(name)
        )

    def _peaks(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The edges and middles of bins of peaks. None below the level's outflow can reach it."""
        outflow = self.reservoir.outflow(level)
        edges = outflow + max(self.floods["peak"].median(), outflow / 4) * _EDGES
        return edges, (edges[1:] + edges[:-1]) / 2

    def _chance(self, level: float) -> np.ndarray:
        edges, peaks = self._peaks(level)
        below = self.pairs.peaks.below(np.maximum(edges, np.finfo(float).tiny))
        shares = np.diff(below[:, :-1], append=1.0)
        chances = [
            (shares * special.ndtr(-self.pairs.score(peaks, volumes))).sum(1)
            if volumes.any()
            else np.ones(len(shares))
            for volumes in self.reservoir.contours(level, peaks)
        ]
        return np.mean(chances, 0)

    def exceedance(self, levels: Any) -> xr.DataArray:
        """The yearly chance of reaching each level, such as the dam's top; by chain and draw."""
        levels, top = as_list(levels), self.reservoir.top
        if not levels or not all(
            isinstance(x, int | float | np.number) and x <= top for x in levels
        ):
            raise InputError(
                f"Levels must be numbers up to the table's top, {top:g}, not {levels}."
            )
        chances = np.column_stack([self._chance(float(level)) for level in levels])
        return self._labelled(chances, "exceedance", level=levels)

    def return_periods(self, levels: Any) -> xr.DataArray:
        """One over `exceedance`."""
        return (1 / self.exceedance(levels)).rename("return_period")

    @cached_property
    def _curves(self) -> tuple[np.ndarray, np.ndarray]:
        """Levels up to the top, and their log return periods by (draw, level)."""
        dam = self.reservoir
        spilling = dam.crest + (dam.top - dam.crest) * np.linspace(0, 1, _LEVELS) ** 2
        filling = np.linspace(dam.starts.min(), dam.crest, _LEVELS // 2)
        # Each start is an atom, from which the curve rises anew.
        levels = np.unique(np.round([*filling, *spilling, *dam.starts, *dam.starts + 1e-6], 9))
        levels = np.unique(np.clip(levels, dam.starts.min(), dam.top))
        chances = np.column_stack([self._chance(level) for level in levels])
        logs = np.maximum.accumulate(-np.log(np.maximum(chances, 1e-30)), 1)
        finer = np.append(np.linspace(levels[:-1], levels[1:], 8, endpoint=False).T, levels[-1])
        return finer, interpolate.PchipInterpolator(levels, logs, axis=1)(finer)

    def _levels(self, periods: np.ndarray) -> np.ndarray:
        levels, logs = self._curves
        return np.array([np.interp(np.log(periods), own, levels, right=np.inf) for own in logs])

    def levels(self, periods: Any = PERIODS) -> xr.DataArray:
        """The level of each return period, by chain and draw; infinite above the table's top."""
        levels = self._levels(periods := return_periods(periods))
        if (share := np.isinf(levels).mean(0)).any():
            notify(
                f"The {periods[share.argmax()]:,g}-year level is above the table's top, "
                f"{self.reservoir.top:g}, in {share.max():.1%} of the draws, which are infinite; "
                "extend the table.",
                FitWarning,
            )
        return self._labelled(levels, "level", period=periods)

    def outflows(self, periods: Any = PERIODS) -> xr.DataArray:
        """The spillway's flow at those `levels`."""
        return self.reservoir.outflow(self.levels(periods)).rename("outflow")

    def design_levels(self, periods: Any = PERIODS) -> pd.DataFrame:
        """Levels with 89% intervals, and the `predictive` one, whose mean chance is 1 / period."""
        periods, (levels, logs) = return_periods(periods), self._curves
        drawn = np.minimum(self.levels(periods).to_numpy().reshape(len(logs), -1), 1e300)
        table = {"median": np.median(drawn, 0)} | band(drawn)
        mean = -np.log(np.exp(-logs).mean(0))
        table["predictive"] = np.interp(np.log(periods), mean, levels, right=np.inf)
        frame = pd.DataFrame(table, pd.Index(periods, name="period"))
        return frame.where(frame <= self.reservoir.top, np.inf)

    def design_floods(self, period: float) -> pd.DataFrame:
        """Peaks and volumes that all reach the period's predictive level, the likeliest first.

        The volumes are in the reservoir's unit, and for its first start and shape.
        """
        level = self.design_levels([period])["predictive"].iloc[0]
        peaks = self._peaks(min(level, self.reservoir.top))[1]
        volumes = self.reservoir.contours(level, peaks)[0] if np.isfinite(level) else 0 * peaks
        if not volumes.any():
            raise InputError(
                f"The {period:,g}-year level is not between the first start and the table's top."
            )
        peaks, volumes = peaks[np.isfinite(volumes)], volumes[np.isfinite(volumes)]
        density = self.pairs.density(peaks, volumes)
        table = {
            "peak": peaks,
            "volume": volumes / CUBIC_METRES[self.reservoir.unit],
            "level": level,
        }
        floods = pd.DataFrame(table | {"relative_density": density / density.max()})
        return floods.sort_values("relative_density", ascending=False, ignore_index=True)

    def spillways(self, lengths: Any, periods: Any = PERIODS) -> pd.DataFrame:
        """The predictive levels under spillways of these lengths."""
        others = {
            n: replace(self, reservoir=replace(self.reservoir, length=n))
            for n in np.ravel(lengths).tolist()
        }
        table = {length: own.design_levels(periods)["predictive"] for length, own in others.items()}
        return pd.DataFrame(table).rename_axis(columns="length")

    def check_size(self) -> None:
        """Warn if the reservoir drains so slowly that one flood a year is not the whole story."""
        dam, peak = self.reservoir, self.floods["peak"].median()
        head = (peak / 2 / (dam.coefficient * dam.length)) ** (2 / 3)
        held = np.ptp(np.interp([dam.crest, dam.crest + head], dam.levels, dam.storage))
        if (weeks := held * CUBIC_METRES[dam.unit] / (peak / 2) / 604_800) > _LONG:
            notify(
                f"The reservoir takes some {weeks:,.0f} weeks to pass a flood, so the year's "
                "largest peak need not be its worst event, and these levels may be too low."
            )

    def plot(self, *, outflow: bool = False, ax: "Axes | None" = None) -> "Figure":
        """The level, or the `outflow`, against its return period."""
        from bayeszoo.models.environment._volumes.plots import PERIODS, level_curve

        levels = self._levels(PERIODS)
        if outflow:
            return level_curve(self.reservoir.outflow(levels), "outflow, m3/s", ax)
        return level_curve(levels, "reservoir level, m", ax)

    def plot_floods(self, periods: Any = (10, 100, 1000), *, ax: "Axes | None" = None) -> "Figure":
        """Curves of equal level over the floods' density, each with its likeliest flood."""
        from bayeszoo.models.environment._volumes.plots import pair_plane

        curves = {period: self.design_floods(period) for period in return_periods(periods)}
        return pair_plane(self.pairs, self.floods, self.reservoir.unit, curves, ax)

    def plot_hydrograph(self, period: float, *, ax: "Axes | None" = None) -> "Figure":
        """The likeliest of the `design_floods`, going in and coming out."""
        from bayeszoo.models.environment._volumes.plots import hydrograph

        peak, volume = self.design_floods(period).loc[0, ["peak", "volume"]]
        return hydrograph(self.reservoir.route(peak, volume), ax)
