"""The priors of the sites' laws: for one site, for given regions, and for regions to be found."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy import stats

from bayeszoo.distributions.floored import FlooredNormal, least_log_scale
from bayeszoo.distributions.profiles import log_sum
from bayeszoo.models.environment._floods.families import Family
from bayeszoo.models.environment._floods.laws import Laws
from bayeszoo.models.environment._floods.record import LOWER, UPPER, Record

_CHANCES = np.linspace(0, 1, 201)[1:-1]


class Sites(NamedTuple):
    """A record under a family. `log_factor` of some years is what scales their floods."""

    record: Record
    family: Family
    log_factor: Callable[[pd.DataFrame], Any]

    def floor(self, mu: Tensor, shapes: list[Tensor]) -> Tensor:
        """Each site's log sigma below which one of its floods would be outside the support."""
        family, reach = self.family, []
        for side, sign in ((LOWER, 1), (UPPER, -1)):
            rows, places = self.record.extremes(side)
            flows = pt.as_tensor(rows[side].to_numpy()) / pt.exp(self.log_factor(rows))
            farthest = (sign * family.scale_of(flows))[places].max(-1) - sign * mu
            reach.append(pt.maximum(farthest, 0) * (places[:, 0] >= 0))
        return least_log_scale(family.wall * shapes[0] if family.wall else 0.0, *reach)

    def alone(self) -> list[Tensor]:
        """mu, sigma and the shapes of one site, under priors scaled to its peaks."""
        peaks = self.family.scale_of(self.record.peaks[UPPER].to_numpy())
        shapes = [shape.prior(shape.name) for shape in self.family.shapes]
        mu = pm.Normal("mu", np.median(peaks), 2 * (sd := peaks.std(ddof=1)))
        log_sigma = FlooredNormal("log_sigma", np.log(sd), 1, self.floor(mu, shapes)[0])
        return [v[None] for v in (mu, pm.Deterministic("sigma", pt.exp(log_sigma)), *shapes)]

    def pooled(self, descriptors: pd.DataFrame, area: bool, region: Any) -> list[Tensor]:
        """The same by site, given each one's place among the regions, or None to find those."""
        family, logs = self.family, np.log(self.record.medians)
        expected = pm.Normal("intercept", logs.mean(), 1)
        if descriptors.shape[1]:
            of_area = area & (np.arange(descriptors.shape[1]) == 0)
            beta = pm.Normal("beta", 0.75 * of_area, 0.5 - 0.25 * of_area, dims="descriptor")
            expected += descriptors.to_numpy() @ beta
        # Far from 0, where it would make a funnel: no regression predicts a site's floods so well.
        index_sd = pm.LogNormal("index_sd", np.log(0.6), 0.6)
        log_index = pm.Normal("log_index", expected, index_sd, dims="site")
        mu = pm.Deterministic("mu", log_index if family.logged else pt.exp(log_index), dims="site")
        size = 0.0 if family.logged else log_index
        centre = pm.Normal("log_cv_region", -1, 0.7, dims="region")
        shapes = [shape.prior(shape.name) for shape in family.shapes]
        if region is None or region.any():
            shapes = [
                pm.Normal(f"{shape.name}_region", common, shape.between, dims="region")
                for shape, common in zip(family.shapes, shapes, strict=True)
            ]
        if region is None:
            shapes, log_weights = self._mixed(shapes)
            cv_sd, floor = pm.LogNormal("cv_sd", np.log(0.12), 0.3), self.floor(mu, shapes) - size
            log_cv = FlooredNormal("log_cv", centre, cv_sd, floor, log_weights, dims="site")
        else:
            shapes = [shape[region] if shape.ndim else shape for shape in shapes]
            cv_sd, floor = pm.HalfNormal("cv_sd", 0.3), self.floor(mu, shapes) - size
            # This is log_cv ~ Normal(centre, cv_sd). It is sampled in the units of its rough
            # posterior, which leaves no funnel whether the prior or the data are the sharper.
            guess, noise = self._guesses()
            weight = cv_sd**2 / (cv_sd**2 + noise)
            pull, unit = weight * (guess - centre[region]), pt.sqrt(weight * noise)
            floor = (floor - centre[region] - pull) / unit
            z = FlooredNormal("cv_z", -pull / unit, cv_sd / unit, floor, dims="site")
            log_cv = centre[region] + pull + unit * z
        return [mu, pm.Deterministic("sigma", pt.exp(size + log_cv), dims="site"), *shapes]

    def _guesses(self) -> tuple[np.ndarray, np.ndarray]:
        """Each site's log CV by matching its gauged L-moments, and that estimate's variance."""
        family, gauged = self.family, self.record.peaks.query("gauged")
        standard = Laws.of(family, 10.0, 1.0, *(shape.typical for shape in family.shapes))
        mean, scale = stats.lmoment(family.scale_of(standard.quantile(_CHANCES)), [1, 2])
        guess, noise = np.full(len(self.record.sites), -1.0), np.full(len(self.record.sites), 10.0)
        for site, peaks in gauged.groupby("site")[UPPER]:
            if peaks.nunique() > 2:
                own = stats.lmoment(family.scale_of(peaks.to_numpy()), [1, 2])
                sigma = own[1] / scale
                mu = 1.0 if family.logged else max(own[0] - sigma * (mean - 10), sigma / 3)
                guess[site], noise[site] = np.log(sigma / mu), 0.6 / len(peaks)
        return guess, noise

    def _mixed(self, by_region: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """The sites' own shapes from a mixture over regions, and its log weights given those."""
        count = len(pm.modelcontext(None).coords["region"])
        log_weights = pt.log(pm.Dirichlet("weights", np.full(count, 2.0), dims="region"))
        shapes = []
        for shape, means in zip(self.family.shapes, by_region, strict=True):
            sd = shape.between / 2
            own = FlooredNormal(f"{shape.name}_site", means, sd, -50, log_weights, dims="site")
            log_weights = log_weights - ((own[:, None] - means) / sd) ** 2 / 2
            log_weights -= log_sum(log_weights, -1)[:, None]
            shapes.append(own)
        return shapes, log_weights
