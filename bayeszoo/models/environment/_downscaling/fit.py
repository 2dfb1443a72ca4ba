"""The fit of the modes "level" and "difference"."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from bayeszoo.inference.future import Schedule
from bayeszoo.inference.graph import named_draws
from bayeszoo.inference.result import stored
from bayeszoo.inference.spacetime.distribution import terms_of
from bayeszoo.inference.spacetime.filtering import System, Terms, log_density
from bayeszoo.inference.spacetime.paths import root
from bayeszoo.models.environment._downscaling import backtest, plots, rows, validation
from bayeszoo.models.environment._downscaling.nowcast import Nowcast
from bayeszoo.models.environment._downscaling.resolve import check_places
from bayeszoo.models.environment._downscaling.stations import StationFit

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class FusionFit(StationFit):
    """Monitors fused with a numerical model: predictions, maps, updates and their validation."""

    def terms(self, posterior: xr.Dataset) -> list[Terms]:
        """The fields' parameters under each draw, chain after chain."""
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        return terms_of(self.model, named_draws(self.model, posterior), count)

    @stored
    def quantities(self) -> xr.Dataset:
        """The posterior, and the coefficients that it integrates out, per unit of their columns."""
        design, posterior, rng = self.design, self.idata["posterior"].to_dataset(), self._rng(0)
        network, count = self.sample.network(), len(design.coefficients)
        draws = []
        with threadpool_limits(1):
            for terms in self.terms(posterior):
                system = System(terms, network.distance)
                mean, covariance = system.constants(system.filtered(network.readings))
                # The coefficients are the first of the constant terms.
                draws.append(
                    mean[:count] + root(covariance[:count, :count]) @ rng.normal(size=count)
                )
        values, slopes = np.array(draws), slice(1, 1 + len(design.predictors))
        if design.forecast is not None:
            values[:, 1] += design.scale
        values[:, slopes] /= design.scales[1:]
        values[:, 0] += design.centres[0] - values[:, slopes] @ design.centres[1:]
        shown = self._by_draw(
            values[:, : slopes.stop], predictor=design.coefficients[: slopes.stop]
        )
        return posterior.assign(coefficient=shown).drop_attrs()

    def site_terms(self, posterior: xr.Dataset, new: pd.DataFrame) -> np.ndarray:
        """Each is the density of all the readings, less that without the site's."""
        design, draws, found = self.design, self.terms(posterior), []

        def density(table: pd.DataFrame) -> np.ndarray:
            if not len((sample := design.sample(table).readings()).rows):
                return np.zeros(len(draws))
            network = sample.network()
            check_places(len(network.places))
            return np.array([log_density(terms, network) for terms in draws])

        with threadpool_limits(1):
            fitted = density(self.data)
            for _, own in new.groupby(design.site, sort=False):
                others = rows.without(design, self.data, own)
                same = len(others) + len(own) == len(self.data) and np.array_equal(
                    design.levels(self.data.iloc[rows.positions(design, self.data, own)]),
                    design.levels(own),
                    equal_nan=True,
                )
                both = fitted if same else density(pd.concat([others, own]))
                found.append(both - (fitted if len(others) == len(self.data) else density(others)))
        return np.column_stack(found)

    @cached_property
    def nowcast(self) -> Nowcast:
        """The fit's predictions, which `update` carries forward."""
        return Nowcast(self.design, self.data, self.thinned(), self.terms(self.thinned()))

    def update(self, rows: Any, *, grid: Any = None) -> Nowcast:
        """Take in new readings without refitting; see `Nowcast.update`."""
        return self.nowcast.update(rows, grid=grid)

    def predict(self, rows: Any = None, *, grid: Any = None, random_seed: Any = None) -> xr.Dataset:
        """Joint draws of readings at any places and times; by default the fitted rows and gaps."""
        return self.nowcast.predict(rows, grid=grid, random_seed=random_seed)

    def eight_hour_mean(self, rows: Any, time: Any = None, **options: Any) -> xr.DataArray:
        """See `Nowcast.eight_hour_mean`."""
        return self.nowcast.eight_hour_mean(rows, time, **options)

    def map(self, grid: Any, time: Any = None, **options: Any) -> pd.DataFrame:
        """See `Nowcast.map`."""
        return self.nowcast.map(grid, time, **options)

    def validate(self, folds: int = 5, *, random_seed: Any = 0) -> pd.DataFrame:
        """RMSE, CRPS and coverage at held-out sites, beside simpler methods; two refits a fold."""
        return validation.validate(self, folds, random_seed)

    def backtest(
        self, start: Any = None, *, horizon: int = 3, random_seed: Any = 0
    ) -> pd.DataFrame:
        """RMSE, CRPS and coverage of forecasts up to `horizon` steps ahead, from `start` on.

        The parameters are those of one refit to the readings before `start`.
        """
        return backtest.backtest(self, Schedule.of(self, start), horizon, random_seed)

    def lfo(
        self,
        start: Any = None,
        *,
        time: Any = None,
        horizon: int = 1,
        random_seed: Any = 0,
        executor: Any = None,
    ) -> "ELPDData":
        """Leave-future-out: each reading, or change, given those `horizon` or more steps back."""
        return backtest.lfo(self, Schedule.of(self, start, time), horizon, random_seed, executor)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        design, table = self.design, self.summary().iloc[:, :4]
        what = "changes from one step to the next" if design.differenced else "readings"
        sentences = [f"{len(self.sample.rows):,} {what} at {len(self.sites)} sites."]
        if design.forecast is not None:
            slope = table.loc[f"coefficient[{design.forecast}]", "mean"]
            rooted = " (both as square roots)" * (self.options["transform"] == "sqrt")
            sentences.append(
                f"A unit more of {design.forecast!r} goes with {slope:.2f} more of "
                f"{design.outcome!r}{rooted}."
            )
        return sentences, table

    def plot(self, site: Any = None, *, ax: "Axes | None" = None) -> "Figure":
        """A site's latest readings, the numerical model, and what the other sites predict there."""
        return plots.series(self, site, ax)

    def plot_map(self, grid: Any, time: Any = None, **options: Any) -> "Figure":
        """The numerical model beside the `map`: its mean, sd, exceedance and bias."""
        return plots.fused(
            self.nowcast, self.map(grid, time, **options), options.get("threshold", 70)
        )
