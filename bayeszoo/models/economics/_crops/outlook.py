"""What some draws of the posterior say of a table's rows, in fitted years or in new ones."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import cdist

from bayeszoo.errors import InputError
from bayeszoo.inference.units import BLOCK_CELLS
from bayeszoo.models.economics._crops.design import Design, Rows
from bayeszoo.models.economics._crops.laws import Mixture, Yields, skew_parameters
from bayeszoo.models.economics._crops.space import correlation


class Outlook:
    """Arrays are by (draw, row). A new year's shocks and a new farm's effects are left open.

    Parameters
    ----------
    variable
        All the draws of a variable, by name.
    draws
        The positions of those to use.
    rng
        For the effects of regions that were not fitted.
    """

    def __init__(
        self,
        design: Design,
        table: pd.DataFrame,
        variable: Callable[[str], Any],
        draws: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.design, self._variable, self.draws = design, variable, draws
        self.rows, fitted = design.rows(table), len(design.years)
        used = np.unique(self.rows.year)
        self.rows = self.rows._replace(year=np.searchsorted(used, self.rows.year))
        self.fresh = used >= fitted  # by the rows' years, renumbered
        self.regions = max(self.rows.region.max() + 1, len(design.regions))
        self.levels = np.zeros((len(draws), self.regions, len(used)))
        self.levels[..., ~self.fresh] = self["weather"][:, None, used[~self.fresh]]
        self.noise_sd = self["noise_sd"]
        self._across: np.ndarray | None = None
        self.wipeout = np.zeros((1, 1))
        if design.options["wipeouts"]:
            self.wipeout = self["wipeout"][:, None]
        self._loadings = np.zeros((len(draws), len(used), self.fresh.sum()))
        self.mixture, stretch = Mixture(*np.array([1.0, 0, 1]).reshape(3, 1, 1, 1)), 1.0
        if design.options["noise"] == "dp":
            raw = Mixture.of(*(self[name][:, None] for name in ("sticks", "centres", "widths")))
            self.mixture = raw.standardised()
            stretch = raw.widths[..., 0] / self.mixture.widths[..., 0]
        if design.options["region"] is not None:
            self._add_regions(table, used, rng)
        if unfitted := self.regions - len(design.regions):
            z = rng.standard_normal((len(draws), unfitted))
            new = stretch * self["noise"][:, None] * np.exp(self["noise_spread"][:, None] * z)
            self.noise_sd = np.hstack([self.noise_sd, new])

    def __getitem__(self, name: str) -> np.ndarray:
        return self._variable(name)[self.draws]

    def _root_in_space(self, table: pd.DataFrame) -> np.ndarray:
        design, share = self.design, self["spatial_share"][:, None, None]
        new = self.rows.region >= len(design.regions)
        if design.places is None:
            for name in table[design.options["region"]][new][:1]:
                raise InputError(f"Region {name!r} is not among the fitted 'neighbours'.")
            return np.linalg.cholesky(correlation(design.structure, share))
        places = np.vstack([design.places, design.centroids(table[new], self.rows.region[new])])
        length = self["spatial_range"][:, None, None]
        return np.linalg.cholesky(correlation(cdist(places, places), share, length))

    def _add_regions(self, table: pd.DataFrame, used: np.ndarray, rng: np.random.Generator) -> None:
        """New regions and years come last, so the Cholesky factors begin with the fitted ones."""
        design, fitted = self.design, len(self.design.years)
        years = np.r_[design.years, np.setdiff1d(table[design.time], design.years)]
        over = np.eye(len(years))[used]
        if design.options["persistence"]:
            lags = design.lags(years)
            over = np.array([np.linalg.cholesky(m**lags)[used] for m in self["memory"]])
        over = self["local_sd"][:, None, None] * over
        z = np.concatenate([self["local_z"], self["region_z"][..., None]], -1)
        new = rng.standard_normal((len(z), self.regions - z.shape[1], fitted + 1))
        z = np.concatenate([z, new], 1)
        effects = (
            z[..., :-1] @ over[..., :fitted].mT + self["region_sd"][:, None, None] * z[..., -1:]
        )
        self._loadings = over[..., fitted:]
        if design.spatial:
            self._across = self._root_in_space(table)
            effects = self._across @ effects
        self.levels += effects

    def blocks(self, chosen: Any = True, cost: int = 1) -> Iterator[np.ndarray]:
        """The positions of the `chosen` rows in the order of their farms, a few farms at a time."""
        order = np.argsort(self.rows.farm, kind="stable")
        order = order[np.broadcast_to(chosen, order.shape)[order]]
        size = max(BLOCK_CELLS // (2 * cost * len(self.draws) * self.mixture.weights.shape[-1]), 1)
        farm = self.rows.farm[order]
        starts = np.unique(np.searchsorted(farm, farm[::size]))
        return iter(np.split(order, starts)[1:])

    def means(self, rows: Rows, known: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The mean yields, and their loadings on the two standard normals of a farm not `known`."""
        mean = self.levels[:, rows.region, rows.year] + self["intercept"][:, None]
        mean += self["trend"][:, None] * rows.decades
        if self.design.covariates:
            mean += self["beta"] @ rows.covariates.T
        sds = np.stack([self["farm_sd"], self["farm_trend_sd"]])[..., None]
        loadings = sds * (rows.decades ** np.arange(2)[:, None])[:, None]
        fitted = (rows.farm < len(self.design.farms)) & known
        z = self._variable("farm_z")[np.ix_(self.draws, rows.farm * fitted)]
        mean += fitted * (loadings[0] * z[..., 0] + loadings[1] * z[..., 1])
        return mean, loadings * ~fitted

    def law(self, rows: Rows) -> Yields:
        """Of each row alone, with whatever is open integrated out."""
        mean, loadings = self.means(rows)
        local = (self._loadings**2).sum(-1)[:, rows.year]
        if self._across is not None:  # BYM2 gives the regions unequal variances
            local = local * np.vecdot(self._across, self._across)[:, rows.region]
        variance = (loadings**2).sum(0) + local
        weather_sd = self["weather_sd"][:, None] * self.fresh[rows.year]
        (weights, centres, widths), sd = self.mixture, self.noise_sd[:, rows.region, None]
        return Yields(
            weights,
            mean[..., None] + sd * centres,
            variance[..., None] + (sd * widths) ** 2,
            weather_sd[..., None],
            self["weather_shape"][:, None, None],
            self.wipeout,
        )

    def shocks(self, rng: np.random.Generator) -> np.ndarray:
        """One draw of the new years' c_t + d_rt, by (draw, region, year)."""
        z = rng.standard_normal((len(self.draws), self.regions, self.fresh.sum()))
        local = (z if self._across is None else self._across @ z) @ self._loadings.mT
        shape = self["weather_shape"][:, None]
        centre, width = skew_parameters(self["weather_sd"][:, None], shape)
        weather = stats.skewnorm.rvs(shape, centre, width, size=local[:, 0].shape, random_state=rng)
        return local + (weather * self.fresh)[:, None]

    def drawn(self, rows: Rows, shocks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Yields of whole farms by (..., draw, row), under (..., draw, region, year) `shocks`."""
        mean, loadings = self.means(rows)
        mean = mean + shocks[..., rows.region, rows.year]
        if loadings.any():
            farms, farm = np.unique(rows.farm, return_inverse=True)
            for own in loadings:
                mean += own * rng.standard_normal((*mean.shape[:-1], len(farms)))[..., farm]
        noise, (weights, centres, widths) = rng.standard_normal(mean.shape), self.mixture
        if weights.shape[-1] > 1:
            label = (weights.cumsum(-1)[..., :-1] < rng.random((*mean.shape, 1))).sum(-1)
            draw = np.arange(len(self.draws))[:, None]
            noise = centres[draw, 0, label] + widths[draw, 0, label] * noise
        yields = (mean + self.noise_sd[:, rows.region] * noise).clip(0)
        return yields * (rng.random(mean.shape) >= self.wipeout) if self.wipeout.any() else yields
