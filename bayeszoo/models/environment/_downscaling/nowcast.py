"""Predictions from a posterior and all the readings so far, kept current by filtering alone."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import ThreadpoolController

from bayeszoo.datasets.columns import as_table, first_row
from bayeszoo.errors import InputError
from bayeszoo.inference import units
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.spacetime.filtering import Filtered, Network, System, Terms, part
from bayeszoo.inference.spacetime.paths import Targets, drawn
from bayeszoo.models.environment._downscaling import maps, rebuilding, rows, tables
from bayeszoo.models.environment._downscaling.design import Design, Sample
from bayeszoo.models.environment._downscaling.rebuilding import Kriging, Levels
from bayeszoo.models.environment._downscaling.resolve import check_places

MOST_JOINT = 500
"""Places in one joint draw. A map has no such limit."""

MOST_CELLS = 5_000_000
"""Places times steps in one draw."""

_PAST, _AHEAD = 4, 3  # hours of the 8-hour mean, beside the current one
_LAG = _PAST + rebuilding.REACH + 1  # steps that a forecast may have to look back
_THREADS = ThreadpoolController()


class Nowcast:
    """A fit's parameters with the readings so far. `Fit.update` makes one.

    It keeps each draw's filter as it stood a few steps ago, so that an update or a forecast costs
    the same however long the record is.
    """

    def __init__(
        self, design: Design, data: pd.DataFrame, posterior: xr.Dataset, terms: list[Terms]
    ) -> None:
        self.design, self.data, self._posterior, self._terms = design, data, posterior, terms
        self._network: Network = design.sample(data).readings().network()
        self._kept: list[Filtered] = []

    @property
    def now(self) -> Any:
        """The time of the latest reading."""
        return self.data[self.design.time][self.data[self.design.outcome].notna()].max()

    def __repr__(self) -> str:
        return f"Nowcast from {self.data[self.design.outcome].count():,} readings, to {self.now}"

    def update(self, new: Any, *, grid: Any = None) -> "Nowcast":
        """With these readings too; this one is unchanged. Nothing is refitted.

        Late readings and new monitors are taken, but make the next forecast filter from the start.
        """
        design, later = self.design, copy.copy(self)
        new = rows.read(design, self.data, new, outcomes=True, grid=grid)
        held = rows.positions(design, self.data, new)
        if (twice := (held >= 0) & self.data[design.outcome].notna().to_numpy()[held]).any():
            raise InputError(
                f"Site {new[design.site][twice].tolist()[0]!r} already has a reading at this time: "
                f"{first_row(twice, new[design.time])}."
            )
        later.data = rows.joined(design, self.data, new)
        later._network = network = design.sample(later.data).readings().network()
        check_places(len(network.places))
        if not (same := np.array_equal(network.places, self._network.places)):
            vars(later).pop("_systems", None)
        if self._kept and not (same and self._kept[0].now < design.steps(new).min()):
            later._kept = []
        return later

    @cached_property
    def _systems(self) -> list[System]:
        return [System(terms, self._network.distance) for terms in self._terms]

    def _filters(self, first: int) -> tuple[list[Filtered], int]:
        """Each draw's filter at a step no later than `first`, and the readings that it has seen."""
        readings = self._network.readings
        cut = int(readings.steps.searchsorted(readings.steps[-1] - _LAG, "right"))
        if not cut or first < readings.steps[cut - 1]:
            start = self._systems[0].start(min(first, readings.steps[0]))
            return [start] * len(self._terms), 0
        done = readings.steps.searchsorted(self._kept[0].now, "right") if self._kept else 0
        kept = self._kept or [self._systems[0].start(readings.steps[0])] * len(self._terms)
        fresh = part(readings, slice(done, cut))
        self._kept = [
            own.filtered(fresh, past) for own, past in zip(self._systems, kept, strict=True)
        ]
        return self._kept, cut

    def _modelled(self, sample: Sample, joint: bool, rng: np.random.Generator) -> np.ndarray:
        """(draw, row) of what the graph models: levels or changes."""
        network = self._network
        units.check_size("The predictions", self._posterior, len(sample.rows))
        targets = Targets.of(network.places, sample.points, sample.steps, sample.columns, joint)
        with _THREADS.limit(limits=1):
            filters, done = self._filters(sample.steps.min())
            since = part(network.readings, slice(done, None))
            pairs = zip(self._systems, filters, strict=True)
            return sample.mu + np.array([drawn(*pair, since, targets, rng) for pair in pairs])

    def _standard(self, table: pd.DataFrame) -> Levels:
        """Rows as kriging takes them."""
        design, (centres, scales) = self.design, self._scales
        values = ((design.levels(table) - centres) / scales)[:, : 1 + (design.forecast is not None)]
        drift = np.c_[np.ones(len(table)), values[:, 1:]]
        return Levels(design.steps(table), design.points(table), drift, values[:, 0])

    @cached_property
    def _scales(self) -> tuple[np.ndarray, np.ndarray]:
        levels = self.design.levels(self.data)
        return np.nanmean(levels, 0), np.where((sd := np.nanstd(levels, 0)) > 0, sd, 1)

    @cached_property
    def _kriging(self) -> tuple[Kriging, np.ndarray]:
        """The covariance of levels, and the usual drift that each step's own is centred on."""
        levels = self._standard(self.data[self.data[self.design.outcome].notna()])
        step = np.unique(levels.steps, return_inverse=True)[1]
        both = pd.DataFrame(np.c_[levels.values, levels.drift])
        within = (both - both.groupby(step).transform("mean")).to_numpy()
        usual = np.linalg.lstsq(within[:, 1:], within[:, 0])[0]
        return Kriging.of(levels._replace(values=levels.values - levels.drift @ usual)), usual

    def _kriged(self, table: pd.DataFrame, joint: bool, rng: np.random.Generator) -> np.ndarray:
        (kriging, usual), targets = self._kriging, self._standard(table)
        known = self._standard(self.data[self.data[self.design.outcome].notna()])
        known = known._replace(values=known.values - known.drift @ usual)
        draws = kriging.drawn(known, targets, len(self._terms), joint, rng) + targets.drift @ usual
        return self._scales[0][0] + self._scales[1][0] * draws

    def _rebuilt(
        self, table: pd.DataFrame, wanted: np.ndarray, joint: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """Levels at the `wanted` rows, as sums of drawn changes."""
        design, data = self.design, self.data
        own = data[data[design.site].isin(table[design.site])]
        merged = rows.joined(design, own, rows.measured(design, own, table))
        series, steps = pd.factorize(merged[design.site])[0], design.steps(merged)
        order = np.lexsort((steps, series))
        at = order.argsort()[len(merged) - len(table) :][wanted]
        merged, series, steps = merged.iloc[order], series[order], steps[order]
        levels = design.levels(merged)[:, 0]
        seen = np.unique(design.steps(data)[data[design.outcome].notna()])
        anchor = rebuilding.anchors(series, steps, ~np.isnan(levels), seen)[at]
        if (anchor < 0).any():
            raise InputError(
                "Levels are built up from a time with readings, so every step since then needs a "
                f"row; but {first_row(anchor < 0, table[design.time][wanted])}, after a gap."
            )
        ends = np.zeros(len(merged) + 1, int)
        np.add.at(ends, np.minimum(at, anchor) + 1, 1)
        np.add.at(ends, np.maximum(at, anchor) + 1, -1)
        needed = ends[:-1].cumsum() > 0
        sums, place = np.zeros((len(self._terms), needed.sum() + 1)), needed.cumsum()
        if needed.any():
            sums[:, 1:] = self._modelled(design.sample(merged).take(needed), joint, rng).cumsum(1)
        distinct, which = np.unique(anchor, return_inverse=True)
        starts = np.tile(levels[distinct], (len(sums), 1))
        if (unknown := np.isnan(levels[distinct])).any():
            starts[:, unknown] = self._kriged(merged.iloc[distinct[unknown]], joint, rng)
        return starts[:, which] + sums[:, place[at]] - sums[:, place[anchor]]

    def draws(
        self, table: pd.DataFrame, wanted: np.ndarray, joint: bool, random_seed: Any
    ) -> np.ndarray:
        """(draw, wanted row) in the user's units. The other rows may bridge steps."""
        design, rng = self.design, generator(random_seed)
        units.check_size("The predictions", self._posterior, int(wanted.sum()))
        places, steps = len(np.unique(design.points(table), axis=0)), table[design.time].nunique()
        if (joint and places > MOST_JOINT) or places * steps > MOST_CELLS:
            raise InputError(
                f"These rows have {places:,} places and {steps:,} times. The limits are "
                f"{MOST_JOINT} places, which `map` does not have, and {MOST_CELLS:,} for places "
                "times steps."
            )
        if design.differenced:
            return design.restored(self._rebuilt(table, wanted, joint, rng))
        return design.restored(self._modelled(design.sample(table[wanted]), joint, rng))

    def predict(self, new: Any = None, *, grid: Any = None, random_seed: Any = None) -> xr.Dataset:
        """Joint draws of what monitors would read at these rows, or at all the rows so far.

        Any outcomes in `new` are ignored: `update` takes those in.
        """
        table = self.data if new is None else rows.read(self.design, self.data, new, False, grid)
        draws = self.draws(table, np.ones(len(table), bool), True, random_seed)
        return rows.labelled(self.design, self._posterior, table, draws).to_dataset()

    def _window(self, table: pd.DataFrame, now: int, joint: bool, seed: Any) -> tuple[Any, Any]:
        """Each site's first row in the 8 hours around step `now`, and draws of its mean."""
        design, data = self.design, self.data
        if design.options["step"] != 1 or not isinstance(design.origin, pd.Timestamp):
            raise InputError("An 8-hour mean needs hourly data, with dates in the time column.")
        own = data[data[design.site].isin(table[design.site]) & (design.steps(data) >= now - _LAG)]
        table = rows.joined(design, own, rows.measured(design, own, table))
        steps, (site, names) = design.steps(table), pd.factorize(table[design.site], sort=True)
        inside = (now - _PAST <= steps) & (steps <= now + _AHEAD)
        if (short := np.bincount(site[inside], minlength=len(names)) < _PAST + 1 + _AHEAD).any():
            raise InputError(
                f"An 8-hour mean needs a row for each hour from {_PAST} before its time to "
                f"{_AHEAD} after, and {names[short].tolist()[0]!r} lacks some."
            )
        values = table[design.outcome].to_numpy()
        draws = np.tile(values[inside], (len(self._terms), 1))
        if (wanted := inside & np.isnan(values)).any():
            draws[:, wanted[inside]] = self.draws(table, wanted, joint, seed)
        order = np.lexsort((steps[inside], site[inside])).reshape(len(names), -1)
        return table[inside].iloc[order[:, _PAST]], draws[:, order].mean(-1)

    def eight_hour_mean(
        self, new: Any, time: Any = None, *, grid: Any = None, random_seed: Any = None
    ) -> xr.DataArray:
        """Draws by site of the mean over the four hours before `time`, that hour and three more.

        `time` is by default that of the latest reading. `new` has the numerical model's values for
        the hours that the data lack; readings come in by `update`, and count as measured.
        """
        table = rows.read(self.design, self.data, new, False, grid)
        now = maps.step_of(self.design, self.now if time is None else time)
        first, draws = self._window(table, now, True, random_seed)
        means = rows.labelled(self.design, self._posterior, first, draws)
        return means.swap_dims(row="site").drop_vars("row")

    def map(
        self,
        grid: Any,
        time: Any = None,
        *,
        threshold: float = 70.0,
        eight_hour: bool = False,
        random_seed: Any = None,
    ) -> pd.DataFrame:
        """By cell, what a monitor there would read at `time`: by default the latest reading's.

        The columns are the mean, sd, 89% interval, the chance of `exceedance` of the `threshold`,
        and the `bias`, which is that mean less the numerical model's value. With `eight_hour`
        they are of the 8-hour mean.
        """
        design, options = self.design, self.design.options
        maps.check_threshold(threshold)
        latest = maps.step_of(design, self.now)
        now = latest if time is None else maps.step_of(design, time)
        grid = as_table(grid, tables.roles(options))
        steps = design.steps(tables.placed(grid, options))
        if not (steps == now).any():
            raise InputError(f"The grid has no cells at {self.now if time is None else time}.")
        first, last = now - _PAST * eight_hour, now + _AHEAD * eight_hour
        if design.differenced:
            seen = design.steps(self.data)[self.data[design.outcome].notna()]
            first = min(first, seen[seen <= now].max(initial=seen.min()))
            last = max(last, seen.min())
        cells = grid[(first <= steps) & (steps <= last)].drop(columns=design.site, errors="ignore")
        cells = rows.read(design, self.data, cells, False)
        steps = design.steps(cells)
        if eight_hour:
            shown, draws = self._window(cells, now, False, random_seed)
            shown = cells.iloc[rows.positions(design, cells, shown)]
            cells = cells[(now - _PAST <= steps) & (steps <= now + _AHEAD)]
        else:
            shown = cells[steps == now]
            cells, draws = shown, self.draws(cells, steps == now, False, random_seed)
        table = shown[[options["x"], options["y"], design.time]].assign(
            **maps.summarised(draws, threshold)
        )
        if design.forecast is not None:
            raw = cells.groupby(design.site)[design.forecast].mean()[shown[design.site]].to_numpy()
            table = table.assign(**{design.forecast: raw, "bias": table["mean"].to_numpy() - raw})
        return table.sort_index()
