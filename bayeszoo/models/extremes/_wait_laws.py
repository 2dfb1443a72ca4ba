"""The verbs that every model has, where the unit is a wait."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.datasets.columns import check_rows
from bayeszoo.errors import InputError, unknown
from bayeszoo.inference import criteria, units
from bayeszoo.inference.comparison import fingerprints, kfold_with
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.waits.cells import Cells, chances
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.extremes._record import Record, with_time
from bayeszoo.models.extremes._waits import (
    NO_LIMIT,
    Grouped,
    checked,
    extracted,
    is_waits,
    waits_of,
)

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

type Pair = tuple[Hashable, Hashable]

_LEAST_CHANCE = 1e-300


class WaitLaws(Fit):
    """Fitted laws of waits. New rows are a new stretch of the series, or a table of waits."""

    unit = "wait"

    @cached_property
    def _record(self) -> Record | None:
        return None if is_waits(self.data) else Record.of(self.data, self.options)

    @cached_property
    def _waits(self) -> pd.DataFrame:
        return waits_of(self.data, self.options)

    @cached_property
    def _grouped(self) -> Grouped:
        return Grouped.of(self._waits)

    @property
    def cells(self) -> int:
        """The distinct waits, which are what a sweep costs."""
        return len(self._grouped.steps)

    def waits(self, rows: Any = None) -> pd.DataFrame:
        """The fitted waits, or those of a new stretch of the series at the fitted thresholds.

        A `censored` wait lasted its `steps` or more. `start` is the label of the row at which its
        clock started, and `rate` is the share of extremes at its target.
        """
        if rows is None:
            return self._waits.copy()
        if isinstance(rows, np.ndarray) and rows.shape[1:] == self._grouped.sites.shape:
            rows = pd.DataFrame(rows, columns=self._grouped.sites)
        if is_waits(rows := self.new_rows(rows)):
            return checked(rows, self._grouped.sites, 1 - self.options["threshold"])
        record = self._series("take a new stretch")
        check_rows(rows)
        if self.options["time"] is not None:
            rows, _ = with_time(rows, self.options["time"])
        return extracted(Record.of(rows, self.options, record), rows.index, record.rates)

    def _series(self, verb: str) -> Record:
        if self._record is None:
            raise InputError(f"This fit is of waits, and has no series with which to {verb}.")
        return self._record

    def _pair(self, pair: Pair) -> int:
        """The place among the fitted pairs of a (source, target)."""
        sites = self._grouped.sites
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"A pair is (source, target), as in {(*sites[:2],)}, not {pair!r}.")
        for site in (site for site in pair if site not in sites):
            raise unknown("site", site, sites)
        for place in np.flatnonzero((self._grouped.ends == sites.get_indexer(pair)).all(1)):
            return int(place)
        raise InputError(f"The fit has no waits from {pair[0]!r} to {pair[1]!r}.")

    def _new(self, rows: Any) -> tuple[pd.DataFrame, Grouped, np.ndarray]:
        """Waits, also grouped, and the place of each of their pairs among the fitted ones."""
        if not len(waits := self.waits(rows)):
            raise InputError("The new rows have no extreme, and so no wait.")
        grouped = Grouped.of(waits)
        return waits, grouped, np.array([self._pair(tuple(grouped.sites[e])) for e in grouped.ends])

    @cached_property
    def _parameters(self) -> list[np.ndarray]:
        return [self._variable(name) for name in ("weights", "logits")]

    def _chances(
        self, pair: int, steps: Any, censored: Any, draws: Any = slice(None)
    ) -> np.ndarray:
        """(draw, wait) under a pair's law, for waits whose censored ones come last."""
        kinds, zeros = (self.options["atoms"], self.options["shapes"]), np.zeros(len(steps), int)
        cells = Cells.of(steps, censored | (zeros > 0), zeros, zeros, 1, kinds)
        return chances(cells, 0, *(np.array(p[draws, pair], order="C") for p in self._parameters))

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Each wait's log mass, or its log survival if it is censored."""
        (_, grouped, fitted), draws = self._new(rows), self._positions(posterior)

        def blocks() -> Iterator[np.ndarray]:
            for pair, place in enumerate(fitted):
                own = grouped.cells(pair)
                values = self._chances(place, grouped.steps[own], grouped.censored[own], draws)
                yield np.log(values + _LEAST_CHANCE).reshape(
                    posterior.sizes["chain"], -1, len(values.T)
                )

        return Pointwise(blocks(), grouped.place)

    def score(self, rows: Any) -> pd.Series:
        """The log posterior predictive chance of each of `waits(rows)`."""
        return super().score(self._new(rows)[0])

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Posterior predictive draws of how long each of `waits(rows)` lasts, never censored."""
        (waits, grouped, fitted), posterior = self._new(rows), self.idata["posterior"].to_dataset()
        units.check_size("The predictions", posterior, len(waits))
        pair, ones = fitted[grouped.pair[grouped.place]].astype(np.int32), np.ones(len(waits))
        inputs = {"pair_of": pair, "limit": NO_LIMIT * ones, "repeats": ones, "steps": 0 * pair}
        model = units.with_units(self.model, inputs, waits.index)
        return units.predictive(model, posterior, generator(random_seed)).rename(cell="wait")

    def _of_pair(self, pair: Pair | None) -> pd.DataFrame:
        if pair is None:
            return self._waits
        return self._waits[self._grouped.pair[self._grouped.place] == self._pair(pair)]

    def units(self, pair: Pair | None = None) -> xr.DataArray:
        """The labels of all the waits, or of one (source, target)."""
        labels = plain_labels(self._of_pair(pair).index)
        return xr.DataArray(np.arange(len(labels)), {"wait": labels}, "wait")

    def scored(self, pair: Pair | None = None) -> tuple[str, list[bytes]]:
        """Another threshold gives other waits, whose scores are not comparable."""
        tail, threshold = self.options["tail"], self.options["threshold"]
        waits = self._of_pair(pair)
        columns = [waits[end].cat.codes for end in ("source", "target")] * (pair is None)
        digest = fingerprints(np.array([*columns, 2 * waits["steps"] + waits["censored"]], float))
        return f"the waits of the {tail} tail at the threshold {threshold:g}", digest

    def _criterion_inputs(self, pair: Pair | None = None) -> tuple[Any, Any, xr.DataArray, int]:
        posterior = self.thinned(self.cells)
        draws = posterior.sizes["chain"] * posterior.sizes["draw"]
        return *self.pointwise(posterior, self._of_pair(pair)), self.units(pair), draws

    def loo(self, pair: Pair | None = None) -> "ELPDData":
        """PSIS-LOO by wait. Pairs share events, so only one `pair` has an honest standard error."""
        return criteria.loo(*self._criterion_inputs(pair))

    def waic(self, pair: Pair | None = None) -> "ELPDData":
        """WAIC by wait, of all pairs or of one."""
        return criteria.waic(*self._criterion_inputs(pair))

    def kfold(
        self,
        folds: int = 10,
        *,
        random_seed: Any = 0,
        executor: Any = None,
        pair: Pair | None = None,
    ) -> "ELPDData":
        """Cross-validation by refitting without random shares of the waits, or of one pair's."""
        waits = self._of_pair(pair)

        def score(refit: Fit, chosen: np.ndarray) -> np.ndarray:
            return refit.score(waits[chosen]).to_numpy()

        return kfold_with(
            self, self.units(pair), lambda out: waits[~out], score, folds, random_seed, executor
        )

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """So many waits, dealt to the pairs in turn."""
        pairs = waits_of(table, options).drop_duplicates(["source", "target"])
        waits = pairs.iloc[np.sort(np.arange(rows) % len(pairs))]
        return waits.set_axis(pd.RangeIndex(rows, name="wait"))

    @classmethod
    def generated(
        cls, recipe: Recipe, model: pm.Model, truth: xr.Dataset, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Waits, and not series: the pairs' laws are unrelated, so no series has them all."""
        draw = truth.expand_dims(chain=[0], draw=[0])
        fit = cls(recipe, model, xr.DataTree.from_dict({"posterior": draw}), {})
        waits = fit.waits().drop(columns="start", errors="ignore")
        return waits.assign(steps=fit.predict(random_seed=rng)["y"].values[0, 0], censored=False)
