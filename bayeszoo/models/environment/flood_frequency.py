"""Design floods from annual maxima, at one site or many, with historical floods."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo import datasets
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.environment._floods.families import DRY_PRIOR, FAMILIES, FamilyName
from bayeszoo.models.environment._floods.fit import FloodFit
from bayeszoo.models.environment._floods.grid import GRID
from bayeszoo.models.environment._floods.laws import chance_between
from bayeszoo.models.environment._floods.priors import Sites
from bayeszoo.models.environment._floods.record import (
    LOWER,
    UPPER,
    Record,
    by_site,
    descriptors,
    regions_of,
)
from bayeszoo.models.environment._floods.regional_fit import RegionalFloodFit
from bayeszoo.models.environment._floods.resolve import resolve
from bayeszoo.registry import register

_SURE = 1 - 1e-12  # a binomial chance of exactly 1 has no gradient


@register(
    result=lambda recipe: FloodFit if recipe.options["group"] is None else RegionalFloodFit,
    resolve=resolve,
    example=lambda: (
        datasets.load("big_sandy"),
        {"outcome": "peak", "history": [1890, 1929, 18000]},
    ),
    methods={"grid": GRID},
)
def flood_frequency(
    data: pd.DataFrame,
    *,
    outcome: str,
    time: str | None = None,
    family: FamilyName = "gev",
    history: Sequence[str] | Any = None,
    low_outliers: float | None = None,
    rating_sd: float | None = None,
    trend: bool = False,
    group: str | None = None,
    region: str | None = None,
    regions: int | None = None,
    area: str | None = None,
    covariates: Sequence[str] | None = None,
) -> pm.Model:
    """Each year's largest flow follows an extreme-value law, whether it is known or only bounded.

    The source is not Bayesian; the priors, the pooling and the censoring are ours. With S the sd
    of the peaks::

        peak ~ GenExtreme(mu, sigma, xi)
        mu ~ Normal(median, 2 S),  sigma ~ LogNormal(log S, 1),  xi + 0.5 ~ Beta(9, 6)

    Across sites, log mu is a regression on the catchments, and log(sigma / mu) and xi are pooled by
    region. Columns `lower` and `upper` bound a peak that is uncertain.

    Parameters
    ----------
    outcome
        The column of annual maxima.
    time
        The column of water years; by default `water_year` or `year`, if there is one.
    family
        "gev", "gumbel", "glo" (generalised logistic), "lp3" (log-Pearson III) or "tcev" (two
        Gumbel components).
    history
        Periods in which every flood above a threshold was noted: the first year, last year and
        threshold of each; or a table or file with `from`, `to`, `threshold` and any `group`.
    low_outliers
        Peaks below this flow count only as being below it.
    rating_sd
        The sd of the log of an error that all the historical flows share.
    trend
        Whether floods grow or shrink at a steady rate.
    group
        The column of sites, for a regional fit.
    region
        The column of their regions; by default they form one.
    regions
        Or how many regions to find, by a mixture over the sites.
    area
        The column of catchment areas.
    covariates
        Other columns that describe the catchments.
    """
    options = dict(locals())
    record, kind = Record.of(data, options), FAMILIES[family]
    peaks, intervals, dry_sites = record.peaks, record.intervals, record.dry_sites
    coords = {"site_year": plain_labels(peaks.index), "interval": intervals.index}
    coords |= {
        "site": plain_labels(record.sites),
        "dry_site": plain_labels(record.sites[dry_sites]),
    }
    with pm.Model(coords=coords) as model:
        slope = pm.Normal("trend", 0, 0.5) if trend else 0.0
        error = pm.Normal("rating", 0, rating_sd) if rating_sd else 0.0

        def log_factor(years: pd.DataFrame) -> Any:
            if not (trend or rating_sd):
                return np.float64(0)
            return slope * years["centuries"].to_numpy() + error * years["historical"].to_numpy()

        if group is None:
            by_place = Sites(record, kind, log_factor).alone()
        else:
            sites = by_site(data, record)
            known, (member, names) = descriptors(sites, sites, options), regions_of(sites, options)
            model.add_coords({"descriptor": plain_labels(known.columns), "region": names})
            by_place = Sites(record, kind, log_factor).pooled(known, area is not None, member)

        def law(years: pd.DataFrame) -> tuple[Any, ...]:
            place = years["site"].to_numpy() if group is not None else 0
            return kind.parameters(
                log_factor(years), *(v[place] if v.ndim else v for v in by_place)
            )

        flows = pm.Data("flows", peaks[UPPER].to_numpy(), dims="site_year")
        kind.law("peak", *law(peaks), observed=flows, dims="site_year")
        dry = pt.zeros(len(record.sites))
        if len(dry_sites):
            zeros, flowing = (
                np.bincount(record.years["site"][rows], minlength=len(record.sites))[dry_sites]
                for rows in (record.years[UPPER].to_numpy() == 0, record.known)
            )
            share = pm.Beta("dry_share", *DRY_PRIOR, dims="dry_site")
            pm.Binomial("dry_years", zeros + flowing, share, observed=zeros, dims="dry_site")
            dry = dry[dry_sites].set(share)
        if len(intervals):
            ends, count = intervals[[LOWER, UPPER]].to_numpy().T, intervals["count"].to_numpy()
            chance = chance_between(kind, *ends, dry[intervals["site"].to_numpy()], *law(intervals))
            pm.Binomial("bounded", count, _SURE * chance, observed=count, dims="interval")
    return model
