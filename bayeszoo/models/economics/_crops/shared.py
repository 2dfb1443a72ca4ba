"""The effects that farms share: coefficients, weather, and regions by years.

Their likelihood is a quadratic form for each region. Every update is made twice, once holding the
regions' own effects and once holding the totals, since the first is slow where the data are many
and the second where they are few.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from scipy import special

from bayeszoo.models.economics._crops.lattice import Unknowns, normal_step
from bayeszoo.models.economics._crops.laws import normal_below, skew_parameters
from bayeszoo.models.economics._crops.reading import COEFFICIENTS, Panel, constant, normal_prior
from bayeszoo.models.economics._crops.space import correlation

type Values = Mapping[str, np.ndarray]

_CORRELATIONS = ("spatial_share", "spatial_range", "memory")
_LEAST_SD = 1e-7  # of the largest yield; below it, rounding would swamp the regions' levels
_FEW = 6  # points, where each takes a factorisation


def _weather_density(weather: np.ndarray, sd: np.ndarray, shape: np.ndarray) -> np.ndarray:
    centre, width = skew_parameters(sd[..., None], shape[..., None])
    z = (weather - centre) / width
    return (special.log_ndtr(shape[..., None] * z) - z**2 / 2 - np.log(width)).sum(-1)


def _matrix(values: np.ndarray) -> np.ndarray:
    return values[..., None, None]


class Shared:
    """`common` holds the coefficients and then the weather; `regional` is s_r + d_rt."""

    def __init__(self, model: pm.Model, panel: Panel, unknowns: Unknowns) -> None:
        self.panel, self.unknowns, self.rng = panel, unknowns, unknowns.rng
        self.structure, self.lags = (
            constant(model[name]) if name in model else None for name in ("structure", "lags")
        )
        self.mean, sd = np.hstack([normal_prior(model, n) for n in COEFFICIENTS if n in model])
        self.unit = panel.yields.max()
        if (local := unknowns.priors.get("local_sd")) is not None:
            local.table[local.grid < np.log(_LEAST_SD * self.unit)] = -1e100
        self.precision = np.maximum(sd, 1e-9 * self.unit * (sd == 0)) ** -2
        regions, self.years, covariates = panel.between.shape
        self.count = count = 2 + covariates
        # From `common` to each region's levels by year, and to the covariates' coefficients.
        self.map = np.zeros((regions, self.years + covariates, count + self.years))
        self.map[:, : self.years, :2] = panel.decades[:, None] ** np.arange(2)
        self.map[:, : self.years, 2:count] = panel.between
        self.map[:, : self.years, count:] = np.eye(self.years)
        self.map[:, self.years :, 2:count] = np.eye(covariates)
        self.common = np.zeros((unknowns.chains, count + self.years))
        self.weather = self.common[:, count:]
        self.common[:, :count] = self.mean + sd * self.rng.uniform(-1, 1, (unknowns.chains, count))
        self.weather += unknowns["weather_sd"][:, None] * self.rng.uniform(
            -1, 1, self.weather.shape
        )
        self.regional = np.zeros((unknowns.chains, regions, self.years))
        self.z: dict[str, np.ndarray] = {}

    def _totals(self) -> np.ndarray:
        totals = (self.map @ self.common.T).transpose(2, 0, 1)
        totals[..., : self.years] += self.regional
        return totals

    def means(self) -> np.ndarray:
        """By (chain, farm, year), without the farms' own effects."""
        means = self._totals()[..., : self.years][:, self.panel.region]
        if self.count > 2:
            means += (self.panel.within @ self.common[:, 2 : self.count].T).transpose(2, 0, 1)
        return means

    def _slope(self) -> np.ndarray:
        """Of the log likelihood, in the `_totals`."""
        return self.pull - np.matvec(self.bend, self._totals())

    def _along(self, change: np.ndarray, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log likelihood's slope and curvature along a change of the regions' levels."""
        bent = np.matvec(self.bend[..., : self.years, : self.years], change)
        return (slope[..., : self.years] * change).sum((-2, -1)), (bent * change).sum((-2, -1))

    def update(self, products: np.ndarray) -> None:
        """One sweep, given `Farms.products`."""
        self.bend, self.pull = products[..., :-1, :-1], products[..., :-1, -1]
        self._weather_law()
        prior = self._given_halves()
        flat = self.map.reshape(-1, self.map.shape[-1])
        bend = flat.T @ (self.bend @ self.map).reshape(-1, *flat.shape)
        self._draw_common(prior, bend, self._slope().reshape(len(bend), -1) @ flat)
        if "region_sd" in self.unknowns:
            across, over = self._precisions()
            self._draw_regional(across, over)
            self._holding_totals(prior, across, over)
            self._regional_law()

    def _weather_law(self) -> None:
        u, weather = self.unknowns, self.weather
        u.move("weather_sd", "held", lambda sd: _weather_density(weather, sd, u["weather_shape"]))
        u.move("weather_shape", "held", partial(_weather_density, weather, u["weather_sd"]))
        for k in range(2):  # the years' mean and drift trade with the intercept and the trend
            direction = self.unit * self.panel.decades**k

            def density(step: np.ndarray, k: int = k, direction: Any = direction) -> np.ndarray:
                moved = self.weather - step[..., None] * direction
                gap = self.common[:, k] + self.unit * step - self.mean[k]
                own = _weather_density(moved, u["weather_sd"], u["weather_shape"])
                return own - self.precision[k] * gap**2 / 2

            step = u.shift(k, density)
            self.common[:, k] += self.unit * step
            weather -= step[:, None] * direction
        along = self._along(weather[:, None], self._slope())
        weather *= 1 + u.stretch("weather_sd", "scaled", *along)[:, None]

    def _given_halves(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and precisions of `common`, which is normal given the weather's halves."""
        shape = self.unknowns["weather_shape"][:, None]
        centre, width = skew_parameters(self.unknowns["weather_sd"][:, None], shape)
        rest, pull = (1 + shape**2) ** -0.5, shape * (self.weather - centre) / width
        half = rest * (pull - normal_below(pull, self.rng))
        mean, precision = np.empty((2, *self.common.shape))
        mean[:, : self.count], precision[:, : self.count] = self.mean, self.precision
        mean[:, self.count :] = centre + width * shape * rest * half
        precision[:, self.count :] = (width * rest) ** -2
        return mean, precision

    def _draw_common(self, prior: Any, bend: np.ndarray, slope: np.ndarray) -> np.ndarray:
        mean, precision = prior
        bend = bend + precision[..., None] * np.eye(bend.shape[-1])
        step = normal_step(bend, slope + precision * (mean - self.common), self.rng)
        self.common += step
        return step

    def _in_space(self, values: Values) -> np.ndarray:
        length = _matrix(values["spatial_range"]) if "spatial_range" in values else None
        return correlation(self.structure, _matrix(values["spatial_share"]), length)

    def _in_time(self, values: Values) -> np.ndarray:
        return np.eye(self.years) if self.lags is None else _matrix(values["memory"]) ** self.lags

    def _precisions(self) -> tuple[Any, np.ndarray]:
        """Of `regional` across the regions, or None if they are independent, and over the years."""
        u = self.unknowns
        # By Sherman and Morrison, since a plain inverse is not positive when local_sd is tiny.
        over = np.linalg.inv(self._in_time(u)) / _matrix(u["local_sd"]) ** 2
        sums = over.sum(-1, keepdims=True)
        over -= sums * sums.mT / (sums.sum(1, keepdims=True) + _matrix(u["region_sd"]) ** -2)
        return None if self.structure is None else np.linalg.inv(self._in_space(u)), over

    def _draw_regional(self, across: Any, over: np.ndarray) -> None:
        bend, slope = self.bend[..., : self.years, : self.years], self._slope()[..., : self.years]
        if across is None:
            self.regional += normal_step(
                bend + over[:, None], slope - self.regional @ over, self.rng
            )
            return
        precision = bend + _matrix(across.diagonal(0, 1, 2)) * over[:, None]
        slope += np.matvec(np.linalg.cholesky(precision), self.rng.standard_normal(slope.shape))
        covariance = np.linalg.inv(precision)
        alone, gain = np.matvec(covariance, slope), covariance @ over[:, None]
        for r in range(self.panel.regions):
            others = np.vecmat(across[:, r], self.regional)
            self.regional[:, r] += alone[:, r] - np.matvec(gain[:, r], others)

    def _holding_totals(self, prior: Any, across: Any, over: np.ndarray) -> None:
        """Move `common`, and then scale the weather, while `regional` makes up the difference."""
        levels, own = self.map[:, : self.years], slice(2, self.count)
        flat, weighted = levels.reshape(-1, levels.shape[-1]), over[:, None] @ levels
        if across is not None:
            weighted = across @ weighted.reshape(*across.shape[:2], -1)
        weighted = weighted.reshape(-1, *flat.shape)
        prior_bend, bend = flat.T @ weighted, np.zeros((len(over), *flat.shape[1:] * 2))
        slope = np.vecmat(self.regional.reshape(len(over), -1), weighted)
        bend[:, own, own] = self.bend[..., self.years :, self.years :].sum(1)
        slope[:, own] += self._slope()[..., self.years :].sum(1)
        step = self._draw_common(prior, bend + prior_bend, slope)
        self.regional -= (step @ flat.T).reshape(self.regional.shape)
        slope = np.vecmat(self.regional.reshape(len(over), -1), weighted[..., self.count :])
        bent = np.matvec(prior_bend[:, self.count :, self.count :], self.weather)
        along = np.vecdot(slope, self.weather), np.vecdot(bent, self.weather)
        change = self.unknowns.stretch("weather_sd", "traded", *along)[:, None] * self.weather
        self.weather += change
        self.regional -= change[:, None]

    def _whitened(self, values: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`regional` and a row of ones with the correlations taken out, and the log Jacobian."""
        white, ones, log_det = self.regional, np.ones(self.years), np.zeros(())
        if self.structure is not None:
            root = np.linalg.cholesky(self._in_space(values))
            white = np.linalg.solve(root, white)
            log_det = self.years * np.log(root.diagonal(0, -2, -1)).sum(-1)
        if self.lags is not None:
            inverse = np.linalg.inv(np.linalg.cholesky(self._in_time(values)))
            white, ones = white @ inverse.mT, inverse.sum(-1)
            log_det = log_det - self.panel.regions * np.log(inverse.diagonal(0, -2, -1)).sum(-1)
        return white, ones, log_det

    def _density(self, white: np.ndarray, ones: np.ndarray, log_det: np.ndarray) -> Any:
        """The log density of `regional`, as a function of region_sd and local_sd."""
        size, regions = np.vecdot(ones, ones), self.panel.regions
        levels = (np.matvec(white, ones) ** 2).sum(-1) / size
        rest = (white**2).sum((-2, -1)) - levels

        def density(region_sd: np.ndarray, local_sd: np.ndarray) -> np.ndarray:
            variance = local_sd**2 + size * region_sd**2
            logs = np.log(variance) / 2 + (self.years - 1) * np.log(local_sd)
            return -(levels / variance + rest / local_sd**2) / 2 - regions * logs - log_det

        return density

    def _parts(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """s and d, from their standard normals."""
        level = _matrix(values["region_sd"]) * self.z["region_z"][..., None]
        shock = _matrix(values["local_sd"]) * self.z["local_z"]
        if self.structure is not None:
            root = np.linalg.cholesky(self._in_space(values))
            level, shock = root @ level, root @ shock
        if self.lags is not None:
            shock = shock @ np.linalg.cholesky(self._in_time(values)).mT
        return level, shock

    def _regional_law(self) -> None:
        u = self.unknowns

        def held(name: str, value: np.ndarray) -> np.ndarray:
            return self._density(*self._whitened(u | {name: value}))(u["region_sd"], u["local_sd"])

        def carried(name: str, slope: np.ndarray, value: np.ndarray) -> np.ndarray:
            along = self._along(np.add(*self._parts(u | {name: value})) - self.regional, slope)
            return along[0] - along[1] / 2

        for name in _CORRELATIONS:
            u.move(name, "held", partial(held, name), _FEW)
        white, ones, log_det = self._whitened(u)
        density = self._density(white, ones, log_det)
        u.move("region_sd", "held", lambda sd: density(sd, u["local_sd"]))
        u.move("local_sd", "held", partial(density, u["region_sd"]))
        loading = (u["region_sd"] / u["local_sd"])[:, None] * ones
        white, precision = white / _matrix(u["local_sd"]), 1 + (loading**2).sum(1, keepdims=True)
        noise = np.sqrt(precision) * self.rng.standard_normal(white.shape[:2])
        level = (np.matvec(white, loading) + noise) / precision
        self.z = {"region_z": level, "local_z": white - level[..., None] * loading[:, None]}
        for name, part in zip(("region_sd", "local_sd"), self._parts(u), strict=True):
            along = self._along(np.broadcast_to(part, white.shape), self._slope())
            self.regional += _matrix(u.stretch(name, "scaled", *along)) * part
        for name in (name for name in _CORRELATIONS if name in u.priors):
            u.move(name, "carried", partial(carried, name, self._slope()), _FEW)
            self.regional = np.add(*self._parts(u))
