"""Fair rates for farm yield cover, and the risk of a portfolio whose farms share their weather."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy.spatial.distance import cdist

from bayeszoo.datasets.harvests import harvests
from bayeszoo.distributions.sticks import Sticks, stick_weights
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.economics._crops.design import Design
from bayeszoo.models.economics._crops.distribution import harvest
from bayeszoo.models.economics._crops.fit import CropFit
from bayeszoo.models.economics._crops.laws import COMPONENTS, skew_parameters
from bayeszoo.models.economics._crops.resolve import resolve
from bayeszoo.models.economics._crops.sampler import GIBBS
from bayeszoo.models.economics._crops.space import correlation
from bayeszoo.models.environment._downscaling.design import range_prior
from bayeszoo.registry import register


def _root_in_space(design: Design) -> Tensor:
    """The Cholesky factor of the correlation between regions."""
    dims, share, length = ("region", "other_region"), pm.Beta("spatial_share", 2, 2), None
    if design.places is None:
        structure = pm.Data("structure", design.structure, dims=dims)
    else:
        structure = pm.Data("structure", cdist(design.places, design.places), dims=dims)
        length = pm.InverseGamma("spatial_range", **range_prior(np.unique(design.places, axis=0)))
    return pt.linalg.cholesky(correlation(structure, share, length))


def _regional(design: Design) -> Tensor:
    """s_r + d_rt, by region and year."""
    level = pm.HalfNormal("region_sd", 0.2 * design.scale) * pm.Normal("region_z", dims="region")
    shock = pm.Normal("local_z", dims=("region", "year"))
    shock = pm.HalfNormal("local_sd", 0.2 * design.scale) * shock
    if design.spatial:
        root = _root_in_space(design)
        level, shock = root @ level, root @ shock
    if design.options["persistence"]:
        lags = pm.Data("lags", design.lags(design.years), dims=("year", "other_year"))
        shock = shock @ pt.linalg.cholesky(pm.Beta("memory", 2, 3) ** lags).T
    return pm.Deterministic("region_effect", level, dims="region")[:, None] + shock


def _mixture() -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The weights, centres and widths of normals with mean 0 and sd 1, and the sd that they had."""
    sticks = Sticks("sticks", pm.Data("concentration", 1.0), dims="stick")
    weights, centres = stick_weights(sticks), pm.Normal("centres", 0, 2, dims="component")
    centres, widths = centres - weights @ centres, pm.LogNormal("widths", 0, 0.4, dims="component")
    sd = pt.sqrt(weights @ (centres**2 + widths**2))
    pm.Deterministic("noise_tail", weights @ pm.math.invprobit((-2 * sd - centres) / widths))
    return weights, centres / sd, widths / sd, sd


@register(
    result=CropFit,
    resolve=resolve,
    example=lambda: (harvests(), {"region": "region", "area": "area"}),
    methods={"gibbs": GIBBS},
)
def crop_insurance(
    data: pd.DataFrame,
    *,
    outcome: str = "yield",
    group: str = "farm",
    time: str = "year",
    region: str | None = None,
    area: str | None = None,
    covariates: Sequence[str] | None = None,
    x: str | None = None,
    y: str | None = None,
    neighbours: Mapping[str, Sequence[Any]] | None = None,
    noise: Literal["normal", "dp"] = "normal",
    persistence: bool = False,
    wipeouts: bool | None = None,
) -> pm.Model:
    """Each farm has its own level and trend, and each year's weather strikes all farms at once.

    The equations and priors are ours. For farm i of region r in year t, with tau in decades from
    the middle year and m the median of the positive yields::

        yield = max(0, intercept + trend tau + x'beta + a_i + g_i tau + s_r + c_t + d_rt + e_it)
        a_i ~ Normal(0, farm_sd),  g_i ~ Normal(0, farm_trend_sd),  s_r ~ Normal(0, region_sd)
        c_t ~ SkewNormal with mean 0, weather_sd and weather_shape;  d_rt ~ Normal(0, local_sd)
        e_it ~ Normal(0, noise_sd_r),  log noise_sd_r ~ Normal(log noise, noise_spread)
        intercept ~ Normal(m, 0.3 m);  trend, beta ~ Normal(0, 0.2 m), beta per sd of its covariate
        farm_sd, region_sd, weather_sd, local_sd ~ HalfNormal(0.2 m)
        farm_trend_sd ~ HalfNormal(0.05 m),  weather_shape ~ Normal(-2, 2)
        noise ~ LogNormal(log 0.15 m, 0.5),  noise_spread ~ HalfNormal(0.3)

    Parameters
    ----------
    outcome
        The column of yields per unit of area. A zero is a total loss.
    group
        The column that names the farms.
    time
        The column of years, seasons such as 2019/20, or dates of harvest.
    region
        The column of each farm's region. Without it there is no s or d, and one noise_sd.
    area
        The column of areas, which weigh the farms in a portfolio and do not enter the fit.
    covariates
        Numeric columns that are known when cover is sold, such as irrigation or soil.
    x
        The column of eastings or longitudes. A region lies at the mean of its rows.
    y
        The column of northings or latitudes. With `x`, s and d are partly Matern-3/2 in space.
    neighbours
        Each region's adjacent regions, as in {"A": ["B"], "B": ["A"]}; s and d are then BYM2.
    noise
        "dp" makes e a stick-breaking mixture of six normals, for a farm's own heavy losses.
    persistence
        Let d be AR(1) over the years.
    wipeouts
        Let any harvest be lost outright, as to hail, with a chance `wipeout` ~ Beta(1, 50). By
        default this is so if some yield is zero.
    """
    design = Design(data, locals())
    rows, m = design.rows(data), design.scale
    coords = design.coords() | {"row": plain_labels(data.index), "effect": ["level", "trend"]}
    coords |= {"component": range(COMPONENTS), "stick": range(COMPONENTS - 1)}
    with pm.Model(coords=coords) as model:
        i = pm.Data("farm_of", rows.farm, dims="row")
        r = pm.Data("region_of", rows.region, dims="row")
        t = pm.Data("year_of", rows.year, dims="row")
        tau = pm.Data("decades", design.decades(design.years), dims="year")[t]
        mean = pm.Normal("intercept", m, 0.3 * m) + pm.Normal("trend", 0, 0.2 * m) * tau
        if design.covariates:
            beta = pm.Normal("beta", 0, 0.2 * m / design.spreads, dims="covariate")
            mean += pm.Data("centred", rows.covariates, dims=("row", "covariate")) @ beta

        z = pm.Normal("farm_z", dims=("farm", "effect"))
        mean += pm.HalfNormal("farm_sd", 0.2 * m) * z[i, 0]
        mean += pm.HalfNormal("farm_trend_sd", 0.05 * m) * z[i, 1] * tau

        shock = pm.HalfNormal("weather_sd", 0.2 * m), pm.Normal("weather_shape", -2, 2)
        centre, width = skew_parameters(*shock)
        mean += pm.SkewNormal("weather", mu=centre, sigma=width, alpha=shock[1], dims="year")[t]

        scale = pm.LogNormal("noise", np.log(0.15 * m), 0.5)[None]
        if region is not None:
            mean += _regional(design)[r, t]
            spread = pm.HalfNormal("noise_spread", 0.3)
            scale = scale * pt.exp(spread * pm.Normal("noise_z", dims="region"))
        weights, centres, widths = pt.ones(1), pt.zeros(1), pt.ones(1)
        if noise == "dp":
            weights, centres, widths, stretch = _mixture()
            scale = scale * stretch
        sd = pm.Deterministic("noise_sd", scale, dims="region")[r, None]
        law = weights, mean[:, None] + sd * centres, sd * widths
        wipeout = pm.Beta("wipeout", 1, 50) if wipeouts else 0.0
        seen = pm.Data("yields", data[outcome].to_numpy(float), dims="row")
        harvest("yield", *law, wipeout, observed=seen, dims="row")
    return model
