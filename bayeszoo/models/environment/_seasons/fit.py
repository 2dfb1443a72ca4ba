"""The results of `seasonal_floods`."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.datasets.series import water_years
from bayeszoo.errors import InputError, InputWarning, check_count, choose, notify
from bayeszoo.inference import criteria, units
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import Fit, Pointwise, stored
from bayeszoo.inference.sampling import generator
from bayeszoo.models.environment._floods.laws import return_periods
from bayeszoo.models.environment._seasons import calendar
from bayeszoo.models.environment._seasons.events import Events
from bayeszoo.models.environment._seasons.process import Process
from bayeszoo.models.environment._seasons.resolve import as_rows, daily, is_list

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

YEAR = "whole year"
_JUDGED_DAYS = [14, 104, 195, 287]  # the middles of January, April, July and October


class SeasonFit(Fit):
    """Seasonal and annual floods. A unit is a water year, even one with no flood."""

    unit = "water_year"

    @cached_property
    def events(self) -> Events:
        """The separate floods, and the days observed."""
        return Events.of(self.data, self.options)

    @cached_property
    def process(self) -> Process:
        """The draws, day by day."""
        return Process.of(self.options, self._variable)

    def floods(self) -> pd.Series:
        """The separate peaks above the threshold, by date."""
        return self.events.floods["peak"].rename(self.options["outcome"])

    def suggest_seasons(self, count: int = 2) -> list[str]:
        """The starts of the seasons within which the floods' rate changes least."""
        check_count("count", count, 1, 12)
        starts = calendar.best_starts(self.process.rate.mean(0), count)
        return list(calendar.DAYS[starts].strftime("%m-%d"))

    def _seasons(self, seasons: Any) -> dict[str, np.ndarray]:
        """Each one's days, by its name."""
        given = self.options["seasons"] if seasons is None else seasons
        starts = calendar.starts_of(self.suggest_seasons() if given is None else given)
        member = calendar.season_of(starts)
        return {n: np.flatnonzero(member == i) for i, n in enumerate(calendar.names_of(starts))}

    def _level(self, name: str, period: float, expected: np.ndarray, days: Any) -> np.ndarray:
        levels, threshold = self.process.level(expected, days), self.options["threshold"]
        if (share := (levels == threshold).mean()) > 0.5 and name == YEAR:
            raise InputError(
                f"The {period:g}-year flood is below the threshold, {threshold:g}, where the model "
                "says nothing; lower that, or ask for a longer period."
            )
        if share > 0.05:
            notify(
                f"For {period:g} years, the flood of {name} is below the threshold in {share:.0%} "
                "of the draws, which give the threshold as a bound."
            )
        return levels

    def return_levels(self, periods: Any = (10, 100, 1000)) -> xr.DataArray:
        """The annual floods, by chain, draw and period."""
        periods = return_periods(periods)
        levels = [self._level(YEAR, t, self.process.allowed(t), slice(None)) for t in periods]
        return self._by_draw(np.column_stack(levels), period=periods).rename("return_level")

    def seasonal_levels(self, periods: Any = (10, 100, 1000), seasons: Any = None) -> xr.DataArray:
        """The flow that each season exceeds once in so many years, by chain, draw and season.

        These are not design floods: some season exceeds its own more often than that.
        """
        periods, seasons = return_periods(periods), self._seasons(seasons)
        levels = [
            [self._level(name, period, self.process.allowed(period), days) for period in periods]
            for name, days in seasons.items()
        ]
        return self._by_draw(
            np.moveaxis(np.array(levels), -1, 0), season=list(seasons), period=periods
        )

    def design_floods(
        self,
        period: float = 100,
        seasons: Any = None,
        *,
        share: Literal["equal", "duration", "rate"] = "equal",
    ) -> pd.DataFrame:
        """A flood for each season, such that any of them is exceeded once in `period` years.

        The seasons share that risk equally, by their duration or by their rate of floods. Each
        one's own `period` is therefore longer. The last row is the annual flood.
        """
        (period,), seasons, process = return_periods([period]), self._seasons(seasons), self.process
        rates = process.rate.mean(0) * calendar.LENGTHS
        weights = {
            "equal": np.ones(len(seasons)),
            "duration": np.array([calendar.LENGTHS[days].sum() for days in seasons.values()]),
            "rate": np.array([rates[days].sum() for days in seasons.values()]),
        }
        shares, rows = choose("share", share, weights) / weights[share].sum(), {}
        spans = seasons | {YEAR: np.arange(365)}
        for (name, days), own in zip(spans.items(), [*shares, 1.0], strict=True):
            expected = own * process.allowed(period)
            levels = self._level(name, period, expected, days)
            rows[name] = {"floods_a_year": rates[days].sum()}
            rows[name] |= {"period": 1 / process.chance(expected).mean()}
            rows[name] |= {"median": np.median(levels)} | band(levels)
        return pd.DataFrame.from_dict(rows, "index").rename_axis("season")

    @stored
    def quantities(self) -> xr.Dataset:
        """The tail, the yearly rate and the scale at four dates, and the 100-year flood."""
        process, months = self.process, list(calendar.DAYS[_JUDGED_DAYS].strftime("%b"))
        posterior = self.idata["posterior"].to_dataset()
        return posterior[[name for name in ("xi", "year_sd") if name in posterior]].assign(
            floods_a_year=self._by_draw(process.rate @ calendar.LENGTHS),
            rate=self._by_draw(365.25 * process.rate[:, _JUDGED_DAYS], month=months),
            sigma=self._by_draw(process.sigma[:, _JUDGED_DAYS], month=months),
            level_100=self._by_draw(process.level(process.allowed(100))),
        )

    def dispersion(self) -> tuple[float, float]:
        """The yearly counts' variance over a Poisson process's, and the chance of one so large."""
        means, counts = self.process.rate @ self.events.exposure.T, self.events.counts
        seen, again = (
            ((own - means) ** 2).sum(1) / means.sum(1)
            for own in (counts, self._rng(1).poisson(means))
        )
        return float(seen.mean()), float((again >= seen).mean())

    @cached_property
    def _design(self) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            return self.design_floods()

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """The seasons' shares of the 100-year flood."""
        events, threshold, (ratio, chance) = (
            self.events,
            self.options["threshold"],
            self.dispersion(),
        )
        sentences = [
            f"{len(events.floods):,} floods above {threshold:g} in {events.length:.1f} years of "
            "observed days. The seasons' design floods, one of which is exceeded once in 100 years:"
        ]
        if chance < 0.05 and not self.options["year_effect"]:
            advice = (
                f"Yearly counts vary {ratio:.1f} times as much as chance; try year_effect=True."
            )
            sentences.insert(0, advice)
        if (self._design["low"] == threshold).any():
            sentences.insert(0, "A flood at the threshold is only a bound.")
        return sentences, self._design

    def _events_of(self, rows: pd.DataFrame | None) -> Events:
        if rows is None:
            return self.events
        if not len(days := daily(rows, self.options)):
            raise InputError(f"Column {self.options['outcome']!r} has no values.")
        return Events.of(as_rows(days, self.options), self.options)

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """A year's count, with any year effect integrated out, and its floods' days and peaks."""
        events = self._events_of(rows)
        units.check_size("The log likelihood", posterior, len(events.floods))
        terms = self.process.log_likelihood(events, self._positions(posterior))
        return Pointwise(iter([terms.reshape(posterior.sizes["chain"], -1, len(events.years))]))

    def units(self) -> xr.DataArray:
        """The water years."""
        years = self.events.years
        return xr.DataArray(np.arange(len(years)), {self.unit: years}, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`. Another threshold makes other data."""
        from bayeszoo.inference.comparison import fingerprints

        floods, exposure = self.events.floods.to_numpy(float).T, self.events.exposure.reshape(1, -1)
        measure = f"each year's floods above {self.options['threshold']:g}"
        return measure, fingerprints(floods) + fingerprints(exposure)

    def score(self, rows: Any) -> pd.Series:
        """The log predictive density of each water year in a new series."""
        if is_list(daily(rows := self.new_rows(rows), self.options)):
            raise InputError(
                "Only a daily series can be scored. To a list of peaks, add the other days that "
                "were observed, with a flow of 0."
            )
        blocks, _ = self.pointwise(self.idata["posterior"].to_dataset(), rows)
        years = pd.Index(self._events_of(rows).years, name=self.unit)
        return pd.Series(criteria.log_predictive(blocks), years, name="score")

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """See `Fit.kfold`. Whole water years are left out."""
        from bayeszoo.inference.comparison import kfold_by

        dates = pd.DatetimeIndex(self.data[self.options["time"]])
        place = np.searchsorted(self.events.years, water_years(dates, self.options["year_start"]))
        return kfold_by(self, self.units(), place, SeasonFit.score, folds, random_seed, executor)

    def lfo(
        self, start: Any = None, *, time: Any = None, random_seed: Any = 0, executor: Any = None
    ) -> "ELPDData":
        """Refused: the years are exchangeable."""
        raise InputError(f"{self.name} makes no forecasts in time; compare it by LOO.")

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """By water year: the `count` of floods on the rows' days; the `largest` or threshold."""
        if rows is not None:
            rows = self.new_rows(rows).assign(**{self.options["outcome"]: 0.0})
        events, rng, count = self._events_of(rows), generator(random_seed), len(self.process.xi)
        counts = np.zeros((count, len(events.years)), np.int64)
        largest = np.full(counts.shape, float(self.options["threshold"]))
        for year, exposure in enumerate(events.exposure):
            draw, _, peaks = self.process.drawn(exposure, rng)
            counts[:, year] = np.bincount(draw, minlength=count)
            np.maximum.at(largest[:, year], draw, peaks)
        drawn = {"count": counts, "largest": largest}
        return xr.Dataset(
            {n: self._by_draw(own, water_year=events.years) for n, own in drawn.items()}
        )

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """So many whole water years, through which the flows repeat."""
        first = table[options["time"]].iloc[0].replace(month=options["year_start"], day=1)
        dates = pd.date_range(first, first + pd.DateOffset(years=rows), inclusive="left")
        return as_rows(pd.Series(np.resize(table[options["outcome"]], len(dates)), dates), options)

    @classmethod
    def generated(
        cls, recipe: Recipe, model: pm.Model, truth: xr.Dataset, rng: np.random.Generator
    ) -> pd.DataFrame:
        """A flow of half the threshold, but for the floods. Of two on one day, the larger shows."""
        options = recipe.options
        process = Process.of(options, lambda name: truth[name].to_numpy()[None])
        dates = pd.DatetimeIndex(recipe.data[options["time"]])
        flows, days = np.full(len(dates), options["threshold"] / 2), calendar.day_of(dates)
        for rows in (
            pd.Series(days).groupby(water_years(dates, options["year_start"])).indices.values()
        ):
            _, day, peaks = process.drawn(np.bincount(days[rows], minlength=365), rng)
            np.maximum.at(flows, rows[(days[rows] == day[:, None]).argmax(1)], peaks)
        return as_rows(pd.Series(flows, dates), options)

    def plot(self, kind: str = "floods", *, ax: "Axes | None" = None) -> "Figure":
        """The "floods" through the year, their "rate", circular "timing" or yearly "counts".

        "excess" and "stability" show whether the threshold is high enough.
        """
        from bayeszoo.models.environment._seasons.plots import KINDS

        return choose("plot", kind, KINDS)(self, ax)
