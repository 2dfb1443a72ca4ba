"""What the downscaler's fits share: their unit is the site, with all of its readings."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference import comparison, criteria
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.models.environment._downscaling import rows
from bayeszoo.models.environment._downscaling.design import Design, Sample

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

DRAWS = 400
"""For predictions and pointwise results, since each takes a pass over the readings."""


class StationFit(Fit):
    """A fit of monitors. Subclasses give `site_terms`."""

    @cached_property
    def design(self) -> Design:
        """The scales by which rows are read."""
        return Design(self.data, self.options)

    @cached_property
    def sample(self) -> Sample:
        """The rows that the graph has."""
        return self.design.sample(self.data).readings()

    @cached_property
    def sites(self) -> pd.Index:
        """Those with any such row, in the order of the table."""
        return pd.Index(self.data[self.design.site].iloc[np.sort(self.sample.rows)].unique())

    @property
    def unit(self) -> str:
        """What LOO leaves out."""
        return "site"

    def units(self) -> xr.DataArray:
        """The fitted sites."""
        return xr.DataArray(np.arange(len(self.sites)), {"site": plain_labels(self.sites)}, "site")

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        what = "changes in " * self.design.differenced
        what += "the square roots of " * (self.options["transform"] == "sqrt")
        own = self.sample.take(np.argsort(self.sample.rows))
        site = self.sites.get_indexer(self.data[self.design.site].iloc[own.rows])
        return f"{what}each site's readings", comparison.fingerprints(np.array([own.values, site]))

    def thinned(self, cells: int = 0) -> xr.Dataset:
        """About `DRAWS` draws, evenly spaced."""
        posterior = self.idata["posterior"].to_dataset()
        return posterior.isel(draw=slice(None, None, max(1, comparison.draw_count(self) // DRAWS)))

    def _pointwise_draws(self) -> xr.Dataset:
        return self.thinned()

    def site_terms(self, posterior: xr.Dataset, new: pd.DataFrame) -> np.ndarray:
        """By (draw, site), the log density of its rows in `new`, given the other fitted rows."""
        raise NotImplementedError

    @cached_property
    def _fitted(self) -> pd.DataFrame:
        table = self.data[self.data[self.design.site].isin(self.sites)]
        return table.iloc[
            np.argsort(self.sites.get_indexer(table[self.design.site]), kind="stable")
        ]

    @cached_property
    def _fitted_terms(self) -> np.ndarray:
        return self.site_terms(self.thinned(), self._fitted)

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Each site's joint density given the others, with the fields integrated out."""
        if rows is None and posterior.equals(self.thinned()):
            terms = self._fitted_terms
        else:
            terms = self.site_terms(posterior, self._fitted if rows is None else rows)
        return Pointwise(
            iter([terms.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)])
        )

    def score(self, rows: Any) -> pd.Series:
        """The log predictive density of each site's readings in `rows`, taken together.

        It is given the fitted readings, but for any at the same site and time.
        """
        new = self._read(rows, outcomes=True)
        scores = criteria.log_predictive(self.pointwise(self.thinned(), new).blocks)
        return pd.Series(
            scores, pd.Index(new[self.design.site].unique(), name="site"), name="score"
        )

    def _read(self, new: Any, outcomes: bool, grid: Any = None) -> pd.DataFrame:
        return rows.read(self.design, self.data, new, outcomes, grid)

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Cross-validation by refitting without each of `folds` random shares of the sites."""
        site = self.data[self.design.site]

        def score(fit: StationFit, chosen: np.ndarray) -> np.ndarray:
            if fit is self:
                return criteria.log_predictive(self.pointwise(self.thinned(), None).blocks)
            held = self.sites[chosen]
            return fit.score(self.data[site.isin(held)]).loc[held].to_numpy()

        def without(chosen: np.ndarray) -> pd.DataFrame:
            return self.data[~site.isin(self.sites[chosen])]

        return comparison.kfold_with(
            self, self.units(), without, score, folds, random_seed, executor
        )

    def periods(self) -> pd.Series:
        """The time of each row that the graph has."""
        fitted = np.isin(np.arange(len(self.data)), self.sample.rows)
        return self.data[self.design.time].where(fitted)

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The earliest rows. A short table is repeated in time."""
        design, time = Design(table, options), options["time"]
        step = options["step"] * (pd.Timedelta(hours=1) if table[time].dtype.kind == "M" else 1)
        table, span = table.sort_values(time, kind="stable"), step * (design.steps(table).max() + 1)
        copies = [
            table.assign(**{time: table[time] + k * span}) for k in range(-(-rows // len(table)))
        ]
        return pd.concat(copies, ignore_index=True).head(rows)

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """With the same gaps. Changes are added to the first reading after each gap."""
        design = Design(table, options)
        sample, levels = design.sample(table).readings(), design.levels(table)[:, 0]
        if design.differenced:
            before = design.lagged(table)
            for row, change in zip(sample.rows, drawn["y"], strict=True):
                levels[row] = levels[before[row]] + change
        else:
            levels[sample.rows] = drawn["y"]
        return table.assign(**{design.outcome: design.restored(levels)})
