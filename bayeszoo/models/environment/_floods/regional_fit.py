"""The results of `flood_frequency` across sites."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import first_row
from bayeszoo.distributions.log_draws import draw_states
from bayeszoo.errors import InputError, choose, some
from bayeszoo.inference import criteria, quadrature, units
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.sampling import generator
from bayeszoo.models._partition import evenly, point_partition
from bayeszoo.models.environment._floods.fit import PERIODS, FloodFit, year_laws
from bayeszoo.models.environment._floods.laws import Laws, return_periods
from bayeszoo.models.environment._floods.moments import heterogeneity
from bayeszoo.models.environment._floods.record import (
    LOWER,
    UPPER,
    by_site,
    descriptors,
    regions_of,
)

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_WHOLE = {"site_year": False, "site": True}  # by unit, whether a whole site is left out
_SHOWN = 10  # sites
_SITE_DRAWS = 1000
_WIDER = 1.3  # than a site's posterior, so that the nodes serve every draw


class Prior(NamedTuple):
    """A site's log index, log CV and shapes, as a mixture of normals over the regions.

    The arrays are (draw, region), (draw, region, effect) and (draw, effect). Effects past the last
    of the `sds` are the region's own.
    """

    log_weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    def log_terms(self, effects: np.ndarray) -> np.ndarray:
        """The joint log density of (draw, point, effect) and each region."""
        free = self.means[:, None, :, : self.sds.shape[1]]
        logs = stats.norm.logpdf(effects[:, :, None], free, self.sds[:, None, None]).sum(-1)
        return self.log_weights[:, None] + logs


class RegionalFloodFit(FloodFit):
    """Also growth curves, regions, and the floods of sites that have no gauge."""

    @property
    def _sites(self) -> pd.DataFrame:
        return by_site(self.data, self.record)

    @property
    def _found(self) -> bool:
        """Whether the regions are a mixture's."""
        return bool(self._settings["regions"])

    def _judged_names(self) -> list[str]:
        shapes = [shape.name for shape in self.family.shapes]
        by_region = [] if self._found else [f"{name}_region" for name in ("log_cv", *shapes)]
        return ["intercept", "beta", "index_sd", "cv_sd", *shapes, *by_region]

    def _priors(self, sites: pd.DataFrame, at: Any = slice(None)) -> Iterator[Prior]:
        """That of each of these sites, from its descriptors and region alone."""
        options, shapes = self._settings, self.family.shapes

        def get(name: str) -> np.ndarray:
            return self._variable(name)[at]

        x = descriptors(sites, self._sites, options).to_numpy()
        centres = get("log_cv_region")
        by_region = [centres] + [
            get(f"{name}_region") if f"{name}_region" in self.model else get(name)[:, None]
            for name, *_ in shapes
        ]
        own_shapes = [shape.between / 2 for shape in shapes] * self._found
        sds = np.column_stack(np.broadcast_arrays(get("index_sd"), get("cv_sd"), *own_shapes))
        member = np.zeros(len(sites), np.int64)
        if (name := options["region"]) is not None:
            member = labels.codes(sites, name, labels.levels(self._sites, name))
            if (member < 0).any():
                where = first_row(member < 0, sites[name])
                raise InputError(f"Column {name!r} names a region that was not fitted: {where}.")
        intercept, beta = get("intercept"), get("beta") if x.size else np.zeros((len(sds), 0))
        log_weights = np.log(get("weights")) if self._found else np.zeros((len(sds), 1))
        for own, region in zip(x, member, strict=True):
            means = np.stack(np.broadcast_arrays((intercept + beta @ own)[:, None], *by_region), -1)
            yield Prior(log_weights, means if self._found else means[:, [region]], sds)

    def _laws_of(self, effects: np.ndarray, dry: Any = 0.0) -> Laws:
        """From (..., effect)."""
        index, log_cv, *shapes = np.moveaxis(effects, -1, 0)
        if self.family.logged:
            return Laws.of(self.family, index, np.exp(log_cv), *shapes, dry=dry)
        return Laws.of(self.family, np.exp(index), np.exp(index + log_cv), *shapes, dry=dry)

    def _effects(self, site: int) -> np.ndarray:
        """The inverse, by (draw, effect), for a fitted site."""
        _, _, mu, sigma, *shapes = self._laws[:, site].arrays
        sizes = (mu, np.log(sigma)) if self.family.logged else np.log([mu, sigma / mu])
        return np.column_stack([*sizes, *shapes])

    def ungauged(
        self, sites: Any, periods: Any = PERIODS, *, random_seed: Any = None
    ) -> xr.DataArray:
        """The return levels of new sites, from a row each with its area, covariates and region."""
        sites, periods, rng = self.new_rows(sites), return_periods(periods), generator(random_seed)
        units.check_size("The return levels", self._kept_draws, len(sites) * len(periods))
        levels = []
        for log_weights, means, sds in self._priors(sites):
            region = draw_states(rng, log_weights)
            effects = means[np.arange(len(means)), region]
            effects[:, : sds.shape[1]] += rng.normal(0, sds)
            levels.append(self._laws_of(effects[:, None]).quantile(1 - 1 / periods))
        names = plain_labels(sites.get(self.options["group"], sites.index))
        return self._by_draw(np.stack(levels, 1), site=names, period=periods).rename("return_level")

    def growth_curves(self, periods: Any = PERIODS) -> pd.DataFrame:
        """Return levels over the median flood, at a typical site of each region."""
        periods, regions = return_periods(periods), self.regions()["region"]
        chances, tables = np.append(0.5, 1 - 1 / periods), {}
        for region, places in regions.groupby(regions).indices.items():
            typical = np.mean([self._effects(site) for site in places], 0)
            levels = self._laws_of(typical[:, None]).quantile(chances)
            growth = levels[:, 1:] / levels[:, :1]
            tables[region] = pd.DataFrame({"median": np.median(growth, 0)} | band(growth), periods)
        return pd.concat(tables, names=["region", "period"])

    def regions(self) -> pd.DataFrame:
        """Each site's region. If it was found, also the chance of being with its fellows."""
        if not self._found:
            member, names = regions_of(self._sites, self._settings)
            return pd.DataFrame({"region": names[member]}, self.record.sites)
        at, rng, drawn = evenly(len(self._laws.arrays[0]), _SITE_DRAWS), self._rng(2), []
        for site, prior in enumerate(self._priors(self._sites, at)):
            logs = prior.log_terms(self._effects(site)[at, None])[:, 0]
            drawn.append(draw_states(rng, logs))
        samples = np.array(drawn)
        chosen = point_partition(samples, np.arange(len(samples)))
        together = [
            (samples[chosen == region] == own).mean()
            for own, region in zip(samples, chosen, strict=True)
        ]
        return pd.DataFrame({"region": chosen, "together": together}, self.record.sites)

    def heterogeneity(self) -> pd.DataFrame:
        """Hosking and Wallis's H for each region: homogeneous below 1, and not above 2."""
        sites = self.l_moments().join(self.regions()["region"])
        rows = {
            region: (len(own), heterogeneity(own, self._rng(3)) if len(own) > 1 else np.nan)
            for region, own in sites.groupby("region")
        }
        return pd.DataFrame.from_dict(rows, "index", columns=["sites", "H"]).rename_axis("region")

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """The first sites' 100-year floods."""
        levels = self.quantities()["level_100"].to_numpy()[..., :_SHOWN]
        levels, sites = levels.reshape(-1, levels.shape[-1]), self.record.sites
        sentences = [
            f"{self._record_in_words()}, at {len(sites):,} sites. Within a region, the log of "
            f"their relative spread has an sd of {self._variable('cv_sd').mean():.2f}.",
            "Sites are taken as independent. Where they share storms, intervals are too narrow.",
            "The 100-year floods" + f" of the first {_SHOWN} sites" * (len(sites) > _SHOWN) + ":",
        ]
        table = {"median": np.median(levels, 0)} | band(levels)
        return sentences, pd.DataFrame(table, sites[:_SHOWN])

    def _site_terms(self, at: np.ndarray) -> Iterator[np.ndarray]:
        """Each site's log likelihood with its own effects integrated out, by (1, draw, 1)."""
        rows = self.record.years.groupby("site").indices
        for site, prior in enumerate(self._priors(self._sites, at)):
            size, years = prior.sds.shape[1], self.record.years.iloc[rows[site]]
            drawn = self._effects(site)[:, :size]
            root = _WIDER * np.linalg.cholesky(np.cov(drawn.T))
            nodes, log_weights = quadrature.rule(size)
            log_weights = (
                log_weights - stats.norm.logpdf(nodes).sum(1) + np.log(np.diag(root)).sum()
            )
            # Where a draw pins the sites closely to their region, so must the nodes be.
            free = prior.means[:, 0, :size] if not self._found else drawn.mean(0)[None]
            shrink = np.ones_like(free)
            if not self._found:
                shrink = np.minimum(1, _WIDER * prior.sds / np.sqrt((root**2).sum(1)))
            centres = free + shrink**2 * (drawn.mean(0) - free)
            points = centres[:, None] + shrink[:, None] * (nodes @ root.T)
            logs = special.logsumexp(prior.log_terms(points), -1)
            logs += log_weights + np.log(shrink).sum(1, keepdims=True)
            shared = np.broadcast_to(
                prior.means[:, :1, size:], (*logs.shape, prior.means.shape[2] - size)
            )
            effects = np.dstack([np.broadcast_to(points, (*logs.shape, size)), shared])
            options, dry = self._settings | {"group": None}, self._laws.arrays[0][at, site, None]
            for node in range(len(nodes)):
                laws = self._laws_of(effects[:, [node]], dry)
                laws = year_laws(laws, years, options, lambda name: self._variable(name)[at])
                logs[:, node] += laws.log_likelihood(*years[[LOWER, UPPER]].to_numpy().T).sum(1)
            yield special.logsumexp(logs, 1)[None, :, None]

    def scored(self, unit: str = "site_year") -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        measure, digest = super().scored()
        return "each site" if choose("unit", unit, _WHOLE) else measure, digest

    def _by_whole_sites(self, criterion: Any) -> "ELPDData":
        at, sites = evenly(len(self._laws.arrays[0]), _SITE_DRAWS), plain_labels(self.record.sites)
        names = xr.DataArray(np.arange(len(sites)), {"site": sites}, "site")
        return criterion(self._site_terms(at), slice(None), names, len(at))

    def loo(self, unit: str = "site_year") -> "ELPDData":
        """Leave out a site-year, or a whole "site", which judges ungauged prediction."""
        whole = choose("unit", unit, _WHOLE)
        return self._by_whole_sites(criteria.loo) if whole else super().loo()

    def kfold(
        self,
        folds: int = 10,
        *,
        unit: str = "site_year",
        random_seed: Any = 0,
        executor: Any = None,
    ) -> "ELPDData":
        """See `FloodFit.kfold`."""
        if choose("unit", unit, _WHOLE):
            raise InputError("k-fold leaves out years; for whole sites use LOO.")
        if len(lone := self.record.sites[np.bincount(self.record.years["site"]) < 2]):
            raise InputError(f"k-fold needs two years at each site, unlike {some(lone.tolist())}.")
        return super().kfold(folds, random_seed=random_seed, executor=executor)

    def waic(self, unit: str = "site_year") -> "ELPDData":
        """With the units of `loo`."""
        whole = choose("unit", unit, _WHOLE)
        return self._by_whole_sites(criteria.waic) if whole else super().waic()
